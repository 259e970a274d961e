"""`Interpreter` beside LiteRT's own, on models that the oracle scripts build."""

import unittest

import numpy as np
import pellet
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from network import Network, Weights, Window
from running_sum import running_sum

RNG = np.random.default_rng(0)


def both(kind: str) -> tuple:
    net = Network(kind)
    a, b = (net.input(RNG.normal(size=(4, 1, 6, 6, 2)), name) for name in "ab")
    total = net.add(a, b)
    weights = Weights(RNG.normal(size=(3, 3, 3, 2)), RNG.normal(size=3))
    model = net.build([net.conv(total, weights, Window((3, 3))), total])
    reference = OpResolverType.BUILTIN_REF
    theirs = Interpreter(model_content=model, experimental_op_resolver_type=reference)
    return pellet.Interpreter(model_content=model), theirs


def outputs(interpreter, inputs: list[np.ndarray]) -> list[np.ndarray]:
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.resize_tensor_input(details["index"], array.shape)
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(it["index"]) for it in interpreter.get_output_details()]


class BesideLiteRt(unittest.TestCase):
    def test_details_differ_only_in_their_index(self):
        for kind in ("f32", "int8_per_channel"):
            ours, theirs = (
                [{**it, "index": 0} for it in each.get_input_details() + each.get_output_details()]
                for each in both(kind)
            )
            self.assertEqual(repr(ours), repr(theirs))

    def test_outputs_agree_before_and_after_resizing(self):
        ours, theirs = both("f32")
        for shape in [(1, 6, 6, 2), (1, 9, 4, 2)]:
            inputs = [RNG.normal(size=shape).astype(np.float32) for _ in "ab"]
            for got, right in zip(outputs(ours, inputs), outputs(theirs, inputs), strict=True):
                np.testing.assert_allclose(got, right, atol=1e-4, strict=True)

    def test_state_carries_over_until_it_is_reset(self):
        model, one = running_sum().model, [np.ones(1, np.float32)]
        ours, theirs = pellet.Interpreter(model_content=model), Interpreter(model_content=model)
        for total in (1, 2, 3):
            self.assertEqual((outputs(ours, one), outputs(theirs, one)), ([total], [total]))
        ours.reset_all_variables()
        self.assertEqual(outputs(ours, one), [1])


if __name__ == "__main__":
    unittest.main()
