"""The random ops: their distributions, their seeds, and the tools on models that draw."""

import json
import math

import faulty
import numpy as np
import oracle
import pytest
from onnx_models import helper, make_model, one_op, refusal, save
from onnx_text import text_model
from support import miai, miai_json, node, run_model, validate, write_inputs, write_manifest

COUNT = 200_000
NEXT_RUN = 2**32  # what each run adds to the seed
op = helper.make_node


def draw(folder, model, inputs=None, *options, seed=1):
    options = options if "--backend" in options else ("--backend", "cpu", *options)
    seeding = () if seed is None else ("--set", f"seed={seed}")
    return run_model(folder, save(folder, model), inputs or {}, *options, *seeding)


def draw_one(folder, name, arrays=(), **attrs):
    return draw(folder, *one_op(name, arrays, **attrs))["y0"]


def assert_uniform(shares):
    """Kolmogorov and Smirnov's test at a level of 0.001, and no correlation at the lags of the generator's rows."""
    shares = shares.ravel().astype(np.float64)
    steps = (np.arange(len(shares)) + 0.5) / len(shares)
    assert np.abs(np.sort(shares) - steps).max() < 1.95 / math.sqrt(len(shares))
    for lag in (1, 2, 512):
        assert_unrelated(shares[lag:], shares[:-lag])


def assert_unrelated(x, y):
    assert abs(np.corrcoef(x.ravel(), y.ravel())[0, 1]) < 4 / math.sqrt(x.size)


def assert_frequency(hits, chance):
    assert abs(hits.mean() - chance) <= 4 * math.sqrt(chance * (1 - chance) / hits.size)


def normal_shares(z):
    return np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in z.ravel().tolist()])


# The known answers that come with the Random123 library. The first word of each pair is the low one.
@pytest.mark.parametrize("options", [("reference",), ("cpu",), ("cpu", "--set", "lowering=always")])
def test_threefry_gives_its_published_answers(tmp_path, options):
    inputs = {
        "key": np.array([0, 2**64 - 1, 0x03707344_13198A2E] * 11, np.uint64),
        "counter": np.array([0, 2**64 - 1, 0x85A308D3_243F6A88] * 11, np.uint64),
    }
    answers = [0x99BA4EFE_6B200159, 0xBB002BE7_1CB996FC, 0x483DF7A0_C4923A9C]
    model = write_manifest(tmp_path, inputs, [node("Threefry", inputs, "y")], ["y"])
    assert run_model(tmp_path, model, inputs, "--backend", *options)["y"].tolist() == answers * 11
    assert oracle.threefry(64, int(inputs["key"][2]), int(inputs["counter"][2])) == answers[2]


# ---- Distributions ----


@pytest.mark.parametrize(("low", "high"), [(0.0, 1.0), (-3.5, 20.0), (1e-30, 3e-30), (-3e38, 3e38)])
def test_uniform(tmp_path, low, high):
    y = draw_one(tmp_path, "RandomUniform", shape=[COUNT // 1000, 1000], low=low, high=high)
    assert (y.dtype, y.shape) == (np.float32, (COUNT // 1000, 1000))
    assert_uniform((y.astype(np.float64) - low) / (high - low))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_uniform_number_stays_below_its_upper_bound(tmp_path, dtype):
    low, high = (1024.0, 1026.0) if dtype == np.float16 else (2.0**23, 2.0**23 + 2)
    y = draw_one(tmp_path, "RandomUniformLike", [np.zeros(1000, dtype)], low=low, high=high)
    assert y.dtype == dtype and low <= y.min() < y.max() < high


@pytest.mark.parametrize(("mean", "scale", "dtype"), [(0.0, 1.0, 1), (-40.0, 0.25, 1), (0.0, 1e-25, 1), (3.0, 1e4, 11)])
def test_normal(tmp_path, mean, scale, dtype):
    y = draw_one(tmp_path, "RandomNormalLike", [np.zeros(COUNT, np.int8)], mean=mean, scale=scale, dtype=dtype)
    assert y.dtype == helper.tensor_dtype_to_np_dtype(dtype)
    assert_uniform(normal_shares((y.astype(np.float64) - mean) / scale))


def test_the_tails_of_the_normal(tmp_path):
    z = draw_one(tmp_path, "RandomNormal", shape=[20 * COUNT])
    for bound in (2, 3, 4):
        assert_frequency(z > bound, math.erfc(bound / math.sqrt(2)) / 2)
        assert_frequency(z < -bound, math.erfc(bound / math.sqrt(2)) / 2)
    assert len(np.unique(z[:COUNT])) > 0.99 * COUNT


@pytest.mark.parametrize("shape", [(), (1,), (0, 3), (513,), (2, 3, 5)])
def test_any_shape(tmp_path, shape):
    y = draw_one(tmp_path, "RandomNormalLike", [np.zeros(shape, np.float32)], symbolic=True)
    assert y.shape == shape and len(np.unique(y)) == y.size


def test_bernoulli(tmp_path):
    chances = np.array([0, 0.001, 0.3, 0.999, 1])
    y = draw_one(tmp_path, "Bernoulli", [np.repeat(chances[:, None], COUNT // 4, 1)], dtype=9)
    assert y.dtype == bool
    for hits, chance in zip(y, chances, strict=True):
        assert_frequency(hits, chance)


@pytest.mark.parametrize("symbolic", [False, True])
def test_multinomial(tmp_path, symbolic):
    chances = np.array([[0, 0.1, 0, 0.6, 0.3], [0.5, 0.499, 0.001, 0, 0], [0, 0, 0, 0, 1]])
    with np.errstate(divide="ignore"):
        logits = np.float32(np.log(chances) + np.array([[0], [500], [-500]]))
    y = draw_one(tmp_path, "Multinomial", [logits], sample_size=COUNT // 4, symbolic=symbolic)
    assert (y.dtype, y.shape) == (np.int32, (3, COUNT // 4))
    for row, column in np.ndindex(chances.shape):
        assert_frequency(y[row] == column, chances[row, column])


def test_multinomial_over_a_vocabulary(tmp_path):
    y = draw_one(tmp_path, "Multinomial", [np.zeros((2, 50_000), np.float32)], sample_size=20_000, dtype=7)
    assert y.dtype == np.int64
    assert_uniform((y + 0.5) / 50_000)


@pytest.mark.parametrize(("ratio", "training", "dropped"), [(None, True, 0.5), (0.2, True, 0.2), (0.2, False, 0)])
def test_dropout(tmp_path, ratio, training, dropped):
    x = np.linspace(1, 2, COUNT, dtype=np.float32)
    y = draw(tmp_path, *one_op("Dropout", [x, ratio and np.float32(ratio), np.array(training)], outputs=2))
    assert_frequency(~y["y1"], dropped)
    np.testing.assert_allclose(y["y0"], x * y["y1"] / (1 - dropped), 2e-7)


@pytest.mark.parametrize(
    ("name", "arrays", "attrs", "message"),
    [
        ("RandomNormal", [], {}, "'shape' is missing"),
        ("RandomNormal", [], {"shape": [-1]}, "size -1"),
        ("RandomNormal", [], {"shape": [2**31 - 1] * 4}, "limit"),
        ("RandomNormal", [], {"shape": [2], "scale": math.inf}, "scale must be finite"),
        ("RandomUniformLike", [np.zeros(2, np.int32)], {}, "float type"),
        ("Multinomial", [np.zeros((2, 0), np.float32)], {}, "no classes"),
        ("Dropout", [np.zeros(2, np.float32), np.float32(1), np.array(True)], {}, "below 1"),
    ],
)
def test_refusals(tmp_path, name, arrays, attrs, message):
    assert message in refusal(tmp_path, one_op(name, arrays, constant=range(len(arrays)), **attrs)[0])


# ---- Seeds ----

NOISE = {"x": np.full((3, 700), 0.5, np.float32)}


def noisy_model():
    """Every output but `sum` is drawn by one node."""
    nodes = [
        op("RandomNormalLike", ["x"], ["first"]),
        op("RandomNormalLike", ["x"], ["second"]),
        op("RandomNormalLike", ["x"], ["seeded"], seed=7.0, mean=0.3, scale=1.7),
        op("RandomNormalLike", ["x"], ["twin"], seed=7.0, mean=0.3, scale=1.7),
        op("RandomUniformLike", ["x"], ["uniform"], low=-0.1, high=0.7),
        op("Bernoulli", ["x"], ["coins"]),
        op("Multinomial", ["x"], ["classes"], sample_size=700),
        op("Sub", ["first", "x"], ["sum"], "planted"),
    ]
    return make_model(nodes, NOISE, [each.output[0] for each in nodes], symbolic={"x": ["batch", 700]})


def assert_same(left, right):
    assert {name: value.tobytes() for name, value in left.items()} == {n: v.tobytes() for n, v in right.items()}


@pytest.mark.parametrize(
    "options",
    [
        ("--backend", "reference"),
        ("--threads", 3),
        ("--set", "lowering=always"),
        ("--precision", "half"),
        pytest.param(("--backend", "opencl"), marks=[pytest.mark.pocl, pytest.mark.full]),
    ],
    ids=lambda options: str(options[1]),
)
def test_every_backend_draws_the_same_bits(tmp_path, options):
    assert_same(draw(tmp_path, noisy_model(), NOISE, *options), draw(tmp_path, noisy_model(), NOISE, "--threads", 1))


def test_what_a_seed_fixes(tmp_path):
    first, again, other, next_run, unseeded, unseeded_again = (
        draw(tmp_path, noisy_model(), NOISE, seed=seed) for seed in (1, 1, 2, 1 + NEXT_RUN, None, None)
    )
    assert_same(first, again)
    assert_unrelated(first["first"], first["second"])
    assert_unrelated(first["seeded"], first["twin"])
    for name in first:
        assert_unrelated(first[name], next_run[name])
        if name in ("seeded", "twin"):
            assert first[name].tobytes() == other[name].tobytes() == unseeded[name].tobytes()
        else:
            assert_unrelated(first[name], other[name])
            assert not np.array_equal(unseeded[name], unseeded_again[name])


def test_each_iteration_of_nested_loops_draws_anew(tmp_path):
    model = text_model("""g () => (float[3, 3, 500] y) {
        n = int 3
        y = Loop(n, "") <body = outer (int64 i, bool go) => (bool on, float[3, 500] rows) {
            on = Identity(go)
            rows = Loop(n, "") <body = inner (int64 j, bool go2) => (bool on2, float[500] row) {
                on2 = Identity(go2)
                row = RandomUniform<shape = [500], seed = 1.0>()
            }>
        }>
    }""")
    y = draw(tmp_path, model)["y"]
    assert len({row.tobytes() for row in y.reshape(9, -1)}) == 9
    assert_uniform(y)
    assert_same({"y": y}, draw(tmp_path, model, {}, "--backend", "reference"))


def test_a_random_size(tmp_path):
    model = text_model(
        "g () => (int64[1, N] y) { u = RandomUniform<shape = [999]>() \n r = Round(u) \n y = NonZero(r) }"
    )
    assert len({draw(tmp_path, model, seed=seed)["y"].shape for seed in range(4)}) > 1
    miai("check", save(tmp_path, model), "--backend", "cpu")


# ---- Tools ----


def test_a_converted_model_draws_the_same(tmp_path):
    expected = draw(tmp_path, noisy_model(), NOISE)
    miai("convert", tmp_path / "model.onnx", tmp_path / "net.json")
    assert_same(run_model(tmp_path, tmp_path / "net.json", NOISE, "--backend", "cpu", "--set", "seed=1"), expected)


@pytest.mark.parametrize("options", [(), ("--set", "seed=18446744073709551615")], ids=["unseeded", "seeded"])
def test_checks_and_records_give_both_sides_the_same_numbers(tmp_path, options):
    command = ["check", save(tmp_path, noisy_model()), "--backend", "cpu"]
    inputs = ["--input-dir", write_inputs(tmp_path / "in", NOISE)]
    assert miai_json(*command, *inputs, *options, "--report", tmp_path / "page.html")["passed"]
    validate(json.loads(miai(*command, *inputs, *options, "--save", tmp_path / "record", "--json").stdout), "record")
    assert miai_json(*command, "--expected", tmp_path / "record")["passed"]


def test_a_fault_behind_noise_is_found_and_reproduced(tmp_path):
    nodes = [op("RandomNormalLike", ["x"], ["noise"]), op("Mul", ["noise", "x"], ["scaled"])]
    nodes += [op("ReduceSum", ["scaled"], ["y"], "planted", keepdims=0)]
    options = faulty.options("sum_from_one")
    model, folder = save(tmp_path, make_model(nodes, NOISE, ["y"])), tmp_path / "found"
    printed = miai("check", model, *options, "--set", "seed=5", "--reproducer", folder, status=1).stdout
    assert "planted" in printed
    miai("check", folder / "reproducer.json", "--input-dir", folder, *options, status=1)
