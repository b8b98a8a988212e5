"""The ONNX importer itself: files, tensors, functions, If, and what it refuses."""

import json
import os
import random
import re

import numpy as np
import pytest
from bad_input import cut_lengths, refused
from onnx_models import agree, assert_close, helper, make_model, onnx, refusal, save
from support import DTYPES, FULL, SOURCE, miai, miai_json, run_model

op = helper.make_node
X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
W = np.linspace(-1, 1, 600, dtype=np.float32).reshape(3, 200)


def small_network(**options):
    nodes = [op("MatMul", ["x", "w"], ["h"], name="dense"), op("Add", ["h", "b"], ["s"]), op("Relu", ["s"], ["y"])]
    return make_model(nodes, {"x": X}, ["y"], constants={"w": W, "b": W[0]}, **options)


def test_info_gives_names_sizes_and_metadata(tmp_path):
    model = small_network(symbolic={"x": ["rows", 3]})
    helper.set_model_props(model, {"author": "ü"})
    model.domain, model.model_version, model.doc_string, model.graph.doc_string = "org.own", 7, "whole", "graph"
    report = miai_json("info", save(tmp_path, model), "--dim", "rows=4")["model"]
    facts = {"domain": "org.own", "model_version": 7, "description": "whole", "graph_description": "graph"}
    assert report["metadata"]["onnx"].items() >= {**facts, "graph_name": "test"}.items()
    assert report["format"] == "onnx"
    assert [(each["name"], each["shape"]) for each in report["inputs"]] == [("x", ["rows", 3])]
    assert [(each["name"], each["shape"]) for each in report["outputs"]] == [("y", ["rows", 200])]
    assert report["metadata"]["onnx"]["opset"] == 21
    assert report["metadata"]["onnx"]["properties"] == {"author": "ü"}


@pytest.mark.parametrize("open_size", [None, "?", "None", -1])
def test_sizes_without_a_name_are_independent(tmp_path, open_size):
    model = make_model([op("Neg", ["x"], ["y"])], {"x": X}, ["y"], symbolic={"x": [open_size, open_size]})
    agree(tmp_path, model, {"x": X}, expected={"y": -X})


def test_a_converted_model_gives_the_same(tmp_path):
    model = small_network(symbolic={"x": ["rows", 3]})
    miai("convert", save(tmp_path, model), tmp_path / "out.json")
    assert_close(run_model(tmp_path, tmp_path / "out.json", {"x": X})["y"], np.maximum(X @ W + W[0], 0))


def test_a_property_that_is_given_twice_survives_conversion(tmp_path):
    model = small_network()
    model.metadata_props.extend(onnx.StringStringEntryProto(key="author", value=value) for value in "ab")
    miai("convert", save(tmp_path, model), tmp_path / "model.json")
    assert miai_json("info", tmp_path / "model.json")["model"]["metadata"]["onnx"]["properties"] == {"author": "a"}


def test_outputs_may_be_inputs_constants_and_the_same_tensor(tmp_path):
    nodes = [op("Identity", ["x"], ["a"]), op("Identity", ["a"], ["b"])]
    model = make_model(nodes, {"x": X}, ["x", "a", "b", "c", "a"], constants={"c": W})
    agree(tmp_path, model, {"x": X}, expected={"x": X, "a": X, "b": X, "c": W})


def test_integer_products_stay_exact_at_half_precision(tmp_path):
    a, b = np.random.default_rng(0).integers(-(2**15), 2**15, (2, 40, 40), np.int32)
    model = make_model([op("MatMul", ["a", "b"], ["y"])], {"a": a}, ["y"], constants={"b": b})
    agree(tmp_path, model, {"a": a}, "--precision", "half", expected={"y": a @ b})
    miai("convert", tmp_path / "model.onnx", tmp_path / "out.json")
    assert miai_json("info", tmp_path / "out.json", "--precision", "half")["session"]["precision"] == "half"


# ---- Tensors ----


def extremes(dtype):
    kind = np.dtype(dtype).kind
    limits = np.iinfo(dtype) if kind in "iu" else np.finfo(dtype) if kind == "f" else None
    return np.array([[limits.min, limits.max, 1] if limits else [True, False, True]] * 70, dtype)


def as_fields(name, array):
    return helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array.flatten())


@pytest.mark.parametrize("store", [lambda name, array: onnx.numpy_helper.from_array(array, name), as_fields])
def test_every_type_is_read_from_models_and_tensor_files(tmp_path, store):
    arrays = {name: extremes(dtype) for name, dtype in DTYPES.items()}
    model = make_model([], arrays, [*arrays, *(f"stored_{name}" for name in arrays)])
    model.graph.initializer.extend(store(f"stored_{name}", array) for name, array in arrays.items())
    options = []
    for name, array in arrays.items():
        onnx.save_tensor(store("other", array), tmp_path / f"{name}.pb")
        options += ["--input", f"{name}={tmp_path / name}.pb"]
    miai("run", save(tmp_path, model), *options, "--output-dir", tmp_path)
    for name, array in arrays.items():
        for stem in (name, f"stored_{name}"):
            np.testing.assert_array_equal(np.load(tmp_path / f"{stem}.npy"), array, strict=True)


def test_a_tensor_file_is_converted_like_a_npy_file(tmp_path):
    model = save(tmp_path, make_model([], {"x": np.int8(0)}, ["x"]))
    onnx.save_tensor(as_fields("x", np.array(-7.0)), tmp_path / "x.pb")
    assert (
        "converted from float64 to i8"
        in miai("run", model, "--input", f"x={tmp_path}/x.pb", "--output-dir", tmp_path).stderr
    )
    assert np.load(tmp_path / "x.npy") == -7
    onnx.save_tensor(as_fields("x", np.array(300)), tmp_path / "x.pb")
    refused("run", model, "--input", f"x={tmp_path}/x.pb", saying=["x.pb", "300"])


def test_uint16_is_not_guessed_to_be_bf16(tmp_path):
    model = make_model([], {"x": np.uint16(0)}, ["x"])
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.BFLOAT16
    onnx.save_tensor(as_fields("x", np.array(0x3F80, np.uint16)), tmp_path / "x.pb")
    refused("run", save(tmp_path, model), "--input", f"x={tmp_path}/x.pb", saying=["numbers or their bits"])


def test_a_truncated_tensor_file_is_refused(tmp_path):
    whole, model = onnx.numpy_helper.from_array(X).SerializeToString(), save(tmp_path, small_network())
    for length in cut_lengths(len(whole)):
        (tmp_path / "x.pb").write_bytes(whole[:length])
        refused("run", model, "--input", f"x={tmp_path}/x.pb", saying=["x.pb"])


def test_constant_nodes(tmp_path):
    values = {"value": onnx.numpy_helper.from_array(X), "value_float": 0.5, "value_floats": [1.5, 2.5]}
    values |= {"value_int": -(2**62) - 1, "value_ints": [3, 2**60 + 1]}
    agree(tmp_path, make_model([op("Constant", [], [k], **{k: v}) for k, v in values.items()], {}, list(values)), {})


def test_a_tensor_must_fill_its_shape(tmp_path):
    model = small_network()
    model.graph.initializer[0].dims[1] = 2**30
    assert "tensor 'w': its shape needs 12884901888 bytes, but it holds 2400" in refusal(tmp_path, model)


# ---- External data ----


def with_external_data(folder, **options):
    folder.mkdir(exist_ok=True)
    onnx.save(small_network(), folder / "model.onnx", save_as_external_data=True, size_threshold=0, **options)
    return folder / "model.onnx"


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data(tmp_path, one_file):
    model = with_external_data(tmp_path / "m", all_tensors_to_one_file=one_file, location="weights")
    assert_close(run_model(tmp_path, model, {"x": X})["y"], np.maximum(X @ W + W[0], 0))


@pytest.mark.parametrize(
    ("key", "value", "saying"),
    [
        ("location", "../weights", "without '..'"),
        ("location", "a/../../weights", "without '..'"),
        ("location", "{outside}/weights", "relative to the model"),
        ("location", "absent", "absent"),
        ("location", "pipe", "not a regular file"),
        ("offset", "801", "truncated"),
        ("offset", str(2**64 - 1), "truncated"),
        ("offset", "-4", "'-4' is not a number of bytes"),
        ("length", "12", "needs 2400 bytes"),
    ],
)
def test_bad_external_data(tmp_path, key, value, saying):
    path = with_external_data(tmp_path / "m", location="weights")
    (tmp_path / "weights").write_bytes((tmp_path / "m/weights").read_bytes())
    os.mkfifo(tmp_path / "m/pipe")
    model = onnx.load(path, load_external_data=False)
    entry = next(each for each in model.graph.initializer[0].external_data if each.key == key)
    entry.value = value.format(outside=tmp_path)
    message = refusal(tmp_path / "m", model)
    assert saying in message
    assert "tensor 'w'" in message


def test_a_truncated_data_file_is_named_with_both_sizes(tmp_path):
    path = with_external_data(tmp_path / "m", location="weights")
    (tmp_path / "m/weights").write_bytes((tmp_path / "m/weights").read_bytes()[:1000])
    message = refusal(tmp_path / "m", onnx.load(path, load_external_data=False))
    assert all(part in message for part in ["model.onnx", "tensor 'w'", "needs 2400 bytes", "'weights' has 1000"])


# ---- Functions ----


def function(name, inputs, outputs, nodes, opset=21, **options):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("own", 1)]
    return helper.make_function("own", name, inputs, outputs, nodes, opsets, **options)


def referring(node, **references):
    for name, outer in references.items():
        node.attribute.append(onnx.AttributeProto(name=name, ref_attr_name=outer, type=onnx.AttributeProto.FLOAT))
    return node


def test_functions_nest_and_pass_attributes(tmp_path):
    leak = function(
        "Leak", ["x"], ["y"], [referring(op("LeakyRelu", ["x"], ["y"]), alpha="slope")], attributes=["slope"]
    )
    body = [referring(op("Leak", ["x"], ["h"], domain="own"), slope="outer"), op("Clip", ["h", "", "top"], ["y"])]
    block = function("Block", ["x", "top"], ["y", "h"], body, attribute_protos=[helper.make_attribute("outer", 0.5)])
    nodes = [
        op("Block", ["x", "one"], ["a", "b"], domain="own", outer=0.25),
        op("Block", ["x"], ["c"], domain="own"),
        op("Leak", ["x"], ["d"], domain="own"),
    ]
    model = make_model(nodes, {"x": X}, list("abcd"), constants={"one": np.float32(1)}, functions=[leak, block])
    slopes = {"b": 0.25, "c": 0.5, "d": 0.01}
    expected = {name: np.where(X < 0, X * np.float32(slope), X) for name, slope in slopes.items()}
    agree(tmp_path, model, {"x": X}, expected={**expected, "a": np.minimum(expected["b"], 1)})


@pytest.mark.parametrize(
    ("name", "kept"), [("é" * 5000 + "z", "é" * 100 + "z"), ("a/" * 5000 + "z", "a/" * 99 + "z")], ids="ab"
)
def test_only_the_end_of_a_long_name_goes_before_a_functions_nodes(tmp_path, name, kept):
    body = function("F", ["a"], ["b"], [op("Relu", ["a"], ["r"], name="inner"), op("Neg", ["r"], ["b"])])
    model = make_model([op("F", ["x"], ["y"], domain="own", name=name)], {"x": X}, ["y"], functions=[body])
    miai("convert", save(tmp_path, model), tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_bytes())["nodes"][0]["name"] == f"{kept}/inner"


def test_overloads_are_told_apart(tmp_path):
    functions = [function("F", ["x"], ["y"], [op(kind, ["x"], ["y"])], overload=kind) for kind in ("Neg", "Abs")]
    nodes = [op("F", ["x"], [kind], domain="own", overload=kind) for kind in ("Neg", "Abs")]
    model = make_model(nodes, {"x": X}, ["Neg", "Abs"], functions=functions)
    agree(tmp_path, model, {"x": X}, expected={"Neg": -X, "Abs": abs(X)})


def test_a_function_does_not_see_the_graphs_tensors(tmp_path):
    leaky = function("F", ["a"], ["y"], [op("Add", ["a", "x"], ["y"])])
    model = make_model([op("F", ["x"], ["y"], domain="own", name="call")], {"x": X}, ["y"], functions=[leaky])
    assert "Add, node 'call/y': it reads 'x', which nothing defines" in refusal(tmp_path, model)


def test_a_function_that_calls_itself_is_refused(tmp_path):
    call = op("F", ["x"], ["y"], domain="own")
    model = make_model([call], {"x": X}, ["y"], functions=[function("F", ["x"], ["y"], [call])])
    assert "deeper than the limit of 64" in refusal(tmp_path, model)


@pytest.mark.full
def test_functions_that_double_at_each_level_are_refused(tmp_path):
    functions = [function("F0", ["x"], ["y"], [op("Identity", ["x"], ["y"])])]
    for level in range(40):
        calls = [op(f"F{level}", [a], [b], domain="own") for a, b in ("xh", "hy")]
        functions.append(function(f"F{level + 1}", ["x"], ["y"], calls))
    model = make_model([op("F40", ["x"], ["y"], domain="own")], {"x": X}, ["y"], functions=functions)
    assert "limit of 2000000 nodes" in refusal(tmp_path, model)


# ---- If ----


def branch(*nodes):
    return helper.make_graph(nodes, "branch", [], [onnx.ValueInfoProto(name=nodes[-1].output[0])])


def by_first_size(when_one, otherwise, inputs, constants=None):
    """As PyTorch exports squeeze() on an open size."""
    nodes = [
        op("Shape", ["x"], ["rows"], end=1),
        op("Equal", ["rows", "one"], ["single"]),
        op("If", ["single"], ["chosen"], then_branch=when_one, else_branch=otherwise),
        op("Neg", ["chosen"], ["y"]),
    ]
    constants = {"one": np.array([1]), "zero": np.array([0]), **(constants or {})}
    return make_model(nodes, inputs, ["y"], constants=constants, symbolic={"x": ["rows", 3]})


@pytest.mark.parametrize("rows", [1, 2])
def test_if_on_a_size_computes_only_one_branch(tmp_path, rows):
    model = by_first_size(branch(op("Squeeze", ["x", "zero"], ["a"])), branch(op("Abs", ["x"], ["b"])), {"x": X})
    expected = -X[0] if rows == 1 else -abs(X)
    agree(tmp_path, model, {"x": X[:rows]}, expected={"y": expected})
    miai("convert", tmp_path / "model.onnx", tmp_path / "out.json")
    assert_close(run_model(tmp_path, tmp_path / "out.json", {"x": X[:rows]})["y"], expected)


def test_a_branch_that_is_taken_and_does_not_fit_names_its_node(tmp_path):
    model = by_first_size(
        branch(op("Abs", ["x"], ["b"])), branch(op("Squeeze", ["x", "zero"], ["a"], name="bad")), {"x": X}
    )
    refused("bench", save(tmp_path, model), "--dim", "rows=2", saying=["node 'bad"])


def test_only_the_taken_branch_can_fail_a_run(tmp_path):
    inputs = {"x": X, "at": np.array([1])}
    model = by_first_size(branch(op("Abs", ["x"], ["a"])), branch(op("Gather", ["x", "at"], ["b"])), inputs)
    agree(tmp_path, model, {**inputs, "x": X[:1]}, expected={"y": -abs(X[:1])})
    with pytest.raises(AssertionError, match="Gather node 'b'"):
        agree(tmp_path, model, {**inputs, "at": np.array([2])}, expected={"y": X})


@pytest.mark.parametrize(("outer", "inner"), [(True, True), (True, False), (False, True)])
def test_nested_ifs_on_inputs(tmp_path, outer, inner):
    choose = op(
        "If", ["inner"], ["c"], then_branch=branch(op("Neg", ["h"], ["a"])), else_branch=branch(op("Exp", ["h"], ["b"]))
    )
    taken = branch(op("Abs", ["x"], ["h"]), choose)
    nodes = [op("If", ["outer"], ["y"], then_branch=taken, else_branch=branch(op("Relu", ["x"], ["h"])))]
    inputs = {"x": X, "outer": np.array(outer), "inner": np.array([inner])}
    agree(tmp_path, make_model(nodes, inputs, ["y"]), inputs)


def test_a_branch_that_can_never_be_taken_may_hold_anything(tmp_path):
    branches = {
        "then_branch": branch(op("Abs", ["x"], ["a"])),
        "else_branch": branch(op("RegexFullMatch", ["x"], ["b"])),
    }
    model = make_model([op("If", ["c"], ["y"], **branches)], {"x": X}, ["y"], constants={"c": np.array(True)})
    agree(tmp_path, model, {"x": X}, expected={"y": abs(X)})


# ---- Refusals ----


def test_all_that_cannot_run_is_listed_at_once(tmp_path):
    inner = branch(op("ImageDecoder", ["x"], ["d"]))
    nodes = [
        op("RegexFullMatch", ["x"], ["a"], name="first"),
        op("Relu", ["a"], ["b"]),
        op("RegexFullMatch", ["b"], ["c"]),
        op("Special", ["b"], ["e"], domain="vendor"),
        op("Neg", ["x"], ["f"], novel=1),
        op("If", ["b"], ["g"], then_branch=inner, else_branch=inner),
        op("Cast", ["x"], ["h"], to=onnx.TensorProto.COMPLEX64),
        op("Identity", ["text"], ["i"]),
    ]
    lines = refusal(tmp_path, make_model(nodes, {"x": X, "text": np.array(["a"], object)}, "cefghi")).splitlines()
    assert lines[0].endswith("because of input 'text', RegexFullMatch, vendor.Special, Neg, ImageDecoder, Cast")
    assert lines[1:] == [
        "  input 'text': type string is not supported",
        "  RegexFullMatch, node 'first' and 1 more: the op is not supported",
        "  vendor.Special, node 'e': the op is not supported",
        "  Neg, node 'f': attribute 'novel' is not supported",
        "  ImageDecoder, node 'd' and 1 more: the op is not supported",
        "  Cast, node 'h': type complex64 is not supported",
    ]


def test_each_reason_of_one_op_is_listed(tmp_path):
    nodes = [op("Cast", ["x"], [name], to=to) for name, to in zip("abc", (14, 8, 14), strict=True)]
    nodes += [op("Neg", ["x"], ["d"], novel=1), op("Neg", ["x"], ["e"], other=1)]
    nodes += [op("Abs", [name], [f"{name}2"]) for name in ("absent", "missing")]
    lines = refusal(tmp_path, make_model(nodes, {"x": X}, [node.output[0] for node in nodes])).splitlines()
    assert lines[0].endswith("because of Cast, Neg, Abs")
    assert lines[1:] == [
        "  Cast, node 'a' and 1 more: type complex64 is not supported",
        "  Cast, node 'b': type string is not supported",
        "  Neg, node 'd': attribute 'novel' is not supported",
        "  Neg, node 'e': attribute 'other' is not supported",
        "  Abs, node 'absent2' and 1 more: it reads 'absent', which nothing defines",
    ]


def test_a_newer_opset_asks_for_an_upgrade(tmp_path):
    assert "opset is 99, and this miai reads 1 to 29: upgrade miai" in refusal(tmp_path, small_network(opset=99))


@pytest.mark.parametrize(
    ("nodes", "saying"),
    [
        ([op("Abs", ["h"], ["y"])], "it reads 'h', which nothing defines"),
        ([op("Abs", ["x"], ["y"]), op("Neg", ["x"], ["y"])], "tensor 'y' is defined twice"),
        ([op("Abs", ["x", "x"], ["y"])], "it cannot take 2 inputs"),
        ([op("Add", ["", "x"], ["y"])], "input 0 is left out"),
        ([op("Abs", ["x"], ["h", "y"])], "Abs, node 'h': its output 'y' is not supported"),
        ([op("Softmax", ["x"], ["y"], axis=0.5)], "attribute 'axis' must be an integer"),
        ([op("Abs", ["x"], ["h"])], "output 'y'"),
    ],
)
def test_an_invalid_graph_is_refused(tmp_path, nodes, saying):
    assert saying in refusal(tmp_path, make_model(nodes, {"x": X}, ["y"]))


def test_an_output_must_have_its_declared_type(tmp_path):
    model = small_network()
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT32
    assert "output 'y': it is declared as i32, but its nodes make it f32" in refusal(tmp_path, model)


def test_a_name_that_is_not_utf8_is_refused(tmp_path):
    (tmp_path / "m.onnx").write_bytes(small_network().SerializeToString().replace(b"dense", b"de\xff\xfee"))
    assert "not UTF-8" in miai("info", tmp_path / "m.onnx", status=2).stderr


def test_a_backslash_hides_no_byte_of_a_name(tmp_path):
    model = make_model([op("Relu", ["x"], ["y"], name="a\\Z")], {"x": X}, ["y"])
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString().replace(b"a\\Z", b"a\\\xff"))
    assert "not UTF-8" in miai("info", tmp_path / "model.onnx", status=2).stderr


@pytest.mark.parametrize("name", ["a\\é", "\\u0000", "z" + "é" * 150], ids=["backslash", "escape", "long"])
def test_any_utf8_name_survives_conversion(tmp_path, name):
    model = make_model([op("Softsign", ["x"], ["y"], name=name)], {"x": X}, ["y"])
    miai("convert", save(tmp_path, model), tmp_path / "model.json")
    assert_close(run_model(tmp_path, tmp_path / "model.json", {"x": X})["y"], X / (1 + abs(X)))


def test_a_truncated_model_is_refused(tmp_path):
    whole = make_model([op("Add", ["x", "b"], ["y"])], {"x": X}, ["y"], constants={"b": X}).SerializeToString()
    for length in cut_lengths(len(whole)):
        (tmp_path / "m.onnx").write_bytes(whole[:length])
        refused("info", tmp_path / "m.onnx", saying=["m.onnx"])


def test_damaged_models_never_crash(tmp_path):
    model = by_first_size(branch(op("Squeeze", ["x", "zero"], ["a"])), branch(op("Abs", ["x"], ["b"])), {"x": X})
    whole, rng = model.SerializeToString(), random.Random(5)
    for _ in range(600 if FULL else 30):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
        (tmp_path / "m.onnx").write_bytes(damaged)
        done = miai("info", tmp_path / "m.onnx", "--json", status=(0, 2))
        assert json.loads(done.stdout) if done.returncode == 0 else "m.onnx" in done.stderr


def test_the_manual_lists_exactly_the_ops_that_are_read(tmp_path):
    table = (SOURCE / "docs/onnx.md").read_text().split("## Ops")[1].split("Any other op")[0]
    listed = {word for line in table.splitlines() if line.startswith("|") for word in line.split("|")[2].split()}
    names = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})
    read = set()
    for start in range(0, len(names), 25):  # as many as one message has room for
        some = names[start : start + 25]
        model = make_model([op(name, [], [name]) for name in some], {}, some, opset=29)
        unknown = re.findall(r"  (\w+), node .*: the op is not supported", refusal(tmp_path, model))
        read |= set(some) - set(unknown)
    assert read == listed - {"ops", "---"}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("axis", "constant", "fused"), [(-1, False, 1), (-1, True, 1), (-2, False, 0)])
def test_onnxs_expansion_of_attention_is_put_together(tmp_path, dtype, axis, constant, fused):
    inputs = dict(zip("qkv", np.random.default_rng(1).normal(size=(3, 2, 2, 4, 4)).astype(dtype), strict=True))
    constants = {"axes": np.array([axis]), "lowest": dtype(-np.inf), "zero": dtype(0)}
    (constants if constant else inputs)["mask"] = np.triu(np.full((4, 4), -np.inf, dtype), int(constant))
    nodes = [
        op("MatMul", ["q", "k"], ["product"]),
        op("Add", ["product", "mask"], ["scores"]),
        op("Softmax", ["scores"], ["weights"]),
        op("ReduceMax", ["mask", "axes"], ["top"]),
        op("Equal", ["top", "lowest"], ["hidden"]),
        op("Where", ["hidden", "zero", "weights"], ["safe"]),
        op("MatMul", ["safe", "v"], ["y"]),
    ]
    agree(tmp_path, make_model(nodes, inputs, ["y"], constants=constants), inputs)
    assert ("Attention" in json.dumps(miai_json("info", tmp_path / "model.onnx")["plan"])) == fused
