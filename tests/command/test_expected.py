"""`miai check --save` and `--expected`."""

import json

import faulty
import numpy as np
import pytest
from support import SOURCE, miai, miai_json, node, run_model, validate, write_inputs, write_manifest

MODEL = SOURCE / "examples/connect4/connect4.json"


@pytest.fixture
def record(tmp_path):
    miai("check", MODEL, "--backend", "cpu", "--dim", "batch=3", "--seed", 9, "--save", tmp_path / "record")
    return tmp_path / "record"


def refusal(record, *options):
    return miai("check", MODEL, "--expected", record, *options, status=2).stderr


def edit(path, change):
    np.save(path, change(np.load(path)))


def test_a_record_holds_the_inputs_and_the_outputs(tmp_path):
    x = np.array([[1, -2], [3, 2**62 + 1]])
    model = write_manifest(tmp_path, {"x": x}, [node("Neg", ["x"], "a/y")], ["a/y"], name="negate")
    folder = tmp_path / "new/record"
    printed = miai("check", model, "--input-dir", write_inputs(tmp_path, {"x": x}), "--save", folder, "--json").stdout
    files = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert files == {"record.json", "inputs/x.npy", "outputs/a_y.npy"}
    assert np.load(folder / "inputs/x.npy").tolist() == x.tolist()
    assert np.load(folder / "outputs/a_y.npy").tolist() == (-x).tolist()
    saved = json.loads((folder / "record.json").read_text())
    validate(saved, "record")
    assert saved == json.loads(printed) and saved["model_name"] == "negate"
    assert miai_json("check", model, "--expected", folder)["expected"] == {"folder": str(folder), "record": saved}


def test_a_backend_repeats_its_own_record_exactly(record):
    report = miai_json("check", MODEL, "--backend", "cpu", "--expected", record, "--exact")
    assert report["against"] is None and not report["same_backend"]
    assert report["inputs"][0]["file"] == str(record / "inputs/board.npy")
    assert [readout["batched"]["max_error"] for readout in report["readouts"]] == [0, 0, 0]


def test_a_wrong_backend_fails_and_a_right_one_passes(record):
    assert "recorded on cpu" in miai("check", MODEL, "--backend", "reference", "--expected", record).stdout
    miai_json("check", MODEL, *faulty.options("edge_row"), "--expected", record, status=1)


def test_the_record_is_of_the_tested_backend(record):
    miai("check", MODEL, *faulty.options("edge_row"), "--dim", "batch=3", "--save", record)
    miai_json("check", MODEL, "--expected", record, status=1)


def test_one_bit_fails_only_an_exact_check(record):
    edit(record / "outputs/verdict.npy", lambda x: (x.view(np.uint32) ^ 1).view(np.float32))
    miai_json("check", MODEL, "--backend", "cpu", "--expected", record)
    report = miai_json("check", MODEL, "--backend", "cpu", "--expected", record, "--exact", status=1)
    assert [output["mismatch_count"] for output in report["outputs"]] == [0, 9]


def test_a_record_at_half_precision_widens_the_tolerance(record):
    assert miai_json("check", MODEL, "--expected", record)["tolerance"] == 2e-4
    miai("check", MODEL, "--set", "precision=half", "--save", record)
    assert miai_json("check", MODEL, "--expected", record)["tolerance"] == 3e-2


def test_given_inputs_replace_the_recorded_ones(record, tmp_path):
    other = write_inputs(tmp_path / "other", {"board": np.zeros((3, 3, 6, 7), np.float32)})
    miai_json("check", MODEL, "--expected", record, "--input-dir", other, status=1)
    miai_json("check", MODEL, "--expected", record, "--input", f"board={other}/board.npy", status=1)


def test_a_plain_folder_needs_its_inputs(tmp_path):
    run_model(tmp_path, MODEL, {"board": np.ones((2, 3, 6, 7), np.float32)})
    edit(tmp_path / "out/policy.npy", lambda x: x.astype(np.float64))
    report = miai_json("check", MODEL, "--expected", tmp_path / "out", "--input-dir", tmp_path / "in", "--exact")
    assert report["expected"]["record"] is None
    assert "give its inputs with --input-dir" in refusal(tmp_path / "out")


@pytest.mark.parametrize("name", ["inputs/board.npy", "outputs/verdict.npy", "record.json"])
def test_a_missing_file_is_named(record, name):
    (record / name).unlink()
    assert str(record / name) in refusal(record)


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda x: x[:2], "has 2 on axis 0"), (lambda x: x[:, :6], "has 6 on axis 1"), (np.ravel, "has rank 1")],
)
def test_an_output_of_another_shape_is_named(record, change, cause):
    edit(record / "outputs/policy.npy", change)
    assert f"outputs/policy.npy: its shape {cause}" in refusal(record)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("{", "[", "not a record"),
        ('"miai_record":\t1', '"miai_record": 2', "has version 2, and this miai reads version 1: upgrade miai"),
        ('"full"', '"double"', "session.precision must be"),
        ('"connect4"', '"chess"', 'recorded from model "chess"'),
    ],
)
def test_a_bad_record_is_refused(record, old, new, cause):
    path = record / "record.json"
    path.write_text(path.read_text().replace(old, new, 1))
    message = refusal(record)
    assert f"{path}: " in message and cause in message


def test_a_record_survives_an_editor(record):
    path = record / "record.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    miai_json("check", MODEL, "--expected", record)


def test_a_failed_save_leaves_the_old_record(record):
    (record / "outputs/verdict.npy").unlink()
    (record / "outputs/verdict.npy").mkdir()
    before = {path: path.read_bytes() for path in record.rglob("*") if path.is_file()}
    assert "verdict.npy" in miai("check", MODEL, "--save", record, status=2).stderr
    assert {path: path.read_bytes() for path in record.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    "options",
    [
        ["--save", "r", "--exact"],
        ["--save", "r", "--localise", "never"],
        ["--save", "r", "--against", "cpu"],
        ["--save", "r", "--expected", "r"],
        ["--expected", "r", "--against", "cpu"],
        ["--expected", "r", "--seed", "2"],
    ],
    ids=" ".join,
)
def test_an_option_that_would_be_ignored_is_refused(tmp_path, options):
    message = miai("check", MODEL, *options, status=2, cwd=tmp_path).stderr
    assert f"{options[0]} cannot be combined with {options[2]}" in message
