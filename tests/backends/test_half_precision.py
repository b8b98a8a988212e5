"""Which tensors the GPU backends store as float16, and that the others stay right."""

import re

import numpy as np
import opencl
import pytest
from support import miai, miai_json, node, write_inputs, write_manifest

pytestmark = pytest.mark.pocl
HALF = (*opencl.OPTIONS, "--precision", "half")
X, U, V = np.random.default_rng(4).normal(size=(3, 16, 16)).astype(np.float32)
TWO_PRODUCTS = [node("MatMul", "xu", "a"), node("Relu", "a", "b"), node("Mul", "bs", "c"), node("MatMul", "cv", "y")]


def model_of(folder, x, nodes, **arrays):
    constants = {
        name: {"dtype": "f32", "shape": list(np.shape(array)), "values": np.ravel(array).tolist()}
        for name, array in arrays.items()
    }
    metadata = {"miai": {"finite_outputs": ["y"]}}
    model = write_manifest(folder, {"x": x}, nodes, ["y"], constants=constants, metadata=metadata)
    return model, "--input-dir", write_inputs(folder / "in", {"x": x}), *HALF


def halved_counts(folder, model, expected):
    """Holds each column of the result to its own scale, and returns how many inputs and weights were halved."""
    log = miai("run", *model, "--output-dir", folder / "out", "--verbose").stderr
    assert np.all(np.abs(np.load(folder / "out/y.npy") - expected) <= 4e-3 * np.abs(expected).max(axis=0))
    return tuple(map(int, re.search(r"(\d+) have float16 inputs and (\d+) float16 weights", log).groups()))


@pytest.mark.parametrize(("factor", "inputs"), [(0.5, 1), (1e6, 0), (1e-6, 0)])
def test_a_tensor_out_of_range_stays_float32(tmp_path, factor, inputs):
    model = model_of(tmp_path, X, TWO_PRODUCTS, u=U, s=factor, v=V)
    assert halved_counts(tmp_path, model, np.maximum(X @ U, 0) * factor @ V) == (inputs, 2)


def test_weights_of_any_size_keep_their_digits(tmp_path):
    weights = V * np.logspace(-20, 20, 16)
    model = model_of(tmp_path, X, TWO_PRODUCTS, u=U, s=0.5, v=weights)
    assert halved_counts(tmp_path, model, np.maximum(X @ U, 0) * 0.5 @ weights) == (1, 2)


def test_one_small_channel_that_matters(tmp_path):
    factors = np.r_[1e-7, np.ones(15)]
    model = model_of(tmp_path, X, TWO_PRODUCTS, u=U, s=factors, v=V / factors[:, None])
    assert halved_counts(tmp_path, model, np.maximum(X @ U, 0) @ V) == (0, 1)


def test_a_residual_stream_stays_float32(tmp_path):
    nodes = [node("MatMul", "xu", "a"), node("MatMul", "av", "b"), node("Add", "ab", "y")]
    assert halved_counts(tmp_path, model_of(tmp_path, X, nodes, u=U, v=V), X @ U + X @ U @ V) == (0, 2)


def test_a_log_spectrum_keeps_its_quiet_bands(tmp_path):
    tones = np.cos(2 * np.pi * np.outer(np.arange(64), np.arange(1, 17)) / 64)
    frames = np.stack([tones @ np.r_[1, np.full(15, quiet)] for quiet in (1e-3, 1e-4)]).astype(np.float32)
    nodes = [node("MatMul", "xu", "a"), node("Mul", "aa", "b"), node("Log", "b", "c"), node("MatMul", "cv", "y")]
    model = model_of(tmp_path, frames, nodes, u=tones, v=np.eye(16))
    assert halved_counts(tmp_path, model, np.log((frames @ tones) ** 2))[1] == 1


def test_check_traces_an_overflow_from_huge_inputs(tmp_path):
    model = model_of(tmp_path, X * np.float32(1e6), TWO_PRODUCTS, u=U, s=0.5, v=V)
    assert "precision full" in miai("run", *model, status=3).stderr
    small = tmp_path / "small"
    found = miai_json("check", *model, "--reproducer", small, status=1)["localisation"]
    assert found["verdict"] == "overflow"
    assert found["overflow"] == {"node": "c", "tensor": "c", "largest": pytest.approx((X @ U).max() * 0.5e6, rel=1e-4)}
    miai("check", small / "reproducer.json", "--input-dir", small, *HALF, status=1)


@pytest.mark.parametrize("names", ["c", "no,a,such"], ids=["stored", "fused-away"])
def test_a_tensor_that_overflows_can_be_kept_in_float32(tmp_path, names):
    x = X * np.float32(1e6)
    model = model_of(tmp_path, x, TWO_PRODUCTS, u=U, s=0.5, v=V)
    kept = (*model, "--set", f"opencl.keep_f32={names}")
    assert halved_counts(tmp_path, kept, np.maximum(x @ U, 0) * 0.5 @ V) == (0, 2)
    miai("run", *model, "--set", "opencl.keep_f32=cc,ac,ca", status=3)
