//! `pellet check`: `compile` without the write.

use std::path::PathBuf;

use anyhow::Result;
use pellet_loader::OwnedBlob;

use super::inspect;
use crate::flags::CompileFlags;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// A .tflite or .onnx file
    model: PathBuf,

    /// Print what `inspect --json` would for the blob
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    compile: CompileFlags,
}

pub fn run(args: &Args) -> Result<()> {
    let blob = OwnedBlob::from_bytes(&args.compile.compile(&args.model)?)?;
    if args.json {
        return report::print(inspect::to_json(&blob.blob()));
    }
    report::print(format_args!(
        "{} compiles: {}",
        args.model.display(),
        inspect::summary(&blob.blob())
    ))
}
