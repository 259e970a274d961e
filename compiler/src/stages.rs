//! The lowered model: calls of kernels on views of buffers, before any has an address.

use std::ops::Range;
use std::rc::Rc;

use pellet_runtime::format::KernelId;

use crate::graph::{Data, Origin, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BufferId(pub usize);

/// A dense run of bytes.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub name: String,
    pub bytes: usize,
    /// What its start must be a multiple of.
    pub alignment: usize,
    pub home: Home,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Home {
    /// Working memory.
    Arena,
    /// The port with this index, counting inputs and then outputs.
    Port(usize),
    /// Kept between runs, from these bytes.
    State(Data),
    Constant(Data),
}

/// Rows that lie `pitch` bytes apart in a buffer. An input's may overlap, or all be the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    pub buffer: BufferId,
    pub offset: usize,
    pub rows: usize,
    pub row_bytes: usize,
    pub pitch: usize,
}

/// The rows of an operand that each unit of a stage touches.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    /// Any of them.
    Whole,
    /// Unit `u` touches row `u`.
    SameRow,
    /// Unit `u` touches the rows in entry `u`.
    Rows(Rc<[Range<usize>]>),
}

#[derive(Clone, Debug)]
pub struct Operand {
    pub view: View,
    pub access: Access,
}

impl Operand {
    #[must_use]
    pub fn with(self, access: Access) -> Self {
        Self { access, ..self }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Stage {
    pub kernel: KernelId,
    pub params: Vec<u8>,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Operand>,
    /// Units in its range.
    pub extent: usize,
    /// The cost of a unit, in multiply-adds or their equal.
    pub unit_work: usize,
    pub scratch_bytes: usize,
    pub origin: Rc<Origin>,
}

impl Stage {
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.inputs.iter().chain(&self.outputs)
    }
}

/// An input or output, named as the model names it.
#[derive(Clone, Debug)]
pub struct Port {
    pub tensor: Tensor,
    pub buffer: BufferId,
}

#[derive(Clone, Debug, Default)]
pub struct Stages {
    pub buffers: Vec<Buffer>,
    /// In an order in which they can run.
    pub list: Vec<Stage>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// Whether any tensor that a stage computes is a float, so that results are not exact.
    pub has_floats: bool,
}

impl std::ops::Index<BufferId> for Stages {
    type Output = Buffer;

    fn index(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0]
    }
}
