/* Starts QEMU's mps2-an386. Newlib's semihosting does the rest, and gives main the host's files. */

#include <stdint.h>

#define STACK_TOP 0x20010000
#define CPACR (*(volatile uint32_t *)0xE000ED88)

extern void _start(void);

static void reset(void) {
    CPACR |= 0xFu << 20; /* The floating-point unit is off after a reset. */
    __asm__ volatile("dsb\n isb");
    _start();
}

__attribute__((section(".vectors"))) const uintptr_t vectors[] = {STACK_TOP, (uintptr_t)reset};
