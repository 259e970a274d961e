//! Compiling twice gives the same bytes.

use std::fs;

use anyhow::ensure;
use pellet_compiler::Target;
use pellet_tests::{Run, cases, options_for, pellet, scratch};

#[test]
fn a_blob_depends_on_neither_the_process_nor_the_model_s_path() {
    let folder = scratch();
    let mut models = cases::generated("random_networks", &["*_10*"]);
    models.extend(cases::corpus(&["mlperf_resnet8_*"]));
    for target in [Target::Host, Target::CortexM4] {
        cases::each(&models, |case| {
            fs::copy(case.model(), folder.path().join("moved.tflite"))?;
            let mut compile = pellet("compile");
            compile.current_dir(&folder).args(["moved.tflite", "-o", "out.pellet"]);
            compile.args(["--target", target.name()]).succeeds();
            let again = cases::compile(case, &options_for(target))?;
            ensure!(fs::read(folder.path().join("out.pellet"))? == again, "the blobs differ");
            Ok(())
        });
    }
}
