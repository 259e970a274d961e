//! Verifies and runs compiled Pellet blobs, with no allocator.
//!
//! ```
//! # use pellet_runtime::{Error, kernel::Kernel};
//! use pellet_runtime::{Arena, Pipeline, Program, Session};
//!
//! # fn classify(blob: &[u8], kernels: &[&Kernel], pixels: &[i8]) -> Result<i8, Error> {
//! let mut arena = Arena::<4096>::new();
//! let mut session = Session::new(Program::load(blob, kernels)?, &mut arena)?;
//! session.input::<i8>(0)?.copy_from_slice(pixels);
//! session.run()?;
//! let scores = session.output::<i8>(0)?;
//! # Ok(scores[0])
//! # }
//! ```
//!
//! The items at the root are what applications use. [`format`] is for tools that write or examine
//! blobs, and [`kernel`] and [`dispatch`] are for back ends.
#![no_std]

#[cfg(target_endian = "big")]
compile_error!("blobs are little-endian and are read in place");

mod aligned;
mod blob;
mod chain;
pub mod dispatch;
mod dtype;
mod error;
pub mod format;
pub mod kernel;
mod memory;
mod pipeline;
mod port;
mod program;
mod schedule;
mod self_test;
mod session;
mod verify;

pub use aligned::{ALIGNMENT, Aligned, Arena};
pub use blob::Blob;
pub use chain::{Chain, Descriptor};
pub use dtype::{DType, Element};
pub use error::{Error, Flaw};
pub use pipeline::Pipeline;
pub use port::{Port, PortId, Quantization};
pub use program::Program;
pub use self_test::SelfTest;
pub use session::{Progress, Session, State};
