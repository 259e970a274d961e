//! An STM32F405 at 168 MHz from its internal oscillator, with USART1 on PA9 and PA10.

#![no_std]
#![no_main]

use pellet_firmware::{Firmware, FlashDriver, Register, Uart, sleep_until, systick};

pellet_firmware::entry!(start);

const HERTZ: u32 = 168_000_000;
const SECTOR: usize = 128 * 1024;

// SAFETY: the flash interface's ACR, KEYR, SR and CR, from RM0090. Its functions below are unsafe.
const FLASH: [Register; 4] = unsafe { Register::block(0x4002_3c00, [0, 4, 0xc, 0x10]) };
/// Five wait states, with prefetch and both caches.
const ACCESS: u32 = 0x705;

fn start(firmware: Firmware) -> ! {
    start_clocks();
    // SAFETY: GPIOA's MODER and AFRH.
    let [mode, function] = unsafe { Register::<u32>::block(0x4002_0000, [0, 0x24]) };
    function.write(0x770);
    mode.write(mode.read() | 0b1010 << 18);
    // SAFETY: USART1's SR, DR, BRR and CR1.
    let [status, data, rate, control] =
        unsafe { Register::<u32>::block(0x4001_1000, [0, 4, 8, 0xc]) };
    rate.write(HERTZ / 2 / 115_200);
    // The USART, its transmitter, its receiver and the receiver's interrupt.
    control.write(0x202c);
    let uart = Uart {
        receive: || {
            sleep_until(37, || status.is_set(5));
            data.read() as u8
        },
        send: |byte| {
            while !status.is_set(7) {}
            data.write(byte.into());
        },
    };
    firmware.serve(uart, systick(HERTZ), FlashDriver::<SECTOR> { erase, program })
}

fn start_clocks() {
    // SAFETY: RCC's CR, PLLCFGR, CFGR, AHB1ENR and APB2ENR.
    let [control, pll, configuration, ahb1, apb2] =
        unsafe { Register::<u32>::block(0x4002_3800, [0, 4, 8, 0x30, 0x44]) };
    FLASH[0].write(ACCESS);
    // 16 MHz / 8 * 168 / 2.
    pll.write(0x2700_0000 | 168 << 6 | 8);
    control.write(control.read() | 1 << 24);
    // The wait for the lock is bounded, as QEMU has no clock controller.
    let _ = (0..10_000).find(|_| control.is_set(25));
    // The core on the PLL, APB1 at a quarter of it and APB2 at half.
    configuration.write(0b100 << 13 | 0b101 << 10 | 0b10);
    ahb1.write(ahb1.read() | 1);
    apb2.write(apb2.read() | 1 << 4);
    // A read gives the clocks time to reach their devices.
    apb2.read();
}

unsafe fn erase(address: usize) {
    // The five small sectors fill the first 128 KiB.
    let sector = (address - 0x0800_0000) / SECTOR + 4;
    let command = (sector as u32) << 3 | 0b10;
    with_flash(command, || FLASH[3].write(FLASH[3].read() | 1 << 16));
}

unsafe fn program(address: usize, words: &[[u8; 4]]) {
    with_flash(1, || {
        for (index, &word) in words.iter().enumerate() {
            // SAFETY: the caller gives an address inside the slots.
            let [place] = unsafe { Register::block(address, [index * 4]) };
            place.write(u32::from_le_bytes(word));
        }
    });
}

/// Unlocks the flash for `command`, 32 bits at a time.
fn with_flash(command: u32, work: impl FnOnce()) {
    let [access, key, status, control] = FLASH;
    key.write(0x4567_0123);
    key.write(0xcdef_89ab);
    status.write(0xf3);
    control.write(0b10 << 8 | command);
    work();
    cortex_m::asm::dsb();
    while status.is_set(16) {}
    control.write(1 << 31);
    // The data cache may hold what was there before, and can be reset only while it is off.
    for value in [ACCESS & !0x400, ACCESS & !0x400 | 0x1000, ACCESS & !0x400, ACCESS] {
        access.write(value);
    }
}
