"""Reproducible mode: the integer kernels and their epilogues give the bits of the separate ops."""

import bitwise
import numpy as np
import pytest
from backend_cases import Model
from support import ARM

DOT_PRODUCT_ISAS = ["neondot"] if ARM else ["avx512vnni", "avxvnni"]


class Quantised(Model):
    def __init__(self, folder):
        super().__init__(folder)
        self.rng = np.random.default_rng(3)

    def integers(self, values, dtype):
        name = self.constant(0)
        self.weights[name] = np.array(values, dtype)
        return name

    def bytes(self, *shape):
        return self.input(self.rng.integers(0, 256, shape), np.uint8)

    def dequantised(self, x, scale, zero):
        return self.add(
            "Mul", self.add("Sub", self.add("Cast", x, to="f32"), self.constant(zero)), self.constant(scale)
        )

    def rounded(self, x, zero=9, to="u8"):
        return self.add("Cast", self.add("Add", self.add("Round", x), self.constant(zero)), to=to)

    def quantised(self, x, scale):
        return self.rounded(self.add("Div", x, self.constant(scale)))

    def rescaled(self, op, x_shape, weight_shape, column_shape, **attrs):
        weights = self.integers(self.rng.integers(-128, 128, weight_shape), np.int8)
        sums = self.add(
            op, self.bytes(*x_shape), weights, self.integers(120, np.uint8), self.integers(0, np.int8), **attrs
        )
        sums = self.add("Add", sums, self.integers(self.rng.integers(-(2**16), 2**16, column_shape), np.int32))
        x = self.add("Mul", self.add("Cast", sums, to="f32"), self.constant(self.rng.uniform(0, 2e-3, column_shape)))
        return self.add("Add", x, self.constant(self.rng.normal(size=column_shape)))

    def check(self, ways):
        ways = [*ways, *(bitwise.cpu(isa) for isa in DOT_PRODUCT_ISAS if bitwise.LOWERED in ways)]
        bitwise.assert_same_bytes(self.folder, self.write(), self.inputs, ways)


@bitwise.each_backend
def test_integer_products_and_their_epilogues(tmp_path, ways):
    m = Quantised(tmp_path)
    layers = [("MatMulInteger", (13, 70), (70, 83), (83,), {})]
    endings = [lambda x: x, lambda x: m.rounded(m.add("Relu", x))]
    if bitwise.LOWERED in ways:
        layers += [
            ("MatMulInteger", (1, 2100), (2100, 32), (32,), {}),
            ("ConvInteger", (1, 32, 5, 5), (16, 32, 3, 3), (16, 1, 1), {"pads": [1] * 4}),
            ("ConvInteger", (2, 64, 16, 16), (64, 64, 3, 3), (64, 1, 1), {"pads": [1] * 4}),  # Winograd's tiles
            ("ConvInteger", (2, 19, 7, 7), (19, 1, 3, 3), (19, 1, 1), {"group": 19}),
        ]
        endings += [
            lambda x: m.rounded(x, -7, "i8"),
            lambda x: m.dequantised(m.rounded(x), 0.37, 9),
            lambda x: m.quantised(m.add("Sigmoid", x), 0.0041),
        ]
    for *layer, attrs in layers:
        for ending in endings:
            ending(m.rescaled(*layer, **attrs))
    m.check(ways)


@bitwise.each_backend
def test_floats_between_bytes(tmp_path, ways):
    m = Quantised(tmp_path)
    odd = np.concatenate([np.arange(-300, 3000) * 0.05, [np.nan, np.inf, -np.inf, -0.0, 1e-41, 3e38]])
    for scale in 0.1, -0.0, 1e-42:
        m.quantised(m.input(odd), scale)
    m.quantised(m.add("Add", *(m.dequantised(m.bytes(9, 67), scale, 100) for scale in (0.013, 0.007))), 0.02)
    for op in "Tanh", "Gelu", "Exp":  # tables
        m.quantised(m.add(op, m.dequantised(m.input(np.arange(256), np.uint8), 0.031, 128)), 0.011)
    for x in m.input(odd), m.input(m.rng.normal(size=40000)):
        m.add("Sub", m.add("ReduceMin", x), m.add("ReduceMax", x))
    m.check(ways)


@pytest.mark.parametrize("length", [5, 67, 256, 1100, 9000])
def test_rows_of_bytes(tmp_path, length):
    m = Quantised(tmp_path)
    for op in "Softmax", "LayerNormalization", "RMSNormalization":
        scale = [m.constant(m.rng.normal(size=length))] * (op != "Softmax")
        m.add(op, m.dequantised(m.bytes(5, length), 0.43, 128), *scale)
        m.quantised(m.add(op, m.input(m.rng.normal(size=(5, length))), *scale), 1e-4)
    m.check(bitwise.CPUS)
