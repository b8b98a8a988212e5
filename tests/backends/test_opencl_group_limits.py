"""Kernels that cannot have as many threads in a work-group as their device can. opencl_shim.c sets the limit."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from opencl import OPTIONS, WATCHED, conform, shim_variables
from support import miai, miai_json, node, run_model, write_manifest

pytestmark = pytest.mark.pocl

FEW = ["MatMul/f32/17x33,*", "Softmax/f32/2x67", "Attention/f32/1x5x8,*"]
X = np.random.default_rng(1).integers(-9, 9, (70, 70)).astype(np.float32)


@pytest.fixture
def limit(monkeypatch):
    def set_limit(text):
        for name, value in shim_variables(SHIM_DEVICES="d", SHIM_GROUP_LIMIT=str(text)).items():
            monkeypatch.setenv(name, value)

    return set_limit


def smaller_groups(log):
    return {int(threads) for threads in re.findall(r"building step \d+ again, with groups of at most (\d+)", log)}


@pytest.mark.parametrize(("threads", "taken"), [(48, 32), (1, 1)])
def test_a_step_is_built_again_with_smaller_groups(limit, threads, taken):
    limit(threads)
    assert smaller_groups(conform("--verbose", filters=FEW)) == {taken}


@pytest.mark.full
@pytest.mark.parametrize("threads", [64, 16, 2, 1])
@pytest.mark.parametrize("setting", ["precision=full", "precision=half", "reproducible=true"])
def test_every_kernel_copes(limit, threads, setting):
    limit(threads)
    assert smaller_groups(conform("--set", setting, "--verbose", filters=WATCHED)) == {threads}


def test_a_step_is_undone_when_its_last_kernel_does_not_fit(limit):
    """The earlier launches of the step have uploaded weights, and at half precision watch their results."""
    limit("8 winograd_output")
    assert smaller_groups(
        conform("--precision", "half", "--verbose", filters=["Conv/f32/1x16x9x9,c16x16x3x3,pads=1*"])
    ) == {8}


def test_the_tuner_starts_from_defaults_that_fit_and_drops_what_does_not(limit, tmp_path):
    limit(32)
    model = write_manifest(tmp_path, {"x": X}, [node("MatMul", "xx", "y")], ["y"])

    def tune():
        (shape,) = miai_json("tune", model, *OPTIONS, "--seconds", 1e-6)["shapes"]
        return shape

    assert tune()["node_count"] == 1
    (path,) = Path(os.environ["MIAI_CACHE_DIR"], "tunings").glob("*.json")
    store = json.loads(path.read_text())
    knobs = store["entries"][0]["knobs"]
    assert knobs["group_x"] * knobs["group_y"] <= 32

    knobs.update(group_x=8, group_y=8)
    path.write_text(json.dumps(store))
    assert "but can have only 32" in miai("info", model, *OPTIONS).stderr
    assert np.array_equal(run_model(tmp_path, model, {"x": X}, *OPTIONS)["y"], X @ X)
    assert tune()["unsupported_count"] == 1
