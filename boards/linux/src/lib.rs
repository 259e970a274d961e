//! The agent where there is an operating system: on a Linux board, or simulated in a host's process.
//!
//! This crate serves Pellet's own programs, and may change in any release.

#![forbid(unsafe_code)]

mod backend;
mod command;
mod file_store;

use std::io::{self, BufRead, Write};
use std::time::Instant;

pub use backend::Loader;
pub use command::main;
pub use file_store::FileStore;
use pellet_agent::{Agent, Identity, Platform};
use pellet_update::{Store, Updater};

/// Serves a host until the input ends. `clock` counts nanoseconds.
pub fn serve(
    identity: Identity<'_>,
    (input, output): (impl BufRead, impl Write),
    clock: impl FnMut() -> u64,
    updater: Updater<impl Store>,
    loader: Loader,
) {
    let identity = Identity { ticks_per_second: 1_000_000_000, ..identity };
    let mut buffers = [0; 2 * pellet_protocol::buffer_bytes(2048)];
    Agent::new(identity, Line(input, output), Clock(clock), updater, loader, &mut buffers).serve();
}

/// The system's clock, for [`serve`].
pub fn nanoseconds() -> impl FnMut() -> u64 {
    let start = Instant::now();
    move || start.elapsed().as_nanos() as u64
}

struct Clock<F>(F);

impl<F: FnMut() -> u64> Platform for Clock<F> {
    fn ticks(&mut self) -> u64 {
        self.0()
    }
}

struct Line<R, W>(R, W);

impl<R, W> embedded_io::ErrorType for Line<R, W> {
    type Error = io::Error;
}

impl<R: BufRead, W> embedded_io::Read for Line<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome,
            }
        }
    }
}

impl<R, W: Write> embedded_io::Write for Line<R, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}
