"""Backend `cpu` on the layers of audio networks: convolutions along one axis, and what lies between them."""

import numpy as np
import pytest
from cpu_graphs import Graph, each_isa, options
from support import miai_json, run_model


def line_conv(g, x, channels, filters, taps, dilation=1, pads=None):
    """As the ONNX importer writes a Conv with one spatial axis."""
    before, after = pads or [dilation * (taps - 1) // 2] * 2
    attrs = {"dilations": [1, dilation], "pads": [0, before, 0, after]}
    weights, bias = g.constant(filters, channels, 1, taps), g.constant(filters)
    y = g.add("Conv", g.add("Reshape", x, shape=[0, 0, 1, -1]), weights, bias, **attrs)
    return g.add("Reshape", y, shape=[0, 0, -1])


def kernels(g, folder):
    return [step["kernel"] for step in g.steps(folder)]


@each_isa
def test_winograd_along_a_line(tmp_path, isa, threads):
    g = Graph()
    layers = [(16, 16, 3, 1, 29), (17, 19, 4, 1, 33), (33, 70, 5, 2, 131), (16, 16, 7, 12, 337), (19, 17, 11, 3, 900)]
    for channels, filters, taps, dilation, length in [*layers, (140, 16, 32, 1, 40), (16, 16, 5, 1, 25)]:
        line_conv(g, g.input(2, channels, length), channels, filters, taps, dilation)
    for pads in ([0, 0], [6, 0], [1, 19]):
        line_conv(g, g.input(1, 16, 45), 16, 16, 7, pads=pads)
    g.add("Conv", g.input(2, 16, 44, 1), g.constant(17, 16, 5, 1), pads=[1, 0, 3, 0])
    g.check(tmp_path, isa, threads)
    assert [kernels(g, tmp_path).count(f"conv_winograd_f{tile}") for tile in (3, 4)] == [3, 8]


@pytest.mark.parametrize(("taps", "dilation"), [(4, 1), (5, 2), (7, 3)])
def test_paired_products_along_a_line(tmp_path, taps, dilation):
    g = Graph()
    line_conv(g, g.input(1, 96, 150), 96, 100, taps, dilation)
    arguments = [*g.arguments(tmp_path), "--set", "cpu.pairing=on"]
    report = miai_json("check", *arguments)
    assert report["passed"]
    names = [step["kernel"] for step in miai_json("info", *arguments)["plan"]["steps"]]
    assert any(name.endswith("_paired") for name in names) == (report["session"]["backends"][0]["variant"] == "avx512")


@pytest.mark.parametrize("outlier", [np.nan, np.inf, 1e30, -99999.0])
@pytest.mark.parametrize(("taps", "dilation"), [(3, 1), (5, 3), (11, 2)])
def test_an_outlier_stays_in_its_own_windows(tmp_path, outlier, taps, dilation):
    g = Graph()
    x = g.normal((1, 40, 400))
    x[0, 3, [0, 101, 202, 303, 399]] = outlier
    y = line_conv(g, g.given(x), 40, 20, taps, dilation)
    found, expected = (
        run_model(tmp_path, g.write(tmp_path), g.inputs, *how)[y]
        for how in (options("auto", 2), ["--backend", "reference"])
    )
    scale = np.where(np.isfinite(expected), np.abs(expected), 1).max(1, keepdims=True)  # of each point
    np.testing.assert_allclose(found / scale, expected / scale, rtol=0, atol=2e-5)


@each_isa
def test_norms_across_memory(tmp_path, isa, threads):
    g = Graph()
    for points, columns, offset in [(2, 8, 0), (19, 17, 0), (700, 35, 3000)]:
        x = g.add("Transpose", g.given(g.normal((3, points, columns)) + offset), perm=[0, 2, 1])
        g.add("Sin", g.add("LayerNormalization", x, g.constant(points), g.input(points)))
        g.add("RMSNormalization", x, g.input(points))
    image = g.conv(g.input(2, 3, 5, 7), 3, 9)
    g.add("LayerNormalization", image, g.constant(5, 7), axis=2)
    g.check(tmp_path, isa, threads)
    assert kernels(g, tmp_path).count("norm_statistics") == 7


@each_isa
def test_values_that_an_epilogue_reads_again(tmp_path, isa, threads):
    g = Graph()
    for columns in (1, 7, 16, 133):
        x = g.add("Tanh", g.input(5, columns))
        square = g.add("Mul", x, x)
        g.add("Add", g.add("Max", g.add("Neg", square), square), x)  # the two values overlap
        y = g.add("Exp", g.input(5, columns))
        g.add("Sub", g.add("Sin", y), y)
        g.add("ReduceSum", y)  # this reader is in another step
    g.check(tmp_path, isa, threads)


def test_a_vocoders_block_needs_no_copy(tmp_path):
    g = Graph()
    x = line_conv(g, g.input(1, 16, 64), 16, 16, 3)
    y = g.add("LayerNormalization", x, g.constant(64))
    y = g.add("Add", g.add("Sin", g.add("Mul", y, g.constant(16, 1))), y)
    y = g.add("Add", line_conv(g, y, 16, 16, 7), x)
    y = g.add("Max", g.add("Mul", y, g.constant()), y)
    y = g.add("Gather", y, g.given(np.arange(-65, 65, dtype=np.int32)), axis=2)
    line_conv(g, g.add("Concat", y, y, axis=1), 32, 16, 3)
    g.check(tmp_path, "portable", 2)
    conv, concat = "conv_winograd_f4", ["copy", "copy"]
    assert kernels(g, tmp_path) == [
        "copy",
        conv,
        "norm_statistics",
        "elementwise",
        conv,
        "gather",
        *concat,
        conv,
        "copy",
    ]
