//! Depthwise convolution with the DSP instructions: four channels by two taps.

use super::check;
use super::tuned::{Job, Multiplier, run};
use crate::mcu::layout::DepthwiseFours;
use crate::mcu::{Dsp, assemble, tuned};

assemble!("dsp.s", "dsp.s");

unsafe extern "C" {
    fn pellet_dsp_depthwise_any(job: &Job);
    fn pellet_dsp_depthwise_nine(job: &Job);
}

impl Multiplier for Dsp {
    type Layout = DepthwiseFours;

    #[inline(always)]
    unsafe fn multiply(job: &Job) {
        let routine =
            if job.tap_count == 9 { pellet_dsp_depthwise_nine } else { pellet_dsp_depthwise_any };
        // SAFETY: the caller's promise.
        unsafe { routine(job) }
    }
}

tuned!(DEPTHWISE_I8_4X2, SPLITS, check::<DepthwiseFours>, run::<Dsp>);
