//! Seeded random networks equal TFLM: bit for bit in int8, and within rounding in f32.

use anyhow::{Context, ensure};
use pellet_compiler::Options;
use pellet_kernels_cpu::{best, tables};
use pellet_runtime::{Pipeline, Program, SelfTest, Session};
use pellet_tests::cases::{self, Case};
use pellet_tests::{CPU_TARGETS, Guarded, options_for};

fn networks(pattern: &str) -> Vec<Case> {
    cases::generated("random_networks", &[pattern])
}

fn check_every_target(pattern: &str) {
    for target in CPU_TARGETS {
        cases::check(&networks(pattern), &options_for(target));
    }
}

#[test]
fn int8_per_channel_is_exact_for_every_target() {
    check_every_target("int8_per_channel_*");
}

#[test]
fn int8_per_tensor_is_exact_for_every_target() {
    check_every_target("int8_per_tensor_*");
}

#[test]
fn f32_agrees_for_every_target() {
    check_every_target("f32_*");
}

#[test]
fn every_instruction_set_of_this_cpu_agrees() {
    cases::each(&networks("*"), |case| {
        let blob = cases::compile(case, &Options::default())?;
        tables().try_for_each(|(name, kernels)| cases::run(case, &blob, kernels).context(name))
    });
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
