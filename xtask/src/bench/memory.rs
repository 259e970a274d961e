//! The RAM of each model's fastest and smallest plans, and what the smallest costs on a Cortex-M4.

use std::process::Command;

use anyhow::{Context, Result};
use pico_args::Arguments;
use serde_json::Value;

use crate::process::Run;

pub const USAGE: &str = "\
`ram_bytes` for the Cortex-M4, in the fastest plan and the smallest, and the instructions that each
takes on the emulated mps2-an386 where both fit.";

const MODELS: &[&str] = &["mlperf_*_int8", "microwakeword_*", "coral_mobilenet_v2_*"];
/// Larger blobs take minutes under emulation.
const MAX_EMULATED_BYTES: u64 = 1 << 20;

pub fn run(mut args: Arguments) -> Result<()> {
    let (pellet, blob) =
        (super::pellet(&mut args)?, super::scratch("memory")?.join("model.pellet"));
    let figure = |command: &mut Command, key: &str| -> Result<u64> {
        let report: Value = serde_json::from_str(&command.arg("--json").read()?)?;
        report[key].as_u64().with_context(|| format!("the report has no {key}"))
    };
    println!(
        "| Cortex-M4 | Fastest plan, bytes | Smallest plan, bytes | Its instructions | Times the fastest's |"
    );
    println!("|---|--:|--:|--:|--:|");
    for model in super::models(args, MODELS)? {
        let measure = |flags: &[&str]| -> Result<(u64, Option<u64>)> {
            let mut compile = Command::new(&pellet);
            compile.arg("compile").arg(&model.file).args(&model.flags).args(flags);
            let ram =
                figure(compile.args(["--target", "cortex-m4", "-o"]).arg(&blob), "ram_bytes")?;
            let mut smoke = Command::new(&pellet);
            smoke.arg("smoke").arg(&blob).args(["--board", "mps2-an386", "--emulate"]);
            let is_small = blob.metadata()?.len() <= MAX_EMULATED_BYTES;
            Ok((ram, is_small.then(|| figure(&mut smoke, "instructions")).transpose()?))
        };
        let ((most, fastest), (least, smallest)) = (measure(&[])?, measure(&["--ram", "min"])?);
        let cost = fastest.zip(smallest).map(|(fastest, smallest)| {
            format!("{smallest} | {:.3}", smallest as f64 / fastest as f64)
        });
        println!(
            "| {} | {most} | {least} | {} |",
            model.name,
            cost.as_deref().unwrap_or("not run | ")
        );
    }
    Ok(())
}
