//! Convolution with the DSP instructions.
//!
//! Most layers run as [`Pairs`], in tiles of three pixels by two channels. Those whose patches are
//! too large to widen, or whose sums need more than 24 bits, run a pixel at a time as [`Fours`].

use super::check;
use super::tuned::{Job, Layer, Multiplier, Runs, Windows, run};
use crate::mcu::layout::{Fours, Pairs};
use crate::mcu::{Dsp, assemble, tuned};

assemble!("dsp.s", "dsp.s");

type Widen = unsafe extern "C" fn(*mut u32, &Runs);
type Tile = unsafe extern "C" fn(&Job);

unsafe extern "C" {
    fn pellet_dsp_copy(to: *mut i8, runs: &Runs);
    fn pellet_dsp_widen_1(to: *mut u32, runs: &Runs);
    fn pellet_dsp_widen_2(to: *mut u32, runs: &Runs);
    fn pellet_dsp_widen_3(to: *mut u32, runs: &Runs);
    fn pellet_dsp_pairs_1(job: &Job);
    fn pellet_dsp_pairs_2(job: &Job);
    fn pellet_dsp_pairs_3(job: &Job);
    fn pellet_dsp_fours(job: &Job);
}

/// Patches of 16-bit values, which take turns word by word.
struct Widened;

impl Widened {
    #[inline(always)]
    fn routines(job: &Job) -> (Widen, Tile) {
        match job.patches {
            3 => (pellet_dsp_widen_3, pellet_dsp_pairs_3),
            2 => (pellet_dsp_widen_2, pellet_dsp_pairs_2),
            _ => (pellet_dsp_widen_1, pellet_dsp_pairs_1),
        }
    }
}

impl Multiplier for Widened {
    type Layout = Pairs;
    const PATCHES: usize = 3;

    #[inline(always)]
    unsafe fn gather(job: &Job, index: usize, layer: &Layer<'_>, windows: &Windows<'_>, x: usize) {
        let (widen, words) = (Self::routines(job).0, job.value_step / 4);
        let patch = job.values.cast::<u32>().cast_mut().wrapping_add(index);
        let word = |place: usize| patch.wrapping_add(place * job.patches);
        if layer.params.in_channels.is_multiple_of(4) {
            let zero_points =
                u32::from(layer.params.limits.input_zero_point as i8 as u16) * 0x1_0001;
            // SAFETY: the patch has this many words. Volatile keeps this rare loop from being unrolled.
            let pad =
                || (0..words).for_each(|place| unsafe { word(place).write_volatile(zero_points) });
            // SAFETY: the runs are whole words, inside the rows and the patch.
            windows
                .gather(x, layer.group, pad, |place, runs| unsafe { widen(word(place / 2), runs) });
        } else {
            let len = 2 * words;
            let staging = job.values.wrapping_sub(len);
            // SAFETY: such a layer has a patch of bytes, in whole words, just before the others.
            unsafe {
                layer.gather_bytes(job, staging.cast_mut(), (windows, x), |to, runs| {
                    pellet_dsp_copy(to, runs)
                });
                widen(patch, &Runs { lines: &staging, count: 1, offset: 0, len, step: 0 });
            }
        }
    }

    #[inline(always)]
    unsafe fn multiply(job: &Job) {
        // SAFETY: the caller's promise. This layout's patches always come from `gather`.
        unsafe { Self::routines(job).1(job) }
    }
}

impl Multiplier for Dsp {
    type Layout = Fours<4>;
    const PATCHES: usize = 1;

    #[inline(always)]
    unsafe fn gather(job: &Job, _: usize, layer: &Layer<'_>, windows: &Windows<'_>, x: usize) {
        let patch = job.values.cast_mut();
        // SAFETY: the runs are inside the rows and the one patch.
        unsafe {
            layer.gather_bytes(job, patch, (windows, x), |to, runs| pellet_dsp_copy(to, runs))
        }
    }

    #[inline(always)]
    unsafe fn multiply(job: &Job) {
        // SAFETY: the caller's promise. This layout's patches are whole words.
        unsafe { pellet_dsp_fours(job) }
    }
}

tuned!(CONV_I8_2X4, SPLITS, check::<Pairs>, run::<Widened>);
tuned!(CONV_I8_4X4, SPLITS, check::<Fours<4>>, run::<Dsp>);
