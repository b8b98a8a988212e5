"""QDQ models on `cpu`, where their layers become integer ops, and the integer kernels with their epilogues.

Scales are powers of two and sums are short, so float32 is exact, and results must equal those of ONNX Runtime's
unfused ops. Ties are then common too.
"""

import itertools

import numpy as np
import pytest
from onnx_models import agree, helper, make_model, save
from starvation import RUN, configured, starve
from support import ARM, miai_json, write_inputs

F32, U8, I8, I32 = np.float32, np.uint8, np.int8, np.int32
INT8_ISAS = ["neondot", "neon", "portable"] if ARM else ["avx512vnni", "avx512", "avxvnni", "avx2", "portable"]
each_isa = pytest.mark.parametrize(("isa", "threads"), list(zip(INT8_ISAS, itertools.cycle([3, 2, 1]))))


class Model:
    """Every node that nothing reads is an output."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.nodes, self.inputs, self.constants, self.shapes, self.kept = [], {}, {}, {}, []

    def integers(self, dtype: type, *shape: int) -> np.ndarray:
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max + 1, shape).astype(dtype)

    def given(self, array: np.ndarray) -> str:
        self.inputs[f"x{len(self.inputs)}"] = np.asarray(array)
        return f"x{len(self.inputs) - 1}"

    def name_of(self, value: object) -> str:
        if not isinstance(value, str):
            self.constants[f"c{len(self.constants)}"] = np.asarray(value)
        return value if isinstance(value, str) else f"c{len(self.constants) - 1}"

    def add(self, op: str, *inputs: object, **attrs: object) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, [self.name_of(each) for each in inputs], [name], **attrs))
        return name

    def activation(self, zero: np.integer, *shape: int) -> str:
        return self.add("DequantizeLinear", self.given(self.integers(zero.dtype, *shape)), F32(1 / 16), zero)

    def weights(self, *shape: int, axis: int | None = None, dtype: type = I8) -> str:
        count = () if axis is None else (shape[axis],)
        scales = (2.0 ** self.rng.integers(-9, -6, count)).astype(F32)
        zeros = self.rng.integers(100, 150, count).astype(U8) if dtype == U8 else np.zeros(count, I8)
        # On AVX2, weights as they are trained and weights of any value take different kernels.
        trained = np.clip(self.rng.normal(0, 36, shape), -128, 127).astype(I8)
        values = trained if dtype == I8 and self.rng.integers(4) else self.integers(dtype, *shape)
        return self.add("DequantizeLinear", values, scales, zeros, axis=axis or 0)

    def bias(self, count: int) -> str:
        return self.add("DequantizeLinear", self.integers(I8, count).astype(I32), F32(1 / 64), I32(0))

    def quantise(self, x: str, zero: np.integer, scale: float = 1 / 4) -> str:
        return self.add("QuantizeLinear", x, F32(scale), zero)

    def rounded(self, x: str, zero: np.integer, scale: float = 1 / 4) -> str:
        return self.add("DequantizeLinear", self.quantise(x, zero, scale), F32(scale), zero)

    def message(self) -> object:
        read = {name for node in self.nodes for name in node.input} - set(self.kept)
        outputs = [node.output[0] for node in self.nodes if node.output[0] not in read]
        return make_model(self.nodes, self.inputs, outputs, 21, self.constants, self.shapes)

    def check(self, folder, isa: str = "auto", threads: int = 2, expected: dict | None = None) -> list[str]:
        """Returns the kernels of the steps."""
        options = ["--backend", "cpu", "--set", f"cpu.isa={isa}", "--threads", threads]
        agree(folder, self.message(), self.inputs, *options, tolerance=0, expected=expected)
        return self.kernels(folder, *options)

    def kernels(self, folder, *options: object) -> list[str]:
        given = write_inputs(folder / "given", self.inputs)
        report = miai_json("info", save(folder, self.message()), "--input-dir", given, *options)
        return [step["kernel"] for step in report["plan"]["steps"]]


def float_products(kernels: list[str]) -> list[str]:
    return [name for name in kernels if name.startswith(("conv", "gemm")) and not name.endswith("_i8")]


SAME = {"pads": [1] * 4}
CONVOLUTIONS = [
    ((1, 1, 9, 401), (17, 1, 3, 3), SAME),
    ((2, 3, 30, 31), (8, 3, 7, 7), {"pads": [3] * 4, "strides": [2, 2]}),
    ((1, 5, 211), (70, 5, 3), {"pads": [4, 1], "dilations": [4]}),
    ((2, 67, 7, 9), (200, 67, 1, 1), {}),
    ((2, 12, 9, 7), (33, 12, 1, 1), {"strides": [2, 3]}),
    ((1, 12, 9, 7), (15, 4, 1, 1), {"group": 3}),
    ((1, 18, 9, 8), (6, 9, 2, 3), {"group": 2, "pads": [4, 0, 2, 5], "dilations": [2, 1]}),
    *[((2, c, 6, 11), (c, 1, 3, 3), {"group": c, **SAME}) for c in (3, 16, 21, 200)],
    ((1, 24, 9, 9), (24, 1, 5, 5), {"group": 24, "pads": [6, 2, 2, 6], "strides": [2, 2]}),
]


@each_isa
def test_convolutions(tmp_path, isa, threads):
    m = Model()
    for (shape, filters, attrs), zero in itertools.product(CONVOLUTIONS, (U8(0), I8(-3))):
        x = m.activation(zero, *shape)
        y = m.add("Conv", x, m.weights(*filters, axis=0), m.bias(filters[0]), **attrs)
        m.quantise(m.add("Relu", y) if zero else y, zero + 8)
        m.add("Conv", x, m.weights(*filters, axis=0 if zero else None, dtype=U8), **attrs)
    kernels = m.check(tmp_path, isa, threads)
    assert not float_products(kernels)
    assert {"conv_direct_i8", "conv_1x1_i8", "depthwise_i8"} <= set(kernels)
    assert "elementwise" not in kernels


@each_isa
def test_matmuls(tmp_path, isa, threads):
    m = Model()
    for rows, size, columns in [(1, 3, 1), (5, 64, 15), (10, 65, 48), (101, 7, 257), (203, 130, 33), (3, 300, 1100)]:
        x = m.activation(U8(131), rows, size)
        y = m.rounded(m.add("MatMul", x, m.weights(size, columns, axis=1)), I8(5))
        m.quantise(m.add("Add", y, m.bias(columns)), U8(77), 1 / 2)
        y = m.add("Gemm", x, m.weights(columns, size, axis=0, dtype=U8), m.bias(columns), transB=1)
        m.quantise(m.add("Clip", y, F32(-1), F32(6)), U8(9), 1 / 32)
    for zero, size in itertools.product((U8(120), I8(0)), (16, 37)):
        q, k = (m.add("Transpose", m.activation(zero, 2, 70, 3, size), perm=p) for p in ([0, 2, 1, 3], [0, 2, 3, 1]))
        m.quantise(m.add("MatMul", q, k), zero, 4)
        m.add("MatMul", k, q)
    assert not float_products(m.check(tmp_path, isa, threads))


@each_isa
def test_results_in_floats_go_straight_into_a_concat(tmp_path, isa, threads):
    m = Model()
    for axis in range(3):
        x = m.activation(U8(131), 2, 16, 5, 7)
        parts = [m.add("Conv", x, m.weights(16, 16, 1, 1)), m.add("Conv", x, m.weights(16, 16, 3, 3), **SAME)]
        parts.append(m.add("Relu", m.add("Conv", x, m.weights(16, 1, 3, 3), group=16, **SAME)))
        m.add("MaxPool", m.add("Concat", *parts, axis=axis), kernel_shape=[2, 2])
        for rows in (1, 5):
            x = m.activation(U8(131), 2, rows, 24)
            m.add("Concat", *(m.add("MatMul", x, m.weights(24, 20)) for _ in range(2)), axis=axis)
    assert not float_products(m.check(tmp_path, isa, threads))


@each_isa
def test_no_pair_of_products_saturates(tmp_path, isa, threads):
    m, expected = Model(), {}
    x = np.full((5, 200), 255, U8)
    for pair in [(64, 64), (64, 65), (-64, -64), (-64, -65), (127, 127), (-128, -128), (-128, 127), (-128, 0)]:
        weights = np.ones((200, 40), I8)
        for column in range(0, 40, 3):
            weights[2 * column : 2 * column + 2, column] = pair
        expected[m.add("MatMulInteger", m.given(x), weights)] = x.astype(I32) @ weights
    m.check(tmp_path, isa, threads, expected)


def convolve(x: np.ndarray, weights: np.ndarray, pads: list[int]) -> np.ndarray:
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), pads[::2], pads[1::2]])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.tensordot(windows, weights, ([1, 4, 5], [1, 2, 3])).transpose(0, 3, 1, 2).astype(I32)


@each_isa
def test_winograd_is_exact_up_to_its_limits_and_is_not_used_past_them(tmp_path, isa, threads):
    m = Model()
    # 114 channels of 9 weights of -128 make the largest sum that the method holds.
    lowest = [np.full((64, channels, 3, 3), -128, I8) for channels in (114, 116)]
    widest = [m.rng.choice([0, 255], (64, 64, 3, 3)).astype(U8) for _ in range(2)]
    layers = [
        (m.integers(U8, 2, 66, 18, 23), U8(7), m.integers(I8, 70, 66, 3, 3), I8(0), [1, 1, 1, 1]),
        (
            m.integers(I8, 1, 48, 9, 101),
            I8(-9),
            m.integers(U8, 40, 48, 3, 3),
            m.integers(U8, 40) // 2 + 64,
            [0, 2, 5, 0],
        ),
        (m.rng.choice([0, 255], (1, 64, 24, 24)).astype(U8), U8(255), widest[0], U8(28), [1, 1, 1, 1]),
        (np.full((1, 114, 24, 24), 255, U8), U8(0), lowest[0], I8(0), [1, 1, 1, 1]),
        (m.integers(U8, 1, 64, 24, 24), U8(3), widest[1], U8(27), [1, 1, 1, 1]),
        (np.full((1, 116, 24, 24), 255, U8), U8(0), lowest[1], I8(0), [1, 1, 1, 1]),
    ]
    expected = {}
    for x, zero, weights, zeros, pads in layers:
        name = m.add("ConvInteger", m.given(x), weights, zero, zeros, pads=pads)
        expected[name] = convolve(x.astype(I32) - zero, weights.astype(I32) - np.reshape(zeros, (-1, 1, 1, 1)), pads)
    kernels = m.check(tmp_path, isa, threads, expected)
    assert kernels.count("conv_winograd_i8") == (0 if isa == "neondot" else 4)


@each_isa
def test_quantising_and_casts_in_an_epilogue(tmp_path, isa, threads):
    m, expected = Model(), {}
    edges = [np.nan, np.inf, -np.inf, 1e30, -1e30, -0.0, 0.25, 0.75, -0.25, -0.75, 63.75, 127.75, -64.25, 1e-40]
    for count, zero in itertools.product((1, 15, 16, 17, 121), (U8(0), U8(129), I8(-127), I8(0))):
        values = np.stack([np.resize(np.array(edges, F32), count), m.rng.integers(-600, 600, count).astype(F32) / 4])
        x, limits = m.given(values), np.iinfo(zero.dtype)
        rounded = np.nan_to_num(np.clip(np.rint(values * 2) + zero, limits.min, limits.max))
        expected[m.quantise(x, zero, 1 / 2)] = rounded.astype(zero.dtype)
        y = m.rounded(x, zero, 1 / 2)
        expected[m.add("Mul", y, y)] = np.square((rounded - zero) / 2).astype(F32)
        cast = m.add("Cast", m.add("Neg", x), to=helper.np_dtype_to_tensor_dtype(zero.dtype))
        expected[cast] = np.nan_to_num(np.clip(-values, limits.min, limits.max)).astype(zero.dtype)
    assert m.check(tmp_path, isa, threads, expected).count("cast") == 0


def test_a_residual_block_is_one_step_for_each_layer(tmp_path):
    m = Model()
    x = m.rounded(m.add("Conv", m.activation(U8(3), 1, 1, 9, 9), m.weights(24, 1, 3, 3), **SAME), U8(128), 1 / 16)
    y = m.rounded(m.add("Conv", x, m.weights(24, 1, 3, 3), m.bias(24), group=24, **SAME), U8(0), 1 / 16)
    y = m.rounded(m.add("Conv", y, m.weights(24, 24, 1, 1), m.bias(24)), I8(1))
    y = m.rounded(m.add("Add", x, y), U8(100))
    y = m.rounded(m.add("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2]), U8(100))
    m.add("Conv", y, m.weights(1, 24, 1, 1))
    assert m.check(tmp_path) == ["conv_direct_i8", "depthwise_i8", "conv_1x1_i8", "pool_i8", "conv_1x1_i8"]


@pytest.mark.parametrize("zero", [U8(0), U8(140), I8(-5)])
def test_moves_and_comparisons_stay_in_8_bits(tmp_path, zero):
    m = Model()
    for channels in (3, 9, 17, 40):
        x = m.activation(zero, 2, channels, 5, 6)
        moved = [
            m.add("MaxPool", x, kernel_shape=[3, 2], pads=[1, 1, 1, 0], strides=[2, 1], ceil_mode=1),
            m.add("Flatten", m.add("Transpose", x, perm=[0, 2, 3, 1])),
            m.add("Concat", x, x, axis=1),
            m.add("Pad", x, [0, 0, 1, 2, 0, 0, 0, 1]),
            m.add("Slice", x, [1], [4], [2]),
            m.add("Gather", x, [4, 0, -1], axis=3),
            m.add("Resize", x, "", np.array([1, 1, 2, 2], F32), mode="nearest"),
            m.add("ReduceMax", x, [2]),
            m.add("ReduceMin", x, [1, 3]),
        ]
        for y in moved:
            m.quantise(y, zero, 1 / 16)
    assert not {"elementwise", "pool", "reduce"} & set(m.check(tmp_path))


def test_other_scales_and_other_readers_keep_their_values(tmp_path):
    m = Model()
    x = m.activation(U8(100), 2, 6, 5, 5)
    m.quantise(m.add("MaxPool", x, kernel_shape=[2, 2]), U8(100), 1 / 8)
    m.quantise(m.add("Slice", x, [1], [4], [2]), U8(99), 1 / 16)
    m.quantise(m.add("Concat", x, m.activation(I8(0), 2, 1, 5, 5), axis=1), U8(100), 1 / 16)
    m.quantise(m.add("Mul", m.add("Transpose", x), F32(-0.5)), U8(100), 1 / 16)
    y = m.add("Conv", x, m.weights(6, 6, 1, 1))
    q = m.quantise(y, I8(0))
    rounded = m.add("DequantizeLinear", q, F32(1 / 4), I8(0))
    m.add("Sub", m.add("Relu", rounded), m.add("Mul", rounded, m.activation(I8(1), 6, 1, 1)))
    m.kept += [y, q]
    m.add("Conv", x, m.weights(4, 6, 1, 1, axis=1))  # a scale along K leaves no common factor
    assert len(float_products(m.check(tmp_path))) == 1


def test_sums_that_may_not_fit_32_bits_stay_in_floats(tmp_path):
    m = Model()
    x = m.add("DequantizeLinear", m.given(np.full((1, 1 << 17), 128, U8)), F32(1), U8(0))
    y = m.add("MatMul", x, m.add("DequantizeLinear", np.full((1 << 17, 1), 128, U8), F32(1), U8(0)))
    assert float_products(m.check(tmp_path, expected={y: np.full((1, 1), 2.0**31, F32)}))


def attention(m: Model, length: int) -> None:
    x = m.given(m.rng.standard_normal((1, length, 24)).astype(F32))
    m.shapes[x] = [1, "length", 24]
    x = m.rounded(m.add("LayerNormalization", x, np.ones(24, F32), np.zeros(24, F32)), U8(128), 1 / 32)
    q, k, v = (m.rounded(m.add("MatMul", x, m.weights(24, 24)), U8(128), 1 / 8) for _ in range(3))
    scores = m.rounded(m.add("Mul", m.add("MatMul", q, m.add("Transpose", k, perm=[0, 2, 1])), F32(1 / 16)), I8(0))
    m.add("MatMul", m.rounded(m.add("Softmax", scores), U8(0), 1 / 256), v)


def test_attention_of_any_length_reads_and_writes_bytes(tmp_path):
    m = Model()
    attention(m, 37)
    agree(tmp_path, m.message(), m.inputs, tolerance=0.01)  # a norm or a Softmax may round the other way
    kernels = m.kernels(tmp_path, "--backend", "cpu")
    assert sorted(set(kernels)) == ["gemm_i8", "layer_norm", "pack_i8", "softmax"]
    assert miai_json("check", tmp_path / "model.onnx", "--backend", "cpu", "--dim", "length=50")["passed"]


def test_lowering_never_keeps_the_float_form(tmp_path):
    m = Model()
    m.add("MatMul", m.activation(U8(1), 3, 8), m.weights(8, 5))
    assert "gemm_i8" not in m.kernels(tmp_path, "--backend", "cpu", "--set", "lowering=never")


def test_any_allocation_may_fail(tmp_path):
    m = Model()
    x = m.activation(U8(1), 1, 32, 24, 24)
    m.rounded(m.add("Conv", x, m.weights(32, 32, 3, 3), **SAME), U8(0))
    y = m.add("Conv", x, m.weights(32, 1, 1, 1), group=32)
    m.quantise(m.add("Concat", y, x, axis=1), U8(1), 1 / 16)
    starve(*configured("cpu"), f"load={save(tmp_path, m.message())}", "sample=1", "each", *RUN)


@each_isa
def test_a_function_of_one_tensor_of_bytes_is_a_table(tmp_path, isa, threads):
    m = Model()
    for count, zero in itertools.product((1, 31, 32, 65, 256, 90001), (U8(100), I8(3))):
        every = np.resize(m.rng.permutation(256).astype(zero.dtype), count)
        x = m.add("DequantizeLinear", m.given(every), F32(1 / 16), zero)
        gate = m.rounded(m.add("Clip", m.add("Add", x, F32(3)), F32(0), F32(6)), U8(0), 1 / 32)
        m.quantise(m.add("Mul", x, gate), I8(-99) if count % 2 else U8(9))
    m.quantise(m.add("Neg", m.add("Transpose", m.activation(U8(7), 3, 50, 4), perm=[2, 0, 1])), U8(200))
    assert m.check(tmp_path, isa, threads).count("lookup_i8") == 13


@each_isa
def test_one_step_finds_both_ends_of_a_range(tmp_path, isa, threads):
    m, expected = Model(), {}
    for count, special in itertools.product((1, 15, 64, 77, 50001), (-9, 9, np.inf, np.nan)):
        values = m.rng.uniform(1, 2, count).astype(F32)
        values[m.rng.integers(count) if count > 100 else -1] = special
        x = m.given(values)
        expected |= {m.add("ReduceMin", x): values.min(keepdims=True), m.add("ReduceMax", x, keepdims=0): values.max()}
    assert set(m.check(tmp_path, isa, threads, expected)) == {"range", "copy"}
