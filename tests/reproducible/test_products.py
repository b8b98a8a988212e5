"""MatMul and Conv: the same bytes in every way, at the edges of the blocks, and close to float64."""

import bitwise
import numpy as np
import oracle
import pytest
from backend_cases import Model

SAME = {"pads": [1, 1, 1, 1]}
TOLERANCE = 2e-5  # as conform's, of the largest element


class Products(Model):
    """Keeps the float64 result of each node."""

    def __init__(self, folder):
        super().__init__(folder)
        self.random = np.random.default_rng(18)
        self.expected = {}

    def normal(self, shape):
        return self.random.standard_normal(shape, np.float32)

    def product(self, op, x, weights, constant=True, **attrs):
        x, weights = (self.normal(each) if isinstance(each, tuple) else each for each in (x, weights))
        values = [x, weights, self.normal(weights.shape[0])] if op == "Conv" else [x, weights]
        names = [self.input(x), *((self.constant if constant else self.input)(each) for each in values[1:])]
        name = self.add(op, *names, **attrs)
        with np.errstate(all="ignore"):
            self.expected[name] = oracle.evaluate(op, [oracle.tensor("f32", each) for each in values], attrs).values
        return name

    def check(self, ways):
        got = bitwise.assert_same_bytes(self.folder, self.write(), self.inputs, ways)
        for name, expected in self.expected.items():
            scale = np.abs(expected[np.isfinite(expected)]).max()
            np.testing.assert_allclose(got[name], expected, 0, TOLERANCE * scale, err_msg=name)
        return got


@bitwise.each_backend
def test_matmul(tmp_path, ways):
    m = Products(tmp_path)
    for k in (1, 7, 511, 512, 513, 1100, 16384, 16385, 33000):
        m.product("MatMul", (11, k), (k, 37))
    m.product("MatMul", (2, 5, 600), (2, 600, 37), constant=False)
    m.product("MatMul", (70, 640), m.normal((640, 130)).astype(np.float16).astype(np.float32))
    m.product("MatMul", (2, 640), m.normal((640, 130)).astype(np.float16).astype(np.float32))
    m.check(ways)


@bitwise.each_backend
def test_compressed_weights(tmp_path, ways):
    m = Products(tmp_path)
    for rows in (1, 40):
        m.weights[f"q{rows}"] = m.random.integers(0, 256, (48, 352), np.uint8)
        scales, zeros = m.constant(m.normal((48, 22))), m.constant(m.random.integers(0, 16, (48, 22)))
        attrs = {"transposed": 1, "bits": 4, "block_size": 32, "activation_bits": 8}
        m.add("MatMulCompressed", m.input(m.normal((rows, 704))), f"q{rows}", scales, zeros, **attrs)
    m.check(ways)


@bitwise.each_backend
def test_direct_convolutions(tmp_path, ways):
    m = Products(tmp_path)
    m.product("Conv", (2, 3, 15, 29), (37, 3, 7, 7), pads=[3, 3, 3, 3], strides=[2, 2])
    m.product("Conv", (1, 64, 12, 12), (37, 64, 3, 3), strides=[2, 2], **SAME)
    m.product("Conv", (1, 700, 5, 5), (37, 700, 1, 1))
    m.product("Conv", (1, 70, 4, 90), (2, 70, 3, 3), **SAME)
    m.product("Conv", (1, 9, 9, 9), (37, 9, 3, 3), constant=False, **SAME)
    m.product("Conv", (2, 9, 4, 9), (12, 3, 3, 3), group=3, **SAME)
    m.product("Conv", (1, 1900, 4, 4), (37, 1900, 3, 3), **SAME)
    m.check(ways)


@bitwise.each_backend
def test_depthwise_convolutions(tmp_path, ways):
    m = Products(tmp_path)
    for taps, attrs in [(3, {}), (7, {}), (7, {"strides": [2, 2]}), (3, {"dilations": [2, 2]}), (23, {})]:
        m.product("Conv", (1, 20, 9, 19), (20, 1, taps, taps), group=20, pads=[taps // 2] * 4, **attrs)
    infinite = m.normal((20, 1, 3, 3))
    infinite[3, 0, 0, 0] = np.inf  # times the padding, it gives NaN
    m.product("Conv", (1, 20, 9, 19), infinite, group=20, **SAME)
    m.check(ways)


@bitwise.each_backend
def test_winograd(tmp_path, ways):
    m = Products(tmp_path)
    for image in [(2, 20, 9, 9), (1, 20, 8, 8), (3, 20, 2, 2), (1, 20, 19, 13), (1, 530, 4, 7)]:
        m.product("Conv", image, (37, image[1], 3, 3), **SAME)
    for taps, dilation in [(3, 1), (4, 1), (5, 2), (11, 3), (32, 1)]:
        m.product("Conv", (2, 20, 1, 103), (37, 20, 1, taps), pads=[0, taps, 0, 2], dilations=[1, dilation])
    m.product("Conv", (1, 20, 50, 1), (37, 20, 7, 1), pads=[3, 0, 3, 0])
    assert sum("winograd" in each for each in m.kernels(*bitwise.MODE, "--backend", "cpu")) == len(m.expected)
    m.check(ways)


@bitwise.each_backend
def test_tiles_on_either_side_of_the_outlier_rule(tmp_path, ways):
    """Each sample has an outlier a little larger than the last, or is a little nearer to the least energy."""
    m = Products(tmp_path)
    for shape, filters, pads in [((9, 9), (3, 3), [1, 1, 1, 1]), ((1, 40), (1, 11), [0, 5, 0, 5])]:
        weights = m.normal((37, 60, *filters))
        graded = np.repeat(np.sign(m.normal((1, 60, *shape))), 120, 0)
        graded[:, 5, 0, 2] = np.geomspace(900, 1800, 120)
        tiny = np.repeat(np.sign(m.normal((1, 60, *shape))), 40, 0) * np.float32(2**-49.5)
        tiny *= np.geomspace(0.4, 2.5, 40, dtype=np.float32).reshape(-1, 1, 1, 1)
        tiny[:, 0, 0, 0] = 1
        special = m.normal((3, 60, *shape))
        special[:, 7, 0, 4] = [np.nan, np.inf, -np.inf]
        for x in (graded, tiny, special):
            m.product("Conv", x, weights, pads=pads)
    m.check(ways)


@pytest.mark.parametrize("way", bitwise.CPUS[:2], ids=lambda way: way.name)
def test_a_row_has_the_same_bytes_alone(tmp_path, way):
    m = Products(tmp_path)
    m.product("Conv", (9, 64, 8, 8), (64, 64, 3, 3), **SAME)
    m.product("MatMul", np.maximum(m.normal((9, 600)), 0), (600, 96))
    whole = bitwise.run(tmp_path, m.write(), m.inputs, way)
    m.inputs = {name: values[4:5] for name, values in m.inputs.items()}
    alone = bitwise.run(tmp_path, m.write(), m.inputs, way)
    assert not bitwise.differences(alone, {name: values[4:5] for name, values in whole.items()})


def test_the_order_of_a_dot_product(tmp_path):
    """With weights of 1, each fma is an addition, which NumPy's running sum does in order and in float32."""
    x = np.random.default_rng(1).standard_normal(3 * 32 * 512, np.float32)
    m = Model(tmp_path)
    name = m.add("MatMul", m.input(x), m.constant(np.ones((len(x), 1))))
    expected = x.reshape(3, 32, 512)
    while expected.ndim:
        expected = np.cumsum(expected, -1, np.float32)[..., -1]
    assert bitwise.run(tmp_path, m.write(), m.inputs, bitwise.REFERENCE)[name] == expected != np.cumsum(x)[-1]


@pytest.mark.parametrize("ways", [bitwise.ON_HOST])
def test_long_sums_do_not_drift(tmp_path, ways):
    m, count, tenth = Model(tmp_path), 2**22 + 77, float(np.float32(0.1))
    name = m.add("MatMul", *(m.add("Expand", m.input([tenth]), shape=[count]) for _ in range(2)))
    got = bitwise.assert_same_bytes(tmp_path, m.write(), m.inputs, ways)
    np.testing.assert_allclose(got[name], count * tenth**2, 1e-5)
