"""Builds host.c, and plays its scenes."""

import os
import subprocess
from collections.abc import Callable

import pytest
from installation import run
from programs import LINKING, STRICT
from support import PROGRAMS

Host = Callable[..., subprocess.CompletedProcess[str]]


@pytest.fixture(scope="module")
def host(tmp_path_factory: pytest.TempPathFactory) -> Host:
    program = tmp_path_factory.mktemp("host") / "host"
    sources = [PROGRAMS / name for name in ("host.c", "host_forks.c", "host_runs.c")]
    run("cc", *STRICT, "-D_POSIX_C_SOURCE=200809L", *sources, *LINKING, "-o", program)

    def play(*arguments: object, **variables: str) -> subprocess.CompletedProcess[str]:
        command = [program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **variables}, timeout=300)
        assert done.returncode == 0, f"{arguments} gave {done.returncode}\n{done.stderr[-2000:]}"
        return done

    return play
