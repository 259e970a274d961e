"""Runs OpenVINO IR on OpenVINO's CPU device, and says how far it is from a case's expected outputs.

Takes pairs of arguments, `MODEL.xml CASE_FOLDER`, and prints a line for each: the largest error of
any integer output, in steps; their mean error; and the largest error of any float output, as a
fraction of the larger of 1 and its largest expected magnitude. A model that does not run gets
`error` and why.
"""

import re
import sys
from pathlib import Path

import numpy as np

# Importing OpenVINO's converter would start its telemetry, and nothing here needs either.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
import openvino as ov  # noqa: E402

SETTINGS = {
    "INFERENCE_PRECISION_HINT": "f32",
    "INFERENCE_NUM_THREADS": 1,
    # The CPU's own int8 kernels saturate on processors without VNNI, and an NPU's do not.
    "LP_TRANSFORMS_MODE": False,
}


def arrays(path: Path) -> list[np.ndarray]:
    with np.load(path) as archive:
        return [archive[name] for name in archive.files]


def check_order(model: ov.Model, xml: Path) -> None:
    """Keeping weights apart relies on the file listing constants as OpenVINO sorts them."""
    listed = re.findall(r'name="([^"]*)" type="Const"', xml.read_text())
    ops = model.get_ordered_ops()
    if listed != [op.get_friendly_name() for op in ops if op.get_type_name() == "Constant"]:
        raise ValueError("constants are not in OpenVINO's order")


def first_state(index: int, port: ov.Output, xml: Path) -> np.ndarray:
    """A variable's first value, which the file's `rt_info` spells in hexadecimal."""
    found = re.search(rf'<initial_state_{index} value="(\w*)"', xml.read_text())
    dtype = port.get_element_type().to_dtype()
    if not found:
        return np.zeros(port.get_shape(), dtype)
    return np.frombuffer(bytes.fromhex(found[1]), dtype).reshape(port.get_shape())


def run(core: ov.Core, xml: Path, inputs: list[np.ndarray], outputs: int) -> list[np.ndarray]:
    model = core.read_model(xml)
    check_order(model, xml)
    state = [first_state(*each, xml) for each in enumerate(model.inputs[len(inputs) :])]
    request = core.compile_model(model, "CPU", SETTINGS).create_infer_request()
    results = []
    for case in range(len(inputs[0])):
        request.infer([np.array(port[case]) for port in inputs] + state)
        made = [tensor.data.copy() for tensor in request.output_tensors]
        results.append(made[:outputs])
        state = made[outputs:]
    return [np.stack(port) for port in zip(*results, strict=True)]


def errors(got: list[np.ndarray], expected: list[np.ndarray]) -> tuple[float, float, float]:
    steps, mean, fraction = 0.0, 0.0, 0.0
    for ours, theirs in zip(got, expected, strict=True):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            raise ValueError(f"{ours.dtype}{ours.shape} should be {theirs.dtype}{theirs.shape}")
        a, b = ours.astype(np.float64), theirs.astype(np.float64)
        with np.errstate(invalid="ignore"):
            apart = np.where((a == b) | np.isnan(a) & np.isnan(b), 0, np.abs(a - b))
        apart = np.nan_to_num(apart, nan=np.inf)
        if theirs.dtype.kind == "f":
            fraction = max(fraction, apart.max() / np.abs(b[np.isfinite(b)]).max(initial=1))
        else:
            steps, mean = max(steps, apart.max()), max(mean, apart.mean())
    return steps, mean, fraction


def main() -> None:
    core = ov.Core()
    paths = [Path(argument) for argument in sys.argv[1:]]
    for xml, case in zip(paths[::2], paths[1::2], strict=True):
        expected = arrays(case / "expected.npz")
        try:
            got = run(core, xml, arrays(case / "inputs.npz"), len(expected))
            print(*errors(got, expected), flush=True)
        except (RuntimeError, ValueError) as error:
            print("error", " ".join(str(error).split()), flush=True)


if __name__ == "__main__":
    main()
