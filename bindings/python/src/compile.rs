//! Compiling.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pellet_compiler::{Error, Options};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::{failure, file_failure};

/// A model or a blob.
#[derive(FromPyObject)]
pub enum Source {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

/// The keywords of `pellet.compile`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Keywords {
    target: String,
    shapes: BTreeMap<String, Vec<usize>>,
    outputs: Vec<String>,
    ram: Option<String>,
    keep_inputs: bool,
    fuse: bool,
    metadata: BTreeMap<String, String>,
}

#[pyfunction]
pub fn compile(py: Python<'_>, model: Source, keywords: Keywords) -> PyResult<Vec<u8>> {
    let mut options = Options::default();
    options.target = keywords.target.parse().map_err(PyValueError::new_err)?;
    if let Some(ram) = keywords.ram {
        options.ram = ram.parse().map_err(PyValueError::new_err)?;
    }
    (options.shapes, options.outputs) = (keywords.shapes, keywords.outputs);
    (options.keep_inputs, options.fuse) = (keywords.keep_inputs, keywords.fuse);
    options.metadata = keywords.metadata;
    let compiled = py.detach(|| match &model {
        Source::Bytes(bytes) => pellet_compiler::compile_bytes(bytes, &options),
        Source::Path(path) => pellet_compiler::compile(path, &options),
    });
    compiled.map_err(|error| match &error {
        Error::Read { cause, .. } => file_failure(cause, &error),
        _ => failure(error),
    })
}
