"""Small models, and running Python in another process."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
CONNECT4 = SOURCE / "examples/connect4/connect4.json"


def manifest(inputs, nodes, outputs=("y",), **rest):
    """As bytes. `inputs` maps a name to its type and shape; a node is its op, inputs, output and any attributes."""
    declared = [{"name": name, "dtype": dtype, "shape": shape} for name, (dtype, shape) in inputs.items()]
    listed = [{"op": op, "inputs": ins, "outputs": [out], "attrs": dict(*attrs)} for op, ins, out, *attrs in nodes]
    return json.dumps({"miai": 1, "inputs": declared, "nodes": listed, "outputs": list(outputs), **rest}).encode()


def unary(op, dtype="f32", shape=("n",), **rest):
    return manifest({"x": (dtype, list(shape))}, [(op, ["x"], "y")], **rest)


def compile_c(source, output, *options):
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run([*compiler, f"-I{SOURCE / 'include'}", *options, source, "-o", output], check=True)


def python(*arguments, status=0, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def katago_data():
    if not os.environ.get("MIAI_TEST_DATA"):
        pytest.skip("MIAI_TEST_DATA is not set")
    return Path(os.environ["MIAI_TEST_DATA"], "katago")
