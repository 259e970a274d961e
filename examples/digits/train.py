"""Trains a small CNN on 8x8 handwritten digits, and writes it as an int8 .tflite file.

Run it with `cargo xtask python examples/digits/train.py`. README.md credits the data.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import cases
from network import Network, Weights, Window

HERE = Path(__file__).parent
EPOCHS, BATCH, RATE, MOMENTUM = 40, 32, 0.05, 0.9
HELD_OUT = 360
SAMPLE_DIGITS = (0, 3, 7)


@dataclass
class Conv:
    """A convolution that can learn. With a window as large as its input, it is a dense layer."""

    window: Window
    filter: np.ndarray  # [output channel, height, width, input channel]
    bias: np.ndarray

    @staticmethod
    def random(rng: np.random.Generator, window: Window, inputs: int, outputs: int) -> "Conv":
        spread = np.sqrt(2 / (np.prod(window.size) * inputs))
        return Conv(
            window, rng.normal(0, spread, (outputs, *window.size, inputs)), np.zeros(outputs)
        )

    def forward(self, x: np.ndarray) -> np.ndarray:
        return np.tensordot(self.window.patches(x), self.filter, ((4, 5, 3), (1, 2, 3))) + self.bias

    def backward(self, x: np.ndarray, slope: np.ndarray) -> list[np.ndarray]:
        """From the loss's gradient at the output, those at the input, the filter and the bias."""
        at_filter = np.tensordot(slope, self.window.patches(x), ((0, 1, 2), (0, 1, 2)))
        at_patches = np.tensordot(slope, self.filter, 1)
        # Patches of a one-hot image for each pixel say where that pixel was used.
        height, width = x.shape[1:3]
        uses = self.window.patches(np.eye(height * width).reshape(-1, height, width, 1))[
            ..., 0, :, :
        ]
        at_input = np.tensordot(at_patches, uses, ((1, 2, 3, 4), (1, 2, 3, 4))).transpose(0, 2, 1)
        return [at_input.reshape(x.shape), at_filter.transpose(0, 2, 3, 1), slope.sum((0, 1, 2))]


def gradients(layers: list[Conv], images: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Of the cross-entropy, at each layer's filter and bias."""
    inputs = [images]
    for layer in layers[:-1]:
        inputs.append(layer.forward(inputs[-1]).clip(0))
    logits = layers[-1].forward(inputs[-1])
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    wanted = np.eye(10)[labels].reshape(logits.shape)
    slope = (powers / powers.sum(-1, keepdims=True) - wanted) / len(images)
    found: list[np.ndarray] = []
    for layer, x in zip(layers[::-1], inputs[::-1], strict=True):
        slope, *at_weights = layer.backward(x, slope)
        slope *= x > 0
        found = at_weights + found
    return found


def train(rng: np.random.Generator, images: np.ndarray, labels: np.ndarray) -> list[Conv]:
    layers = [
        Conv.random(rng, Window((3, 3)), 1, 8),
        Conv.random(rng, Window((3, 3), stride=(2, 2)), 8, 16),
        Conv.random(rng, Window((4, 4), padding="VALID"), 16, 10),
    ]
    weights = [array for layer in layers for array in (layer.filter, layer.bias)]
    speeds = [np.zeros_like(array) for array in weights]
    for epoch in range(EPOCHS):
        for batch in np.array_split(rng.permutation(len(images)), len(images) // BATCH):
            slopes = gradients(layers, images[batch], labels[batch])
            for array, speed, slope in zip(weights, speeds, slopes, strict=True):
                speed[...] = MOMENTUM * speed + slope
                array -= RATE * (1 - epoch / EPOCHS) * speed
    return layers


def quantise(layers: list[Conv], images: np.ndarray) -> bytes:
    net = Network("int8_per_channel")
    x = net.input(images, "image")
    *hidden, last = layers
    for layer in hidden:
        x = net.conv(x, Weights(layer.filter, layer.bias), layer.window, "RELU")
    logits = net.dense(net.reshape(x, [1, -1]), Weights(last.filter.reshape(10, -1), last.bias))
    scores = net.softmax(logits)
    scores.tensor.table.name = "scores"
    return net.build([scores])


def main() -> None:
    rng = np.random.default_rng(0)
    data = load_digits()
    order = rng.permutation(len(data.images))
    images, labels = data.images[order, :, :, np.newaxis] / 16, data.target[order]
    layers = train(rng, images[HELD_OUT:], labels[HELD_OUT:])
    model = quantise(layers, images[HELD_OUT:, np.newaxis])
    (HERE / "digits.tflite").write_bytes(model)

    # Pixels run from 0 to 1, so the model's input has scale 1/255 and zero point -128.
    tests = np.rint(images[:HELD_OUT, np.newaxis] * 255 - 128).astype(np.int8)
    for digit in SAMPLE_DIGITS:
        np.save(HERE / f"digit-{digit}.npy", tests[labels[:HELD_OUT] == digit][0])
    [scores] = cases.Case("digits", model, [tests]).expected
    right = (scores.argmax(-1).ravel() == labels[:HELD_OUT]).sum()
    print(f"{len(model)} bytes; {right} of {HELD_OUT} held-out digits are right under TFLM")


if __name__ == "__main__":
    main()
