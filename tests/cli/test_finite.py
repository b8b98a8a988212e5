"""Outputs that a model declares finite: the error of a run, and how `miai check` traces it."""

import numpy as np
import pytest
from support import miai, miai_json, node, run_model, write_inputs, write_manifest


def declaring(folder, inputs, nodes, outputs, finite):
    model = write_manifest(folder, inputs, nodes, outputs, metadata={"miai": {"finite_outputs": finite}})
    return model, "--input-dir", write_inputs(folder / "in", inputs), "--backend", "cpu"


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("index", "value", "word"), [((0, 0), np.nan, "NaN"), ((1, 13), np.inf, "infinite"), ((2, 49), -np.inf, "infinite")]
)
def test_the_error_names_the_element(tmp_path, dtype, index, value, word):
    x = np.full((3, 50), np.finfo(dtype).max, dtype)
    x[index] = value
    done = miai("run", *declaring(tmp_path, {"x": x}, [node("Neg", "x", "y")], ["y"], ["y"]), status=3)
    assert f'output "y" is {word} at {list(index)}' in done.stderr
    assert "miai check" in done.stderr


def test_other_outputs_may_hold_anything(tmp_path):
    inputs = {"x": np.float32([-1, 4])}
    model = declaring(tmp_path, inputs, [node("Neg", "x", "y"), node("Sqrt", "x", "z")], ["y", "z"], ["y"])[0]
    np.testing.assert_array_equal(run_model(tmp_path, model, inputs)["z"], [np.nan, 2])


@pytest.mark.parametrize(("finite", "cause"), [("y", "must be a list"), ([1], "only names"), (["x"], "no such output")])
def test_a_malformed_declaration(tmp_path, finite, cause):
    model = declaring(tmp_path, {"x": np.float32([1])}, [node("Neg", "x", "y")], ["y"], finite)[0]
    message = miai("info", model, status=2).stderr
    assert all(part in message for part in (model.name, "finite_outputs", cause))


@pytest.mark.parametrize(("value", "op"), [(2, "Sqrt"), (np.nan, "Neg")])
def test_check_traces_what_both_sides_give(tmp_path, value, op):
    nodes = [node("Neg", "x", "a"), node("Sqrt", "a", "b"), node("Tanh", "b", "c"), node("Add", "ac", "y")]
    model = declaring(tmp_path, {"x": np.float32([-1, value])}, nodes, ["y"], ["y"])
    small = tmp_path / "small"
    report = miai_json("check", *model, "--reproducer", small, status=1)
    assert report["not_finite"] == 'output "y" is NaN at [1]'
    found = report["localisation"]
    assert (found["verdict"], [each["op"] for each in found["fault"]["nodes"]]) == ("not_finite", [op])
    assert found["reproducer"]["fails"]
    miai("run", small / "reproducer.json", "--input-dir", small, status=3)
