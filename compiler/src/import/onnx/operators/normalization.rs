//! Normalisation over batches, channels, groups and layers.

use super::reduction::{norm, sum};
use super::{Built, Operator, Site, Tensors, many, one};
use crate::error::{Refusal, ensure, refuse};
use crate::graph::op::{BinaryOp, Clamp, Comparison, PoolKind, ReduceOp, Slide, UnaryOp};
use crate::graph::{Op, TensorId};
use crate::import::onnx::site::axes;

pub const OPERATORS: &[Operator] = &[
    one("BatchNormalization", batch).note("Not in training mode"),
    one("GroupNormalization", group),
    one("InstanceNormalization", instance),
    one("LRN", local_response),
    many("LayerNormalization", layer),
    one("LpNormalization", lp),
    one("MeanVarianceNormalization", mean_variance),
    one("RMSNormalization", root_mean_square),
    one("SimplifiedLayerNormalization", root_mean_square),
    many("com.microsoft.SkipLayerNormalization", |s| after_skip(s, true)),
    many("com.microsoft.SkipSimplifiedLayerNormalization", |s| after_skip(s, false)),
];

fn epsilon(s: &Site<'_>) -> f32 {
    s.float("epsilon", 1e-5)
}

/// One over the root of the mean square.
fn inverse_size(s: &Site<'_>, x: TensorId, axes: &[usize], epsilon: f32) -> Built {
    let mean_square =
        s.reduce(ReduceOp::Mean, s.unary(UnaryOp::Square, x)?, axes.iter().copied())?;
    s.unary(UnaryOp::Rsqrt, s.add(mean_square, epsilon)?)
}

/// Gives `x` with mean 0 and variance 1, its mean, and one over its standard deviation.
fn standardized(
    s: &Site<'_>,
    x: TensorId,
    axes: &[usize],
    epsilon: f32,
) -> Result<[TensorId; 3], Refusal> {
    let mean = s.reduce(ReduceOp::Mean, x, axes.iter().copied())?;
    let centred = s.sub(x, mean)?;
    let inverse = inverse_size(s, centred, axes, epsilon)?;
    Ok([s.mul(centred, inverse)?, mean, inverse])
}

fn axes_from(s: &Site<'_>, x: TensorId, first: usize) -> Vec<usize> {
    (first..s.rank(x)).collect()
}

/// `x * scale + bias`, with a scale and bias for each index of axis 1.
fn per_channel(s: &Site<'_>, x: TensorId, scale: TensorId, bias: TensorId) -> Built {
    s.add(s.mul(x, s.along(scale, 1, s.rank(x))?)?, s.along(bias, 1, s.rank(x))?)
}

fn batch(s: &Site<'_>) -> Built {
    ensure!(!s.flag("training_mode"), "it is in training mode; export the model for inference");
    ensure!(s.int("spatial", 1) != 0, "statistics for each position are not supported");
    let scale = s.div(s.input(1)?, s.unary(UnaryOp::Sqrt, s.add(s.input(4)?, epsilon(s))?)?)?;
    per_channel(s, s.input(0)?, scale, s.sub(s.input(2)?, s.mul(s.input(3)?, scale)?)?)
}

fn instance(s: &Site<'_>) -> Built {
    let x = s.input(0)?;
    let [standard, ..] = standardized(s, x, &axes_from(s, x, 2), epsilon(s))?;
    per_channel(s, standard, s.input(1)?, s.input(2)?)
}

/// Opset 18 has a scale and bias for each group, and later ones for each channel.
fn group(s: &Site<'_>) -> Built {
    let (x, scale, bias, groups) = (s.input(0)?, s.input(1)?, s.input(2)?, s.count("num_groups")?);
    let shape = s.shape_from(x, 2)?;
    let grouped = s.regroup(x, 1..2, &[groups, shape[1] / groups])?;
    let [standard, ..] = standardized(s, grouped, &axes_from(s, grouped, 2), epsilon(s))?;
    if s.elements(scale) == groups {
        return s.reshape(per_channel(s, standard, scale, bias)?, &shape);
    }
    per_channel(s, s.reshape(standard, &shape)?, scale, bias)
}

fn layer(s: &Site<'_>) -> Tensors {
    let x = s.input(0)?;
    let [standard, mean, inverse] =
        standardized(s, x, &axes_from(s, x, s.axis(x, -1)?), epsilon(s))?;
    Ok(vec![s.add_any(s.mul(standard, s.input(1)?)?, s.optional(2)?)?, mean, inverse])
}

fn root_mean_square(s: &Site<'_>) -> Built {
    let x = s.input(0)?;
    let inverse = inverse_size(s, x, &axes_from(s, x, s.axis(x, -1)?), epsilon(s))?;
    s.mul(s.mul(x, inverse)?, s.input(1)?)
}

/// Normalises the sum of an input, a residual and a bias, and gives that sum last.
fn after_skip(s: &Site<'_>, centres: bool) -> Tensors {
    let bias = s.optional(if centres { 4 } else { 3 })?;
    let sum = s.add(s.add_any(s.input(0)?, bias)?, s.input(1)?)?;
    let (last, epsilon) = ([s.axis(sum, -1)?], s.float("epsilon", 1e-12));
    let [standard, mean, inverse] = if centres {
        standardized(s, sum, &last, epsilon)?
    } else {
        let inverse = inverse_size(s, sum, &last, epsilon)?;
        [s.mul(sum, inverse)?, s.filled(&s.shape(inverse), 0.0, s.dtype(sum))?, inverse]
    };
    let offset = s.optional(3)?.filter(|_| centres);
    Ok(vec![s.add_any(s.mul(standard, s.input(2)?)?, offset)?, mean, inverse, sum])
}

fn lp(s: &Site<'_>) -> Built {
    let x = s.input(0)?;
    let axes = [s.axis(x, -1)?];
    let length = match s.int("p", 2) {
        1 => sum(s, s.unary(UnaryOp::Abs, x)?, &axes)?,
        2 => norm(s, x, &axes)?,
        other => refuse!("its p must be 1 or 2, not {other}"),
    };
    s.div(x, s.select(s.compare(Comparison::Equal, length, 0.0)?, 1.0, length)?)
}

fn mean_variance(s: &Site<'_>) -> Built {
    let x = s.input(0)?;
    let axes = axes(s.ints("axes").unwrap_or(&[0, 2, 3]), s.rank(x))?;
    let mean = |x| s.reduce(ReduceOp::Mean, x, axes.iter().copied());
    let centred = s.sub(x, mean(x)?)?;
    let deviation = s.unary(UnaryOp::Sqrt, mean(s.unary(UnaryOp::Square, centred)?)?)?;
    s.div(centred, s.add(deviation, s.float("epsilon", 1e-9))?)
}

/// The mean over neighbouring channels is a pooling, with each pixel as a picture of its own.
fn local_response(s: &Site<'_>) -> Built {
    let (x, taps) = (s.input(0)?, s.count("size")?);
    let means = s.on_last_axis(s.unary(UnaryOp::Square, x)?, 1, |squares| {
        let (shape, channels) = (s.shape(squares), s.tensor(squares).channels());
        let lines = s.reshape(squares, &[s.elements(squares) / channels.max(1), channels, 1])?;
        let (kind, slides) = (PoolKind::Average, vec![Slide::UNIT]);
        let pool = Op::Pool { kind, taps: vec![taps], slides, clamp: Clamp::NONE };
        s.reshape(s.apply(pool, &[s.pad(lines, 1, &[((taps - 1) / 2, taps / 2)], 0.0)?])?, &shape)
    })?;
    let base = s.add(s.mul(means, s.float("alpha", 1e-4))?, s.float("bias", 1.0))?;
    s.mul(x, s.binary(BinaryOp::Pow, base, -s.float("beta", 0.75))?)
}
