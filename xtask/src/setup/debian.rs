//! System packages, through apt.

use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Run;

/// Installs those of `packages` that are missing. Without apt it only names them.
pub fn install(packages: &[String]) -> Result<()> {
    let format = "--showformat=${db:Status-Status} ${Package}\n";
    // Its exit status is 1 when a package is unknown, which only means "not installed" here.
    let Ok(query) = Command::new("dpkg-query").args(["--show", format]).args(packages).output()
    else {
        eprintln!("note: the tests need this system's versions of: {}", packages.join(" "));
        return Ok(());
    };
    let states = String::from_utf8_lossy(&query.stdout);
    let installed: Vec<_> = states.lines().filter_map(|it| it.strip_prefix("installed ")).collect();
    let missing: Vec<_> =
        packages.iter().map(String::as_str).filter(|it| !installed.contains(it)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing {}", missing.join(" "));
    // One unreachable source fails the update, though the packages may come from another.
    if let Err(error) = apt_get()?.arg("update").run() {
        eprintln!("warning: {error:#}");
    }
    let outcome = apt_get()?.args(["install", "--no-install-recommends"]).args(&missing).run();
    outcome.with_context(|| format!("as root, run `apt-get install {}`", missing.join(" ")))
}

fn apt_get() -> Result<Command> {
    let is_root = Command::new("id").arg("-u").read()?.trim() == "0";
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command.args(["-o", "DPkg::Lock::Timeout=300"]);
    Ok(command)
}
