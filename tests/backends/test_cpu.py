"""Backend `cpu` against `reference`, at the edges of its tiles, layouts and fusions. Each test is one model."""

import itertools
import math

import numpy as np
import pytest
from cpu_graphs import Graph, each_isa, options
from functions import EDGES, FUNCTIONS, any_floats, assert_within_ulps
from support import DTYPE_NAMES, FULL, ISAS, miai_json, run_model


def test_each_cap_on_the_level(tmp_path):
    g = Graph()
    g.add("Relu", g.input(3))
    caps = ["auto", "avx512", "neon", "portable"]
    reports = [miai_json("check", *g.arguments(tmp_path, cap)) for cap in caps]
    best, *capped = [report["session"]["backends"][0]["variant"] for report in reports]
    assert capped == (["neon", "neon", "portable"] if "neon" in ISAS else [best, "portable", "portable"])
    assert best == capped[0]


@each_isa
def test_products_around_the_register_tile(tmp_path, isa, threads):
    g = Graph()
    rows = itertools.cycle([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 19, 75, 300])
    depths = itertools.cycle([1, 2, 3, 16, 33])
    for columns in [
        1,
        2,
        3,
        4,
        5,
        7,
        8,
        9,
        15,
        16,
        17,
        31,
        32,
        33,
        47,
        48,
        49,
        64,
        65,
        96,
        97,
        112,
        113,
        128,
        145,
        250,
    ]:
        for right in (g.constant, g.input):
            depth = next(depths)
            g.add("MatMul", g.input(next(rows), depth), right(depth, columns))
    g.add("Relu", g.add("MatMul", g.input(2, 40, 700), g.input(700, 330)))  # several blocks of columns
    g.check(tmp_path, isa, threads)


@each_isa
def test_products_of_batches_vectors_and_views(tmp_path, isa, threads):
    g = Graph()
    lefts = [(5,), (1, 5), (4, 5), (3, 4, 5), (3, 1, 5), (2, 1, 4, 5), (2, 3, 4, 5)]
    for left, right in itertools.product(lefts, [(5,), (5, 1), (5, 18), (1, 5, 6), (3, 5, 6), (2, 1, 5, 6)]):
        for make in (g.constant, g.input):
            g.add("Add", g.add("MatMul", g.input(*left), make(*right)), g.input())
    heads = g.add("Transpose", g.input(2, 11, 3, 8), perm=[0, 2, 1, 3])
    g.add("MatMul", heads, g.add("Transpose", heads, perm=[0, 1, 3, 2]))
    g.add("MatMul", g.add("Slice", g.input(9, 6), starts=[8], ends=[0], axes=[0], steps=[-2]), g.constant(6, 3))
    g.add("MatMul", g.add("Expand", g.input(1, 1), shape=[4, 6]), g.add("Expand", g.input(6, 1), shape=[6, 3]))
    g.add("MatMul", g.input(2, 3, 0), g.input(2, 0, 4))
    g.check(tmp_path, isa, threads)


@each_isa
def test_products_around_blocks_and_chunks(tmp_path, isa, threads):
    g = Graph()
    sizes = [(rows, 20, 48) for rows in (35, 36, 37, 73)] + [(rows, 390, 256) for rows in (143, 144, 145)]
    sizes += [(10, depth, 112) for depth in (511, 512, 513, 1024, 1025, 2048)]  # rows of 1024 are copied
    sizes += [(3, depth, columns) for depth in (7, 520) for columns in (496, 512, 513, 1040)]
    for rows, depth, columns in sizes:
        left, right = g.input(rows, depth), g.input(depth, columns)
        g.add("Relu", g.add("Add", g.add("MatMul", left, right), g.input(columns)))
        g.add("Abs", g.add("MatMul", left, g.add("Transpose", g.input(columns, depth))))
    g.check(tmp_path, isa, threads)


@each_isa
def test_addends_that_a_product_takes_itself(tmp_path, isa, threads):
    g = Graph()
    for points, columns in [(1, 32), (11, 80), (11, 50)]:
        shapes = [(2, points, columns), (columns,), (2, 1, columns), (points, columns), (2, points, 1)]
        for addends in [*itertools.product(shapes, repeat=2), [], shapes[:1], shapes[:3]]:
            x = g.add("MatMul", g.input(2, points, 6), g.input(6, columns))
            for shape in addends:
                x = g.add("Add", x, g.input(*shape))
            if len(g.nodes) % 2:
                g.add("Relu", x)
        for factors in shapes:
            x = g.add("Mul", g.add("MatMul", g.input(2, points, 6), g.input(6, columns)), g.input(*factors))
            g.add("Relu", g.add("Add", x, g.input(columns)))
    g.add("Mul", g.conv(g.input(2, 32, 3, 3), 32, 32, group=32), g.input(32, 1, 1))  # a window's kernel takes none
    holed = g.normal((12, 5))
    holed[3, 1] = np.nan
    backwards = g.add("Slice", g.input(12, 32), starts=[11], ends=[-99], axes=[0], steps=[-1])
    g.add("Relu", g.add("Add", g.add("MatMul", g.given(holed), g.constant(5, 32)), backwards))
    g.check(tmp_path, isa, threads)


def mostly_negative(g, *shape):
    """Relu of an image with dead channels, live ones, and all between."""
    return g.add("Relu", g.given(g.normal(shape) + np.float32(g.random.choice([-9, -2, -1, 3], (shape[1], 1, 1)))))


@each_isa
def test_convolutions_that_leave_out_zeros(tmp_path, isa, threads):
    g = Graph()
    widths = itertools.cycle([1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 160])
    for channels, filters in itertools.product([64, 65, 83, 530], [64, 80, 97]):
        g.add(
            "Add",
            g.conv(mostly_negative(g, 1, channels, 1, next(widths)), channels, filters, 1),
            g.input(filters, 1, 1),
        )
    g.conv(mostly_negative(g, 2, 70, 7, 6), 70, 128, strides=[2, 2])
    g.conv(g.given(np.float32(g.random.random((2, 22, 9, 11)) < 0.08)), 22, 96, 5)  # a board's planes
    g.conv(mostly_negative(g, 2, 140, 3, 3), 140, 128, 1, group=2)
    g.conv(g.add("Relu", g.given(np.full((1, 64, 3, 3), -1, np.float32))), 64, 64, 1)
    holed = np.zeros((1, 64, 2, 6), np.float32)
    holed[0, 17, 1, 2] = np.nan
    g.conv(g.add("Relu", g.given(holed)), 64, 64, 1)
    g.check(tmp_path, isa, threads)
    plan = miai_json("info", *g.arguments(tmp_path, isa))
    kernels = [step["kernel"] for step in plan["plan"]["steps"] if step["kernel"].startswith("conv")]
    leaves_zeros_out = plan["session"]["backends"][0]["variant"].startswith("avx")
    assert {name.endswith("_sparse") for name in kernels} == {leaves_zeros_out}


def test_a_one_hot_product_leaves_out_zeros(tmp_path):
    g = Graph()
    for classes in (70, 2):  # the rows of the second are half ones
        labels = g.given(g.random.integers(0, classes, (2, 11, 1)).astype(np.int32))
        matches = g.add("Equal", labels, g.given(np.arange(70, dtype=np.int32) % classes))
        g.add("MatMul", g.add("Cast", matches, to="f32"), g.constant(70, 65))
    g.check(tmp_path, ISAS[0], 2)
    if "avx2" in ISAS:
        assert sum(step["kernel"].endswith("_sparse") for step in g.steps(tmp_path)) == 2


def test_zero_times_an_infinite_weight_is_not_left_out(tmp_path):
    g = Graph()
    name = g.conv(g.add("Relu", g.given(np.full((1, 64, 3, 3), -1, np.float32))), 64, 64, 1)
    g.constants["const0"]["values"][5 * 64 + 9] = "inf"
    result = run_model(tmp_path, g.write(tmp_path), g.inputs, *options("auto", 1))[name]
    expected = np.zeros((1, 64, 3, 3), np.float32)
    expected[0, 5] = np.nan
    np.testing.assert_array_equal(result, expected)


@each_isa
def test_results_that_overwrite_their_operands(tmp_path, isa, threads):
    g = Graph()
    for size in (1, 3):
        x = g.conv(g.input(2, 32, 7, 7), 32, 32, 1)
        for _ in range(2):
            hidden = g.add("Tanh", g.conv(x, 32, 16, 1))
            x = g.add("Relu", g.add("Add", g.conv(hidden, 16, 32, size), x))  # the last use
            x = g.add("Tanh", g.add("Add", g.conv(x, 32, 32, size), x))  # the step also convolves it
            turned = g.add("Transpose", x, perm=[0, 1, 3, 2])
            x = g.add("Add", g.add("Mul", g.conv(hidden, 16, 32, size), x), turned)  # and reads it in another order
        g.add("Sub", g.conv(g.add("Add", g.conv(hidden, 16, 32, size), x), 32, 32, 1), x)  # a later step reads it
    for weights in g.constants.values():  # at unit gain, since so deep a chain would else magnify mere rounding
        weights["values"] = np.divide(weights["values"], math.sqrt(math.prod(weights["shape"][1:]))).tolist()
    g.check(tmp_path, isa, threads)


@each_isa
def test_transposes_around_the_square(tmp_path, isa, threads):
    g = Graph()
    for rows, columns in itertools.product([2, 3, 4, 5, 8, 15, 16, 17, 257], [3, 4, 9, 16, 33, 1400]):
        bits = g.random.integers(0, 2**32, (2, rows, columns), np.uint32)  # as floats, some are signalling NaNs
        g.add("Transpose", g.given(bits), perm=[0, 2, 1])
    results = run_model(tmp_path, g.write(tmp_path), g.inputs, *options(isa, threads))
    for each in g.nodes:
        np.testing.assert_array_equal(results[each["outputs"][0]], g.inputs[each["inputs"][0]].transpose(0, 2, 1))


@each_isa
def test_gathered_windows_across_chunks(tmp_path, isa, threads):
    g = Graph()
    cases = [(3, 7, 2, 1, 1), (3, 16, 16, 1, 1), (70, 3, 2, 1, 1), (130, 3, 1, 2, 2), (600, 1, 2, 1, 1)]
    for channels, size, stride, dilation, group in cases:
        for width in (size * dilation, 19):
            window = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [size // 2] * 4, "group": group}
            g.add("Conv", g.input(2, channels, 8, width), g.input(32, channels // group, size, size), **window)
    g.check(tmp_path, isa, threads)


@each_isa
def test_depthwise_and_pools_around_their_blocks(tmp_path, isa, threads):
    g = Graph()
    widths = itertools.cycle([1, 5, 6, 7, 10, 13, 40])
    windows = itertools.cycle(itertools.product([3, 5, 7], [1, 2]))
    for channels in (2, 4, 7, 8, 15, 16, 17, 31, 32, 33, 64, 127, 128, 129, 176, 530):
        image = g.normal((2, channels, 4, next(widths)))
        image[1, -1, 2, 0] = np.nan
        image, (size, stride) = g.given(image), next(windows)
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4}
        g.add("Min", g.add("Relu", g.conv(image, channels, channels, size, group=channels, **window)), g.input())
        g.add("Neg", g.add("MaxPool", image, kernel_shape=[size] * 2, **window))
        g.add("AveragePool", image, kernel_shape=[size] * 2, count_include_pad=channels % 2, ceil_mode=1, **window)
    g.conv(g.input(1, 20, 2, 2), 20, 20, 2, group=20, pads=[3] * 4)  # some windows miss the image
    g.check(tmp_path, isa, threads)


@each_isa
def test_bounds_after_products_and_windows(tmp_path, isa, threads):
    g = Graph()
    for name, value in {"low": -0.25, "high": 0.5, "far": 9}.items():
        g.constants[name] = {"dtype": "f32", "shape": [], "values": [value]}
    epilogues = [[("Max", "low"), ("Min", "high")], [("Relu",), ("Min", "high")], [("Min", "high")], [("Max", "low")]]
    epilogues += [[("Max", "far"), ("Min", "low")], [("Min", "low"), ("Max", "high")]]
    for channels, epilogue in itertools.product([16, 20, 64], epilogues):
        image = g.normal((2, channels, 3, 7))
        image[1, 0, 2, 0] = np.nan
        image = g.given(image)
        for x in g.conv(image, channels, channels, 3, group=channels, pads=[1] * 4), g.conv(image, channels, 32, 1):
            for op, *bound in epilogue:
                x = g.add(op, x, *bound)
            g.add("MaxPool", x, kernel_shape=[1, 1])  # so that the result is stored as NHWC
    g.check(tmp_path, isa, threads)


@each_isa
def test_small_powers_fuse(tmp_path, isa, threads):
    g = Graph()
    for power, shape in itertools.product([2, 3], [[], [1, 1, 1]]):
        name = f"power{len(g.constants)}"
        g.constants[name] = {"dtype": "f32", "shape": shape, "values": [power]}
        g.add("Pow", g.add("MatMul", g.input(3, 5), g.constant(5, 21)), name)
        g.add("Pow", g.given(np.array([-np.inf, np.nan, -0.0, 1e30, -2], np.float32)), name)
    g.check(tmp_path, isa, threads)
    assert "scalar_fallback" not in [step["kernel"] for step in g.steps(tmp_path)]


@each_isa
def test_factors_around_mish(tmp_path, isa, threads):
    g = Graph()
    for name, value in {"eight": 8, "third": -0.3}.items():
        g.constants[name] = {"dtype": "f32", "shape": [], "values": [value]}
    factors = [[], ["eight"], ["third", "eight"], [g.input()], [g.constant(21)]]
    for before, after, kept in itertools.product(factors, factors, [None, 0, 1]):
        x = g.input(3, 21)
        for factor in before:
            x = g.add("Mul", x, factor)
        y = g.add("Mish", x)
        g.kept += [] if kept is None else [(x, y)[kept]]
        for factor in after:
            y = g.add("Mul", factor, y)
    g.check(tmp_path, isa, threads)


@each_isa
def test_winograd_tiles_and_their_edges(tmp_path, isa, threads):
    g = Graph()
    channels = itertools.cycle([(8, 8), (9, 17), (16, 49), (23, 15), (33, 64), (12, 100), (48, 9)])
    batches = itertools.cycle([1, 2, 5])
    for size in [(2, 2), (3, 4), (4, 4), (5, 5), (6, 7), (8, 8), (9, 9), (13, 13), (19, 19), (1, 30), (21, 16)]:
        for pads in ([1, 1, 1, 1], [2, 0, 0, 3]):
            inner, outer = next(channels)
            g.conv(g.input(next(batches), inner, *size), inner, outer, pads=pads)
    g.conv(g.input(9, 64, 19, 19), 64, 16)  # several passes
    for size in (7, 13):  # threads share one pass, with fewer and with more tiles than frequencies
        g.conv(g.input(size // 2, 90, size, size + 8), 90, 50 if size > 7 else 75)
    g.check(tmp_path, isa, threads)
    assert {f"conv_winograd_f{n}x{n}" for n in (2, 4, 5)} <= {step["kernel"] for step in g.steps(tmp_path)}


@each_isa
def test_other_convolutions_and_pools(tmp_path, isa, threads):
    g = Graph()
    image = g.input(2, 18, 9, 11)
    for size, stride, dilation, group in itertools.product([1, 2, 3, 5], [1, 2], [1, 2], [1, 3, 18]):
        window = {"strides": [stride, 1], "dilations": [1, dilation], "pads": [size // 2, 0, 1, size - 1]}
        filters = 18 * stride
        g.conv(image, 18, filters, size, group=group, **window)
        g.add("Conv", image, g.input(filters, 18 // group, size, size), g.input(filters), group=group, **window)
        if group == 1 and size > 1:
            g.add("MaxPool", image, kernel_shape=[size, size], ceil_mode=1, **window)
            g.add("AveragePool", image, kernel_shape=[size, size], count_include_pad=stride - 1, **window)
    for group in (1, 2, 18):
        g.conv(image, 18, 18, 1, group=group)
    g.check(tmp_path, isa, threads)


def residual_block(g, batch, channels):
    """A global-pooling block as in KataGo. Returns its trunk, its activated trunk and the inputs per sample."""
    image, mask = g.input(batch, channels, 9, 9), g.input(batch, 1, 9, 9)
    first = g.conv(image, channels, channels)
    pooled = g.add("ReduceMax", g.add("Relu", g.conv(image, channels, 8, 1)), axes=[2, 3], keepdims=0)
    mixed = g.add("Reshape", g.add("MatMul", pooled, g.constant(8, channels)), shape=[batch, channels, 1, 1])
    hidden = g.add("Mul", g.add("Mish", g.add("Add", first, mixed)), mask)
    trunk = g.add("Add", image, g.conv(hidden, channels, channels))
    scaled = g.add("Add", g.add("Mul", trunk, g.constant(1, channels, 1, 1)), g.constant(1, channels, 1, 1))
    return trunk, g.add("Mul", g.add("Silu", scaled), mask)


@each_isa
def test_fused_chains(tmp_path, isa, threads):
    g = Graph()
    for channels in (13, 112):
        trunk, activated = residual_block(g, 3, channels)
        g.kept.append(trunk)
        g.add("Sub", trunk, g.conv(activated, channels, channels, 1))
    x = g.add("MatMul", g.input(2, 5, 7), g.constant(7, 21))
    y = g.add("Mul", x, g.add("Sigmoid", x))
    g.add("ReduceSum", x, axes=[1])  # reads a value from the middle of an open step
    for _ in range(20):  # more stages than one step holds
        y = g.add("Tanh", g.add("Sub", g.input(5, 1), g.add("Mul", y, y)))
    g.check(tmp_path, isa, threads)


def test_a_block_fuses_and_every_node_has_one_step(tmp_path):
    g = Graph()
    residual_block(g, 2, 16)
    steps = g.steps(tmp_path)
    covered = [name for step in steps for name in step["nodes"]]
    assert len(covered) == len(set(covered)) == len(g.nodes)
    assert "elementwise" not in [step["kernel"] for step in steps]


@each_isa
def test_attention_norms_and_rotation(tmp_path, isa, threads):
    g = Graph()
    cases = [(1, 1, 1, 1, 2, 1), (10, 17, 4, 2, 6, 5), (81, 81, 3, 3, 32, 16), (40, 49, 2, 1, 50, 66)]
    for queries, keys, heads, key_heads, size, value_size in cases:
        x = g.add("RMSNormalization", g.input(2, queries, 20), g.constant(20), axis=-1)
        q = g.add("MatMul", g.add("Tanh", x), g.constant(20, heads * size))
        q = g.add("RotaryEmbedding", q, *[g.input(1, queries, heads * size // 2) for _ in "cs"], interleaved=1)
        k = g.input(2, keys, key_heads * size)
        k = g.add("RotaryEmbedding", k, *[g.input(2, keys, size // 2) for _ in "cs"], num_heads=key_heads)
        v = g.input(2, keys, key_heads * value_size)
        shared = {"q_num_heads": heads, "kv_num_heads": key_heads, "scale": 0.05}
        g.add("Attention", q, k, v, **shared)
        for shape in [(2, 1, 1, keys), (1, heads, queries, keys), (2, 1, queries, 1)]:
            mask = np.where(g.normal(shape) > 0.5, -np.inf, g.normal(shape)).astype(np.float32)
            g.add("Attention", q, k, v, g.given(mask), **shared)
    for count in (1, 15, 16, 17, 2500):
        g.add("LayerNormalization", g.given(g.normal((3, count)) + 1000), g.input(count), g.input(count), axis=1)
        g.add("RMSNormalization", g.given(g.normal((3, count)) * 1e25), g.input(count), axis=1)
        g.add("Softmax", g.given(g.normal((3, count)) * 30), axis=1)
    g.check(tmp_path, isa, threads)


@each_isa
def test_attention_across_blocks_of_keys(tmp_path, isa, threads):
    g = Graph()
    heads = {"q_num_heads": 1, "kv_num_heads": 1}
    for queries, keys in [(49, 64), (17, 65), (100, 200)]:
        q, v = g.given(np.abs(g.normal((1, queries, 5)))), g.input(1, keys, 9)
        ramp = np.linspace(-40, 40, keys, dtype=np.float32)[:, None]
        for slope in (1, -1):  # each block raises the top score, or none does
            g.add("Attention", q, g.given(g.normal((1, keys, 5)) + slope * ramp), v, **heads)
        k = g.input(1, keys, 5)
        for shut, rows in itertools.product([-np.inf, np.finfo(np.float32).min], [1, queries]):
            mask = np.zeros((1, 1, rows, keys), np.float32)
            mask[..., : keys - 3] = shut
            g.add("Attention", q, k, v, g.given(mask), **heads)
            mask = mask[..., ::-1].copy()  # the later blocks may be skipped, unless a query has seen no key
            mask[..., rows // 2, :] = shut if rows > 1 else mask[..., 0, :]
            g.add("Attention", q, k, v, g.given(mask), **heads)
            spoilt = g.normal((1, keys, 9))
            spoilt[0, -1, 2] = np.nan  # even a weight of 0 passes this on
            g.add("Attention", q, k, g.given(spoilt), g.given(mask), **heads)
    g.check(tmp_path, isa, threads)


@each_isa
def test_reductions(tmp_path, isa, threads):
    g = Graph()
    holed = g.normal((3, 70, 5))
    holed[1, 33, 2] = np.nan
    for x in (g.input(3, 5000, 2), g.input(2, 3, 300), g.given(holed), g.input(0, 2, 0)):
        for op in ("ReduceSum", "ReduceMean", "ReduceMin", "ReduceMax"):
            for axes in ([0], [1], [2], [0, 2], [0, 1, 2]):
                g.add(op, x, axes=axes, keepdims=len(axes) % 2)
    for dtype in (each for each in DTYPE_NAMES if each.kind in "iub"):
        bits = g.random.integers(0, 2 if dtype.kind == "b" else 256, (2, 3, 270 * dtype.itemsize), np.uint8)
        ops = ["ReduceAnd", "ReduceOr", "ReduceXor"] + ["ReduceSum", "ReduceMin", "ReduceMax"] * (dtype.kind != "b")
        for x in (g.given(bits.view(dtype)), g.given(np.zeros((2, 0, 3), dtype))):
            for op, axes in itertools.product(ops, ([1], [1, 2])):
                g.add(op, x, axes=axes)
    g.check(tmp_path, isa, threads)


def grow(g, name, shape, pool):
    """Adds one random node on a tensor, and returns the result's name and shape."""
    pick, rank = g.random.integers, len(shape)
    axis, kind = int(pick(rank)), pick(11)

    def resized(size):
        return (*shape[:axis], size, *shape[axis + 1 :])

    if kind == 0:
        perm = g.random.permutation(rank).tolist()
        return g.add("Transpose", name, perm=perm), tuple(shape[i] for i in perm)
    if kind == 1:
        factor = math.gcd(shape[axis], 6)
        split = (*shape[:axis], factor, shape[axis] // factor, *shape[axis + 1 :])
        new = split if rank < 4 else (*shape[: max(axis - 1, 0)], math.prod(shape[max(axis - 1, 0) :]))
        return g.add("Reshape", name, shape=list(new)), new
    if kind == 2:
        step = int(g.random.choice([-2, -1, 1, 3]))
        start, end = (shape[axis] // 3, 10**6) if step > 0 else (shape[axis] - 1, -(10**6))
        size = len(range(shape[axis])[start:end:step])
        return g.add("Slice", name, starts=[start], ends=[end], axes=[axis], steps=[step]), resized(size)
    if kind == 3:
        return g.add("Concat", name, g.input(*resized(2)), axis=axis), resized(shape[axis] + 2)
    if kind == 4 and shape[axis] == 1:
        return g.add("Expand", name, shape=list(resized(3))), resized(3)
    if kind == 4:
        return g.add(g.random.choice(["ReduceMean", "ReduceMax"]), name, axes=[axis], keepdims=1), resized(1)
    if kind == 5 and rank == 4:
        return g.add("Tanh", g.conv(name, shape[1], 10, int(g.random.choice([1, 3])))), (shape[0], 10, *shape[2:])
    if kind in (5, 6):
        return g.add("Tanh", g.add("MatMul", name, g.constant(shape[-1], 18))), (*shape[:-1], 18)
    if kind == 7:
        op = g.random.choice(["Softmax", "Relu", "Neg", "Gelu", "Sin"])
        return g.add(op, name, **({"axis": axis} if op == "Softmax" else {})), shape
    peers = [other for other, its_shape in pool if its_shape == shape]
    other = peers[pick(len(peers))] if kind == 8 else g.input(*[size if pick(2) else 1 for size in shape[axis:]])
    return g.add(g.random.choice(["Add", "Sub", "Mul", "Min", "Max"]), *g.random.permutation([name, other])), shape


@pytest.mark.parametrize("seed", range(120 if FULL else 9))
def test_random_graphs(tmp_path, seed):
    g = Graph(seed)
    for _ in range(12):
        shape = tuple(g.random.choice([1, 2, 3, 6, 17], g.random.integers(1, 5)).tolist())
        pool = [(g.input(*shape), shape)]
        for _ in range(12):
            name, shape = pool[-min(len(pool), g.random.geometric(0.7))]
            pool.append(grow(g, name, shape, pool))
        g.kept.append(pool[g.random.integers(1, len(pool))][0])
    g.check(tmp_path, ISAS[seed % len(ISAS)], seed // 3 % 3 + 1)


@pytest.mark.parametrize("isa", ISAS)
def test_functions_element_by_element(tmp_path, isa):
    g = Graph()
    sizes = np.r_[np.geomspace(1e-30, 3e38, 2000), np.linspace(0, 110, 6001), np.inf, np.nan]
    x = np.r_[sizes, -sizes].astype(np.float32)
    given = g.given(x)
    names = {op: g.add(op, given) for op in FUNCTIONS}
    results = run_model(tmp_path, g.write(tmp_path), g.inputs, *options(isa, 2))
    for op, name in names.items():
        with np.errstate(all="ignore"):
            expected = FUNCTIONS[op](np.maximum(x.astype(np.float64), -1e300)).astype(np.float32)
        tail = (x < -2) & (op == "Gelu")  # where rounding x * x already costs x * x / 4 units in the last place
        floor = 1e-44 if op == "Exp" else 2e-33
        np.testing.assert_allclose(results[name][~tail], expected[~tail], rtol=6e-7, atol=floor, err_msg=op)
        np.testing.assert_allclose(results[name][tail], expected[tail], rtol=6e-6, atol=floor, err_msg=op)


@pytest.mark.parametrize("isa", ISAS)
def test_functions_of_any_float(tmp_path, isa):
    g = Graph()
    near_zeros = np.float32(np.pi / 2 * np.r_[1:3000, 2**20 : 2**20 + 3000])
    x = np.r_[np.repeat(EDGES, EDGES.size), near_zeros, np.float32(16367173 * 2.0**72), any_floats(g, 20000)]
    y = np.r_[np.tile(EDGES, EDGES.size), g.random.choice(any_floats(g, 20000), x.size - EDGES.size**2)]
    first, second = g.given(x), g.given(y)
    x, y = x.astype(np.float64), y.astype(np.float64)
    with np.errstate(all="ignore"):
        cases = {
            g.add("Floor", first): (np.floor(x), 0),
            g.add("Round", first): (np.rint(x), 0),
            g.add("Log", first): (np.log(x), 2),
            g.add("Sin", first): (np.sin(x), 2),
            g.add("Cos", first): (np.cos(x), 2),
            g.add("Pow", first, second): (np.power(x, y), 0.51),
            g.add("Pow", first, g.add("Neg", second)): (np.power(x, -y), 0.51),
            g.add("Mod", first, second, fmod=1): (np.fmod(x, y), 0),
            g.add("Mod", first, g.add("Neg", second), fmod=1): (np.fmod(x, -y), 0),
            g.add("Mod", first, second): (np.mod(x, y), 0),
            g.add("Mod", first, g.add("Neg", second)): (np.mod(x, -y), 0),
        }
    results = run_model(tmp_path, g.write(tmp_path), g.inputs, *options(isa, 2))
    for name, (exact, ulps) in cases.items():
        assert_within_ulps(results[name], exact, ulps, name)
    assert {step["kernel"] for step in g.steps(tmp_path)} == {"elementwise"}


@pytest.mark.parametrize("isa", ISAS)
def test_casts_to_and_from_16_bit_floats(tmp_path, isa):
    g = Graph()
    ties = [(odd << shift) + nudge for odd in (257, 259) for shift in range(55) for nudge in (-1, 0, 1)]
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    every_half = g.given(np.r_[halves[~np.isnan(halves)], np.float16([np.nan])])
    floats = g.given(np.r_[EDGES, any_floats(g, 20000)])
    integers = [dtype for dtype in DTYPE_NAMES if dtype.kind in "iub"]
    sources = [g.given(np.r_[ties, np.negative(ties)].astype(dtype)) for dtype in integers]
    for source, to in itertools.product([*sources, floats], ["f16", "bf16"]):
        g.add("Cast", g.add("Cast", source, to=to), to="f32")
    for source in (every_half, g.add("Cast", every_half, to="bf16")):
        for to in ["f32", "f16", *(DTYPE_NAMES[dtype] for dtype in integers)]:
            g.add("Cast", source, to=to)
    assert miai_json("check", *g.arguments(tmp_path, isa), "--exact")["passed"]
    assert "scalar_fallback" not in [step["kernel"] for step in g.steps(tmp_path)]


@pytest.mark.parametrize("isa", ISAS)
def test_bits_depend_on_neither_threads_nor_batch_while_the_tile_stays(tmp_path, isa):
    def result(batch, threads):
        g = Graph()
        g.normal = lambda shape: np.random.default_rng(1).standard_normal(shape).astype(np.float32)
        _, activated = residual_block(g, batch, 56)
        deep = g.add("Relu", g.conv(activated, 56, 64, 3, dilations=[2, 2], pads=[2] * 4))
        deep = g.conv(deep, 64, 64, 3, strides=[2, 2])
        activated = g.add(
            "Mul", g.conv(activated, 56, 56, group=56), g.add("ReduceMax", deep, axes=[1, 2, 3], keepdims=1)
        )
        tokens = g.add("Transpose", g.add("Reshape", activated, shape=[batch, 56, 81]), perm=[0, 2, 1])
        tokens = g.add("RMSNormalization", tokens, g.constant(56), axis=-1)
        name = g.add("Attention", tokens, tokens, tokens, q_num_heads=2, kv_num_heads=2)
        return run_model(tmp_path, g.write(tmp_path), g.inputs, *options(isa, threads))[name]

    whole = result(12, 1)
    for batch, threads in [(12, 2), (12, 3), (5, 2), (2, 1), (2, 3)]:
        assert result(batch, threads).tobytes() == whole[:batch].tobytes()
    alone = result(1, 1)  # takes a smaller tile
    assert result(1, 3).tobytes() == alone.tobytes()
    np.testing.assert_allclose(alone, whole[:1], rtol=0, atol=1e-4 * np.abs(whole).max())


@pytest.mark.parametrize(("side", "alone", "batched"), [(8, 2, 4), (9, 2, 5), (13, 5, 5), (19, 5, 5)])
def test_the_winograd_tile_follows_the_batch(tmp_path, side, alone, batched):
    """A layer has at most two tiles, each with its own packed weights, and two large ones never."""
    g = Graph()
    weights = g.constant(192, 192, 3, 3)
    for batch in (1, 3, 4, 16, 64):
        g.add("Conv", g.input(batch, 192, side, side), weights, pads=[1] * 4)
    steps = miai_json("info", g.write(tmp_path), "--backend", "cpu")["plan"]["steps"]
    tiles = [step["kernel"].removesuffix("_paired") for step in steps if step["kernel"].startswith("conv")]
    assert tiles == [f"conv_winograd_f{tile}x{tile}" for tile in [alone, *[batched] * 4]]
