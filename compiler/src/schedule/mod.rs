//! Decides when each row of each stage is computed.
//!
//! The stages are cut into [`Group`]s. A group's members take turns in one loop, so a tensor that
//! is made and used up inside it needs only a ring of a few rows, and its results can overwrite the
//! rows of its inputs that it has finished with.

mod group;
mod order;
mod partition;
mod storage;

use std::ops::Range;

use pellet_runtime::format::{Cadence, Loop};

use self::group::Group;
pub use self::order::order_for_low_peak;
pub use self::partition::Candidates;
pub use self::storage::{Storage, works_in_place};
use crate::plan::{Block, Life};

/// A moment in a run: later turns have larger ones.
pub type Time = u64;
pub const START: Time = 0;
pub const END: Time = Time::MAX;

/// Consecutive stages that share a loop.
#[derive(Clone, Debug, PartialEq)]
pub struct Cut {
    pub stages: Range<usize>,
    /// Units in a member's turn, where its pace allows so few.
    pub batch: usize,
}

impl Cut {
    pub fn at_once(stage: usize) -> Self {
        Self { stages: stage..stage + 1, batch: usize::MAX }
    }
}

pub struct Schedule {
    pub loops: Vec<Loop>,
    /// For each stage.
    pub cadences: Vec<Cadence>,
    /// For each store: what it needs of the arena, and when.
    pub blocks: Vec<Block>,
    /// For each store that holds only some of its rows: how many.
    pub ring_slots: Vec<Option<usize>>,
    /// The scratch memory that each group's members share.
    pub scratch: Vec<(Range<usize>, Block)>,
}

pub fn schedule(storage: &Storage<'_>, cuts: &[Cut]) -> Schedule {
    let mut lives: Vec<_> =
        storage.stores.iter().map(|store| vec![store.outside_life(); store.bands()]).collect();
    let (mut loops, mut cadences, mut scratch) = (Vec::<Loop>::new(), Vec::new(), Vec::new());
    let mut ring_slots = vec![None; storage.stores.len()];
    let mut start = START;
    for cut in cuts {
        let group = Group::of(storage, cut);
        for (store, band_lives) in group.lives() {
            ring_slots[store] = group.ring_slots(store);
            for (life, within) in lives[store].iter_mut().zip(band_lives) {
                *life = life.with(within.after(start));
            }
        }
        let life = Life { first: start + 1, last: start + group.duration() };
        if group.scratch_bytes > 0 {
            scratch.push((
                cut.stages.clone(),
                Block::scratch(group.scratch_bytes, storage.alignment, life),
            ));
        }
        start = life.last;
        let stage_count = cut.stages.len() as u32;
        match loops.last_mut() {
            Some(previous) if previous.ticks == 1 && group.ticks == 1 => {
                previous.stage_count += stage_count
            }
            _ => loops.push(Loop { stage_count, ticks: group.ticks }),
        }
        cadences.extend(group.cadences);
    }
    let stores = storage.stores.iter().zip(lives).zip(&ring_slots);
    let blocks = stores.map(|((store, lives), &slots)| store.block(lives, slots)).collect();
    Schedule { loops, cadences, blocks, ring_slots, scratch }
}
