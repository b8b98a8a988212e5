"""A backend that crashes, exits or hangs does not take `miai check` down, and the node is named."""

import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import faulty
import numpy as np
import pytest
from support import BUILD, SANITIZED, miai, miai_json, node, write_manifest

QUICK = ["--timeout", 5 if SANITIZED else 1]
KINDS = {"crash": ("crash", "signal"), "exit": ("crash", "status 0"), "hang": ("hang", "no answer")}


@pytest.fixture(autouse=True)
def let_signals_end_the_process(monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", "") + ":handle_segv=0")


@pytest.fixture
def model(tmp_path):
    weights = {"w": {"dtype": "f32", "shape": [4, 2], "values": list(range(8))}}
    nodes = [node("Abs", ["x"], "a"), node("MatMul", ["a", "w"], "p"), node("Sqrt", ["p"], "culprit")]
    nodes += [node("Transpose", ["culprit"], "y")]
    return write_manifest(tmp_path, {"x": np.zeros((3, 4), np.float32)}, nodes, ["y"], constants=weights)


def named(report):
    return [each["name"] for each in report["localisation"]["crash"]["nodes"]]


@pytest.mark.parametrize("fault", KINDS)
def test_the_node_is_named(model, fault):
    report = miai_json("check", model, *faulty.options(fault), *(QUICK if fault == "hang" else []), status=1)
    assert report["crash"]["kind"] == KINDS[fault][0] and KINDS[fault][1] in report["crash"]["message"]
    assert (report["passed"], report["localisation"]["verdict"], named(report)) == (False, "crash", ["culprit"])


def test_the_text_the_page_and_the_reproducer(model, tmp_path):
    files = ["--report", tmp_path / "page.html", "--reproducer", tmp_path / "small"]
    text = miai("check", model, *faulty.options("crash"), *files, status=1).stdout
    assert f"signal {signal.SIGSEGV.value}" in text and "culprit (Sqrt)" in text and text.endswith("FAILED\n")
    assert "culprit" in (tmp_path / "page.html").read_text()
    (rerun,) = [line.split(None, 1)[1] for line in text.splitlines() if line.startswith("reproducer")]
    again = miai_json(*shlex.split(rerun)[1:], status=1)
    assert named(again) == ["culprit"] and again["model"]["node_count"] == 1


def test_a_crash_only_when_fused_names_the_group(model):
    assert named(miai_json("check", model, *faulty.options("exit", only="fused"), status=1)) == ["p", "culprit"]


def test_a_crash_that_no_piece_shows(model):
    report = miai_json("check", model, *faulty.options("exit", only="fused", steps=False), status=1)
    assert report["crash"]["kind"] == "crash" and "crash" not in report["localisation"]


def test_records(model, tmp_path):
    record = tmp_path / "record"
    assert named(miai_json("check", model, *faulty.options("exit"), "--save", record, status=1)) == ["culprit"]
    assert not record.exists()
    miai("check", model, "--backend", "reference", "--save", record)
    assert named(miai_json("check", model, *faulty.options("exit"), "--expected", record, status=1)) == ["culprit"]


def test_a_crash_on_the_other_side_is_not_blamed_on_the_tested_one(model):
    options = [*faulty.options("exit"), "--backend", "cpu", "--against", "faulty"]
    assert "on the side to compare with" in miai("check", model, *options, status=3).stderr


def status_of(process):
    try:
        return Path(f"/proc/{process}/status").read_text()
    except OSError:
        return ""


def is_running(process):
    return status_of(process) and "zombie" not in status_of(process)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="it finds the worker in /proc")
def test_a_hung_worker_ends_with_the_command(model):
    with subprocess.Popen(list(map(str, [BUILD / "miai", "check", model, *faulty.options("hang")]))) as command:
        deadline, workers = time.monotonic() + 60, []
        while not workers and time.monotonic() < deadline:
            workers = [each for each in os.listdir("/proc") if f"PPid:\t{command.pid}\n" in status_of(each)]
        command.kill()
    while is_running(workers[0]) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(workers[0])
