"""TFLite's arithmetic, activations, comparisons and conversions, in every type."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import cases
from builder import Quant, schema
from probe import QUANTISED, Draw, Operand, Probe, Type

Cases = Iterator[cases.Case]
draw = Draw()
ALL = ("float32", *QUANTISED)
RELU6 = schema.ActivationFunctionType.RELU6
BROADCASTS = {"same": ([2, 5, 7, 9],) * 2, "broadcast": ([2, 1, 7, 9], [5, 1, 9])}

# The range of inputs, the range of results, and the types that some engine has a kernel for.
FUNCTIONS = {
    "ABS": ((-4, 4), (0, 4), "int8 int16"),
    "CEIL": ((-4, 4), (-4, 4), ""),
    "COS": ((-4, 4), (-1, 1), ""),
    "ELU": ((-4, 4), (-1, 4), "int8"),
    "EXP": ((-4, 2), (0, 8), "int8 int16"),
    "FLOOR": ((-4, 4), (-4, 4), ""),
    "GELU": ((-4, 4), (-1, 4), "int8 uint8 int16"),
    "HARD_SWISH": ((-6, 6), (-1, 6), "int8 uint8"),
    "LOG": ((0.1, 9), (-3, 3), "int8 int16"),
    "NEG": ((-4, 4), (-4, 4), ""),
    "RELU": ((-4, 4), (0, 4), "int8 uint8 int16"),
    "RELU_0_TO_1": ((-2, 2), (0, 2), "int8 uint8"),
    "RELU_N1_TO_1": ((-2, 2), (-2, 2), "int8 uint8"),
    "ROUND": ((-4, 4), (-4, 4), ""),
    "RSQRT": ((0.1, 9), (0, 3), "int8 int16"),
    "SIGN": ((-4, 4), (-1, 1), ""),
    "SIN": ((-4, 4), (-1, 1), ""),
    "SQRT": ((0, 9), (0, 3), "int8 int16"),
    "SQUARE": ((-4, 4), (0, 16), ""),
}
CURVE_OUTPUTS = {
    "LOGISTIC": {"int8": Quant(2**-8, -128), "uint8": Quant(2**-8), "int16": Quant(2**-15)},
    "TANH": {"int8": Quant(2**-7), "uint8": Quant(2**-7, 128), "int16": Quant(2**-15)},
}


def mapped(operator: str, operands: list[Operand], output: Type, options: object = None) -> Probe:
    shape = np.broadcast_shapes(*(it.shape for it in operands))
    return Probe(operator, operands, [output], options, [shape])


def functions() -> Cases:
    for (operator, (span, results, known)), dtype in itertools.product(FUNCTIONS.items(), ALL):
        x = draw.input([3, 400], dtype, *span)
        probe = mapped(operator, [x], draw.type(dtype, *results))
        if dtype in ("float32", *known.split()):
            yield probe.case()
        elif operator in ("SIN", "SQUARE", "HARD_SWISH"):
            yield probe.in_floats()
    for dtype in ALL:
        x = draw.input([1200], dtype, -8, 8)
        yield mapped("RELU6", [x], x.type).case()
        for slope in (0.1, 1.7):
            options = schema.LeakyReluOptionsT(slope)
            yield mapped("LEAKY_RELU", [x], draw.type(dtype, -8, 8), options).case(f"{slope}")
    x = draw.input([200], "float32")
    yield mapped("GELU", [x], x.type, schema.GeluOptionsT(True)).case("approximate")
    for operator in ("ABS", "NEG", "SIGN"):
        yield mapped(operator, [draw.input([50], "int32")], Type("int32")).case()
    yield mapped("LOGICAL_NOT", [draw.input([50], "bool")], Type("bool")).case()


def curves() -> Cases:
    for (operator, outputs), dtype in itertools.product(CURVE_OUTPUTS.items(), ALL):
        output = Type(dtype, outputs.get(dtype))
        for reach in (0.5, 5, 40):
            yield mapped(operator, [draw.input([2000], dtype, -reach, reach)], output).case(
                f"{reach}"
            )
    for operator, bits in itertools.product(CURVE_OUTPUTS, (11, 12)):
        every = np.arange(-32768, 32768, dtype=np.int16)[np.newaxis]
        x = Operand(Type("int16", Quant(2.0**-bits)), every, "input")
        yield mapped(operator, [x], Type("int16", Quant(2**-15))).case(f"every_{bits}")


def arithmetic() -> Cases:
    options = {
        "ADD": schema.AddOptionsT(RELU6, False),
        "SUB": schema.SubOptionsT(0, False),
        "MUL": schema.MulOptionsT(RELU6),
    }
    operators = (*options, "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM")
    types = (*ALL, "int32")
    for operator, dtype, (label, shapes) in itertools.product(operators, types, BROADCASTS.items()):
        if (operator, dtype) == ("SQUARED_DIFFERENCE", "uint8"):
            continue
        shared = draw.type(dtype) if operator.endswith("MUM") else None
        operands = [draw.input(shape, shared or dtype) for shape in shapes]
        output = shared or draw.type(dtype, -9, 20)
        # TFLM forgets the activation of an int32 sum.
        oracle = "litert-reference" if (operator, dtype) == ("ADD", "int32") else "tflm"
        yield mapped(operator, operands, output, options.get(operator)).case(label, oracle=oracle)
    for operator, order in itertools.product(options, (1, -1)):
        operands = [draw.input([4, 300], "int8"), draw.constant([], "int8", 1, 2)][::order]
        yield mapped(operator, operands, draw.type("int8"), options[operator]).case(
            f"scalar{order}"
        )
    for dtype in ALL:
        slopes = draw.constant([1, 9], "int8" if dtype == "int16" else dtype, -1, 1)
        yield mapped("PRELU", [draw.input([2, 5, 7, 9], dtype), slopes], draw.type(dtype)).case()
    for dtype in ("float32", "int32", "int8"):
        kind = draw.type(dtype)
        yield mapped(
            "ADD_N", [draw.input([5, 40], kind) for _ in range(3)], draw.type(dtype, -12, 12)
        ).case()


def away_from_zero(shape: list[int], dtype: str, least: float) -> Operand:
    kind = draw.type(dtype, -9, 9)
    sizes = draw.input(shape, "float32", least, 6).data
    return Operand(kind, kind.store(sizes * draw.rng.choice([-1, 1], sizes.shape)), "input")


def divisions() -> Cases:
    for dtype in ("float32", "int32", "int8", "uint8"):
        # For the smallest quotients the reference shifts by 32 bits or more, which is undefined.
        operands = [away_from_zero(shape, dtype, 1) for shape in BROADCASTS["broadcast"]]
        yield mapped("DIV", operands, draw.type(dtype), schema.DivOptionsT()).case()
        if dtype not in QUANTISED:
            yield from (
                mapped(it, operands, Type(dtype)).case() for it in ("FLOOR_DIV", "FLOOR_MOD")
            )
            bases, powers = draw.input([4, 9], dtype, 1, 5), draw.input([9], dtype, 0, 4)
            yield mapped("POW", [bases, powers], Type(dtype)).case()
    yield mapped("ATAN2", [draw.input([60], "float32") for _ in range(2)], Type("float32")).case()
    bits = [draw.input([60], "int32", -999, 999), draw.input([60], "int32", 0, 9)]
    yield from (mapped(it, bits, Type("int32")).case() for it in ("BITWISE_XOR", "RIGHT_SHIFT"))


def logic() -> Cases:
    comparisons = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
    for operator, dtype in itertools.product(
        comparisons, ("float32", "int32", "int64", "int8", "uint8")
    ):
        operands = [draw.input(shape, dtype) for shape in BROADCASTS["broadcast"]]
        yield mapped(operator, operands, Type("bool")).case()
    for operator in ("LOGICAL_AND", "LOGICAL_OR"):
        yield mapped(
            operator, [draw.input(it, "bool") for it in ([4, 5], [5])], Type("bool")
        ).case()
    for dtype in ALL:
        kind = draw.type(dtype)
        values = [draw.input([4, 3, 5], kind) for _ in range(2)]
        yield mapped("SELECT_V2", [draw.input([3, 1], "bool"), *values], kind).case(dtype)
        yield Probe("SELECT", [draw.input([4], "bool"), *values], [kind]).case(dtype)


def conversions() -> Cases:
    for source, target in itertools.product(ALL, QUANTISED):
        if {source, target} != {"uint8", "int16"}:
            yield mapped("QUANTIZE", [draw.input([5, 131], source)], draw.type(target)).case(target)
    for dtype in QUANTISED:
        yield mapped("DEQUANTIZE", [draw.input([5, 131], dtype)], Type("float32")).case()
    halves = Operand(
        Type("float32"), np.arange(-300, 300, dtype=np.float32)[np.newaxis] / 4, "input"
    )
    yield mapped("QUANTIZE", [halves], Type("int8", Quant(0.5, 3))).case("ties")
    wide = Type("int32", Quant(1e-4))
    yield mapped("QUANTIZE", [draw.input([99], "int16")], wide).case("int32")
    yield mapped("QUANTIZE", [draw.input([99], wide)], draw.type("int8")).case("int8")
    by_axis = Type("int8", Quant([0.02, 0.05, 0.1], [3, -7, 0], axis=1))
    x = draw.input([2, 3, 50], "float32")
    oracle = "litert-reference"  # TFLM takes the first scale for them all.
    yield mapped("QUANTIZE", [x], by_axis).case("per_axis", oracle=oracle)
    stored = replace(x, type=by_axis, data=np.stack([by_axis.store(it) for it in x.data]))
    yield mapped("DEQUANTIZE", [stored], x.type).case("per_axis", oracle=oracle)
    plain = ("float32", "int8", "uint8", "int16", "int32", "int64", "bool")
    for source, target in itertools.permutations(plain, 2):
        x = draw.input([40], Type(source), -3 if source == "bool" else 0, 100)
        yield mapped("CAST", [x], Type(target)).case(target)


if __name__ == "__main__":
    cases.main([*functions(), *curves(), *arithmetic(), *divisions(), *logic(), *conversions()])
