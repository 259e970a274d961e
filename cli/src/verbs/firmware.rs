//! `pellet firmware`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use pellet_host::boards::{Benchmark, BuildOptions, Firmware, Format, Image, PublicKey};
use serde_json::json;

use crate::flags::CompileFlags;
use crate::report::{self, WrongUsage};

#[derive(clap::Args)]
#[command(mut_arg("board", |board| board.required(true)))]
pub struct Args {
    /// Link only the kernels that these blobs or models use [default: all kernels]
    #[arg(value_name = "BLOB|MODEL")]
    blobs: Vec<PathBuf>,

    /// The file to write: .elf, .bin, .hex or .uf2 [default: BOARD.elf]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Join this blob or model to the firmware, as the board's confirmed one
    #[arg(long, value_name = "BLOB|MODEL")]
    install: Option<PathBuf>,

    /// Take only blobs that are signed for this key
    #[arg(long, value_name = "KEY.pub")]
    public_key: Option<PathBuf>,

    /// Speak MLPerf Tiny's protocol, in place of Pellet's
    #[arg(long, value_name = "ad01|ic01|kws01|vww01", value_parser = benchmark)]
    mlperf: Option<Benchmark>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    compile: CompileFlags,
}

pub fn run(args: &Args) -> Result<()> {
    let Some(board) = args.compile.board.clone() else { bail!(WrongUsage("give --board".into())) };
    let output = args.output.clone().unwrap_or_else(|| format!("{}.elf", board.name).into());
    let Some(format) = Format::of(&output) else {
        bail!(WrongUsage(format!("{} should end in .elf, .bin, .hex or .uf2", output.display())));
    };
    let read = |path: &PathBuf| args.compile.image(path, None);
    let blobs = args.blobs.iter().map(read).collect::<Result<Vec<_>>>()?;
    let installed = args.install.as_ref().map(read).transpose()?;
    let images = || blobs.iter().chain(&installed);
    images().try_for_each(|image| board.check(image))?;

    let mut options = BuildOptions::default();
    options.kernels = (!blobs.is_empty()).then(|| images().flat_map(Image::kernels).collect());
    options.key = args.public_key.as_deref().map(PublicKey::read).transpose()?;
    options.mlperf = args.mlperf;
    report::note(format_args!("building firmware for {}", board.name));
    let firmware = Firmware::build(&board, &options)?;
    let bytes = firmware.to_bytes(format, installed.as_ref())?;
    firmware.remember();
    report::save(&output, &bytes)?;

    let (usage, memory) = (firmware.usage(), board.memory.as_ref());
    match usage.zip(memory) {
        Some((usage, memory)) => report::note(format_args!(
            "{}: {} of {} bytes of code; RAM has {} bytes of stack, {} of statics and {} for a model",
            output.display(),
            usage.code,
            memory.code.size,
            memory.stack,
            memory.statics,
            memory.arena_bytes(),
        )),
        None => report::note(format_args!("{}: {} bytes", output.display(), bytes.len())),
    }
    if args.json {
        report::print(json!({
            "code_bytes": usage.map(|usage| usage.code),
            "static_bytes": usage.map(|usage| usage.statics),
            "stack_bytes": memory.map(|memory| memory.stack),
            "ram_bytes": board.ram_budget(),
        }))?;
    }
    Ok(())
}

fn benchmark(id: &str) -> Result<Benchmark, String> {
    let found = Benchmark::ALL.into_iter().find(|benchmark| benchmark.id() == id);
    found.ok_or_else(|| format!("use one of {}", Benchmark::ALL.map(Benchmark::id).join(", ")))
}
