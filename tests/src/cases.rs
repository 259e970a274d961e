//! Models with inputs and expected outputs: published ones, and those that oracle scripts write.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

pub use xtask::corpus::Case;
use xtask::python::Venv;
use xtask::{corpus, paths};

use crate::{Run, python};

/// The published models whose names match one of `patterns`, such as `mlperf_*_int8`.
///
/// Without `PELLET_CORPUS` there are none, and this says that the calling test was skipped.
pub fn corpus(patterns: &[&str]) -> Vec<Case> {
    let Some(folder) = corpus::published() else {
        let thread = std::thread::current();
        let note = format!("SKIPPED {}: PELLET_CORPUS is not set\n", thread.name().unwrap_or("?"));
        // The test harness would hide what `eprintln!` prints.
        std::io::stderr().write_all(note.as_bytes()).expect("standard error is open");
        return Vec::new();
    };
    corpus::read(&folder, patterns).unwrap()
}

/// The cases of `tests/oracle/SCRIPT.py` whose names match one of `patterns`.
pub fn generated(script: &str, patterns: &[&str]) -> Vec<Case> {
    corpus::read(&written_by(script), patterns).unwrap()
}

/// The folder that `tests/oracle/SCRIPT.py FOLDER` fills. It is kept until an oracle script changes.
pub fn written_by(script: &str) -> PathBuf {
    let scripts = paths::root().join("tests/oracle");
    let mut sources = paths::files(&scripts, "py").unwrap();
    sources.push(Venv::TESTS.requirements());
    let digest = paths::digest(sources).unwrap();

    let folder = paths::target().join("cases").join(script);
    let _lock = paths::lock(&folder.with_extension("lock")).unwrap();
    let stamp = folder.join("digest.txt");
    if !fs::read_to_string(&stamp).is_ok_and(|written| written == digest) {
        if folder.exists() {
            fs::remove_dir_all(&folder).unwrap();
        }
        fs::create_dir_all(&folder).unwrap();
        python().arg(scripts.join(script).with_extension("py")).arg(&folder).succeeds();
        fs::write(stamp, digest).unwrap();
    }
    folder
}
