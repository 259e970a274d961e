//! Times on this machine's OpenCL device, beside other engines in alternating rounds.

use std::process::Command;

use anyhow::{Context, Result};
use pico_args::Arguments;

use super::host::{as_onnx, or_warn};
use super::table::Comparison;
use crate::paths;
use crate::process::Run;
use crate::python::Venv;

pub const USAGE: &str = "\
times on OpenCL from inputs to outputs in host memory, beside tinygrad and OpenCV DNN
  --rounds 3   Rounds; each engine's best median counts
  Converting .tflite models for the peers installs about 2 GB.";

const MODELS: &[&str] = &["mlperf_resnet8_f32", "mlperf_vww_f32", "yunet_*"];
const PEERS: [&str; 2] = ["tinygrad", "opencv"];

pub fn run(mut args: Arguments) -> Result<()> {
    let rounds: usize = args.opt_value_from_str("--rounds")?.unwrap_or(3);
    let program = super::pellet(&mut args)?;
    let models = super::models(args, MODELS)?;
    Venv::GPU_PEERS.install()?;
    let mut table = Comparison::new("Inference, ms", &["tinygrad", "OpenCV DNN"]);
    for model in &models {
        eprintln!("Timing {}", model.name);
        let (blob, onnx) = (super::scratch("opencl")?.join("model.pellet"), as_onnx(model)?);
        let mut compile = Command::new(&program);
        compile.arg("compile").arg(&model.file).args(&model.flags).arg("--target=opencl");
        compile.arg("-o").arg(&blob).read()?;
        let (mut ours, mut theirs) = (f64::INFINITY, [Some(f64::INFINITY); PEERS.len()]);
        for _ in 0..rounds {
            ours = ours.min(median(Command::new(&program).args(["bench", "--json"]).arg(&blob))?);
            for (peer, best) in PEERS.iter().zip(&mut theirs) {
                let mut python = Venv::GPU_PEERS.python();
                python.arg(paths::root().join("xtask/bench/time_engine.py")).arg(peer).arg(&onnx);
                *best = best.and_then(|best| Some(best.min(or_warn(median(&mut python))?)));
            }
        }
        table.push(&model.name, ours, theirs.into());
    }
    println!("The best of {rounds} alternating rounds. Below 1, Pellet is faster.\n\n{table}");
    Ok(())
}

/// In milliseconds.
fn median(command: &mut Command) -> Result<f64> {
    let printed = command.arg("--runs=30").read()?;
    // OpenCV prints its build logs before the report.
    let report: serde_json::Value = serde_json::from_str(printed.lines().last().unwrap_or(""))?;
    Ok(report["median_us"].as_f64().with_context(|| format!("no median in {printed}"))? / 1e3)
}
