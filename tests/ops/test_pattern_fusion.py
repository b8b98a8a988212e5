"""Patterns that exporters take apart: what the plan makes of them, and that the values stay those of the parts."""

# ruff: noqa: RUF005 (a tuple that is added to a Tensor is the shape of a random constant)

import itertools
from collections import Counter

import faulty
import numpy as np
import pytest
from patterns import (
    ACTIVATIONS,
    NORMS,
    ROOT_2,
    TANH_FACTOR,
    Model,
    concat,
    conv,
    erf,
    exp,
    flax_norm,
    heads,
    layer_norm,
    log,
    merge,
    mish_by_sigmoid,
    neg,
    operands,
    padded,
    planned,
    rms_norm,
    rotated,
    rotated_by_gather,
    sigmoid,
    softplus,
    spread,
    sqrt,
    swap,
    tanh,
    unary,
    where,
)
from support import miai_json

LOWEST = float(np.finfo(np.float32).min)


invert = unary("BitwiseNot", np.logical_not)


# ---- Activations ----


# With the op and the number of scalar factors around it.
SCALED_ACTIVATIONS = [
    (lambda x: x * tanh(softplus(x * 8)), "Mish", 2),
    (lambda x: tanh(softplus(x / 0.3)) * x * 5, "Mish", 2),
    (lambda x: x * tanh(softplus(x * -2)), "Mish", 2),
    (lambda x: x * 8 * tanh(softplus(8 * x)), "Mish", 1),
    (lambda x: x * tanh(log(exp(x * 8) + 1)), "Mish", 2),
    (lambda x: (lambda e: x * ((1 + e) ** 2 - 1) / ((1 + e) ** 2 + 1))(exp(x * 3)), "Mish", 2),
    (lambda x: (lambda e: x * (1 - 2 / (e * (e + 2) + 2)))(exp(x + x)), "Mish", 2),
    (lambda x: x * sigmoid(x * 1.702), "Silu", 2),
    (lambda x: x * sigmoid(neg(x)), "Silu", 2),
    (lambda x: (lambda e: x * e / (e + 1))(exp(x * 2)), "Silu", 2),
    (lambda x: x * (erf(x / 1.4141) + 1) * 0.5, "Gelu", 2),
    (lambda x: x * (erf(x / ROOT_2) + 1) * 0.5001, "Gelu", 1),
    (lambda x: x * (erf(x / ROOT_2) - 1) * 0.5, "Gelu", 1),
    (lambda x: x * (1 + tanh(TANH_FACTOR * (2 * x + 8 * 0.044715 * x**3))), "Gelu", 1),
]

NO_ACTIVATIONS = [
    lambda x: x * sigmoid(x * 1e-20),
    lambda x: x * tanh(softplus(x * 8) / 8),
    lambda x: x * tanh(log(1.01 + exp(x))),
    lambda x: (lambda e: x / (2 / (e * (e + 2.01)) + 1))(exp(x)),
    lambda x: x * (erf(x / ROOT_2) + 1.001) * 0.5,
    lambda x: x / sigmoid(x * x),
    lambda x: sigmoid(x) / x,
    lambda x: x * sigmoid(x.model.input(x.shape)),
    lambda x: x * tanh(x),
    lambda x: x * tanh(softplus(x + 1)),
    lambda x: mish_by_sigmoid(x, 2.001),
    lambda x: 0.5 * x * (1 + tanh(TANH_FACTOR * (x + 0.0447 * x**3))),
    lambda x: 0.5 * x * (1 + tanh(TANH_FACTOR * (x + 0.044715 * x**2))),
]


@pytest.mark.parametrize("op", ACTIVATIONS)
def test_activations(tmp_path, op):
    x = spread(Model())
    assert planned(tmp_path, *(form(x) for form in ACTIVATIONS[op])) == {op: len(ACTIVATIONS[op])}


@pytest.mark.parametrize("backend", ["cpu", pytest.param("opencl", marks=pytest.mark.pocl)])
def test_scaled_activations(tmp_path, backend):
    x = spread(Model())
    expected = Counter(op for _, op, _ in SCALED_ACTIVATIONS) + Counter(Mul=sum(n for *_, n in SCALED_ACTIVATIONS))
    outputs = [form(x) for form, _, _ in SCALED_ACTIVATIONS]
    assert planned(tmp_path, *outputs, options=["--backend", backend]) == expected


def test_factors_that_change_the_shape_stay(tmp_path):
    x = spread(Model())
    outputs = [x * (erf(x / ROOT_2) + 1) * factor for factor in ([[[0.5]]], [[0.5], [0.25]])]
    assert planned(tmp_path, *outputs) == {"Gelu": 2, "Mul": 4}


def test_near_misses_of_activations(tmp_path):
    x = spread(Model())
    assert not planned(tmp_path, *(form(x) for form in NO_ACTIVATIONS)).keys() & ACTIVATIONS.keys()


def test_a_part_that_others_read_stays(tmp_path):
    x = spread(Model()) * [[2], [3]]
    gate = sigmoid(x)
    assert planned(tmp_path, x * gate * x.model.input(x.shape), gate) == {"Mul": 2, "Sigmoid": 1, "Silu": 1}


@pytest.mark.parametrize("mode", ["never", "always"])
def test_other_modes_of_lowering_run_the_parts(tmp_path, mode):
    x = spread(Model())
    assert "Silu" not in planned(tmp_path, x * sigmoid(x), options=["--backend", "cpu", "--set", f"lowering={mode}"])


# ---- Norms ----


NO_NORMS = [
    lambda x: layer_norm(x, 1),
    lambda x: layer_norm(x, 0, 2),
    lambda x: x / sqrt((x**2).mean(keep=False) + 1e-2),
    lambda x: x / sqrt((x**2).mean(op="ReduceSum") / 5 + 1e-2),
    lambda x: x / sqrt((x**4).mean() + 1e-2),
    lambda x: x / (sqrt((x**2).mean()) + 1e-2),
    lambda x: x * sqrt((x**2).mean() + 1e-2),
    lambda x: x / sqrt((x**2).mean() + -1e-2),
    lambda x: x / sqrt(((x - x.mean()) ** 2).mean() + 1e-2),
    lambda x: (x - x.mean()) / sqrt((x**2).mean() + 1e-2),
    lambda x: (x - x.mean(1, 2)) / sqrt(((x - x.mean()) ** 2).mean() + 1e-2),
    lambda x: flax_norm(x, floor=1),
]


@pytest.mark.parametrize("op", NORMS)
def test_norms(tmp_path, op):
    x = Model().input((6, 6, 6))
    assert planned(tmp_path, *(form(x) for form in NORMS[op])) == {op: len(NORMS[op])}


def test_near_misses_of_norms(tmp_path):
    x = Model().input((6, 6, 6))
    assert not planned(tmp_path, *(form(x) for form in NO_NORMS)).keys() & NORMS.keys()


def test_what_is_no_parameter_of_a_norm(tmp_path):
    x = Model().input((6, 6, 6))
    shared = layer_norm(x)
    outputs = [layer_norm(x) * (6, 1), (layer_norm(x) + (6,)) * (6,), rms_norm(x) + (6,), shared * (6,), shared]
    assert planned(tmp_path, *outputs) == {"LayerNormalization": 3, "RMSNormalization": 1, "Mul": 3, "Add": 1}


# ---- Attention ----

SIZES = {"all differ": (2, 3, 5, 7, 8), "all equal": (4, 4, 4, 4, 4), "ones": (1, 1, 1, 3, 2)}
each_size = pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES.keys())


def flat(x):
    return x.reshape(-1, *x.shape[-2:])


def guard(weights, replacement=0):
    return where(invert(weights.equal(weights)), replacement, weights)


NAN_GUARD = {"ReduceSum": 1, "Mul": 1, "Equal": 1, "Where": 1}


def by_einsum(q, k, v):
    scores = (flat(q / 3) @ flat(swap(k))).reshape(*q.shape[:3], -1)
    return (flat(scores.softmax()) @ flat(v)).reshape(*q.shape[:3], -1)


ATTENTIONS = [
    lambda q, k, v: (q @ swap(k)).softmax() @ v,
    lambda q, k, v: (q @ swap(k) / 3).softmax() @ v,
    lambda q, k, v: (0.3 * q @ swap(k)).softmax() @ v,
    lambda q, k, v: (q @ swap(k / 3)).softmax() @ v,
    lambda q, k, v: guard(((q * 0.6) @ (swap(flat(k)).reshape(*swap(k).shape) * 0.6)).softmax()) @ v,
    lambda q, k, v: ((flat(q) @ swap(flat(k))).softmax() @ flat(v)).reshape(*q.shape[:3], -1),
    lambda q, k, v: swap(swap(v) @ swap(swap(k @ swap(q)).softmax())),
    lambda q, k, v: (q @ swap(k) + np.zeros((q.shape[2], k.shape[2]))).softmax() @ v,
    by_einsum,
]


@each_size
def test_attention_leaves_nothing_else(tmp_path, sizes):
    q, k, v = operands(sizes)
    ops = planned(tmp_path, *(merge(form(q, k, v)) for form in ATTENTIONS))
    assert ops == {"Attention": len(ATTENTIONS)} | NAN_GUARD


def repeated(x, times):
    n, h, t, d = x.shape
    return x.reshape(n, h, 1, t, d).expand(n, h, times, t, d).reshape(n, h * times, t, d)


def test_query_heads_that_share_keys(tmp_path):
    q, k, v = operands((2, 6, 5, 7, 4), key_heads=2)
    mask = q.model.input((2, 6, 5, 7))
    forms = [
        guard((q @ swap(repeated(k, 3)) + mask).softmax()) @ repeated(v, 3),
        (q.reshape(2, 2, 15, 4) @ swap(k)).softmax() @ v,
        (q.reshape(2, 2, 3, 5, 4) @ swap(k).reshape(2, 2, 1, 4, 7)).softmax() @ v.reshape(2, 2, 1, 7, 6),
    ]
    guarded, *others = (merge(y.reshape(2, 6, 5, 6)) for y in forms)
    assert planned(tmp_path, *others) == {"Attention": 2}
    # The moves repeat one row of the guard for each query head.
    assert planned(tmp_path, guarded).keys() - {"Reshape", "Transpose", "Expand"} == {"Attention", *NAN_GUARD}


def test_key_heads_that_a_gather_repeats(tmp_path):
    q, k, v = operands((2, 6, 5, 7, 4), key_heads=3)

    def attention(indices):
        return merge((q @ swap(k.take(indices, 1))).softmax() @ v.take(indices, 1))

    assert planned(tmp_path, attention([0, 0, 1, 1, 2, 2]), attention([0, -3, 1, 1, -1, -1])) == {"Attention": 2}
    assert "Gather" not in planned(tmp_path, attention([0, 1, 2, 0, 1, 2]))
    others = [[0, 0, 1, 1, 2, 1], [0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 2, 2], [1, 1, 0, 0, 2, 2]]
    assert planned(tmp_path, *map(attention, others))["Gather"] == 2 * len(others)


def test_attention_of_any_broadcast(tmp_path):
    model, outputs = Model(), []
    batches = [(), (3,), (2, 1), (1, 3), (2, 3)]
    made = {batch: [model.input((*batch, 4, 4)) for _ in range(4)] for batch in batches}
    for chosen in itertools.product(batches, repeat=4):
        if model.random.random() < 0.15:
            q, k, v, mask = (made[batch][i] for i, batch in enumerate(chosen))
            outputs.append((q @ k + mask).softmax() @ v)
    assert planned(tmp_path, *outputs)["Attention"] > len(outputs) / 3


def keeps(model, *shape):
    """Hides some keys from each query, and all of them from the first."""
    keep = model.random.random(shape) < 0.6
    keep[..., 0] = True
    keep.reshape(-1, shape[-1])[0] = False
    return keep


def additive(scores, fill, *shape):
    return scores.model.input(np.where(keeps(scores.model, *shape), 0, fill))


def choice(scores, *shape):
    return scores.model.input(keeps(scores.model, *shape))


MASKS = [
    lambda s: s + additive(s, -np.inf, 2, 1, 1, 7),
    lambda s: additive(s, -np.inf, 5, 7) + s,
    lambda s: s + additive(s, LOWEST, 2, 1, 5, 7),
    lambda s: s + np.where(keeps(s.model, 5, 7), 0, -np.inf),
    lambda s: (s + s.model.input((3, 5, 7))) * 0.5 + additive(s, -np.inf, 2, 1, 1, 7),
    lambda s: s + s.model.input((5, 1)),
    lambda s: where(choice(s, 5, 7), s, -np.inf),
    lambda s: where(choice(s, 2, 1, 5, 7), s, -1e9),
    lambda s: where(invert(choice(s, 2, 1, 1, 7)), LOWEST, s),
    lambda s: where(choice(s, 5, 7), s, LOWEST) + s.model.input((3, 1, 7)),
    lambda s: (flat(s) + additive(s, -np.inf, 6, 1, 7)).reshape(*s.shape),
]


@pytest.mark.parametrize("backend", ["reference", "cpu", pytest.param("opencl", marks=pytest.mark.pocl)])
def test_masks_with_rows_that_see_no_key(tmp_path, backend):
    """Such a row is NaN if the mask is -inf, zero with the guard, and the values' mean if the mask is finite."""
    q, k, v = operands(SIZES["all differ"])
    forms = itertools.product(MASKS, [guard, lambda weights: weights])
    outputs = [merge(after(mask(q @ swap(k)).softmax()) @ v) for mask, after in forms]
    assert np.isnan(outputs[1].value).any() and np.isfinite(outputs[0].value).all()
    ops = planned(tmp_path, *outputs, options=["--backend", backend])
    assert ops["Attention"] == len(outputs) and not ops.keys() & {"Softmax", "Transpose", "MatMul"}


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_a_key_that_no_query_sees_may_be_infinite(tmp_path, backend):
    model = Model()
    keys = model.array((2, 3, 7, 4))
    keys[0, :, 5], keys[0, :, 6], keys[1, :, 6] = np.inf, np.nan, -np.inf
    q, k, v = model.input((2, 3, 5, 4)), model.input(keys), model.input((2, 3, 7, 4))
    padding = np.isfinite(keys[:, :1, None, :, 0])
    causal = np.tri(5, 7, dtype=bool)
    masks = [
        lambda s: where(model.input(padding), s, -np.inf),
        lambda s: where(model.input(~padding), LOWEST, s) + model.input((3, 5, 7)),
        lambda s: where(model.input(causal), s, -1e9),
        lambda s: where(model.constant(~causal), -np.inf, s),
    ]
    outputs = [mask(q @ swap(k)).softmax() @ v for mask in masks]
    assert all(np.isfinite(output.value).all() for output in outputs)
    assert planned(tmp_path, *outputs, options=["--backend", backend])["Attention"] == len(outputs)


EVERYWHERE = [
    ("--backend", "reference"),
    ("--backend", "cpu"),
    pytest.param(("--backend", "opencl"), marks=pytest.mark.pocl),
]


@pytest.mark.parametrize("options", EVERYWHERE)
def test_a_where_hides_a_nan_from_some_queries(tmp_path, options):
    model = Model()
    queries, keys, keep = model.array((2, 5, 4)), model.array((2, 5, 4)), np.tri(5, k=-1, dtype=bool)
    queries[:, 0], keys[:, 3] = np.nan, np.nan
    q, k, v = model.input(queries), model.input(keys), model.input((2, 5, 4))
    outputs = [where(model.input(keep), q @ swap(k), fill).softmax() @ v for fill in (LOWEST, -1e9)]
    assert all(np.isfinite(y.value[:, :4]).all() and np.isnan(y.value[:, 4]).all() for y in outputs)
    assert planned(tmp_path, *outputs, options=options)["Attention"] == 2


@pytest.mark.parametrize("options", EVERYWHERE)
def test_a_guard_hides_nan_in_the_weights_but_not_in_the_values(tmp_path, options):
    model = Model()
    queries, values = model.array((2, 4, 5, 4)), model.array((2, 2, 7, 3))
    queries[0, 1, 2, 0], queries[1, 3, 0, 0], values[1, 1, 6, 2] = np.nan, np.nan, np.nan
    q, k, v = model.input(queries), model.input((2, 2, 7, 4)), model.input(values)
    y = guard((q @ swap(repeated(k, 2))).softmax()) @ repeated(v, 2)
    assert not y.value[0, 1, 2].any() and np.isnan(y.value).sum() == 10
    assert planned(tmp_path, y, options=options)["Attention"] == 1


NO_ATTENTIONS = [
    lambda s, v: s.softmax(2) @ v,
    lambda s, v: swap(s.softmax()) @ v,
    lambda s, v: v @ s.softmax(),
    lambda s, v: (s * -1).softmax() @ v,
    lambda s, v: (s * 0).softmax() @ v,
    lambda s, v: (s * (4, 1, 1)).softmax() @ v,
    lambda s, v: (1 / s).softmax() @ v,
    lambda s, v: (s + s).softmax() @ v,
    lambda s, v: tanh(s).softmax() @ v,
    lambda s, v: s.transpose(0, 2, 1, 3).softmax() @ v,
    lambda s, v: s.reshape(4, 4, 2, 8).softmax().reshape(4, 4, 4, 4) @ v,
    lambda s, v: where(choice(s, 4, 4), s, -5).softmax() @ v,
    lambda s, v: (where(choice(s, 4, 4), s, -1e9) + additive(s, LOWEST, 4, 1, 1, 4)).softmax() @ v,
    lambda s, v: guard((s + additive(s, -np.inf, 4, 4)).softmax(), 1) @ v,
    lambda s, v: (lambda weights: weights @ v + weights)(s.softmax()),
    lambda s, v: s.softmax() @ v + s,
    lambda s, v: s.softmax() @ (4, 4),
]


def test_near_misses_of_attention(tmp_path):
    q, k, v = (heads(model, 4, 4, 4, 4) for model in [Model()] * 3)
    assert "Attention" not in planned(tmp_path, *(form(q @ swap(k), v) for form in NO_ATTENTIONS), tolerance=2e-4)


# ---- Rotary embedding ----


def projected(x, count, bias=False):
    y = x @ x.model.constant(x.model.array((8, count * 6)) / 3)
    return (y + (count * 6,) if bias else y).reshape(2, 5, count, 6).transpose(0, 2, 1, 3)


@pytest.mark.parametrize("table", [(5,), (1, 3, 5), (2, 1, 5)])
def test_rotary_embedding_before_attention(tmp_path, table):
    x = Model().input((2, 5, 8))
    q, k = rotated(projected(x, 3), table), rotated(projected(x, 3, bias=True), table, negate=True)
    y = merge((q @ swap(k)).softmax() @ projected(x, 3))
    assert planned(tmp_path, y) == {"MatMul": 3, "Add": 1, "RotaryEmbedding": 2, "Attention": 1}


def test_rotary_embedding_by_itself(tmp_path):
    model = Model()
    sources = [
        lambda: heads(model, 2, 3, 5, 6),
        lambda: model.input((2, 3, 5, 6)),
        lambda: model.input((2, 3, 30)).reshape(2, 3, 5, 6),
        lambda: projected(model.input((2, 5, 8)), 3),
    ]
    outputs = [rotated(source(), table) for source in sources for table in [(5,), (3, 1), (2, 3, 5), ()]]
    assert planned(tmp_path, *outputs)["RotaryEmbedding"] == len(outputs)


@pytest.mark.parametrize("distance", [1, 3], ids=["neighbours", "halves"])
def test_rotary_embedding_by_gather(tmp_path, distance):
    model = Model()
    x = model.input((2, 5, 8))
    q = rotated_by_gather(projected(x, 3), (3, 5), distance)
    k = rotated_by_gather(projected(x, 3, bias=True), (5,), distance, own_signs=True)
    y = merge((q @ swap(k)).softmax() @ projected(x, 3))
    assert planned(tmp_path, y) == {"MatMul": 3, "Add": 1, "RotaryEmbedding": 2, "Attention": 1}
    sources = [heads(model, 2, 3, 5, 6), model.input((2, 3, 5, 6))]
    outputs = [rotated_by_gather(x, table, distance) for x in sources for table in [(5,), (3, 1), (2, 3, 5), ()]]
    assert planned(tmp_path, *outputs)["RotaryEmbedding"] == len(outputs)
    spoilt = [rotated_by_gather(sources[1], (5,), distance, spoil=part) for part in range(3)]
    assert "RotaryEmbedding" not in planned(tmp_path, *spoilt)


def test_a_rotation_joins_the_projection_of_a_board(tmp_path):
    x = Model().input((2, 3, 3, 8))
    q, k, v = ((x @ (8, 12) + (1, 1, 1, 12)).reshape(2, 9, 2, 6).transpose(0, 2, 1, 3) for _ in "qkv")
    y = merge((rotated_by_gather(q, (2, 9), 1) @ swap(rotated_by_gather(k, (2, 9), 1)) / 9).softmax() @ v)
    planned(tmp_path, y)
    steps = miai_json("info", x.model.write(tmp_path, [y]), "--backend", "cpu")["plan"]["steps"]
    assert sorted(step["kernel"].split("_")[0] for step in steps) == ["attention", "gemm", "gemm", "gemm"]


def test_near_misses_of_rotary_embedding(tmp_path):
    x = Model().input((2, 3, 5, 6))
    unswapped = concat(x.model, 3, x.part(0, 3), x.part(3, 6)) * [-1, -2, -3, 1, 2, 3] + x * [1, 2, 3, 1, 2, 3]
    assert "RotaryEmbedding" not in planned(tmp_path, rotated(x, (5,), spoil=0), rotated(x, (5,), spoil=1), unswapped)


# ---- Padding and moves ----


def test_zeros_before_a_conv(tmp_path):
    x = Model().input((2, 3, 4, 4))
    everywhere = padded(padded(padded(x, 1, 1, 2), 2, 2, 1), 3, 1, 3)
    assert planned(tmp_path, conv(everywhere, (2, 6, 2, 2)), conv(padded(x, 1, 0, 1), (2, 4, 2, 2))) == {"Conv": 2}


def test_padding_that_stays(tmp_path):
    x = Model().input((2, 3, 4, 4))
    infinite = np.ones((1, 4, 2, 2))
    infinite[0, 3, 1, 1] = np.inf
    outputs = [conv(padded(x, 2, 1, 1, 0.5), (2, 3, 2, 2)), conv(padded(x, 0, 1, 0), (2, 3, 2, 2))]
    assert planned(tmp_path, *outputs, conv(padded(x, 1, 0, 1), infinite)) == {"Conv": 3, "Concat": 3}


def test_empty_parts_of_a_concat(tmp_path):
    assert planned(tmp_path, tanh(padded(Model().input((2, 3)), 1, 0, 0))) == {"Tanh": 1}


def test_random_chains_of_moves(tmp_path):
    model, outputs = Model(), []
    x = model.input((2, 2, 3, 2))
    shapes = [(24,), (4, 6), (6, 4), (2, 12), (12, 2), (2, 2, 6), (2, 6, 2), (3, 2, 4), (2, 2, 3, 2), (4, 1, 3, 2)]
    for _ in range(150):
        y = x
        for _ in range(model.random.integers(2, 5)):
            y = y.reshape(*shapes[model.random.integers(len(shapes))])
            y = y.transpose(*model.random.permutation(len(y.shape)).tolist())
        outputs.append(y)
    planned(tmp_path, *outputs)
    assert planned(tmp_path, tanh(swap(swap(x.reshape(4, 6)).reshape(6, 2, 2).transpose(1, 2, 0).reshape(4, 6)))) == {
        "Reshape": 1,
        "Transpose": 1,
        "Tanh": 1,
    }


def test_steps_name_nodes_of_the_model(tmp_path):
    q, k, v = operands(SIZES["all differ"])
    weights = (q @ swap(k)).softmax()
    normed = rms_norm(merge(weights @ v))
    y = normed * sigmoid(normed)
    steps = miai_json("info", q.model.write(tmp_path, [y]), "--backend", "cpu")["plan"]["steps"]
    assert [step["nodes"] for step in steps] == [[weights.name], [normed.name], [y.name]]


def test_localising_searches_the_graph_that_ran(tmp_path):
    """The faulty Div of the norm never runs, so the other is to blame."""
    x = Model().input((3, 6))
    y = rms_norm(x) / x.model.input(np.full((3, 6), 2))
    report = miai_json("check", x.model.write(tmp_path, [y]), *faulty.options("nan"), status=1)
    assert [each["name"] for each in report["localisation"]["fault"]["nodes"]] == [y.name]
