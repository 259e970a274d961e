//! Operators that make constants.

use pellet_runtime::DType;

use super::{Built, Operator, Site, Values, any, one};
use crate::error::{ensure, refuse};
use crate::import::onnx::site::{as_tensor, size, sizes};
use crate::import::onnx::{Value, element};

pub const OPERATORS: &[Operator] = &[
    any("Constant", constant),
    one("ConstantOfShape", constant_of_shape),
    one("EyeLike", eye_like),
    one("NonZero", non_zero).note("On a constant"),
    one("Range", range),
];

fn constant(s: &Site<'_>) -> Values {
    if let Some(stored) = s.attribute("value").and_then(|value| value.tensor.as_ref()) {
        return Ok(vec![s.scope.importer.load(stored)?]);
    }
    let forms = ["value_float", "value_floats", "value_int", "value_ints"];
    let tensor = match forms.map(|name| s.attribute(name)) {
        [Some(given), ..] => s.constant(&[], &[given.float]),
        [_, Some(given), ..] => s.constant(&[given.floats.len()], &given.floats),
        [.., Some(given), _] => s.constant(&[], &[given.int]),
        [.., Some(given)] => s.constant(&[given.ints.len()], &given.ints),
        _ => refuse!("strings and sparse constants are not supported"),
    };
    Ok(vec![Value::Tensor(tensor?)])
}

fn constant_of_shape(s: &Site<'_>) -> Built {
    let value = match s.attribute("value").and_then(|value| value.tensor.as_ref()) {
        Some(stored) => s.reshape(as_tensor(&s.scope.importer.load(stored)?)?, &[])?,
        None => s.scalar(0.0, DType::F32)?,
    };
    s.expand(value, &sizes(&s.required_list("shape", 0)?)?)
}

fn eye_like(s: &Site<'_>) -> Built {
    let x = s.moved(0)?;
    let ([rows, columns], diagonal) = (s.dims(x)?, s.int("k", 0));
    let is_on = |at: usize| (at % columns) as i64 - (at / columns) as i64 == diagonal;
    let dtype = s.attribute("dtype").map_or(Ok(s.dtype(x)), |code| element::working(code.int))?;
    s.cast(s.table(&[rows, columns], |at| u8::from(is_on(at)))?, dtype)
}

fn non_zero(s: &Site<'_>) -> Built {
    let x = s.input(0)?;
    ensure!(s.is_constant(x), "its output's shape depends on the values of {}", s.tensor(x));
    let (shape, flags) = (s.shape(x), s.known_ints(s.cast(x, DType::Bool)?)?);
    let found: Vec<_> = (0..flags.len()).filter(|&at| flags[at] != 0).collect();
    s.table(&[shape.len(), found.len()], |at| {
        let (axis, position) = (at / found.len(), found[at % found.len()]);
        (position / shape[axis + 1..].iter().product::<usize>() % shape[axis]) as i64
    })
}

fn range(s: &Site<'_>) -> Built {
    let dtype = s.dtype(s.input(0)?);
    if dtype.is_float() {
        let [start, limit, step] =
            [0, 1, 2].map(|index| s.only(s.input(index)?, s.known_floats(s.input(index)?)?));
        let (start, limit, step) = (f64::from(start?), f64::from(limit?), f64::from(step?));
        ensure!(step != 0.0, "its step is 0");
        let count = size(((limit - start) / step).ceil().max(0.0) as i64)?;
        return s.table(&[count], |index| (start + index as f64 * step) as f32);
    }
    let [start, limit, step] =
        [0, 1, 2].map(|index| s.only(s.input(index)?, s.known_ints(s.input(index)?)?));
    let (start, limit, step) = (i128::from(start?), i128::from(limit?), i128::from(step?));
    ensure!(step != 0, "its step is 0");
    let count = ((limit - start + step - step.signum()) / step).clamp(0, i64::MAX.into());
    s.cast(s.table(&[size(count as i64)?], |index| (start + index as i128 * step) as i64)?, dtype)
}
