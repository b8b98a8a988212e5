"""The plugin `faulty` is what the tests that use it take it for."""

import faulty
import numpy as np
import pytest
from support import SOURCE, miai, miai_json, run_model


def test_the_table_lists_every_fault():
    backends = miai_json("backends", "--set", f"plugin_path={faulty.FOLDER}")["backends"]
    (keys,) = [backend["options"] for backend in backends if backend["name"] == "faulty"]
    (choices,) = [key["choices"] for key in keys if key["key"] == "fault"]
    assert set(choices) == {"none", *faulty.FAULTS}
    assert f"faulty.fault={'|'.join(choices)}: " in miai("backends", "--set", f"plugin_path={faulty.FOLDER}").stdout


@pytest.mark.parametrize(
    ("options", "right"),
    [
        (faulty.options(), True),
        (faulty.options(steps=False), True),
        (faulty.options("edge_row", node="no such name"), True),
        (faulty.options("edge_row"), False),
    ],
)
def test_it_equals_the_reference_unless_a_fault_is_planted(tmp_path, options, right):
    model = SOURCE / "examples/connect4/connect4.json"
    inputs = {"board": np.random.default_rng(1).integers(0, 2, (3, 3, 6, 7)).astype(np.float32)}
    expected = run_model(tmp_path, model, inputs, "--backend", "reference")
    assert np.array_equal(run_model(tmp_path, model, inputs, *options)["policy"], expected["policy"]) == right
