//! Builds the Python package.

mod emulated;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use pico_args::Arguments;

use crate::process::Run;
use crate::python::Venv;
use crate::{paths, setup};

/// The package cannot share the tests' build of the kernels, and optimising them again is slow.
const QUICK_KERNELS: &str = "profile.dev.package.pellet-kernels-cpu.opt-level=0";

/// `cargo xtask wheel [aarch64]`. The AArch64 wheel is then tested under QEMU.
pub fn run(mut args: Arguments) -> Result<()> {
    let architecture = args.subcommand()?;
    ensure!(args.finish().is_empty(), "give at most an architecture");
    let wheel = match architecture.as_deref() {
        None => build(None)?,
        Some("aarch64") => {
            setup::debian::install(&emulated::PACKAGES.map(String::from))?;
            let wheel = build(Some("aarch64-unknown-linux-gnu"))?;
            emulated::test(&wheel)?;
            wheel
        }
        Some(other) => {
            bail!("there is no wheel for {other}; give aarch64, or nothing for this machine")
        }
    };
    println!("{}", wheel.display());
    Ok(())
}

/// Builds a release wheel for a Rust target, or for this machine.
pub fn build(target: Option<&str>) -> Result<PathBuf> {
    Venv::TESTS.install()?;
    let folder = fresh_folder(target.unwrap_or("host"))?;
    let mut maturin = Venv::TESTS.python();
    maturin
        .current_dir(package())
        .args(["-m", "maturin", "build", "--release", "--out"])
        .arg(&folder);
    if let Some(target) = target {
        setup::targets::install(target)?;
        maturin.args(["--target", target]).envs(setup::targets::linker(target));
    }
    maturin.run()?;
    paths::files(&folder, "whl")?.pop().context("maturin made no wheel")
}

/// Runs `pip install bindings/python` with a Cargo profile, into a folder for `PYTHONPATH`.
pub fn install(profile: &str) -> Result<PathBuf> {
    Venv::TESTS.install()?;
    let folder = fresh_folder(&format!("installed-{profile}"))?;
    let mut pip = Venv::TESTS.python();
    // The pinned maturin is beside the interpreter.
    let tools = PathBuf::from(pip.get_program()).with_file_name("");
    let path = std::env::var_os("PATH").unwrap_or_default();
    pip.env("PATH", std::env::join_paths([tools].into_iter().chain(std::env::split_paths(&path)))?);
    pip.args(["-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target"])
        .arg(&folder);
    pip.env("MATURIN_PEP517_ARGS", format!("--profile {profile} --config {QUICK_KERNELS}"))
        .arg(package())
        .read()?;
    Ok(folder)
}

fn package() -> PathBuf {
    paths::root().join("bindings/python")
}

fn fresh_folder(name: &str) -> Result<PathBuf> {
    paths::fresh_folder(paths::target().join("python").join(name))
}
