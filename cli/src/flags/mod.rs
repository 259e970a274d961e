//! Groups of flags that several verbs flatten into their own.

mod board;
mod compile;
mod device;
mod inputs;
mod npu;

pub use board::{ConnectionFlags, parse_board, with_progress};
pub use compile::{CompileFlags, is_model};
pub use device::DeviceFlags;
pub use inputs::InputFlags;
