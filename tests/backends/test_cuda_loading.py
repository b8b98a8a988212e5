"""Where backend cuda finds NVRTC. The loader's own path has at most a real NVRTC 13, so these use one named 12."""

import json
import shutil
import subprocess

import cuda
import pytest
from emulators import product_model
from support import BUILD, miai, miai_json

pytestmark = pytest.mark.cuda

NVRTC = "libnvrtc.so.12"


def listing(*options):
    (backend,) = [each for each in miai_json("backends", *options)["backends"] if each["name"] == "cuda"]
    return json.dumps(backend)


def put(source, folder):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, folder)


@pytest.fixture(autouse=True)
def only_a_driver(tmp_path, monkeypatch, cuda_emulator):
    (tmp_path / "driver").mkdir()
    (tmp_path / "driver/libcuda.so.1").symlink_to(cuda.LIBRARIES / "libcuda.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "driver"))
    monkeypatch.setenv("CUDA_EMULATOR_DRIVER", "12080")
    monkeypatch.delenv("CUDA_HOME", raising=False)
    if "sm_90" in listing():
        pytest.skip("this machine has NVRTC 12 or 11")


@pytest.mark.parametrize("folder", ["lib64", "lib"])
def test_in_cuda_home(tmp_path, monkeypatch, folder):
    assert "This driver takes libnvrtc.so of CUDA 12 or older" in listing()
    put(cuda.LIBRARIES / NVRTC, tmp_path / "toolkit" / folder)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "toolkit"))
    assert "NVRTC 12.6" in listing()


@pytest.mark.parametrize(("folder", "backend"), [("backends", "cuda"), ("plugins", "cpu")])
def test_beside_miais_wheel_and_nowhere_else_above_a_plugin(tmp_path, folder, backend):
    """`auto` needs both the probe and the plugin to find it."""
    plugins = tmp_path / "site-packages/miai/lib" / folder
    for name in ("miai-cuda.so", "miai-cuda-probe"):
        put(BUILD / "plugins/.libs" / name, plugins)
    put(cuda.LIBRARIES / NVRTC, tmp_path / "site-packages/nvidia/cuda_nvrtc/lib")
    done = miai("info", product_model(tmp_path), "--set", f"plugin_path={plugins}", "--json")
    assert (json.loads(done.stdout)["session"]["backends"][0]["name"], done.stderr) == (backend, "")


def test_the_builtins_beside_nvrtc_are_opened_for_it(tmp_path, monkeypatch):
    """NVRTC 13.0 asks the loader for them by their bare name, and has no run path."""
    lib = tmp_path / "toolkit/lib64"
    put(cuda.LIBRARIES / NVRTC, lib)
    source = '#include <stdio.h>\n__attribute__((constructor)) void opened(void) { fputs("builtins", stderr); }'
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", lib / "libnvrtc-builtins.so.12.6"]
    subprocess.run(command, input=source, text=True, check=True)
    monkeypatch.setenv("CUDA_HOME", str(lib.parent))
    assert miai("backends").stderr == "builtins"
