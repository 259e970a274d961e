//! Resizing pictures.

use super::{Converted, Family, Site};
use crate::error::{Refusal, ensure, refuse};
use crate::graph::Op;
use crate::graph::op::{Coordinates, NearestRounding, Resize, ResizeFilter};

pub const OPERATORS: Family =
    &[("RESIZE_BILINEAR", bilinear), ("RESIZE_NEAREST_NEIGHBOR", nearest)];

/// The input's shape and the output's.
fn shapes(site: &Site<'_>) -> Result<[[usize; 4]; 2], Refusal> {
    let input = site.dims(0)?;
    let [height, width] = site.sizes(1)?[..] else { refuse!("it needs a height and a width") };
    ensure!(height.max(width) <= 1 << 24 && !input.contains(&0), "its sizes are out of range");
    let output = [input[0], height, width, input[3]];
    site.graph.room_for(site.graph[site.input(0)?].dtype(), &output)?;
    Ok([input, output])
}

fn resize([input, output]: [[usize; 4]; 2], filter: ResizeFilter, coordinates: Coordinates) -> Op {
    let scales = output.iter().zip(input).map(|(&to, from)| to as f32 / from as f32).collect();
    Op::Resize(Resize { shape: output.to_vec(), scales, filter, coordinates, antialias: false })
}

fn bilinear(site: &mut Site<'_>) -> Converted {
    let coordinates = match (site.options.flag(2)?, site.options.flag(3)?) {
        (false, false) => Coordinates::Asymmetric,
        (true, false) => Coordinates::AlignCorners,
        (false, true) => Coordinates::HalfPixel,
        (true, true) => refuse!("it cannot both align corners and centre half pixels"),
    };
    site.moved(resize(shapes(site)?, ResizeFilter::Linear, coordinates), &[site.input(0)?])
}

fn nearest(site: &mut Site<'_>) -> Converted {
    let (aligns_corners, is_half_pixel) = (site.options.flag(0)?, site.options.flag(1)?);
    let (shapes @ [input, output], mut x) = (shapes(site)?, site.input(0)?);
    let sources = |axis: usize| -> Vec<_> {
        let ends = usize::from(aligns_corners && output[axis] > 1);
        let step = (input[axis] - ends) as f32 / (output[axis] - ends) as f32;
        let offset = if is_half_pixel { 0.5 } else { 0.0 };
        let places = (0..output[axis]).map(|position| (position as f32 + offset) * step);
        let rounded = places.map(|place| if aligns_corners { place.round() } else { place });
        rounded.map(|place| (place as i32).min(input[axis] as i32 - 1)).collect()
    };
    let only_repeats = |axis: usize| {
        let times = output[axis] / input[axis];
        let repeated = (0..input[axis] as i32).flat_map(|at| std::iter::repeat_n(at, times));
        repeated.eq(sources(axis))
    };
    if only_repeats(1) && only_repeats(2) {
        let filter = ResizeFilter::Nearest(NearestRounding::Floor);
        return site.moved(resize(shapes, filter, Coordinates::TfHalfPixelForNearest), &[x]);
    }
    // Elsewhere a position can fall on a pixel's edge, where only TFLite's own rounding will do.
    for axis in [1, 2] {
        let indexes = site.graph.constant(&[output[axis]], &sources(axis))?;
        x = site.graph.apply(Op::Gather { axis, batch_axes: 0 }, &[x, indexes])?;
    }
    site.give(&[x])
}
