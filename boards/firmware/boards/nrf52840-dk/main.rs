//! Nordic's nRF52840 DK, whose UARTE reaches the debugger's USB serial port.

#![no_std]
#![no_main]

use nrf52840_hal::gpio::{Level, p0};
use nrf52840_hal::uarte::{Baudrate, Parity, Pins, Uarte};
use nrf52840_hal::{Clocks, pac};
use pellet_firmware::{Firmware, Uart, nvmc, systick};

pellet_firmware::entry!(start);

fn start(firmware: Firmware) -> ! {
    // SAFETY: nothing else takes the peripherals.
    let chip = unsafe { pac::Peripherals::steal() };
    Clocks::new(chip.CLOCK).enable_ext_hfosc();
    chip.NVMC.icachecnf.write(|cache| cache.cacheen().enabled());
    let port = p0::Parts::new(chip.P0);
    let pins = Pins {
        txd: port.p0_06.into_push_pull_output(Level::High).degrade(),
        rxd: port.p0_08.into_floating_input().degrade(),
        cts: None,
        rts: None,
    };
    let uarte = Uarte::new(chip.UARTE0, pins, Parity::EXCLUDED, Baudrate::BAUD115200);
    let uarte = core::cell::RefCell::new(uarte);
    let uart = Uart {
        receive: || {
            let mut byte = [0];
            let _ = uarte.borrow_mut().read(&mut byte);
            byte[0]
        },
        send: |byte| {
            let _ = uarte.borrow_mut().write(&[byte]);
        },
    };
    firmware.serve(uart, systick(64_000_000), nvmc::<4096>())
}
