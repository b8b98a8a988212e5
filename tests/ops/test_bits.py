"""Bit ops and the other integer ops, bit for bit: on all narrow values, and on edge and random wide ones.

Expected values come from Python's integers, through oracle.py. Only the pairs of 8- and 16-bit values, which are too
many for that, come from NumPy in int64, where nothing overflows; a sample of them is held to Python's as well.
Ops of two 16-bit operands see every value only in a full run, and otherwise the edges and every 31st.
"""

import functools
import math
import zlib
from typing import NamedTuple

import numpy as np
import oracle
import pytest
from op_runner import write_safetensors
from support import (
    DTYPE_NAMES,
    DTYPES,
    FULL,
    ISAS,
    loaded_backends,
    miai_json,
    node,
    run_model,
    write_manifest,
)


class Target(NamedTuple):
    backend: str
    settings: tuple = ()
    folded: bool = False


ALWAYS = "lowering=always"

# A further backend is one more line here, and another with ALWAYS.
TARGETS = {
    "reference": Target("reference"),
    "reference-lowered": Target("reference", (ALWAYS,)),
    "folded": Target("reference", folded=True),
    **{f"cpu-{isa}": Target("cpu", (f"cpu.isa={isa}", "threads=3")) for isa in ISAS},
    **{f"cpu-{isa}-lowered": Target("cpu", (f"cpu.isa={isa}", "threads=1", ALWAYS)) for isa in ISAS},
    "opencl": Target("opencl"),
    "opencl-lowered": Target("opencl", (ALWAYS,)),
}
FULL_ONLY = {"reference", "reference-lowered", "cpu-avx2-lowered", "cpu-portable-lowered"}  # "folded" runs reference
FULL_ONLY |= {"opencl", "opencl-lowered"}  # each op and type is a kernel to compile; one test below takes a sample

INTEGERS = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
COUNTS = ["CountOnes", "ReverseBits", "LeadingZeros", "TrailingZeros", "FindFirstSet"]
BITWISE = ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]
SHIFTS = ["ShiftLeft", "ShiftRight"]
ARITHMETIC = [(op, {}) for op in ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"]] + [("Mod", {"fmod": 1})]
BINARY = ARITHMETIC + [(op, {}) for op in [*BITWISE, *SHIFTS, *oracle.COMPARISONS]]
BITWISE_REDUCTIONS = ["ReduceAnd", "ReduceOr", "ReduceXor"]
LENGTHS = [1, 7, 64, 65, 127, 1024 + 67]  # around a vector of bytes, and past a chunk of backend cpu


def marks_of(name):
    return [pytest.mark.full] * (name in FULL_ONLY) + [pytest.mark.pocl] * (TARGETS[name].backend == "opencl")


@pytest.fixture(params=[pytest.param(name, marks=marks_of(name)) for name in TARGETS])
def target(request):
    chosen = TARGETS[request.param]
    if chosen.backend not in loaded_backends():
        pytest.skip(f"backend {chosen.backend} is not available")
    return chosen


def options(target):
    return ["--backend", target.backend, *(word for setting in target.settings for word in ("--set", setting))]


def wrapped(dtype, values):
    return oracle.tensor(dtype, values).values.astype(DTYPES[dtype])


def from_python(op, *arrays, **attrs):
    inputs = []
    for array in arrays:
        dtype = DTYPE_NAMES[array.dtype]
        inputs.append(oracle.tensor(dtype, array.view(np.uint8) != 0 if dtype == "bool" else array))
    result = oracle.evaluate(op, inputs, attrs)
    return result.values.astype(DTYPES[result.dtype])


def from_numpy(op, left, right, fmod=0):
    bits, x, y = 8 * left.itemsize, left.astype(np.int64), right.astype(np.int64)
    if op in oracle.COMPARISONS:
        return oracle.COMPARISONS[op](x, y)
    divisor, count = np.where(y == 0, 1, y), np.minimum(y % 2**bits, bits)
    rules = {
        "Div": lambda: abs(x) // abs(divisor) * np.sign(x) * np.sign(y),
        "Mod": lambda: (np.fmod if fmod else np.mod)(x, divisor),
        "Min": lambda: np.minimum(x, y),
        "Max": lambda: np.maximum(x, y),
        "ShiftLeft": lambda: x << count,
        "ShiftRight": lambda: x >> count,
    }
    result = (rules[op]() if op in rules else oracle.INTEGER_OPS[op](bits, x, y)).astype(left.dtype)
    sample = [each.flat[:: max(result.size // 97, 1) | 1] for each in np.broadcast_arrays(left, right, result)]
    np.testing.assert_array_equal(sample[2], from_python(op, *sample[:2], **({"fmod": 1} if fmod else {})))
    return result


class Model:
    """Nodes with their inputs and expected results. It is built once, and checked on every target."""

    def __init__(self, *seed):
        self.rng = np.random.default_rng(zlib.crc32(repr(seed).encode()))
        self.inputs, self.nodes, self.expected = {}, [], {}

    def name_of(self, array):
        name = next((name for name, known in self.inputs.items() if known is array), f"x{len(self.inputs)}")
        self.inputs[name] = array
        return name

    def add(self, op, *arrays, rule=from_python, **attrs):
        self.add_node(op, [self.name_of(array) for array in arrays], rule(op, *arrays, **attrs), **attrs)

    def add_node(self, op, names, expected, **attrs):
        name = f"{op}_{len(self.nodes)}"
        self.nodes.append(node(op, names, name, **attrs))
        if expected is not None:
            self.expected[name] = expected
        return name

    def random(self, dtype, *shape):
        """Integers with runs of equal bits of any length at both ends; bools with any byte for true."""
        bits = self.rng.integers(0, 2**64, shape, np.uint64)
        if dtype == "bool":
            return np.asarray(bits * (bits >> np.uint64(63))).astype(np.uint8).view(bool)
        width = oracle.width(dtype)
        down, up = (self.rng.integers(-width, width, shape).clip(0).astype(np.uint64) for _ in range(2))
        bits = bits >> np.uint64(64 - width) >> down << up
        return np.where(self.rng.random(shape) < 0.3, ~bits, bits).astype(DTYPES[dtype])

    def check(self, folder, target):
        inputs, rest = ({}, {"weights": "model.safetensors"}) if target.folded else (self.inputs, {})
        if target.folded:
            write_safetensors(folder / "model.safetensors", self.inputs)
        model = write_manifest(folder, inputs, self.nodes, list(self.expected), **rest)
        results = run_model(folder, model, inputs, *options(target))
        for name, want in self.expected.items():
            got = results[name]
            assert (got.dtype, got.shape) == (want.dtype, want.shape), name
            if got.tobytes() != want.tobytes():
                raw = f"u{want.itemsize}"
                np.testing.assert_array_equal(got.view(raw), want.view(raw), self.describe(name))
        for path in folder.rglob("*.npy"):  # hundreds of megabytes in all
            path.unlink()

    def describe(self, name):
        (found,) = (each for each in self.nodes if each["outputs"] == [name])
        return f"{found} on {[self.inputs[each].shape for each in found['inputs'] if each in self.inputs]}"


def every_value(dtype):
    return np.arange(2 ** oracle.width(dtype)).astype(DTYPES[dtype])


def edges(dtype, places=None):
    """Single bits, their neighbours and complements, and stripes."""
    places = places or range(oracle.width(dtype))
    values = [2**place + step for place in places for step in (-1, 0, 1)] + [2**64 // 3, 2**64 // 5, 2**64 // 17]
    return np.unique(wrapped(dtype, values + [~value for value in values]))


def shift_counts(dtype):
    """Each count that keeps a bit, and those that hardware would wrap into one."""
    width = oracle.width(dtype)
    beyond = [31, 32, 33, 64, 128, 256, 257, 2**32, 2**32 + 1, 2 ** (width - 1), -width, -1]
    return np.unique(wrapped(dtype, [*range(width + 2), *beyond]))


def unary_ops(dtype):
    return [*COUNTS, "BitwiseNot", "Neg", "Abs"] + (["Relu"] if dtype[0] == "i" else [])


def values_for(model, dtype):
    if oracle.width(dtype) <= 16:
        return every_value(dtype)
    return np.concatenate([edges(dtype), model.random(dtype, 3001)])


@functools.cache
def unary_model(dtype):
    model = Model("unary", dtype)
    x = values_for(model, dtype)
    for op in unary_ops(dtype):
        model.add(op, x)
    return model


@functools.lru_cache(1)
def binary_model(dtype):
    model, width = Model("binary", dtype), oracle.width(dtype)
    if width == 8:
        x = partners = counts = every_value(dtype)
    elif width == 16:
        x = every_value(dtype) if FULL else np.concatenate([edges(dtype), every_value(dtype)[::31]])
        partners, counts = wrapped(dtype, [0, 1, -1, 7, 255, 0x7FFF, 0x8000, 0xA5C3]), shift_counts(dtype)
    else:
        partners, counts = edges(dtype, [0, 8, width // 2 - 1, width // 2, width - 1]), shift_counts(dtype)
        x = np.concatenate([partners, model.random(dtype, 37)])
    rule = from_numpy if width <= 16 else from_python
    partners, counts, left, right = partners[:, None], counts[:, None], *(model.random(dtype, 1501) for _ in range(2))
    for op, attrs in BINARY:
        model.add(op, x, counts if op in SHIFTS else partners, rule=rule, **attrs)
        model.add(op, left, right, rule=rule, **attrs)
        if width == 16 and op in ["Div", "Mod", *SHIFTS]:
            model.add(op, partners, x, rule=rule, **attrs)
    for count in shift_counts(dtype):  # one count for all elements may have a kernel of its own
        for op in SHIFTS:
            model.add(op, x, np.array(count), rule=rule)
    return model


@functools.cache
def shapes_model(dtype):
    model = Model("shapes", dtype)
    unary = ["BitwiseNot"] if dtype == "bool" else unary_ops(dtype)
    binary = [(op, {}) for op in [*BITWISE, "Equal"]] if dtype == "bool" else BINARY
    for length in LENGTHS:
        x, y = model.random(dtype, length), model.random(dtype, length)
        for op in unary:
            model.add(op, x)
        for op, attrs in binary:
            model.add(op, x, y, **attrs)
        model.add("Where", model.random("bool", length), x, y)
    for shapes in [((), ()), ((), (2100,)), ((700, 3), (3,)), ((2, 1, 1500), (2, 1)), ((5, 1, 7, 1), (9, 1, 11))]:
        x, y = (model.random(dtype, *shape) for shape in shapes)
        model.add("BitwiseXor", x, y)
        model.add("Where", model.random("bool", *shapes[1]), y, x)
    add_views(model, dtype)
    return model


def add_views(model, dtype):
    """Operands that a backend may leave where they lie, with other strides."""
    x, y = model.random(dtype, 9, 20, 13), model.random(dtype, 13, 9, 20)
    turned = model.add_node("Transpose", [model.name_of(x)], None, perm=[2, 0, 1])
    back = model.add_node("Slice", [model.name_of(y)], None, starts=[-1], ends=[-99], axes=[2], steps=[-1])
    want = from_python("BitwiseOr", x.transpose(2, 0, 1), y[..., ::-1])
    joined = model.add_node("BitwiseOr", [turned, back], None)
    model.add_node("BitwiseNot", [joined], from_python("BitwiseNot", want))
    model.add_node("ReduceXor", [joined], from_python("ReduceXor", want, axes=[1]), axes=[1])


def telling(model, op, dtype, shape, axes):
    """Random values would make nearly every AND 0 and every OR all ones."""
    if op not in ("ReduceAnd", "ReduceOr"):
        return model.random(dtype, *shape)
    width, reduced = oracle.width(dtype), math.prod(shape[axis] for axis in axes)
    is_set = model.rng.random(shape) < 0.7 * width / max(reduced, width)
    if dtype == "bool":
        return (model.rng.integers(1, 256, shape, np.uint8) * (is_set == (op == "ReduceOr"))).view(bool)
    bits = is_set.astype(np.uint64) << model.rng.integers(0, width, shape, np.uint64)
    return (bits if op == "ReduceOr" else ~bits).astype(DTYPES[dtype])


@functools.cache
def reduction_model(dtype):
    model = Model("reductions", dtype)
    cases = [((9, length), [1]) for length in (0, 1, 64, 361)]
    cases += [((0, 70), [0]), ((2, 5, 131), [1]), ((3, 4, 5), [0, 2]), ((3, 4100), [0])]
    for op in BITWISE_REDUCTIONS + ([] if dtype == "bool" else ["ReduceSum", "ReduceMin", "ReduceMax"]):
        for index, (shape, axes) in enumerate(cases):
            model.add(op, telling(model, op, dtype, shape, axes), axes=axes, keepdims=index % 2)
    return model


@functools.cache
def long_reduction_model():
    """Long enough for threads to share one total, and for sums of bytes to wrap many times."""
    model = Model("long")
    functions = {op: function for op, (function, _) in oracle.REDUCTIONS.items() if op != "ReduceMean"}
    for dtype, shape, ops in [
        ("u64", (50021,), ["ReduceXor", "ReduceSum"]),
        ("i16", (70001, 3), functions),
        ("bool", (400009,), BITWISE_REDUCTIONS),
    ]:
        for op in ops:
            x = telling(model, op, dtype, shape, [0])
            want = functions[op].reduce(x.view(np.uint8) != 0 if dtype == "bool" else x, 0, x.dtype, keepdims=True)
            model.add_node(op, [model.name_of(x)], want, axes=[0])
    return model


@functools.cache
def cast_model():
    model = Model("casts")
    sizes = [2.0**power * factor for power in range(-1, 66) for factor in (1 - 2**-24, 1, 1 + 2**-23, 1.5)]
    floats = np.array([0, math.inf, math.nan, 1e-40, 3e38, 127.5, 255.5, *sizes], np.float32)
    sources = [np.concatenate([floats, -floats]), model.random("bool", 201)]
    ties = [2**top + 2 ** (top - 24) + step for top in (24, 30, 31, 53, 62, 63) for step in (-1, 0, 1)]
    sources += [np.concatenate([edges(dtype), wrapped(dtype, ties), model.random(dtype, 131)]) for dtype in INTEGERS]
    for x in sources:
        for to in [*INTEGERS, "bool"] + ([] if x.dtype == np.float32 else ["f32"]):
            model.add("Cast", x, to=to)
    return model


@functools.cache
def gather_model():
    model = Model("gather")
    for dtype in INTEGERS:
        indices = np.concatenate([edges(dtype), wrapped(dtype, model.rng.integers(-120, 120, 600))])
        for data, shape, axis in [(dtype, (100,), 0), ("u8", (3, 100, 4), 1), ("u64", (100, 3), 0), (dtype, (0,), 0)]:
            model.add("Gather", model.random(data, *shape), indices, axis=axis)
    table, places = model.random("u64", 1083), model.rng.integers(0, 1083, (101, 361), np.int32)
    model.add_node("Gather", [model.name_of(table), model.name_of(places)], table[places])
    return model


@pytest.mark.parametrize("dtype", INTEGERS)
def test_ops_of_one_operand(tmp_path, target, dtype):
    unary_model(dtype).check(tmp_path, target)


@pytest.mark.parametrize("dtype", INTEGERS, scope="module")  # which runs the targets of one type in a row
def test_ops_of_two_operands(tmp_path, target, dtype):
    binary_model(dtype).check(tmp_path, target)


@pytest.mark.parametrize("dtype", [*INTEGERS, "bool"])
def test_tails_broadcasts_and_views(tmp_path, target, dtype):
    shapes_model(dtype).check(tmp_path, target)


@pytest.mark.parametrize("dtype", [*INTEGERS, "bool"])
def test_reductions(tmp_path, target, dtype):
    reduction_model(dtype).check(tmp_path, target)


@pytest.mark.parametrize("model", [long_reduction_model, cast_model, gather_model])
def test_long_reductions_casts_and_gathers(tmp_path, target, model):
    model().check(tmp_path, target)


@pytest.mark.pocl
@pytest.mark.parametrize("dtype", ["i8", "u64"])
def test_counts_and_shifts_on_opencl(tmp_path, dtype):
    """OpenCL widens narrow operands, and takes shift counts modulo the width."""
    model = Model("opencl", dtype)
    for op in COUNTS:
        model.add(op, values_for(model, dtype))
    for op in SHIFTS:
        model.add(op, edges(dtype), shift_counts(dtype)[:, None])
    if dtype == "u64":
        model.add("ReduceXor", model.random(dtype, 3, 0), axes=[1])
    model.check(tmp_path, TARGETS["opencl"])


def plan_of(folder, op, dtype, target, length=100):
    inputs = {name: np.zeros(length, DTYPES[dtype]) for name in ("ab" if op in BITWISE else "a")}
    return miai_json("info", write_manifest(folder, inputs, [node(op, inputs, "y")], ["y"]), *options(target))["plan"]


@pytest.mark.parametrize(
    ("op", "dtype", "allowed"),
    [
        ("ReduceXor", "u64", "ReduceSum ShiftLeft ShiftRight Add"),
        ("ReduceXor", "i8", "ReduceSum ShiftLeft ShiftRight Sub"),
        ("ReduceAnd", "u16", "ReduceMin ShiftLeft ShiftRight Add"),
        ("ReduceOr", "bool", "ReduceMax Cast"),
        ("CountOnes", "i64", "CountOnes Cast ShiftRight Add"),
        ("LeadingZeros", "i8", "LeadingZeros Cast Sub"),
        ("TrailingZeros", "u32", "FindFirstSet Equal Where Sub"),
        ("BitwiseXor", "bool", "Equal"),
    ],
)
def test_info_shows_a_lowering_only_where_one_is_used(tmp_path, op, dtype, allowed):
    plan = plan_of(tmp_path, op, dtype, TARGETS["reference-lowered"])
    assert plan["lowered"] == [{"node": "y", "op": op}]
    assert set(plan["placement"][0]["ops"]) == set(allowed.split())
    assert plan_of(tmp_path, op, dtype, TARGETS["reference"])["lowered"] == []


def test_a_lowered_reduction_holds_one_copy_of_its_input(tmp_path, target):
    length = 2**20
    assert plan_of(tmp_path, "ReduceXor", "u64", target, length)["memory_bytes"] < 2.5 * 8 * length
