"""The kernels that large networks spend their time in, under the compilers of GPU vendors."""

import functools
import itertools

import pytest
from kernel_report import SHORT_NETWORKS, in_trunk, table
from recorded_kernels import Kernel, backend_of, kernels_of, kernels_of_conform
from support import SANITIZED
from vendor_compilers import usages_of

pytestmark = pytest.mark.skipif(SANITIZED, reason="the kernels are the same without the sanitizers")

TARGETS = [
    "gfx1030",
    pytest.param("sm_80", marks=pytest.mark.cuda),
    pytest.param("sm_90", marks=pytest.mark.cuda),
    pytest.param("sm_75", marks=[pytest.mark.cuda, pytest.mark.full]),
    pytest.param("dg2", marks=pytest.mark.full),
    pytest.param("nvidia-opencl", marks=pytest.mark.full),
]
BOARDS = ["masked", pytest.param("full_board", marks=pytest.mark.full)]
PRODUCTS = ("gemm", "attention")  # words in the names of the kernels that multiply matrices
HEAVY_FLOPS = 10**7  # for each position. Every layer of a trunk has more, except those on pooled values

PLANTED_SPILL = """
    float sums[400];
    _Pragma("unroll") for (int i = 0; i < 400; i++) sums[i] = data[i * count + thread];
    for (int turn = 0; turn < count; turn++) {
        _Pragma("unroll") for (int i = 0; i < 400; i++) sums[i] = fma(sums[i], sums[(i + 7) % 400], 1.0f);
    }
    _Pragma("unroll") for (int i = 0; i < 400; i++) data[i * count + thread] = sums[i];
"""
PLANTED_ARRAY = """
    float sums[512];
    for (int i = 0; i < count; i++) sums[i * 7 % 512] = data[i * count + thread];
    data[thread] = sums[(count + thread) % 512];
"""


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return functools.cache(lambda name: SHORT_NETWORKS[name](tmp_path_factory.mktemp(name)))


def uses_memory_for_registers(usage):
    return usage.spill_bytes > 0 or usage.stack_bytes > 0


def faults(kernel, usage, target, precision, batch):
    is_heavy_product = any(word in kernel.name for word in PRODUCTS) and kernel.flops >= HEAVY_FLOPS * batch
    wants_matrix_unit = is_heavy_product and precision == "half" and backend_of(target) == "cuda"
    # The library that stands in for NVIDIA's reads float16 one value at a time, whatever the kernel asks for.
    wants_vectors = is_heavy_product and (target, precision) != ("nvidia-opencl", "half")
    checks = {
        "spills, or has an array outside registers": uses_memory_for_registers(usage),
        "has no vector loads": wants_vectors and not usage.vector_loads,
        "has no mma": wants_matrix_unit and not usage.matrix_instructions,
        "has mma at full precision": precision == "full" and usage.matrix_instructions,
        "has TF32": usage.has_tf32,
    }
    return [f"{kernel.name} of {kernel.nodes[0]} {fault}" for fault, found in checks.items() if found]


@pytest.mark.parametrize("board", BOARDS)
@pytest.mark.parametrize(("precision", "batch"), list(itertools.product(["full", "half"], [1, 64])))
@pytest.mark.parametrize("name", SHORT_NETWORKS)
@pytest.mark.parametrize("target", TARGETS)
def test_hot_kernels_stay_in_registers_and_use_the_wide_instructions(network, target, name, precision, batch, board):
    sizes = [f"--dim=batch={batch}", f"--set=katago.full_board={str(board == 'full_board').lower()}"]
    kernels = list(filter(in_trunk, kernels_of(target, network(name), ["--precision", precision], sizes)))
    heavy = [kernel.name for kernel in kernels if kernel.flops >= HEAVY_FLOPS * batch]
    assert any("gemm" in each for each in heavy)
    assert sum("attention" in each for each in heavy) >= (3 if name == "b10c384h6" else 0)  # one for each head size
    usages = usages_of(target, kernels)
    found = [fault for pair in zip(kernels, usages, strict=True) for fault in faults(*pair, target, precision, batch)]
    if found:
        pytest.fail("\n".join([*found, table(kernels, usages)]), pytrace=False)


@pytest.mark.cuda
@pytest.mark.full
@pytest.mark.parametrize("subjects", ["[A-B]", "[C-D]", "[E-L]", "[M-Q]", "R", "[S-Z]", "[a-z]"])
@pytest.mark.parametrize("setting", ["precision=full", "precision=half", "reproducible=true"])
def test_nvrtc_and_ptxas_take_every_kernel_of_conform(setting, subjects):
    usages = usages_of("sm_90", kernels_of_conform("sm_90", f"--set={setting}", f"--filter={subjects}*"))
    assert len(usages) > 10
    assert not any(usage.has_tf32 for usage in usages)
    assert setting == "precision=half" or not any(usage.matrix_instructions for usage in usages)


def small_kernel(target, body):
    if backend_of(target) == "cuda":
        head = 'extern "C" __global__ void small(float *data, int count) { int thread = threadIdx.x;'
        return Kernel(head + body + "}", (f"--gpu-architecture={target}",))
    head = "__kernel void small(__global float *data, int count) { int thread = get_local_id(0);"
    return Kernel(head + body + "}", ("-cl-std=CL1.2",))


@pytest.mark.parametrize("target", TARGETS)
def test_a_planted_spill_a_planted_array_and_scalar_loads_are_seen(target):
    bodies = [PLANTED_SPILL, PLANTED_ARRAY, "data[thread] = data[thread * count];"]
    spill, array, clean = usages_of(target, [small_kernel(target, body) for body in bodies])
    assert spill.spill_bytes > 0 and uses_memory_for_registers(spill)
    assert array.stack_bytes > 0 and uses_memory_for_registers(array)
    assert not uses_memory_for_registers(clean)
    assert clean.scalar_loads > 0 and (clean.vector_loads, clean.matrix_instructions) == (0, 0)
