//! Gives each buffer an address, so that those in use together do not overlap.

use std::ops::RangeInclusive;

use pellet_runtime::ALIGNMENT;

use crate::Options;
use crate::schedule::Schedule;
use crate::stages::{Home, Stages};

pub struct MemoryPlan {
    pub arena_bytes: usize,
    /// For each buffer in the arena.
    pub offsets: Vec<usize>,
    /// For each stage.
    pub scratch_offsets: Vec<usize>,
}

struct Block {
    bytes: usize,
    alignment: usize,
    life: RangeInclusive<usize>,
}

pub fn plan(stages: &Stages, _: &Schedule, options: &Options) -> MemoryPlan {
    let (alignment, end) = (options.target.resolved().alignment(), stages.list.len());
    let mut lives = vec![(usize::MAX, 0); stages.buffers.len()];
    let mut touch = |buffer: usize, at: usize| {
        lives[buffer] = (lives[buffer].0.min(at), lives[buffer].1.max(at))
    };
    for (index, stage) in stages.list.iter().enumerate() {
        stage.operands().for_each(|operand| touch(operand.view.buffer.0, index));
    }
    for port in &stages.inputs {
        touch(port.buffer.0, 0);
        touch(port.buffer.0, if options.keep_inputs { end } else { 0 });
    }
    for port in &stages.outputs {
        touch(port.buffer.0, end);
        touch(port.buffer.0, if options.keep_inputs { 0 } else { end });
    }
    let buffers = stages.buffers.iter().zip(lives).map(|(buffer, (first, last))| {
        let in_arena = matches!(buffer.home, Home::Arena | Home::Port(_)) && first <= last;
        let bytes = if in_arena { buffer.bytes } else { 0 };
        Block { bytes, alignment: alignment.max(buffer.alignment), life: first..=last }
    });
    let scratch = stages.list.iter().enumerate().map(|(index, stage)| Block {
        bytes: stage.scratch_bytes,
        alignment: alignment.max(ALIGNMENT),
        life: index..=index,
    });
    let blocks: Vec<_> = buffers.chain(scratch).collect();

    let mut order: Vec<_> = (0..blocks.len()).filter(|&index| blocks[index].bytes > 0).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(blocks[index].bytes));
    let (mut offsets, mut arena_bytes) = (vec![0; blocks.len()], 0);
    for (placed, &index) in order.iter().enumerate() {
        let block = &blocks[index];
        let meets = |other: &Block| {
            other.life.start() <= block.life.end() && block.life.start() <= other.life.end()
        };
        let others = order[..placed].iter().filter(|&&other| meets(&blocks[other]));
        let mut taken: Vec<_> =
            others.map(|&other| (offsets[other], blocks[other].bytes)).collect();
        taken.sort_unstable();
        offsets[index] = taken.into_iter().fold(0, |at: usize, (start, bytes): (usize, usize)| {
            if at + block.bytes <= start {
                at
            } else {
                at.max((start + bytes).next_multiple_of(block.alignment))
            }
        });
        arena_bytes = arena_bytes.max(offsets[index] + block.bytes);
    }
    let scratch_offsets = offsets.split_off(stages.buffers.len());
    MemoryPlan { arena_bytes, offsets, scratch_offsets }
}
