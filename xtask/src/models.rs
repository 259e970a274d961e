//! Published ONNX models beside ONNX Runtime. They need large downloads, so only run on request.

use std::ffi::OsString;

use anyhow::Result;

use crate::paths;
use crate::process::{Run, cargo};
use crate::python::Venv;

/// `cargo xtask models [PATTERN...]`.
pub fn run(patterns: &[OsString]) -> Result<()> {
    Venv::MODELS.install()?;
    cargo("build --release").run()?;
    let mut python = Venv::MODELS.python();
    python.arg(paths::root().join("xtask/models/compare.py"));
    python.arg(paths::pellet("release")).arg(paths::target().join("models")).args(patterns);
    // Otherwise the YOLO exporter reports its use, and installs packages of its own choice.
    python.env("YOLO_OFFLINE", "true").env("YOLO_AUTOINSTALL", "false").run()
}
