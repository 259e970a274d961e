//! int8 addition with the DSP instructions.

use super::{Adder, Job};
use crate::mcu::{Dsp, assemble};

assemble!("dsp.s", "dsp.s");

unsafe extern "C" {
    fn pellet_dsp_add(halved: *const i8, other: *const i8, results: *mut i8, len: usize, job: &Job);
}

impl Adder for Dsp {
    #[inline(always)]
    unsafe fn add(halved: *const i8, other: *const i8, results: *mut i8, len: usize, job: &Job) {
        // SAFETY: the caller's promise.
        unsafe { pellet_dsp_add(halved, other, results, len, job) }
    }
}
