//! Converts each TFLite operator to graph nodes. The numbers are slots of its options table.

use super::Site;
use crate::error::{Refusal, ensure, refuse};
use crate::graph::op::{BinaryOp, Clamp, PoolKind, Slide};
use crate::graph::{Op, TensorId};

type Converted = Result<Vec<TensorId>, Refusal>;

pub(super) fn converter(name: &str) -> Option<fn(&mut Site<'_>) -> Converted> {
    Some(match name {
        "ADD" => |site| arithmetic(site, BinaryOp::Add),
        "AVERAGE_POOL_2D" => |site| pool(site, PoolKind::Average),
        "CONV_2D" => conv,
        "DEPTHWISE_CONV_2D" => depthwise,
        "FULLY_CONNECTED" => fully_connected,
        "MAX_POOL_2D" => |site| pool(site, PoolKind::Max),
        "RESHAPE" => reshape,
        "SOFTMAX" => softmax,
        _ => return None,
    })
}

fn activation(site: &Site<'_>, slot: usize) -> Result<Clamp, Refusal> {
    Ok(match site.options.scalar::<u8>(slot, 0)? {
        0 => Clamp::NONE,
        1 => Clamp::RELU,
        2 => Clamp { min: -1.0, max: 1.0 },
        3 => Clamp::RELU6,
        4 => refuse!("a fused tanh is not supported"),
        code => refuse!("fused activation {code} is not supported"),
    })
}

/// A size from the options. A negative one becomes 0, which shape inference refuses.
fn size(site: &Site<'_>, slot: usize, default: i32) -> Result<usize, Refusal> {
    Ok(site.options.scalar(slot, default)?.try_into().unwrap_or(0))
}

/// The slides of a 2-D window. Options start with the padding and the strides, and give the width's
/// stride or dilation before the height's.
fn slides(
    site: &Site<'_>,
    taps: &[usize],
    dilations: Option<usize>,
) -> Result<Vec<Slide>, Refusal> {
    let input = &site.graph[site.input(0)?];
    ensure!(input.rank() == 4 && taps.len() == 2, "{input} and its filter must have 4 axes");
    let is_same = site.options.scalar::<u8>(0, 0)? == 0;
    let slide = |axis: usize| {
        let dilation = dilations.map_or(Ok(1), |first| size(site, first + 1 - axis, 1))?;
        let slide = Slide { stride: size(site, 2 - axis, 0)?, dilation, ..Slide::UNIT };
        Ok(if is_same { slide.padded_to_same(input.shape[axis + 1], taps[axis]) } else { slide })
    };
    (0..2).map(slide).collect()
}

/// A convolution with `filter` in the graph's layout.
fn convolution(site: &mut Site<'_>, filter: TensorId, activation_slot: usize) -> Converted {
    let (input, weights) = (site.input(0)?, &site.graph[filter]);
    let taps = weights.shape.get(1..weights.rank().saturating_sub(1)).unwrap_or_default();
    let op = Op::Conv {
        slides: slides(site, taps, Some(activation_slot + 1))?,
        groups: site.graph[input].channels() / weights.channels().max(1),
        clamp: activation(site, activation_slot)?,
    };
    let inputs: Vec<_> = [input, filter].into_iter().chain(site.optional(2)).collect();
    site.finish(op, &inputs)
}

fn conv(site: &mut Site<'_>) -> Converted {
    convolution(site, site.input(1)?, 3)
}

/// The stored depth multiplier is often wrong, so it is left to follow from the shapes.
fn depthwise(site: &mut Site<'_>) -> Converted {
    let stored = &site.graph[site.input(1)?];
    ensure!(matches!(stored.shape[..], [1, _, _, _]), "the weights, {stored}, must be 1xHxWxC");
    let filter = site.graph.apply(Op::Transpose(vec![3, 1, 2, 0]), &[site.input(1)?])?;
    convolution(site, filter, 4)
}

fn fully_connected(site: &mut Site<'_>) -> Converted {
    ensure!(site.options.scalar::<u8>(1, 0)? == 0, "shuffled weights are not supported");
    let (mut input, weights) = (site.input(0)?, site.input(1)?);
    let keeps_axes = site.options.flag(2)?;
    if !keeps_axes {
        let depth = site.graph[weights].channels();
        input = site.graph.reshape(input, &[site.graph[input].elements() / depth.max(1), depth])?;
    }
    let inputs: Vec<_> = [input, weights].into_iter().chain(site.optional(2)).collect();
    site.finish(Op::FullyConnected { clamp: activation(site, 0)? }, &inputs)
}

fn pool(site: &mut Site<'_>, kind: PoolKind) -> Converted {
    let taps = vec![size(site, 4, 0)?, size(site, 3, 0)?];
    let op =
        Op::Pool { kind, slides: slides(site, &taps, None)?, taps, clamp: activation(site, 5)? };
    site.finish(op, &[site.input(0)?])
}

fn arithmetic(site: &mut Site<'_>, op: BinaryOp) -> Converted {
    site.finish(Op::Binary { op, clamp: activation(site, 0)? }, &[site.input(0)?, site.input(1)?])
}

fn softmax(site: &mut Site<'_>) -> Converted {
    site.finish(
        Op::Softmax { beta: site.options.scalar(0, 0.0)?, logarithm: false },
        &[site.input(0)?],
    )
}

fn reshape(site: &mut Site<'_>) -> Converted {
    let input = site.input(0)?;
    let wanted = match site.optional(1).map(|id| &site.graph[id]) {
        Some(shape) if shape.rank() == 1 => shape.integers()?,
        _ => site.options.vector::<i32>(0)?.into_iter().map(i64::from).collect(),
    };
    let known =
        wanted.iter().filter_map(|&dim| usize::try_from(dim).ok()).fold(1, usize::saturating_mul);
    let rest = site.graph[input].elements() / known.max(1);
    site.finish(
        Op::Reshape(wanted.iter().map(|&dim| dim.try_into().unwrap_or(rest)).collect()),
        &[input],
    )
}
