"""One client gives the same values, shapes, names and error codes on ONNX Runtime and on miai."""

import difflib
import re

import numpy as np
import pytest
from ort_client import SOURCES, scenarios

pytestmark = pytest.mark.unsampled
COMPARED = [name for path in sorted(SOURCES.glob("*.cpp")) if path.stem != "miai_only" for name in scenarios(path)]
INEXACT = re.compile(r" ~(\S+)")


def exact_part(transcript):
    return [INEXACT.sub(" ~", line) for line in transcript]


def inexact_part(transcript):
    return np.array(INEXACT.findall("\n".join(transcript)), float)


def assert_same(got, expected):
    assert expected
    if changes := list(difflib.unified_diff(exact_part(expected), exact_part(got), "real", "miai", lineterm="")):
        pytest.fail("\n".join(changes), pytrace=False)
    np.testing.assert_allclose(inexact_part(got), inexact_part(expected), rtol=1e-5, atol=1e-5, equal_nan=False)


@pytest.mark.parametrize("scenario", COMPARED)
def test_the_transcript_is_that_of_the_real_library(real, client, scenario):
    assert_same(client.run(scenario), real.run(scenario))


@pytest.mark.pocl
@pytest.mark.parametrize(
    "scenario",
    ["lc0", "binding_to_a_device", "binding_outputs_as_the_next_inputs", "binding_one_buffer_to_input_and_output"],
)
def test_the_transcript_is_the_same_on_opencl(real, client, scenario, tmp_path):
    (tmp_path / "config.json").write_text('{"backend": "opencl"}')
    assert_same(client.run(scenario, MIAI_CONFIG=tmp_path / "config.json"), real.run(scenario))
