"""The kernels that a GPU gets, on two more real compilers: Mesa's rusticl, and Intel's runtime for processors."""

import numpy as np
import pytest
from opencl import OPTIONS, conform
from support import miai, node, run_model, write_manifest

pytestmark = pytest.mark.full

on_each_driver = pytest.mark.parametrize(
    "driver", [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ["rusticl", "intel"]]
)


@on_each_driver
def test_the_driver_is_found_and_passes_for_a_gpu(driver):
    """Intel's brings its own libstdc++, and is hidden if the system's is loaded first."""
    assert "Graphics Card 4100 (discrete" in miai("backends", *OPTIONS).stdout


@on_each_driver
@pytest.mark.parametrize("precision", ["full", "half"])
@pytest.mark.parametrize("subjects", ["[A-C]", "[D-L]", "[M-Q]", "R", "[S-Z]", "[a-z]"])
def test_every_case_conforms(driver, subjects, precision):
    conform("--precision", precision, filters=[f"{subjects}*"])


@pytest.mark.rusticl
def test_llvmpipe_cuts_long_loops_short_and_miai_warns_of_it(tmp_path, monkeypatch):
    """No case of `conform` has a loop that long."""
    monkeypatch.delenv("SHIM_DEVICES")  # which hides the device's name
    inputs = {"x": np.ones(1_000_000, np.int32)}
    model = write_manifest(tmp_path, inputs, [node("ReduceSum", "x", "y")], ["y"])
    assert "llvmpipe ends a loop after 65535 turns" in miai("info", model, *OPTIONS).stderr
    assert run_model(tmp_path, model, inputs, *OPTIONS)["y"].item() < 1_000_000, "the warning is no longer true"
