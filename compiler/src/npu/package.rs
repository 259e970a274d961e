//! Wraps an NPU's payload in a blob.

use std::collections::BTreeMap;

use pellet_loader::npu::{self, ALIGNMENT, Argument, Layout, Native, Payload, Role};
use pellet_runtime::format::{Backend, Entry, MAX_PORTS, Plan, PlanFlags, PortRecord, SectionKind};
use zerocopy::IntoBytes;

use crate::emit::{Writer, append, port_record, within_limit};
use crate::graph::{Data, Graph, Port, Tensor, describe_shape};
use crate::limits::Budget;
use crate::{Error, Options, Ram};

/// A model's ports, and its variables' first values.
pub struct Ports {
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    /// Variables past these start at zero.
    initial: Vec<Data>,
}

impl Ports {
    pub fn of_graph(graph: &Graph) -> Result<Self, Error> {
        let tensor = |port: &Port| Tensor { name: port.name.clone(), ..graph[port.tensor].clone() };
        let [inputs, outputs] =
            [&graph.inputs, &graph.outputs].map(|it| it.iter().map(tensor).collect());
        let initial = graph.variables.iter().map(|variable| variable.initial.clone()).collect();
        Self { inputs, outputs, initial }.within_limits()
    }

    pub fn of_native(native: &Native<'_>, budget: &Budget) -> Result<Self, Error> {
        let unsupported = |what: String| Error::from(npu::Error::Unsupported(what));
        let tensor = |Argument { label, dtype, shape, .. }: &Argument| {
            let why =
                || format!("has a port, '{}', of a type that Pellet lacks", label.escape_debug());
            let port = Tensor::new(label, dtype.ok_or_else(|| unsupported(why()))?.into(), shape);
            port.check(budget).map_err(|why| unsupported(format!("is too large: {}", why.0)))?;
            Ok(port)
        };
        let tensors =
            |arguments| Layout::ports(arguments).map(tensor).collect::<Result<Vec<_>, Error>>();
        let (inputs, outputs) = (tensors(&native.inputs)?, tensors(&native.outputs)?);
        let layout = Layout::of(native, inputs.len(), outputs.len())?;
        // The blob holds the state's first value.
        budget.keep(layout.state_bytes)?;
        if layout.roles.contains(&Role::Weights) {
            return Err(unsupported("was made without its weights; give the model instead".into()));
        }
        Self { inputs, outputs, initial: Vec::new() }.within_limits()
    }

    fn within_limits(self) -> Result<Self, Error> {
        if self.inputs.len().max(self.outputs.len()) > MAX_PORTS {
            let why = format!("the model has more than {MAX_PORTS} inputs or outputs; join some");
            return Err(Error::Options(why));
        }
        Ok(self)
    }

    fn all(&self) -> impl Iterator<Item = &Tensor> {
        self.inputs.iter().chain(&self.outputs)
    }

    pub fn check_names(&self, names: &[String]) -> Result<(), Error> {
        let known: Vec<_> = self.all().map(|port| &port.name).collect();
        match names.iter().find(|name| !known.contains(name)) {
            Some(name) => Err(Error::Options(format!("there is no port '{name}' among {known:?}"))),
            None => Ok(()),
        }
    }

    /// Gives a compiled graph the batch that `--shape` asks for, and says what that is.
    pub fn widen(&mut self, shapes: &BTreeMap<String, Vec<usize>>) -> Result<usize, Error> {
        self.check_names(&shapes.keys().cloned().collect::<Vec<_>>())?;
        let differs = |port: &Tensor| shapes.get(&port.name).filter(|&given| *given != port.shape);
        let Some(given) = self.all().find_map(differs) else { return Ok(1) };
        let batch = given.first().copied().filter(|it| (1..=Payload::MAX_BATCH).contains(it));
        for port in self.inputs.iter_mut().chain(&mut self.outputs) {
            let compiled = describe_shape(&port.shape);
            let widened = port.shape.first_mut().filter(|len| **len == 1).zip(batch);
            let is_widened = widened.map(|(len, batch)| *len = batch).is_some();
            if !is_widened || shapes.get(&port.name).is_some_and(|given| *given != port.shape) {
                return Err(Error::Options(format!(
                    "'{}' is fixed at {compiled}; --shape can only turn a first axis of 1 on every \
                     port into a batch of up to {}",
                    port.name,
                    Payload::MAX_BATCH
                )));
            }
        }
        Ok(batch.unwrap_or(1))
    }
}

pub fn write(ports: &Ports, payload: &Payload<'_>, options: &Options) -> Result<Writer, Error> {
    let native = Native::parse(payload.graph)?;
    let layout = Layout::of(&native, ports.inputs.len(), ports.outputs.len())?;
    check_sizes(ports, &native, &layout, payload.batch)?;
    let mut text = Vec::new();
    let mut store = |words: &str| append(&mut text, words.as_bytes(), 1);
    let (mut records, mut end) = (Vec::<PortRecord>::new(), 0);
    for port in ports.all() {
        records.push(port_record(port, store(&port.name), within_limit("the arena", end)?));
        end = (end + port.bytes()).next_multiple_of(ALIGNMENT);
    }
    let entry = |(key, value): (&String, &String)| Entry { key: store(key), value: store(value) };
    let metadata: Vec<_> = options.metadata.iter().map(entry).collect();
    let state_bytes = within_limit("the state", layout.state_bytes)?;
    let plan = Plan {
        arena_bytes: within_limit("the arena", end + layout.state_bytes)?,
        state_bytes,
        backend: Backend::LEVEL_ZERO,
        flags: PlanFlags::KEEPS_INPUTS.bits(),
        input_count: ports.inputs.len() as u32,
        target: store(native.platform.target),
    };
    let bytes = end + 2 * layout.state_bytes;
    if let Ram::Bytes(limit) = options.ram
        && bytes > limit
    {
        return Err(Error::TooLarge { what: "the ports and state", bytes, limit });
    }
    let [npu_plan, npu_payload] = payload.to_sections();
    let mut blob = Writer::new(ALIGNMENT);
    blob.required(SectionKind::PLAN, plan.as_bytes());
    blob.required(SectionKind::PORTS, records.as_bytes());
    blob.required(SectionKind::STATE, initial_state(ports, &layout));
    blob.required(SectionKind::TEXT, text);
    blob.optional(SectionKind::METADATA, metadata.as_bytes());
    // A reader that cannot drive an NPU can still show the ports.
    blob.optional(SectionKind::NPU_PLAN, npu_plan);
    blob.optional(SectionKind::NPU_PAYLOAD, npu_payload);
    Ok(blob)
}

fn check_sizes(
    ports: &Ports,
    native: &Native<'_>,
    layout: &Layout,
    batch: usize,
) -> Result<(), Error> {
    let (tensors, mut initial) = (ports.all().collect::<Vec<_>>(), ports.initial.iter());
    for (role, argument) in layout.roles.iter().zip(native.arguments()) {
        let wanted = match *role {
            Role::Port(port) => Some(tensors[port].bytes()),
            Role::State(_) if batch > 1 => {
                return Err(Error::Options(
                    "a model with state takes no batch; drop --shape".into(),
                ));
            }
            Role::State(_) => initial.next().map(|initial| initial.len()),
            Role::NextState(_) | Role::Weights => None,
        };
        if let Some(wanted) =
            wanted.filter(|&wanted| wanted != argument.bytes.saturating_mul(batch))
        {
            return Err(npu::Error::NoFeature(format!(
                "the NPU compiler changed '{}' from {wanted} bytes to {}; give that port another type",
                argument.label.escape_debug(),
                argument.bytes.saturating_mul(batch),
            ))
            .into());
        }
    }
    Ok(())
}

fn initial_state(ports: &Ports, layout: &Layout) -> Vec<u8> {
    let mut state = vec![0; layout.state_bytes];
    let offsets = layout.roles.iter().filter_map(|role| match role {
        Role::State(offset) => Some(*offset),
        _ => None,
    });
    for (offset, initial) in offsets.zip(&ports.initial) {
        state[offset..][..initial.len()].copy_from_slice(initial);
    }
    state
}
