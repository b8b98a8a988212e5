"""The names of an ONNX model's dimensions are labels: sizes must agree only where an op needs it."""

import json

import numpy as np
import pytest
from bad_input import refused
from host import host  # noqa: F401
from onnx_models import agree, assert_close, helper, make_model, onnx, run_onnxruntime, save
from support import miai, miai_json, run_model

op = helper.make_node
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def branch(*nodes):
    return helper.make_graph(nodes, "branch", [], [onnx.ValueInfoProto(name=each.output[0]) for each in nodes[-1:]])


def pair_model(nodes, outputs=("y",), **constants):
    """Of inputs a and b, which are both declared as [n, 4]."""
    inputs = {"a": floats(1, 4), "b": floats(1, 4)}
    constants = {name: np.array(value) for name, value in constants.items()}
    return make_model(nodes, inputs, outputs, constants=constants, symbolic=dict.fromkeys(inputs, ("n", 4)))


def save_inputs(folder, **arrays):
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return [folder / f"{name}.npy" for name in arrays]


ROWS = [op("Shape", ["a"], ["a_rows"], end=1), op("Shape", ["b"], ["b_rows"], end=1)]
CHOICES = {"then_branch": branch(op("Neg", ["a"], ["same"])), "else_branch": branch(op("Abs", ["b"], ["other"]))}

# In each, trusting the label would fold something that is wrong for other sizes.
FORMS = {
    "broadcast": [op("Add", ["b", "a"], ["sum"]), op("Shape", ["sum"], ["y"])],
    "difference": [*ROWS, op("Sub", ["a_rows", "b_rows"], ["y"])],
    "quotient": [*ROWS, op("Div", ["a_rows", "b_rows"], ["y"])],
    "remainder": [*ROWS, op("Mod", ["b_rows", "a_rows"], ["y"])],
    "least": [*ROWS, op("Min", ["a_rows", "b_rows"], ["least"]), op("Sub", ["least", "a_rows"], ["y"])],
    "if": [*ROWS, op("Equal", ["a_rows", "b_rows"], ["equal"]), op("If", ["equal"], ["y"], **CHOICES)],
    "open size": [
        *ROWS,
        op("Concat", ["b_rows", "open"], ["target"], axis=0),
        op("Reshape", ["a", "target"], ["wide"]),
        op("ReduceSum", ["wide", "zero"], ["row"], keepdims=0),
        op("Slice", ["row", "one", "far"], ["y"]),
    ],
    "joined": [
        *ROWS,
        op("Concat", ["a", "b"], ["both"], axis=0),
        op("Shape", ["both"], ["rows"], end=1),
        op("Div", ["rows", "b_rows"], ["y"]),
    ],
    "cut": [
        *ROWS,
        op("Slice", ["a", "zero", "b_rows"], ["part"]),
        op("Shape", ["part"], ["rows"], end=1),
        op("Equal", ["rows", "a_rows"], ["y"]),
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_axes_of_one_name_may_differ(tmp_path, form):
    model = pair_model(FORMS[form], zero=[0], one=[1], far=[99], open=[-1])
    miai("convert", save(tmp_path, model), tmp_path / "model.json")
    for rows in (1, 3):
        inputs = {"a": floats(3, 4), "b": floats(rows, 4)}
        expected = agree(tmp_path, model, inputs)["y"]
        assert_close(run_model(tmp_path, tmp_path / "model.json", inputs)["y"], expected)


def test_an_op_that_needs_equal_sizes_names_its_node(tmp_path):
    save_inputs(tmp_path, a=floats(3, 4), b=floats(2, 4))
    model = save(tmp_path, pair_model([op("Add", ["a", "b"], ["y"], name="join")]))
    refused("run", model, "--input-dir", tmp_path, saying=["node 'join'", "sizes 3 and 2 do not broadcast"])


def test_a_decoder_starts_with_an_empty_past(tmp_path):
    """As Optimum merges one: the encoder's past has the label of the encoder's states, but is empty at first."""
    cached = branch(op("Identity", ["past"], ["old"]))
    fresh = branch(op("MatMul", ["states", "w"], ["new"]))
    nodes = [op("If", ["use_cache"], ["keys"], then_branch=cached, else_branch=fresh), op("Relu", ["keys"], ["y"])]
    inputs = {"states": floats(2, 5, 4), "past": floats(2, 0, 4), "use_cache": np.array([False])}
    shapes = dict.fromkeys(["states", "past"], ("batch", "length", 4))
    model = make_model(nodes, inputs, ["keys", "y"], constants={"w": floats(4, 4)}, symbolic=shapes)
    keys = agree(tmp_path, model, inputs)["keys"]
    agree(tmp_path, model, {**inputs, "past": keys, "use_cache": np.array([True])})


def test_the_commands_keep_the_sizes_of_files_that_differ(tmp_path):
    x = floats(2, 3)
    model = save(tmp_path, make_model([op("Exp", ["x"], ["y"])], {"x": x}, ["y"], symbolic={"x": ["any", "any"]}))
    save_inputs(tmp_path, x=x)
    report = miai_json("check", model, "--input-dir", tmp_path, "--backend", "cpu")
    assert [each["shape"] for each in report["inputs"]] == [[2, 3]]
    miai("check", model, "--input-dir", tmp_path, "--backend", "cpu", "--save", tmp_path / "record")
    miai("check", model, "--expected", tmp_path / "record", "--backend", "cpu")
    refused("check", model, "--input-dir", tmp_path, "--dim", "any=2", saying=["give any several sizes"])


def test_a_label_sizes_every_axis_that_has_it_and_follows_them_to_the_outputs(tmp_path):
    nodes = [*ROWS, op("Add", ["a", "b"], ["y"]), op("Concat", ["a", "y"], ["twice"], axis=0)]
    nodes += [op("Concat", ["b_rows", "open"], ["target"], axis=0), op("Reshape", ["twice", "target"], ["wide"])]
    model = save(tmp_path, pair_model(nodes, ["y", "twice", "wide"], open=[-1]))
    assert [each["shape"] for each in miai_json("info", model)["model"]["outputs"]] == [["n", 4], ["2*n", 4], ["n", 8]]
    report = miai_json("check", model, "--dim", "n=5", "--backend", "cpu")
    assert [each["shape"] for each in report["inputs"]] == [[5, 4], [5, 4]]


def test_the_batcher_takes_such_a_model_but_no_request_with_unequal_rows(tmp_path, host):  # noqa: F811
    model = save(tmp_path, pair_model([op("Add", ["a", "b"], ["y"])]))
    assert host("send_request", model, *save_inputs(tmp_path, a=floats(3, 4), b=floats(3, 4))).stdout == "ok\nok\n"
    answer = host("send_request", model, *save_inputs(tmp_path, a=floats(3, 4), b=floats(1, 4))).stdout
    assert "input 'b' has 1 rows, but input 'a' has 3" in answer


def test_inputs_with_unequal_rows_are_not_cut_into_slices(tmp_path):
    weights = floats(4, 2**19 + 1)  # so large that batches run in slices
    nodes = [op("Add", ["a", "b"], ["sum"]), op("MatMul", ["sum", "w"], ["wide"])]
    model = pair_model([*nodes, op("ReduceMax", ["wide", "last"], ["y"])], w=weights, last=[1])
    miai("convert", save(tmp_path, model), tmp_path / "model.json")
    manifest = json.loads((tmp_path / "model.json").read_text())
    manifest["metadata"]["miai"]["independent_rows"] = True
    (tmp_path / "model.json").write_text(json.dumps(manifest))
    for rows in (1, 9):
        inputs = {"a": floats(9, 4), "b": floats(rows, 4)}
        got = run_model(tmp_path, tmp_path / "model.json", inputs, "--backend", "cpu", "--threads", 1)
        assert_close(got["y"], run_onnxruntime(model, inputs)["y"])


def test_attention_stays_one_kernel_if_its_heads_follow_from_labels(tmp_path):
    nodes = [*ROWS, op("Concat", ["b_rows", "rest"], ["target"], axis=0), op("Reshape", ["a", "target"], ["q"])]
    model = pair_model([*nodes, op("Attention", ["q", "q", "q"], ["y"])], rest=[-1, 1, 2])
    model.opset_import[0].version = 23
    agree(tmp_path, model, {"a": floats(3, 4), "b": floats(3, 4)})
    assert miai_json("info", tmp_path / "model.onnx")["model"]["ops"]["Attention"] == 1
    save_inputs(tmp_path, a=floats(3, 4), b=floats(1, 4))
    refused("run", tmp_path / "model.onnx", "--input-dir", tmp_path, saying=["the number of heads"])


def test_a_model_that_needs_its_labels_to_load_is_held_to_them(tmp_path):
    choices = {**CHOICES, "else_branch": branch(op("Binarizer", ["b"], ["other"], domain="ai.onnx.ml"))}
    model = pair_model([*ROWS, op("Equal", ["a_rows", "b_rows"], ["equal"]), op("If", ["equal"], ["y"], **choices)])
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    agree(tmp_path, model, {"a": floats(3, 4), "b": floats(3, 4)})
    save_inputs(tmp_path, a=floats(3, 4), b=floats(1, 4))
    refused("run", tmp_path / "model.onnx", "--input-dir", tmp_path, saying=["has n=1", "has n=3"])


@pytest.mark.parametrize("declared", [["n", 4], [1, 7], ["other"], []])
def test_a_declared_output_shape_binds_no_run(tmp_path, declared):
    model = pair_model([op("Concat", ["a", "b"], ["y"], axis=0)])
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, declared))
    a, b = floats(3, 4), floats(2, 4)
    agree(tmp_path, model, {"a": a, "b": b}, expected={"y": np.concatenate([a, b])})
    miai("check", tmp_path / "model.onnx", "--dim", "n=2", "--backend", "cpu", "--save", tmp_path / "record")
    miai("check", tmp_path / "model.onnx", "--expected", tmp_path / "record", "--backend", "cpu")
