//! One run of one kernel, and the roles of its scalar arguments.

use pellet_runtime::kernel::{Fault, require};

use crate::program::{Kind, Program};

/// The place of output 0 among a kernel's operands, which `stage.cl` names `in0` to `out2`.
pub(crate) const OUTPUT: usize = 6;
const OPERANDS: usize = 9;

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

    /// The words from its first byte to its last.
    pub fn words(self) -> u32 {
        let len = self.rows.checked_sub(1).map_or(0, |gaps| gaps * self.pitch + self.row_bytes);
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
    /// Words that each invocation writes, where elements are narrower than one.
    pub span: u32,
    pub extra: u32,
}

/// One run of a program's kernel. Its first two arguments are both the device's buffer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// The program.
    pub program: Program,
    /// The stage that it is part of.
    pub stage: usize,
    /// The invocations that it needs. Any further ones do nothing.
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

    pub fn launch(&self, kind: Kind, items: u32) -> Launch {
        let View { rows, row_bytes, .. } = self.output();
        let mut scalars = [[0; 4]; 7];
        scalars[0] = [self.params.0, self.params.1, items, self.stage];
        scalars[1] = [rows, row_bytes, self.span, self.extra];
        let places = self.operands.iter().flat_map(|view| [view.offset, view.pitch]);
        scalars[2..].as_flattened_mut().iter_mut().zip(places).for_each(|(to, from)| *to = from);
        Launch { program: Program(kind), stage: self.stage as usize, items, scalars }
    }
}
