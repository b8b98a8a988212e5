"""Reproducible mode: recurrent ops, Dft, Det, RoiAlign, Range, and the steps of `cpu` that resize."""

import bitwise
import numpy as np
import oracle
import pytest
from backend_cases import Model

ODD = [np.nan, np.inf, -np.inf, -0.0, 1e-41, 3e38]
SUM_TOLERANCE = 2e-5  # of a tensor's largest magnitude, as in `miai conform`


class Cases(Model):
    """Single ops, with what NumPy makes of them in float64."""

    def __init__(self, folder):
        super().__init__(folder)
        self.rng = np.random.default_rng(5)
        self.expected = {}

    def normal(self, *shape, scale=1.0):
        return (self.rng.normal(size=shape) * scale).astype(np.float32)

    def spoiled(self, x):
        """One odd value in each of the first rows."""
        x = x.copy()
        for row, value in zip(x, ODD, strict=False):
            row.flat[self.rng.integers(row.size)] = value
        return x

    def case(self, op, *arrays, constant=(), accurate=True, **attrs):
        names = [self.constant(x) if i in constant else self.input(x, x.dtype) for i, x in enumerate(arrays)]
        name = self.add(op, *names, **attrs)
        if accurate:
            wide = [x.astype(np.float64) if x.dtype == np.float32 else x for x in arrays]
            self.expected[name] = oracle.ARRAY_OPS[op](*wide, **attrs)

    def check(self, ways, *options):
        got = bitwise.assert_same_bytes(self.folder, self.write(), self.inputs, ways, *options)
        for name, expected in self.expected.items():
            allowed = SUM_TOLERANCE * max(np.abs(expected).max(), 0.25)
            np.testing.assert_allclose(got[name], expected, rtol=0, atol=allowed, err_msg=name)
        return got

    def recurrent(self, op, batch, units, extra=False, odd=False, steps=3, **attrs):
        gates, sides = {"LSTM": 4, "GRU": 3, "RNN": 1}[op], 2 if attrs.get("direction") == "bidirectional" else 1
        x = self.normal(batch, steps, sides, gates * units)
        arrays = [
            (self.spoiled(x) if odd else x).swapaxes(0, 1),
            (steps - np.arange(batch, dtype=np.int32) % 7 // 3),
            self.normal(sides, gates * units, units, scale=units**-0.5),
            self.normal(1 + (op == "LSTM"), batch, sides, units),
        ]
        arrays += [self.normal(sides, units * (3 if op == "LSTM" else 1))] * extra
        self.case(op, *arrays, constant=(2,) * (units % 2), accurate=not odd, **attrs)

    def dft(self, length, parts, window=False, signals=5, odd=False, **attrs):
        x = self.normal(signals, length, parts)
        self.case("Dft", self.spoiled(x) if odd else x, *[self.normal(length)] * window, accurate=not odd, **attrs)


def is_on_host(ways):
    """A GPU backend compiles many kernels for a lowering, so it gets few cases."""
    return bitwise.LOWERED in ways


@bitwise.each_backend
def test_recurrent_ops(tmp_path, ways):
    m = Cases(tmp_path)
    m.recurrent("LSTM", 7, 17, extra=True, direction="bidirectional", steps=2)
    m.recurrent("GRU", 7, 17, extra=True, odd=True, steps=2)
    if is_on_host(ways):
        for op in "LSTM", "GRU", "RNN":
            m.recurrent(op, 1, 130)  # threads share the units
            m.recurrent(op, 41, 16, direction="reverse", clip=0.5)
            m.recurrent(op, 8, 5, odd=True)
        m.recurrent("RNN", 2, 1030)
        m.recurrent("LSTM", 2, 33, input_forget=1)
        m.recurrent("GRU", 2, 513, extra=True, linear_before_reset=1)
        for function in oracle.ACTIVATIONS:
            m.recurrent("RNN", 7, 19, f=function, f_alpha=0.3, f_beta=0.7)
            m.recurrent("RNN", 7, 19, f=function, f_alpha=0.3, f_beta=0.7, odd=True)
    m.check(ways)


@bitwise.each_backend
def test_dft(tmp_path, ways):
    m = Cases(tmp_path)
    m.dft(20, 1, window=True, onesided=1)
    m.dft(48, 1, window=True, signals=7, odd=True)
    if is_on_host(ways):
        # Around the longest direct transform, each radix, and convolutions of whole and halved signals.
        for length in 1, 2, 32, 33, 34, 61, 67, 122, 134, 400, 512, 1155:
            m.dft(length, 1, window=length % 3 == 1, onesided=length % 4 // 2)
            m.dft(length, 2, window=length % 3 == 0, signals=2)
        for length in 9, 45, 64, 67, 134:
            m.dft(length, 1, signals=7, odd=True)
        m.dft(400, 1, signals=61, onesided=1)
        m.case("Dft", m.normal(3, 40, 2, scale=1e-40))
    m.check(ways)


def test_a_short_windowed_dft_does_not_cancel_by_rounding(tmp_path):
    window = np.hanning(21)[:20].astype(np.float32)
    signal = (0.05 + 0.1 * np.sin(np.arange(20000) * 0.004)).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(signal, 20)[::5]
    assert ((frames * window) @ (-1.0) ** np.arange(20) == 0).any()
    m = Cases(tmp_path)
    m.case("Dft", frames[..., None], window, onesided=1)
    assert m.check([bitwise.cpu()])["Dft0"][:, -1, 0].all()


@bitwise.each_backend
def test_det(tmp_path, ways):
    m = Cases(tmp_path)
    m.case("Det", m.spoiled(m.normal(9, 3, 3)), accurate=False)
    pivots = [[1e30, 1e30, 1e-30, 1e-30], [1e-44, 1e-38, 3e38, 1e38], [1e-30, 1e-30, 1e30, -1e30], [1e-20, 3e-21, 1, 1]]
    m.case("Det", np.float32([np.diag(each) for each in pivots]))  # only the whole product is in range
    if is_on_host(ways):
        wide = m.normal(500, 5, 1) * np.float32(2) ** m.rng.integers(-140, 125, (500, 5, 1)).astype(np.float32)
        m.case("Det", wide * np.eye(5, dtype=np.float32), accurate=False)
        for side in 0, 1, 2, 9, 20:
            m.case("Det", m.normal(5, side, side))
        m.case("Det", m.rng.integers(-1, 2, (200, 4, 4)).astype(np.float32))  # ties, and pivots of zero
        m.case("Det", m.rng.choice(np.float32([*ODD, 0, 1, 2, 3, 4]), (500, 3, 3)), accurate=False)
    m.check(ways)


@bitwise.each_backend
def test_roi_align(tmp_path, ways):
    m = Cases(tmp_path)
    boxes = m.rng.uniform([-3, -3, 0, 0], [8, 8, 14, 14], (24, 4)).astype(np.float32)
    wild = m.rng.choice(np.float32([*ODD, -2e7, 4e7, 1e12, -3, 0.3, 2.7, 5, 9.1, 11]), (300, 4))
    for pooling, ratio in ("average", 0), ("average", 3), ("max", 0), ("max_pixel", 0):
        attrs = {"kernel_shape": [3, 2], "pooling": pooling, "sampling_ratio": ratio}
        m.case("RoiAlign", m.normal(2, 259, 9, 7), np.arange(24, dtype=np.int32) % 4 - 1, boxes, **attrs)
        odd = m.spoiled(m.normal(7, 3, 9, 7))
        m.case("RoiAlign", odd, np.arange(300, dtype=np.int32) % 7, wild, accurate=False, **attrs)
    m.check(ways)


def test_range_is_rounded_once(tmp_path):
    m = Cases(tmp_path)
    m.add("Range", *(m.input(bound) for bound in (0.1, 1000, 0.3)))
    expected = np.float32(0.1) + np.arange(3333) * np.float64(np.float32(0.3))
    np.testing.assert_array_equal(m.check([bitwise.cpu()])["Range0"], expected.astype(np.float32))


@bitwise.each_backend
def test_resampling_gives_the_bits_of_its_separate_ops(tmp_path, ways):
    m = Cases(tmp_path)
    for taps in (1, 2, 3, 4, 5, 20) if is_on_host(ways) else (4,):
        for axis, pooled in (2, False), (3, False), (2, True), (3, True):
            x = m.input(m.spoiled(m.normal(7, 19, 6, 6)))
            x = m.add("MaxPool", x, kernel_shape=[1, 2]) if pooled else x  # which makes it NHWC
            points = m.add("Gather", x, m.input(m.rng.integers(-1, 7, (taps, 9)), np.int64), axis=axis)
            weighted = m.add("Mul", points, m.constant(m.normal(taps, 9, *[1] * (3 - axis))))
            m.add("ReduceSum", weighted, axes=[axis], keepdims=0)
    m.check(ways)
    assert not is_on_host(ways) or m.kernels(*bitwise.MODE, "--backend", "cpu").count("resample") == 16


@pytest.mark.full
@pytest.mark.parametrize("ways", [bitwise.ON_OPENCL, bitwise.ON_METAL, bitwise.ON_CUDA])
def test_every_kind_of_pass_on_a_gpu(tmp_path, ways):
    m = Cases(tmp_path)
    m.dft(400, 1, window=True, onesided=1)
    m.dft(67, 2)
    m.recurrent("GRU", 2, 513, linear_before_reset=1, f="Softsign", g="Elu", g_alpha=0.3, steps=2)
    m.check(ways)
