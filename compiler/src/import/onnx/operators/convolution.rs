//! Convolutions, and the windows that they share with pooling.

use pellet_runtime::DType;

use super::{Built, Operator, Site, one};
use crate::error::{Refusal, ensure};
use crate::graph::op::{Clamp, Slide};
use crate::graph::{Op, TensorId};
use crate::import::onnx::site::sizes;

pub const OPERATORS: &[Operator] = &[
    one("Conv", conv).note("In 1 to 3 dimensions"),
    one("ConvTranspose", conv_transpose).note("In 1 to 3 dimensions"),
];

/// Applies `step` to pictures `[N, C, spatial..]` with their channels moved last.
pub fn channels_last(s: &Site<'_>, x: TensorId, step: impl FnOnce(TensorId) -> Built) -> Built {
    s.on_last_axis(x, 1, step)
}

/// The lengths of a tensor's axes after its first two.
pub fn spatial(s: &Site<'_>, x: TensorId) -> Result<Vec<usize>, Refusal> {
    Ok(s.shape_from(x, 3)?.split_off(2))
}

/// The node's strides, dilations and explicit pads along `rank` axes.
pub fn stated_slides(s: &Site<'_>, rank: usize) -> Result<Vec<Slide>, Refusal> {
    let (strides, dilations) = (s.sizes("strides", rank, 1)?, s.sizes("dilations", rank, 1)?);
    ensure!(!strides.contains(&0) && !dilations.contains(&0), "it has a stride or dilation of 0");
    let pads = match s.text("auto_pad", "NOTSET") {
        "NOTSET" | "" => s.sizes("pads", 2 * rank, 0)?,
        "VALID" | "SAME_UPPER" | "SAME_LOWER" => vec![0; 2 * rank],
        _ => return Err(s.unsupported("auto_pad")),
    };
    let slide = |axis: usize| Slide {
        stride: strides[axis],
        dilation: dilations[axis],
        pad_before: pads[axis],
        pad_after: pads[rank + axis],
    };
    Ok((0..rank).map(slide).collect())
}

/// How a window of `taps` moves over pictures of `size`.
pub fn slides(s: &Site<'_>, size: &[usize], taps: &[usize]) -> Result<Vec<Slide>, Refusal> {
    ensure!(size.len() == taps.len(), "its window has another rank than its input");
    let each = stated_slides(s, size.len())?.into_iter().zip(size.iter().zip(taps));
    let padded = each.map(|(stated, (&len, &taps))| {
        let same = stated.padded_to_same(len, taps);
        match s.text("auto_pad", "") {
            "SAME_UPPER" => same,
            "SAME_LOWER" => {
                Slide { pad_before: same.pad_after, pad_after: same.pad_before, ..same }
            }
            _ => stated,
        }
    });
    Ok(padded.collect())
}

fn groups(s: &Site<'_>) -> Result<usize, Refusal> {
    s.attribute("group").map_or(Ok(1), |_| s.count("group"))
}

/// Applies `op` with `weights`, which are in the graph's layout, and the node's bias.
fn filter(s: &Site<'_>, op: Op, weights: TensorId) -> Built {
    let (x, bias) = (s.input(0)?, s.optional(2)?);
    ensure!(s.dtype(x) == DType::F32, "{} must be a float", s.tensor(x));
    let (stored, computed) = s.by_constancy(bias);
    channels_last(s, x, |x| {
        let inputs: Vec<_> = [x, weights].into_iter().chain(stored).collect();
        s.add_any(s.apply(op, &inputs)?, computed)
    })
}

pub fn conv(s: &Site<'_>) -> Built {
    let weights = s.input(1)?;
    let slides = slides(s, &spatial(s, s.input(0)?)?, &spatial(s, weights)?)?;
    let op = Op::Conv { slides, groups: groups(s)?, clamp: Clamp::NONE };
    filter(s, op, s.move_axis(weights, 1, s.rank(weights) - 1)?)
}

fn conv_transpose(s: &Site<'_>) -> Built {
    let (weights, groups) = (s.input(1)?, groups(s)?);
    let (input, taps) = (spatial(s, s.input(0)?)?, spatial(s, weights)?);
    let rank = input.len();
    ensure!(taps.len() == rank, "its window has another rank than its input");
    let (mut slides, extra) = (stated_slides(s, rank)?, s.sizes("output_padding", rank, 0)?);
    let given = s.ints("output_shape").and_then(|it| it.get(it.len().checked_sub(rank)?..));
    let given = given.map(sizes).transpose()?;
    let padding = s.text("auto_pad", "");
    let mut size = Vec::new();
    for (axis, slide) in slides.iter_mut().enumerate() {
        let full =
            input[axis].saturating_sub(1) * slide.stride + slide.reach(taps[axis]) + extra[axis];
        let same = padding.starts_with("SAME").then_some(input[axis] * slide.stride);
        let wanted = given.as_ref().map(|given| given[axis]).or(same);
        if let Some(total) = wanted.map(|wanted| full.saturating_sub(wanted)) {
            slide.pad_before = if padding == "SAME_UPPER" { total / 2 } else { total - total / 2 };
            slide.pad_after = total - slide.pad_before;
        }
        size.push(wanted.unwrap_or(full.saturating_sub(slide.pad_before + slide.pad_after)));
    }
    let op = Op::ConvTranspose { slides, size, groups, clamp: Clamp::NONE };
    filter(s, op, outputs_first(s, weights, groups)?)
}

/// Turns `[C, O / groups, taps..]` into `[O, taps.., C / groups]`.
fn outputs_first(s: &Site<'_>, weights: TensorId, groups: usize) -> Built {
    let shape = s.shape(weights);
    if groups == 1 {
        return s.move_axis(weights, 0, shape.len() - 1);
    }
    let grouped = s.regroup(weights, 0..1, &[groups, shape[0] / groups])?;
    s.regroup(s.move_axis(grouped, 1, shape.len())?, 0..2, &[groups * shape[1]])
}
