//! Pooling, and its inverse.

use pellet_runtime::DType;

use super::convolution::{channels_last, slides, spatial, stated_slides};
use super::{Built, Operator, Site, Tensors, many, one};
use crate::error::{Refusal, ensure};
use crate::graph::op::{BinaryOp, Clamp, Cut, PoolKind, ReduceOp, Slide, UnaryOp};
use crate::graph::{Op, TensorId};
use crate::import::onnx::site::sizes;

pub const OPERATORS: &[Operator] = &[
    one("AveragePool", average_pool)
        .note("Not dilated with both `ceil_mode` and `count_include_pad`"),
    one("GlobalAveragePool", |s| global(s, ReduceOp::Mean, s.input(0)?)),
    one("GlobalLpPool", |s| p_norm(s, |powers| global(s, ReduceOp::Sum, powers))),
    one("GlobalMaxPool", |s| global(s, ReduceOp::Max, s.input(0)?)),
    one("LpPool", |s| p_norm(s, |powers| Window::of(s)?.sums(s, powers))),
    many("MaxPool", max_pool),
    one("MaxUnpool", max_unpool),
];

pub fn global(s: &Site<'_>, op: ReduceOp, x: TensorId) -> Built {
    s.reduce(op, x, 2..s.rank(x))
}

struct Window {
    taps: Vec<usize>,
    /// With the padding that the node states.
    stated: Vec<Slide>,
    /// With more after it, where a last window hangs over that.
    slides: Vec<Slide>,
}

impl Window {
    fn of(s: &Site<'_>) -> Result<Self, Refusal> {
        let (size, taps) = (spatial(s, s.moved(0)?)?, sizes(&s.required("kernel_shape")?.ints)?);
        let stated = slides(s, &size, &taps)?;
        let mut slides = stated.clone();
        for (axis, slide) in slides.iter_mut().enumerate().filter(|_| s.flag("ceil_mode")) {
            let (inside, reach) = (slide.pad_before + size[axis], slide.reach(taps[axis]));
            let last_start =
                (inside + slide.pad_after).saturating_sub(reach).next_multiple_of(slide.stride);
            // A window that would start in the padding after the input is left out.
            if last_start < inside {
                slide.pad_after = slide.pad_after.max((last_start + reach).saturating_sub(inside));
            }
        }
        Ok(Self { taps, stated, slides })
    }

    /// Pools with the padding of `explicit` made of zeros, which count.
    fn pool(&self, s: &Site<'_>, kind: PoolKind, x: TensorId, explicit: &[Slide]) -> Built {
        let mut slides = self.slides.clone();
        for (slide, made) in slides.iter_mut().zip(explicit) {
            slide.pad_before -= made.pad_before;
            slide.pad_after -= made.pad_after;
        }
        let op = Op::Pool { kind, taps: self.taps.clone(), slides, clamp: Clamp::NONE };
        channels_last(s, s.pad(x, 2, &amounts(explicit), 0.0)?, |x| s.apply(op, &[x]))
    }

    fn area(&self) -> usize {
        self.taps.iter().copied().fold(1, usize::saturating_mul)
    }

    fn sums(&self, s: &Site<'_>, x: TensorId) -> Built {
        s.mul(self.pool(s, PoolKind::Average, x, &self.slides)?, self.area() as f32)
    }

    /// The values under each window of an output of `shape`, along a new last axis.
    fn patches(&self, s: &Site<'_>, x: TensorId, padding: f32, shape: &[usize]) -> Built {
        let padded = s.pad(x, 2, &amounts(&self.slides), padding)?;
        let under = |mut tap: usize| {
            let mut cuts: Vec<_> = shape.iter().map(|&dim| Cut::span(0, dim)).collect();
            for ((cut, slide), &taps) in
                cuts[2..].iter_mut().zip(&self.slides).zip(&self.taps).rev()
            {
                (cut.start, cut.step) = (tap % taps * slide.dilation, slide.stride as isize);
                tap /= taps;
            }
            s.slice(padded, cuts)
        };
        s.stack(&(0..self.area()).map(under).collect::<Result<Vec<_>, _>>()?, shape.len())
    }
}

fn amounts(slides: &[Slide]) -> Vec<(usize, usize)> {
    slides.iter().map(|slide| (slide.pad_before, slide.pad_after)).collect()
}

pub fn average_pool(s: &Site<'_>) -> Built {
    let window = Window::of(s)?;
    let counted = if s.flag("count_include_pad") { &window.stated[..] } else { &[] };
    // The standard counts what hangs over the padding, and ONNX Runtime does not. PyTorch, where such
    // pools come from, settles it for the latter, but has no dilated ones.
    let is_disputed =
        counted.iter().zip(&window.slides).any(|(own, all)| own != all && own.dilation > 1);
    ensure!(
        !is_disputed,
        "engines disagree on dilation with ceil_mode and count_include_pad; pad first"
    );
    window.pool(s, PoolKind::Average, s.input(0)?, counted)
}

fn p_norm(s: &Site<'_>, sum: impl FnOnce(TensorId) -> Built) -> Built {
    let power = s.int("p", 2) as f32;
    let powers = s.binary(BinaryOp::Pow, s.unary(UnaryOp::Abs, s.input(0)?)?, power)?;
    s.binary(BinaryOp::Pow, sum(powers)?, power.recip())
}

fn max_pool(s: &Site<'_>) -> Tensors {
    let (window, x) = (Window::of(s)?, s.moved(0)?);
    let pool = |x| window.pool(s, PoolKind::Max, x, &[]);
    let is_quantized = s.tensor(x).ty.quant.as_ref().is_some_and(|quant| !quant.is_per_axis());
    let largest = if is_quantized { pool(x)? } else { s.as_float(s.input(0)?, pool)? };
    let places = s.has_outputs_from(1).then(|| places_of_largest(s, &window, &s.shape(largest)));
    Ok([largest].into_iter().chain(places.transpose()?).collect())
}

/// Where each window's largest value lies in the flattened input.
fn places_of_largest(s: &Site<'_>, window: &Window, shape: &[usize]) -> Built {
    let x = s.cast(s.input(0)?, DType::F32)?;
    let (axis, mut size) = (shape.len(), spatial(s, x)?);
    let values = window.patches(s, x, f32::NEG_INFINITY, shape)?;
    let tap = s.apply(Op::ArgExtreme { axis, largest: true, last_of_ties: false }, &[values])?;

    let (area, mut order) = (size.iter().product(), (0..axis).collect::<Vec<_>>());
    if s.flag("storage_order") {
        size.reverse();
        order[2..].reverse();
    }
    let within = s.reshape(s.iota(area, 1, DType::I32)?, &[&[1, 1], &size[..]].concat())?;
    let within =
        window.patches(s, s.transpose(within, &order)?, 0.0, &[&[1, 1], &shape[2..]].concat())?;
    // The same places serve every picture and channel, so those become the gather's last axes.
    let planes = shape[0] * shape[1];
    let taps = s.move_axis(s.regroup(s.squeeze(tap, axis)?, 0..2, &[planes])?, 0, axis - 2)?;
    let gather = Op::Gather { axis: axis - 2, batch_axes: axis - 2 };
    let within = s.apply(gather, &[s.regroup(within, 0..2, &[])?, taps])?;
    let places = s.add(within, s.table(&[planes], |plane| (plane * area) as i32)?)?;
    s.cast(s.reshape(s.move_axis(places, axis - 2, 0)?, shape)?, DType::I64)
}

fn max_unpool(s: &Site<'_>) -> Built {
    let (x, places) = (s.input(0)?, s.input(1)?);
    let (mut shape, taps) = (s.shape_from(x, 3)?, sizes(&s.required("kernel_shape")?.ints)?);
    ensure!(taps.len() + 2 == shape.len(), "its window has another rank than its input");
    for ((dim, slide), taps) in shape[2..].iter_mut().zip(stated_slides(s, taps.len())?).zip(taps) {
        let full = dim.saturating_sub(1) * slide.stride + taps;
        *dim = full.saturating_sub(slide.pad_before + slide.pad_after);
    }
    let zeros = s.flatten(s.filled(&shape, 0.0, s.dtype(x))?)?;
    let inputs = [zeros, s.unsqueeze(s.flatten(places)?, 1)?, s.flatten(x)?];
    let spread = s.reshape(s.apply(Op::ScatterNd { combine: None }, &inputs)?, &shape)?;
    let wanted = s.list("output_shape", 2)?.map_or(Ok(shape.clone()), |given| sizes(&given))?;
    let added = wanted.iter().zip(&shape).map(|(wanted, dim)| (0, wanted.saturating_sub(*dim)));
    s.reshape(s.pad(spread, 0, &added.collect::<Vec<_>>(), 0.0)?, &wanted)
}
