"""Seeded inputs for every op: edge values, broadcasts, scalars, empties, and sizes that cross a kernel's tiles."""

import inspect
import math
import zlib
from typing import NamedTuple

import numpy as np
import oracle
from oracle import FLOATS, tensor
from support import DTYPES

INF, NAN = math.inf, math.nan
I64_MAX = 2**63 - 1
ALL_TYPES = [*DTYPES, "bf16"]

UNARY_SHAPES = [(), (1,), (0, 3), (3, 1, 47)]
BROADCASTS = [
    ((), ()),
    ((131,), (131,)),
    ((2, 3), ()),
    ((), (2, 3)),
    ((2, 1, 4), (3, 1)),
    ((2, 3, 4, 5), (3, 1, 1)),
    ((2, 1, 2, 1, 2, 1, 2, 1), (2, 1, 2, 1, 2, 1, 2)),
    ((0, 3), (1, 3)),
]


class Case(NamedTuple):
    inputs: list
    attrs: dict


def case(*inputs, **attrs):
    return Case(list(inputs), attrs)


class Maker:
    """Makes tensors of one type."""

    def __init__(self, dtype, seed):
        self.dtype = dtype
        self.is_float = dtype in FLOATS
        self.rng = np.random.default_rng(zlib.crc32(f"{seed} {dtype}".encode()))

    def of(self, values):
        return tensor(self.dtype, values)

    def random(self, *shape, scale=1.0):
        if self.is_float:
            return self.of(self.rng.standard_normal(shape) * scale)
        return self.of(self.rng.integers(0, 2**64, shape, np.uint64).astype(object))

    def largest(self):
        digits, _, top = FLOATS[self.dtype]
        return math.ldexp(1 - 2.0**-digits, top)

    def edges(self):
        if self.is_float:
            digits, lowest, _ = FLOATS[self.dtype]
            sizes = [0, 2.0 ** (lowest + 1 - digits), 2.0**lowest, 1e-4, 0.5, 1, 1.5, 2, 2.5, 3, 7, 20, 50, 88, 104]
            sizes += [1000, 1e20, self.largest(), INF]
            return self.of([*sizes, *(-float(size) for size in sizes), NAN]).values
        bits = oracle.width(self.dtype)
        lowest, highest = oracle.limits(self.dtype)
        values = [0, 1, 2, 3, 7, -1, -2, -7, bits - 1, bits, bits + 1, lowest, lowest + 1, highest - 1, highest]
        values += [2 ** (bits // 2), 2 ** (bits // 2) + 1, 2 ** (bits - 1), 0x5555555555555555, 0x0123456789ABCDEF]
        return self.of(values).values


def unary(make):
    yield case(make.of(make.edges()))
    yield from (case(make.random(*shape, scale=3)) for shape in UNARY_SHAPES)


def binary(make):
    yield case(make.of(make.edges()[:, None]), make.of(make.edges()))
    yield from (case(make.random(*left), make.random(*right)) for left, right in BROADCASTS)


def shift(make):
    yield from binary(make)
    yield case(make.random(4, 1), make.of(np.arange(oracle.width(make.dtype) + 2)))


def with_attrs(cases, *choices):
    return lambda make: (case(*each.inputs, **each.attrs, **attrs) for attrs in choices for each in cases(make))


def choose(make):
    for condition in (0, 1):
        yield case(tensor("bool", condition), make.random(2, 3), make.random(5))


def where(make):
    flags = Maker("bool", "where")
    yield case(flags.of([[0], [1]]), make.of(make.edges()), make.of(make.edges()[::-1]))
    for condition, yes, no in [((), (), ()), ((2, 1, 1), (3, 1), (4,)), ((131,), (), (131,)), ((0,), (1,), ())]:
        yield case(flags.random(*condition), make.random(*yes), make.random(*no))


def cast(make):
    # Next to each type's limits, and on both sides of the ties at which rounding twice would go wrong.
    values = [2**bits + step for bits in (7, 8, 15, 16, 31, 32, 53, 63, 64) for step in (-1, 0, 1)]
    values += [2**top + 2 ** (top - cut) + step for top in (30, 62) for cut in (8, 24) for step in (-1, 0, 1)]
    values += [2049, 2051, 65519, 65520]
    values += [-value for value in values]
    for to in ALL_TYPES:
        yield case(make.of([*make.edges(), *values, *make.random(70, scale=100).values]), to=to)
    yield case(make.random(), to="i32")
    yield case(make.random(0, 2), to="f32")
    yield case(make.random(), to="f16", approximate=1)  # an output is rounded all the same


def reduction(make):
    for attrs in [{}, {"axes": [1]}, {"axes": [-1, 0], "keepdims": 0}, {"axes": [0, 1, 3]}, {"axes": [2]}]:
        yield case(make.random(2, 3, 1, 19), **attrs)
    yield case(make.random(3, 2, 3, 2), axes=[1, 3], keepdims=0)
    yield case(make.random(5), keepdims=0)
    yield case(make.random())
    yield case(make.random(2, 0, 3), axes=[1])
    yield case(make.random(2, 0, 3), axes=[2], keepdims=0)
    yield case(make.of(np.stack(np.meshgrid(make.edges(), make.edges()))), axes=[0])


def mean(make):
    yield from reduction(make)
    yield case(make.of([make.largest() / 1.5] * 5))


def reshape(make):
    for shape in [[24], [4, -1], [0, -1, 2], [1, 0, 2, 4, 1]]:
        yield case(make.random(2, 3, 4), shape=shape)
    yield case(make.random(1, 1), shape=[])
    yield case(make.random(), shape=[1, 1])
    yield case(make.random(2, 0), shape=[0, 5], allowzero=1)


def transpose(make):
    for perm in [[0, 1, 2, 3], [0, 2, 3, 1], [3, 1, 0, 2], [1, 0, 2, 3]]:
        yield case(make.random(2, 3, 1, 5), perm=perm)
    yield from (case(make.random(*shape)) for shape in [(), (17, 19), (2, 0, 3), (2,) * 8])


def expand(make):
    for given, shape in [((), [2, 3]), ((3, 1), [2, 1, 4]), ((2, 3), [1]), ((2, 1, 3), [2, 2, 3]), ((1, 2), [0, 1])]:
        yield case(make.random(*given), shape=shape)


def take_slice(make):
    x = make.random(4, 5, 6)
    yield case(x, starts=[1], ends=[3])
    yield case(x, starts=[-2, 1], ends=[I64_MAX, -1], axes=[-1, 0])
    yield case(x, starts=[0, 1, 0], ends=[4, 5, 100], axes=[0, 1, 2], steps=[3, 2, 4])
    yield case(x, starts=[-1, 100], ends=[-I64_MAX - 1, 1], axes=[1, 2], steps=[-1, -2])
    yield case(x, starts=[-1, -1, -1], ends=[-9, -9, -9], axes=[0, 1, 2], steps=[-1, -1, -1])
    yield case(x, starts=[1, 3], ends=[4, 0], axes=[0, 1], steps=[I64_MAX, -I64_MAX - 1])
    yield case(x, starts=[3], ends=[1])
    yield case(make.random(0, 3), starts=[1], ends=[3], axes=[1])


def concat(make):
    yield case(make.random(2, 3), axis=0)
    yield case(make.random(2, 3), make.random(1, 3), axis=0)
    yield case(make.random(2, 1, 3), make.random(2, 0, 3), make.random(2, 4, 3), axis=1)
    yield case(*(make.random(2, size) for size in range(1, 10)), axis=-1)
    yield case(make.random(0, 2), make.random(0, 1), axis=1)


def gather(make):
    for dtype in ALL_TYPES if make.dtype == "f32" else ["i32", "i64"]:
        if dtype not in (*FLOATS, "bool"):
            yield case(make.random(2, 7, 3), tensor(dtype, [*Maker(dtype, "gather").edges(), 6, -8]), axis=1)
    yield case(make.random(4, 3), tensor("i64", [[3, 0], [-1, 4]]))
    yield case(make.random(4, 3), tensor("i32", 2), axis=-1)
    yield case(make.random(4), tensor("i32", 1))
    yield case(make.random(0, 3), tensor("i32", [0, -1]))
    yield case(make.random(4, 3), tensor("i32", []))


def cumulative_sum(make):
    for shape, axis in [((1,), 0), ((2, 3, 4), 1), ((3, 33), -1), ((2, 0), 1), ((0, 2), 1)]:
        yield case(make.random(*shape), axis=axis)
    yield case(make.random(1100, 2, scale=0.03))
    yield case(make.of(np.stack(np.meshgrid(make.edges(), make.edges()))))


def arg_sort(make):
    yield case(make.of(make.rng.choice(make.edges(), (2, 131))))
    for shape, axis in [((1,), 0), ((2, 5, 3), 1), ((33, 2), -2), ((2, 0), 1), ((0, 2), 1)]:
        yield case(make.random(*shape), axis=axis)


def scatter_elements(make):
    for shape, count, axis in [((1,), 1, 0), ((2, 5, 3), 4, 1), ((2, 9), 35, -1), ((3, 2), 0, 0), ((0, 2), 2, 0)]:
        sizes = [count if i == axis % len(shape) else size for i, size in enumerate(shape)]
        indices = make.rng.integers(-shape[axis] - 1, shape[axis] + 1, sizes).astype(object)
        yield case(make.random(*shape), tensor("i64", indices), make.random(*sizes), axis=axis)
    edges = make.edges()
    data, updates = np.meshgrid(edges, edges)
    yield case(make.of([data]), tensor("i32", np.zeros((1, *data.shape), object)), make.of([updates]))
    for dtype in ["i8", "u8", "u32", "i64", "u64"] if make.dtype == "f32" else []:
        indices = Maker(dtype, "scatter").edges()
        yield case(make.random(7), tensor(dtype, indices), make.random(len(indices)))


def count_up(make):
    lowest, highest = oracle.limits(make.dtype)
    triples = [(0, 5, 1), (2, 11, 3), (5, 5, 1), (7, 2, 1)]
    triples += [(10, -4, -3)] if lowest < 0 else []
    triples += [(-1, 1.125, 0.25)] if make.is_float else [(highest - 5, highest, 2), (lowest, highest, highest // 2)]
    yield from (case(*map(make.of, triple)) for triple in triples)


def matmul(make):
    shapes = [((5,), (5,)), ((5,), (2, 5, 3)), ((2, 3, 5), (5,)), ((1, 1), (1, 1)), ((65, 21), (21, 67))]
    shapes += [
        ((2, 1, 3, 4), (3, 4, 2)),
        ((3, 4), (2, 2, 4, 5)),
        ((2, 3, 4), (4, 5)),
        ((2, 0), (0, 3)),
        ((0, 2), (2, 3)),
    ]
    yield from (case(make.random(*left), make.random(*right)) for left, right in shapes)
    yield case(make.of([[INF, 1], [NAN, 1], [1, 2]]), make.of([[1, 0, -1], [1, 1, 1]]))


def conv(make):
    for x, weights, attrs in [
        ((2, 3, 9, 9), (67, 3, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((1, 5, 3, 4), (4, 5, 1, 1), {}),
        ((1, 2, 7, 6), (3, 2, 5, 5), {"pads": [2, 2, 2, 2], "kernel_shape": [5, 5]}),
        ((2, 4, 8, 9), (6, 2, 2, 3), {"group": 2, "strides": [2, 3], "pads": [0, 1, 2, 3]}),
        ((1, 3, 8, 7), (3, 1, 3, 2), {"group": 3, "dilations": [2, 3], "strides": [1, 2]}),
        ((1, 1, 1, 1), (2, 1, 2, 2), {"pads": [3, 0, 1, 4]}),
        ((1, 0, 3, 3), (2, 0, 2, 2), {}),
        ((1, 2, 0, 3), (2, 2, 1, 1), {"pads": [1, 0, 1, 0]}),
        ((0, 2, 3, 3), (2, 2, 3, 3), {}),
    ]:
        operands = make.random(*x), make.random(*weights, scale=0.25)
        yield case(*operands, **attrs)
        yield case(*operands, make.random(weights[0]), **attrs)


def matmul_integer(make):
    shapes = [((5,), (5,), (), (1,)), ((5,), (2, 5, 3), (), (2, 1, 3)), ((2, 3, 4, 5), (5,), (2, 1, 4, 1), ())]
    shapes += [((65, 21), (21, 67), (65, 1), (67,)), ((2, 1, 3, 4), (3, 4, 2), (2, 1, 1, 1), (1, 2))]
    shapes += [((2, 0), (0, 3), (), (3,)), ((0, 2), (2, 3), (), ()), ((3, 600), (600, 2), (), ())]
    for other in (Maker("i8", "weights"), Maker("u8", "weights")):
        for a, b, a_zero, b_zero in shapes:
            yield case(make.random(*a), other.random(*b), make.random(*a_zero), other.random(*b_zero))
    lowest, highest = oracle.limits(make.dtype)
    row = make.of(np.full(40000, highest, object))
    yield case(row, row, make.of(lowest), make.of(lowest))  # the sum wraps


def matmul_compressed(make):
    yield case(make.random(5), Maker("f16", 0).random(5, 3))
    yield case(make.random(2, 3, 21), Maker("bf16", 0).random(67, 21), transposed=1)
    yield case(make.random(2, 0), Maker("f16", 0).random(0, 3))
    for dtype in ("i8", "u8"):
        weights = Maker(dtype, 0).random(20, 5)
        yield case(make.random(3, 20), weights, make.random(1, 5, scale=0.01), make.random(1, 1))
        yield case(make.random(65, 20), weights, make.random(3, 5, scale=0.01), make.random(3, 1), block_size=8)
    for bits in (2, 4):
        operands = make.random(2, 40), Maker("u8", bits).random(7, 5 * bits), make.random(7, 3), make.random(7, 3)
        yield case(*operands, transposed=1, bits=bits, block_size=16)
    # No backend rounds the activations of so short a sum.
    yield case(*operands, transposed=1, bits=4, block_size=16, activation_bits=8)


def conv_integer(make):
    for index, (inputs, attrs) in enumerate(conv(make)):
        other, shape = Maker(["i8", "u8"][index // 2 % 2], index), inputs[1].values.shape
        zero = other.random(*shape[: len(inputs) - 2])  # for each filter where Conv has a bias
        yield case(inputs[0], other.random(*shape), make.random(), zero, **attrs)


def pool(make):
    for attrs in [
        {"kernel_shape": [1, 1]},
        {"kernel_shape": [7, 6]},
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 2], "pads": [1, 0, 2, 1]},
        {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1},
        {"kernel_shape": [9, 9], "strides": [8, 8], "ceil_mode": 1},
        {"kernel_shape": [3, 3], "strides": [3, 2], "pads": [1, 1, 0, 1], "ceil_mode": 1},
        {"kernel_shape": [2, 2], "strides": [2, 3], "pads": [1, 0, 1, 1], "ceil_mode": 1},
        {"kernel_shape": [3, 2], "dilations": [2, 3], "strides": [2, 1], "pads": [1, 1, 1, 1]},
        {"kernel_shape": [1, 2], "dilations": [1, 7], "pads": [0, 1, 0, 1]},  # the taps straddle the image
    ]:
        yield case(make.random(2, 2, 7, 6), **attrs)
    yield case(make.random(0, 2, 3, 3), kernel_shape=[2, 2])
    yield case(make.of(make.edges().reshape(1, 1, 1, -1)), kernel_shape=[1, 2], pads=[0, 1, 0, 1])
    if make.is_float:
        yield case(make.of(np.full((1, 1, 3, 3), make.largest() / 1.5)), kernel_shape=[3, 3])


def softmax(make):
    yield from (case(make.random(2, 3, 19, scale=4), **attrs) for attrs in [{}, {"axis": 0}, {"axis": -2}])
    yield from (case(make.random(*shape)) for shape in [(1,), (2, 0), (131,)])
    big = make.largest()
    rows = [[1000, 1001, 999], [-1000, -1001, -999], [big, -big, big], [-INF, 0, 1], [-INF] * 3, [INF, 0, 1]]
    yield case(make.of([*rows, [0, NAN, 1]]))


def batch_normalization(make):
    for shape, attrs in [((2, 3), {}), ((2, 3, 5), {"epsilon": 0.5}), ((2, 3, 4, 5), {}), ((0, 3, 2), {})]:
        variance = make.of(make.rng.uniform(0.1, 2, 3))
        yield case(make.random(*shape), make.random(3), make.random(3), make.random(3), variance, **attrs)
    yield case(make.of([[0.01, INF]]), make.of([1, 2]), make.of([0, 1]), make.of([0, 0]), make.of([0, 1]))


def row_normalization(make):
    for shape, axis in [((5,), 0), ((2, 3, 19), -1), ((2, 3, 4), 1), ((2, 3, 4), 0), ((3, 1), 1), ((0, 3), 1)]:
        yield case(make.random(*shape), make.random(*shape[axis:]), axis=axis)
    yield case(make.random(2, 7, scale=0.01), make.random(7))
    yield case(make.random(2, 7), make.random(7), epsilon=0.5)
    yield case(make.of(make.random(2, 7).values + 3000), make.random(7))
    yield case(make.of([[0, 0, 0], [3, 3, 3], [INF, 1, 2], [1, NAN, 2]]), make.random(3))
    big = make.largest()
    yield case(make.of([[big, -big, 0], [big, big, big], [big / 2**30, big / 2**31, 1]]), make.random(3))


def layer_normalization(make):
    for each in row_normalization(make):
        yield each
        yield case(*each.inputs, make.random(*each.inputs[1].values.shape), **each.attrs)


def rotary_embedding(make):
    for batch, tables, tokens, heads, pairs in [(2, 2, 3, 2, 3), (2, 1, 3, 3, 9), (1, 1, 1, 1, 1), (2, 1, 0, 1, 2)]:
        angles = make.rng.uniform(-4, 4, (tables, tokens, pairs))
        inputs = make.random(batch, tokens, heads * 2 * pairs), make.of(np.cos(angles)), make.of(np.sin(angles))
        yield case(*inputs, **({"num_heads": heads} if heads > 1 else {}))
        yield case(*inputs, num_heads=heads, interleaved=1)


def attention(make):
    def build(batch, queries, keys, heads, key_heads, size, value_size, *mask, **attrs):
        q = make.random(batch, queries, heads * size)
        k, v = (make.random(batch, keys, key_heads * each) for each in (size, value_size))
        return case(q, k, v, *mask, q_num_heads=heads, kv_num_heads=key_heads, **attrs)

    yield build(1, 1, 1, 1, 1, 1, 1)
    yield build(2, 19, 35, 2, 2, 8, 8)
    yield build(2, 3, 5, 6, 2, 4, 3, scale=0.75)
    yield build(1, 3, 0, 2, 1, 4, 3)
    yield build(1, 0, 3, 2, 1, 4, 3)
    for shape in [(2, 4, 3, 5), (2, 1, 1, 5), (1, 4, 3, 1), (1, 1, 1, 1)]:
        yield build(2, 3, 5, 4, 2, 4, 3, make.random(*shape))
    rows = [[0, -INF, -INF], [-INF, -INF, 0], [-INF] * 3, [0, 1000, -1000], [-INF, NAN, -INF]]
    yield build(2, 5, 3, 2, 1, 4, 2, make.of([[rows]]))


def recurrent(gates, states, extra_parts, letters, *flags):
    def build(make, steps, lengths, units, has_extra=False, length_type="i32", **attrs):
        sides = 2 if attrs.get("direction") == "bidirectional" else 1
        x = make.random(steps, len(lengths), sides, gates * units)
        weights = make.random(sides, gates * units, units, scale=0.5 / math.sqrt(units))
        extra = [make.random(sides, extra_parts * units)] if has_extra and extra_parts else []
        state = make.random(states, len(lengths), sides, units)
        return case(x, tensor(length_type, lengths), weights, state, *extra, **attrs)

    def generate(make):
        yield build(make, 0, [0, 3], 2)
        yield build(make, 2, [], 2)
        for flag in [{}, *({name: 1} for name in flags)]:
            yield build(make, 3, [3], 1, **flag)
            yield build(make, 4, [4, 0, 2, -1, 9], 19, True, "i64", direction="bidirectional", **flag)
            yield build(make, 3, [1, 3], 5, True, "u8", direction="reverse", clip=0.5, **flag)
        names = list(oracle.ACTIVATIONS)
        for first in range(len(names)):
            attrs = {}
            for i, letter in enumerate(letters):
                attrs |= {letter: names[(first + i) % len(names)], f"{letter}_alpha": 0.5, f"{letter}_beta": 0.25 + i}
            yield build(make, 2, [2, 2], 3, **attrs)

    return generate


def dft(make):
    for shape in [(1, 1), (2, 1), (0, 4, 2), (3, 12, 1), (2, 2, 15, 2), (2, 67, 1), (134, 1), (521, 2), (2, 600, 1)]:
        yield case(make.random(*shape, scale=1 / math.sqrt(shape[-2])))
        yield case(make.random(*shape, scale=1 / math.sqrt(shape[-2])), make.random(shape[-2]))


def determinant(make):
    for shape in [(1, 1), (2, 0, 0), (0, 2, 2), (2, 3, 2, 2), (4, 5, 5)]:
        yield case(make.random(*shape, scale=0.5))
    yield case(make.of([[[0, 1, 0], [0, 0, 2], [3, 0, 0]], [[1, 2, 3], [0, 0, 1], [0, 0, 5]]]))
    yield case(make.of([[[1, 2], [NAN, 1]], [[1, NAN], [0, 1]]]))


def roi_align(make):
    boxes = [[0, 0, 6, 5], [0.75, 1.25, 2.5, 3], [-3.25, -2, 14, 12], [2, 2, 0, 0], [4.5, 3, -3, -1.5], [9, 9, 2, 2]]
    indices = tensor("i32", [0, 1, -1, 0, 1, 0, 2, -3])
    for ratio, channels in [(0, 3), (1, 1), (2, 259)]:
        images = make.random(2, channels, 5, 6)
        yield case(images, indices, make.of(boxes + boxes[:2]), kernel_shape=[2, 4], sampling_ratio=ratio)
    yield case(make.random(1, 2, 3, 3), tensor("i64", []), make.random(0, 4), kernel_shape=[1, 1])


def operand_count(function):
    if isinstance(function, np.ufunc):
        return function.nin
    return sum(each.default is each.empty for each in inspect.signature(function).parameters.values())


def elementwise_generators():
    """An op's function in the oracle says how many operands it has. An integer op's also takes the type's width."""
    counts = {op: operand_count(function) for op, function in oracle.FLOAT_OPS.items()}
    counts |= {op: operand_count(function) - 1 for op, function in oracle.INTEGER_OPS.items()}
    return {op: {1: unary, 2: binary}[count] for op, count in counts.items() if count <= 2}


# A unary or binary op needs a line here only if it has attributes.
GENERATORS = {
    **elementwise_generators(),
    **dict.fromkeys(oracle.COMPARISONS, binary),
    **dict.fromkeys(oracle.REDUCTIONS, reduction),
    "Gelu": with_attrs(unary, {}, {"approximate": "tanh"}),
    "Mod": with_attrs(binary, {}, {"fmod": 1}),
    "ShiftLeft": shift,
    "ShiftRight": shift,
    "Where": where,
    "Cast": cast,
    "ReduceMean": mean,
    "Identity": unary,
    "Shape": unary,
    "Reshape": reshape,
    "Transpose": transpose,
    "Expand": expand,
    "Slice": take_slice,
    "Concat": concat,
    "Gather": gather,
    "Range": count_up,
    "If": choose,
    "MatMul": matmul,
    "Conv": conv,
    "MatMulInteger": matmul_integer,
    "MatMulCompressed": matmul_compressed,
    "ConvInteger": conv_integer,
    "MaxPool": pool,
    "AveragePool": with_attrs(pool, {}, {"count_include_pad": 1}),
    "Softmax": softmax,
    "BatchNormalization": batch_normalization,
    "LayerNormalization": layer_normalization,
    "RMSNormalization": row_normalization,
    "RotaryEmbedding": rotary_embedding,
    "Attention": attention,
    "LSTM": recurrent(4, 2, 3, "fgh", "input_forget"),
    "GRU": recurrent(3, 1, 1, "fg", "linear_before_reset"),
    "RNN": recurrent(1, 1, 0, "f"),
    "Dft": with_attrs(dft, {}, {"onesided": 1}),
    "Det": determinant,
    "RoiAlign": with_attrs(roi_align, {}, {"pooling": "max"}, {"pooling": "max_pixel"}),
    "CumSum": cumulative_sum,
    "ArgSort": with_attrs(arg_sort, {}, {"descending": 1}),
    "ScatterElements": with_attrs(scatter_elements, {}, *({"reduction": how} for how in ("add", "mul", "min", "max"))),
}


def cases_for(op, dtype):
    return list(GENERATORS[op](Maker(dtype, op)))
