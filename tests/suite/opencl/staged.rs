//! A board's folder, with a bundle, works wherever it is moved and with no driver in the system.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use pellet_tests::{Run, pellet};
use serialport::{SerialPort, TTYPort};

use super::{Compiled, POCL};

/// Passes on what has arrived at one port to another.
fn relay(from: &mut TTYPort, to: &mut TTYPort) {
    let mut bytes = [0; 1024];
    let count = from.read(&mut bytes).unwrap_or(0);
    let _ = to.write_all(&bytes[..count]);
}

/// Whether `pellet smoke` passes against the agent in a folder, and what it says.
fn smoke(folder: &Path, model: &Compiled) -> (bool, String) {
    let [(mut near, hosts), (mut far, agents)] = [(); 2].map(|()| TTYPort::pair().unwrap());
    for port in [&mut near, &mut far] {
        port.set_timeout(Duration::from_millis(5)).unwrap();
    }
    let mut agent = Command::new(folder.join("pellet-agent"));
    agent.args(["--port", &agents.name().unwrap()]).env_remove("PELLET_OPENCL");
    agent.env("OCL_ICD_VENDORS", model.path("no-vendors")).env("PELLET_CACHE", model.path("cache"));
    let mut agent = agent.stderr(Stdio::null()).spawn().unwrap();
    let mut smoke = pellet("smoke");
    smoke.arg(model.path("model.pellet")).args(["--timeout=120", "--port", &hosts.name().unwrap()]);
    let mut smoke = smoke.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    while smoke.try_wait().unwrap().is_none() {
        relay(&mut near, &mut far);
        relay(&mut far, &mut near);
    }
    agent.kill().and_then(|()| agent.wait()).unwrap();
    let outcome = smoke.wait_with_output().unwrap();
    (outcome.status.success(), String::from_utf8_lossy(&outcome.stderr).into())
}

#[test]
fn a_moved_folder_passes_a_smoke_test_on_its_own_bundle() {
    let model = Compiled::small();
    fs::create_dir_all(model.path("no-vendors")).unwrap();
    let mut bundle = pellet("bundle");
    bundle.args(["stage", POCL, "--data"]).arg(Path::new(POCL).with_file_name("pocl"));
    bundle.arg("-o").arg(model.path("bundle")).succeeds();
    let mut stage = pellet("flash");
    stage.arg(model.path("model.pellet")).arg("--board=x86-64-linux").arg("--bundle");
    stage.arg(model.path("bundle")).arg("--to").arg(model.path("staged")).succeeds();
    fs::remove_dir_all(model.path("bundle")).unwrap();
    let moved = model.path("moved");
    fs::rename(model.path("staged"), &moved).unwrap();
    // PoCL's compiler looks for its headers two folders above its library.
    fs::create_dir(model.path("share")).unwrap();
    std::os::unix::fs::symlink("/usr/share/pocl", model.path("share/pocl")).unwrap();

    let (passed, said) = smoke(&moved, &model);
    assert!(passed, "{said}");
    fs::remove_dir_all(moved.join("opencl")).unwrap();
    let (passed, said) = smoke(&moved, &model);
    assert!(!passed && said.contains("no OpenCL device"), "{said}");
}
