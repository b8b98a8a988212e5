"""Inputs that have a default: ONNX initializers that are also inputs, and `default` in a manifest."""

import json

import faulty
import numpy as np
import pytest
from onnx_models import assert_close, helper, make_model, onnx, run_onnxruntime, save
from starvation import RUN, configured, starve
from support import miai, miai_json, node, run_model, validate, write_inputs

op = helper.make_node
X = np.arange(6, dtype=np.float32).reshape(2, 3)
DEFAULTS = {
    "w": np.linspace(-1, 1, 120, dtype=np.float32).reshape(3, 40),
    "scale": np.float32([2]),
    "shape": np.int64([-1, 20]),
}
OTHERS = {"w": DEFAULTS["w"][::-1].copy(), "scale": np.linspace(0, 1, 40, dtype=np.float32), "shape": np.int64([8, -1])}


def network():
    """One default is packed, one folds into the weights, and one decides a shape. They are listed before x."""
    nodes = [op("MatMul", ["x", "w"], ["h"]), op("Mul", ["h", "scale"], ["s"]), op("Reshape", ["s", "shape"], ["y"])]
    return make_model(nodes, DEFAULTS | {"x": X}, ["y"], 21, DEFAULTS, {"x": ["rows", 3], "scale": ["width"]})


def expected(given):
    return run_onnxruntime(network(), {"x": X} | given)["y"]


@pytest.fixture(params=["onnx", "converted"])
def model(request, tmp_path):
    path = save(tmp_path, network())
    if request.param == "converted":
        miai("convert", path, path := tmp_path / "converted.json")
        validate(json.loads(path.read_text()), "manifest")
    return path


@pytest.mark.parametrize("names", [[], ["w"], ["scale"], ["shape"], list(OTHERS)], ids=str)
def test_a_folder_gives_any_of_them(tmp_path, model, names):
    given = {name: OTHERS[name] for name in names}
    assert_close(run_model(tmp_path, model, {"x": X} | given)["y"], expected(given))


def test_by_name_and_from_an_archive(tmp_path, model):
    folder = write_inputs(tmp_path / "in", {"x": X} | OTHERS)
    np.savez(tmp_path / "some.npz", x=X, scale=OTHERS["scale"])
    miai("run", model, "--input", tmp_path / "some.npz", "--input", f"w={folder}/w.npy", "--output-dir", tmp_path)
    assert_close(np.load(tmp_path / "y.npy"), expected({name: OTHERS[name] for name in ("w", "scale")}))


def test_info_lists_them_and_they_fold_unless_given(tmp_path, model):
    report = miai_json("info", model, "--backend", "cpu")
    assert [each["name"] for each in report["model"]["inputs"]] == ["x"]
    listed = {each["name"]: each["shape"] for each in report["model"]["optional_inputs"]}
    assert listed == {"w": [3, 40], "scale": ["width"], "shape": [2]}
    assert report["plan"]["placement"][0]["ops"] == {"MatMul": 1, "Reshape": 1}
    assert "\noptional    w" in miai("info", model).stdout
    folder = write_inputs(tmp_path / "in", {"x": X, "scale": OTHERS["scale"]})
    assert "Mul" in miai_json("info", model, "--backend", "cpu", "--input-dir", folder)["plan"]["placement"][0]["ops"]


def test_check_bench_and_records_use_them(tmp_path, model):
    given = ["--input", f"scale={write_inputs(tmp_path / 'in', OTHERS)}/scale.npy"]
    report = miai_json("bench", model, *given, "--seconds", 0.01)
    assert [each["name"] for each in report["inputs"]] == ["x", "scale"]
    miai("check", model, *given, "--backend", "cpu", "--save", tmp_path / "record")
    saved = {path.stem: np.load(path) for path in (tmp_path / "record/inputs").glob("*.npy")}
    assert_close(np.load(tmp_path / "record/outputs/y.npy"), run_onnxruntime(network(), saved)["y"])
    np.testing.assert_array_equal(saved["scale"], OTHERS["scale"])
    miai("check", model, "--expected", tmp_path / "record")
    (tmp_path / "record/inputs/scale.npy").unlink()
    assert "scale.npy: cannot open" in miai("check", model, "--expected", tmp_path / "record", status=2).stderr


def test_check_finds_a_fault_in_a_node_that_only_a_given_value_runs(tmp_path):
    nodes = [op("Div", ["a", "b"], ["ratio"]), op("Add", ["x", "ratio"], ["y"])]
    constants = {"a": X, "b": X + 1}
    path = save(tmp_path, make_model(nodes, {"x": X, "a": X}, ["y"], constants=constants))
    miai("check", path, *faulty.options("nan"))
    given = f"a={write_inputs(tmp_path / 'in', constants)}/a.npy"
    report = miai_json("check", path, "--input", given, *faulty.options("nan"), status=1)
    assert [each["name"] for each in report["localisation"]["fault"]["nodes"]] == ["ratio"]


def test_a_default_may_choose_a_branch(tmp_path):
    def branch(name):
        return helper.make_graph([op(name, ["x", "c"], [name])], name, [], [onnx.ValueInfoProto(name=name)])

    nodes = [op("If", ["flag"], ["y"], then_branch=branch("Add"), else_branch=branch("Mul"))]
    constants = {"flag": np.array(True), "c": np.float32(3)}
    path = save(tmp_path, make_model(nodes, {"x": X, "flag": constants["flag"]}, ["y"], constants=constants))
    assert_close(run_model(tmp_path, path, {"x": X})["y"], X + 3)
    assert_close(run_model(tmp_path, path, {"x": X, "flag": np.array(False)})["y"], X * 3)


def test_before_ir_version_4_they_are_constants(tmp_path):
    old = network()
    old.ir_version = 3
    with pytest.raises(Exception, match="Invalid"):
        run_onnxruntime(old, {"x": X, "w": OTHERS["w"]})
    path, folder = save(tmp_path, old), write_inputs(tmp_path / "in", OTHERS)
    assert miai_json("info", path)["model"]["optional_inputs"] == []
    assert "no such input" in miai("info", path, "--input", f"w={folder}/w.npy", status=2).stderr


def test_a_model_that_runs_only_with_its_defaults(tmp_path):
    at = {"at": np.array([1])}
    model = make_model([op("GatherND", ["x", "at"], ["y"])], {"x": X, **at}, ["y"], 21, at, {"at": ["length"]})
    path = save(tmp_path, model)
    assert_close(run_model(tmp_path, path, {"x": X})["y"], np.asarray(X[1]))
    message = miai("run", path, "--input-dir", write_inputs(tmp_path / "in", at), status=2).stderr
    assert "cannot be given" in message and "GatherND" in message


@pytest.mark.parametrize(
    ("default", "cause"),
    [("x", "must be a constant"), ("integer", "fits f32[2]"), ("long", "fits f32[2]"), ("absent", "unknown tensor")],
)
def test_a_manifest_whose_default_does_not_fit(tmp_path, default, cause):
    declared = {"dtype": "f32", "shape": [2]}
    manifest = {
        "miai": 1,
        "inputs": [{"name": "x", **declared}, {"name": "b", **declared, "default": default}],
        "constants": {
            "integer": {"dtype": "i32", "shape": [2], "values": [1, 2]},
            "long": {"dtype": "f32", "shape": [3], "values": [1, 2, 3]},
        },
        "nodes": [node("Add", ["x", "b"], "y")],
        "outputs": ["y"],
    }
    (tmp_path / "model.json").write_text(json.dumps(manifest))
    message = miai("info", tmp_path / "model.json", status=2).stderr
    assert "inputs[1] 'b'" in message and cause in message


def test_any_allocation_may_fail(model):
    starve("each", f"load={model}")
    starve(*configured("reference"), f"load={model}", "sample=2", "each", *RUN)
