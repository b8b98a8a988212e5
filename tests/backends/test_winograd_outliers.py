"""A bad value spoils only the outputs that depend on it, although Winograd's method mixes the points of a tile."""

from pathlib import Path

import numpy as np
import pytest
from backend_cases import CPU_ISAS, OCLGRIND, POCL, Model, Options

BAD_VALUES = [np.nan, np.inf, -np.inf, 1e6, -9999, 1e30]
CPU = ("--backend", "cpu")
HAS_AVX512 = Path("/proc/cpuinfo").exists() and "avx512vl" in Path("/proc/cpuinfo").read_text()


def convolve(x: np.ndarray, filters: np.ndarray, pads: tuple = (1, 1, 1, 1)) -> np.ndarray:
    padded = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]])
    with np.errstate(invalid="ignore"):
        return np.einsum("ncyxij,ocij->noyx", np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)), filters)


def with_bad_values(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each sample but the last gets one, anywhere."""
    x = x.copy()
    for index, sample in enumerate(x[:-1]):
        sample[tuple(random.integers(sample.shape))] = BAD_VALUES[index % len(BAD_VALUES)]
    return x


def random_filters(random: np.random.Generator, count: int, channels: int) -> np.ndarray:
    return random.standard_normal((count, channels, 3, 3)) / np.sqrt(9 * channels)


def assert_as_direct(got: np.ndarray, expected: np.ndarray, tolerance: float) -> None:
    """Infinities keep their signs, and each point is right in proportion to its own largest channel."""
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(got[~finite], expected[~finite])
    expected = np.where(finite, expected, 0)
    errors = np.abs(np.where(finite, got, 0) - expected) / np.maximum(np.abs(expected).max(1, keepdims=True), 1)
    assert errors.max() < tolerance


@pytest.mark.parametrize("options", [*CPU_ISAS, POCL])
def test_each_tile_and_padding(tmp_path: Path, options: Options) -> None:
    model, random, expected = Model(tmp_path), np.random.default_rng(0), {}
    layers = [(16, 16, 2, 9, (1, 1, 1, 1)), (48, 19, 12, 12, (1, 1, 1, 1)), (33, 50, 19, 14, (2, 0, 0, 3))]
    for channels, count, height, width, pads in layers:
        x = with_bad_values(random.standard_normal((25, channels, height, width)), random)
        filters = random_filters(random, count, channels)
        name = model.add("Conv", model.input(x), model.constant(filters), pads=list(pads))
        expected[name] = convolve(x, filters, pads)
    tiles = {kernel.split("_")[2] for kernel in model.kernels(*options) if "winograd" in kernel}
    assert tiles == ({"f2x2", "f4x4"} if "opencl" in options else {"f2x2", "f4x4", "f5x5"})
    for name, result in model.run(*options).items():
        assert_as_direct(result, expected[name], 1e-4)


@pytest.mark.skipif(not HAS_AVX512, reason="only AVX-512 has paired kernels")
@pytest.mark.parametrize("threads", ["1", "3"])
def test_paired_gemms(tmp_path: Path, threads: str) -> None:
    """Pairing loses digits where large channels meet small weights, so such rows must stay unpaired."""
    model, random, expected = Model(tmp_path), np.random.default_rng(3), {}
    for channels, side, spread in [(97, 14, 0), (100, 8, 0), (256, 14, 1)]:
        scales = np.exp(spread * random.standard_normal((channels, 1, 1)))
        x = with_bad_values(random.standard_normal((7, channels, side, side)) * scales, random)
        x[-1, :, : side // 2] = 0
        filters = random_filters(random, 97, channels) / scales
        expected[model.add("Conv", model.input(x), model.constant(filters), pads=[1] * 4)] = convolve(x, filters)
    options = (*CPU, "--set", "cpu.pairing=on", "--threads", threads)
    kernels = [kernel for kernel in model.kernels(*options) if "winograd" in kernel]
    assert [kernel.split("_")[2:] for kernel in kernels] == [[tile, "paired"] for tile in ("f5x5", "f4x4", "f5x5")]
    for name, result in model.run(*options).items():
        assert_as_direct(result, expected[name], 1e-4)
        assert np.abs(result[-1] - expected[name][-1]).max() < 2.5e-5 * np.abs(expected[name][-1]).max()


@pytest.mark.parametrize("options", [pytest.param(CPU, id="cpu"), POCL, OCLGRIND])
def test_no_data_among_zeros_and_among_small_values(tmp_path: Path, options: Options) -> None:
    model, random = Model(tmp_path), np.random.default_rng(1)
    x = random.standard_normal((3, 20, 6, 5)) * np.reshape([0, 1e-6, 1], (3, 1, 1, 1))
    x[0, :, :, 3:], x[1, 19, 3, 3] = 1e6, 1
    filters = random_filters(random, 16, 20)
    name = model.add("Conv", model.input(x), model.constant(filters), pads=[1] * 4)
    scales = np.reshape([1, 1e6, 1], (3, 1, 1, 1))
    assert_as_direct(model.run(*options)[name] * scales, convolve(x, filters) * scales, 1e-4)


@pytest.mark.parametrize("precision", ["full", "half"])
@pytest.mark.parametrize("options", [pytest.param(CPU, id="cpu"), POCL])
def test_later_layers(tmp_path: Path, options: Options, precision: str) -> None:
    model, random = Model(tmp_path), np.random.default_rng(2)
    clean = random.standard_normal((7, 3, 19, 19))
    x = with_bad_values(clean, random)
    name, reach = model.input(x), np.float64(x != clean).max(1, keepdims=True)
    for channels in (3, 32, 32, 32):
        filters = random_filters(random, 32, channels) * 1.5
        name = model.add("Relu", model.add("Conv", name, model.constant(filters), pads=[1] * 4))
        clean, reach = np.maximum(convolve(clean, filters), 0), convolve(reach, np.ones((1, 1, 3, 3)))
    errors = np.abs(model.run(*options, "--precision", precision)[name] - clean).max(1, keepdims=True)
    assert errors[reach == 0].max() < (2e-4 if precision == "full" else 5e-2)


@pytest.mark.parametrize("samples", [2, 13])  # threads share the frequencies of a few tiles, and else the tiles
def test_bits_depend_on_neither_neighbours_nor_threads(tmp_path: Path, samples: int) -> None:
    random = np.random.default_rng(3)
    clean, filters = random.standard_normal((samples, 80, 13, 13)), random_filters(random, 100, 80)

    def run(x: np.ndarray, threads: int) -> np.ndarray:
        model = Model(tmp_path)
        name = model.add("Conv", model.input(x), model.constant(filters), pads=[1] * 4)
        return model.run(*CPU, "--threads", threads)[name]

    bad = with_bad_values(clean, random)
    alone = run(bad, 1)
    np.testing.assert_array_equal(run(bad, 3), alone)
    np.testing.assert_array_equal(run(clean, 3)[-1], alone[-1])
