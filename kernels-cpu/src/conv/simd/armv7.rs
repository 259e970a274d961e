//! The innermost loop for ARMv7, whose registers hold the sums of eight channels at four pixels.

use super::tile::{DepthLoop, Microkernel, STEP_PITCH};
use crate::conv::blocked::Pairs;
use crate::simd::armv7::{Armv7, Sums, neon};

/// Sixteen products take three instructions, as two are summed in 16 bits before they are widened.
macro_rules! pixel {
    ($from:literal, $low:literal, $high:literal) => {
        concat!(
            "vld2.16 {{d4[], d5[]}}, [",
            $from,
            "]!\n",
            "vmull.s8 q3, d0, d4\n",
            "vmull.s8 q4, d1, d4\n",
            "vmlal.s8 q3, d2, d5\n",
            "vmlal.s8 q4, d3, d5\n",
            "vpadal.s16 ",
            $low,
            ", q3\n",
            "vpadal.s16 ",
            $high,
            ", q4",
        )
    };
}

impl Microkernel<Pairs> for Armv7 {
    const PIXELS: &[usize] = &[4, 4];

    /// The biases given are all zero, as ARMv7's epilogues add the real ones.
    #[inline(always)]
    unsafe fn start<const P: usize, const V: usize>(_: &[Sums; V]) -> [[Sums; P]; V] {
        [[Sums::ZERO; P]; V]
    }

    #[inline(always)]
    unsafe fn accumulate<const P: usize, const V: usize>(
        sums: &mut [[Self::Sum; P]; V],
        inputs: [*const u8; P],
        weights: [*const u8; V],
        depth: DepthLoop,
    ) {
        for (sums, mut weights) in sums.iter_mut().zip(weights) {
            for line in 0..depth.lines {
                let input = |pixel: usize| inputs[pixel % P].add(line * depth.line_pitch);
                neon!(
                    ".if {P} > 1",
                    "vldm {sums}, {{d16-d31}}",
                    ".else",
                    "vldm {sums}, {{d16-d19}}",
                    ".endif",
                    "2:",
                    "vld1.8 {{d0-d3}}, [{weights}], {pitch}",
                    pixel!("{a0}", "q8", "q9"),
                    ".if {P} > 1",
                    pixel!("{a1}", "q10", "q11"),
                    pixel!("{a2}", "q12", "q13"),
                    pixel!("{a3}", "q14", "q15"),
                    ".endif",
                    "subs {left}, {left}, #1",
                    "bne 2b",
                    ".if {P} > 1",
                    "vstm {sums}, {{d16-d31}}",
                    ".else",
                    "vstm {sums}, {{d16-d19}}",
                    ".endif";
                    P = const P,
                    sums = in(reg) sums.as_mut_ptr(),
                    weights = inout(reg) weights,
                    pitch = in(reg) STEP_PITCH,
                    left = inout(reg) depth.steps => _,
                    a0 = inout(reg) input(0) => _,
                    a1 = inout(reg) input(1) => _,
                    a2 = inout(reg) input(2) => _,
                    a3 = inout(reg) input(3) => _,
                    out("d8") _, out("d9") _,
                );
            }
        }
    }
}
