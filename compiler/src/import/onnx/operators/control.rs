//! Branches and loops, which are decided or unrolled while compiling.

use pellet_runtime::DType;

use super::{Operator, Site, Values, any};
use crate::error::{Refusal, ensure};
use crate::graph::TensorId;
use crate::import::onnx::Value;
use crate::import::onnx::site::{as_tensor, axis};

const MAX_TURNS: i64 = 1 << 14;

pub const OPERATORS: &[Operator] = &[
    any("If", branch)
        .note("If the condition is not constant, both branches run and must agree in shape"),
    any("Loop", repeat).note("Unrolled, so the number of turns must be constant"),
    any("Scan", scan).note("Unrolled; from opset 9"),
];

fn is_unknown(values: &[Value]) -> bool {
    values.iter().any(|value| matches!(value, Value::Unknown))
}

fn unknown(s: &Site<'_>) -> Values {
    Ok(vec![Value::Unknown; s.output_count()])
}

fn holds(s: &Site<'_>, condition: TensorId) -> Result<bool, Refusal> {
    Ok(s.only(condition, s.known_ints(condition)?)? != 0)
}

fn branch(s: &Site<'_>) -> Values {
    let condition = s.input(0)?;
    let (when_true, when_false) = (s.body("then_branch")?, s.body("else_branch")?);
    let enter = |body| s.scope.enter(body, Vec::new());
    if s.is_constant(condition) {
        return enter(if holds(s, condition)? { when_true } else { when_false });
    }
    let (taken, other) = (enter(when_true)?, enter(when_false)?);
    if is_unknown(&taken) || is_unknown(&other) {
        return unknown(s);
    }
    let chosen = taken.iter().zip(&other).map(|(a, b)| {
        let (a, b) = (s.unquantized(as_tensor(a)?)?, s.unquantized(as_tensor(b)?)?);
        ensure!(
            s.shape(a) == s.shape(b),
            "its branches give {} and {}, so its condition must be known when compiling",
            s.tensor(a),
            s.tensor(b)
        );
        Ok(Value::Tensor(s.select(s.reshape(condition, &[])?, a, b)?))
    });
    chosen.collect()
}

/// What a loop's body passes to its next turn, and what it has given in each turn.
struct Turns {
    carried: Vec<Value>,
    gathered: Vec<Vec<TensorId>>,
}

impl Turns {
    fn new(s: &Site<'_>, carried: std::ops::Range<usize>) -> Result<Self, Refusal> {
        let gathered = vec![Vec::new(); s.output_count().saturating_sub(carried.len())];
        Ok(Self {
            carried: carried.map(|index| s.value(index)).collect::<Result<_, _>>()?,
            gathered,
        })
    }

    fn record(&mut self, s: &Site<'_>, results: &[Value]) -> Result<(), Refusal> {
        let count = self.carried.len();
        ensure!(results.len() >= count + self.gathered.len(), "its body has too few outputs");
        self.carried = results[..count].to_vec();
        for (all, result) in self.gathered.iter_mut().zip(&results[count..]) {
            all.push(s.unquantized(as_tensor(result)?)?);
        }
        Ok(())
    }

    /// The outputs, with each gathered list stacked as a scan's attributes say.
    fn finish(mut self, s: &Site<'_>) -> Values {
        for (index, mut parts) in self.gathered.into_iter().enumerate() {
            if nth(s, "scan_output_directions", index) != 0 {
                parts.reverse();
            }
            let rank = parts.first().map_or(0, |&part| s.rank(part)) + 1;
            let stacked = s.stack(&parts, axis(nth(s, "scan_output_axes", index), rank)?)?;
            self.carried.push(Value::Tensor(stacked));
        }
        Ok(self.carried)
    }
}

fn nth(s: &Site<'_>, name: &str, index: usize) -> i64 {
    s.ints(name).and_then(|list| list.get(index)).copied().unwrap_or(0)
}

fn repeat(s: &Site<'_>) -> Values {
    let mut turns = Turns::new(s, 2..s.inputs.len())?;
    let mut condition = s.optional(1)?.map_or_else(|| s.scalar(1.0, DType::Bool), Ok)?;
    for turn in 0..s.int_input(0)?.unwrap_or(i64::MAX) {
        if s.has_input(1) && !holds(s, condition)? {
            break;
        }
        ensure!(turn < MAX_TURNS, "it takes over {MAX_TURNS} turns, which is too many to unroll");
        let counters = [s.constant(&[], &[turn])?, condition].map(Value::Tensor);
        let results = s.scope.enter(s.body("body")?, [&counters[..], &turns.carried].concat())?;
        let Some((next, rest)) = results.split_first().filter(|_| !is_unknown(&results)) else {
            ensure!(!results.is_empty(), "its body has too few outputs");
            return unknown(s);
        };
        condition = as_tensor(next)?;
        turns.record(s, rest)?;
    }
    turns.finish(s)
}

fn scan(s: &Site<'_>) -> Values {
    ensure!(s.opset() >= 9, "convert the model to opset 9 or later");
    let first = s.inputs.len().saturating_sub(s.count("num_scan_inputs")?);
    let mut turns = Turns::new(s, 0..first)?;
    let time_first = |index: usize| {
        let x = s.input(first + index)?;
        s.move_axis(x, axis(nth(s, "scan_input_axes", index), s.rank(x))?, 0)
    };
    let scanned: Vec<_> =
        (0..(s.inputs.len() - first).max(1)).map(time_first).collect::<Result<_, _>>()?;
    let steps = s.shape(scanned[0])[0];
    for step in 0..steps {
        let mut inputs = turns.carried.clone();
        for (index, &x) in scanned.iter().enumerate() {
            let is_reversed = nth(s, "scan_input_directions", index) != 0;
            inputs.push(Value::Tensor(s.pick(
                x,
                0,
                if is_reversed { steps - 1 - step } else { step },
            )?));
        }
        let results = s.scope.enter(s.body("body")?, inputs)?;
        if is_unknown(&results) {
            return unknown(s);
        }
        turns.record(s, &results)?;
    }
    turns.finish(s)
}
