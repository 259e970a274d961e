//! Firmware that speaks MLPerf Tiny's protocol.

use std::time::Duration;

use pellet_compiler::Target;
use pellet_host::arrays::{Cases, Conversion, Spec};
use pellet_host::boards::{Benchmark, Board, BuildOptions, Emulator, Firmware, Line, Slots};
use pellet_loader::{Options, OwnedBlob, Pipeline, Runner};
use pellet_tests::digits;

use super::digits_image;

/// Sends a command, and gives the lines before `m-ready`.
fn ask(board: &mut Emulator, command: &str) -> Vec<String> {
    board.send(command.as_bytes()).unwrap();
    let mut reply = Vec::new();
    while !reply.ends_with(b"m-ready\r\n") {
        let arrived = board.receive(Duration::from_secs(120)).unwrap();
        assert!(!arrived.is_empty(), "{command} got only {reply:?}");
        reply.extend(arrived);
    }
    let lines = String::from_utf8(reply).unwrap();
    lines.split_terminator("\r\n").filter(|line| *line != "m-ready").map(String::from).collect()
}

#[test]
fn a_runner_uploads_once_and_infers_many_times() {
    let image = digits_image(Target::CortexM4, "1");
    let inputs =
        Cases::read(&[digits("digit-7.npy")], Spec::inputs(&image.blob()), &Conversion::default())
            .unwrap();
    let mut host =
        Runner::new(OwnedBlob::from_bytes(image.bytes()).unwrap(), &Options::default()).unwrap();
    inputs.set_inputs(0, &mut host).and_then(|()| host.run()).unwrap();
    let scores = Spec::outputs(&image.blob())[0]
        .real_values(host.output_bytes(0).unwrap())
        .collect::<Vec<_>>();
    let scores: Vec<_> = scores.iter().map(|score| format!("{:.3}", score + 1e-9)).collect();
    let results = format!("m-results-[{}]", scores.join(","));

    let mut options = BuildOptions::default();
    (options.kernels, options.mlperf) =
        (Some(image.kernels()), Some(Benchmark::ImageClassification));
    let firmware = Firmware::build(&Board::find("mps2-an386").unwrap(), &options).unwrap();
    let board = &mut Emulator::start(&firmware, Slots::Installed(&image)).unwrap();
    let start = ask(board, "");
    assert!(start[0] == "m-timestamp-mode-performance" && start[2] == "m-init-done", "{start:?}");
    assert_eq!(ask(board, "name%"), ["m-name-dut-[pellet]"]);
    assert_eq!(ask(board, "profile%")[1], "m-model-[ic01]");
    assert_eq!(ask(board, "dance%"), ["e-[Unknown command: dance]"]);
    for refused in
        ["db load 999999999%", "db 00%", "infer%", "results%", &format!("{}%", "x".repeat(81))]
    {
        assert!(ask(board, refused)[0].starts_with("e-["), "{refused}");
    }

    let hex: String =
        inputs.case(0)[0].iter().map(|pixel| format!("{:02X}", pixel ^ 0x80)).collect();
    assert_eq!(ask(board, "db load 64%"), ["m-[Expecting 64 bytes]"]);
    assert!(ask(board, &format!("db {}%", &hex[..64])).is_empty());
    assert!(ask(board, &format!("db {}00%", &hex[64..]))[0].starts_with("e-["));
    assert_eq!(ask(board, &format!("db {}%", hex[64..].to_lowercase())), ["m-load-done"]);
    let printed = ask(board, "db print%").concat().replace("m-buffer", "").replace('-', "");
    assert_eq!(printed, hex.to_lowercase());

    let reply = ask(board, "infer 5 2%");
    assert_eq!(reply[..3], ["m-warmup-start-2", "m-warmup-done", "m-infer-start-5"]);
    let lap = |line: &str| line.strip_prefix("m-lap-us-").unwrap().parse::<u64>().unwrap();
    assert!(lap(&reply[3]) < lap(&reply[4]));
    assert_eq!(reply[5..], ["m-infer-done", &results]);
    assert_eq!(ask(board, "results%"), [results]);
}
