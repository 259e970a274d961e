//! The gather and scatter families, and operators that choose elements by position.

use pellet_runtime::DType;

use super::{Built, Operator, Site, one};
use crate::error::{Refusal, ensure};
use crate::graph::Op;
use crate::graph::op::{BinaryOp, Comparison};
use crate::import::onnx::site::{axis, size};

pub const OPERATORS: &[Operator] = &[
    one("Compress", compress).note("With a constant condition"),
    one("Gather", gather),
    one("GatherElements", gather_elements),
    one("GatherND", gather_nd),
    one("OneHot", one_hot),
    one("ReverseSequence", reverse_sequence),
    one("Scatter", scatter_elements),
    one("ScatterElements", scatter_elements),
    one("ScatterND", |s| s.apply(Op::ScatterNd { combine: combination(s)? }, &s.all_inputs()?)),
    one("Trilu", triangle),
];

fn gather(s: &Site<'_>) -> Built {
    let (x, indexes) = (s.moved(0)?, s.input(1)?);
    let along = s.axis(x, 0)?;
    if !s.is_constant(indexes) || s.elements(indexes) != 1 {
        return s.gather(x, indexes, along);
    }
    // One known index is a slice, which is often a view.
    let (index, len) = (s.known_ints(indexes)?[0], s.shape(x)[along] as i64);
    ensure!(
        (-len..len).contains(&index),
        "index {index} is outside axis {along} of {}",
        s.tensor(x)
    );
    s.regroup(
        s.span(x, along, index.rem_euclid(len) as usize, 1)?,
        along..along + 1,
        &s.shape(indexes),
    )
}

fn gather_elements(s: &Site<'_>) -> Built {
    let x = s.input(0)?;
    s.gather_elements(x, s.input(1)?, s.axis(x, 0)?)
}

fn gather_nd(s: &Site<'_>) -> Built {
    s.apply(Op::GatherNd { batch_axes: size(s.int("batch_dims", 0))? }, &s.all_inputs()?)
}

fn combination(s: &Site<'_>) -> Result<Option<BinaryOp>, Refusal> {
    Ok(Some(match s.text("reduction", "none") {
        "none" => return Ok(None),
        "add" => BinaryOp::Add,
        "mul" => BinaryOp::Mul,
        "max" => BinaryOp::Max,
        "min" => BinaryOp::Min,
        _ => return Err(s.unsupported("reduction")),
    }))
}

/// Each index becomes a whole position, whose other coordinates are its own.
fn scatter_elements(s: &Site<'_>) -> Built {
    let (x, indexes, updates) = (s.input(0)?, s.input(1)?, s.input(2)?);
    let (along, shape) = (s.axis(x, 0)?, s.shape(indexes));
    let coordinate = |axis: usize| match axis == along {
        true => Ok(indexes),
        false => s.expand(s.iota(shape[axis], shape.len() - axis, s.dtype(indexes))?, &shape),
    };
    let coordinates: Vec<_> = (0..shape.len()).map(coordinate).collect::<Result<_, _>>()?;
    let positions = s.stack(&coordinates, shape.len())?;
    s.apply(Op::ScatterNd { combine: combination(s)? }, &[x, positions, updates])
}

fn compress(s: &Site<'_>) -> Built {
    let (x, condition) = (s.input(0)?, s.known_ints(s.input(1)?)?);
    let kept: Vec<_> =
        (0..condition.len() as i64).filter(|&at| condition[at as usize] != 0).collect();
    let indexes = s.constant(&[kept.len()], &kept)?;
    match s.attribute("axis") {
        Some(_) => s.gather(x, indexes, s.axis(x, 0)?),
        None => s.gather(s.flatten(x)?, indexes, 0),
    }
}

fn one_hot(s: &Site<'_>) -> Built {
    let (indexes, depth, values) = (s.input(0)?, s.size_input(1)?, s.input(2)?);
    let rank = s.rank(indexes) + 1;
    let along = axis(s.int("axis", -1), rank)?;
    let indexes = s.unsqueeze(s.cast(indexes, DType::I64)?, along)?;
    let from_end = s.add(indexes, s.constant(&[], &[depth as i64])?)?;
    let indexes = s.select(s.compare(Comparison::Less, indexes, 0.0)?, from_end, indexes)?;
    let is_hot = s.compare(Comparison::Equal, indexes, s.iota(depth, rank - along, DType::I64)?)?;
    s.select(is_hot, s.pick(values, 0, 1)?, s.pick(values, 0, 0)?)
}

fn reverse_sequence(s: &Site<'_>) -> Built {
    let time = axis(s.int("time_axis", 0), 2)?;
    let (x, lengths) = (s.move_axis(s.input(0)?, time, 1)?, s.along(s.input(1)?, 0, 2)?);
    let steps = s.iota(s.shape(x)[1], 1, s.dtype(lengths))?;
    let mirrored = s.sub(s.sub(lengths, 1.0)?, steps)?;
    let sources = s.select(s.compare(Comparison::Less, steps, lengths)?, mirrored, steps)?;
    s.move_axis(s.apply(Op::Gather { axis: 1, batch_axes: 1 }, &[x, sources])?, 1, time)
}

fn triangle(s: &Site<'_>) -> Built {
    let x = s.input(0)?;
    let shape = s.shape_from(x, 2)?;
    let rows = s.iota(shape[shape.len() - 2], 2, DType::I64)?;
    let offsets = s.sub(s.iota(shape[shape.len() - 1], 1, DType::I64)?, rows)?;
    let diagonal = s.optional(1)?.map_or_else(|| s.scalar(0.0, DType::I64), Ok)?;
    let side =
        if s.int("upper", 1) != 0 { Comparison::GreaterEqual } else { Comparison::LessEqual };
    s.select(s.compare(side, offsets, diagonal)?, x, 0.0)
}
