//! Joining, padding and reordering.

use pellet_runtime::DType;

use super::{Converted, Family, Site};
use crate::error::{Refusal, ensure};
use crate::graph::op::{Cut, PadMode};
use crate::graph::{Op, TensorId};
use crate::import::tflite::site::{axis_of, retyped};

pub const OPERATORS: Family = &[
    ("BATCH_TO_SPACE_ND", batch_to_space),
    ("CONCATENATION", concatenation),
    ("DEPTH_TO_SPACE", depth_to_space),
    ("MIRROR_PAD", mirror_pad),
    ("PACK", pack),
    ("PAD", pad),
    ("PADV2", pad),
    ("SPACE_TO_BATCH_ND", space_to_batch),
    ("SPACE_TO_DEPTH", space_to_depth),
    ("TILE", tile),
    ("TRANSPOSE", transpose),
];

/// Only a concatenation converts its parts to the output's scale.
fn concatenation(site: &mut Site<'_>) -> Converted {
    let (axis, ty) = (site.axis(0, site.shape(0)?.len())?, site.output_type()?);
    let (op, parts) = (Op::Concat { axis }, site.all_inputs()?);
    let converts = ty.quant.is_some() && ty.dtype != DType::I32;
    let joined = if converts { site.compute(op, &parts)? } else { site.graph.apply(op, &parts)? };
    let result = site.clamp(site.activation(1)?, joined)?;
    site.give(&[result])
}

fn pack(site: &mut Site<'_>) -> Converted {
    let (mut shape, ty) = (site.shape(0)?, site.output_type()?);
    let axis = site.axis(1, shape.len() + 1)?;
    shape.insert(axis, 1);
    let mut parts = site.all_inputs()?;
    for part in &mut parts {
        *part = retyped(site.graph, *part, ty.clone())?;
        *part = site.graph.reshape(*part, &shape)?;
    }
    site.moved(Op::Concat { axis }, &parts)
}

fn transpose(site: &mut Site<'_>) -> Converted {
    let rank = site.shape(0)?.len();
    let order = site.integers(1)?.into_iter().map(|axis| axis_of(axis, rank));
    site.moved(Op::Transpose(order.collect::<Result<_, _>>()?), &[site.input(0)?])
}

/// An input that has a `(before, after)` row for each axis.
fn amounts(site: &Site<'_>, input: usize) -> Result<Vec<(usize, usize)>, Refusal> {
    Ok(site.sizes(input)?.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect())
}

fn pad(site: &mut Site<'_>) -> Converted {
    let (input, ty) = (site.input(0)?, site.output_type()?);
    let input = retyped(site.graph, input, ty)?;
    let value = site.optional(2).map_or_else(|| site.graph.zero_like(input), Ok)?;
    site.moved(Op::Pad { amounts: amounts(site, 1)?, mode: PadMode::Constant }, &[input, value])
}

fn mirror_pad(site: &mut Site<'_>) -> Converted {
    let mode = if site.options.flag(0)? { PadMode::Symmetric } else { PadMode::Reflect };
    site.moved(Op::Pad { amounts: amounts(site, 1)?, mode }, &[site.input(0)?])
}

fn tile(site: &mut Site<'_>) -> Converted {
    let (mut x, mut shape, times) = (site.input(0)?, site.shape(0)?, site.sizes(1)?);
    ensure!(times.len() == shape.len(), "it needs a count for each axis of {}", site.graph[x]);
    for (axis, &times) in times.iter().enumerate().filter(|(_, times)| **times != 1) {
        if shape[axis] > 1 {
            let apart = [&shape[..axis], &[1, shape[axis..].iter().product()]].concat();
            x = site.graph.reshape(x, &apart)?;
        }
        let mut repeated = site.graph[x].shape.clone();
        (repeated[axis], shape[axis]) = (repeated[axis] * times, shape[axis] * times);
        x = site.graph.apply(Op::Expand(repeated), &[x])?;
        x = site.graph.reshape(x, &shape)?;
    }
    site.give(&[x])
}

/// Splits the axes of `x` to `parts`, reorders those, and joins runs of them, of the lengths in `runs`.
fn shuffle(
    site: &mut Site<'_>,
    x: TensorId,
    parts: &[usize],
    order: &[usize],
    runs: &[usize],
) -> Result<TensorId, Refusal> {
    let split = site.graph.reshape(x, parts)?;
    let reordered = site.transpose(split, order)?;
    let mut sizes = order.iter().map(|&axis| parts[axis]);
    let shape: Vec<_> = runs.iter().map(|&run| sizes.by_ref().take(run).product()).collect();
    site.graph.reshape(reordered, &shape)
}

fn space_to_depth(site: &mut Site<'_>) -> Converted {
    let ([pictures, height, width, channels], block) = (site.dims(0)?, site.size(0, 0)?.max(1));
    let parts = [pictures, height / block, block, width / block, block, channels];
    let result = shuffle(site, site.input(0)?, &parts, &[0, 1, 3, 2, 4, 5], &[1, 1, 1, 3])?;
    site.give(&[result])
}

fn depth_to_space(site: &mut Site<'_>) -> Converted {
    let ([pictures, height, width, channels], block) = (site.dims(0)?, site.size(0, 0)?.max(1));
    let parts = [pictures, height, width, block, block, channels / block / block];
    let result = shuffle(site, site.input(0)?, &parts, &[0, 1, 3, 2, 4, 5], &[1, 2, 2, 1])?;
    site.give(&[result])
}

/// The pads or crops before and after every axis.
type Edges = Vec<(usize, usize)>;

/// The block's size on each spatial axis, and the edges.
fn blocks(site: &Site<'_>) -> Result<(Vec<usize>, Edges), Refusal> {
    let (input, sizes, edges) = (&site.graph[site.input(0)?], site.sizes(1)?, amounts(site, 2)?);
    let fits = input.rank() == sizes.len() + 2 && edges.len() == sizes.len() && !sizes.contains(&0);
    ensure!(fits, "its blocks do not suit {input}");
    Ok((sizes, [&[(0, 0)], &edges[..], &[(0, 0)]].concat()))
}

fn space_to_batch(site: &mut Site<'_>) -> Converted {
    let (block, pads) = blocks(site)?;
    let padded = site.pad(site.input(0)?, pads)?;
    let (shape, count) = (site.graph[padded].shape.clone(), block.len());
    let pairs = shape[1..].iter().zip(&block).flat_map(|(&dim, &size)| [dim / size, size]);
    let parts: Vec<_> = [shape[0]].into_iter().chain(pairs).chain([shape[count + 1]]).collect();
    let (within, places) = ((1..=count).map(|it| 2 * it), (0..=count).map(|it| 2 * it + 1));
    let order: Vec<_> = within.chain([0]).chain(places).collect();
    let runs = [vec![count + 1], vec![1; count + 1]].concat();
    let result = shuffle(site, padded, &parts, &order, &runs)?;
    site.give(&[result])
}

fn batch_to_space(site: &mut Site<'_>) -> Converted {
    let ((block, crops), shape) = (blocks(site)?, site.shape(0)?);
    let (count, pictures) = (block.len(), block.iter().fold(shape[0], |rest, size| rest / size));
    let parts = [&block, &[pictures][..], &shape[1..]].concat();
    let pairs = (0..count).flat_map(|axis| [count + 1 + axis, axis]);
    let order: Vec<_> = [count].into_iter().chain(pairs).chain([2 * count + 1]).collect();
    let runs = [vec![1], vec![2; count], vec![1]].concat();
    let whole = shuffle(site, site.input(0)?, &parts, &order, &runs)?;
    let each = site.graph[whole].shape.iter().zip(crops);
    let cuts =
        each.map(|(dim, (before, after))| Cut::span(before, dim.saturating_sub(before + after)));
    site.moved(Op::Slice(cuts.collect()), &[whole])
}
