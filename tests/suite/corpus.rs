//! Published models give the results of their reference engines.

use pellet_compiler::Options;
use pellet_tests::cases;

const SUPPORTED: &[&str] = &["mlperf_*_int8", "mlperf_*_f32"];

#[test]
fn every_supported_model_is_right() {
    cases::check(&cases::corpus(SUPPORTED), &Options::default());
}

#[test]
fn the_mlperf_int8_models_are_exact_for_every_target() {
    cases::check_everywhere(&cases::corpus(&["mlperf_*_int8"]));
}
