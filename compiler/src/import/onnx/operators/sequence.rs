//! Lists of tensors, which exist only while compiling.

use super::shapes::split_into;
use super::{Built, Operator, Site, Tensors, Values, any, one};
use crate::error::{Refusal, ensure, refuse};
use crate::graph::TensorId;
use crate::import::onnx::Value;
use crate::import::onnx::site::{axis, sizes};

const CONSTANT_POSITION: &str = "At a constant position";
/// A loop that appends copies its list in every turn.
const MAX_LEN: usize = 1 << 16;

pub const OPERATORS: &[Operator] = &[
    one("ConcatFromSequence", join),
    one("SequenceAt", at).note(CONSTANT_POSITION),
    any("SequenceConstruct", |s| sequence(s.all_inputs()?)),
    any("SequenceEmpty", |_| sequence(Vec::new())),
    any("SequenceErase", erase).note(CONSTANT_POSITION),
    any("SequenceInsert", insert).note(CONSTANT_POSITION),
    one("SequenceLength", |s| s.constant(&[], &[items(s)?.len() as i64])),
    any("SplitToSequence", |s| sequence(split(s)?)),
];

fn sequence(items: Vec<TensorId>) -> Values {
    ensure!(items.len() <= MAX_LEN, "its sequence has over {MAX_LEN} tensors");
    Ok(vec![Value::Sequence(items.into())])
}

fn items(s: &Site<'_>) -> Tensors {
    match s.value(0)? {
        Value::Sequence(items) => Ok(items.to_vec()),
        _ => refuse!("its input must be a sequence"),
    }
}

/// The place that input `index` names among `len` items, or else `last`, beyond which there is none.
fn position(s: &Site<'_>, index: usize, len: usize, last: i64) -> Result<usize, Refusal> {
    let given = s.int_input(index)?.unwrap_or(last);
    ensure!((-(len as i64)..=last).contains(&given), "its sequence has no position {given}");
    Ok(if given < 0 { given + len as i64 } else { given } as usize)
}

fn at(s: &Site<'_>) -> Built {
    let items = items(s)?;
    Ok(items[position(s, 1, items.len(), items.len() as i64 - 1)?])
}

fn erase(s: &Site<'_>) -> Values {
    let mut items = items(s)?;
    items.remove(position(s, 1, items.len(), items.len() as i64 - 1)?);
    sequence(items)
}

fn insert(s: &Site<'_>) -> Values {
    let mut items = items(s)?;
    items.insert(position(s, 2, items.len(), items.len() as i64)?, s.input(1)?);
    sequence(items)
}

fn join(s: &Site<'_>) -> Built {
    let (items, stacks) = (items(s)?, s.flag("new_axis"));
    let rank = items.first().map_or(1, |&item| s.rank(item)) + usize::from(stacks);
    let along = axis(s.required("axis")?.int, rank)?;
    if stacks { s.stack(&items, along) } else { s.concat(&items, along) }
}

fn split(s: &Site<'_>) -> Tensors {
    let x = s.input(0)?;
    let along = s.axis(x, 0)?;
    let len = s.shape(x)[along];
    let each = match s.optional(1)? {
        Some(lengths) if s.rank(lengths) > 0 => {
            return split_into(s, x, along, &sizes(&s.known_ints(lengths)?)?);
        }
        Some(_) => s.size_input(1)?.max(1),
        None if s.int("keepdims", 1) == 0 => {
            return (0..len).map(|at| s.pick(x, along, at)).collect();
        }
        None => 1,
    };
    (0..len).step_by(each).map(|start| s.span(x, along, start, each.min(len - start))).collect()
}
