//! `pellet completions`.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::report::print;

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: &Args) -> Result<()> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Command::command(), "pellet", &mut script);
    print(String::from_utf8_lossy(&script).trim_end())
}
