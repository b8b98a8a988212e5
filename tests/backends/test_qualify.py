"""scripts/qualify-gpu, mostly in its quick form."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import cuda
import numpy as np
import pytest
from connect4 import MODEL
from installation import run
from qualify import networks
from support import BUILD, SANITIZED, SOURCE, miai, miai_json, validate

pytestmark = pytest.mark.skipif(SANITIZED, reason="the script only runs commands that other tests cover")

STAGES = ["known-answers", "conform", "networks", "sanitizer", "speed", "tuning"]
SCRIPT = [SOURCE / "scripts/qualify-gpu", "--miai", BUILD / "miai"]

# It runs the program, and then reports what $FINDINGS says.
SANITIZER = """#!/bin/sh
while [ "${1#--}" != "$1" ]; do
    case $1 in --log-file=*) log=${1#*=} ;; --tool=*) tool=${1#*=} ;; esac
    shift
done
if [ "$tool" = racecheck ]; then echo "$FINDINGS"; else echo "========= ERROR SUMMARY: 0 errors"; fi >"$log"
exec "$@"
"""


def start(folder, *arguments, status, script=SCRIPT, **variables):
    command = [sys.executable, *script, "--quick", "--jobs=2", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, env={**os.environ, **variables})
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def qualify(folder, *arguments, **options):
    start(folder, *arguments, **options)
    record = json.loads((folder / "miai-qualify.json").read_text())
    validate(record, "qualify")
    return record


def outcomes(record):
    return {stage["name"]: stage["outcome"] for stage in record["stages"]}


def program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    "backend",
    [
        "cpu",
        pytest.param("opencl", marks=[pytest.mark.pocl, pytest.mark.full]),
        pytest.param("cuda", marks=[pytest.mark.cuda, pytest.mark.full]),
    ],
)
def test_a_right_backend_passes_and_the_users_settings_are_left_alone(tmp_path, backend):
    cache, config = tmp_path / "cache", tmp_path / "config.json"
    config.write_text('{"device": "absent"}')
    own = {"MIAI_CACHE_DIR": str(cache), "MIAI_CONFIG": str(config)}
    record = qualify(tmp_path, "--backend", backend, "--peer-device=cpu", status=0, **own)
    assert outcomes(record) == {**dict.fromkeys(STAGES, "passed"), "sanitizer": "skipped"}
    assert record["finished"] and record["passed"]
    for step in record["steps"]:
        validate(step["report"], step["command"])
    sessions = [step["report"]["session"] for step in record["steps"] if step["command"] == "bench"]
    assert [session["precision"] for session in sessions] == ["half", "full", "half", "full"]
    assert {each["name"] for session in sessions for each in session["backends"]} == {backend}
    reports = [step["report"] for step in record["steps"] if step["command"] == "conform"]
    sample = miai_json("conform", "--list", "--sample=1000")["cases"]
    for mode in [("half", False), ("full", False), ("full", True)]:
        parts = [each for each in reports if (each["session"]["precision"], each["session"]["reproducible"]) == mode]
        assert sum(sum(each["totals"].values()) for each in parts) == len(sample)
    assert not cache.exists()
    assert len(record["speeds"]) == 4
    for speed in record["speeds"]:
        seconds = {each["name"]: each["round_seconds"][0] for each in speed["runtimes"]}
        peers = [seconds[name] for name in ["onnxruntime", "torch"] if find_spec("onnx") and find_spec(name)]
        assert speed["ratio"] == (pytest.approx(min(peers) / seconds["miai"]) if peers else None)


def test_it_goes_on_after_failures_and_names_no_user_or_folder(tmp_path):
    home, nets = tmp_path / "home of ada", tmp_path / "secret nets"
    shutil.copytree(MODEL.parent, nets)
    user = {"HOME": str(home), "LOGNAME": "lovelace", "MIAI_PLUGIN_PATH": f"{home}/plugins:/mnt/lovelace/lib"}
    record = qualify(tmp_path, "--backend", "absent", "--device", "/opt/lovelace", nets / MODEL.name, status=1, **user)
    assert outcomes(record) == {**dict.fromkeys(STAGES, "failed"), "sanitizer": "skipped"}
    assert record["finished"] and not record["passed"] and not record["speeds"]
    assert {step["status"] for step in record["steps"][1:]} == {3}
    assert "miai-absent.so" in record["steps"][-1]["messages"]
    for private in ["of ada", "lovelace", "secret", str(tmp_path), str(BUILD)]:
        assert private not in json.dumps(record)


def test_stages_add_to_one_report_and_one_that_runs_out_of_time_goes_on_where_it_stopped(tmp_path):
    hangs_at_full = f'#!/bin/sh\ncase "$*" in check*"precision full"*) sleep "$PAUSE";; esac\nexec {BUILD}/miai "$@"\n'
    script = [SCRIPT[0], "--backend=cpu", "--miai", program(tmp_path / "slow", hangs_at_full)]
    qualify(tmp_path, "--stage=conform", script=script, status=0)
    said = start(tmp_path, "--stage=known-answers", "--seconds=4", script=script, status=1, PAUSE="600")
    assert "after 2 of 3 tasks. Next is: connect4.json, full" in said
    before = json.loads((tmp_path / "miai-qualify.json").read_text())
    assert outcomes(before) == {"known-answers": "unfinished", "conform": "passed"}
    after = qualify(tmp_path, "--stage=known-answers", script=script, status=0, PAUSE="0")
    assert outcomes(after) == {"known-answers": "passed", "conform": "passed"}
    assert after["steps"][:-1] == before["steps"]
    assert not after["finished"] and not after["passed"]
    assert "is not a report with these settings" in start(tmp_path, "--stage=speed", "--backend=reference", status=2)


def test_the_generated_networks_have_the_sizes_of_their_namesakes(tmp_path):
    for make, parameters in [(networks.convolutional, 26.36e6), (networks.transformer, 10.55e6)]:
        model = miai_json("info", make(tmp_path), "--backend=reference")["model"]
        assert model["parameter_count"] == pytest.approx(parameters, rel=1e-3)


@pytest.mark.parametrize("peer", ["onnxruntime", pytest.param("torch", marks=pytest.mark.full)])
@pytest.mark.parametrize("kind", ["convolutional", "transformer"])
def test_a_peer_runs_the_generated_networks_and_is_left_out_if_it_is_wrong(tmp_path, peer, kind):
    for package in [peer, "onnx"]:
        pytest.importorskip(package)
    model = networks.convolutional(tmp_path, 1) if kind == "convolutional" else networks.transformer(tmp_path, [32])
    full_board, record = "--set=katago.full_board=true", tmp_path / "record"
    miai_json("convert", model, tmp_path / "net.json", full_board)
    miai("check", model, full_board, "--dim=height=5", "--dim=width=6", "--backend=cpu", "--save", record)

    def answers():
        command = [sys.executable, "-m", "qualify.peer", peer, "cpu", "full", tmp_path / "net.json", record]
        done = subprocess.run(command, cwd=SOURCE / "scripts", input="0\n", capture_output=True, text=True)
        return list(map(json.loads, done.stdout.splitlines()))

    details, timing = answers()
    assert details["error"] < 1e-4 and timing["median_seconds"] > 0
    np.save(record / "outputs/value.npy", np.load(record / "outputs/value.npy") * 1.01)
    assert "output value is off" in answers()[0]["failure"]


@pytest.mark.pocl
def test_nvidias_opencl_driver_is_found_though_it_is_not_registered(tmp_path):
    pocl = os.environ["OCL_ICD_VENDORS"]
    needed = pocl if os.path.isabs(pocl) else f"-l:{pocl}"
    run("cc", "-shared", "-Wl,--no-as-needed", needed, "-o", tmp_path / "libnvidia-opencl.so.1")
    variables = {"OCL_ICD_VENDORS": str(tmp_path), "LD_LIBRARY_PATH": str(tmp_path)}
    said = start(tmp_path, "--stage=sanitizer", status=0, **variables)
    assert "Backend opencl has a device only with OCL_ICD_VENDORS" in said


@pytest.mark.skipif(sys.platform != "linux", reason="--pack needs Linux")
def test_a_pack_runs_elsewhere_with_its_own_libraries(tmp_path):
    start(tmp_path, "--pack=pack.tar.gz", status=0)
    assert (tmp_path / "pack.tar.gz").stat().st_size < 64 * 2**20
    subprocess.run(["tar", "xf", "pack.tar.gz"], cwd=tmp_path, check=True)
    root = (tmp_path / "miai-qualify").rename(tmp_path / "with a space")
    bare = {"MIAI_PLUGIN_PATH": "", "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(tmp_path / "loaded")}
    script = [root / "scripts/qualify-gpu"]
    record = qualify(tmp_path, "--backend=cpu", "--stage=known-answers", script=script, status=0, **bare)
    assert outcomes(record) == {"known-answers": "passed"}
    loaded = "".join(path.read_text() for path in tmp_path.glob("loaded.*"))
    for library in ["core/.libs/libmiai.so", "core/.libs/libcjson.so", "plugins/.libs/miai-cpu.so"]:
        assert f"calling init: {root}/build/{library}" in loaded
    assert str(BUILD / "core") not in loaded


@pytest.mark.cuda
def test_a_matrix_unit_that_fails_its_known_answer_test_fails_the_stage(tmp_path):
    assert qualify(tmp_path, "--stage=known-answers", status=0)["backend"] == "cuda"
    record = qualify(tmp_path, "--stage=known-answers", status=1, **cuda.variables(fault="mma"))
    (failed,) = (step for step in record["steps"] if not step["passed"])
    assert (failed["precision"], failed["status"]) == ("half", 0)


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("findings", "status"),
    [
        ("========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)", 0),
        ("========= RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)", 1),
        ("========= COMPUTE-SANITIZER", 1),
    ],
)
def test_the_sanitizer_must_say_that_it_found_nothing(tmp_path, findings, status):
    folder = program(tmp_path / "bin/compute-sanitizer", SANITIZER).parent
    variables = {"PATH": f"{folder}:{os.environ['PATH']}", "FINDINGS": findings}
    record = qualify(tmp_path, "--stage=sanitizer", status=status, **variables)
    assert {step["task"].split(",")[0] for step in record["steps"]} == {"memcheck", "racecheck", "synccheck"}
    assert all(step["passed"] != (status and "racecheck" in step["task"]) for step in record["steps"])


@pytest.mark.cuda
def test_a_sanitizer_that_does_not_support_the_device_is_skipped(tmp_path):
    refusing = SANITIZER.replace("ERROR SUMMARY: 0 errors", "Error: Device not supported. Please refer to the manual")
    folder = program(tmp_path / "bin/compute-sanitizer", refusing).parent
    record = qualify(tmp_path, "--stage=sanitizer", status=0, PATH=f"{folder}:{os.environ['PATH']}")
    assert outcomes(record) == {"sanitizer": "skipped"}
    assert record["stages"][0]["notes"] == ["compute-sanitizer does not support this device"]
