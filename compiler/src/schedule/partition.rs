//! Chooses where to cut the stages into groups, by dynamic programming over estimates.

use super::group::{Group, MAX_MEMBERS};
use super::{Cut, Storage};

struct Candidate {
    cut: Cut,
    bytes: usize,
    overhead: u64,
}

/// Every group worth considering, with the arena that it would need.
pub struct Candidates<'a> {
    storage: &'a Storage<'a>,
    /// The arena in use as each stage is about to start.
    bytes_before: Vec<usize>,
    /// In order of their first stages.
    list: Vec<Candidate>,
}

impl<'a> Candidates<'a> {
    /// Leaves out groups that need more than `ceiling` bytes of their own.
    pub fn new(storage: &'a Storage<'a>, ceiling: usize) -> Self {
        let count = storage.stages.list.len();
        let mut candidates =
            Self { storage, bytes_before: bytes_before(storage), list: Vec::new() };
        for first in 0..count {
            candidates.add(Cut::at_once(first), &Group::of(storage, &Cut::at_once(first)));
            let mut group = Group::new(storage, first, 1);
            // A stage of one unit has nothing to interleave, so it ends a group.
            for last in (first..count)
                .take(MAX_MEMBERS)
                .take_while(|&last| last == first || storage.stages.list[last - 1].extent > 1)
            {
                group.grow();
                if candidates.add(Cut { stages: first..last + 1, batch: 1 }, &group) > 4 * ceiling {
                    break;
                }
            }
        }
        candidates
    }

    fn add(&mut self, cut: Cut, group: &Group<'_>) -> usize {
        let bytes = self.bytes_before[cut.stages.start] + group.extra_bytes();
        self.list.push(Candidate { cut, bytes, overhead: group.overhead() });
        bytes
    }

    /// The least arena that any way of cutting needs.
    pub fn least_bytes(&self) -> usize {
        let mut least = vec![usize::MAX; self.bytes_before.len()];
        least[0] = 0;
        for Candidate { cut, bytes, .. } in &self.list {
            least[cut.stages.end] = least[cut.stages.end].min(least[cut.stages.start].max(*bytes));
        }
        least[least.len() - 1]
    }

    /// The cuts with the least overhead of those within `limit`.
    pub fn fastest_within(&self, limit: usize) -> Option<Vec<Cut>> {
        let mut best: Vec<Option<(u64, usize)>> = vec![None; self.bytes_before.len()];
        best[0] = Some((0, 0));
        for (index, candidate) in
            self.list.iter().enumerate().filter(|(_, each)| each.bytes <= limit)
        {
            let Some((before, _)) = best[candidate.cut.stages.start] else { continue };
            let (total, known) = (before + candidate.overhead, &mut best[candidate.cut.stages.end]);
            if known.is_none_or(|(least, _)| total < least) {
                *known = Some((total, index));
            }
        }
        let (mut cuts, mut end) = (Vec::new(), best.len() - 1);
        while end > 0 {
            end = cuts.push_mut(self.list[best[end]?.1].cut.clone()).stages.start;
        }
        cuts.reverse();
        Some(cuts)
    }

    /// The same groups, each with as many rows in a turn as `limit` allows.
    pub fn widened(&self, cuts: &[Cut], limit: usize) -> Vec<Cut> {
        let widen = |cut: &Cut| {
            let units = self.storage.stages.list[cut.stages.clone()]
                .iter()
                .map(|stage| stage.extent)
                .max()
                .unwrap_or(0);
            let doubled = |cut: &Cut| {
                (cut.batch < units).then(|| Cut { batch: cut.batch * 2, ..cut.clone() })
            };
            let fits = |cut: &Cut| {
                self.bytes_before[cut.stages.start] + Group::of(self.storage, cut).extra_bytes()
                    <= limit
            };
            std::iter::successors(doubled(cut), doubled)
                .take_while(fits)
                .last()
                .unwrap_or(cut.clone())
        };
        cuts.iter().map(widen).collect()
    }
}

fn bytes_before(storage: &Storage<'_>) -> Vec<usize> {
    let count = storage.stages.list.len();
    let mut changes = vec![0isize; count + 2];
    for store in &storage.stores {
        changes[store.first_stage.map_or(0, |stage| stage + 1)] += store.arena_bytes() as isize;
        changes[store.last_stage.unwrap_or(count) + 1] -= store.arena_bytes() as isize;
    }
    let totals = changes[..=count].iter().scan(0, |total, change| {
        *total += change;
        Some(*total as usize)
    });
    totals.collect()
}
