//! Reductions, normalisations and choosing the largest.

use pellet_runtime::{DType, Quantization};

use super::{Converted, Family, Site};
use crate::error::{Refusal, ensure};
use crate::graph::op::{BinaryOp, Clamp, PoolKind, ReduceOp, Slide, Ties, UnaryOp};
use crate::graph::{Op, TensorId, Type};
use crate::import::tflite::site::{axis_of, retyped};

pub const OPERATORS: Family = &[
    ("ARG_MAX", |site| arg_extreme(site, true)),
    ("ARG_MIN", |site| arg_extreme(site, false)),
    ("CUMSUM", cum_sum),
    ("L2_NORMALIZATION", l2_normalization),
    ("LOCAL_RESPONSE_NORMALIZATION", local_response_normalization),
    ("LOG_SOFTMAX", |site| softmax(site, 1.0, true)),
    ("MEAN", |site| reduce(site, ReduceOp::Mean)),
    ("REDUCE_ALL", |site| reduce(site, ReduceOp::Min)),
    ("REDUCE_ANY", |site| reduce(site, ReduceOp::Max)),
    ("REDUCE_MAX", |site| reduce(site, ReduceOp::Max)),
    ("REDUCE_MIN", |site| reduce(site, ReduceOp::Min)),
    ("REDUCE_PROD", |site| reduce(site, ReduceOp::Product)),
    ("SOFTMAX", |site| softmax(site, site.options.scalar(0, 0.0)?, false)),
    ("SUM", |site| reduce(site, ReduceOp::Sum)),
    ("TOPK_V2", top_k),
];

fn softmax(site: &mut Site<'_>, beta: f32, logarithm: bool) -> Converted {
    site.finish(Op::Softmax { beta, logarithm }, &[site.input(0)?])
}

fn without(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect()
}

fn reduce(site: &mut Site<'_>, op: ReduceOp) -> Converted {
    let shape = site.shape(0)?;
    let given = if shape.is_empty() { Vec::new() } else { site.integers(1)? };
    let axes = given.into_iter().map(|axis| axis_of(axis, shape.len()));
    let mut axes = axes.collect::<Result<Vec<_>, _>>()?;
    axes.sort_unstable();
    axes.dedup();
    let kept = without(&shape, &axes);
    let result = site.compute(Op::Reduce { op, axes }, &[site.input(0)?])?;
    if site.options.flag(0)? { Ok(vec![result]) } else { site.give_reshaped(result, &kept) }
}

fn arg_extreme(site: &mut Site<'_>, largest: bool) -> Converted {
    let shape = site.shape(0)?;
    let axis = axis_of(site.integer(1)?, shape.len())?;
    let op = Op::ArgExtreme { axis, largest, last_of_ties: false };
    let indexes = site.graph.apply(op, &[site.input(0)?])?;
    let indexes = site.graph.reshape(indexes, &without(&shape, &[axis]))?;
    site.give_cast(indexes)
}

fn top_k(site: &mut Site<'_>) -> Converted {
    let op = Op::TopK { k: site.integer(1)?.try_into().unwrap_or(usize::MAX), largest: true };
    let results = site.graph.apply_all(op, &[site.input(0)?], None)?;
    site.give(&results)
}

fn cum_sum(site: &mut Site<'_>) -> Converted {
    let axis = axis_of(site.integer(1)?, site.shape(0)?.len())?;
    let op = Op::CumSum { axis, exclusive: site.options.flag(0)?, reverse: site.options.flag(1)? };
    quantized_sum(site, &[site.input(0)?], |site, terms| site.graph.apply(op, terms))
}

pub type Summands<'a> = &'a [TensorId];

/// Gives what `sum` makes of some inputs, which it gets as int32 if they are quantised.
///
/// The reference gives them 19 fraction bits, and starts each sum from a stored 0, not a real one.
pub fn quantized_sum(
    site: &mut Site<'_>,
    inputs: Summands<'_>,
    sum: impl FnOnce(&mut Site<'_>, Summands<'_>) -> Result<TensorId, Refusal>,
) -> Converted {
    const ONE: f32 = (1 << 19) as f32;
    let first = site.graph[inputs[0]].clone();
    if first.ty.quant.is_none() || first.dtype().size() > 2 {
        let result = sum(site, inputs)?;
        return site.give(&[result]);
    }
    let Quantization { scale, zero_point } = first.quantization()?;
    let mut terms = Vec::new();
    for &input in inputs {
        let term = &site.graph[input];
        ensure!(
            term.ty == first.ty && term.dtype() == DType::I8,
            "{term} must be int8, as {first}"
        );
        let wide = site.cast(input, DType::I32)?;
        terms.push(site.with(BinaryOp::Sub, wide, zero_point as f32)?);
    }
    let total = sum(site, &terms)?;
    let total = site.with(BinaryOp::Sub, total, zero_point as f32)?;
    let total = site.with(BinaryOp::Mul, total, ONE)?;
    let quant = Some(Quantization { scale: scale / ONE, zero_point: 0 }.into());
    let total = retyped(site.graph, total, Type { dtype: DType::I32, quant })?;
    Ok(vec![site.graph.apply_as(Op::Convert(Ties::AwayFromZero), &[total], site.output_type()?)?])
}

fn l2_normalization(site: &mut Site<'_>) -> Converted {
    let x = site.input(0)?;
    if site.graph[x].ty.quant.is_some() {
        return site.finish(Op::L2Normalize, &[x]);
    }
    let axes = vec![axis_of(-1, site.graph[x].rank())?];
    let squares = site.unary(UnaryOp::Square, x)?;
    let sums = site.graph.apply(Op::Reduce { op: ReduceOp::Sum, axes }, &[squares])?;
    let lengths = site.unary(UnaryOp::Sqrt, sums)?;
    let lengths = site.clamp(Clamp { min: 1e-6, ..Clamp::NONE }, lengths)?;
    site.finish(Op::Binary { op: BinaryOp::Div, clamp: site.activation(0)? }, &[x, lengths])
}

/// `x * (bias + alpha * sum) ^ -beta`, with the sum of the squares of the nearby channels.
fn local_response_normalization(site: &mut Site<'_>) -> Converted {
    let (x, shape @ [pictures, height, width, channels]) = (site.input(0)?, site.dims(0)?);
    let radius = site.size(0, 0)?.min(channels);
    let [bias, alpha, beta] = [1, 2, 3].map(|slot| site.options.scalar(slot, 0f32));
    let squares = site.unary(UnaryOp::Square, x)?;
    let lines = site.graph.reshape(squares, &[pictures * height, width, channels, 1])?;
    let padded = site.pad(lines, vec![(0, 0), (0, 0), (radius, radius), (0, 0)])?;
    let (count, slides) = (2 * radius + 1, vec![Slide::UNIT; 2]);
    let op = Op::Pool { kind: PoolKind::Average, taps: vec![1, count], slides, clamp: Clamp::NONE };
    let means = site.graph.apply(op, &[padded])?;
    let mut factors = site.graph.reshape(means, &shape)?;
    let steps =
        [(BinaryOp::Mul, alpha? * count as f32), (BinaryOp::Add, bias?), (BinaryOp::Pow, -beta?)];
    for (op, value) in steps {
        factors = site.with(op, factors, value)?;
    }
    site.finish(Op::Binary { op: BinaryOp::Mul, clamp: Clamp::NONE }, &[x, factors])
}
