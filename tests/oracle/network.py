"""Turns layers with float weights into a model, int8 or f32.

Each layer is also computed here, on a few samples, to choose scales that fit its values.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from builder import Graph, Quant, Tensor, schema

ACTIVATIONS = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0, np.inf),
    "RELU_N1_TO_1": (-1, 1),
    "RELU6": (0, 6),
}
Pair = tuple[int, int]


@dataclass(frozen=True)
class Window:
    """How a filter moves over an image. Pairs are (height, width)."""

    size: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: str = "SAME"

    @classmethod
    def over_all(cls, image: "Value") -> "Window":
        return cls((image.shape[1], image.shape[2]), padding="VALID")

    def patches(self, images: np.ndarray) -> np.ndarray:
        """[..., H, W, C] to [..., output H, output W, C, filter H, filter W], padded with zeros."""
        reach = [(size - 1) * step + 1 for size, step in zip(self.size, self.dilation, strict=True)]
        pads = [(0, 0)] * images.ndim
        if self.padding == "SAME":
            for axis, extent, stride in zip((-3, -2), reach, self.stride, strict=True):
                total = max(extent - 1 - (images.shape[axis] - 1) % stride, 0)
                pads[axis] = (total // 2, total - total // 2)
        view = np.lib.stride_tricks.sliding_window_view(np.pad(images, pads), reach, (-3, -2))
        (down, across), (tall, wide) = self.stride, self.dilation
        return view[..., ::down, ::across, :, ::tall, ::wide]

    def options(self, table: Any, activation: str) -> Any:
        """Fills in an options table, which stores only the fields that it has."""
        table.padding = getattr(schema.Padding, self.padding)
        table.strideH, table.strideW = self.stride
        table.dilationHFactor, table.dilationWFactor = self.dilation
        table.filterHeight, table.filterWidth = self.size
        table.fusedActivationFunction = _code(activation)
        return table


@dataclass(frozen=True)
class Value:
    """A tensor, and the real numbers that it holds for each sample (the first axis)."""

    tensor: Tensor
    real: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape


@dataclass(frozen=True)
class Weights:
    """A filter in TFLite's layout, and the largest magnitude that it is quantised to."""

    filter: np.ndarray
    bias: np.ndarray | None
    levels: int = 127


class Network:
    """`kind` is "f32", "int8_per_tensor" or "int8_per_channel"."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.graph = Graph()
        self.dtype = np.float32 if kind == "f32" else np.int8
        self.samples: list[np.ndarray] = []  # of each input, in the model's own type

    def input(self, real: np.ndarray, name: str | None = None, headroom: float = 1) -> Value:
        """The scale covers `headroom` times the range of the samples."""
        quant = self._fit(real * headroom)
        stored, real = _store(real, quant)
        self.samples.append(stored)
        return Value(self.graph.input(real.shape[1:], self.dtype, quant, name), real)

    def constant(self, real: np.ndarray) -> Value:
        quant = self._fit(real)
        stored, real = _store(real, quant)
        return Value(self.graph.constant(stored, quant), real[np.newaxis])

    def conv(self, x: Value, weights: Weights, window: Window, activation: str = "NONE") -> Value:
        inputs, kernel, bias = self._weighted(x, weights, axis=0)
        real = np.tensordot(window.patches(x.real), kernel, ((-2, -1, -3), (1, 2, 3))) + bias
        options = window.options(schema.Conv2DOptionsT(), activation)
        return self._layer("CONV_2D", inputs, options, real, activation)

    def depthwise(
        self, x: Value, weights: Weights, window: Window, activation: str = "NONE"
    ) -> Value:
        inputs, kernel, bias = self._weighted(x, weights, axis=3)
        multiplier = kernel.shape[3] // x.shape[3]
        patches = window.patches(x.real.repeat(multiplier, axis=-1))
        real = np.einsum("...chw,hwc->...c", patches, kernel[0]) + bias
        options = schema.DepthwiseConv2DOptionsT(depthMultiplier=multiplier)
        window.options(options, activation)
        return self._layer("DEPTHWISE_CONV_2D", inputs, options, real, activation)

    def dense(
        self, x: Value, weights: Weights, activation: str = "NONE", keep_dims: bool = False
    ) -> Value:
        inputs, kernel, bias = self._weighted(x, weights, axis=0)
        rows = x.real if keep_dims else x.real.reshape(len(x.real), -1, kernel.shape[1])
        options = schema.FullyConnectedOptionsT(_code(activation), keepNumDims=keep_dims)
        return self._layer("FULLY_CONNECTED", inputs, options, rows @ kernel.T + bias, activation)

    def average_pool(self, x: Value, window: Window, activation: str = "NONE") -> Value:
        total, count = (window.patches(it).sum((-2, -1)) for it in (x.real, np.ones_like(x.real)))
        options = window.options(schema.Pool2DOptionsT(), activation)
        real, quant = total / count, x.tensor.quant
        return self._layer("AVERAGE_POOL_2D", [x.tensor], options, real, activation, quant)

    def add(self, a: Value, b: Value, activation: str = "NONE") -> Value:
        rank = max(len(a.shape), len(b.shape))
        left, right = (
            it.real.reshape(-1, *[1] * (rank - len(it.shape)), *it.shape) for it in (a, b)
        )
        options = schema.AddOptionsT(_code(activation))
        return self._layer("ADD", [a.tensor, b.tensor], options, left + right, activation)

    def reshape(self, x: Value, shape: list[int], in_options: bool = False) -> Value:
        """The new shape, which may hold a -1, is a second input or, in older files, an option."""
        inputs = [x.tensor]
        if not in_options:
            inputs.append(self.graph.constant(np.array(shape, np.int32)))
        options = schema.ReshapeOptionsT(shape) if in_options else None
        real = x.real.reshape(len(x.real), *shape)
        return self._layer("RESHAPE", inputs, options, real, quant=x.tensor.quant)

    def softmax(self, x: Value, beta: float = 1.0) -> Value:
        powers = np.exp(beta * (x.real - x.real.max(-1, keepdims=True)))
        real = powers / powers.sum(-1, keepdims=True)
        quant = x.tensor.quant and Quant(1 / 256, -128)
        return self._layer("SOFTMAX", [x.tensor], schema.SoftmaxOptionsT(beta), real, quant=quant)

    def build(self, outputs: list[Value]) -> bytes:
        return self.graph.build([value.tensor for value in outputs])

    def _layer(
        self,
        name: str,
        inputs: list[Tensor],
        options: Any,
        real: np.ndarray,
        activation: str = "NONE",
        quant: Quant | None = None,
    ) -> Value:
        real = real.clip(*ACTIVATIONS[activation])
        quant = quant or self._fit(real)
        output = self.graph.tensor(real.shape[1:], self.dtype, quant)
        self.graph.op(name, inputs, [output], options)
        return Value(output, _store(real, quant)[1])

    def _fit(self, real: np.ndarray) -> Quant | None:
        return (
            None if self.kind == "f32" else self.calibrate(min(real.min(), 0), max(real.max(), 0))
        )

    def calibrate(self, low: float, high: float) -> Quant:
        """The quantisation for values from `low` to `high`, a range that holds zero."""
        scale = max(high - low, 1e-2) / 255
        return Quant(scale, round(-128 - low / scale))

    def _weighted(
        self, x: Value, weights: Weights, axis: int
    ) -> tuple[list[Tensor], np.ndarray, np.ndarray]:
        """The operator's inputs, and the real filter and bias as they were stored."""
        quant = bias_quant = None
        if x.tensor.quant:
            others = tuple(it for it in range(weights.filter.ndim) if it != axis)
            largest = np.abs(weights.filter).max(
                others if self.kind == "int8_per_channel" else None
            )
            scale = np.float32(np.maximum(largest, 1e-4) / weights.levels)
            quant = Quant(scale, axis=axis)
            bias_quant = Quant(scale * np.asarray(x.tensor.quant.scale, np.float32))
        stored, kernel = _store(weights.filter, quant)
        inputs = [x.tensor, self.graph.constant(stored, quant)]
        if weights.bias is None:
            return inputs, kernel, np.zeros(1)
        stored, bias = _store(weights.bias, bias_quant, np.int32)
        return [*inputs, self.graph.constant(stored, bias_quant)], kernel, bias


def _code(activation: str) -> int:
    return getattr(schema.ActivationFunctionType, activation)


def _store(
    real: np.ndarray, quant: Quant | None, dtype: type = np.int8
) -> tuple[np.ndarray, np.ndarray]:
    """`real` in its stored type, and the real numbers that this stands for."""
    if quant is None:
        return real.astype(np.float32), real
    stored = quant.quantise(real, dtype)
    return stored, quant.dequantise(stored)
