//! Activations, and the softmax family.

use pellet_runtime::DType;

use super::elementwise::unary;
use super::{Built, Operator, Site, one};
use crate::error::refuse;
use crate::graph::op::{BinaryOp, Comparison, UnaryOp};
use crate::graph::{Op, TensorId};

pub const OPERATORS: &[Operator] = &[
    one("Celu", celu),
    one("Elu", |s| with_attributes(s, "Elu")),
    one("Gelu", gelu),
    one("HardSigmoid", |s| with_attributes(s, "HardSigmoid")),
    one("HardSwish", |s| unary(s, UnaryOp::HardSwish)),
    one("Hardmax", |s| over_axis(s, s.opset(), hardmax)),
    one("LeakyRelu", |s| with_attributes(s, "LeakyRelu")),
    one("LogSoftmax", |s| over_axis(s, s.opset(), |s, x| softmax(s, x, true))),
    one("Mish", |s| unary(s, UnaryOp::Mish)),
    one("PRelu", prelu),
    one("Relu", |s| with_attributes(s, "Relu")),
    one("Selu", selu),
    one("Shrink", shrink),
    one("Sigmoid", |s| unary(s, UnaryOp::Sigmoid)),
    one("Softmax", |s| over_axis(s, s.opset(), |s, x| softmax(s, x, false))),
    one("Softplus", |s| unary(s, UnaryOp::Softplus)),
    one("Softsign", |s| unary(s, UnaryOp::Softsign)),
    one("Swish", |s| swish(s, s.float("alpha", 1.0))),
    one("Tanh", |s| unary(s, UnaryOp::Tanh)),
    one("ThresholdedRelu", |s| with_attributes(s, "ThresholdedRelu")),
    one("com.microsoft.BiasGelu", |s| after_bias(s, UnaryOp::Gelu)),
    one("com.microsoft.FastGelu", |s| after_bias(s, UnaryOp::GeluTanh)),
    one("com.microsoft.Gelu", |s| unary(s, UnaryOp::Gelu)),
    one("com.microsoft.QuickGelu", |s| swish(s, s.float("alpha", 1.702))),
];

/// An activation as recurrent layers name it.
#[derive(Clone, Copy)]
pub struct Activation<'a> {
    pub name: &'a str,
    pub alpha: Option<f32>,
    pub beta: Option<f32>,
}

impl Activation<'_> {
    /// How many of alpha and beta it takes.
    pub fn parameters(name: &str) -> usize {
        match name.to_ascii_lowercase().as_str() {
            "affine" | "hardsigmoid" | "scaledtanh" => 2,
            "elu" | "leakyrelu" | "thresholdedrelu" => 1,
            _ => 0,
        }
    }

    pub fn apply(self, s: &Site<'_>, x: TensorId) -> Built {
        let (alpha, beta) = (|or| self.alpha.unwrap_or(or), |or| self.beta.unwrap_or(or));
        let op = match self.name.to_ascii_lowercase().as_str() {
            "affine" => return s.add(s.mul(x, alpha(1.0))?, beta(0.0)),
            "elu" => UnaryOp::Elu { alpha: alpha(1.0), scale: 1.0 },
            "hardsigmoid" => UnaryOp::HardSigmoid { slope: alpha(0.2), offset: beta(0.5) },
            "leakyrelu" => UnaryOp::LeakyRelu { slope: alpha(0.01) },
            "relu" if s.dtype(x).is_float() => return s.clamp(x, 0.0, f32::INFINITY),
            "relu" => return s.binary(BinaryOp::Max, x, 0.0),
            "scaledtanh" => {
                return s.mul(s.unary(UnaryOp::Tanh, s.mul(x, beta(1.0))?)?, alpha(1.0));
            }
            "sigmoid" => UnaryOp::Sigmoid,
            "softplus" => UnaryOp::Softplus,
            "softsign" => UnaryOp::Softsign,
            "tanh" => UnaryOp::Tanh,
            "thresholdedrelu" => {
                return s.select(s.compare(Comparison::Greater, x, alpha(1.0))?, x, 0.0);
            }
            _ => refuse!("its activation '{}' is not supported", self.name.escape_debug()),
        };
        s.unary(op, x)
    }
}

pub fn with_attributes(s: &Site<'_>, name: &str) -> Built {
    let [alpha, beta] = ["alpha", "beta"].map(|name| s.attribute(name).map(|it| it.float));
    Activation { name, alpha, beta }.apply(s, s.input(0)?)
}

/// Before opset 7, a list of slopes has one for each channel.
fn prelu(s: &Site<'_>) -> Built {
    let (x, slopes) = (s.input(0)?, s.input(1)?);
    let is_by_channel = s.opset() < 7 && s.rank(slopes) == 1;
    s.binary(
        BinaryOp::Prelu,
        x,
        if is_by_channel { s.along(slopes, 1, s.rank(x))? } else { slopes },
    )
}

fn celu(s: &Site<'_>) -> Built {
    let alpha = s.float("alpha", 1.0);
    s.unary(UnaryOp::Elu { alpha: 1.0, scale: alpha }, s.div(s.input(0)?, alpha)?)
}

fn selu(s: &Site<'_>) -> Built {
    unary(
        s,
        UnaryOp::Elu { alpha: s.float("alpha", 1.673_263_2), scale: s.float("gamma", 1.050_701) },
    )
}

fn gelu(s: &Site<'_>) -> Built {
    match s.text("approximate", "none") {
        "none" => unary(s, UnaryOp::Gelu),
        "tanh" => unary(s, UnaryOp::GeluTanh),
        _ => Err(s.unsupported("approximate")),
    }
}

fn after_bias(s: &Site<'_>, op: UnaryOp) -> Built {
    s.unary(op, s.add_any(s.input(0)?, s.optional(1)?)?)
}

fn swish(s: &Site<'_>, alpha: f32) -> Built {
    let x = s.input(0)?;
    s.mul(x, s.unary(UnaryOp::Sigmoid, s.mul(x, alpha)?)?)
}

fn shrink(s: &Site<'_>) -> Built {
    let (bias, limit) = (s.float("bias", 0.0), s.float("lambd", 0.5));
    s.as_float(s.input(0)?, |x| {
        let above = s.select(s.compare(Comparison::Greater, x, limit)?, s.sub(x, bias)?, 0.0)?;
        s.select(s.compare(Comparison::Less, x, -limit)?, s.add(x, bias)?, above)
    })
}

/// Applies a function of the last axis. Before opset 13, it spans every axis from `axis` on.
pub fn over_axis(s: &Site<'_>, opset: i64, function: fn(&Site<'_>, TensorId) -> Built) -> Built {
    let x = s.input(0)?;
    if opset >= 13 {
        return s.on_last_axis(x, s.axis(x, -1)?, |x| function(s, x));
    }
    let (shape, axis) = (s.shape(x), s.axis(x, 1)?);
    let merged = s.regroup(x, axis..shape.len(), &[shape[axis..].iter().product()])?;
    s.reshape(function(s, merged)?, &shape)
}

pub fn softmax(s: &Site<'_>, x: TensorId, logarithm: bool) -> Built {
    s.apply(Op::Softmax { beta: 1.0, logarithm }, &[x])
}

fn hardmax(s: &Site<'_>, x: TensorId) -> Built {
    let axis = s.rank(x) - 1;
    let first = s.apply(Op::ArgExtreme { axis, largest: true, last_of_ties: false }, &[x])?;
    let indexes = s.iota(s.shape(x)[axis], 1, DType::I32)?;
    s.cast(s.compare(Comparison::Equal, first, indexes)?, s.dtype(x))
}
