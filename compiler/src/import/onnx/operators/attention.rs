//! Scaled dot-product attention, and rotary embedding.

use pellet_runtime::DType;

use super::activation::softmax;
use super::shapes::repeat;
use super::{Built, Operator, Site, Tensors, many, one};
use crate::error::{Refusal, ensure, refuse};
use crate::graph::TensorId;
use crate::graph::op::{Comparison, Cut, ReduceOp, UnaryOp};
use crate::import::onnx::site::size;

pub const OPERATORS: &[Operator] = &[
    many("Attention", attention).note("Without `nonpad_kv_seqlen` or a sliding window"),
    one("RotaryEmbedding", rotary_embedding),
];

/// `[batch, heads, sequence, depth]`, from that or from `[batch, sequence, heads * depth]`.
fn by_head(s: &Site<'_>, x: TensorId, attribute: &str) -> Built {
    if s.rank(x) == 4 {
        return Ok(x);
    }
    let (heads, [_, _, width]) = (s.count(attribute)?, s.dims(x)?);
    s.move_axis(s.regroup(x, 2..3, &[heads, width / heads])?, 2, 1)
}

/// Undoes [`by_head`] on a result, if it changed `like`.
fn laid_out_as(s: &Site<'_>, x: TensorId, like: TensorId) -> Built {
    let [_, heads, _, depth] = s.dims(x)?;
    if s.rank(like) == 4 { Ok(x) } else { s.regroup(s.move_axis(x, 1, 2)?, 2..4, &[heads * depth]) }
}

/// Gives the result, the keys and values with their past, and the scores at a chosen point.
fn attention(s: &Site<'_>) -> Tensors {
    ensure!(!s.has_input(6), "its nonpad_kv_seqlen is not supported; give a mask");
    let has_window = ["left_window_size", "right_window_size"].iter().any(|it| s.int(it, -1) >= 0);
    ensure!(!has_window, "a sliding window is not supported; give a mask");
    let queries = by_head(s, s.input(0)?, "q_num_heads")?;
    let with_past = |new: usize, past: usize| {
        let new = by_head(s, s.input(new)?, "kv_num_heads")?;
        s.concat(&s.optional(past)?.into_iter().chain([new]).collect::<Vec<_>>(), 2)
    };
    let (keys, values) = (with_past(1, 4)?, with_past(2, 5)?);
    let ([_, heads, _, depth], [_, key_heads, ..]) = (s.dims(queries)?, s.dims::<4>(keys)?);
    let shared = |x| match heads / key_heads.max(1) {
        1 => Ok(x),
        count => repeat(s, x, 1, count, true),
    };

    let scaled = s.mul(queries, s.float("scale", (depth as f32).sqrt().recip()))?;
    let products = s.matmul(scaled, s.move_axis(shared(keys)?, 3, 2)?)?;
    let capped = match s.float("softcap", 0.0) {
        0.0 => products,
        cap => s.mul(s.unary(UnaryOp::Tanh, s.div(products, cap)?)?, cap)?,
    };
    let penalties = penalties(s, s.dims(capped)?)?;
    let masked = penalties.map_or(Ok(capped), |penalties| s.add(capped, penalties))?;
    let mut weights = softmax(s, masked, false)?;
    if let Some(penalties) = penalties.filter(|_| s.has_input(3)) {
        weights = s.select(sees_no_key(s, penalties)?, 0.0, weights)?;
    }
    let result = laid_out_as(s, s.matmul(weights, shared(values)?)?, s.input(0)?)?;
    let point = size(s.int("qk_matmul_output_mode", 0))?;
    let Some(&scores) = [products, capped, masked, weights].get(point) else {
        refuse!("its qk_matmul_output_mode, {point}, is not supported");
    };
    Ok(vec![result, keys, values, scores])
}

/// What the mask and causality add to scores of this shape.
fn penalties(s: &Site<'_>, [.., queries, keys]: [usize; 4]) -> Result<Option<TensorId>, Refusal> {
    let unless = |allowed| s.select(allowed, 0.0, f32::NEG_INFINITY);
    let mut sum = None;
    if let Some(mask) = s.optional(3)? {
        let mask =
            if s.dtype(mask) == DType::Bool { unless(mask)? } else { s.cast(mask, DType::F32)? };
        let (last, given) = (s.rank(mask).saturating_sub(1), s.tensor(mask).channels());
        let missing = if given == 1 { 0 } else { keys.saturating_sub(given) };
        sum = Some(s.pad(mask, last, &[(0, missing)], f32::NEG_INFINITY)?);
    }
    if s.flag("is_causal") {
        let past = s.optional(4)?.map_or(Ok([0; 4]), |past| s.dims(past))?[2];
        let latest = s.add(s.iota(queries, 2, DType::I32)?, past as f32)?;
        let allowed = s.compare(Comparison::LessEqual, s.iota(keys, 1, DType::I32)?, latest)?;
        let future = unless(allowed)?;
        sum = Some(sum.map_or(Ok(future), |sum| s.add(sum, future))?);
    }
    Ok(sum)
}

/// Reduces flags and not the penalties, as OpenVINO's largest of only -inf can be finite.
fn sees_no_key(s: &Site<'_>, penalties: TensorId) -> Built {
    let seen = s.select(s.compare(Comparison::Equal, penalties, f32::NEG_INFINITY)?, 0.0, 1.0)?;
    let any = s.reduce(ReduceOp::Max, seen, s.rank(seen).checked_sub(1))?;
    s.compare(Comparison::Equal, any, 0.0)
}

fn rotary_embedding(s: &Site<'_>) -> Built {
    let x = by_head(s, s.input(0)?, "num_heads")?;
    let depth = s.tensor(x).channels();
    let turned =
        Some(size(s.int("rotary_embedding_dim", 0))?).filter(|&it| it > 0).unwrap_or(depth);
    ensure!(turned <= depth && turned % 2 == 0, "it cannot rotate {turned} of {depth} values");
    let half = turned / 2;
    let angles = |index: usize| {
        let table = s.input(index)?;
        let chosen = s.optional(3)?.map_or(Ok(table), |positions| s.gather(table, positions, 0))?;
        s.unsqueeze(s.span(chosen, 2, 0, half)?, 1)
    };
    let (cosines, sines, interleaved) = (angles(1)?, angles(2)?, s.flag("interleaved"));
    let (step, second) = if interleaved { (2, 1) } else { (1, half) };
    let [a, b] = [0, second].map(|start| s.cut(x, 3, Cut { start, step, count: half }));
    let (a, b) = (a?, b?);
    let pairs = [
        s.sub(s.mul(a, cosines)?, s.mul(b, sines)?)?,
        s.add(s.mul(a, sines)?, s.mul(b, cosines)?)?,
    ];
    let rotated = s.regroup(s.stack(&pairs, 3 + usize::from(interleaved))?, 3..5, &[turned])?;
    laid_out_as(s, s.concat(&[rotated, s.span(x, 3, turned, depth - turned)?], 3)?, s.input(0)?)
}
