//! The `pellet` command. Each verb is a file in `verbs/`, and flags that verbs share are in `flags/`.

mod flags;
mod report;
mod verbs;

use std::process::ExitCode;

use clap::Parser;

/// Compiles neural networks, and runs them on this machine and on boards.
#[derive(Parser)]
#[command(name = "pellet", version)]
struct Command {
    #[command(subcommand)]
    verb: verbs::Verb,
}

fn main() -> ExitCode {
    match Command::parse().verb.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => report::failure(&error),
    }
}
