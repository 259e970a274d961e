//! Computes nodes whose inputs are all constant, with the kernels that would have run them.

use pellet_runtime::Pipeline;

use super::op::Ties;
use super::{Data, Graph, Node, Op, Port, TensorId};
use crate::error::Refusal;
use crate::{Error, Options, Target, execute, lower};

/// A constant may grow to this many bytes when it is folded, or to `MAX_GROWTH` times its inputs.
/// Past that, computing it in each run costs less than storing it.
const ALWAYS_FOLDED_BYTES: usize = 16 << 20;
const MAX_GROWTH: usize = 8;

/// Gives the node's outputs their values, if they are known now, and says whether they were.
pub(super) fn fold(graph: &mut Graph, node: &Node) -> Result<bool, Refusal> {
    let bytes = |ids: &[TensorId]| ids.iter().map(|&id| graph[id].bytes()).sum::<usize>();
    if bytes(&node.outputs) == 0 {
        return Ok(true);
    }
    let is_constant = node.inputs.iter().all(|&id| graph[id].data.is_some());
    if !is_constant
        || bytes(&node.outputs) > ALWAYS_FOLDED_BYTES.max(MAX_GROWTH * bytes(&node.inputs))
    {
        return Ok(false);
    }
    let values = match node.op {
        Op::Reshape(_) if graph[node.inputs[0]].bytes() == bytes(&node.outputs) => {
            vec![graph[node.inputs[0]].constant_data()?.clone()]
        }
        _ => evaluate(alone(graph, node))?,
    };
    for (&id, data) in node.outputs.iter().zip(values) {
        graph.budget.keep(data.unshared_bytes())?;
        graph[id].data = Some(data);
    }
    if let Some(source) = quantized_source(graph, node)? {
        graph.quantized_sources.insert(node.outputs[0], source);
    }
    Ok(true)
}

/// The quantised constant that a folded node's output stands for, which a quantised operator needs.
fn quantized_source(graph: &mut Graph, node: &Node) -> Result<Option<TensorId>, Refusal> {
    let input = node.inputs[0];
    match (&node.op, graph.quantized_sources.get(&input).copied()) {
        (Op::Convert(Ties::ToEven), _) if graph[input].ty.quant.is_some() => Ok(Some(input)),
        (Op::Reshape(_), Some(source)) if graph[source].quantization().is_err() => Ok(None),
        (Op::Reshape(_) | Op::Transpose(_), Some(source)) => {
            graph.apply(node.op.clone(), &[source]).map(Some)
        }
        _ => Ok(None),
    }
}

/// A graph of this one node.
fn alone(graph: &Graph, node: &Node) -> Graph {
    let tensors: Vec<_> =
        node.inputs.iter().chain(&node.outputs).map(|&id| graph[id].clone()).collect();
    let ids: Vec<_> = (0..tensors.len()).map(TensorId).collect();
    let (inputs, outputs) = ids.split_at(node.inputs.len());
    Graph {
        tensors,
        nodes: vec![Node { inputs: inputs.to_vec(), outputs: outputs.to_vec(), ..node.clone() }],
        outputs: outputs.iter().map(|&tensor| Port { name: String::new(), tensor }).collect(),
        ..Graph::new(&graph.budget)
    }
}

fn evaluate(graph: Graph) -> Result<Vec<Data>, Refusal> {
    let options = Options { target: Target::Portable, ..Options::default() };
    let mut stages = lower::lower(graph, &options)
        .map_err(|obstacles| Refusal(obstacles.into_iter().map(|each| each.reason).collect()))?;
    stages.weights.clear();
    let run = || -> Result<_, Error> {
        execute::with_session(&crate::assemble(&stages, &options)?, |session| {
            session.run()?;
            (0..stages.outputs.len())
                .map(|index| session.output_bytes(index).map(Data::of))
                .collect::<Result<Vec<_>, _>>()
        })
    };
    run().map_err(|error| Refusal(error.to_string()))?.map_err(|error| match error {
        pellet_runtime::Error::Fault { fault, .. } => Refusal(format!("on its constants, {fault}")),
        other => Refusal(other.to_string()),
    })
}
