//! Maps the graph's many operators onto a few kernels.
//!
//! An operator's function either adds stages, or adds simpler nodes to the graph and gives the
//! tensor that they compute, and those nodes are lowered in turn.

mod binary;
mod context;
mod conv;
mod nest;
mod pool;
mod rearrange;
mod scales;
mod softmax;

use self::context::Lowering;
use crate::error::{Refusal, ensure, refuse};
use crate::graph::{Graph, Node, Op, TensorId};
use crate::stages::Stages;
use crate::{Obstacle, Options};

/// What became of a node.
enum Lowered {
    /// Its outputs have their places.
    Done,
    /// Its outputs hold the same bytes as these tensors, which new nodes may compute.
    Rewritten(Vec<TensorId>),
}

impl From<TensorId> for Lowered {
    fn from(tensor: TensorId) -> Self {
        Self::Rewritten(vec![tensor])
    }
}

type Outcome = Result<Lowered, Refusal>;

/// Lowers every node, or lists each one that the target cannot run.
pub fn lower(mut graph: Graph, options: &Options) -> Result<Stages, Vec<Obstacle>> {
    let nodes = std::mem::take(&mut graph.nodes);
    let mut cx = Lowering::new(graph, options);
    let mut obstacles = Vec::new();
    for node in &nodes {
        cx.graph.origin = node.origin.clone();
        if let Err(refusal) = lower_fully(&mut cx, node) {
            cx.graph.nodes.clear();
            obstacles.push(node.origin.obstacle(refusal));
        }
    }
    obstacles.dedup();
    if obstacles.is_empty() {
        cx.finish().map_err(|obstacle| vec![obstacle])
    } else {
        Err(obstacles)
    }
}

fn lower_fully(cx: &mut Lowering<'_>, node: &Node) -> Result<(), Refusal> {
    if let Lowered::Rewritten(results) = lower_node(cx, node)? {
        for simpler in std::mem::take(&mut cx.graph.nodes) {
            lower_fully(cx, &simpler)?;
        }
        for (&output, result) in node.outputs.iter().zip(results) {
            let (wanted, got) = (&cx.graph[output], &cx.graph[result]);
            let agrees =
                wanted.bytes() == got.bytes() && wanted.dtype().size() == got.dtype().size();
            ensure!(agrees, "it gives {got}, where the model has {wanted}");
            cx.alias(output, result, 0);
        }
    }
    Ok(())
}

fn lower_node(cx: &mut Lowering<'_>, node: &Node) -> Outcome {
    match &node.op {
        Op::Conv { slides, groups, clamp } => conv::conv(cx, node, slides, *groups, *clamp),
        Op::FullyConnected { clamp } => conv::fully_connected(cx, node, *clamp),
        Op::Pool { kind, taps, slides, clamp } => pool::pool(cx, node, *kind, taps, slides, *clamp),
        Op::Binary { op, clamp } => binary::binary(cx, node, *op, *clamp),
        Op::Softmax { beta, logarithm } => softmax::softmax(cx, node, *beta, *logarithm),
        Op::Reshape(_) => Ok(node.inputs[0].into()),
        Op::Transpose(order) => rearrange::transpose(cx, node, order),
        Op::Slice(cuts) => rearrange::slice(cx, node, cuts),
        Op::Expand(_) => rearrange::expand(cx, node),
        Op::Concat { axis } => rearrange::concat(cx, node, *axis),
        Op::Pad { amounts, mode } => rearrange::pad(cx, node, amounts, *mode),
        _ => refuse!("the operator is not supported"),
    }
}

/// The refusal for a node whose types no kernel takes.
fn unsupported_types(cx: &Lowering<'_>, node: &Node) -> Refusal {
    let describe = |ids: &[TensorId]| {
        let each: Vec<_> = ids.iter().map(|&id| cx.graph[id].to_string()).collect();
        each.join(", ")
    };
    Refusal(format!("no kernel takes {} to {}", describe(&node.inputs), describe(&node.outputs)))
}
