//! Places blocks in the order in which they start, each in the smallest gap that holds it.
//!
//! This takes `n log n` time however many blocks are in use together, so it is the placement that
//! every graph gets. [`search`](super::search) then tries to beat it.

use std::collections::{BTreeMap, BTreeSet};

use super::Block;

#[derive(Default)]
struct Heap {
    top: usize,
    /// The gaps below the top, as start and length.
    by_start: BTreeMap<usize, usize>,
    /// The same gaps, as length and start.
    by_len: BTreeSet<(usize, usize)>,
}

/// An offset for each block.
pub fn place(blocks: &[&Block]) -> Vec<usize> {
    let alignment = blocks.iter().map(|block| block.alignment).fold(1, usize::max);
    let used = blocks.iter().enumerate().filter(|(_, block)| block.bytes() > 0);
    let mut events: Vec<_> = used
        .flat_map(|(index, block)| {
            [(block.life().first, false, index), (block.life().last, true, index)]
        })
        .collect();
    events.sort_unstable();
    let (mut heap, mut offsets) = (Heap::default(), vec![0; blocks.len()]);
    for (_, ends, index) in events {
        let len = blocks[index].bytes().next_multiple_of(alignment);
        if ends {
            heap.free(offsets[index], len);
        } else {
            offsets[index] = heap.allocate(len);
        }
    }
    offsets
}

impl Heap {
    fn allocate(&mut self, len: usize) -> usize {
        let Some(&(gap, start)) = self.by_len.range((len, 0)..).next() else {
            self.top += len;
            return self.top - len;
        };
        self.remove(start);
        if gap > len {
            self.insert(start + len, gap - len);
        }
        start
    }

    fn free(&mut self, mut start: usize, len: usize) {
        let end = start + len + self.remove(start + len);
        let below = self.by_start.range(..start).next_back();
        if let Some((&gap_start, _)) = below.filter(|&(gap_start, gap)| gap_start + gap == start) {
            start -= self.remove(gap_start);
        }
        if end == self.top {
            self.top = start;
        } else {
            self.insert(start, end - start);
        }
    }

    fn insert(&mut self, start: usize, len: usize) {
        self.by_start.insert(start, len);
        self.by_len.insert((len, start));
    }

    /// Gives the length of the gap that started there, or 0.
    fn remove(&mut self, start: usize) -> usize {
        self.by_start
            .remove(&start)
            .inspect(|&len| _ = self.by_len.remove(&(len, start)))
            .unwrap_or(0)
    }
}
