"""What `scripts/test --op NAME` adds to that op's tests in the other files: its conform cases and ONNX's node cases.

Other runs cover the same cases for all ops at once, and do not collect this file.
"""

import json
import shutil

import cuda
import metal
import pytest
from support import BUILD, ISAS, miai

EMULATED = {"metal": (BUILD / "tests/emulators/metal/.libs", metal), "cuda": (cuda.LIBRARIES, cuda)}
BACKENDS = ["reference", "cpu", pytest.param("opencl", marks=pytest.mark.pocl), *EMULATED]
SETTINGS = [
    *(("cpu", f"cpu.isa={isa}") for isa in ISAS),
    ("cpu", "precision=half"),
    ("cpu", "lowering=always"),
    *(pytest.param("opencl", f"precision={each}", marks=pytest.mark.pocl) for each in ("full", "half")),
    *((backend, f"precision={each}") for backend in EMULATED for each in ("full", "half")),
]


def pytest_generate_tests(metafunc):
    metafunc.parametrize("op", [metafunc.config.getoption("op")])


@pytest.fixture(autouse=True)
def emulator(backend, monkeypatch):
    if backend in EMULATED:
        folder, helper = EMULATED[backend]
        if not folder.is_dir() or not shutil.which("clang"):
            pytest.skip("the emulators need clang, and Linux on x86-64")
        for name, value in helper.variables().items():
            monkeypatch.setenv(name, value)


@pytest.mark.parametrize(("backend", "setting"), SETTINGS)
def test_conform(op, backend, setting):
    options = ["--backend", backend, "--set", setting, "--filter", f"{op}/*", "--timeout", 600]
    report = json.loads(miai("conform", *options, "--json", status=(0, 1)).stdout)
    assert {case["rerun"]: case["failure"]["message"] for case in report["cases"] if "failure" in case} == {}
    totals = report["totals"]
    if totals["declined"] and not totals["native"] + totals["lowered"]:
        pytest.skip(f"backend {backend} declines {op}")


@pytest.mark.parametrize("backend", BACKENDS)
def test_onnx_node_cases(op, backend):
    pytest.importorskip("onnxruntime")
    from onnx_nodes import package_cases, run_case, uses_op

    cases = [case for case in package_cases() if uses_op(case, op)]
    if not cases:
        pytest.skip(f"the onnx package has no case of an op named {op}")
    backends = backend if backend in ("reference", "cpu") else f"{backend},cpu"
    outcomes = {case.name: run_case(BUILD / "miai", case, backends) for case in cases}
    assert {name: reason for name, (verdict, reason) in outcomes.items() if verdict == "wrong"} == {}
    if all(verdict == "refused" for verdict, _ in outcomes.values()):
        pytest.skip(f"the importer refuses every case of {op}")
