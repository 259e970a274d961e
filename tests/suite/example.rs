//! The digits example.

use pellet_tests::{Array, Run, digits, pellet, python, scratch};

#[test]
fn each_sample_is_read_as_its_digit_with_tflm_s_own_scores() {
    let folder = scratch();
    let (blob, scores) = (folder.path().join("digits.pellet"), folder.path().join("scores.npz"));
    pellet("compile").arg(digits("digits.tflite")).arg("-o").arg(&blob).succeeds();
    let tflm = "import sys, numpy, cases
run = cases.tflm(open(sys.argv[1], 'rb').read())
print(run([numpy.load(sys.argv[2])])[0].ravel().tolist())";
    for digit in [0, 3, 7] {
        let sample = digits(&format!("digit-{digit}.npy"));
        pellet("run")
            .arg(&blob)
            .arg("--input")
            .arg(&sample)
            .arg("--output")
            .arg(&scores)
            .succeeds();
        let ours: Vec<_> = Array::read_all(&scores)[0].bytes.iter().map(|it| *it as i8).collect();
        assert_eq!((0..10).max_by_key(|it| ours[*it]), Some(digit));
        let theirs =
            python().args(["-c", tflm]).arg(digits("digits.tflite")).arg(sample).succeeds();
        assert_eq!(format!("{ours:?}"), theirs.stdout.trim());
    }
}
