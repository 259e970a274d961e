//! Classification losses, which serve as scores at inference.

use pellet_runtime::DType;

use super::activation::softmax;
use super::{Built, Operator, Site, Tensors, many, one};
use crate::graph::TensorId;
use crate::graph::op::{Comparison, ReduceOp, UnaryOp};

pub const OPERATORS: &[Operator] = &[
    one("NegativeLogLikelihoodLoss", |s| negative_likelihood(s, s.input(0)?)),
    many("SoftmaxCrossEntropyLoss", cross_entropy),
];

fn cross_entropy(s: &Site<'_>) -> Tensors {
    let logarithms = s.on_last_axis(s.input(0)?, 1, |x| softmax(s, x, true))?;
    Ok(vec![negative_likelihood(s, logarithms)?, logarithms])
}

fn negative_likelihood(s: &Site<'_>, logarithms: TensorId) -> Built {
    let mut labels = s.cast(s.input(1)?, DType::I64)?;
    let mut counts = s.filled(&s.shape(labels), 1.0, DType::Bool)?;
    if let Some(ignored) = s.attribute("ignore_index") {
        counts = s.compare(Comparison::NotEqual, labels, s.constant(&[], &[ignored.int])?)?;
        labels = s.select(counts, labels, 0.0)?;
    }
    let weights = match s.optional(2)? {
        Some(by_class) => s.select(counts, s.gather(by_class, labels, 0)?, 0.0)?,
        None => s.cast(counts, DType::F32)?,
    };
    let chosen = s.squeeze(s.gather_elements(logarithms, s.unsqueeze(labels, 1)?, 1)?, 1)?;
    let losses = s.mul(s.select(counts, s.unary(UnaryOp::Neg, chosen)?, 0.0)?, weights)?;
    let total = |x| s.reshape(s.reduce(ReduceOp::Sum, x, 0..s.rank(x))?, &[]);
    match s.text("reduction", "mean") {
        "none" => Ok(losses),
        "sum" => total(losses),
        "mean" => s.div(total(losses)?, total(weights)?),
        _ => Err(s.unsupported("reduction")),
    }
}
