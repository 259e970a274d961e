//! Fourier transforms, as products with their bases, and the tables that audio front ends use.

use std::f64::consts::TAU;

use super::{Built, Operator, Site, one};
use crate::error::ensure;
use crate::graph::op::{Clamp, Slide};
use crate::graph::{Op, TensorId};
use crate::import::onnx::element;
use crate::import::onnx::site::{axis, size};

const AS_MATRIX: &str = "As a product with a matrix, whose size is the square of the length";

pub const OPERATORS: &[Operator] = &[
    one("BlackmanWindow", |s| window(s, [0.42, 0.5, 0.08])),
    one("DFT", transform).note(AS_MATRIX),
    one("HammingWindow", hamming_window),
    one("HannWindow", |s| window(s, [0.5, 0.5, 0.0])),
    one("MelWeightMatrix", mel_weights),
    one("STFT", short_time_transform).note(AS_MATRIX),
];

fn as_output_type(s: &Site<'_>, table: TensorId) -> Built {
    s.cast(table, element::working(s.int("output_datatype", 1))?)
}

fn window(s: &Site<'_>, [constant, first, second]: [f64; 3]) -> Built {
    let len = s.size_input(0)?;
    let period = len as f64 - f64::from(s.int("periodic", 1) == 0);
    let weight = |index: usize| {
        let angle = TAU * index as f64 / period;
        (constant - first * libm::cos(angle) + second * libm::cos(2.0 * angle)) as f32
    };
    as_output_type(s, s.table(&[len], weight)?)
}

fn hamming_window(s: &Site<'_>) -> Built {
    let [alpha, beta] = if s.opset() < 29 { [25.0 / 46.0, 21.0 / 46.0] } else { [0.54, 0.46] };
    window(s, [s.float("alpha", alpha).into(), s.float("beta", beta).into(), 0.0])
}

/// Triangles whose corners are evenly spaced in mels, and rounded down to bins.
fn mel_weights(s: &Site<'_>) -> Built {
    let (bands, len, rate) = (s.size_input(0)?, s.size_input(1)?, s.size_input(2)?);
    let mels = |index| {
        s.float_input(index).map(|hertz| libm::log10(1.0 + f64::from(hertz.unwrap_or(0.0)) / 700.0))
    };
    let (low, high) = (mels(3)?, mels(4)?);
    let corner = |index: usize| {
        let hertz =
            700.0 * (libm::pow(10.0, low + (high - low) * index as f64 / (bands + 2) as f64) - 1.0);
        ((len + 1) as f64 * hertz / rate as f64).floor()
    };
    let weight = |at: usize| {
        let (bin, [start, peak, end]) =
            ((at / bands) as f64, [0, 1, 2].map(|it| corner(at % bands + it)));
        let slope =
            if bin < peak { (bin - start) / (peak - start) } else { (end - bin) / (end - peak) };
        if bin == peak { 1.0 } else { slope.max(0.0) as f32 }
    };
    as_output_type(s, s.table(&[len / 2 + 1, bands], weight)?)
}

/// `[2 * bins, taps, parts]`: what each part of each sample adds to each part of each bin, in a
/// transform of `len` points.
fn basis(s: &Site<'_>, len: usize, taps: usize, parts: usize, is_one_sided: bool) -> Built {
    ensure!(len > 0 && matches!(parts, 1 | 2), "its input must be real or complex samples");
    let (sign, scale) = if s.flag("inverse") { (1.0, 1.0 / len as f64) } else { (-1.0, 1.0) };
    let bins = if is_one_sided { len / 2 + 1 } else { len };
    s.table(&[2 * bins, taps, parts], |at| {
        let (row, tap, part) = (at / parts / taps, at / parts % taps, at % parts);
        let (sine, cosine) = libm::sincos(sign * TAU * (row / 2 * tap % len) as f64 / len as f64);
        (scale * [[cosine, -sine], [sine, cosine]][row % 2][part]) as f32
    })
}

fn transform(s: &Site<'_>) -> Built {
    ensure!(!s.flag("inverse") || !s.flag("onesided"), "a one-sided inverse is not supported");
    let x = s.input(0)?;
    let shape = s.shape_from(x, 2)?;
    let given = s.int_input(2)?.unwrap_or(s.int("axis", if s.opset() < 20 { 1 } else { -2 }));
    let (along, last) = (axis(given, shape.len())?, shape.len() - 1);
    ensure!(along < last, "it cannot transform the last axis");
    let len = s.int_input(1)?.map_or(Ok(shape[along]), size)?;
    let (taps, parts) = (len.min(shape[along]), shape[last]);
    let basis =
        s.regroup(basis(s, len, taps, parts, s.flag("onesided"))?, 1..3, &[taps * parts])?;
    let samples = s.move_axis(s.span(x, along, 0, taps)?, along, last - 1)?;
    let bins = s.linear(s.regroup(samples, last - 1..last + 1, &[taps * parts])?, basis, None)?;
    s.move_axis(s.regroup(bins, last - 1..last, &[s.shape(basis)[0] / 2, 2])?, last - 1, along)
}

/// A convolution with the windowed basis.
fn short_time_transform(s: &Site<'_>) -> Built {
    let (x, window) = (s.input(0)?, s.optional(2)?);
    let x = if s.rank(x) == 2 { s.unsqueeze(x, 2)? } else { x };
    let len = window.map_or_else(|| s.size_input(3), |window| Ok(s.elements(window)))?;
    let basis = basis(s, len, len, s.dims::<3>(x)?[2], s.int("onesided", 1) != 0)?;
    let weights = window.map_or(Ok(basis), |window| s.mul(basis, s.along(window, 0, 2)?))?;
    let slides = vec![Slide { stride: s.size_input(1)?, ..Slide::UNIT }];
    let bins = s.apply(Op::Conv { slides, groups: 1, clamp: Clamp::NONE }, &[x, weights])?;
    s.regroup(bins, 2..3, &[s.shape(basis)[0] / 2, 2])
}
