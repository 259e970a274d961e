//! Taking parts of a tensor, and replacing them.

use pellet_runtime::DType;

use super::indexing::strict;
use super::{Converted, Family, Site};
use crate::error::{Refusal, ensure, refuse};
use crate::graph::op::{BinaryOp, Cut};
use crate::graph::{Op, TensorId};
use crate::import::tflite::site::axis_of;

pub const OPERATORS: Family = &[
    ("DYNAMIC_UPDATE_SLICE", update_slice),
    ("REVERSE_V2", reverse),
    ("SLICE", slice),
    ("SPLIT", split),
    ("SPLIT_V", split_unevenly),
    ("STRIDED_SLICE", strided_slice),
    ("UNPACK", unpack),
];

fn parts(site: &mut Site<'_>, x: TensorId, axis: usize, sizes: &[usize]) -> Converted {
    let (whole, total) = (&site.graph[x], sizes.iter().sum::<usize>());
    ensure!(whole.shape[axis] == total, "{whole} cannot be split into {sizes:?} along axis {axis}");
    let starts = sizes.iter().scan(0, |next, &size| Some(std::mem::replace(next, *next + size)));
    starts.zip(sizes).map(|(start, &size)| site.span(x, axis, start, size)).collect()
}

fn split(site: &mut Site<'_>) -> Converted {
    let (shape, count) = (site.shape(1)?, site.output_count().max(1));
    let axis = axis_of(site.integer(0)?, shape.len())?;
    let parts = parts(site, site.input(1)?, axis, &vec![shape[axis] / count; count])?;
    site.give(&parts)
}

/// A size of -1 takes the rest.
fn split_unevenly(site: &mut Site<'_>) -> Converted {
    let (shape, sizes) = (site.shape(0)?, site.integers(1)?);
    ensure!(sizes.len() == site.output_count(), "it needs a size for each output");
    let axis = axis_of(site.integer(2)?, shape.len())?;
    let known = sizes.iter().filter_map(|&size| usize::try_from(size).ok());
    let rest = known.fold(shape[axis], usize::saturating_sub);
    let sizes: Vec<_> = sizes.into_iter().map(|size| size.try_into().unwrap_or(rest)).collect();
    let parts = parts(site, site.input(0)?, axis, &sizes)?;
    site.give(&parts)
}

fn unpack(site: &mut Site<'_>) -> Converted {
    let mut shape = site.shape(0)?;
    let axis = site.axis(1, shape.len())?;
    let mut parts = parts(site, site.input(0)?, axis, &vec![1; site.output_count()])?;
    shape.remove(axis);
    for part in &mut parts {
        *part = site.graph.reshape(*part, &shape)?;
    }
    site.give(&parts)
}

fn reverse(site: &mut Site<'_>) -> Converted {
    let mut cuts: Vec<_> = site.shape(0)?.into_iter().map(|dim| Cut::span(0, dim)).collect();
    for axis in site.integers(1)? {
        let axis = axis_of(axis, cuts.len())?;
        cuts[axis] = Cut { start: cuts[axis].count.saturating_sub(1), step: -1, ..cuts[axis] };
    }
    site.moved(Op::Slice(cuts), &[site.input(0)?])
}

/// A size of -1 takes the rest.
fn slice(site: &mut Site<'_>) -> Converted {
    let (shape, sizes) = (site.shape(0)?, site.integers(2)?);
    let fits = sizes.len() == shape.len() && site.shape(1)? == [shape.len()];
    ensure!(fits, "it needs a start and a size for each axis");
    if site.graph[site.input(1)?].data.is_none() {
        return slice_from_computed_start(site, &shape, &sizes);
    }
    let cut = |((start, size), dim): ((usize, i64), usize)| {
        Cut::span(start, size.try_into().unwrap_or(dim.saturating_sub(start)))
    };
    let cuts = site.sizes(1)?.into_iter().zip(sizes).zip(shape).map(cut).collect();
    site.moved(Op::Slice(cuts), &[site.input(0)?])
}

fn slice_from_computed_start(site: &mut Site<'_>, shape: &[usize], sizes: &[i64]) -> Converted {
    let (mut x, starts) = (site.input(0)?, site.cast(site.input(1)?, DType::I32)?);
    for (axis, (&size, &dim)) in sizes.iter().zip(shape).enumerate() {
        // The rest of an axis has a fixed size only if it is all of it.
        let size = usize::try_from(size).unwrap_or(dim);
        let (start, offsets) = (site.span(starts, 0, axis, 1)?, site.count_up(size)?);
        let indexes = site.binary(BinaryOp::Add, offsets, start)?;
        let indexes = strict(site, indexes, dim)?;
        x = site.graph.apply(Op::Gather { axis, batch_axes: 0 }, &[x, indexes])?;
    }
    site.give(&[x])
}

/// The start is moved so that the whole update fits.
fn update_slice(site: &mut Site<'_>) -> Converted {
    let (shape, size) = (site.shape(0)?, site.shape(1)?);
    let fits = size.len() == shape.len() && size.iter().zip(&shape).all(|(part, all)| part <= all);
    ensure!(fits, "the update does not fit in {}", site.graph[site.input(0)?]);
    let Some(last) = (0..shape.len()).rfind(|&axis| size[axis] < shape[axis]) else {
        return site.give(&[site.input(1)?]);
    };
    let starts = site.cast(site.input(2)?, DType::I32)?;
    let mut columns = Vec::new();
    for axis in 0..=last {
        let start = site.span(starts, 0, axis, 1)?;
        let start = site.with(BinaryOp::Max, start, 0.0)?;
        let start = site.with(BinaryOp::Min, start, (shape[axis] - size[axis]) as f32)?;
        let offsets = site.count_up(size[axis])?;
        let along = [vec![size[axis]], vec![1; last + 1 - axis]].concat();
        let offsets = site.graph.reshape(offsets, &along)?;
        let grid = site.graph.apply(Op::Expand([&size[..=last], &[1]].concat()), &[offsets])?;
        columns.push(site.binary(BinaryOp::Add, grid, start)?);
    }
    let indexes = site.graph.apply(Op::Concat { axis: last + 1 }, &columns)?;
    site.moved(Op::ScatterNd { combine: None }, &[site.input(0)?, indexes, site.input(1)?])
}

/// Each entry of the begins, ends and strides is one item of a NumPy index, as its masks say.
fn strided_slice(site: &mut Site<'_>) -> Converted {
    let (shape, [begins, ends, strides]) = (site.shape(0)?, [1, 2, 3].map(|it| site.integers(it)));
    let (begins, ends, strides, count) =
        (begins?, ends?, strides?, site.shape(1)?.iter().product());
    ensure!(
        ends.len() == count && strides.len() == count && count <= 32,
        "its indexes do not match"
    );
    let masks =
        (0..5).map(|slot| site.options.scalar::<u32>(slot, 0)).collect::<Result<Vec<_>, _>>()?;
    let flags = |item: usize| [0, 1, 2, 3, 4].map(|mask| masks[mask] >> item & 1 == 1);
    let takes_axis = |item: &usize| !flags(*item)[2] && !flags(*item)[3];
    let (mut cuts, mut kept) = (Vec::new(), Vec::new());
    // One more item stands for the axes that the index leaves out.
    for item in 0..=count {
        let [from_first, to_last, is_ellipsis, is_new, shrinks] =
            if item < count { flags(item) } else { [false, false, true, false, false] };
        if is_ellipsis {
            let end = shape.len().saturating_sub((item + 1..count).filter(takes_axis).count());
            let whole = shape.get(cuts.len()..end).unwrap_or_default();
            cuts.extend(whole.iter().map(|&dim| Cut::span(0, dim)));
            kept.extend(whole);
        } else if is_new {
            kept.push(1);
        } else {
            let Some(&dim) = shape.get(cuts.len()) else { refuse!("it has too many indexes") };
            let begin = (!from_first).then_some(begins[item]);
            let end = ends[item] + if site.options.flag(5)? { begins[item] } else { 0 };
            cuts.push(match shrinks {
                true => Cut::span(axis_of(begin.unwrap_or(0), dim).unwrap_or(dim), 1),
                false => cut(begin, (!to_last).then_some(end), strides[item], dim as i64)?,
            });
            kept.extend(cuts.last().filter(|_| !shrinks).map(|cut| cut.count));
        }
    }
    let sliced = site.graph.apply(Op::Slice(cuts), &[site.input(0)?])?;
    site.give_reshaped(sliced, &kept)
}

/// Python's `begin:end:step` on an axis of `len`.
fn cut(begin: Option<i64>, end: Option<i64>, step: i64, len: i64) -> Result<Cut, Refusal> {
    ensure!(step != 0, "it has a stride of 0");
    let (first, last) = if step > 0 { (0, len) } else { (len - 1, -1) };
    let place =
        |at: i64| if at < 0 { at + len } else { at }.clamp(first.min(last), first.max(last));
    let (start, end) = (begin.map_or(first, place), end.map_or(last, place));
    let count = ((end - start) * step.signum()).max(0).unsigned_abs().div_ceil(step.unsigned_abs());
    Ok(Cut { start: start.max(0) as usize, step: step as isize, count: count as usize })
}
