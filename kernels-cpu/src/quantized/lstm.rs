//! A quantised LSTM, whose cell is int16 and whose weights are int8.
//!
//! | Operand | A row for each | Holds |
//! |---|---|---|
//! | Input 0 | sequence and step | The step's input |
//! | Inputs 1 and 2 | sequence | The hidden state and the cell, before the first step |
//! | Input 3 | | For each cell and gate, the weights of the input and then of the hidden state |
//! | Input 4 | | For each cell and gate, a [`WideChannel`] for each of those two sums |
//! | Input 5 | | A [`SigmoidTable`] |
//! | Output 0 | sequence and step | The hidden state after the step |
//! | Outputs 1 and 2 | sequence | The latest hidden state and cell |
//!
//! Gates are in the order input, forget, candidate, output. A unit is one step, so units run in order.

use core::cell::Cell;

use pellet_runtime::kernel::{Call, Fault, Stage, require};

use super::curve::{SigmoidTable, Stretch};
use super::layers::WideChannel;
use super::{Activation, saturate_i16};
use crate::arithmetic::Limits;
use crate::fixed_point::Scale;
use crate::support::{pieces, portable, product, require_dims};

/// A gate's sums have 12 fraction bits, which this [stretches](Stretch).
const GATE_STRETCH: i32 = 3;

pellet_runtime::records! {
    pub struct LstmParams {
        pub sequences: u32,
        pub steps: u32,
        pub inputs: u32,
        pub cells: u32,
        /// For the forget gate times the cell.
        pub kept: Scale,
        /// For the input gate times the candidate.
        pub added: Scale,
        /// For the output gate times the cell's tanh.
        pub shown: Scale,
        pub cell_stretch: Stretch,
        pub cell_min: i32,
        pub cell_max: i32,
        /// Of the hidden state.
        pub limits: Limits,
    }
}

fn check<T>(stage: &Stage<'_>) -> Result<(), Fault> {
    let &LstmParams { sequences, steps, inputs, cells, .. } = stage.params()?;
    let output = stage.output_dims::<T>(0)?;
    require_dims(stage.input_dims::<T>(0)?, &[sequences, steps], &[inputs])?;
    require_dims(output, &[sequences, steps], &[cells])?;
    for hidden in [stage.input_dims::<T>(1)?, stage.output_dims::<T>(1)?] {
        require_dims(hidden, &[sequences], &[cells])?;
    }
    for cell in [stage.input_dims::<i16>(2)?, stage.output_dims::<i16>(2)?] {
        require_dims(cell, &[sequences], &[cells])?;
    }
    require(stage.constant::<i8>(3)?.len() == product(&[4, cells, inputs + cells])?)?;
    require(stage.constant::<[WideChannel; 8]>(4)?.len() == cells as usize)?;
    SigmoidTable::open(stage, 5)?;
    require(output.rows == stage.extent())
}

#[inline(always)]
fn weighted<T: Activation>(
    values: impl Iterator<Item = T>,
    weights: &[i8],
    channel: WideChannel,
) -> i32 {
    let sum = values.zip(weights).fold(T::Sum::default(), |sum, (value, &weight)| {
        T::multiply_add(sum, value.into(), weight.into())
    });
    saturate_i16(channel.apply(sum.into())).into()
}

impl LstmParams {
    /// Updates one cell from its gates' sums, and gives its hidden state.
    #[inline(always)]
    fn advance(&self, table: SigmoidTable<'_>, sums: [i16; 4], cell: &Cell<i16>) -> i32 {
        let scaled = |scale: Scale, a: i16, b: i16| scale.apply(i32::from(a) * i32::from(b));
        let [input, forget, candidate, output] = sums.map(|sum| i32::from(sum) * GATE_STRETCH);
        let kept = saturate_i16(scaled(self.kept, table.sigmoid(forget), cell.get()));
        let added = saturate_i16(scaled(self.added, table.sigmoid(input), table.tanh(candidate)));
        let next = (i32::from(kept) + i32::from(added)).max(self.cell_min).min(self.cell_max);
        cell.set(next as i16);
        let activated = table.tanh(self.cell_stretch.apply(next));
        self.limits.quantized(scaled(self.shown, activated, table.sigmoid(output)))
    }
}

fn run<T: Activation>(call: &Call<'_>) -> Result<(), Fault> {
    let (params, table) = (call.params::<LstmParams>()?, SigmoidTable::open(call, 5)?);
    let (weights, channels) = (call.constant::<i8>(3)?, call.constant::<[[WideChannel; 2]; 4]>(4)?);
    let (input, first_hidden, first_cells) = (call.input::<T>(0)?, call.input(1)?, call.input(2)?);
    let (output, hidden, cells) = (call.output::<T>(0)?, call.output::<T>(1)?, call.output(2)?);
    let steps = params.steps.max(1) as usize;
    for row in call.range() {
        let (values, results, sequence) = (input.row(row), output.row(row), row / steps);
        let (hidden, cells) = (hidden.row(sequence), cells.row(sequence));
        if row % steps == 0 {
            hidden.iter().zip(first_hidden.row(sequence)).for_each(|(to, from)| to.set(from.get()));
            cells.iter().zip(first_cells.row(sequence)).for_each(|(to, from)| to.set(from.get()));
        }
        let mut gates = pieces(weights, values.len() + hidden.len());
        for ((result, cell), channels) in results.iter().zip(cells).zip(channels) {
            let mut sums = [0; 4];
            for ((sum, &[of_input, of_hidden]), gate) in
                sums.iter_mut().zip(channels).zip(&mut gates)
            {
                let (first, second) = gate.split_at_checked(values.len()).ok_or(Fault::Mismatch)?;
                let from_input = weighted(values.iter().map(|value| value.get()), first, of_input);
                let from_hidden = weighted(hidden.iter().map(Cell::get), second, of_hidden);
                *sum = saturate_i16(from_input + from_hidden);
            }
            result.set(T::narrow(params.advance(table, sums, cell)));
        }
        hidden.iter().zip(results).for_each(|(to, from)| to.set(from.get()));
    }
    Ok(())
}

portable!(LSTM_I8, , check::<i8>, self::run::<i8>);
portable!(LSTM_I16, , check::<i16>, self::run::<i16>);
