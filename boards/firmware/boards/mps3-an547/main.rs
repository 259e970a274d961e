//! Arm's MPS3 board with the AN547 image: a Cortex-M55.

#![no_std]
#![no_main]

use pellet_firmware::{Firmware, cmsdk_uart, systick};

pellet_firmware::entry!(start);

const HERTZ: u32 = 32_000_000;

fn start(firmware: Firmware) -> ! {
    // SAFETY: UART0, in AN547's memory map.
    let uart = unsafe { cmsdk_uart(0x4930_3000, 33, 25_000_000) };
    firmware.serve_from_ram(uart, systick(HERTZ))
}
