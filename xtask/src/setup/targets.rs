//! Rust's standard library for other targets: from rustup, or built where rustup is offline.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::paths;
use crate::process::{Run, cargo};

/// Makes `cargo build --target TARGET` work.
pub fn install(target: &str) -> Result<()> {
    let _lock = paths::lock(&paths::cache().join("targets.lock"))?;
    let libraries = PathBuf::from(rustc(&["--print", "target-libdir", "--target", target])?);
    // Look at the files, not at rustup's list: a second `core` beside a built one breaks both.
    if paths::files(&libraries, "rlib").is_ok_and(|files| files.iter().any(|it| is(it, "core"))) {
        return Ok(());
    }
    eprintln!("Installing the Rust target {target}");
    if Command::new("rustup").args(["target", "add", target]).run().is_ok() {
        return Ok(());
    }
    let outcome =
        match env::var_os("PELLET_TARGET_INSTALLER").filter(|_| !target.contains("windows")) {
            Some(installer) => Command::new(installer).arg(target).run(),
            None => build(target, &libraries),
        };
    outcome.with_context(|| {
        format!(
            "cannot install {target}: run `rustup target add {target}` with a network, install \
             micromamba, or name a program that installs a target in PELLET_TARGET_INSTALLER"
        )
    })
}

/// The variable that has Cargo link for another Linux with Debian's cross compiler, unless it is set.
pub fn linker(target: &str) -> Option<(String, String)> {
    let variable = format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_"));
    let compiler = target.replace("-unknown", "").replace("armv7", "arm") + "-gcc";
    let is_cross = target.contains("linux") && !target.starts_with(env::consts::ARCH);
    (is_cross && env::var_os(&variable).is_none()).then_some((variable, compiler))
}

/// Has Cargo build the library for an empty crate, and moves the result into the toolchain.
fn build(target: &str, libraries: &Path) -> Result<()> {
    let version = rustc(&["--version"])?.split(' ').nth(1).context("no rustc version")?.to_owned();
    let folder = paths::cache().join(format!("rust-{version}"));
    let sources = fetch_sources(&folder.join("sources"), &version)?;
    let package = folder.join("empty");
    fs::create_dir_all(&package)?;
    fs::write(package.join("lib.rs"), "#![no_std]")?;
    fs::write(package.join("Cargo.toml"), EMPTY_MANIFEST)?;

    let parts = match target.contains("-none") {
        true => "-Zbuild-std=core,alloc -Zbuild-std-features=compiler-builtins-mem",
        false => "-Zbuild-std=std,panic_abort,test -Zbuild-std-features=backtrace,panic-unwind",
    };
    cargo(&format!("build --quiet --release --target-dir out --target {target} {parts}"))
        .current_dir(&package)
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", &sources)
        // These keep the library's private dependencies apart from ours, and allow LTO.
        .env("__CARGO_DEFAULT_LIB_METADATA", "std")
        .env("RUSTFLAGS", "-Zforce-unstable-if-unmarked -Cembed-bitcode=yes")
        .run()?;

    let mut built = paths::files(&package.join("out").join(target).join("release/deps"), "rlib")?;
    built.retain(|file| !is(file, "empty"));
    // `core` marks the target as installed, so it goes last.
    built.sort_by_key(|file| is(file, "core"));
    fs::create_dir_all(libraries)?;
    // A MinGW program also links these two objects, which Cargo does not build.
    for name in ["rsbegin", "rsend"].into_iter().filter(|_| target.ends_with("windows-gnu")) {
        let mut rustc = Command::new("rustc");
        rustc.env("RUSTC_BOOTSTRAP", "1").args([
            "--target",
            target,
            "--emit=obj",
            "-O",
            "--out-dir",
        ]);
        rustc.arg(libraries).arg(sources.join(format!("rtstartup/{name}.rs"))).run()?;
    }
    for file in built {
        fs::copy(&file, libraries.join(file.file_name().unwrap_or_default()))?;
    }
    Ok(fs::remove_dir_all(package)?)
}

const EMPTY_MANIFEST: &str = r#"
cargo-features = ["profile-rustflags"]
package = { name = "empty", edition = "2024" }
lib.path = "lib.rs"
profile.release.package.panic_abort.rustflags = ["-Cpanic=abort"]
workspace = {}
"#;

fn fetch_sources(prefix: &Path, version: &str) -> Result<PathBuf> {
    let library = prefix.join("lib/rustlib/src/rust/library");
    if !library.exists() {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"]);
        micromamba.arg(prefix).arg(format!("rust-src={version}")).run()?;
    }
    Ok(library)
}

fn is(rlib: &Path, name: &str) -> bool {
    rlib.file_name().is_some_and(|file| file.to_string_lossy().starts_with(&format!("lib{name}-")))
}

fn rustc(args: &[&str]) -> Result<String> {
    Ok(Command::new("rustc").args(args).read()?.trim().to_owned())
}
