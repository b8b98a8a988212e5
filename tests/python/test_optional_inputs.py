"""Inputs that have a default."""

import json

from helpers import manifest

import miai

DOCUMENT = json.loads(manifest({"x": ("f32", [2]), "bias": ("f32", [])}, [("Add", ["x", "bias"], "y")]))
DOCUMENT["inputs"][1]["default"] = "one"
MODEL = json.dumps(DOCUMENT | {"constants": {"one": {"dtype": "f32", "shape": [], "values": [1]}}}).encode()


def test_a_run_may_give_them():
    session = miai.Session(MODEL, backend="cpu")
    assert [each.name for each in session.get_inputs()] == ["x"]
    assert [each.name for each in session.get_overridable_initializers()] == ["bias"]
    assert session.run({"x": [1, 2]})["y"].tolist() == [2, 3]
    assert session.run({"x": [1, 2], "bias": 10})["y"].tolist() == [11, 12]


def test_a_check_may_give_them():
    expected = {"y": [11, 12]}
    assert miai.check(MODEL, {"x": [1, 2], "bias": 10}, expected=expected, backend="cpu")["passed"]
    assert not miai.check(MODEL, {"x": [1, 2]}, expected=expected, backend="cpu")["passed"]
