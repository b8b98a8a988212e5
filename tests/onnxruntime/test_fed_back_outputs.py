"""A key-value cache from run to run, and tensors from stage to stage: the numbers, and what the driver transfers."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from metal import variables as metal_variables
from onnx_models import agree, helper, make_model, onnx, save
from opencl import shim_variables
from support import BUILD, SANITIZED, SOURCE

CLIENT = Path(__file__).with_name("cache_client.py")
CACHE_BYTES = 200 * 16 * 4  # of the client's prompt, for keys or values
op = helper.make_node

in_python = pytest.mark.skipif(
    SANITIZED or "MIAI_TEST_MACHINE" in os.environ, reason="the interpreter cannot load this build's library"
)


def body(nodes, inputs, outputs):
    declare = helper.make_tensor_value_info
    return helper.make_graph(nodes, "body", [declare(*each) for each in inputs], [declare(*each) for each in outputs])


def decoder(branches):
    """With `branches`, the attention lies in an If on the token's values, as in a merged decoder."""
    results = ["y", "present_key", "present_value"]

    def attend(prefix, scale):
        operands = ["x", "k", "v", "past_key", "past_value", "last", "total"]
        names = [prefix + name for name in results]
        return op(
            "GroupQueryAttention", operands, names, domain="com.microsoft", num_heads=2, kv_num_heads=1, scale=scale
        )

    nodes = [op("Split", ["x"], ["k", "v"], axis=2, num_outputs=2), attend("", 0.25)]
    if branches:
        sides = {
            side: body([attend(side, scale)], [], [(side + name, onnx.TensorProto.FLOAT, None) for name in results])
            for side, scale in (("then_branch", 0.25), ("else_branch", 0.5))
        }
        nodes[1:] = [
            op("ReduceSum", ["x"], ["sum"], keepdims=0),
            op("Greater", ["sum", "zero"], ["positive"]),
            op("If", ["positive"], results, **sides),
        ]
    cache = np.zeros((1, 1, 0, 16), np.float32)
    inputs = {"x": np.zeros((1, 1, 32), np.float32), "past_key": cache, "past_value": cache}
    inputs |= {"last": np.zeros(1, np.int32), "total": np.zeros((), np.int32)}
    growing = {name: [1, 1, "past", 16] for name in ("past_key", "past_value")}
    model = make_model(nodes, inputs, results, constants={"zero": np.float32(0)}, symbolic=growing)
    if branches:
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def decode(way, model, **variables):
    done = subprocess.run(
        [sys.executable, CLIENT, way, model], capture_output=True, text=True, env=os.environ | variables
    )
    assert done.returncode == 0, done.stderr
    return np.array(json.loads(done.stdout))


def check_decoding(folder, way, backend, branches, **variables):
    model = save(folder, decoder(branches))
    (folder / "config.json").write_text(json.dumps({"backend": backend}))
    package = SOURCE / "python" if way == "values" else BUILD / "onnxruntime/.libs/python"
    ours = {"PYTHONPATH": package, "LD_LIBRARY_PATH": BUILD / "core/.libs", "MIAI_CONFIG": folder / "config.json"}
    expected = decode("arrays", model, PYTHONPATH="")
    np.testing.assert_allclose(decode(way, model, **ours, **variables), expected, atol=1e-5)


def tracing(folder):
    return {"POCL_TRACING": "text", "POCL_TRACING_OPT": str(folder / "trace")}


def transfers(folder, direction, least):
    """How many transfers of at least that many bytes PoCL has completed."""
    lines = [line for line in (folder / "trace").read_text().splitlines() if f"{direction}_buffer" in line]
    sizes = [int(re.search(r"size=(\d+)", line)[1]) for line in lines if "complete" in line]
    return sum(size >= least for size in sizes)


@in_python
@pytest.mark.parametrize("branches", [False, True])
@pytest.mark.parametrize("way", ["binding", "values"])
def test_decoding_on_the_cpu(tmp_path, way, branches):
    check_decoding(tmp_path, way, "cpu", branches)


@in_python
@pytest.mark.pocl
@pytest.mark.parametrize(
    ("way", "branches", "moves"), [("binding", False, 1), ("values", True, 1), ("arrays", False, 4)]
)
def test_a_cache_crosses_to_the_device_once_and_back_once(tmp_path, way, branches, moves):
    check_decoding(tmp_path, way, "opencl", branches, **tracing(tmp_path))
    assert [transfers(tmp_path, direction, CACHE_BYTES) for direction in ("write", "read")] == [moves, moves]


@in_python
@pytest.mark.pocl
def test_a_read_of_the_cache_that_the_device_aborts_is_an_error(tmp_path):
    log = tmp_path / "calls"
    check_decoding(tmp_path, "values", "opencl", False, **shim_variables(SHIM_LOG=str(log)))
    calls = log.read_text().split()
    nth = calls[: calls.index("blocking")].count("clEnqueueReadBuffer") + 1
    with pytest.raises(AssertionError, match="downloading a tensor failed with CL_OUT_OF_RESOURCES"):
        check_decoding(
            tmp_path, "values", "opencl", False, **shim_variables(SHIM_ABORT=f"clEnqueueReadBuffer {nth} -5")
        )


@in_python
@pytest.mark.full
@pytest.mark.parametrize("device", ["apple7", "metal3"])
def test_decoding_on_the_metal_emulator(tmp_path, device):
    check_decoding(tmp_path, "values", "metal", False, **metal_variables(), METAL_EMULATOR_DEVICE=device)


@pytest.mark.pocl
def test_a_loops_state_stays_on_the_device(tmp_path, monkeypatch):
    """The loop ends on a condition that it computes, and also gathers a small result."""
    kinds = onnx.TensorProto
    state = ("state", kinds.FLOAT, [4096])
    step = body(
        [
            op("Add", ["state", "step"], ["next"]),
            op("ReduceMax", ["next"], ["top"], keepdims=0),
            op("Less", ["top", "bound"], ["go_on"]),
        ],
        [("i", kinds.INT64, []), ("going", kinds.BOOL, []), state],
        [("go_on", kinds.BOOL, []), ("next", *state[1:]), ("top", kinds.FLOAT, [])],
    )
    nodes = [op("Abs", ["x"], ["step"]), op("Loop", ["", "yes", "step"], ["last", "tops"], body=step)]
    inputs = {"x": np.linspace(-1, 1, 4096, dtype=np.float32)}
    model = make_model(nodes, inputs, ["last", "tops"], constants={"yes": np.True_, "bound": np.float32(9.5)})
    for name, value in tracing(tmp_path).items():
        monkeypatch.setenv(name, value)
    assert len(agree(tmp_path, model, inputs, "--backend", "opencl")["tops"]) == 9
    assert [transfers(tmp_path, direction, inputs["x"].nbytes) for direction in ("write", "read")] == [1, 1]
