//! Gives everything an address, in the fastest schedule that fits the RAM asked for.

mod block;
mod check;
mod search;
mod sweep;

use std::cmp::Reverse;
use std::ops::Range;

pub use self::block::{Block, Life};
use crate::schedule::{self, Candidates, Cut, Schedule, Storage};
use crate::stages::{BufferId, Home, Stages, View};
use crate::{Error, Options, Ram};

/// Placements tried when RAM has no limit, and when it has one.
const QUICK_TRIES: usize = 16;
const CAREFUL_TRIES: usize = 2000;
/// Blocks placed in all the tries for one schedule, past which a large graph gets fewer tries.
const MAX_BLOCKS_PLACED: usize = 100_000;
/// Estimates are not placements, so these multiples of the least estimate are tried too.
const MARGINS: [f64; 7] = [1.0, 1.01, 1.03, 1.06, 1.12, 1.25, 1.5];

pub struct MemoryPlan<'a> {
    storage: &'a Storage<'a>,
    pub schedule: Schedule,
    pub arena_bytes: usize,
    /// For each store, then for each group's scratch.
    offsets: Vec<usize>,
}

/// Where the rows of a view lie, counted from the start of its buffer's memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slots {
    pub offset: usize,
    pub pitch: usize,
    pub count: usize,
    pub first: usize,
}

/// A piece of the arena, for people.
pub struct Use<'a> {
    pub name: &'a str,
    pub bytes: Range<usize>,
    /// More than it holds, for a ring.
    pub tensor_bytes: usize,
    pub stages: Range<usize>,
}

pub fn plan<'a>(storage: &'a Storage<'a>, options: &Options) -> Result<MemoryPlan<'a>, Error> {
    let state_bytes = storage.stages.state_layout(storage.alignment).1;
    let at_once: Vec<_> = (0..storage.stages.list.len()).map(Cut::at_once).collect();
    let fastest = MemoryPlan::new(storage, &at_once, QUICK_TRIES, 0);
    let fit = if options.target.is_parallel() { place_carefully } else { fit };
    let plan = match options.ram {
        Ram::Min => fit(storage, &at_once, 0),
        Ram::Bytes(budget) if fastest.arena_bytes + state_bytes > budget => {
            let plan = fit(storage, &at_once, budget.saturating_sub(state_bytes));
            let least = plan.arena_bytes + state_bytes;
            if least > budget {
                return Err(Error::RamBudget { budget, least, tensors: plan.at_peak(state_bytes) });
            }
            plan
        }
        _ => fastest,
    };
    check::check(&plan).map_err(Error::Internal)?;
    Ok(plan)
}

fn place_carefully<'a>(storage: &'a Storage<'a>, cuts: &[Cut], budget: usize) -> MemoryPlan<'a> {
    MemoryPlan::new(storage, cuts, CAREFUL_TRIES, budget)
}

/// The fastest plan whose arena is within `budget`, or else the smallest.
fn fit<'a>(storage: &'a Storage<'a>, at_once: &[Cut], budget: usize) -> MemoryPlan<'a> {
    let attempt = |cuts: &[Cut]| place_carefully(storage, cuts, budget);
    let mut smallest = attempt(at_once);
    if smallest.arena_bytes <= budget {
        return smallest;
    }
    let candidates = Candidates::new(storage, smallest.arena_bytes);
    let least = candidates.least_bytes();
    // The limits that a budget adds come first, and are left out of the search for the smallest, so
    // that the least figure does not depend on the budget that was refused.
    let spare = budget.saturating_sub(least);
    let for_budget = [8, 7, 6, 4, 2].map(|eighths| (least + spare / 8 * eighths, false));
    let for_smallest = MARGINS.map(|margin| ((least as f64 * margin) as usize, true));
    for (limit, is_for_smallest) in for_budget.into_iter().filter(|_| spare > 0).chain(for_smallest)
    {
        let Some(cuts) = candidates.fastest_within(limit).filter(|_| limit < smallest.arena_bytes)
        else {
            continue;
        };
        let mut variants = vec![candidates.widened(&cuts, limit), cuts];
        variants.dedup();
        for plan in variants.iter().map(|cuts| attempt(cuts)) {
            if plan.arena_bytes <= budget {
                return plan;
            }
            if is_for_smallest && plan.arena_bytes < smallest.arena_bytes {
                smallest = plan;
            }
        }
    }
    smallest
}

impl Schedule {
    fn all_blocks(&self) -> Vec<&Block> {
        self.blocks.iter().chain(self.scratch.iter().map(|(_, block)| block)).collect()
    }
}

impl<'a> MemoryPlan<'a> {
    /// Stops looking for a tighter placement once the arena is within `enough`.
    fn new(storage: &'a Storage<'a>, cuts: &[Cut], tries: usize, enough: usize) -> Self {
        let schedule = schedule::schedule(storage, cuts);
        let blocks = schedule.all_blocks();
        let extent = |offsets: &Vec<usize>| {
            blocks
                .iter()
                .zip(offsets)
                .map(|(block, offset)| offset + block.bytes())
                .max()
                .unwrap_or(0)
        };
        let goal = block::peak(&blocks).0.max(enough);
        let mut offsets = sweep::place(&blocks);
        if extent(&offsets) > goal {
            let tries = tries.min(QUICK_TRIES.max(MAX_BLOCKS_PLACED / blocks.len()));
            offsets = search::place(&blocks, tries, goal)
                .filter(|found| extent(found) < extent(&offsets))
                .unwrap_or(offsets);
        }
        let arena_bytes = extent(&offsets);
        Self { storage, schedule, arena_bytes, offsets }
    }

    pub fn stages(&self) -> &'a Stages {
        self.storage.stages
    }

    /// Where a buffer in the arena starts, or a port's home.
    pub fn offset(&self, buffer: BufferId) -> usize {
        self.storage.index(buffer).map_or(0, |store| self.offsets[store])
    }

    pub fn scratch(&self, stage: usize) -> Range<usize> {
        let group = self.schedule.scratch.partition_point(|(stages, _)| stages.end <= stage);
        match self.stages().list[stage].scratch_bytes {
            0 => 0..0,
            bytes => {
                let start = self.offsets[self.storage.stores.len() + group];
                start..start + bytes
            }
        }
    }

    pub fn slots(&self, view: &View) -> Slots {
        let stages = self.stages();
        let rotated = stages
            .rotations
            .get(&view.buffer)
            .map(|each| (each.row_bytes, stages[view.buffer].bytes / each.row_bytes));
        let streamed = || {
            let store = self.storage.index(view.buffer)?;
            Some((self.storage.stores[store].band_bytes, self.schedule.ring_slots[store]?))
        };
        match rotated.or_else(streamed) {
            Some((pitch, count)) => Slots {
                offset: view.offset % pitch,
                pitch,
                count,
                first: view.offset / pitch % count,
            },
            None => Slots { offset: view.offset, pitch: view.pitch, count: view.rows, first: 0 },
        }
    }

    /// Every piece of the arena, and the stages during which it is in use.
    pub fn uses(&self) -> Vec<Use<'a>> {
        let (stages, count) = (self.stages(), self.stages().list.len());
        let stores = self.storage.stores.iter().map(|store| {
            let life =
                store.first_stage.unwrap_or(0)..store.last_stage.map_or(count, |last| last + 1);
            (stages[store.buffer].name.as_str(), store.bytes, life)
        });
        let scratch = self
            .schedule
            .scratch
            .iter()
            .map(|(stages, block)| ("scratch", block.bytes(), stages.clone()));
        let placed = stores.chain(scratch).zip(self.schedule.all_blocks()).zip(&self.offsets);
        placed
            .map(|(((name, tensor_bytes, stages), block), &at)| Use {
                name,
                bytes: at..at + block.bytes(),
                tensor_bytes,
                stages,
            })
            .collect()
    }

    /// The largest things that are in use at the busiest moment, with their sizes.
    fn at_peak(&self, state_bytes: usize) -> Vec<(String, usize)> {
        let blocks = self.schedule.all_blocks();
        let (_, time) = block::peak(&blocks);
        let held = self
            .uses()
            .into_iter()
            .zip(blocks)
            .filter(|(_, block)| (block.life().first..=block.life().last).contains(&time));
        let mut held: Vec<_> =
            held.map(|(each, _)| (each.name.to_owned(), each.bytes.len())).collect();
        held.push(("state".to_owned(), state_bytes));
        held.retain(|&(_, bytes)| bytes > 0);
        held.sort_by_key(|&(_, bytes)| Reverse(bytes));
        held.truncate(8);
        held
    }

    fn is_in_arena(&self, buffer: BufferId) -> bool {
        matches!(self.stages()[buffer].home, Home::Arena | Home::Port(_))
    }
}
