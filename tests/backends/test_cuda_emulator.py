"""The CUDA emulator agrees with NVIDIA's own sources, and shows the faults that are planted in the plugin."""

import os
import re
import shutil
from pathlib import Path

import pytest
from cuda import OPTIONS
from emulators import PluginCopy, complaint_about_a_product, product_model
from installation import run
from support import SOURCE, miai

pytestmark = pytest.mark.cuda

EMULATOR = SOURCE / "tests/emulators/cuda"
HEADERS = Path(os.environ.get("MIAI_TEST_NVIDIA") or "/usr/local/cuda", "include")


# ---- NVIDIA's sources

POSITIONS = {
    **{"m16n8k16 A": 256, "m16n8k16 B": 128, "m16n8k16 C": 128, "m16n8k8 A": 128, "m16n8k8 B": 64, "m16n8k8 C": 128},
    **{f"ldmatrix x{count}{trans}": 64 * count for count in (1, 2, 4) for trans in ("", ".trans")},
}


def disagreements_with_cute(folder, old="", new=""):
    if not (HEADERS / "cute").is_dir():
        pytest.skip("NVIDIA's CUTLASS is not installed")
    layouts = (EMULATOR / "fragments.h").read_text()
    assert old in layouts
    (folder / "fragments.h").write_text(layouts.replace(old, new))
    shutil.copy(EMULATOR / "cute_layouts.cpp", folder)
    includes = ["-isystem", HEADERS, "-isystem", HEADERS / "cccl"]
    run("c++", "-std=c++17", *includes, "-c", "cute_layouts.cpp", cwd=folder)
    run("c++", "cute_layouts.o", "-o", "compare", cwd=folder)
    found = re.findall(r"(.*): (\d+) of (\d+)", run(folder / "compare"))
    assert {name: int(count) for name, _, count in found} == POSITIONS
    return {name for name, agreeing, count in found if agreeing != count}


def test_every_position_of_every_fragment_is_cutes(tmp_path):
    assert disagreements_with_cute(tmp_path) == set()


def test_a_misreading_of_a_layout_shows(tmp_path):
    """With the registers of A in another order, a kernel that shared the misreading would still multiply correctly."""
    right = "value / 2 % 2 * 8, lane % 4 * 2 + value % 2 + value / 4 * 8"
    wrong = "value / 4 * 8, lane % 4 * 2 + value % 2 + value / 2 % 2 * 8"
    assert disagreements_with_cute(tmp_path, right, wrong) == {"m16n8k16 A", "m16n8k8 A"}


def test_the_declarations_of_cublaslt_are_nvidias(tmp_path):
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda", "include")
    if not (toolkit / "cublasLt.h").exists():
        pytest.skip("NVIDIA's cublasLt.h is not installed")
    constants = re.findall(r"(CUBLAS\w+) = (\d+)", (EMULATOR / "cublaslt_api.h").read_text())
    assert len(constants) > 10
    assertions = [f'_Static_assert({name} == {value}, "{name}");' for name, value in constants]
    (tmp_path / "check.c").write_text("\n".join(["#include <cublasLt.h>", '#include "cublaslt.c"', *assertions]))
    run("cc", "-fsyntax-only", "-Werror", "-isystem", toolkit, "-I", EMULATOR, tmp_path / "check.c")


# ---- Planted faults


@pytest.fixture(scope="module")
def plugin_copy(tmp_path_factory):
    return PluginCopy("cuda", tmp_path_factory.mktemp("plugin"))


def complaint(folder, variables):
    """A product on tensor cores, which then runs again and again, so that it becomes a graph."""
    options = [*OPTIONS, "--precision", "half"]
    if first := complaint_about_a_product(folder, variables, *options):
        return first
    again = ["--input-dir", folder / "in", "--seconds", "0.01"]
    return miai("bench", product_model(folder), *options, *again, status=(0, 3, -6, -11), env=variables).stderr


def test_a_copy_without_a_fault_passes(tmp_path, plugin_copy):
    assert complaint(tmp_path, plugin_copy.build(tmp_path, "queue.c", "cuda_", "cuda_")) == ""


# The device's known-answer tests come first, and either fail the run or warn.
WRONG = "known-answer test"
WAIT = "CUDA_CALL(&calls, cuStreamSynchronize, queue->stream);"
PUSH = "CUDA_CALL(&calls, cuCtxPushCurrent_v2, context)"
UPLOAD_WAIT = "CUDA_CALL(&calls, cuStreamSynchronize, context->transfers);"
DRIVER_FAULTS = {
    "no wait": ("queue.c", WAIT, "", "still needs"),
    "no wait for the weights": ("buffers.c", UPLOAD_WAIT, "", "still needs"),
    "no context": ("calls.c", PUSH, "false", "no current context"),
    "context left current": ("calls.c", "(void)cuda.cuCtxPopCurrent_v2(&popped);", "", "never popped"),
    "default stream": ("launches.c", "next.sharedMemBytes, stream,", "next.sharedMemBytes, NULL,", "where a stream"),
    "leaked memory": ("buffers.c", "(void)cuda.cuMemFree_v2(buffer->address);", "", "leak: a device allocation"),
    "leaked graph": ("launches.c", "(void)cuda.cuGraphDestroy(graph);", "", "leak: a graph"),
    "short buffer": ("buffers.c", "&buffer->address, bytes)", "&buffer->address, bytes - 1)", "1 bytes past the end"),
    "host address": ("launches.c", "work->buffers[i]->address", "(size_t)work->buffers[i]", "in no device allocation"),
    "fused arithmetic": ("kernels.c", '"--fmad=false"', '"--ftz=false"', "NVRTC fuses"),
    "flush to zero": ("kernels.c", '"--ftz=false"', '"--ftz=true"', "is not honoured"),
    "large block": ("launches.c", "= next->threads[2]", "= 2", "above its launch bounds"),
    "large grid": ("launches.c", "= next->groups[2]", "= 65536", "too large a grid"),
    "no opt-in": ("kernels.c", "(int)limits->local_buffer_bytes - in_arrays", "0", "but has opted in to 0"),
    "too great an opt-in": ("kernels.c", "- in_arrays", "", "more shared memory than the card has"),
    "short shared memory": ("launches.c", "= next->local_bytes", "= next->local_bytes / 2", "outside its shared"),
}
KERNEL_FAULTS = {
    "no barrier": ("prelude.c", "BARRIER() __syncthreads()", "BARRIER()", WRONG),
    "divergent barrier": ("prelude.c", "__syncthreads()", "if (threadIdx.x) __syncthreads()", "diverge"),
    "read past a buffer": ("gpu_kernels.c", "load_given(i)", "load_given(i + 4096)", "outside its buffers"),
    "misaligned vector": ("prelude.c", "*(float2 *)(to + ", "*(float2 *)(to + 1 + ", "misaligned"),
    "misaligned load": ("prelude.c", "IS_ALIGNED> *)from;", "IS_ALIGNED> *)(from + 1);", "misaligned"),
    "array cast to vectors": ("gpu_kernels.c", "values[LOCAL_ID(0)] =", "*(float4 *)values =", "misaligned"),
    "large array": ("gpu_kernels.c", "float values[GROUP_X];", "float values[12292];", "over 48 KiB"),
    "misaligned ldmatrix": ("prelude.c", "SHARED_ADDRESS(row)", "SHARED_ADDRESS(row + 4)", "misaligned shared"),
    "misaligned cp.async": ("prelude.c", "to_global(from)", "to_global(from + 1)", "misaligned global"),
    "generic address": ("prelude.c", "(uint)__cvta_generic_to_shared(", "(uint)(ulong)(", "outside its shared"),
    "no wait for copies": ("prelude.c", "wait_for_copies<pending>()", "", WRONG),
    "one group too few": ("prelude.c", "wait_for_copies<pending>()", "wait_for_copies<(pending) + 1>()", WRONG),
    "no commit": ("prelude.c", "COMMIT_COPIES() commit_copies()", "COMMIT_COPIES()", WRONG),
    "operands out of order": ("prelude.c", "{%4, %5, %6, %7}", "{%4, %6, %5, %7}", WRONG),
    "no transposition": ("prelude.c", "x4.trans.shared", "x4.shared", WRONG),
    "sums that are only written": ("prelude.c", r"\"+f\"(sum[0])", r"\"=f\"(sum[0])", WRONG),
    "halves swapped": ("prelude.c", "f16x2.f32 %0, %1, %2", "f16x2.f32 %0, %2, %1", WRONG),
    "wrong qualifier": ("prelude.c", "k16.row.col", "k16.col.row", "does not know the PTX instruction"),
    "wrong constraint": ("prelude.c", r"\"r\"(b[0])", r"\"f\"(b[0])", "should have the constraint r"),
    "wrong type": ("prelude.c", r"\"h\"(x.bits)", r"\"h\"((uint)x.bits)", "does not match its constraint"),
    "missing operand": ("prelude.c", "{%8, %9}", "{%8}", "should have the form {rr}"),
    "movable load": ("prelude.c", r"asm volatile(\"ldmatrix", r"asm(\"ldmatrix", "marked 'volatile'"),
}


@pytest.mark.parametrize("fault", DRIVER_FAULTS | KERNEL_FAULTS)
def test_a_planted_fault_shows(tmp_path, plugin_copy, fault):
    *patch, sign = (DRIVER_FAULTS | KERNEL_FAULTS)[fault]
    assert sign in complaint(tmp_path, plugin_copy.build(tmp_path, *patch))


def test_an_instruction_that_the_card_lacks_shows(tmp_path, plugin_copy):
    variables = plugin_copy.build(tmp_path, "prelude.c", "__CUDA_ARCH__ >= 800", "__CUDA_ARCH__ >= 750")
    assert "requires sm_80" in complaint(tmp_path, {**variables, "CUDA_EMULATOR_DEVICES": "sm_75"})
