//! Compiles a `.tflite` or `.onnx` model into a blob for `pellet-runtime`.
//!
//! ```no_run
//! use pellet_compiler::{Options, Target, compile};
//!
//! let mut options = Options::default();
//! options.target = Target::CortexM4;
//! let blob = compile("model.tflite".as_ref(), &options)?;
//! # Ok::<(), pellet_compiler::Error>(())
//! ```
//!
//! Each step is a module, and makes a type of its own: `import` a `Graph` of the model's operators,
//! which `passes` simplify; `lower` the `Stages` that call kernels, with weights laid out by `pack`;
//! `schedule` a `Schedule`; `plan` a `MemoryPlan`; and `emit` the bytes.
#![forbid(unsafe_code)]

mod emit;
mod error;
mod execute;
mod graph;
mod import;
mod lower;
mod options;
mod pack;
mod passes;
mod plan;
mod schedule;
mod self_test;
mod stages;
mod target;

use std::path::Path;

pub use error::{Error, Obstacle};
pub use options::{Options, Ram};
pub use target::Target;

/// Compiles the model in a file. The same model and options always give the same bytes.
pub fn compile(model: &Path, options: &Options) -> Result<Vec<u8>, Error> {
    let bytes = import::read(model)?;
    compile_model(&import::Model { bytes: &bytes, folder: model.parent() }, options)
}

/// As [`compile`], for a model in memory, which therefore cannot have external data.
pub fn compile_bytes(model: &[u8], options: &Options) -> Result<Vec<u8>, Error> {
    compile_model(&import::Model { bytes: model, folder: None }, options)
}

fn compile_model(model: &import::Model<'_>, options: &Options) -> Result<Vec<u8>, Error> {
    let import::Imported { mut graph, obstacles } = import::import(model, options)?;
    if obstacles.is_empty() {
        passes::run(&mut graph, options)?;
    }
    // Lowering what was imported adds its own obstacles, so that one report lists them all.
    let stages = match lower::lower(graph, options) {
        Ok(stages) if obstacles.is_empty() => stages,
        lowered => {
            return Err(Error::Obstacles([obstacles, lowered.err().unwrap_or_default()].concat()));
        }
    };
    let mut blob = assemble(&stages, options)?;
    self_test::add(&mut blob, &stages)?;
    blob.finish()
}

fn assemble(stages: &stages::Stages, options: &Options) -> Result<emit::Writer, Error> {
    let schedule = schedule::schedule(stages);
    let plan = plan::plan(stages, &schedule, options);
    emit::emit(stages, &schedule, &plan, options)
}
