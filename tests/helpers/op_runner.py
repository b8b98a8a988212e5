"""Runs many single nodes in one manifest, and compares their results with the oracle's."""

import json
from pathlib import Path

import numpy as np
import oracle
from oracle import FLOATS
from support import DTYPES, node, run_model, write_manifest

# Every backend must round these as the oracle does. Only the first group fixes the sign of a zero result.
SIGN_EXACT = {"Abs", "Neg", "Floor", "Round", "Sqrt", "Add", "Sub", "Mul", "Div", "Mod", "Where", "Cast"}
SIGN_EXACT |= {"Identity", "Reshape", "Transpose", "Expand", "Slice", "Concat", "Gather"}
EXACT = SIGN_EXACT | {"Relu", "Min", "Max", "ReduceMin", "ReduceMax", "MaxPool", "Range"}

# Relative and absolute error allowed, on top of one step of the result's type. Inputs that are summed are of size 1.
F64_TOLERANCE = (0, 1e-12)
F32_TOLERANCE = (1e-5, 5e-6)
F64_RESULT_TOLERANCE = (1e-13, 1e-11)  # on any backend. The oracle has no more digits than the result


def as_array(x):
    """NumPy has no bf16, so that travels as f32."""
    return x.values.astype(DTYPES.get(x.dtype, np.float32))


def write_safetensors(path, arrays):
    header, data = {}, bytearray()
    for name, array in arrays.items():
        dtype = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + data)


def as_json(value):
    """A manifest takes large integers as strings."""
    if isinstance(value, list):
        return [as_json(item) for item in value]
    return str(value) if isinstance(value, int) and abs(value) >= 2**53 else value


def run_cases(folder, op, cases, *options, constants=False):
    """The result of each case. With `constants`, the model has no inputs, so that folding computes it."""
    arrays, nodes = {}, []
    for index, case in enumerate(cases):
        names = []
        for position, x in enumerate(case.inputs):
            name = f"x{index}_{position}"
            arrays[name] = as_array(x)
            if x.dtype == "bf16":
                nodes.append(node("Cast", [name], f"{name}_bf16", to="bf16"))
            names.append(f"{name}_bf16" if x.dtype == "bf16" else name)
        nodes.append(node(op, names, f"y{index}", **{key: as_json(value) for key, value in case.attrs.items()}))
    outputs = [f"y{index}" for index in range(len(cases))]
    if constants:
        write_safetensors(Path(folder, "model.safetensors"), arrays)
    inputs, rest = ({}, {"weights": "model.safetensors"}) if constants else (arrays, {})
    results = run_model(folder, write_manifest(folder, inputs, nodes, outputs, **rest), inputs, *options)
    return [results[name] for name in outputs]


def wrong_elements(op, got, expected, tolerance):
    if expected.dtype not in FLOATS:
        return (got.view(np.uint8) if expected.dtype == "bool" else got) != as_array(expected)
    got, want = got.astype(np.float64), expected.values
    right = (got == want) & ((np.signbit(got) == np.signbit(want)) | (op not in SIGN_EXACT))
    tolerance = F64_RESULT_TOLERANCE if expected.dtype == "f64" else tolerance
    if op not in EXACT:
        with np.errstate(all="ignore"):
            allowed = oracle.spacing(want, expected.dtype) + tolerance[0] * np.abs(want) + tolerance[1]
            right |= np.isfinite(want) & (np.abs(got - want) <= allowed)
    return ~(right | (np.isnan(got) & np.isnan(want)))


def mismatch(op, case, got, expected, tolerance):
    """What is wrong with a result, or None."""
    title = f"{op}({', '.join(f'{x.dtype}{list(x.values.shape)}' for x in case.inputs)}) {case.attrs}"
    want = as_array(expected)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{title}: got {got.dtype}{got.shape}, expected {want.dtype}{want.shape}"
    wrong = np.argwhere(wrong_elements(op, got, expected, tolerance))
    if len(wrong) == 0:
        return None
    first = tuple(wrong[0].tolist())
    return f"{title}: {len(wrong)} wrong; at {first} got {got[first]}, expected {want[first]}"


def check_cases(folder, op, cases, *options, tolerance, constants=False, expected=None):
    """Holds the command to the oracle on every case, and lists all that fail."""
    expected = expected or [oracle.evaluate(op, *case) for case in cases]
    results = run_cases(folder, op, cases, *options, constants=constants)
    found = [mismatch(op, *each, tolerance) for each in zip(cases, results, expected, strict=True)]
    problems = [problem for problem in found if problem]
    assert not problems, "\n".join(problems)
