//! The layouts that suit any target.

use pellet_kernels_cpu::id;
use zerocopy::{Immutable, IntoBytes};

use super::{Family, Layer, Packed, Units, Weights};
use crate::graph::Data;

pub fn pack(layer: &Layer) -> Packed {
    let family = layer.family();
    let ([conv, depthwise, dense], constants) = match &layer.weights {
        Weights::Int8 { values, channels } => {
            ([id::CONV_I8, id::DEPTHWISE_I8, id::DENSE_I8], constants(family, values, channels))
        }
        Weights::Float { values, biases } => {
            ([id::CONV_F32, id::DEPTHWISE_F32, id::DENSE_F32], constants(family, values, biases))
        }
    };
    let (kernel, params, units) = match family {
        Family::Conv => (conv, layer.params.as_bytes().to_vec(), Units::Rows),
        Family::Depthwise => (depthwise, layer.params.as_bytes().to_vec(), Units::Rows),
        Family::Dense => {
            let (params, units) = layer.as_dense(1);
            (dense, params.as_bytes().to_vec(), units)
        }
    };
    Packed { kernel, params, constants, units, scratch_bytes: 0 }
}

fn constants<W, C>(family: Family, values: &[W], channels: &[C]) -> Vec<Data>
where
    W: Copy + IntoBytes + Immutable,
    C: IntoBytes + Immutable,
{
    let weights = if family == Family::Depthwise {
        let taps = values.len() / channels.len();
        let by_tap = (0..taps).flat_map(|tap| values[tap..].iter().step_by(taps).copied());
        Data::of(&by_tap.collect::<Vec<_>>()[..])
    } else {
        Data::of(values)
    };
    vec![weights, Data::of(channels)]
}
