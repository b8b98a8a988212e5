"""miai_model_load_parts, and what miai_tensor_info says of an ONNX model's outputs."""

import numpy as np
import pytest
from host import host  # noqa: F401
from onnx_models import helper, make_model, onnx, save
from support import miai

op = helper.make_node
X = np.zeros((1, 2), np.float32)


@pytest.fixture
def load(host):  # noqa: F811
    return lambda *parts: host("load_parts", *parts).stdout.strip()


@pytest.fixture
def folder(tmp_path):
    """Has a model of y = x + 10 + 200, whose two constants are in the files a and b, and other values for them."""
    constants = {"a": np.full(2, 10, np.float32), "b": np.full(2, 200, np.float32)}
    model = make_model([op("Sum", ["x", "a", "b"], ["y"])], {"x": X}, ["y"], constants=constants)
    options = {"save_as_external_data": True, "all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(model, tmp_path / "model.onnx", **options)
    np.full(2, 30, np.float32).tofile(tmp_path / "other")
    np.save(tmp_path / "other.npy", np.full(2, 400, np.float32))
    return tmp_path


def test_external_data_comes_from_memory_before_the_folder(load, folder):
    data = ("data", folder / "model.onnx")
    assert load(*data, "folder", folder).endswith("= 210")
    assert load(*data, "folder", folder, "file:a", folder / "other").endswith("= 230")
    assert load("path", folder / "model.onnx", "file:./a", folder / "other").endswith("= 230")
    assert "needs the content of 'b'" in load(*data, "file:a", folder / "other")


def test_external_data_stays_in_the_folder(load, folder):
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../a"
    (folder / "inner").mkdir()
    assert "without '..'" in load("data", save(folder / "inner", model), "folder", folder / "inner")


@pytest.mark.parametrize("kind", ["path", "data"])
def test_a_replaced_initializer_needs_no_file(load, folder, kind):
    (folder / "b").unlink()
    assert load(kind, folder / "model.onnx", "folder", folder, "initializer:b", folder / "other.npy").endswith("= 410")


def test_a_replacement_for_no_initializer_changes_nothing(load, folder):
    assert load("path", folder / "model.onnx", "initializer:c", folder / "other.npy").endswith("= 210")


@pytest.mark.parametrize(("value", "text"), [(np.zeros(3, np.float32), "f32[3]"), (np.zeros(2, np.int32), "i32[2]")])
def test_a_replacement_must_have_the_same_type_and_shape(load, folder, value, text):
    np.save(folder / "other.npy", value)
    message = load("path", folder / "model.onnx", "initializer:b", folder / "other.npy")
    assert f"initializer 'b' is {text}, but the model has f32[2]" in message


def test_wrong_parts_are_refused(load, folder):
    assert "either `path` or `data`" in load("folder", folder)
    miai("convert", folder / "model.onnx", folder / "model.json")
    assert "only an ONNX model" in load("path", folder / "model.json", "initializer:b", folder / "other.npy")


@pytest.mark.parametrize(
    ("declared", "reported"),
    [
        (None, "-1:rows:rows -1:x.1: -1:?: 2::"),
        (["own", "wide", "cut", "two"], "-1:own:own -1:wide:wide -1:cut:cut 2::"),
        ([1, None, 5, 9], "-1:rows:rows -1:x.1: 5:: 2::"),
        (["of another rank"], "-1:rows:rows -1:x.1: -1:?: 2::"),
    ],
)
def test_an_output_has_the_files_labels_and_the_sizes_that_are_known(load, tmp_path, declared, reported):
    """Each dimension is printed as its size, its name and its label."""
    constants = {"start": [0], "end": [7], "axis": [2]}
    nodes = [op("Slice", ["x", "start", "end", "axis"], ["y"])]
    shapes = {"x": ["rows", None, "length", 2]}
    model = make_model(nodes, {"x": X.reshape(1, 1, 1, 2)}, ["y"], constants=constants, symbolic=shapes)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, declared))
    miai("convert", save(tmp_path, model), tmp_path / "model.json")
    assert load("path", tmp_path / "model.onnx") == load("path", tmp_path / "model.json") == f"{reported} = 0"
