//! Maps the stages' buffers to allocations. A stage that works in place gives its output the
//! allocation of its input. Each allocation is divided into *lines*, usually a row each, and the
//! scheduler finds a lifetime for every line.

use std::collections::BTreeSet;
use std::ops::Range;

use pellet_runtime::kernel::KernelFlags;

use super::Footprint;
use super::lifetime::{END, Lifetime, START};
use crate::Options;
use crate::stages::{Access, BufferId, Home, Operand, Stage, Stages, View};

/// The memory of one buffer, or of a chain of buffers that overwrite each other in place.
pub struct Allocation {
    /// The first buffer that it holds.
    pub buffer: BufferId,
    pub bytes: usize,
    pub alignment: usize,
    /// Bytes in a line: the row pitch of the first view of it, or all of it.
    pub line_bytes: usize,
    /// Kernels touch all the bytes of such a unit, if they touch one.
    store_bytes: usize,
    /// Whether it is an intermediate tensor, and every view's rows map to consecutive lines.
    pub can_be_ring: bool,
    pub is_state: bool,
    /// The first stage that uses it, or `None` if it is filled before the run.
    pub first_stage: Option<usize>,
    /// The last stage that uses it, or `None` if it outlives the run.
    pub last_stage: Option<usize>,
}

pub struct Storage<'a> {
    pub stages: &'a Stages,
    pub alignment: usize,
    store_bytes: usize,
    pub allocations: Vec<Allocation>,
    /// The stages of each loop's body, and the allocations that must last through all its turns.
    pub held: Vec<(Range<usize>, Vec<usize>)>,
    /// Each buffer's allocation. Constants, bound inputs and unused buffers have none.
    allocation_indexes: Vec<Option<usize>>,
}

impl Allocation {
    pub fn line_count(&self) -> usize {
        self.bytes.div_ceil(self.line_bytes)
    }

    /// The lines that a kernel touches to reach some rows of a view.
    pub fn lines_of(&self, view: &View, rows: Range<usize>) -> Range<usize> {
        let bytes = view.bytes_of(rows);
        if bytes.is_empty() {
            0..0
        } else {
            let start = bytes.start - bytes.start % self.store_bytes;
            let end = bytes.end.next_multiple_of(self.store_bytes).min(self.bytes);
            start / self.line_bytes..end.div_ceil(self.line_bytes)
        }
    }

    /// What it takes of the arena when it is held whole.
    pub fn arena_bytes(&self) -> usize {
        if self.is_state { 0 } else { self.bytes.next_multiple_of(self.alignment) }
    }

    /// When the caller uses it: before the run, after the run, both or neither.
    pub fn caller_lifetime(&self) -> Lifetime {
        let before = if self.first_stage.is_none() { Lifetime::at(START) } else { Lifetime::NONE };
        if self.last_stage.is_none() { before.union(Lifetime::at(END)) } else { before }
    }

    /// What it needs of the arena, given each line's lifetime. A ring buffer reuses its slots, so
    /// all of it is live from its first use to its last.
    pub fn footprint(&self, lifetimes: Vec<Lifetime>, ring_slots: Option<usize>) -> Footprint {
        match ring_slots {
            _ if self.is_state => Footprint::default(),
            Some(slots) => {
                let lifetime = lifetimes.into_iter().fold(Lifetime::NONE, Lifetime::union);
                Footprint::of_lines(
                    slots * self.line_bytes,
                    usize::MAX,
                    self.alignment,
                    vec![lifetime],
                )
            }
            None => Footprint::of_lines(self.bytes, self.line_bytes, self.alignment, lifetimes),
        }
    }
}

impl<'a> Storage<'a> {
    pub fn new(stages: &'a Stages, options: &Options) -> Self {
        let config = options.target.config();
        let mut storage = Self {
            stages,
            alignment: config.alignment,
            store_bytes: config.store_bytes,
            allocations: Vec::new(),
            held: Vec::new(),
            allocation_indexes: vec![None; stages.buffers.len()],
        };
        let mut last_users = vec![0; stages.buffers.len()];
        for (index, stage) in stages.list.iter().enumerate() {
            stage.operands().for_each(|operand| last_users[operand.view.buffer.0] = index);
        }
        let held: Vec<_> =
            stages.bodies().map(|body| (held_by(stages, body.clone()), body)).collect();
        for (buffers, body) in &held {
            // No stage of the body may overwrite what the next turn reads.
            for buffer in buffers {
                if last_users[buffer.0] < body.end {
                    last_users[buffer.0] = usize::MAX;
                }
            }
        }
        for port in stages.inputs.iter().filter(|port| !port.is_bound) {
            let allocation = storage.add(port.buffer, port.tensor.bytes() / port.tensor.rows());
            allocation.last_stage = allocation.last_stage.filter(|_| !options.keep_inputs);
        }
        for (index, stage) in stages.list.iter().enumerate() {
            if config.rows_in_order
                && let Some(reused) =
                    storage.reusable_input(stage, |buffer| last_users[buffer.0] == index)
            {
                storage.allocation_indexes[stage.outputs[0].view.buffer.0] = Some(reused);
            }
            stage.operands().for_each(|operand| storage.note_use(&operand.view, index));
        }
        for port in &stages.outputs {
            let allocation = match storage.index(port.buffer) {
                Some(index) => &mut storage.allocations[index],
                None => storage.add(port.buffer, 1),
            };
            allocation.last_stage = None;
        }
        for (buffers, body) in held {
            let indexes: Vec<_> = buffers.into_iter().filter_map(|it| storage.index(it)).collect();
            for &index in &indexes {
                let Allocation { first_stage, last_stage, .. } = &mut storage.allocations[index];
                *first_stage = first_stage.map(|first| first.min(body.start));
                *last_stage = last_stage.map(|last| last.max(body.end - 1));
            }
            storage.held.push((body, indexes));
        }
        storage
    }

    /// The index of a buffer's allocation.
    pub fn index(&self, buffer: BufferId) -> Option<usize> {
        self.allocation_indexes[buffer.0]
    }

    fn add(&mut self, id: BufferId, line_bytes: usize) -> &mut Allocation {
        let buffer = &self.stages[id];
        self.allocation_indexes[id.0] = Some(self.allocations.len());
        self.allocations.push_mut(Allocation {
            buffer: id,
            bytes: buffer.bytes,
            alignment: buffer.alignment.max(self.alignment),
            line_bytes: line_bytes.max(1),
            store_bytes: self.store_bytes,
            can_be_ring: buffer.home == Home::Arena,
            is_state: matches!(buffer.home, Home::State(_)),
            first_stage: None,
            last_stage: Some(0),
        })
    }

    fn note_use(&mut self, view: &View, stage: usize) {
        let buffer = &self.stages[view.buffer];
        let allocation = match self.index(view.buffer) {
            Some(index) => &mut self.allocations[index],
            None if matches!(buffer.home, Home::Constant(_)) => return,
            None if self.stages.is_bound(view.buffer) => return,
            None => {
                // A small first view of a large buffer must not divide it into countless lines.
                let is_typical = view.rows > 1 && view.pitch * view.rows * 64 >= buffer.bytes;
                let allocation =
                    self.add(view.buffer, if is_typical { view.pitch } else { buffer.bytes });
                allocation.first_stage = Some(stage);
                allocation
            }
        };
        allocation.alignment = allocation.alignment.max(buffer.alignment);
        allocation.can_be_ring &= view.fits_ring(allocation.line_bytes);
        allocation.last_stage = allocation.last_stage.map(|_| stage);
    }

    /// The allocation of an input that the stage can overwrite with its output, the newest if several.
    fn reusable_input(&self, stage: &Stage, ends_here: impl Fn(BufferId) -> bool) -> Option<usize> {
        let [output] = &stage.outputs[..] else { return None };
        let fills_own_buffer = |view: &View| {
            let buffer = &self.stages[view.buffer];
            buffer.home == Home::Arena
                && view.is_dense()
                && view.bytes_of(0..view.rows) == (0..buffer.bytes)
        };
        if !works_in_place(stage) || !fills_own_buffer(&output.view) {
            return None;
        }
        let reusable = stage.inputs.iter().map(|input| input.view.buffer).filter(|&buffer| {
            let same = View { buffer, ..output.view };
            let mut uses = stage.inputs.iter().filter(|input| input.view.buffer == buffer);
            ends_here(buffer)
                && fills_own_buffer(&same)
                && uses.all(|each| each.view == same && each.access == Access::SameRow)
        });
        reusable.filter_map(|buffer| self.index(buffer)).max()
    }
}

/// The buffers that a loop's body uses, but for those that each turn fills anew.
fn held_by(stages: &Stages, body: Range<usize>) -> BTreeSet<BufferId> {
    let buffers = |stages: &[Stage], is_wanted: fn(&Operand) -> bool| -> BTreeSet<_> {
        let operands = stages.iter().flat_map(Stage::operands).filter(|it| is_wanted(it));
        operands.map(|operand| operand.view.buffer).collect()
    };
    let (earlier, own) = (buffers(&stages.list[..body.start], |_| true), &stages.list[body]);
    let is_from_outside = |id: &BufferId| earlier.contains(id) || stages[*id].home != Home::Arena;
    let from_outside = buffers(own, |_| true).into_iter().filter(is_from_outside);
    from_outside.chain(buffers(own, Operand::is_turning)).collect()
}

/// Whether the stage's kernel allows its output to be the same memory as an input.
pub fn works_in_place(stage: &Stage) -> bool {
    let mut kernels = pellet_kernels_cpu::PORTABLE.iter();
    kernels
        .any(|kernel| kernel.id() == stage.kernel && kernel.flags().contains(KernelFlags::IN_PLACE))
}
