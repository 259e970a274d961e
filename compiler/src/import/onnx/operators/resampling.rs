//! Resizing, and sampling at computed positions.

use pellet_runtime::DType;

use super::shapes::chosen_axes;
use super::{Built, Operator, Site, one};
use crate::error::{Refusal, ensure};
use crate::graph::op::{
    BinaryOp, Comparison, Coordinates, NearestRounding, Resize, ResizeFilter, UnaryOp,
};
use crate::graph::{Op, TensorId};
use crate::import::onnx::site::{size, sizes};

pub const OPERATORS: &[Operator] = &[
    one("AffineGrid", affine_grid),
    one("GridSample", grid_sample).note("Nearest or linear"),
    one("Resize", |s| if s.opset() < 11 { upsample(s) } else { resize(s) })
        .note("Not with `tf_crop_and_resize`; `align_corners` needs sizes, or scales that give whole lengths"),
    one("Upsample", upsample),
];

/// What resizing meant before opset 11.
fn upsample(s: &Site<'_>) -> Built {
    let x = s.moved(0)?;
    let scales = match s.optional(1)? {
        Some(scales) => s.known_floats(scales)?,
        None => s.required("scales")?.floats.clone(),
    };
    let shrinks = scales.iter().any(|&scale| scale < 1.0);
    let filter = match s.text("mode", "nearest") {
        "nearest" if shrinks => ResizeFilter::Nearest(NearestRounding::Ceil),
        "nearest" => ResizeFilter::Nearest(NearestRounding::Floor),
        "linear" | "bilinear" => ResizeFilter::Linear,
        _ => return Err(s.unsupported("mode")),
    };
    let shape = scaled(&s.shape(x), &scales, f32::floor)?;
    apply(
        s,
        Resize { shape, scales, filter, coordinates: Coordinates::Asymmetric, antialias: false },
    )
}

fn apply(s: &Site<'_>, resize: Resize) -> Built {
    let x = s.moved(0)?;
    if s.tensor(x).ty.quant.as_ref().is_some_and(|quant| !quant.is_per_axis())
        && matches!(resize.filter, ResizeFilter::Nearest(_))
    {
        return s.apply(Op::Resize(resize), &[x]);
    }
    s.as_float(s.input(0)?, |x| s.apply(Op::Resize(resize), &[x]))
}

fn scaled(shape: &[usize], scales: &[f32], round: fn(f32) -> f32) -> Result<Vec<usize>, Refusal> {
    shape.iter().zip(scales).map(|(&dim, scale)| size(round(dim as f32 * scale) as i64)).collect()
}

fn resize(s: &Site<'_>) -> Built {
    let (shape, scales) = target(s, s.moved(0)?)?;
    let filter = match s.text("mode", "nearest") {
        "nearest" => ResizeFilter::Nearest(match s.text("nearest_mode", "round_prefer_floor") {
            "round_prefer_floor" => NearestRounding::HalfDown,
            "round_prefer_ceil" => NearestRounding::HalfUp,
            "floor" => NearestRounding::Floor,
            "ceil" => NearestRounding::Ceil,
            _ => return Err(s.unsupported("nearest_mode")),
        }),
        "linear" => ResizeFilter::Linear,
        "cubic" => ResizeFilter::Cubic {
            a: s.float("cubic_coeff_a", -0.75),
            excludes_outside: s.flag("exclude_outside"),
        },
        _ => return Err(s.unsupported("mode")),
    };
    let coordinates = match s.text("coordinate_transformation_mode", "half_pixel") {
        "half_pixel" => Coordinates::HalfPixel,
        "half_pixel_symmetric" => Coordinates::HalfPixelSymmetric,
        "pytorch_half_pixel" => Coordinates::PytorchHalfPixel,
        "tf_half_pixel_for_nn" => Coordinates::TfHalfPixelForNearest,
        "align_corners" => Coordinates::AlignCorners,
        "asymmetric" => Coordinates::Asymmetric,
        _ => return Err(s.unsupported("coordinate_transformation_mode")),
    };
    // The standard aligns the corners of the length before it is rounded, and ONNX Runtime after.
    let mut lengths = s.shape(s.moved(0)?).into_iter().zip(&scales).zip(&shape);
    let is_whole =
        lengths.all(|((old, scale), &new)| (old as f32 * scale / new as f32 - 1.0).abs() < 1e-6);
    ensure!(
        is_whole || coordinates != Coordinates::AlignCorners,
        "engines disagree on align_corners with a scale that gives no whole length; export it with sizes"
    );
    apply(s, Resize { shape, scales, filter, coordinates, antialias: s.flag("antialias") })
}

/// The output's shape and each axis's scale, from whichever of the two the node gives.
fn target(s: &Site<'_>, x: TensorId) -> Result<(Vec<usize>, Vec<f32>), Refusal> {
    let (mut shape, axes) = (s.shape(x), chosen_axes(s, x, s.ints("axes"))?);
    let lengths: Vec<_> = axes.iter().map(|&axis| shape[axis]).collect();
    let (new_lengths, new_scales) = match s.list("sizes", 3)?.filter(|given| !given.is_empty()) {
        Some(given) => fitted(s, &lengths, sizes(&given)?)?,
        None => {
            let given = s.known_floats(s.input(2)?)?;
            (scaled(&lengths, &given, f32::floor)?, given)
        }
    };
    let fits = new_lengths.len() == axes.len() && new_scales.len() == axes.len();
    ensure!(fits, "its sizes or scales do not suit {}", s.tensor(x));
    let mut scales = vec![1.0; shape.len()];
    for (index, axis) in axes.into_iter().enumerate() {
        (shape[axis], scales[axis]) = (new_lengths[index], new_scales[index]);
    }
    Ok((shape, scales))
}

fn fitted(s: &Site<'_>, old: &[usize], new: Vec<usize>) -> Result<(Vec<usize>, Vec<f32>), Refusal> {
    let ratios = new.iter().zip(old).map(|(&new, &old)| new as f32 / old as f32);
    let common = match s.text("keep_aspect_ratio_policy", "stretch") {
        "stretch" => return Ok((new.clone(), ratios.collect())),
        "not_larger" => ratios.fold(f32::INFINITY, f32::min),
        "not_smaller" => ratios.fold(0.0, f32::max),
        _ => return Err(s.unsupported("keep_aspect_ratio_policy")),
    };
    let scales = vec![common; new.len()];
    Ok((scaled(old, &scales, f32::round)?, scales))
}

/// Each position of a picture, from -1 to 1 with its last axis first, times the transforms.
fn affine_grid(s: &Site<'_>) -> Built {
    let shape = sizes(&s.required_list("size", 1)?)?;
    ensure!(matches!(shape.len(), 4 | 5), "its size must have 4 or 5 axes");
    let (size, rank) = (&shape[2..], shape.len() - 2);
    let coordinate = |at: usize| {
        let Some(axis) = (rank - 1).checked_sub(at % (rank + 1)) else { return 1.0 };
        let (len, later) = (size[axis], size[axis + 1..].iter().product::<usize>());
        let index = (at / (rank + 1) / later % len) as f32;
        match s.flag("align_corners") {
            true => 2.0 * index / (len - 1).max(1) as f32 - 1.0,
            false => (2.0 * index + 1.0) / len as f32 - 1.0,
        }
    };
    let grid = s.table(&[size, &[rank + 1]].concat(), coordinate)?;
    let grid = s.regroup(grid, 0..rank, &[size.iter().product()])?;
    s.regroup(s.matmul(grid, s.transpose(s.input(0)?, &[0, 2, 1])?)?, 1..2, size)
}

/// A place in a flattened picture for each output position, and how much it counts.
struct Neighbour {
    place: TensorId,
    weight: TensorId,
}

fn grid_sample(s: &Site<'_>) -> Built {
    let (x, grid) = (s.input(0)?, s.input(1)?);
    let shape = s.shape_from(x, 3)?;
    let (size, last) = (&shape[2..], shape.len() - 1);
    let fits = s.rank(grid) == shape.len() && s.tensor(grid).channels() == size.len();
    ensure!(fits && s.elements(x) > 0, "{} does not suit {}", s.tensor(grid), s.tensor(x));
    let mut corners = neighbours(s, s.pick(grid, last, size.len() - 1)?, size[0])?;
    for (axis, &len) in size.iter().enumerate().skip(1) {
        let along = neighbours(s, s.pick(grid, last, size.len() - 1 - axis)?, len)?;
        let stride = s.constant(&[], &[len as i32])?;
        let pairs = corners.iter().flat_map(|outer| along.iter().map(move |inner| (outer, inner)));
        let joined = pairs.map(|(outer, inner)| {
            let place = s.add(s.mul(outer.place, stride)?, inner.place)?;
            Ok(Neighbour { place, weight: s.mul(outer.weight, inner.weight)? })
        });
        corners = joined.collect::<Result<_, Refusal>>()?;
    }
    s.on_last_axis(x, 1, |x| {
        let pixels = s.regroup(x, 1..last, &[size.iter().product()])?;
        let term = |corner: &Neighbour| {
            let values = s.apply(Op::Gather { axis: 1, batch_axes: 1 }, &[pixels, corner.place])?;
            s.mul(values, s.unsqueeze(corner.weight, last)?)
        };
        corners[1..].iter().try_fold(term(&corners[0])?, |sum, corner| s.add(sum, term(corner)?))
    })
}

/// The indexes along an axis of `len` that each coordinate, from -1 to 1, reads.
fn neighbours(s: &Site<'_>, coordinate: TensorId, len: usize) -> Result<Vec<Neighbour>, Refusal> {
    let last = (len - 1) as f32;
    let (low, extent) = if s.flag("align_corners") { (0.0, last) } else { (-0.5, last + 1.0) };
    let mut distance = s.mul(s.add(coordinate, 1.0)?, extent / 2.0)?;
    let padding = s.text("padding_mode", "zeros");
    if padding == "reflection" && extent > 0.0 {
        let within_period = s.binary(BinaryOp::FloorMod, distance, 2.0 * extent)?;
        distance = s.binary(BinaryOp::Min, within_period, s.sub(2.0 * extent, within_period)?)?;
    }
    let position = match padding {
        "zeros" => s.add(distance, low)?,
        "border" | "reflection" => s.clamp(s.add(distance, low)?, 0.0, last)?,
        _ => return Err(s.unsupported("padding_mode")),
    };
    let neighbour = |index: TensorId| -> Result<_, Refusal> {
        let inside = s.clamp(index, 0.0, last)?;
        let weight = s.cast(s.compare(Comparison::Equal, inside, index)?, DType::F32)?;
        Ok(Neighbour { place: s.cast(inside, DType::I32)?, weight })
    };
    match s.text("mode", "linear") {
        "nearest" => Ok(vec![neighbour(s.unary(UnaryOp::Round, position)?)?]),
        "linear" | "bilinear" => {
            let before = s.unary(UnaryOp::Floor, position)?;
            let fraction = s.sub(position, before)?;
            let shares = [(before, s.sub(1.0, fraction)?), (s.add(before, 1.0)?, fraction)];
            let weighted = shares.into_iter().map(|(index, share)| {
                let whole = neighbour(index)?;
                Ok(Neighbour { weight: s.mul(whole.weight, share)?, ..whole })
            });
            weighted.collect()
        }
        _ => Err(s.unsupported("mode")),
    }
}
