"""The library in a program with a life of its own: signals, drivers, forks, float modes and small stacks."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import opencl
import pytest
from host import Host, host  # noqa: F401
from katago_net import FFN, GPOOL, ORDINARY, Net
from support import BUILD, SANITIZED, SOURCE, miai, miai_json, node, write_inputs

# ruff: noqa: F811

CONNECT4 = SOURCE / "examples/connect4/connect4.json"
forks_threads = pytest.mark.skipif(
    "thread" in os.environ.get("MIAI_SANITIZERS", ""), reason="ThreadSanitizer allows no new thread after such a fork"
)
unsanitized = pytest.mark.skipif(SANITIZED, reason="LLVM replaces the signal stack that a sanitizer will free")
measures_stack = pytest.mark.skipif(SANITIZED, reason="the sanitizers make frames several times larger")


def cold(tmp_path: Path) -> dict[str, str]:
    """The variables with which PoCL compiles every kernel, both when it is built and when it first runs."""
    caches = {"MIAI_CACHE_DIR": str(tmp_path / "miai"), "POCL_CACHE_DIR": str(tmp_path / "pocl")}
    return {**caches, "POCL_WORK_GROUP_SPECIALIZATION": "1"}


# ---- Signals and drivers


@pytest.mark.pocl
def test_a_default_session_on_cpu_starts_no_driver(host: Host) -> None:
    done = host("keep_signals", "auto")
    assert [each["name"] for each in json.loads(done.stdout)["backends"]] == ["cpu"]
    assert "miai-cpu.so" in done.stderr and not re.search("libpocl|libLLVM", done.stderr)


@pytest.mark.pocl
@pytest.mark.parametrize("takes_them_at_start", ["1", pytest.param("0", marks=[pytest.mark.full, unsanitized])])
def test_a_driver_leaves_the_signal_handlers(host: Host, tmp_path: Path, takes_them_at_start: str) -> None:
    done = host("keep_signals", "opencl", **cold(tmp_path), POCL_SIGFPE_HANDLER=takes_them_at_start)
    assert "libpocl" in done.stderr


def test_workers_leave_signals_to_the_program(host: Host) -> None:
    host("wait_for_signal", "cpu")


@pytest.mark.pocl
@pytest.mark.parametrize("backend", ["auto", "opencl"])
def test_threads_open_their_first_sessions_at_once(host: Host, backend: str) -> None:
    for _ in range(3):
        host("open_at_once", backend)


@pytest.mark.pocl
@pytest.mark.parametrize(
    ("script", "warning"),
    [
        ("kill -ABRT $$", "ended without an answer, with signal 6"),
        ("echo 4 Half a card; exit 3", "ended without an answer, with status 3"),
        ("echo noise >&2; echo", None),
    ],
)
def test_auto_outlives_a_probe_that_fails(tmp_path: Path, script: str, warning: str | None) -> None:
    opencl.needs_the_plugin()
    shutil.copy(BUILD / "plugins/.libs/miai-opencl.so", tmp_path)
    (tmp_path / "miai-opencl-probe").write_text(f"#!/bin/sh\nulimit -c 0\n{script}\n")
    (tmp_path / "miai-opencl-probe").chmod(0o755)
    arguments = (CONNECT4, "--set", f"plugin_path={tmp_path}")
    assert miai_json("info", *arguments)["session"]["backends"][0]["name"] == "cpu"
    said = miai("info", *arguments).stderr
    assert warning in said if warning else said == ""


# ---- Forks


@forks_threads
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_child_runs_and_frees_an_idle_session(host: Host, backend: str) -> None:
    host("fork_while_idle", backend)


@forks_threads
@pytest.mark.skipif(SANITIZED, reason="a fork can leave the lock of a sanitizer's allocator held")
def test_a_child_runs_a_session_that_other_threads_were_using(host: Host) -> None:
    host("fork_while_busy", "cpu")


@forks_threads
@pytest.mark.parametrize("scene", ["fork_while_compiling", "fork_with_batcher"])
def test_a_child_does_not_wait_for_the_parents_threads(host: Host, scene: str) -> None:
    host(scene)


@forks_threads
@pytest.mark.pocl
def test_a_child_is_refused_the_parents_driver(host: Host) -> None:
    host("fork_with_driver", "opencl")


# ---- Float modes


@pytest.fixture
def delicate(tmp_path: Path) -> tuple[Path, Path]:
    """A model and its input. Parsing, converting, folding and running it all round, underflow and divide by zero."""
    constants = {"c": {"dtype": "f32", "shape": [4], "values": [0.7, 1e-40, 0, -90]}}
    nodes = [
        node("Exp", "c", "e"),
        node("Div", "ec", "f"),
        node("Min", "fc", "g"),
        node("MatMul", "xw", "m"),
        node("Add", "mg", "y"),
        node("Round", "x", "r"),
        node("Exp", "x", "z"),
    ]
    constants["w"] = {"dtype": "f32", "shape": [4, 4], "values": [0.1 * i for i in range(16)]}
    inputs = [{"name": "x", "dtype": "f32", "shape": ["batch", 20000, 4]}]
    manifest = {"miai": 1, "inputs": inputs, "constants": constants, "nodes": nodes, "outputs": list("yrz")}
    (tmp_path / "model.json").write_text(json.dumps(manifest))
    x = np.tile([2.25, -90.1, 1e-40, 0.7], (1, 20000, 1))
    return tmp_path / "model.json", write_inputs(tmp_path, {"x": x}) / "x.npy"


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_the_programs_float_modes_change_nothing(host: Host, delicate: tuple[Path, Path], backend: str) -> None:
    def results(modes: str) -> str:
        return host(
            "with_float_modes", modes, backend, *delicate, MIAI_CACHE_DIR=str(delicate[0].parent / modes)
        ).stdout

    expected = results("default")
    assert "batcher: " in expected
    for modes in ["upward", "flush", "traps"]:
        assert results(modes) == expected, modes


# Exports that do no arithmetic on floats themselves.
COMPUTE_NOTHING = re.compile(
    r"miai_(version|dtype_name|output|text_free|tensor_free|file_check_writable|conform_session"
    r"|context_(select_outputs|bind_\w+|set_\w+|run_seed)|session_(input|optional_input|output)(_count)?"
    r"|value_(new|describe)"
    r"|config_(new|copy|free|is_set|add_backend|set_\w+|protect_\w+)|(pool|batcher|request)_\w+"
    r"|model_(free|name|fingerprint|metadata_\w+|input|optional_input|output|\w+_count|input_shapes))"
)


def test_every_other_export_sets_the_float_modes() -> None:
    exports = re.findall(r"^ +(miai_\w+);", (SOURCE / "core/libmiai.map").read_text(), re.MULTILINE)
    text = "".join(path.read_text() for path in (SOURCE / "core").rglob("*.c"))
    guarded = re.findall(r"\b(miai_\w+)\([^;{]*\) \{\n +USE_DEFAULT_FLOAT_MODES\(\);", text)
    assert "miai_run" in exports
    assert [name for name in exports if name not in guarded and not COMPUTE_NOTHING.fullmatch(name)] == []


# ---- Small stacks


@measures_stack
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_network_on_a_small_stack(host: Host, tmp_path: Path, backend: str) -> None:
    path = Net(blocks=(GPOOL, ORDINARY, FFN)).save(tmp_path)
    host("on_small_stack", backend, path, MIAI_CACHE_DIR=str(tmp_path))


@measures_stack
@pytest.mark.pocl
def test_a_driver_compiles_on_a_small_stack(host: Host, tmp_path: Path, delicate: tuple[Path, Path]) -> None:
    host("on_small_stack", "opencl", *delicate, **cold(tmp_path))


def field(number: int, content: bytes) -> bytes:
    """A protobuf field, written by hand, as Python's protobuf refuses to nest this deep."""
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


@measures_stack
def test_the_deepest_onnx_branches_on_a_small_stack(host: Host, tmp_path: Path) -> None:
    models = pytest.importorskip("onnx_models")
    helper = models.helper

    def branch(name: str, inner: bytes, result: str) -> bytes:
        graph = field(1, inner) + field(12, field(1, result.encode()))
        return field(5, models.onnx.AttributeProto(name=name, type="GRAPH").SerializeToString() + field(6, graph))

    inner = helper.make_node("Softmax", ["x"], ["y0"]).SerializeToString()
    for depth in range(64):
        other = helper.make_node("Neg", ["x"], [f"n{depth}"]).SerializeToString()
        branches = branch("then_branch", inner, f"y{depth}") + branch("else_branch", other, f"n{depth}")
        inner = helper.make_node("If", ["c"], [f"y{depth + 1}"]).SerializeToString() + branches
    inputs = {"x": np.arange(4, dtype=np.float32), "c": np.array(True)}
    model = models.make_model([], inputs, ["y64"])
    graph = field(1, inner) + model.graph.SerializeToString()
    model.ClearField("graph")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString() + field(7, graph))
    given = [write_inputs(tmp_path, inputs) / f"{name}.npy" for name in inputs]
    host("on_small_stack", "cpu", tmp_path / "model.onnx", *given, MIAI_CACHE_DIR=str(tmp_path))


@measures_stack
def test_the_deepest_onnx_functions_on_a_small_stack(host: Host, tmp_path: Path) -> None:
    models = pytest.importorskip("onnx_models")
    helper, functions = models.helper, []
    inner = helper.make_node("Softmax", ["x"], ["y"])
    for depth in range(64):
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("own", 1)]
        functions.append(helper.make_function("own", f"f{depth}", ["x"], ["y"], [inner], opsets))
        inner = helper.make_node(f"f{depth}", ["x"], ["y"], domain="own")
    model = models.make_model([inner], {"x": np.zeros(4, np.float32)}, ["y"], functions=functions)
    host("on_small_stack", "cpu", models.save(tmp_path, model), MIAI_CACHE_DIR=str(tmp_path))
