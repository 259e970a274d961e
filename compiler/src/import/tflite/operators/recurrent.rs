//! Layers with a memory, which is a variable tensor among their inputs. Float ones are unrolled.

use pellet_runtime::DType;

use super::{Converted, Family, Site};
use crate::error::{Refusal, ensure};
use crate::graph::op::{BinaryOp, Clamp, ReduceOp, UnaryOp};
use crate::graph::{Op, TensorId};
use crate::import::tflite::site::Added;

pub const OPERATORS: Family = &[
    ("LSTM", |site| {
        ensure!(site.options.scalar::<u8>(3, 0)? == 0, "the basic LSTM kernel is not supported");
        lstm(site, false)
    }),
    ("RNN", |site| rnn(site, false, 0)),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", |site| {
        ensure!(!site.options.flag(5)?, "diagonal recurrent weights are not supported");
        lstm(site, site.options.flag(3)?)
    }),
    ("UNIDIRECTIONAL_SEQUENCE_RNN", |site| rnn(site, site.options.flag(0)?, 1)),
];

/// No more steps are unrolled.
const MAX_STEPS: usize = 4096;

// The inputs of an LSTM. Those for gates are the first of four, or of three without the candidate.
const INPUT_WEIGHTS: usize = 1;
const RECURRENT_WEIGHTS: usize = 5;
const PEEPHOLES: usize = 9;
const BIASES: usize = 12;
const PROJECTION: usize = 16;
const PROJECTION_BIAS: usize = 17;
const HIDDEN: usize = 18;
const CELL: usize = 19;
const NORMS: usize = 20;

#[derive(Clone, Copy, PartialEq)]
enum Gate {
    Input,
    Forget,
    Candidate,
    Output,
}

/// The first input as `[batch, steps, depth]`.
fn sequences(site: &mut Site<'_>, is_time_major: bool) -> Added {
    if let Ok([batch, depth]) = site.dims(0) {
        return site.graph.reshape(site.input(0)?, &[batch, 1, depth]);
    }
    site.dims::<3>(0)?;
    if is_time_major { site.transpose(site.input(0)?, &[1, 0, 2]) } else { site.input(0) }
}

/// Gives `[batch, steps, depth]` in the layout of the first input.
fn give_sequences(site: &mut Site<'_>, result: TensorId, is_time_major: bool) -> Converted {
    if let Ok([batch, _]) = site.dims(0) {
        return site.give_reshaped(result, &[batch, site.graph[result].channels()]);
    }
    let result = if is_time_major { site.transpose(result, &[1, 0, 2])? } else { result };
    site.give(&[result])
}

/// Calls `step` with each step of `[batch, steps, depth]`, and joins its results likewise.
fn unroll(
    site: &mut Site<'_>,
    sequences: TensorId,
    mut step: impl FnMut(&mut Site<'_>, TensorId) -> Added,
) -> Added {
    let [batch, steps, depth] = [0, 1, 2].map(|axis| site.graph[sequences].shape[axis]);
    ensure!(steps <= MAX_STEPS, "it has {steps} steps; give a --shape with at most {MAX_STEPS}");
    let mut results = Vec::new();
    for time in 0..steps {
        let now = site.span(sequences, 1, time, 1)?;
        let now = site.graph.reshape(now, &[batch, depth])?;
        let result = step(site, now)?;
        results.push(site.graph.reshape(result, &[batch, 1, site.graph[result].channels()])?);
    }
    site.graph.apply(Op::Concat { axis: 1 }, &results)
}

pub fn dense(site: &mut Site<'_>, x: TensorId, weights: TensorId, bias: Option<TensorId>) -> Added {
    let inputs: Vec<_> = [x, weights].into_iter().chain(bias).collect();
    site.graph.apply(Op::FullyConnected { clamp: Clamp::NONE }, &inputs)
}

fn optional_weights(site: &mut Site<'_>, input: usize) -> Result<Option<TensorId>, Refusal> {
    let is_given = site.optional(input).is_some_and(|id| site.graph[id].elements() > 0);
    is_given.then(|| site.weights(input, 0)).transpose()
}

/// The activation in an option, which may be tanh here.
pub fn activate(site: &mut Site<'_>, slot: usize, x: TensorId) -> Added {
    const TANH: u8 = 4;
    match site.options.scalar::<u8>(slot, 0)? {
        TANH => site.unary(UnaryOp::Tanh, x),
        _ => site.clamp(site.activation(slot)?, x),
    }
}

/// Clamps to the bound in an option, if that is above 0.
fn clip(site: &mut Site<'_>, slot: usize, x: TensorId) -> Added {
    let bound = site.options.scalar(slot, 0f32)?;
    if bound > 0.0 { site.clamp(Clamp { min: -bound, max: bound }, x) } else { Ok(x) }
}

fn rnn(site: &mut Site<'_>, is_time_major: bool, activation: usize) -> Converted {
    let x = sequences(site, is_time_major)?;
    let (weights, recurrent) = (site.weights(1, 0)?, site.weights(2, 0)?);
    let (sums, mut hidden) = (dense(site, x, weights, site.optional(3))?, site.input(4)?);
    let result = unroll(site, sums, |site, from_input| {
        let from_hidden = dense(site, hidden, recurrent, None)?;
        let sum = site.binary(BinaryOp::Add, from_input, from_hidden)?;
        hidden = activate(site, activation, sum)?;
        Ok(hidden)
    })?;
    site.update(4, hidden);
    give_sequences(site, result, is_time_major)
}

fn lstm(site: &mut Site<'_>, is_time_major: bool) -> Converted {
    let x = sequences(site, is_time_major)?;
    let batch = site.graph[x].shape[0];
    let mut states = [site.input(HIDDEN)?, site.input(CELL)?];
    for state in &mut states {
        *state =
            site.graph.reshape(*state, &[batch, site.graph[*state].elements() / batch.max(1)])?;
    }
    let layer = if site.graph[x].dtype() == DType::F32 { float_lstm } else { quantized_lstm };
    let [result, hidden, cell] = layer(site, x, states)?;
    site.update(HIDDEN, hidden);
    site.update(CELL, cell);
    give_sequences(site, result, is_time_major)
}

/// Gives each step's output, and the last hidden state and cell.
type Outputs = Result<[TensorId; 3], Refusal>;

fn quantized_lstm(site: &mut Site<'_>, x: TensorId, [hidden, cell]: [TensorId; 2]) -> Outputs {
    let mut extras = (PEEPHOLES..BIASES).chain(PROJECTION..HIDDEN).chain(NORMS..NORMS + 4);
    ensure!(
        site.optional(INPUT_WEIGHTS).is_some() && extras.all(|it| site.optional(it).is_none()),
        "a quantised LSTM must have all four gates, and no peepholes, projection or normalisation"
    );
    let mut inputs = vec![x, hidden, cell];
    for input in (INPUT_WEIGHTS..PEEPHOLES).chain(BIASES..PROJECTION) {
        inputs.push(site.input(input)?);
    }
    let op = Op::Lstm { cell_clip: site.options.scalar(1, 0.0)? };
    let results = site.graph.apply_all(op, &inputs, None)?;
    Ok([results[0], results[1], results[2]])
}

/// The gates share one layer for the input, which takes all the steps at once, and one for the
/// hidden state.
fn float_lstm(site: &mut Site<'_>, x: TensorId, [mut hidden, mut cell]: [TensorId; 2]) -> Outputs {
    let has_input_gate = optional_weights(site, INPUT_WEIGHTS)?.is_some();
    let first_gate = usize::from(!has_input_gate);
    let mut joined = |first: usize| -> Added {
        let parts = (first + first_gate..first + 4).map(|input| site.weights(input, 0));
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        site.graph.apply(Op::Concat { axis: 0 }, &parts)
    };
    let (weights, recurrent) = (joined(INPUT_WEIGHTS)?, joined(RECURRENT_WEIGHTS)?);
    let biases = Some(joined(BIASES)?).filter(|_| site.optional(NORMS + 1).is_none());
    let projection = optional_weights(site, PROJECTION)?;
    let (from_inputs, cells) = (dense(site, x, weights, biases)?, site.graph[cell].channels());
    let result = unroll(site, from_inputs, |site, from_input| {
        let from_hidden = dense(site, hidden, recurrent, None)?;
        let sums = site.binary(BinaryOp::Add, from_input, from_hidden)?;
        let open = |site: &mut Site<'_>, gate: Gate, cell: TensorId| {
            let sum = site.span(sums, 1, (gate as usize - first_gate) * cells, cells)?;
            gate.open(site, sum, cell)
        };
        let (forget, candidate) =
            (open(site, Gate::Forget, cell)?, open(site, Gate::Candidate, cell)?);
        let input = if has_input_gate {
            open(site, Gate::Input, cell)?
        } else {
            let one = site.graph.constant(&[], &[1f32])?;
            site.binary(BinaryOp::Sub, one, forget)?
        };
        let (kept, added) = (
            site.binary(BinaryOp::Mul, forget, cell)?,
            site.binary(BinaryOp::Mul, input, candidate)?,
        );
        cell = site.binary(BinaryOp::Add, kept, added)?;
        cell = clip(site, 1, cell)?;
        let (output, activated) = (open(site, Gate::Output, cell)?, activate(site, 0, cell)?);
        hidden = site.binary(BinaryOp::Mul, output, activated)?;
        if let Some(weights) = projection {
            hidden = dense(site, hidden, weights, site.optional(PROJECTION_BIAS))?;
            hidden = clip(site, 2, hidden)?;
        }
        Ok(hidden)
    })?;
    Ok([result, hidden, cell])
}

impl Gate {
    /// From its sum to its value, with any peephole and normalisation.
    fn open(self, site: &mut Site<'_>, mut sum: TensorId, cell: TensorId) -> Added {
        let peephole = PEEPHOLES + (self as usize).min(2);
        if let Some(weights) = optional_weights(site, peephole)?.filter(|_| self != Self::Candidate)
        {
            let seen = site.binary(BinaryOp::Mul, cell, weights)?;
            sum = site.binary(BinaryOp::Add, sum, seen)?;
        }
        if let Some(gains) = site.optional(NORMS + self as usize) {
            sum = standardize(site, sum)?;
            sum = site.binary(BinaryOp::Mul, sum, gains)?;
            sum = site.binary(BinaryOp::Add, sum, site.input(BIASES + self as usize)?)?;
        }
        if self == Self::Candidate {
            activate(site, 0, sum)
        } else {
            site.unary(UnaryOp::Sigmoid, sum)
        }
    }
}

/// Gives each row a mean of 0 and a variance of 1.
fn standardize(site: &mut Site<'_>, x: TensorId) -> Added {
    let mean = || Op::Reduce { op: ReduceOp::Mean, axes: vec![1] };
    let means = site.graph.apply(mean(), &[x])?;
    let centred = site.binary(BinaryOp::Sub, x, means)?;
    let squares = site.unary(UnaryOp::Square, centred)?;
    let variances = site.graph.apply(mean(), &[squares])?;
    let variances = site.with(BinaryOp::Add, variances, 1e-8)?;
    let factors = site.unary(UnaryOp::Rsqrt, variances)?;
    site.binary(BinaryOp::Mul, centred, factors)
}
