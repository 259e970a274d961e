//! Packs blocks by their exact shapes: largest first, each where it widens the arena least, and then
//! again in slightly different orders. The seed is fixed, so the result is too.

use std::cmp::Reverse;

use super::Block;

/// With more pairs than this for each block, the search would stop being linear, and is not tried.
const MAX_PAIRS_PER_BLOCK: usize = 64;

/// Another block, and the distances from its start strictly between which ours may not start.
type Clash = (usize, isize, isize);

/// The order in which blocks are placed, each with whether it prefers the top of the arena.
type Recipe = Vec<(usize, bool)>;

struct Placement {
    offsets: Vec<isize>,
    low: isize,
    bytes: usize,
    /// The place in the recipe of the last block that widened the arena.
    culprit: usize,
}

/// An offset for each block, after at most `tries` placements or one that takes only `goal` bytes.
pub fn place(blocks: &[&Block], tries: usize, goal: usize) -> Option<Vec<usize>> {
    let clashes = clashes(blocks)?;
    let mut recipe: Recipe = (0..blocks.len())
        .filter(|&index| blocks[index].bytes() > 0)
        .map(|index| (index, false))
        .collect();
    recipe.sort_by_key(|&(index, _)| Reverse(blocks[index].bytes()));
    let mut best = follow(&recipe, blocks, &clashes);
    let mut seed = 1u64;
    let mut below = |bound: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % bound.max(1)
    };
    for _ in 1..tries {
        if best.bytes <= goal {
            break;
        }
        let mut changed = recipe.clone();
        // Only what was placed up to the culprit can have made it stick out.
        let moved = if below(2) == 0 { best.culprit } else { below(best.culprit + 1) };
        changed[moved].1 = below(2) == 0;
        changed[below(moved + 1)..=moved].rotate_right(1);
        let placement = follow(&changed, blocks, &clashes);
        if placement.bytes <= best.bytes {
            (recipe, best) = (changed, placement);
        }
    }
    let offset = |(block, offset): (&&Block, isize)| {
        if block.bytes() > 0 { (offset - best.low) as usize } else { 0 }
    };
    Some(blocks.iter().zip(best.offsets.iter().copied()).map(offset).collect())
}

fn clashes(blocks: &[&Block]) -> Option<Vec<Vec<Clash>>> {
    let mut by_start: Vec<_> =
        (0..blocks.len()).filter(|&index| blocks[index].bytes() > 0).collect();
    by_start.sort_by_key(|&index| blocks[index].life().first);
    let meeting = |place: usize| {
        let (later, last) = (&by_start[place + 1..], blocks[by_start[place]].life().last);
        &later[..later.partition_point(|&other| blocks[other].life().first <= last)]
    };
    if (0..by_start.len()).map(|place| meeting(place).len()).sum::<usize>()
        > MAX_PAIRS_PER_BLOCK * by_start.len()
    {
        return None;
    }
    let mut clashes = vec![Vec::new(); blocks.len()];
    for (place, &index) in by_start.iter().enumerate() {
        for &other in meeting(place) {
            if let Some((below, above)) = blocks[index].clash(blocks[other]) {
                clashes[other].push((index, below, above));
                clashes[index].push((other, -above, -below));
            }
        }
    }
    Some(clashes)
}

/// The arena grows both ways, because a result that overwrites its input must start below it.
fn follow(recipe: &Recipe, blocks: &[&Block], clashes: &[Vec<Clash>]) -> Placement {
    const FAR: isize = isize::MAX / 4;
    let widest = blocks.iter().map(|block| block.alignment).fold(1, usize::max) as isize;
    let round_down = |value: isize, multiple: isize| value - value.rem_euclid(multiple);
    let mut offsets = vec![None; blocks.len()];
    let (mut low, mut high, mut culprit, mut barred) = (0, 0, 0, Vec::new());
    for (place, &(index, prefers_top)) in recipe.iter().enumerate() {
        let (bytes, alignment) = (blocks[index].bytes() as isize, blocks[index].alignment as isize);
        barred.clear();
        barred.extend(clashes[index].iter().filter_map(|&(other, below, above)| {
            offsets[other].map(|at: isize| (at + below, at + above))
        }));
        barred.sort_unstable();
        barred.push((FAR, FAR));
        let wish = if prefers_top { round_down(high - bytes, alignment).max(low) } else { low };
        let span = |at: isize| high.max(at + bytes) - low.min(round_down(at, widest));
        let (mut from, mut best) = (-FAR, (FAR, FAR, 0));
        for &(below, above) in &barred {
            let (first, last) = (-round_down(-from, alignment), round_down(below, alignment));
            if first <= last {
                let at = wish.clamp(first, last);
                best = best.min((span(at), (at - wish).abs(), at));
            }
            from = from.max(above);
        }
        let (widened, _, at) = best;
        if widened > high - low {
            (low, high, culprit) = (low.min(round_down(at, widest)), high.max(at + bytes), place);
        }
        offsets[index] = Some(at);
    }
    Placement {
        offsets: offsets.into_iter().map(Option::unwrap_or_default).collect(),
        low,
        bytes: (high - low) as usize,
        culprit,
    }
}
