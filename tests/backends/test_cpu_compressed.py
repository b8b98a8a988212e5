"""Weights that backend `cpu` keeps in 4, 8 and 16 bits, against NumPy in float64, at every ISA."""

import itertools

import numpy as np
import pytest
from onnx_models import make_model, save
from starvation import RUN, configured, starve
from support import miai, miai_json, run_model, write_inputs

helper = pytest.importorskip("onnx.helper")
TensorProto = pytest.importorskip("onnx").TensorProto

ISAS = ["auto", "avx512", "avx2", "portable"]
F16, F32, U8 = np.float16, np.float32, np.uint8
BF16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
INT4 = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
FULL = 2e-6  # of a row's norm times the column's
ROWS = [1, 2, 3, 5, 6, 7, 17, 19]


def packed(values, bits):
    """Each row's integers, low bits first."""
    padded = np.pad(values, [(0, 0), (0, -values.shape[1] % (8 // bits))]).reshape(len(values), -1, 8 // bits)
    return (padded << np.arange(0, 8, bits)).sum(-1).astype(U8)


class Layers:
    """Independent GEMMs in one ONNX model."""

    def __init__(self, folder):
        self.folder, self.rng = folder, np.random.default_rng(0)
        self.nodes, self.inputs, self.constants, self.operands = [], {}, {}, {}

    def normal(self, *shape):
        return self.rng.standard_normal(shape).astype(F32)

    def node(self, op, *inputs, **attrs):
        """An input is a name, None, or an array that becomes a constant."""
        names = [x if isinstance(x, str) else "" if x is None else self.named(self.constants, "c", x) for x in inputs]
        self.nodes.append(helper.make_node(op, names, [f"t{len(self.nodes)}"], **attrs))
        return self.nodes[-1].output[0]

    def named(self, table, prefix, array):
        name = f"{prefix}{len(table)}"
        table[name] = array
        return name

    def add(self, x, weights, op, *operands, **attrs):
        """`weights` is the matrix that the operands stand for."""
        name = self.node(op, self.named(self.inputs, "x", x), *operands, **attrs)
        self.operands[name] = np.float64(x), np.float64(weights)
        return name

    def nbits(self, x, n, bits=4, block=32, zeros=None, groups=None, values=None, **attrs):
        k = x.shape[-1]
        blocks = -(-k // block)
        values = self.rng.integers(0, 2**bits, (n, blocks * block)) if values is None else values
        scales, points = self.normal(n, blocks), np.full((n, blocks), 2 ** (bits - 1))
        given = None
        if zeros == "packed":
            points = self.rng.integers(0, 2**bits, (n, blocks))
            given = packed(points, bits)
        elif zeros == "float":
            points = given = self.normal(n, blocks) + 2 ** (bits - 1)
        spread = np.arange(k) // block if groups is None else groups
        weights = ((values[:, :k] - points[:, spread]) * scales[:, spread]).T
        operands = packed(values, bits).reshape(n, blocks, -1), scales, given, groups
        attrs |= {"K": k, "N": n, "bits": bits, "block_size": block, "domain": "com.microsoft"}
        return self.add(x, weights, "MatMulNBits", *operands, **attrs)

    def dequantized(self, dtype, shape, axis=None, block=0, has_zeros=True):
        """Returns the name of a DequantizeLinear, and its value."""
        low, high = (-8, 8) if dtype == INT4 else (np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
        counts = [-(-size // block) if block and own == axis else size for own, size in enumerate(shape)]
        counts = counts if block else [] if axis is None else [shape[axis]]
        values, scales = self.rng.integers(low, high, shape), np.asarray(self.normal(*counts))
        zeros = np.asarray(self.rng.integers(low, high, counts) * has_zeros)
        attrs = {"axis": axis or 0, "block_size": block}
        name = self.node(
            "DequantizeLinear", values.astype(dtype), scales, zeros.astype(dtype) if has_zeros else None, **attrs
        )
        if block:
            scales, zeros = (x.take(np.arange(shape[axis]) // block, axis) for x in (scales, zeros))
        elif axis == 0:
            scales, zeros = scales[:, None], zeros[:, None]
        return name, (values - zeros) * scales

    def write(self):
        return save(self.folder, make_model(self.nodes, self.inputs, list(self.operands), constants=self.constants))

    def kernels(self, *options):
        given = write_inputs(self.folder / "in", self.inputs)
        steps = miai_json("info", self.write(), "--input-dir", given, "--backend", "cpu", *options)["plan"]["steps"]
        return [step["kernel"] for step in steps if step["kernel"].startswith("gemm")]

    def run(self, isa, *options, tolerance=FULL):
        got = run_model(self.folder, self.write(), self.inputs, "--backend", "cpu", "--set", f"cpu.isa={isa}", *options)
        for name, (x, weights) in self.operands.items() if tolerance else ():
            norms = np.linalg.norm(x, axis=-1, keepdims=True) * np.linalg.norm(weights, axis=0)
            assert (np.abs(got[name] - x @ weights) <= tolerance * norms).all(), (name, x.shape, weights.shape)
        return got


@pytest.fixture
def layers(tmp_path):
    return Layers(tmp_path)


@pytest.mark.parametrize("isa", ISAS)
def test_matmul_nbits(layers, isa):
    sizes = itertools.cycle(
        [(128, 64, 32), (160, 63, 64), (131, 65, 128), (40, 1, 16), (1100, 130, 32), (600, 7, 1024), (528, 33, 16)]
    )
    for rows, bits, zeros in itertools.product(ROWS, (2, 4, 8), (None, "packed", "float")):
        k, n, block = next(sizes)
        layers.nbits(layers.normal(rows, k), n, bits, block, zeros)
    layers.nbits(layers.normal(3, 70, 1024), 40)
    layers.nbits(layers.normal(200), 40, zeros="float", groups=layers.rng.permutation(200).astype(np.int32) // 32)
    assert {name[:7] for name in layers.kernels()} == {"gemm_w4", "gemm_w8"}
    one, three = (layers.run(isa, "--threads", threads) for threads in (1, 3))
    assert all(one[name].tobytes() == three[name].tobytes() for name in one)


@pytest.mark.parametrize("isa", ISAS)
def test_dequantised_weights(layers, isa):
    forms = [(U8, None, 0), (np.int8, 1, 0), (np.int8, 0, 32), (U8, 0, 24), (INT4, 0, 64), (INT4, 1, 0)]
    for rows, (dtype, axis, block), transposed in zip(itertools.cycle(ROWS), forms * 2, [0] * 6 + [1] * 6):
        axis = axis if axis is None else axis ^ transposed
        name, weights = layers.dequantized(dtype, (259, 270), axis, block, has_zeros=rows % 3 != 0)
        weights = weights.T if transposed else weights
        layers.add(layers.normal(rows, len(weights)), weights, "Gemm", name, transB=transposed)
    assert sorted(name[:7] for name in layers.kernels()) == ["gemm_w4"] * 4 + ["gemm_w8"] * 8
    layers.run(isa)


def test_scales_that_vary_within_a_block_of_k_are_expanded(layers):
    for axis, block in [(0, 0), (1, 32), (0, 3)]:
        name, weights = layers.dequantized(U8, (259, 270), axis, block)
        layers.add(layers.normal(2, 259), weights, "MatMul", name)
    assert not any(name.startswith("gemm_w") for name in layers.kernels())
    layers.run("auto")


@pytest.mark.parametrize("isa", ISAS)
def test_16_bit_weights(layers, isa):
    for rows, dtype in itertools.product([*ROWS, 70], (F16, BF16)):
        weights = layers.normal(*[(1024, 33), (131, 129), (530, 64)][rows % 3]).astype(dtype)
        weights[:, 0] = F32(weights[:, 0]) * 2**-18  # subnormal in float16
        stored = layers.node("Cast", weights.T.copy() if rows % 2 else weights, to=TensorProto.FLOAT)
        layers.add(layers.normal(rows, len(weights)), weights, "Gemm", stored, transB=rows % 2)
    assert set(layers.kernels()) == {"gemm_f16", "gemm_bf16"}
    layers.run(isa)


def test_float32_weights_shrink_only_if_they_lose_nothing(layers):
    for dtype, last in [(BF16, 1), (F16, 1), (F16, 1 + 2**-11)]:
        weights = layers.normal(300, 220).astype(dtype).astype(F32)
        weights[-1, -1] = last
        layers.add(np.eye(300, dtype=F32)[-20:], weights, "MatMul", weights)
    *narrow, wide = layers.kernels()
    assert narrow == ["gemm_bf16", "gemm_f16"]
    assert wide not in narrow
    for name, got in layers.run("auto").items():
        np.testing.assert_array_equal(got, layers.operands[name][1][-20:])


@pytest.mark.parametrize("isa", ISAS)
def test_unusual_rows_keep_their_accuracy(layers, isa):
    """The first weight of each column is 0, so an outlier there must not disturb the sum."""
    x = layers.normal(8, 256)
    x[0, 0], x[1], x[2], x[3], x[4, 5], x[5, 7] = -9999, x[1] * 1e30, x[2] * 1e-30, 0, np.inf, np.nan
    values = layers.rng.integers(0, 16, (20, 256))
    values[:, 0] = 8
    name = layers.nbits(x, 20, values=values)
    got = layers.run(isa, tolerance=None)[name]
    with np.errstate(invalid="ignore"):
        expected = np.einsum("mk,kn->mn", *layers.operands[name])
    for row, right in zip(got, expected, strict=True):
        np.testing.assert_allclose(row, right, rtol=0, atol=3e-6 * np.abs(right[np.isfinite(right)]).max(initial=0))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(
    ("level", "options", "tolerance"), [(4, (), 3e-3), (2, (), 2e-5), (0, ("--precision", "half"), 1e-4)]
)
def test_activations_are_rounded_no_further_than_allowed(layers, isa, level, options, tolerance):
    for rows, bits in itertools.product(ROWS, (4, 8)):
        layers.nbits(layers.normal(rows, 200), 70, bits, zeros="packed" if rows % 2 else None, accuracy_level=level)
    layers.run(isa, *options, tolerance=tolerance)


def test_the_largest_sums_do_not_overflow(layers):
    for bits, level, sign in itertools.product((4, 8), (0, 2, 4), (1, -1)):
        values = np.full((5, 128), 2**bits - 1)
        layers.nbits(np.full((2, 128), sign, F32), 5, bits, values=values, accuracy_level=level)
    for isa in ISAS:
        layers.run(isa)


def test_check_and_tune_allow_for_the_accuracy_level(layers):
    layers.nbits(layers.normal(4, 256), 70, accuracy_level=4)
    miai("check", layers.write(), "--backend", "cpu")
    miai("tune", layers.write(), "--backend", "cpu", "--seconds", "1e-6")


def test_gather_dequantises_only_its_rows(layers):
    indices = layers.named(layers.inputs, "x", np.array([[0, 299, -2], [7, 7, 150]]))
    tables = [layers.dequantized(np.int8, (300, 250), *form) for form in [(None, 0), (0, 0), (1, 0), (1, 32), (0, 32)]]
    halves = layers.normal(300, 250).astype(F16)
    tables.append((layers.node("Cast", halves, to=TensorProto.FLOAT), halves))
    expected = {layers.node("Gather", name, indices): values[layers.inputs[indices]] for name, values in tables}
    layers.operands = expected
    for name, got in layers.run("auto", tolerance=None).items():
        np.testing.assert_allclose(got, expected[name], rtol=1e-6)
    steps = miai_json("info", layers.write(), "--backend", "cpu", "--input-dir", layers.folder / "in")["plan"]["steps"]
    # Scales and zero points are gathered too, except where blocks lie along the gathered axis.
    assert sum(step["kernel"] == "gather" for step in steps) == 2 + 3 + 2 + 5 + 1 + 1


def test_weights_are_expanded_for_a_backend_that_declines_them(layers):
    layers.nbits(layers.normal(3, 131), 70, zeros="packed")
    layers.nbits(layers.normal(3, 64), 9, bits=2, block=16)
    assert not any(name.startswith("gemm_w") for name in layers.kernels("--set", "lowering=always"))
    layers.run("auto", "--set", "lowering=always")


def test_a_converted_model_keeps_its_weights_small(layers):
    name = layers.nbits(layers.normal(3, 1024), 512)
    converted = layers.folder / "converted" / "model.json"
    converted.parent.mkdir()
    miai("convert", layers.write(), converted)
    assert sum(path.stat().st_size for path in converted.parent.iterdir()) < 1024 * 512
    got = run_model(layers.folder, converted, layers.inputs, "--backend", "cpu")[name]
    np.testing.assert_array_equal(got, layers.run("auto")[name])


@pytest.mark.parametrize("isa", ["auto", "avx2"])
def test_a_sample_has_the_same_bits_in_any_batch(layers, isa):
    for tokens in (1, 20):
        x, weights = layers.normal(24, tokens, 600), layers.normal(600, 70).astype(F16)
        stored = layers.node("Cast", weights, to=TensorProto.FLOAT)
        layers.add(x, weights, "MatMul", stored)
        layers.add(x[:1], weights, "MatMul", stored)
    got = layers.run(isa)
    results = [got[name] for name in layers.operands]
    for many, one in (results[:2], results[2:]):
        np.testing.assert_array_equal(many[:1], one)


@pytest.mark.parametrize("lowering", ["auto", "always"])
def test_any_allocation_may_fail(layers, lowering):
    layers.nbits(layers.normal(1, 16, 128), 64, zeros="packed", groups=np.arange(128, dtype=np.int32) % 4)
    name, weights = layers.dequantized(U8, (130, 130), axis=1)
    layers.add(layers.normal(1, 130), weights, "MatMul", name)
    model = layers.write()
    starve("each", f"load={model}")
    starve(*configured("cpu"), f"set=lowering={lowering}", f"load={model}", "sample=1", "each", *RUN)
