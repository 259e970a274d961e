//! SVDF: each filter makes one feature of the input, and weighs that feature's latest values.

use pellet_runtime::{DType, Quantization};

use super::recurrent::{activate, dense};
use super::{Converted, Family, Site};
use crate::graph::op::{BinaryOp, Clamp, ReduceOp, Ties};
use crate::graph::{Op, TensorId, Type};
use crate::import::tflite::site::{Added, retyped};

pub const OPERATORS: Family = &[("SVDF", svdf)];

// Its inputs after the first.
const FEATURE_WEIGHTS: usize = 1;
const TIME_WEIGHTS: usize = 2;
const BIAS: usize = 3;
const HISTORY: usize = 4;

fn svdf(site: &mut Site<'_>) -> Converted {
    let result = match site.graph[site.input(0)?].dtype() {
        DType::F32 => floats(site)?,
        _ => integers(site)?,
    };
    site.give(&[result])
}

fn floats(site: &mut Site<'_>) -> Added {
    let (weights, over_time) = (site.weights(FEATURE_WEIGHTS, 0)?, site.weights(TIME_WEIGHTS, 0)?);
    let features = dense(site, site.input(0)?, weights, None)?;
    let history = remember(site, features)?;
    let sums = weigh(site, history, over_time)?;
    activate(site, 1, sums)
}

/// The reference leaves any activation to the output's range.
fn integers(site: &mut Site<'_>) -> Added {
    let (input, weights) = (site.input(0)?, site.input(FEATURE_WEIGHTS)?);
    let (ty, [filters, _]) =
        (site.graph[site.input(HISTORY)?].ty.clone(), site.dims(FEATURE_WEIGHTS)?);
    let widened = Type { dtype: ty.dtype, ..site.graph[input].ty.clone() };
    let input = site.graph.apply_as(Op::Cast(ty.dtype), &[input], widened)?;
    // An int32 bias has an int16 layer round as an int8 one does.
    let biases = site.graph.constant(&[filters], &vec![0; filters])?;
    let layer = Op::FullyConnected { clamp: Clamp::NONE };
    let features = site.graph.apply_as(layer, &[input, weights, biases], ty)?;
    let (history, over_time) = (remember(site, features)?, site.input(TIME_WEIGHTS)?);

    let output = site.stored_output()?.to_tensor(&site.graph.budget)?;
    let [kept, step] = [history, over_time].map(|id| site.graph[id].quantization());
    let (kept, to) = (kept?, output.quantization()?);
    let (history, over_time) = (site.cast(history, DType::I32)?, site.cast(over_time, DType::I32)?);
    let history = site.with(BinaryOp::Sub, history, kept.zero_point as f32)?;
    let sums = weigh(site, history, over_time)?;

    let ratio = f64::from(kept.scale) * f64::from(step?.scale) / f64::from(to.scale);
    let (above, below) = as_fraction(ratio);
    let typed = |dtype, scale, zero_point| Type {
        dtype,
        quant: Some(Quantization { scale, zero_point }.into()),
    };
    let sums = retyped(site.graph, sums, typed(DType::I32, above, 0))?;
    let ty = typed(output.dtype(), below, to.zero_point);
    site.graph.apply_as(Op::Convert(Ties::AwayFromZero), &[sums], ty)
}

/// Two scales whose quotient is `ratio` to more bits than one scale has.
fn as_fraction(ratio: f64) -> (f32, f32) {
    let fractions =
        (1..=u16::MAX).map(|below| ((ratio * f64::from(below)) as f32, f32::from(below)));
    let error = |&(above, below): &(f32, f32)| (f64::from(above) / f64::from(below) - ratio).abs();
    fractions.min_by(|a, b| error(a).total_cmp(&error(b))).unwrap_or_default()
}

/// Drops each filter's oldest value, and adds the newest.
fn remember(site: &mut Site<'_>, features: TensorId) -> Added {
    let ([batch, _], [filters, memory]) = (site.dims(0)?, site.dims(TIME_WEIGHTS)?);
    let history = site.graph.reshape(site.input(HISTORY)?, &[batch, filters, memory])?;
    let older = site.span(history, 2, 1, memory.saturating_sub(1))?;
    let newest = site.graph.reshape(features, &[batch, filters, 1])?;
    let history = site.graph.apply(Op::Concat { axis: 2 }, &[older, newest])?;
    site.update(HISTORY, history);
    Ok(history)
}

/// Each unit sums as many filters as the rank in the options.
fn weigh(site: &mut Site<'_>, history: TensorId, weights: TensorId) -> Added {
    let ([batch, _], [filters, memory]) = (site.dims(0)?, site.dims(TIME_WEIGHTS)?);
    let rank = site.size(0, 0)?.max(1);
    let products = site.binary(BinaryOp::Mul, history, weights)?;
    let products = site.graph.reshape(products, &[batch, filters / rank, rank * memory])?;
    let sums = site.graph.apply(Op::Reduce { op: ReduceOp::Sum, axes: vec![2] }, &[products])?;
    let sums = site.graph.reshape(sums, &[batch, filters / rank])?;
    site.optional(BIAS).map_or(Ok(sums), |bias| site.binary(BinaryOp::Add, sums, bias))
}
