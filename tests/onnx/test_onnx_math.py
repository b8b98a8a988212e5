"""ONNX's arithmetic, reductions, products, norms, attention and losses. A model holds many nodes, to save runs."""

import numpy as np
import pytest
from onnx_models import agree, agree_on_op, helper, make_model, one_op, onnx, refusal, save
from support import miai, run_model, write_inputs

reference = pytest.importorskip("onnx.reference")

F32, INF, NAN = np.float32, np.inf, np.nan
TYPE = onnx.TensorProto
on_both_backends = pytest.mark.parametrize("backend", ["reference", "cpu"])
fixed_and_symbolic = pytest.mark.parametrize("symbolic", [False, True])


def normal(*shape):
    return np.random.default_rng([7, *shape]).standard_normal(shape).astype(F32)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng([7, *shape]).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def case(op, *arrays, outputs=1, constant=(), **attrs):
    return op, arrays, outputs, constant, attrs


def model_of(cases, opset, symbolic=False):
    """A node for each case. Output k of case i is named "OPi_yk"."""
    nodes, inputs, constants = [], {}, {}
    for number, (op, arrays, outputs, constant, attrs) in enumerate(cases):
        names = ["" if array is None else f"{op}{number}_x{i}" for i, array in enumerate(arrays)]
        for i, array in enumerate(arrays):
            if array is not None:
                (constants if i in constant else inputs)[names[i]] = np.asarray(array)
        nodes.append(helper.make_node(op, names, [f"{op}{number}_y{k}" for k in range(outputs)], **attrs))
    results = [name for node in nodes for name in node.output]
    return make_model(nodes, inputs, results, opset, constants, symbolic), inputs


def match_runtime(folder, cases, opset=21, symbolic=False):
    agree(folder, *model_of(cases, opset, symbolic))


def match_reference(folder, cases, opset, symbolic=False):
    model, inputs = model_of(cases, opset, symbolic)
    with np.errstate(all="ignore"):
        values = reference.ReferenceEvaluator(model).run(None, inputs)
    agree(folder, model, inputs, expected={o.name: v for o, v in zip(model.graph.output, values, strict=True)})


def match_values(folder, pairs, opset=21, backend="cpu", symbolic=False, relative=1e-6, absolute=0):
    """Each pair is a case and its first output, which is held to a share of each element, however small."""
    model, inputs = model_of([each for each, _ in pairs], opset, symbolic)
    results = run_model(folder, save(folder, model), inputs, "--backend", backend, "--threads", 1)
    for number, (each, expected) in enumerate(pairs):
        name = f"{each[0]}{number}_y0"
        got, expected = results[name], np.asarray(expected)
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), name
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(got, expected, rtol=relative, atol=absolute, err_msg=name)
        else:
            np.testing.assert_array_equal(got, expected, err_msg=name)


def whole_range():
    near_one = 2.0 ** -np.arange(1, 25)
    sizes = [np.geomspace(1e-37, 3e38, 1500), np.linspace(0, 3, 301), 1 - near_one, 1 + near_one, [88.7, 89.4, INF]]
    sizes = np.concatenate(sizes).astype(F32)
    return np.concatenate([sizes, -sizes, [F32(NAN)]])


@on_both_backends
def test_functions_are_accurate_over_the_whole_range(tmp_path, backend):
    functions = {
        "Expm1": np.expm1,
        "Log1p": np.log1p,
        "Tan": np.tan,
        "Asin": np.arcsin,
        "Acos": np.arccos,
        "Atan": np.arctan,
        "Sinh": np.sinh,
        "Cosh": np.cosh,
        "Asinh": np.arcsinh,
        "Acosh": np.arccosh,
        "Atanh": np.arctanh,
        "Ceil": np.ceil,
        "Sign": np.sign,
        "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    }
    x = whole_range()
    with np.errstate(all="ignore"):
        pairs = [(case(op, x), function(x.astype(np.float64)).astype(F32)) for op, function in functions.items()]
    match_values(tmp_path, pairs, 29, backend)


@on_both_backends
def test_powers_of_and_to_integers_are_exact(tmp_path, backend):
    bases, exponents = [3, -3, 7, -1, -1, 1, 2, 0], [39, 21, 0, 2**40 + 1, -4, -5, -1, 0]
    exact = np.array([3**39, -(3**21), 1, -1, 1, 1, 0, 1])
    pairs = [
        (case("Pow", np.array(bases), np.array(exponents)), exact),
        (case("Pow", np.array(bases), np.array(exponents), constant=[1]), exact),
        (case("Pow", np.int32([3, -5]), F32([19, 13])), np.int32([3**19, -(5**13)])),
        (case("Pow", F32([-1, -1, -2, -2]), np.array([2**24 + 1, 2**24 + 2, 3, -2])), F32([-1, 1, -8, 0.25])),
        (case("Pow", np.float16([1, 4]), F32([1e6, 0.5])), np.float16([1, 2])),
    ]
    match_values(tmp_path, pairs, backend=backend)


@pytest.mark.parametrize("dtype", [F32, np.float16])
def test_activations_and_variadic_ops(tmp_path, dtype):
    x, row = (3 * normal(2, 3, 5)).astype(dtype), normal(5).astype(dtype)
    cases = [case(op, x) for op in ("Softsign", "HardSwish", "Selu", "HardSigmoid", "LeakyRelu", "Reciprocal", "Mish")]
    cases += [case(op, x, alpha=0.7) for op in ("Elu", "LeakyRelu", "ThresholdedRelu", "Selu", "HardSigmoid")]
    cases += [case(op, x, row, row[:1]) for op in ("Min", "Max", "Sum", "Mean")]
    cases += [case("PRelu", x, row), case("Shrink", x, lambd=1.5, bias=0.5), case("Gelu", x, approximate="tanh")]
    cases += [case("Clip", x, None, dtype(1)), case("Clip", x, dtype(2), dtype(1)), case("Dropout", x, outputs=2)]
    match_runtime(tmp_path, cases, symbolic=True)


def test_ops_of_opset_7_keep_their_old_meaning(tmp_path):
    x, each = normal(2, 3, 4), normal(3, 4)
    cases = [case(op, x, **axis) for op in ("Softmax", "LogSoftmax", "Hardmax") for axis in ({}, {"axis": 0})]
    cases += [case("Clip", x, min=-0.5), case("ReduceSum", x, axes=[0, 2], keepdims=0), case("ReduceL2", x, axes=[1])]
    cases += [case("BatchNormalization", x, each, each + 1, -each, each * each, spatial=0)]
    match_runtime(tmp_path, cases, 7, symbolic=True)


@pytest.mark.parametrize("constant", [(), (1,)])
def test_reductions(tmp_path, constant):
    x = np.abs(normal(2, 3, 4))
    kinds = ("Sum", "Prod", "Min", "Max", "Mean", "L1", "L2", "SumSquare", "LogSum", "LogSumExp")
    cases = [
        case(f"Reduce{kind}", x, np.array(axes), constant=constant, keepdims=keep)
        for kind in kinds
        for axes, keep in (([-1, 0], 0), ([1], 1))
    ]
    match_runtime(tmp_path, cases + [case(f"Reduce{kind}", x, keepdims=0) for kind in kinds], symbolic=True)


@on_both_backends
def test_reductions_at_the_edges(tmp_path, backend):
    def rows(op, x):
        return case(op, x, np.array([1]), keepdims=0, constant=[1])

    empty, signed, no_axes = np.zeros((2, 0), F32), F32([-2, 3]), np.zeros(0, np.int64)
    ties = F32([[1, 5, 5, 1], [0, NAN, 9, NAN], [-INF] * 4])
    pairs = [
        (rows("ReduceL2", F32([[3e30, 4e30], [3e-30, 4e-30], [0, 0], [1, -INF]])), F32([5e30, 5e-30, 0, INF])),
        (rows("ReduceLogSumExp", F32([[1000, 1000], [0, -30]])), F32([1000 + np.log(2), np.exp(-30)])),
        (rows("ReduceLogSumExp", F32([[-INF, -INF], [INF, 1], [NAN, 1]])), F32([-INF, INF, NAN])),
        (rows("ReduceLogSumExp", empty), F32([-INF, -INF])),
        (rows("ReduceL2", empty), F32([0, 0])),
        (rows("ReduceL2", np.float16([[300, 400]])), np.float16([500])),
        (rows("ReduceMean", np.int32([[2**31 - 1, 2**31 - 3], [-3, -4]])), np.int32([2**31 - 2, -3])),
        (rows("ReduceMin", np.array([[True, False], [True, True]])), [False, True]),
        (rows("ReduceMax", empty.astype(bool)), [False, False]),
        (case("ReduceSumSquare", signed, no_axes, noop_with_empty_axes=1), F32([4, 9])),
        (case("ReduceL2", signed, noop_with_empty_axes=1), F32([2, 3])),
        (case("ReduceSum", signed, no_axes), F32([1])),
        (case("ArgMax", ties, axis=1, keepdims=0), np.argmax(ties, 1)),
        (case("ArgMin", ties, axis=-1, keepdims=0, select_last_index=1), 3 - np.argmin(ties[:, ::-1], 1)),
        (case("ArgMax", np.array([2**60, 2**60 + 1, 0])), [1]),
        (case("LogSoftmax", F32([0, -30])), F32([-np.exp(-30), -30])),
        (case("LpNormalization", F32([[0, 0], [3e30, -4e30]])), F32([[0, 0], [0.6, -0.8]])),
        (case("MeanVarianceNormalization", np.full(7, 1000.1, F32), axes=[0]), np.zeros(7, F32)),
    ]
    match_values(tmp_path, pairs, backend=backend)


def test_the_log_of_a_half_precision_sum_sees_it_unrounded(tmp_path):
    inputs = {"x": np.float16([[1, 2**-12], [60000, 60000]])}
    nodes = [
        helper.make_node("ReduceSum", ["x"], ["sum"], axes=[1], keepdims=0),
        helper.make_node("Log", ["sum"], ["y"]),
    ]
    got = run_model(tmp_path, save(tmp_path, make_model(nodes, inputs, ["y"], 12)), inputs, "--backend", "cpu")
    np.testing.assert_allclose(got["y"], np.log([1 + 2**-12, 120000]), rtol=1e-3)


def test_integer_products_are_exact(tmp_path):
    pairs = []
    for dtype, depth in ((np.int32, 300), (np.int64, 5), (np.uint32, 1)):
        a, b = integers(dtype, 2, 3, depth), integers(dtype, depth, 4)
        pairs.append((case("MatMul", a, b), a @ b))
    a, b, zeros = np.full((2, 1001), 255, np.uint8), np.full((1001, 3), -128, np.int8), np.uint8([0, 2])
    centred = a.astype(np.int32) - zeros[:, None]
    pairs.append((case("MatMulInteger", a, b, zeros, np.int8(127)), centred @ (b.astype(np.int32) - 127)))
    a, b, c = integers(np.int32, 3, 2), integers(np.int32, 3, 4), integers(np.int32, 4)
    pairs.append((case("Gemm", a, b, c, transA=1, alpha=-2.0, beta=3.0), -2 * (a.T @ b) + 3 * c))
    pairs.append((case("Einsum", a, b, equation="ki,kj"), a.T @ b))
    match_values(tmp_path, pairs)


def test_gemm(tmp_path):
    a, b = normal(2, 4, 3), normal(5, 4)
    pairs = [
        (
            case("Gemm", a, b, b[:, 0], transA=1, transB=1, alpha=0.5, beta=2.0),
            a.swapaxes(1, 2) @ b.T / 2 + 2 * b[:, 0],
        ),
        (case("Gemm", b[0], a[0], F32([NAN]), transA=1, beta=0.0), b[0] @ a[0]),
    ]
    match_values(tmp_path, pairs, 29, symbolic=True, absolute=1e-5)


@fixed_and_symbolic
def test_einsum(tmp_path, symbolic):
    shapes = {
        "ij,jk": [(2, 3), (3, 4)],
        "bA": [(2, 3)],
        "ii": [(3, 3)],
        "iiji->ji": [(3, 3, 2, 3)],
        " ...ij , ...jk -> ...ik ": [(2, 1, 3, 4), (1, 5, 4, 2)],
        "i...,...i": [(3, 2), (4, 2, 3)],
        "bhqd,bkhd->bqhk": [(2, 3, 4, 5), (2, 6, 3, 5)],
        "ij,kl,jk,l->i": [(2, 3), (4, 5), (3, 4), (5,)],
        "ij,ij,ij->j": [(2, 3), (2, 3), (2, 3)],
        "ij,ij->": [(1, 3), (3, 1)],
        ",i,j->ji": [(), (2,), (3,)],
        "abc,cd->d": [(2, 3, 4), (4, 2)],
        "ij,jk->ki": [(2, 0), (0, 3)],
    }
    operands = {equation: [normal(*shape) for shape in each] for equation, each in shapes.items()}
    pairs = [(case("Einsum", *xs, equation=text), np.einsum(text, *xs)) for text, xs in operands.items()]
    match_values(tmp_path, pairs, symbolic=symbolic, absolute=1e-5)


def test_einsum_makes_no_needless_matrix(tmp_path):
    """From left to right, the first product would be past the limit on a tensor's size."""
    vector = np.ones(2**17, F32)
    match_values(tmp_path, [(case("Einsum", vector, vector, vector, vector, equation="i,j,i,j"), F32(2**34))])


@fixed_and_symbolic
def test_norms(tmp_path, symbolic):
    x, scale, bias = normal(2, 6, 3, 4) + 2, normal(6), normal(6)[::-1]
    cases = [
        case("BatchNormalization", x, scale, bias, -bias, scale * scale, epsilon=0.1),
        case("BatchNormalization", x, scale, bias, -bias, scale * scale, training_mode=1, momentum=0.75, outputs=3),
        case("InstanceNormalization", x, scale, bias, epsilon=0.1),
        case("GroupNormalization", x, scale, bias, num_groups=2),
        case("LayerNormalization", x, normal(3, 4), normal(4), axis=2, outputs=3),
        case("LayerNormalization", x, normal(6, 1, 4), normal(2, 1, 1, 4)),
        case("RMSNormalization", x, normal(4), axis=-2),
        case("LpNormalization", x, axis=1),
        case("MeanVarianceNormalization", x),
    ]
    match_reference(tmp_path, cases, 23, symbolic)
    cases = [case("LRN", x, size=size, alpha=0.5) for size in (3, 5)] + [case("LpNormalization", x, p=1)]
    match_runtime(tmp_path, cases, symbolic=symbolic)


def test_group_norm_of_opset_18_scales_groups(tmp_path):
    x, scale, bias = normal(2, 6, 5), normal(2, 1), normal(2, 1)[::-1]
    groups = x.reshape(2, 2, -1)
    y = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + F32(1e-5)) * scale + bias
    pair = case("GroupNormalization", x, scale[:, 0], bias[:, 0], num_groups=2), y.reshape(x.shape)
    match_values(tmp_path, [pair], 18, absolute=1e-5)


@fixed_and_symbolic
def test_attention(tmp_path, symbolic):
    q, k, v, past = normal(2, 4, 3, 8), normal(2, 2, 5, 8), normal(2, 2, 5, 6), (normal(2, 2, 2, 8), normal(2, 2, 2, 6))
    flat = [x.swapaxes(1, 2).reshape(2, x.shape[2], -1) for x in (q, k, v)]
    mask = normal(3, 5) > 0
    mask[1] = False
    cases = [
        case("Attention", q, k, v, mask),
        case("Attention", q, k, v, scale=0.0),
        case("Attention", *flat, normal(4, 1, 5), q_num_heads=4, kv_num_heads=2, scale=0.2),
        case("Attention", *flat, None, *past, q_num_heads=4, kv_num_heads=2, is_causal=1, outputs=3),
        case("Attention", q, k, v, normal(3, 4), None, None, np.array([2, 4]), is_causal=1),
        case("Attention", q, k, v, None, *past, left_window_size=1, right_window_size=2),
        *(case("Attention", q, k, v, mask, softcap=0.5, qk_matmul_output_mode=mode, outputs=4) for mode in (1, 2, 3)),
    ]
    match_reference(tmp_path, cases, 25, symbolic)


@fixed_and_symbolic
def test_rotary_embedding(tmp_path, symbolic):
    x, positions = normal(2, 3, 5, 8), np.array([[4, 0, 6, 2, 2], [1, 2, 3, 4, 5]])

    def tables(*shape):
        return np.cos(normal(*shape)), np.sin(normal(*shape))

    cases = [
        case("RotaryEmbedding", x, *tables(2, 5, 4)),
        case("RotaryEmbedding", x, *tables(7, 2), positions, rotary_embedding_dim=4, interleaved=1),
        case("RotaryEmbedding", normal(2, 5, 24), *tables(7, 4), positions, num_heads=3),
    ]
    match_reference(tmp_path, cases, 23, symbolic)


def test_attention_and_norms_reach_the_fused_ops(tmp_path):
    x, table = normal(2, 2, 4, 8), normal(2, 4, 4)
    cases = [
        case("Attention", x, x, x, is_causal=1),
        case("RotaryEmbedding", x, table, table),
        case("InstanceNormalization", x, normal(2), normal(2)),
    ]
    path = save(tmp_path, model_of(cases, 23)[0])
    miai("convert", path, tmp_path / "model.json")
    manifest = (tmp_path / "model.json").read_text()
    assert all(f'"{op}"' in manifest for op in ("Attention", "RotaryEmbedding", "LayerNormalization"))
    assert '"Softmax"' not in manifest


def test_losses(tmp_path):
    x, labels, weights = normal(3, 4, 2), np.array([[0, 3], [-100, 1], [2, 2]]), np.abs(normal(4))
    cases = [
        case(op, x, labels, *weighted, ignore_index=-100, reduction=reduction)
        for op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
        for weighted in ([], [weights])
        for reduction in ("none", "sum", "mean")
    ]
    match_reference(tmp_path, cases, 13, symbolic=True)


def test_quantisation(tmp_path):
    x, scales, zeros = 100 * normal(2, 5), np.abs(normal(2, 3)) + F32(0.1), integers(np.int8, 2, 3)
    cases = [
        case("QuantizeLinear", F32([0.5, 1.5, 2.5, -1, 300]), F32(1)),
        case("QuantizeLinear", x, scales[:, 0], integers(np.int16, 2), axis=0),
        case("QuantizeLinear", x, scales, zeros, block_size=2),
        case("DequantizeLinear", integers(np.int8, 2, 5), scales, zeros, block_size=2, axis=-1),
        case("DequantizeLinear", integers(np.int32, 2, 5), F32(0.5)),
        case("DynamicQuantizeLinear", x, outputs=3),
        case("DynamicQuantizeLinear", np.zeros(3, F32), outputs=3),
    ]
    match_runtime(tmp_path, cases, symbolic=True)


def test_casts_and_bits(tmp_path):
    x = integers(np.int32, 6)
    pairs = [
        (case("BitCast", x, to=TYPE.UINT32), x.view(np.uint32)),
        (case("CastLike", x, np.int8([0])), x.astype(np.int8)),
        (case("BitShift", np.int8([-8, -8, 8]), np.int8([1, -1, 8]), direction="RIGHT"), np.int8([-4, -1, 0])),
        (case("IsInf", F32([INF, -INF, NAN]), detect_positive=0), [False, True, False]),
        (case("IsInf", F32([INF, -INF, NAN]), detect_positive=0, detect_negative=0), [False] * 3),
    ]
    match_values(tmp_path, pairs, 28)
    agree_on_op(tmp_path, "Dropout", [normal(3), F32(0.5), np.array(False)], constant=(1, 2))


MATRIX, IMAGE, TOKENS = normal(2, 2), normal(1, 2, 2, 2), normal(1, 2, 4)
REFUSED = {
    "reading the bits of f32 as i32": case("BitCast", MATRIX, to=TYPE.INT32),
    "must be a whole number": case("Pow", np.int32([4]), F32(0.5), constant=[1]),
    "type i32 is not supported": case("ReduceL2", np.int32([4])),
    "the axis is empty": case("ArgMax", np.zeros(0, F32)),
    "axis -1 is out of range": case("Softmax", F32(1)),
    "must be whole numbers": case("Gemm", np.int32([[1]]), np.int32([[1]]), alpha=1e30),
    "must have 2 terms": case("Einsum", MATRIX, MATRIX, equation="ij"),
    "its term in the equation has 3": case("Einsum", MATRIX, equation="ij...k"),
    "cannot be read from '.'": case("Einsum", MATRIX, equation="ij->i."),
    "repeats a letter": case("Einsum", MATRIX, equation="ij->ii"),
    "limit of 8 axes": case("Einsum", IMAGE, IMAGE, IMAGE, equation="abcd,efgh,ijkl"),
    "num_groups must divide": case("GroupNormalization", IMAGE, MATRIX[0], MATRIX[0], num_groups=2**62),
    "kernel_shape must be": case("LRN", IMAGE, size=2**63 - 1),
    "p must be 1 or 2": case("LpNormalization", MATRIX, p=3),
    "q_num_heads must divide": case("Attention", TOKENS, TOKENS, TOKENS, q_num_heads=3, kv_num_heads=1),
    "must come together": case("Attention", IMAGE, IMAGE, IMAGE, None, IMAGE),
}


def test_refusals_name_their_cause(tmp_path):
    for cause, each in REFUSED.items():
        assert cause in refusal(tmp_path, model_of([each], 26)[0])


ROW, ONE_PLANE, BYTE_ROW = normal(1, 2), normal(1, 1, 2, 2), np.uint8([[1, 2]])
STRETCHING = [
    case("Gemm", ROW, MATRIX, MATRIX),
    case("Gemm", MATRIX, MATRIX, TOKENS[..., :2]),
    case("PRelu", ROW, MATRIX),
    case("LayerNormalization", ROW, MATRIX),
    case("LayerNormalization", ROW, ROW[0], MATRIX),
    case("InstanceNormalization", ONE_PLANE, ROW[0], ROW[0]),
    case("DequantizeLinear", BYTE_ROW, ROW[0], axis=0),
    case("MatMulInteger", BYTE_ROW, BYTE_ROW.T, BYTE_ROW[0], constant=[0, 1]),
    case("Attention", ONE_PLANE, ONE_PLANE, ONE_PLANE, IMAGE, softcap=1.0),
]


@fixed_and_symbolic
def test_a_parameter_may_not_stretch_what_it_applies_to(tmp_path, symbolic):
    for number, each in enumerate(STRETCHING):
        model, inputs = model_of([each], 26, symbolic)
        given = write_inputs(tmp_path / f"in{number}", inputs)
        message = miai("run", save(tmp_path, model), "--input-dir", given, "--backend", "reference", status=2).stderr
        assert "is larger than what it applies to" in message


@pytest.mark.parametrize(
    ("op", "arrays", "message"),
    [
        ("SoftmaxCrossEntropyLoss", [MATRIX, np.array([0, 2])], "a label is not one of the classes"),
        ("RotaryEmbedding", [IMAGE, MATRIX[:, :1], MATRIX[:, :1], np.array([[0, 2]])], "a position is outside"),
    ],
)
def test_an_index_out_of_range_fails_the_run(tmp_path, op, arrays, message):
    model, inputs = one_op(op, arrays, opset=23)
    given = write_inputs(tmp_path / "in", inputs)
    assert message in miai("run", save(tmp_path, model), "--input-dir", given, "--backend", "cpu", status=2).stderr
