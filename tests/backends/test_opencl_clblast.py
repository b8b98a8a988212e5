"""When backend `opencl` loads CLBlast, and how it calls it. clblast_mock.c plays the library."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from installation import run
from opencl import OPTIONS, needs_clblast
from programs import build_program
from support import PROGRAMS, miai, node

pytestmark = pytest.mark.pocl

LOADED = "CLBlast is loaded"
BATCHES = list(range(1, 13))  # those of opencl_threads.c


@pytest.fixture
def library(tmp_path, monkeypatch):
    needs_clblast()
    path = tmp_path / "libclblast.so.1"
    flags = shlex.split(run("pkg-config", "--cflags", "clblast") + " " + run("pkg-config", "--libs", "OpenCL"))
    run("cc", "-Wall", "-Werror", "-O1", "-shared", "-fPIC", PROGRAMS / "clblast_mock.c", *flags, "-o", path)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    return path


@pytest.fixture
def model(tmp_path):
    """One product, with the input and output that opencl_threads.c expects."""
    weights = np.random.default_rng(1).integers(-3, 4, 126 * 7).tolist()
    nodes = [node("Reshape", ["board"], "flat", shape=[0, 126]), node("MatMul", ["flat", "w"], "policy")]
    inputs = [{"name": "board", "dtype": "f32", "shape": ["batch", 3, 6, 7]}]
    constants = {"w": {"dtype": "f32", "shape": [126, 7], "values": weights}}
    path = tmp_path / "model.json"
    path.write_text(
        json.dumps({"miai": 1, "inputs": inputs, "constants": constants, "nodes": nodes, "outputs": ["policy"]})
    )
    return path


def pin_clblast(model):
    miai("tune", model, *OPTIONS, "--dim", "batch=2", "--seconds", 1e-6)
    (path,) = Path(os.environ["MIAI_CACHE_DIR"], "tunings").glob("*.json")
    store = json.loads(path.read_text())
    (entry,) = store["entries"]
    entry.update(pinned=True, verified_batches=BATCHES, knobs={"algorithm": "clblast"})
    path.write_text(json.dumps(store))


def check(model):
    return miai("check", model, *OPTIONS, "--dim", "batch=2").stderr


def test_it_is_loaded_only_when_a_tuning_wants_it(library, model):
    assert LOADED not in miai("backends").stderr + check(model)
    pin_clblast(model)
    assert check(model) == f"{LOADED}\n"


def test_a_tuning_gives_way_if_it_cannot_be_loaded(library, model):
    pin_clblast(model)
    library.write_text("not a library")
    (warning,) = check(model).splitlines()
    assert "ignoring the stored tunings" in warning and "CLBlast could not be loaded" in warning


def test_two_threads_never_call_it_at_once(library, model, tmp_path):
    pin_clblast(model)
    program = build_program(PROGRAMS / "opencl_threads.c", tmp_path / "threads")
    done = subprocess.run([program, model], capture_output=True, text=True, check=True)
    lines = done.stdout.splitlines()
    assert done.stderr == f"{LOADED}\n" and len(lines) == 2
    for line in lines:
        runs, difference, *error = line.split()
        assert (runs, error) == ("20", []) and float(difference) < 1e-4
