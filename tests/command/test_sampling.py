"""`info`, `check`, `bench` and `tune` choose sizes and values that the model accepts."""

import json
import resource

import faulty
import numpy as np
import pytest
from support import SANITIZED, miai, miai_json, node


def write(folder, inputs, nodes, **constants):
    """`inputs` maps a name to a type and a shape, and `constants` to the shape of a table of ones."""
    document = {
        "miai": 1,
        "inputs": [{"name": name, "dtype": dtype, "shape": shape} for name, (dtype, shape) in inputs.items()],
        "constants": {k: {"dtype": "f32", "shape": v, "values": [1] * int(np.prod(v))} for k, v in constants.items()},
        "nodes": nodes,
        "outputs": nodes[-1]["outputs"],
    }
    (folder / "model.json").write_text(json.dumps(document))
    return folder / "model.json"


def shapes(report):
    return [each["shape"] for each in report["inputs"]]


def sampled(folder, model):
    miai("check", model, "--save", folder / "record")
    return {path.stem: np.load(path) for path in (folder / "record/inputs").iterdir()}


def test_an_open_length_is_long_enough_to_show_a_wrong_softmax(tmp_path):
    model = write(tmp_path, {"x": ("f32", ["batch", "length"])}, [node("Softmax", ["x"], "y")])
    assert (shapes(miai_json("info", model)), shapes(miai_json("check", model))) == ([[1, 32]], [[2, 32]])
    miai("check", model, *faulty.options("nan", op="Softmax"), status=1)


@pytest.mark.parametrize("command", [["info"], ["check"], ["bench", "--seconds", 0.01], ["tune", "--seconds", 0.01]])
def test_sizes_that_a_window_and_a_weight_demand(tmp_path, command):
    nodes = [node("MaxPool", ["x"], "p", kernel_shape=[100, 1]), node("Conv", ["p", "filters"], "c")]
    nodes += [node("MatMul", ["c", "w"], "y")]
    inputs = {"x": ("f32", ["batch", "channels", "height", "width"])}
    ((_, channels, height, width),) = shapes(
        miai_json(command[0], write(tmp_path, inputs, nodes, filters=[2, 5, 1, 1], w=[37, 3]), *command[1:])
    )
    assert (channels, width) == (5, 37) and height >= 100


def test_an_open_size_that_must_equal_a_given_one(tmp_path):
    inputs = {"x": ("f32", ["batch", 4]), "state": ("f32", [4, "rows"])}
    model = write(tmp_path, inputs, [node("Transpose", ["state"], "t"), node("Concat", ["x", "t"], "y", axis=1)])
    assert shapes(miai_json("check", model, "--dim", "batch=11")) == [[11, 4], [4, 11]]


def test_info_lists_a_model_for_which_it_finds_no_sizes(tmp_path):
    nodes = [
        node("Reshape", ["x"], "flat", shape=[1, 1, 1, -1]),
        node("Slice", ["flat"], "cut", starts=[0], ends=[9], axes=[3]),
    ]
    nodes += [node("MaxPool", ["cut"], "y", kernel_shape=[1, 10])]
    model = write(tmp_path, {"x": ("f32", ["rows", "columns"])}, nodes)
    report = miai_json("info", model)
    assert report["plan"] is None and "MaxPool" in report["plan_error"]
    assert "x  f32[rows, columns]" in miai("info", model).stdout
    assert "takes x f32[rows, columns]" in miai("info", model, "--dim", "rows=3", status=2).stderr


def test_integers_fit_the_smallest_table_that_they_index(tmp_path):
    nodes = [node("Reshape", ["kind"], "flat", shape=[-1]), node("Cast", ["flat"], "wide", to="i64")]
    nodes += [node("Gather", ["three", "wide"], "a"), node("Gather", ["five", "flat"], "b"), node("Add", "ab", "y")]
    model = write(tmp_path, {"kind": ("i32", [2, "length"])}, nodes, three=[3, 2], five=[5, 2])
    assert set(sampled(tmp_path, model)["kind"].flat) == {0, 1, 2}


def test_masks_are_zeros_and_ones_and_no_row_is_empty(tmp_path):
    inputs = {"keep": ("i64", [40, 2]), "BoardMask": ("f32", [40, 2]), "gate": ("f32", [40, 2])}
    nodes = [
        node("Cast", ["keep"], "real", to="f32"),
        node("Sub", ["one", "real"], "a"),
        node("Sub", ["one", "gate"], "b"),
    ]
    nodes += [node("Add", "ab", "c"), node("Mul", ["c", "BoardMask"], "y")]
    values = sampled(tmp_path, write(tmp_path, inputs, nodes, one=[]))
    for mask in values["keep"], values["BoardMask"]:
        assert set(mask.flat) == {0, 1} and mask.any(axis=1).all()
    assert values["gate"].min() < 0


def test_what_reaches_a_logarithm_is_positive(tmp_path):
    nodes = [node("Transpose", ["x"], "t"), node("Log", ["t"], "y")]
    assert sampled(tmp_path, write(tmp_path, {"x": ("f32", [8, 8])}, nodes))["x"].min() > 0


@pytest.mark.skipif(SANITIZED, reason="the sanitizers need more address space")
@pytest.mark.parametrize("command", ["info", "check", "bench", "tune"])
def test_the_limits_apply_before_the_inputs_are_filled(tmp_path, command):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    model = write(tmp_path, {"x": ("f32", ["batch", 1, 1000])}, [node("Expand", ["x"], "y", shape=[1, 32, 1])])
    assert "limit" in miai(command, model, "--backend", "cpu", "--dim", "batch=450000", status=2, preexec_fn=cap).stderr


@pytest.mark.parametrize("form", ["GatherElements", "GatherND", "offset"])
def test_indices_of_onnx_models_are_in_range(tmp_path, form):
    onnx_models = pytest.importorskip("onnx_models")
    make_node, indices = onnx_models.helper.make_node, np.zeros((5, 40 if form != "GatherND" else 2), np.int64)
    nodes = [make_node(form, ["table", "i"], ["y"], **({"axis": 1} if form == "GatherElements" else {}))]
    if form == "offset":
        nodes = [make_node("Add", ["i", "three"], ["j"]), make_node("Gather", ["table", "j"], ["y"])]
    constants = {"table": np.arange(15, dtype=np.float32).reshape(5, 3), "three": np.int64(3)}
    model = onnx_models.save(tmp_path, onnx_models.make_model(nodes, {"i": indices}, ["y"], constants=constants))
    assert sampled(tmp_path, model)["i"].max() == (1 if form == "offset" else 2)
