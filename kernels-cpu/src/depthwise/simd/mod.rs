//! Depthwise convolution on application cores, from the plain layout.
//!
//! A vector of channels keeps its whole filter in registers, and slides along each row of a band.
//! Each input column is loaded once, and added to every output that it lies under.
#![allow(unsafe_op_in_unsafe_fn, reason = "each function states one contract for its whole body")]
#![allow(
    clippy::needless_range_loop,
    reason = "counted loops unroll, which keeps arrays in registers"
)]

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(target_arch = "x86_64")]
mod x86;

use core::cell::Cell;
use core::ops::Range;

use pellet_runtime::kernel::{Call, Fault, ReadCell, Rows};
use zerocopy::FromZeros;

use super::{Plain, portable};
use crate::arithmetic::{Arithmetic, Float};
use crate::conv::{self, ConvParams, Filter};
use crate::simd::{Floats, Sums, overlapping_starts};

/// The most rows in a band.
const BAND_ROWS: usize = 16;
/// The input of a band, which should stay in the nearest cache while each vector passes over it.
const BAND_BYTES: usize = 16 << 10;
/// The most lanes of any instruction set.
const MOST_LANES: usize = 16;

/// Multiplies a few vertical neighbours at once.
pub trait Columns<M: Arithmetic>: Sums<M> {
    /// The most lines in a column.
    const LINES: usize = 1;
    type Column: Copy;

    unsafe fn values(lines: &[*const M::Value]) -> Self::Column;
    unsafe fn weights(lines: &[*const M::Weight]) -> Self::Column;
    unsafe fn add_product(
        sums: Self::Sum,
        values: Self::Column,
        weights: Self::Column,
    ) -> Self::Sum;

    /// Takes from `biases` whatever [`values`](Self::values) makes these weights add too much.
    #[inline(always)]
    unsafe fn compensate(biases: Self::Sum, _weights: Self::Column) -> Self::Sum {
        biases
    }
}

impl<I: Floats> Columns<Float> for I {
    type Column = I::Float;

    #[inline(always)]
    unsafe fn values(lines: &[*const f32]) -> I::Float {
        I::load(*lines.as_ptr())
    }

    #[inline(always)]
    unsafe fn weights(lines: &[*const f32]) -> I::Float {
        I::load(*lines.as_ptr())
    }

    #[inline(always)]
    unsafe fn add_product(sums: I::Float, values: I::Float, weights: I::Float) -> I::Float {
        I::multiply_add(sums, values, weights)
    }
}

/// Runs on `Wide`, or on `Narrow` where the channels are too few for that. `Large` takes the place of
/// `Wide` for 5x5 filters, which need many more registers.
///
/// # Safety
///
/// The stage has passed [`check`](super::check), and the CPU has all three.
pub unsafe fn run<M, Wide, Large, Narrow>(call: &Call<'_>, _: &mut [u8]) -> Result<(), Fault>
where
    M: Arithmetic,
    Wide: Columns<M>,
    Large: Columns<M>,
    Narrow: Columns<M>,
{
    let params = call.params::<ConvParams>()?;
    let channels = params.groups as usize;
    if params.out_channels != 1 || channels < Narrow::LANES {
        return portable::run::<Plain<M>>(call);
    }
    let layer = Layer {
        params,
        filter: conv::Plain::<M>::open(call, params.filter_shape())?,
        input: call.input(0)?,
        output: call.output(0)?,
        rows: call.range(),
        padding: [M::padding(&params.limits).unwrap_or(M::Value::new_zeroed()); MOST_LANES],
    };
    if channels < Wide::LANES {
        layer.run::<Narrow, Narrow>();
    } else {
        layer.run::<Wide, Large>();
    }
    Ok(())
}

/// A checked stage with one output for each channel, and at least a vector of channels.
struct Layer<'a, M: Arithmetic> {
    params: &'a ConvParams,
    filter: conv::Plain<'a, M>,
    input: Rows<'a, ReadCell<M::Value>>,
    output: Rows<'a, Cell<M::Value>>,
    rows: Range<usize>,
    padding: [M::Value; MOST_LANES],
}

/// An output row and the input under it.
struct Row<T, const K: usize> {
    lines: [*const T; K],
    /// All ones for a line of the input, and 0 for the padding, whose pointer never moves.
    masks: [usize; K],
    target: *mut T,
}

impl<M: Arithmetic> Layer<'_, M> {
    unsafe fn run<Small: Columns<M>, Large: Columns<M>>(&self) {
        let (x, y) = (self.params.window.x, self.params.window.y);
        match (y.taps, x.taps, x.stride, x.dilation) {
            (3, 3, 1, 1) => self.square::<Small, 3, 1>(),
            (3, 3, 2, 1) => self.square::<Small, 3, 2>(),
            (5, 5, 1, 1) => self.square::<Large, 5, 1>(),
            (5, 5, 2, 1) => self.square::<Large, 5, 2>(),
            _ => self.any::<Small>(),
        }
    }

    /// The input line under a tap of an output row, unless that is in the padding.
    #[inline(always)]
    fn line(&self, (top, y): (usize, usize), tap: usize) -> Option<*const M::Value> {
        self.params.window.y.source(y, tap).map(|line| self.input.row(top + line).as_ptr().cast())
    }

    #[inline(always)]
    fn target(&self, row: usize) -> *mut M::Value {
        self.output.row(row).as_ptr().cast::<M::Value>().cast_mut()
    }

    /// A filter of `K` by `K` taps with a stride of `S`.
    #[inline(never)]
    unsafe fn square<I: Columns<M>, const K: usize, const S: usize>(&self) {
        let row_bytes = self.input.row_len() * size_of::<M::Value>();
        let height = (BAND_BYTES / S / row_bytes.max(1)).clamp(2, BAND_ROWS);
        let mut band = [const { core::mem::MaybeUninit::<Row<M::Value, K>>::uninit() }; BAND_ROWS];
        for first in self.rows.clone().step_by(height) {
            let rows = first..self.rows.end.min(first + height);
            for (slot, row) in band.iter_mut().zip(rows.clone()) {
                let place = self.params.window.locate(row);
                let lines: [_; K] = core::array::from_fn(|tap| self.line(place, tap));
                slot.write(Row {
                    lines: lines.map(|line| line.unwrap_or(self.padding.as_ptr())),
                    masks: lines.map(|line| if line.is_some() { usize::MAX } else { 0 }),
                    target: self.target(row),
                });
            }
            let band = core::slice::from_raw_parts(band.as_ptr().cast(), rows.len());
            I::enter(
                #[inline(always)]
                || {
                    for channel in overlapping_starts(self.params.groups as usize, I::LANES) {
                        self.slide::<I, K, S>(band, channel);
                    }
                },
            );
        }
    }

    /// Computes one vector of channels over a band.
    #[inline(always)]
    unsafe fn slide<I: Columns<M>, const K: usize, const S: usize>(
        &self,
        band: &[Row<M::Value, K>],
        channel: usize,
    ) {
        let (across, channels) = (self.params.window.x, self.params.groups as usize);
        let (mut biases, finish) =
            I::open(self.filter.channels.as_ptr().add(channel), &self.params.limits);
        let blank = I::values(&[self.padding.as_ptr(); K][..I::LINES.min(K)]);
        // By the column's part and the tap across.
        let mut weights = [[blank; K]; K];
        for tap in 0..K {
            let mut lines = [self.filter.weights.as_ptr(); K];
            for line in 0..K {
                lines[line] = lines[line].add((line * K + tap) * channels + channel);
            }
            for part in 0..K.div_ceil(I::LINES) {
                weights[part][tap] = I::weights(part_of(&lines, part, I::LINES));
                biases = I::compensate(biases, weights[part][tap]);
            }
        }
        let (counts_padding, pending) = (M::padding(&self.params.limits).is_some(), K.div_ceil(S));
        for row in band {
            let (mut lines, mut steps) = (row.lines, row.masks);
            for line in 0..K {
                lines[line] = lines[line].add(channel & row.masks[line]);
                steps[line] &= channels;
            }
            let (mut sums, mut target) = ([biases; K], row.target.add(channel));
            let mut column = (across.pad as usize).wrapping_neg();
            for turn in 0..across.output as usize + pending - 1 {
                // `sums[age]` is for the output whose window began `age` turns ago.
                for age in (1..pending).rev() {
                    sums[age] = sums[age - 1];
                }
                sums[0] = biases;
                for phase in 0..S {
                    let (mut values, is_inside) = ([blank; K], column < across.input as usize);
                    column = column.wrapping_add(1);
                    if is_inside {
                        for part in 0..K.div_ceil(I::LINES) {
                            values[part] = I::values(part_of(&lines, part, I::LINES));
                        }
                        for line in 0..K {
                            lines[line] = lines[line].wrapping_add(steps[line]);
                        }
                    } else if !counts_padding {
                        continue;
                    }
                    for part in 0..K.div_ceil(I::LINES) {
                        for age in 0..pending {
                            if let Some(&weights) = weights[part].get(age * S + phase) {
                                sums[age] = I::add_product(sums[age], values[part], weights);
                            }
                        }
                    }
                }
                if turn >= pending - 1 {
                    I::finish([sums[pending - 1]], &finish, [target], I::LANES);
                    target = target.wrapping_add(channels);
                }
            }
        }
    }

    /// Any other window, a tap at a time.
    #[inline(never)]
    unsafe fn any<I: Columns<M>>(&self) {
        let (window, channels) = (&self.params.window, self.params.groups as usize);
        I::enter(
            #[inline(always)]
            || {
                for row in self.rows.clone() {
                    let (place, target) = (window.locate(row), self.target(row));
                    for channel in overlapping_starts(channels, I::LANES) {
                        let constants = self.filter.channels.as_ptr().add(channel);
                        let (biases, finish) = I::open(constants, &self.params.limits);
                        for x in 0..window.x.output as usize {
                            let sums = self.window::<I>(biases, place, x, channel);
                            I::finish(
                                [sums],
                                &finish,
                                [target.add(x * channels + channel)],
                                I::LANES,
                            );
                        }
                    }
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn window<I: Columns<M>>(
        &self,
        mut sums: I::Sum,
        place: (usize, usize),
        x: usize,
        channel: usize,
    ) -> I::Sum {
        let (window, channels) = (&self.params.window, self.params.groups as usize);
        let mut from = self.filter.weights.as_ptr().add(channel);
        for tap_y in 0..window.y.taps as usize {
            let line = self.line(place, tap_y);
            for tap_x in 0..window.x.taps as usize {
                let values = match line.zip(window.x.source(x, tap_x)) {
                    Some((line, column)) => line.add(column * channels + channel),
                    None => self.padding.as_ptr(),
                };
                let weights = I::weights(&[from]);
                sums = I::add_product(I::compensate(sums, weights), I::values(&[values]), weights);
                from = from.wrapping_add(channels);
            }
        }
        sums
    }
}

/// Part `index` of `lines`, in parts of `len`.
#[inline(always)]
unsafe fn part_of<T>(lines: &[T], index: usize, len: usize) -> &[T] {
    core::slice::from_raw_parts(lines.as_ptr().add(index * len), len.min(lines.len() - index * len))
}
