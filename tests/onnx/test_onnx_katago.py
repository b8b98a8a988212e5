"""KataGo networks that were converted to ONNX, against KataGo's own outputs. Needs MIAI_TEST_DATA."""

import itertools
import subprocess
import sys

import pytest
from katago_data import NETS, assert_matches_katago, net_file
from support import SANITIZED, external_data, miai_json

pytest.importorskip("onnx.helper")

FUSED = ["Attention", "RotaryEmbedding", "RMSNormalization", "Mish", "Silu"]
SAMPLE = [("tiny-transformer", "mixed", "sigmoid"), ("tiny-nbt-v16", "9x9", "sigmoid")]
SAMPLE += [("b7c96h6kv3tflrs", "9x9", "op")] * (not SANITIZED)

# Only boards that fill the tensor can do without the mask.
OPTIONS = {"mixed": [], "19x19": ["--no-mask"], "9x9": ["--no-mask", "--size", "9"]}


def convert(folder, net, positions, mish):
    path = folder / "net.onnx"
    tool = external_data("katago", "tools", "to_onnx.py")
    subprocess.run([sys.executable, "-B", tool, net_file(net), path, "--mish", mish, *OPTIONS[positions]], check=True)
    return path


def fused_ops(model):
    ops = miai_json("info", model, "--backend", "cpu")["plan"]["placement"][0]["ops"]
    return {op: ops.get(op, 0) for op in FUSED}


def cases():
    for case in itertools.product(NETS, OPTIONS, ["sigmoid", "op"]):
        yield pytest.param(*case, marks=[pytest.mark.full] * (case not in SAMPLE))


@pytest.mark.parametrize(("net", "positions", "mish"), list(cases()))
def test_matches_katago_with_the_ops_of_a_direct_import(tmp_path, net, positions, mish):
    model = convert(tmp_path, net, positions, mish)
    assert_matches_katago(tmp_path, model, net, positions, "--backend", "cpu")
    assert fused_ops(model) == fused_ops(net_file(net))


@pytest.mark.full
@pytest.mark.pocl
@pytest.mark.parametrize("net", ["tiny-transformer", "tiny-nbt-v16"])
def test_matches_katago_on_opencl_alone(tmp_path, net):
    assert_matches_katago(tmp_path, convert(tmp_path, net, "mixed", "sigmoid"), net, "mixed", "--backend", "opencl")
