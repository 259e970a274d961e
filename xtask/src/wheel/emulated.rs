//! Runs the AArch64 wheel's tests under QEMU, with Debian's Python for that processor.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::paths;
use crate::process::Run;
use crate::python::Venv;

pub const PACKAGES: [&str; 3] = ["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "qemu-user"];

pub fn test(wheel: &Path) -> Result<()> {
    let (root, site) = (unpack_python()?, super::fresh_folder("installed-aarch64")?);
    let python = || {
        let mut qemu = Command::new("qemu-aarch64");
        qemu.args(["-cpu", "cortex-a72", "-L"]).arg(&root).arg(root.join("usr/bin/python3"));
        qemu.env("PYTHONHOME", root.join("usr")).env("PYTHONPATH", &site);
        qemu
    };
    let version =
        python().args(["-c", "import sys; print(*sys.version_info[:2], sep='.')"]).read()?;
    let mut pip = Venv::TESTS.python();
    pip.args(["-m", "pip", "install", "--only-binary=:all:", "--python-version", version.trim()]);
    pip.args((17..=41).map(|glibc| format!("--platform=manylinux_2_{glibc}_aarch64")));
    pip.arg("--target").arg(&site).arg(wheel).read()?;
    python().arg(super::package().join("tests/test_package.py")).run()
}

/// Downloads the packages with an APT state of their own, so that the system's is untouched.
fn unpack_python() -> Result<PathBuf> {
    let folder = paths::cache().join("python-arm64");
    let root = folder.join("root");
    if root.exists() {
        return Ok(root);
    }
    for part in ["state/lists/partial", "cache/archives/partial"] {
        fs::create_dir_all(folder.join(part))?;
    }
    fs::write(folder.join("status"), "")?;
    let apt = || {
        let mut apt = Command::new("apt-get");
        apt.args([
            "-qq",
            "-oAPT::Architecture=arm64",
            "-oAPT::Architectures=arm64",
            "-oDebug::NoLocking=1",
        ]);
        for (option, place) in [("State", "state"), ("State::status", "status"), ("Cache", "cache")]
        {
            apt.arg(format!("-oDir::{option}={}", folder.join(place).display()));
        }
        apt
    };
    apt().arg("update").read()?;
    apt()
        .args(["install", "--download-only", "--no-install-recommends", "python3", "libstdc++6"])
        .read()?;
    let draft = folder.join("draft");
    for package in paths::files(&folder.join("cache/archives"), "deb")? {
        Command::new("dpkg-deb").arg("--extract").arg(package).arg(&draft).run()?;
    }
    fs::rename(draft, &root)?;
    Ok(root)
}
