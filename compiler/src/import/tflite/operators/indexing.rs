//! The gather and scatter families.

use pellet_runtime::DType;

use super::{Converted, Family, Site};
use crate::error::{Refusal, ensure};
use crate::graph::op::{BinaryOp, Comparison};
use crate::graph::{Op, TensorId};
use crate::import::tflite::site::axis_of;

pub const OPERATORS: Family = &[
    ("EMBEDDING_LOOKUP", embedding_lookup),
    ("GATHER", gather),
    ("GATHER_ND", gather_nd),
    ("ONE_HOT", one_hot),
    ("SCATTER_ND", scatter_nd),
    ("SEGMENT_SUM", |site| {
        let count = site.sizes(1)?.into_iter().max().map_or(0, |last| last + 1);
        segments(site, count, BinaryOp::Add, 0.0)
    }),
    ("SPARSE_TO_DENSE", sparse_to_dense),
    ("UNSORTED_SEGMENT_MAX", |site| unsorted_segments(site, BinaryOp::Max, f32::MIN)),
    ("UNSORTED_SEGMENT_MIN", |site| unsorted_segments(site, BinaryOp::Min, f32::MAX)),
    ("UNSORTED_SEGMENT_PROD", |site| unsorted_segments(site, BinaryOp::Mul, 1.0)),
    ("UNSORTED_SEGMENT_SUM", |site| unsorted_segments(site, BinaryOp::Add, 0.0)),
];

/// Indexes into axes of at most `len`. The graph counts a negative one from the end, where TFLite
/// has an error, so it is sent past the end.
pub fn strict(site: &mut Site<'_>, indexes: TensorId, len: usize) -> Result<TensorId, Refusal> {
    let past_the_end = len.next_power_of_two() as f32;
    let at_least_minus_one = site.with(BinaryOp::Max, indexes, -1.0)?;
    site.with(BinaryOp::Prelu, at_least_minus_one, -past_the_end)
}

fn gather(site: &mut Site<'_>) -> Converted {
    let (shape, batch_axes) = (site.shape(0)?, site.options.scalar::<i32>(1, 0)?);
    let axis = site.axis(0, shape.len())?;
    let batch_axes = match usize::try_from(batch_axes) {
        Ok(count) => count,
        Err(_) => axis_of(batch_axes.into(), site.shape(1)?.len())?,
    };
    let mut indexes = site.input(1)?;
    if site.graph[indexes].dtype() == DType::I16 {
        indexes = site.cast(indexes, DType::I32)?;
    }
    let indexes = strict(site, indexes, shape[axis])?;
    site.moved(Op::Gather { axis, batch_axes }, &[site.input(0)?, indexes])
}

fn longest(shape: &[usize]) -> usize {
    shape.iter().copied().max().unwrap_or(1)
}

fn gather_nd(site: &mut Site<'_>) -> Converted {
    let indexes = strict(site, site.input(1)?, longest(&site.shape(0)?))?;
    site.moved(Op::GatherNd { batch_axes: 0 }, &[site.input(0)?, indexes])
}

/// A quantised table stays so in the blob, and only the rows that are looked up become floats.
fn embedding_lookup(site: &mut Site<'_>) -> Converted {
    let (table, shape) = (site.input(1)?, site.shape(1)?);
    let indexes = strict(site, site.input(0)?, longest(&shape))?;
    let look_up = Op::Gather { axis: 0, batch_axes: 0 };
    let quant = site.graph[table].ty.quant.clone();
    let Some(quant) = quant.filter(|_| site.output_type().is_ok_and(|ty| ty.dtype == DType::F32))
    else {
        let rows = site.graph.apply(look_up, &[table, indexes])?;
        return site.give_cast(rows);
    };
    ensure!(quant.axis == 0, "{} needs one scale, or one for each row", site.graph[table]);
    // The values are symmetric and signed, even where early converters marked them as uint8.
    let stored = site.graph.apply(Op::Cast(DType::I8), &[table])?;
    let rows = site.graph.apply(look_up.clone(), &[stored, indexes])?;
    let rows = site.cast(rows, DType::F32)?;
    let column = [vec![quant.scales.len()], vec![1; shape.len() - 1]].concat();
    let mut scales = site.graph.constant(&column, &quant.scales)?;
    if quant.is_per_axis() {
        scales = site.graph.apply(look_up, &[scales, indexes])?;
    }
    let result = site.binary(BinaryOp::Mul, rows, scales)?;
    site.give(&[result])
}

fn one_hot(site: &mut Site<'_>) -> Converted {
    let (mut shape, depth) = (site.shape(0)?, site.integer(1)?.max(0) as usize);
    let axis = site.axis(0, shape.len() + 1)?;
    shape.insert(axis, 1);
    let (indexes, places) = (site.graph.reshape(site.input(0)?, &shape)?, site.count_up(depth)?);
    let along = [vec![depth], vec![1; shape.len() - 1 - axis]].concat();
    let places = site.graph.reshape(places, &along)?;
    let places = site.cast(places, site.graph[indexes].dtype())?;
    let is_hot = site.graph.apply(Op::Compare(Comparison::Equal), &[indexes, places])?;
    site.moved(Op::Select, &[is_hot, site.input(2)?, site.input(3)?])
}

/// A tensor of `shape`, all `value`, of the plain type of `like`.
fn filled(
    site: &mut Site<'_>,
    shape: &[usize],
    value: f32,
    like: TensorId,
) -> Result<TensorId, Refusal> {
    let dtype = site.graph[like].dtype();
    let value = match dtype.is_float() {
        true => site.graph.constant(&[], &[value])?,
        false => site.graph.constant(&[], &[value as i32])?,
    };
    let value = site.cast(value, dtype)?;
    site.graph.apply(Op::Expand(shape.to_vec()), &[value])
}

/// Updates with the same index add up, as stored values.
fn scatter_nd(site: &mut Site<'_>) -> Converted {
    let (shape, updates) = (site.sizes(2)?, site.input(1)?);
    let zeros = filled(site, &shape, 0.0, updates)?;
    let indexes = strict(site, site.input(0)?, longest(&shape))?;
    site.moved(Op::ScatterNd { combine: Some(BinaryOp::Add) }, &[zeros, indexes, updates])
}

fn sparse_to_dense(site: &mut Site<'_>) -> Converted {
    let (shape, count) = (site.sizes(1)?, site.shape(0)?.first().copied().unwrap_or(1));
    let indexes = site.graph.reshape(site.input(0)?, &[count, shape.len()])?;
    let indexes = strict(site, indexes, longest(&shape))?;
    let values = site.graph.apply(Op::Expand(vec![count]), &[site.input(2)?])?;
    let background = site.graph.apply(Op::Expand(shape), &[site.input(3)?])?;
    site.moved(Op::ScatterNd { combine: None }, &[background, indexes, values])
}

fn unsorted_segments(site: &mut Site<'_>, op: BinaryOp, empty: f32) -> Converted {
    segments(site, site.integer(2)?.max(0) as usize, op, empty)
}

/// Combines the slices that have the same ID. Those with a negative one are left out.
fn segments(site: &mut Site<'_>, count: usize, op: BinaryOp, empty: f32) -> Converted {
    let (data, id_shape) = (site.input(0)?, site.shape(1)?);
    let slice = site.graph[data].shape.get(id_shape.len()..).unwrap_or_default();
    // They land in a spare first row, so that an ID past the last is still out of range.
    let start = filled(site, &[&[count + 1], slice].concat(), empty, data)?;
    let ids = site.graph.reshape(site.input(1)?, &[id_shape, vec![1]].concat())?;
    let ids = site.with(BinaryOp::Max, ids, -1.0)?;
    let rows = site.with(BinaryOp::Add, ids, 1.0)?;
    let combined = site.graph.apply(Op::ScatterNd { combine: Some(op) }, &[start, rows, data])?;
    let result = site.span(combined, 0, 1, count)?;
    site.give(&[result])
}
