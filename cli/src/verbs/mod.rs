//! The verbs, a file each.

mod bench;
mod check;
mod compile;
mod inspect;
mod run;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Compile a .tflite or .onnx model into a blob
    Compile(compile::Args),
    /// List everything that would stop a model from compiling
    Check(check::Args),
    /// Show a blob's ports, sizes and stages
    Inspect(inspect::Args),
    /// Run a blob or model on this machine
    Run(run::Args),
    /// Time a blob or model on this machine
    Bench(bench::Args),
}

impl Verb {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Compile(args) => compile::run(&args),
            Self::Check(args) => check::run(&args),
            Self::Inspect(args) => inspect::run(&args),
            Self::Run(args) => run::run(&args),
            Self::Bench(args) => bench::run(&args),
        }
    }
}
