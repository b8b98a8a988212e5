"""Elementwise ops and casts in reproducible mode: the same bytes everywhere, and the bytes that the manual defines."""

import itertools

import bitwise
import formulas
import numpy as np
import pytest
from cpu_graphs import Graph
from functions import EDGES, FUNCTIONS, any_floats, assert_within_ulps
from support import DTYPE_NAMES, FULL

F = np.float32
COUNT = 300000 if FULL else 6000
# An elementwise kernel has no other variant for a real GPU.
each_backend = pytest.mark.parametrize("ways", [bitwise.ON_HOST, bitwise.ON_OPENCL, bitwise.ON_METAL, bitwise.ON_CUDA])


@pytest.fixture(autouse=True)
def overflow_is_expected():
    with np.errstate(all="ignore"):
        yield


def same_everywhere(g, folder, ways):
    return bitwise.assert_same_bytes(folder, g.write(folder), g.inputs, ways)


def canonical(x):
    return np.where(np.isnan(x), x.dtype.type(np.nan), x + 0) if x.dtype.kind == "f" else x


def assert_bytes(results, expected):
    found = bitwise.differences(
        {name: results[name] for name in expected}, {k: canonical(v) for k, v in expected.items()}
    )
    assert not found, "\n".join(found)


def number(g, value):
    name = f"number{len(g.constants)}"
    g.constants[name] = {"dtype": "f32", "shape": [], "values": [float(F(value))]}
    return name


def arguments(g):
    """Any floats, the neighbours of each bound in the functions, and angles that nearly cancel."""
    bounds = F(
        [1, 10, 12.25, 20, 80, 87.33655, 88.72284, 89, 103.97208, 105, 400, *(2.0 ** np.r_[-126, 25, 57, 89, 121])]
    )
    near_bounds = (bounds.view(np.int32)[:, None] + np.arange(-2, 3, dtype=np.int32)).view(F).ravel()
    turns = np.pi / 2 * np.r_[1:600, 2**20 : 2**20 + 300]
    sizes = F(np.r_[near_bounds, turns, 16367173 * 2.0**72, np.linspace(0, 110, COUNT // 2)])
    payloads = np.uint32([0x7F800001, 0xFFC12345, 0x7FFFFFFF]).view(F)
    return np.concatenate([EDGES, payloads, sizes, -sizes, any_floats(g, COUNT)])


def pairs(g):
    """Every pair of edge values, any floats, and powers over the whole range of the result."""
    bases = np.r_[np.abs(any_floats(g, COUNT // 3)), F(g.random.uniform(0.6, 1.6, COUNT))]
    exponents = F(g.random.uniform(-155, 135, bases.size) / np.log2(bases))
    x = any_floats(g, COUNT)
    y = g.random.choice(any_floats(g, COUNT), x.size)
    return np.r_[np.repeat(EDGES, EDGES.size), x, bases], np.r_[np.tile(EDGES, EDGES.size), y, exponents]


@each_backend
def test_short_functions_follow_their_formulas(tmp_path, ways):
    g = Graph()
    x = arguments(g)
    given = g.given(x)
    names = {op: g.add(op, given) for op in FUNCTIONS if op != "Relu"}
    expected = {name: getattr(formulas, op.lower())(x) for op, name in names.items()}
    by_tanh = g.add("Gelu", given, approximate="tanh")
    results = same_everywhere(g, tmp_path, ways)
    assert_bytes(results, expected | {by_tanh: formulas.gelu_by_tanh(x)})
    wide = np.maximum(x.astype(np.float64), -1e300)
    for op, name in names.items():
        exact = FUNCTIONS[op](wide).astype(F)
        tail = (x < -2) & (op == "Gelu")
        floor = 1e-44 if op == "Exp" else 2e-33
        np.testing.assert_allclose(results[name][~tail], exact[~tail], rtol=6e-7, atol=floor, err_msg=op)
        np.testing.assert_allclose(results[name][tail], exact[tail], rtol=6e-6, atol=floor, err_msg=op)
    exact = wide * FUNCTIONS["Sigmoid"](np.sqrt(8 / np.pi) * (wide + 0.044715 * wide**3))
    np.testing.assert_allclose(results[by_tanh], exact, rtol=1e-6, atol=4e-6)


@each_backend
def test_long_functions(tmp_path, ways):
    g = Graph()
    angles, (x, y) = arguments(g), pairs(g)
    given = g.given(angles)
    exact = {g.add(op, given): f(np.float64(angles)) for op, f in [("Log", np.log), ("Sin", np.sin), ("Cos", np.cos)]}
    power = g.add("Pow", g.given(x), g.given(y))
    results = same_everywhere(g, tmp_path, ways)
    for name, values in exact.items():
        assert_within_ulps(results[name], values + 0, 2, name)
    powers = np.where(y == 3, x * x * x, np.power(np.float64(x) + 0, np.float64(y)))
    assert_within_ulps(results[power], np.where(F(powers) == 0, 0, powers), 0.51, "Pow")


@each_backend
def test_powers_that_are_exact_or_products(tmp_path, ways):
    g = Graph()
    x = arguments(g)
    given = g.given(x)
    expected = {}
    for exponent, product in [(1, x), (2, x * x), (3, x * x * x)]:
        expected[g.add("Pow", given, number(g, exponent))] = product
        expected[g.add("Pow", given, g.given(np.full_like(x, exponent)))] = product
    exact = [(base, n, float(base) ** n) for base in range(-40, 41) for n in range(25) if abs(base) ** n <= 2**24]
    exact += [(2, n, 2.0**n) for n in range(-149, 128)] + [(n * n, 0.5, n) for n in range(4096)]
    bases, exponents, powers = F(exact).T.copy()
    expected[g.add("Pow", g.given(bases), g.given(exponents))] = powers
    assert_bytes(same_everywhere(g, tmp_path, ways), expected)


@each_backend
def test_correctly_rounded_ops(tmp_path, ways):
    g = Graph()
    x, y = pairs(g)
    first, second = g.given(x), g.given(y)
    unary = {"Abs": np.abs, "Neg": np.negative, "Floor": np.floor, "Round": np.rint, "Sqrt": np.sqrt}
    binary = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Min": np.minimum, "Max": np.maximum}
    binary |= {"Div": lambda a, b: a / (b + 0), "Mod": np.mod, "Equal": np.equal, "Less": np.less}
    binary |= {"LessOrEqual": np.less_equal, "Greater": np.greater, "GreaterOrEqual": np.greater_equal}
    expected = {g.add(op, first): f(x) for op, f in (unary | {"Relu": FUNCTIONS["Relu"]}).items()}
    expected |= {g.add(op, first, second): f(x, y) for op, f in binary.items()}
    expected[g.add("Mod", first, second, fmod=1)] = np.fmod(x, y)
    expected[g.add("Where", g.given(x < 1), first, second)] = np.where(x < 1, x, y)
    assert_bytes(same_everywhere(g, tmp_path, ways), expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@each_backend
def test_a_zero_has_no_sign_in_div_and_pow(tmp_path, ways, dtype):
    g = Graph()
    zeros, ones = g.given(dtype([0, -0.0] * 9)), g.given(np.ones(18, dtype))
    g.constants["zero"] = {"dtype": DTYPE_NAMES[np.dtype(dtype)], "shape": [], "values": [-0.0]}
    minus_one = g.add("Neg", ones)
    for zero in zeros, g.add("Neg", zeros), "zero":  # the running value of a fused step is either operand
        g.add("Div", ones, zero)
        g.add("Pow", zero, minus_one)
    results = same_everywhere(g, tmp_path, [bitwise.followed_by_cpu(way) for way in ways])
    assert len(results) == 6 and all((each == np.inf).all() for each in results.values())


@each_backend
def test_16_bit_floats_go_through_float32(tmp_path, ways):
    g = Graph()
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    given = g.given(x)
    expected = {g.add(op, given): np.float16(getattr(formulas, op.lower())(F(x))) for op in ("Exp", "Gelu")}
    g.add("Cast", g.add("Sin", g.add("Cast", given, to="bf16")), to="f32")
    assert_bytes(same_everywhere(g, tmp_path, ways), expected)


def saturated(x, dtype):
    limits = np.iinfo(dtype)
    return np.array([0 if each != each else int(min(max(each, limits.min), limits.max)) for each in x.tolist()], dtype)


@each_backend
def test_casts(tmp_path, ways):
    g = Graph()
    limits = F(2.0 ** np.r_[7, 8, 15, 16, 31, 32, 63, 64])
    x = np.concatenate([EDGES, limits, -limits, np.nextafter(limits, F(0)), any_floats(g, 2000)])
    given = g.given(x)
    expected = {g.add("Cast", given, to="f16"): np.float16(x), g.add("Cast", given, to="bool"): x != 0}
    g.add("Cast", g.add("Cast", given, to="bf16"), to="f32")
    ties = [(odd << shift) + nudge for odd in (2**24 + 1, 2**24 + 3) for shift in range(39) for nudge in (-1, 0, 1)]
    is_thorough = FULL or bitwise.LOWERED in ways
    for dtype in [each for each in DTYPE_NAMES if each.kind in "iu"] if is_thorough else map(np.dtype, ["i4", "u8"]):
        expected[g.add("Cast", given, to=DTYPE_NAMES[dtype])] = saturated(x, dtype)
        integers = np.r_[ties, np.negative(ties)].astype(dtype)
        expected[g.add("Cast", g.given(integers), to="f32")] = integers.astype(F)
    assert_bytes(same_everywhere(g, tmp_path, ways), expected)


class Traced:
    """A node, and its values as NumPy computes them in float32, one op at a time."""

    OPS = {"Add": np.add, "Mul": np.multiply, "Div": np.divide, "Min": np.minimum, "Max": np.maximum}  # noqa: RUF012

    def __init__(self, g, name, values):
        self.g, self.name, self.values = g, name, values

    def then(self, op, other=None):
        if other is None:
            return Traced(self.g, self.g.add(op, self.name), getattr(formulas, op.lower())(self.values))
        if isinstance(other, np.ndarray):
            other = Traced(self.g, self.g.given(other), other)
        elif not isinstance(other, Traced):
            other = Traced(self.g, number(self.g, other), F(other))
        return Traced(self.g, self.g.add(op, self.name, other.name), self.OPS[op](self.values, other.values))

    def affine(self, scale, shift):
        return self.then("Mul", scale).then("Add", shift)

    def clip(self, low, high):
        return self.then("Max", low).then("Min", high)


def chains(g, shape):
    """What `cpu` merges in ordinary mode. None starts with a constant factor, which would fold into the weights."""
    columns = (shape[1], *[1] * (len(shape) - 2))
    return [
        lambda x: x.then("Mul", x.affine(1 / 6, 0.5).clip(0, 1)).affine(0.7, 0.3),
        lambda x: x.then("Mul", x.then("Add", 3).clip(0, 6)).then("Div", 6).affine(1.1, -0.3),
        lambda x: x.then("Mul", x.affine(0.2, 0.5).clip(0, 1)).then("Mul", 0.3).then("Div", 7),
        lambda x: x.then("Max", x.then("Mul", 0.1)).affine(0.3, 0.7).then("Mul", 1.7).then("Mish").then("Mul", 0.3),
        lambda x: x.affine(g.normal(columns), g.normal(columns)).clip(-1.5, 2.5),
        lambda x: x.affine(g.normal(shape), g.normal(shape)).then("Silu").then("Div", g.normal(columns)),
    ]


def sixteenths(g, *shape):
    """Sums of their products are exact in any order."""
    return F(g.random.integers(-16, 17, shape) / 16)


def stored(g, values):
    name = f"weights{len(g.constants)}"
    g.constants[name] = {"dtype": "f32", "shape": list(values.shape), "values": values.ravel().tolist()}
    return name


def alone(g, channels):
    x = g.normal((5, channels)) * 3
    x.flat[: EDGES.size] = EDGES
    return Traced(g, g.given(x), x)


def matmul(g, channels):
    x, weights = sixteenths(g, 13, 24), sixteenths(g, 24, channels)
    x[3, 0] = np.nan
    return Traced(g, g.add("MatMul", g.given(x), stored(g, weights)), x @ weights)


def conv(g, channels, is_depthwise=False):
    x = sixteenths(g, 2, channels if is_depthwise else 3, 7, 13)
    x[1, 0, 3, 3] = np.nan
    weights = sixteenths(g, channels, 1 if is_depthwise else 3, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    sums = np.einsum("nfyxij,fcij->nfyx" if is_depthwise else "ncyxij,fcij->nfyx", windows, weights)
    name = g.add("Conv", g.given(x), stored(g, weights), group=channels if is_depthwise else 1)
    return Traced(g, name, sums)


def depthwise(g, channels):
    return conv(g, channels, is_depthwise=True)


@each_backend
def test_each_fused_op_rounds_on_its_own(tmp_path, ways):
    g = Graph()
    expected = {}
    is_thorough = bitwise.LOWERED in ways
    for start, channels in (
        itertools.product([alone, matmul, conv, depthwise], [7, 48]) if is_thorough else [(matmul, 7)]
    ):
        for position in range(len(chains(g, (1, 1)))):
            x = start(g, channels)
            result = chains(g, x.values.shape)[position](x)
            expected[result.name] = result.values
    assert_bytes(same_everywhere(g, tmp_path, ways), expected)


@pytest.mark.parametrize("scale", [1, 2.0**-126, 2.0**127])
def test_an_fma_rounds_once_at_every_isa(tmp_path, scale):
    """Each product is just short of half an ulp of the addend, so that a sum in float64 lands on a tie."""
    g = Graph()
    steps = np.arange(1, 41) * 2.0**-23
    addends = F(np.r_[1 + steps[:19], 1 - 2 * steps[:20] + steps[0], 2 - steps[0]] * scale)
    root = 2.0 ** (np.log2(scale) // 2)
    left = np.stack([addends, F((1 + steps) * scale / root * 2.0**-12)], axis=1)
    right = np.stack([np.ones(80, F), F(np.r_[1 - steps, steps - 1] * root * 2.0**-12)])
    name = g.add("MatMul", g.given(left), stored(g, right))
    expected = formulas.fma(left[:, 1:], right[1], left[:, :1])
    assert (F(np.float64(left) @ np.float64(right)) != expected).any()
    for way in bitwise.CPUS[::2]:
        assert_bytes(bitwise.run(tmp_path, g.write(tmp_path), g.inputs, way), {name: expected})
