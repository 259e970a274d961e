//! Decides when each stage runs.

use pellet_runtime::format::{Cadence, Loop};

use crate::stages::Stages;

pub struct Schedule {
    pub loops: Vec<Loop>,
    /// For each stage.
    pub cadences: Vec<Cadence>,
}

/// One stage after another.
pub fn schedule(stages: &Stages) -> Schedule {
    let whole = Loop { stage_count: stages.list.len() as u32, ticks: 1 };
    Schedule {
        loops: if stages.list.is_empty() { Vec::new() } else { vec![whole] },
        cadences: stages.list.iter().map(|stage| Cadence::at_once(stage.extent as u32)).collect(),
    }
}
