"""Cases for what only the OpenCL back end does: chains, teams, slices and its own maths."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

import cases
from onnx_builder import INFERENCES, Net


def residual_blocks() -> cases.Case:
    """The arena's plan puts fused results where their layers read, so those results must move."""
    net = Net("chain_residual")
    x = net.conv(net.input(1, 3, 9, 7), 3, 8)
    for _ in range(3):
        wide = net("HardSwish", net.conv(x, 8, 8))
        wide = net("HardSwish", net.conv(wide, 8, 8, group=8))
        gate = net("HardSigmoid", net.conv(net("GlobalAveragePool", wide), 8, 8, 1))
        x = net("Sub", x, net.conv(net("Mul", wide, gate), 8, 8))
    return net.case(x)


def results_read_twice() -> cases.Case:
    """A result that is an output, or that a later stage reads, has to be stored."""
    net = Net("chain_read_twice")
    layer = net("MatMul", net.input(5, 12), net.weights(12, 7))
    squashed = net("Tanh", layer)
    scaled = net("Mul", net("Abs", squashed), net("Exp", layer))
    total = net("Add", net("MatMul", scaled, net.weights(7, 7)), squashed)
    return net.case(scaled, net("Div", net("Neg", total), net("Add", net("Abs", total), 1.0)))


def attention(width: int) -> cases.Case:
    net = Net(f"chain_attention_{width}")
    x = net.input(2, 13, width)
    normal = net("LayerNormalization", x, *net.rng.normal(size=(2, width)))
    query, key, value = (net("MatMul", normal, net.weights(10, width).T) for _ in range(3))
    scores = net("MatMul", query, net("Transpose", key, perm=[0, 2, 1]))
    mixed = net("MatMul", net("Softmax", net("Mul", scores, 0.1)), value)
    return net.case(net("Add", x, net("MatMul", mixed, net.weights(width, 10).T)), tolerance=2e-5)


def long_sums() -> cases.Case:
    net = Net("team_sums")
    x = net.input(3, 301, 5)
    sums = [net("ReduceSum", x, np.array([1])), net("ReduceMin", x, axes=[1, 2])]
    return net.case(*sums, net("LogSoftmax", net("Reshape", x, np.array([5, 903]))))


def quotients() -> cases.Case:
    """Division is correctly rounded, whatever the device's own is."""
    net = Net("maths_quotients")
    return net.case(net("Div", net.input(20_000), net.input(20_000)), tolerance=0)


def serial_stages() -> Iterator[cases.Case]:
    """Each is too long for one launch on a small GPU."""
    net = Net("sliced_running_sum")
    steps = net.given(net.rng.integers(-9, 9, (INFERENCES, 40_000), np.int32))
    yield net.case(net("CumSum", steps, np.array(0)), tolerance=0)

    net = Net("sliced_top_k")
    yield net.case(*net.many(2, "TopK", net.input(2, 1500), np.array([50])), tolerance=0)

    net = Net("sliced_scatter")
    places = net.given(net.rng.integers(0, 33_000, (INFERENCES, 33_000, 1)))
    yield net.case(net("ScatterND", net.input(33_000), places, net.input(33_000), reduction="add"))


def many_launches() -> cases.Case:
    """More than clvk can have in its queue. A chain has no link for a sign."""
    net = Net("many_launches")
    x = net.input(4)
    for _ in range(2100):
        x = net("Sign", x)
    return net.case(x, tolerance=0)


class Ratios(cases.Case):
    """Each output is a function's result over its true value, so the tolerance is relative."""

    @cached_property
    def expected(self) -> cases.Arrays:
        return [np.ones_like(it) for it in self.inputs]


def spread(low: float, high: float, signs: tuple[int, ...] = (1, -1)) -> np.ndarray:
    """Magnitudes that are spaced evenly, and as many that are spaced by ratio."""
    sizes = [space(low, high, 2000) for space in (np.linspace, np.geomspace)]
    return np.outer(signs, sizes).ravel().astype(np.float32)


Function = tuple[Callable[[Net, str], str], Callable[[np.ndarray], np.ndarray], np.ndarray]


def ratios(name: str, tolerance: float, functions: list[Function]) -> Ratios:
    net = Net(name, opset=20)
    outputs = [
        net("Div", build(net, net.given(x[np.newaxis])), truth(x.astype(np.float64)))
        for build, truth, x in functions
    ]
    model = net.model(*outputs).SerializeToString()
    return Ratios(name, model, net.samples, "onnxruntime", tolerance)


def maths() -> Iterator[cases.Case]:
    """The errors that docs/gpu.md states."""

    def node(operator: str, *operands: float) -> Callable[[Net, str], str]:
        return lambda net, x: net(operator, x, *operands)

    def power(exponent: float) -> Function:
        exact = float(np.float32(exponent))
        return node("Pow", exact), lambda x: x**exact, spread(1e-3, 1e3, (1,))

    erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)
    yield ratios(
        "maths_elementary",
        1e-6,
        [
            (node("Exp"), np.exp, spread(1e-9, 85)),
            (node("Log"), np.log, spread(1e-30, 1e30, (1,))),
            (node("Log"), np.log, spread(0.501, 2.01, (1,))),
            (node("Elu"), np.expm1, spread(1e-20, 50, (-1,))),
            (node("Softplus"), lambda x: np.logaddexp(0, x), spread(1e-9, 80)),
            (node("Sigmoid"), lambda x: 1 / (1 + np.exp(-x)), spread(1e-9, 80)),
            (node("Tanh"), np.tanh, spread(1e-20, 30)),
            (node("Sinh"), np.sinh, spread(1e-20, 85)),
            (node("Cosh"), np.cosh, spread(1e-20, 85)),
            (node("Asinh"), np.arcsinh, spread(1e-20, 1e30)),
            (node("Acosh"), np.arccosh, spread(1.0001, 1e30, (1,))),
            (node("Atanh"), np.arctanh, spread(1e-20, 0.9999)),
            (node("Erf"), erf, spread(1e-20, 6)),
            *map(power, [-7.9, -7, -3.7, 0.3, 3, 7.9]),
        ],
    )
    right_angles = (np.arange(1, 4000) * math.pi / 2).astype(np.float32)
    angles = np.concatenate([spread(1e-20, 10), spread(10, 3e38), right_angles])
    circular = [("Sin", np.sin), ("Cos", np.cos), ("Tan", np.tan)]
    yield ratios("maths_angles", 1e-6, [(node(name), truth, angles) for name, truth in circular])
    gelu = (node("Gelu"), lambda x: x / 2 * erfc(-x / math.sqrt(2)), spread(1e-9, 8))
    yield ratios("maths_gelu", 2e-5, [gelu])


def all_cases() -> Iterator[cases.Case]:
    yield from (residual_blocks(), results_read_twice(), quotients(), long_sums())
    yield from map(attention, [10, 192, 1100])
    yield from serial_stages()
    yield many_launches()
    yield from maths()


if __name__ == "__main__":
    cases.main(all_cases())
