"""Resampling, concatenation and pooling of images on backend `cpu`."""

import itertools

import numpy as np
from cpu_graphs import Graph, each_isa, nhwc


def kernels_of(g, folder):
    return [step["kernel"] for step in g.steps(folder)]


def pooled(g, image):
    """A reader that wants NHWC, so that `image` is no output."""
    return g.add("MaxPool", image, kernel_shape=[1, 1])


def weighted_taps(g, image, axis, choices, taps, length):
    indices = g.given(g.random.integers(-choices - 1, choices + 2, (taps, length)))
    product = g.add("Mul", g.add("Gather", image, indices, axis=axis), g.input(taps, length, *[1] * (3 - axis)))
    return g.add("ReduceSum", product, axes=[axis], keepdims=0)


@each_isa
def test_weighted_taps_along_each_axis(tmp_path, isa, threads):
    g = Graph()
    taps = itertools.cycle([1, 2, 3, 4, 7])
    for channels, axis, is_nhwc in itertools.product([1, 7, 16, 35], [2, 3], [False, True]):
        image = nhwc(g, 2, channels, 9, 9) if is_nhwc else g.input(2, channels, 9, 9)
        resized = weighted_taps(g, image, axis, 9, next(taps), 70)
        pooled(g, g.add("Relu", resized) if channels % 2 else resized)
    weighted_taps(g, nhwc(g, 1, 5, 4, 6), 2, 4, 2, 8)
    g.check(tmp_path, isa, threads)
    kernels = kernels_of(g, tmp_path)
    assert kernels.count("resample") == 17
    assert not {"gather", "reduce", "elementwise"} & set(kernels)


@each_isa
def test_repeated_points_go_straight_into_a_concat(tmp_path, isa, threads):
    g = Graph()
    for channels in (4, 16, 21):
        x = nhwc(g, 2, channels, 5, 6)
        x = g.add("Gather", x, g.given(np.arange(12) // 2), axis=3)
        x = g.add("Gather", x, g.given(np.arange(-7, 7)), axis=2)
        other = g.add("Relu", g.conv(nhwc(g, 2, 3, 14, 12), 3, 16, 1))
        pooled(g, g.add("Concat", other, g.add("Neg", x), axis=1))
    g.check(tmp_path, isa, threads)
    assert kernels_of(g, tmp_path).count("copy") == 3  # of the outputs


@each_isa
def test_depth_to_space_has_an_epilogue(tmp_path, isa, threads):
    g = Graph()
    for channels, (down, across) in zip([4, 16, 21], [(2, 2), (3, 2), (2, 5)], strict=True):
        x = g.add("Reshape", nhwc(g, 2, down * across * channels, 9, 31), shape=[2, down, across, channels, 9, 31])
        x = g.add("Reshape", g.add("Transpose", x, perm=[0, 3, 4, 1, 5, 2]), shape=[2, channels, 9 * down, 31 * across])
        pooled(g, x if channels == 16 else g.add("Relu", g.add("Add", x, g.input(channels, 1, 1))))
    g.check(tmp_path, isa, threads)
    kernels = kernels_of(g, tmp_path)
    assert kernels.count("depth_to_space") == 3
    assert "elementwise" not in kernels


@each_isa
def test_concat_of_results_of_every_kind(tmp_path, isa, threads):
    g = Graph()
    for axis, is_output in itertools.product(range(4), [False, True]):
        x = g.add("Tanh", nhwc(g, 2, 16, 6, 6))
        twice = g.add("Exp", x)
        parts = [g.conv(x, 16, 16, 1), g.conv(x, 16, 16), twice, g.conv(x, 16, 16, group=16), pooled(g, x), twice]
        parts += [g.add("Conv", x, g.input(16, 16, 1, 1)), g.add("Neg", g.input(2, 16, 6, 6))]
        joined = g.add("Concat", *parts, axis=axis)
        if not is_output:
            pooled(g, joined)
    # The second part's operand dies in its step and has the size of the result, but must not lend it its buffer.
    wide = g.add("Tanh", g.input(6, 32))
    halves = [g.add("Exp", g.input(6, 16)), g.add("Neg", g.add("Slice", wide, starts=[0], ends=[16], axes=[1]))]
    g.add("Softmax", g.add("Concat", *halves, axis=1))
    for columns in (2, 3, 4, 8, 16):
        g.add("Concat", g.input(37, columns), g.input(37, 5), axis=1)
    g.check(tmp_path, isa, threads)


@each_isa
def test_global_pools_and_short_sums(tmp_path, isa, threads):
    g = Graph()
    for op in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"):
        for channels, side in [(171, 14), (3, 110), (130, 16)]:
            image = g.normal((1, side, side, channels))
            image[0, -1, -1, 1] = np.nan
            g.add(op, g.given(image), axes=[1, 2])
        for length in (1, 2, 8, 9):
            g.add(op, g.input(3, 259, length), axes=[2])
    g.check(tmp_path, isa, threads)


@each_isa
def test_epilogues_of_short_rows(tmp_path, isa, threads):
    g = Graph()
    for rows, columns in itertools.product([3, 4, 9], [16, 17, 47, 63]):
        x = g.add("Add", g.input(2, rows, columns), g.input(columns))
        x = g.add("Mul", g.add("Sigmoid", g.add("Sub", g.input(rows, 1), x)), x)
        g.kept.append(g.add("Pow", g.add("Abs", x), g.input(2, rows, columns)))
        g.add("Tanh", g.kept[-1])
    g.check(tmp_path, isa, threads)
