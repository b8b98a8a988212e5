"""Every op that sums, on so many equal terms that one running float32 sum would be off by 1e-4 or more."""

from pathlib import Path

import numpy as np
import pytest
from backend_cases import CPU_ISAS, OCLGRIND, POCL, Model, Options

TENTH = float(np.float32(0.1))
LONG = 2**20 + 77
LOWERED = pytest.param(("--backend", "cpu", "--set", "lowering=always"), id="lowered")
BACKENDS = [*CPU_ISAS, POCL]


def tenths(model: Model, *shape: int) -> str:
    return model.add("Expand", model.input(np.full([1] * len(shape), TENTH)), shape=list(shape))


def assert_results(model: Model, options: Options, expected: dict, tolerance: float = 1e-5) -> None:
    results = model.run(*options)
    for name, value in expected.items():
        np.testing.assert_allclose(results[name], np.broadcast_to(value, results[name].shape), tolerance, err_msg=name)


@pytest.mark.parametrize("options", [*BACKENDS, LOWERED])
def test_products_and_windows(tmp_path: Path, options: Options) -> None:
    m = Model(tmp_path)
    image, line = tenths(m, 1, 2, 300, 302), tenths(m, 1, 2, 1, 2**15)
    expected = {
        m.add("MatMul", tenths(m, 4 * LONG), tenths(m, 4 * LONG)): 4 * LONG * TENTH**2,
        m.add("Conv", image, tenths(m, 3, 2, 300, 300)): 180000 * TENTH**2,
        m.add("Conv", image, tenths(m, 2, 1, 300, 300), group=2): 90000 * TENTH**2,
        m.add("AveragePool", image, kernel_shape=[300, 300], pads=[0, 1, 0, 1]): TENTH,
    }
    if "lowering=always" not in options:  # which would make a node for each tap
        expected[m.add("AveragePool", line, kernel_shape=[1, 2**15 - 3])] = TENTH
    assert_results(m, options, expected)


@pytest.mark.parametrize("options", BACKENDS)
def test_winograd_with_many_channels(tmp_path: Path, options: Options) -> None:
    m = Model(tmp_path)
    filters = np.zeros((16, 2**13, 3, 3))
    filters[:, :, 1, 1] = TENTH
    name = m.add("Conv", tenths(m, 1, 2**13, 8, 8), m.constant(filters), pads=[1] * 4)
    assert any("winograd" in kernel for kernel in m.kernels(*options))
    assert_results(m, options, {name: 2**13 * TENTH**2}, 3e-5)


@pytest.mark.parametrize("options", [*BACKENDS, LOWERED])
def test_rows(tmp_path: Path, options: Options) -> None:
    m = Model(tmp_path)
    row, ones = tenths(m, 1, LONG), m.constant(np.ones(LONG))
    logits = np.r_[0, np.full(LONG - 1, -TENTH)]
    places = m.input(np.zeros((1, LONG)), np.int32)
    expected = {
        m.add("ReduceSum", tenths(m, 1, 16 * LONG), axes=[1]): 16 * LONG * TENTH,
        m.add("ReduceMean", tenths(m, 1, LONG, 2), axes=[1]): TENTH,
        m.add("RMSNormalization", row, ones, epsilon=0): 1,
        m.add("Softmax", m.input(logits)): np.exp(logits) / np.exp(logits).sum(),
        m.add("CumSum", row, axis=1): TENTH * np.arange(1, LONG + 1),
        m.add("ScatterElements", tenths(m, 1, 2), places, row, axis=1, reduction="add"): [(LONG + 1) * TENTH, TENTH],
    }
    assert_results(m, options, expected)


@pytest.mark.parametrize("options", [*BACKENDS, LOWERED])
def test_attention(tmp_path: Path, options: Options) -> None:
    m = Model(tmp_path)
    one_head = {"q_num_heads": 1, "kv_num_heads": 1, "scale": 1}
    # The top score rises late, so that all that was summed until then must be scaled down.
    keys, values = np.zeros((1, LONG, 1)), np.full((1, LONG, 1), TENTH)
    keys[:, LONG // 2 :], values[:, LONG // 2 :] = 1, 0.75
    weights = np.exp([[1], [-2]] * keys[0].T)
    many_keys = m.add("Attention", m.input([[[1], [-2]]]), m.input(keys), m.input(values), **one_head)
    wide = np.stack([np.full(2**16, 2.0**-12), np.zeros(2**16)])[None]
    wide_head = m.add("Attention", tenths(m, 1, 1, 2**16), m.input(wide), m.input([[[0], [1]]]), **one_head)
    expected = {many_keys: weights @ values[0] / weights.sum(1, keepdims=True), wide_head: 1 / (1 + np.exp(16 * TENTH))}
    assert_results(m, options, expected)


@pytest.mark.parametrize("options", [*BACKENDS, OCLGRIND])
def test_blocks_keep_every_term_and_every_infinity(tmp_path: Path, options: Options) -> None:
    """Small integers, whose sums are exact in any order."""
    m = Model(tmp_path)
    random = np.random.default_rng(0)
    depth = 2100 if "opencl" in options else 33 * 512 + 5
    left, right = random.integers(-3, 4, (3, depth)).astype(float), random.integers(1, 4, (depth, 5))
    left[1, 7] = np.inf
    image, filters = random.integers(-3, 4, (1, 2, 5, 601)), random.integers(-3, 4, (2, 1, 4, 600))
    windows = np.lib.stride_tricks.sliding_window_view(image, (4, 600), (2, 3))
    depthwise = m.add("Conv", m.input(image), m.constant(filters), group=2)
    expected = {
        m.add("Relu", m.add("MatMul", m.input(left), m.constant(right))): np.maximum(
            (left[..., None] * right).sum(1), 0
        ),
        m.add("ReduceSum", m.input(left), axes=[1], keepdims=0): left.sum(1),
        depthwise: np.einsum("ncyxij,cij->ncyx", windows, filters[:, 0]),
    }
    assert_results(m, options, expected, 0)
