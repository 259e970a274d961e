//! The innermost loops for AArch64.
#![allow(clippy::needless_range_loop, reason = "one index serves the sums and their operands")]

use core::arch::aarch64::*;
use core::array::from_fn;

use super::tile::{Products, STEP_PITCH, offset};
use crate::conv::blocked::{Layout, Pairs, Quads, STEP, Singles};
use crate::simd::{Neon, Sums, dot_lane};

/// An instruction that multiplies a register of weights by one 32-bit lane of another.
trait ByLane<L: Layout>: Sums<L::Math> {
    unsafe fn add<const LANE: i32>(
        sums: Self::Sum,
        weights: [int8x16_t; 2],
        input: int8x16_t,
    ) -> Self::Sum;
}

impl ByLane<Singles> for Neon<2> {
    #[inline(always)]
    unsafe fn add<const LANE: i32>(
        sums: Self::Sum,
        weights: [int8x16_t; 2],
        input: int8x16_t,
    ) -> Self::Sum {
        let input = vreinterpretq_f32_s8(input);
        from_fn(|i| vfmaq_laneq_f32::<LANE>(sums[i], vreinterpretq_f32_s8(weights[i]), input))
    }
}

impl ByLane<Quads> for Neon<2, true> {
    #[inline(always)]
    unsafe fn add<const LANE: i32>(
        sums: Self::Sum,
        weights: [int8x16_t; 2],
        input: int8x16_t,
    ) -> Self::Sum {
        [dot_lane::<LANE>(sums[0], weights[0], input), dot_lane::<LANE>(sums[1], weights[1], input)]
    }
}

/// Stands in for `sdot`, for the filters that [`Pairs`] cannot hold.
impl ByLane<Quads> for Neon<2> {
    #[inline(always)]
    unsafe fn add<const LANE: i32>(
        sums: Self::Sum,
        weights: [int8x16_t; 2],
        input: int8x16_t,
    ) -> Self::Sum {
        let input = vreinterpretq_s8_s32(vdupq_laneq_s32::<LANE>(vreinterpretq_s32_s8(input)));
        from_fn(|i| {
            let low = vpaddlq_s16(vmull_s8(vget_low_s8(weights[i]), vget_low_s8(input)));
            vaddq_s32(sums[i], vpaddq_s32(low, vpaddlq_s16(vmull_high_s8(weights[i], input))))
        })
    }
}

/// A step of a tile's weights. Its vectors are the halves of one block.
#[inline(always)]
unsafe fn load_weights<const V: usize>(from: *const u8) -> [[int8x16_t; 2]; V] {
    if V == 2 {
        let int8x16x4_t(a, b, c, d) = vld1q_s8_x4(from.cast());
        return from_fn(|vector| if vector == 0 { [a, b] } else { [c, d] });
    }
    let int8x16x2_t(a, b) = vld1q_s8_x2(from.cast());
    [[a, b]; V]
}

#[inline(always)]
unsafe fn step<L: Layout, I: ByLane<L>, const LANE: i32, const P: usize, const V: usize>(
    sums: &mut [[I::Sum; P]; V],
    inputs: &[int8x16_t; P],
    weights: &mut *const u8,
) {
    let loaded = load_weights::<V>(*weights);
    *weights = weights.wrapping_add(STEP_PITCH);
    for vector in 0..V {
        for pixel in 0..P {
            sums[vector][pixel] =
                I::add::<LANE>(sums[vector][pixel], loaded[vector], inputs[pixel]);
        }
    }
}

macro_rules! by_lane {
    ($isa:ty, $layout:ty) => {
        impl Products<$layout> for $isa {
            const PIXELS: usize = 4;
            const VECTORS: usize = 2;

            #[inline(always)]
            unsafe fn accumulate<const P: usize, const V: usize>(
                sums: &mut [[Self::Sum; P]; V],
                mut inputs: [*const u8; P],
                weights: [*const u8; V],
                steps: usize,
            ) {
                let mut weights = weights[0];
                for _ in 0..steps / 4 {
                    let loaded = inputs.map(|input| vld1q_s8(input.cast()));
                    inputs = offset(inputs, 4 * STEP);
                    step::<$layout, Self, 0, P, V>(sums, &loaded, &mut weights);
                    step::<$layout, Self, 1, P, V>(sums, &loaded, &mut weights);
                    step::<$layout, Self, 2, P, V>(sums, &loaded, &mut weights);
                    step::<$layout, Self, 3, P, V>(sums, &loaded, &mut weights);
                }
                for _ in 0..steps % 4 {
                    let quads = inputs.map(|input| input.cast::<i32>().read_unaligned());
                    let loaded = quads.map(|quad| vreinterpretq_s8_s32(vdupq_n_s32(quad)));
                    inputs = offset(inputs, STEP);
                    step::<$layout, Self, 0, P, V>(sums, &loaded, &mut weights);
                }
            }
        }
    };
}

by_lane!(Neon<2>, Singles);
by_lane!(Neon<2>, Quads);
by_lane!(Neon<2, true>, Quads);

/// Sixteen products take three instructions, as two are summed in 16 bits before they are widened.
impl Products<Pairs> for Neon<2> {
    const PIXELS: usize = 4;
    const VECTORS: usize = 2;

    #[inline(always)]
    unsafe fn accumulate<const P: usize, const V: usize>(
        sums: &mut [[Self::Sum; P]; V],
        mut inputs: [*const u8; P],
        weights: [*const u8; V],
        steps: usize,
    ) {
        let mut weights = weights[0];
        for _ in 0..steps {
            let loaded = load_weights::<V>(weights);
            for pixel in 0..P {
                let int16x8x2_t(a, b) = vld2q_dup_s16(inputs[pixel].cast());
                let (a, b) = (vreinterpretq_s8_s16(a), vreinterpretq_s8_s16(b));
                for vector in 0..V {
                    let ([first, second], [low, high]) = (loaded[vector], sums[vector][pixel]);
                    let products = vmull_s8(vget_low_s8(first), vget_low_s8(a));
                    let low =
                        vpadalq_s16(low, vmlal_s8(products, vget_low_s8(second), vget_low_s8(b)));
                    let high = vpadalq_s16(high, vmlal_high_s8(vmull_high_s8(first, a), second, b));
                    sums[vector][pixel] = [low, high];
                }
            }
            (inputs, weights) = (offset(inputs, STEP), weights.wrapping_add(STEP_PITCH));
        }
    }
}
