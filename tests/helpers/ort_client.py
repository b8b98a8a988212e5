"""Building the C++ client of ONNX Runtime's API, and running it on the real library or on miai's."""

import fcntl
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from installation import run
from support import BUILD, SANITIZED, SOURCE

SOURCES = SOURCE / "tests/onnxruntime/client"
MIAI_LIBRARY = BUILD / "onnxruntime/.libs"
SANITIZER_FLAGS = [f"-fsanitize={os.environ.get('MIAI_SANITIZERS')}", "-fno-sanitize-recover=all", "-g1"] * SANITIZED
CXX = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++17", "-Wall", "-Wextra", "-Werror", "-pthread"]


def real_prefix():
    """Where the real headers and library are. Skips the test if that is not known."""
    if not os.environ.get("MIAI_TEST_ONNXRUNTIME"):
        pytest.skip("MIAI_TEST_ONNXRUNTIME is not set; scripts/test sets it on Linux, if it finds micromamba")
    return Path(os.environ["MIAI_TEST_ONNXRUNTIME"])


def real_includes():
    core = real_prefix() / "include/onnxruntime/core"
    return ["-isystem", core / "session", "-isystem", core / "providers/cpu"]


def scenarios(source):
    return re.findall(r"^SCENARIO\((\w+)\)", source.read_text(), re.MULTILINE)


def made_once(folder, make):
    """Calls make(folder), unless another of pytest's workers has done so."""
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            make(folder)
            (folder / "done").touch()
    return folder


def build_client(folder, flags=()):
    """Links against the real library, as a program that has never heard of miai does."""

    def compile_one(source):
        run(*CXX, *flags, *includes, "-c", source, "-o", folder / f"{source.stem}.o")
        return folder / f"{source.stem}.o"

    includes = real_includes()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_one, sorted(SOURCES.glob("*.cpp"))))
    # The real library needs the newer libstdc++ that lies beside it. The client must not, since miai's has none.
    libraries = [real_prefix() / "lib/libonnxruntime.so", "-Wl,--allow-shlib-undefined", "-ldl"]
    run(*CXX, *flags, *objects, *libraries, "-o", folder / "client")


class Client:
    def __init__(self, folder, library, models):
        self.program, self.library, self.models = folder / "client", library, models

    def run(self, *words, **variables):
        """The lines of a scenario's transcript, once it is proved that the intended library gave them."""
        path = os.pathsep.join(map(str, [self.library, BUILD / "core/.libs"]))
        env = {**os.environ, "LD_LIBRARY_PATH": path, **{name: str(value) for name, value in variables.items()}}
        command = [self.program, *map(str, words)]
        done = subprocess.run(command, cwd=self.models, env=env, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        library, *transcript = done.stdout.splitlines()
        assert Path(library) == self.library / "libonnxruntime.so.1"
        self.stderr = done.stderr
        return transcript
