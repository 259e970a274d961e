//! The memory that stages share: buffers, joined where a stage can work in place, and cut into the
//! bands whose lives the scheduler follows.

use std::ops::Range;

use pellet_runtime::kernel::KernelFlags;

use super::{END, START};
use crate::Options;
use crate::plan::{Block, Life};
use crate::stages::{Access, BufferId, Home, Stage, Stages, View};

/// One buffer, or several that follow each other in the same bytes.
pub struct Store {
    /// The first of them.
    pub buffer: BufferId,
    pub bytes: usize,
    pub alignment: usize,
    /// Bytes in a band: a row, as its first user sees it.
    pub band_bytes: usize,
    /// Whether every user would still find its rows if only some bands were held.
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
    pub stores: Vec<Store>,
    /// For each buffer, but constants and those that nothing uses.
    store_indexes: Vec<Option<usize>>,
}

impl Store {
    pub fn bands(&self) -> usize {
        self.bytes.div_ceil(self.band_bytes)
    }

    /// The bands that some rows of a view lie in.
    pub fn bands_of(&self, view: &View, rows: Range<usize>) -> Range<usize> {
        let bytes = view.bytes_of(rows);
        if bytes.is_empty() {
            0..0
        } else {
            bytes.start / self.band_bytes..bytes.end.div_ceil(self.band_bytes)
        }
    }

    /// What it takes of the arena when it is held whole.
    pub fn arena_bytes(&self) -> usize {
        if self.is_state { 0 } else { self.bytes.next_multiple_of(self.alignment) }
    }

    /// The life that each band has, whatever the stages do.
    pub fn outside_life(&self) -> Life {
        let before = if self.first_stage.is_none() { Life::at(START) } else { Life::NONE };
        if self.last_stage.is_none() { before.with(Life::at(END)) } else { before }
    }

    /// What it needs of the arena, given the life of each band.
    pub fn block(&self, lives: Vec<Life>, ring_slots: Option<usize>) -> Block {
        match ring_slots {
            _ if self.is_state => Block::default(),
            Some(slots) => {
                let life = lives.into_iter().fold(Life::NONE, Life::with);
                Block::banded(slots * self.band_bytes, usize::MAX, self.alignment, vec![life])
            }
            None => Block::banded(self.bytes, self.band_bytes, self.alignment, lives),
        }
    }
}

impl<'a> Storage<'a> {
    pub fn new(stages: &'a Stages, options: &Options) -> Self {
        let alignment = options.target.resolved().alignment();
        let mut storage = Self {
            stages,
            alignment,
            stores: Vec::new(),
            store_indexes: vec![None; stages.buffers.len()],
        };
        let mut last_users = vec![0; stages.buffers.len()];
        for (index, stage) in stages.list.iter().enumerate() {
            stage.operands().for_each(|operand| last_users[operand.view.buffer.0] = index);
        }
        for port in &stages.inputs {
            let store = storage.add(port.buffer, port.tensor.bytes() / port.tensor.rows());
            store.last_stage = store.last_stage.filter(|_| !options.keep_inputs);
        }
        for (index, stage) in stages.list.iter().enumerate() {
            if !options.target.is_parallel()
                && let Some(reused) =
                    storage.reusable_input(stage, |buffer| last_users[buffer.0] == index)
            {
                storage.store_indexes[stage.outputs[0].view.buffer.0] = Some(reused);
            }
            stage.operands().for_each(|operand| storage.note_use(&operand.view, index));
        }
        for port in &stages.outputs {
            let store = match storage.index(port.buffer) {
                Some(index) => &mut storage.stores[index],
                None => storage.add(port.buffer, 1),
            };
            store.last_stage = None;
        }
        storage
    }

    pub fn index(&self, buffer: BufferId) -> Option<usize> {
        self.store_indexes[buffer.0]
    }

    fn add(&mut self, id: BufferId, band_bytes: usize) -> &mut Store {
        let buffer = &self.stages[id];
        self.store_indexes[id.0] = Some(self.stores.len());
        self.stores.push_mut(Store {
            buffer: id,
            bytes: buffer.bytes,
            alignment: buffer.alignment.max(self.alignment),
            band_bytes: band_bytes.max(1),
            can_be_ring: buffer.home == Home::Arena,
            is_state: matches!(buffer.home, Home::State(_)),
            first_stage: None,
            last_stage: Some(0),
        })
    }

    fn note_use(&mut self, view: &View, stage: usize) {
        let buffer = &self.stages[view.buffer];
        let store = match self.index(view.buffer) {
            Some(index) => &mut self.stores[index],
            None if matches!(buffer.home, Home::Constant(_)) => return,
            None => {
                // A small first view of a large buffer must not cut it into countless bands.
                let is_typical = view.rows > 1 && view.pitch * view.rows * 64 >= buffer.bytes;
                let store =
                    self.add(view.buffer, if is_typical { view.pitch } else { buffer.bytes });
                store.first_stage = Some(stage);
                store
            }
        };
        store.alignment = store.alignment.max(buffer.alignment);
        store.can_be_ring &= view.fits_ring(store.band_bytes);
        store.last_stage = store.last_stage.map(|_| stage);
    }

    /// The store of an input that the stage can overwrite with its output, the newest if several.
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

pub fn works_in_place(stage: &Stage) -> bool {
    let mut kernels = pellet_kernels_cpu::PORTABLE.iter();
    kernels
        .any(|kernel| kernel.id() == stage.kernel && kernel.flags().contains(KernelFlags::IN_PLACE))
}
