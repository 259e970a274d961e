//! How the compiler's time and memory grow with the size of a graph.

use anyhow::Result;
use pico_args::Arguments;

use crate::paths;
use crate::process::Run;
use crate::python::Venv;

pub const USAGE: &str = "\
Time and memory to compile synthetic graphs of 128 to 25,000 operators, at fan-in 2, 8 and 32.";

pub fn run(mut args: Arguments) -> Result<()> {
    let pellet = super::pellet(&mut args)?;
    Venv::TESTS.install()?;
    let mut script = Venv::TESTS.python();
    script.arg(paths::root().join("xtask/bench/compiler_growth.py"));
    script.arg(pellet).arg(super::scratch("compiler")?).run()
}
