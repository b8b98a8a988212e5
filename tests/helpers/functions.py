"""Elementwise functions in float64, and floats to try them on."""

import math

import numpy as np


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


FUNCTIONS = {
    "Exp": np.exp,
    "Tanh": np.tanh,
    "Sigmoid": sigmoid,
    "Silu": lambda x: x * sigmoid(x),
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "Gelu": lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
    "Relu": lambda x: np.maximum(x, 0),
    "Softplus": lambda x: np.logaddexp(0, x),
    "Erf": np.vectorize(math.erf),
}


EDGES = np.float32(
    [0, 1e-45, 1e-39, 0.5, 1, 1.5, 2, 2.5, 3, 2**23 - 0.5, 2**23 + 1, 2**24, 3.4028235e38, np.inf, np.nan]
)
EDGES = np.r_[EDGES, -EDGES]


def any_floats(g, count):
    """Random bits, which spread evenly over all exponents, and ordinary values."""
    bits = g.random.integers(0, 2**32, count, np.uint32).view(np.float32)
    return np.r_[bits[~np.isnan(bits)], g.normal(count) * 4, np.round(g.normal(count) * 9)]


def assert_within_ulps(found, exact, ulps, label):
    with np.errstate(all="ignore"):
        expected = exact.astype(np.float32)
        allowed = ulps * np.spacing(np.minimum(np.abs(expected), np.float32(3e38))).astype(np.float64)
        same = (found == expected) & (np.signbit(found) == np.signbit(expected)) | np.isnan(found) & np.isnan(expected)
        close = (found != expected) & (np.abs(found - exact) <= allowed)
    wrong = np.flatnonzero(~(same | close))
    assert wrong.size == 0, f"{label} at {wrong[:5]}: {found[wrong[:5]]} for {exact[wrong[:5]]}"
