//! Staging and checking driver bundles.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pellet_tests::{Run, TempDir, pellet, scratch};

/// Builds `name` from one line of C, against `needs` in the folder `deps`.
fn build(folder: &Path, name: &str, source: &str, needs: &[&str]) -> PathBuf {
    let (file, output) = (folder.join("source.c"), folder.join(name));
    fs::create_dir_all(folder.join("deps")).unwrap();
    fs::write(&file, source).unwrap();
    let mut cc = Command::new("cc");
    if let Some(soname) = name.rsplit('/').next().filter(|it| it.starts_with("lib")) {
        cc.args(["-shared", "-fPIC", &format!("-Wl,-soname,{soname}")]);
    }
    cc.arg(file).args(needs.iter().map(|it| folder.join("deps").join(it)));
    cc.arg("-o").arg(&output).succeeds();
    output
}

/// A driver that needs a library that needs another, and a tool.
fn built() -> TempDir {
    let folder = scratch();
    let at = folder.path();
    build(at, "deps/libinner.so", "int inner(void) { return 1; }", &[]);
    build(at, "deps/libouter.so", "int inner(); int outer() { return inner(); }", &["libinner.so"]);
    let driver = "int outer(); int clGetPlatformIDs() { return outer(); }";
    build(at, "libdriver.so.1", driver, &["libouter.so"]);
    build(at, "tool", "int main(void) { return 0; }", &[]);
    folder
}

fn bundle(folder: &TempDir, words: &str) -> Command {
    let mut command = pellet("bundle");
    command.current_dir(folder).args(words.split(' '));
    command
}

/// Makes a library claim to be for AArch64.
fn relabel(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    bytes[18..20].copy_from_slice(&183_u16.to_le_bytes());
    fs::write(path, bytes).unwrap();
}

const STAGE: &str = "stage libdriver.so.1 --search deps";

#[test]
fn a_bundle_holds_what_its_driver_needs_in_load_order_and_can_be_moved() {
    let folder = built();
    bundle(&folder, STAGE).args(["--tool", "tool"]).succeeds().says(&["opencl for", "4 files"]);
    fs::rename(folder.path().join("opencl"), folder.path().join("moved")).unwrap();
    bundle(&folder, "check moved").succeeds();
    let shown = bundle(&folder, "show moved").succeeds().stdout;
    let names: Vec<_> = shown.lines().skip(1).filter_map(|it| it.rsplit(' ').next()).collect();
    assert_eq!(names, ["libinner.so", "libouter.so", "libdriver.so.1", "tool", "libc.so.6"]);
}

#[test]
fn a_check_names_every_missing_changed_and_foreign_file() {
    let folder = built();
    bundle(&folder, STAGE).succeeds();
    let staged = folder.path().join("opencl");
    fs::remove_file(staged.join("libinner.so")).unwrap();
    fs::write(staged.join("libouter.so"), "cut short").unwrap();
    relabel(&staged.join("libdriver.so.1"));
    bundle(&folder, "check opencl").fails().says(&[
        "libinner.so is missing",
        "libouter.so has changed",
        "libdriver.so.1 is for aarch64",
    ]);
}

#[test]
fn a_bundle_for_another_architecture_takes_only_that_architectures_libraries() {
    let folder = built();
    relabel(&folder.path().join("libdriver.so.1"));
    bundle(&folder, STAGE).fails().says(&["needs libouter.so", "aarch64", "--sysroot"]);
    let libraries = folder.path().join("root/usr/lib/aarch64-linux-gnu");
    fs::create_dir_all(&libraries).unwrap();
    for name in ["libinner.so", "libouter.so"] {
        fs::copy(folder.path().join("deps").join(name), libraries.join(name)).unwrap();
        relabel(&libraries.join(name));
    }
    bundle(&folder, STAGE).args(["--sysroot", "root"]).succeeds();
    bundle(&folder, "check opencl --arch aarch64").succeeds();
    bundle(&folder, "check opencl --arch arm").fails().says(&["is for aarch64, not arm"]);
}

#[test]
fn staging_replaces_a_bundle_and_nothing_else() {
    let folder = built();
    bundle(&folder, STAGE).args(["--data", "deps"]).succeeds();
    bundle(&folder, STAGE).succeeds();
    assert!(!folder.path().join("opencl/deps").exists());
    fs::write(folder.path().join("opencl/notes.txt"), "mine").unwrap();
    bundle(&folder, STAGE).fails().says(&["not a bundle's"]);
    bundle(&folder, "stage source.c").fails().says(&["not a whole Linux library"]);
    bundle(&folder, "stage deps/libinner.so").fails().says(&["neither OpenCL nor Level Zero"]);
    bundle(&folder, "check opencl").succeeds();
}

#[test]
fn a_level_zero_driver_brings_the_loader_that_it_opens_as_it_runs() {
    let folder = scratch();
    let opens = r#"const char *zeGetGlobalProcAddrTable(void) { return "libze_loader.so.1"; }"#;
    build(folder.path(), "libdriver.so.1", opens, &[]);
    build(folder.path(), "deps/libze_loader.so.1", opens, &[]);
    bundle(&folder, STAGE).succeeds().says(&["level-zero for", "2 files"]);
    assert!(folder.path().join("level-zero/libze_loader.so.1").is_file());
}
