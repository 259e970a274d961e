//! What the tests in `suite/` share. Like tests, these functions panic when something is wrong.

pub mod cases;
mod command;

pub use command::{Outcome, Run, pellet, python};
pub use tempfile::TempDir;
pub use xtask::paths::root;

/// A file of the digits example, such as `digits.tflite` or `digit-7.npy`.
pub fn digits(file: &str) -> std::path::PathBuf {
    root().join("examples/digits").join(file)
}

/// An empty folder, which is removed when the result is dropped.
pub fn scratch() -> TempDir {
    tempfile::tempdir().expect("a temporary folder")
}
