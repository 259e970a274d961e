//! Has Intel's compiler compile IR.

use std::collections::HashMap;

use pellet_loader::npu::{self, Compiler, Native, Payload, Platform, Source, source_offset};
use pellet_runtime::DType;

use super::NpuOptions;
use super::xml::NamedLayer;
use crate::Error;
use crate::error::Refusal;

const STRIDES: &str = "NPU_ENABLE_STRIDES_FOR";

/// The compiler's options, but for the platform.
pub fn config(options: &NpuOptions) -> Result<String, Error> {
    let mut config = "--config".to_owned();
    if options.profile {
        config += r#" PERF_COUNT="YES""#;
    }
    if let Some(name) = options.strided.iter().find(|name| name.contains([' ', '"', ','])) {
        return Err(Error::Options(format!(
            "the NPU compiler cannot take '{name}' in --npu-strides"
        )));
    }
    if !options.strided.is_empty() {
        config += &format!(r#" {STRIDES}="{}""#, options.strided.join(","));
    }
    Ok(config)
}

/// Gives any init graphs, and then the main one.
pub fn compile(
    source: &Source<'_>,
    layers: &[NamedLayer],
    platform: &'static Platform,
    options: &NpuOptions,
) -> Result<Vec<Vec<u8>>, Error> {
    let compiler = Compiler::find(options.compiler.as_deref(), platform).map_err(Error::Npu)?;
    let lacks =
        |what: String| Err(npu::Error::NoFeature(format!("{} {what}", compiler.name())).into());
    if !options.strided.is_empty() && compiler.lacks_option(STRIDES) {
        return lacks("has no strides; use a newer one, or drop --npu-strides".into());
    }
    check_layers(&compiler, source, layers)?;
    let graphs = match options.separate_weights {
        true => compiler.compile_apart(source)?,
        false => vec![compiler.compile(source)?],
    };
    for graph in &graphs {
        let made_for = Native::parse(graph)?.platform;
        if made_for != platform {
            return lacks(format!("compiled for {made_for}; name a library with --npu-compiler"));
        }
    }
    Ok(graphs)
}

fn check_layers(
    compiler: &Compiler,
    source: &Source<'_>,
    layers: &[NamedLayer],
) -> Result<(), Error> {
    let Some(supported) = compiler.supported_layers(source)? else { return Ok(()) };
    let computes = |layer: &&NamedLayer| !["Const", "Parameter", "Result"].contains(&&*layer.kind);
    let refused = layers.iter().filter(computes).filter(|layer| !supported.contains(&layer.name));
    let obstacles = refused.map(|NamedLayer { kind, origin, .. }| {
        origin.obstacle(Refusal(format!("the NPU compiler does not support this {kind}")))
    });
    let mut obstacles: Vec<_> = obstacles.collect();
    obstacles.dedup();
    if obstacles.is_empty() { Ok(()) } else { Err(Error::Obstacles(obstacles)) }
}

/// An init graph that took one constant for another would compute wrongly, and say nothing.
pub fn check_init_graphs(
    payload: &Payload<'_>,
    constants: &HashMap<usize, (DType, usize)>,
) -> Result<(), Error> {
    for graph in &payload.init_graphs {
        for input in Native::parse(graph)?.inputs {
            let ours = source_offset(&input).and_then(|offset| constants.get(&offset).copied());
            if ours.is_none() || ours != input.dtype.zip(Some(input.shape.iter().product())) {
                return Err(npu::Error::NoFeature(format!(
                    "the NPU compiler asks for weights, {}, that the model does not have; drop \
                     --npu-separate-weights",
                    input.name
                ))
                .into());
            }
        }
    }
    Ok(())
}
