//! Convolutions, matrix products and pooling.

use pellet_runtime::DType;

use super::{Converted, Family, Site};
use crate::error::{Refusal, ensure, refuse};
use crate::graph::op::{Clamp, PoolKind, Slide, UnaryOp};
use crate::graph::{Data, Op, TensorId};
use crate::import::tflite::site::retyped;

pub const OPERATORS: Family = &[
    ("AVERAGE_POOL_2D", |site| pool(site, PoolKind::Average)),
    ("BATCH_MATMUL", batch_matmul),
    ("CONV_2D", conv),
    ("CONV_3D", conv_3d),
    ("CONV_3D_TRANSPOSE", transpose_conv_3d),
    ("Convolution2DTransposeBias", transpose_conv_with_bias),
    ("DEPTHWISE_CONV_2D", depthwise),
    ("FULLY_CONNECTED", fully_connected),
    ("L2_POOL_2D", l2_pool),
    ("MAX_POOL_2D", |site| pool(site, PoolKind::Max)),
    ("TRANSPOSE_CONV", transpose_conv),
];

/// The slides of a window over pictures of `shape`. Options start with the padding and the strides.
/// Strides and dilations are in the order depth, width, height.
fn slides(
    site: &Site<'_>,
    shape: &[usize],
    taps: &[usize],
    first_dilation: Option<usize>,
) -> Result<Vec<Slide>, Refusal> {
    let places: &[usize] = if taps.len() == 2 { &[1, 0] } else { &[0, 2, 1] };
    let is_same = site.options.scalar::<u8>(0, 0)? == 0;
    let slide = |((&place, &len), &taps)| {
        let dilation = first_dilation.map_or(Ok(1), |first| site.size(first + place, 1))?;
        let slide = Slide { stride: site.size(1 + place, 0)?, dilation, ..Slide::UNIT };
        Ok(if is_same { slide.padded_to_same(len, taps) } else { slide })
    };
    places.iter().zip(&shape[1..]).zip(taps).map(slide).collect()
}

/// The input, a filter in the graph's layout, and the bias if there is one.
fn operands(site: &mut Site<'_>, input: usize, filter: TensorId, bias: usize) -> Converted {
    let mut operands = vec![site.input(input)?, filter];
    if site.optional(bias).is_some_and(|bias| site.graph[bias].elements() > 0) {
        operands.push(site.weights(bias, input)?);
    }
    Ok(operands)
}

/// An int16 layer sums in 64 bits unless its bias is int32, which an option can stand in for.
fn choose_sum(
    site: &mut Site<'_>,
    operands: &mut Vec<TensorId>,
    slot: usize,
) -> Result<(), Refusal> {
    const INT32: u8 = 2;
    let is_wide = operands.len() == 2 && site.graph[operands[0]].dtype() == DType::I16;
    if is_wide && site.options.scalar::<u8>(slot, 0)? == INT32 {
        let outputs = site.graph[operands[1]].shape.first().copied().unwrap_or(0);
        operands.push(site.graph.constant(&[outputs], &vec![0; outputs])?);
    }
    Ok(())
}

/// The options of a convolution have its activation after the strides, and then the dilations.
fn convolution(site: &mut Site<'_>, operands: &[TensorId], activation: usize) -> Converted {
    let (input, filter) = (&site.graph[operands[0]], &site.graph[operands[1]]);
    let op = Op::Conv {
        slides: slides(
            site,
            &input.shape,
            &filter.shape[1..filter.rank() - 1],
            Some(activation + 1),
        )?,
        groups: input.channels() / filter.channels().max(1),
        clamp: site.activation(activation)?,
    };
    site.finish(op, operands)
}

fn conv(site: &mut Site<'_>) -> Converted {
    site.dims::<4>(0).and(site.dims::<4>(1))?;
    let filter = site.weights(1, 0)?;
    let mut operands = operands(site, 0, filter, 2)?;
    choose_sum(site, &mut operands, 6)?;
    convolution(site, &operands, 3)
}

/// The stored depth multiplier is often wrong, so it is left to follow from the shapes.
fn depthwise(site: &mut Site<'_>) -> Converted {
    site.dims::<4>(0)?;
    let stored = site.weights(1, 0)?;
    let weights = &site.graph[stored];
    ensure!(matches!(weights.shape[..], [1, _, _, _]), "the weights, {weights}, must be 1xHxWxC");
    let filter = site.transpose(stored, &[3, 1, 2, 0])?;
    let operands = operands(site, 0, filter, 2)?;
    convolution(site, &operands, 4)
}

fn conv_3d(site: &mut Site<'_>) -> Converted {
    site.dims::<5>(0)?;
    let stored = site.weights(1, 0)?;
    let filter = site.transpose(stored, &[4, 0, 1, 2, 3])?;
    let operands = operands(site, 0, filter, 2)?;
    convolution(site, &operands, 4)
}

/// The first input is the output's shape. The padding is that of the convolution back from it.
fn transposed(
    site: &mut Site<'_>,
    filter: TensorId,
    activation: usize,
    first_dilation: Option<usize>,
) -> Converted {
    let shape = match site.graph[site.input(0)?].data {
        Some(_) => site.sizes(0)?,
        // TensorFlow Lite Micro never reads it, so some of its models leave it as an input.
        None => site.stored_output()?.to_tensor(&site.graph.budget)?.shape,
    };
    let weights = &site.graph[filter];
    ensure!(shape.len() == weights.rank(), "its output's shape does not suit {weights}");
    let spatial = 1..shape.len() - 1;
    let op = Op::ConvTranspose {
        slides: slides(site, &shape, &weights.shape[spatial.clone()], first_dilation)?,
        size: shape[spatial].to_vec(),
        groups: 1,
        clamp: site.activation(activation)?,
    };
    let mut operands = operands(site, 2, filter, 3)?;
    // This one always sums int16 in 64 bits.
    if operands.len() == 3 && site.graph[operands[0]].dtype() == DType::I16 {
        operands[2] = site.cast(operands[2], DType::I64)?;
    }
    site.finish(op, &operands)
}

fn transpose_conv(site: &mut Site<'_>) -> Converted {
    site.dims::<4>(1)?;
    let filter = site.weights(1, 2)?;
    transposed(site, filter, 3, None)
}

fn transpose_conv_3d(site: &mut Site<'_>) -> Converted {
    let stored = site.weights(1, 2)?;
    let filter = site.transpose(stored, &[3, 0, 1, 2, 4])?;
    transposed(site, filter, 4, Some(5))
}

/// MediaPipe's operator. Its options are three integers: the padding, and the strides across and down.
fn transpose_conv_with_bias(site: &mut Site<'_>) -> Converted {
    const SAME: u32 = 1;
    let [padding, across, down, ..] = Data::of(site.custom_options).to_vec::<u32>()[..] else {
        refuse!("its options are damaged");
    };
    let (input, taps) = (site.dims::<4>(0)?, site.dims::<4>(1)?);
    let (mut slides, mut size) = (Vec::new(), Vec::new());
    for (axis, stride) in [(1, down as usize), (2, across as usize)] {
        let last = input[axis].saturating_sub(1);
        let overhang = taps[axis].saturating_sub(last % stride.max(1) + 1);
        let total = if padding == SAME { overhang } else { 0 };
        slides.push(Slide { stride, pad_before: total / 2, ..Slide::UNIT });
        size.push(last * stride + taps[axis] - total);
    }
    let filter = site.weights(1, 0)?;
    let operands = operands(site, 0, filter, 2)?;
    site.finish(Op::ConvTranspose { slides, size, groups: 1, clamp: Clamp::NONE }, &operands)
}

fn fully_connected(site: &mut Site<'_>) -> Converted {
    ensure!(site.options.scalar::<u8>(1, 0)? == 0, "shuffled weights are not supported");
    let weights = site.weights(1, 0)?;
    let mut operands = operands(site, 0, weights, 2)?;
    choose_sum(site, &mut operands, 4)?;
    let keeps_axes = site.options.flag(2)?;
    if !keeps_axes {
        let (elements, depth) =
            (site.graph[operands[0]].elements(), site.graph[weights].channels());
        operands[0] = site.graph.reshape(operands[0], &[elements / depth.max(1), depth])?;
    }
    site.finish(Op::FullyConnected { clamp: site.activation(0)? }, &operands)
}

fn batch_matmul(site: &mut Site<'_>) -> Converted {
    let mut operands = [site.input(0)?, site.weights(1, 0)?];
    for (slot, operand) in operands.iter_mut().enumerate() {
        let rank = site.graph[*operand].rank();
        if site.options.flag(slot)? && rank >= 2 {
            let order: Vec<_> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
            *operand = site.transpose(*operand, &order)?;
        }
    }
    site.finish(Op::MatMul, &operands)
}

fn window(site: &Site<'_>, kind: PoolKind, clamp: Clamp) -> Result<Op, Refusal> {
    let taps = vec![site.size(4, 0)?, site.size(3, 0)?];
    Ok(Op::Pool { kind, slides: slides(site, &site.dims::<4>(0)?, &taps, None)?, taps, clamp })
}

/// The reference pools the stored values, whatever the output's scale.
fn pool(site: &mut Site<'_>, kind: PoolKind) -> Converted {
    let (input, ty) = (site.input(0)?, site.output_type()?);
    let input = retyped(site.graph, input, ty)?;
    site.finish(window(site, kind, site.activation(5)?)?, &[input])
}

fn l2_pool(site: &mut Site<'_>) -> Converted {
    let squares = site.unary(UnaryOp::Square, site.input(0)?)?;
    let means = site.graph.apply(window(site, PoolKind::Average, Clamp::NONE)?, &[squares])?;
    let roots = site.unary(UnaryOp::Sqrt, means)?;
    let result = site.clamp(site.activation(5)?, roots)?;
    site.give(&[result])
}
