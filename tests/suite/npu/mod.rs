//! Intel NPUs. No test here reaches one: see `tests/drivers/npu.h` for what stands in.

mod binding;
mod compiling;
mod export;
mod intel;
mod loading;
mod rig;
