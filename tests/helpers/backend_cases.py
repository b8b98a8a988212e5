"""The ways to run a model that have arithmetic of their own, as parameters of a test, and a model to run on them."""

from pathlib import Path

import numpy as np
import pytest
from op_runner import write_safetensors
from support import ISAS, miai_json, node, run_model, write_inputs, write_manifest

Options = tuple[str, ...]

REFERENCE = pytest.param(("--backend", "reference"), id="reference")
CPU_ISAS = [pytest.param(("--backend", "cpu", "--set", f"cpu.isa={isa}"), id=isa) for isa in ISAS]
POCL = pytest.param(("--backend", "opencl"), id="pocl", marks=pytest.mark.pocl)
OCLGRIND = pytest.param(("--backend", "opencl"), id="oclgrind", marks=pytest.mark.oclgrind)


class Model:
    """Collects nodes. Every node that nothing reads is an output."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.inputs: dict[str, np.ndarray] = {}
        self.weights: dict[str, np.ndarray] = {}
        self.nodes: list[dict] = []

    def input(self, values: np.ndarray, dtype: type = np.float32) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.array(values, dtype, order="C")
        return name

    def constant(self, values: np.ndarray | float) -> str:
        name = f"w{len(self.weights)}"
        self.weights[name] = np.array(values, np.float32, order="C")
        return name

    def add(self, op: str, *inputs: str, **attrs: object) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(node(op, inputs, name, **attrs))
        return name

    def write(self) -> Path:
        read = {name for each in self.nodes for name in each["inputs"]}
        outputs = [each["outputs"][0] for each in self.nodes if each["outputs"][0] not in read]
        write_safetensors(self.folder / "model.safetensors", self.weights)
        return write_manifest(self.folder, self.inputs, self.nodes, outputs, weights="model.safetensors")

    def run(self, *options: object) -> dict[str, np.ndarray]:
        return run_model(self.folder, self.write(), self.inputs, *options)

    def kernels(self, *options: object) -> list[str]:
        given = write_inputs(self.folder / "in", self.inputs)
        report = miai_json("info", self.write(), "--input-dir", given, *options)
        return [step["kernel"] for step in report["plan"]["steps"]]
