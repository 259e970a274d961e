//! `pellet compile`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};
use pellet_loader::OwnedBlob;

use super::inspect;
use crate::flags::CompileFlags;
use crate::report::{self, WrongUsage};

#[derive(clap::Args)]
pub struct Args {
    /// A .tflite or .onnx file
    model: PathBuf,

    /// The file to write [default: the model's name with .pellet, in this folder]
    #[arg(short, long, value_name = "BLOB")]
    output: Option<PathBuf>,

    /// Print what `inspect --json` would
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    compile: CompileFlags,
}

pub fn run(args: &Args) -> Result<()> {
    let named_for_model =
        || PathBuf::from(args.model.file_name().unwrap_or_default()).with_extension("pellet");
    let output = args.output.clone().unwrap_or_else(named_for_model);
    let bytes = args.compile.compile(&args.model)?;
    if fs::canonicalize(&output)
        .is_ok_and(|output| Some(output) == fs::canonicalize(&args.model).ok())
    {
        bail!(WrongUsage(format!(
            "{} is the model itself; give -o another name",
            output.display()
        )));
    }
    let blob = OwnedBlob::from_bytes(&bytes)?;
    report::save(&output, &bytes)?;
    report::note(format_args!("{}: {}", output.display(), inspect::summary(&blob.blob())));
    if args.json {
        report::print(inspect::to_json(&blob.blob()))?;
    }
    Ok(())
}
