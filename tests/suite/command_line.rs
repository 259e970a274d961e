//! What the verbs `compile`, `check`, `inspect`, `run` and `bench` print and write.

use std::fs;
use std::process::Command;

use pellet_tests::{Run, TempDir, digits, pellet, python, scratch};
use serde_json::{Value, json};

/// A folder that holds `digits.pellet`, compiled with these flags.
fn compiled(flags: &[&str]) -> TempDir {
    let folder = scratch();
    pellet("compile").current_dir(&folder).arg(digits("digits.tflite")).args(flags).succeeds();
    folder
}

fn on_blob(verb: &str, folder: &TempDir) -> Command {
    let mut command = pellet(verb);
    command.current_dir(folder).arg("digits.pellet");
    command
}

fn json_of(command: &mut Command) -> Value {
    serde_json::from_str(&command.arg("--json").succeeds().stdout).unwrap()
}

#[test]
fn inspect_and_check_give_the_keys_that_scripts_rely_on() {
    let flags = ["--target=cortex-m4", "--keep-inputs", "--meta=version=1=2", "--no-fuse"];
    let folder = compiled(&flags);
    let report = json_of(&mut on_blob("inspect", &folder));
    let scores = json!({"name": "scores", "dtype": "int8", "shape": [1, 10], "scale": 1.0 / 256.0, "zero_point": -128});
    assert_eq!(
        (&report["outputs"], &report["inputs"][0]["shape"]),
        (&json!([scores]), &json!([1, 8, 8, 1]))
    );
    assert_eq!(report["blob_bytes"], fs::read(folder.path().join("digits.pellet")).unwrap().len());
    assert!(report["ram_bytes"].as_u64().unwrap() > 64 && report["keeps_inputs"] == true);
    assert_eq!(
        (&report["target"], &report["metadata"]),
        (&json!("cortex-m4"), &json!({"version": "1=2"}))
    );

    let empty = scratch();
    assert_eq!(
        json_of(pellet("check").current_dir(&empty).arg(digits("digits.tflite")).args(flags)),
        report
    );
    assert_eq!(fs::read_dir(&empty).unwrap().count(), 0);
    let text = on_blob("inspect", &folder).arg("--stages").succeeds().stdout;
    assert!(text.contains("`image` (int8 [1, 8, 8, 1])") && text.contains("CONV_2D"), "{text}");
}

#[test]
fn run_names_the_digit_in_each_picture_of_a_folder_and_says_what_it_converted() {
    let folder = compiled(&[]);
    let draw = "import os, sys, numpy, PIL.Image
os.mkdir('pictures')
for name, file in zip(['a.png', 'b.bmp'], sys.argv[1:]):
    pixels = numpy.load(file).squeeze().view('u1') ^ 128
    PIL.Image.fromarray(pixels).resize((32, 32), 0).convert('RGB').save('pictures/' + name)";
    let samples = [digits("digit-7.npy"), digits("digit-3.npy")];
    python().current_dir(&folder).args(["-c", draw]).args(samples).succeeds();
    fs::write(
        folder.path().join("labels"),
        "zero\none\ntwo\nthree\nfour\nfive\nsix\nseven\neight\nnine\n",
    )
    .unwrap();

    let flags = ["--input=pictures", "--labels=labels", "--top=1"];
    let printed = on_blob("run", &folder).args(flags).succeeds();
    printed.says(&["made it grey", "resized 32x32 to 8x8", "-128 to 127"]);
    let lines: Vec<_> = printed.stdout.lines().collect();
    assert!(
        matches!(lines[..], [a, seven, b, three] if a.contains("a.png") && b.contains("b.bmp")
        && seven.ends_with("seven (7)") && three.ends_with("three (3)")),
        "{lines:?}"
    );
    let report = json_of(on_blob("run", &folder).args(flags));
    assert_eq!(report["cases"][1]["top"][0]["label"], "three");
    assert_eq!(report["cases"][1]["outputs"][0]["values"].as_array().unwrap().len(), 10);
}

#[test]
fn a_model_runs_as_its_blob_does_and_compile_flags_on_a_blob_are_wrong_usage() {
    let (folder, input) = (compiled(&[]), digits("digit-3.npy"));
    let from_blob = on_blob("run", &folder).arg("--input").arg(&input).succeeds();
    let from_model =
        pellet("run").arg(digits("digits.tflite")).arg("--input").arg(&input).succeeds();
    assert_eq!((from_blob.stdout, from_blob.stderr), (from_model.stdout, String::new()));
    on_blob("run", &folder).arg("--ram=min").exits(2).says(&["--ram", "already a blob"]);
}

#[test]
fn every_form_of_one_input_gives_the_same_scores() {
    let folder = compiled(&[]);
    let save = "import sys, numpy, PIL.Image
x = numpy.load(sys.argv[1])
rows = x.reshape(8, 8)
numpy.save('x.npy', numpy.asfortranarray(x))
numpy.savez_compressed('x.npz', image=x)
x.tofile('x.bin')
numpy.savetxt('x.csv', rows, '%d', ';', '\\r\\n', 'a;b;c;d;e;f;g;h', '', '\\ufeff', 'utf-8')
for name in 'x.png', 'x.bmp':
    PIL.Image.fromarray(rows.view('u1') ^ 128).save(name)";
    python().current_dir(&folder).args(["-c", save]).arg(digits("digit-3.npy")).succeeds();
    let plain = on_blob("run", &folder).arg("--input").arg(digits("digit-3.npy")).succeeds();
    for form in ["x.npy", "x.npz", "x.bin", "x.csv", "x.png", "x.bmp"] {
        let outcome = on_blob("run", &folder).args(["--input", form]).succeeds();
        assert_eq!(outcome.stdout, plain.stdout, "{form}");
    }
}

#[test]
#[cfg(unix)]
fn bash_completes_verbs_flags_and_values() {
    let folder = scratch();
    let script = pellet("completions").arg("bash").succeeds().stdout;
    fs::write(folder.path().join("script"), script).unwrap();
    let complete = r#"source ./script
COMP_WORDS=(pellet "$@") COMP_CWORD=$#
_pellet pellet "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [
        ("insp", "inspect"),
        ("compile --wei", "--weights-apart"),
        ("compile --target cortex-m5", "cortex-m55"),
    ] {
        let mut bash = Command::new("bash");
        bash.current_dir(&folder).args(["-c", complete, "bash"]).args(typed.split(' '));
        assert_eq!(bash.succeeds().stdout.trim(), offered);
    }
}

#[test]
fn a_profile_covers_every_stage_as_a_table_and_as_a_trace() {
    let folder = compiled(&[]);
    let stages = json_of(&mut on_blob("inspect", &folder))["stages"].as_array().unwrap().len();
    let mut run = on_blob("run", &folder);
    run.arg("--input").arg(digits("digit-0.npy")).args([
        "--output=out.npy",
        "--profile",
        "--trace=trace.json",
    ]);
    let table = run.succeeds().stdout;
    assert!(table.lines().count() == stages + 2 && table.contains("CONV_2D"), "{table}");
    let trace: Value =
        serde_json::from_slice(&fs::read(folder.path().join("trace.json")).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert_eq!(events.last().unwrap()["args"]["stage"], stages - 1);
    assert!(
        events[0]["name"] == "CONV_2D" && events[0]["args"]["multiply_adds"].as_u64() > Some(0)
    );
    assert!(fs::read(folder.path().join("out.npy")).unwrap().starts_with(b"\x93NUMPY"));
}

#[test]
fn bench_times_the_runs_asked_for_on_the_device_asked_for() {
    let folder = compiled(&[]);
    let report = json_of(on_blob("bench", &folder).args([
        "--runs=7",
        "--device=cpu:portable",
        "--threads=0",
    ]));
    assert!(report["runs"] == 7 && report["device"].as_str().unwrap().starts_with("cpu:portable"));
    let [min, median, load] =
        ["min_us", "median_us", "load_us"].map(|key| report[key].as_f64().unwrap());
    assert!(min <= median && load > 0.0);
    on_blob("bench", &folder).arg("--runs=0").exits(2);
    on_blob("bench", &folder).arg("--device=tpu").exits(2);
    on_blob("bench", &folder).arg("--device=opencl").fails().says(&["compiled for the CPU"]);
    on_blob("bench", &folder).arg("--device=cpu:z80").fails().says(&["cpu:portable"]);
}

#[test]
fn compile_never_overwrites_its_model() {
    let folder = scratch();
    fs::copy(digits("digits.tflite"), folder.path().join("model")).unwrap();
    pellet("compile").current_dir(&folder).args(["model", "-o", "./model"]).exits(2);
    assert_eq!(
        fs::read(folder.path().join("model")).unwrap(),
        fs::read(digits("digits.tflite")).unwrap()
    );
}
