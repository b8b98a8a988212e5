"""Running the command from tests."""

import contextlib
import functools
import json
import os
import platform
import pty
import subprocess
from pathlib import Path

import jsonschema
import numpy as np
import pytest

SOURCE = Path(__file__).resolve().parents[2]
PROGRAMS = SOURCE / "tests/programs"  # C sources that tests build
BUILD = Path(os.environ["MIAI_BUILD_DIR"])
CACHE = Path(os.environ.get("MIAI_TEST_CACHE") or BUILD / "test-cache").absolute()  # kept between runs
FULL = bool(os.environ.get("MIAI_TEST_FULL"))
SANITIZED = os.environ.get("MIAI_SANITIZERS", "no") != "no"
ARM = os.environ.get("MIAI_TEST_MACHINE", platform.machine()) in ("aarch64", "arm64")  # scripts/cross-arm sets it
ISAS = ["neon", "portable"] if ARM else ["avx512", "avx2", "portable"]  # of `cpu.isa`, from the best down

# These mean something only together, and no backend meets them. ops/test_stages.py tests them.
LOOP_OPS = {"LoopIndex", "LoopValue", "Loop", "LoopResult"}

DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "f64": np.float64,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
    "bool": np.bool_,
}
DTYPE_NAMES = {np.dtype(kind): name for name, kind in DTYPES.items()}


def external_data(*parts):
    """A path under MIAI_TEST_DATA; skips the test where that is not set."""
    if not os.environ.get("MIAI_TEST_DATA"):
        pytest.skip("MIAI_TEST_DATA is not set")
    return Path(os.environ["MIAI_TEST_DATA"], *parts)


def miai(*args, status=0, env=None, **options):
    """Runs the command and holds it to an exit status."""
    command = [BUILD / "miai", *map(str, args)]
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env={**os.environ, **(env or {})}, **options
    )
    allowed = status if isinstance(status, tuple) else (status,)
    assert done.returncode in allowed, f"{args} gave {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def drawn_on_a_terminal(*args):
    """What the command writes to standard error when that is a terminal."""
    screen, terminal = pty.openpty()
    drawn = b""
    with subprocess.Popen([BUILD / "miai", *map(str, args)], stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while part := os.read(screen, 4096):
                drawn += part
    os.close(screen)
    assert process.returncode == 0
    return drawn


@functools.cache
def validator(name):
    """Checking a schema takes many times longer than a run of the command, so each is checked once."""
    schema = json.loads((SOURCE / "schemas" / f"{name}.schema.json").read_text())
    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    return kind(schema)


def validate(document, schema):
    validator(schema).validate(document)


def miai_json(command, *args, **options):
    """Runs a subcommand with --json, and holds the result to its schema."""
    report = json.loads(miai(command, *args, "--json", **options).stdout)
    validate(report, command)
    return report


@functools.cache
def op_table():
    return {op["name"]: op for op in json.loads(miai("ops", "--json").stdout)["ops"]}


@functools.cache
def loaded_backends():
    return {each["name"] for each in json.loads(miai("backends", "--json").stdout)["backends"] if each["loaded"]}


def node(op, inputs, output, **attrs):
    return {"op": op, "inputs": list(inputs), "outputs": [output], **({"attrs": attrs} if attrs else {})}


def write_manifest(folder, inputs, nodes, outputs, **rest):
    """Writes a manifest whose inputs have the types and shapes of these arrays."""
    declared = [{"name": k, "dtype": DTYPE_NAMES[v.dtype], "shape": list(v.shape)} for k, v in inputs.items()]
    path = Path(folder, "model.json")
    path.write_text(json.dumps({"miai": 1, "inputs": declared, "nodes": nodes, "outputs": outputs, **rest}))
    return path


def write_inputs(folder, inputs):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, array in inputs.items():
        np.save(Path(folder, f"{name}.npy"), array)
    return folder


def run_model(folder, model, inputs, *options):
    """The outputs of `miai run`, by name."""
    given, results = write_inputs(Path(folder, "in"), inputs), Path(folder, "out")
    for stale in results.glob("*.npy"):
        stale.unlink()
    miai("run", model, "--input-dir", given, "--output-dir", results, *options)
    return {path.stem: np.load(path) for path in results.glob("*.npy")}
