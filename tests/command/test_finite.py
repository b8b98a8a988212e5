"""Outputs that a model declares finite: the error of a run, and how `miai check` traces it."""

import json
import os

import numpy as np
import pytest
from installation import run
from programs import build_program
from support import PROGRAMS, miai, miai_json, node, run_model, write_inputs, write_manifest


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


def test_a_program_saves_the_inputs_of_a_failed_run_and_goes_on(tmp_path):
    nodes = [node("Sqrt", "x", "root"), node("Neg", ["root"], "y")]
    model = declaring(tmp_path, {"x": np.float32([0, 0])}, nodes, ["y"], ["y"])[0]
    program = build_program(PROGRAMS / "not_finite.c", tmp_path / "program")
    printed = run(program, model, tmp_path / "x.npy", MIAI_PLUGIN_PATH=os.environ["MIAI_PLUGIN_PATH"])
    message, answer, session = printed.split("\n", 2)
    assert all(part in message for part in ['"y" is NaN at [1]', "miai check --reproducer", "miai_tensor_save"])
    assert answer == "-2 -3"
    assert json.loads(session)["backends"][0]["name"] != "reference", "plugins are found without a config or a call"
    report = miai_json("check", model, "--input-dir", tmp_path, "--reproducer", tmp_path / "small", status=1)
    assert [each["name"] for each in report["localisation"]["fault"]["nodes"]] == ["root"]
    miai("run", report["localisation"]["reproducer"]["manifest"], "--input-dir", tmp_path / "small", status=3)


@pytest.mark.parametrize("backend", ["reference", "cpu", pytest.param("opencl", marks=pytest.mark.pocl)])
@pytest.mark.parametrize("precision", ["full", "half"])
def test_sums_and_squares_of_float16_may_pass_its_range(tmp_path, backend, precision):
    x = np.random.default_rng(5).normal(3000, 1000, (2, 64)).astype(np.float16)
    inputs = {"x": x, "gain": np.ones(64, np.float16)}
    nodes = [node("ReduceMean", "x", "mean", axes=[1]), node("RMSNormalization", inputs, "rms")]
    nodes.append(node("LayerNormalization", inputs, "layer"))
    model = write_manifest(tmp_path, inputs, nodes, ["mean", "rms", "layer"])
    found = run_model(tmp_path, model, inputs, "--backend", backend, "--precision", precision)
    x = x.astype(np.float64)
    mean, square = x.mean(1, keepdims=True), (x * x).mean(1, keepdims=True)
    for name, expected in {"mean": mean, "rms": x / square**0.5, "layer": (x - mean) / x.std(1, keepdims=True)}.items():
        np.testing.assert_allclose(found[name], expected, rtol=2e-3, atol=1e-3, err_msg=name)


def test_check_names_the_cast_at_which_a_float16_output_overflows(tmp_path):
    nodes = [node("Neg", "x", "a"), node("Mul", "aa", "square"), node("Sub", ["square", "a"], "y")]
    report = miai_json("check", *declaring(tmp_path, {"x": np.float16([1, 300])}, nodes, ["y"], ["y"]), status=1)
    (cast,) = report["localisation"]["fault"]["nodes"]
    assert (cast["op"], cast["inputs"][0]["name"], cast["output"]["dtype"]) == ("Cast", "y", "f16")
