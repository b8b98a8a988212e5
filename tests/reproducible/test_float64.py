"""float64 has the same bits on `reference` and `cpu`, and no result depends on the system's libm."""

import math
import re
import shutil
import subprocess

import bitwise
import numpy as np
import pytest
from backend_cases import Model
from support import BUILD

INEXACT = re.compile(
    r"_*(a?(sin|cos|tan)h?|atan2|sincos|exp(2|10|m1)?|log(2|10|1p)?|pow|cbrt|hypot|erfc?|[lt]gamma)[fl]?(_finite)?"
)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, 5e-324, 1e308, -1e308, np.inf, -np.inf, np.nan]


@pytest.mark.skipif(not shutil.which("nm"), reason="needs nm")
@pytest.mark.parametrize("library", ["core/.libs/libmiai.so", "plugins/.libs/miai-cpu.so"])
def test_no_inexact_function_of_libm_is_imported(library):
    if not (BUILD / library).exists():
        pytest.skip("needs ELF libraries")
    listing = subprocess.run(
        ["nm", "--dynamic", "--undefined-only", BUILD / library], check=True, capture_output=True, text=True
    ).stdout
    names = [line.split()[-1].split("@")[0] for line in listing.splitlines()]
    assert "free" in names
    assert [name for name in names if INEXACT.fullmatch(name)] == []


def assert_within_ulps(got, expected, ulps):
    ordinary = np.isfinite(expected) & (expected != 0)
    np.testing.assert_array_equal(got[~ordinary], expected[~ordinary])
    np.testing.assert_array_equal(np.signbit(got[expected == 0]), np.signbit(expected[expected == 0]))
    assert (np.abs(got[ordinary] - expected[ordinary]) <= ulps * np.spacing(np.abs(expected[ordinary]))).all()


def test_functions_are_as_accurate_as_the_systems(tmp_path):
    """Each bound allows for an error of one ulp in the expected value."""
    rng = np.random.default_rng(1)
    sizes = [2.0 ** rng.uniform(-1074, 1023, 3000), rng.uniform(0, 750, 3000), rng.uniform(0, 7, 9000)]
    sizes = np.concatenate([*sizes, np.arange(999) * np.pi / 2])
    x = np.concatenate([sizes, -sizes, SPECIAL])
    wide = x.astype(np.longdouble)  # some NumPy versions have a float64 sine that is off by several ulps
    m = Model(tmp_path)
    with np.errstate(all="ignore"):
        functions = {
            "Exp": (np.exp(x), 2),
            "Log": (np.log(x), 2),
            "Sin": (np.sin(wide).astype(float), 2),
            "Cos": (np.cos(wide).astype(float), 2),
            "Tanh": (np.tanh(x), 4),
            "Erf": (np.vectorize(math.erf)(x), 3),
            "Softplus": (np.logaddexp(0, x), 4),
        }
        expected = {m.add(op, m.input(x, np.float64)): each for op, each in functions.items()}
        tail = -rng.uniform(0, 37, 3000)
        gelu = tail * (np.vectorize(math.erfc)(-tail / math.sqrt(2)) / 2)
        expected[m.add("Gelu", m.input(tail, np.float64))] = (gelu, 10)
        bases = np.concatenate([sizes[:3000], rng.uniform(0.9, 1.1, 3000)])
        powers = np.concatenate([rng.uniform(-750, 750, 6000) / np.log(bases), np.tile(SPECIAL, len(SPECIAL))])
        bases = np.concatenate([bases, np.repeat(SPECIAL, len(SPECIAL))])
        power = m.add("Pow", m.input(bases, np.float64), m.input(powers, np.float64))
        expected[power] = (np.power(bases, powers), 2)
    got = m.run("--backend", "reference")
    for name, (values, ulps) in expected.items():
        assert_within_ulps(got[name], values, ulps)


def test_the_double_that_is_nearest_to_a_quarter_turn(tmp_path):
    m = Model(tmp_path)
    name = m.add("Cos", m.input([6381956970095103 * 2.0**797], np.float64))
    assert m.run("--backend", "reference")[name][0] == -4.6871659242546276111e-19  # from mpmath


def test_whole_powers_are_exact(tmp_path):
    pairs = [(base, power) for base in range(-40, 40) for power in range(54) if abs(base**power) < 2**53]
    m = Model(tmp_path)
    name = m.add("Pow", *(m.input(column, np.float64) for column in np.transpose(pairs)))
    assert m.run("--backend", "reference")[name].tolist() == [base**power for base, power in pairs]


def test_float64_ops_have_the_same_bits(tmp_path):
    rng = np.random.default_rng(2)
    m = Model(tmp_path)

    def normal(*shape):
        return m.input(rng.normal(size=shape), np.float64)

    x, rows = normal(2, 5, 9, 37), normal(2, 7, 24)
    for op in "ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax":
        for axes in [3], [1, 3], [0, 1, 2, 3]:
            m.add(op, x, axes=axes)
            m.add(op, m.add("Transpose", x), axes=axes)
    for op in "Exp", "Sigmoid", "Mish", "Gelu", "Softmax", "CumSum":
        m.add(op, x)
    zeros = m.input([0.0, -0.0] * 20, np.float64)
    m.add("Div", normal(40), zeros)
    m.add("Pow", zeros, m.input(-3, np.float64))
    m.add("MatMul", normal(70, 600), normal(600, 70))
    m.add("Conv", x, normal(4, 5, 3, 3), normal(4))
    m.add("AveragePool", x, kernel_shape=[3, 3])
    m.add("LayerNormalization", x, normal(37), normal(37))
    m.add("BatchNormalization", x, normal(5), normal(5), normal(5), m.add("Abs", normal(5)))
    m.add("RotaryEmbedding", rows, normal(1, 7, 4), normal(1, 7, 4), num_heads=3)
    m.add("Attention", rows, normal(2, 9, 8), normal(2, 9, 5), normal(1, 1, 7, 9), q_num_heads=3, kv_num_heads=1)
    lengths = m.input([6, 4], np.int32)
    m.add("LSTM", normal(6, 2, 1, 20), lengths, normal(1, 20, 5), normal(2, 2, 1, 5), normal(1, 15))
    m.add("GRU", normal(6, 2, 1, 15), lengths, normal(1, 15, 5), normal(1, 2, 1, 5))
    m.add("Dft", normal(3, 134, 1))
    m.add("Det", normal(3, 7, 7))
    m.add("RoiAlign", x, m.input([0, 1], np.int32), m.add("Exp", normal(2, 4)), kernel_shape=[2, 2])
    bitwise.assert_same_bytes(tmp_path, m.write(), m.inputs, [*bitwise.CPUS, bitwise.LOWERED])
