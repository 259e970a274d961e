//! The rules that every blob obeys, whatever its kernels: bounds, write permissions and a schedule
//! that ends.

use crate::format::{MAX_PORTS, Operand, PortRecord, Region, SectionKind, Span, StageRecord};
use crate::{ALIGNMENT, Blob, DType, Flaw};

/// No size or count reaches this, so the sum of any two fits a `usize` on every core.
const LIMIT: u32 = 1 << 31;

pub(crate) fn plan(blob: &Blob<'_>) -> Result<(), Flaw> {
    let plan = blob.plan;
    let output_count = blob.ports.len().checked_sub(blob.input_count());
    let is_sound = plan.arena_bytes < LIMIT
        && plan.state_bytes < LIMIT
        && blob.state_bytes().is_multiple_of(ALIGNMENT)
        && blob.section(SectionKind::STATE).len() == blob.state_bytes()
        && blob.input_count() <= MAX_PORTS
        && output_count.is_some_and(|count| count <= MAX_PORTS);
    if !is_sound {
        return Err(Flaw::Section(SectionKind::PLAN));
    }
    for (index, record) in blob.ports.iter().enumerate() {
        port(record, plan.arena_bytes).ok_or(Flaw::Port(index))?;
    }
    schedule(blob).ok_or(Flaw::Schedule)?;
    let shared_bytes = blob.weights_file().map_or(0, |file| file.len as usize);
    for (index, record) in blob.stages.iter().enumerate() {
        stage(blob, record, shared_bytes).ok_or(Flaw::Bounds(index))?;
    }
    Ok(())
}

fn holds(condition: bool) -> Option<()> {
    condition.then_some(())
}

fn port(record: &PortRecord, arena_bytes: u32) -> Option<()> {
    let size = DType::from_code(record.dtype)?.size() as u32;
    let dims = record.dims.get(..record.rank.into())?;
    let bytes = dims.iter().try_fold(size, |bytes, &dim| bytes.checked_mul(dim))?;
    holds(record.rows != 0 && record.rows.checked_mul(record.row_bytes)? == bytes)?;
    holds((record.home | record.row_bytes) & (size - 1) == 0)?;
    holds(record.home.checked_add(bytes)? <= arena_bytes)
}

/// Each loop ends on the tick that completes the last of its stages.
fn schedule(blob: &Blob<'_>) -> Option<()> {
    let mut rest = blob.stages;
    for each in blob.loops {
        let stages;
        (stages, rest) = rest.split_at_checked(each.stage_count as usize)?;
        let mut last_tick = 0;
        for StageRecord { cadence, extent, .. } in stages {
            holds(cadence.period != 0 && *extent < LIMIT)?;
            last_tick = last_tick.max(cadence.last_tick(*extent)?);
        }
        holds(!stages.is_empty() && each.ticks.checked_sub(1)? == last_tick)?;
    }
    holds(rest.is_empty())
}

fn stage(blob: &Blob<'_>, record: &StageRecord, shared_bytes: usize) -> Option<()> {
    blob.weights.get(record.params.range())?;
    holds(record.scratch.range().end <= blob.arena_bytes())?;
    holds(record.scratch.offset.is_multiple_of(ALIGNMENT as u32))?;
    let count = usize::from(record.input_count) + usize::from(record.output_count);
    let operands = blob.operands.get(record.first_operand as usize..)?.get(..count)?;
    for (index, each) in operands.iter().enumerate() {
        let is_written = index >= record.input_count.into();
        let in_arena = operand(blob, each, is_written, shared_bytes)?;
        holds(!in_arena.overlaps(record.scratch))?;
    }
    Some(())
}

/// Gives the part of the arena that the operand can touch.
fn operand(
    blob: &Blob<'_>,
    operand: &Operand,
    is_written: bool,
    shared_bytes: usize,
) -> Option<Span> {
    let footprint = operand.footprint()?;
    holds(operand.first_row < operand.ring && (operand.rows | operand.ring) < LIMIT)?;
    holds(!is_written || operand.pitch >= operand.row_bytes)?;
    if operand.rotor != Operand::NO_ROTOR {
        holds(operand.rotor.is_multiple_of(4) && operand.rotor < blob.plan.state_bytes)?;
    }
    let mut in_arena = Span::default();
    let region_bytes = match operand.region {
        Region::ARENA => {
            in_arena = footprint;
            blob.arena_bytes()
        }
        Region::STATE => blob.state_bytes(),
        Region::WEIGHTS if !is_written => blob.weights.len(),
        Region::SHARED_WEIGHTS if !is_written => shared_bytes,
        Region::PORT if !is_written || usize::from(operand.port) >= blob.input_count() => {
            let home = blob.ports.get(usize::from(operand.port))?.home_span();
            in_arena = Span { offset: home.offset.checked_add(footprint.offset)?, ..footprint };
            home.len as usize
        }
        _ => return None,
    };
    holds(footprint.range().end <= region_bytes)?;
    Some(in_arena)
}
