//! One run of one kernel, and the roles of its scalar arguments.

use std::ops::Range;

use pellet_runtime::kernel::{Fault, require};

use crate::Style;
use crate::program::{Kind, Program};

/// The place of output 0 among a kernel's operands, which `stage.cl` names `in0` to `out2`.
pub(crate) const OUTPUT: usize = 6;
pub(crate) const OPERANDS: usize = 9;
/// The most launches that a stage is cut into.
const MOST_SLICES: u32 = 1 << 14;

// SPIR-V in stored blobs reads these, so a field never moves or changes its meaning.
pellet_kernels_cpu::records! {
    /// A kernel's scalar arguments.
    pub(crate) struct LaunchArgs {
        /// The first word of the parameter record.
        params: u32,
        /// The words in the parameter record, with any list that follows it.
        param_count: u32,
        /// The work-items that have work.
        items: u32,
        /// The index of the stage, for reporting a fault.
        stage: u32,
        /// The size of output 0.
        rows: u32,
        row_bytes: u32,
        /// Words that each work-item writes, where elements are narrower than a word.
        span: u32,
        /// Each kernel gives this its own meaning.
        extra: u32,
        operands: [OperandArgs; OPERANDS],
        /// The steps that a slice of a serial kernel takes, or the addresses of a chain's links.
        first: u32,
        last: u32,
    }

    /// An operand's address in the buffer, and the bytes from one row to the next.
    pub(crate) struct OperandArgs {
        start: u32,
        pitch: u32,
    }
}

/// An operand in the device's buffer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct View {
    pub offset: u32,
    pub pitch: u32,
    pub rows: u32,
    pub row_bytes: u32,
}

impl View {
    pub fn is_aligned(self, bytes: u32) -> bool {
        (self.offset | self.pitch).is_multiple_of(bytes)
    }

    /// Whether it can be written as elements of this size.
    pub fn holds(self, bytes: u32) -> bool {
        self.is_aligned(bytes.min(4)) && self.row_bytes.is_multiple_of(bytes)
    }

    /// Every `period`th row, from `first`.
    pub fn every(self, period: u32, first: u32) -> Self {
        let (offset, rows) = (self.offset + first * self.pitch, self.rows / period);
        let pitch = if rows > 1 { self.pitch * period } else { self.pitch };
        Self { offset, pitch, rows, ..self }
    }

    /// Whether its rows follow each other with no gaps.
    pub fn is_dense(self) -> bool {
        self.rows <= 1 || self.pitch == self.row_bytes
    }

    /// The addresses from its first byte to its last.
    pub fn span(self) -> Range<u32> {
        let len = self.rows.checked_sub(1).map_or(0, |gaps| gaps * self.pitch + self.row_bytes);
        self.offset..self.offset + len
    }

    pub fn overlaps(self, other: Self) -> bool {
        let (ours, theirs) = (self.span(), other.span());
        ours.start.max(theirs.start) < ours.end.min(theirs.end)
    }

    /// Whether a kernel that writes one would race with a kernel that reads the other.
    pub fn shares_a_word_with(self, other: Self) -> bool {
        let (ours, theirs) = (self.offset / 4, other.offset / 4);
        ours.max(theirs) < (ours + self.words()).min(theirs + other.words())
    }

    /// The words from its first byte to its last.
    pub fn words(self) -> u32 {
        let len = self.span().len() as u32;
        if self.row_bytes == 0 { 0 } else { (self.offset % 4 + len).div_ceil(4) }
    }
}

/// What a stage hands to a kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arguments {
    pub stage: u32,
    /// The first word of the parameter record, and how many it has.
    pub params: (u32, u32),
    pub operands: [View; OPERANDS],
    /// Words that each work-item writes, where elements are narrower than one.
    pub span: u32,
    pub extra: u32,
    /// `first` and `last`.
    pub range: (u32, u32),
}

/// One run of a program's kernel. Its first two arguments are both the device's buffer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// The program.
    pub program: Program,
    /// The stage that it is part of, or the first of those that it fuses.
    pub stage: usize,
    /// The work-items that it needs. Any further ones do nothing.
    pub items: u32,
    /// Its other arguments, each a `uint4`.
    pub scalars: [[u32; 4]; 7],
}

impl Arguments {
    pub fn output(&self) -> View {
        self.operands[OUTPUT]
    }

    #[must_use]
    pub fn with(mut self, place: usize, view: View) -> Self {
        self.operands[place] = view;
        self
    }

    /// A launch that computes each element of output 0.
    pub fn each_element(&self, kind: Kind) -> Result<Launch, Fault> {
        let (output, bytes) = (self.output(), kind.element_bytes().ok_or(Fault::Mismatch)?);
        require(output.holds(bytes))?;
        let items = match bytes {
            1 | 2 => output.words().div_ceil(self.span),
            _ => output.rows * (output.row_bytes / bytes),
        };
        Ok(self.launch(kind, items))
    }

    /// Launches that take `steps` in turn, each few enough to end before a watchdog resets the GPU. A
    /// step has at most `cost` turns of the kernel's innermost loop.
    pub fn sliced(
        &self,
        kind: Kind,
        items: u32,
        (steps, cost): (u32, u32),
        style: Style,
    ) -> Vec<Launch> {
        let len = style.most_serial_turns().map_or(steps, |turns| turns / cost.max(1));
        let len = len.max(steps.div_ceil(MOST_SLICES)).max(1);
        let slice = |first: u32| {
            Self { range: (first, steps.min(first.saturating_add(len))), ..*self }
                .launch(kind, items)
        };
        (0..steps.max(1)).step_by(len as usize).map(slice).collect()
    }

    pub fn launch(&self, kind: Kind, items: u32) -> Launch {
        let View { rows, row_bytes, .. } = self.output();
        let scalars = zerocopy::transmute!(LaunchArgs {
            params: self.params.0,
            param_count: self.params.1,
            items,
            stage: self.stage,
            rows,
            row_bytes,
            span: self.span,
            extra: self.extra,
            operands: self
                .operands
                .map(|view| OperandArgs { start: view.offset, pitch: view.pitch }),
            first: self.range.0,
            last: self.range.1,
        });
        Launch { program: Program(kind), stage: self.stage as usize, items, scalars }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_share_the_word_in_which_they_meet() {
        let row = |offset, row_bytes| View { offset, pitch: row_bytes, rows: 1, row_bytes };
        assert!(row(0, 6).shares_a_word_with(row(7, 9)) && !row(0, 6).overlaps(row(7, 9)));
        assert!(!row(0, 6).shares_a_word_with(row(8, 9)));
        assert!(!row(0, 6).shares_a_word_with(row(2, 0)));
    }

    #[test]
    fn scalars_keep_the_order_that_released_spirv_reads() {
        let view = |at: usize| View {
            offset: 100 + at as u32,
            pitch: 200 + at as u32,
            rows: 5,
            row_bytes: 6,
        };
        let arguments = Arguments {
            stage: 4,
            params: (1, 2),
            operands: std::array::from_fn(view),
            span: 7,
            extra: 8,
            range: (9, 10),
        };
        let expected = [
            [1, 2, 3, 4],
            [5, 6, 7, 8],
            [100, 200, 101, 201],
            [102, 202, 103, 203],
            [104, 204, 105, 205],
            [106, 206, 107, 207],
            [108, 208, 9, 10],
        ];
        assert_eq!(arguments.launch(Kind::Suppression, 3).scalars, expected);
    }
}
