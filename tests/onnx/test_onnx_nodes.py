"""ONNX's own test cases: none may give a wrong answer, and docs/onnx.md says how many pass and which differ."""

import re

import pytest
from support import BUILD, FULL, SANITIZED, SOURCE

pytest.importorskip("onnx.backend.test.case.node")  # libonnx-testdata alone makes an empty `onnx` importable
from onnx_nodes import DEBIAN_DATA, cases_in, package_cases, run_case

BACKENDS = ["reference", "cpu", pytest.param("opencl,cpu", marks=[pytest.mark.pocl, pytest.mark.full])]


def documented(row, backend):
    """The number of cases, and of those that pass."""
    page = (SOURCE / "docs/onnx.md").read_text()
    cells = re.search(rf"^\| {row}.*", page, re.M)[0].strip("|").split("|")
    return int(cells[1]), int(cells[2 + ["reference", "cpu", "opencl,cpu"].index(backend)])


def check(cases, backend, row, step):
    outcomes = {case.name: run_case(BUILD / "miai", case, backend) for case in cases[::step]}
    assert {name: reason for name, (verdict, reason) in outcomes.items() if verdict == "wrong"} == {}
    page = (SOURCE / "docs/onnx.md").read_text()
    assert [name for name, (verdict, _) in outcomes.items() if verdict == "differs" and f"`{name}`" not in page] == []
    passed = sum(verdict == "passed" for verdict, _ in outcomes.values())
    total, promised = documented(row, backend)
    assert passed > 0
    if step == 1 and len(cases) == total:  # another release has other cases
        assert passed >= promised


def debian_cases(kind):
    if not DEBIAN_DATA.is_dir():
        pytest.skip("Debian's libonnx-testdata is not installed")
    return cases_in(DEBIAN_DATA / kind)


@pytest.mark.parametrize("backend", BACKENDS)
def test_debians_node_cases(backend):
    check(debian_cases("node"), backend, "Debian", 13 if SANITIZED and not FULL else 1)


@pytest.mark.full
@pytest.mark.parametrize("kind", ["pytorch-converted", "pytorch-operator", "simple"])
def test_debians_model_cases(kind):
    outcomes = {case.name: run_case(BUILD / "miai", case, "cpu") for case in debian_cases(kind)}
    assert {name: reason for name, (verdict, reason) in outcomes.items() if verdict == "wrong"} == {}
    assert any(verdict == "passed" for verdict, _ in outcomes.values())


@pytest.mark.parametrize("backend", [pytest.param("reference", marks=pytest.mark.full), *BACKENDS[1:]])
def test_the_onnx_packages_node_cases(backend):
    if SANITIZED and not FULL:
        pytest.skip("under the sanitizers, only with --full")
    check(package_cases(), backend, "the `onnx` package", 1 if FULL else 5)
