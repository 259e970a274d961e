//! Arm's CMSDK UART, which its MPS boards share.

use embedded_io::{Read, Write};

use crate::{Register, Uart, sleep_until};

/// Starts the UART at `base` at 115200 baud, from a clock of `hertz`. `irq` is its receiver's.
///
/// # Safety
///
/// A CMSDK UART is at `base`.
pub unsafe fn cmsdk_uart(base: usize, irq: usize, hertz: u32) -> impl Read + Write {
    // SAFETY: the caller's promise.
    let [data, state, control, clear, divider] =
        unsafe { Register::<u32>::block(base, [0, 4, 8, 12, 16]) };
    divider.write(hertz / 115_200);
    // The transmitter, the receiver and its interrupt.
    control.write(0b1011);
    Uart {
        receive: move || {
            clear.write(0b10);
            sleep_until(irq, || state.is_set(1));
            data.read() as u8
        },
        send: move |byte| {
            while state.is_set(0) {}
            data.write(byte.into());
        },
    }
}
