"""Which tensors the GPU backends store as float16, and that a run which leaves its range is repeated."""

import itertools
import json
import os
import re
from pathlib import Path

import faulty
import numpy as np
import opencl
import oracle
import pytest
from installation import run
from programs import build_program
from support import BUILD, PROGRAMS, SANITIZED, miai, miai_json, node, write_inputs, write_manifest

pytestmark = pytest.mark.pocl
HALF = (*opencl.OPTIONS, "--precision", "half")
X, U, V = np.random.default_rng(4).normal(size=(3, 16, 16)).astype(np.float32)
TWO_PRODUCTS = [node("MatMul", "xu", "a"), node("Relu", "a", "b"), node("Mul", "bs", "c"), node("MatMul", "cv", "y")]
TOO_LARGE, TOO_SMALL = "is too large for float16", "is too small for float16"
SMALL_SUMS = "gives sums that are too small for their weights"


def model_of(folder, x, nodes, **arrays):
    constants = {
        name: {"dtype": "f32", "shape": list(np.shape(array)), "values": np.ravel(array).tolist()}
        for name, array in arrays.items()
    }
    inputs = {"x": np.float32(x)}
    model = write_manifest(folder, inputs, nodes, ["y"], constants=constants)
    return model, "--input-dir", write_inputs(folder / "in", inputs), *HALF


def log_of(folder, model, expected, axis=None, **options):
    """Holds the result to the largest expected value: of all, or along an axis."""
    log = miai("run", *model, "--output-dir", folder / "out", "--verbose", **options).stderr
    allowed = 4e-3 * np.abs(expected).max(axis=axis, keepdims=True)
    assert np.all(np.abs(np.load(folder / "out/y.npy") - expected) <= allowed)
    return log


def halved(log):
    """How many inputs and weights were float16 in the end."""
    return tuple(map(int, re.findall(r"(\d+) have float16 inputs and (\d+) float16 weights", log)[-1]))


def faults(log):
    return re.findall(r"repeating the run with more in float32, since '.*' (.*)", log)


# ---- What is float16


def test_a_run_in_range_is_not_repeated(tmp_path):
    x = X * np.logspace(-3, 3, 16)[:, None]
    x[5] = 0
    log = log_of(tmp_path, model_of(tmp_path, x, TWO_PRODUCTS, u=U, s=0.5, v=V), np.maximum(x @ U, 0) * 0.5 @ V, axis=1)
    assert (halved(log), faults(log)) == ((1, 2), [])
    assert "50.0% of the arithmetic has 16-bit operands" in log


def test_weights_of_any_size_keep_their_digits(tmp_path):
    weights = V * np.logspace(-20, 20, 16)
    model = model_of(tmp_path, X, TWO_PRODUCTS, u=U, s=0.5, v=weights)
    assert halved(log_of(tmp_path, model, np.maximum(X @ U, 0) * 0.5 @ weights, axis=0)) == (1, 2)


def test_a_residual_stream_stays_float32(tmp_path):
    nodes = [node("MatMul", "xu", "a"), node("MatMul", "av", "b"), node("Add", "ab", "y")]
    assert halved(log_of(tmp_path, model_of(tmp_path, X, nodes, u=U, v=V), X @ U + X @ U @ V, axis=0)) == (0, 2)


def test_a_log_spectrum_keeps_its_quiet_bands(tmp_path):
    tones = np.cos(2 * np.pi * np.outer(np.arange(64), np.arange(1, 17)) / 64)
    frames = np.stack([tones @ np.r_[1, np.full(15, quiet)] for quiet in (1e-3, 1e-4)]).astype(np.float32)
    nodes = [node("MatMul", "xu", "a"), node("Mul", "aa", "b"), node("Log", "b", "c"), node("MatMul", "cv", "y")]
    model = model_of(tmp_path, frames, nodes, u=tones, v=np.eye(16))
    assert halved(log_of(tmp_path, model, np.log((frames @ tones) ** 2), axis=0))[1] == 1


@pytest.mark.parametrize(("names", "inputs"), [("c", 0), ("no,a,such", 0), ("cc,ac,ca", 1)])
def test_keep_f32_takes_tensors_that_are_stored_or_fused_away(tmp_path, names, inputs):
    model = (*model_of(tmp_path, X, TWO_PRODUCTS, u=U, s=0.5, v=V), "--set", f"opencl.keep_f32={names}")
    assert halved(log_of(tmp_path, model, np.maximum(X @ U, 0) * 0.5 @ V)) == (inputs, 2)


def test_a_nan_or_an_infinity_is_no_fault_of_float16(tmp_path):
    x = X.copy()
    x[0, 0], x[1, 1] = np.nan, np.inf
    model = model_of(tmp_path, x, [node("Abs", "x", "a"), node("MatMul", "av", "y")], v=V)
    log = miai("run", *model, "--output-dir", tmp_path / "out", "--verbose").stderr
    assert (halved(log), faults(log)) == ((1, 1), [])
    np.testing.assert_allclose(np.load(tmp_path / "out/y.npy"), np.abs(x) @ V, atol=0.02)


# ---- Out of range


def in_one_row(size):
    return np.r_[np.ones(9), size, np.ones(6)][:, None]


@pytest.mark.parametrize(
    ("sizes", "fault"),
    [(1e4, TOO_LARGE), (in_one_row(1e20), TOO_LARGE), (1e-6, TOO_SMALL), (in_one_row(1e-12), TOO_SMALL)],
    ids=["large", "one-large-row", "small", "one-small-row"],
)
def test_a_tensor_out_of_range_becomes_float32(tmp_path, sizes, fault):
    model = model_of(tmp_path, X * sizes, TWO_PRODUCTS, u=U, s=2, v=V)
    log = log_of(tmp_path, model, np.maximum(X * sizes @ U, 0) * 2 @ V, axis=1)
    assert faults(log) == [fault] and halved(log)[0] == 0


@pytest.mark.parametrize("row", [0, 511, 512, 1299])
def test_the_scan_reaches_every_row(tmp_path, row):
    x = np.resize(X, (1300, 16))
    x[row] *= 1e6
    model = model_of(tmp_path, x, TWO_PRODUCTS, u=U, s=2, v=V)
    log = log_of(tmp_path, model, np.maximum(x @ U, 0) * 2 @ V, axis=1, env=opencl.as_gpu_variables())
    assert faults(log) == [TOO_LARGE]


@pytest.mark.parametrize("size", [1e-7, 1e-16])
def test_one_small_channel_that_meets_large_weights(tmp_path, size):
    factors = np.r_[size, np.ones(15)]
    model = model_of(tmp_path, X * factors, [node("Abs", "x", "a"), node("MatMul", "av", "y")], v=V / factors[:, None])
    log = log_of(tmp_path, model, np.abs(X) @ V, axis=0)
    assert faults(log) == [SMALL_SUMS] and "since 'a'" in log
    assert faults(log_of(tmp_path, (*model, "--set", "opencl.keep_f32=a"), np.abs(X) @ V, axis=0)) == []


def test_one_large_channel_that_meets_small_weights(tmp_path):
    factors = np.r_[1e14, np.ones(15)]
    log_of(tmp_path, model_of(tmp_path, X * factors, [node("MatMul", "xv", "y")], v=V / factors[:, None]), X @ V)


def test_a_small_channel_is_followed_through_a_depthwise_convolution(tmp_path):
    factors = np.r_[1e-7, np.ones(15)][:, None, None]
    nodes = [node("Abs", "x", "a"), node("Conv", "ad", "b", group=16), node("Abs", "b", "c"), node("Conv", "cv", "y")]
    image = X.reshape(1, 16, 4, 4)
    model = model_of(tmp_path, image * factors, nodes, d=np.ones((16, 1, 1, 1)), v=V[:, :, None, None] / factors)
    log_of(tmp_path, model, np.einsum("nchw,oc->nohw", np.abs(image), V))


def test_a_small_column_that_is_read_as_a_row(tmp_path):
    x = X * in_one_row(1e-12).T
    nodes = [node("Abs", "x", "a"), node("Transpose", "a", "b"), node("MatMul", "bv", "y")]
    assert faults(log_of(tmp_path, model_of(tmp_path, x, nodes, v=V), np.abs(x).T @ V, axis=1)) == [SMALL_SUMS]


def test_small_channels_whose_neighbour_meets_weights_of_zero(tmp_path):
    x, weights = X * np.r_[1, np.full(15, 1e-9)], V * np.r_[0, np.full(15, 1e9)][:, None]
    model = model_of(tmp_path, x, [node("Abs", "x", "a"), node("MatMul", "av", "y")], v=weights)
    assert faults(log_of(tmp_path, model, np.abs(x) @ weights, axis=1)) == [SMALL_SUMS]


def test_a_small_position_of_an_image_that_is_stored_by_channel(tmp_path):
    image = (X * in_one_row(1e-12).T).reshape(1, 16, 4, 4)
    model = model_of(tmp_path, image, [node("Abs", "x", "a"), node("Conv", "av", "y")], v=V[:, :, None, None])
    log_of(tmp_path, model, np.einsum("nchw,oc->nohw", np.abs(image), V), axis=1)


# The other operand overflows in the first run, or is float32 from the start as a residual stream is.
@pytest.mark.parametrize("options", [(), ("--set", "opencl.keep_f32=b")], ids=["overflows", "float32"])
def test_a_small_channel_that_meets_a_large_computed_one(tmp_path, options):
    factors = np.r_[1e-9, np.ones(15)]
    nodes = [node("Abs", "x", "a"), node("MatMul", "sx", "b"), node("MatMul", "ab", "y")]
    x, mixer = X * factors, U / factors[:, None]
    log_of(tmp_path, (*model_of(tmp_path, x, nodes, s=mixer), *options), np.abs(x) @ (mixer @ x))


@pytest.mark.parametrize(("key_size", "scale"), [(1e9, 0.3), (1, 3e8)], ids=["keys", "scale"])
def test_a_small_head_of_queries_whose_scores_are_not_small(tmp_path, key_size, scale):
    q, factors = X[None] * np.repeat([1e-9, 1], 8), np.repeat([1e9 * key_size, 0], 8)
    attrs = {"q_num_heads": 2, "kv_num_heads": 2, "scale": scale}
    nodes = [node("Abs", "x", "q"), node("Mul", "xs", "k"), node("Attention", "qkv", "y", **attrs)]
    model = model_of(tmp_path, q, nodes, s=factors, v=V[None])
    operands = [oracle.tensor("f32", np.float32(each)) for each in (np.abs(q), q * factors, V[None])]
    log_of(tmp_path, model, oracle.evaluate("Attention", operands, attrs).values)


def test_scaled_weights_do_not_overflow_the_sums(tmp_path):
    model = model_of(tmp_path, X * 1e36, [node("MatMul", "xv", "y")], v=V * 1e-30)
    assert faults(log_of(tmp_path, model, X @ V * 1e6)) == ["gives infinite sums"]


def test_each_part_of_a_concat_is_noted(tmp_path):
    nodes = [node("Mul", "xs", "a"), node("Concat", "xa", "b", axis=0), node("MatMul", "bv", "y")]
    log = log_of(tmp_path, model_of(tmp_path, X, nodes, s=1e6, v=V), np.r_[X, X * 1e6] @ V, axis=1)
    assert faults(log) == [TOO_LARGE]


def test_a_cumulative_sum_has_no_epilogue_to_take_notes(tmp_path):
    nodes = [node("CumSum", "x", "a", axis=1), node("MatMul", "av", "y")]
    log_of(tmp_path, model_of(tmp_path, X * 1e6, nodes, v=V), np.cumsum(X * 1e6, axis=1) @ V)


def test_winograd_needs_room_above_its_image(tmp_path):
    image = np.broadcast_to(np.resize([5e3, 0, 5e3, 0, -5e3, 0, -5e3, 0], 8), (1, 16, 8, 8))
    image = image * image.transpose(0, 1, 3, 2) / 5e3 * 4
    filters = np.random.default_rng(5).normal(size=(16, 16, 3, 3))
    attrs = {"pads": [1, 1, 1, 1]}
    nodes = [node("Max", "xs", "a"), node("Conv", "aw", "y", **attrs)]
    expected = oracle.evaluate("Conv", [oracle.tensor("f32", np.float32(each)) for each in (image, filters)], attrs)
    log = log_of(tmp_path, model_of(tmp_path, image, nodes, s=-1e9, w=filters), expected.values)
    assert "conv_winograd_f4x4" in log and faults(log) == [TOO_LARGE]


@pytest.mark.parametrize(("layers", "repeats"), [(3, 3), (8, 5)])
def test_overflows_that_hide_each_other_take_a_bounded_number_of_repeats(tmp_path, layers, repeats):
    names = ["x", *(f"t{i}" for i in range(layers)), "y"]
    nodes = [node("MatMul", [before, "u"], after) for before, after in itertools.pairwise(names)]
    turn = np.linalg.qr(U.astype(float))[0]
    log = log_of(
        tmp_path, model_of(tmp_path, X * 1e9, nodes, u=turn), X * 1e9 @ np.linalg.matrix_power(turn, layers + 1)
    )
    assert faults(log) == [TOO_LARGE] * repeats
    assert ("runs in float32 from now on" in log) == (layers > repeats)


def test_a_repeat_keeps_the_tunings_and_has_a_profile(tmp_path):
    model = model_of(tmp_path, X * 1e6, TWO_PRODUCTS, u=U, s=2, v=V)
    miai("tune", model[0], *HALF, "--seconds", "1e-6")
    (path,) = Path(os.environ["MIAI_CACHE_DIR"], "tunings").glob("*.json")
    store = json.loads(path.read_text())
    for entry in store["entries"]:
        entry.update(knobs={"algorithm": "staged", "group_x": 4}, pinned=True)
    path.write_text(json.dumps(store))
    steps = miai_json("bench", *model, "--seconds", "0.01", "--profile")["plan"]["steps"]
    assert [step["kernel"] for step in steps] == ["matmul_local_memory_tiled"] * 2
    assert all(step["seconds"] > 0 for step in steps)


def test_check_traces_an_overflow_in_a_backend_that_does_not_notice_it(tmp_path):
    model = model_of(tmp_path, X * 1e6, TWO_PRODUCTS, u=U, s=0.5, v=V)[:3]
    backend = (*faulty.options("half_overflow"), "--precision", "half")
    small = tmp_path / "small"
    found = miai_json("check", *model, *backend, "--reproducer", small, status=1)["localisation"]
    assert found["verdict"] == "overflow"
    assert found["overflow"] == {"node": "c", "tensor": "c", "largest": pytest.approx((X @ U).max() * 0.5e6, rel=1e-4)}
    miai("check", small / "reproducer.json", "--input-dir", small, *backend, status=1)


# ---- Repeats in a program: tests/programs/half_repeats.c


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    """Gives the number of faults after each part of a scene."""
    folder = tmp_path_factory.mktemp("repeats")
    program = build_program(PROGRAMS / "half_repeats.c", folder / "repeats")

    def counts(scene, nodes=TWO_PRODUCTS, u=U, **variables):
        path = model_of(folder, X, nodes, u=u, s=2, v=V)[0]
        manifest = json.loads(path.read_text())
        manifest["inputs"][0]["shape"][0] = "rows"
        path.write_text(json.dumps(manifest))
        lines = run(program, path, scene, MIAI_PLUGIN_PATH=str(BUILD / "plugins/.libs"), **variables).splitlines()
        assert all(float(line.split()[1]) < 4e-3 for line in lines), lines
        return [int(line.split()[0]) for line in lines]

    return counts


def test_other_contexts_and_sizes_need_no_repeat_of_their_own(play):
    assert play("later_runs") == [0, 1, 1, 1]


def test_a_model_that_became_all_float32_stays_so_at_other_sizes(play):
    names = ["x", *(f"t{i}" for i in range(8)), "y"]
    nodes = [node("MatMul", [before, "u"], after) for before, after in itertools.pairwise(names)]
    assert play("later_runs", nodes, np.linalg.qr(U)[0]) == [0, 5, 5, 5]


def test_threads_that_overflow_at_once_share_one_new_program(play):
    assert play("at_once") == [1, 1, 1]


def test_a_repeat_reads_and_writes_tensors_on_the_device(play):
    assert play("fed_back") == [0, 1]


def test_a_cancelled_run_leaves_no_notes_behind(play):
    *before, last = play("cancelled")
    assert len(before) > 3 and not any(before) and last == 1


@pytest.mark.full
@pytest.mark.skipif(SANITIZED, reason="LLVM replaces the signal stack that a sanitizer will free")
def test_a_repeat_that_compiles_leaves_the_signal_handlers(play, tmp_path):
    """The first run finds its kernels in the cache, so it is the repeat that starts the driver's compiler."""
    caches = {"MIAI_CACHE_DIR": str(tmp_path / "miai"), "POCL_CACHE_DIR": str(tmp_path / "pocl")}
    play("in_range", **caches)
    assert play("keeps_signals", **caches, POCL_SIGFPE_HANDLER="0") == [0, 1]
