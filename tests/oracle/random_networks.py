"""Seeded random networks with awkward shapes, and what TFLM makes of them.

Cases are named KIND_NUMBER, as in `int8_per_channel_007`. The first few of each kind have one
layer, so that a fault is easy to place; the last few are tall images, for plans that stream rows.
"""

import math
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

import cases
from builder import Quant
from network import ACTIVATIONS, Network, Value, Weights, Window

T = TypeVar("T")

KINDS = {"int8_per_channel": 0, "int8_per_tensor": 0, "f32": 1e-4}  # and their tolerances
SINGLE_LAYERS, DEEP, TALL = 72, 40, 8
SAMPLES = 3
MAX_ELEMENTS = 12_000
CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 65)
IMAGE_LAYERS = ("conv", "depthwise", "pool")
ANY_LAYERS = ("dense", "add", "softmax", "reshape")
WANTED = {
    *IMAGE_LAYERS,
    *ANY_LAYERS,
    *(f"{layer} {it}" for layer in (*IMAGE_LAYERS, "dense", "add") for it in ACTIVATIONS),
    *(
        f"{layer} {it}"
        for layer in IMAGE_LAYERS
        for it in ("SAME", "VALID", "stride 2", "stride 3")
    ),
    *(f"{layer} dilation {it}" for layer in ("conv", "depthwise") for it in (2, 3)),
    *(f"{layer} {it}" for layer in ("conv", "depthwise", "dense") for it in ("no bias", "gain")),
    *(f"depth multiplier {it}" for it in (1, 2, 3)),
    *("batch", "residual", "add constant", "add input", "broadcast", "keep dims", "two outputs"),
}


class RandomNetwork(Network):
    """Draws each choice from `seed`, and notes in `features` what it has used."""

    def __init__(self, kind: str, seed: Sequence[int]) -> None:
        super().__init__(kind)
        self.rng = np.random.default_rng(seed)
        self.features: set[str] = set()
        self.coarse: Value | None = None

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.rng.integers(len(choices)))]

    def chance(self, odds: float, feature: str = "") -> bool:
        happens = self.rng.random() < odds
        if happens:
            self.features.add(feature)
        return happens

    def calibrate(self, low: float, high: float) -> Quant:
        # Slack makes an activation's bounds matter, and a tight range makes a few values saturate.
        span = high - low
        below, above = (span * self.pick((0, 0, 0.1, 0.4)) for _ in range(2))
        return super().calibrate(
            low * self.pick((1, 0.85)) - below, high * self.pick((1, 0.85)) + above
        )

    def random_input(self, shape: Sequence[int], headroom: float = 1) -> Value:
        real = self.rng.uniform(-2, 2, (SAMPLES, *shape)) + self.rng.uniform(-1.5, 1.5)
        return self.input(real, headroom=headroom)

    def start(self, shape: Sequence[int]) -> Value:
        """Now and then the input is coarse, which gives the next layer multipliers above 1."""
        if self.chance(0.25):
            self.coarse = self.random_input(shape, headroom=40)
        if shape[0] > 1:
            self.features.add("batch")
        return self.coarse or self.random_input(shape)

    def layer(self, name: str, x: Value) -> Value:
        self.features.add(name)
        return getattr(self, f"random_{name}")(x)

    def activation(self, layer: str) -> str:
        activation = self.pick(list(ACTIVATIONS))
        self.features.add(f"{layer} {activation}")
        return activation

    def window(self, layer: str, x: Value, keep_shape: bool = False) -> Window:
        """Half are the usual square ones, which tuned kernels single out."""
        if self.chance(0.5):
            size = self.pick((1, 3, 3, 5) if layer == "conv" else (2, 3, 3, 5))
            axes = [(size, self.pick((1, 1, 2)), 1)] * 2
        else:
            choices = (1, 2, 3, 4, 5, 7), (1, 1, 2, 3, 4), (1,) if layer == "pool" else (1, 2, 3)
            axes = [
                (self.pick(choices[0]), self.pick(choices[1]), self.pick(choices[2])) for _ in "hw"
            ]
        sizes, strides, dilations = zip(*axes, strict=True)
        fits = all((k - 1) * d < n for k, d, n in zip(sizes, dilations, x.shape[1:3], strict=True))
        if keep_shape:
            return Window(sizes, (1, 1), dilations)
        padding = "VALID" if fits and self.chance(0.5) else "SAME"
        self.features |= {f"{layer} {padding}", *(f"{layer} stride {it}" for it in strides)}
        self.features |= {f"{layer} dilation {d}" for k, _, d in axes if k > 1}
        return Window(sizes, strides, dilations, padding)

    def weights(self, layer: str, x: Value, shape: Sequence[int], axis: int) -> Weights:
        channels = shape[axis]
        gains = self.rng.uniform(
            0.3, 2, [channels if it == axis else 1 for it in range(len(shape))]
        )
        kernel = self.rng.normal(size=shape) * gains / math.sqrt(math.prod(shape) / channels)
        if channels > 2 and self.chance(0.2):  # a dead channel, as pruning leaves
            np.moveaxis(kernel, axis, 0)[self.rng.integers(channels)] = 0
        bias = None if self.chance(0.25, f"{layer} no bias") else self.rng.normal(0, 0.5, channels)
        return Weights(kernel, bias, levels=2 if x is self.coarse else 127)

    def weighted(self, layer: str, x: Value, y: Value) -> Value:
        """Notes whether the layer from `x` to `y` has a multiplier above 1."""
        if x.tensor.quant and y.tensor.quant:
            kernel = self.graph.table.tensors[self.graph.table.operators[-1].inputs[1]]
            if (kernel.quantization.scale * x.tensor.quant.scale > y.tensor.quant.scale).any():
                self.features.add(f"{layer} gain")
        return y

    def width(self, positions: int) -> int:
        return self.pick([it for it in CHANNELS if it == 1 or it * positions <= MAX_ELEMENTS])

    def random_conv(self, x: Value, like: Value | None = None) -> Value:
        window = self.window("conv", x, keep_shape=like is not None)
        channels = like.shape[3] if like else self.width(math.prod(x.shape[:3]))
        weights = self.weights("conv", x, (channels, *window.size, x.shape[3]), axis=0)
        return self.weighted("conv", x, self.conv(x, weights, window, self.activation("conv")))

    def random_depthwise(self, x: Value, keep_shape: bool = False) -> Value:
        window = self.window("depthwise", x, keep_shape)
        room = 1 if keep_shape else max(MAX_ELEMENTS // math.prod(x.shape), 1)
        multiplier = min(self.pick((1, 1, 1, 2, 3, 8)), room)
        self.features.add(f"depth multiplier {multiplier}")
        weights = self.weights("depthwise", x, (1, *window.size, x.shape[3] * multiplier), axis=3)
        y = self.depthwise(x, weights, window, self.activation("depthwise"))
        return self.weighted("depthwise", x, y)

    def random_pool(self, x: Value) -> Value:
        whole = Window((x.shape[1], x.shape[2]), padding="VALID")
        window = whole if self.chance(0.15) else self.window("pool", x)
        return self.average_pool(x, window, self.activation("pool"))

    def random_dense(self, x: Value) -> Value:
        keep_dims = len(x.shape) > 2 and self.chance(0.4, "keep dims")
        flatten = not keep_dims and math.prod(x.shape[1:]) < 2000 and self.chance(0.7)
        depth = math.prod(x.shape[1:]) if flatten else x.shape[-1]
        weights = self.weights("dense", x, (self.width(math.prod(x.shape) // depth), depth), axis=0)
        return self.weighted(
            "dense", x, self.dense(x, weights, self.activation("dense"), keep_dims)
        )

    def random_add(self, x: Value) -> Value:
        if len(x.shape) == 4 and self.chance(0.4):
            return self.random_residual(x)
        shape = list(x.shape)
        if self.chance(0.6, "broadcast"):
            shape = [self.pick((1, size)) for size in shape[self.rng.integers(len(shape)) :]]
            if x.shape[-1] == 1:  # both sides broadcast
                shape[-1] = 3
        if self.chance(0.5, "add constant"):
            other = self.constant(self.rng.normal(size=shape))
        else:
            self.features.add("add input")
            other = self.random_input(shape)
        return self.join(x, other)

    def random_residual(self, x: Value) -> Value:
        self.features.add("residual")
        branch = self.random_depthwise(x, keep_shape=True) if self.chance(0.5) else x
        return self.join(x, self.random_conv(branch, like=x))

    def join(self, a: Value, b: Value) -> Value:
        return self.add(*self.pick(((a, b), (b, a))), self.activation("add"))

    def random_softmax(self, x: Value) -> Value:
        # TFLM's int8 softmax shifts by more than 31 bits once the exponentials sum to 512.
        return self.softmax(x, self.pick((1.0, 1.0, 0.3, 2.5))) if x.shape[-1] < 512 else x

    def random_reshape(self, x: Value) -> Value:
        shape, left = [], math.prod(x.shape)
        for _ in range(self.pick((1, 2, 3, 3))):
            shape.append(self.pick([it for it in range(1, 20) if left % it == 0]))
            left //= shape[-1]
        shape.insert(self.rng.integers(len(shape)), -1 if self.chance(0.5) else left)
        return self.reshape(x, shape, in_options=self.chance(0.3))


def draw(net: RandomNetwork, number: int) -> list[Value]:
    """Adds the layers of the network with this number, and returns its outputs."""
    batch, channels = net.pick((1, 1, 1, 2, 3)), net.pick(CHANNELS[:13])
    if number >= SINGLE_LAYERS + DEEP:
        shape = (
            1,
            int(net.rng.integers(33, 64)),
            int(net.rng.integers(9, 24)),
            net.pick((1, 3, 8)),
        )
        names = [net.pick(("conv", "depthwise", "residual")) for _ in range(5)] + ["pool", "dense"]
    else:
        shape = (batch, int(net.rng.integers(1, 15)), int(net.rng.integers(1, 20)), channels)
        singles = (*IMAGE_LAYERS, "conv", "depthwise", *ANY_LAYERS)
        names = [singles[number % len(singles)]]
        if number >= SINGLE_LAYERS:
            names = [net.pick((*singles, "add")) for _ in range(net.rng.integers(3, 8))]
    values = [net.start(shape)]
    for name in names:
        is_image = len(values[-1].shape) == 4
        values.append(net.layer(name if is_image or name in ANY_LAYERS else "dense", values[-1]))
    inner = [it for it in values[1:-1] if it is not values[-1] and it is not values[0]]
    if inner and net.chance(0.3, "two outputs"):
        return [values[-1], net.pick(inner)]
    return [values[-1]]


def is_telling(output: np.ndarray) -> bool:
    """Whether a wrong kernel would show: the values vary, and no one value is most of them."""
    counts = np.unique(output, return_counts=True)[1]
    return len(counts) >= 5 and counts.max() <= 0.7 * output.size


def networks() -> Iterator[cases.Case]:
    for index, (kind, tolerance) in enumerate(KINDS.items()):
        used: set[str] = set()
        for number in range(SINGLE_LAYERS + DEEP + TALL):
            for attempt in range(100):
                net = RandomNetwork(kind, (index, number, attempt))
                model = net.build(draw(net, number))
                case = cases.Case(f"{kind}_{number:03}", model, net.samples, tolerance=tolerance)
                if is_telling(case.expected[0]):
                    break
            else:
                raise RuntimeError(f"{case.name} is always saturated")
            used |= net.features
            yield case
        missing = {it for it in WANTED - used if kind != "f32" or not it.endswith("gain")}
        if missing:
            raise RuntimeError(f"no {kind} network has {sorted(missing)}; draw more of them")


if __name__ == "__main__":
    cases.main(networks())
