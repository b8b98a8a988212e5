"""Reading and writing manifests and their safetensors files."""

import copy
import json
import os
import random
import struct

import numpy as np
import pytest
from bad_input import cut_lengths, fits_schema, refused
from manual import examples
from support import DTYPES, miai, miai_json, node, run_model, validate, write_manifest

REFERENCE = ("--backend", "reference")
HASH, ROOT = examples("manifest.md", "json")
MODEL = {
    "miai": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["batch", 2]}],
    "constants": {"half": {"dtype": "f32", "shape": [], "values": [0.5]}},
    "nodes": [node("Mul", ["x", "half"], "scaled"), {**node("Softmax", ["scaled"], "y", axis=1), "name": "mix"}],
    "outputs": ["y"],
}
REMOVED = object()


def save(folder, document, name="model.json"):
    path = folder / name
    path.write_text(json.dumps(document))
    return path


def changed(place, value):
    """MODEL with another value at a place such as "nodes/0/op"."""
    document = parent = copy.deepcopy(MODEL)
    *above, last = (int(step) if step.isdigit() else step for step in place.split("/"))
    for step in above:
        parent = parent[step]
    if value is REMOVED:
        del parent[last]
    else:
        parent[last] = value
    return document


def constant(dtype, *values):
    return {"dtype": dtype, "shape": [len(values)], "values": list(values)}


def only_outputs(names, **rest):
    return {"miai": 1, "inputs": [], "nodes": [], "outputs": list(names), **rest}


def convert(model):
    target = model.with_name("converted.json")
    miai("convert", model, target)
    document = json.loads(target.read_text())
    validate(document, "manifest")
    return target, document


def refuse(model, *saying):
    target = model.with_name("converted.json")
    refused("convert", model, target, saying=[model, *saying])
    assert not target.exists()


def pack(arrays, **changes):
    """A safetensors file without any padding, in which `changes` override entries' fields."""
    header, data = {"__metadata__": {"format": "np"}}, b""
    for name, array in arrays.items():
        kind = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": offsets, **changes.get(name, {})}
        data += array.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def unpack(path):
    """Each tensor's bytes. The format allows no gaps, and miai aligns each tensor."""
    content = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    tensors, position = {}, 0
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        begin, end = entry["data_offsets"]
        assert begin == position and (start + begin) % ((end - begin) // np.prod(entry["shape"], dtype=int)) == 0
        tensors[name], position = content[start + begin : start + end], end
    assert start + position == len(content)
    return tensors


def weighted(folder, arrays, outputs=None, **changes):
    (folder / "model.safetensors").write_bytes(pack(arrays, **changes))
    return save(folder, only_outputs(outputs or arrays, weights="model.safetensors"))


def test_the_hash_example_runs(tmp_path):
    validate(HASH, "manifest")
    squares = np.array([[0, 1, 3], [2, 2, 2]], np.int32)
    result = run_model(tmp_path, save(tmp_path, HASH), {"squares": squares}, *REFERENCE)
    assert result["hash"].tolist() == [17939437226411165961 ^ 1 ^ 2 ^ 2**63, 17939437226411165961 ^ 4]


def test_the_requirement_example_runs_also_once_converted(tmp_path):
    model = save(tmp_path, ROOT)
    converted, document = convert(model)
    assert document == ROOT
    for path in model, converted:
        assert run_model(tmp_path, path, {"x": np.float32([[4, 9]])}, *REFERENCE)["root"].tolist() == [[2, 3]]
        np.save(tmp_path / "negative.npy", np.float32([[4, -9]]))
        refused("run", path, "--input", f"x={tmp_path}/negative.npy", *REFERENCE, saying=["x must not be negative"])


BAD_FORM = [
    ("miai", REMOVED, ["not a miai manifest"]),
    ("miai", "1", ["must be the number 1"]),
    ("miai", 0, ["must be the number 1"]),
    ("ouputs", [], ["unknown key 'ouputs'", "did you mean 'outputs'"]),
    ("nodes", REMOVED, ["'nodes' is missing"]),
    ("nodes", {}, ["nodes must be a list, not an object"]),
    ("metadata", None, ["metadata must be an object, not null"]),
    ("outputs", [], ["at least one"]),
    ("outputs", ["y", "y"], ["outputs[1]", "twice"]),
    ("outputs", [3], ["outputs[0]", "must be a string"]),
    ("weights", "/model.safetensors", ["relative"]),
    ("weights", "../model.safetensors", ["'..'"]),
    ("weights", "a/../../model.safetensors", ["'..'"]),
    ("weights", "", ["relative"]),
    ("dims", {"batch": 0}, ["dims 'batch'", "1 or more"]),
    ("inputs/0", "x", ["inputs[0]", "must be an object"]),
    ("inputs/0/name", "", ["inputs[0]", "empty"]),
    ("inputs/0/dtype", "F32", ["inputs[0] 'x'", "did you mean 'f32'"]),
    ("inputs/0/shape", [-1, 2], ["shape[0]", '"batch"']),
    ("inputs/0/shape", [None, 2], ["shape[0]", '"batch"']),
    ("inputs/0/shape", [1.5, 2], ["shape[0]", "1.5"]),
    ("inputs/0/shape", [2, 2**31], ["shape[1]", "limit"]),
    ("inputs/0/shape", [1] * 9, ["limit of 8"]),
    ("constants/half/shape", ["batch"], ["constants 'half'", "shape[0]"]),
    ("constants/half/values", [[0.5]], ["values[0]", "not a list"]),
    ("constants/half/values", ["0.5"], ["values[0]", "not the string"]),
    ("constants/extra", constant("u64", 2**53), ["constants 'extra'", "values[0]", "as a string"]),
    ("constants/extra", constant("i32", 0, 1.5), ["values[1]", "1.5 does not fit in i32"]),
    ("constants/extra", constant("i32", "0x10"), ["decimal"]),
    ("constants/extra", constant("i32", True), ["must be a number"]),
    ("constants/extra", constant("bool", 2), ["2 does not fit in bool"]),
    ("nodes/1/attributes", {}, ["nodes[1] 'mix'", "did you mean 'attrs'"]),
    ("nodes/1/outputs", ["y", "z"], ["nodes[1] 'mix'", "exactly one"]),
    ("nodes/1/inputs", [0], ["nodes[1] 'mix'", "must be a string"]),
    ("requires", [{"tensor": "y"}], ["requires[0]", "'message' is missing"]),
]
BAD_MEANING = [
    ("weights", "absent.safetensors", ["absent.safetensors", "No such file"]),
    ("outputs", ["scale"], ["outputs[0]", "did you mean 'scaled'"]),
    ("dims", {"bach": 2}, ["did you mean 'batch'"]),
    ("inputs/0/shape", [2**31 - 1] * 3, ["inputs[0] 'x'", "limit"]),
    ("constants/half/shape", [2**30, 2], ["2147483648 values", "there are 1"]),
    ("constants/x", constant("f32", 1), ["constants 'x'", "already defined, by inputs[0]"]),
    ("constants/half", constant("f32", 1, 2, 3), ["nodes[0] 'scaled'", "3"]),
    ("constants/extra", constant("u8", 256), ["256 does not fit in u8"]),
    ("constants/extra", constant("u8", -1), ["-1 does not fit in u8"]),
    ("constants/extra", constant("i64", str(2**63)), ["does not fit in i64"]),
    ("constants/extra", constant("u64", str(2**64)), ["does not fit in u64"]),
    ("constants/extra", constant("f16", 65520), ["does not fit in f16"]),
    ("constants/extra", constant("f32", 1e39), ["does not fit in f32"]),
    ("nodes/1/op", "SoftMax", ["nodes[1] 'mix'", "did you mean 'Softmax'"]),
    ("nodes/1/op", "Input", ["unknown op"]),
    ("nodes/1/attrs", {"axes": 1}, ["nodes[1] 'mix'", "did you mean 'axis'"]),
    ("nodes/1/attrs", {"axis": [1]}, ["attribute 'axis'", "not a list"]),
    ("nodes/1/inputs", ["scale"], ["nodes[1] 'mix'", "did you mean 'scaled'"]),
    ("nodes/1/outputs", ["scaled"], ["nodes[1] 'mix'", "already defined, by nodes[0]"]),
    ("nodes/0/inputs", ["x", "y"], ["cycle: 'scaled' -> 'mix' -> 'scaled'"]),
    ("nodes/0/inputs", ["x", "scaled"], ["cycle: 'scaled' -> 'scaled'"]),
    ("nodes/1", node("Cast", ["x"], "y"), ["Cast needs the attribute 'to'"]),
    ("nodes/1", node("Cast", ["x"], "y", to="int32"), ["attribute 'to'", "did you mean 'i32'"]),
    ("nodes/1", node("Gelu", ["x"], "y", approximate="fast"), ["none, tanh"]),
    ("nodes/1", node("ReduceSum", ["x"], "y", keepdims=2), ["attribute 'keepdims'", "0, 1"]),
    ("nodes/1", node("Reshape", ["x", "x"], "y", shape=[-1]), ["both"]),
    ("requires", [{"tensor": "y", "message": ""}], ["requires[0]", "bool"]),
]


@pytest.mark.parametrize(("place", "value", "saying"), BAD_FORM)
def test_the_code_and_the_schema_refuse_a_bad_form(tmp_path, place, value, saying):
    assert not fits_schema(changed(place, value), "manifest")
    refuse(save(tmp_path, changed(place, value)), *saying)


@pytest.mark.parametrize(("place", "value", "saying"), BAD_MEANING)
def test_a_bad_meaning_is_refused(tmp_path, place, value, saying):
    refuse(save(tmp_path, changed(place, value)), *saying)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("$schema", "manifest.schema.json"),
        ("inputs/0/shape", [0, 2.0]),
        ("inputs", [*MODEL["inputs"], {"name": "unread", "dtype": "bool", "shape": []}]),
        ("constants/extra", constant("bool", True, False, 0, 1)),
        ("constants/extra", constant("i8", "-128", "007", 127)),
        ("nodes/1", node("ReduceSum", ["x"], "y", axes=["-1"], keepdims=False)),
        ("nodes/1/attrs", {}),
        ("requires", []),
    ],
)
def test_the_code_and_the_schema_accept(tmp_path, place, value):
    validate(changed(place, value), "manifest")
    assert convert(save(tmp_path, changed(place, value)))[1]["outputs"] == ["y"]


def test_a_newer_version_is_named_before_its_unknown_keys(tmp_path):
    refuse(save(tmp_path, {"functions": [], **MODEL, "miai": 2}), "version 2", "version 1", "upgrade miai")


@pytest.mark.parametrize(
    ("content", "saying"),
    [
        (b"", ["none of the formats", "manifest", "KataGo", "empty"]),
        (b"PK\x03\x04rest", ["none of the formats", "manifest", "KataGo", "ONNX", "50 4b 03 04", "zip"]),
        (b"version https://git-lfs.github.com/spec/v1\n", ["Git LFS"]),
        (json.dumps(MODEL).encode("utf-16"), ["UTF-16"]),
        (struct.pack("<Q", ord("{")) + b'{"__metadata__":{}}'.ljust(ord("{")), ["safetensors"]),
        (b'{"miai": 1,\n  "nodes": [,]}    ', ["line 2, column 13", "UTF-8 JSON"]),
        (b'{"miai": 1, "miai": 1}', ["'miai' appears twice"]),
        (b'{"nodes": [{}, {"attrs": {"axis": 0, "axis": 1}}]}', ["nodes[1]: attrs: the key 'axis' appears twice"]),
        (b'{"metadata": ' + b"[" * 100_000, ["nested"]),
        (json.dumps(MODEL).replace("0.5", "1e999").encode(), ["values[0]", "too large"]),
    ],
    ids=range(10),
)
def test_a_foreign_or_broken_file_is_refused(tmp_path, content, saying):
    (tmp_path / "model.json").write_bytes(content)
    refuse(tmp_path / "model.json", *saying)


def test_windows_text_reads_the_same(tmp_path):
    model = tmp_path / "model.json"
    model.write_bytes(("\n" + json.dumps(MODEL, indent="\t") + "\n").replace("\n", "\r\n").encode("utf-8-sig"))
    assert convert(model)[1] == MODEL


def test_truncated_files_are_refused(tmp_path):
    model = weighted(tmp_path, {"w": np.ones(5, np.float32)})
    for path in tmp_path / "model.safetensors", model:
        content = path.read_bytes()
        for length in cut_lengths(len(content)):
            path.write_bytes(content[:length])
            refuse(model, path)


def test_nodes_come_in_any_order(tmp_path):
    nodes = [node("Add", [f"t{i}", f"t{i // 2}"], f"t{i + 1}") for i in range(40)]
    random.Random(1).shuffle(nodes)
    values = [1]
    for i in range(40):
        values.append(values[i] + values[i // 2])
    document = only_outputs(["t40"], inputs=[{"name": "t0", "dtype": "i64", "shape": []}], nodes=nodes)
    assert run_model(tmp_path, save(tmp_path, document), {"t0": np.int64(1)}, *REFERENCE)["t40"] == values[40]


def test_a_long_chain_listed_backwards_is_sorted_and_a_long_cycle_named(tmp_path):
    count = 100_000
    nodes = [node("Neg", [f"t{i}"], f"t{i + 1}") for i in range(count)]
    document = only_outputs([f"t{count}"], nodes=[*nodes[::-1], node("Neg", [f"t{count}"], "t0")])
    refuse(save(tmp_path, document), "cycle", "'t0' -> 't1' -> 't2'", "more")
    document.update(inputs=[{"name": "t0", "dtype": "f32", "shape": [1]}], nodes=nodes[::-1])
    miai("convert", save(tmp_path, document), tmp_path / "sorted.json")
    assert json.loads((tmp_path / "sorted.json").read_text())["nodes"] == nodes


def test_inputs_and_constants_may_be_outputs(tmp_path):
    x = np.float32([[1, 2]])
    result = run_model(tmp_path, save(tmp_path, changed("outputs", ["x", "half"])), {"x": x}, *REFERENCE)
    assert (result["x"].tolist(), result["half"].tolist()) == ([[1, 2]], 0.5)


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        ({"data_offsets": [0, 100]}, ["tensor 'w'", "byte 100", "only 24", "truncated"]),
        ({"data_offsets": [8, 4]}, ["tensor 'w'", "data_offsets"]),
        ({"data_offsets": [-1, 4]}, ["tensor 'w'", "data_offsets"]),
        ({"shape": [7]}, ["tensor 'w'", "needs 28 bytes", "24"]),
        ({"shape": [2**31 - 1] * 4}, ["tensor 'w'", "limit"]),
        ({"shape": None}, ["tensor 'w'", "shape"]),
        ({"dtype": "C64", "shape": [3]}, ["tensor 'w'", "no type C64"]),
    ],
)
def test_a_bad_weight_is_refused(tmp_path, change, saying):
    refuse(weighted(tmp_path, {"w": np.ones(6, np.float32)}, w=change), "model.safetensors", *saying)


def test_weights_that_overlap_are_refused(tmp_path):
    arrays = {"w": np.ones(6, np.float32), "v": np.ones(1, np.float32)}
    refuse(weighted(tmp_path, arrays, v={"shape": [6], "data_offsets": [0, 24]}), "tensor 'v'", "overlap")


def test_weights_that_are_a_pipe_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    refuse(save(tmp_path, only_outputs(["w"], weights="pipe")), "pipe", "not a regular file")


def test_a_missing_weight_suggests_the_nearest(tmp_path):
    refuse(weighted(tmp_path, {"conv.weight": np.ones(1, np.float32)}, ["conv.weights"]), "did you mean 'conv.weight'")


def test_weights_may_be_misaligned_linked_and_beside_unusable_ones(tmp_path):
    arrays = {"byte": np.uint8([7]), "w": np.float32([1, 2]), "byte2": np.uint8([7]), "v": np.int64([-3])}
    (tmp_path / "blob").write_bytes(pack({**arrays, "unused": np.float64([1])}))
    (tmp_path / "a..b").mkdir()
    (tmp_path / "a..b" / "link").symlink_to("../blob")
    result = run_model(tmp_path, save(tmp_path, only_outputs(arrays, weights="a..b/link")), {}, *REFERENCE)
    assert {name: value.tolist() for name, value in result.items()} == {k: v.tolist() for k, v in arrays.items()}


def test_conversion_keeps_every_bit_also_onto_its_own_files(tmp_path):
    rng = np.random.default_rng(2)
    arrays = {"edges": np.float32([-0.0, np.inf, -np.inf, 1e-45, 3.4028235e38, 0.1]), "empty": np.zeros((0, 3), "f4")}
    arrays.update(payload=np.uint32([0xFFC12345]).view(np.float32), ends=np.int64([-(2**63), 2**53, 2**53 - 1]))
    for name, kind in DTYPES.items():
        for number, count in enumerate([16] * 8 + [17, 33]):
            noise = np.frombuffer(rng.bytes(count * np.dtype(kind).itemsize), np.uint8)
            arrays[f"{name}_{number}"] = (noise & 1 if name == "bool" else noise).view(kind)
    model = weighted(tmp_path, arrays)
    miai("convert", model, model)

    document, stored = json.loads(model.read_text()), unpack(tmp_path / "model-2.safetensors")
    validate(document, "manifest")
    assert {"edges", "ends", "f32_0"} <= document["constants"].keys() and {"payload", "u8_8"} <= stored.keys()
    for name, entry in document["constants"].items():
        parse = float if entry["dtype"].startswith("f") else int
        stored[name] = np.array([parse(value) for value in entry["values"]], DTYPES[entry["dtype"]]).tobytes()
    expected = {name: array.tobytes() for name, array in arrays.items()}
    assert stored == expected
    assert {name: array.tobytes() for name, array in run_model(tmp_path, model, {}, *REFERENCE).items()} == expected


def test_conversion_keeps_names_attributes_and_metadata(tmp_path):
    odd = 'a "b"\\\n\t\u00e9\u56f2 %s'
    document = {
        "miai": 1,
        "name": odd,
        "inputs": [{"name": odd, "dtype": "f32", "shape": [odd, 2]}, {"name": "to", "dtype": "i64", "shape": [1]}],
        "dims": {odd: 19},
        "constants": {"gain": constant("f32", 0.1, 2), "wide": constant("bf16", 1.5, "-inf")},
        "nodes": [
            {**node("RMSNormalization", [odd, "gain"], "a", axis=1, epsilon=0.1 + 0.2), "name": odd},
            node("Gelu", ["a"], "b", approximate="tanh"),
            node("Slice", ["b"], "c", starts=[0], ends=[str(2**63 - 1)], axes=[0]),
            node("Reshape", ["c", "to"], "d"),
            node("Cast", ["d"], "e", to="f32"),
            node("Concat", ["e", "e"], "y", axis=0),
        ],
        "outputs": ["y", odd],
        "metadata": {odd: [None, True, 0.1 + 0.2, 2**53 - 1, {"deep": [odd]}], "empty": {}},
    }
    converted, written = convert(save(tmp_path, document))
    assert written == document
    assert sum('"op"' in line for line in converted.read_text().splitlines()) == len(document["nodes"])
    assert not converted.with_suffix(".safetensors").exists()


def test_conversion_leaves_out_defaults(tmp_path):
    assert (
        "attrs" not in convert(save(tmp_path, changed("nodes/1", node("Mod", ["x", "x"], "y", fmod=0))))[1]["nodes"][1]
    )


def test_a_tensor_may_have_the_name_that_safetensors_reserves(tmp_path):
    document = only_outputs(["__metadata__"], constants={"__metadata__": constant("i8", *range(20))})
    converted, _ = convert(save(tmp_path, document))
    assert run_model(tmp_path, converted, {}, *REFERENCE)["__metadata__"].tolist() == list(range(20))


@pytest.mark.parametrize("target", ["model.safetensors", "absent/model.json"])
def test_a_target_that_cannot_be_a_manifest_is_refused(tmp_path, target):
    model = weighted(tmp_path, {"w": np.ones(20, np.float32)})
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    refused("convert", model, tmp_path / target, saying=[(tmp_path / target).with_suffix("")])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def named(folder, name):
    path = folder / "model.json"
    path.write_bytes(b'{\n"name": "' + name + b'", ' + json.dumps(MODEL).encode()[1:])
    return path


@pytest.mark.parametrize(
    "name", [b"\xe9t\xe9", b"\x80", b"\xc0\xaf", b"\xe2\x82", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\\u0000", b"\0"]
)
def test_characters_that_would_be_lost_are_refused(tmp_path, name):
    cause = "a NUL character" if name.isascii() else "another encoding"
    refused("info", named(tmp_path, name), saying=["line 2, column 10", cause])


def test_any_other_character_is_kept(tmp_path):
    name = "\x80\u07ff\u0800\ud7ff\ue000\uffff\U00010000\U0010ffff \\u0000"
    assert convert(named(tmp_path, json.dumps(name, ensure_ascii=False)[1:-1].encode()))[1]["name"] == name


def test_metadata_keeps_every_digit(tmp_path):
    metadata = {"sum": 0.1 + 0.2, "deep": [{"steps": 2**53 - 1, "near": 1 + 2**-52}]}
    inputs = {"x": np.float32([1])}
    model = write_manifest(tmp_path, inputs, [node("Neg", ["x"], "y")], ["y"], metadata=metadata)
    assert miai_json("info", model)["model"]["metadata"] == metadata
