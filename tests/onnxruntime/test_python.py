"""Holds miai's `onnxruntime` module to the real one, and tests how a program's interpreter comes to import it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx_models import helper, onnx
from support import BUILD, DTYPES, SANITIZED

pytestmark = pytest.mark.skipif(
    SANITIZED or "MIAI_TEST_MACHINE" in os.environ, reason="the interpreter cannot load this build's library"
)

CLIENT = Path(__file__).with_name("python_client.py")
FOLDER = BUILD / "onnxruntime/.libs/python"
FLOAT = onnx.TensorProto.FLOAT
declare = helper.make_tensor_value_info


def make_model(nodes, inputs, outputs, constants=(), **fields):
    graph = helper.make_graph(nodes, "gräph", inputs, outputs, constants, doc_string="of the graph")
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8, **fields)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models é")
    types = {np.dtype(kind).name: helper.np_dtype_to_tensor_dtype(np.dtype(kind)) for kind in DTYPES.values()}
    for name, kind in {**types, "bfloat16": onnx.TensorProto.BFLOAT16}.items():
        ports = [declare("x", kind, [None, 2])], [declare("y", kind, [2, None])]
        onnx.save(make_model([helper.make_node("Transpose", ["x"], ["y"])], *ports), folder / f"{name}.onnx")
    ports = [declare("x", FLOAT, [])], [declare("y", FLOAT, [])]
    onnx.save(make_model([helper.make_node("Neg", ["x"], ["y"])], *ports), folder / "scalar.onnx")

    pair = make_model(
        [helper.make_node("Add", ["x", "bias"], ["sum"]), helper.make_node("Neg", ["x"], ["negated"])],
        [declare("x", FLOAT, ["rows", 2]), declare("bias", FLOAT, [2])],
        [declare("sum", FLOAT, ["rows", 2]), declare("negated", FLOAT, ["rows", 2])],
        [onnx.numpy_helper.from_array(np.float32([10, 20]), "bias")],
        producer_name="tests",
        domain="org.example",
        doc_string="of the model",
        model_version=7,
    )
    helper.set_model_props(pair, {"characters": "a\n見", "a.b": ""})
    onnx.save(pair, folder / "pair.onnx")
    onnx.save(pair, folder / "external.onnx", save_as_external_data=True, location="external.data", size_threshold=0)
    return folder


def python(*arguments, interpreter=sys.executable, status=0, env=None, **options):
    environment = {**os.environ, "PYTHONPATH": str(FOLDER), **(env or {})}
    command = [interpreter, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def expected(models):
    real = json.loads(python(CLIENT, cwd=models, env={"PYTHONPATH": ""}).stdout)
    assert "site-packages" in real["file"]
    refused = {name for name, result in real["cases"].items() if isinstance(result, dict)}
    assert all("-" in name for name in refused), "a whole case failed on ONNX Runtime itself"
    return real["cases"]


def assert_same_results(output, expected):
    ours = json.loads(output)
    assert Path(ours["file"]).resolve().is_relative_to(FOLDER.resolve())
    different = {name: (result, expected[name]) for name, result in ours["cases"].items() if result != expected[name]}
    assert not different, "\n".join(f"{name}:\n  miai {pair[0]}\n  real {pair[1]}" for name, pair in different.items())


def test_the_client_gets_the_same_results_as_on_onnx_runtime(models, expected):
    assert_same_results(python("-X", "dev", CLIENT, cwd=models).stdout, expected)
