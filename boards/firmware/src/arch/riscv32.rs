//! 32-bit RISC-V, in machine mode.

use core::arch::{asm, global_asm};

use crate::layout;

global_asm!(
    r#"
    .section .start, "ax"
    .global _start
_start:
    csrr t0, mhartid
1:  bnez t0, 1b
    la t0, 6f
    csrw mtvec, t0
    la sp, _stack_start
    la t0, __sdata
    la t1, __edata
    la t2, __sidata
2:  bgeu t0, t1, 3f
    lw t3, 0(t2)
    sw t3, 0(t0)
    addi t0, t0, 4
    addi t2, t2, 4
    j 2b
3:  la t1, __ebss
4:  bgeu t0, t1, 5f
    sw zero, 0(t0)
    addi t0, t0, 4
    j 4b
5:  tail main

    .balign 4
6:  la sp, _stack_start
    csrr a0, mepc
    call {crashed}
    j _start
"#,
    crashed = sym crashed,
);

extern "C" fn crashed(address: usize) {
    layout::record_crash(address);
}

/// Sleeps until an external interrupt is pending. No handler runs.
pub fn sleep() {
    // SAFETY: with `mstatus.MIE` clear, as it is from reset, enabling a source only ends `wfi`.
    unsafe { asm!("csrs mie, {}", "wfi", in(reg) 1 << 11, options(nostack)) };
}

#[inline(always)]
pub(crate) fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: only reads a register.
    unsafe { asm!("mv {}, sp", out(reg) pointer, options(nomem, nostack)) };
    pointer
}

pub(crate) fn trap() -> ! {
    // SAFETY: the trap handler never returns here.
    unsafe { asm!("unimp", options(noreturn)) }
}
