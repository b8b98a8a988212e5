"""What the real backends' tunings and compiled kernels depend on, and what they must leave alone."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from installation import run
from support import BUILD, SOURCE, miai_json, node, run_model, write_manifest

on_each_backend = pytest.mark.parametrize("backend", ["cpu", pytest.param("opencl", marks=pytest.mark.pocl)])
X, U, V = np.random.default_rng(8).normal(size=(3, 32, 32)).astype(np.float32)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A test on PoCL has one already."""
    monkeypatch.setenv("MIAI_CACHE_DIR", os.environ.get("MIAI_CACHE_DIR", str(tmp_path / "cache")))
    return Path(os.environ["MIAI_CACHE_DIR"])


def product(folder, weights=U, factor=0.5):
    constants = {
        "w": {"dtype": "f32", "shape": list(weights.shape), "values": weights.ravel().tolist()},
        "s": {"dtype": "f32", "shape": [], "values": [factor]},
    }
    nodes = [node("MatMul", "xw", "p"), node("Mul", "ps", "y")]
    return write_manifest(folder, {"x": X}, nodes, ["y"], constants=constants)


def tuned_entry(model, cache, *options):
    miai_json("tune", model, *options, "--seconds", 1e-6)
    (store,) = cache.glob("tunings/*.json")
    (entry,) = json.loads(store.read_text())["entries"]
    return entry


def tuned_count(report):
    return report["plan"]["placement"][0]["tuned_node_count"]


@on_each_backend
def test_models_that_differ_only_in_weights_share_a_tuning_and_no_answer(tmp_path, cache, backend):
    options = ["--backend", backend]
    tuned_entry(product(tmp_path), cache, *options)
    for weights, factor in (U, 0.5), (V, 0.5), (V, 0.75):
        model = product(tmp_path, weights, factor)
        assert tuned_count(miai_json("info", model, *options)) == 1
        found = run_model(tmp_path, model, {"x": X}, *options)["y"]
        np.testing.assert_allclose(found, X @ weights * factor, atol=1e-4)


@on_each_backend
def test_a_tuning_at_half_precision_leaves_full_precision_alone(tmp_path, cache, backend):
    model, options = product(tmp_path), ["--backend", backend]
    before = run_model(tmp_path, model, {"x": X}, *options)["y"]
    assert tuned_entry(model, cache, *options, "--precision", "half")["precision"] == "half"
    report = miai_json("info", model, *options)
    assert (report["session"]["backends"][0]["arithmetic"], tuned_count(report)) == ("f32", 0)
    assert run_model(tmp_path, model, {"x": X}, *options)["y"].tobytes() == before.tobytes()


def test_the_build_of_cpu_is_a_checksum_of_its_kernels(tmp_path, cache):
    (tmp_path / "list.mk").write_text("list:\n\t@echo $(CPU_BUILD_INPUTS)\n")
    files = run("make", "-s", "-f", "Makefile", "-f", tmp_path / "list.mk", "list", cwd=BUILD).split()
    assert {SOURCE / name for name in files} >= set(SOURCE.glob("plugins/cpu/simd/*/*.[ch]"))
    text = b"".join((SOURCE / name).read_bytes() for name in files)
    checksum = subprocess.run("cksum", input=text, capture_output=True, check=True).stdout.split()[0].decode()
    assert tuned_entry(product(tmp_path), cache, "--backend", "cpu")["build"] == checksum


@pytest.mark.pocl
def test_another_kernel_text_is_another_build_of_a_gpu_backend(tmp_path, cache):
    model, options = product(tmp_path), ["--backend", "opencl", "--set", f"plugin_path={tmp_path}"]
    tuned_entry(model, cache, *options)
    plugin = (BUILD / "plugins/.libs/miai-opencl.so").read_bytes()
    line = max((SOURCE / "plugins/gpu/kernels/pool.cl").read_bytes().splitlines(), key=len).strip()
    assert line in plugin
    for content, count in (plugin, 1), (plugin.replace(line, b" " * len(line)), 0):
        (tmp_path / "miai-opencl.so").write_bytes(content)
        assert tuned_count(miai_json("info", model, *options)) == count
