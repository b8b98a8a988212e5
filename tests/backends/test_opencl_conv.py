"""Depthwise, grouped, strided and dilated convolutions on the GPU kernels, against the oracle."""

import json
import os
from pathlib import Path

import numpy as np
import opencl
import pytest
from convolutions import FEW, Conv, check, write_model
from support import miai

DRIVERS = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in opencl.DRIVERS]


def seeded(count):
    random = np.random.default_rng(6)
    for index in range(count):
        groups, channels, columns = [(16, 1, 1), (6, 1, 1), (3, 1, 4), (2, 3, 8), (1, 3, 18), (2, 2, 17)][index % 6]
        taps, strides, dilations, pads = (random.integers(*r) for r in [(1, 10, 2), (1, 5, 2), (1, 5, 2), (0, 6, 4)])
        size = np.maximum((taps - 1) * dilations + 1 - pads[:2] - pads[2:], 1) + random.integers(0, [5, 30])
        attrs = {"group": groups, "strides": strides.tolist(), "dilations": dilations.tolist(), "pads": pads.tolist()}
        yield Conv("conv", (2, groups * channels, *size.tolist()), (groups * columns, channels, *taps.tolist()), attrs)


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_few_of_each_kind(tmp_path, driver):
    check(tmp_path, FEW)


@pytest.mark.oclgrind
def test_half_precision(tmp_path):
    assert "2 have float16 inputs and 2 float16 weights" in check(tmp_path, [FEW[0], FEW[5]], "half")


@pytest.mark.oclgrind
def test_filters_that_are_inputs(tmp_path):
    check(tmp_path, [FEW[0], FEW[5]], constant=False)


@pytest.mark.full
@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("precision", ["full", "half"])
def test_seeded_windows(tmp_path, driver, precision):
    check(tmp_path, list(seeded(30)), precision)


@pytest.mark.full
@pytest.mark.oclgrind
@pytest.mark.parametrize(
    ("conv", "knobs"),
    [
        (FEW[1], {"outputs_per_thread": 2, "vector_width": 1, "group_x": 32}),
        (FEW[5], {"outputs_per_thread": 8, "vector_width": 2, "group_x": 256}),
        (FEW[8], {"group_x": 2, "group_y": 2, "rows_per_thread": 6, "staged_depth": 32}),
        (FEW[8], {"group_x": 32, "group_y": 2, "rows_per_thread": 1, "staged_depth": 8}),
        (FEW[8], {"algorithm": "registers"}),
        (FEW[8], {"vector_width": 2, "vectors_per_thread": 3, "group_x": 4, "group_y": 8, "staged_depth": 16}),
        (Conv("conv_winograd", (1, 16, 5, 7), (24, 16, 3, 3), {"pads": [1] * 4}), {"transform_width": 8}),
        (Conv("conv_winograd", (1, 18, 5, 7), (18, 18, 3, 3), {}), {"transform_width": 4, "winograd_tile": "2x2"}),
    ],
)
def test_stored_knobs(tmp_path, conv, knobs):
    model, _, _ = write_model(tmp_path, [conv])
    miai("tune", model, *opencl.OPTIONS, "--seconds", "1e-6")
    (path,) = Path(os.environ["MIAI_CACHE_DIR"], "tunings").glob("*.json")
    store = json.loads(path.read_text())
    store["entries"][0].update(knobs=knobs, pinned=True)
    path.write_text(json.dumps(store))
    compiled = opencl.compiled_kernels(check(tmp_path, [conv]))
    assert set(compiled) - {"known_answer", "elementwise"}, "these knobs should have made a new kernel"
