//! The digits example.

use pellet_tests::{Run, digits, python};

const DIGITS: [usize; 3] = [0, 3, 7];

#[test]
fn tflm_reads_each_sample_as_its_digit() {
    let script = "import sys, numpy, cases
run = cases.tflm(open(sys.argv[1], 'rb').read())
print([int(run([numpy.load(file)])[0].argmax()) for file in sys.argv[2:]])";
    let samples = DIGITS.map(|digit| digits(&format!("digit-{digit}.npy")));
    let read = python().args(["-c", script]).arg(digits("digits.tflite")).args(samples).succeeds();
    assert_eq!(read.stdout.trim(), format!("{DIGITS:?}"));
}
