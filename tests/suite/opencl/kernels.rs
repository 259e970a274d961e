//! The kernels give the reference results, on several drivers.

use std::fs;
use std::process::Command;

use anyhow::ensure;
use pellet_compiler::{Ram, Target};
use pellet_kernels_opencl::{Plan, Program, Style};
use pellet_loader::OwnedBlob;
use pellet_loader::opencl::Gpu;
use pellet_tests::cases::{self, Case};
use pellet_tests::{Trial, options_for};

use super::{Compiled, POCL, blob, case, context, load};
use crate::onnx_standard;

const RUSTICL: &str = "/usr/lib/x86_64-linux-gnu/libRusticlOpenCL.so.1";
const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";

/// Building programs takes long, so the whole set is run only with `PELLET_TEST_ALL_KERNELS`.
fn wants_all() -> bool {
    std::env::var_os("PELLET_TEST_ALL_KERNELS").is_some()
}

fn sample(script: &str, usual: &[&str]) -> Vec<Case> {
    cases::generated(script, if wants_all() { &["*"] } else { usual })
}

fn every(step: usize, all: Vec<Case>) -> Vec<Case> {
    all.into_iter().step_by(if wants_all() { 1 } else { step }).collect()
}

fn check(cases: &[Case]) {
    let listed = Program::all();
    cases::each(cases, |case| {
        let programs = Plan::new(&blob(case).blob(), Style::SmallGpu).unwrap().programs();
        ensure!(programs.iter().all(|it| listed.contains(it)), "it uses an unlisted program");
        Trial::of(case).run(&mut load(case))
    });
}

#[test]
fn random_networks_are_right_and_int8_is_exact() {
    check(&sample("random_networks", &["*0"]));
}

#[test]
fn loops_are_right() {
    check(&sample("loops", &["rolled_GRU_*_7", "rolled_while_joined_7", "last_three_*_7"]));
}

#[test]
fn operators_are_right() {
    for script in ["tflite_elementwise", "tflite_layers", "tflite_moves", "tflite_detection"] {
        check(&every(12, cases::generated(script, &["*"])));
    }
}

#[test]
fn the_cases_of_other_importers_and_kernels_are_right() {
    let onnx = ["onnx_operators", "onnx_networks", "onnx_random"];
    let others = ["tflite_state", "float_fusion", "quantized_layers", "quantized_chains"];
    for script in onnx.into_iter().chain(others) {
        check(&every(100, cases::generated(script, &["*"])));
    }
}

#[test]
fn so_are_those_of_what_users_and_their_tools_write() {
    let scripts = [
        ("user_cases", &["*"][..]),
        ("tflite_published", &["zero_*", "fake_quant_*", "decode_*"]),
        ("tflite_user_cases", &["keras_reshape", "free_axis", "*_ports", "padded_*"]),
        ("tflite_unfused", &["*"]),
        ("idle_channels", &["*"]),
        ("narrow_weights", &["*"]),
        ("onnx_exports", &["*"]),
        ("onnx_lengths", &["*"]),
    ];
    for (script, patterns) in scripts {
        check(&every(100, cases::generated(script, patterns)));
    }
}

#[test]
fn each_of_onnxs_own_cases_passes_or_is_refused_as_on_a_cpu() {
    let chosen = every(100, cases::generated("onnx_standard", &["test_*", "stored_*"]));
    let refused = onnx_standard::refused(&chosen, &options_for(Target::OpenCl), |case, blob| {
        onnx_standard::check(case, &mut Gpu::new(OwnedBlob::from_bytes(blob)?, &context())?)
    });
    assert_eq!(refused, onnx_standard::refused(&chosen, &Default::default(), |_, _| Ok(())));
}

#[test]
fn transforms_signal_operators_and_front_ends_are_right() {
    let floats = ["RFFT2D-8", "STFT-15", "SignalIrfft-float32-30"];
    let integers = ["Signal*fft-int*-2880", "SignalRfft-int16-64", "SignalFftAutoScale"];
    let steps = ["SignalFilterBank*", "SignalWindow*", "SignalEnergy", "SignalPCAN"];
    check(&sample("tflite_signal", &[&floats[..], &integers, &steps].concat()));
    cases::each(&crate::sound::front_ends(&["mfcc-keys", "wake-word-int8"]), |case| {
        let options = crate::sound::with_front_end(case, &options_for(Target::OpenCl));
        let blob = OwnedBlob::from_bytes(&cases::compile(case, &options)?)?;
        Trial::of(case).run(&mut Gpu::new(blob, &context())?)
    });
}

#[test]
fn streaming_models_keep_their_history() {
    check(&sample("streaming", &["history_*"]));
}

#[test]
#[ignore = "needs PELLET_CORPUS"]
fn published_models_are_right() {
    check(&cases::corpus(&["mlperf_*_int8", "mlperf_resnet8_f32", "tflm_mnist_lstm_int8"]));
}

#[test]
fn the_smallest_plan_and_a_weights_file_run_too() {
    let (case, mut options) = (case("random_networks", "f32_000"), options_for(Target::OpenCl));
    options.ram = Ram::Min;
    let apart = pellet_compiler::compile_apart(&case.model(), &options).unwrap();
    let alone = OwnedBlob::from_bytes(&apart.blob).unwrap();
    let mut gpu = Gpu::new(alone.with_weights(&apart.weights).unwrap(), &context()).unwrap();
    Trial::of(&case).run(&mut gpu).unwrap();
    assert!(Gpu::new(alone, &context()).unwrap_err().to_string().contains("weights"));
}

#[test]
fn tails_are_right_where_groups_are_small() {
    for name in ["tails_int8_per_tensor_257", "tails_f32_257"] {
        let model = Compiled::new(case("user_cases", name), &[]);
        for limit in ["256", "4"] {
            model.is_right(model.run(POCL).env("POCL_MAX_WORK_GROUP_SIZE", limit));
        }
    }
}

/// Checks a sample of the networks with the command, on a driver that `prepare` sets up.
fn check_on(driver: &str, others: &[Case], prepare: impl Fn(&mut Command, &Compiled)) {
    let networks = sample("random_networks", &["int8_per_channel_000", "f32_000"]);
    cases::each(&[&networks, others].concat(), |case| {
        let model = Compiled::new(case.clone(), &[]);
        let mut run = model.run(driver);
        prepare(&mut run, &model);
        model.is_right(&mut run);
        let findings = fs::read_to_string(model.path("findings")).unwrap_or_default();
        ensure!(findings.is_empty(), "{findings:.2000}");
        Ok(())
    });
}

#[test]
fn rusticl_agrees() {
    check_on(RUSTICL, &[], |run, _| _ = run.env("RUSTICL_ENABLE", "llvmpipe"));
}

#[test]
fn oclgrind_finds_no_race_or_stray_access() {
    let mut shared =
        cases::generated("gpu_cases", &["chain_re*", "chain_attention_10", "team_sums"]);
    shared.push(case("user_cases", "tails_int8_per_tensor_257"));
    let steps = ["SignalFftAutoScale", "SignalFilterBankSpectral*", "Signal*fft-int16-30"];
    shared.extend(sample("tflite_signal", &steps));
    // In these, joined parts end inside a word, and so does an input's row that nothing reads.
    shared.extend(sample("streaming", &["tall_014"]));
    shared.push(case("random_networks", "int8_per_channel_030"));
    check_on(OCLGRIND, &shared, |run, model| {
        run.env("OCLGRIND_DATA_RACES", "1").env("OCLGRIND_UNIFORM_WRITES", "1");
        run.env("OCLGRIND_CHECK_API", "1").env("OCLGRIND_LOG", model.path("findings"));
    });
}

#[test]
fn fused_chains_and_shared_sums_are_right() {
    check(&cases::generated("gpu_cases", &["chain_*", "team_sums"]));
}

#[test]
fn the_maths_functions_are_within_their_stated_errors() {
    check(&cases::generated("gpu_cases", &["maths_*"]));
}

#[test]
fn a_sliced_stage_goes_on_from_where_its_last_launch_ended() {
    let sliced = cases::generated("gpu_cases", &["sliced_*"]);
    check(&sliced);
    for case in sliced {
        let model = Compiled::new(case, &[]);
        model.is_right(&mut model.run_with_quirks("vulkan"));
    }
}
