"""ONNX's own operator cases, as the `onnx` wheel ships them.

Inputs that give a shape or a mode become constants. A case with other inputs after its first is
also written as `stored_NAME`, with those as constants too, as weights are in a real model.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

import cases

FOLDER = Path(onnx.__file__).parent / "backend/test/data/node"

SHAPE_GIVING = {
    "AffineGrid": [1],
    "BlackmanWindow": [0],
    "CenterCropPad": [1],
    "Compress": [1],
    "ConstantOfShape": [0],
    "CumSum": [1],
    "DFT": [1, 2],
    "Dropout": [1, 2],
    "Expand": [1],
    "HammingWindow": [0],
    "HannWindow": [0],
    "Loop": [0, 1],
    "MaxUnpool": [2],
    "MelWeightMatrix": [0, 1, 2, 3, 4],
    "NonMaxSuppression": [2, 3, 4],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "STFT": [1, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "Squeeze": [1],
    "Tile": [1],
    "TopK": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
}

# The wheel's results for these wrap round where the operator saturates. Later releases mend them.
MISTAKEN = [f"test_qlinearmatmul_{rank}D_int8_float{bits}" for rank in (2, 3) for bits in (16, 32)]

# The types that a .npy file and a port both have.
PORT_TYPES = {
    getattr(TensorProto, it)
    for it in ["FLOAT", "FLOAT16", "INT8", "UINT8", "INT16", "INT32", "INT64", "BOOL"]
}


def shape_giving(graph: onnx.GraphProto) -> set[str]:
    """The tensors whose values, and not just their shapes, decide some shape."""
    found: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type == "If":
            found.update(*(shape_giving(branch.g) for branch in node.attribute))
        places = [1] if node.op_type.startswith("Reduce") else SHAPE_GIVING.get(node.op_type, [])
        found.update(name for place, name in enumerate(node.input) if place in places)
        if found.intersection(node.output) and node.op_type not in ("Shape", "Size", "CastLike"):
            found.update(node.input)
    return found - {""}


def padded_suppression(rows: np.ndarray, inputs: dict[str, np.ndarray]) -> np.ndarray:
    """Pellet's output has a row for every box that could be kept, with -1 in the unused ones."""
    batches, classes, boxes = inputs["scores"].shape
    count = batches * classes * min(boxes, inputs["max_output_boxes_per_class"].item())
    return np.pad(rows, ((0, count - len(rows)), (0, 0)), constant_values=-1)


def corrected(name: str, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    """ONNX Runtime's results for a case. It takes scales only as float32."""
    model = onnx.load(FOLDER / name.replace("float16", "float32") / "model.onnx")
    arrays = [it.astype(np.float32) if it.dtype.kind == "f" else it for it in inputs.values()]
    return list(cases.onnxruntime(model.SerializeToString())(arrays))


def write(home: Path, source: Path, stores_weights: bool) -> bool:
    """Writes a case, unless it would be the same as without `stores_weights`.

    One whose ports a .npy file cannot hold has no arrays, and must be refused.
    """
    model = onnx.load(source / "model.onnx")
    graph, data = model.graph, source / "test_data_set_0"
    constants = shape_giving(graph)
    computed = [port.name for port in graph.input if port.name not in constants]
    ports = [*graph.input, *graph.output]
    has_arrays = all(port.type.tensor_type.elem_type in PORT_TYPES for port in ports)
    if stores_weights:
        if len(computed) < 2 or not has_arrays:
            return False
        computed = computed[:1]
    home.mkdir()
    if has_arrays:
        names = [port.name for port in graph.input]
        given = {
            name: numpy_helper.to_array(onnx.load_tensor(data / f"input_{index}.pb"))
            for index, name in enumerate(names)
        }
        files = [data / f"output_{index}.pb" for index in range(len(graph.output))]
        expected = [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]
        if source.name in MISTAKEN:
            expected = corrected(source.name, given)
        if graph.node[0].op_type == "NonMaxSuppression":
            expected = [padded_suppression(expected[0], given)]
        stored = [name for name in names if name not in computed]
        graph.initializer.extend(numpy_helper.from_array(given[name], name) for name in stored)
        np.savez(home / "inputs.npz", *(given[name][None] for name in computed))
        np.savez(home / "expected.npz", *(array[None] for array in expected))
    onnx.save(model, home / "model.onnx")
    return True


def main(folder: Path) -> None:
    rows = []
    for source in sorted(FOLDER.iterdir()):
        for name in (source.name, f"stored_{source.name}"):
            if write(folder / name, source, stores_weights=name != source.name):
                rows.append(f"{name}\tonnx\t0\t")
    cases.write_manifest(folder, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
