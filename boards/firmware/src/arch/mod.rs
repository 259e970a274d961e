//! Start-up, faults, clocks and sleeping, for each processor family.
//!
//! A fault or a panic records its address and restarts the board, which reverts any trial and lets
//! the agent tell the host what happened.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "arm", path = "cortex_m.rs")]
#[cfg_attr(target_arch = "riscv32", path = "riscv32.rs")]
mod family;

pub use family::*;

// Never inlined, so that its symbol shows whether anything can panic.
#[inline(never)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    family::trap()
}
