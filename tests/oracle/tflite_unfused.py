"""TFLite models that spell out what a pass can merge into one operator."""

from collections.abc import Iterator

import numpy as np

import cases
from builder import Graph, Quant, Tensor, schema

SHAPE = (1, 5, 5, 4)
POINTWISE = schema.Conv2DOptionsT(strideW=1, strideH=1)


def floats(rng: np.random.Generator) -> cases.Case:
    """A convolution, a normalisation, and hard swish as Keras writes it."""
    graph = Graph()

    def apply(name: str, operands: list, options: object) -> Tensor:
        inputs = [
            it if isinstance(it, Tensor) else graph.constant(np.float32(it)) for it in operands
        ]
        output = graph.tensor(SHAPE, np.float32)
        graph.op(name, inputs, [output], options)
        return output

    relu6 = schema.AddOptionsT(fusedActivationFunction=schema.ActivationFunctionType.RELU6)
    x = graph.input(SHAPE, np.float32)
    x = apply("CONV_2D", [x, rng.normal(size=(4, 1, 1, 4)), rng.normal(size=4)], POINTWISE)
    x = apply("MUL", [x, rng.normal(size=4)], schema.MulOptionsT())
    x = apply("ADD", [x, rng.normal(size=4)], schema.AddOptionsT())
    gate = apply("MUL", [apply("ADD", [x, [3]], relu6), [1 / 6]], schema.MulOptionsT())
    model = graph.build([apply("MUL", [x, gate], schema.MulOptionsT())])
    return cases.Case("floats", model, [rng.normal(size=(2, *SHAPE)).astype("f4")], tolerance=1e-5)


def quantised(rng: np.random.Generator, name: str, last: Quant) -> cases.Case:
    """A convolution and a ReLU, whose output has the scale `last`."""
    graph = Graph()
    x, sums = graph.input(SHAPE, np.int8, Quant(0.02)), graph.tensor(SHAPE, np.int8, Quant(0.07, 5))
    weights = graph.constant(rng.integers(-127, 128, (4, 1, 1, 4), np.int8), Quant(0.02))
    bias = graph.constant(rng.integers(-999, 999, 4, np.int32), Quant(0.0004))
    y = graph.tensor(SHAPE, np.int8, last)
    graph.op("CONV_2D", [x, weights, bias], [sums], POINTWISE)
    graph.op("RELU", [sums], [y])
    return cases.Case(name, graph.build([y]), [rng.integers(-128, 128, (8, *SHAPE), np.int8)])


def all_cases() -> Iterator[cases.Case]:
    rng = np.random.default_rng(0)
    yield floats(rng)
    yield quantised(rng, "same_scale", Quant(0.07, 5))
    yield quantised(rng, "other_scale", Quant(0.03, -128))


if __name__ == "__main__":
    cases.main(all_cases())
