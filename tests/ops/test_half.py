"""The conversions of miai/half.h, which Cast uses: all 65536 values of each type, and every tie between two of them."""

import numpy as np
import oracle
from support import node, run_model, write_manifest

PATTERNS = np.arange(2**16, dtype=np.uint32)


def convert(folder, values, *types):
    inputs = {"x0": values}
    nodes = [node("Cast", [f"x{i}"], f"x{i + 1}", to=to) for i, to in enumerate(types)]
    result = f"x{len(types)}"
    return run_model(folder, write_manifest(folder, inputs, nodes, [result]), inputs, "--backend", "reference")[result]


def assert_same_bits(got, want):
    """But for a NaN's payload."""
    np.testing.assert_array_equal(np.isnan(got), np.isnan(want))
    bits = f"u{want.itemsize}"
    np.testing.assert_array_equal(got[~np.isnan(want)].view(bits), want[~np.isnan(want)].view(bits))


def with_neighbours(values):
    """Each f32 value, and the two next to it by their bits. Those of an infinity include the smallest NaN."""
    bits = values.view(np.uint32)
    return np.concatenate([bits - np.uint32(1), bits, bits + np.uint32(1)]).view(np.float32)


def test_f16_widens_exactly(tmp_path):
    values = PATTERNS.astype(np.uint16).view(np.float16)
    assert_same_bits(convert(tmp_path, values, "f32"), values.astype(np.float32))


def test_f16_rounds_to_nearest_even(tmp_path):
    finite = PATTERNS[:0x7C00].astype(np.uint16).view(np.float16).astype(np.float32)
    ties = (finite + np.append(finite[1:], np.float32(65536))) / np.float32(2)
    sizes = np.concatenate([finite, ties, np.array([65536, 1e30, 1e-30, np.inf, np.nan], np.float32)])
    values = with_neighbours(np.concatenate([sizes, -sizes]))
    with np.errstate(all="ignore"):
        assert_same_bits(convert(tmp_path, values, "f16"), values.astype(np.float16))


def test_bf16_rounds_to_nearest_even_and_widens_exactly(tmp_path):
    values = with_neighbours(np.concatenate([PATTERNS << 16, PATTERNS << 16 | 0x8000]).view(np.float32))
    with np.errstate(all="ignore"):
        expected = oracle.tensor("bf16", values).values.astype(np.float32)
    assert_same_bits(convert(tmp_path, values, "bf16", "f32"), expected)
