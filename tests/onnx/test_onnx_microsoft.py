"""The float ops of com.microsoft, against ONNX Runtime. A model holds many nodes, to save runs."""

import math

import numpy as np
import pytest
from onnx_models import agree, helper, make_model, one_op, onnx, refusal, run_onnxruntime, save
from support import miai, miai_json, run_model, write_inputs

F32, I32 = np.float32, np.int32
DOMAIN = "com.microsoft"
fixed_and_symbolic = pytest.mark.parametrize("symbolic", [False, True])
rng = np.random.default_rng(16)


def normal(*shape):
    return rng.standard_normal(shape).astype(F32)


def ints(*values):
    return np.array(values, I32)


def coins(*shape):
    """A mask that always shows the first key."""
    mask = rng.integers(0, 2, shape).astype(I32)
    mask[..., 0] = 1
    return mask


def case(op, *arrays, outputs=(0,), constant=(), domain=DOMAIN, **attrs):
    return op, arrays, outputs, constant, {"domain": domain, **attrs}


def model_of(cases, symbolic=False):
    """A node for each case. Output k of case i is named "OPi_yk"."""
    nodes, inputs, constants = [], {}, {}
    for number, (op, arrays, outputs, constant, attrs) in enumerate(cases):
        names = ["" if array is None else f"{op}{number}_x{i}" for i, array in enumerate(arrays)]
        for i, array in enumerate(arrays):
            if array is not None:
                (constants if i in constant else inputs)[names[i]] = np.asarray(array)
        results = [f"{op}{number}_y{k}" if k in outputs else "" for k in range(max(outputs) + 1)]
        nodes.append(helper.make_node(op, names, results, **attrs))
    model = make_model(nodes, inputs, [name for n in nodes for name in n.output if name], 21, constants, symbolic)
    for output in model.graph.output:
        if output.name.endswith("_y3"):  # ONNX Runtime infers no type for the scores
            output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return model, inputs


def match_runtime(folder, cases, symbolic=False, backend="cpu"):
    agree(folder, *model_of(cases, symbolic), "--backend", backend)


def match_formulas(folder, pairs):
    """For ops that ONNX Runtime has only on GPUs: pairs of a case and its first output."""
    model, inputs = model_of([each for each, _ in pairs])
    expected = {o.name: y.astype(F32) for o, (_, y) in zip(model.graph.output, pairs, strict=True)}
    agree(folder, model, inputs, expected=expected)


def on_runtime(*parts, **attrs):
    return next(iter(run_onnxruntime(*model_of([case(*parts, **attrs)])).values()))


@fixed_and_symbolic
def test_activations_and_products(tmp_path, symbolic):
    x, image, kernels = normal(2, 3, 8), normal(2, 4, 6, 5), normal(6, 2, 3, 3)
    cases = [
        case("Gelu", x),
        case("BiasGelu", x, normal(8)),
        case("FastGelu", x),
        case("FastGelu", x, normal(8)),
        case("QuickGelu", x),
        case("QuickGelu", x, alpha=1.0),
        case("FusedConv", image, kernels, normal(6), normal(2, 6, 4, 3), group=2, activation="Relu", constant=[1]),
        case("FusedConv", normal(1, 2, 9), normal(3, 2, 2), activation="Tanh", strides=[2], constant=[1]),
        case("FusedMatMul", normal(2, 4, 3), normal(5, 4), transA=1, transB=1, alpha=0.3),
        case("FusedMatMul", normal(4), normal(2, 4, 3), transA=1),
        case("TransposeMatMul", normal(2, 3, 4), normal(2, 5, 4), transB=1),
    ]
    for name, values in ("Sigmoid", []), ("LeakyRelu", [0.3]), ("Clip", [-0.5, 2.0]), ("HardSigmoid", [0.1, 0.4]):
        listed = {"activation_params": values} if values else {}
        cases.append(case("FusedConv", image, kernels, group=2, pads=[1] * 4, activation=name, constant=[1], **listed))
    for name, attrs in {
        "Relu": {},
        "Softplus": {},
        "Softsign": {},
        "Elu": {"activation_alpha": 0.5},
        "ThresholdedRelu": {"activation_alpha": 0.5},
        "Selu": {"activation_alpha": 0.5, "activation_gamma": 1.5},
        "HardSigmoid": {"activation_alpha": 0.1, "activation_beta": 0.3},
    }.items():
        operands = normal(3, 4), normal(5, 4), normal(5)
        cases.append(case("FusedGemm", *operands, transB=1, alpha=0.7, beta=2.0, activation=name, **attrs))
    for flip in 0, 1:
        left, right = normal(4, 2, 3, 4), normal(4, 2, 3, 4)
        cases.append(case("FusedMatMul", left, right, transBatchA=1, transBatchB=1, transA=flip, transB=1 - flip))
    match_runtime(tmp_path, cases, symbolic)


@fixed_and_symbolic
def test_norms(tmp_path, symbolic):
    x, gamma, beta = normal(2, 3, 8), normal(8), normal(8)
    ids, tables = rng.integers(0, 7, (2, 3)).astype(I32), (normal(7, 8), normal(5, 8))
    cases = [
        case("SkipLayerNormalization", x, normal(2, 3, 8), gamma, beta, normal(8), outputs=[0, 3], epsilon=0.1),
        case("SkipLayerNormalization", x * 1e-4, normal(1, 3, 8) * 1e-4, gamma),
        case("SkipLayerNormalization", x, normal(3, 8), gamma, None, normal(8)),
        case("SkipSimplifiedLayerNormalization", x, normal(2, 3, 8), gamma, normal(8), outputs=[0, 3]),
        case("SimplifiedLayerNormalization", x, gamma, domain="", epsilon=0.01, stash_type=1),
        case("SimplifiedLayerNormalization", x, normal(3, 8), domain="", axis=1),
        case("EmbedLayerNormalization", ids, None, *tables, None, gamma, beta, outputs=[0, 1]),
        case("EmbedLayerNormalization", ids, None, *tables, None, gamma, beta, None, ints([4, 0, 2]), outputs=[0, 1]),
        case(
            "EmbedLayerNormalization",
            *(ids, ids % 2, *tables, normal(2, 8), gamma, beta, ints([1, 1, 0], [1, 0, 0]), ids % 5),
            outputs=[0, 1, 2],
            mask_index_type=1,
        ),
    ]
    cases = [(*each[:3], range(2, 7), each[4]) if each[0].startswith("Embed") else each for each in cases]
    match_runtime(tmp_path, cases, symbolic)


def test_the_ops_that_onnx_runtime_has_only_on_gpus(tmp_path):
    x, bias, image, kernels = normal(2, 3, 8), normal(8), normal(2, 3, 5, 8), normal(6, 2, 3, 8)
    weights, gamma, skip = normal(8, 8), normal(8), normal(2, 8)
    gelu = np.vectorize(lambda v: v * (1 + math.erf(v / math.sqrt(2))) / 2)

    def softmax(scores):
        return np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)

    def group_norm(nhwc):
        groups = nhwc.reshape(2, 15, 2, 4)
        centred = groups - groups.mean((1, 3), keepdims=True)
        return (centred / np.sqrt(centred.var((1, 3), keepdims=True) + 1e-5)).reshape(nhwc.shape) * gamma + bias

    first, last = (0, 3, 1, 2), (0, 2, 3, 1)
    conv = on_runtime("Conv", image.transpose(first).copy(), kernels.transpose(first).copy(), domain="")
    normed = group_norm(image)
    pairs = [
        (case("BiasAdd", x, bias, x * 2), 3 * x + bias),
        (case("BiasSplitGelu", x, bias), (x + bias)[..., :4] * gelu((x + bias)[..., 4:])),
        (case("BiasSoftmax", x, skip[:, None], axis=2, is_inner_broadcast=1), softmax(x + skip[:, None])),
        (case("BiasSoftmax", x, weights[:3], axis=2, is_inner_broadcast=0), softmax(x + weights[:3])),
        (case("GemmFastGelu", x, weights, bias), on_runtime("FastGelu", x @ weights, bias)),
        (case("FusedMatMulActivation", x, weights, activation="Relu"), np.maximum(x @ weights, 0)),
        (case("NhwcConv", image, kernels), conv.transpose(last)),
        (case("GroupNorm", image, gamma, bias, groups=2, activation=1), normed / (1 + np.exp(-normed))),
        (
            case("GroupNorm", image.transpose(first).copy(), gamma, bias, groups=2, activation=0, channels_last=0),
            normed.transpose(first),
        ),
        (
            case("SkipGroupNorm", image, gamma, bias, skip, gamma, groups=2, activation=0),
            group_norm(image + skip[:, None, None] + gamma),
        ),
    ]
    match_formulas(tmp_path, pairs)


def masks(batch, queries, keys):
    return [ints(keys, keys - 2), coins(batch, keys), coins(batch, queries, keys)]


@fixed_and_symbolic
def test_attention(tmp_path, symbolic):
    x, weights, bias, past = normal(2, 4, 6), normal(6, 24) / 2, normal(24), normal(2, 2, 2, 3, 4)
    fixed = {"num_heads": 2, "constant": [1, 2]}
    cases = [case("Attention", x, weights, bias, mask, **fixed) for mask in masks(2, 4, 4)]
    cases += [
        case("Attention", x, weights, bias, num_heads=2, scale=0.3),
        case("Attention", x, weights, bias, ints(4, 3, 1, 2), **fixed),
        case("Attention", x, weights, bias, coins(2, 4), mask_filter_value=-2.0, unidirectional=1, **fixed),
        case("Attention", x, weights, bias, qkv_hidden_sizes=[6, 6, 12], **fixed),
        case("Attention", x, weights, bias, coins(2, 4), None, normal(1, 2, 4, 4), **fixed),
        case("Attention", x, weights, bias, coins(2, 7), past, unidirectional=1, outputs=[0, 1], **fixed),
        case("Attention", x[:, :1], weights, bias, None, past, unidirectional=1, outputs=[0, 1], **fixed),
        case("Attention", x, weights, bias, None, past[:, :, :, :0], unidirectional=1, outputs=[0, 1], **fixed),
    ]
    match_runtime(tmp_path, cases, symbolic)


@fixed_and_symbolic
def test_multi_head_attention(tmp_path, symbolic):
    q, k, v, past = normal(2, 3, 8), normal(2, 5, 8), normal(2, 5, 8), (normal(2, 2, 4, 4), normal(2, 2, 4, 4))
    new = q, k[:, :3], v[:, :3]

    def multi(*arrays, **attrs):
        return case("MultiHeadAttention", *arrays, num_heads=2, **attrs)

    cases = [multi(q, k, v, None, mask) for mask in masks(2, 3, 5)]
    cases += [
        multi(q, k, normal(2, 5, 12), normal(28), scale=0.2),
        multi(q, k, v, None, ints(5, 3, 0, 3, 6, 0, 5, 10)),
        multi(q, k, v, None, coins(2, 5), normal(2, 1, 3, 5), mask_filter_value=-3.0),
        multi(q, *past, normal(24)),
        multi(*new, unidirectional=1, outputs=[0, 1, 2]),
        multi(q[:, :1], k, v, unidirectional=1),
        multi(*new, normal(24), coins(2, 7), None, *past, unidirectional=1, outputs=[0, 1, 2]),
        multi(*new, None, None, normal(1, 2, 3, 7), *past, outputs=[0, 1, 2, 3]),
    ]
    match_runtime(tmp_path, cases, symbolic)


def test_packed_operands_a_square_mask_and_shared_buffers_equal_the_plain_forms(tmp_path):
    q, k, v = (normal(2, 3, 8) for _ in range(3))
    heads = [each.reshape(2, 3, 2, 4) for each in (q, k, v)]
    plain = on_runtime("MultiHeadAttention", q, k, v, num_heads=2)
    buffers = normal(2, 2, 2, 9, 4)
    used = buffers[:, :, :, :4].copy()
    layer, square = (q, normal(8, 24) / 2, normal(24)), coins(2, 1, 9, 9)
    causal = {"num_heads": 2, "unidirectional": 1}
    model, inputs = model_of([case("Attention", *layer, square[:, 0, 4:7, :7].copy(), used, outputs=[0, 1], **causal)])
    pairs = [
        (case("MultiHeadAttention", np.stack(heads, 3), num_heads=2), plain),
        (case("MultiHeadAttention", q, np.stack(heads[1:], 3), num_heads=2), plain),
        (
            case("Attention", *layer, square, buffers, None, ints(4), past_present_share_buffer=1, **causal),
            run_onnxruntime(model, inputs)["Attention0_y0"],
        ),
        (
            case("MultiHeadAttention", q, k, v, None, None, None, *buffers, ints(4), **causal),
            run_onnxruntime(
                *model_of([case("MultiHeadAttention", q, k, v, None, None, None, *used, outputs=[0, 1, 2], **causal)])
            )["MultiHeadAttention0_y0"],
        ),
    ]
    match_formulas(tmp_path, pairs)


@fixed_and_symbolic
def test_rotary_embedding(tmp_path, symbolic):
    x, positions = normal(2, 3, 16), rng.integers(0, 9, (2, 3))
    cases = [
        case("RotaryEmbedding", x, positions, normal(9, 4), normal(9, 4), constant=[2, 3]),
        case("RotaryEmbedding", x, np.array([5]), normal(9, 4), normal(9, 4), interleaved=1),
        case("RotaryEmbedding", x, positions, normal(9, 2), normal(9, 2), num_heads=2, rotary_embedding_dim=4),
        case("RotaryEmbedding", normal(2, 5, 3, 8), positions, normal(9, 4), normal(9, 4), scale=1.0),
    ]
    match_runtime(tmp_path, cases, symbolic)


def grouped(tokens, past, lengths, *rest, packed=False, outputs=(0, 1, 2), depth=16, **attrs):
    """`lengths` counts each sample's keys after the step, and `past` the room in the cache."""
    batch = len(lengths)
    q, k, v = (normal(batch, tokens, heads * depth) for heads in (4, 2, 2))
    operands = (np.concatenate([q, k, v], 2), None, None) if packed else (q, k, v)
    cache = [None if past is None else normal(batch, 2, past, depth) for _ in range(2)]
    counts = ints(*lengths) - 1, np.array(max(*lengths, tokens), I32)
    attrs.update(num_heads=4, kv_num_heads=2, outputs=outputs, constant=[7, 8])
    return case("GroupQueryAttention", *operands, *cache, *counts, *rest, **attrs)


@pytest.mark.parametrize(("symbolic", "backend"), [(False, "reference"), (True, "cpu")])
def test_group_query_attention(tmp_path, symbolic, backend):
    tables = normal(12, 8), normal(12, 8)
    cases = [
        grouped(4, None, [4, 4]),
        grouped(4, 0, [4, 4], scale=0.1, packed=True),
        grouped(1, 5, [6, 6]),
        grouped(1, 5, [6, 3], *tables, do_rotary=1),
        grouped(1, 9, [4, 7], *tables, do_rotary=1, rotary_interleaved=1, packed=True),
        grouped(3, 4, [7], *tables, do_rotary=1, depth=32),
        grouped(4, 9, [4], *tables, do_rotary=1),
        grouped(1, 5, [6, 6], *tables, np.array([[9], [2]]), do_rotary=1),
        grouped(3, 0, [3], *tables, np.array([[4, 5, 6]]), do_rotary=1),
        grouped(6, 0, [6], local_window_size=2),
        grouped(1, 7, [8, 4], local_window_size=3, softcap=0.5),
        grouped(3, 2, [5], None, None, None, normal(1, 1, 3, 5), softcap=2.0),
        grouped(3, 2, [5], None, None, None, None, normal(4)),
        grouped(3, 0, [3, 3], smooth_softmax=1),
        grouped(3, 0, [3, 3], causal=0),
        grouped(3, 2, [5], qk_output=2, outputs=[0, 1, 2, 3]),
        grouped(4, 0, [4, 2], *tables, do_rotary=1),
    ]
    match_runtime(tmp_path, cases, symbolic, backend)


def test_chunks_that_are_padded_on_the_right(tmp_path):
    """Only the rows that count are specified."""
    chunk = grouped(3, 9, [7, 4], normal(12, 8), normal(12, 8), *[None] * 7, ints(3, 1), do_rotary=1)
    model, inputs = model_of([chunk])
    expected = run_onnxruntime(model, inputs)
    got = run_model(tmp_path, save(tmp_path, model), inputs, "--backend", "cpu")
    for k, rows in enumerate([np.s_[1, :1], np.s_[1, :, :4], np.s_[1, :, :4]]):
        for part in np.s_[0, ..., :7, :], rows:
            name = f"GroupQueryAttention0_y{k}"
            np.testing.assert_allclose(got[name][part], expected[name][part], atol=1e-5)


def test_layers_share_their_mask_only_where_it_is_the_same(tmp_path):
    """The layers are chained, have one seqlens_k and one table, and differ in their windows."""

    def stack(windows):
        first, inputs = model_of([grouped(1, 5, [6, 4], normal(12, 8), normal(12, 8), do_rotary=1)], symbolic=False)
        layers = [helper.make_node("Identity", [first.graph.node[0].input[0]], ["y0"])]
        for i, window in enumerate(windows):
            layer = onnx.NodeProto.FromString(first.graph.node[0].SerializeToString())
            layer.input[0], layer.output[:] = f"y{i}", [f"y{i + 1}", f"k{i}", f"v{i}"]
            layer.attribute.append(helper.make_attribute("local_window_size", window))
            layers.append(layer)
        constants = {each.name: onnx.numpy_helper.to_array(each) for each in first.graph.initializer}
        return make_model(layers, inputs, [layers[-1].output[0]], constants=constants), inputs

    def count_steps(windows):
        model, inputs = stack(windows)
        given = write_inputs(tmp_path / "in", inputs)
        return len(miai_json("info", save(tmp_path, model), "--backend", "cpu", "--input-dir", given)["plan"]["steps"])

    agree(tmp_path, *stack([-1, 2, -1, 2, 3]))
    assert count_steps([2, 2, 2]) < count_steps([2, 3, 4])


@pytest.mark.parametrize("looks_ahead", [0, 1])
def test_relative_position_bias(tmp_path, looks_ahead):
    """ONNX Runtime has it only on GPUs, so the buckets are those of the T5 paper's model, with 32 of them."""
    starts = {
        1: [*range(8), 8, 12, 16, 23, 32, 46, 64, 91],
        0: [*range(16), 16, 19, 21, 24, 27, 31, 35, 40, 46, 52, 59, 67, 77, 87, 99, 113],
    }[looks_ahead]
    table, behind = normal(3, 32), np.arange(150)[:, None] - np.arange(150)
    buckets = np.searchsorted(starts, abs(behind) if looks_ahead else behind.clip(0), "right") - 1
    lengths = [np.array(150)] * 2
    bias = case("RelativePositionBias", table.reshape(32, 3), *lengths, max_distance=128, is_bidirectional=looks_ahead)
    match_formulas(tmp_path, [(bias, table[None, :, buckets + 16 * looks_ahead * (behind < 0)])])


def test_attention_is_one_kernel(tmp_path):
    cases = [
        grouped(1, 5, [6, 3]),
        case("Attention", normal(2, 4, 6), normal(6, 24), normal(24), coins(2, 4), num_heads=2),
    ]
    for op, arrays, outputs, _, attrs in cases:
        model, _ = model_of([(op, arrays, outputs, range(1, 9), attrs)])
        report = miai("bench", save(tmp_path, model), "--backend", "cpu", "--profile", "--seconds", 0.01).stdout
        assert "Softmax" not in report and "Attention" in report


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (case("Attention", normal(1, 2, 4), normal(4, 12), num_heads=2, do_rotary=1), "do_rotary is not supported"),
        (case("Attention", normal(1, 2, 4), normal(4, 13), num_heads=2), "must have the columns"),
        (case("Attention", normal(1, 2, 4), normal(4, 12), num_heads=2**62), "num_heads must divide"),
        (case("MultiHeadAttention", normal(1, 2, 4), num_heads=2), "input 1 is left out"),
        (case("FusedGemm", normal(2, 2), normal(2, 2), activation="Fancy"), "activation 'Fancy' is not supported"),
        (grouped(1, 2, [3], sliding_window_cache=1), "sliding_window_cache is not supported"),
        (grouped(1, 2, [3], k_quant_type="PER_TENSOR"), "k_quant_type 'PER_TENSOR' is not supported"),
        (grouped(1, 2, [3], do_rotary=1), "needs cos_cache"),
        (case("BeamSearch", normal(2)), "com.microsoft.BeamSearch"),
    ],
)
def test_other_forms_are_refused_by_name(tmp_path, refused, message):
    assert message in refusal(tmp_path, model_of([refused])[0])


def test_an_op_belongs_to_its_domain(tmp_path):
    assert "not supported" in refusal(tmp_path, one_op("FastGelu", [normal(2)])[0])
    assert "not supported" in refusal(tmp_path, one_op("Relu", [normal(2)], domain=DOMAIN)[0])


@pytest.mark.parametrize(("last_key", "message"), [(6, "seqlens_k must be"), (-1, "seqlens_k must be"), (5, "cache")])
def test_lengths_that_do_not_fit_fail_the_run(tmp_path, last_key, message):
    model, inputs = model_of([grouped(1, 3, [6])])
    inputs["GroupQueryAttention0_x5"] = ints(last_key)
    failed = miai(
        "run", save(tmp_path, model), "--input-dir", write_inputs(tmp_path, inputs), "--backend", "cpu", status=2
    )
    assert message in failed.stderr
