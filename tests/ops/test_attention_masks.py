"""Attention adds its mask in float32, as the Add that it replaces would."""

from pathlib import Path

import numpy as np
import pytest
from backend_cases import CPU_ISAS, POCL, REFERENCE, Model, Options

LOWERED = pytest.param(("--backend", "reference", "--set", "lowering=always"), id="lowered")


@pytest.mark.parametrize("options", [REFERENCE, LOWERED, *CPU_ISAS, POCL])
def test_a_row_of_padding_gets_the_mean_of_its_values(tmp_path: Path, options: Options) -> None:
    q, k, v = np.random.default_rng(0).standard_normal((3, 3, 5, 8))
    model = Model(tmp_path)
    mask = np.broadcast_to(np.reshape([-1e9, -1e12, np.finfo(np.float32).min], (3, 1, 1, 1)), (3, 1, 1, 5))
    name = model.add("Attention", *map(model.input, (q, k, v, mask)), q_num_heads=2, kv_num_heads=2)
    means = np.broadcast_to(v.mean(1, keepdims=True), v.shape)
    np.testing.assert_allclose(model.run(*options)[name], means, atol=1e-6)


@pytest.mark.parametrize("options", [REFERENCE, LOWERED, *CPU_ISAS, POCL])
def test_a_hidden_key_may_hold_anything(tmp_path: Path, options: Options) -> None:
    keys, values = [[[0], [np.nan], [np.inf], [0]]], [[[1], [7], [7], [2]]]
    model = Model(tmp_path)
    for queries in (1, 2):  # one mask for all queries, and one for each
        mask = np.broadcast_to([0, -np.inf, -1e30, 0], (1, 1, queries, 4))
        model.add(
            "Attention", *map(model.input, (np.ones((1, 2, 1)), keys, values, mask)), q_num_heads=1, kv_num_heads=1
        )
    assert [result.ravel().tolist() for result in model.run(*options).values()] == [[1.5, 1.5]] * 2
