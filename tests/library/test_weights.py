"""A loaded model owns its bytes, and a large one runs in slices and pages out what is packed."""

import gzip
import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from installation import run
from katago_net import FFN, GPOOL, ORDINARY, Net, positions
from support import BUILD, PROGRAMS, SANITIZED, external_data, miai, miai_json, run_model, write_inputs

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
        PROGRAMS / "engine.c",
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
    """Just over the 8 MiB from which batches are sliced."""
    return Net(blocks=(GPOOL, *[ORDINARY] * 5, FFN), width=1024)


@pytest.fixture(scope="module")
def packed(net):
    return gzip.compress(net.encode(), 1)


@pytest.fixture
def model(packed, tmp_path):
    path = tmp_path / "net.bin.gz"
    path.write_bytes(packed)
    return path


def as_katago(model):
    return model, [model]


def as_manifest(model):
    miai("convert", model, model.with_name("net.json"))
    return model.with_name("net.json"), [model.with_name("net.json"), model.with_name("net.safetensors")]


def as_onnx(model, external=False):
    """Not the same network, but one that engine.c can run."""
    models = pytest.importorskip("onnx_models")
    weights = np.random.default_rng(0).standard_normal((128, 22, 3, 3), np.float32)
    nodes = [
        models.helper.make_node("Conv", ["spatial", "w"], ["policy"], pads=[1] * 4),
        models.helper.make_node("Mul", ["global", "b"], ["value"]),
    ]
    inputs = {"spatial": np.zeros((1, 22, 1, 1), np.float32), "global": np.zeros((1, 19), np.float32)}
    sizes = {"spatial": ["n", 22, "h", "w"], "global": ["n", 19]}
    constants = {"w": weights, "b": weights.flat[:19]}
    made = models.make_model(nodes, inputs, ["policy", "value"], constants=constants, symbolic=sizes)
    path = model.with_name("net.onnx")
    models.onnx.save(made, path, save_as_external_data=external, location="net.data", size_threshold=0)
    return path, [path, *[path.with_name("net.data")] * external]


def tensor_bytes(safetensors):
    content = safetensors.read_bytes()
    return content[8 + int.from_bytes(content[:8], "little") :]


FORMATS = {
    "katago": as_katago,
    "manifest": as_manifest,
    "onnx": as_onnx,
    "onnx with external data": lambda model: as_onnx(model, external=True),
}


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("change", ["overwritten", "emptied"])
def test_nothing_that_happens_to_a_file_changes_a_result(start, model, tmp_path, form, change):
    """The boards take different Winograd tiles, so the later plans pack the weights again."""
    path, files = FORMATS[form](model)
    untouched, engine = start(path), start(path)
    expected = {side: untouched.checksum(1, side) for side in (2, 10)}
    untouched.do("save", tmp_path / "early.json")
    assert engine.checksum(1, 2) == expected[2]
    for file in files:
        file.write_bytes(b"\x3f" * file.stat().st_size * (change == "overwritten"))
    assert {side: engine.checksum(1, side) for side in (2, 10)} == expected
    engine.do("save", tmp_path / "late.json")
    assert tensor_bytes(tmp_path / "late.safetensors") == tensor_bytes(tmp_path / "early.safetensors")
    engine.do("session")
    engine.do("free")
    assert engine.checksum(1, 10) == expected[10]


def test_a_huge_file_of_no_known_format_is_refused_unread(tmp_path):
    with (tmp_path / "huge.gguf").open("wb") as file:
        file.write(b"GGUF\3\0\0\0")
        file.truncate(1 << 40)
    assert "none of the formats" in miai("info", tmp_path / "huge.gguf", status=2).stderr


def test_sessions_share_a_model(start, model):
    engine = start(model)
    expected = engine.checksum(1, 3)
    assert engine.checksum(1, 3, "race") == expected
    engine.do("session")
    assert engine.checksum(1, 3) == expected


def test_a_plugin_may_read_weights_that_another_backend_has_packed(start, model):
    engine, fresh = start(model), start(model, backend="picky,cpu")
    engine.checksum(1, 2)
    engine.do("set", "backend", "picky,cpu")
    engine.do("session")
    for batch in (1, 2):
        assert engine.checksum(batch, 2) == fresh.checksum(batch, 2)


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


# Just over the 16 MiB from which packed weights leave memory.
WIDE_LAYERS, WIDE_LAYER_BYTES = 8, 256 * 256 * 9 * 4


@pytest.fixture(scope="module")
def wide_model(tmp_path_factory):
    models = pytest.importorskip("onnx_models")
    random = np.random.default_rng(0)
    constants = {f"w{i}": random.standard_normal((256, 256, 3, 3), np.float32) / 48 for i in range(WIDE_LAYERS)}
    constants["first"] = random.standard_normal((256, 22, 1, 1), np.float32)
    names = [f"x{i}" for i in range(WIDE_LAYERS)] + ["policy"]
    nodes = [
        models.helper.make_node("Conv", [names[i], f"w{i}"], [names[i + 1]], pads=[1] * 4) for i in range(WIDE_LAYERS)
    ]
    nodes.insert(0, models.helper.make_node("Conv", ["spatial", "first"], ["x0"]))
    nodes.append(models.helper.make_node("Neg", ["global"], ["value"]))
    inputs = {"spatial": np.zeros((1, 22, 1, 1), np.float32), "global": np.zeros((1, 19), np.float32)}
    sizes = {"spatial": ["n", 22, "h", "w"], "global": ["n", 19]}
    made = models.make_model(nodes, inputs, ["policy", "value"], constants=constants, symbolic=sizes)
    return models.save(tmp_path_factory.mktemp("wide"), made)


@pytest.fixture
def paging_folder(tmp_path, monkeypatch):
    if sys.platform != "linux" or run("stat", "-f", "-c", "%T", tmp_path).strip() == "tmpfs":
        pytest.skip("needs Linux, and a folder on a disk")
    if shutil.disk_usage(tmp_path).free < 2 << 30:
        pytest.skip("the disk is too full")
    (folder := tmp_path / "paging").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def files_mapped(engine, folder):
    return Path(f"/proc/{engine.process.pid}/maps").read_text().count(str(folder))


@pytest.mark.parametrize("form", ["onnx", "manifest"])
def test_packed_weights_leave_memory_and_stay_readable(start, wide_model, paging_folder, tmp_path, form):
    """The second board packs the weights again, from the files."""
    miai("convert", wide_model, tmp_path / "early.json")
    path = wide_model if form == "onnx" else tmp_path / "early.json"
    kept, paged = start(path, paging="off"), start(path)
    for side in (1, 4):
        assert paged.checksum(1, side) == kept.checksum(1, side)
        assert [files_mapped(engine, paging_folder) for engine in (kept, paged)] == [0, WIDE_LAYERS]
        if not SANITIZED:
            assert kept.memory("VmRSS") - paged.memory("VmRSS") > 0.8 * WIDE_LAYERS * WIDE_LAYER_BYTES
    assert list(paging_folder.iterdir()) == []
    paged.do("save", tmp_path / "late.json")
    assert tensor_bytes(tmp_path / "late.safetensors") == tensor_bytes(tmp_path / "early.safetensors")
    paged.do("free")
    paged.do("load", path)
    paged.do("session")
    assert files_mapped(paged, paging_folder) == 0
    assert paged.checksum(1, 1) == kept.checksum(1, 1)


@pytest.mark.parametrize("folded", ["transposed", "scaled"])
def test_weights_that_folding_replaces_leave_memory(start, paging_folder, tmp_path, folded):
    """They lie in one data file, which no single tensor can give back."""
    models = pytest.importorskip("onnx_models")
    random, node = np.random.default_rng(0), models.helper.make_node
    constants = {"w": random.standard_normal((19, 250_000), np.float32), "two": np.float32(2)}
    if folded == "transposed":
        constants["w"] = constants["w"].T
        nodes = [node("Gemm", ["global", "w"], ["value"], transB=1)]
    else:
        nodes = [node("MatMul", ["global", "w"], ["half"]), node("Mul", ["half", "two"], ["value"])]
    inputs = {"spatial": np.zeros((1, 22, 1, 1), np.float32), "global": np.zeros((1, 19), np.float32)}
    made = models.make_model([*nodes, node("Neg", ["spatial"], ["policy"])], inputs, ["policy", "value"], 21, constants)
    models.onnx.save(made, path := tmp_path / "net.onnx", save_as_external_data=True, location="net.data")
    kept, paged = start(path, paging="off"), start(path)
    assert [files_mapped(engine, paging_folder) for engine in (kept, paged)] == [0, 1]
    assert paged.checksum(1, 1) == kept.checksum(1, 1)


def test_sessions_may_page_out_one_model_at_once(start, wide_model, paging_folder):
    assert start(wide_model).checksum(1, 1, "race") == start(wide_model, paging="off").checksum(1, 1)


@pytest.mark.parametrize("obstacle", ["no folder", "a limit on files"])
def test_weights_that_cannot_leave_memory_stay(start, wide_model, paging_folder, obstacle):
    kept, hindered = start(wide_model, paging="off"), start(wide_model)
    if obstacle == "no folder":
        paging_folder.rmdir()
    else:
        resource.prlimit(hindered.process.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    assert hindered.checksum(1, 1) == kept.checksum(1, 1)
    assert files_mapped(hindered, paging_folder) == 0


@reads_memory
def test_loading_an_onnx_file_takes_its_size_once(program, wide_model):
    engine = Engine(program)
    engine.do("set", "threads", 1)
    before = engine.memory("VmRSS")
    engine.do("load", wide_model)
    assert engine.memory("VmHWM") - before < 1.3 * wide_model.stat().st_size
    engine.process.communicate()


@pytest.fixture(scope="module")
def b18c384nbt(tmp_path_factory):
    model = tmp_path_factory.mktemp("b18") / "b18c384nbt.bin.gz"
    run(sys.executable, external_data("katago", "tools", "make_net.py"), "b18c384nbt", model)
    return model


@pytest.mark.full
@reads_memory
def test_b18c384nbt_stays_under_720_mb(start, b18c384nbt):
    for full_board in ["true", "false"]:
        engine = start(b18c384nbt, **{"katago.full_board": full_board})
        for batch in [8, *range(1, 33), 8]:
            engine.checksum(batch, 19)
        assert engine.memory("VmHWM") < 720_000_000


@pytest.mark.full
@reads_memory
def test_b18c384nbt_stays_under_419_mb_at_half(start, b18c384nbt):
    if miai_json("info", b18c384nbt, *CPU, "--precision", "half")["session"]["backends"][0]["arithmetic"] == "f32":
        pytest.skip("this processor has no 16-bit kernels")
    engine = start(b18c384nbt, precision="half")
    engine.checksum(8, 19)
    assert engine.memory("VmHWM") < 419_000_000
