"""The cases of test_limits.py that need the onnx package."""

import numpy as np
import pytest
from limits import HUGE, TENSOR_LIMIT, capped, manifest, stopped, written
from onnx_models import helper, make_model, onnx, save
from support import miai


def claiming(shape):
    return onnx.TensorProto(name="w", dims=shape, data_type=onnx.TensorProto.FLOAT, raw_data=bytes(4))


@pytest.mark.parametrize(("shape", "cause"), [(HUGE, TENSOR_LIMIT), ([2**16, 2**16], f"needs {2**34} bytes")])
def test_an_onnx_initializer(tmp_path, shape, cause):
    model = make_model([], {}, ["w"])
    model.graph.initializer.append(claiming(shape))
    assert cause in miai("info", save(tmp_path, model), status=2, **capped()).stderr


def test_an_onnx_constant_of_a_shape(tmp_path):
    model = make_model([helper.make_node("ConstantOfShape", ["s"], ["y"])], {}, ["y"], constants={"s": np.int64(HUGE)})
    stopped("info", save(tmp_path, model), saying=TENSOR_LIMIT)


def test_the_attributes_of_an_onnx_node(tmp_path):
    relu = helper.make_node("Relu", ["x"], ["y"], **{f"a{i}": 0 for i in range(257)})
    model = save(tmp_path, make_model([relu], {"x": np.float32([0])}, ["y"]))
    assert "256" in miai("info", model, status=2).stderr


@pytest.mark.parametrize(("shape", "cause"), [(HUGE, TENSOR_LIMIT), ([2**16, 2**16], 2**34)])
def test_a_tensor_files_header(tmp_path, shape, cause):
    tensor = written(tmp_path / "x", claiming(shape).SerializeToString())
    stopped("run", manifest(tmp_path, ["a", "b"]), "--input", f"x={tensor}", saying=cause)
