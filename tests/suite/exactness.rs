//! Arithmetic that other runtimes have got wrong.

use pellet_tests::Trial;
use pellet_tests::cases::{self, Case};

fn check_everywhere(pattern: &str) -> Vec<Case> {
    let chosen = cases::generated("user_cases", &[pattern]);
    cases::check_everywhere(&chosen);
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
