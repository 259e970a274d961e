//! What a buffer needs of the arena: a shape in address and time.

use std::ops::Range;

use crate::schedule::{END, START, Time};

/// The times from a first use to a last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Life {
    pub first: Time,
    pub last: Time,
}

impl Life {
    /// No use at all.
    pub const NONE: Self = Self { first: END, last: START };

    pub const fn at(time: Time) -> Self {
        Self { first: time, last: time }
    }

    /// The shortest life that holds both.
    #[must_use]
    pub fn with(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    /// A life that was counted from `start`.
    #[must_use]
    pub fn after(self, start: Time) -> Self {
        if self == Self::NONE {
            self
        } else {
            Self { first: start + self.first, last: start + self.last }
        }
    }

    /// Lengthens lives until neither their starts nor their ends ever go back, so that those in
    /// use at one time are neighbours.
    pub fn in_order(mut lives: Vec<Self>) -> Vec<Self> {
        for index in 1..lives.len() {
            let (back, later) = (lives.len() - 1 - index, lives.len() - index);
            lives[index].last = lives[index].last.max(lives[index - 1].last);
            lives[back].first = lives[back].first.min(lives[later].first);
        }
        lives
    }
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub bytes: Range<usize>,
    pub life: Life,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    /// In order of both address and time. A block that needs no arena has none.
    pub pieces: Vec<Piece>,
    pub alignment: usize,
    /// The verifier keeps scratch clear of the whole of each operand, in use or not.
    is_scratch: bool,
}

impl Block {
    /// `bytes` in bands of `band_bytes`, each with its own life.
    pub fn banded(bytes: usize, band_bytes: usize, alignment: usize, lives: Vec<Life>) -> Self {
        let mut pieces: Vec<Piece> = Vec::new();
        for (band, life) in Life::in_order(lives).into_iter().enumerate() {
            let end = bytes.min(band_bytes.saturating_mul(band + 1));
            match pieces.last_mut() {
                Some(previous) if previous.life == life => previous.bytes.end = end,
                _ => pieces.push(Piece { bytes: band * band_bytes..end, life }),
            }
        }
        Self { pieces, alignment, is_scratch: false }
    }

    pub fn scratch(bytes: usize, alignment: usize, life: Life) -> Self {
        let alignment = alignment.max(pellet_runtime::ALIGNMENT);
        Self { pieces: vec![Piece { bytes: 0..bytes, life }], alignment, is_scratch: true }
    }

    pub fn bytes(&self) -> usize {
        self.pieces.last().map_or(0, |piece| piece.bytes.end)
    }

    pub fn life(&self) -> Life {
        let ends = self.pieces.first().zip(self.pieces.last());
        ends.map_or(Life::NONE, |(first, last)| first.life.with(last.life))
    }

    /// `other` may not start strictly between these two distances from the start of this block.
    pub fn clash(&self, other: &Self) -> Option<(isize, isize)> {
        let distances = |ours: Range<usize>, theirs: &Range<usize>| {
            (ours.start as isize - theirs.end as isize, ours.end as isize - theirs.start as isize)
        };
        if self.is_scratch || other.is_scratch {
            let meet =
                self.life().first <= other.life().last && other.life().first <= self.life().last;
            return meet.then(|| distances(0..self.bytes(), &(0..other.bytes())));
        }
        let each = other.pieces.iter().filter_map(|theirs| {
            let first = self.pieces.partition_point(|ours| ours.life.last < theirs.life.first);
            let end = self.pieces.partition_point(|ours| ours.life.first <= theirs.life.last);
            (first < end).then(|| {
                distances(
                    self.pieces[first].bytes.start..self.pieces[end - 1].bytes.end,
                    &theirs.bytes,
                )
            })
        });
        each.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))
    }

    /// The most bytes that the two blocks can have in common.
    pub fn bytes_shared_with(&self, other: &Self) -> usize {
        let (ours, theirs) = (self.bytes() as isize, other.bytes() as isize);
        let shared = |distance: isize| ours.min(distance + theirs) - distance.max(0);
        let best = self
            .clash(other)
            .map_or(shared(0), |(below, above)| shared(below.min(0)).max(shared(above.max(0))));
        best.max(0) as usize
    }
}

/// The most bytes that are in use at once, which no placement can beat, and when that is.
pub fn peak(blocks: &[&Block]) -> (usize, Time) {
    let pieces = blocks
        .iter()
        .flat_map(|block| &block.pieces)
        .filter(|piece| piece.life.first <= piece.life.last);
    let events = pieces.flat_map(|piece| {
        [(piece.life.first, false, piece.bytes.len()), (piece.life.last, true, piece.bytes.len())]
    });
    let mut events: Vec<_> = events.collect();
    events.sort_unstable();
    let (mut in_use, mut peak) = (0, (0, START));
    for (time, ends, bytes) in events {
        in_use = if ends { in_use - bytes } else { in_use + bytes };
        if in_use > peak.0 {
            peak = (in_use, time);
        }
    }
    peak
}
