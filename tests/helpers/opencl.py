"""OpenCL drivers for tests. Without a marker a test sees none.

A test or parameter marked `pocl` runs every command on PoCL, and one marked `oclgrind` on that simulator; suite.py
sets the variables. The markers `rusticl` and `intel` are for full tests on Mesa's driver and on Intel's for processors.
All are skipped where the plugin or the driver is absent.

PoCL takes about a second for each distinct kernel, so all tests, workers and checkouts share one cache of them.
Each test still has its own MIAI_CACHE_DIR, so that it sees no other's tunings.
"""

import atexit
import functools
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from installation import run
from support import BUILD, CACHE, PROGRAMS, SANITIZED, miai, validate

OPTIONS = ("--backend", "opencl")

KERNEL_CACHE = CACHE / "kernels"

# What most GPUs allow at the least.
GROUP_SIZE = 256
SHARED_BYTES = 32 * 1024

# Oclgrind cannot run all that its optimiser makes, such as llvm.bitreverse, but is three times slower without it.
UNOPTIMISED = {"OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable"}

# At half precision, threads write the same value to one byte on purpose (plugins/gpu/half/notes.h).
OCLGRIND_AT = {"full": {}, "half": {"OCLGRIND_UNIFORM_WRITES": "0"}}

# Cases of `conform` that reach every kernel, and are small enough for Oclgrind. All have ragged edges.
WATCHED = [
    "Conv/f32/2x6x7x7,*",
    *("Conv/f32/2x16x1x1,*", "Conv/f32/*,pads=2:0:1:2", "Conv/f32/1x4x5x5,*", "Conv/f32/2x3x5x6,*"),
    *("MatMul/f32/17x33,*", "MatMul/f32/5x33,33", "Gather/f32/3x9x5,*", "policy-head/f32/N=1,C=3,*"),
    *("ReduceSum/f32/3x257,*", "ReduceMax/f32/33x19,*", "ReduceXor/u64/131", "ReduceSum/f32/4099"),
    *("Softmax/f32/2x67", "Softmax/f32/2x5x9,*", "LayerNormalization/f32/3x17,*", "RMSNormalization/f32/3x17,*"),
    *("MaxPool/f32/2x3x8x7,*", "AveragePool/f32/1x2x6x7,*", "BatchNormalization/f32/2x5x3x3,*"),
    *("RotaryEmbedding/f32/2x5x12,*", "Attention/f32/2x9x16,*", "Attention/f32/1x5x8,*"),
    *("CumSum/f32/3x67,*", "ArgSort/f32/33x5,*", "ScatterElements/f32/9x5,*", "RoiAlign/f32/2x3x5x6,7,*"),
    *("MatMulInteger/u8/17x33,*", "ConvInteger/u8/2x3x5x6,*"),
]


def needs_the_plugin():
    if sys.platform != "linux":
        pytest.skip("choosing an OpenCL driver needs Linux's ICD loader")
    if not (BUILD / "plugins/.libs/miai-opencl.so").exists():
        pytest.skip("backend opencl was not built")


def needs(found, name):
    needs_the_plugin()
    if not found:
        pytest.skip(f"{name} is not installed")
    return found


def needs_clblast():
    if b"libclblast" not in (BUILD / "plugins/.libs/miai-opencl.so").read_bytes():
        pytest.skip("backend opencl was built without CLBlast")


def pocl_variables(cache):
    """The environment for PoCL, with the empty folder `cache` as miai's."""
    installed = [path.read_text().strip() for path in Path("/etc/OpenCL/vendors").glob("pocl*.icd")]
    library = needs(os.environ.get("MIAI_TEST_OPENCL_DRIVER") or next(iter(installed), None), "PoCL")
    (KERNEL_CACHE / "opencl").mkdir(parents=True, exist_ok=True)
    (cache / "kernels").symlink_to(KERNEL_CACHE / "opencl")
    return {
        "OCL_ICD_VENDORS": library,
        "MIAI_CACHE_DIR": str(cache),
        "POCL_CACHE_DIR": str(KERNEL_CACHE / "pocl"),
        "POCL_DEVICES": "pthread",
        "POCL_MAX_WORK_GROUP_SIZE": str(GROUP_SIZE),
        "POCL_WORK_GROUP_SPECIALIZATION": "0",  # or each kernel is compiled again when it first runs
        "POCL_WORK_GROUP_METHOD": "loops",  # without the vectoriser
        "LSAN_OPTIONS": f"suppressions={Path(__file__).with_name('opencl_leaks.txt')}:print_suppressions=0",
    }


def oclgrind_variables(cache):
    """The environment for Oclgrind, which calls itself a GPU, and so gets the kernels that a GPU would."""
    command = needs(shutil.which("oclgrind"), "Oclgrind")
    library = needs(list(Path(command).parents[1].glob("lib*/oclgrind/liboclgrind-rt-icd.so")), "Oclgrind's ICD")[0]
    if SANITIZED:
        pytest.skip("Oclgrind checks kernels, which are the same without the sanitizers")
    return {
        "OCL_ICD_VENDORS": str(library),
        "MIAI_CACHE_DIR": str(cache),
        "OCLGRIND_CHECK_API": "1",
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_UNIFORM_WRITES": "1",
        "OCLGRIND_MAX_ERRORS": "5",
        "OCLGRIND_MAX_WGSIZE": str(GROUP_SIZE),
        "OCLGRIND_LOCAL_MEM_SIZE": str(SHARED_BYTES),
    }


def other_driver_variables(cache, variable):
    """The environment for a driver that `scripts/test --full` provides, made to call itself a GPU."""
    library = needs(os.environ.get(variable), f"the driver of {variable}")
    if SANITIZED:
        pytest.skip("this checks kernels, which are the same without the sanitizers")
    (KERNEL_CACHE / "opencl").mkdir(parents=True, exist_ok=True)
    (cache / "kernels").symlink_to(KERNEL_CACHE / "opencl")
    return {"OCL_ICD_VENDORS": library, "MIAI_CACHE_DIR": str(cache), **as_gpu_variables()}


def rusticl_variables(cache):
    return {**other_driver_variables(cache, "MIAI_TEST_RUSTICL"), "RUSTICL_ENABLE": "llvmpipe"}


def intel_variables(cache):
    return other_driver_variables(cache, "MIAI_TEST_INTEL_OPENCL")


DRIVERS = {
    "pocl": pocl_variables,
    "oclgrind": oclgrind_variables,
    "rusticl": rusticl_variables,
    "intel": intel_variables,
}


@functools.cache
def shim_library():
    """opencl_shim.c, built once in each process."""
    needs_the_plugin()
    library = Path(tempfile.mkdtemp(prefix="miai-shim"), "shim.so")
    atexit.register(shutil.rmtree, library.parent)
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "OpenCL"))
    source = PROGRAMS / "opencl_shim.c"
    run("cc", "-Wall", "-Werror", "-shared", "-fPIC", source, "-Wl,--no-as-needed", *flags, "-ldl", "-o", library)
    return library


def shim_variables(**steering):
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": str(shim_library()), "ASAN_OPTIONS": sanitizer, **steering}


def as_gpu_variables():
    """Makes the driver call itself a GPU, and so get the kernels that a GPU would."""
    return shim_variables(SHIM_DEVICES="d")


def conform(*options, filters=(), env=None):
    """Holds the cases to `reference`, with every node but float64's on the device. Returns standard error."""
    chosen = [word for each in filters for word in ("--filter", each)]
    done = miai("conform", *OPTIONS, *options, *chosen, "--timeout", 600, "--json", env=env)
    report = json.loads(done.stdout)
    validate(report, "conform")
    assert report["totals"]["native"] + report["totals"]["lowered"] > 0
    assert [
        case["name"] for case in report["cases"] if case["outcome"] == "declined" and "f64" not in case["name"]
    ] == []
    return done.stderr


def oclgrind_reports(stderr):
    """Oclgrind leaves the exit status alone, so whatever the command did not print itself counts as a report."""
    others = ("miai: ", "MESA: warning: Treating load_kernel_arg in control flow as uniform")
    return "\n".join(line for line in stderr.splitlines() if line and not line.startswith(others))


def compiled_kernels(stderr):
    """The name of each kernel that a command with --verbose compiled from source."""
    return re.findall(r"opencl: compiling kernel (\w+)", stderr)
