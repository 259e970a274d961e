"""Gets expected outputs from a reference engine, and writes cases in the corpus's layout.

A script that the tests call ends in `cases.main(its_cases())`, and takes the folder to fill.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

Arrays = Sequence[np.ndarray]
"""One array per port, in the model's order."""

Engine = Callable[[Arrays], Arrays]
"""Runs one inference. State carries over to the next."""

TFLM_ARENA_BYTES = 32 << 20


def tflm(model: bytes) -> Engine:
    """TensorFlow Lite Micro's reference kernels, which define integer results."""
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(model, arena_size=TFLM_ARENA_BYTES)
    outputs = len(runtime.convert_bytearray_to_object(model).subgraphs[0].outputs)

    def run(inputs: Arrays) -> Arrays:
        for index, array in enumerate(inputs):
            interpreter.set_input(array, index)
        interpreter.invoke()
        return [interpreter.get_output(index).copy() for index in range(outputs)]

    return run


def litert_reference(model: bytes) -> Engine:
    """LiteRT's reference kernels, for what TFLM cannot run."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()

    def run(inputs: Arrays) -> Arrays:
        for port, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]

    return run


def onnxruntime(model: bytes) -> Engine:
    """ONNX Runtime, for ONNX models, running each node as it is written."""
    from onnxruntime import GraphOptimizationLevel, InferenceSession, SessionOptions

    options = SessionOptions()
    options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))


ENGINES = {"tflm": tflm, "litert-reference": litert_reference, "onnxruntime": onnxruntime}


@dataclass(frozen=True)
class Case:
    """A model and its inputs, each with an extra first axis that counts inferences."""

    name: str
    model: bytes
    inputs: Arrays
    oracle: str = "tflm"
    tolerance: float = 0
    shapes: Sequence[str] = ()

    @cached_property
    def expected(self) -> Arrays:
        run = ENGINES[self.oracle](self.model)
        steps = range(len(self.inputs[0]))
        results = [run([array[step, ...] for array in self.inputs]) for step in steps]
        return [np.stack(port) for port in zip(*results, strict=True)]


def write(folder: Path, cases: Iterable[Case]) -> None:
    rows = []
    for case in cases:
        home = folder / case.name
        home.mkdir(parents=True, exist_ok=True)
        model = "model.onnx" if case.oracle == "onnxruntime" else "model.tflite"
        (home / model).write_bytes(case.model)
        np.savez(home / "inputs.npz", *case.inputs)
        np.savez(home / "expected.npz", *case.expected)
        rows.append(f"{case.name}\t{case.oracle}\t{case.tolerance}\t{' '.join(case.shapes)}")
    write_manifest(folder, rows)


def write_manifest(folder: Path, rows: Sequence[str]) -> None:
    header = "name\toracle\ttolerance\tshapes"
    (folder / "MANIFEST.tsv").write_text("\n".join([header, *rows]) + "\n")


def main(cases: Iterable[Case]) -> None:
    write(Path(sys.argv[1]), cases)
