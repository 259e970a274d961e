//! Softmax. For int8 the exponentials are computed here, once, in the reference's fixed point.

use pellet_kernels_cpu::fixed_point::{doubling_high_mul, rounding_shift_right};
use pellet_kernels_cpu::id;
use pellet_kernels_cpu::softmax::SoftmaxParams;
use pellet_runtime::DType;
use zerocopy::IntoBytes;

use super::{Lowered, Lowering, Outcome, scales, unsupported_types};
use crate::error::{Refusal, ensure};
use crate::graph::{Data, Node};
use crate::stages::Stage;

const WORK_PER_ELEMENT: usize = 16;
/// The fraction bits of an exponent, which leave room for -32.
const FRACTION_BITS: u32 = 26;

pub fn softmax(cx: &mut Lowering<'_>, node: &Node, beta: f32, logarithm: bool) -> Outcome {
    let (input, output) = (&cx.graph[node.inputs[0]], &cx.graph[node.outputs[0]]);
    let (rows, elements) = (input.rows(), input.elements());
    let params =
        SoftmaxParams { depth: input.channels() as u32, beta, logarithm: logarithm.into() };
    let (kernel, table) = match (input.dtype(), output.dtype(), logarithm) {
        (DType::F32, DType::F32, _) => (id::SOFTMAX_F32, None),
        (DType::I8, DType::I8, false) => {
            let result = output.quantization()?;
            let is_standard =
                result.zero_point == -128 && (result.scale * 256.0 - 1.0).abs() < 1e-3;
            ensure!(is_standard, "{output} must have scale 1/256 and zero point -128");
            (id::SOFTMAX_I8, Some(exponentials(beta, input.quantization()?.scale)?))
        }
        _ => return Err(unsupported_types(cx, node)),
    };
    let mut inputs = vec![cx.rows(node.inputs[0], rows)];
    inputs.extend(table.map(|table| cx.constant(Data::of(&table[..]))));
    let outputs = vec![cx.rows(node.outputs[0], rows)];
    let (params, unit_work) = (params.as_bytes().to_vec(), elements / rows * WORK_PER_ELEMENT);
    cx.push(Stage { kernel, params, inputs, outputs, extent: rows, unit_work, ..Stage::default() });
    Ok(Lowered::Done)
}

/// `exp(-beta * scale * d)` for each distance `d` that the reference does not count as too far.
pub fn exponentials(beta: f32, scale: f32) -> Result<Vec<i32>, Refusal> {
    let step = f64::from(beta) * f64::from(scale) * f64::from(1 << FRACTION_BITS);
    ensure!(step > 1.0, "its beta, {beta}, times its input's scale, {scale}, is too small");
    let step = scales::fixed(step.min(i32::MAX.into()))?;
    let farthest = ((31i64 << FRACTION_BITS) >> step.shift).min(255) as i32;
    Ok((0..=farthest).map(|distance| exp_of_negative(step.apply(-distance))).collect())
}

/// `exp(x)` with 31 fraction bits, for `x <= 0`: a series for the part of `x` within a quarter of 0,
/// times a constant for each further bit of it.
fn exp_of_negative(x: i32) -> i32 {
    const QUARTER: i32 = 1 << (FRACTION_BITS - 2);
    if x == 0 {
        return i32::MAX;
    }
    let within_quarter = (x & (QUARTER - 1)) - QUARTER;
    let quarters = within_quarter.wrapping_sub(x) / QUARTER;
    let set_bits = (0..7).filter(|bit| quarters >> bit & 1 == 1);
    let factors = set_bits.map(|bit| fraction(libm::exp(-0.25 * f64::from(1 << bit))));
    factors.fold(exp_within_quarter(within_quarter << (31 - FRACTION_BITS)), doubling_high_mul)
}

/// Four terms of the series round -1/8, for `x` in `-1/4..0` with 31 fraction bits.
fn exp_within_quarter(x: i32) -> i32 {
    let (centre, third) = (fraction(libm::exp(-0.125)), fraction(1.0 / 3.0));
    let d = x + (1 << 28);
    let square = doubling_high_mul(d, d);
    let (cube, fourth) = (doubling_high_mul(square, d), doubling_high_mul(square, square));
    let doubled_tail = doubling_high_mul(rounding_shift_right(fourth, 2) + cube, third) + square;
    centre.saturating_add(doubling_high_mul(centre, d + rounding_shift_right(doubled_tail, 1)))
}

fn fraction(value: f64) -> i32 {
    (value * f64::from(1u32 << 31)).round() as i32
}
