//! Packages from conda-forge, for what Debian has too old a version of.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::paths;
use crate::process::Run;

/// The Level Zero loader and its validation layer. Debian 12's has no mutable command lists.
pub const LEVEL_ZERO: &str = "level-zero=1.33.1";

/// The folder that holds `package`, which is installed if it is not there.
pub fn install(package: &str) -> Result<PathBuf> {
    let prefix = paths::cache().join("conda").join(package.replace('=', "-"));
    let _lock = paths::lock(&paths::cache().join("conda.lock"))?;
    let stamp = prefix.join("installed.txt");
    if !stamp.exists() {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"]);
        let outcome = micromamba.arg(&prefix).arg(package).run();
        outcome.with_context(|| format!("install micromamba, which fetches {package}"))?;
        std::fs::write(stamp, package)?;
    }
    Ok(prefix)
}
