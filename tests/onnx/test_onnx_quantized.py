"""Quantised ops of ONNX and of com.microsoft. Integer results must equal ONNX Runtime's."""

import itertools

import numpy as np
import pytest
from onnx_batch import Batch
from onnx_models import agree, helper, make_model, one_op, onnx, refusal, run_onnxruntime, save
from starvation import RUN, configured, starve

F32, U8, I8, I32 = np.float32, np.uint8, np.int8, np.int32
MICROSOFT = {"domain": "com.microsoft"}
FORMS = ["fixed", "symbolic", "late"]
PAIRS = [(U8, U8), (U8, I8), (I8, I8)]  # of activations and weights, as ONNX Runtime has them
NARROW = {"UINT4": (0, 15), "INT4": (-8, 7), "UINT2": (0, 3), "INT2": (-2, 1)}


def narrow_dtype(name: str) -> np.dtype:
    return helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, name))


class Quantized(Batch):
    def integers(self, dtype: type, *shape: int) -> np.ndarray:
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max + 1, shape).astype(dtype)

    def weights(self, dtype: type, *shape: int) -> np.ndarray:
        """Of 7 bits, since ONNX Runtime's sums of u8 times i8 saturate on processors without VNNI."""
        return np.asarray(self.integers(dtype, *shape) // 2, dtype)

    def scales(self, *shape: int, near: float = 0.02) -> np.ndarray:
        return self.rng.uniform(near / 2, near * 2, shape).astype(F32)

    def parameters(self, dtype: type, near: float = 0.02) -> list[np.ndarray]:
        middle = 128 if dtype == U8 else 0
        return [self.scales(near=near), np.asarray(self.rng.integers(middle - 20, middle + 20), dtype)]

    def operand(self, dtype: type, *shape: int) -> list[np.ndarray]:
        return [self.integers(dtype, *shape), *self.parameters(dtype)]

    def narrow(self, name: str, *shape: int) -> np.ndarray:
        low, high = NARROW[name]
        return self.rng.integers(low, high + 1, shape).astype(narrow_dtype(name))


WINDOWS = [
    ((2, 3, 11), (4, 3, 3), {"pads": [2, 1], "strides": [2]}),
    ((2, 4, 7, 8), (6, 2, 3, 2), {"group": 2, "pads": [1, 0, 2, 1], "dilations": [1, 2]}),
    ((1, 5, 7, 8), (5, 1, 3, 3), {"group": 5, "auto_pad": "SAME_UPPER", "strides": [2, 2]}),
    ((1, 3, 7, 6), (4, 3, 2, 3), {"auto_pad": "SAME_LOWER", "strides": [2, 1]}),
    ((2, 2, 4, 5, 6), (3, 2, 2, 3, 2), {"pads": [1, 1, 0, 1, 0, 1]}),
]


@pytest.mark.parametrize("form", FORMS)
def test_convolutions(tmp_path, form):
    b = Quantized(form)
    for (shape, filters, attrs), (kind, weight_kind) in itertools.product(WINDOWS, PAIRS):
        attrs = {"kernel_shape": filters[2:], **attrs}
        x, w, count = b.operand(kind, *shape), b.weights(weight_kind, *filters), filters[0]
        b.add("ConvInteger", x[0], w, x[2], b.weights(weight_kind), **attrs)
        b.add("ConvInteger", x[0], w, **attrs)
        rest = [w, b.scales(count), np.zeros(count, weight_kind), *b.parameters(kind, 0.1)]
        bias = b.integers(np.int16, count).astype(I32)
        b.add("QLinearConv", *x, *rest, bias, **attrs)
        b.add("QLinearConv", *x, w, b.scales(), b.weights(weight_kind), *rest[3:], **attrs)
        b.add(
            "QLinearConv", np.moveaxis(x[0], 1, -1).copy(), *x[1:], *rest, bias, channels_last=1, **attrs, **MICROSOFT
        )
    # ONNX Runtime lacks a zero point for each filter.
    x, w, zeros = b.integers(U8, 1, 3, 4, 4), b.integers(I8, 5, 3, 1, 1), b.integers(I8, 5)
    expected = np.einsum("nchw,mc->nmhw", x.astype(I32) - 7, w[:, :, 0, 0].astype(I32) - zeros[:, None])
    b.add("ConvInteger", x, w, U8(7), zeros, expected=[expected])
    b.check(tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_matmuls(tmp_path, form):
    b = Quantized(form)
    shapes = [((5, 70), (70, 9)), ((2, 3, 5, 7), (3, 7, 4)), ((7,), (7, 4)), ((2, 5, 7), (7,))]
    for (left, right), (kind, weight_kind) in itertools.product(shapes, PAIRS):
        (x, scale, zero), w = b.operand(kind, *left), b.weights(weight_kind, *right)
        for columns in [(), right[-1:]] if len(right) == 2 else [()]:
            scales, zeros = b.scales(*columns), b.weights(weight_kind, *columns)
            bias = b.normal(right[-1]) if len(right) > 1 else None
            b.add("MatMulInteger", x, w, zero, zeros)
            b.add("QLinearMatMul", x, scale, zero, w, scales, zeros, *b.parameters(kind, 0.2))
            b.add("MatMulIntegerToFloat", x, w, scale, scales, zero, zeros, bias, **MICROSOFT)
            b.add("MatMulIntegerToFloat", x, w, scale, scales, **MICROSOFT)
            b.add("DynamicQuantizeMatMul", b.normal(*left), w, scales, zeros, bias, **MICROSOFT)
    x, w = b.integers(U8, 2, 5, 7), b.weights(I8, 7, 5)
    for shape in [(2, 5, 1), (5,)]:
        b.add("MatMulIntegerToFloat", x, w, b.scales(*shape), b.scales(5), U8(3), **MICROSOFT)
    b.check(tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_qgemm(tmp_path, form):
    b = Quantized(form)
    for (kind, weight_kind), flip_a, flip_b in itertools.product(PAIRS, (0, 1), (0, 1)):
        a = b.operand(kind, *((9, 4) if flip_a else (4, 9)))
        columns = b.pick((), (6,))
        w = [
            b.weights(weight_kind, *((6, 9) if flip_b else (9, 6))),
            b.scales(*columns),
            b.weights(weight_kind, *columns),
        ]
        bias = b.integers(np.int16, *b.pick((6,), (4, 1), (4, 6), ())).astype(I32)
        attrs = {"transA": flip_a, "transB": flip_b, "alpha": 0.7, **MICROSOFT}
        b.add("QGemm", *a, *w, bias, *b.parameters(kind, 0.1), **attrs)
        b.add("QGemm", *a, *w, bias, **attrs)
        b.add("QGemm", *a, *w, None, *b.parameters(kind, 0.1), **attrs)
    b.check(tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_the_qlinear_family(tmp_path, form):
    b = Quantized(form)
    for kind in (U8, I8):
        x, y, z = b.operand(kind, 2, 3, 6, 7), b.operand(kind, 3, 1, 7), b.parameters(kind, 0.04)
        for op in ("QLinearAdd", "QLinearMul"):
            b.add(op, *x, *y, *z, **MICROSOFT)
            # ONNX Runtime refuses to leave out the zero points, though its schema allows it.
            (with_zeros,) = run_onnxruntime(
                *one_op(op, [*x[:2], kind(0), *y[:2], kind(0), z[0], kind(0)], **MICROSOFT)
            ).values()
            b.add(op, *x[:2], None, *y[:2], None, z[0], expected=[with_zeros], **MICROSOFT)
            # Half of these sums are ties, and the odd zero point is added before they are rounded.
            b.add(op, x[0], F32(0.125), x[2], y[0], F32(0.125), y[2], F32(0.25), kind(5), **MICROSOFT)
        b.add("QLinearSigmoid", *x, F32(1 / 256), kind(0), **MICROSOFT)
        b.add("QLinearLeakyRelu", *x, *z, alpha=0.3, **MICROSOFT)
        b.add("QLinearLeakyRelu", *x, *z, **MICROSOFT)
        b.add("QLinearWhere", b.normal(6, 1) > 0, *x, *y, *z, **MICROSOFT)
        b.add("QLinearConcat", *z, *x, *b.operand(kind, 2, 3, 2, 7), x[0], *z, axis=-2, **MICROSOFT)
        for last in (0, 1):
            b.add("QLinearGlobalAveragePool", *x, *b.parameters(kind, 0.005), channels_last=last, **MICROSOFT)
            for attrs in [
                {"pads": [1, 0, 1, 1]},
                {"pads": [1] * 4, "count_include_pad": 1},
                {"strides": [2, 2], "ceil_mode": 1},
            ]:
                b.add("QLinearAveragePool", *x, *z, kernel_shape=[3, 2], channels_last=last, **attrs, **MICROSOFT)
            b.add(
                "QLinearAveragePool", *b.operand(kind, 2, 5, 9), *z, kernel_shape=[3], channels_last=last, **MICROSOFT
            )
        b.add("NhwcMaxPool", x[0], kernel_shape=[2, 3], pads=[1, 1, 0, 1], strides=[1, 2], **MICROSOFT)
        # ONNX Runtime has no kernel for this one.
        mean = ((x[0].astype(F32) - x[2]) * x[1]).mean((1, 3))
        expected = (np.rint(mean / z[0]) + z[1]).astype(kind)
        b.add("QLinearReduceMean", *x, *z, axes=[1, -1], keepdims=0, expected=[expected], **MICROSOFT)
    b.check(tmp_path)


def test_qlinear_softmax(tmp_path):
    b = Quantized("late")
    forms = [({"opset": 13}, 1 / 256), ({"opset": 13, "axis": 1}, 0.0031), ({"opset": 11, "axis": 2}, 0.002)]
    for i, (kind, (attrs, step)) in enumerate(itertools.product((U8, I8), forms)):
        names = [f"x{i}_{k}" for k in range(5)]
        b.inputs |= zip(names, [*b.operand(kind, 2, 3, 6, 7), F32(step), kind(np.iinfo(kind).min)], strict=True)
        b.nodes.append(helper.make_node("QLinearSoftmax", names, [f"y{i}"], **attrs, **MICROSOFT))
    agree(tmp_path, make_model(b.nodes, b.inputs, [node.output[0] for node in b.nodes]), b.inputs)


@pytest.mark.parametrize("form", FORMS)
def test_quantised_transformer_ops(tmp_path, form):
    b = Quantized(form)
    for kind, columns in itertools.product((U8, I8), [(), (24,)]):
        x, scale, zero = b.operand(U8, 2, 3, 8)
        usual = [x, b.weights(kind, 8, 24), b.normal(24), scale, b.scales(*columns, near=0.002)]
        zeros = [zero, b.weights(kind, *columns)]
        b.add("QAttention", *usual, num_heads=2, **MICROSOFT)
        b.add("QAttention", *usual, I32([3, 2]), *zeros, num_heads=2, **MICROSOFT)
        past = b.normal(2, 2, 2, 5, 4)
        b.add("QAttention", *usual, None, *zeros, past, num_heads=2, unidirectional=1, outputs=2, **MICROSOFT)
    ids = b.rng.integers(0, 2, (2, 3)).astype(I32)
    for has_segments in (True, False):
        parts = [b.operand(U8, *shape) for shape in [(5, 8), (4, 8), (2, 8), (8,), (8,)]]
        parts[2] = parts[2] if has_segments else [None] * 3
        values, scales, zeros = zip(*parts, strict=True)
        arrays = [ids * 4, ids if has_segments else None, *values, I32([[1, 1, 0], [1, 1, 1]]), *scales, *zeros]
        b.add("QEmbedLayerNormalization", *arrays, outputs=2, **MICROSOFT)
    b.check(tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_matmul_nbits(tmp_path, form):
    b = Quantized(form)
    for bits, (k, block) in itertools.product((2, 4, 8), [(64, 32), (40, 16), (5, 16)]):
        n, blocks = 19, -(-k // block)
        attrs = {"K": k, "N": n, "bits": bits, "block_size": block, **MICROSOFT}
        usual = [b.normal(2, 3, k), b.integers(U8, n, blocks, block * bits // 8), b.normal(n, blocks)]
        zeros = b.integers(U8, n, -(-blocks * bits // 8))
        b.add("MatMulNBits", *usual, **attrs)
        b.add("MatMulNBits", usual[0][0, 0], usual[1], usual[2].ravel(), zeros.ravel(), None, b.normal(n), **attrs)
        if bits == 4:
            b.add("MatMulNBits", *usual, b.normal(n, blocks) + 8, **attrs)
            groups = b.rng.integers(0, blocks, k).astype(I32)
            unpacked = np.stack([zeros & 15, zeros >> 4], -1).reshape(n, -1)[:, :blocks].astype(F32)
            b.add("MatMulNBits", *usual, unpacked, groups, **attrs)
            # With g_idx, ONNX Runtime overlooks packed zero points. They must mean what the unpacked ones do.
            b.add("MatMulNBits", *usual, zeros, groups, expected=[[*b.expected.values()][-1]], **attrs)
    b.check(tmp_path)


def test_matmul_nbits_of_float16(tmp_path):
    b = Quantized("fixed")
    arrays = [b.normal(3, 32, dtype=np.float16), b.integers(U8, 5, 2, 8), b.normal(5, 2, dtype=np.float16)]
    b.add("MatMulNBits", *arrays, K=32, N=5, block_size=16, **MICROSOFT)
    b.check(tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_matmul_bnb4(tmp_path, form):
    b = Quantized(form)
    for kind, (k, n) in itertools.product((0, 1), [(32, 6), (7, 5)]):
        weights = [b.integers(U8, (n * k + 1) // 2), b.scales(-(-n * k // 16))]
        attrs = {"K": k, "N": n, "block_size": 16, "quant_type": kind, **MICROSOFT}
        b.add("MatMulBnb4", b.normal(2, 3, k), *weights, **attrs)
        b.add("MatMulBnb4", np.eye(k, dtype=F32), *weights, **attrs)
        # ONNX Runtime's own result for this form is uninitialised memory.
        matrix, x = [*b.expected.values()][-1], b.normal(3, n)
        b.add("MatMulBnb4", x, *weights, transB=0, expected=[x @ matrix.T], **attrs)
    b.check(tmp_path)


def add_with_constants(b: Batch, op: str, arrays: list, given: int, **attrs: object) -> None:
    """All but input `given` are initializers, since ONNX Runtime's Python package takes no narrow arrays."""
    constant = set(range(len(arrays))) - {given}
    expected = run_onnxruntime(*one_op(op, arrays, b.opset, constant, **attrs))
    stem = f"{op}{len(b.nodes)}"
    names = [f"{stem}_x{i}" for i in range(len(arrays))]
    b.nodes.append(helper.make_node(op, names, [stem], **attrs))
    for i, array in enumerate(arrays):
        (b.inputs if i == given else b.constants)[names[i]] = np.asarray(array)
    b.expected[stem] = expected["y0"]


def test_gather_block_quantized(tmp_path):
    b = Quantized("fixed")
    indices = np.array([[4, -1, 0], [17, 2, -19]])
    for name, (gather_axis, axis) in itertools.product(("UINT4", "INT4"), [(0, 2), (0, 0), (2, 0), (-1, -1), (0, 1)]):
        shape = [19, 3, 35]
        data = b.narrow(name, *shape)
        shape[axis] = -(-shape[axis] // 16)
        attrs = {"gather_axis": gather_axis, "quantize_axis": axis, "block_size": 16, **MICROSOFT}
        for zeros in [[], [b.narrow(name, *shape)]]:
            add_with_constants(b, "GatherBlockQuantized", [data, indices, b.normal(*shape), *zeros], 1, **attrs)
    for bits in (2, 4, 8):
        arrays = [b.integers(U8, 19, 48 * bits // 8), indices.astype(I32), b.normal(19, 3)]
        for zeros in [[], [b.integers(U8, 19, -(-3 * bits // 8))]]:
            add_with_constants(b, "GatherBlockQuantized", arrays + zeros, 1, bits=bits, block_size=16, **MICROSOFT)
    b.check(tmp_path)


@pytest.mark.parametrize("name", NARROW)
def test_narrow_integers(tmp_path, name):
    b = Quantized("fixed", 25)
    code, (low, high) = getattr(onnx.TensorProto, name), NARROW[name]
    b.constants = {"w": b.narrow(name, 3, 5), "zeros": b.narrow(name, 3, 3), "scales": b.scales(3, 3, near=0.5)}
    b.constants |= {"one": F32(1), "row": b.narrow(name, 5), "row_scales": b.scales(5)}
    b.inputs = {"x": b.normal(3, 5) * high, "whole": np.arange(-20, 20, dtype=I32)}
    b.inputs["quarters"] = np.arange(-40, 40, dtype=F32) / 4
    node = helper.make_node
    b.nodes = [
        node("DequantizeLinear", ["w", "scales", "zeros"], ["blocked"], block_size=2),
        node("DequantizeLinear", ["w", "row_scales", "row"], ["by_axis"]),
        node("QuantizeLinear", ["x", "scales", "zeros"], ["q"], block_size=2),
        node("DequantizeLinear", ["q", "scales", "zeros"], ["round_trip"], block_size=2),
        node("QuantizeLinear", ["x", "one"], ["typed"], output_dtype=code),
        node("Cast", ["typed"], ["saturated"], to=onnx.TensorProto.FLOAT),
        node("Cast", ["quarters"], ["near"], to=code),
        node("Cast", ["near"], ["rounded"], to=onnx.TensorProto.FLOAT),
        node("Cast", ["whole"], ["narrowed"], to=code),
        node("Cast", ["narrowed"], ["wrapped"], to=onnx.TensorProto.INT32),
    ]
    model = make_model(
        b.nodes, b.inputs, ["blocked", "by_axis", "round_trip", "saturated", "rounded", "wrapped"], 25, b.constants
    )
    got = agree(tmp_path, model, b.inputs)
    assert (got["wrapped"].min(), got["wrapped"].max()) == (low, high)


def test_a_narrow_type_is_kept_by_ops_that_move_it_and_lost_by_a_cast(tmp_path):
    zeros = helper.make_tensor("zeros", onnx.TensorProto.INT4, [3], [1, -2, 3])  # in int32_data, not raw bytes
    nodes = [
        helper.make_node("Constant", [], ["zeros"], value=zeros),
        helper.make_node("Gather", ["zeros", "index"], ["zero"]),
        helper.make_node("Cast", ["zero"], ["byte"], to=onnx.TensorProto.INT8),
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["narrow"]),
        helper.make_node("QuantizeLinear", ["x", "scale", "byte"], ["wide"]),
    ]
    inputs = {"x": F32([-100, 3, 100])}
    model = make_model(nodes, inputs, ["narrow", "wide"], 21, {"index": np.int64(1), "scale": F32(1)})
    agree(tmp_path, model, inputs, expected={"narrow": I8([-8, 1, 7]), "wide": I8([-102, 1, 98])})


def test_microsofts_quantize_and_dequantize(tmp_path):
    b = Quantized("symbolic", 13)
    for kind, shape in itertools.product((U8, I8, np.uint16, np.int16), [(), (4,)]):
        b.add("QuantizeLinear", b.normal(3, 4), b.scales(*shape), b.integers(kind, *shape), **MICROSOFT)
        b.add(
            "DequantizeLinear", b.integers(kind, 4, 3), b.scales(*shape), b.integers(kind, *shape), axis=0, **MICROSOFT
        )
    b.check(tmp_path)


def test_an_integer_matmul_takes_any_inner_size_and_stays_exact_at_half_precision(tmp_path):
    b = Quantized("late")
    x, w = np.full((2, 70001), 255, U8), b.integers(U8, 70001, 3) | 128
    b.add("MatMulInteger", x, w, expected=[(x.astype(np.int64) @ w).astype(I32)])
    b.shapes[b.nodes[0].input[1]] = ["k", 3]
    for lowering in ("auto", "always"):
        b.check(tmp_path, "--precision", "half", "--set", f"lowering={lowering}")


@pytest.mark.parametrize("isa", ["auto", "avx512", "avxvnni", "avx2", "portable"])
def test_strided_operands_in_many_blocks_on_several_threads(tmp_path, isa):
    b = Quantized("late")
    inputs = {"a": b.integers(I8, 2, 67, 203), "b": b.integers(U8, 1100, 67), "rows": b.integers(I8, 203)}
    inputs["columns"] = b.integers(U8, 1100)
    nodes = [
        helper.make_node("Transpose", ["a"], ["left"], perm=[0, 2, 1]),
        helper.make_node("Slice", ["b", "last", "before_first", "one", "last"], ["reversed"]),
        helper.make_node("Transpose", ["reversed"], ["right"]),
        helper.make_node("MatMulInteger", ["left", "right", "rows", "columns"], ["y"]),
    ]
    model = make_model(nodes, inputs, ["y"], constants={"last": [-1], "before_first": [-100], "one": [1]})
    left = inputs["a"].transpose(0, 2, 1).astype(I32) - inputs["rows"][:, None]
    right = inputs["b"][:, ::-1].T.astype(I32) - inputs["columns"]
    agree(tmp_path, model, inputs, "--threads", 3, "--set", f"cpu.isa={isa}", expected={"y": left @ right})


def test_any_allocation_may_fail(tmp_path):
    b = Quantized("fixed")
    x = b.operand(U8, 1, 2, 4, 4)
    b.add("QLinearConv", *x, *b.operand(U8, 3, 2, 3, 3), *b.parameters(U8))
    b.add("ConvInteger", x[0], b.integers(U8, 2, 1, 3, 3), group=2)
    b.add("MatMulNBits", b.normal(1, 16), b.integers(U8, 2, 1, 8), b.scales(2), K=16, N=2, block_size=16, **MICROSOFT)
    add_with_constants(b, "DequantizeLinear", [b.narrow("INT4", 5), b.scales()], 1)
    model = save(tmp_path, make_model(b.nodes, b.inputs, list(b.expected), constants=b.constants))
    starve("each", f"load={model}")
    starve(*configured("cpu"), f"load={model}", "sample=1", "each", *RUN)


BYTES, ONE = np.ones((2, 16), U8), F32(1)
PACKED = [np.ones((1, 16), F32), np.ones((2, 1, 8), U8), np.ones(2, F32)]
NBITS = {"K": 16, "N": 2, "block_size": 16, **MICROSOFT}
REFUSED = [
    ("MatMulInteger", [BYTES, BYTES.T, I8(0)], {}, "a zero point is i8, but its tensor is u8"),
    ("MatMulInteger", [BYTES, BYTES.T, BYTES], {}, "zero point"),
    ("ConvInteger", [BYTES[None], BYTES[None], U8(0), np.ones(3, U8)], {}, "filters and zero points"),
    ("QLinearAdd", [BYTES, ONE, U8(0), BYTES], MICROSOFT, "input 4 is left out"),
    ("QLinearConcat", [ONE, U8(0), BYTES, ONE, U8(0), BYTES], {"axis": 0, **MICROSOFT}, "a scale and a zero point"),
    ("MatMulNBits", PACKED, {**NBITS, "bits": 3}, "bits is 3"),
    ("MatMulNBits", PACKED, {**NBITS, "block_size": 24}, "power of two"),
    ("MatMulNBits", PACKED, {**NBITS, "K": 2**31 - 1, "N": 2**31 - 1, "block_size": 2**30}, "B does not fit"),
    ("MatMulNBits", PACKED, {**NBITS, "K": 2**62}, "K and N"),
    ("MatMulNBits", [*PACKED, None, np.ones(16, I32)], NBITS, "g_idx names a block"),
    ("GatherBlockQuantized", [BYTES, I32(0), np.ones((2, 1), F32)], {"block_size": 16, **MICROSOFT}, "fewer scales"),
]


@pytest.mark.parametrize(("op", "arrays", "attrs", "words"), REFUSED, ids=[each[3] for each in REFUSED])
def test_refusals(tmp_path, op, arrays, attrs, words):
    model, _ = one_op(op, arrays, constant=range(1, len(arrays)), **attrs)
    assert words in refusal(tmp_path, model)
