"""No command loses a file: not its inputs, not a bystander, and not half of a set."""

import itertools
import json
import os
import resource
import shutil
import signal
import stat
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import faulty
import numpy as np
import pytest
from bad_input import refused
from installation import run
from onnx_models import helper, make_model, onnx
from op_runner import write_safetensors
from support import PROGRAMS, SANITIZED, miai, miai_json, node

X = np.ones((1, 32), np.float32)
REFERENCE = ["--backend", "reference"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


def write_model(path: str, weight: float, columns: int = 32) -> str:
    """y = 32 * weight for X, and z = -y. With 32 columns, converting it gives a weights file."""
    w = {"dtype": "f32", "shape": [columns], "values": [weight] * columns}
    nodes = [node("Mul", ["x", "w"], "p"), node("ReduceSum", ["p"], "y"), node("Neg", ["y"], "z")]
    inputs = [{"name": "x", "dtype": "f32", "shape": [1, 32]}]
    document = {"miai": 1, "inputs": inputs, "constants": {"w": w}, "nodes": nodes, "outputs": ["y", "z"]}
    Path(path).write_text(json.dumps(document))
    return path


def weight_of(model: str) -> float:
    return miai_json("run", model, "--input", "x=x.npy", *REFERENCE)["outputs"][0]["mean"] / 32


def contents(folder: str = ".") -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_refused_as_input(*args: str) -> None:
    before = contents()
    refused(*args, saying=["one of the input files"])
    assert contents() == before


# ---- The weights file, which the user does not name ----


def test_a_checkpoint_with_the_same_stem_stays_and_nothing_piles_up():
    write_safetensors("model.safetensors", {"w": X})
    checkpoint = Path("model.safetensors").read_bytes()
    for weight in 1, 2, 3:
        assert miai_json("convert", write_model("source", weight), "model.json")["weights"] == "model-2.safetensors"
        assert weight_of("model.json") == weight
    assert contents().keys() == {"x.npy", "source", "model.json", "model.safetensors", "model-2.safetensors"}
    assert Path("model.safetensors").read_bytes() == checkpoint


def test_a_checkpoint_that_the_old_manifest_names_stays():
    miai("convert", write_model("source", 1), "model.json")
    write_safetensors("model.safetensors", {"w": 5 * X[0]})
    checkpoint = Path("model.safetensors").read_bytes()
    for source in "model.json", "source":
        miai("convert", source, "model.json")
        assert Path("model.safetensors").read_bytes() == checkpoint


@pytest.mark.parametrize("keep", [shutil.copy, os.rename, os.link])
def test_weights_that_another_manifest_names_stay(keep):
    miai("convert", write_model("source", 1), "model.json")
    keep("model.json", "backup.json")
    miai("convert", write_model("source", 2), "model.json")
    assert (weight_of("backup.json"), weight_of("model.json")) == (1, 2)


def test_weights_that_are_no_longer_needed_go():
    miai("convert", write_model("source", 1), "model.json")
    assert miai_json("convert", write_model("source", 2, columns=1), "model.json")["weights"] is None
    assert contents().keys() == {"x.npy", "source", "model.json"}


def test_a_manifest_converted_onto_itself_loses_no_tensor():
    miai("convert", write_model("source", 3), "model.json")
    before = contents()
    miai("convert", "model.json", "./model.json")
    assert contents() == before
    document = json.loads(Path("model.json").read_text()) | {"nodes": [], "outputs": ["x"]}
    Path("model.json").write_text(json.dumps(document))
    miai("convert", "model.json", "model.json")
    assert contents()["model.safetensors"] == before["model.safetensors"]


# ---- Inputs ----


@pytest.mark.parametrize("name", ["model.onnx", "data.bin", "config.json"])
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_convert_keeps_its_inputs_by_any_name(name, link):
    model = make_model([helper.make_node("Mul", ["x", "w"], ["y"])], {"x": X}, ["y"], constants={"w": X})
    onnx.save(model, "model.onnx", save_as_external_data=True, location="data.bin", size_threshold=0)
    Path("config.json").write_text("{}")
    if link:
        link(name, "other")
    assert_refused_as_input("convert", "model.onnx", "other" if link else Path.cwd() / name, "--config", "config.json")


def test_convert_keeps_the_weights_of_its_manifest():
    miai("convert", write_model("source", 1), "model.json")
    os.link("model.safetensors", "other")
    assert_refused_as_input("convert", "model.json", "other")


def test_run_keeps_its_inputs():
    os.rename("x.npy", "z.npy")
    assert_refused_as_input("run", write_model("model.json", 1), "--input", "x=z.npy", "--output-dir", ".", *REFERENCE)


@pytest.mark.parametrize("page", ["model.json", "model.safetensors", "x.npy", "all.npz"])
def test_a_page_replaces_no_input(page):
    miai("convert", write_model("source", 1), "model.json")
    np.savez("all.npz", x=X)
    given = "all.npz" if page == "all.npz" else "x=x.npy"
    assert_refused_as_input("check", "model.json", "--input", given, "--report", page)


def test_junit_does_not_replace_the_config():
    Path("config.json").write_text("{}")
    assert_refused_as_input("conform", "--filter", "Neg", "--config", "config.json", "--junit", "config.json")


def test_a_record_is_saved_over_its_inputs_only_if_they_stay_the_same():
    save = ["check", "model.json", *REFERENCE, "--save", "record", "--input-dir"]
    write_model("model.json", 1)
    miai(*save, ".")
    write_model("model.json", 2)
    miai(*save, "record/inputs")
    assert np.load("record/outputs/y.npy").item() == 64
    np.save("record/inputs/x.npy", X.astype(np.float64) / 3)
    before = contents()
    assert "one of the input files" in miai(*save, "record/inputs", status=2).stderr
    assert contents() == before


def test_a_reproducer_does_not_replace_the_model():
    arguments = ["--input", "x=x.npy", *faulty.options("flipped_bit"), "--reproducer", "."]
    document = json.loads(Path(write_model("source", 1)).read_text())
    document["constants"]["w"]["shape"] = [32, 1]
    document["nodes"][0]["op"] = "MatMul"
    Path("reproducer.json").write_text(json.dumps(document | {"name": "reproducer"}))
    assert_refused_as_input("check", "reproducer.json", *arguments)


# ---- Permissions and links ----


def test_replacing_keeps_permissions():
    commands = [
        ["convert", write_model("source", 1), "model.json"],
        ["run", "source", "--input-dir", ".", "--output-dir", "out"],
        ["check", "source", "--report", "page.html"],
    ]
    modes = {"model.json": 0o600, "model.safetensors": 0o440, "out/y.npy": 0o666, "page.html": 0o750}
    for command in commands:
        miai(*command, umask=0o027)
    for path, mode in modes.items():
        assert stat.S_IMODE(os.stat(path).st_mode) == 0o640
        os.chmod(path, mode)
    for command in commands:
        miai(*command)
    assert {path: stat.S_IMODE(os.stat(path).st_mode) for path in modes} == modes


@pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="needs Linux, and the right to give files away"
)
def test_replacing_keeps_the_owner_and_the_access_list():
    miai("convert", write_model("source", 1), "model.json")
    entries = [(1, 6, -1), (2, 4, 4321), (4, 0, -1), (16, 4, -1), (32, 0, -1)]  # only user 4321 may read it too
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.chown("model.json", 1234, 5678)
        os.setxattr("model.json", "system.posix_acl_access", acl)
    except OSError as error:
        pytest.skip(str(error))
    miai("convert", "source", "model.json")
    assert (os.stat("model.json").st_uid, os.stat("model.json").st_gid) == (1234, 5678)
    assert os.getxattr("model.json", "system.posix_acl_access") == acl


def test_a_link_that_the_user_names_is_followed():
    os.symlink("v1.json", "latest.json")
    for weight in 1, 2:
        miai("convert", write_model("source", weight), "latest.json")
    assert os.readlink("latest.json") == "v1.json" and weight_of("latest.json") == 2
    assert contents().keys() == {"x.npy", "source", "latest.json", "v1.json", "v1.safetensors"}
    os.mkdir("far")
    os.symlink("../v1.json", "far/model.json")
    refused("convert", "source", "far/model.json", saying=["a link into another folder"])


def test_a_link_in_an_output_folder_is_not_followed():
    Path("precious").write_text("mine")
    os.symlink("precious", "y.npy")
    os.symlink("absent", "model.safetensors")
    miai("run", write_model("source", 1), "--input-dir", ".", "--output-dir", ".")
    miai("convert", "source", "model.json")
    assert Path("precious").read_text() == "mine" and np.load("y.npy").item() == 32
    assert os.readlink("model.safetensors") == "absent" and not Path("absent").exists()


def test_more_outputs_than_open_files():
    names = [f"y{i}" for i in range(200)]
    document = json.loads(Path(write_model("model.json", 1)).read_text())
    document |= {"nodes": [node("Neg", ["x"], name) for name in names], "outputs": names}
    Path("model.json").write_text(json.dumps(document))
    few_files = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))}
    miai("run", "model.json", "--input-dir", ".", "--output-dir", "out", *REFERENCE, **few_files)
    assert contents("out").keys() == {f"{name}.npy" for name in names}


# ---- All or none ----

SETS = {
    "convert": ["convert", "source", "out/model.json"],
    "run": ["run", "source", "--input-dir", ".", "--output-dir", "out", *REFERENCE],
    "record": ["check", "source", "--input-dir", ".", "--save", "out", *REFERENCE],
}


@pytest.fixture(scope="module")
def write_faults(tmp_path_factory):
    if sys.platform != "linux" or SANITIZED:
        pytest.skip("needs LD_PRELOAD")
    library = tmp_path_factory.mktemp("faults") / "write_faults.so"
    run("cc", "-shared", "-fPIC", "-pthread", PROGRAMS / "write_faults.c", "-o", library)
    return {"LD_PRELOAD": str(library)}


def old_and_new(command: list[str]) -> list[dict[str, bytes]]:
    """What the command writes for two models that differ in every file. The older stays in `old`."""
    results = []
    for weight, folder in (1, "old"), (2, "new"):
        document = json.loads(Path(write_model("source", weight)).read_text())
        Path("source").write_text(json.dumps(document | {"name": folder}))
        np.save("x.npy", weight * X)
        os.mkdir("out")
        miai(*command)
        os.rename("out", folder)
        results.append(contents(folder))
    return results


def disturbed_runs(command: list[str], env: dict[str, str], status: int) -> Iterator[dict[str, bytes]]:
    """What is left by a fault at each step in turn."""
    for step in itertools.count(1):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("old", "out")
        if miai(*command, env=env | {"FAULT_STEP": str(step)}, status=(0, status)).returncode == 0:
            assert step > 6
            return
        yield contents("out")


@pytest.mark.parametrize("unnamed", [True, False])
@pytest.mark.parametrize("name", SETS)
def test_a_full_disk_or_a_signal_replaces_all_or_none(write_faults, name, unnamed):
    old, new = old_and_new(SETS[name])
    env = write_faults | {"FAULT_NO_TMPFILE": str(int(not unnamed))}
    for left in disturbed_runs(SETS[name], env, 2):
        assert left == old
    assert contents("out") == new
    for left in disturbed_runs(SETS[name], env | {"FAULT_SIGNAL": str(int(signal.SIGTERM))}, -signal.SIGTERM):
        assert left in (old, new)


def test_even_a_kill_never_mixes_two_models(write_faults):
    old, new = old_and_new(SETS["convert"])
    env = write_faults | {"FAULT_SIGNAL": str(int(signal.SIGKILL))}
    for left in disturbed_runs(SETS["convert"], env, -signal.SIGKILL):
        visible = {name: data for name, data in left.items() if not name.startswith(".")}
        assert visible in (old, new) or ("model.json" not in visible and set(old.values()) <= set(left.values()))


def test_a_limit_on_file_sizes_is_an_error():
    old, _ = old_and_new(SETS["convert"])
    small_files = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))}
    refused("convert", "source", "old/model.json", saying=["cannot write"], **small_files)
    assert contents("old") == old
