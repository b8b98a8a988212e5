"""Direct convolution on backend `cpu`, at the edges of its tiles, panels and bands."""

import itertools

import numpy as np
import pytest
from cpu_graphs import Graph, each_isa, nhwc, options
from support import ISAS, miai_json, run_model

NUMBERS = {"zero": 0, "fifth": 0.2, "half": 0.5, "one": 1, "three": 3, "six": 6, "minus": -0.4}


def convolve(g, image, channels, filters, taps, group=1, **attrs):
    weights = g.constant(filters, channels // group, *taps)
    return g.add("Conv", image, weights, g.constant(filters), group=group, **attrs)


def light_layer(g, image, channels):
    """After one, dilated depthwise layers and max pools take the kernels that can join a chain."""
    return convolve(g, image, channels, channels, (1, 2), group=channels, pads=[0, 0, 0, 1])


def kernels_of(g, folder, isa):
    steps = miai_json("info", *g.arguments(folder, isa))["plan"]["steps"]
    return [step["kernel"] for step in steps if step["kernel"] != "copy"]


WINDOWS = [
    ((1, 1), {}),
    ((1, 1), {"strides": [2, 3]}),
    ((1, 1), {"pads": [1, 2, 0, 9]}),
    ((1, 3), {"pads": [0, 1, 0, 1]}),
    ((3, 1), {}),
    ((3, 3), {"pads": [1, 1, 1, 1], "strides": [2, 2]}),
    ((2, 5), {"pads": [3, 0, 0, 6], "dilations": [2, 2]}),
    ((2, 2), {"pads": [0, 0, 1, 1], "strides": [1, 3]}),
]


@each_isa
def test_dense_tiles_and_panels(tmp_path, isa, threads):
    g = Graph()
    channels = itertools.cycle([1, 3, 5, 6, 9, 4, 2])
    widths = itertools.cycle([23, 24, 25, 31, 49])
    windows = itertools.cycle([*WINDOWS, WINDOWS[0]])
    for filters, is_nhwc in itertools.product([16, 17, 24, 31, 32, 33, 47, 48, 49, 64, 65, 81, 113], [False, True]):
        shape, (taps, attrs) = (2, next(channels), 5, next(widths)), next(windows)
        convolve(g, nhwc(g, *shape) if is_nhwc else g.input(*shape), shape[1], filters, taps, **attrs)
    convolve(g, nhwc(g, 1, 9, 7, 6), 9, 51, (3, 3), group=3, pads=[1] * 4)
    convolve(g, g.input(1, 4, 7, 6), 4, 40, (3, 2), group=2)
    convolve(g, nhwc(g, 3, 5, 70, 1), 5, 20, (4, 1), pads=[2, 0, 1, 0], strides=[2, 1])
    convolve(g, nhwc(g, 1, 6, 1, 3000), 6, 16, (1, 5), pads=[0, 4, 0, 4], dilations=[1, 2])  # bands within a line
    convolve(g, g.input(1, 3, 60, 90), 3, 16, (7, 7), pads=[3] * 4, strides=[2, 2])
    convolve(g, nhwc(g, 1, 160, 4, 5), 160, 96, (1, 1))  # threads share the columns
    backwards = g.add(
        "Slice", nhwc(g, 2, 12, 6, 9), starts=[2, 5, 8], ends=[9, -7, -10], axes=[1, 2, 3], steps=[1, -1, -1]
    )
    convolve(g, backwards, 7, 16, (2, 2))
    convolve(g, backwards, 7, 16, (2, 2), pads=[1] * 4)
    g.check(tmp_path, isa, threads)
    assert set(kernels_of(g, tmp_path, isa)) == {"conv_direct"}


@each_isa
def test_few_output_channels(tmp_path, isa, threads):
    g = Graph()
    widths = itertools.cycle([15, 16, 17, 48, 95, 97, 129, 2])
    windows = itertools.cycle([*WINDOWS, ((3, 11), {"pads": [1, 5, 1, 5]})])
    for filters, channels, is_nhwc in itertools.product([1, 2, 3, 4, 5, 7, 8, 9], [1, 18], [False, True]):
        shape, (taps, attrs) = (2, channels, 5, next(widths) + 2), next(windows)
        convolve(g, nhwc(g, *shape) if is_nhwc else g.input(*shape), channels, filters, taps, **attrs)
    convolve(g, nhwc(g, 1, 12, 6, 32), 12, 6, (3, 3), group=3, pads=[1] * 4)
    convolve(g, g.input(1, 3, 6, 32), 3, 6, (5, 5), group=3, pads=[2] * 4)
    g.check(tmp_path, isa, threads)


@each_isa
def test_long_filters_with_few_output_channels(tmp_path, isa, threads):
    g = Graph()
    convolve(g, g.input(2, 1, 1, 40000), 1, 1, (1, 65), pads=[0, 32, 0, 32], strides=[1, 2])
    convolve(g, nhwc(g, 1, 1, 300, 1), 1, 2, (40, 1), pads=[7, 0, 0, 0], strides=[3, 1])
    convolve(g, nhwc(g, 1, 40, 30, 47), 40, 3, (7, 5), pads=[3, 2, 3, 2])  # K has three blocks
    image = g.input(1, 4, 9, 64)
    g.add("Tanh", g.add("Add", g.add("Conv", image, g.input(1, 4, 5, 5), pads=[2] * 4), g.input(1, 1, 9, 64)))
    g.check(tmp_path, isa, threads)
    assert kernels_of(g, tmp_path, isa) == ["conv_planar"] * 4


@each_isa
def test_depthwise_filters_of_every_width(tmp_path, isa, threads):
    g = Graph()
    channels = itertools.cycle([3, 8, 9, 16, 20, 35, 32])
    widths = itertools.cycle([1, 7, 8, 9, 15, 16, 17, 26])
    for taps, stride, dilation in itertools.product([1, 2, 3, 4, 5, 6, 7, 11], [1, 2, 3], [1, 2]):
        count, reach = next(channels), (taps - 1) * dilation
        window = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [2, reach // 2, 1, reach - reach // 2]}
        image = nhwc(g, 2, count, 4, next(widths))
        for source in [image, light_layer(g, image, count)] if dilation > 1 else [image]:
            convolve(g, source, count, count, (3, taps), group=count, **window)
    convolve(g, nhwc(g, 1, 16, 90, 1), 16, 16, (31, 1), group=16, pads=[15, 0, 15, 0])
    convolve(g, nhwc(g, 1, 16, 2, 3), 16, 16, (3, 3), group=16, pads=[5, 40, 5, 40])
    convolve(g, g.add("Slice", nhwc(g, 2, 40, 5, 9), starts=[3], ends=[21], axes=[1]), 18, 18, (3, 3), group=18)
    g.check(tmp_path, isa, threads)


@each_isa
def test_max_pools_around_a_tile(tmp_path, isa, threads):
    g = Graph()
    channels = itertools.cycle([1, 3, 8, 16, 21])
    for taps, stride, dilation, outputs in itertools.product([2, 3, 5], [1, 2, 3], [1, 2], [8, 17]):
        count = next(channels)
        image = g.normal((2, 9, outputs * stride + taps * dilation - 2, count)) - 3
        image[1, 2, 3, 0] = np.nan
        window = {"kernel_shape": [taps] * 2, "strides": [stride] * 2, "dilations": [dilation] * 2}
        image = g.add("Transpose", g.given(image), perm=[0, 3, 1, 2])
        for source in image, light_layer(g, image, count):
            g.add("Add", g.add("MaxPool", source, pads=[1, 1, 0, 1], ceil_mode=outputs % 2, **window), g.constant())
    g.check(tmp_path, isa, threads)


def hard_swish(g, x):
    ramp = g.add("Max", g.add("Min", g.add("Add", g.add("Mul", x, "fifth"), "half"), "one"), "zero")
    return g.add("Mul", x, ramp)


def written_out_hard_swish(g, x):
    clipped = g.add("Min", g.add("Max", g.add("Add", x, "three"), "zero"), "six")
    return g.add("Add", g.add("Mul", g.add("Div", g.add("Mul", x, clipped), "six"), "half"), "one")


def epilogues(g, shape):
    """Chains that a kernel applies in registers, in part, or not at all."""
    columns = (shape[1], 1, 1)
    return [
        lambda x: hard_swish(g, x),
        lambda x: written_out_hard_swish(g, x),
        lambda x: g.add("Mul", hard_swish(g, x), "minus"),
        lambda x: g.add("Add", hard_swish(g, x), x),
        lambda x: g.add("Max", g.add("Max", g.add("Mul", x, "fifth"), x), "minus"),
        lambda x: g.add("Max", g.add("Mul", x, g.constant(*columns)), x),
        lambda x: g.add("Add", g.add("Mul", g.add("Relu", x), g.constant(*columns)), g.constant(*columns)),
        lambda x: g.add("Relu", g.add("Add", x, nhwc(g, *shape))),
        lambda x: g.add("Mul", g.add("Relu", x), g.input(shape[0], *columns)),
        lambda x: g.add("Add", g.add("Silu", x), nhwc(g, *shape)),
        lambda x: g.add("Sub", g.add("Silu", x), g.input(*columns)),
        lambda x: g.add("Mul", g.add("Tanh", x), g.input(shape[0], 1, *shape[2:])),
    ]


def with_numbers():
    g = Graph()
    g.constants |= {name: {"dtype": "f32", "shape": [], "values": [value]} for name, value in NUMBERS.items()}
    return g


@each_isa
def test_epilogues_in_registers_and_after(tmp_path, isa, threads):
    g = with_numbers()
    for channels in (7, 16, 35):
        shape = (2, channels, 3, 7)
        image = g.normal(shape) * 3
        image[1, 0, 2, 0] = np.nan
        image = g.given(image)
        for epilogue in epilogues(g, shape):
            epilogue(convolve(g, image, channels, channels, (1, 1)))
            epilogue(convolve(g, image, channels, channels, (3, 3), group=channels, pads=[1] * 4))
    g.check(tmp_path, isa, threads)


def squeeze_and_excite(g, x):
    return g.add("Mul", x, g.add("Sigmoid", g.add("ReduceMean", x, axes=[2, 3], keepdims=1)))


@each_isa
def test_a_convolution_scales_its_own_input(tmp_path, isa, threads):
    g = Graph()
    for channels, (taps, attrs) in zip([4, 16, 21, 40], [WINDOWS[0], *WINDOWS[3:6]], strict=True):
        convolve(g, squeeze_and_excite(g, nhwc(g, 2, channels, 7, 9)), channels, 20, taps, **attrs)
    g.check(tmp_path, isa, threads)
    steps = g.steps(tmp_path)
    assert [
        sum(name.startswith("Mul") for name in step["nodes"]) for step in steps if step["kernel"] == "conv_direct"
    ] == [1] * 4
    shared = squeeze_and_excite(g, nhwc(g, 2, 16, 7, 9))
    g.add("Add", convolve(g, shared, 16, 16, (1, 1)), shared)
    g.kept.append(squeeze_and_excite(g, nhwc(g, 2, 16, 7, 9)))
    convolve(g, g.kept[0], 16, 16, (1, 1))
    g.check(tmp_path, isa, threads)


@pytest.mark.parametrize("isa", ISAS)
def test_bits_of_a_mobile_block_depend_on_neither_threads_nor_batch(tmp_path, isa):
    def result(batch, threads):
        g = with_numbers()
        x = g.given(np.random.default_rng(1).standard_normal((batch, 3, 37, 66)).astype(np.float32))
        x = written_out_hard_swish(g, convolve(g, x, 3, 40, (3, 3), pads=[1] * 4, strides=[2, 2]))
        x = g.add("Silu", convolve(g, x, 40, 40, (5, 5), group=40, pads=[2] * 4))
        x = hard_swish(g, convolve(g, squeeze_and_excite(g, x), 40, 24, (1, 1)))
        name = convolve(g, x, 24, 2, (5, 5))
        return run_model(tmp_path, g.write(tmp_path), g.inputs, *options(isa, threads))[name]

    whole = result(3, 1)
    for batch, threads in [(3, 2), (1, 1), (1, 7)]:
        assert result(batch, threads).tobytes() == whole[:batch].tobytes()


def chained_layers(g, samples, kind):
    """Images large enough that two threads would not keep them in their caches."""
    x = g.input(samples, 3, 150, 141) if kind == "stem" else nhwc(g, samples, 8, 75, 71)
    first = x
    if kind == "stem":
        x = hard_swish(g, convolve(g, x, 3, 60, (3, 3), pads=[1] * 4, strides=[2, 2]))
    else:
        x = g.add("Silu", convolve(g, squeeze_and_excite(g, x) if kind == "scaled" else x, 8, 60, (1, 1)))
    if kind == "pooled":
        return g.add("Neg", g.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1))
    taps, attrs = {
        "stem": ((3, 3), {"pads": [1] * 4}),
        "residual": ((5, 5), {"pads": [2] * 4}),
        "scaled": ((2, 3), {"pads": [4, 1, 3, 1], "dilations": [2, 1]}),
        "strided": ((3, 3), {"pads": [0, 0, 1, 1], "strides": [2, 2]}),
    }[kind]
    x = g.add("Sub", g.add("Relu", convolve(g, x, 60, 60, taps, group=60, **attrs)), g.constant(60, 1, 1))
    x = convolve(g, x, 60, 8 if kind == "residual" else 17, (1, 1))
    return g.add("Add", x, first) if kind == "residual" else x


@each_isa
@pytest.mark.parametrize("kind", ["stem", "residual", "scaled", "strided", "pooled"])
def test_a_chain_of_layers_gives_the_bits_of_separate_steps(tmp_path, isa, threads, kind):
    g = with_numbers()
    name = chained_layers(g, threads, kind)
    chained, separate = (run_model(tmp_path, g.write(tmp_path), g.inputs, *options(isa, n))[name] for n in (threads, 9))
    assert chained.tobytes() == separate.tobytes()
    planned = [miai_json("info", *g.arguments(tmp_path, isa, n))["plan"]["steps"] for n in (threads, 9)]
    assert [sum(step["kernel"] == "conv_chain" for step in steps) for steps in planned] == [1, 0]


def test_threads_share_the_lines_of_a_chain(tmp_path):
    g = with_numbers()
    chained_layers(g, 1, "stem")
    g.check(tmp_path, "avx512", 2)
    assert "conv_chain" in [step["kernel"] for step in g.steps(tmp_path)]
