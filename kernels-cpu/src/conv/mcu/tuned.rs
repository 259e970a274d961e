//! Walks a convolution's rows and groups, for every core.

use pellet_runtime::kernel::{Call, Fault, ReadCell, Rows};

pub use super::patches::{Runs, Windows};
use super::{Patched, Scratch};
use crate::arithmetic::Limits;
use crate::conv::ConvParams;
use crate::mcu::layout::Layout;
use crate::mcu::{activate, first_block, row_start};

/// Patches to multiply by a filter. No count is 0. Assembly reads the fields in this order.
#[repr(C)]
pub struct Job {
    pub values: *const i8,
    /// Weights in each channel, without their padding.
    pub depth: usize,
    /// Aligned blocks for `outputs` channels.
    pub blocks: *const u32,
    pub results: *mut i8,
    pub outputs: usize,
    /// From one patch's results to the next one's.
    pub result_step: usize,
    pub zero_point: i32,
    pub patches: usize,
    pub value_step: usize,
    pub min: i32,
    pub max: i32,
}

impl Job {
    /// A job with no addresses yet, whose patches have no gaps between their results.
    #[inline(always)]
    pub fn new(depth: usize, outputs: usize, limits: &Limits) -> Self {
        Self {
            values: core::ptr::null(),
            depth,
            blocks: core::ptr::null(),
            results: core::ptr::null_mut(),
            outputs,
            result_step: outputs,
            zero_point: limits.output_zero_point,
            patches: 1,
            value_step: 0,
            min: limits.min,
            max: limits.max,
        }
    }
}

/// A core's inner loops.
pub trait Multiplier {
    type Layout: Patched;
    /// The most patches that are worth gathering at once.
    const PATCHES: usize;
    /// Whether results are clamped to the job's range, and not only saturated.
    const CLAMPS: bool = false;

    /// Fills patch `index` of the job from the window at `x`.
    ///
    /// # Safety
    ///
    /// The job's values are aligned scratch, laid out as [`Patched::scratch`] says.
    unsafe fn gather(job: &Job, index: usize, layer: &Layer<'_>, windows: &Windows<'_>, x: usize);

    /// # Safety
    ///
    /// The job's addresses are good for its counts. Its patches are ones that `gather` made, or
    /// pixels that need no scratch.
    unsafe fn multiply(job: &Job);
}

/// One group of a layer.
pub struct Layer<'a> {
    pub params: &'a ConvParams,
    pub group: usize,
}

impl Layer<'_> {
    /// Fills a patch of bytes, with `copy` to move runs to their place.
    ///
    /// # Safety
    ///
    /// `patch` has room for the layer's depth.
    #[inline(always)]
    pub unsafe fn gather_bytes(
        &self,
        job: &Job,
        patch: *mut i8,
        (windows, x): (&Windows<'_>, usize),
        copy: impl Fn(*mut i8, &Runs),
    ) {
        // SAFETY: the caller's promise.
        let pad =
            || unsafe { patch.write_bytes(self.params.limits.input_zero_point as u8, job.depth) };
        windows.gather(x, self.group, pad, |place, runs| copy(patch.wrapping_add(place), runs));
    }
}

/// # Safety
///
/// The stage has passed [`check`](super::check) for `M`'s layout.
pub unsafe fn run<M: Multiplier>(call: &Call<'_>, scratch: &mut [u8]) -> Result<(), Fault> {
    let params = call.params::<ConvParams>()?;
    let (input, output, blocks) = (call.input(0)?, call.output(0)?, first_block(call)?);
    let mut job = Job::new(params.depth(), params.out_channels as usize, &params.limits);
    job.result_step *= params.groups as usize;
    let group_words = job.outputs.div_ceil(M::Layout::LANES) * M::Layout::block_words(job.depth);
    for row in call.range() {
        let results = row_start(&output, row);
        for group in 0..params.groups as usize {
            job.blocks = blocks.wrapping_add(group * group_words);
            job.results = results.wrapping_add(group * job.outputs);
            // SAFETY: the check proved the sizes of the filter, the rows and the scratch.
            unsafe { multiply_row::<M>(&mut job, &Layer { params, group }, &input, row, scratch) };
        }
        if !M::CLAMPS {
            activate(output.row(row), &params.limits);
        }
    }
    Ok(())
}

/// # Safety
///
/// As for [`run`], and the job has the group's blocks and its first result in the row.
#[inline(always)]
unsafe fn multiply_row<M: Multiplier>(
    job: &mut Job,
    layer: &Layer<'_>,
    input: &Rows<'_, ReadCell<i8>>,
    row: usize,
    scratch: &mut [u8],
) {
    let ConvParams { window, groups, .. } = layer.params;
    let (Scratch { fixed, each }, width) = (M::Layout::scratch(layer.params), window.x.output);
    let Some(room) = (scratch.len() - fixed).checked_div(each) else {
        let (top, y) = window.locate(row);
        let line = input.row(top + y * window.y.stride as usize).as_ptr().cast::<i8>();
        job.values = line.wrapping_add(layer.group * job.depth);
        job.value_step = job.depth.wrapping_mul(groups.wrapping_mul(window.x.stride) as usize);
        job.patches = width as usize;
        // SAFETY: a layer needs no scratch only if each patch is a pixel inside the row.
        return unsafe { M::multiply(job) };
    };
    let scratch = scratch.as_mut_ptr();
    (job.values, job.value_step) = (scratch.wrapping_add(fixed).cast(), each);
    // SAFETY: scratch is aligned, and starts with the table of rows.
    let windows = unsafe { Windows::new(layer.params, input, row, scratch.cast()) };
    let (most, mut x) = (room.min(M::PATCHES), 0);
    while x < width as usize {
        // Two and two cost less than three and one.
        let left = width as usize - x;
        job.patches = if (left, most) == (4, 3) { 2 } else { left.min(most) };
        // SAFETY: scratch has room for these patches, and the row for their results.
        unsafe {
            for index in 0..job.patches {
                M::gather(job, index, layer, &windows, x + index);
            }
            M::multiply(job);
        }
        job.results = job.results.wrapping_add(job.patches * job.result_step);
        x += job.patches;
    }
}
