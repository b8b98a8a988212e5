"""Tensors of 16 KiB or more stay in the block that the file was read into, wherever and however it stores them."""

import numpy as np
import pytest
from onnx_models import agree, helper, make_model, onnx, refusal
from starvation import configured, starve
from support import miai, run_model

COUNT = 4096
X = {"x": np.arange(COUNT, dtype=np.float32)}
RAW_PART = 100000  # the field of miai's own schema that stands for such a tensor's data


def values(seed, count=COUNT):
    return np.random.default_rng(seed).standard_normal(count).astype(np.float32)


def stored(name, array, raw):
    return helper.make_tensor(name, onnx.TensorProto.FLOAT, array.shape, array.tobytes() if raw else array, raw)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def with_tensor(folder, *fields):
    """x + w, where w has these fields besides its name, type and size. It comes first in the graph."""
    model = make_model([helper.make_node("Add", ["x", "w"], ["y"])], X, ["y"])
    tensor = onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, dims=[COUNT]).SerializeToString()
    graph = field(5, b"".join(fields) + tensor) + model.graph.SerializeToString()
    model.ClearField("graph")
    (folder / "model.onnx").write_bytes(model.SerializeToString() + field(7, graph))
    return folder / "model.onnx"


def everywhere(raw):
    """Names of all lengths put the data at every alignment."""

    def constant(name, seed):
        return helper.make_node("Constant", [], [name], value=stored("", values(seed), raw))

    def branch(name, seed):
        nodes = [constant(f"{name}_c", seed), helper.make_node("Sub", [f"{name}_c", f"{name}_w"], [name])]
        return helper.make_graph(
            nodes, name, [], [onnx.ValueInfoProto(name=name)], [stored(f"{name}_w", values(seed + 1), raw)]
        )

    names = ["w" * length for length in range(1, 6)]
    nodes = [
        constant("c", 10),
        helper.make_node("If", ["flag"], ["chosen"], then_branch=branch("yes", 20), else_branch=branch("no", 30)),
        helper.make_node("Concat", ["x", "c", "chosen", *names], ["y"], axis=0),
    ]
    model = make_model(nodes, X | {"flag": np.array(True)}, ["y"])
    model.graph.initializer.extend(stored(name, values(len(name), COUNT + len(name) - 2), raw) for name in names)
    model.graph.initializer.append(stored("unused", values(0, 16 * COUNT), raw))
    return model


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("flag", [True, False])
def test_in_initializers_attributes_and_subgraphs(tmp_path, raw, flag):
    agree(tmp_path, everywhere(raw), X | {"flag": flag}, tolerance=0)


W = values(1).tobytes()
FORMS = {
    "at the very start": [field(9, W)],
    "floats in two pieces": [field(4, W[:4]), field(4, W[4:])],
    "the later of two": [field(9, bytes(len(W))), field(9, W)],
    "raw beside floats": [field(9, W), field(4, bytes(len(W)))],
    "after unknown fields": [varint(50 << 3 | 1), bytes(8), varint(51 << 3 | 5), bytes(4), field(9, W)],
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_that_protobuf_allows(tmp_path, form):
    found = run_model(tmp_path, with_tensor(tmp_path, *FORMS[form]), X, "--backend", "reference")
    np.testing.assert_array_equal(found["y"], X["x"] + values(1))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ([field(9, W + bytes(4))], "needs 16384 bytes, but it holds 16388"),
        ([field(4, W + bytes(1))], "do not parse"),
        ([field(9, W), varint(9 << 3 | 2), varint(1 << 40)], "do not parse"),
        ([varint(RAW_PART << 3), varint(0)], "needs 16384 bytes, but it holds 0"),
    ],
    ids=["too long", "part of a float", "past the end", "a part that is not there"],
)
def test_damaged_tensors(tmp_path, fields, message):
    assert message in miai("info", with_tensor(tmp_path, *fields), "--backend", "reference", status=2).stderr


def test_floats_in_a_tensor_of_another_type(tmp_path):
    model = make_model([helper.make_node("Neg", ["w"], ["y"])], X, ["y"])
    model.graph.initializer.append(stored("w", values(0), raw=False))
    model.graph.initializer[0].data_type = onnx.TensorProto.INT32
    assert "but it holds 0" in refusal(tmp_path, model)


def test_running_out_of_memory(tmp_path):
    path = with_tensor(tmp_path, field(8, b"room" * 20), field(9, W))
    starve(*configured("cpu"), "each", f"load={path}")


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64])
@pytest.mark.parametrize("shape", [(15, 17), (16, 32), (3, 33, 2), (2, 18, 47)])
def test_folding_transposes_weights_tile_by_tile(tmp_path, shape, dtype):
    weights, perm = np.arange(np.prod(shape)).reshape(shape).astype(dtype), [*range(len(shape) - 2), -1, -2]
    node = helper.make_node("Transpose", ["w"], ["y"], perm=[axis % len(shape) for axis in perm])
    agree(tmp_path, make_model([node], X, ["y"], constants={"w": weights}), X, expected={"y": weights.transpose(perm)})
