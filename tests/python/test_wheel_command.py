"""The wheel's `miai` command, its ONNX Runtime library, and its backend `opencl`."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import CONNECT4, SOURCE, python, unary

import miai

pytestmark = [pytest.mark.wheel, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's loaders and /proc")]

COMMAND = Path(sys.executable).with_name("miai")


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_programs_run_under_exec(backend, tmp_path, monkeypatch):
    monkeypatch.delenv("OCL_ICD_VENDORS")
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path / "pocl"))
    run(SOURCE / "tests/packaging/exec/run", COMMAND, sys.executable, backend, cwd=tmp_path)


def test_miai_onnxruntime_needs_no_command(tmp_path):
    model = tmp_path / "square.onnx"
    python(SOURCE / "tests/packaging/exec/write_model.py", model)
    script = f"""
import numpy, miai.onnxruntime
print(miai.onnxruntime.InferenceSession({str(model)!r}).run(None, {{"x": numpy.float32([1, 2, 3])}})[0])
"""
    assert python("-c", script).stdout == "[1. 4. 9.]\n"


def test_the_command_takes_pythons_place_and_none_of_its_ignored_signals():
    script = "echo $PPID; readlink /proc/$PPID/exe; grep SigIgn /proc/$$/status"
    with subprocess.Popen([COMMAND, "exec", "--", "sh", "-c", script], stdout=subprocess.PIPE, text=True) as started:
        parent, program, ignored = started.communicate()[0].splitlines()
    assert (int(parent), Path(program)) == (started.pid, Path(miai.__file__).resolve().parent / "bin/miai")
    assert int(ignored.split()[1], 16) & (1 << signal.SIGPIPE - 1 | 1 << signal.SIGXFSZ - 1) == 0


def test_without_an_opencl_loader(tmp_path):
    (tmp_path / "libOpenCL.so.1").touch()  # hides the system's, and cannot be loaded
    env = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    assert re.search(r"opencl.*OpenCL is not installed", run(COMMAND, "backends", env=env).stdout, re.S)
    chosen = run(COMMAND, "info", CONNECT4, env=env)
    assert re.search(r"^backend +cpu ", chosen.stdout, re.M)
    assert chosen.stderr == ""
    assert "OpenCL is not installed" in run(COMMAND, "info", CONNECT4, "--backend", "opencl", status=3, env=env).stderr
    done = python("-c", f"import miai; print(miai.Session({unary('Neg')}).backend)", env=env)
    assert (done.stdout, done.stderr) == ("cpu\n", "")


def test_auto_starts_no_driver_in_the_process():
    script = f"import miai; miai.Session({unary('Neg')}); print(open('/proc/self/maps').read())"
    mapped = python("-c", script).stdout
    assert "miai-opencl.so" in mapped and "miai-cuda.so" in mapped
    assert "libOpenCL" not in mapped and "libcuda" not in mapped
