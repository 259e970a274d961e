//! Arithmetic, activations, comparison, logic and conversion.

use pellet_runtime::DType;

use super::reduce::{Summands, quantized_sum};
use super::{Converted, Family, Site};
use crate::error::ensure;
use crate::graph::op::{BinaryOp, Clamp, Comparison, Ties, UnaryOp};
use crate::graph::{Op, Type};
use crate::import::tflite::site::retyped;

pub const OPERATORS: Family = &[
    ("ADD", |site| binary(site, BinaryOp::Add, site.activation(0)?)),
    ("SUB", |site| binary(site, BinaryOp::Sub, site.activation(0)?)),
    ("MUL", |site| binary(site, BinaryOp::Mul, site.activation(0)?)),
    ("DIV", |site| binary(site, BinaryOp::Div, site.activation(0)?)),
    ("ATAN2", |site| binary(site, BinaryOp::Atan2, Clamp::NONE)),
    ("BITWISE_XOR", |site| binary(site, BinaryOp::BitXor, Clamp::NONE)),
    ("FLOOR_DIV", |site| binary(site, BinaryOp::FloorDiv, Clamp::NONE)),
    ("FLOOR_MOD", |site| binary(site, BinaryOp::FloorMod, Clamp::NONE)),
    ("LOGICAL_AND", |site| binary(site, BinaryOp::BitAnd, Clamp::NONE)),
    ("LOGICAL_OR", |site| binary(site, BinaryOp::BitOr, Clamp::NONE)),
    ("POW", |site| binary(site, BinaryOp::Pow, Clamp::NONE)),
    ("RIGHT_SHIFT", |site| binary(site, BinaryOp::ShiftRight, Clamp::NONE)),
    ("SQUARED_DIFFERENCE", |site| binary(site, BinaryOp::SquaredDifference, Clamp::NONE)),
    ("MAXIMUM", |site| extreme(site, BinaryOp::Max)),
    ("MINIMUM", |site| extreme(site, BinaryOp::Min)),
    ("ADD_N", add_n),
    ("PRELU", prelu),
    ("ABS", |site| unary(site, UnaryOp::Abs)),
    ("CEIL", |site| unary(site, UnaryOp::Ceil)),
    ("COS", |site| unary(site, UnaryOp::Cos)),
    ("ELU", |site| unary(site, UnaryOp::Elu { alpha: 1.0, scale: 1.0 })),
    ("EXP", |site| unary(site, UnaryOp::Exp)),
    ("FLOOR", |site| unary(site, UnaryOp::Floor)),
    ("GELU", |site| {
        unary(site, if site.options.flag(0)? { UnaryOp::GeluTanh } else { UnaryOp::Gelu })
    }),
    ("HARD_SWISH", |site| unary(site, UnaryOp::HardSwish)),
    ("LEAKY_RELU", |site| unary(site, UnaryOp::LeakyRelu { slope: site.options.scalar(0, 0.0)? })),
    ("LOG", |site| unary(site, UnaryOp::Log)),
    ("LOGICAL_NOT", |site| unary(site, UnaryOp::Not)),
    ("LOGISTIC", |site| unary(site, UnaryOp::Sigmoid)),
    ("NEG", |site| unary(site, UnaryOp::Neg)),
    ("ROUND", |site| unary(site, UnaryOp::Round)),
    ("RSQRT", |site| unary(site, UnaryOp::Rsqrt)),
    ("SIGN", |site| unary(site, UnaryOp::Sign)),
    ("SIN", |site| unary(site, UnaryOp::Sin)),
    ("SQRT", |site| unary(site, UnaryOp::Sqrt)),
    ("SQUARE", |site| unary(site, UnaryOp::Square)),
    ("TANH", |site| unary(site, UnaryOp::Tanh)),
    ("RELU", |site| clamp(site, Clamp::RELU)),
    ("RELU6", |site| clamp(site, Clamp::RELU6)),
    ("RELU_0_TO_1", |site| clamp(site, Clamp { min: 0.0, max: 1.0 })),
    ("RELU_N1_TO_1", |site| clamp(site, Clamp { min: -1.0, max: 1.0 })),
    ("EQUAL", |site| compare(site, Comparison::Equal)),
    ("GREATER", |site| compare(site, Comparison::Greater)),
    ("GREATER_EQUAL", |site| compare(site, Comparison::GreaterEqual)),
    ("LESS", |site| compare(site, Comparison::Less)),
    ("LESS_EQUAL", |site| compare(site, Comparison::LessEqual)),
    ("NOT_EQUAL", |site| compare(site, Comparison::NotEqual)),
    ("SELECT", select_rows),
    ("SELECT_V2", |site| site.moved(Op::Select, &site.all_inputs()?)),
    ("CAST", |site| site.give_cast(site.input(0)?)),
    ("DENSIFY", |site| site.give(&[site.input(0)?])),
    ("DEQUANTIZE", dequantize),
    ("QUANTIZE", quantize),
];

fn binary(site: &mut Site<'_>, op: BinaryOp, clamp: Clamp) -> Converted {
    site.finish(Op::Binary { op, clamp }, &[site.input(0)?, site.input(1)?])
}

fn unary(site: &mut Site<'_>, op: UnaryOp) -> Converted {
    site.finish(Op::Unary(op), &[site.input(0)?])
}

fn clamp(site: &mut Site<'_>, clamp: Clamp) -> Converted {
    site.finish(Op::Clamp(clamp), &[site.input(0)?])
}

fn compare(site: &mut Site<'_>, comparison: Comparison) -> Converted {
    site.moved(Op::Compare(comparison), &[site.input(0)?, site.input(1)?])
}

/// The reference compares the stored values, whatever their scales.
fn extreme(site: &mut Site<'_>, op: BinaryOp) -> Converted {
    let (ty, mut inputs) = (site.output_type()?, site.all_inputs()?);
    for input in &mut inputs {
        *input = retyped(site.graph, *input, ty.clone())?;
    }
    site.finish(Op::Binary { op, clamp: Clamp::NONE }, &inputs)
}

fn add_n(site: &mut Site<'_>) -> Converted {
    let add_up = |site: &mut Site<'_>, terms: Summands<'_>| {
        terms[1..].iter().try_fold(terms[0], |sum, &term| site.binary(BinaryOp::Add, sum, term))
    };
    quantized_sum(site, &site.all_inputs()?, add_up)
}

/// int16 values have int8 slopes.
fn prelu(site: &mut Site<'_>) -> Converted {
    let (input, mut slopes) = (site.input(0)?, site.weights(1, 0)?);
    if [input, slopes].map(|id| site.graph[id].dtype()) == [DType::I16, DType::I8] {
        let ty = Type { dtype: DType::I16, ..site.graph[slopes].ty.clone() };
        slopes = site.graph.apply_as(Op::Cast(DType::I16), &[slopes], ty)?;
    }
    site.finish(Op::Binary { op: BinaryOp::Prelu, clamp: Clamp::NONE }, &[input, slopes])
}

/// A condition with one axis chooses along the first.
fn select_rows(site: &mut Site<'_>) -> Converted {
    let (mut shape, rank) = (site.shape(0)?, site.shape(1)?.len());
    if shape.len() == 1 && rank > 1 {
        shape.resize(rank, 1);
    }
    let condition = site.graph.reshape(site.input(0)?, &shape)?;
    site.moved(Op::Select, &[condition, site.input(1)?, site.input(2)?])
}

fn dequantize(site: &mut Site<'_>) -> Converted {
    let floats = site.floats(0)?;
    site.give(&[floats])
}

fn quantize(site: &mut Site<'_>) -> Converted {
    let (input, ty) = (site.input(0)?, site.output_type()?);
    ensure!(ty.quant.is_some(), "its output has no scale");
    Ok(vec![site.graph.apply_as(Op::Convert(Ties::AwayFromZero), &[input], ty)?])
}
