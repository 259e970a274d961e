//! Elementwise arithmetic on two operands.

use pellet_kernels_cpu::arithmetic::Limits;
use pellet_kernels_cpu::binary::{ADD_SHIFT, AddParams, Addend, BinaryOp, BinaryParams, Number};
use pellet_kernels_cpu::id;
use pellet_runtime::DType;
use zerocopy::IntoBytes;

use super::nest::Broadcast;
use super::{Lowering, Outcome, scales, unsupported_types};
use crate::error::Refusal;
use crate::graph::op::Clamp;
use crate::graph::{Node, Op, Tensor};

/// An int8 addition scales three times.
const ADD_WORK: usize = 6;

pub fn binary(cx: &mut Lowering<'_>, node: &Node, op: BinaryOp, clamp: Clamp) -> Outcome {
    let [a, b, output] = [node.inputs[0], node.inputs[1], node.outputs[0]].map(|id| &cx.graph[id]);
    let general = |limits| BinaryParams { op: op as u32, limits }.as_bytes().to_vec();
    let (kernel, head, work) = match (a.dtype(), output.dtype(), op) {
        (DType::F32, DType::F32, _) if f32::has(op) => {
            (id::BINARY_F32, general(Limits::floats(clamp.min, clamp.max)), 1)
        }
        (DType::I8, DType::I8, BinaryOp::Add | BinaryOp::Sub) => {
            (id::ADD_I8, add_params([a, b], output, op, clamp)?.as_bytes().to_vec(), ADD_WORK)
        }
        (DType::I32 | DType::I64, ..) if clamp != Clamp::NONE => {
            let unclamped = cx.graph.apply(Op::Binary { op, clamp: Clamp::NONE }, &node.inputs)?;
            return Ok(cx.graph.apply(Op::Clamp(clamp), &[unclamped])?.into());
        }
        (DType::I32, DType::I32, _) if i32::has(op) => {
            (id::BINARY_I32, general(Limits::default()), 1)
        }
        (DType::I64, DType::I64, _) if i64::has(op) => {
            (id::BINARY_I64, general(Limits::default()), 1)
        }
        _ => return Err(unsupported_types(cx, node)),
    };
    Broadcast::push(cx, node, kernel, &head, work)
}

fn add_params(
    inputs: [&Tensor; 2],
    output: &Tensor,
    op: BinaryOp,
    clamp: Clamp,
) -> Result<AddParams, Refusal> {
    let (a, b) = (inputs[0].quantization()?, inputs[1].quantization()?);
    let common = 2.0 * f64::from(a.scale.max(b.scale));
    let addend = |each: pellet_runtime::Quantization| -> Result<_, Refusal> {
        Ok(Addend {
            zero_point: each.zero_point,
            scale: scales::fixed(f64::from(each.scale) / common)?,
        })
    };
    let shifted_output = f64::from(1 << ADD_SHIFT) * f64::from(output.quantization()?.scale);
    Ok(AddParams {
        addends: [addend(a)?, addend(b)?],
        subtracts: (op == BinaryOp::Sub).into(),
        scale: scales::fixed(common / shifted_output)?,
        limits: scales::limits(inputs[0], output, clamp)?,
    })
}
