"""The int16 GEMMs and attention of backend `cpu`, against NumPy in float64, at every ISA that this processor has."""

import itertools
import json
import math

import numpy as np
import pytest
from support import ARM, miai_json, node, run_model, write_inputs, write_manifest

ISAS = ["neondot"] if ARM else ["avx512vnni+pairing", "avx512vnni", "avx512", "avxvnni", "avx2"]
WITHOUT_ATTENTION = ["avx512", "neondot"]
# A product may be off by this share of the norms of its row and its column. Rounding a row moves each element by up to
# 1/65400 of the norm, which a column that is flat and has the same signs would add up; random ones stay below.
STEP = 2**-14


def variant_of(isa):
    return isa.removesuffix("+pairing")


def half(isa="auto", threads=2):
    settings = ["--set", f"cpu.isa={variant_of(isa)}", "--set", f"cpu.pairing={'on' if '+' in isa else 'off'}"]
    return ["--backend", "cpu", "--precision", "half", *settings, "--threads", threads]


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

    def attend(self, operands, heads=1, key_heads=1, scale=0.25):
        name = f"y{len(self.outputs)}"
        names = [f"{name}in{i}" for i in range(len(operands))]
        self.inputs.update(zip(names, map(np.float32, operands), strict=True))
        self.nodes.append(node("Attention", names, name, q_num_heads=heads, kv_num_heads=key_heads, scale=scale))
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
    found = [isa for isa in ISAS if layers.info(*half(isa))["session"]["backends"][0]["variant"] == variant_of(isa)]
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


@pytest.mark.skipif(ARM, reason="Arm has no sparse kernels")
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


def attention(operands, heads=1, key_heads=1, scale=0.25):
    """The true result, and the largest value of each column, which its error goes by."""
    q, k, v = (
        np.float64(np.float32(x)).reshape(*x.shape[:2], count, -1).repeat(heads // count, 2).swapaxes(1, 2)
        for x, count in zip(operands, [heads, key_heads, key_heads], strict=False)
    )
    mask = np.float64(operands[3]) if len(operands) > 3 else np.zeros(1)
    with np.errstate(invalid="ignore"):
        scores = np.where(mask <= -1e30, mask, q @ k.swapaxes(2, 3) * scale + mask)
        weights = np.exp(scores - np.maximum(scores.max(-1, keepdims=True), -1e300))
        true = weights / np.maximum(weights.sum(-1, keepdims=True), 1) @ v
    sizes = np.broadcast_to(np.abs(v).max(2, keepdims=True), true.shape)
    return [x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1) for x in (true, sizes)]


def assert_attention_near(results, expected):
    """Within a float16 ulp of the values."""
    assert_near(results, {name: (true, sizes * 2**-10 / STEP) for name, (true, sizes) in expected.items()})


@pytest.fixture
def attending_isa(isa):
    if isa in WITHOUT_ATTENTION:
        pytest.skip(f"attention is float32 at {isa}")
    return isa


def test_attention_around_vectors_and_blocks(layers, attending_isa):
    expected = {}
    for queries, keys, heads, key_heads, size, value_size in [
        (48, 48, 1, 1, 16, 1),
        (49, 63, 2, 2, 17, 8),
        (57, 64, 3, 1, 18, 9),
        (65, 65, 4, 2, 19, 17),
        (81, 130, 1, 1, 32, 32),
        (7, 199, 8, 1, 130, 40),
        (48, 4200, 1, 1, 16, 16),
    ]:
        shapes = [(queries, heads * size), (keys, key_heads * size), (keys, key_heads * value_size)]
        operands = [layers.normal(2, *shape) for shape in shapes]
        masks = [
            np.where(layers.normal(*shape) > 0.5, -np.inf, layers.normal(*shape))
            for shape in [(2, 1, 1, keys), (1, heads, queries, keys), (2, 1, queries, 1)]
        ]
        masks.append(np.where(np.arange(keys) < keys - 3, 0, -1e30).reshape(1, 1, 1, keys))
        masks.append(np.where(np.arange(keys) < keys - 3, np.finfo(np.float32).min, 0).reshape(1, 1, 1, keys))
        masks.append(np.full((1, 1, 1, keys), np.finfo(np.float32).min))
        for mask in [[], *([each] for each in masks[: 1 if keys > 1000 else None])]:
            given = operands + mask, heads, key_heads, size**-0.5
            expected[layers.attend(*given)] = attention(*given)
    assert_attention_near(layers.run(attending_isa, 3), expected)


def test_attention_at_any_size_and_with_the_largest_sums(layers, attending_isa):
    q, k, v = layers.normal(3, 1, 200, 32)
    flat = np.ones_like(q) * layers.random.choice([-1, 1], 32)
    spikes = np.eye(32)[np.arange(200) % 32][None]
    ramp = np.linspace(-9, 9, 200)[:, None]
    cases = [[q * size, k / size, v] for size in (1e-30, 1e-15, 1e15, 1e30)]
    cases += [[q, k, v * size] for size in (0, 1e-30, 1e15, 1e35, 10.0 ** np.linspace(-15, 15, 32))]
    cases += [[flat, flat, flat], [flat, -flat, v], [spikes * 5, spikes * 5, spikes], [q * 0, k, v], [q, k * 0, v]]
    cases += [[np.abs(q) / 8, k + slope * ramp, v] for slope in (1, -1)]  # each block raises the top score, or none
    expected = {layers.attend(case): attention(case) for case in cases}
    assert_attention_near(layers.run(attending_isa), expected)


def test_hidden_keys_and_other_queries_do_not_disturb_attention(layers, attending_isa):
    q, k, v = layers.normal(3, 1, 100, 32)
    causal = np.where(np.tri(100, dtype=bool), 0, -np.inf)[None, None]
    true, sizes = attention([q, k, v, causal])
    later = np.arange(100)[:, None] >= 70
    names = [layers.attend([q, np.where(later, junk, k), v, causal]) for junk in (np.nan, np.inf, 1e10, 1e30)]
    names += [layers.attend([q, k, np.where(later, junk, v), causal]) for junk in (1e4, 1e10, 1e30)]
    spoilt = [layers.attend([np.where(later, junk, q), k, v]) for junk in (np.nan, np.inf)]
    spoilt.append(layers.attend([q, k, v, np.where(later, np.nan, 0)[None, None]]))
    plain = layers.attend([q, k, v])
    results = layers.run(attending_isa)
    earlier = {name: result[:, :70] for name, result in results.items()}
    assert_attention_near(earlier, dict.fromkeys(names, (true[:, :70], sizes[:, :70])))
    assert_attention_near(earlier, dict.fromkeys(spoilt, tuple(x[:, :70] for x in attention([q, k, v]))))
    assert earlier[spoilt[0]].tobytes() == earlier[plain].tobytes()
    assert np.isnan([results[name][:, 70:] for name in spoilt]).all()


def test_attention_has_the_same_bits_in_any_batch_and_on_any_threads(layers, attending_isa):
    operands = layers.normal(3, 3, 150, 32)
    whole, part = layers.attend(operands), layers.attend(operands[:, 1:2])
    one, five = (layers.run(attending_isa, threads) for threads in (1, 5))
    assert one[whole].tobytes() == five[whole].tobytes()
    assert one[whole][1].tobytes() == one[part].tobytes() == five[part].tobytes()
    assert np.abs(one[whole] - attention(operands)[0]).max() > 1e-5  # more than float32's error: no block fell back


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

    assert reported(*half()) == (variant_of(isas[0]), "scaled i16 products, i32 sums")
    assert reported(*half("portable")) == ("portable", "f32")
    if ARM:
        assert reported(*half("neon")) == ("neon", "f32")
    else:
        assert reported("--backend", "cpu", "--set", "cpu.isa=avxvnni") == ("avx2", "f32")


def test_small_and_changing_weights_stay_f32(layers):
    layers.add("MatMul", layers.normal(9, 300), layers.normal(300, 3))
    layers.add("MatMul", layers.normal(9, 300), layers.normal(300, 300))
    layers.attend([layers.normal(1, count, 32) for count in (5, 100, 100)])
    layers.inputs["y1w"] = layers.weights.pop("y1w")
    assert not [name for name in layers.kernels(*half()) if name.endswith("_i16")]


def test_convolutions_stay_f32_where_that_is_faster(layers, isa):
    layers.add("Conv", layers.normal(1, 32, 20, 20), layers.normal(48, 32, 1, 1))
    layers.add("Conv", layers.normal(1, 128, 1, 200), layers.normal(128, 128, 1, 7))
    thin, line = layers.kernels(*half(isa))
    assert thin == "conv_direct"
    assert line.startswith("conv_im2col" if "pairing" in isa else "conv_winograd_f4")
