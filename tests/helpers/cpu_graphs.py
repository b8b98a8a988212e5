"""Small graphs on which backend `cpu` is compared with `reference`."""

import math

import numpy as np
import pytest
from support import ISAS, miai_json, node, write_inputs, write_manifest

THREADS = {"avx512": 2, "avx2": 3, "neon": 3, "portable": 1}
each_isa = pytest.mark.parametrize(("isa", "threads"), [(isa, THREADS[isa]) for isa in ISAS])


class Graph:
    """Collects nodes on seeded inputs. Every node that nothing reads is an output."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.inputs, self.constants, self.nodes, self.kept = {}, {}, [], []

    def normal(self, shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def given(self, array):
        name = f"in{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def input(self, *shape):
        return self.given(self.normal(shape))

    def constant(self, *shape):
        name = f"const{len(self.constants)}"
        values = np.round(self.random.standard_normal(math.prod(shape)), 3).tolist()
        self.constants[name] = {"dtype": "f32", "shape": list(shape), "values": values}
        return name

    def add(self, op, *inputs, **attrs):
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(node(op, inputs, name, **attrs))
        return name

    def conv(self, image, channels, filters, size=3, **attrs):
        weights = self.constant(filters, channels // attrs.get("group", 1), size, size)
        return self.add("Conv", image, weights, **{"pads": [size // 2] * 4, **attrs})

    def write(self, folder):
        read = {name for each in self.nodes for name in each["inputs"]} - set(self.kept)
        outputs = [each["outputs"][0] for each in self.nodes if each["outputs"][0] not in read]
        return write_manifest(folder, self.inputs, self.nodes, outputs, constants=self.constants)

    def arguments(self, folder, isa="auto", threads=2):
        given = write_inputs(folder / "in", self.inputs)
        return [self.write(folder), "--input-dir", given, *options(isa, threads)]

    def check(self, folder, isa, threads):
        report = miai_json("check", *self.arguments(folder, isa, threads))
        assert report["passed"]
        assert ISAS.index(report["session"]["backends"][0]["variant"]) >= ISAS.index(isa)

    def steps(self, folder):
        return miai_json("info", *self.arguments(folder))["plan"]["steps"]


def nhwc(g, samples, channels, height, width):
    """An image in the caller's buffer, which a kernel may read in place."""
    return g.add("Transpose", g.input(samples, height, width, channels), perm=[0, 3, 1, 2])


def options(isa, threads):
    return ["--backend", "cpu", "--set", f"cpu.isa={isa}", "--threads", threads]
