//! QEMU's 32-bit RISC-V `virt` machine, with the slots in its second CFI flash.

#![no_std]
#![no_main]

use pellet_firmware::{Clock, Firmware, FlashDriver, Register, Uart, sleep};

pellet_firmware::entry!(start);

const UART_IRQ: usize = 10;

fn start(firmware: Firmware) -> ! {
    // SAFETY: the PLIC's priority for the UART, and the first hart's enable and claim words.
    let [priority, enable, claim] =
        unsafe { Register::<u32>::block(0x0c00_0000, [4 * UART_IRQ, 0x2000, 0x20_0004]) };
    priority.write(1);
    enable.write(1 << UART_IRQ);
    // SAFETY: a 16550's data, interrupt enable, FIFO control and line status registers.
    let [data, wake, fifo, status] = unsafe { Register::<u8>::block(0x1000_0000, [0, 1, 2, 5]) };
    fifo.write(0xc1);
    wake.write(1);
    let uart = Uart {
        receive: || {
            while !status.is_set(0) {
                sleep();
                claim.write(claim.read());
            }
            data.read()
        },
        send: |byte| {
            while !status.is_set(5) {}
            data.write(byte);
        },
    };
    let clock = Clock { now, ticks_per_second: 10_000_000 };
    firmware.serve(uart, clock, FlashDriver::<{ 256 * 1024 }> { erase, program })
}

fn now() -> u64 {
    // SAFETY: the two halves of the CLINT's mtime.
    let [low, high] = unsafe { Register::<u32>::block(0x0200_bff8, [0, 4]) };
    loop {
        let (before, ticks) = (high.read(), low.read());
        if before == high.read() {
            return u64::from(before) << 32 | u64::from(ticks);
        }
    }
}

/// Two 16-bit chips lie side by side, and each takes its own copy of a command.
const BOTH: u32 = 0x0001_0001;

unsafe fn erase(address: usize) {
    // SAFETY: the caller gives an address inside the slots.
    let [sector] = unsafe { Register::block(address, [0]) };
    command(sector, 0x20, 0xd0 * BOTH);
    sector.write(0xff * BOTH);
}

unsafe fn program(address: usize, words: &[[u8; 4]]) {
    // SAFETY: the caller gives an address inside the slots.
    let place = |index: usize| unsafe { Register::block(address, [index * 4])[0] };
    for (index, &word) in words.iter().enumerate() {
        command(place(index), 0x40, u32::from_le_bytes(word));
    }
    place(0).write(0xff * BOTH);
}

/// Leaves the flash showing its status, until command 0xff.
fn command(place: Register, code: u32, argument: u32) {
    place.write(code * BOTH);
    place.write(argument);
    while !place.is_set(7) {}
}
