//! Arithmetic, comparison, logic and casts.

use pellet_runtime::DType;

use super::{Built, Operator, Site, Tensors, any, many, one};
use crate::error::{Refusal, ensure};
use crate::graph::op::{BinaryOp, Comparison, UnaryOp};
use crate::import::onnx::element;

pub const OPERATORS: &[Operator] = &[
    one("Abs", |s| unary(s, UnaryOp::Abs)),
    one("Acos", |s| unary(s, UnaryOp::Acos)),
    one("Acosh", |s| unary(s, UnaryOp::Acosh)),
    one("Add", |s| binary(s, BinaryOp::Add)),
    one("And", |s| binary(s, BinaryOp::BitAnd)),
    one("Asin", |s| unary(s, UnaryOp::Asin)),
    one("Asinh", |s| unary(s, UnaryOp::Asinh)),
    one("Atan", |s| unary(s, UnaryOp::Atan)),
    one("Atanh", |s| unary(s, UnaryOp::Atanh)),
    one("BitShift", bit_shift),
    one("BitwiseAnd", |s| binary(s, BinaryOp::BitAnd)),
    one("BitwiseNot", |s| unary(s, UnaryOp::Not)),
    one("BitwiseOr", |s| binary(s, BinaryOp::BitOr)),
    one("BitwiseXor", |s| binary(s, BinaryOp::BitXor)),
    one("Cast", |s| s.cast(s.input(0)?, element::working(s.required("to")?.int)?)),
    one("CastLike", |s| s.cast(s.input(0)?, s.dtype(s.moved(1)?))),
    one("Ceil", |s| unary(s, UnaryOp::Ceil)),
    one("Clip", clip),
    one("Cos", |s| unary(s, UnaryOp::Cos)),
    one("Cosh", |s| unary(s, UnaryOp::Cosh)),
    one("Div", |s| binary(s, BinaryOp::Div)),
    many("Dropout", dropout).note("Not in training mode"),
    one("Equal", |s| compare(s, Comparison::Equal)),
    one("Erf", |s| unary(s, UnaryOp::Erf)),
    one("Exp", |s| unary(s, UnaryOp::Exp)),
    one("Floor", |s| unary(s, UnaryOp::Floor)),
    one("Greater", |s| compare(s, Comparison::Greater)),
    one("GreaterOrEqual", |s| compare(s, Comparison::GreaterEqual)),
    any("Identity", |s| Ok(vec![s.value(0)?])),
    one("IsInf", is_infinite),
    one("IsNaN", |s| s.compare(Comparison::NotEqual, s.input(0)?, s.input(0)?)),
    one("Less", |s| compare(s, Comparison::Less)),
    one("LessOrEqual", |s| compare(s, Comparison::LessEqual)),
    one("Log", |s| unary(s, UnaryOp::Log)),
    one("Max", |s| variadic(s, BinaryOp::Max)),
    one("Mean", |s| s.div(variadic(s, BinaryOp::Add)?, s.inputs.len() as f32)),
    one("Min", |s| variadic(s, BinaryOp::Min)),
    one("Mod", |s| binary(s, if s.flag("fmod") { BinaryOp::Rem } else { BinaryOp::FloorMod })),
    one("Mul", |s| binary(s, BinaryOp::Mul)),
    one("Neg", |s| unary(s, UnaryOp::Neg)),
    one("Not", |s| unary(s, UnaryOp::Not)),
    one("Or", |s| binary(s, BinaryOp::BitOr)),
    one("Pow", power),
    one("Reciprocal", |s| unary(s, UnaryOp::Reciprocal)),
    one("Round", |s| unary(s, UnaryOp::Round)),
    one("Sign", |s| unary(s, UnaryOp::Sign)),
    one("Sin", |s| unary(s, UnaryOp::Sin)),
    one("Sinh", |s| unary(s, UnaryOp::Sinh)),
    one("Sqrt", |s| unary(s, UnaryOp::Sqrt)),
    one("Sub", |s| binary(s, BinaryOp::Sub)),
    one("Sum", |s| variadic(s, BinaryOp::Add)),
    one("Tan", |s| unary(s, UnaryOp::Tan)),
    one("Where", |s| s.select(s.input(0)?, s.input(1)?, s.input(2)?)),
    one("Xor", |s| binary(s, BinaryOp::BitXor)),
];

pub fn unary(s: &Site<'_>, op: UnaryOp) -> Built {
    let x = s.input(0)?;
    match op {
        UnaryOp::Abs | UnaryOp::Neg | UnaryOp::Sign | UnaryOp::Not => s.unary(op, x),
        _ => s.as_float(x, |x| s.unary(op, x)),
    }
}

pub fn binary(s: &Site<'_>, op: BinaryOp) -> Built {
    check_broadcast(s)?;
    s.binary(op, s.input(0)?, s.input(1)?)
}

fn compare(s: &Site<'_>, op: Comparison) -> Built {
    check_broadcast(s)?;
    s.compare(op, s.input(0)?, s.input(1)?)
}

fn check_broadcast(s: &Site<'_>) -> Result<(), Refusal> {
    ensure!(
        s.attribute("axis").is_none(),
        "it broadcasts by axis; convert the model to opset 9 or later"
    );
    Ok(())
}

fn variadic(s: &Site<'_>, op: BinaryOp) -> Built {
    (1..s.inputs.len()).try_fold(s.input(0)?, |result, index| s.binary(op, result, s.input(index)?))
}

fn bit_shift(s: &Site<'_>) -> Built {
    match s.text("direction", "") {
        "LEFT" => binary(s, BinaryOp::ShiftLeft),
        "RIGHT" => binary(s, BinaryOp::ShiftRight),
        _ => Err(s.unsupported("direction")),
    }
}

/// The exponent may have another type than the base.
fn power(s: &Site<'_>) -> Built {
    check_broadcast(s)?;
    let (base, exponent) = (s.input(0)?, s.input(1)?);
    if !s.dtype(base).is_float() && !s.dtype(exponent).is_float() {
        return s.binary(BinaryOp::Pow, base, s.cast(exponent, s.dtype(base))?);
    }
    let exponent = s.cast(exponent, DType::F32)?;
    s.as_float(base, |base| match s.number(exponent).filter(|_| s.rank(exponent) <= s.rank(base)) {
        Some(1.0) => Ok(base),
        Some(2.0) => s.unary(UnaryOp::Square, base),
        Some(0.5) => s.unary(UnaryOp::Sqrt, base),
        _ => s.binary(BinaryOp::Pow, base, exponent),
    })
}

fn clip(s: &Site<'_>) -> Built {
    let (x, low, high) = (s.input(0)?, s.optional(1)?, s.optional(2)?);
    let number = |bound: Option<_>, name, default| {
        bound.map_or(Some(s.float(name, default)), |bound| s.number(bound))
    };
    match (number(low, "min", f32::NEG_INFINITY), number(high, "max", f32::INFINITY)) {
        (Some(min), Some(max)) if s.dtype(x) == DType::F32 && min <= max => s.clamp(x, min, max),
        (Some(_), Some(max)) if s.dtype(x) == DType::F32 => s.filled(&s.shape(x), max, DType::F32),
        _ => {
            let raised = low.map_or(Ok(x), |low| s.binary(BinaryOp::Max, x, low))?;
            high.map_or(Ok(raised), |high| s.binary(BinaryOp::Min, raised, high))
        }
    }
}

fn is_infinite(s: &Site<'_>) -> Built {
    let x = s.input(0)?;
    match (s.int("detect_negative", 1) != 0, s.int("detect_positive", 1) != 0) {
        (true, true) => s.compare(Comparison::Equal, s.unary(UnaryOp::Abs, x)?, f32::INFINITY),
        (true, false) => s.compare(Comparison::Equal, x, f32::NEG_INFINITY),
        (false, true) => s.compare(Comparison::Equal, x, f32::INFINITY),
        (false, false) => s.filled(&s.shape(x), 0.0, DType::Bool),
    }
}

fn dropout(s: &Site<'_>) -> Tensors {
    let is_training = s.int_input(2)?.is_some_and(|mode| mode != 0);
    let drops = is_training && s.float_input(1)? != Some(0.0);
    ensure!(!drops, "it drops at random; export the model for inference");
    let x = s.moved(0)?;
    let mask =
        s.has_outputs_from(1).then(|| s.filled(&s.shape(x), 1.0, DType::Bool)).transpose()?;
    Ok([x].into_iter().chain(mask).collect())
}
