//! What calling from Python adds to an inference.

use anyhow::{Result, ensure};
use pico_args::Arguments;

use crate::process::Run;
use crate::python::Venv;
use crate::{paths, wheel};

pub const USAGE: &str = "\
the time of each Python call on a model of one addition, beside LiteRT's
  That model's own time is counted, so each figure is an upper bound on the overhead.";

pub fn run(args: Arguments) -> Result<()> {
    ensure!(args.finish().is_empty(), "this suite takes no models or flags");
    let package = wheel::install("release")?;
    let script = paths::root().join("xtask/bench/time_python_calls.py");
    Venv::TESTS.python().arg(script).arg(package).run()
}
