"""LinearAttention against ONNX Runtime, which has it in its own domain. ONNX's node tests cover the standard op."""

import numpy as np
import pytest
from onnx_models import agree, one_op, refusal

KEY, VALUE = 4, 3  # the sizes of a head


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32) / 2


def layer(rule, heads, tokens=5, past=True, gates=1, rates=None, **rest):
    """`heads` are those of the queries, the keys and the values."""
    queries, keys, values = heads
    arrays = [
        normal(2, tokens, queries * KEY),
        -(normal(2, tokens, keys * KEY) ** 3),
        normal(2, tokens, values * VALUE),
    ]
    arrays.append(normal(2, values, KEY, VALUE) if past else None)
    arrays.append(-abs(normal(2, tokens, values * gates)) if "gated" in rule else None)
    arrays.append(abs(normal(2, tokens, rates or values)) if "delta" in rule else None)
    shapes = {f"x{i}": ["batch", "tokens", a.shape[2]] for i, a in enumerate(arrays) if a is not None and i != 3}
    attrs = {"update_rule": rule, "q_num_heads": queries, "kv_num_heads": values, "domain": "com.microsoft", **rest}
    return one_op("LinearAttention", arrays, outputs=2, symbolic=shapes, **attrs)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize("heads", [(2, 2, 2), (6, 2, 2), (2, 2, 4)])
def test_each_rule_and_grouping(tmp_path, rule, heads):
    agree(tmp_path, *layer(rule, heads))


@pytest.mark.parametrize(
    "form", [{"tokens": 1}, {"past": False}, {"gates": KEY}, {"rates": 1}, {"scale": 0.3}], ids=str
)
def test_other_forms(tmp_path, form):
    agree(tmp_path, *layer("gated_delta", (4, 2, 2), **form))


def test_the_states_of_all_tokens(tmp_path):
    q, k, v = normal(1, 5, KEY), -(normal(1, 5, KEY) ** 3), normal(1, 5, 2 * VALUE)
    attrs = {"update_rule": "linear", "q_num_heads": 1, "kv_num_heads": 1, "v_num_heads": 2}
    states = np.einsum("btk,bthv->bthkv", k, v.reshape(1, 5, 2, VALUE)).cumsum(1)
    y = np.einsum("btk,bthkv->bthv", q / 2, states).reshape(v.shape)
    model, inputs = one_op("LinearAttention", [q, k, v], 29, outputs=3, **attrs)
    agree(tmp_path, model, inputs, expected={"y0": y, "y1": states[:, -1], "y2": states})


@pytest.mark.parametrize(
    ("attrs", "saying"),
    [
        ({"q_num_heads": 0}, "must be positive"),
        ({"q_num_heads": 3}, "divide the widths"),
        ({"kv_num_heads": 2**62}, "divide the widths"),
        ({"update_rule": "linear"}, "decay is for the gated rules"),
    ],
)
def test_misfits_are_refused(tmp_path, attrs, saying):
    assert saying in refusal(tmp_path, layer("gated", (2, 2, 2), **attrs)[0])


def test_the_convolution_that_goes_with_it(tmp_path):
    arrays = [normal(2, 3, 5), normal(3, 1, 4), normal(3), normal(2, 3, 3)]
    attrs = {"ndim": 1, "activation": "silu", "domain": "com.microsoft"}
    agree(tmp_path, *one_op("CausalConvWithState", arrays, constant=(1, 2), outputs=2, **attrs))
