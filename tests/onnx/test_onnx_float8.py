"""The floats of 8 and 4 bits, against ml_dtypes and ONNX Runtime."""

import numpy as np
import pytest
from onnx_models import agree, helper, make_model, onnx, run_onnxruntime, save
from support import run_model

op, TYPES = helper.make_node, onnx.TensorProto
EIGHT_BITS = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"]
BACKENDS = ["cpu", pytest.param("opencl,cpu", marks=pytest.mark.pocl)]


def every_code(name):
    kind = helper.tensor_dtype_to_np_dtype(getattr(TYPES, name))
    return np.arange(16 if name == "FLOAT4E2M1" else 256, dtype=np.uint8).view(kind)


def values_and_ties(name):
    """Each value, each point half way between two, and the neighbours of all those."""
    exact = every_code(name).astype(np.float32)
    exact = np.unique(exact[np.isfinite(exact)])
    exact = np.append(exact, 1.25 * exact[-1]) if name != "FLOAT8E8M0" else exact[1:-1]
    points = np.concatenate([exact, exact[1:] / 2 + exact[:-1] / 2])
    return np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf)])


def round_trip(x, name, opset=24, **attrs):
    nodes = [op("Cast", ["x"], ["n"], to=getattr(TYPES, name), **attrs), op("Cast", ["n"], ["y"], to=TYPES.FLOAT)]
    return make_model(nodes, {"x": x}, ["y"], opset)


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


def run(folder, model, inputs, backend="cpu"):
    return run_model(folder, save(folder, model), inputs, "--backend", backend)["y"]


@pytest.mark.parametrize("name", [*EIGHT_BITS, "FLOAT4E2M1", "FLOAT8E8M0"])
def test_every_code_is_read(tmp_path, name):
    codes = every_code(name)
    model = make_model([op("Cast", ["c"], ["y"], to=TYPES.FLOAT)], {}, ["y"], 24, {"c": codes})
    assert_same(run(tmp_path, model, {}), codes.astype(np.float32))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("name", [*EIGHT_BITS, "FLOAT4E2M1"])
def test_cast_rounds_to_even(tmp_path, name, saturate, backend):
    x = np.concatenate([values_and_ties(name), np.float32([np.inf, -np.inf, 1e30, -0.0])])
    x = x[(x == 0) | (abs(x) > 1e-37)]
    largest = np.nanmax(np.where(np.isinf(values := every_code(name).astype(np.float32)), 0, values))
    expected = (x.clip(-largest, largest) if saturate else x).astype(every_code(name).dtype).astype(np.float32)
    assert_same(run(tmp_path, round_trip(x, name, saturate=saturate), {"x": x}, backend), expected)


@pytest.mark.parametrize("opset", [19, 24])
@pytest.mark.parametrize("name", EIGHT_BITS)
def test_what_is_not_finite(tmp_path, name, opset):
    x = np.float32([np.inf, -np.inf, np.nan])
    model = round_trip(x, name, opset)
    assert_same(run(tmp_path, model, {"x": x}), run_onnxruntime(model, {"x": x})["y"])


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_cast_to_powers_of_two(tmp_path, mode):
    x = values_and_ties("FLOAT8E8M0")
    fraction, exponent = np.frexp(x)
    rises = {"up": fraction > 0.5, "down": False, "nearest": fraction >= 0.75}[mode]
    expected = np.ldexp(np.float32(0.5), exponent + rises)
    assert_same(run(tmp_path, round_trip(x, "FLOAT8E8M0", round_mode=mode), {"x": x}), expected)


@pytest.mark.parametrize(("saturate", "expected"), [(1, [2**-127, 2**-127, 2**127, np.nan]), (0, [np.nan] * 4)])
def test_powers_of_two_out_of_range(tmp_path, saturate, expected):
    x = np.float32([0, 1e-44, np.inf, np.nan])
    assert_same(run(tmp_path, round_trip(x, "FLOAT8E8M0", saturate=saturate), {"x": x}), np.float32(expected))


@pytest.mark.parametrize("name", EIGHT_BITS)
def test_a_quantised_layer(tmp_path, name):
    rng = np.random.default_rng(0)
    x, kind = rng.standard_normal((4, 8), np.float32), every_code(name).dtype
    constants = {"scale": np.float32(0.003), "zero": np.zeros((), kind), "scales": rng.random(3, np.float32)}
    constants["weights"] = rng.standard_normal((8, 3)).astype(kind)
    nodes = [
        op("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        op("DequantizeLinear", ["q", "scale", "zero"], ["a"]),
        op("DequantizeLinear", ["weights", "scales"], ["b"], axis=1),
        op("MatMul", ["a", "b"], ["y"]),
    ]
    agree(tmp_path, make_model(nodes, {"x": x}, ["y"], 21, constants), {"x": x})
