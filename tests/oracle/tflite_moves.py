"""TFLite's operators that move values or work on shapes, in every type."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import cases
from builder import schema
from probe import QUANTISED, Draw, Operand, Probe, Type, fed, floats, ints

Cases = Iterator[cases.Case]
draw = Draw()
FLOAT, INT = Type("float32"), Type("int32")

# Begins, ends, strides, and the masks for begin, end, ellipsis, new axis and shrinking.
SLICES = {
    "plain": ([0, 1, -4, 0], [2, -1, 99, 4], [1, 2, 1, 3], (0, 0, 0, 0, 0)),
    "backwards": ([1, -1, 4, 0], [0, 0, -99, 0], [-1, -2, -1, -1], (8, 9, 0, 0, 0)),
    "shrunk": ([1, 0, -2, 0], [2, 0, -1, 3], [1, 1, 1, 1], (2, 2, 0, 0, 5)),
    "ellipsis": ([0, 0, 1], [0, 0, 3], [1, 1, 1], (0, 0, 2, 1, 0)),
    "short": ([1], [2], [1], (0, 0, 0, 0, 0)),
}


def rearrangements(x: Operand) -> Iterator[tuple[str, Probe]]:
    """`x` is 2x4x6x4."""

    def of(operator: str, *rest: Operand, options: object = None, outputs: int = 1) -> Probe:
        return Probe(operator, [x, *rest], [x.type] * outputs, options)

    pads, other = ints([[0, 1], [2, 1], [0, 3], [1, 0]]), draw.input(x.shape, x.type)
    yield "", of("TRANSPOSE", ints([2, 0, 3, 1]))
    yield "", of("RESHAPE", ints([-1, 8, 3]))
    yield "", of("EXPAND_DIMS", ints(-2))
    yield "", of("PAD", pads)
    yield "", of("PADV2", pads, draw.constant([], x.type))
    yield "", of("TILE", ints([2, 1, 3, 2]))
    if x.type.dtype != "uint8":
        yield "", replace(of("BROADCAST_TO", ints([3, *x.shape])), shapes=[[3, *x.shape]])
    yield "", of("REVERSE_V2", ints([2]))
    for label, start in (("", ints([1, 0, 2, 1])), ("computed", fed([1, 0, 2, 1]))):
        yield label, replace(of("SLICE", start, ints([1, -1, 3, 2])), shapes=[[1, 4, 3, 2]])
    yield "", of("SPLIT_V", ints([1, -1, 2]), ints(2), options=schema.SplitVOptionsT(3), outputs=3)
    yield "", Probe("SPLIT", [ints(-1), x], [x.type] * 2, schema.SplitOptionsT(2))
    yield "", of("UNPACK", options=schema.UnpackOptionsT(4, 1), outputs=4)
    yield "", of("SPACE_TO_BATCH_ND", ints([2, 3]), ints([[1, 1], [0, 3]]))
    yield "", of("BATCH_TO_SPACE_ND", ints([1, 2]), ints([[1, 0], [2, 1]]))
    for axis in (0, -2):
        yield f"{axis}", of("PACK", other, options=schema.PackOptionsT(2, axis))
        yield f"{axis}", of("CONCATENATION", other, options=schema.ConcatenationOptionsT(axis))
    for mode in (0, 1):
        yield f"{mode}", of("MIRROR_PAD", pads, options=schema.MirrorPadOptionsT(mode))
    if x.type.dtype != "int16":
        yield "", of("SPACE_TO_DEPTH", options=schema.SpaceToDepthOptionsT(2))
        yield "", of("DEPTH_TO_SPACE", options=schema.DepthToSpaceOptionsT(2))
    for label, (*indexes, masks) in SLICES.items():
        yield (
            label,
            of("STRIDED_SLICE", *map(ints, indexes), options=schema.StridedSliceOptionsT(*masks)),
        )
    yield "", of("GATHER", fed([[5, 0], [2, 2]]), options=schema.GatherOptionsT(2))
    yield (
        "batched",
        of("GATHER", fed([[3, 0], [2, 1]], "int64"), options=schema.GatherOptionsT(-1, 1)),
    )
    yield "constant", of("GATHER", ints(3), options=schema.GatherOptionsT(1))
    yield "", of("GATHER_ND", fed([[1, 3], [0, 2], [1, 0]]))


def moves() -> Cases:
    for dtype in ("float32", *QUANTISED, "int32"):
        for label, probe in rearrangements(draw.input([2, 4, 6, 4], dtype)):
            # TFLM has only the plainer indexes, and pads blocks with a value that it never sets.
            is_beyond = label in ("ellipsis", "short") or probe.operator == "SPACE_TO_BATCH_ND"
            yield probe.case(label, oracle="litert-reference" if is_beyond else "tflm")
    parts = [draw.input([3, size], "uint8", -size, size) for size in (50, 60, 70)]
    yield Probe("CONCATENATION", parts, [parts[1].type], schema.ConcatenationOptionsT(1)).case(
        "rescaled"
    )
    for dtype, start in itertools.product(("float32", "int8"), ([1, 2, 0], [9, -1, 0])):
        x = draw.input([4, 5, 3], dtype)
        operands = [x, draw.input([2, 2, 3], x.type), fed(start)]
        yield Probe("DYNAMIC_UPDATE_SLICE", operands, [x.type]).case(f"{start[0]}")


def shapes() -> Cases:
    x = draw.input([1, 3, 1, 2], FLOAT)
    for axes in ([], [-2]):
        yield Probe("SQUEEZE", [x], [FLOAT], schema.SqueezeOptionsT(axes)).case(f"{len(axes)}")
    yield Probe("SHAPE", [x], [INT], schema.ShapeOptionsT(schema.TensorType.INT32)).case()
    yield Probe("RANK", [x], [INT]).case()
    yield Probe("ZEROS_LIKE", [x], [FLOAT]).case()
    yield Probe("FILL", [ints([2, 3]), draw.input([], FLOAT)], [FLOAT]).case()
    constants = {
        "RANGE-int32": Probe("RANGE", [ints(9), ints(-2), ints(-3)], [INT]),
        "RANGE-float32": Probe("RANGE", [floats(0.5), floats(2), floats(0.3)], [FLOAT]),
        "BROADCAST_ARGS-int32": Probe("BROADCAST_ARGS", [ints([4, 1, 3]), ints([5, 1])], [INT]),
    }
    for name, probe in constants.items():
        # Cases are counted by their inputs, so these get one that nothing reads.
        graph = probe.graph()
        x.add_to(graph)
        yield cases.Case(name, graph.file(), [x.data], "litert-reference", 1e-6)


def scatters() -> Cases:
    for dtype in ("float32", "int32"):
        kind, data = Type(dtype), draw.input([5, 3], dtype)
        yield Probe(
            "SCATTER_ND", [fed([[1], [3], [1], [0], [6]]), data, ints([7, 3])], [kind]
        ).case(dtype)
        yield Probe("SEGMENT_SUM", [data, ints([0, 0, 1, 2, 2])], [kind]).case()
        for operation in ("SUM", "PROD", "MAX", "MIN"):
            operands = [data, fed([2, -1, 0, 2, 0]), ints(4)]
            probe = Probe(f"UNSORTED_SEGMENT_{operation}", operands, [kind])
            yield replace(probe.case(), tolerance=0)
        hot = [fed([[0, 4], [-1, 2]]), ints(4), ints(5, dtype), ints(1, dtype)]
        for axis in (-1, 1):
            yield Probe("ONE_HOT", hot, [kind], schema.OneHotOptionsT(axis)).case(f"{dtype}_{axis}")
        sparse = [fed([[0, 1], [2, 3]]), ints([3, 4]), draw.input([2], kind), ints(7, dtype)]
        yield Probe("SPARSE_TO_DENSE", sparse, [kind], schema.SparseToDenseOptionsT()).case(dtype)


def embeddings() -> Cases:
    tables = {
        "float32": draw.constant([9, 5], FLOAT),
        "hybrid": draw.filter([9, 5], "int8"),
        "hybrid_by_row": draw.filter([9, 5], "int8", 0),
    }
    for label, table in tables.items():
        yield Probe("EMBEDDING_LOOKUP", [fed([8, 0, 3]), table], [FLOAT]).case(
            label, oracle="litert-reference"
        )
    table = draw.filter([9, 5], "int8")
    yield Probe("EMBEDDING_LOOKUP", [fed([8, 0, 3]), table], [table.type]).case("int8")


def sparse_weights() -> Cases:
    """A 4x6 matrix in blocks of 2x2, of which three are stored."""
    blocks = draw.constant([3, 2, 2], FLOAT)
    graph = Probe("DENSIFY", [blocks], [FLOAT], shapes=[[4, 6]]).graph()
    kind = schema.SparseIndexVector
    starts, columns = schema.Uint8VectorT([0, 2, 3]), schema.Int32VectorT([0, 2, 1])
    rows = schema.DimensionMetadataT(
        schema.DimensionType.SPARSE_CSR, 0, kind.Uint8Vector, starts, kind.Int32Vector, columns
    )
    pair = schema.DimensionMetadataT(denseSize=2)
    graph.table.tensors[0].shape = [4, 6]
    graph.table.tensors[0].sparsity = schema.SparsityParametersT(
        [0, 1, 2, 3], [0, 1], [pair, rows, pair, pair]
    )
    graph.input([1], np.float32)
    yield cases.Case(
        "DENSIFY-float32", graph.file(), [np.zeros((1, 1), np.float32)], "litert-reference"
    )


if __name__ == "__main__":
    cases.main([*moves(), *shapes(), *scatters(), *embeddings(), *sparse_weights()])
