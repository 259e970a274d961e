//! Stages, describes and checks a driver bundle: a folder that holds an OpenCL or Level Zero driver,
//! its tools, the libraries that they need and a manifest of hashes. It works wherever it is moved.
//!
//! ```no_run
//! use pellet_clvk_bundle::{Bundle, Recipe};
//!
//! let mut recipe = Recipe::new("build/libOpenCL.so.1");
//! recipe.tools.push("build/clspv".into());
//! recipe.gather()?.write("board/opencl".as_ref())?;
//! assert!(Bundle::open("board/opencl")?.check(Some("aarch64")).is_empty());
//! # Ok::<(), pellet_clvk_bundle::Error>(())
//! ```
//!
//! Files are only read, never loaded, so any host can stage a bundle for any Linux architecture.
//!
//! This crate serves Pellet's own programs, and may change in any release.
#![forbid(unsafe_code)]

mod check;
mod elf;
mod error;
mod gather;
mod manifest;
mod write;

pub use check::Problem;
pub use error::Error;
pub use gather::{Contents, Recipe};
pub use manifest::{Bundle, Entry, Kind, MANIFEST, Role};
