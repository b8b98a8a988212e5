"""The short functions of docs/arithmetic.md, formula by formula, on float32 arrays."""

import numpy as np

F = np.float32


def fma(a, b, c):
    """Rounds to odd in float64 first, after which a second rounding is harmless."""
    a, b, c = (np.asarray(each, F).astype(np.float64) for each in (a, b, c))
    product = a * b
    total = product + c
    added = total - product
    error = (product - (total - added)) + (c - added)
    moves = (np.abs(error) > 0) & (total.view(np.int64) % 2 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, error)), total).astype(F)


def poly(x, first, *rest):
    for term in rest:
        first = fma(first, x, term)
    return first


def nearest(a, x):
    return np.rint(np.float64(F(a)) * x.astype(np.float64)).astype(F)


def power(n):
    return np.ldexp(F(1), np.nan_to_num(n).astype(np.int32))


def split(x):
    n = nearest(1.44269504, x)
    r = fma(2.12194440e-4, n, fma(-0.693359375, n, x))
    return n, fma(poly(r, 0.00138824919, 0.00836652325, 0.0416672003, 0.166665436, 0.499999982), r * r, r)


def exp(x):
    n, m = split(np.clip(x, -105, 89))
    k = np.where(x < 0, F(-64), F(64))
    return fma(power(n - k), m, power(n - k)) * power(k)


def bounded_exp(x, lowest):
    n, m = split(np.minimum(x, 20))
    return np.where(x < lowest, F(0), fma(power(n), m, power(n)))


def tanh(x):
    n, m = split(np.minimum(np.abs(x + x), 20))
    e = fma(power(n), m, power(n) - 1)
    return np.copysign(e / (e + 2), x)


def sigmoid(x):
    e = bounded_exp(x, -80)
    return e / (e + 1)


def silu(x):
    return np.maximum(x, -80) * sigmoid(x)


def mish(x):
    e = bounded_exp(x, -80)
    t = fma(e, e, e + e)
    return np.maximum(x, -80) * (t / (t + 2))


def softplus(x):
    e = bounded_exp(-np.abs(x), -80)
    s = e / (e + 2)
    t = np.maximum(s, F(2**-20))
    return fma(s, t * t * poly(t * t, 2 / 13, 2 / 11, 2 / 9, 2 / 7, 2 / 5, 2 / 3) + 2, np.maximum(x, 0))


def tail(t):
    n = nearest(-1.44269504 / 2, t * t)
    r = fma(-2 * 2.12194440e-4, n, fma(2 * 0.693359375, n, t * t))
    a = poly(t, 0.398949176, 3.99785662, 18.2288628, 44.006855, 50.8064461)
    b = poly(t, 1, 10.0219946, 46.6744957, 120.564499, 169.089096, 101.612892)
    curve = poly(r, -0.000259071006, 0.00261863507, -0.0208345484, 0.124997869, -0.499999851, 1)
    return np.where(n == -108, F(0), curve * power(n) * (a / b))


def gelu(x):
    t = np.minimum(np.abs(x), F(12.25))
    return fma(-t, tail(t), np.maximum(x, 0))


def gelu_by_tanh(x):
    return np.maximum(x, -80) * sigmoid(x * fma(0.0713548163, x * x, 1.59576912))


def erf(x):
    terms = [1 / each for each in (-6894720, 685440, -75600, 9360, -1320, 216, -42, 10, -3, 1)]
    far_out = fma(-2, tail(np.minimum(np.abs(x * F(1.41421356)), F(12.25))), 1)
    return np.where(np.abs(x) < 1, x * (F(1.12837917) * poly(x * x, *terms)), np.copysign(far_out, x))
