"""Holds this miai to the files that earlier releases left in stored/.

To add a release, run this file with its folder as the argument; docs/compatibility.md has the command.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import faulty
import numpy as np
import pytest
from support import BUILD, miai, miai_json, node, run_model, validate, write_inputs

STORED = Path(__file__).with_name("stored")
TUNABLE = ["--set", f"plugin_path={BUILD}/tests/emulators/tunable/.libs"]

WEIGHTS = (np.arange(32, dtype=np.float32).reshape(4, 8) % 7 - 3) / 4
SIDE = 2**64 - 59
INPUTS = {"x": np.float32([[1, -2, 0.5, 3], [0, 0.25, -1, 2]]), "keys": np.uint64([[1, 2**63, 12], [7, 7, 2**53 + 1]])}
MODEL = {
    "miai": 1,
    "name": "stored",
    "inputs": [
        {"name": "x", "dtype": "f32", "shape": ["batch", 4]},
        {"name": "keys", "dtype": "u64", "shape": ["batch", "length"]},
    ],
    "dims": {"length": 3},
    "constants": {
        "w": {"dtype": "f32", "shape": [4, 8], "values": WEIGHTS.ravel().tolist()},
        "side": {"dtype": "u64", "shape": [], "values": [str(SIDE)]},
        "end": {"dtype": "f32", "shape": [], "values": ["inf"]},
    },
    "nodes": [
        {**node("MatMul", ["x", "w"], "logits"), "name": "dense"},
        node("Softmax", ["logits"], "policy"),
        node("ReduceXor", ["keys"], "mixed", axes=[1], keepdims=0),
        node("BitwiseXor", ["mixed", "side"], "hash"),
        node("Less", ["x", "end"], "bounded"),
    ],
    "outputs": ["policy", "hash"],
    "requires": [{"tensor": "bounded", "message": "x must be below infinity"}],
    "metadata": {
        "miai": {
            "finite_outputs": ["policy"],
            "samples": {"keys": {"min": 0, "max": 1000}},
            "readouts": [{"name": "top", "kind": "top_choice", "probabilities": True, "from": [{"output": "policy"}]}],
        }
    },
}
CONFIG = {
    "backend": ["tunable", "reference"],
    "device": "made",
    "precision": "full",
    "lowering": "always",
    "tunings": "auto",
    "threads": 3,
    "max_cached_plans": 4,
    "cache_dir": "cache",
    "plugin_path": ["plugins"],
    "tunable.best_block": 16,
    "katago.full_board": True,
}


def write_release(folder, work):
    """One file of each format, as this miai writes it."""
    folder.mkdir(parents=True)
    (work / "model.json").write_text(json.dumps(MODEL))
    model, given = folder / "model.json", ["--input-dir", write_inputs(work / "in", INPUTS)]
    miai("convert", work / "model.json", model)
    miai("check", model, *given, "--backend", "reference", "--threads", 1, "--save", folder / "record")
    wrong = [*faulty.options("flipped_bit"), "--reproducer", folder / "reproducer"]
    miai("check", model, *given, *wrong, status=1)
    (folder / "config.json").write_text(json.dumps(CONFIG, indent=2) + "\n")
    miai("tune", model, *given, "--config", folder / "config.json", *TUNABLE)
    (folder / "cache/tunings/.lock").unlink()
    (folder / "cache/tunings/in-flight").rmdir()


@pytest.fixture(scope="module", params=[*sorted(path.name for path in STORED.iterdir()), "this build"])
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored") / "release"
    if request.param == "this build":
        write_release(folder, folder.parent)
    else:
        shutil.copytree(STORED / request.param, folder)
    return folder


def test_the_files_fit_their_schemas(release):
    files = {"model.json": "manifest", "reproducer/reproducer.json": "manifest", "config.json": "config"}
    files |= {"record/record.json": "record", "cache/tunings/tunable-made_up.json": "tuning-store"}
    for name, schema in files.items():
        validate(json.loads((release / name).read_text()), schema)


def test_the_manifest_and_its_weights(release, tmp_path):
    assert (release / "model.safetensors").exists()
    found = run_model(tmp_path, release / "model.json", INPUTS)
    powers = np.exp(INPUTS["x"] @ WEIGHTS)
    np.testing.assert_allclose(found["policy"], powers / powers.sum(1, keepdims=True), rtol=1e-5)
    assert found["hash"].tolist() == [SIDE ^ 1 ^ 2**63 ^ 12, SIDE ^ (2**53 + 1)]
    assert miai_json("check", release / "model.json")["inputs"][1]["shape"] == [2, 3]
    refused = write_inputs(tmp_path / "refused", INPUTS | {"x": INPUTS["x"] + np.float32("inf")})
    assert "x must be below" in miai("run", release / "model.json", "--input-dir", refused, status=2).stderr


def test_the_config_and_the_tuning_store(release):
    done = miai("info", release / "model.json", "--config", release / "config.json", *TUNABLE, "--json")
    report = json.loads(done.stdout)
    assert done.stderr == "" and [each["name"] for each in report["session"]["backends"]] == CONFIG["backend"]
    assert (report["session"]["threads"], report["session"]["lowering"]) == (3, "always")
    assert [step["kernel"] for step in report["plan"]["steps"] if step["backend"] == "tunable"] == ["quick_16"]


def test_the_record(release):
    arguments = [release / "model.json", "--expected", release / "record"]
    assert [each["name"] for each in miai_json("check", *arguments)["readouts"]] == ["top"]
    miai("check", *arguments, *faulty.options("flipped_bit"), status=1)


def test_the_reproducer(release):
    arguments = [release / "reproducer/reproducer.json", "--input-dir", release / "reproducer"]
    miai("check", *arguments)
    found = miai_json("check", *arguments, *faulty.options("flipped_bit"), status=1)["localisation"]
    assert [each["name"] for each in found["fault"]["nodes"]] == ["dense"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_release(Path(sys.argv[1]), Path(scratch))
