//! Uses the runtime as an application would, on a blob that the optimiser cannot see.
//!
//! `PELLET_FOOTPRINT` says how much to link: 0 is the start-up code alone, 1 adds the runtime with
//! its verifier, and 2 adds the kernels.

#![no_std]
#![no_main]

use core::hint::black_box;

use pellet_firmware::Firmware;
use pellet_runtime::kernel::Kernel;
use pellet_runtime::{Error, Pipeline, Program, Session};

pellet_firmware::entry!(start);

const LEVEL: u8 = match option_env!("PELLET_FOOTPRINT") {
    Some(level) => level.as_bytes()[0] - b'0',
    None => 2,
};

fn start(firmware: Firmware) -> ! {
    let kernels = if LEVEL >= 2 { firmware.kernels() } else { &[] };
    loop {
        if LEVEL >= 1 {
            black_box(infer(black_box(&[]), black_box(kernels), black_box(&mut []))).ok();
        }
        black_box(());
    }
}

fn infer(blob: &[u8], kernels: &[&Kernel], arena: &mut [u8]) -> Result<(), Error> {
    let mut session = Session::new(Program::load(blob, kernels)?, arena)?;
    session.self_test()?;
    black_box(session.input::<i8>(0)?);
    session.run_with(black_box(&mut []))?;
    black_box(session.output::<i8>(0)?);
    session.reset()
}
