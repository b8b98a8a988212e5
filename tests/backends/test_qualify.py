"""scripts/qualify-gpu, in its quick form."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from connect4 import MODEL
from support import BUILD, SANITIZED, SOURCE, validate

pytestmark = pytest.mark.skipif(SANITIZED, reason="the script only runs commands that other tests cover")

FOR_A_MODEL = ["check", "bench", "tune", "check", "bench"]


def qualify(folder, *arguments, status, **variables):
    command = [sys.executable, SOURCE / "scripts/qualify-gpu", "--quick", "--miai", BUILD / "miai", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, env={**os.environ, **variables})
    assert done.returncode == status, done.stdout + done.stderr
    record = json.loads((folder / "miai-qualify.json").read_text())
    validate(record, "qualify")
    assert [step["command"] for step in record["steps"]] == ["backends", "conform", "conform", *FOR_A_MODEL * 2]
    assert record["finished"] and record["passed"] == (status == 0)
    return record


@pytest.mark.parametrize("backend", ["cpu", pytest.param("opencl", marks=[pytest.mark.pocl, pytest.mark.full])])
def test_a_right_backend_passes_and_the_users_settings_are_left_alone(tmp_path, backend):
    cache, config = tmp_path / "cache", tmp_path / "config.json"
    config.write_text('{"device": "absent"}')
    record = qualify(tmp_path, "--backend", backend, status=0, MIAI_CACHE_DIR=str(cache), MIAI_CONFIG=str(config))
    for step in record["steps"]:
        validate(step["report"], step["command"])
    sessions = [step["report"]["session"] for step in record["steps"] if step["command"] == "bench"]
    assert [session["precision"] for session in sessions] == ["full", "full", "half", "half"]
    assert {each["name"] for session in sessions for each in session["backends"]} == {backend}
    assert not cache.exists()


def test_it_goes_on_after_failures_and_names_no_user_or_folder(tmp_path):
    home, nets = tmp_path / "home of ada", tmp_path / "secret nets"
    shutil.copytree(MODEL.parent, nets)
    user = {"HOME": str(home), "LOGNAME": "lovelace", "MIAI_PLUGIN_PATH": f"{home}/plugins:/mnt/lovelace/lib"}
    record = qualify(tmp_path, "--backend", "absent", "--device", "/opt/lovelace", nets / MODEL.name, status=1, **user)
    assert [step["status"] for step in record["steps"]] == [0] + [3] * 12
    assert "miai-absent.so" in record["steps"][-1]["messages"]
    for private in ["of ada", "lovelace", "secret", str(tmp_path), str(BUILD)]:
        assert private not in json.dumps(record)
