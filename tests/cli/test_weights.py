"""Source weights are let go once they are packed, and come back from the model's file when they are needed."""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from installation import run
from katago_net import FFN, GPOOL, ORDINARY, Net, positions
from support import BUILD, SANITIZED, external_data, miai, miai_json, run_model, write_inputs

reads_memory = pytest.mark.skipif(SANITIZED or sys.platform != "linux", reason="needs plain figures from /proc")
CPU = ("--backend", "cpu")


class Engine:
    """A running engine.c."""

    def __init__(self, program):
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, *words):
        print(*words, sep="\t", file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def do(self, *words):
        assert self.ask(*words) == "ok"

    def checksum(self, batch, side, command="run"):
        return int(self.ask(command, batch, side), 16)

    def memory(self, field):
        return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) * 1024


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    library, path = BUILD / "core/.libs", tmp_path_factory.mktemp("engine") / "engine"
    flags = ["-std=c11", "-D_POSIX_C_SOURCE=200809L", "-pthread", "-Iinclude"]
    flags += [f"-fsanitize={os.environ.get('MIAI_SANITIZERS')}"] * SANITIZED
    run(
        "cc",
        *flags,
        Path(__file__).with_name("engine.c"),
        f"-L{library}",
        f"-Wl,-rpath,{library}",
        "-lmiai",
        "-o",
        path,
    )
    return path


@pytest.fixture
def start(program):
    """Starts an engine with a session on a model. Each must end well."""
    engines = []

    def started(model, **settings):
        engines.append(Engine(program))
        for key, value in {"backend": "cpu", "threads": 2, **settings}.items():
            engines[-1].do("set", key, value)
        engines[-1].do("load", model)
        engines[-1].do("session")
        return engines[-1]

    yield started
    for engine in engines:
        engine.process.communicate()
    assert [engine.process.returncode for engine in engines] == [0] * len(engines)


@pytest.fixture(scope="module")
def net():
    """Just over the 8 MiB from which a file stays open."""
    return Net(blocks=(GPOOL, *[ORDINARY] * 5, FFN), width=1024)


@pytest.fixture(scope="module")
def packed(net):
    return gzip.compress(net.encode(), 1)


@pytest.fixture
def model(packed, tmp_path):
    path = tmp_path / "net.bin.gz"
    path.write_bytes(packed)
    return path


@reads_memory
@pytest.mark.parametrize(("backend", "lets_go"), [("cpu", True), ("reference", False)])
def test_only_a_backend_that_packs_lets_weights_go(start, model, tmp_path, backend, lets_go):
    engine = start(model, backend=backend)
    first = engine.checksum(1, 2)
    before = engine.memory("RssAnon")
    engine.do("save", tmp_path / "net.json")
    assert (engine.memory("RssAnon") - before > 0.9 * model.stat().st_size) == lets_go
    assert engine.checksum(1, 2) == first


@pytest.mark.parametrize("precision", ["full", "half"])
def test_other_batches_pack_nothing(start, model, precision):
    """Any packing would need the file."""
    engine = start(model, precision=precision, max_cached_plans=1)
    first = engine.checksum(1, 3)
    model.write_bytes(b"")
    assert len({engine.checksum(batch, 3) for batch in (2, 3, 8, 17, 32)}) == 5
    assert engine.checksum(1, 3) == first


@pytest.mark.parametrize("change", ["replaced", pytest.param("deleted", marks=pytest.mark.full)])
def test_later_plans_match_a_fresh_session(start, model, tmp_path, change):
    """The boards take different Winograd tiles."""
    expected = {side: start(model).checksum(1, side) for side in (2, 10, 4)}
    engine = start(model)
    engine.do("free")
    assert engine.checksum(1, 2) == expected[2]
    if change == "deleted":
        model.unlink()
    else:
        (tmp_path / "other").mkdir()
        Net().save(tmp_path / "other").replace(model)
    assert {side: engine.checksum(1, side) for side in (10, 4, 2)} == expected


def test_sessions_share_a_model(start, model):
    engine = start(model)
    expected = engine.checksum(1, 3)
    assert engine.checksum(1, 3, "race") == expected
    engine.do("session")
    assert engine.checksum(1, 3) == expected


@pytest.mark.parametrize("settings", [{"backend": "reference"}, {"lowering": "always"}])
def test_other_readers_get_the_weights_back(start, model, settings):
    engine = start(model)
    engine.checksum(1, 2)
    for key, value in settings.items():
        engine.do("set", key, value)
    engine.do("session")
    assert engine.checksum(1, 2) == start(model, **settings).checksum(1, 2)


def test_supports_may_read_weights_that_another_backend_packs(start, model):
    engine, fresh = start(model), start(model, backend="picky,cpu")
    engine.checksum(1, 2)
    engine.do("set", "backend", "picky,cpu")
    engine.do("session")
    for batch in (1, 2):
        assert engine.checksum(batch, 2) == fresh.checksum(batch, 2)


def test_saving_after_a_run_writes_the_same_weights(start, model, tmp_path):
    engine = start(model)
    engine.checksum(1, 2)
    engine.do("save", tmp_path / "late.json")
    miai("convert", model, tmp_path / "early.json")
    assert (tmp_path / "late.safetensors").read_bytes() == (tmp_path / "early.safetensors").read_bytes()


@pytest.mark.parametrize(
    "content", ["other weights", *(pytest.param(name, marks=pytest.mark.full) for name in ["nothing", "half"])]
)
def test_an_overwritten_file_fails_only_what_needs_it(start, model, packed, tmp_path, content):
    engine = start(model)
    expected = engine.checksum(1, 2)
    other = Net(version=15, blocks=(ORDINARY,), width=1024).encode()
    model.write_bytes({"nothing": b"", "half": packed[: len(packed) // 2], "other weights": other}[content])
    for request in [("run", 1, 10), ("save", tmp_path / "net.json")]:
        message = engine.ask(*request)
        assert str(model) in message and "overwritten after it was loaded" in message
    assert engine.checksum(1, 2) == expected
    model.write_bytes(packed)
    assert engine.checksum(1, 10) == start(model).checksum(1, 10)


def test_run_check_and_tune(net, model, tmp_path):
    inputs = positions([(3, 3)])
    outputs = run_model(tmp_path, model, inputs, *CPU)
    for name, expected in net.forward(inputs).items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-4 * np.abs(expected).max())
    given = ("--input-dir", write_inputs(tmp_path / "in", inputs), *CPU)
    assert miai_json("check", model, *given)["passed"]
    assert miai_json("tune", model, *given, "--seconds", 0.2)["passed"]


def test_a_large_batch_runs_in_slices(net, model, tmp_path):
    """One thread takes these as 6, 6 and 5 rows."""
    inputs = positions([(2, 2), (1, 2)] * 8 + [(2, 1)])
    outputs = run_model(tmp_path, model, inputs, *CPU, "--threads", 1)
    for name, expected in net.forward(inputs).items():
        assert outputs[name].shape == expected.shape
        np.testing.assert_allclose(outputs[name], expected, atol=1e-4 * np.abs(expected).max())
    inputs["spatial"][16] = 0
    given = ("--input-dir", write_inputs(tmp_path / "in", inputs), *CPU, "--threads", 1)
    assert "is NaN at [16, " in miai("run", model, *given, "--output", "value", status=(1, 2, 3)).stderr
    assert "full_board" in miai("run", model, *given, "--set", "katago.full_board=true", status=(1, 2, 3)).stderr


def test_a_sliced_batch_is_tuned_as_it_runs_and_profiled_whole(model, tmp_path):
    given = ("--input-dir", write_inputs(tmp_path / "in", positions([(2, 2)] * 17)), *CPU, "--threads", 1)
    assert {shape["batch"] for shape in miai_json("tune", model, *given, "--seconds", 0.05)["shapes"]} == {6}
    profile = miai_json("bench", model, *given, "--seconds", 0.01, "--profile")["plan"]
    assert {output["shape"][0] for output in profile["outputs"]} == {17}
    assert all(step["seconds"] >= 0 for step in profile["steps"])


@pytest.mark.full
@reads_memory
def test_b18c384nbt_stays_under_600_mb(start, tmp_path):
    model = tmp_path / "b18c384nbt.bin.gz"
    run(sys.executable, external_data("katago", "tools", "make_net.py"), "b18c384nbt", model)
    for full_board in ["true", "false"]:
        engine = start(model, **{"katago.full_board": full_board})
        for batch in [8, *range(1, 33), 8]:
            engine.checksum(batch, 19)
        assert engine.memory("VmHWM") < 600_000_000
