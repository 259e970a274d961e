//! The first BBC micro:bit: an nRF51822, whose UART reaches the USB port.

#![no_std]
#![no_main]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pellet_firmware::{Clock, Firmware, Register, Uart, nvmc, sleep_until};

pellet_firmware::entry!(start);

const TX_PIN: u32 = 24;
const RX_PIN: u32 = 25;

// SAFETY: TIMER0's START, CAPTURE[0], BITMODE, PRESCALER and CC[0], from the nRF51's manual.
const TIMER: [Register; 5] =
    unsafe { Register::block(0x4000_8000, [0, 0x40, 0x508, 0x510, 0x540]) };

fn start(firmware: Firmware) -> ! {
    // SAFETY: CLOCK's HFCLKSTART, and GPIO's OUTSET and DIRSET, and PIN_CNF[RX_PIN].
    let ([crystal], [high, output, input]) = unsafe {
        (Register::block(0x4000_0000, [0]), Register::block(0x5000_0000, [0x508, 0x518, 0x764]))
    };
    crystal.write(1_u32);
    high.write(1_u32 << TX_PIN);
    output.write(1 << TX_PIN);
    input.write(0);
    // SAFETY: UART0's registers, in the order of these names.
    let [start_rx, start_tx, received, sent, wake, enable, tx_pin, rx_pin, rx, tx, rate] = unsafe {
        let offsets = [0, 8, 0x108, 0x11c, 0x304, 0x500, 0x50c, 0x514, 0x518, 0x51c, 0x524];
        Register::<u32>::block(0x4000_2000, offsets)
    };
    tx_pin.write(TX_PIN);
    rx_pin.write(RX_PIN);
    enable.write(4);
    rate.write(0x01d7_e000);
    wake.write(1 << 2);
    start_rx.write(1);
    start_tx.write(1);
    let uart = Uart {
        receive: || {
            sleep_until(2, || received.is_set(0));
            received.write(0);
            rx.read() as u8
        },
        send: |byte| {
            tx.write(byte.into());
            while !sent.is_set(0) {}
            sent.write(0);
        },
    };
    firmware.serve(uart, start_timer(), nvmc::<1024>())
}

/// This core has no SysTick.
fn start_timer() -> Clock {
    let [start, _, width, prescaler, _] = TIMER;
    width.write(3);
    prescaler.write(0);
    start.write(1);
    Clock { now, ticks_per_second: 16_000_000 }
}

/// Right for any two readings that are under 268 seconds apart.
fn now() -> u64 {
    static LAST: AtomicU32 = AtomicU32::new(0);
    static WRAPS: AtomicU32 = AtomicU32::new(0);
    let [_, capture, _, _, captured] = TIMER;
    capture.write(1);
    let ticks = captured.read();
    WRAPS.store(WRAPS.load(Relaxed) + u32::from(ticks < LAST.load(Relaxed)), Relaxed);
    LAST.store(ticks, Relaxed);
    u64::from(WRAPS.load(Relaxed)) << 32 | u64::from(ticks)
}
