//! Intel NPUs: their blobs, their compiler, and the Level Zero back end. `docs/npu.md` is the manual.
//!
//! The items that these docs leave out are for the compiler and the command, and change with them.

mod abi;
mod api;
mod bindings;
mod chain;
mod commands;
mod compiler;
mod driver;
mod error;
mod graph;
mod layout;
mod memory;
mod native;
mod payload;
mod pipeline;
mod platform;
mod profiling;
mod stale;
mod vcl;
mod weights;

#[doc(hidden)]
pub use self::{
    compiler::Compiler,
    layout::{ALIGNMENT, Layout, Role},
    native::{Argument, Native},
    payload::{Payload, Source, describe},
    platform::Platform,
    weights::source_offset,
};
pub(crate) use driver::survey;
pub use error::Error;
pub(crate) use pipeline::Npu;
