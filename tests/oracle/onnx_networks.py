"""Channels-first networks for the passes: seeded ones, patterns and quantised ones."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

import cases
from onnx_builder import Net

Shape = tuple[int, ...]

ACTIVATIONS: dict[str, Callable[[Net, str], str]] = {
    "silu": lambda net, x: net("Mul", net("Sigmoid", x), x),
    "mish": lambda net, x: net("Mul", x, net("Tanh", net("Softplus", x))),
    "hard_sigmoid": lambda net, x: net("Div", shifted_relu6(net, x), 6.0),
    "hard_swish": lambda net, x: net("Mul", x, net("HardSigmoid", x, alpha=1 / 6)),
    "hard_swish_late": lambda net, x: net("Div", net("Mul", x, shifted_relu6(net, x)), 6.0),
    "hard_swish_early": lambda net, x: net("Mul", net("Mul", shifted_relu6(net, x), 1 / 6), x),
    "gelu_late": lambda net, x: net("Mul", net("Mul", x, erf_gate(net, x)), 0.5),
    "gelu_early": lambda net, x: net("Mul", net("Mul", 0.5, x), erf_gate(net, x)),
    "gelu_tanh": lambda net, x: net("Mul", net("Mul", x, 0.5), tanh_gate(net, x)),
}


def shifted_relu6(net: Net, x: str) -> str:
    return net("Clip", net("Add", x, 3.0), 0.0, 6.0)


def erf_gate(net: Net, x: str, divisor: float = 2**0.5) -> str:
    return net("Add", net("Erf", net("Div", x, divisor)), 1.0)


def tanh_gate(net: Net, x: str) -> str:
    inner = net("Add", x, net("Mul", net("Pow", x, 3.0), 0.044715))
    return net("Add", 1.0, net("Tanh", net("Mul", inner, (2 / np.pi) ** 0.5)))


def patterns() -> Iterator[cases.Case]:
    for name, activation in ACTIVATIONS.items():
        net = Net(f"activation_{name}")
        yield net.case(activation(net, net("Mul", net.input(4, 50), 3.0)))

    net = Net("near_misses")
    x, y = net.input(4, 50), net.input(4, 50)
    yield net.case(
        net("Mul", net("Sigmoid", x), y),
        net("Mul", x, net("HardSigmoid", x)),
        net("Div", net("Mul", x, shifted_relu6(net, x)), 5.9),
        net("Mul", net("Mul", x, erf_gate(net, x, 1.41)), 0.5),
        net("Clip", net("Relu", net("Add", x, y)), -2.0, -1.0),
        net("Sub", 1.0, net("Gemm", x, net.weights(50, 3))),
        net("Add", net("Gemm", x, net.weights(50, 4)), net.weights(4, 1)),
    )

    net = Net("layer_with_trimmings")
    x = net("Reshape", net("Gemm", net.input(1, 9), net.weights(9, 5)), [1, 1, 5])
    x = net("Reshape", net("Mul", x, net.weights(5)), [1, 5])
    yield net.case(net("Min", net("Relu", net.batch_norm(net("Add", net.weights(5), x), 5)), 1.5))


def residual(net: Net) -> tuple[str, str]:
    """Gives a picture, and scores for classes."""
    x = net("Relu", net.conv(net.input(1, 3, 12, 10), 3, 8))
    x = net("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = net.conv(net("Clip", net.conv(x, 8, 8, group=8), 0.0, 6.0), 8, 8, 1)
    x = net("Relu", net("Add", x, y))
    x = net("Concat", x, net("Mul", y, net("Sigmoid", y)), axis=1)
    features = net("Flatten", net("GlobalAveragePool", x))
    return x, net("Gemm", features, net.weights(5, 16), net.weights(5), transB=1)


def quantized(form: str, activations: str, weights: str, **options: object) -> cases.Case:
    net = Net("residual")
    model = net.model(*residual(net))
    feeds = ({net.ports[0].name: sample} for sample in net.samples[0])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        quantization.quantize_static(
            onnx.shape_inference.infer_shapes(model),
            path,
            Reader(),
            quant_format=quantization.QuantFormat[form],
            activation_type=quantization.QuantType[activations],
            weight_type=quantization.QuantType[weights],
            **options,
        )
        name = "_".join([form, activations, weights, *options]).lower()
        # An output spans at most twice its largest magnitude in 255 steps, so this is two steps.
        return cases.Case(name, path.read_bytes(), net.samples, "onnxruntime", 4 / 255)


def step(net: Net, x: str, shape: Shape, earlier: dict[str, Shape]) -> tuple[str, Shape]:
    """One random operator on a tensor of four axes."""
    rng, (n, c, h, w) = net.rng, shape
    axis, order = int(rng.integers(4)), tuple(int(it) for it in rng.permutation(4))
    other = str(rng.choice([name for name, its in earlier.items() if its == shape]))
    narrow = [dim if rng.random() < 0.5 else 1 for dim in shape][axis:]

    def having(length: int) -> Shape:
        return (*shape[:axis], length, *shape[axis + 1 :])

    def shuffled() -> str:
        groups = 2 - c % 2
        split = net("Reshape", x, [n, groups, c // groups, h, w])
        return net("Reshape", net("Transpose", split, perm=[0, 2, 1, 3, 4]), shape)

    pads = [int(it == axis) for it in range(4)] * 2
    choices: list[Callable[[], tuple[str, Shape]]] = [
        lambda: (net.conv(x, c, 4), (n, 4, h, w)),
        lambda: (net.conv(x, c, c, group=c), shape),
        lambda: (net.batch_norm(net.conv(x, c, 6, 1), 6), (n, 6, h, w)),
        lambda: (net("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4), shape),
        lambda: (net("Relu", x), shape),
        lambda: (rng.choice(np.array(list(ACTIVATIONS.values())))(net, x), shape),
        lambda: (net("Add", x, other), shape),
        lambda: (net(str(rng.choice(["Mul", "Sub", "Max"])), x, rng.normal(size=narrow)), shape),
        lambda: (net("Add", net.input(*narrow), x), shape),
        lambda: (net("Sub", x, net("ReduceMean", other, axes=sorted(order[:2]))), shape),
        lambda: (net("Softmax", x, axis=axis), shape),
        lambda: (net("CumSum", x, axis), shape),
        lambda: (net("MatMul", x, net.weights(3, w).T), (n, c, h, 3)),
        lambda: (net("Transpose", x, perm=order), tuple(shape[it] for it in order)),
        lambda: (net("Reshape", x, [n, c, 1, h * w]), (n, c, 1, h * w)),
        lambda: (net("Reshape", x, [n * c, h, w, 1]), (n * c, h, w, 1)),
        lambda: (shuffled(), shape),
        lambda: (net("Concat", x, other, axis=axis), having(2 * shape[axis])),
        lambda: (
            net("Slice", x, [-1], [-99], [axis], [-2]),
            having(min(49, (shape[axis] + 1) // 2)),
        ),
        lambda: (
            net("Pad", x, pads, mode=str(rng.choice(["edge", "constant"]))),
            having(shape[axis] + 2),
        ),
        lambda: (net("Resize", x, None, [1.0, 1.0, 2.0, 1.0], mode="linear"), (n, c, 2 * h, w)),
        lambda: (net("Expand", net("ReduceMax", x, axes=[axis]), having(3)), having(3)),
    ]
    return choices[rng.integers(len(choices))]()


def seeded(seed: int) -> cases.Case:
    net = Net(f"seeded_{seed}")
    shape = (int(net.rng.integers(1, 3)), *(int(it) for it in net.rng.integers(1, 6, 3)))
    shapes: dict[str, Shape] = {net.input(*shape): shape}
    for _ in range(14):
        x = list(shapes)[-1]
        y, shape = step(net, x, shapes[x], shapes)
        shapes[y] = shape
    names = list(shapes)
    return net.case(names[-1], names[net.rng.integers(1, 14)], tolerance=1e-4)


def all_cases() -> Iterator[cases.Case]:
    yield from patterns()
    net = Net("residual")
    yield net.case(*residual(net))
    yield quantized("QDQ", "QInt8", "QInt8", per_channel=True)
    yield quantized("QDQ", "QUInt8", "QInt8", per_channel=True)
    yield quantized("QDQ", "QUInt8", "QUInt8")
    yield quantized(
        "QDQ",
        "QInt8",
        "QInt8",
        extra_options={"ActivationSymmetric": True, "AddQDQPairToWeight": True},
    )
    yield quantized("QOperator", "QUInt8", "QUInt8")
    yield from map(seeded, range(150))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    cases.main(all_cases())
