"""The command runs the library under the user's LC_NUMERIC, and nothing that it reads or writes depends on that."""

import json
import os
import re
import subprocess
import sys

import faulty
import numpy as np
import pytest
from katago_net import Net
from support import BUILD, SOURCE, miai, node, write_inputs, write_manifest

PLAIN = {"LC_ALL": "", "LC_NUMERIC": "C"}


@pytest.fixture(scope="module")
def comma(tmp_path_factory):
    """The variables that choose a decimal comma. Under scripts/test --comma-locale, every test has them already."""
    if os.environ.get("MIAI_TEST_COMMA_LOCALE"):
        return {}
    if sys.platform == "darwin":
        return {"LC_ALL": "", "LC_NUMERIC": "de_DE.UTF-8"}
    if not os.path.exists("/usr/share/i18n/locales/de_DE"):
        pytest.skip("the sources of the C library's locales are not installed")
    folder = tmp_path_factory.mktemp("locales")
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", folder / "comma"], check=True)
    return {"LC_ALL": "", "LC_NUMERIC": "comma", "LOCPATH": str(folder)}


@pytest.fixture
def model(tmp_path):
    inputs = {"x": np.float32([[0.25, -1.5, 3.125]])}
    write_inputs(tmp_path, inputs)
    constants = {"w": {"dtype": "f32", "shape": [3], "values": [0.5, 1.75, -2.5e-3]}}
    nodes = [node("RMSNormalization", ["x", "w"], "norm", epsilon=0.125), node("ReduceSum", ["norm"], "y")]
    return write_manifest(tmp_path, inputs, nodes, ["y"], constants=constants, metadata={"komi": 7.5})


def test_backends_really_run_under_it(tmp_path, comma):
    """The plugin reads its key with strtof, which stops at a mark that is not the locale's."""
    flags = ["-shared", "-fPIC", f"-I{SOURCE}/include", "-o", tmp_path / "miai-marker.so"]
    subprocess.run(["cc", *flags, SOURCE / "tests/programs/marker_plugin.c"], check=True)
    inputs = {"x": np.float32(5)}
    command = ["run", write_manifest(tmp_path, inputs, [node("Neg", ["x"], "y")], ["y"]), "--backend", "marker"]
    command += ["--input-dir", write_inputs(tmp_path, inputs), "--output-dir", tmp_path / "out"]
    for variables, expected in [(comma, 2.5), (PLAIN, 2)]:
        miai(*command, "--set", f"plugin_path={tmp_path}", "--set", "marker.local=2,5", env=variables)
        assert np.load(tmp_path / "out/y.npy") == expected


def test_results_and_files_are_the_same(tmp_path, model, comma):
    out = tmp_path / "out"
    out.mkdir()
    (tmp_path / "net.txt").write_bytes(Net().encode(text=True))
    (tmp_path / "bad.txt").write_text("net 13 22 19 -0.5")
    commands = [
        ["info", model, "--json"],
        ["run", model, "--input-dir", tmp_path],
        ["convert", model, out / "model.json"],
        ["convert", tmp_path / "net.txt", out / "net.json"],
        ["info", tmp_path / "bad.txt"],
        ["check", model, *faulty.options("sum_from_one"), "--report", out / "page.html"],
    ]

    def everything(variables):
        done = [miai(*command, status=(0, 1, 2), env=variables) for command in commands]
        assert [each.returncode for each in done] == [0, 0, 0, 0, 2, 1], [each.stderr for each in done]
        return [(each.stdout, each.stderr) for each in done], {path: path.read_bytes() for path in out.iterdir()}

    assert everything(comma) == everything(PLAIN)


def test_times_have_a_point(tmp_path, model, comma):
    assert "items/s" in miai("bench", model, "--seconds", "0.01", env=comma).stdout
    miai("bench", model, "--seconds", "0,01", status=2, env=comma)
    miai("conform", "--backend", "cpu", "--filter", "Sqrt/f32/7", "--junit", tmp_path / "junit.xml", env=comma)
    assert re.search(r'time="\d+\.\d+"', (tmp_path / "junit.xml").read_text())


def test_a_store_serves_both_locales(tmp_path, comma):
    inputs = {"x": np.zeros((2, 3), np.float32), "w": np.zeros((3, 4), np.float32)}
    options = [write_manifest(tmp_path, inputs, [node("MatMul", inputs, "y")], ["y"]), "--backend", "tunable"]
    options += ["--set", f"plugin_path={BUILD}/tests/emulators/tunable/.libs", "--set", f"cache_dir={tmp_path}"]
    miai("tune", *options, "--seconds", "600.5", env=comma)
    assert json.loads(next(tmp_path.glob("tunings/*.json")).read_text())["entries"]
    for variables in (comma, PLAIN):
        assert "1 of them tuned" in miai("info", *options, env=variables).stdout


@pytest.mark.pocl
def test_a_gpu_gets_its_constants_whole(tmp_path, comma):
    """In a kernel's source, a decimal comma would compile as an operator."""
    x = np.float32([[0.25, -1.5, 3.125]])
    constants = {"s": {"dtype": "f32", "shape": [], "values": [2.5]}}
    nodes = [node("RMSNormalization", "xw", "n", epsilon=0.125), node("Mul", "ns", "y")]
    model = write_manifest(tmp_path, {"x": x, "w": x[0]}, nodes, ["y"], constants=constants)
    given = write_inputs(tmp_path, {"x": x, "w": x[0]})
    miai("run", model, "--backend", "opencl", "--input-dir", given, "--output-dir", tmp_path, env=comma)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), 2.5 * x * x / np.sqrt(np.mean(x * x) + 0.125), rtol=1e-5)
