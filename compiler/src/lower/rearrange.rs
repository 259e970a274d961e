//! Operators that only move elements. Each is a view, or one stage of the copy kernel.

use pellet_kernels_cpu::copy::Move;
use pellet_kernels_cpu::id;
use zerocopy::IntoBytes;

use super::channels::Piece;
use super::context::Place;
use super::nest::{self, Walk};
use super::{Lowered, Lowering, Outcome};
use crate::stages::Stage;
use pellet_graph::op::{Cut, PadMode, Ties};
use pellet_graph::{Node, Op, TensorId};

/// A stage has at most 255 inputs, so longer lists are joined in groups.
const MAX_PARTS: usize = 128;

/// A box of the output, and where its elements are in a source.
struct Part {
    source: TensorId,
    /// The index of the source element that goes to the box's first corner.
    start: usize,
    /// The source's stride in elements, along each axis of the output.
    steps: Vec<isize>,
    corner: Vec<usize>,
    size: Vec<usize>,
}

impl Part {
    /// The whole of an output.
    fn filling(shape: &[usize], source: TensorId, start: usize, steps: Vec<isize>) -> Self {
        Self { source, start, steps, corner: vec![0; shape.len()], size: shape.to_vec() }
    }

    /// The whole of a source.
    fn placed(cx: &Lowering<'_>, source: TensorId, corner: Vec<usize>) -> Self {
        let size = cx.graph[source].shape.clone();
        Self { source, start: 0, steps: nest::strides(&size, 1), corner, size }
    }

    /// Its loops in bytes, with the source's cursor first and the output's second.
    fn walks(&self, output_strides: &[isize], unit: usize) -> Vec<Walk> {
        let axes = self.size.iter().zip(&self.steps).zip(output_strides);
        axes.map(|((&count, &step), &stride)| Walk {
            count,
            steps: [step * unit as isize, stride, 0],
        })
        .collect()
    }
}

pub fn copy(cx: &mut Lowering<'_>, source: TensorId, output: TensorId) {
    let part = Part::placed(cx, source, vec![0; cx.graph[source].rank()]);
    push_copy(cx, &[part], output);
}

pub fn copy_pieces(cx: &mut Lowering<'_>, pieces: &[Piece], output: TensorId) {
    let shape = cx.graph[output].shape.clone();
    let outer = &shape[..shape.len() - 1];
    let parts = pieces.iter().map(|piece| Part {
        source: piece.source,
        start: piece.offset,
        steps: [nest::strides(outer, piece.pixel_step), vec![piece.channel_step as isize]].concat(),
        corner: [vec![0; outer.len()], vec![piece.first]].concat(),
        size: [outer, &[piece.count]].concat(),
    });
    push_copy(cx, &parts.collect::<Vec<_>>(), output);
}

pub fn transpose(cx: &mut Lowering<'_>, node: &Node, order: &[usize]) -> Outcome {
    let strides = nest::strides(&cx.graph[node.inputs[0]].shape, 1);
    select(cx, node, 0, order.iter().map(|&axis| strides[axis]).collect())
}

pub fn slice(cx: &mut Lowering<'_>, node: &Node, cuts: &[Cut]) -> Outcome {
    let strides = nest::strides(&cx.graph[node.inputs[0]].shape, 1);
    let axes = cuts.iter().zip(strides);
    let start = axes.clone().map(|(cut, stride)| cut.start * stride as usize).sum();
    select(
        cx,
        node,
        start,
        axes.map(|(cut, stride)| if cut.count > 1 { cut.step * stride } else { 0 }).collect(),
    )
}

pub fn expand(cx: &mut Lowering<'_>, node: &Node) -> Outcome {
    let rank = cx.graph[node.outputs[0]].rank();
    select(cx, node, 0, nest::broadcast_strides(&cx.graph[node.inputs[0]].shape, rank, 1))
}

/// Fills the output from one source, or makes it a view if those elements already lie in order.
pub fn select(cx: &mut Lowering<'_>, node: &Node, start: usize, steps: Vec<isize>) -> Outcome {
    let (source, output) = (node.inputs[0], node.outputs[0]);
    let shape = &cx.graph[output].shape;
    let part = Part::filling(shape, source, start, steps);
    let walks = nest::simplified(part.walks(&nest::strides(shape, 1), 1));
    if walks.iter().all(|walk| walk.steps[0] == walk.steps[1]) {
        cx.alias(output, source, start * cx.graph[source].dtype().size());
    } else {
        push_copy(cx, &[part], output);
    }
    Ok(Lowered::Done)
}

pub fn concat(cx: &mut Lowering<'_>, node: &Node, axis: usize) -> Outcome {
    let output = node.outputs[0];
    let mut inputs: Vec<_> =
        node.inputs.iter().copied().filter(|&id| cx.graph[id].elements() > 0).collect();
    let ty = cx.graph[output].ty.clone();
    let needs_rescaling = |cx: &Lowering<'_>, id: TensorId| {
        ty.quant.is_some()
            && cx.graph[id]
                .ty
                .quant
                .as_ref()
                .is_some_and(|own| !own.is_per_axis() && Some(own) != ty.quant.as_ref())
    };
    if inputs.len() > MAX_PARTS || inputs.iter().any(|&id| needs_rescaling(cx, id)) {
        for id in &mut inputs {
            if needs_rescaling(cx, *id) {
                *id = cx.graph.apply_as(Op::Convert(Ties::AwayFromZero), &[*id], ty.clone())?;
            }
        }
        let groups =
            inputs.chunks(MAX_PARTS).map(|group| cx.graph.apply(Op::Concat { axis }, group));
        let groups = groups.collect::<Result<Vec<_>, _>>()?;
        return Ok(cx.graph.apply(Op::Concat { axis }, &groups)?.into());
    }
    if let [only] = inputs[..] {
        return Ok(only.into());
    }
    let mut corner = vec![0; cx.graph[output].rank()];
    let mut parts = Vec::new();
    for &id in &inputs {
        parts.push(Part::placed(cx, id, corner.clone()));
        corner[axis] += cx.graph[id].shape[axis];
    }
    let stride = nest::strides(&cx.graph[output].shape, ty.dtype.size())[axis] as usize;
    let start = |part: &Part| part.corner[axis] * stride;
    let are_runs = cx.graph[output].shape[..axis].iter().all(|&dim| dim == 1);
    let are_apart = parts.iter().all(|part| start(part).is_multiple_of(cx.target.store_bytes));
    if cx.options.fuse && are_runs && are_apart {
        // Each part is one run of the output, so its producer can write it there.
        let home = cx.place(output);
        for part in parts {
            let place = Place { offset: home.offset + start(&part), ..home };
            if cx.is_movable(part.source) {
                cx.move_to(part.source, place);
            } else {
                cx.copy(part.source, Some(place))?;
            }
        }
    } else {
        push_copy(cx, &parts, output);
    }
    Ok(Lowered::Done)
}

pub fn pad(
    cx: &mut Lowering<'_>,
    node: &Node,
    amounts: &[(usize, usize)],
    mode: PadMode,
) -> Outcome {
    let (source, output) = (node.inputs[0], node.outputs[0]);
    if amounts.iter().all(|&amount| amount == (0, 0)) {
        return Ok(source.into());
    }
    if mode != PadMode::Constant {
        return Ok(pad_from_itself(cx, source, amounts, mode)?.into());
    }
    // The borders are disjoint boxes round the source, so no element is written twice.
    let shape = cx.graph[output].shape.clone();
    let mut rest = Part::filling(&shape, node.inputs[1], 0, vec![0; shape.len()]);
    let mut parts = vec![Part::placed(cx, source, amounts.iter().map(|amount| amount.0).collect())];
    for (axis, &(before, after)) in amounts.iter().enumerate() {
        for (start, len) in [(0, before), (shape[axis] - after, after)] {
            let mut border = Part {
                steps: rest.steps.clone(),
                corner: rest.corner.clone(),
                size: rest.size.clone(),
                ..rest
            };
            (border.corner[axis], border.size[axis]) = (start, len);
            parts.push(border);
        }
        (rest.corner[axis], rest.size[axis]) = (before, shape[axis] - before - after);
    }
    parts.retain(|part| !part.size.contains(&0));
    push_copy(cx, &parts, output);
    Ok(Lowered::Done)
}

/// Pads one axis at a time, by joining slices of what is there.
fn pad_from_itself(
    cx: &mut Lowering<'_>,
    mut tensor: TensorId,
    amounts: &[(usize, usize)],
    mode: PadMode,
) -> Result<TensorId, pellet_graph::NodeError> {
    for (axis, &(before, after)) in
        amounts.iter().enumerate().filter(|(_, amount)| **amount != (0, 0))
    {
        let shape = cx.graph[tensor].shape.clone();
        let len = shape[axis] as isize;
        let source_of = |at: isize| match mode {
            PadMode::Wrap => at.rem_euclid(len),
            PadMode::Symmetric => at.rem_euclid(2 * len).min((-1 - at).rem_euclid(2 * len)),
            PadMode::Reflect if len > 1 => {
                at.rem_euclid(2 * len - 2).min((-at).rem_euclid(2 * len - 2))
            }
            _ => at.clamp(0, len - 1),
        };
        let mut pieces = Vec::new();
        for cut in runs((-(before as isize)..len + after as isize).map(|at| source_of(at) as usize))
        {
            let mut cuts: Vec<_> = shape.iter().map(|&dim| Cut::span(0, dim)).collect();
            cuts[axis] = cut;
            pieces.push(cx.graph.apply(Op::Slice(cuts), &[tensor])?);
        }
        tensor = cx.graph.apply(Op::Concat { axis }, &pieces)?;
    }
    Ok(tensor)
}

/// Cuts a list of indexes into evenly spaced runs.
pub fn runs(indexes: impl Iterator<Item = usize>) -> Vec<Cut> {
    let mut cuts: Vec<Cut> = Vec::new();
    for index in indexes {
        match cuts.last_mut() {
            Some(cut) if cut.count == 1 => {
                (cut.step, cut.count) = (index as isize - cut.start as isize, 2)
            }
            Some(cut) if cut.start as isize + cut.step * cut.count as isize == index as isize => {
                cut.count += 1
            }
            _ => cuts.push(Cut::span(index, 1)),
        }
    }
    cuts
}

/// Adds the stage that fills `parts` of `output`, with as many rows as all the parts allow.
fn push_copy(cx: &mut Lowering<'_>, parts: &[Part], output: TensorId) {
    let result = cx.graph[output].clone();
    let unit = result.dtype().size();
    let strides = nest::strides(&result.shape, unit);
    let walks: Vec<_> = parts.iter().map(|part| part.walks(&strides, unit)).collect();
    let splits_into_rows = |&axes: &usize| {
        let mut each = parts.iter().zip(&walks);
        each.all(|(part, walks)| {
            part.size[..axes] == result.shape[..axes] && nest::as_rows(&walks[..axes]).is_some()
        })
    };
    let row_axes = (0..=result.row_axes()).rev().find(splits_into_rows).unwrap_or(0);
    let rows = result.shape[..row_axes].iter().product();

    let (mut params, mut inputs, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (part, walks) in parts.iter().zip(&walks) {
        let pitch = nest::as_rows(&walks[..row_axes]).map_or(0, |walk| walk.steps[0] as usize);
        let mut within = nest::simplified(walks[row_axes..].iter().copied());
        let is_one_run = |walk: &mut Walk| walk.steps == [unit as isize, unit as isize, 0];
        let run = within.pop_if(is_one_run).map_or(unit, |walk| walk.count * unit);
        let distances = within.iter().map(|walk| (walk.count as isize - 1) * walk.steps[0]);
        let behind = -distances.clone().filter(|&distance| distance < 0).sum::<isize>() as usize;
        let ahead = distances.filter(|&distance| distance > 0).sum::<isize>() as usize;
        let target: usize =
            part.corner.iter().zip(&strides).map(|(&at, &stride)| at * stride as usize).sum();
        let each = Move {
            input: inputs.len() as u32,
            source: behind as u32,
            target: target as u32,
            run: run as u32,
            level_count: within.len() as u32,
        };
        params.extend([each.as_bytes(), nest::levels(&within).as_bytes()].concat());
        let window = (part.start * unit - behind, pitch, behind + ahead + run);
        inputs.push(nest::strided_rows(cx, part.source, rows, window));
        bytes += part.size[row_axes..].iter().product::<usize>() * unit;
    }
    let outputs = vec![cx.rows(output, rows)];
    cx.push(Stage {
        kernel: id::COPY,
        params,
        inputs,
        outputs,
        extent: rows,
        unit_work: bytes,
        ..Stage::default()
    });
}
