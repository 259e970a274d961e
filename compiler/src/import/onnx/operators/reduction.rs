//! Reductions, running sums, and choosing the best of many.

use pellet_runtime::DType;

use super::shapes::{chosen_axes, without_axes};
use super::{Built, Operator, Site, Tensors, many, one};
use crate::graph::op::{Comparison, ReduceOp, UnaryOp};
use crate::graph::{Op, TensorId};
use crate::import::onnx::site::{axis, size};

pub const OPERATORS: &[Operator] = &[
    one("ArgMax", |s| arg_extreme(s, true)),
    one("ArgMin", |s| arg_extreme(s, false)),
    one("CumSum", cumulative_sum),
    one("NonMaxSuppression", suppression)
        .note("Has a row for every box that it could keep; the unused ones come last, and hold -1"),
    one("ReduceL1", |s| reduce(s, |x, axes| sum(s, s.unary(UnaryOp::Abs, x)?, axes))),
    one("ReduceL2", |s| reduce(s, |x, axes| s.as_float(x, |x| norm(s, x, axes)))),
    one("ReduceLogSum", |s| reduce(s, |x, axes| s.as_float(x, |x| log_sum(s, x, axes)))),
    one("ReduceLogSumExp", |s| reduce(s, |x, axes| s.as_float(x, |x| log_sum_exp(s, x, axes)))),
    one("ReduceMax", |s| plain(s, ReduceOp::Max)),
    one("ReduceMean", |s| plain(s, ReduceOp::Mean)),
    one("ReduceMin", |s| plain(s, ReduceOp::Min)),
    one("ReduceProd", |s| plain(s, ReduceOp::Product)),
    one("ReduceSum", |s| plain(s, ReduceOp::Sum)),
    one("ReduceSumSquare", |s| reduce(s, |x, axes| sum(s, s.unary(UnaryOp::Square, x)?, axes))),
    many("TopK", top_k),
];

/// Finds the axes, and drops them afterwards unless they are to be kept.
fn reduce(s: &Site<'_>, step: impl FnOnce(TensorId, &[usize]) -> Built) -> Built {
    let x = s.input(0)?;
    let axes = match s.list("axes", 1)?.filter(|given| !given.is_empty()) {
        None if s.flag("noop_with_empty_axes") => Vec::new(),
        given => chosen_axes(s, x, given.as_deref())?,
    };
    keep_or_drop(s, step(x, &axes)?, &axes)
}

fn keep_or_drop(s: &Site<'_>, x: TensorId, axes: &[usize]) -> Built {
    if s.int("keepdims", 1) != 0 { Ok(x) } else { without_axes(s, x, axes) }
}

fn plain(s: &Site<'_>, op: ReduceOp) -> Built {
    reduce(s, |x, axes| s.reduce(op, x, axes.iter().copied()))
}

pub fn sum(s: &Site<'_>, x: TensorId, axes: &[usize]) -> Built {
    s.reduce(ReduceOp::Sum, x, axes.iter().copied())
}

pub fn norm(s: &Site<'_>, x: TensorId, axes: &[usize]) -> Built {
    s.unary(UnaryOp::Sqrt, sum(s, s.unary(UnaryOp::Square, x)?, axes)?)
}

fn log_sum(s: &Site<'_>, x: TensorId, axes: &[usize]) -> Built {
    s.unary(UnaryOp::Log, sum(s, x, axes)?)
}

/// Shifted by the largest value, if that is finite, so that no exponential overflows.
fn log_sum_exp(s: &Site<'_>, x: TensorId, axes: &[usize]) -> Built {
    let largest = s.reduce(ReduceOp::Max, x, axes.iter().copied())?;
    let is_finite = s.compare(Comparison::Less, s.unary(UnaryOp::Abs, largest)?, f32::INFINITY)?;
    let shift = s.select(is_finite, largest, 0.0)?;
    s.add(log_sum(s, s.unary(UnaryOp::Exp, s.sub(x, shift)?)?, axes)?, shift)
}

fn arg_extreme(s: &Site<'_>, largest: bool) -> Built {
    let x = s.input(0)?;
    let (axis, last_of_ties) = (s.axis(x, 0)?, s.flag("select_last_index"));
    let index = s.apply(Op::ArgExtreme { axis, largest, last_of_ties }, &[x])?;
    keep_or_drop(s, s.cast(index, DType::I64)?, &[axis])
}

fn cumulative_sum(s: &Site<'_>) -> Built {
    let x = s.input(0)?;
    let axis = axis(s.int_input(1)?.unwrap_or(0), s.rank(x))?;
    s.apply(Op::CumSum { axis, exclusive: s.flag("exclusive"), reverse: s.flag("reverse") }, &[x])
}

fn top_k(s: &Site<'_>) -> Tensors {
    let x = s.input(0)?;
    let (axis, k) = (s.axis(x, -1)?, size(s.int_input(1)?.unwrap_or(s.int("k", -1)))?);
    let (last, largest) = (s.rank(x) - 1, s.int("largest", 1) != 0);
    let found = s.apply_all(Op::TopK { k, largest }, &[s.move_axis(x, axis, last)?])?;
    [found[0], s.cast(found[1], DType::I64)?]
        .map(|it| s.move_axis(it, last, axis))
        .into_iter()
        .collect()
}

fn suppression(s: &Site<'_>) -> Built {
    let mut boxes = s.input(0)?;
    if s.flag("center_point_box") {
        let (centres, halves) = (s.span(boxes, 2, 0, 2)?, s.mul(s.span(boxes, 2, 2, 2)?, 0.5)?);
        boxes = s.concat(&[s.sub(centres, halves)?, s.add(centres, halves)?], 2)?;
    }
    let op = Op::NonMaxSuppression {
        most_per_class: s.int_input(2)?.unwrap_or(0).clamp(0, i32::MAX.into()) as usize,
        iou_threshold: s.float_input(3)?.unwrap_or(0.0),
        score_threshold: s.float_input(4)?.unwrap_or(f32::NEG_INFINITY),
    };
    s.cast(s.apply(op, &[boxes, s.input(1)?])?, DType::I64)
}
