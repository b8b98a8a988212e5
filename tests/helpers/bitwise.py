"""Reproducible mode: runs a model in several ways, and demands the same bytes of them all.

A test takes the parameter `ways` from `each_backend`, and calls `assert_same_bytes(folder, model, inputs, ways)`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cuda
import metal
import numpy as np
import opencl
import pytest
from support import ISAS, miai, write_inputs

MODE = ("--set", "reproducible=true")


class Way(NamedTuple):
    name: str
    options: tuple[str, ...]
    variables: object = dict  # a function that gives the environment's changes


def cpu(isa: str = "auto", threads: int = 2) -> Way:
    return Way(f"cpu {isa} x{threads}", ("--backend", "cpu", "--set", f"cpu.isa={isa}", "--threads", str(threads)))


def followed_by_cpu(way: Way) -> Way:
    """For a model with an op or a type that the GPU backends lack."""
    options = tuple(f"{each},cpu" if each in ("opencl", "metal", "cuda") else each for each in way.options)
    return way._replace(options=options)


REFERENCE = Way("reference", ("--backend", "reference"))
LOWERED = Way("lowered", ("--backend", "reference", "--set", "lowering=always"))
CPUS = [cpu(isa, threads) for isa in ISAS for threads in (1, 3)]
OPENCL = Way("opencl", opencl.OPTIONS)
OPENCL_AS_GPU = Way("opencl with a GPU's kernels", opencl.OPTIONS, opencl.as_gpu_variables)
METAL = Way("metal", tuple(metal.OPTIONS), metal.variables)
CUDA = Way("cuda", tuple(cuda.OPTIONS))

ON_HOST = pytest.param([*CPUS, LOWERED], id="host")
ON_OPENCL = pytest.param([OPENCL], id="opencl", marks=pytest.mark.pocl)
ON_OPENCL_AS_GPU = pytest.param([OPENCL_AS_GPU], id="opencl-gpu", marks=pytest.mark.pocl)
ON_METAL = pytest.param([METAL], id="metal", marks=pytest.mark.metal)
ON_CUDA = pytest.param([CUDA], id="cuda", marks=pytest.mark.cuda)
each_backend = pytest.mark.parametrize("ways", [ON_HOST, ON_OPENCL, ON_OPENCL_AS_GPU, ON_METAL, ON_CUDA])


def run(folder: Path, model: Path, inputs: dict[str, np.ndarray], way: Way, *options: object) -> dict[str, np.ndarray]:
    """The outputs in reproducible mode, by name."""
    given, results = write_inputs(folder / "in", inputs), folder / "out"
    for stale in results.glob("*.npy"):
        stale.unlink()
    miai(
        "run", model, "--input-dir", given, "--output-dir", results, *MODE, *way.options, *options, env=way.variables()
    )
    return {path.stem: np.load(path) for path in results.glob("*.npy")}


def difference(got: np.ndarray, expected: np.ndarray) -> str | None:
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"is {got.dtype}{got.shape}, not {expected.dtype}{expected.shape}"
    got_bits, expected_bits = (each.view(f"u{each.itemsize}") for each in (got, expected))
    wrong = np.argwhere(got_bits != expected_bits)
    if len(wrong) == 0:
        return None
    at = tuple(wrong[0].tolist())
    return (
        f"{got.shape} differs in {len(wrong)} of {got.size}; at {at} it is {got[at]} ({got_bits[at]:#x}), "
        f"not {expected[at]} ({expected_bits[at]:#x})"
    )


def differences(got: dict[str, np.ndarray], expected: dict[str, np.ndarray]) -> list[str]:
    assert got.keys() == expected.keys() and expected
    return [f"{name} {found}" for name in sorted(expected) if (found := difference(got[name], expected[name]))]


def assert_same_bytes(
    folder: Path, model: Path, inputs: dict[str, np.ndarray], ways: Sequence[Way], *options: object
) -> dict[str, np.ndarray]:
    """Holds each way to `reference`, and returns its outputs."""
    expected = run(folder, model, inputs, REFERENCE, *options)
    problems = [
        f"{way.name}: {each}"
        for way in ways
        for each in differences(run(folder, model, inputs, way, *options), expected)[:8]
    ]
    assert not problems, "\n".join(problems)
    return expected
