//! Groups of flags that several verbs flatten into their own.

mod compile;
mod device;
mod inputs;

pub use compile::CompileFlags;
pub use device::DeviceFlags;
pub use inputs::InputFlags;
