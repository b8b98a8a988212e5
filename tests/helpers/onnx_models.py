"""Making small ONNX models, and holding miai to ONNX Runtime's answers on them."""

import re

import numpy as np
import pytest
from support import miai, run_model

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
onnxruntime.set_default_logger_severity(4)
helper = onnx.helper

IR_VERSION = 10


def file_stem(name):
    return re.sub(rb"[^A-Za-z0-9._-]", b"_", name.encode()).decode()


def make_model(nodes, inputs, outputs, opset=21, constants=None, symbolic=False, functions=()):
    """`inputs` and `constants` map names to arrays. `symbolic` opens every size of every input, or is a dictionary
    of declared shapes. Outputs are names, and have no declared type."""
    declared = []
    for name, array in inputs.items():
        shape = [f"{name}{axis}" for axis in range(array.ndim)] if symbolic is True else array.shape
        shape = symbolic.get(name, shape) if isinstance(symbolic, dict) else shape
        declared.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape))
    stored = [onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", declared, [onnx.ValueInfoProto(name=name) for name in outputs], stored)
    domains = {each.domain for each in (*nodes, *functions)} - {""}
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in sorted(domains))]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, functions=functions)


def save(folder, model):
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def run_onnxruntime(model, inputs):
    """`model` is a message or a path."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


def assert_close(got, expected, tolerance=1e-5):
    """Floats to a share of each value plus that share of the largest finite one; anything else exactly."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(got, expected)
        return
    tolerance = max(tolerance, 2 * float(np.finfo(expected.dtype).eps))
    largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    np.testing.assert_allclose(got.astype(np.float64), expected, rtol=tolerance, atol=tolerance * largest)


def agree(folder, model, inputs, *options, tolerance=1e-5, expected=None):
    """Runs on `cpu` unless the options name a backend. `expected` stands in for ONNX Runtime's outputs."""
    inputs = {name: np.asarray(array) for name, array in inputs.items()}
    expected = expected or run_onnxruntime(model, inputs)
    options = options if "--backend" in options else ("--backend", "cpu", *options)
    files = {file_stem(name): array for name, array in inputs.items()}
    got = run_model(folder, save(folder, model), files, "--threads", 1, *options)
    for name, value in expected.items():
        assert_close(got[file_stem(name)], np.asarray(value), tolerance)
    return got


def one_op(op, arrays, opset=21, constant=(), outputs=1, symbolic=False, **attrs):
    """A model of one node, and its inputs. None leaves an input out; `constant` has the positions of initializers."""
    names = ["" if array is None else f"x{i}" for i, array in enumerate(arrays)]
    inputs = {names[i]: np.asarray(a) for i, a in enumerate(arrays) if a is not None and i not in constant}
    constants = {names[i]: a for i, a in enumerate(arrays) if a is not None and i in constant}
    results = [f"y{i}" for i in range(outputs)]
    return make_model(
        [helper.make_node(op, names, results, **attrs)], inputs, results, opset, constants, symbolic
    ), inputs


def agree_on_op(folder, op, arrays, options=(), tolerance=1e-5, **rest):
    """Takes the arguments of one_op."""
    return agree(folder, *one_op(op, arrays, **rest), *options, tolerance=tolerance)


def refusal(folder, model):
    """The message with which the model is refused at load."""
    return miai("info", save(folder, model), "--backend", "reference", status=2).stderr
