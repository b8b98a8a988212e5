"""Folding and simplification: what is left in the plan, and that the values stay those of NumPy."""

import numpy as np
import pytest
from bad_input import refused
from support import miai_json, node, run_model, write_manifest

RANDOM = np.random.default_rng(5)
X = RANDOM.normal(size=(2, 3, 4, 5)).astype(np.float32)
W = RANDOM.normal(size=(4, 3, 1, 1)).astype(np.float32)
M = RANDOM.normal(size=(5, 4)).astype(np.float32)
GAIN, BIAS, MEAN = RANDOM.normal(size=(3, 4)).astype(np.float32)
VARIANCE = np.float32([0.5, 1, 2, 3])
CONSTANTS = {
    name: {"dtype": "f32", "shape": list(value.shape), "values": value.ravel().tolist()}
    for name, value in {
        "w": W,
        "m": M,
        "gain": GAIN,
        "bias": BIAS,
        "mean": MEAN,
        "variance": VARIANCE,
        "per_channel": GAIN.reshape(4, 1, 1),
        "per_row": GAIN.reshape(4, 1),
    }.items()
}
CONVOLVED = np.einsum("nihw,oi->nohw", X, W[:, :, 0, 0])
CONV = node("Conv", ["x", "w"], "c")
NORM = node("BatchNormalization", ["c", "gain", "bias", "mean", "variance"], "n", epsilon=0.25)


def channels(vector):
    return vector.reshape(4, 1, 1)


NORMED = (CONVOLVED - channels(MEAN)) / np.sqrt(channels(VARIANCE) + 0.25) * channels(GAIN) + channels(BIAS)

CASES = {
    "norm into conv": ([CONV, NORM], NORMED, {"Conv": 1}),
    "norm of a shared conv": (
        [CONV, NORM, node("Sub", ["n", "c"], "y")],
        NORMED - CONVOLVED,
        {"Conv": 1, "Mul": 1, "Add": 1, "Sub": 1},
    ),
    "scale and shift into conv": (
        [
            node("Conv", ["x", "w", "bias"], "c"),
            node("Mul", ["per_channel", "c"], "s"),
            node("Add", ["s", "per_channel"], "y"),
        ],
        (CONVOLVED + channels(BIAS) + 1) * channels(GAIN),
        {"Conv": 1},
    ),
    "a scale along another axis": (
        [CONV, node("Mul", ["c", "per_row"], "y")],
        CONVOLVED * GAIN.reshape(4, 1),
        {"Conv": 1, "Mul": 1},
    ),
    "scale into matmul": (
        [node("MatMul", ["x", "m"], "p"), node("Mul", ["p", "gain"], "s"), node("Add", ["s", "bias"], "y")],
        X @ M * GAIN + BIAS,
        {"MatMul": 1, "Add": 1},
    ),
    "constants": (
        [node("Exp", ["m"], "e"), node("Neg", ["e"], "n"), node("MatMul", ["x", "n"], "y")],
        X @ -np.exp(M),
        {"MatMul": 1},
    ),
    "transposes that cancel": (
        [node("Transpose", ["x"], "t", perm=[0, 2, 3, 1]), node("Transpose", ["t"], "y", perm=[0, 3, 1, 2])],
        X,
        {},
    ),
    "transposes that merge": (
        [node("Transpose", ["x"], "t", perm=[0, 2, 3, 1]), node("Transpose", ["t"], "y", perm=[1, 0, 2, 3])],
        X.transpose(0, 2, 3, 1).transpose(1, 0, 2, 3),
        {"Transpose": 1},
    ),
    "reshapes that cancel": (
        [node("Shape", ["x"], "s"), node("Reshape", ["x"], "flat", shape=[-1]), node("Reshape", ["flat", "s"], "y")],
        X,
        {},
    ),
    "a reversing slice": (
        [node("Slice", ["x"], "y", starts=[-1], ends=[-99], axes=[3], steps=[-1])],
        X[..., ::-1],
        {"Slice": 1},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_plan_and_values(tmp_path, name):
    nodes, expected, ops = CASES[name]
    (output,) = nodes[-1]["outputs"]
    model = write_manifest(tmp_path, {"x": X}, nodes, [output], constants=CONSTANTS)
    assert miai_json("info", model, "--backend", "reference")["plan"]["placement"][0]["ops"] == ops
    actual = run_model(tmp_path, model, {"x": X}, "--backend", "reference")[output]
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def test_sizes_stay_symbolic_through_shape_arithmetic(tmp_path):
    nodes = [
        node("Reshape", ["x"], "tokens", shape=[0, 0, -1]),
        node("Concat", ["tokens", "tokens"], "doubled", axis=2),
        node("Shape", ["x"], "sizes"),
        node("Reshape", ["tokens", "sizes"], "back"),
        node("MaxPool", ["x"], "halved", kernel_shape=[2, 2], strides=[2, 2]),
    ]
    model = write_manifest(tmp_path, {}, nodes, ["doubled", "back", "halved"])
    model.write_text(
        model.read_text().replace(
            '"inputs": []', '"inputs": [{"name": "x", "dtype": "f32", "shape": ["n", 3, "h", "w"]}]'
        )
    )
    report = miai_json("info", model, "--dim", "h=4", "--dim", "w=6")
    declared = [["n", 3, "2*h*w"], ["n", 3, "h", "w"], ["n", 3, "?", "?"]]
    assert [output["shape"] for output in report["model"]["outputs"]] == declared
    assert [output["shape"] for output in report["plan"]["outputs"]] == [[1, 3, 48], [1, 3, 4, 6], [1, 3, 2, 3]]


def test_a_norm_still_checks_a_symbolic_channel_count(tmp_path):
    model = write_manifest(tmp_path, {"c": CONVOLVED}, [NORM], ["n"], constants=CONSTANTS)
    model.write_text(model.read_text().replace("[2, 4, 4, 5]", '[2, "channels", 4, 5]'))
    np.testing.assert_allclose(run_model(tmp_path, model, {"c": CONVOLVED})["n"], NORMED, rtol=1e-5, atol=1e-5)
    refused("check", model, "--dim", "channels=1", saying=["node 'n'", "1 and 4"])
