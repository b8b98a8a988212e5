"""`miai check` tests the plan that `run` uses, against the graph as it is written."""

import json
import shlex
import struct

import faulty
import numpy as np
import pytest
from patterns import (
    ACTIVATIONS,
    Model,
    conv,
    flax_norm,
    layer_norm,
    merge,
    operands,
    padded,
    rms_norm,
    rotated,
    swap,
)
from support import miai, miai_json, node, write_inputs, write_manifest


def attention():
    q, k, v = operands((2, 3, 5, 7, 8))
    return merge((q @ swap(k) / 3).softmax() @ v)


def scaled_conv():
    return conv(Model().input((2, 3, 4, 4)), (2, 3, 2, 2)) * (2, 1, 1)


# The op that a pattern becomes, the nodes of that op which get the fault, and a model that spells the pattern out.
PATTERNS = {
    "Silu": ("Silu", "any", lambda: ACTIVATIONS["Silu"][0](Model().input((2, 9)))),
    "Mish": ("Mish", "any", lambda: ACTIVATIONS["Mish"][0](Model().input((2, 9)))),
    "Gelu": ("Gelu", "any", lambda: ACTIVATIONS["Gelu"][0](Model().input((2, 9)))),
    "Gelu by tanh": ("Gelu", "any", lambda: ACTIVATIONS["Gelu"][-1](Model().input((2, 9)))),
    "RMSNormalization": ("RMSNormalization", "any", lambda: rms_norm(Model().input((2, 6))) * (6,)),
    "LayerNormalization": ("LayerNormalization", "any", lambda: layer_norm(Model().input((2, 6))) * (6,)),
    "RotaryEmbedding": ("RotaryEmbedding", "any", lambda: rotated(Model().input((2, 3, 5, 6)), (5,))),
    "Attention": ("Attention", "any", attention),
    "padding in a Conv": ("Conv", "padded", lambda: conv(padded(Model().input((2, 3, 4, 4)), 2, 1, 1), (2, 3, 2, 2))),
    "a scale in a Conv": ("Conv", "biased", scaled_conv),
}


def write(folder, y):
    return [y.model.write(folder, [y]), "--input-dir", write_inputs(folder / "given", y.model.inputs)]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_fault_in_a_fused_kernel_is_named(tmp_path, pattern):
    op, only, make = PATTERNS[pattern]
    model, planted = write(tmp_path, make()), faulty.options("flipped_bit", op=op, only=only)
    assert op == "Conv" or op not in miai_json("info", *model)["model"]["ops"]
    assert miai_json("check", *model, *faulty.options())["passed"]
    found = miai_json("check", *model, *planted, "--reproducer", tmp_path / "small", status=1)["localisation"]
    assert (found["verdict"], [each["op"] for each in found["fault"]["nodes"]]) == ("fault", [op])
    miai(*shlex.split(found["reproducer"]["rerun"])[1:], status=1)


def test_records_see_fused_kernels(tmp_path):
    model, planted = write(tmp_path, attention()), faulty.options("flipped_bit", op="Attention")
    miai("check", *model, "--backend", "reference", "--save", tmp_path / "right")
    miai("check", model[0], *faulty.options(), "--expected", tmp_path / "right")
    miai("check", model[0], *planted, "--expected", tmp_path / "right", status=1)
    assert "nothing was saved" in miai("check", *model, *planted, "--save", tmp_path / "wrong", status=1).stderr
    assert not (tmp_path / "wrong").exists()


def test_the_other_backend_runs_the_graph_as_written(tmp_path):
    arguments = [*write(tmp_path, attention()), *faulty.options("flipped_bit", op="Attention"), "--against", "faulty"]
    assert miai_json("check", *arguments, status=1)["same_backend"]


def test_equal_bits_are_asked_of_two_fused_plans(tmp_path):
    assert miai_json("check", *write(tmp_path, attention()), *faulty.options(), "--exact")["passed"]


def test_a_fusion_that_changes_the_result_is_named(tmp_path):
    """As it is written, mean(x * x) - mean(x)^2 cancels in float32, and the fused norm does not."""
    x = Model().input(np.random.default_rng(0).normal(size=(6, 6, 6)) + 300)
    model = write(tmp_path, flax_norm(x).softmax())
    found = miai_json("check", *model, "--backend", "cpu", "--reproducer", tmp_path / "small", status=1)["localisation"]
    ops = {each["op"] for each in found["fault"]["nodes"]}
    assert found["verdict"] == "fault_in_pattern" and "Sqrt" in ops and "Softmax" not in ops
    assert found["fault"]["kernels"] == ["LayerNormalization"]
    again = miai_json(*shlex.split(found["reproducer"]["rerun"])[1:], status=1)
    assert again["localisation"]["verdict"] == "fault_in_pattern"


def sliced_model(folder):
    """It is large enough to run 17 rows on one thread as 6, 6 and 5."""
    size = 8 << 20
    header = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    (folder / "w.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(size))
    inputs = [{"name": "x", "dtype": "f32", "shape": ["batch", 4]}, {"name": "i", "dtype": "i64", "shape": ["batch"]}]
    nodes = [node("Neg", ["x"], "a"), node("Sub", ["a", "x"], "y"), node("Gather", ["w", "i"], "z")]
    rest = {"weights": "w.safetensors", "metadata": {"miai": {"independent_rows": True}}}
    path = write_manifest(folder, {}, nodes, ["y", "z"], **rest)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"inputs": inputs}))
    return [path, "--dim", "batch=17", "--threads", 1]


def test_a_fault_in_one_slice_of_a_batch_is_named(tmp_path):
    planted = faulty.options("flipped_bit", op="Neg", only="five_rows", host="true")
    report = miai_json("check", *sliced_model(tmp_path), *planted, status=1)
    (culprit,) = report["localisation"]["fault"]["nodes"]
    assert (culprit["name"], culprit["output"]["shape"]) == ("a", [5, 4])
    assert report["outputs"][0]["worst"]["index"][0] >= 12


def test_each_slice_has_guards(tmp_path):
    model = sliced_model(tmp_path)
    assert miai_json("check", *model, *faulty.options(host="true"))["passed"]
    assert (
        "past the end"
        in miai_json("check", *model, *faulty.options("stray_write", host="true"), status=1)["stray_write"]
    )


def test_no_record_is_made_of_a_backend_that_writes_into_its_input(tmp_path):
    x = Model().input((2, 9))
    model = write(tmp_path, x.model.op("Relu", np.abs, x))
    miai("check", *model, *faulty.options("input_write"), "--save", tmp_path / "record", status=1)
    assert not (tmp_path / "record").exists()


@pytest.mark.parametrize(
    ("option", "name"),
    [
        ("--save", "record.json"),
        ("--save", "inputs/x0.npy"),
        ("--reproducer", "reproducer.json"),
        ("--reproducer", "input0.npy"),
    ],
)
def test_a_file_that_is_only_in_the_named_folder_is_not_replaced(tmp_path, option, name):
    planted = faulty.options("flipped_bit" if option == "--reproducer" else "none", op="Attention")
    arguments, foreign = [*write(tmp_path, attention()), *planted, option], tmp_path / "used" / name
    foreign.parent.mkdir(parents=True)
    foreign.write_text('{"mine": 1}')
    assert name in miai("check", *arguments, tmp_path / "used", status=2).stderr
    assert foreign.read_text() == '{"mine": 1}'
    for _ in range(2):
        miai("check", *arguments, tmp_path / "own", status=int(option == "--reproducer"))


def test_a_record_that_is_saved_again_forgets_an_optional_input(tmp_path):
    given = {"x": np.float32([1, 2]), "gain": np.float32([5, 7])}
    path = write_manifest(tmp_path, given, [node("Mul", given, "y")], ["y"])
    document = json.loads(path.read_text())
    document["inputs"][1]["default"] = "one"
    path.write_text(json.dumps(document | {"constants": {"one": {"dtype": "f32", "shape": [2], "values": [1, 1]}}}))
    folder = write_inputs(tmp_path / "given", given)
    for options, count in (["--input-dir", folder], 2), (["--input", f"x={folder}/x.npy"], 1):
        miai("check", path, *options, "--save", tmp_path / "record")
        assert len(miai_json("check", path, "--expected", tmp_path / "record")["inputs"]) == count
