// What every kernel is given, and how it reads memory.
//
// `m` is the one buffer, as words. All addresses are bytes from its start, and narrow elements are
// cut out of words, since the smallest GPUs have no other arithmetic than 32-bit.

#define INLINE static inline __attribute__((always_inline))

// The codes of the element types.
#define F32 1
#define I8 2
#define U8 3
#define I16 4
#define I32 5
#define I64 6
#define BOOL 7
#define F16 8
#define BF16 9
#define SIZE(type) \
    ((type) == I64 ? 8u : (type) == F32 || (type) == I32 ? 4u \
     : (type) == I8 || (type) == U8 || (type) == BOOL ? 1u : 2u)

// The start of the buffer holds the fault word, and from here on zeros for taps in the padding.
#define ZEROS 64u
#define INDEX_OUT_OF_RANGE 0u
#define DIVISION_BY_ZERO 1u

// Not a vector, which clspv would take apart in 16-bit pieces.
typedef struct {
    uint start, pitch;
} Operand;

typedef struct {
    // The first word of the parameter record, and how many it has.
    uint params, param_count;
    // Invocations that have work, and the stage's place in the blob.
    uint items, index;
    // The size of the output.
    uint rows, row_bytes;
    // Words that an invocation writes, where elements are narrow.
    uint span;
    // Each kernel gives this its own meaning.
    uint extra;
    Operand in0, in1, in2, in3, in4, in5, out0, out1, out2;
    // Lets a kernel keep what it knows of an address from one element to the next.
    uint memo_address;
    int memo[3];
} Stage;

#define CONTEXT global uint *m, Stage *s
#define HERE m, s

// The arguments of `Launch::scalars`, after the buffer twice: `quads` is for aligned wide loads of
// what the launch does not write.
#define KERNEL \
    kernel void run(global uint *m, global const float4 *restrict quads, uint4 head, \
                    uint4 shape, uint4 a, uint4 b, uint4 c, uint4 d, uint4 e)

// Declares `s` and `item`, and ends the invocations that only fill the last group.
#define BEGIN \
    uint item = get_global_id(1) * get_global_size(0) + get_global_id(0); \
    if (item >= head.z) return; \
    Stage stage = {head.x, head.y, head.z, head.w, shape.x, shape.y, shape.z, shape.w, \
                   {a.x, a.y}, {a.z, a.w}, {b.x, b.y}, {b.z, b.w}, {c.x, c.y}, {c.z, c.w}, \
                   {d.x, d.y}, {d.z, d.w}, {e.x, e.y}, UINT_MAX, {0, 0, 0}}; \
    Stage *s = &stage

#define PARAM(word) m[s->params + (word)]
#define INT_PARAM(word) as_int(PARAM(word))
#define FLOAT_PARAM(word) as_float(PARAM(word))
// A scale is a multiplier and a shift. Limits are two zero points, then the lowest and highest result.
#define SCALE_PARAM(word) (int2)(INT_PARAM(word), INT_PARAM((word) + 1))
#define LIMITS_PARAM(word) (int4)(SCALE_PARAM(word), SCALE_PARAM((word) + 2))

#define ROW(operand, row) (s->operand.start + (row) * s->operand.pitch)
#define WORD(address) m[(address) >> 2]

INLINE int signed_byte(uint word, uint lane) {
    return as_int(word << (24 - 8 * lane)) >> 24;
}

// An integer of up to 32 bits, widened, or a float's bits.
INLINE int load(global uint *m, uint type, uint address) {
    uint word = WORD(address), size = SIZE(type);
    if (size >= 4) return as_int(word);
    uint spare = 32 - 8 * size, top = word << (spare - 8 * (address & (4 - size)));
    return type == I8 || type == I16 ? as_int(top) >> spare : as_int(top >> spare);
}

#define ELEMENT(type, start, index) load(m, type, (start) + (index) * SIZE(type))
#define FLOAT(start, index) as_float(m[((start) >> 2) + (index)])

// Stops the run. The earliest stage's fault is the one that stays.
INLINE void fault(CONTEXT, uint kind) {
    atomic_max(m, ~(2 * s->index + kind));
}

// A NaN stays one.
INLINE float between(float x, float low, float high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

INLINE float limit_float(float x, int4 limits) {
    return between(x, as_float(limits.z), as_float(limits.w));
}

// Where a column of the output lies in each input, by the levels from parameter `first` on.
INLINE uint4 cursors(CONTEXT, uint first, uint column) {
    uint4 at = 0;
    for (uint level = s->param_count - 4; ; level -= 4) {
        uint4 steps = (uint4)(PARAM(level + 1), PARAM(level + 2), PARAM(level + 3), 0);
        if (level == first) return at + column * steps;
        uint count = PARAM(level), outer = column / count;
        at += (column - outer * count) * steps;
        column = outer;
    }
}
