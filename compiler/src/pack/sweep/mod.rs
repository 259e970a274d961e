//! Every target's layouts, under every table that this CPU has, equal the plain portable kernels
//! over the edges of their tiles. Floats are small multiples of a quarter, so that their sums are
//! exact in any order.

#[cfg(target_arch = "x86_64")]
mod batch;
#[cfg(target_arch = "x86_64")]
mod boards;
mod layers;
mod trial;

use pellet_kernels_cpu::binary::linear::LinearParams;
use pellet_kernels_cpu::binary::{AddParams, Addend, BinaryOp, BinaryParams};
use pellet_kernels_cpu::fixed_point::Scale;
use pellet_kernels_cpu::id;
use pellet_kernels_cpu::nest::Level;
use pellet_kernels_cpu::pool::{MeanParams, PoolParams};
use pellet_kernels_cpu::resample::{ResampleParams, Sampling, Tap};
use pellet_kernels_cpu::unary::{Function, UnaryParams};
use pellet_runtime::DType;
use zerocopy::IntoBytes;

use self::layers::{Random, Shape};
use self::trial::{Picture, Trial};
use super::{Layer, Packed, Units, pack, plain};
use crate::Target;
use crate::graph::Data;

const TYPES: [DType; 2] = [DType::I8, DType::F32];
/// On each side of the vectors, blocks and tiles of every instruction set.
const CHANNELS: [u32; 18] = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 33, 48, 49, 64, 81];

fn trial(layer: &Layer, packed: Packed, dtype: DType) -> Trial {
    let (params, window) = (layer.params, layer.params.window);
    let picture = |rows: u32, pixels: u32, channels: u32| Picture {
        rows: window.pictures * rows,
        len: pixels * params.groups * channels,
    };
    let output = picture(window.y.output, window.x.output, params.out_channels);
    let extent = match packed.units {
        Units::Rows => output.rows,
        Units::Channels { count } => count as u32,
    };
    let input = picture(window.y.input, window.x.input, params.in_channels);
    Trial {
        constants: packed.constants,
        scratch_bytes: packed.scratch_bytes as u32,
        ..Trial::new(packed.kernel, packed.params, dtype, vec![input], output, extent)
    }
}

fn compare_layer(shape: Shape, random: &mut Random) {
    for dtype in TYPES {
        let layer = random.layer(shape, dtype);
        let reference = trial(&layer, plain::pack(&layer), dtype);
        let mut trials = Vec::new();
        for &target in Target::ALL {
            let packed = trial(&layer, pack(&layer, target.resolved()), dtype);
            if !trials.contains(&packed) {
                trials.push(packed);
            }
        }
        reference.compare(&trials, random, &format!("{:?}", layer.params));
    }
}

#[test]
fn dense_layers_of_every_small_size_and_a_long_one() {
    let mut random = Random::new(1);
    let small = (1..=17).flat_map(|inputs| (1..=17).map(move |outputs| (inputs, outputs)));
    for (inputs, outputs) in small.chain([(1280, 2), (65, 48), (64, 49), (130, 97), (3, 200)]) {
        compare_layer(Shape::dense(inputs, outputs), &mut random);
    }
}

#[test]
fn pointwise_layers_over_each_edge_of_pixels_and_channels() {
    let mut random = Random::new(2);
    for outputs in CHANNELS {
        for width in (1..=9).chain([15, 17, 64, 67]) {
            let height = if width < 10 { random.between(1, 9) } else { 2 };
            let inputs = random.pick(&CHANNELS[..if width < 10 { 18 } else { 11 }]);
            compare_layer(Shape::dense(inputs, outputs).over(height, width), &mut random);
        }
    }
}

#[test]
fn convolutions_with_any_window_and_groups() {
    let mut random = Random::new(3);
    for _ in 0..250 {
        let (inputs, outputs) = (random.pick(&CHANNELS[..12]), random.pick(&CHANNELS[..15]));
        let groups = random.pick(&[1, 1, 1, 1, 2, 3]);
        let shape = Shape { window: random.window(), groups, inputs, outputs };
        compare_layer(shape, &mut random);
    }
}

#[test]
fn square_depthwise_layers_over_each_edge() {
    let mut random = Random::new(4);
    for groups in CHANNELS {
        for (taps, stride) in [(3, 1), (3, 2), (5, 1), (5, 2)] {
            for (height, width) in [(1, 1), (3, 2), (19, 3), (2, 7), (5, 10)] {
                let y = random.axis(height, taps, stride, 1);
                let window = layers::window(y, random.axis(width, taps, stride, 1));
                compare_layer(Shape { window, groups, inputs: 1, outputs: 1 }, &mut random);
            }
        }
    }
}

#[test]
fn depthwise_layers_with_any_window_and_multiplier() {
    let mut random = Random::new(5);
    for _ in 0..150 {
        let (groups, outputs) = (random.pick(&CHANNELS[..15]), random.pick(&[1, 1, 1, 2, 3]));
        compare_layer(Shape { window: random.window(), groups, inputs: 1, outputs }, &mut random);
    }
}

#[test]
fn depthwise_layers_with_long_filters() {
    let mut random = Random::new(15);
    for (down, across) in [(15, 1), (1, 33), (7, 7), (16, 16), (1, 257)] {
        for (height, width) in [(37, 1), (2, 9)] {
            let y = random.axis(height, down, 1, 1);
            let window = layers::window(y, random.axis(width, across, 1, 1));
            compare_layer(Shape { window, groups: 21, inputs: 1, outputs: 1 }, &mut random);
        }
    }
}

#[test]
fn pools_and_means() {
    let mut random = Random::new(6);
    for round in 0..200 {
        let (dtype, channels) = (TYPES[round % 2], random.pick(&CHANNELS));
        let (window, kind, limits) = (random.window(), random.between(0, 1), random.limits(dtype));
        let picture =
            |rows, pixels| Picture { rows: window.pictures * rows, len: pixels * channels };
        let input = picture(window.y.input, window.x.input);
        let output = picture(window.y.output, window.x.output);
        let params = PoolParams { window, channels, kind, limits };
        let (kernel, bytes) = ([id::POOL_I8, id::POOL_F32][round % 2], params.as_bytes().to_vec());
        Trial::new(kernel, bytes, dtype, vec![input], output, output.rows)
            .compare_with_tuned(&mut random, &format!("{params:?}"));

        let (pictures, height, width) = (window.pictures, window.y.input, window.x.input);
        let scaling = random.channel(8 * height * width, false);
        let params =
            MeanParams { pictures, height, width, channels, rounding: kind, scaling, limits };
        let (kernel, bytes) = ([id::MEAN_I8, id::MEAN_F32][round % 2], params.as_bytes().to_vec());
        let mean = Trial::new(kernel, bytes, dtype, vec![input], picture(1, 1), input.rows);
        Trial { accumulator_bytes: 4 * channels, ..mean }
            .compare_with_tuned(&mut random, &format!("{params:?}"));
    }
}

#[test]
fn elementwise_arithmetic_on_every_tail_and_broadcast() {
    let mut random = Random::new(7);
    for (count, steps) in (1..=35)
        .chain(250..280)
        .flat_map(|count| [[1, 1, 0], [1, 0, 0], [0, 1, 0]].map(|steps| (count, steps)))
    {
        let level = Level { count, steps };
        let picture = |step| Picture { rows: 3, len: if step == 0 { 1 } else { count } };
        let compare = |kernel, dtype, head: &[u8], random: &mut Random| {
            let (params, inputs) = ([head, level.as_bytes()].concat(), steps[..2].iter());
            let inputs = inputs.map(|&step| picture(step)).collect();
            Trial::new(kernel, params, dtype, inputs, picture(1), 3)
                .compare_with_tuned(random, &format!("{level:?}"));
        };
        for op in [BinaryOp::Add, BinaryOp::Sub, BinaryOp::Mul, BinaryOp::Div, BinaryOp::Max] {
            let params = BinaryParams { op: op as u32, limits: random.limits(DType::F32) };
            compare(id::BINARY_F32, DType::F32, params.as_bytes(), &mut random);
        }
        let addends = [(); 2].map(|()| {
            let (half, shift) =
                (Scale { multiplier: 1 << 30, shift: 0 }, random.pick(&[-1, -2, -5, -30]));
            let scales = [half, half, half, random.scale(shift), random.scale(shift)];
            Addend { zero_point: random.int8().into(), scale: random.pick(&scales) }
        });
        let (subtracts, scale) = (random.between(0, 1), random.scale(-19));
        let params = AddParams { addends, subtracts, scale, limits: random.limits(DType::I8) };
        compare(id::ADD_I8, DType::I8, params.as_bytes(), &mut random);
        let [a, b, offset] = [(); 3].map(|()| random.between(0, 1 << 23) as i32 - (1 << 22));
        let (min, max) = (params.limits.min, params.limits.max);
        let params = LinearParams { factors: [a, b], offset, shift: 22, min, max };
        compare(id::ADD_I8_LINEAR, DType::I8, params.as_bytes(), &mut random);
    }
}

#[test]
fn activations_on_every_tail() {
    let mut random = Random::new(8);
    for len in (1..=17).chain([64, 75]) {
        for function in
            [Function::Sigmoid, Function::HardSwish, Function::LeakyRelu, Function::Clamp]
        {
            let params = UnaryParams { function: function as u32, a: 0.25, b: 2.0 };
            let picture = Picture { rows: 3, len };
            Trial::new(
                id::UNARY_F32,
                params.as_bytes().to_vec(),
                DType::F32,
                vec![picture],
                picture,
                3,
            )
            .compare_with_tuned(&mut random, &format!("{params:?}"));
        }
    }
}

#[test]
fn resizing_with_any_taps() {
    let mut random = Random::new(9);
    for (channels, taps) in CHANNELS.into_iter().flat_map(|it| [1, 2, 4, 5].map(|taps| (it, taps)))
    {
        let [y, x] = [(); 2].map(|()| Sampling {
            input: random.between(1, 5),
            output: random.between(1, 5),
            taps,
        });
        let tables = [y, x].map(|axis| {
            let tap = |_| Tap { index: random.between(0, axis.input - 1), weight: random.float() };
            Data::of(&(0..axis.output * taps).map(tap).collect::<Vec<_>>()[..])
        });
        let params = ResampleParams { pictures: 2, y, x, channels };
        let picture = |rows: u32, pixels: u32| Picture { rows: 2 * rows, len: pixels * channels };
        let (inputs, output) = (vec![picture(y.input, x.input)], picture(y.output, x.output));
        let bytes = params.as_bytes().to_vec();
        let trial = Trial::new(id::RESAMPLE_F32, bytes, DType::F32, inputs, output, output.rows);
        Trial { constants: tables.into(), ..trial }
            .compare_with_tuned(&mut random, &format!("{params:?}"));
    }
}
