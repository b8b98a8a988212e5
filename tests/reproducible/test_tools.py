"""run, check, conform, tune and exec in reproducible mode."""

import json
import re

import exec_client
import faulty
import numpy as np
import pytest
from backend_cases import Model
from bitwise import MODE
from digest_fixtures import FIXTURES, Numbers, digest
from exec_client import NATIVE_ONLY, miai_exec, printed_commands
from support import BUILD, miai, miai_json, validate, write_inputs, write_manifest

client, workplace = exec_client.client, exec_client.workplace  # fixtures


@pytest.fixture
def layers(tmp_path):
    """The arguments for three layers, each of which `faulty` runs as one step."""
    m, n = Model(tmp_path), Numbers()
    x = m.input(n(4, 40))
    for _ in range(3):
        x = m.add("Relu", m.add("MatMul", x, m.constant(n(40, 40))))
    return [m.write(), "--input-dir", write_inputs(tmp_path / "in", m.inputs)]


# ---- Digests


@pytest.mark.parametrize("size", [0, 40, 41, 42, 43, 44, 49, 50, 51, 1000])
def test_the_digest_is_the_manuals(tmp_path, size):
    """The sizes put the end of the message on both sides of SHA-256's padding and block."""
    inputs = {"b": np.arange(size).astype(np.uint8), "a": np.array(2.5, np.float16)}
    arguments = [write_manifest(tmp_path, inputs, [], ["b", "a"]), "--input-dir", write_inputs(tmp_path, inputs)]
    assert miai("run", *arguments, *MODE).stdout.endswith(f"\ndigest      {digest(inputs)}\n")
    assert miai_json("run", *arguments, "--output", "b")["digest"] == digest({"b": inputs["b"]})


def test_the_ordinary_mode_prints_no_digest(layers):
    assert "digest" not in miai("run", *layers).stdout


# ---- check


@pytest.mark.parametrize(
    ("fault", "only", "name", "verdict"),
    [
        ("one_ulp", "any", "Relu3", "fault"),
        ("one_ulp", "fused", "Relu3", "fault_in_fusion"),
        ("sum_order", "any", "MatMul2", "fault"),
    ],
)
def test_check_names_the_first_node_that_differs(tmp_path, layers, fault, only, name, verdict):
    wrong = faulty.options(fault, node=name, only=only)
    assert miai_json("check", *layers, *wrong)["passed"]
    report = miai_json("check", *layers, *wrong, *MODE, "--reproducer", tmp_path / "small", status=1)
    found = report["localisation"]
    assert report["exact"] and (found["verdict"], found["fault"]["nodes"][-1]["name"]) == (verdict, name)
    (again,) = printed_commands(
        miai("check", *layers, *wrong, *MODE, "--reproducer", tmp_path / "small", status=1).stdout
    )
    miai(*again, status=1)
    miai(*again, "--set", "faulty.fault=none")


@pytest.mark.parametrize("name", ["connect4", "katago-transformer"])
def test_check_passes_on_equal_bits(tmp_path, name):
    model, inputs = FIXTURES[name](tmp_path)
    report = miai_json("check", model, "--input-dir", write_inputs(tmp_path, inputs), *MODE, "--localise", "always")
    assert report["exact"] and report["against"]["reproducible"] and report["localisation"]["verdict"] == "no_fault"
    outputs = report["outputs"] + (report["unbatched"] or {"outputs": []})["outputs"]
    assert {(each["allowed_error"], each["max_error"]) for each in outputs} == {(0, 0)}


def test_a_record_replays_exactly(tmp_path, layers):
    record = tmp_path / "record"
    miai("check", *layers, *MODE, "--save", record)
    saved = json.loads((record / "record.json").read_text())
    validate(saved, "record")
    replay = ["check", layers[0], "--expected", record]
    assert miai_json(*replay, "--backend", "reference")["exact"]
    wrong = faulty.options("one_ulp", node="Relu5")
    miai(*replay, *wrong, status=1)
    assert not miai_json(*replay, *wrong, "--set", "reproducible=false")["exact"]
    saved["session"]["arithmetic_version"] += 1
    (record / "record.json").write_text(json.dumps(saved))
    assert "of the arithmetic, and this miai has" in miai(*replay, status=2).stderr


def test_an_ordinary_record_keeps_its_tolerance(tmp_path, layers):
    miai("check", *layers, "--backend", "reference", "--save", tmp_path / "record")
    report = miai_json("check", layers[0], "--expected", tmp_path / "record", *MODE)
    assert not report["exact"] and report["outputs"][0]["max_error"] > 0


# ---- conform


def test_conform_demands_equal_bits():
    options = [*faulty.options("one_ulp", op="Tanh"), "--filter", "Tanh/f32/*"]
    ordinary, exact = (miai_json("conform", *options, *mode, status=(0, 1))["cases"] for mode in [(), MODE])
    failed = [{each["name"] for each in cases if each["outcome"] == "failed"} for cases in [ordinary, exact]]
    assert failed[0] < failed[1]
    miai("conform", *options, *MODE, "--set", "faulty.fault=none")


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("sample", [12, pytest.param(1, marks=pytest.mark.full)])
def test_the_host_conforms(backend, sample):
    """For `reference`, that is to float64."""
    miai("conform", "--backend", backend, *MODE, "--sample", sample)


# ---- tune


@pytest.mark.parametrize("flaw", ["one_ulp", "one_ulp_in_company"])
def test_the_tuner_takes_only_equal_bits(tmp_path, flaw):
    m, n = Model(tmp_path), Numbers()
    x = m.input(n(2, 3))
    for _ in range(2):
        m.add("MatMul", x, m.constant(n(3, 4)))
    settings = [f"plugin_path={BUILD}/tests/emulators/tunable/.libs", f"cache_dir={tmp_path}", f"tunable.odd={flaw}"]
    words = [m.write(), "--backend", "tunable", *(word for each in settings for word in ("--set", each))]

    def kernels(*mode):
        return {step["kernel"] for step in miai_json("info", *words, *mode)["plan"]["steps"]}

    miai("tune", *words, "--seconds", 600)
    assert (kernels(), kernels(*MODE)) == ({"odd_8"}, {"plain_2"})
    miai("tune", *words, "--seconds", 600, *MODE, status=(0, 1))
    assert kernels() == {"odd_8"} and not any(each.startswith("odd") for each in kernels(*MODE))
    validate(json.loads(next(tmp_path.glob("tunings/*.json")).read_text()), "tuning-store")


# ---- exec


@NATIVE_ONLY
def test_exec_checks_for_equal_bits(client):
    steps = ["load", "net.onnx", "run", 2]
    assert "2 agreed" in miai_exec([*MODE, "--check", 1], client, *steps).stderr
    wrong = [*faulty.options("one_ulp", op="Sqrt", node="y"), "--check", 1]
    assert "2 agreed" in miai_exec(wrong, client, *steps).stderr
    said = miai_exec([*wrong, *MODE], client, *steps, status=1).stderr
    assert "2 DIFFERED" in said and re.findall(r"^node +(.*)", said, re.MULTILINE) == ["root (Sqrt)"]
    for command in printed_commands(said):
        miai(*command, status=1)


@NATIVE_ONLY
def test_the_check_that_exec_offers_for_a_record_is_exact(client):
    said = miai_exec([*MODE, "--record", "kept"], client, "load", "net.onnx", "run", 1).stderr
    assert miai_json(*printed_commands(said)[0])["exact"]
