//! Quantising and dequantising. An operator on quantised tensors is its float form between the two,
//! which a pass folds back together.

use pellet_runtime::DType;

use super::activation::{over_axis, softmax, with_attributes};
use super::convolution::conv;
use super::elementwise::{binary, unary};
use super::linear::{gemm, matmul};
use super::pooling::{average_pool, global};
use super::shapes::{concat, repeat};
use super::{Built, Operator, Site, Tensors, many, one};
use crate::error::{Refusal, ensure};
use crate::graph::op::{BinaryOp, Comparison, ReduceOp, Ties, UnaryOp};
use crate::graph::{Op, Quant, TensorId, Type};
use crate::import::onnx::site::{self, size};
use crate::import::onnx::{Value, element};

const FLOAT_SUMS: &str = "Sums in float32, so is exact up to 2^24";

pub const OPERATORS: &[Operator] = &[
    one("ConvInteger", |s| on_integers(s, 0, conv)).note(FLOAT_SUMS),
    one("DequantizeLinear", |s| dequantize(s, 0, s.int("axis", 1)))
        .note("From int4 only for constants"),
    many("DynamicQuantizeLinear", quantize_dynamically),
    one("MatMulInteger", |s| on_integers(s, -1, matmul)).note(FLOAT_SUMS),
    one("QLinearConv", quantized_conv),
    one("QLinearMatMul", |s| between(s, [dequantize(s, 0, -2)?, dequantize(s, 3, -1)?], 6, matmul)),
    one("QuantizeLinear", |s| quantize(s, s.cast(s.input(0)?, DType::F32)?, 1)),
    one("com.microsoft.DequantizeLinear", |s| dequantize(s, 0, s.int("axis", 1))),
    one("com.microsoft.QGemm", quantized_gemm),
    one("com.microsoft.QLinearAdd", |s| on_two(s, |s| binary(s, BinaryOp::Add))),
    one("com.microsoft.QLinearAveragePool", |s| on_pictures(s, average_pool)),
    one("com.microsoft.QLinearConcat", quantized_concat),
    one("com.microsoft.QLinearGlobalAveragePool", |s| {
        on_pictures(s, |s| global(s, ReduceOp::Mean, s.input(0)?))
    }),
    one("com.microsoft.QLinearLeakyRelu", |s| on_one(s, |s| with_attributes(s, "LeakyRelu"))),
    one("com.microsoft.QLinearMul", |s| on_two(s, |s| binary(s, BinaryOp::Mul))),
    one("com.microsoft.QLinearSigmoid", |s| on_one(s, |s| unary(s, UnaryOp::Sigmoid))),
    one("com.microsoft.QLinearSoftmax", |s| {
        on_one(s, |s| over_axis(s, s.int("opset", 13), |s, x| softmax(s, x, false)))
    }),
    one("com.microsoft.QuantizeLinear", |s| quantize(s, s.input(0)?, 1)),
];

type Float = fn(&Site<'_>) -> Built;

/// A scale and the zero point that follows it among a node's inputs.
struct Grid {
    scale: TensorId,
    zero_point: Option<TensorId>,
    axis: i64,
}

impl Grid {
    fn at(s: &Site<'_>, index: usize, axis: i64) -> Result<Self, Refusal> {
        let zero_point = s.has_input(index + 1).then(|| stored(s, index + 1)).transpose()?;
        Ok(Self { scale: s.input(index)?, zero_point, axis })
    }

    /// The quantised type that it gives `x`, where the graph can express that.
    fn as_type(&self, s: &Site<'_>, x: TensorId, dtype: DType) -> Result<Option<Type>, Refusal> {
        let is_known =
            s.is_constant(self.scale) && self.zero_point.is_none_or(|it| s.is_constant(it));
        let is_per_axis = s.elements(self.scale) != 1;
        let is_narrow = matches!(dtype, DType::I8 | DType::U8);
        if !is_known || !is_narrow || s.flag("block_size") || is_per_axis && !s.is_constant(x) {
            return Ok(None);
        }
        let scales = s.known_floats(self.scale)?;
        let zero_points =
            self.zero_point.map_or(Ok(vec![0; scales.len()]), |it| s.known_ints(it))?;
        let zero_points: Vec<_> = zero_points.into_iter().map(|it| it as i32).collect();
        let axis = if is_per_axis { site::axis(self.axis, s.rank(x))? } else { 0 };
        let is_usable = scales.iter().all(|&scale| scale.is_normal() && scale > 0.0)
            && scales.len() == zero_points.len()
            && (!is_per_axis || s.rank(self.scale) == 1);
        Ok(is_usable.then_some(Type { dtype, quant: Some(Quant { scales, zero_points, axis }) }))
    }

    /// Its scale and zero point as floats that broadcast to `x`.
    fn spread(&self, s: &Site<'_>, x: TensorId) -> Result<(TensorId, TensorId), Refusal> {
        let zero_point = self.zero_point.map_or_else(|| s.scalar(0.0, DType::F32), Ok)?;
        Ok((spread(s, self.scale, x, self.axis)?, spread(s, zero_point, x, self.axis)?))
    }
}

/// An input that may be of four bits.
fn stored(s: &Site<'_>, index: usize) -> Built {
    match s.value(index)? {
        Value::Nibbles(widened) => Ok(widened),
        _ => s.moved(index),
    }
}

/// One value, or one for each index or block along `axis`, as floats that broadcast to `x`.
fn spread(s: &Site<'_>, values: TensorId, x: TensorId, axis: i64) -> Built {
    let (values, block) = (s.cast(values, DType::F32)?, size(s.int("block_size", 0))?);
    if s.elements(values) == 1 {
        return s.reshape(values, &[]);
    }
    let axis = site::axis(axis, s.rank(x))?;
    match (block, s.rank(values)) {
        (0, 1) => s.along(values, axis, s.rank(x)),
        (0, _) => Ok(values),
        _ => s.span(repeat(s, values, axis, block, true)?, axis, 0, s.shape(x)[axis]),
    }
}

/// The real values of input `index`, whose scale and zero point follow it.
fn dequantize(s: &Site<'_>, index: usize, axis: i64) -> Built {
    let (x, grid) = (stored(s, index)?, Grid::at(s, index + 1, axis)?);
    let Some(ty) = grid.as_type(s, x, s.dtype(x))? else {
        let (scale, zero_point) = grid.spread(s, x)?;
        return s.mul(s.sub(s.cast(s.unquantized(x)?, DType::F32)?, zero_point)?, scale);
    };
    let is_labelled = s.tensor(x).ty == ty;
    let labelled = if is_labelled { x } else { s.apply_as(Op::Reshape(s.shape(x)), &[x], ty)? };
    s.apply(Op::Convert(Ties::ToEven), &[labelled])
}

/// Quantises `x` with the scale at input `index`, and the zero point after it.
fn quantize(s: &Site<'_>, x: TensorId, index: usize) -> Built {
    let dtype = match (s.optional(index + 1)?, s.int("output_dtype", 0)) {
        (Some(zero_point), _) => s.dtype(zero_point),
        (None, 0) if index > 1 => s.dtype(s.moved(0)?),
        (None, 0) => DType::U8,
        (None, code) => element::of_port(code)?,
    };
    let grid = Grid::at(s, index, s.int("axis", 1))?;
    if let Some(ty) = grid.as_type(s, x, dtype)? {
        return s.apply_as(Op::Convert(Ties::ToEven), &[x], ty);
    }
    let (scale, zero_point) = grid.spread(s, x)?;
    to_steps(s, s.div(x, scale)?, zero_point, dtype)
}

fn to_steps(s: &Site<'_>, scaled: TensorId, zero_point: TensorId, dtype: DType) -> Built {
    let bits = 8 * dtype.size() as i32;
    let lowest = if dtype == DType::U8 { 0.0 } else { -(2f32.powi(bits - 1)) };
    ensure!(!dtype.is_float() && bits <= 16, "it cannot quantise to {dtype}");
    let steps = s.add(s.unary(UnaryOp::Round, scaled)?, zero_point)?;
    s.cast(s.clamp(steps, lowest, lowest + 2f32.powi(bits) - 1.0)?, dtype)
}

fn quantize_dynamically(s: &Site<'_>) -> Tensors {
    let x = s.input(0)?;
    let extreme = |op| s.reshape(s.reduce(op, x, 0..s.rank(x))?, &[]);
    let low = s.binary(BinaryOp::Min, extreme(ReduceOp::Min)?, 0.0)?;
    let range = s.sub(s.binary(BinaryOp::Max, extreme(ReduceOp::Max)?, 0.0)?, low)?;
    let scale = s.select(s.compare(Comparison::Equal, range, 0.0)?, 1.0, s.div(range, 255.0)?)?;
    let zero_point =
        s.unary(UnaryOp::Round, s.clamp(s.sub(0.0, s.div(low, scale)?)?, 0.0, 255.0)?)?;
    Ok(vec![
        to_steps(s, s.div(x, scale)?, zero_point, DType::U8)?,
        scale,
        s.cast(zero_point, DType::U8)?,
    ])
}

/// Applies `float` to two inputs less their zero points, which may vary along an axis of the second.
fn on_integers(s: &Site<'_>, axis: i64, float: Float) -> Built {
    let centred = |index: usize, axis: i64| {
        let x = s.cast(s.input(index)?, DType::F32)?;
        s.optional(index + 2)?.map_or(Ok(x), |zero_point| s.sub(x, spread(s, zero_point, x, axis)?))
    };
    s.cast(float(&s.with_inputs([Some(centred(0, -2)?), Some(centred(1, axis)?)]))?, DType::I32)
}

/// Applies `float` to `operands`, and quantises the result with the scale at input `scale`.
fn between(
    s: &Site<'_>,
    operands: impl IntoIterator<Item = TensorId>,
    scale: usize,
    float: Float,
) -> Built {
    quantize(s, float(&s.with_inputs(operands.into_iter().map(Some)))?, scale)
}

fn on_one(s: &Site<'_>, float: Float) -> Built {
    between(s, [dequantize(s, 0, 1)?], 3, float)
}

fn on_two(s: &Site<'_>, float: Float) -> Built {
    between(s, [dequantize(s, 0, 1)?, dequantize(s, 3, 1)?], 6, float)
}

fn on_pictures(s: &Site<'_>, float: Float) -> Built {
    ensure!(!s.flag("channels_last"), "its channels_last is not supported");
    on_one(s, float)
}

/// The real value of a bias, whose scale is the product of the two operands' scales.
fn bias(s: &Site<'_>, index: usize) -> Result<Option<TensorId>, Refusal> {
    let real =
        |bias| s.mul(s.cast(bias, DType::F32)?, s.flatten(s.mul(s.input(1)?, s.input(4)?)?)?);
    s.optional(index)?.map(real).transpose()
}

fn quantized_conv(s: &Site<'_>) -> Built {
    between(s, [dequantize(s, 0, 1)?, dequantize(s, 3, 0)?].into_iter().chain(bias(s, 8)?), 6, conv)
}

fn quantized_gemm(s: &Site<'_>) -> Built {
    let weights = dequantize(s, 3, if s.flag("transB") { 0 } else { 1 })?;
    let bias = bias(s, 6)?.map(|bias| s.mul(bias, s.float("alpha", 1.0))).transpose()?;
    let product = gemm(&s.with_inputs([Some(dequantize(s, 0, 1)?), Some(weights), bias]))?;
    if s.has_input(7) { quantize(s, product, 7) } else { Ok(product) }
}

fn quantized_concat(s: &Site<'_>) -> Built {
    let parts = (2..s.inputs.len()).step_by(3).map(|index| dequantize(s, index, 1));
    between(s, parts.collect::<Result<Vec<_>, _>>()?, 0, concat)
}
