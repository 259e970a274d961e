//! Gives several float nodes one stage, so that their values pass through memory once.
//!
//! | Module | What it joins |
//! |---|---|
//! | [`layer_norm`] | The means and arithmetic of a layer or RMS normalisation |
//! | [`attention`] | Two products of matrices, with the softmax between them |
//! | [`chain`], [`program`] | Elementwise nodes, and the layer whose results they start from |
//!
//! This is part of lowering because only some targets' kernels can do it. Delegates and the writer of
//! .tflite files see the graph as it was.

mod attention;
mod chain;
mod dataflow;
mod layer_norm;
mod program;

use std::collections::{BTreeSet, HashMap};

use pellet_graph::{Node, NodeError, Tensor, TensorId};

use self::dataflow::Dataflow;
use super::nest::{self, Walk};
use super::{Lowering, lower_fully};
use crate::target::FloatFusion;

/// A node, and the earlier ones that it stands for.
pub struct Fused {
    pub node: Node,
    /// The inputs of them all.
    pub reads: Vec<TensorId>,
    form: Form,
}

enum Form {
    Alone,
    LayerNorm(layer_norm::LayerNorm),
    Attention(attention::Attention),
    Chain(chain::Chain),
}

/// What to lower in place of `nodes`, in order.
pub fn fuse(cx: &Lowering<'_>, nodes: Vec<Node>) -> Vec<Fused> {
    let mut forms: Vec<_> = nodes.iter().map(|_| Some(Form::Alone)).collect();
    let fusion = cx.target.float_fusion;
    if cx.options.fuse && fusion != FloatFusion::None {
        // From the end, so that the longest match is found first.
        let mut flow = Dataflow::new(&cx.graph, &nodes);
        if fusion == FloatFusion::All {
            for index in (0..nodes.len()).rev() {
                if let Some(norm) = layer_norm::ending_at(&flow, index) {
                    flow.replace_inputs(index, &[norm.input]);
                    forms[index] = Some(Form::LayerNorm(norm));
                } else if let Some(attention) = attention::ending_at(&flow, index) {
                    flow.replace_inputs(index, &attention.inputs);
                    forms[index] = Some(Form::Attention(attention));
                }
            }
        }
        for index in (0..nodes.len()).rev() {
            if !flow.is_needed(index) {
                forms[index] = None;
            } else if let Some(chain) = chain::ending_at(&mut flow, index, fusion) {
                forms[index] = Some(Form::Chain(chain));
            }
        }
    }
    // What the nodes behind each tensor that gets no stage of its own read.
    let mut behind = HashMap::<TensorId, Vec<TensorId>>::new();
    let mut fused = Vec::new();
    for (node, form) in nodes.into_iter().zip(forms) {
        let earlier = node.inputs.iter().filter_map(|input| behind.get(input)).flatten();
        let reads: BTreeSet<_> = node.inputs.iter().chain(earlier).copied().collect();
        let reads = Vec::from_iter(reads);
        match form {
            Some(form) => fused.push(Fused { node, reads, form }),
            None => behind.extend(node.outputs.iter().map(|&output| (output, reads.clone()))),
        }
    }
    fused
}

impl Fused {
    pub fn lower(&self, cx: &mut Lowering<'_>) -> Result<(), NodeError> {
        cx.graph.budget.check()?;
        match &self.form {
            Form::Alone => return lower_fully(cx, &self.node),
            Form::Chain(chain) => return program::lower(cx, chain),
            Form::LayerNorm(norm) => norm.lower(cx, &self.node),
            Form::Attention(attention) => attention.lower(cx, &self.node),
        }
        Ok(())
    }
}

/// The step through `operand` along each of `axes`, when it is broadcast to `result` and the elements
/// of that are seen as having those axes. There are none if the steps would be uneven.
fn steps_along<const N: usize>(
    operand: &Tensor,
    result: &Tensor,
    axes: [usize; N],
) -> Option<[usize; N]> {
    let strides = nest::broadcast_strides(&operand.shape, result.rank(), 1);
    let walks =
        result.shape.iter().zip(strides).map(|(&count, step)| Walk { count, steps: [step, 0, 0] });
    let (mut walks, mut steps) = (nest::simplified(walks), [0; N]);
    for (step, count) in steps.iter_mut().zip(axes).rev().filter(|&(_, count)| count != 1) {
        let walk = walks.pop().filter(|walk| count > 0 && walk.count % count == 0)?;
        *step = walk.steps[0] as usize;
        let rest = Walk { count: walk.count / count, steps: [(*step * count) as isize, 0, 0] };
        walks.extend(Some(rest).filter(|rest| rest.count > 1));
    }
    walks.is_empty().then_some(steps)
}

#[cfg(test)]
mod tests {
    use pellet_runtime::DType;

    use super::*;

    #[test]
    fn steps_exist_only_where_a_broadcast_is_even() {
        let tensor = |shape: &[usize]| Tensor::new("", DType::F32.into(), shape);
        let steps =
            |shape: &[usize], axes| steps_along(&tensor(shape), &tensor(&[2, 3, 4, 5]), axes);
        assert_eq!(steps(&[2, 3, 4, 5], [6, 4, 5]), Some([20, 5, 1]));
        assert_eq!(steps(&[2, 3, 4, 5], [1, 12, 10]), Some([0, 10, 1]));
        assert_eq!(steps(&[5], [6, 4, 5]), Some([0, 0, 1]));
        assert_eq!(steps(&[2, 3, 4, 1], [6, 4, 5]), Some([4, 1, 0]));
        assert_eq!(steps(&[5], [1, 12, 10]), None);
        assert_eq!(steps(&[2, 1, 1, 5], [6, 4, 5]), None);
    }
}
