/* Prints the most multiply-adds in a nanosecond that one core does, in f32 and then in int8, with
 * every operand in a register. Build it with -O2 -march=native. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512BW__)
#define BYTES 64
#elif defined(__AVX2__)
#define BYTES 32
#else
#define BYTES 16
#endif

typedef int Vector __attribute__((vector_size(BYTES)));

/* Each step adds to `sum` one product for each f32, or for each int8, of a vector. */
#if defined(__x86_64__)
#define F32_STEP(sum) __asm__ volatile("vfmadd231ps %1, %1, %0" : "+x"(sum) : "x"(zero));
#if defined(__AVX512VNNI__)
#define INT8_STEP(sum) __asm__ volatile("vpdpbusd %1, %1, %0" : "+x"(sum) : "x"(zero));
#else
#define HALF "vpmaddwd %2, %2, %1\n vpaddd %1, %0, %0\n"
#define INT8_STEP(sum) __asm__ volatile(HALF HALF : "+x"(sum), "=&x"(spare) : "x"(zero));
#endif
#elif defined(__aarch64__)
#define F32_STEP(sum) __asm__ volatile("fmla %0.4s, %1.4s, %1.4s" : "+w"(sum) : "w"(zero));
#if defined(__ARM_FEATURE_DOTPROD)
#define INT8_STEP(sum) __asm__ volatile("sdot %0.4s, %1.16b, %1.16b" : "+w"(sum) : "w"(zero));
#else
#define PAIR "smull %1.8h, %2.8b, %2.8b\n smlal2 %1.8h, %2.16b, %2.16b\n sadalp %0.4s, %1.8h"
#define INT8_STEP(sum) __asm__ volatile(PAIR : "+w"(sum), "=&w"(spare) : "w"(zero));
#endif
#else
#error "the multiply-add limit is known only for x86-64 and AArch64"
#endif

/* Enough independent sums to hide the instruction's latency. */
#define SUMS 12
#define EACH_SUM(STEP) \
    STEP(a) STEP(b) STEP(c) STEP(d) STEP(e) STEP(f) STEP(g) STEP(h) STEP(i) STEP(j) STEP(k) STEP(l)
#define DECLARE(sum) Vector sum = {0};
#define STEPS 20000
#define ROUNDS 2000

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

#define MEASURE(STEP, products)                                                \
    do {                                                                       \
        double best = 0;                                                       \
        for (int round = 0; round < ROUNDS; round++) {                         \
            double start = nanoseconds();                                      \
            EACH_SUM(DECLARE)                                                  \
            for (int step = 0; step < STEPS; step++) { EACH_SUM(STEP) }        \
            double rate = 1.0 * STEPS * SUMS * (products) / (nanoseconds() - start); \
            best = rate > best ? rate : best;                                  \
        }                                                                      \
        printf("%.1f\n", best);                                                \
    } while (0)

int main(void) {
    Vector zero = {0}, spare __attribute__((unused));
    MEASURE(F32_STEP, BYTES / 4);
    MEASURE(INT8_STEP, BYTES);
    return 0;
}
