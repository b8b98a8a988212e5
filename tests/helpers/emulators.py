"""What the tests on the Metal and CUDA emulators share."""

import json
import os
import shutil
import subprocess

import numpy as np
from installation import run
from support import BUILD, SOURCE, miai, node, run_model, validate, write_inputs, write_manifest

LEFT = np.random.default_rng(1).integers(-9, 9, (20, 40)).astype(np.float32)
RIGHT = np.random.default_rng(2).integers(-9, 9, (40, 36)).astype(np.float32)
OPERANDS = {"a": LEFT, "b": RIGHT}


def conform(backend, *options, filters=(), status=0, env=None):
    chosen = [word for each in filters for word in ("--filter", each)]
    done = miai("conform", "--backend", backend, *options, *chosen, "--timeout", 600, "--json", status=status, env=env)
    report = json.loads(done.stdout)
    validate(report, "conform")
    return report


def outcomes(report):
    """Of the cases without float64, which the GPU backends lack."""
    return {case["outcome"] for case in report["cases"] if "f64" not in case["name"]} - {"folded"}


def product_model(folder):
    return write_manifest(folder, OPERANDS, [node("MatMul", "ab", "c")], ["c"])


def assert_multiplies(folder, *options):
    assert np.array_equal(run_model(folder, product_model(folder), OPERANDS, *options)["c"], LEFT @ RIGHT)


def complaint_about_a_product(folder, variables, *options):
    """What miai printed as it failed, or else whether the product is wrong."""
    given = write_inputs(folder / "in", OPERANDS)
    command = [BUILD / "miai", "run", product_model(folder), *options, "--input-dir", given, "--output-dir", folder]
    done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)
    if done.returncode:
        return done.stderr or "a silent failure"
    return "" if np.array_equal(np.load(folder / "c.npy"), LEFT @ RIGHT) else "a wrong product"


def store_knobs(store, pinned, **knobs):
    """Puts these knobs in each tuning of a GEMM."""
    document = json.loads(store.read_text())
    for entry in document["entries"]:
        if "algorithm" in entry["knobs"]:
            entry.update(knobs=knobs, pinned=pinned)
    store.write_text(json.dumps(document))


class PluginCopy:
    """A driver's sources, the text of the kernels as the build embedded it, and their objects."""

    def __init__(self, backend, folder):
        self.backend, self.folder = backend, folder
        shutil.copytree(SOURCE / "plugins" / backend, folder / backend, ignore=shutil.ignore_patterns("probe.c"))
        shutil.copy(BUILD / "plugins" / backend / "sources.c", folder / backend / "prelude.c")
        shutil.copy(BUILD / "plugins/gpu/sources.c", folder / backend / "gpu_kernels.c")
        self.sources = sorted((folder / backend).glob("*.c"))
        self.compile("-c", *self.sources)

    def compile(self, *arguments):
        folders = [self.folder, SOURCE / "include", SOURCE / "plugins", BUILD / "plugins"]
        run("cc", "-fPIC", *[f"-I{each}" for each in folders], *arguments, cwd=self.folder)

    def build(self, folder, name, old, new):
        """Links the plugin with each `old` in one file replaced. Returns the variables that make miai load it."""
        text = (self.folder / self.backend / name).read_text()
        assert old in text, f"the fault no longer fits {name}"
        (folder / name).write_text(text.replace(old, new))
        parts = [folder / name if each.name == name else f"{each.stem}.o" for each in self.sources]
        libraries = [BUILD / "plugins/gpu/.libs/libgpu.a", *run("pkg-config", "--libs", "libxxhash").split(), "-lm"]
        self.compile("-shared", *parts, *libraries, "-o", folder / f"miai-{self.backend}.so")
        return {"MIAI_PLUGIN_PATH": f"{folder}:{os.environ['MIAI_PLUGIN_PATH']}"}
