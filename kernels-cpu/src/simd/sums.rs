//! Vectors of sums, from their biases to their stored results.

use super::{Floats, Ints, Isa};
use crate::arithmetic::{Arithmetic, Channel, Float, Int8, Limits};

/// [`Arithmetic::finish`] for a vector of channels.
pub trait Sums<M: Arithmetic>: Isa {
    type Sum: Copy;
    type Finish: Copy;

    /// The channels' biases, and what else turns their sums into results.
    unsafe fn open(channels: *const M::Channel, limits: &Limits) -> (Self::Sum, Self::Finish);

    /// Finishes `N` pixels, and stores the first `count` channels of each.
    unsafe fn finish<const N: usize>(
        sums: [Self::Sum; N],
        finish: &Self::Finish,
        to: [*mut M::Value; N],
        count: usize,
    );
}

#[derive(Clone, Copy)]
pub enum Requantize<Int, Scaler, Rectifier> {
    /// What a converter makes of a layer with a ReLU.
    Rectified(Rectifier),
    General {
        scaler: Scaler,
        zero_point: Int,
        min: Int,
        max: Int,
    },
}

impl<I: Ints> Sums<Int8> for I {
    type Sum = I::Int;
    type Finish = Requantize<I::Int, I::Scaler, I::Rectifier>;

    #[inline(always)]
    unsafe fn open(channels: *const Channel, limits: &Limits) -> (I::Int, Self::Finish) {
        let [biases, multipliers, shifts] = I::load_channels(channels);
        if (limits.output_zero_point, limits.min, limits.max) == (-128, -128, 127)
            && let Some(rectifier) = I::rectifier(multipliers, shifts)
        {
            return (biases, Requantize::Rectified(rectifier));
        }
        let general = Requantize::General {
            scaler: I::scaler(multipliers, shifts),
            zero_point: I::splat(limits.output_zero_point),
            min: I::splat(limits.min),
            max: I::splat(limits.max),
        };
        (biases, general)
    }

    #[inline(always)]
    unsafe fn finish<const N: usize>(
        sums: [I::Int; N],
        finish: &Self::Finish,
        to: [*mut i8; N],
        count: usize,
    ) {
        match finish {
            Requantize::Rectified(rectifier) => {
                for pixel in 0..N {
                    I::store_rectified(sums[pixel], rectifier, to[pixel], count);
                }
            }
            Requantize::General { scaler, zero_point, min, max } => {
                for pixel in 0..N {
                    let values = I::add(I::scale(sums[pixel], scaler), *zero_point);
                    I::store_i8(I::min(I::max(values, *min), *max), to[pixel], count);
                }
            }
        }
    }
}

impl<I: Floats> Sums<Float> for I {
    type Sum = I::Float;
    type Finish = [I::Float; 2];

    #[inline(always)]
    unsafe fn open(biases: *const f32, limits: &Limits) -> (I::Float, Self::Finish) {
        let (min, max) = limits.float_range();
        (I::load(biases), [I::splat(min), I::splat(max)])
    }

    #[inline(always)]
    unsafe fn finish<const N: usize>(
        sums: [I::Float; N],
        bounds: &Self::Finish,
        to: [*mut f32; N],
        count: usize,
    ) {
        for pixel in 0..N {
            I::store(I::clamp(sums[pixel], bounds), to[pixel], count);
        }
    }
}
