//! Elementwise arithmetic on two operands.

use pellet_kernels_cpu::arithmetic::Limits;
use pellet_kernels_cpu::binary::{ADD_SHIFT, AddParams, Addend, BinaryOp, BinaryParams};
use pellet_kernels_cpu::id;
use pellet_runtime::DType;
use zerocopy::IntoBytes;

use super::nest::Broadcast;
use super::{Lowered, Lowering, Outcome, scales, unsupported_types};
use crate::error::Refusal;
use crate::graph::op::Clamp;
use crate::graph::{Node, Tensor};

/// An int8 addition scales three times.
const ADD_WORK: usize = 6;

pub fn binary(cx: &mut Lowering<'_>, node: &Node, op: BinaryOp, clamp: Clamp) -> Outcome {
    let [a, b, output] = [node.inputs[0], node.inputs[1], node.outputs[0]].map(|id| &cx.graph[id]);
    let general = |limits| BinaryParams { op: op as u32, limits }.as_bytes().to_vec();
    let (kernel, head, work) = match (a.dtype(), output.dtype(), op) {
        (DType::F32, DType::F32, _) => {
            (id::BINARY_F32, general(Limits::floats(clamp.min, clamp.max)), 1)
        }
        (DType::I8, DType::I8, BinaryOp::Add | BinaryOp::Sub) => {
            (id::ADD_I8, add_params([a, b], output, op, clamp)?.as_bytes().to_vec(), ADD_WORK)
        }
        _ => return Err(unsupported_types(cx, node)),
    };
    let stage = Broadcast::new(cx, &node.inputs, node.outputs[0]).stage(kernel, &head, work);
    cx.push(stage);
    Ok(Lowered::Done)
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
