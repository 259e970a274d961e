//! Convolutions and fully connected layers, whose weights are packed for the target.

use pellet_kernels_cpu::arithmetic::Channel;
use pellet_kernels_cpu::conv::ConvParams;
use pellet_kernels_cpu::window::{Axis, Window};
use pellet_runtime::DType;

use super::{Lowered, Lowering, Outcome, matmul, pool, scales, unsupported_types, volume};
use crate::error::{Refusal, ensure};
use crate::graph::op::{Clamp, Slide};
use crate::graph::{Node, Op, Tensor};
use crate::pack::{self, Layer, Units, Weights};
use crate::stages::Stage;

pub fn conv(
    cx: &mut Lowering<'_>,
    node: &Node,
    slides: &[Slide],
    groups: usize,
    clamp: Clamp,
) -> Outcome {
    if slides.len() == 3 {
        return volume::conv(cx, node, slides, groups, clamp);
    }
    let [input, weights, output] =
        [node.inputs[0], node.inputs[1], node.outputs[0]].map(|id| &cx.graph[id]);
    let window = pool::window(input, output, &weights.shape[1..], slides);
    push_layer(cx, node, window, groups, clamp)
}

/// Each of the input's rows is a line of pixels under a window of one tap.
pub fn fully_connected(cx: &mut Lowering<'_>, node: &Node, clamp: Clamp) -> Outcome {
    let input = &cx.graph[node.inputs[0]];
    if input.dtype() == DType::F32 && node.inputs[1..].iter().any(|&id| cx.graph[id].data.is_none())
    {
        return matmul::dynamic_fully_connected(cx, node, clamp);
    }
    let (height, width) = (input.rows(), input.elements() / input.rows() / input.channels());
    let window =
        Window { pictures: 1, y: Axis::identity(height as u32), x: Axis::identity(width as u32) };
    push_layer(cx, node, window, 1, clamp)
}

fn push_layer(
    cx: &mut Lowering<'_>,
    node: &Node,
    window: Window,
    groups: usize,
    clamp: Clamp,
) -> Outcome {
    let [input, filter, output] =
        [node.inputs[0], node.inputs[1], node.outputs[0]].map(|id| &cx.graph[id]);
    let bias = node.inputs.get(2).map(|&id| &cx.graph[id]);
    let weights = match (input.dtype(), filter.dtype(), output.dtype()) {
        (DType::F32, DType::F32, DType::F32) => Weights::Float {
            values: filter.values()?,
            biases: bias.map_or(Ok(vec![0.0; filter.shape[0]]), Tensor::values)?,
        },
        (DType::I8, DType::I8, DType::I8) => int8_weights(&node.op, input, filter, bias, output)?,
        _ => return Err(unsupported_types(cx, node)),
    };
    let params = ConvParams {
        window,
        groups: groups as u32,
        in_channels: filter.channels() as u32,
        out_channels: (filter.shape[0] / groups) as u32,
        limits: scales::limits(input, output, clamp)?,
    };
    let work = output.elements() * (filter.elements() / filter.shape[0]);
    let packed = pack::pack(&Layer { params, weights }, cx.target);
    let ((input, output), extent) = match packed.units {
        Units::Rows => {
            (pool::windowed(cx, node, &window), (window.pictures * window.y.output) as usize)
        }
        Units::Channels { count } => ((cx.whole(node.inputs[0]), cx.whole(node.outputs[0])), count),
    };
    let constants = packed.constants.into_iter().map(|data| {
        let constant = cx.constant(data);
        cx.shareable(constant)
    });
    let inputs = std::iter::once(input).chain(constants).collect();
    cx.push(Stage {
        kernel: packed.kernel,
        params: packed.params,
        inputs,
        outputs: vec![output],
        extent,
        unit_work: work.div_ceil(extent),
        scratch_bytes: packed.scratch_bytes,
        ..Stage::default()
    });
    Ok(Lowered::Done)
}

fn int8_weights(
    op: &Op,
    input: &Tensor,
    filter: &Tensor,
    bias: Option<&Tensor>,
    output: &Tensor,
) -> Result<Weights, Refusal> {
    let (values, from, to) =
        (filter.values::<i8>()?, input.quantization()?, output.quantization()?);
    let quant = filter.ty.quant.as_ref().filter(|quant| !quant.is_per_axis() || quant.axis == 0);
    let quant = quant.ok_or_else(|| {
        Refusal(format!("{filter} needs one scale, or one for each output channel"))
    })?;
    ensure!(
        quant.zero_points.iter().all(|&zero_point| zero_point == 0),
        "{filter} has a zero point"
    );
    let biases = bias.map_or(Ok(vec![0; filter.shape[0]]), Tensor::values::<i32>)?;
    // The reference multiplies the two scales in f32 for this one case, and otherwise in f64.
    let rounds_product = matches!(op, Op::FullyConnected { .. }) && !quant.is_per_axis();
    let mut channels = Vec::new();
    for (index, (weights, bias)) in
        values.chunks(values.len() / biases.len()).zip(biases).enumerate()
    {
        let product = f64::from(from.scale) * f64::from(quant.at(index).scale);
        let product = if rounds_product { f64::from(product as f32) } else { product };
        let sum = weights.iter().fold(0i32, |sum, &weight| sum.wrapping_add(weight.into()));
        let bias = bias.wrapping_sub(sum.wrapping_mul(from.zero_point));
        channels.push(Channel { bias, scale: scales::fixed(product / f64::from(to.scale))? });
    }
    Ok(Weights::Int8 { values, channels })
}
