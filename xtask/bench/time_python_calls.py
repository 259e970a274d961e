"""Times Python's calls into Pellet and LiteRT: time_python_calls.py FOLDER_OF_THE_PACKAGE."""

import importlib
import sys
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from network import Network

ROUNDS, CALLS = 15, 10_000
VALUES = np.ones((1, 4), np.float32)


def calls(interpreter: Any) -> dict[str, Callable[[], object]]:
    interpreter.allocate_tensors()
    first = interpreter.get_input_details()[0]["index"]
    last = interpreter.get_output_details()[0]["index"]

    def all_three() -> object:
        interpreter.set_tensor(first, VALUES)
        interpreter.invoke()
        return interpreter.get_tensor(last)

    np.testing.assert_array_equal(all_three(), 2 * VALUES)
    return {"`invoke`": interpreter.invoke, "`set_tensor`, `invoke`, `get_tensor`": all_three}


def best_microseconds(functions: list[Callable[[], object]]) -> list[float]:
    rounds = [[timeit.timeit(it, number=CALLS) for it in functions] for _ in range(ROUNDS)]
    return [min(times) / CALLS * 1e6 for times in zip(*rounds, strict=True)]


def main() -> None:
    sys.path.insert(0, sys.argv[1])
    pellet = importlib.import_module("pellet")
    net = Network("f32")
    x = net.input(VALUES[None])
    content = net.build([net.add(x, x)])
    ours, theirs = (calls(it(model_content=content)) for it in (pellet.Interpreter, Interpreter))
    model = pellet.Model(content)

    print(f"The best of {ROUNDS} alternating rounds of {CALLS} calls.\n")
    print("| Call, us | Pellet | LiteRT |\n|---|--:|--:|")
    for name in ours:
        our_time, their_time = best_microseconds([ours[name], theirs[name]])
        print(f"| {name} | {our_time:.2f} | {their_time:.2f} |")
    print(f"| `Model.run` | {best_microseconds([lambda: model.run(VALUES)])[0]:.2f} | |")


if __name__ == "__main__":
    main()
