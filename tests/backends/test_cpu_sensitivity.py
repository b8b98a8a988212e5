"""`cpu` keeps the small results that matter: those that a logarithm, a divisor or a root reads."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from backend_cases import Model

HALF = ("--backend", "cpu", "--precision", "half", "--set", "cpu.isa=avx2")


def is_quantised(model: Model) -> list[bool]:
    return [kernel.endswith("_i16") for kernel in model.kernels(*HALF) if kernel.startswith("gemm")]


def layer(model: Model, x: str) -> str:
    return model.add("MatMul", x, model.constant(np.random.default_rng(len(model.weights)).random((64, 64))))


@pytest.fixture
def model(tmp_path: Path) -> Model:
    probe = Model(tmp_path)
    layer(probe, probe.input(np.ones((2, 64))))
    if is_quantised(probe) != [True]:
        pytest.skip("this processor has no 16-bit kernels")
    return Model(tmp_path)


def test_a_log_spectrum_keeps_its_quiet_bands(model: Model) -> None:
    times = np.arange(256)
    tones = np.cos(2 * np.pi * np.outer(times, np.arange(1, 65)) / 256)
    frames = np.stack([tones @ np.r_[1, np.full(63, quiet)] for quiet in (1e-3, 1e-4)])
    bands = np.eye(64) + np.eye(64, k=1)
    spectrum = model.add("MatMul", model.input(frames), model.constant(tones))
    power = model.add("MatMul", model.add("Mul", spectrum, spectrum), model.constant(bands))
    features = model.add("Log", model.add("Max", power, model.constant(1e-10)))
    model.add("Neg", features)
    layer(model, features)
    assert is_quantised(model) == [False, False, True]
    np.testing.assert_allclose(model.run(*HALF)["Neg5"], -np.log((frames @ tones) ** 2 @ bands), atol=1e-2)


def test_the_logarithm_of_a_softmax_keeps_its_tail(tmp_path: Path) -> None:
    model, logits = Model(tmp_path), np.array([0, -30, -75, -85, -np.inf])
    name = model.add("Log", model.add("Softmax", model.input(logits + 3)))
    np.testing.assert_allclose(model.run("--backend", "cpu")[name], logits, atol=1e-4)


def over_its_norm(model: Model, x: str) -> str:
    return model.add("Div", x, model.add("Sqrt", model.add("ReduceSum", model.add("Mul", x, x), axes=[1])))


@pytest.mark.parametrize(
    ("reader", "quantised"),
    [
        pytest.param(lambda m, x: m.add("Div", m.constant(1), x), False, id="divisor"),
        pytest.param(lambda m, x: m.add("Pow", x, m.constant(0.3)), False, id="root"),
        pytest.param(lambda m, x: m.add("Log", m.add("ReduceMean", x, axes=[0])), False, id="log-of-mean"),
        pytest.param(lambda m, x: m.add("Pow", x, m.constant(2)), True, id="square"),
        pytest.param(lambda m, x: m.add("Log", m.add("Softmax", x)), True, id="log-softmax"),
        pytest.param(over_its_norm, True, id="norm"),
    ],
)
def test_what_reads_a_gemm_decides(model: Model, reader: Callable[[Model, str], str], quantised: bool) -> None:
    reader(model, layer(model, model.input(np.ones((4, 64)))))
    assert is_quantised(model) == [quantised]
