"""Writes small ONNX models, with seeded weights and inputs."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import cases

INFERENCES = 2


class Net:
    """A graph being built. An operand is a tensor's name, None, or a constant's value."""

    def __init__(self, name: str, opset: int = 17, dtype: Any = np.float32):
        self.name, self.opset, self.dtype = name, opset, np.dtype(dtype)
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.ports: list[onnx.ValueInfoProto] = []
        self.functions: list[onnx.FunctionProto] = []
        self.samples: list[np.ndarray] = []

    def input(
        self, *shape: int, name: str = "", declared: Sequence[int | str] | None = None
    ) -> str:
        return self.given(
            self.rng.normal(size=(INFERENCES, *shape)).astype(self.dtype), name, declared
        )

    def given(
        self, samples: np.ndarray, name: str = "", declared: Sequence[int | str] | None = None
    ) -> str:
        """An input with these values, whose first axis counts inferences."""
        name, element = (
            name or f"{self.name}_in{len(self.ports)}",
            helper.np_dtype_to_tensor_dtype(samples.dtype),
        )
        self.ports.append(
            helper.make_tensor_value_info(name, element, declared or samples.shape[1:])
        )
        self.samples.append(samples)
        return name

    def weights(self, *shape: int) -> np.ndarray:
        return self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def operand(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        array, name = np.asarray(value), f"{self.name}_c{len(self.constants)}"
        array = array.astype(self.dtype) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def many(self, count: int, operator: str, *operands: Any, **attributes: Any) -> list[str]:
        outputs = [f"{self.name}_t{len(self.nodes)}_{index}" for index in range(count)]
        domain, _, operator = operator.rpartition(".")
        inputs = [self.operand(it) for it in operands]
        self.nodes.append(helper.make_node(operator, inputs, outputs, domain=domain, **attributes))
        return outputs

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        return self.many(1, operator, *operands, **attributes)[0]

    def conv(self, x: str, channels: int, outputs: int, taps: int = 3, **attributes: Any) -> str:
        weights = self.weights(outputs, channels // attributes.get("group", 1), taps, taps)
        return self("Conv", x, weights, self.weights(outputs), pads=[taps // 2] * 4, **attributes)

    def batch_norm(self, x: str, channels: int) -> str:
        scale, bias, mean = self.rng.normal(size=(3, channels))
        return self("BatchNormalization", x, scale, bias, mean, self.rng.uniform(0.5, 2, channels))

    def graph(self, outputs: Sequence[str]) -> onnx.GraphProto:
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(self.nodes, self.name, self.ports, ports, self.constants)

    def model(self, *outputs: str) -> onnx.ModelProto:
        domains = {*(it.domain for it in self.nodes), *(it.domain for it in self.functions)} - {""}
        opsets = [helper.make_opsetid(it, 1 if it else self.opset) for it in ["", *sorted(domains)]]
        model = helper.make_model(
            self.graph(outputs), opset_imports=opsets, functions=self.functions
        )
        if self.dtype == np.float16:
            for port in model.graph.output:
                port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
        return model

    def case(
        self, *outputs: str, tolerance: float = 1e-5, shapes: Sequence[str] = ()
    ) -> cases.Case:
        model = self.model(*outputs).SerializeToString()
        return cases.Case(self.name, model, self.samples, "onnxruntime", tolerance, shapes)
