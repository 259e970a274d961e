//! Writes planned stages as the records of a blob.

mod writer;

use std::collections::HashMap;

use pellet_runtime::format::{
    self, Backend, Entry, Label, Plan, PlanFlags, PortRecord, Region, SectionKind, Span,
    StageRecord,
};
use zerocopy::IntoBytes;

pub use self::writer::Writer;
use self::writer::{append, within_limit};
use crate::plan::MemoryPlan;
use crate::schedule::Schedule;
use crate::stages::{Home, Port, Stages, View};
use crate::{Error, Options};

/// Names in labels keep their last this many bytes, where converters put the telling part.
const MAX_LABEL_BYTES: usize = 48;

/// Bytes that records point into. Equal pieces are stored once.
#[derive(Default)]
struct Pool<'a> {
    bytes: Vec<u8>,
    known: HashMap<(&'a [u8], usize), Span>,
}

impl<'a> Pool<'a> {
    fn add(&mut self, piece: &'a [u8], alignment: usize) -> Span {
        *self
            .known
            .entry((piece, alignment))
            .or_insert_with(|| append(&mut self.bytes, piece, alignment))
    }

    fn text(&mut self, text: &'a str) -> Span {
        self.add(text.as_bytes(), 1)
    }

    fn label(&mut self, name: &'a str) -> Span {
        self.text(&name[name.ceil_char_boundary(name.len().saturating_sub(MAX_LABEL_BYTES))..])
    }
}

struct Emitter<'a> {
    stages: &'a Stages,
    plan: &'a MemoryPlan,
    alignment: usize,
    weights: Pool<'a>,
    text: Pool<'a>,
    state: Vec<u8>,
    /// Where each buffer that is a constant or state has been put.
    offsets: Vec<Option<u32>>,
}

pub fn emit<'a>(
    stages: &'a Stages,
    schedule: &Schedule,
    plan: &'a MemoryPlan,
    options: &'a Options,
) -> Result<Writer, Error> {
    let target = options.target.resolved();
    let mut emitter = Emitter {
        stages,
        plan,
        alignment: target.alignment(),
        weights: Pool::default(),
        text: Pool::default(),
        state: Vec::new(),
        offsets: vec![None; stages.buffers.len()],
    };
    let ports: Vec<_> =
        stages.inputs.iter().chain(&stages.outputs).map(|port| emitter.port(port)).collect();
    let (records, operands) = emitter.stage_records(schedule);
    let labels = emitter.labels();
    let Emitter { weights, mut text, mut state, .. } = emitter;
    let entries = options.metadata.iter();
    let metadata: Vec<_> = entries
        .map(|(key, value)| Entry { key: text.text(key), value: text.text(value) })
        .collect();
    // The arena follows the state, and must start aligned.
    state
        .resize(state.len().next_multiple_of(target.alignment().max(pellet_runtime::ALIGNMENT)), 0);
    let head = Plan {
        arena_bytes: within_limit("the arena", plan.arena_bytes)?,
        state_bytes: within_limit("the state", state.len())?,
        backend: Backend::CPU,
        flags: if options.keep_inputs { PlanFlags::KEEPS_INPUTS.bits() } else { 0 },
        input_count: stages.inputs.len() as u32,
        target: text.text(target.name()),
    };

    let mut blob = Writer::new(target.alignment());
    blob.required(SectionKind::PLAN, head.as_bytes());
    blob.required(SectionKind::PORTS, ports.as_bytes());
    blob.required(SectionKind::LOOPS, schedule.loops.as_bytes());
    blob.required(SectionKind::STAGES, records.as_bytes());
    blob.required(SectionKind::OPERANDS, operands.as_bytes());
    blob.required(SectionKind::WEIGHTS, weights.bytes);
    blob.required(SectionKind::STATE, state);
    blob.required(SectionKind::TEXT, text.bytes);
    blob.optional(SectionKind::METADATA, metadata.as_bytes());
    blob.optional(SectionKind::LABELS, labels.as_bytes());
    Ok(blob)
}

impl<'a> Emitter<'a> {
    fn port(&mut self, Port { tensor, buffer }: &'a Port) -> PortRecord {
        let quantization = tensor.quantization().ok();
        PortRecord {
            name: self.text.text(&tensor.name),
            dtype: tensor.dtype() as u8,
            rank: tensor.rank() as u8,
            reserved: 0,
            dims: std::array::from_fn(|axis| tensor.shape.get(axis).map_or(0, |&dim| dim as u32)),
            scale: quantization.map_or(0.0, |quantization| quantization.scale),
            zero_point: quantization.map_or(0, |quantization| quantization.zero_point),
            home: self.plan.offsets[buffer.0] as u32,
            rows: tensor.rows() as u32,
            row_bytes: (tensor.bytes() / tensor.rows()) as u32,
        }
    }

    fn stage_records(&mut self, schedule: &Schedule) -> (Vec<StageRecord>, Vec<format::Operand>) {
        let (mut records, mut operands) = (Vec::new(), Vec::new());
        for (index, stage) in self.stages.list.iter().enumerate() {
            records.push(StageRecord {
                kernel: stage.kernel,
                input_count: stage.inputs.len() as u8,
                output_count: stage.outputs.len() as u8,
                first_operand: operands.len() as u32,
                params: self.weights.add(&stage.params, align_of::<u64>()),
                scratch: Span {
                    offset: self.plan.scratch_offsets[index] as u32,
                    len: stage.scratch_bytes as u32,
                },
                extent: stage.extent as u32,
                unit_work: stage.unit_work.try_into().unwrap_or(u32::MAX),
                cadence: schedule.cadences[index],
            });
            operands.extend(stage.operands().map(|operand| self.operand(&operand.view)));
        }
        (records, operands)
    }

    fn operand(&mut self, view: &View) -> format::Operand {
        let buffer = &self.stages[view.buffer];
        let (alignment, known) =
            (buffer.alignment.max(self.alignment), &mut self.offsets[view.buffer.0]);
        let (region, port, start) = match &buffer.home {
            Home::Arena => (Region::ARENA, 0, self.plan.offsets[view.buffer.0] as u32),
            Home::Port(port) => (Region::PORT, *port as u16, 0),
            Home::State(initial) => (
                Region::STATE,
                0,
                *known.get_or_insert_with(|| append(&mut self.state, initial, alignment).offset),
            ),
            Home::Constant(data) => (
                Region::WEIGHTS,
                0,
                *known.get_or_insert_with(|| self.weights.add(data, alignment).offset),
            ),
        };
        format::Operand {
            region,
            port,
            offset: start.wrapping_add(view.offset as u32),
            rows: view.rows as u32,
            row_bytes: view.row_bytes as u32,
            pitch: view.pitch as u32,
            ring: view.rows as u32,
            first_row: 0,
            rotor: format::Operand::NO_ROTOR,
        }
    }

    fn labels(&mut self) -> Vec<Label> {
        let origins = self.stages.list.iter().map(|stage| &stage.origin);
        origins
            .map(|origin| Label {
                operator: self.text.label(&origin.operator),
                tensor: self.text.label(&origin.name),
            })
            .collect()
    }
}
