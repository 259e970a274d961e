//! Intel NPUs. The graph is written as OpenVINO IR, Intel's compiler makes a payload of that, and the
//! blob wraps the payload. IR, and payloads that Intel's tools made, join at those steps.

mod batch;
mod export;
mod net;
mod package;
mod vendor;
mod xml;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use pellet_loader::npu::{Native, Payload, Platform, Source};
use pellet_runtime::format::SectionKind;

use self::package::Ports;
use crate::emit::Writer;
use crate::graph::Graph;
use crate::limits::{Budget, Limits};
use crate::{Error, Obstacle, Options, Target, import, lower, self_test};

/// What only the NPU targets take.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NpuOptions {
    /// Intel's compiler library, or its folder. By default it is searched for.
    pub compiler: Option<PathBuf>,
    /// Whether the blob also carries its IR, for a driver that refuses it to compile again.
    pub keep_ir: bool,
    /// Whether weights stay as the model has them, and init graphs transform them at load.
    pub separate_weights: bool,
    /// Ports whose rows may be bound with a stride, and still not be copied.
    pub strided: Vec<String>,
    /// Whether the NPU times each layer.
    pub profile: bool,
}

/// A model as OpenVINO IR.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ir {
    /// The `.xml` file.
    pub xml: String,
    /// The `.bin` file.
    pub weights: Vec<u8>,
}

impl From<pellet_loader::npu::Error> for Error {
    fn from(error: pellet_loader::npu::Error) -> Self {
        Self::Npu(error.into())
    }
}

/// The NPU that `options` are for, if they are for one.
pub fn platform(options: &Options) -> Result<Option<&'static Platform>, Error> {
    match Platform::find(|platform| platform.target == options.target.name()) {
        None if options.npu != NpuOptions::default() => {
            Err(Error::Options("the --npu flags need a target such as --target npu-4000".into()))
        }
        platform => Ok(platform),
    }
}

/// `obstacles` are the importer's, which are listed with the export's own.
pub fn to_ir(graph: &Graph, obstacles: Vec<Obstacle>) -> Result<Ir, Error> {
    Ok(xml::write(&export::export(graph, obstacles)?, false).ir)
}

pub fn compile(
    graph: Graph,
    obstacles: Vec<Obstacle>,
    platform: &'static Platform,
    options: &Options,
) -> Result<Writer, Error> {
    let (batch, item) = batch::split(&graph).unwrap_or_else(|| (1, graph.clone()));
    let net = export::export(&item, obstacles)?;
    let written = xml::write(&net, options.npu.separate_weights);
    let ports = Ports::of_graph(&graph)?;
    ports.check_names(&options.npu.strided)?;
    let flags = format!("{} {}", net.port_flags(), vendor::config(&options.npu)?);
    let source =
        Source { xml: written.ir.xml.as_bytes(), weights: &written.ir.weights, flags: &flags };
    let graphs = vendor::compile(&source, &written.layers, platform, &options.npu)?;
    let payload = payload(&graphs, source, batch, options)?;
    vendor::check_init_graphs(&payload, &written.constants)?;
    let mut blob = package::write(&ports, &payload, options)?;
    blob.optional(SectionKind::SELF_TEST, reference_test(graph, options.limits));
    Ok(blob)
}

/// Whether a file starts as XML does.
pub fn is_ir(bytes: &[u8]) -> bool {
    let start = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).trim_ascii_start();
    start.starts_with(b"<?xml") || start.starts_with(b"<net")
}

/// Compiles OpenVINO IR as it is. Its weights are beside `path`, unless it has none.
pub fn compile_ir(xml: &[u8], path: &Path, options: &Options) -> Result<Writer, Error> {
    let refused = |why: &str| Error::Options(format!("OpenVINO IR {why}"));
    let platform = platform(options)?.ok_or_else(|| {
        refused("compiles only for an NPU; give a target such as --target npu-4000")
    })?;
    if options.npu.separate_weights || !options.outputs.is_empty() {
        return Err(refused("is compiled as it is; drop --npu-separate-weights and --outputs"));
    }
    let layers = xml::layers(&String::from_utf8_lossy(xml));
    let has_weights = layers.iter().any(|layer| layer.kind == "Const");
    let weights = match import::read(&path.with_extension("bin")) {
        Err(Error::Read { cause, .. }) if cause.kind() == ErrorKind::NotFound && !has_weights => {
            Vec::new()
        }
        weights => weights?,
    };
    let source = Source { xml, weights: &weights, flags: &vendor::config(&options.npu)? };
    let graphs = vendor::compile(&source, &layers, platform, &options.npu)?;
    wrap_payload(payload(&graphs, source, 1, options)?, options)
}

/// Whether a file starts as the blobs that Intel's tools make do.
pub fn is_compiled(bytes: &[u8]) -> bool {
    Native::is_one(bytes)
}

/// Wraps a blob that Intel's tools made.
pub fn wrap(file: &[u8], options: &Options) -> Result<Writer, Error> {
    let native = Native::parse(file)?;
    if options.npu != NpuOptions::default() || !options.outputs.is_empty() {
        return Err(Error::Options(
            "it is compiled already; drop --outputs and the --npu flags".into(),
        ));
    }
    if options.target != Target::Host && options.target.name() != native.platform.target {
        let (platform, target) = (native.platform, options.target);
        return Err(Error::Options(format!(
            "it is compiled for {platform}, not {target}; drop --target"
        )));
    }
    let source = Source::default();
    wrap_payload(
        Payload { batch: 1, graph: native.bytes, init_graphs: Vec::new(), source },
        options,
    )
}

fn wrap_payload(mut payload: Payload<'_>, options: &Options) -> Result<Writer, Error> {
    let mut ports = Ports::of_native(&Native::parse(payload.graph)?, &Budget::new(options.limits))?;
    payload.batch = ports.widen(&options.shapes)?;
    package::write(&ports, &payload, options)
}

/// The compiler's graphs, and as much of their source as the blob needs.
fn payload<'a>(
    graphs: &'a [Vec<u8>],
    mut source: Source<'a>,
    batch: usize,
    options: &Options,
) -> Result<Payload<'a>, Error> {
    let (graph, init_graphs) = graphs
        .split_last()
        .ok_or_else(|| Error::Internal("the NPU compiler made nothing".into()))?;
    if !options.npu.keep_ir {
        let weights = if init_graphs.is_empty() { &[] } else { source.weights };
        source = Source { weights, ..Source::default() };
    }
    Ok(Payload {
        batch,
        graph,
        init_graphs: init_graphs.iter().map(Vec::as_slice).collect(),
        source,
    })
}

/// A self-test from the portable kernels, or none if they cannot run the model.
fn reference_test(graph: Graph, limits: Limits) -> Vec<u8> {
    let options = Options { target: Target::Portable, ..Options::default() };
    // With a budget of its own, a model that is too much for the CPU only goes without the test.
    let stages = lower::lower(Graph { budget: Budget::new(limits), ..graph }, &options).ok();
    let blob = stages.and_then(|stages| crate::assemble(&stages, &options).ok());
    blob.and_then(|blob| self_test::for_other_precision(&blob)).unwrap_or_default()
}
