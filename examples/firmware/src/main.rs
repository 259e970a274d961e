//! Reads a digit on a Cortex-M4, with no agent and no allocator.

#![no_std]
#![no_main]

use cortex_m_semihosting::{debug, hprintln};
use pellet_runtime::{Arena, Blob, Error, Kernel, Pipeline, Program, Session, include_blob};

/// Stays in flash, where its weights are read in place.
const BLOB: &[u8] = include_blob!(env!("BLOB"));
/// The linker drops every other kernel.
const KERNELS: &[&Kernel] = pellet_kernels_cpu::kernels_for!(BLOB);
const RAM_BYTES: usize = Blob::ram_bytes_of(BLOB);

/// Stands in for a sensor: the 64 pixels are the end of this file.
const PICTURE: &[u8] = include_bytes!("../../digits/digit-7.npy");

#[cortex_m_rt::entry]
fn main() -> ! {
    // `entry` makes this a `&'static mut`, so the linker counts it against the RAM.
    static mut ARENA: Arena<RAM_BYTES> = Arena::new();
    match classify(ARENA, &PICTURE[PICTURE.len() - 64..]) {
        Ok(digit) => {
            hprintln!("The digit is {}", digit);
            exit(debug::EXIT_SUCCESS)
        }
        Err(error) => {
            hprintln!("error: {}", error);
            exit(debug::EXIT_FAILURE)
        }
    }
}

fn classify(arena: &mut [u8], pixels: &[u8]) -> Result<usize, Error> {
    let mut session = Session::new(Program::load(BLOB, KERNELS)?, arena)?;
    session.input_bytes(0)?.copy_from_slice(pixels);
    session.run()?;
    let scores = session.output::<i8>(0)?.iter().enumerate();
    Ok(scores.max_by_key(|&(_, score)| score).map_or(0, |(digit, _)| digit))
}

fn exit(status: debug::ExitStatus) -> ! {
    loop {
        debug::exit(status);
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    exit(debug::EXIT_FAILURE)
}
