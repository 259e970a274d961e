//! Times the turns of stages that share a loop, and finds the memory that they then need.
//!
//! Each member starts as soon as its rows will be ready, and keeps the pace of the rows that it
//! reads. A new member never changes the timing of earlier ones, so a group can be grown stage by
//! stage to cost every group that starts at the same place.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use pellet_runtime::format::Cadence;

use super::storage::{Storage, Store};
use super::{Cut, END, START, Time};
use crate::plan::{Block, Life};
use crate::stages::{Access, Operand, Stage};

/// The most members that a group has. This bounds the work of choosing groups.
pub const MAX_MEMBERS: usize = 32;
/// A turn costs about this many times the test of whether a stage is due.
const TURN_COST: u64 = 32;
/// No member's turns are spread over more ticks than this, unless they are that many.
const MAX_SPREAD: usize = 1 << 24;

/// What a group does to a store.
struct Track {
    /// Bands that are passed in a tick, if a member goes through them in order.
    pace: Option<f64>,
    /// Its place in the group's [`Bands`].
    bands: Range<usize>,
}

/// The bands of all of a group's stores. Lists for each store would take most of a large graph's
/// time to allocate.
#[derive(Default)]
struct Bands {
    lives: Vec<Life>,
    /// When each band was last written.
    written: Vec<Time>,
}

/// Some turns of a member, and the bands that they touch.
struct Touch {
    turns: (u32, u32),
    bands: Range<usize>,
}

pub struct Group<'a> {
    storage: &'a Storage<'a>,
    first_stage: usize,
    batch: usize,
    tracks: BTreeMap<usize, Track>,
    bands: Bands,
    pub cadences: Vec<Cadence>,
    pub ticks: u32,
    turns: u64,
    pub scratch_bytes: usize,
    /// Stores that the group starts and later stages use, by size.
    results: BTreeSet<(usize, usize)>,
    /// Bytes in those, and in the stores that the group starts and ends.
    new_bytes: usize,
    /// The largest store that is filled earlier and ends here, with its size first.
    largest_consumed: Option<(usize, usize)>,
}

impl<'a> Group<'a> {
    pub fn new(storage: &'a Storage<'a>, first_stage: usize, batch: usize) -> Self {
        Self {
            storage,
            first_stage,
            batch,
            tracks: BTreeMap::new(),
            bands: Bands::default(),
            cadences: Vec::new(),
            ticks: 0,
            turns: 0,
            scratch_bytes: 0,
            results: BTreeSet::new(),
            new_bytes: 0,
            largest_consumed: None,
        }
    }

    pub fn of(storage: &'a Storage<'a>, cut: &Cut) -> Self {
        let mut group = Self::new(storage, cut.stages.start, cut.batch);
        cut.stages.clone().for_each(|_| group.grow());
        group
    }

    /// Adds the next stage.
    pub fn grow(&mut self) {
        let (storage, member) = (self.storage, self.cadences.len());
        let stage = &storage.stages.list[self.first_stage + member];
        let uses: Vec<_> = (stage.operands().enumerate())
            .filter_map(|(index, operand)| {
                Some((storage.index(operand.view.buffer)?, operand, index >= stage.inputs.len()))
            })
            .collect();
        let pace = self.pace(stage);
        let mut cadence = self.rhythm(stage, pace);
        for &(store, operand, is_written) in &uses {
            let track = self
                .tracks
                .entry(store)
                .or_insert_with(|| self.bands.track(&storage.stores[store]));
            track.pace = track
                .pace
                .or_else(|| Some(pace * bands_per_unit(&storage.stores[store], operand)?));
            for touch in touches(&storage.stores[store], stage, operand, cadence.step) {
                let ready = tick_of(self.bands.ready(track.part(touch.bands), is_written));
                cadence.first_tick =
                    cadence.first_tick.max(ready.saturating_sub(touch.turns.0 * cadence.period));
            }
        }
        let time = |turn: u32| {
            Time::from(cadence.first_tick + turn * cadence.period) * MAX_MEMBERS as Time
                + member as Time
                + 1
        };
        for &(store, operand, is_written) in &uses {
            let track = &self.tracks[&store];
            for touch in touches(&storage.stores[store], stage, operand, cadence.step) {
                self.bands.mark(
                    track.part(touch.bands),
                    Life { first: time(touch.turns.0), last: time(touch.turns.1) },
                    is_written,
                );
            }
        }
        let turns = stage.extent.div_ceil(cadence.step as usize) as u32;
        self.ticks = self.ticks.max(tick_of(time(turns - 1)) + 1);
        self.turns += u64::from(turns);
        self.scratch_bytes = self.scratch_bytes.max(stage.scratch_bytes);
        self.cadences.push(cadence);
        let stores: BTreeSet<_> = uses.iter().map(|each| each.0).collect();
        stores.into_iter().for_each(|store| self.account(store, self.first_stage + member));
    }

    /// What the loop costs beyond the kernels' own work.
    pub fn overhead(&self) -> u64 {
        self.turns * TURN_COST + u64::from(self.ticks) * self.cadences.len() as u64
    }

    /// The arena that it needs beyond what is in use when it starts, if its largest result
    /// follows its largest input through the same bytes.
    pub fn extra_bytes(&self) -> usize {
        let shared = self.largest_consumed.zip(self.results.last()).map_or(
            0,
            |((_, consumed), &(_, result))| {
                self.block(consumed, START).bytes_shared_with(&self.block(result, END))
            },
        );
        self.new_bytes + self.scratch_bytes - shared
    }

    /// The time after its last turn, counted from its start.
    pub fn duration(&self) -> Time {
        Time::from(self.ticks) * MAX_MEMBERS as Time
    }

    /// Each store that it uses, and when it uses each band, counted from its start.
    pub fn lives(&self) -> impl Iterator<Item = (usize, &[Life])> {
        self.tracks.iter().map(|(&store, track)| (store, self.bands.lives(track)))
    }

    /// How many bands a store must hold at once, if it lives only here and that is not all of them.
    pub fn ring_slots(&self, index: usize) -> Option<usize> {
        let store = &self.storage.stores[index];
        let members = self.first_stage..self.first_stage + self.cadences.len();
        let is_inside = [store.first_stage, store.last_stage]
            .iter()
            .all(|stage| stage.is_some_and(|stage| members.contains(&stage)));
        if !is_inside || !store.can_be_ring {
            return None;
        }
        let lives = Life::in_order(self.bands.lives(&self.tracks[&index]).to_vec());
        let held = |(band, life): (usize, &Life)| {
            (band + 1).saturating_sub(lives.partition_point(|older| older.last < life.first))
        };
        lives.iter().enumerate().map(held).max().filter(|&slots| 0 < slots && slots < store.bands())
    }

    /// Units that a stage must compute in a tick to keep up with what it reads.
    fn pace(&self, stage: &Stage) -> f64 {
        let from_input = stage.inputs.iter().find_map(|input| {
            let index = self.storage.index(input.view.buffer)?;
            Some(
                self.tracks.get(&index)?.pace?
                    / bands_per_unit(&self.storage.stores[index], input)?,
            )
        });
        from_input.unwrap_or(
            stage.extent as f64 / self.storage.stages.list[self.first_stage].extent as f64,
        )
    }

    fn rhythm(&self, stage: &Stage, pace: f64) -> Cadence {
        let step = (pace.round() as usize).max(1).saturating_mul(self.batch).min(stage.extent);
        let period =
            (pace.recip().round() as usize).min(MAX_SPREAD / stage.extent.div_ceil(step)).max(1);
        Cadence { first_tick: 0, period: period as u32, step: step as u32 }
    }

    fn account(&mut self, index: usize, stage: usize) {
        let store = &self.storage.stores[index];
        let entry = (store.arena_bytes(), index);
        if store.first_stage == Some(stage) {
            self.results.insert(entry);
            self.new_bytes += entry.0;
        }
        if store.last_stage != Some(stage) {
            return;
        }
        if !self.results.remove(&entry) {
            self.largest_consumed = self.largest_consumed.max(Some(entry));
        } else if let Some(slots) = self.ring_slots(index) {
            self.new_bytes -=
                entry.0 - (slots * store.band_bytes).next_multiple_of(store.alignment);
        }
    }

    /// A store whose bands are also in use at `edge`.
    fn block(&self, store: usize, edge: Time) -> Block {
        let lives =
            self.bands.lives(&self.tracks[&store]).iter().map(|life| life.with(Life::at(edge)));
        self.storage.stores[store].block(lives.collect(), None)
    }
}

impl Track {
    fn part(&self, bands: Range<usize>) -> Range<usize> {
        self.bands.start + bands.start..self.bands.start + bands.end
    }
}

impl Bands {
    fn track(&mut self, store: &Store) -> Track {
        let bands = self.lives.len()..self.lives.len() + store.bands();
        self.lives.resize(bands.end, Life::NONE);
        self.written.resize(bands.end, START);
        Track { pace: None, bands }
    }

    fn lives(&self, track: &Track) -> &[Life] {
        &self.lives[track.bands.clone()]
    }

    /// When bands may be read, or overwritten.
    fn ready(&self, bands: Range<usize>, is_written: bool) -> Time {
        let times =
            bands.map(|band| if is_written { self.lives[band].last } else { self.written[band] });
        times.max().unwrap_or(START)
    }

    fn mark(&mut self, bands: Range<usize>, life: Life, is_written: bool) {
        for band in bands {
            self.lives[band] = self.lives[band].with(life);
            if is_written {
                self.written[band] = self.written[band].max(life.last);
            }
        }
    }
}

fn tick_of(time: Time) -> u32 {
    (time.saturating_sub(1) / MAX_MEMBERS as Time) as u32
}

fn touches<'a>(
    store: &'a Store,
    stage: &'a Stage,
    operand: &'a Operand,
    step: u32,
) -> impl Iterator<Item = Touch> {
    let (step, is_whole) = (step as usize, operand.access == Access::Whole);
    let turns = stage.extent.div_ceil(step);
    (0..if is_whole { 1 } else { turns }).map(move |turn| {
        let last_turn = if is_whole { turns - 1 } else { turn };
        let mut rows = operand.rows_of(turn * step..stage.extent.min((turn + 1) * step));
        // A window may see only padding, but the verifier still counts its operand as in use.
        if rows.is_empty() && last_turn == turns - 1 {
            rows = operand.view.rows - 1..operand.view.rows;
        }
        Touch { turns: (turn as u32, last_turn as u32), bands: store.bands_of(&operand.view, rows) }
    })
}

/// How far an operand moves through its store from one unit to the next, if it does.
fn bands_per_unit(store: &Store, operand: &Operand) -> Option<f64> {
    let rows = match &operand.access {
        Access::Whole => return None,
        Access::SameRow => 1.0,
        Access::Rows(table) => {
            // Padding holds a window's start back at first, and its end at last.
            let advance = |pair: &[Range<usize>]| {
                pair[1]
                    .start
                    .saturating_sub(pair[0].start)
                    .max(pair[1].end.saturating_sub(pair[0].end))
            };
            let mut advances: Vec<_> = table.windows(2).map(advance).collect();
            advances.sort_unstable();
            let average = operand.view.rows as f64 / table.len() as f64;
            advances
                .get(advances.len() / 2)
                .map_or(1.0, |&usual| if average < 0.75 { average } else { usual.max(1) as f64 })
        }
    };
    (operand.view.pitch > 0).then(|| rows * operand.view.pitch as f64 / store.band_bytes as f64)
}
