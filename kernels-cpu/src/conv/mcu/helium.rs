//! Convolution with Helium: a pixel by four channels, sixteen values at a time.

use super::check;
use super::tuned::{Bytes, Job, Multiplier, Runs, Windows, run};
use crate::mcu::layout::Fours;
use crate::mcu::{Helium, assemble, tuned};

assemble!("helium.s", "helium.s");

unsafe extern "C" {
    fn pellet_helium_copy(to: *mut i8, runs: &Runs, offset: usize);
    fn pellet_helium_fours(job: &Job);
}

impl Multiplier for Helium {
    type Layout = Fours<16>;
    const PATCHES: usize = 8;
    const CLAMPS: bool = true;

    #[inline(always)]
    unsafe fn gather(job: &Job, windows: &Windows<'_>, x: usize) {
        // SAFETY: the caller's promise.
        unsafe { Bytes::gather(job, windows, x, pellet_helium_copy) }
    }

    #[inline(always)]
    unsafe fn multiply(job: &Job) {
        // SAFETY: the caller's promise.
        unsafe { pellet_helium_fours(job) }
    }
}

tuned!(CONV_I8_4X16, SPLITS, check::<Fours<16>>, run::<Helium>);
