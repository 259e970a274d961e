"""TFLite models of kinds that other runtimes refuse, or spend memory on, and faulty ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import cases
from builder import Graph, Quant, Tensor, schema
from network import Network, Value, Weights, Window
from probe import Draw, Probe, Type, fed, ints, judged, known, twinned

Cases = Iterator[cases.Case]
draw = Draw()
FLOAT = Type("float32")


def weights(*shape: int, outputs: int = 0) -> Weights:
    return Weights(draw.rng.normal(size=shape) / 3, draw.rng.normal(size=shape[outputs]))


def keras_reshape() -> Cases:
    """The new shape is packed from the input's own first size, which is free."""
    graph = Graph()
    x = graph.input([1, 2, 6], np.float32)
    x.table.shapeSignature = [-1, 2, 6]
    shape, batch, packed = (graph.tensor(it, np.int32) for it in ([3], [], [2]))
    graph.op("SHAPE", [x], [shape], schema.ShapeOptionsT(schema.TensorType.INT32))
    bounds = [ints([it]).add_to(graph) for it in (0, 1, 1)]
    graph.op(
        "STRIDED_SLICE", [shape, *bounds], [batch], schema.StridedSliceOptionsT(shrinkAxisMask=1)
    )
    graph.op("PACK", [batch, ints(12).add_to(graph)], [packed], schema.PackOptionsT(2))
    flat, y = (graph.tensor([1, 12], np.float32) for _ in range(2))
    graph.op("RESHAPE", [x, packed], [flat])
    graph.op("TANH", [flat], [y])
    yield judged("keras_reshape", graph.build([y]), [draw.input([1, 2, 6], FLOAT).data])
    x.table.shapeSignature, x.table.shape, x.table.name = [-1, -1, 6], [1, 1, 6], "frames"
    sample = [draw.input([1, 2, 6], FLOAT).data]
    case = cases.Case("free_axis", graph.file(), sample, tolerance=1e-5, shapes=["frames=1x2x6"])
    yield known(case, [np.tanh(sample[0]).reshape(-1, 1, 12)])


def foreign_ports() -> Cases:
    """An int8 layer between ports of another type."""
    for outer in (FLOAT, Type("uint8", Quant(1 / 32, 128))):
        x, inner = draw.input([1, 8], outer), draw.input([1, 8], "int8")
        layer = Probe(
            "FULLY_CONNECTED",
            [inner, draw.filter([3, 8], "int8")],
            [draw.type("int8")],
            schema.FullyConnectedOptionsT(),
        )
        graph = layer.graph()
        first, last = (Tensor(it, (), None, graph.table.tensors[it]) for it in (0, 2))
        graph.table.inputs.clear()
        graph.op("QUANTIZE", [x.add_to(graph)], [first])
        graph.table.operators.reverse()
        y = graph.tensor([1, 3], outer.dtype, outer.quant)
        graph.op("QUANTIZE" if outer.quant else "DEQUANTIZE", [last], [y])
        yield judged(f"{outer.dtype}_ports", graph.build([y]), [x.data])


def padded(net: Network, x: Value, value: float = 0) -> Value:
    amounts = [(0, 0), (1, 2), (1, 0), (0, 0)]
    real = np.pad(x.real, [(0, 0), *amounts], constant_values=value)
    kind = Type(np.dtype(net.dtype).name, x.tensor.quant)
    output = net.graph.tensor(real.shape[1:], kind.dtype, kind.quant)
    filler = net.graph.constant(np.asarray(kind.store(np.array(value))), kind.quant)
    net.graph.op("PADV2", [x.tensor, ints(amounts).add_to(net.graph), filler], [output])
    return Value(output, real)


def padding() -> Cases:
    window = Window((3, 3), (2, 2), padding="VALID")
    for kind in ("f32", "int8_per_channel"):
        for label, value in (("zeros", 0), ("ones", 1)):
            net = Network(kind)
            x = padded(net, net.input(draw.rng.normal(size=(3, 1, 16, 16, 8))), value)
            x = net.depthwise(x, weights(1, 3, 3, 8, outputs=3), window)
            model = net.build([net.conv(x, weights(8, 1, 1, 8), Window((1, 1)))])
            yield judged(f"padded_with_{label}_{kind}", model, net.samples)
        for activation in ("RELU", "NONE"):
            net = Network(kind)
            x = net.input(draw.rng.normal(size=(3, 1, 16, 16, 2)))
            x = padded(net, net.conv(x, weights(8, 1, 1, 2), Window((1, 1)), activation))
            y = net.graph.tensor([1, 9, 8, 8], net.dtype, x.tensor.quant)
            net.graph.op(
                "MAX_POOL_2D", [x.tensor], [y], window.options(schema.Pool2DOptionsT(), "NONE")
            )
            yield judged(f"padded_pool_{activation}_{kind}", net.graph.build([y]), net.samples)


def lookups() -> Cases:
    """Each has one input, of int32 indexes, and five places to choose from."""
    table = draw.constant([5, 3], FLOAT)
    probes = [
        Probe("GATHER", [table, fed([4])], [FLOAT], schema.GatherOptionsT()),
        Probe("GATHER_ND", [table, fed([[4]])], [FLOAT]),
        Probe("EMBEDDING_LOOKUP", [fed([4]), table], [FLOAT]),
        Probe("SCATTER_ND", [fed([[4]]), draw.constant([1], FLOAT), ints([5])], [FLOAT]),
        Probe("SLICE", [draw.constant([5], FLOAT), fed([4]), ints([1])], [FLOAT]),
    ]
    yield from (replace(probe.case(), name=f"lookup_{probe.operator}") for probe in probes)


def unknown_tail() -> Cases:
    """A model that ends in an operator of its own, and has another that no output needs."""
    x = draw.input([4], FLOAT)
    sound = Probe("TANH", [x], [FLOAT])
    graph = sound.graph()
    features = Tensor(1, (4,), None, graph.table.tensors[1])
    features.table.name = "features"
    graph.op("Logger", [features], [graph.tensor([1], "STRING")], b"")
    yield twinned("idle_unknown_operator", graph.file(), sound.case())
    result = graph.tensor([4], np.float32, name="decoded")
    graph.op("Decoder", [features], [result], b"")
    yield twinned("unknown_tail", graph.build([result]), sound.case())


def drifting() -> Cases:
    """Named tensors, for a comparison to find the one long sum among."""
    graph, x = Graph(), draw.input([4, 256], FLOAT)
    negated = graph.tensor([4, 256], np.float32, name="negated")
    sums, last = (graph.tensor([4, 32], np.float32, name=it) for it in ("sums", "last"))
    graph.op("NEG", [x.add_to(graph)], [negated])
    operands = [negated, draw.filter([32, 256], "float32").add_to(graph)]
    graph.op("FULLY_CONNECTED", operands, [sums], schema.FullyConnectedOptionsT())
    graph.op("ABS", [sums], [last])
    yield judged("drifting", graph.build([last]), [x.data])


if __name__ == "__main__":
    cases.main(
        [*keras_reshape(), *foreign_ports(), *padding(), *lookups(), *unknown_tail(), *drifting()]
    )
