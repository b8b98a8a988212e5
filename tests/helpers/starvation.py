"""Runs tests/unit/starve, which makes each allocation fail in turn."""

import json
import subprocess

import pytest
from support import BUILD, FULL, SANITIZED

ALL = 10**9
SAMPLE = 60 if SANITIZED else 400
CANNOT_WATCH = 77
RUN = ("session", "context", "run")


def starve(*steps, trials=ALL if FULL else SAMPLE):
    done = subprocess.run([BUILD / "tests/unit/starve/starve", str(trials), *steps], capture_output=True, text=True)
    if done.returncode == CANNOT_WATCH:
        pytest.skip("allocations can be failed only with the GNU C library")
    assert done.returncode == 0, done.stderr
    counts = json.loads(done.stdout)
    print(counts)
    assert counts["errors"] > counts["trials"] / 2, "most failures must be noticed"


def configured(backend, **keys):
    return ["config", *(f"set={key}={value}" for key, value in {"backend": backend, "threads": 1, **keys}.items())]
