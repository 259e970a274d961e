//! Finds the values under each window of one output row.

use pellet_runtime::kernel::{ReadCell, Rows};

use crate::conv::ConvParams;
use crate::mcu::{first_tap, whole_below};

/// `len` values from `offset` in each of `count` input rows, which go to a patch `step` values
/// apart. No count or length is 0. Assembly reads the fields in this order.
#[repr(C)]
pub struct Runs {
    pub lines: *const *const i8,
    pub count: usize,
    pub offset: usize,
    pub len: usize,
    pub step: usize,
}

/// The windows of an output row.
pub struct Windows<'a> {
    params: &'a ConvParams,
    /// The input rows under them, which are `count` from the filter's row `first`.
    lines: *const *const i8,
    first: usize,
    count: usize,
    /// A window whose first tap is below this has no padding.
    whole_below: usize,
}

impl<'a> Windows<'a> {
    /// # Safety
    ///
    /// The stage has passed its check, and `table` has room for an address for each of the filter's
    /// rows, which nothing else uses while this lives.
    #[inline(always)]
    pub unsafe fn new(
        params: &'a ConvParams,
        input: &Rows<'_, ReadCell<i8>>,
        row: usize,
        table: *mut *const i8,
    ) -> Self {
        let ((top, y), axis) = (params.window.locate(row), &params.window.y);
        let (mut first, mut count) = (0, 0);
        for tap in 0..axis.taps as usize {
            if let Some(source) = axis.source(y, tap) {
                // SAFETY: `count` is below the filter's height.
                unsafe { table.add(count).write(input.row(top + source).as_ptr().cast()) };
                (first, count) = (tap - count, count + 1);
            }
        }
        let is_whole = count == axis.taps as usize;
        let whole_below = if is_whole { whole_below(&params.window.x) } else { 0 };
        Self { params, lines: table, first, count, whole_below }
    }

    /// Calls `pad` if the window at `x` has taps in the padding. Then calls `copy` with the runs of
    /// a group's channels that lie inside the input, and the place of the first in the patch. Both
    /// are whole pixels of the group.
    #[inline(always)]
    pub fn gather(
        &self,
        x: usize,
        group: usize,
        pad: impl FnOnce(),
        mut copy: impl FnMut(usize, &Runs),
    ) {
        let ConvParams { window, groups, in_channels, .. } = self.params;
        let (axis, channels) = (&window.x, *in_channels as usize);
        let (mut source, mut taps, mut place) = (first_tap(axis, x), axis.taps as usize, 0);
        let (step, dilation) = (taps * channels, axis.dilation as usize);
        if source >= self.whole_below {
            pad();
            let inside = axis.taps_inside(x);
            if inside.is_empty() || self.count == 0 {
                return;
            }
            (source, taps) = (source.wrapping_add(inside.start * dilation), inside.len());
            place = self.first * step + inside.start * channels;
        }
        let pixel = *groups as usize * channels;
        let offset = source * pixel + group * channels;
        let len = if (*groups, dilation) == (1, 1) { taps * channels } else { channels };
        let mut runs = Runs { lines: self.lines, count: self.count, offset, len, step };
        let end = place + taps * channels;
        loop {
            copy(place, &runs);
            place += len;
            if place == end {
                return;
            }
            runs.offset += dilation * pixel;
        }
    }
}
