//! Operators that change only a shape, or that make a tensor from one.

use pellet_runtime::DType;

use super::{Converted, Family, Site};
use crate::error::{Refusal, ensure};
use crate::graph::Op;
use crate::graph::op::BinaryOp;
use crate::import::tflite::site::axis_of;

pub const OPERATORS: Family = &[
    ("BROADCAST_ARGS", broadcast_args),
    ("BROADCAST_TO", |site| site.moved(Op::Expand(site.sizes(1)?), &[site.input(0)?])),
    ("EXPAND_DIMS", expand_dims),
    ("FILL", |site| site.moved(Op::Expand(site.sizes(0)?), &[site.input(1)?])),
    ("RANGE", range),
    ("RANK", |site| give_sizes(site, &[], &[site.shape(0)?.len()])),
    ("RESHAPE", reshape),
    ("SHAPE", |site| site.shape(0).and_then(|shape| give_sizes(site, &[shape.len()], &shape))),
    ("SQUEEZE", squeeze),
    ("ZEROS_LIKE", zeros_like),
];

fn give_sizes(site: &mut Site<'_>, shape: &[usize], sizes: &[usize]) -> Converted {
    let sizes =
        site.graph.constant(shape, &sizes.iter().map(|&it| it as i32).collect::<Vec<_>>())?;
    site.give_cast(sizes)
}

fn broadcast_args(site: &mut Site<'_>) -> Converted {
    let shape = crate::graph::broadcast(&site.sizes(0)?, &site.sizes(1)?)?;
    give_sizes(site, &[shape.len()], &shape)
}

/// The new shape is a second input, an option or, failing those, the output's own.
fn reshape(site: &mut Site<'_>) -> Converted {
    let input = site.input(0)?;
    let option = site.options.vector::<i32>(0)?;
    let wanted = match site.optional(1).map(|id| &site.graph[id]) {
        Some(shape) if shape.rank() == 1 => shape.integers()?,
        // Early converters wrote a scalar's shape as one zero.
        _ if option == [0] => Vec::new(),
        _ if option.is_empty() => site.stored_output()?.shape.iter().map(|&it| it.into()).collect(),
        _ => option.into_iter().map(i64::from).collect(),
    };
    let known =
        wanted.iter().filter_map(|&dim| usize::try_from(dim).ok()).fold(1, usize::saturating_mul);
    let rest = site.graph[input].elements() / known.max(1);
    let shape: Vec<_> = wanted.iter().map(|&dim| dim.try_into().unwrap_or(rest)).collect();
    site.give_reshaped(input, &shape)
}

fn squeeze(site: &mut Site<'_>) -> Converted {
    let (shape, given) = (site.shape(0)?, site.options.vector::<i32>(0)?);
    let axes = given.into_iter().map(|axis| axis_of(axis.into(), shape.len()));
    let axes = axes.collect::<Result<Vec<_>, _>>()?;
    let goes = |axis: &usize| if axes.is_empty() { shape[*axis] == 1 } else { axes.contains(axis) };
    let kept: Vec<_> = (0..shape.len()).filter(|axis| !goes(axis)).map(|it| shape[it]).collect();
    site.give_reshaped(site.input(0)?, &kept)
}

fn expand_dims(site: &mut Site<'_>) -> Converted {
    let mut shape = site.shape(0)?;
    shape.insert(axis_of(site.integer(1)?, shape.len() + 1)?, 1);
    site.give_reshaped(site.input(0)?, &shape)
}

/// The reference stores zeros, whatever the zero point.
fn zeros_like(site: &mut Site<'_>) -> Converted {
    let zero = site.graph.constant(&[], &[0])?;
    let zero = site.cast(zero, site.output_type()?.dtype)?;
    site.moved(Op::Expand(site.shape(0)?), &[zero])
}

fn range(site: &mut Site<'_>) -> Converted {
    let dtype = site.graph[site.input(0)?].dtype();
    let number = |input| -> Result<f64, Refusal> {
        Ok(if dtype == DType::F32 {
            site.float(input)?.into()
        } else {
            site.integer(input)? as f64
        })
    };
    let (start, limit, step) = (number(0)?, number(1)?, number(2)?);
    let steps = (limit - start) / step;
    let count = if dtype == DType::F32 { f64::from(steps as f32) } else { steps }.ceil();
    ensure!(count >= 0.0, "steps of {step} do not lead from {start} to {limit}");
    let counted = site.count_up(count as usize)?;
    let counted = site.cast(counted, dtype)?;
    let distances = site.binary(BinaryOp::Mul, counted, site.input(2)?)?;
    let result = site.binary(BinaryOp::Add, distances, site.input(0)?)?;
    site.give(&[result])
}
