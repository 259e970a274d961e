//! Tries both ways of installing Pellet, outside the checkout.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{FIRMWARE, boards};
use crate::paths;
use crate::process::{Run, cargo};

/// All that the archive may find on its search path.
const EMULATORS: [&str; 3] = ["qemu-system-aarch64", "qemu-system-arm", "qemu-system-riscv32"];

/// With no Rust, the unpacked command passes on each machine that it has firmware for and that QEMU
/// emulates. A Linux board is left out, as counting its instructions needs `rustc`.
pub fn archive(archive: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (home, tools) = (scratch.path(), paths::fresh_folder(scratch.path().join("tools"))?);
    Command::new("tar")
        .current_dir(home)
        .args(["--strip-components=1", "-xzf"])
        .arg(archive)
        .run()?;
    let search = env::var_os("PATH").unwrap_or_default();
    for name in EMULATORS {
        let found = env::split_paths(&search).map(|it| it.join(name)).find(|it| it.is_file());
        let found =
            found.with_context(|| format!("there is no {name}; run `cargo xtask setup`"))?;
        Command::new("ln").arg("-s").arg(found).arg(&tools).run()?;
    }
    let pellet = || {
        let mut pellet = Command::new(home.join("bin/pellet"));
        pellet.current_dir(home.join("examples/digits"));
        pellet.env_clear().env("HOME", home).env("PATH", &tools);
        pellet
    };
    let boards = boards(pellet())?;
    let machines = boards.iter().filter(|it| it["emulated"] == true && !it["slot_bytes"].is_null());
    let mut names: Vec<_> = machines.filter_map(|board| board["name"].as_str()).collect();
    names.retain(|name| home.join(FIRMWARE).join(format!("{name}.elf")).exists());
    ensure!(!names.is_empty(), "it has no firmware to try; add the part firmware/mps2-an386");
    names.iter().try_for_each(|board| smoke("the archive", pellet, board))
}

/// The last commit installs from Git, and builds firmware from the sources that it carries.
pub fn cargo_install() -> Result<()> {
    let (scratch, root) = (tempfile::tempdir()?, paths::root());
    let home = scratch.path();
    let commit = Command::new("git").current_dir(&root).args(["rev-parse", "HEAD"]).read()?;
    let mut install = cargo(&format!("install pellet-cli --locked --rev {commit}"));
    install.current_dir(home).arg("--git").arg(format!("file://{}", root.display()));
    // In the checkout's build folder, Cargo would take the command that is there and build nothing.
    install.arg("--root").arg(home).arg("--target-dir").arg(home.join("target")).run()?;
    for file in ["digits.tflite", "digit-7.npy"] {
        fs::copy(root.join("examples/digits").join(file), home.join(file))?;
    }
    let pellet = || {
        let mut pellet = Command::new(home.join("bin/pellet"));
        pellet.current_dir(home).env("PELLET_CACHE", home.join("cache"));
        pellet.env_remove("PELLET_FIRMWARE");
        pellet
    };
    smoke("`cargo install`", pellet, "mps2-an386")
}

/// Compiles the digits in the command's working folder, and runs them on an emulated board.
fn smoke(origin: &str, pellet: impl Fn() -> Command, board: &str) -> Result<()> {
    pellet().args(["compile", "digits.tflite", "--board", board]).read()?;
    let flags = ["--board", board, "--emulate", "--input", "digit-7.npy", "--json"];
    let report = pellet().args(["smoke", "digits.pellet"]).args(flags).read()?;
    let report: Value = serde_json::from_str(&report)?;
    ensure!(report["passed"] == true && report["emulated"] == true, "{board} gave {report}");
    eprintln!("The command from {origin} passed on the emulated {board}");
    Ok(())
}
