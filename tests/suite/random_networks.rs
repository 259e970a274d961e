//! Seeded random networks equal TFLM: bit for bit in int8, and within rounding in f32.

use anyhow::ensure;
use pellet_compiler::Options;
use pellet_kernels_cpu::best;
use pellet_runtime::{Pipeline, Program, SelfTest, Session};
use pellet_tests::cases::{self, Case};
use pellet_tests::{Guarded, Run, Trial, pellet, scratch};

fn networks(pattern: &str) -> Vec<Case> {
    cases::generated("random_networks", &[pattern])
}

#[test]
fn int8_per_channel_is_exact_for_every_target() {
    cases::check_everywhere(&networks("int8_per_channel_*"));
}

#[test]
fn int8_per_tensor_is_exact_for_every_target() {
    cases::check_everywhere(&networks("int8_per_tensor_*"));
}

#[test]
fn f32_agrees_for_every_target() {
    cases::check_everywhere(&networks("f32_*"));
}

#[test]
fn the_command_runs_a_sequence_of_inputs() {
    let folder = scratch();
    let (blob, outputs) = (folder.path().join("net.pellet"), folder.path().join("out.npz"));
    cases::each(&networks("*_09*"), |case| {
        pellet("compile").arg(case.model()).arg("-o").arg(&blob).succeeds();
        let mut run = pellet("run");
        run.arg(&blob).arg("--input").arg(case.folder.join("inputs.npz"));
        run.arg("--output").arg(&outputs).succeeds();
        Trial::of(case).check_archive(&outputs)
    });
}

/// The other tests mean nothing unless the check can fail.
#[test]
fn a_result_that_is_one_step_off_is_noticed() {
    let trial = Trial::of(&networks("int8_per_channel_000")[0]);
    let mut output = trial.expected[0].step(1).to_vec();
    trial.check_output(1, 0, &output).unwrap();
    *output.last_mut().unwrap() ^= 1;
    trial.check_output(1, 0, &output).unwrap_err();
}

#[test]
fn results_are_the_same_with_the_passes_off() {
    let mut options = Options::default();
    options.fuse = false;
    cases::check(&networks("*"), &options);
}

#[test]
fn every_blob_passes_its_self_test() {
    cases::each(&networks("*"), |case| {
        let blob = Guarded::of(&cases::compile(case, &Options::default())?);
        let program = Program::load(&blob, best())?;
        let mut ram = Guarded::new(program.blob().ram_bytes());
        let outcome = Session::new(program, &mut ram)?.self_test()?;
        ensure!(outcome == SelfTest::Passed, "it has none");
        Ok(())
    });
}
