//! ONNX's own operator cases. Each passes or is refused by name, and none gives a wrong result.

use anyhow::{Result, bail, ensure};
use pellet_compiler::{Error, Options};
use pellet_host::arrays::Spec;
use pellet_runtime::{Pipeline, Program, Session};
use pellet_tests::cases::{self, Case};
use pellet_tests::{Array, Guarded, Trial};

/// Compiles each case and calls `run` with its blob. Gives the names of those that were refused.
pub fn refused(
    cases: &[Case],
    options: &Options,
    run: impl Fn(&Case, &[u8]) -> Result<()>,
) -> Vec<String> {
    let mut refused = Vec::new();
    cases::each(cases, |case| match pellet_compiler::compile(&case.model(), options) {
        Ok(_) if !case.folder.join("expected.npz").exists() => {
            // Only bfloat16, which NumPy lacks, may compile without arrays. It counts as no pass.
            ensure!(case.name.contains("BFLOAT16"), "it compiles, and has no result to check");
            Ok(())
        }
        Ok(blob) => run(case, &blob),
        Err(Error::Obstacles(obstacles)) => {
            ensure!(obstacles.iter().all(|it| !it.name.is_empty() && !it.reason.is_empty()));
            println!("{}: {}", case.name, obstacles[0]);
            refused.push(case.name.clone());
            Ok(())
        }
        Err(error) => bail!(error),
    });
    refused
}

fn run_on_cpu(case: &Case, blob: &[u8]) -> Result<()> {
    let blob = Guarded::of(blob);
    let program = Program::load(&blob, pellet_kernels_cpu::best())?;
    let mut ram = Guarded::new(program.blob().ram_bytes());
    check(case, &mut Session::new(program, &mut ram)?)
}

/// Runs the case's one inference, and checks it with ONNX's tolerance.
pub fn check<P>(case: &Case, pipeline: &mut P) -> Result<()>
where
    P: Pipeline<Error: std::error::Error + Send + Sync + 'static>,
{
    let trial = Trial::of(case);
    trial.feed(0, pipeline)?;
    pipeline.run()?;
    let blob = pipeline.blob();
    ensure!(blob.outputs().len() == trial.expected.len(), "it has other outputs");
    for (index, (expected, port)) in trial.expected.iter().zip(blob.outputs()).enumerate() {
        expected.suits(&port)?;
        compare(expected, pipeline.output_bytes(index)?)?;
    }
    Ok(())
}

/// Integers are exact. Floats get ONNX's relative tolerance, element by element, and for sums that
/// cancel an absolute one of some ten roundings of the largest value.
fn compare(expected: &Array, found: &[u8]) -> Result<()> {
    let spec =
        Spec { name: String::new(), dtype: expected.dtype, shape: Vec::new(), quantization: None };
    let wanted = || spec.stored_values(&expected.bytes);
    let largest = wanted().map(f64::abs).filter(|it| it.is_finite()).fold(0.0, f64::max);
    for (at, (found, wanted)) in spec.stored_values(found).zip(wanted()).enumerate() {
        let allowed = 1e-3 * wanted.abs() + 1e-6 * largest + 1e-7;
        let is_near =
            spec.dtype.is_float() && wanted.is_finite() && (found - wanted).abs() <= allowed;
        let agrees = found == wanted || is_near || found.is_nan() && wanted.is_nan();
        ensure!(agrees, "element {at} is {found}, not {wanted}");
    }
    Ok(())
}

#[test]
fn each_case_passes_or_is_refused() {
    let all = cases::generated("onnx_standard", &["test_*"]);
    let unchecked = all.iter().filter(|case| !case.folder.join("expected.npz").exists());
    let mut left = refused(&all, &Options::default(), run_on_cpu);
    left.extend(unchecked.map(|case| case.name.clone()));
    left.sort();
    left.dedup();
    assert_eq!((all.len(), all.len() - left.len()), (1288, 1017), "cases, and those that pass");
}

#[test]
fn so_does_each_with_its_weights_stored() {
    let all = cases::generated("onnx_standard", &["stored_*"]);
    let passed = all.len() - refused(&all, &Options::default(), run_on_cpu).len();
    assert_eq!((all.len(), passed), (481, 456), "cases, and those that pass");
}
