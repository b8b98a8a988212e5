"""Which backends and devices reproducible mode refuses, and why."""

import re
from fractions import Fraction

import faulty
import numpy as np
import opencl
import pytest
from bitwise import MODE
from installation import run
from support import PROGRAMS, SOURCE, miai, miai_json, node, write_manifest


@pytest.fixture
def model(tmp_path):
    return write_manifest(tmp_path, {"x": np.float32(5)}, [node("Neg", "x", "y")], ["y"])


def refusal(model, *options, status=3, **variables):
    miai("info", model, *options, env=variables)
    return miai("info", model, *options, *MODE, status=status, env=variables).stderr


def chosen(model, *options, **variables):
    done = miai("info", model, *options, *MODE, env=variables)
    return re.search(r"^backend +(\w+)", done.stdout, re.MULTILINE)[1], done.stderr


def test_half(model):
    assert "precision half is not reproducible" in refusal(model, "--precision", "half", status=2)


@pytest.mark.parametrize(
    ("version", "reason"), [(0, "does not declare an arithmetic_version"), (99, "has version 99 of the arithmetic")]
)
def test_a_backend_without_this_arithmetic(tmp_path, model, version, reason):
    flags = ["-shared", "-fPIC", f"-DARITHMETIC={version}", f"-I{SOURCE}/include"]
    run("cc", *flags, PROGRAMS / "marker_plugin.c", "-o", tmp_path / "miai-marker.so")
    path = ["--set", f"plugin_path={tmp_path}"]
    for backends in ["marker", "cpu,marker"]:
        assert f"backend 'marker' is not reproducible: it {reason}" in refusal(model, "--backend", backends, *path)
    (listed,) = (each for each in miai_json("backends", *path, *MODE)["backends"] if each["name"] == "marker")
    assert listed["arithmetic_version"] == version and reason in listed["devices"][0]["not_reproducible"]


@pytest.mark.parametrize(
    ("fault", "more", "reason"),
    [
        ("toward_zero", {}, "does not round to the nearest even number"),
        ("toward_zero", {"op": "Sqrt"}, "does not round a square root correctly"),
        ("flush", {}, "flushes subnormal numbers to zero"),
        ("flush", {"op": "MatMul"}, "flushes subnormal numbers to zero"),
        ("reciprocal", {}, "does not round a division correctly"),
        ("no_fma", {}, "does not fuse the multiplications and additions of a MatMul"),
    ],
)
def test_a_device_that_fails_the_probe(model, fault, more, reason):
    assert f"backend 'faulty' on default: it is not reproducible: it {reason}" in refusal(
        model, *faulty.options(fault, **more)
    )


def test_auto_passes_over_a_processor_that_fails(model):
    options = [*faulty.options("flush", host="true"), "--backend", "auto"]
    backend, said = chosen(model, *options, MIAI_PLUGIN_PATH="")
    assert "passing over a backend: backend 'faulty'" in said and backend == "reference"


def test_backends_says_which_devices_pass():
    assert re.search(r"^cpu:.*\n.*\n  device 0 .*\n +reproducible$", miai("backends", *MODE).stdout, re.MULTILINE)
    assert "flushes subnormal" in miai("backends", *faulty.options("flush"), *MODE).stdout
    assert "reproducible" not in miai("backends").stdout


@pytest.mark.pocl
@pytest.mark.parametrize(
    ("steering", "reason"),
    [
        ({"SHIM_LACKS": "1"}, "its driver says that it may flush subnormal numbers"),
        ({"SHIM_LACKS": "2"}, "its driver says that it has no infinities"),
        ({"SHIM_LACKS": "4"}, "its driver says that it does not round to the nearest"),
        ({"SHIM_OPTIONS": "-cl-denorms-are-zero"}, "it flushes subnormal numbers"),
    ],
)
def test_an_opencl_device(tmp_path, model, steering, reason):
    variables = opencl.shim_variables(SHIM_DEVICES="d", **steering)
    if "SHIM_OPTIONS" in steering:
        variables["SHIM_DRIVER"] = "flushing"  # or its kernels would be cached for other tests
    assert f"it is not reproducible: {reason}" in refusal(model, *opencl.OPTIONS, **variables)
    backend, said = chosen(model, **variables)
    assert backend == "cpu" and "not using the GPU" in said and reason in said


@pytest.mark.pocl
def test_a_driver_need_not_promise_the_division_that_it_has(model):
    variables = opencl.shim_variables(SHIM_LACKS="128")
    assert chosen(model, *opencl.OPTIONS, **variables) == ("opencl", "")


def rounded(x):
    """To the nearest float32, or the even one."""
    step = Fraction(1, 2**149)
    while abs(x) >= step * 2**24:
        step *= 2
    return round(x / step) * step


def test_the_probes_known_answers():
    def rows(table):
        text = (SOURCE / "core/backend/arithmetic.c").read_text().split(f"trial {table}[] = {{")[1].split("};")[0]
        numbers = [row.split(", ")[:5] for row in re.findall(r"\{(.*?)\}", " ".join(text.split()))]
        assert numbers
        return [[Fraction(float.fromhex(each.rstrip("F"))) for each in row] for row in numbers]

    for a, b, c, d, expected in rows("formulas"):
        assert rounded(rounded(rounded(a * b) + c) / d) == expected
    for *_, d, expected in rows("roots"):
        below, above = (Fraction(float(np.nextafter(np.float32(expected), np.float32(to)))) for to in [0, np.inf])
        assert ((below + expected) / 2) ** 2 < d < ((above + expected) / 2) ** 2
    for a, b, c, _, expected in rows("dots"):
        assert rounded(a * b + c) == expected
