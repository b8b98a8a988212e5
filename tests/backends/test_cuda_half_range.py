"""Tensor cores take float16 copies of float32 tensors. A copy that leaves float16's range makes the run repeat too."""

import re

import cuda
import numpy as np
import oracle
import pytest
from support import miai, node, write_inputs, write_manifest

pytestmark = pytest.mark.cuda
X, W, K, V = np.random.default_rng(3).normal(size=(4, 1, 32, 32)).astype(np.float32)


def blamed(folder, inputs, one_node, expected, **rest):
    """Checks each row of the result, and gives the tensors that made the run repeat."""
    model = write_manifest(folder, inputs, [one_node], ["y"], **rest)
    places = ["--input-dir", write_inputs(folder / "in", inputs), "--output-dir", folder / "out"]
    log = miai("run", model, *places, *cuda.OPTIONS, "--precision", "half", "--verbose").stderr
    assert np.all(np.abs(np.load(folder / "out/y.npy") - expected) <= 4e-3 * np.abs(expected).max(-1, keepdims=True))
    assert "100.0% of the arithmetic has 16-bit operands" in log
    return re.findall(r"repeating the run with more in float32, since '(.*)'", log)


@pytest.mark.parametrize(("size", "tensors"), [(1, []), (1e6, ["x"]), (1e-9, ["x"])])
def test_one_row_of_a_matmul(tmp_path, size, tensors):
    x = X.copy()
    x[0, 29] *= size
    constants = {"w": {"dtype": "f32", "shape": [32, 32], "values": W.ravel().tolist()}}
    assert blamed(tmp_path, {"x": x}, node("MatMul", "xw", "y"), x @ W, constants=constants) == tensors


@pytest.mark.parametrize("large", [1e4, 1e3])
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_tiny_channel_that_meets_a_large_computed_one(tmp_path, large, side):
    """Each row of both operands is in range."""
    x, w = X[0] * np.float32(1e-3), W[0] * np.float32(0.1)
    x[:, 0], w[0] = 1e-3 / large, large
    inputs = {"x": x, "w": w} if side == "left" else {"x": w.T.copy(), "w": x.T.copy()}
    assert blamed(tmp_path, inputs, node("MatMul", "xw", "y"), inputs["x"].astype(float) @ inputs["w"])


def test_the_values_of_attention(tmp_path):
    inputs = {"q": X, "k": K, "v": V * np.float32(1e6)}
    attrs = {"q_num_heads": 1, "kv_num_heads": 1}
    expected = oracle.evaluate("Attention", [oracle.tensor("f32", each) for each in inputs.values()], attrs).values
    assert blamed(tmp_path, inputs, node("Attention", "qkv", "y", **attrs), expected) == ["v"]
