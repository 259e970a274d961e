//! The host's side of Pellet: input files, and everything that talks to a board.
//!
//! This crate serves Pellet's own programs, and may change in any release.

pub mod arrays;
mod atomic;
pub mod boards;
mod c_source;
pub mod compare;
mod plan_page;

pub use atomic::write_atomically;
pub use c_source::CSource;
pub use plan_page::plan_page;
