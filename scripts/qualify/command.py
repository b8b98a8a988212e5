"""Finds the command `miai`, and runs it apart from the user's settings and within a stage's time."""

from __future__ import annotations

import contextlib
import json
import math
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]

SOURCE = Path(__file__).resolve().parents[2]
DEMO_MODEL = SOURCE / "examples/connect4/connect4.json"
# In a build folder. libtool's wrappers around these hold absolute paths, and so fail in a copy of the tree.
PROGRAM, LIBRARIES, PLUGINS = "cli/.libs/miai", "core/.libs", "plugins/.libs"


class QualifyError(Exception):
    """The script cannot go on."""


class OutOfTimeError(Exception):
    """The stage has reached its time limit."""


class Done(NamedTuple):
    status: int
    report: Json | None
    messages: str
    seconds: float


def joined(*folders: object) -> str:
    return ":".join(str(folder) for folder in folders if folder)


def end_group(process: subprocess.Popen[str]) -> None:
    """`check` and `conform` have workers, which would go on using the device."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


class Miai:
    def __init__(self, program: Path, build: Path | None, work: Path) -> None:
        self.program, self.build, self.work = program, build, work
        self.deadline = math.inf
        self.running: set[subprocess.Popen[str]] = set()
        (work / "kernels").mkdir(parents=True, exist_ok=True)
        (work / "config.json").write_text("{}")
        self.variables = {**os.environ, "MIAI_CONFIG": str(work / "config.json"), "MIAI_SYSTEM_TUNINGS": str(work)}
        if build:
            self.variables["MIAI_PLUGIN_PATH"] = joined(os.environ.get("MIAI_PLUGIN_PATH"), build / PLUGINS)
            for name in ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"]:
                self.variables[name] = joined(build / LIBRARIES, os.environ.get(name))

    def seconds_left(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTimeError
        return min(left, 10**6)  # the system's timers take no infinity

    def cache(self, tunings: str) -> Path:
        """Each set of tunings has its own cache folder, and all share the compiled kernels."""
        folder = self.work / "caches" / tunings
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (folder / "kernels").symlink_to("../../kernels")
        return folder

    @contextlib.contextmanager
    def started(self, command: Sequence[object], **options: Any) -> Iterator[subprocess.Popen[str]]:
        """Nothing waits for a process that was ended, since one that is stuck in a driver may stay."""
        self.seconds_left()
        words = list(map(str, command))
        process = subprocess.Popen(words, encoding="utf-8", errors="replace", start_new_session=True, **options)
        self.running.add(process)
        try:
            yield process
        finally:
            self.running.remove(process)
            end_group(process)

    def stop(self) -> None:
        self.deadline = -math.inf
        for process in list(self.running):
            end_group(process)

    def run(self, *words: object, tunings: str = "none", launcher: Sequence[str] = ()) -> Done:
        command = [*launcher, self.program, *words, "--json"]
        variables = {**self.variables, "MIAI_CACHE_DIR": str(self.cache(tunings))}
        start = time.monotonic()
        with self.started(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=variables) as process:
            try:
                output, messages = process.communicate(timeout=self.seconds_left())
            except subprocess.TimeoutExpired:
                raise OutOfTimeError from None
        self.seconds_left()  # a process that `stop` ended has not failed
        try:
            report = json.loads(output)
        except json.JSONDecodeError:
            report = None
        return Done(process.returncode, report, messages, time.monotonic() - start)


def find_miai(command: str | None, work: Path) -> Miai:
    if command:
        found = shutil.which(command)
        if not found:
            raise QualifyError("--miai names no command")
        build = Path(found).absolute().parent
        if not (build / PROGRAM).exists():
            return Miai(Path(found).absolute(), None, work)
    else:
        built = [folder for folder in (SOURCE / "build", SOURCE / "build/test") if (folder / PROGRAM).exists()]
        if not built and subprocess.run([SOURCE / "scripts/build"]).returncode != 0:
            raise QualifyError("miai could not be built; if you have it elsewhere, name it with --miai")
        build = built[0] if built else SOURCE / "build"
        print(f"Using miai as it was last built in {build}")
    return Miai(build / PROGRAM, build, work)
