//! Constant and ignored channels are removed, and results stay the same.

use anyhow::{Result, ensure};
use pellet_compiler::Options;
use pellet_runtime::Blob;
use pellet_tests::Guarded;
use pellet_tests::cases::{self, Case};

fn work(case: &Case, fuse: bool) -> Result<u64> {
    let mut options = Options::default();
    options.fuse = fuse;
    let bytes = Guarded::of(&cases::compile(case, &options)?);
    let blob = Blob::parse(&bytes)?;
    Ok(blob.stages().map(|stage| u64::from(stage.record().unit_work) * stage.extent() as u64).sum())
}

#[test]
fn results_are_unchanged_for_every_target() {
    cases::check_everywhere(&cases::generated("idle_channels", &["*"]));
}

#[test]
fn half_the_channels_save_half_the_work() {
    cases::each(&cases::generated("idle_channels", &["*_valid"]), |case| {
        let (with, without) = (work(case, true)?, work(case, false)?);
        ensure!(2 * with < without, "{with} multiply-adds are left of {without}");
        Ok(())
    });
}
