//! A Raspberry Pi 3 with no operating system, and its PL011 on GPIO 14 and 15.

#![no_std]
#![no_main]

use pellet_firmware::{
    Firmware, PageTable, Register, Uart, generic_timer, sleep, start_other_cores,
};

pellet_firmware::entry!(start);

const DEVICES: usize = 0x3f00_0000;

#[unsafe(no_mangle)]
static PAGE_TABLE: PageTable = PageTable::new(DEVICES as u64);

fn start(firmware: Firmware) -> ! {
    // SAFETY: the interrupt controller's second enable word, and GPFSEL1, from the BCM2837's manual.
    let [wake, function] = unsafe { Register::<u32>::block(DEVICES, [0xb214, 0x20_0004]) };
    wake.write(1 << 25);
    function.write(function.read() & !(0o77 << 12) | 0o44 << 12);
    // SAFETY: the PL011's registers, in the order of these names.
    let [data, flags, divisor, fraction, format, control, mask] = unsafe {
        Register::<u32>::block(DEVICES + 0x20_1000, [0, 0x18, 0x24, 0x28, 0x2c, 0x30, 0x38])
    };
    control.write(0);
    // 115200 baud from 48 MHz, eight bits, with FIFOs.
    divisor.write(26);
    fraction.write(3);
    format.write(0x70);
    mask.write(0x50);
    control.write(0x301);
    let uart = Uart {
        receive: || {
            while flags.is_set(4) {
                sleep();
            }
            data.read() as u8
        },
        send: |byte| {
            while flags.is_set(5) {}
            data.write(byte.into());
        },
    };
    // SAFETY: where the Pi's boot stub keeps its spin table.
    unsafe { start_other_cores(0xd8) };
    firmware.serve_from_ram(uart, generic_timer())
}
