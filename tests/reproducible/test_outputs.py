"""Reproducible outputs have one zero and one NaN, whichever way they come."""

import bitwise
import numpy as np
import pytest
from support import node, run_model, write_manifest

QUIET_NAN = {np.float16: 0x7E00, np.float32: 0x7FC00000, np.float64: 0x7FF8000000000000}


def odd_values(dtype):
    """Values and their canonical bits. 150 of them fill two blocks of the rewriting loop, and leave a tail."""
    bits = np.dtype(f"u{np.dtype(dtype).itemsize}")
    sign, nan, infinity = 1 << (8 * bits.itemsize - 1), QUIET_NAN[dtype], int(dtype(np.inf).view(bits))
    kept = [0, 1, sign | 1, infinity, sign | infinity, infinity - 1]
    given = [*kept, sign, infinity + 1, sign | nan, 2 * sign - 1]
    return np.array(given * 15, bits).view(dtype), np.array([*kept, 0, nan, nan, nan] * 15, bits).view(dtype)


@bitwise.each_backend
def test_computed_and_passed_on(tmp_path, ways):
    inputs, expected = {}, {}
    for dtype in QUIET_NAN:
        inputs[dtype.__name__], expected[dtype.__name__] = odd_values(dtype)
    expected["reversed"] = expected["float32"][::-1]
    expected["zero"] = np.zeros(1, np.float32)
    nodes = [node("Slice", ["float32"], "reversed", starts=[-1], ends=[-1000], axes=[0], steps=[-1])]
    constants = {"zero": {"dtype": "f32", "shape": [1], "values": [-0.0]}}
    model = write_manifest(tmp_path, inputs, nodes, list(expected), constants=constants)
    assert not bitwise.differences(bitwise.assert_same_bytes(tmp_path, model, inputs, ways), expected)


@pytest.mark.parametrize("dtype", QUIET_NAN)
def test_the_ordinary_mode_leaves_them(tmp_path, dtype):
    inputs = {"x": odd_values(dtype)[0]}
    assert not bitwise.differences(run_model(tmp_path, write_manifest(tmp_path, inputs, [], ["x"]), inputs), inputs)
