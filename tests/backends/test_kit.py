"""The kit for backend authors: the example backend, the code in docs/backends.md, and plugins for other ABIs."""

import json
import os
import re
from pathlib import Path

import faulty
import numpy as np
import pytest
from connect4 import MODEL, TACTICS, evaluate
from installation import run
from katago_data import assert_matches_katago, net_file
from manual import examples
from programs import STRICT
from support import BUILD, SANITIZED, SOURCE, miai, miai_json, node, run_model, write_manifest

SOURCES = examples("backends.md", "c")
GUIDE = (SOURCE / "docs/backends.md").read_text()

installs = pytest.mark.skipif(SANITIZED, reason="what is built against an installation is not sanitized")


def using(name, folder):
    return ["--backend", name, "--set", f"plugin_path={folder}"]


@pytest.fixture(scope="module")
def example(request, tmp_path_factory):
    """The folder of the example backend, built and installed as a user would; or of its sanitized build."""
    if SANITIZED:
        return BUILD / "examples/backend/.libs"
    staged, work = request.getfixturevalue("staged"), tmp_path_factory.mktemp("example")
    staged.install_example_backend(work / "source", work / "stage")
    return work / "stage" / Path(staged.variable("plugindir")).relative_to("/")


def assert_plays_connect_four(folder, options):
    games = [moves for moves, _, _ in TACTICS.values()]
    policy = evaluate(folder, games, *options)["policy"]
    assert all(row.argmax() + 1 in columns for row, (_, columns, _) in zip(policy, TACTICS.values(), strict=True))


def test_the_example_runs_connect_four_alone(tmp_path, example):
    assert_plays_connect_four(tmp_path, using("example", example))


@installs
def test_the_installed_command_checks_the_example(staged, example):
    assert staged.miai("check", MODEL, *using("example", example)).endswith("passed\n")


@pytest.mark.parametrize("net", ["tiny-res", pytest.param("g170-b6c96", marks=[pytest.mark.full] * SANITIZED)])
def test_the_example_runs_katago_alone(tmp_path, example, net):
    assert_matches_katago(tmp_path, net_file(net), net, "9x9", *using("example", example))


def test_the_example_conforms(example):
    cases = json.loads(miai("conform", *using("example", example), "--json").stdout)["cases"]
    assert {case["outcome"] for case in cases} == {"native", "lowered", "folded", "declined"}
    assert {case["outcome"] for case in cases if (case["subject"], case["dtype"]) == ("Conv", "f32")} >= {"lowered"}


# ---- The guide ----


def follow_guide(folder, staged, source, status=0):
    """Runs the guide's commands on `source`, with the installed headers and this build's command."""
    commands, *_ = examples("backends.md", "sh")
    (folder / "mine.c").write_text(source)
    run("cc", *STRICT, "-fsyntax-only", folder / "mine.c")
    path = f"{BUILD}:{os.environ['PATH']}"
    return run("sh", "-ec", commands, cwd=folder, status=status, PATH=path, **staged.build_variables())


@installs
def test_the_guides_first_backend_conforms_and_runs_relu(tmp_path, staged):
    follow_guide(tmp_path, staged, SOURCES[0])
    x = np.array([-2, 0.5, np.nan], np.float32)
    model = write_manifest(tmp_path, {"x": x}, [node("Relu", ["x"], "y")], ["y"])
    np.testing.assert_array_equal(run_model(tmp_path, model, {"x": x}, *using("mine", tmp_path))["y"], np.maximum(x, 0))
    assert_plays_connect_four(tmp_path, using("mine,reference", tmp_path))


@installs
def test_the_mistake_that_the_guide_suggests_is_caught(tmp_path, staged):
    (removed,) = re.findall(r"Take out `(.*?)`", GUIDE)
    printed = follow_guide(tmp_path, staged, SOURCES[0].replace(removed, ""), status=1)
    assert re.search(r"(Max|Relu)/f32.*should be -?nan", printed, re.DOTALL), printed


@installs
def test_the_guides_second_backend_conforms_and_runs_a_graph(tmp_path, staged):
    follow_guide(tmp_path, staged, "\n".join(SOURCES[1:]))
    x = np.arange(10_000, dtype=np.float32)
    nodes = [node("Sqrt", [source], result) for source, result in ["xa", "ab", "bc", "cd", "de"]]
    model = write_manifest(tmp_path, {"x": x}, nodes, ["c", "e"])
    for threaded in ["true", "false"]:
        options = [*using("mine", tmp_path), "--set", f"mine.threaded={threaded}"]
        results = run_model(tmp_path, model, {"x": x}, *options)
        np.testing.assert_allclose([results["c"], results["e"]], [x ** (1 / 8), x ** (1 / 32)], rtol=1e-6)
    assert "sqrt_f32" in miai("bench", model, *options, "--profile", "--seconds", "0.01").stdout


# ---- Other versions of the ABI ----


@pytest.fixture(scope="module")
def built_for(tmp_path_factory):
    """Gives the folder of the example backend with one of the tables in other_abi_plugin.c."""
    kernels = tmp_path_factory.mktemp("abi") / "example.o"
    run("cc", *STRICT, "-fPIC", "-Dmiai_backend_entry=example_entry", "-c", "examples/backend/example.c", "-o", kernels)

    def build(table):
        folder = tmp_path_factory.mktemp(table)
        sources = ["tests/programs/other_abi_plugin.c", kernels, "-lm"]
        run("cc", *STRICT, "-fPIC", "-shared", f"-DTABLE={table}", *sources, "-o", folder / "miai-example.so")
        return folder

    return build


def listed(folder):
    backends = miai_json("backends", "--set", f"plugin_path={folder}")["backends"]
    return {backend["name"]: backend for backend in backends}


@pytest.mark.parametrize("table", ["SHORTER", "LONGER"])
def test_a_table_of_another_minor_version_loads_and_runs(tmp_path, built_for, table):
    folder = built_for(table)
    backends = listed(folder)
    minor = int(backends["reference"]["abi"].removeprefix("1."))
    assert backends["example"]["abi"] == ("1.0" if table == "SHORTER" else f"1.{minor + 3}")
    assert_plays_connect_four(tmp_path, using("example", folder))
    miai("bench", MODEL, *using("example", folder), "--profile", "--seconds", "0.01")


@pytest.mark.parametrize(
    ("table", "version", "advice"), [("OLDER_MAJOR", "0.7", "rebuild"), ("NEWER_MAJOR", "2.7", "upgrade miai")]
)
def test_another_major_version_is_refused_by_name(built_for, table, version, advice):
    folder = built_for(table)
    backends = listed(folder)
    assert not backends["example"]["loaded"]
    messages = [
        miai("info", MODEL, *using("example", folder), status=3).stderr,
        miai("backends", "--set", f"plugin_path={folder}").stdout,
        backends["example"]["error"],
    ]
    expected = ["'example'", "miai-example.so", f"ABI {version}", f"ABI {backends['reference']['abi']}", advice]
    for message in messages:
        assert [words for words in expected if words not in message] == []


def test_backends_lists_the_choices_of_a_plugins_option():
    search = ["--set", f"plugin_path={faulty.FOLDER}"]
    (keys,) = [each["options"] for each in miai_json("backends", *search)["backends"] if each["name"] == "faulty"]
    (choices,) = [key["choices"] for key in keys if key["key"] == "fault"]
    assert set(choices) == {"none", "half_overflow", *faulty.FAULTS, *faulty.ROUNDING_FAULTS}
    assert f"faulty.fault={'|'.join(choices)}: " in miai("backends", *search).stdout
