"""ONNX's own test cases: none may give a wrong answer, and docs/onnx.md says how many pass and which differ."""

import fnmatch
import re

import pytest
from support import BUILD, FULL, SANITIZED, SOURCE

pytest.importorskip("onnx.backend.test.case.node")  # libonnx-testdata alone makes an empty `onnx` importable
from onnx_nodes import DEBIAN_DATA, cases_in, package_cases, run_case

BACKENDS = ["reference", "cpu", pytest.param("opencl,cpu", marks=[pytest.mark.pocl, pytest.mark.full])]


def documented(count):
    """How many cases pass in the release that has this many. None for a release that the page does not list."""
    row = re.search(rf"^\| [^|]*onnx[^|]* \| {count} \| (\d+)", (SOURCE / "docs/onnx.md").read_text(), re.M)
    return row and int(row[1])


def check(cases, backend, step):
    outcomes = {case.name: run_case(BUILD / "miai", case, backend) for case in cases[::step]}
    assert {name: reason for name, (verdict, reason) in outcomes.items() if verdict == "wrong"} == {}
    named = re.findall(r"`(test_[^`]*)`", (SOURCE / "docs/onnx.md").read_text())
    differing = {name for name, (verdict, _) in outcomes.items() if verdict == "differs"}
    assert differing.difference(*(fnmatch.filter(differing, pattern) for pattern in named)) == set()
    passed = sum(verdict == "passed" for verdict, _ in outcomes.values())
    assert passed > 0
    if step == 1 and (promised := documented(len(cases))):
        assert passed >= promised


def debian_cases(kind):
    if not DEBIAN_DATA.is_dir():
        pytest.skip("Debian's libonnx-testdata is not installed")
    return cases_in(DEBIAN_DATA / kind)


@pytest.mark.parametrize("backend", BACKENDS)
def test_debians_node_cases(backend):
    check(debian_cases("node"), backend, 13 if SANITIZED and not FULL else 1)


@pytest.mark.full
@pytest.mark.parametrize("kind", ["pytorch-converted", "pytorch-operator", "simple"])
def test_debians_model_cases(kind):
    outcomes = {case.name: run_case(BUILD / "miai", case, "cpu") for case in debian_cases(kind)}
    assert {name: reason for name, (verdict, reason) in outcomes.items() if verdict == "wrong"} == {}
    refused = [name for name, (verdict, _) in outcomes.items() if verdict != "passed"]
    assert [name for name in refused if not name.startswith(("test_gradient", "test_strnorm"))] == []


@pytest.mark.parametrize("backend", [pytest.param("reference", marks=pytest.mark.full), *BACKENDS[1:]])
def test_the_onnx_packages_node_cases(backend):
    if SANITIZED and not FULL:
        pytest.skip("under the sanitizers, only with --full")
    check(package_cases(), backend, 1 if FULL else 5)
