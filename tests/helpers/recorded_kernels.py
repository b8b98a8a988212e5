"""The kernels that a model gets on a graphics card, as its driver receives them.

Only the known-answer tests are compiled and run, so a large model at a large batch takes a second.
"""

import atexit
import dataclasses
import functools
import json
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import cuda
import numpy as np
import opencl
from installation import run
from support import PROGRAMS, miai, node, write_manifest


@dataclasses.dataclass(frozen=True)
class Kernel:
    source: str
    options: tuple[str, ...]
    step: str = ""  # the first one that uses the kernel
    nodes: tuple[str, ...] = ()
    flops: int = 0  # of that step

    @property
    def name(self):
        return re.search(r"KERNEL void (\w+)", self.source)[1]


@functools.cache
def opencl_recorder():
    opencl.needs_the_plugin()
    library = Path(tempfile.mkdtemp(prefix="miai-recorder"), "recorder.so")
    atexit.register(shutil.rmtree, library.parent)
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "OpenCL"))
    source = PROGRAMS / "opencl_recorder.c"
    run("cc", "-Wall", "-Werror", "-shared", "-fPIC", source, "-Wl,--no-as-needed", *flags, "-ldl", "-o", library)
    return library


def backend_of(target):
    return "cuda" if target.startswith("sm_") else "opencl"


def driver_variables(target, folder):
    if backend_of(target) == "cuda":
        return cuda.variables(target)
    return {**opencl.pocl_variables(folder), "LD_PRELOAD": str(opencl_recorder())}


def record(target, folder, *arguments, **variables):
    """Runs the command with an empty kernel cache, and leaves the sources in `folder`."""
    private = {"MIAI_CACHE_DIR": str(folder / "cache"), "RECORDER_FOLDER": str(folder)}
    variables = {**driver_variables(target, folder), **private, **variables}
    return miai(*arguments, "--backend", backend_of(target), "--verbose", "--json", env=variables)


def kernels_of_conform(target, *options):
    """These are compiled and run."""
    with tempfile.TemporaryDirectory() as folder:
        record(target, Path(folder), "conform", "--timeout=600", *options)
        return [read_kernel(folder, path.stem) for path in Path(folder).glob("*.source")]


def read_kernel(folder, number, **step):
    source, options = (Path(folder, f"{number}.{suffix}").read_text() for suffix in ["source", "options"])
    return Kernel(source, tuple(options.split()), **step)


@functools.cache
def known_answer_count(target, settings):
    """A model of one kernel shows how many come before it."""
    with tempfile.TemporaryDirectory() as folder:
        model = write_manifest(folder, {"x": np.zeros(4, np.int32)}, [node("Neg", "x", "y")], ["y"])
        record(target, Path(folder), "info", model, *settings)
        return len(list(Path(folder).glob("*.source"))) - 1


def kernels_of(target, model, settings=(), sizes=()):
    """`settings` are the command's options for the device, and `sizes` those for the model."""
    real = known_answer_count(target, tuple(settings))
    with tempfile.TemporaryDirectory() as folder:
        done = record(target, Path(folder), "info", model, *settings, *sizes, RECORDER_REAL=str(real))
        steps = json.loads(done.stdout)["plan"]["steps"]
        kernels, waiting = [], []
        for number, index in re.findall(r"recorded (\d+)|step (\d+) is", done.stderr):
            if number and int(number) > real:
                waiting.append(number)
            while index and waiting:
                step = steps[int(index)]
                about = {"step": step["kernel"], "nodes": tuple(step["nodes"]), "flops": step["flops"]}
                kernels.append(read_kernel(folder, waiting.pop(0), **about))
        return kernels
