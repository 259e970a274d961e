//! Running the `pellet` command and Python.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Once};

use xtask::process::{self, Run as _};
use xtask::python::Venv;

/// `pellet VERB`. The program is `$PELLET_BIN`, or else is built from this checkout.
pub fn pellet(verb: &str) -> Command {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
        std::env::var_os("PELLET_BIN").map(PathBuf::from).unwrap_or_else(|| {
            // Naming this package too gives dependencies the features that they were just built with.
            let mut build = process::cargo("build -p pellet-cli -p pellet-tests --bins");
            build.read().expect("the command builds");
            xtask::paths::pellet("debug")
        })
    });
    let mut command = Command::new(&*PROGRAM);
    command.arg(verb);
    command
}

/// Python with the packages of `xtask/setup/requirements.txt`, and `tests/oracle` on its path.
pub fn python() -> Command {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| Venv::TESTS.install().expect("the Python packages install"));
    Venv::TESTS.python()
}

/// What a program printed.
#[derive(Debug)]
pub struct Outcome {
    /// Its results.
    pub stdout: String,
    /// Its progress and errors.
    pub stderr: String,
}

impl Outcome {
    /// Asserts that standard error holds each of `facts`.
    #[track_caller]
    pub fn says(&self, facts: &[&str]) -> &Self {
        for fact in facts {
            assert!(self.stderr.contains(fact), "no {fact:?} in:\n{}", self.stderr);
        }
        self
    }
}

/// Runs a command to its end, and asserts its exit status.
pub trait Run {
    /// Status `code`.
    fn exits(&mut self, code: i32) -> Outcome;

    /// Status 0.
    #[track_caller]
    fn succeeds(&mut self) -> Outcome {
        self.exits(0)
    }

    /// Status 1, which is neither wrong usage (2) nor a panic (101).
    #[track_caller]
    fn fails(&mut self) -> Outcome {
        self.exits(1)
    }
}

impl Run for Command {
    #[track_caller]
    fn exits(&mut self, code: i32) -> Outcome {
        let output = match self.stdin(Stdio::null()).output() {
            Ok(output) => output,
            Err(error) => panic!("cannot start {self:?}: {error}"),
        };
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        assert_eq!(output.status.code(), Some(code), "{self:?} printed:\n{stdout}{stderr}");
        Outcome { stdout, stderr }
    }
}
