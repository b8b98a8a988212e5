"""ONNX's indexing ops against ONNX Runtime, or against NumPy where that lacks a case."""

import math

import numpy as np
import pytest
from onnx_models import agree, agree_on_op, helper, make_model, one_op, onnx, refusal, save
from support import miai, miai_json

INF, NAN = math.inf, math.nan
I64 = np.iinfo(np.int64)

# ONNX's node tests have fixed shapes, so the quick suite needs only the symbolic ones.
both_shapes = pytest.mark.parametrize(
    "symbolic", [pytest.param(False, marks=pytest.mark.full), True], ids=["fixed", "symbolic"]
)


def values(*shape, dtype=np.float32):
    drawn = np.random.default_rng([1, *shape]).standard_normal(shape)
    return drawn > 0 if dtype is bool else (drawn * (1 if np.dtype(dtype).kind == "f" else 50)).astype(dtype)


def indices(size, *shape, dtype=np.int64):
    """`size` may have one entry for each place on the last axis."""
    return np.random.default_rng([2, *shape]).integers(-np.asarray(size), size, shape).astype(dtype)


def i64(value):
    return np.array(value, np.int64)


def gives(folder, op, arrays, *expected, **rest):
    model, inputs = one_op(op, arrays, outputs=len(expected), **rest)
    agree(folder, model, inputs, expected={f"y{i}": each for i, each in enumerate(expected)})


def failure(folder, op, arrays, **rest):
    """The message of a run that fails, on a model that loads."""
    model, inputs = one_op(op, arrays, **rest)
    options = []
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
        options += ["--input", f"{name}={folder / name}.npy"]
    return miai("run", save(folder, model), "--backend", "cpu", *options, status=2).stderr


# ---- Gathers ----


@both_shapes
@pytest.mark.parametrize("constant", [(), (1,)], ids=["given", "constant"])
def test_gather(tmp_path, symbolic, constant):
    for picks, axis, opset in [(indices(4, 2, 3), 0, 13), (i64(-5), -1, 11), (i64([0, 2]).astype(np.int32), 1, 7)]:
        rest = {"axis": axis, "opset": opset, "constant": constant, "symbolic": symbolic}
        agree_on_op(tmp_path, "Gather", [values(4, 3, 5), picks], **rest)
    agree_on_op(tmp_path, "Gather", [values(4, 3), i64([])], constant=constant, symbolic=symbolic)


def test_constant_indices_leave_a_bare_gather(tmp_path):
    model, _ = one_op("Gather", [values(4, 3), indices(3, 7)], constant=(1,), symbolic=True, axis=1)
    plan = miai_json("info", save(tmp_path, model), "--backend", "cpu", "--dim", "x00=4", "--dim", "x01=3")["plan"]
    assert [placed["ops"] for placed in plan["placement"]] == [{"Gather": 1}]


@both_shapes
def test_gather_elements(tmp_path, symbolic):
    for shape, axis in [((7, 3, 5), 0), ((2, 6, 4), 1), ((4, 1, 9), -1), ((4, 0, 5), 1)]:
        picks = indices((4, 3, 5)[axis], *shape, dtype=np.int32 if axis else np.int64)
        agree_on_op(tmp_path, "GatherElements", [values(4, 3, 5), picks], axis=axis, symbolic=symbolic)
    agree_on_op(tmp_path, "GatherElements", [values(5, dtype=bool), indices(5, 8)], opset=11, symbolic=symbolic)


@pytest.mark.parametrize("symbolic", [False, {"x0": "abcd"}], ids=["fixed", "symbolic"])
def test_gather_nd(tmp_path, symbolic):
    data = values(2, 3, 4, 5, dtype=np.int64)
    for batch_dims, lead, length in [(0, (), 4), (0, (3, 2), 1), (1, (2, 6), 2), (2, (2, 3), 1), (2, (2, 3, 2, 2), 2)]:
        picks = indices(data.shape[batch_dims : batch_dims + length], *lead, length)
        agree_on_op(tmp_path, "GatherND", [data, picks], batch_dims=batch_dims, symbolic=symbolic)
    agree_on_op(tmp_path, "GatherND", [data, indices((2, 3), 5, 2)], opset=11, symbolic=symbolic)


@both_shapes
@pytest.mark.parametrize("constant", [(), (1,)], ids=["given", "constant"])
def test_top_k(tmp_path, symbolic, constant):
    ties = np.round(values(3, 37, 2) * 2)
    for x, k, attrs in [
        (ties, 5, {"axis": 1}),
        (ties, 37, {"axis": -2, "largest": 0, "opset": 11}),
        (ties, 0, {}),
        (ties, 2, {"opset": 10}),
        (i64([I64.max - 1, I64.min, I64.max, 0, I64.max]), 4, {}),
    ]:
        agree_on_op(tmp_path, "TopK", [x, i64([k])], outputs=2, constant=constant, symbolic=symbolic, **attrs)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_of_long_lines(tmp_path, dtype, largest):
    """cpu sorts only as far as k. The lines are random, full of ties, rising, falling, and mostly NaN."""
    noise, ramp = values(3000) * 300, np.arange(-1500, 1500)
    gaps = np.where(ramp % 50 == 7, noise, 0 if dtype == np.int64 else NAN)
    x = np.stack([noise, np.round(noise / 200), ramp, -ramp, gaps], 1).astype(dtype)
    keys = np.where(np.isnan(x), INF, x.astype(np.float64))
    order = np.argsort(-keys if largest else keys, axis=0, kind="stable")
    for k in 1, 70, 1400, 3000:
        expected = np.take_along_axis(x, order[:k], 0), order[:k]
        gives(tmp_path, "TopK", [x, i64([k])], *expected, axis=0, largest=largest)


def test_top_k_as_an_attribute_and_with_nan(tmp_path):
    agree_on_op(tmp_path, "TopK", [values(3, 9)], outputs=2, opset=7, k=4)
    x = np.array([1, NAN, -0.0, INF, 0, NAN], np.float16)
    gives(tmp_path, "TopK", [x, i64([6])], x[[1, 5, 3, 0, 2, 4]], i64([1, 5, 3, 0, 2, 4]))
    gives(tmp_path, "TopK", [x, i64([5])], x[[2, 4, 0, 3, 1]], i64([2, 4, 0, 3, 1]), largest=0, sorted=0)


@both_shapes
def test_reverse_sequence(tmp_path, symbolic):
    agree_on_op(tmp_path, "ReverseSequence", [values(5, 4, 2, 3), i64([5, 1, 2, 4])], symbolic=symbolic)
    x = values(3, 4, dtype=np.int32)
    expected = np.stack([x[0], x[1, ::-1], x[2, [2, 1, 0, 3]]])
    gives(tmp_path, "ReverseSequence", [x, i64([0, 4, 3])], expected, time_axis=1, batch_axis=0, symbolic=symbolic)


# ---- Scatters ----


@both_shapes
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "min", "max"])
def test_scatter_elements(tmp_path, symbolic, reduction):
    for shape, axis, dtype in [((7, 3, 5), 0, np.float32), ((2, 6, 4), -2, np.int32), ((4, 3, 0), 2, np.float32)]:
        arrays = [values(4, 3, 5, dtype=dtype), indices((4, 3, 5)[axis], *shape), values(*shape, dtype=dtype)]
        agree_on_op(tmp_path, "ScatterElements", arrays, axis=axis, reduction=reduction, symbolic=symbolic)


def test_scatter_in_old_opsets_and_on_bools(tmp_path):
    picks = i64([[2, 0], [1, 2]])
    agree_on_op(tmp_path, "Scatter", [values(2, 3), picks, values(2, 2)], opset=9, axis=1)
    agree_on_op(tmp_path, "ScatterElements", [values(3, 2), picks, values(2, 2)], opset=11)
    data, places = np.array([0, 0, 1, 1], bool), i64([0, 1, 1, 2, 3, 3])
    updates = np.array([0, 1, 0, 1, 1, 0], bool)
    for reduction, expected in [("none", [0, 0, 1, 0]), ("add", [0, 1, 1, 1]), ("mul", [0, 0, 1, 0])]:
        gives(tmp_path, "ScatterElements", [data, places, updates], np.array(expected, bool), reduction=reduction)
    ones = np.ones(256, bool)
    gives(tmp_path, "ScatterElements", [~ones[:1], i64([0] * 256), ones], ones[:1], reduction="add")


@pytest.mark.parametrize("symbolic", [False, {"x0": "abc"}], ids=["fixed", "symbolic"])
@pytest.mark.parametrize(("reduction", "function"), [("add", np.add), ("mul", np.multiply), ("max", np.maximum)])
def test_scatter_nd(tmp_path, symbolic, reduction, function):
    data = values(4, 3, 5)
    for lead, length in [((9,), 1), ((2, 7), 2), ((), 3), ((0,), 2)]:
        picks, updates = indices(data.shape[:length], *lead, length), values(*lead, *data.shape[length:])
        expected = data.copy()
        function.at(expected, tuple(np.moveaxis(picks, -1, 0)), updates)
        gives(tmp_path, "ScatterND", [data, picks, updates], expected, reduction=reduction, symbolic=symbolic)


def test_scatter_nd_replaces(tmp_path):
    agree_on_op(tmp_path, "ScatterND", [values(4, 3), i64([[2], [-4]]), values(2, 3)], opset=11)
    whole = values(2, 4, 3)
    arrays = [values(4, 3), np.zeros((2, 0), np.int64), whole]
    gives(tmp_path, "ScatterND", arrays, values(4, 3) + whole.sum(0), reduction="add")


@pytest.mark.parametrize(
    ("dtype", "groups"),
    [
        (np.int64, [[I64.max] * 3, [I64.min, I64.min + 1], [-3, 0], [I64.min, I64.max, 5], [-7]]),
        (np.uint64, [[2**64 - 1, 2**64 - 2], [1, 2, 2]]),
        (np.int8, [[127, 127, 126], [-128, -127], [-1] + [0] * 300]),
        (np.float32, [[3e38, 3e38], [INF, 1], [INF, -INF], [NAN, 1], [5]]),
        (np.float16, [[60000, 60000, 30000], [1, 2]]),
    ],
)
def test_a_scattered_mean_neither_overflows_nor_rounds_up(tmp_path, dtype, groups):
    data = np.array([group[0] for group in groups], dtype)
    places = i64([place for place, group in enumerate(groups) for _ in group[1:]])
    updates = np.array([value for group in groups for value in group[1:]], dtype)
    means = np.array([sum(g) / len(g) if data.dtype.kind == "f" else sum(g) // len(g) for g in groups], dtype)
    gives(tmp_path, "ScatterElements", [data, places, updates], means, opset=29, reduction="mean")
    wide = [np.stack([data] * 2, 1), places[:, None], np.stack([updates] * 2, 1)]
    gives(tmp_path, "ScatterND", wide, np.stack([means] * 2, 1), opset=29, reduction="mean")


@both_shapes
@pytest.mark.parametrize(("mode", "starts"), [("linear", None), ("linear", [3, 0]), ("circular", [4, I64.max])])
def test_tensor_scatter(tmp_path, symbolic, mode, starts):
    cache, update = values(2, 3, 5, 4), values(2, 3, 2, 4)
    expected = cache.copy()
    for sample, start in enumerate(starts or [0, 0]):
        expected[sample][:, [start % 5, (start + 1) % 5]] = update[sample]
    arrays = [cache, update, *([i64(starts)] if starts else [])]
    gives(tmp_path, "TensorScatter", arrays, expected, opset=24, mode=mode, symbolic=symbolic)


# ---- Running totals ----


@both_shapes
@pytest.mark.parametrize("constant", [(), (1,)], ids=["given", "constant"])
def test_cum_sum(tmp_path, symbolic, constant):
    rest = {"constant": constant, "symbolic": symbolic}
    for axis, reverse, exclusive in [(0, 0, 0), (1, 1, 0), (-1, 0, 1), (-2, 1, 1)]:
        agree_on_op(tmp_path, "CumSum", [values(3, 7, 2), i64(axis)], reverse=reverse, exclusive=exclusive, **rest)
    agree_on_op(tmp_path, "CumSum", [i64([2**60, 1, 1]), np.array([0], np.int32)], opset=11, **rest)
    agree_on_op(tmp_path, "CumSum", [values(2, 0), i64(1)], reverse=1, exclusive=1, **rest)
    x = np.array([1, INF, NAN], np.float32)
    gives(tmp_path, "CumSum", [x, i64(0)], np.array([0, 1, INF], np.float32), exclusive=1, **rest)


@both_shapes
def test_cum_prod(tmp_path, symbolic):
    x = values(2, 13)
    gives(tmp_path, "CumProd", [x, i64(1)], np.cumprod(x, 1), opset=26, symbolic=symbolic)
    rest = {"opset": 26, "symbolic": symbolic, "constant": (1,), "reverse": 1, "exclusive": 1}
    gives(tmp_path, "CumProd", [i64([7, 0, -3, 2**40 + 1]), i64(0)], i64([0, -3 * (2**40 + 1), 2**40 + 1, 1]), **rest)


@both_shapes
def test_log_cum_sum_exp(tmp_path, symbolic):
    special = [[-INF, -INF, 0, -INF, 1], [1, INF, INF, -INF, NAN], [-1000, -1000, 0, 1000, 1000], [0, -30, NAN, 1, INF]]
    for x in [values(3, 37), *np.array(special, np.float32)[:, None]]:
        with np.errstate(invalid="ignore"):
            expected = np.logaddexp.accumulate(x.astype(np.float64), 1).astype(np.float32)
        gives(tmp_path, "LogCumSumExp", [x], expected, opset=29, axis=-1, symbolic=symbolic)


# ---- Positions ----


@both_shapes
@pytest.mark.parametrize("upper", [0, 1])
def test_trilu(tmp_path, symbolic, upper):
    x = np.where(values(2, 4, 5) > 1, NAN, values(2, 4, 5)).astype(np.float32)
    for k in [None, i64(-2), i64(1)]:
        agree_on_op(tmp_path, "Trilu", [x, k], upper=upper, symbolic=symbolic)
    gives(tmp_path, "Trilu", [x, i64(I64.min)], x if upper else np.zeros_like(x), upper=upper, symbolic=symbolic)


@both_shapes
def test_eye_like(tmp_path, symbolic):
    agree_on_op(tmp_path, "EyeLike", [values(3, 5)], opset=9, k=1, symbolic=symbolic)
    agree_on_op(tmp_path, "EyeLike", [values(4, 2)], k=-2, dtype=onnx.TensorProto.INT64, symbolic=symbolic)


@both_shapes
def test_one_hot(tmp_path, symbolic):
    pair = np.array([-2, 7], np.float32)
    for axis, constant in [(-1, ()), (0, (1, 2)), (-2, (1,))]:
        arrays = [indices(7, 3, 4), i64(5), pair]
        agree_on_op(tmp_path, "OneHot", arrays, axis=axis, constant=constant, symbolic=symbolic)
    agree_on_op(tmp_path, "OneHot", [np.float32([1.9, -0.5, -1]), np.float32([3.5]), pair], symbolic=symbolic)
    expected = pair[[[0, 0], [0, 1]]]
    gives(tmp_path, "OneHot", [np.uint64([2**64 - 1, 1]), i64(2), pair], expected, symbolic=symbolic)


def test_range(tmp_path):
    for dtype, bounds in [(np.float32, (1, 2.1, 0.25)), (np.int16, (10, -4, -3)), (np.int64, (2**60, 2**60 + 3, 1))]:
        agree_on_op(tmp_path, "Range", [dtype(each) for each in bounds], opset=11)
    expected = np.arange(2048, 2060).astype(np.float16)
    gives(tmp_path, "Range", [np.float16(each) for each in (2048, 2060, 1)], expected, opset=27)


def test_a_range_up_to_a_symbolic_size(tmp_path):
    nodes = [helper.make_node("Shape", ["x"], ["shape"]), helper.make_node("Gather", ["shape", "one"], ["size"])]
    nodes += [helper.make_node("Range", ["one", "size", "one"], ["y"])]
    inputs = {"x": values(2, 6)}
    agree(tmp_path, make_model(nodes, inputs, ["y"], constants={"one": i64(1)}, symbolic=True), inputs)


# ---- What ONNX calls an error ----

MATRIX = values(3, 4)
ERRORS = [
    ("Gather", [MATRIX, i64([0, 3])], {}, "an index is out of range"),
    ("Gather", [MATRIX, i64(-5)], {"axis": 1}, "an index is out of range"),
    ("Gather", [MATRIX, i64(I64.min)], {}, "an index is out of range"),
    ("GatherElements", [MATRIX, i64([[4]])], {"axis": 1}, "an index is out of range"),
    ("GatherND", [MATRIX, i64([[0, 4]])], {}, "an index is out of range"),
    ("ScatterElements", [MATRIX, i64([[-4]]), values(1, 1)], {}, "an index is out of range"),
    ("ScatterND", [MATRIX, i64([[3]]), values(1, 4)], {}, "an index is out of range"),
    ("TensorScatter", [MATRIX, values(3, 2), i64([0, 3, 0])], {"axis": 1, "opset": 24}, "runs out of the cache"),
    ("TopK", [MATRIX, i64([5])], {"outputs": 2}, "k must be from 0 to the size of the axis"),
    ("TopK", [MATRIX, i64([-1])], {"outputs": 2}, "k must be from 0 to the size of the axis"),
    ("ReverseSequence", [MATRIX, i64([1, 4, 1, 1])], {}, "a sequence length is out of range"),
    ("CumSum", [MATRIX, i64(2)], {}, "is out of range"),
    ("OneHot", [i64([0]), i64(-1), i64([0, 1])], {}, "the depth is negative"),
]


@pytest.mark.parametrize(("op", "arrays", "rest", "cause"), ERRORS, ids=[each[0] for each in ERRORS])
def test_a_bad_value_fails_the_run_or_if_constant_the_load(tmp_path, op, arrays, rest, cause):
    assert cause in failure(tmp_path, op, arrays, **rest)
    assert cause in refusal(tmp_path, one_op(op, arrays, constant=(1, 2), **rest)[0])


def test_a_constant_index_is_checked_against_a_symbolic_size(tmp_path):
    assert "an index is out of range" in failure(tmp_path, "Gather", [MATRIX, i64(3)], constant=(1,), symbolic=True)


MISFITS = [
    ("Gather", [MATRIX, values(2)], {}, "indices must be signed integers"),
    ("Gather", [MATRIX, i64(0)], {"axis": I64.min}, "out of range"),
    ("GatherElements", [MATRIX, i64([0])], {}, "must have the rank of the data"),
    ("GatherElements", [MATRIX, i64([[0] * 5])], {}, "larger than the data"),
    ("GatherND", [MATRIX, i64([0, 0, 0])], {}, "fixed size from 1 to 2"),
    ("GatherND", [MATRIX, i64([[0]])], {"symbolic": True}, "fixed size from 1 to 2"),
    ("GatherND", [MATRIX, i64([[0]])], {"batch_dims": I64.max}, "batch_dims"),
    ("GatherND", [MATRIX, i64([[0]])], {"batch_dims": 1}, "the batch sizes of data and indices differ"),
    ("ScatterElements", [MATRIX, i64([[0, 0]]), values(2, 1)], {}, "the shape of the updates does not fit"),
    ("ScatterElements", [MATRIX, i64([[0]]), values(1, 1)], {"reduction": "max", "opset": 16}, "needs opset 18"),
    ("ScatterND", [MATRIX, i64([[0]]), values(4)], {}, "the shape of the updates does not fit"),
    ("ScatterND", [MATRIX, i64(0), values(4)], {}, "fixed size from 0 to 2"),
    ("TensorScatter", [MATRIX, MATRIX], {"opset": 24}, "must not be the batch axis"),
    ("TensorScatter", [MATRIX, values(3, 5)], {"opset": 24, "axis": 1}, "longer than the cache"),
    ("TopK", [MATRIX], {"opset": 7, "outputs": 2}, "'k' is missing"),
    ("ReverseSequence", [MATRIX, i64([1] * 3)], {"batch_axis": 0}, "time_axis and batch_axis"),
    ("CumSum", [np.float32(1), i64(0)], {}, "out of range"),
    ("Trilu", [values(3)], {}, "too few axes"),
    ("EyeLike", [values(2, 2, 2)], {}, "must be a matrix"),
    ("Range", [np.float16(1)] * 3, {"opset": 27, "stash_type": onnx.TensorProto.FLOAT16}, "stash_type must be float"),
]


@pytest.mark.parametrize(("op", "arrays", "rest", "cause"), MISFITS, ids=[each[0] for each in MISFITS])
def test_a_node_that_cannot_be_right_is_refused(tmp_path, op, arrays, rest, cause):
    assert cause in refusal(tmp_path, one_op(op, arrays, **rest)[0])
