"""The tiles and vectors of the kernels that every GPU runs, against `reference`. Oclgrind also watches each access."""

import metal
import numpy as np
import opencl
import pytest
from cpu_graphs import Graph, nhwc
from support import miai, write_inputs


def card(compute_units):
    """With one unit a small problem gets the largest tiles, and with many the smallest."""
    return opencl.shim_variables(SHIM_NVIDIA_UNITS=str(compute_units))


def misaligned(g, *shape):
    """A dense tensor that starts one element into its buffer."""
    size = int(np.prod(shape))
    return g.add("Reshape", g.add("Slice", g.input(size + 1), starts=[1], ends=[size + 1]), shape=list(shape))


def products(g):
    g.add("Add", g.add("MatMul", g.input(260, 32), g.constant(32, 64)), g.input(260, 64))  # whole tiles of columns
    g.add("Relu", g.add("MatMul", g.input(130, 20), g.constant(20, 68)))  # ragged, but in vectors
    g.add("MatMul", g.input(2, 70, 19), g.input(2, 19, 67))  # no vectors
    g.add("MatMul", misaligned(g, 5, 8), misaligned(g, 8, 12))
    g.conv(nhwc(g, 1, 8, 9, 8), 8, 72, group=2, strides=[1, 2])


def attend(g, queries, keys, key_size, value_size, mask=None, tensor=Graph.input):
    q, k, v = (tensor(g, 1, *shape) for shape in [(queries, 2 * key_size), (keys, key_size), (keys, value_size)])
    g.add("Attention", q, k, v, *([g.input(*mask)] if mask else []), q_num_heads=2, kv_num_heads=1)


def attentions(g):
    attend(g, 37, 35, 8, 12, mask=(1, 2, 37, 35))
    attend(g, 18, 9, 5, 35, mask=(1, 1, 1, 9))
    attend(g, 3, 5, 4, 4, tensor=misaligned)


def wide_heads(g):
    for key_size, value_size in [(96, 96), (128, 128), (252, 4), (4, 252)]:
        attend(g, 17, 33, key_size, value_size)


def norms(g):
    """The rows take 1, 16, 64 and 256 threads, and the last is too long for them."""
    for length in [4, 132, 516, 4100, 8196]:
        g.add("Softmax", g.input(3, length))
    for length in [132, 516]:
        g.add("LayerNormalization", g.input(5, length), g.input(length), g.input(length))
    g.add("Add", g.add("RMSNormalization", g.input(2, 3, 8), g.input(3, 8), axis=1), g.input(3, 1))
    g.add("RMSNormalization", misaligned(g, 2, 8), g.input(8))
    g.add("RMSNormalization", g.input(2, 8), misaligned(g, 8))


def vectors(g):
    for interleaved in [0, 1]:
        g.add(
            "RotaryEmbedding",
            g.input(2, 3, 32),
            g.input(1, 3, 8),
            g.input(1, 3, 8),
            num_heads=2,
            interleaved=interleaved,
        )
    g.add("RotaryEmbedding", misaligned(g, 1, 3, 8), g.input(1, 3, 4), g.input(1, 3, 4))
    for image in [nhwc(g, 1, 8, 3, 7), g.add("Transpose", misaligned(g, 1, 3, 7, 8), perm=[0, 3, 1, 2])]:
        g.add("Add", g.conv(image, 8, 8, group=8), g.input(1, 8, 3, 7))
        g.add("MaxPool", image, kernel_shape=[2, 3])
    g.add("AveragePool", nhwc(g, 1, 4, 2, 514), kernel_shape=[2, 513])


def arguments(folder, build):
    g = Graph()
    build(g)
    return [g.write(folder), "--input-dir", write_inputs(folder / "in", g.inputs), "--verbose"]


def watched(*command, env=None):
    """Returns the kernels that the command compiled."""
    log = miai(*command, *opencl.OPTIONS, env=env).stderr
    assert opencl.oclgrind_reports(log) == ""
    return set(opencl.compiled_kernels(log))


@pytest.mark.oclgrind
@pytest.mark.parametrize("precision", ["full", pytest.param("half", marks=pytest.mark.full)])
@pytest.mark.parametrize(
    ("build", "kernels"),
    [
        (products, {"tiled_gemm"}),
        (attentions, {"tiled_attention"}),
        pytest.param(wide_heads, {"tiled_attention"}, marks=pytest.mark.full),
        (norms, {"row_norm", "softmax", "layer_norm"}),
        (vectors, {"rotary", "depthwise", "pool"}),
    ],
)
def test_results_and_accesses(tmp_path, build, kernels, precision):
    variables = {**card(1), **opencl.OCLGRIND_AT[precision]}
    compiled = watched("check", *arguments(tmp_path, build), "--precision", precision, env=variables)
    assert kernels <= compiled and ("tiled_gemm" in compiled) == (build is products)


@pytest.mark.oclgrind
@pytest.mark.parametrize("kernel", ["tiled_gemm", pytest.param("tiled_attention", marks=pytest.mark.full)])
def test_a_larger_card_gets_other_tiles_and_the_same_bits(tmp_path, kernel):
    def build(g):
        if kernel == "tiled_gemm":
            g.add("MatMul", g.input(260, 20), g.constant(20, 36))
        else:
            attend(g, 37, 35, 8, 4)

    results = []
    for units in [1, 1000]:
        folder = tmp_path / str(units)
        assert kernel in watched("run", *arguments(tmp_path, build), "--output-dir", folder, env=card(units))
        results.append([path.read_bytes() for path in folder.glob("*.npy")])
    assert results[0] and results[0] == results[1]


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    ("threads", "kernels"),
    [
        pytest.param(1, {"gemm", "attention", "softmax"}, marks=pytest.mark.full),
        (16, {"gemm", "attention", "softmax"}),
        pytest.param(32, {"tiled_gemm", "tiled_attention", "softmax"}, marks=pytest.mark.full),
    ],
)
def test_small_work_groups(tmp_path, threads, kernels):
    def build(g):
        g.add("Softmax", g.add("MatMul", g.input(19, 20), g.constant(20, 36)))
        attend(g, 9, 11, 8, 4)
        vectors(g)

    assert kernels <= watched("check", *arguments(tmp_path, build), env={"OCLGRIND_MAX_WGSIZE": str(threads)})


@pytest.mark.oclgrind
def test_an_infinite_value_of_the_last_key_stays_infinite(tmp_path):
    g = Graph()
    values = np.float32([[[1, 2, 3, 4], [np.inf, 2, 3, 4]]])
    name = g.add("Attention", g.input(1, 1, 4), g.input(1, 2, 4), g.given(values), q_num_heads=1, kv_num_heads=1)
    watched("run", g.write(tmp_path), "--input-dir", write_inputs(tmp_path / "in", g.inputs), "--output-dir", tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy").ravel(), [np.inf, 2, 3, 4], rtol=1e-6)


@pytest.mark.metal
@pytest.mark.parametrize(("build", "device"), [(norms, "apple7"), (products, "mac2"), (attentions, "mac2")])
def test_on_metal(tmp_path, build, device):
    """Apple7 has shuffles, and Mac2 no matrix unit."""
    variables = {**metal.variables(), "METAL_EMULATOR_DEVICE": device}
    miai("check", *arguments(tmp_path, build), *metal.OPTIONS, env=variables)
