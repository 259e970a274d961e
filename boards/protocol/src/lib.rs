//! The serial protocol between a host and a board. `docs/protocol.md` gives its bytes.
//!
//! The host sends one numbered [`Request`] at a time and repeats it until a [`Reply`] with that
//! number arrives. The board acts on each number once.
//!
//! This crate serves Pellet's own programs, and may change in any release.

#![no_std]
#![forbid(unsafe_code)]

mod frame;
mod message;

pub use frame::{Damaged, Frame, Kind, Receiver, buffer_bytes, encode, max_data};
pub use message::{Cost, Info, Model, Refusal, Reply, Request, Verdict};

/// The version that this crate speaks. Adding a message leaves it alone.
pub const VERSION: u8 = 1;
