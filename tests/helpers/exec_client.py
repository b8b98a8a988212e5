"""What the tests of `miai exec` share. tests/programs/exec_client.c lists the client's steps."""

import contextlib
import os
import shlex
import signal
import subprocess
import threading
import time

import numpy as np
import pytest
from installation import run
from onnx_models import helper, make_model
from programs import LINKING, STRICT
from support import BUILD, PROGRAMS, miai

LIBRARY = BUILD / "onnxruntime/.libs"
NATIVE_ONLY = pytest.mark.skipif("MIAI_TEST_MACHINE" in os.environ, reason="the client is built for this machine")
PATIENCE = 60  # seconds


def build_client(program, *linking):
    flags = [*STRICT, "-D_POSIX_C_SOURCE=200809L"]
    run("cc", *flags, PROGRAMS / "exec_client.c", *linking, *LINKING, "-o", program)
    return program


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """It has no path to the library, and so starts only under `miai exec`."""
    return build_client(tmp_path_factory.mktemp("client") / "client", f"-L{LIBRARY}", "-lonnxruntime")


def network(bias=1.0):
    """y = sqrt(x * x + bias), and a second output that the client never asks for."""
    nodes = [
        helper.make_node("Mul", ["x", "x"], ["square"], "square it"),
        helper.make_node("Add", ["square", "bias"], ["sum"], "planted"),
        helper.make_node("Sqrt", ["sum"], ["y"], "root"),
        helper.make_node("Neg", ["x"], ["unused"], "negate"),
    ]
    inputs, constants = {"x": np.zeros((2, 20), np.float32)}, {"bias": np.full(20, bias, np.float32)}
    return make_model(nodes, inputs, ["y", "unused"], constants=constants, symbolic={"x": ["batch", 20]})


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """The working directory has net.onnx. No test may leave anything in TMPDIR."""
    (tmp_path / "net.onnx").write_bytes(network().SerializeToString())
    (tmp_path / "tmp").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    yield
    wait_until(lambda: not list(tmp_path.glob("tmp/miai-exec-*")))


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def miai_exec(options, *command, **more):
    return miai("exec", "--backend", "cpu", *options, "--", *command, timeout=PATIENCE, **more)


@contextlib.contextmanager
def started(options, *command, **more):
    """The running command, in a process group of its own and with pipes for its streams."""
    words = [BUILD / "miai", "exec", "--backend", "cpu", *options, "--", *command]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(list(map(str, words)), text=True, start_new_session=True, **pipes | more) as process:
        watchdog = threading.Timer(PATIENCE, os.killpg, (process.pid, signal.SIGKILL))  # ends a read that would hang
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def printed_commands(text):
    """The arguments of each `miai` command line that the messages offer."""
    lines = [line.removeprefix("reproducer").strip() for line in text.splitlines()]
    return [shlex.split(line)[1:] for line in lines if line.startswith("miai ")]
