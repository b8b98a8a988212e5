"""The int16 GEMMs of backend `cpu`, against NumPy in float64, at every ISA that this processor has."""

import itertools
import json
import math

import numpy as np
import pytest
from support import miai_json, node, run_model, write_inputs, write_manifest

ISAS = ["avx512vnni", "avx512", "avxvnni", "avx2"]
# A product may be off by this share of the norms of its row and its column. Rounding a row moves each element by up to
# 1/65400 of the norm, which a column that is flat and has the same signs would add up; random ones stay below.
STEP = 2**-14


def half(isa="auto", threads=2):
    return ["--backend", "cpu", "--precision", "half", "--set", f"cpu.isa={isa}", "--threads", threads]


class Layers:
    """Independent layers in one model, with their weights in a file."""

    def __init__(self, folder):
        self.folder, self.random = folder, np.random.default_rng(0)
        self.inputs, self.weights, self.nodes, self.outputs = {}, {}, [], []

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def add(self, op, x, w, **attrs):
        name = f"y{len(self.outputs)}"
        self.inputs[f"{name}x"], self.weights[f"{name}w"] = np.float32(x), np.float32(w)
        self.nodes.append(node(op, [f"{name}x", f"{name}w"], name, **attrs))
        self.outputs.append(name)
        return name

    def then(self, op, *operands):
        """Appends an op to the last layer."""
        names = [f"in{len(self.inputs) + i}" for i in range(len(operands))]
        self.inputs.update(zip(names, operands, strict=True))
        self.nodes[-1]["outputs"] = [f"t{len(self.nodes)}"]
        self.nodes.append(node(op, [*self.nodes[-1]["outputs"], *names], self.outputs[-1]))

    def write(self):
        header, end = {}, 0
        for name, array in self.weights.items():
            header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": [end, end + array.nbytes]}
            end += array.nbytes
        text = json.dumps(header).encode()
        data = b"".join(array.tobytes() for array in self.weights.values())
        (self.folder / "w.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
        return write_manifest(self.folder, self.inputs, self.nodes, self.outputs, weights="w.safetensors")

    def info(self, *options):
        return miai_json("info", self.write(), "--input-dir", write_inputs(self.folder / "in", self.inputs), *options)

    def kernels(self, *options):
        return [step["kernel"] for step in self.info(*options)["plan"]["steps"] if step["kernel"] != "copy"]

    def run(self, isa, threads=2):
        kernels = self.kernels(*half(isa, threads))
        assert [name[-4:] for name in kernels] == ["_i16"] * len(self.outputs), kernels
        return run_model(self.folder, self.folder / "model.json", self.inputs, *half(isa, threads))


def tiny_model(folder):
    layers = Layers(folder)
    layers.add("MatMul", np.ones((1, 2)), np.ones((2, 2)))
    return layers


@pytest.fixture(scope="module")
def isas(tmp_path_factory):
    layers = tiny_model(tmp_path_factory.mktemp("isas"))
    found = [isa for isa in ISAS if layers.info(*half(isa))["session"]["backends"][0]["variant"] == isa]
    if not found:
        pytest.skip("this processor has no 16-bit kernels")
    return found


@pytest.fixture(params=ISAS)
def isa(request, isas):
    if request.param not in isas:
        pytest.skip(f"this processor lacks {request.param}")
    return request.param


@pytest.fixture
def layers(tmp_path):
    return Layers(tmp_path)


def product(x, w):
    """The true product, and the norms that its error goes by."""
    x, w = np.float64(np.float32(x)), np.float64(np.float32(w))
    return x @ w, np.linalg.norm(x, axis=-1, keepdims=True) * np.linalg.norm(w, axis=0)


def convolution(x, w, stride=1, groups=1):
    size = w.shape[-1]
    padded = np.pad(x, [(0, 0), (0, 0), (size // 2,) * 2, (size // 2,) * 2])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]
    parts = []
    for part, filters in zip(np.split(windows, groups, 1), np.split(w, groups), strict=True):
        rows = part.transpose(0, 2, 3, 1, 4, 5)
        parts.append(product(rows.reshape(*rows.shape[:3], -1), filters.reshape(len(filters), -1).T))
    return [np.concatenate(each, -1).transpose(0, 3, 1, 2) for each in zip(*parts, strict=True)]


def assert_near(results, expected):
    for name, (true, norms) in expected.items():
        assert (np.abs(results[name] - true) <= STEP * norms).all(), (name, true.shape)


def test_products_around_vectors_blocks_and_chunks(layers, isa):
    rows = itertools.cycle([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 37, 145])
    sizes = [(depth, 1100) for depth in (64, 65, 79, 80, 81, 95)]
    sizes += zip([1023, 1024, 1025, 2048, 2049, 4099], [65, 79, 80, 96, 97, 145], strict=True)
    expected = {}
    for depth, columns in sizes:
        x, w = layers.normal(next(rows), depth), layers.normal(depth, columns)
        expected[layers.add("MatMul", x, w)] = product(x, w)
    for depth, columns in [(300, 256), (1100, 96), (1100, 99)]:
        x, w, bias, residual = (
            layers.normal(*s) for s in [(2, 9, depth), (depth, columns), [columns], (2, 9, columns)]
        )
        true, norms = product(x, w)
        expected[layers.add("MatMul", x, w)] = np.maximum(true + bias + residual, 0), norms
        layers.then("Add", bias)
        layers.then("Add", residual)
        layers.then("Relu")
    assert_near(layers.run(isa, 3), expected)


def test_convolutions(layers, isa):
    expected = {}
    for channels, filters, size, stride, groups in [(260, 257, 1, 1, 1), (45, 70, 5, 2, 1), (240, 160, 3, 2, 2)]:
        x, w = layers.normal(2, channels, 6, 7), layers.normal(filters, channels // groups, size, size)
        name = layers.add("Conv", x, w, pads=[size // 2] * 4, strides=[stride] * 2, group=groups)
        expected[name] = convolution(x, w, stride, groups)
    for channels, filters, side in [(128, 128, 4), (129, 145, 12), (175, 97, 19), (97, 192, 10)]:
        x, w = layers.normal(3, channels, side, side), layers.normal(filters, channels, 3, 3)
        true, norms = convolution(x, w)
        expected[layers.add("Conv", x, w, pads=[1] * 4)] = true, 16 * norms.max()  # the transforms amplify errors
    assert {f"conv_winograd_f{n}x{n}_i16" for n in (2, 4, 5)} <= set(layers.kernels(*half(isa)))
    assert_near(layers.run(isa), expected)


def test_a_boards_planes_stay_float32_beside_a_16_bit_use_of_the_same_weights(layers, isa):
    planes, w = np.float32(layers.random.random((2, 40, 7, 7)) < 0.1), layers.normal(72, 40, 5, 5)
    whole, strided = (layers.add("Conv", planes, w, pads=[2] * 4, strides=[stride] * 2) for stride in (1, 2))
    assert [name.split("_")[-1] for name in layers.kernels(*half(isa))] == ["sparse", "i16"]
    results = run_model(layers.folder, layers.folder / "model.json", layers.inputs, *half(isa))
    np.testing.assert_allclose(results[whole], convolution(planes, w)[0], atol=1e-4)
    assert_near(results, {strided: convolution(planes, w, 2)})


def aligned_vectors(depth, random):
    """Vectors whose products with themselves are as large as sums get: flat over each length of K, so that all
    elements round the same way, and with one or two large elements of either sign."""
    counts = np.unique(np.r_[1:40, depth - 200 : depth + 1])
    flat = np.float32(np.arange(depth) < counts[:, None])
    return np.concatenate([flat, -flat[:8], flat[-8:] * random.choice([-1, 1], (8, depth))])


def test_no_sum_overflows(layers, isa):
    expected = {}
    for depth in (1024, 3000):
        x = aligned_vectors(depth, layers.random)
        true, norms = product(x, x.T)
        expected[layers.add("MatMul", x, x.T)] = true, norms * math.sqrt(1024) / 2
    # The longest sum is Winograd's. Channels that are alike stay so through the transforms.
    x, w = np.ones((2, 4096, 8, 8)) * [[[[1]]], [[[-3]]]], np.ones((32, 4096, 3, 3))
    true, norms = convolution(x[:, :1], w[:, :1])
    expected[layers.add("Conv", x, w, pads=[1] * 4)] = 4096 * true, 0.02 / STEP * 4096 * norms.max()
    assert_near(layers.run(isa), expected)


def test_rows_and_columns_of_any_size(layers, isa):
    x, w = layers.normal(64, 300), layers.normal(300, 256)
    sizes = np.r_[0, 1, 10.0 ** np.linspace(-30, 30, 62)]
    expected = {}
    for left, right in [(x * sizes[:, None], w), (x, w * np.tile(sizes, 4)), (np.sign(x) * 3e38, w * 1e-25)]:
        expected[layers.add("MatMul", left, right)] = product(left, right)
    for left, right in [(x * 1e-41, w), (x, w * 1e-41)]:  # subnormal numbers lose their digits, but stay small
        expected[layers.add("MatMul", left, right)] = product(left, right)[0], 1e-36 / STEP
    assert_near(layers.run(isa), expected)


def test_infinity_and_nan_spoil_their_own_row_or_column(layers, isa):
    x, w = layers.normal(20, 1100), layers.normal(1100, 80)
    x[10:] = 0
    true, norms = product(x, w)
    rows, columns = [0, 5, 6, 12, 19], [0, 17, 79]
    x[rows, [0, 1099, 500, 1098, 3]] = [np.nan, np.inf, -np.inf, np.nan, np.inf]
    w[[1099, 0, 7], columns] = [np.nan, np.inf, -np.inf]
    name = layers.add("MatMul", x, w)
    image = layers.normal(3, 128, 8, 8)
    image[0, 127, 3, 3], image[2, 0, 7, 7] = np.nan, np.inf
    conv = layers.add("Conv", image, layers.normal(128, 128, 3, 3), pads=[1] * 4)
    results = layers.run(isa)
    spoilt = np.zeros(true.shape, bool)
    spoilt[rows], spoilt[:, columns] = True, True
    assert (np.isnan(results[name]) == spoilt).all()
    assert (np.abs(results[name] - true) <= STEP * norms)[~spoilt].all()
    finite = np.isfinite(results[conv])
    assert not finite[0, :, 2:5, 2:5].any()
    assert finite[1].all()
    assert not finite[2, :, 6:, 6:].any()


def three_kinds(folder, samples):
    """Layers of each kind, on some of five samples of very different sizes."""
    folder.mkdir()
    layers = Layers(folder)
    x = (layers.normal(5, 139, 9, 9) * np.reshape([1, 1e20, 0, 1e-20, 7], (5, 1, 1, 1)))[samples]
    layers.add("Conv", x, layers.normal(130, 139, 3, 3), pads=[1] * 4)
    layers.add("Conv", x, layers.normal(70, 139, 3, 3), strides=[2, 2])
    layers.add("MatMul", x.reshape(len(x), 9, -1), layers.normal(139 * 9, 70))
    return layers


def test_bits_depend_on_neither_batch_nor_threads_nor_isa(tmp_path, isas):
    """All these batches take the same Winograd tile. A single sample would take a smaller one."""
    whole = three_kinds(tmp_path / "whole", [0, 1, 2, 3, 4]).run(isas[0], 1)
    for i, (isa, samples) in enumerate(itertools.product(isas, [[0, 2], [4, 3, 1]])):
        for name, part in three_kinds(tmp_path / str(i), samples).run(isa, 2 + i % 2).items():
            assert part.tobytes() == whole[name][samples].tobytes(), (isa, name)


def test_reports_name_the_arithmetic(tmp_path, isas):
    def reported(*options):
        backend = tiny_model(tmp_path).info(*options)["session"]["backends"][0]
        return backend["variant"], backend["arithmetic"]

    assert reported(*half()) == (isas[0], "scaled i16 products, i32 sums")
    assert reported(*half("portable")) == ("portable", "f32")
    assert reported("--backend", "cpu", "--set", "cpu.isa=avxvnni") == ("avx2", "f32")


def test_small_and_changing_weights_stay_f32(layers):
    layers.add("MatMul", layers.normal(9, 300), layers.normal(300, 3))
    layers.add("MatMul", layers.normal(9, 300), layers.normal(300, 300))
    layers.inputs["y1w"] = layers.weights.pop("y1w")
    assert not [name for name in layers.kernels(*half()) if name.endswith("_i16")]
