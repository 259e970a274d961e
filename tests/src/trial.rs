//! A case's inputs, and the check of what a pipeline makes of them.

use anyhow::{Context, Result, anyhow, bail, ensure};
use pellet_host::arrays::Spec;
use pellet_runtime::{Blob, Pipeline};

use crate::Array;
use crate::cases::Case;

/// The arrays of a [`Case`].
#[derive(Debug)]
pub struct Trial {
    /// An array for each input.
    pub inputs: Vec<Array>,
    /// An array for each output.
    pub expected: Vec<Array>,
    tolerance: f64,
}

impl Trial {
    /// Reads them.
    pub fn of(case: &Case) -> Self {
        let read = |file| Array::read_all(&case.folder.join(file));
        Self {
            inputs: read("inputs.npz"),
            expected: read("expected.npz"),
            tolerance: case.tolerance,
        }
    }

    /// How many inferences there are.
    pub fn steps(&self) -> usize {
        self.expected[0].steps()
    }

    /// Runs every inference in order on a fresh pipeline, and checks its ports and results.
    pub fn run<P: Pipeline<Error: std::fmt::Display>>(&self, pipeline: &mut P) -> Result<()> {
        self.check_ports(&pipeline.blob())?;
        (0..self.steps()).try_for_each(|step| {
            self.feed(step, pipeline)?;
            pipeline.run().map_err(|error| anyhow!("{error}"))?;
            self.check_outputs(step, pipeline)
        })
    }

    /// Sets the inputs of one inference.
    pub fn feed<P: Pipeline<Error: std::fmt::Display>>(
        &self,
        step: usize,
        pipeline: &mut P,
    ) -> Result<()> {
        for (index, array) in self.inputs.iter().enumerate() {
            let input = pipeline.input_bytes(index).map_err(|error| anyhow!("{error}"))?;
            input.copy_from_slice(array.step(step));
        }
        Ok(())
    }

    /// Checks the outputs that a pipeline holds against those of one inference.
    pub fn check_outputs<P: Pipeline<Error: std::fmt::Display>>(
        &self,
        step: usize,
        pipeline: &P,
    ) -> Result<()> {
        (0..self.expected.len()).try_for_each(|index| {
            let bytes = pipeline.output_bytes(index).map_err(|error| anyhow!("{error}"))?;
            self.check_output(step, index, bytes)
        })
    }

    /// Checks the bytes of one output of one inference, however they were got.
    pub fn check_output(&self, step: usize, index: usize, bytes: &[u8]) -> Result<()> {
        compare(&self.expected[index], step, bytes, self.tolerance)
            .with_context(|| format!("inference {step}, output {index}"))
    }

    /// Checks the archive that `pellet run --output` wrote for the whole sequence.
    pub fn check_archive(&self, path: &std::path::Path) -> Result<()> {
        let outputs = Array::read_all(path);
        let forms = |arrays: &[Array]| -> Vec<_> {
            arrays.iter().map(|it| (it.dtype, it.shape.clone())).collect()
        };
        let (found, wanted) = (forms(&outputs), forms(&self.expected));
        ensure!(found == wanted, "the outputs are {found:?}, not {wanted:?}");
        outputs.iter().enumerate().try_for_each(|(index, array)| {
            (0..self.steps()).try_for_each(|step| self.check_output(step, index, array.step(step)))
        })
    }

    fn check_ports(&self, blob: &Blob<'_>) -> Result<()> {
        let counts = (blob.inputs().len(), blob.outputs().len());
        ensure!(
            counts == (self.inputs.len(), self.expected.len()),
            "the blob has {counts:?} ports"
        );
        let arrays = self.inputs.iter().chain(&self.expected);
        arrays
            .zip(blob.inputs().chain(blob.outputs()))
            .try_for_each(|(array, port)| array.suits(&port))
    }
}

fn compare(expected: &Array, step: usize, found: &[u8], tolerance: f64) -> Result<()> {
    let wanted = expected.step(step);
    ensure!(found.len() == wanted.len(), "{} bytes, not {}", found.len(), wanted.len());
    if found == wanted {
        return Ok(());
    }
    let spec =
        Spec { name: String::new(), dtype: expected.dtype, shape: Vec::new(), quantization: None };
    let magnitudes = spec.stored_values(&expected.bytes).map(f64::abs).filter(|it| it.is_finite());
    let allowed =
        tolerance * if spec.dtype.is_float() { magnitudes.fold(1.0, f64::max) } else { 1.0 };
    let agree = |a: f64, b: f64| a == b || (a - b).abs() <= allowed || (a.is_nan() && b.is_nan());
    let pairs = spec.stored_values(found).zip(spec.stored_values(wanted));
    let total = pairs.len();
    let mut wrong = pairs.enumerate().filter(|(_, (a, b))| !agree(*a, *b));
    if let Some((at, (a, b))) = wrong.next() {
        let count = 1 + wrong.count();
        bail!("{count} of {total} are off by over {allowed}; element {at} is {a}, not {b}");
    }
    Ok(())
}
