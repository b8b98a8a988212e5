"""Each allocation fails in turn: tests/unit/starve/starve.c says what must hold then. By default, only a sample."""

import gzip
import json
from pathlib import Path

import faulty
import numpy as np
import pytest
from katago_net import FFN, GPOOL, ORDINARY, Net, attention, nested
from patterns import Model, concat, sigmoid, sqrt, where
from random_programs import Program
from starvation import RUN, SAMPLE, configured, starve
from support import BUILD, FULL, miai, node, write_manifest

READOUT = {"name": "top", "kind": "top_choice", "from": [{"output": "y"}]}


@pytest.fixture
def small(tmp_path):
    """A manifest with safetensors, a symbolic batch, a requirement and metadata."""
    document = {
        "miai": 1,
        "name": "small",
        "inputs": [{"name": "x", "dtype": "f32", "shape": ["batch", 3]}],
        "dims": {"batch": 2},
        "constants": {"w": {"dtype": "f32", "shape": [3, 6], "values": [i / 8 for i in range(18)]}},
        "nodes": [
            node("MatMul", ["x", "w"], "product"),
            node("Softmax", ["product"], "y", axis=1),
            node("Equal", ["x", "x"], "ok"),
        ],
        "outputs": ["y"],
        "requires": [{"tensor": "ok", "message": "x holds NaN"}],
        "metadata": {"miai": {"finite_outputs": ["y"], "readouts": [READOUT], "samples": {"x": {"min": 0, "max": 1}}}},
    }
    (tmp_path / "inline.json").write_text(json.dumps(document))
    miai("convert", tmp_path / "inline.json", tmp_path / "small.json")
    assert (tmp_path / "small.safetensors").exists()
    return tmp_path / "small.json"


def test_configs(tmp_path, monkeypatch):
    own = Path(tmp_path, "miai/config.json")
    own.parent.mkdir()
    settings = {
        "backend": ["cpu", "reference"],
        "threads": 3,
        "plugin_path": ["a"],
        "cache_dir": "b",
        "cpu.isa": "portable",
    }
    own.write_text(json.dumps(settings))
    model = write_manifest(tmp_path, {"x": np.zeros(1, np.float32)}, [node("Neg", ["x"], "y")], ["y"])
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    starve(f"load={model}", "each", "config", "read", "set=precision=half", "session", "report=session")


def test_the_automatic_choice_and_a_shared_pool(small):
    starve(f"load={small}", "each", "config", "pool=3", "session", "report=session")


def test_manifests(small, tmp_path):
    saved = tmp_path / "saved.json"
    starve("each", f"load={small}", f"save={saved}", f"file={saved}", f"file={saved.with_suffix('.safetensors')}")
    starve("each", f"memory={tmp_path / 'inline.json'}")
    assert not list(tmp_path.glob(".*"))


def test_tensor_files(small, tmp_path):
    array, saved = np.arange(600.0).reshape(200, 3), tmp_path / "saved.npy"
    np.save(tmp_path / "x.npy", np.asfortranarray(array))
    starve(f"load={small}", "each", f"tensor={tmp_path / 'x.npy'}", f"save-tensor={saved}", f"file={saved}")
    np.savez_compressed(tmp_path / "all.npz", x=array)
    starve(f"load={small}", "each", f"tensor={tmp_path / 'all.npz/x'}")


@pytest.mark.parametrize("encoding", ["plain", "gzip"])
def test_katago_files(tmp_path, encoding):
    if encoding == "plain":
        content = Net(8, [ORDINARY], width=2).encode(text=True)
    else:
        blocks = [nested(GPOOL), attention(rope="learned"), FFN]
        content = gzip.compress(Net(blocks=blocks, width=4, meta=True, tip="board", kernel=(1, 1)).encode())
    (tmp_path / "net").write_bytes(content)
    starve("each", f"load={tmp_path / 'net'}")


def convolutions(model):
    x = model.input((1, 4, 6, 6))
    x = concat(model, 1, x, np.zeros((1, 1, 6, 6)))
    x = model.op("Conv", lambda x, w: x[:, :4], x, (4, 5, 3, 3), pads=[1] * 4)
    x = model.op("BatchNormalization", lambda x, *rest: x, x, (4,), (4,), (4,), np.ones(4))
    x = model.op("Conv", lambda x, w: x, x * sigmoid(x), (4, 4, 1, 1))
    return model.op("MaxPool", lambda x: x, x, kernel_shape=[1, 2])


def attends(model):
    x = model.input((1, 2, 3, 4))
    scores = where(model.input(np.tri(3, dtype=bool)), x @ x.transpose(0, 1, 3, 2), -np.inf)
    return scores.softmax() @ x


def rotates(model):
    x = (model.input((1, 3, 4)) @ (4, 4)).reshape(1, 3, 1, 4)
    table = np.tile(np.arange(6.0).reshape(3, 1, 2), 2)
    return x * table + concat(model, 3, x.part(2, 4), x.part(0, 2)) * (table * [-1, -1, 1, 1])


def normalises(model):
    x = model.input((2, 4))
    x = x / sqrt((x * x).mean() + 0.1) * (4,)
    order = model.op("ArgSort", lambda x: x, model.op("CumSum", lambda x: x, x, axis=1), axis=1)
    return model.op("Gather", lambda x, i: x, x, order, axis=1)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("build", [convolutions, attends, rotates, normalises])
def test_planning_and_running(tmp_path, build, backend):
    model = Model()
    starve(*configured(backend), f"load={model.write(tmp_path, [build(model)])}", "sample=1", "each", *RUN)


def test_half_precision_and_winograd(tmp_path):
    model = Model()
    y = model.op("Conv", lambda x, w: x, model.input((1, 32, 8, 8)), (32, 32, 3, 3), pads=[1] * 4) @ (8, 32)
    starve(*configured("cpu", precision="half"), f"load={model.write(tmp_path, [y])}", "sample=1", "each", *RUN)


def test_lowering(tmp_path):
    model = Model()
    y = model.op("Conv", lambda x, w: x, model.input((1, 1, 2, 2)), (1, 1, 1, 2)).softmax()
    starve(*configured("cpu", lowering="always"), f"load={model.write(tmp_path, [y])}", "sample=1", "each", *RUN)


def test_preparing(small):
    starve(*configured("cpu", threads=2), f"load={small}", "each", "sample=2", *RUN[:2], "prepare=2", "run")


@pytest.mark.parametrize("prepare", [[], ["prepare"]], ids=["cold", "prepared"])
def test_the_batcher(small, prepare):
    starve(*configured("cpu"), f"load={small}", "sample=1", "each", "session", "batcher=1", *prepare, "request", "run")


def test_reports(small):
    reports = [f"report={subject}" for subject in ("model", "session", "plan", "profile", "backends")]
    starve(*configured("cpu"), f"load={small}", "sample=2", *RUN, "each", *reports)
    starve("each", "report=ops")


def test_a_tuning_store_and_two_backends(small, tmp_path):
    keys = {"plugin_path": BUILD / "tests/emulators/tunable/.libs", "cache_dir": tmp_path, "threads": 1}
    options = [small, "--backend", "tunable,cpu", *(f"--set={key}={value}" for key, value in keys.items())]
    miai("tune", *options, "--seconds", 600)
    assert "1 of them tuned" in miai("info", *options).stdout
    starve(*configured("tunable,cpu", **keys), f"load={small}", "sample=2", "each", *RUN, "report=plan")


def test_checking(small):
    starve(*configured("cpu"), f"load={small}", "sample=2", "each", "check")


def test_finding_a_fault(tmp_path):
    model = Model()
    path = model.write(tmp_path, [sigmoid(model.input((2, 3)).mean(op="ReduceSum"))])
    keys = {"plugin_path": faulty.FOLDER, "faulty.fault": "sum_from_one"}
    folder = tmp_path / "reproducer"
    starve(*configured("faulty", **keys), f"load={path}", "sample=1", "each", f"check={folder}")
    assert list(folder.glob("*.json"))


def test_a_conformance_case():
    starve(*configured("cpu"), "each", "conform=Sqrt/f32/7", trials=4 * SAMPLE if FULL else SAMPLE // 4)


@pytest.mark.full
def test_weights_that_are_read_again_and_slices(tmp_path):
    """Only ever a sample, as each trial reads 8 MiB."""
    (tmp_path / "net.bin").write_bytes(Net(blocks=[GPOOL, *[ORDINARY] * 5, FFN], width=1024).encode())
    starve(*configured("cpu"), f"load={tmp_path / 'net.bin'}", "sample=9", "each", *RUN, trials=20)


@pytest.mark.parametrize("prepare", [[], ["prepare=1"]], ids=["cold", "prepared"])
def test_stages(tmp_path, prepare):
    program = next(each for each in map(Program, range(100)) if {"If", "Loop"} <= each.ops and len(each.nodes) < 120)
    (tmp_path / "model.json").write_text(json.dumps(program.manifest()))
    starve(*configured("cpu"), f"load={tmp_path / 'model.json'}", "sample=1", "each", *RUN[:2], *prepare, "run")
