//! Arithmetic that other runtimes have got wrong.

use anyhow::Context;
use pellet_compiler::Options;
use pellet_tests::cases::{self, Case};
use pellet_tests::{CPU_TARGETS, Trial, options_for};

/// Checks the cases for every target, and with every instruction set that this CPU has.
fn check_everywhere(pattern: &str) -> Vec<Case> {
    let chosen = cases::generated("user_cases", &[pattern]);
    for target in CPU_TARGETS {
        cases::check(&chosen, &options_for(target));
    }
    cases::each(&chosen, |case| {
        let blob = cases::compile(case, &Options::default())?;
        let mut tables = pellet_kernels_cpu::tables();
        tables.try_for_each(|(name, kernels)| cases::run(case, &blob, kernels).context(name))
    });
    chosen
}

#[test]
fn a_dense_layer_gives_each_channel_its_own_scale() {
    check_everywhere("far_apart_scales");
}

#[test]
fn a_dense_layer_is_right_at_every_tail() {
    check_everywhere("tails_*");
}

#[test]
fn requantising_rounds_in_two_steps() {
    let chosen = check_everywhere("two_roundings");
    // 7984 times the multiplier is 11.499, which one rounding would make 11.
    assert_eq!(Trial::of(&chosen[0]).expected[0].bytes, [12]);
}
