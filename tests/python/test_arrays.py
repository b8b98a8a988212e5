"""Arrays in and out: types, layouts, copies and lifetimes."""

import gc
import itertools
import math
import struct
import warnings
import weakref
from fractions import Fraction

import numpy as np
import pytest
from helpers import manifest, unary

import miai

DTYPES = {
    **{f"{kind[0]}{bits}": np.dtype(f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    "f32": np.dtype("float32"),
    "f16": np.dtype("float16"),
    "bool": np.dtype("bool"),
}
LARGE = 1 << 16  # elements of an output that is bound to its array


def transposer(dtype, rank=2, **settings):
    return miai.Session(unary("Transpose", dtype, "abcd"[:rank]), **{"backend": "cpu", "threads": 1, **settings})


def unaligned(array):
    moved = np.frombuffer(b"-" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    assert not moved.flags.aligned or array.itemsize == 1
    return moved


def read_only(array):
    array.flags.writeable = False
    return array


LAYOUTS = {
    "plain": lambda a: a,
    "read_only": read_only,
    "fortran": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-2],
    "broadcast": lambda a: np.broadcast_to(a[:1], (3, a.shape[1])),
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
    "empty": lambda a: a[:0],
}


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_in_every_layout(dtype):
    session = transposer(dtype)
    assert session.get_inputs()[0].dtype == session.get_outputs()[0].dtype == DTYPES[dtype]
    raw = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 256, (4, 48), np.uint8)
    for (layout, arrange), copy in itertools.product(LAYOUTS.items(), (True, False)):
        given = arrange(raw.view(DTYPES[dtype]).copy())
        result = session.run({"x": given}, copy=copy)["y"]
        assert (result.dtype, result.shape) == (DTYPES[dtype], given.T.shape), layout
        assert result.tobytes() == given.T.astype(DTYPES[dtype]).tobytes(), layout


@pytest.mark.parametrize("dtype", ["f32", "bf16", "i64"])
@pytest.mark.parametrize("value", [3, 3.0, np.float32(3), np.array(3), np.array(3, ">f4")])
def test_scalars(dtype, value):
    result = miai.Session(unary("Neg", dtype, []), backend="cpu").run({"x": value})["y"]
    assert isinstance(result, np.ndarray)
    assert (result.shape, result) == ((), -3)


def address_seen(session, array):
    return int.from_bytes(session.run({"x": array})["y"].tobytes()[:8], "little")


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_input_that_fits_is_not_copied(dtype, probe, tmp_path):
    session = transposer(dtype, **probe)
    whole = np.zeros((6, 8), DTYPES[dtype])
    np.save(tmp_path / "x.npy", whole)
    for array in (whole, whole[2:], read_only(whole.copy()), np.load(tmp_path / "x.npy", mmap_mode="r")):
        assert address_seen(session, array) == array.ctypes.data
    assert address_seen(session, whole[:, ::2]) != whole.ctypes.data


def test_bfloat16_of_ml_dtypes(probe):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    given = np.array([[1.5, -2, 3e38, np.inf], [1e-40, 0, 7, 0.1]], bfloat16)
    for dtype, array in itertools.product(("bf16", "f32"), (given, given[:, ::2], unaligned(given))):
        result = transposer(dtype).run({"x": array})["y"]
        assert result.dtype == np.float32
        assert np.array_equal(result, array.T.astype(np.float32))
    halves = transposer("bf16", **probe).run({"x": given})["y"].view(np.uint16).ravel()[1::2]
    assert int.from_bytes(halves.tobytes()[:8], "little") == given.ctypes.data


def test_every_bf16_survives_as_float32():
    given = (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32).reshape(256, 256)
    session = transposer("bf16")
    assert session.get_outputs()[0] == miai.TensorInfo("y", ["b", "a"], "tensor(bfloat16)", np.dtype(np.float32))
    result = session.run({"x": given})["y"].T
    assert np.array_equal(result, given, equal_nan=True)
    assert np.array_equal(np.signbit(result), np.signbit(given))


def test_uint16_is_refused_for_bf16():
    with pytest.raises(miai.InputError, match="numbers or their bits"):
        transposer("bf16").run({"x": np.ones((1, 1), np.uint16)})


def nearest(value, dtype):
    """What a type makes of a Python number, by exact arithmetic; None if it cannot hold it."""
    if dtype not in ("f64", "f32", "f16", "bf16"):
        least, most = (0, 1) if dtype == "bool" else (np.iinfo(DTYPES[dtype]).min, np.iinfo(DTYPES[dtype]).max)
        return value if math.isfinite(value) and value == int(value) and least <= value <= most else None
    if not math.isfinite(value):
        return value
    digits, top = {"f64": (53, 1024), "f32": (24, 128), "f16": (11, 16), "bf16": (8, 128)}[dtype]
    step = Fraction(2) ** (max(math.frexp(value)[1], 3 - top) - digits)
    rounded = round(Fraction(value) / step) * step
    return float(rounded) if abs(rounded) < 2**top else None


EDGES = [
    sign * (2**bits + step) for bits in (0, 7, 8, 11, 16, 24, 31, 32, 63, 64) for step in (-1, 0, 1) for sign in (1, -1)
]
REALS = [0.1, -0.5, 65519.0, 65520.0, 3.39e38, 3.4e38, 1e39, 1e-40, 1e-60, 1 + 2**-8 + 2**-40, math.inf, math.nan]


def edge_values(source):
    if source.kind == "f":
        with np.errstate(over="ignore"):
            return np.array([float(value) for value in EDGES + REALS]).astype(source)
    least, most = (0, 1) if source.kind == "b" else (np.iinfo(source).min, np.iinfo(source).max)
    return np.array([value for value in EDGES if least <= value <= most], source)


@pytest.mark.parametrize("dtype", [*DTYPES, "bf16"])
def test_a_conversion_is_exact_or_warns_or_fails(dtype):
    session = transposer(dtype, 1)
    sources = [source for source in map(np.dtype, DTYPES.values()) if (dtype, source.name) != ("bf16", "uint16")]
    for scalar in itertools.chain.from_iterable(map(edge_values, sources)):
        value, given = scalar.item(), {"x": np.array([scalar])}
        wanted = nearest(value, dtype)
        if wanted is None:
            with pytest.raises(miai.InputError, match=rf"input 'x' has .* at \[0\], which {dtype} cannot hold"):
                session.run(given)
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = session.run(given)["y"].item()
        assert result == wanted or (math.isnan(result) and math.isnan(wanted)), repr(scalar)
        rounds = wanted != value and not math.isnan(value)
        assert [(each.category, each.filename) for each in caught] == [(miai.RoundingWarning, __file__)] * rounds


def test_a_list_keeps_its_large_integers():
    session = transposer("u64", 1)
    assert session.run({"x": [1, 2**63 + 1, 2.0]})["y"].tolist() == [1, 2**63 + 1, 2]
    assert session.run({"x": []})["y"].shape == (0,)
    for bad in ([-1, 2**63 + 1], [2**64], [0.5], [math.nan], [math.inf]):
        with pytest.raises(miai.InputError, match="input 'x'"):
            session.run({"x": bad})


@pytest.mark.parametrize("value", [["1"], [1j], None, [[1], [1, 2]], np.zeros(1, "M8[s]"), np.zeros((1,) * 9), {}])
def test_what_is_no_tensor_is_refused(value):
    with pytest.raises(miai.InputError, match="input 'x'"):
        transposer("f32", 1).run({"x": value})


def test_a_mask_is_not_dropped():
    session = transposer("f32", 1)
    assert session.run({"x": np.ma.array([1, 2])})["y"].tolist() == [1, 2]
    with pytest.raises(miai.InputError, match="masked"):
        session.run({"x": np.ma.array([1, 2], np.float32, mask=[0, 1])})


def test_a_buffer_is_an_array():
    assert transposer("i32", 1).run({"x": memoryview(struct.pack("2i", 4, 5)).cast("i")})["y"].tolist() == [4, 5]


@pytest.mark.parametrize("copy", [True, False])
def test_results_outlive_everything(copy):
    session = miai.Session(unary("Neg"), backend="cpu")
    results = [session.run({"x": np.full(1 << 18, i, np.float32)}, copy=copy)["y"][::2] for i in range(6)]
    fed_back = session.run({"x": results[1].base}, copy=copy)["y"]
    session.close()
    del session
    gc.collect()
    miai.Session(unary("Abs"), backend="cpu").run({"x": np.full(1 << 18, 99, np.float32)})
    assert [set(np.unique(result)) for result in results] == [{-i} for i in range(6)]
    assert (fed_back == 1).all()
    assert fed_back.flags.owndata == fed_back.flags.writeable == copy


def test_views_have_their_memory_until_the_last_one_goes():
    model = manifest({"x": ("f32", [4])}, [("Neg", ["x"], "y"), ("Relu", ["x"], "z")], "yz")
    session, feed = miai.Session(model, backend="cpu"), {"x": np.ones(4, np.float32)}
    y, z = session.run(None, feed, copy=False)
    address = y.ctypes.data
    del y
    assert session.run(feed, copy=False)["y"].ctypes.data != address
    del z
    assert session.run(feed, copy=False)["y"].ctypes.data == address


def test_a_run_keeps_no_input():
    session, given = transposer("f32", 1), np.ones(3, np.float32)
    result, watch = session.run({"x": given}, copy=False), weakref.ref(given)
    del given
    assert watch() is None
    assert result["y"].tolist() == [1, 1, 1]


def test_a_call_may_differ_from_the_last_in_every_way():
    model = manifest({"a": ("f32", ["n"]), "b": ("i32", ["m"])}, [("Neg", ["a"], "y"), ("Neg", ["b"], "z")], "yz")
    session, kept = miai.Session(model, backend="cpu"), []
    sizes = (0, 3, 3, LARGE, LARGE, LARGE + 1, 2)
    for i, (names, order, n) in enumerate(itertools.product(("y", "zy", "yzy"), (1, -1), sizes)):
        feed = {"a": np.full(n, i, np.float32), "b": np.full(LARGE, i, np.int32)}
        results = session.run(list(names), dict(list(feed.items())[::order]), copy=i % 5 != 0)
        kept += [(result, -feed["a" if name == "y" else "b"]) for name, result in zip(names, results, strict=True)]
    assert all(result.dtype == wanted.dtype and np.array_equal(result, wanted) for result, wanted in kept)
    addresses = [result.ctypes.data for result, _ in kept if result.flags.writeable]
    assert len(set(addresses)) == len(addresses)


def test_a_large_output_is_written_in_place_from_the_second_run_on(monkeypatch):
    session, given = miai.Session(unary("Neg"), backend="cpu"), np.ones(LARGE, np.float32)
    session.run({"x": given})
    monkeypatch.setattr(miai._tensors.Copier, "copy", None)
    result = session.run({"x": given * 2})["y"]
    assert result.flags.owndata and (result == -2).all()


def test_an_output_that_grows_with_its_input_is_written_in_place(monkeypatch):
    session = miai.Session(manifest({"x": ("f32", ["n"])}, [("Neg", ["x"], "y")]), backend="cpu")
    session.run({"x": np.ones(LARGE, np.float32)})
    monkeypatch.setattr(miai._tensors.Copier, "copy", None)
    for size in (LARGE + 1, LARGE + 2, LARGE + 2, 2 * LARGE, LARGE):
        result = session.run({"x": np.arange(size, dtype=np.float32)})["y"]
        assert result.flags.owndata and np.array_equal(result, -np.arange(size))


def test_an_output_may_grow_faster_than_its_inputs():
    model = manifest({"x": ("f32", ["n", 1]), "z": ("f32", ["n"])}, [("Add", ["x", "z"], "y")])
    session = miai.Session(model, backend="cpu")
    for size in (256, 300, 310):
        given = np.arange(size, dtype=np.float32)
        assert np.array_equal(session.run({"x": given[:, None], "z": given})["y"], given[:, None] + given)


def test_an_output_that_keeps_growing_costs_only_one_second_run(monkeypatch):
    model = manifest({"x": ("f32", [1]), "to": ("i64", [1])}, [("Expand", ["x", "to"], "y")])
    session, runs, run = miai.Session(model, backend="cpu"), [], miai._runner._Context._run
    monkeypatch.setattr(miai._runner._Context, "_run", lambda context: (runs.append(context), run(context)))
    for size in range(LARGE, LARGE + 5):
        assert session.run({"x": [1], "to": [size]})["y"].shape == (size,)
    assert len(runs) == 6


def test_a_large_output_may_change_its_size_with_the_inputs_values():
    model = manifest({"x": ("f32", [1]), "to": ("i64", [2])}, [("Expand", ["x", "to"], "y")])
    session = miai.Session(model, backend="cpu")
    for i, shape in enumerate([(1, LARGE), (1, LARGE), (2, LARGE), (LARGE, 2), (1, 3), (1, 3), (3, LARGE)]):
        assert np.array_equal(session.run({"x": [i], "to": shape})["y"], np.full(shape, i))
