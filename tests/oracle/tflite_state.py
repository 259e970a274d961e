"""TFLite's recurrent layers, variables and subgraphs."""

import itertools
from collections.abc import Iterator

import numpy as np

import cases
from builder import Graph, Quant, Tensor, schema
from probe import Draw, Operand, Probe, Type, judged, state

Cases = Iterator[cases.Case]
draw = Draw()
FLOAT = Type("float32")
TANH, RELU = schema.ActivationFunctionType.TANH, schema.ActivationFunctionType.RELU
BATCH, TIME, DEPTH, CELLS = 2, 4, 5, 6


def lstm_operands(
    x: Operand, hidden: Type, cell: Type, outputs: int = CELLS
) -> list[Operand | None]:
    dtype = x.type.dtype
    weights = [draw.filter([CELLS, size], dtype) for size in (DEPTH, outputs) for _ in range(4)]
    biases = [draw.bias(CELLS, x, it) for it in weights[:4]]
    states = [state([BATCH, outputs], hidden), state([BATCH, CELLS], cell)]
    return [x, *weights, None, None, None, *biases, None, None, *states, None, None, None, None]


def lstms() -> Cases:
    cells: dict[str, list[float]] = {
        "float32": [0],
        "int8": [2.0**-11, 2.0**-15],
        "int16": [2.0**-12],
    }
    for dtype, is_time_major, clip in itertools.product(cells, (False, True), (0, 0.8)):
        for scale in cells[dtype]:
            axes = [TIME, BATCH] if is_time_major else [BATCH, TIME]
            x, hidden = draw.input([*axes, DEPTH], dtype), draw.type(dtype, -1, 1)
            operands = lstm_operands(x, hidden, Type("int16", Quant(scale)) if scale else FLOAT)
            options = schema.UnidirectionalSequenceLSTMOptionsT(TANH, clip, 0, is_time_major)
            probe = Probe(
                "UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [hidden], options, [[*axes, CELLS]]
            )
            yield probe.case(f"{int(is_time_major)}_{clip}_{scale}")


def lstm_variants() -> Cases:
    """Each adds a feature to the one before."""
    operands = lstm_operands(draw.input([BATCH, TIME, DEPTH], FLOAT), FLOAT, FLOAT, 3)
    vectors = [draw.constant([CELLS], FLOAT, -1, 1) for _ in range(7)]
    features: dict[str, dict[int, Operand | None]] = {
        "projection": {
            16: draw.filter([3, CELLS], "float32"),
            17: draw.constant([3], FLOAT, -1, 1),
        },
        "peepholes": dict(zip(range(9, 12), vectors, strict=False)),
        "normalised": dict(zip(range(20, 24), vectors[3:], strict=True)),
        "coupled": dict.fromkeys((1, 5, 9, 12, 20)),
    }
    for label, changes in features.items():
        operands = [changes.get(index, it) for index, it in enumerate(operands)]
        options = schema.UnidirectionalSequenceLSTMOptionsT(TANH, 0, 1.0)
        yield Probe("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [FLOAT], options).case(
            label, oracle="litert-reference"
        )
    operands = lstm_operands(draw.input([BATCH, DEPTH], FLOAT), FLOAT, FLOAT)
    yield Probe("LSTM", operands, [FLOAT], schema.LSTMOptionsT(TANH)).case()


def simple_layers() -> Cases:
    weights = [draw.filter([CELLS, size], "float32") for size in (DEPTH, CELLS)]
    rest = [*weights, draw.constant([CELLS], FLOAT), state([BATCH, CELLS], FLOAT)]
    yield Probe(
        "RNN", [draw.input([BATCH, DEPTH], FLOAT), *rest], [FLOAT], schema.RNNOptionsT(RELU)
    ).case()
    x, options = draw.input([TIME, BATCH, DEPTH], FLOAT), schema.SequenceRNNOptionsT(True, TANH)
    yield Probe("UNIDIRECTIONAL_SEQUENCE_RNN", [x, *rest], [FLOAT], options).case()
    for dtype, memory_type in (("float32", "float32"), ("int8", "int16"), ("int8", "int8")):
        x, history = (
            draw.input([BATCH, DEPTH], dtype),
            state([BATCH, 8 * 2], draw.type(memory_type, -16, 16)),
        )
        over_time = (
            draw.filter([8, 2], dtype)
            if memory_type != "int16"
            else draw.constant([8, 2], Type("int16", Quant(1e-3)), -1, 1)
        )
        operands = [
            x,
            draw.filter([8, DEPTH], dtype),
            over_time,
            draw.bias(4, history, over_time, "int32"),
            history,
        ]
        yield Probe(
            "SVDF", operands, [draw.type(dtype, -9, 9)], schema.SVDFOptionsT(2), [[BATCH, 4]]
        ).case(memory_type)


def apply(graph: Graph, operator: str, *inputs: Tensor, dtype: str = "float32") -> Tensor:
    result = graph.tensor(np.broadcast_shapes(*(it.shape for it in inputs)), dtype)
    graph.op(operator, inputs, [result])
    return result


def handle(graph: Graph, name: str) -> Tensor:
    resource = graph.tensor([], "RESOURCE")
    graph.op("VAR_HANDLE", [], [resource], schema.VarHandleOptionsT("", name))
    return resource


def read(graph: Graph, name: str) -> Tensor:
    value = graph.tensor([1], "float32")
    graph.op("READ_VARIABLE", [handle(graph, name)], [value])
    return value


def with_variables(**initial: float) -> Graph:
    graph = Graph()
    start = graph.subgraph()
    for name, value in initial.items():
        start.op(
            "ASSIGN_VARIABLE",
            [handle(start, name), start.constant(np.array([value], np.float32))],
            [],
        )
    graph.op("CALL_ONCE", [], [], schema.CallOnceOptionsT(start.index))
    return graph


def variables() -> Cases:
    graph = with_variables(total=0)
    total = apply(graph, "ADD", read(graph, "total"), graph.input([1], "float32"))
    graph.op("ASSIGN_VARIABLE", [handle(graph, "total"), total], [])
    yield judged("running_sum", graph.build([total]), [np.ones((3, 1), np.float32)])

    # Two variables trade places, one is read again after that, and a third is never assigned.
    graph = with_variables(a=1, b=2, gain=3)
    a, b = read(graph, "a"), read(graph, "b")
    for name, value in (("a", b), ("b", apply(graph, "ADD", a, graph.input([1], "float32")))):
        graph.op("ASSIGN_VARIABLE", [handle(graph, name), value], [])
    outputs = [a, apply(graph, "MUL", read(graph, "b"), read(graph, "gain"))]
    yield judged("variables_in_turn", graph.build(outputs), [draw.input([1], FLOAT).data])


def unary_subgraph(parent: Graph, operator: str) -> int:
    graph = parent.subgraph()
    graph.build([apply(graph, operator, graph.input([3], "float32"))])
    return graph.index


def subgraphs() -> Cases:
    inputs = [draw.input([3], FLOAT).data]
    for label in ("constant", "computed"):
        graph, choices = Graph(), [np.array([[True], [False], [True]])] * (label == "computed")
        x, y = graph.input([3], "float32"), graph.tensor([3], "float32")
        condition = graph.input([1], "bool") if choices else graph.constant(np.array([False]))
        options = schema.IfOptionsT(*(unary_subgraph(graph, it) for it in ("SIN", "NEG")))
        graph.op("IF", [condition, x], [y], options)
        yield judged(f"IF-{label}", graph.build([y]), inputs + choices)

    graph = Graph()
    x, y = graph.input([3], "float32"), graph.tensor([3], "float32")
    options = schema.StableHLOCompositeOptionsT("odml.wave", unary_subgraph(graph, "COS"), [0])
    graph.op("STABLEHLO_COMPOSITE", [x], [y], options)
    yield judged("STABLEHLO_COMPOSITE-float32", graph.build([y]), inputs)

    graph = Graph()
    test, body = graph.subgraph(), graph.subgraph()
    (count, _), (before, value) = (
        [it.input([1], "int32"), it.input([3], "float32")] for it in (test, body)
    )
    test.build([apply(test, "LESS", count, test.constant(np.array([5], np.int32)), dtype="bool")])
    after = apply(body, "ADD", before, body.constant(np.array([1], np.int32)), dtype="int32")
    body.build([after, apply(body, "COS", value)])
    results = [graph.tensor([1], "int32"), graph.tensor([3], "float32")]
    start = [graph.constant(np.array([1], np.int32)), graph.input([3], "float32")]
    graph.op("WHILE", start, results, schema.WhileOptionsT(test.index, body.index))
    yield judged("WHILE-float32", graph.build(results[1:]), inputs)


if __name__ == "__main__":
    cases.main([*lstms(), *lstm_variants(), *simple_layers(), *variables(), *subgraphs()])
