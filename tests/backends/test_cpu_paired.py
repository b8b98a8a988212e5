"""The paired kernels of backend `cpu` against NumPy in float64: their edges, and what they must leave unpaired."""

import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from cpu_graphs import Graph, options
from support import miai_json, run_model

CPUINFO = Path("/proc/cpuinfo")
HAS_AVX512 = CPUINFO.exists() and "avx512vl" in CPUINFO.read_text()
pytestmark = pytest.mark.skipif(not HAS_AVX512, reason="only AVX-512 has paired kernels")
PAIRED = ["--set", "cpu.pairing=on"]


def constant(g: Graph, array: np.ndarray) -> str:
    name = f"const{len(g.constants)}"
    g.constants[name] = {"dtype": "f32", "shape": list(array.shape), "values": array.ravel().tolist()}
    return name


def run(g: Graph, folder: Path, threads: int = 2) -> dict[str, np.ndarray]:
    return run_model(folder, g.write(folder), g.inputs, *options("auto", threads), *PAIRED)


def kernels(g: Graph, folder: Path, *settings: str) -> list[str]:
    return [step["kernel"] for step in miai_json("info", *g.arguments(folder), *(settings or PAIRED))["plan"]["steps"]]


def assert_accurate(found: np.ndarray, a: np.ndarray, b: np.ndarray, limit: float = 1e-6) -> None:
    """Holds each result to the size of its own products, as an unpaired sum would be."""
    with np.errstate(invalid="ignore"):
        exact = np.einsum("ik,kj->ij", a.astype(np.float64), b.astype(np.float64))
        allowed = limit * np.einsum("ik,kj->ij", np.abs(a).astype(np.float64), np.abs(b).astype(np.float64))
    finite = np.isfinite(exact)
    np.testing.assert_array_equal(found[~finite], exact[~finite])
    assert np.all(np.abs(found[finite] - exact[finite]) <= allowed[finite])


def test_sizes_around_the_tile_the_group_and_the_chunk(tmp_path: Path) -> None:
    g = Graph()
    rows = itertools.cycle([1, 2, 3, 4, 5, 6, 7, 8, 15, 150, 37])
    sizes = itertools.product([64, 65, 66, 67, 68, 69], [128, 129, 160])
    cases = {}
    for k_size, columns in [*sizes, (513, 70), (1030, 64), (64, 600), (96, 96)]:
        a, b = g.normal((next(rows), k_size)), g.normal((k_size, columns))
        cases[g.add("MatMul", g.given(a), constant(g, b))] = a, b
    results = run(g, tmp_path)
    for name, (a, b) in cases.items():
        assert_accurate(results[name], a, b)
    assert set(kernels(g, tmp_path)) == {"gemm_paired"}
    assert "gemm_paired" not in kernels(g, tmp_path, "--set", "cpu.pairing=off")


def test_epilogues_and_convolutions(tmp_path: Path) -> None:
    g = Graph()
    for k_size in (130, 520):
        x = g.add("MatMul", g.add("Tanh", g.input(2, 9, k_size)), g.constant(k_size, 64))
        x = g.add("Relu", g.add("Add", g.add("Add", x, g.constant(64)), g.add("Tanh", g.input(2, 9, 64))))
        g.add("Gelu", g.add("MatMul", x, g.constant(64, 130)))
    g.conv(g.add("Tanh", g.input(3, 32, 5, 5)), 32, 128, 3, strides=[2, 2], group=2)
    assert miai_json("check", *g.arguments(tmp_path), *PAIRED)["passed"]
    assert sum(name.endswith("_paired") for name in kernels(g, tmp_path)) == 5


def odd_rows(g: Graph, k_size: int) -> np.ndarray:
    """Ordinary rows between rows of every size, with outliers, a large mean, zeros, NaN and infinities."""
    a = g.normal((40, k_size))
    a[1:20:2] *= np.float32([1e-30, 1e-20, 1e-11, 1e-5, 0, 1e5, 1e10, 1e15, 1e22, 1e33])[:, None]
    a[21:31:2, 7] = [1e4, -1e8, np.nan, np.inf, -np.inf]
    a[32] = np.arange(k_size) == 5
    a[33] += 1000
    return a


def test_each_row_is_accurate_and_has_the_same_bits_alone(tmp_path: Path) -> None:
    g = Graph()
    a, b = odd_rows(g, 100), g.normal((100, 90)) / 50
    b[7, ::9] = 0  # these columns never see the outliers
    weights = constant(g, b)
    whole = g.add("MatMul", g.given(a), weights)
    parts = [g.add("MatMul", g.given(part), weights) for part in np.split(a, [1, 2, 9, 10, 12, 25, 26])]
    results = run(g, tmp_path)
    assert_accurate(results[whole], a, b)
    np.testing.assert_array_equal(results[whole][32], b[5])
    assert results[whole][9].tobytes() == bytes(4 * 90)
    assert np.concatenate([results[name] for name in parts]).tobytes() == results[whole].tobytes()
    assert run(g, tmp_path, threads=3)[whole].tobytes() == results[whole].tobytes()
    assert set(kernels(g, tmp_path)) == {"gemm_paired"}


def test_large_inputs_that_meet_only_small_weights(tmp_path: Path) -> None:
    g = Graph()
    a, b = g.normal((9, 120)), g.normal((120, 80))
    a[:, :12] *= 1e5
    b[:12] *= 1e-5
    name = g.add("MatMul", g.given(a), constant(g, b))
    assert_accurate(run(g, tmp_path)[name], a, b)
    assert kernels(g, tmp_path) == ["gemm_paired"]


def test_columns_that_ignore_a_block_of_large_inputs(tmp_path: Path) -> None:
    g = Graph()
    a, b = g.normal((9, 200)), g.normal((200, 192))
    a[:, 21:33] *= 1e5
    b[21:33, 70:75] = 0
    name = g.add("MatMul", g.given(a), constant(g, b))
    assert_accurate(run(g, tmp_path)[name], a, b, limit=2e-6)  # a long sum after an outlier
    assert kernels(g, tmp_path) == ["gemm_paired"]


def test_sums_that_are_cast_to_integers_are_exact(tmp_path: Path) -> None:
    g = Graph()
    random = np.random.default_rng(0)
    a, b = random.integers(0, 256, (64, 256)), random.integers(-20, 21, (256, 128))
    b[:, ::9] = random.integers(0, 128, (256, 15))
    name = g.add("Cast", g.add("MatMul", g.given(a.astype(np.float32)), constant(g, b)), to="i32")
    np.testing.assert_array_equal(run(g, tmp_path)[name], a @ b)


def with_column(b: np.ndarray, factor: float) -> np.ndarray:
    return b * np.where(np.arange(b.shape[1]) == 50, np.float32(factor), np.float32(1))


@pytest.mark.parametrize(
    ("change", "is_paired"),
    [
        pytest.param(lambda b: with_column(b, 0), True, id="zero-column"),
        pytest.param(lambda b: with_column(b, 1e-4), True, id="small-column"),
        pytest.param(lambda b: with_column(b, 1e4), True, id="large-column"),
        pytest.param(lambda b: with_column(b, 1e30), False, id="huge-column"),
        pytest.param(lambda b: b * np.float32(1e-25), False, id="tiny"),
        pytest.param(lambda b: b * (np.arange(96)[:, None] // 48 == np.arange(192) % 2), False, id="blocks"),
        pytest.param(lambda b: np.eye(96, 192, dtype=np.float32), False, id="identity"),
    ],
)
def test_odd_weights_stay_unpaired(tmp_path: Path, change: Callable[[np.ndarray], np.ndarray], is_paired: bool) -> None:
    g = Graph()
    a, b = g.normal((11, 96)), change(g.normal((96, 192)))
    a[:5, :48] *= 1e5
    name = g.add("MatMul", g.given(a), constant(g, b))
    assert_accurate(run(g, tmp_path)[name], a, b)
    assert (kernels(g, tmp_path) == ["gemm_paired"]) == is_paired


def test_a_product_that_feeds_a_logarithm_stays_unpaired(tmp_path: Path) -> None:
    g = Graph()
    g.add("Log", g.add("Abs", g.add("MatMul", g.input(9, 96), g.constant(96, 96))))
    assert "gemm_paired" not in kernels(g, tmp_path)


def attention(q: np.ndarray, k: np.ndarray, v: np.ndarray, mask: np.ndarray | float = 0.0) -> np.ndarray:
    scores = q.astype(np.float64) @ k.astype(np.float64).swapaxes(1, 2) / np.sqrt(q.shape[2]) + mask
    weights = np.exp(scores - scores.max(2, keepdims=True))
    return weights / weights.sum(2, keepdims=True) @ v.astype(np.float64)


def add_attention(g: Graph, *operands: np.ndarray) -> str:
    return g.add("Attention", *map(g.given, operands), q_num_heads=1, kv_num_heads=1)


def test_attention_around_the_tile_and_the_block(tmp_path: Path) -> None:
    g = Graph()
    cases = {}
    for queries, keys, size, width in [(96, 48, 12, 3), (97, 64, 17, 16), (113, 65, 32, 20), (145, 203, 64, 33)]:
        q, k, v = g.normal((1, queries, size)), g.normal((1, keys, size)), g.normal((1, keys, width))
        causal = np.triu(np.full((1, queries, keys), -np.inf, np.float32), 1)
        cases[add_attention(g, q, k, v)] = attention(q, k, v)
        cases[add_attention(g, q * 4096, k / 4096, v * np.float32(2**20), causal[None])] = attention(
            q, k, v * 2**20, causal
        )
    results, threaded = run(g, tmp_path, threads=1), run(g, tmp_path, threads=3)
    unpaired = run_model(tmp_path, g.write(tmp_path), g.inputs, *options("auto", 2), "--set", "cpu.pairing=off")
    for name, exact in cases.items():
        np.testing.assert_allclose(results[name], exact, rtol=0, atol=4e-6 * np.abs(exact).max())
        assert results[name].tobytes() == threaded[name].tobytes() != unpaired[name].tobytes()


def test_heads_that_pairing_would_spoil(tmp_path: Path) -> None:
    g = Graph()
    mask = np.where(np.arange(70) < 50, 0, -np.inf).astype(np.float32).reshape(1, 1, 70)
    changes = [(1, np.s_[0, 50:], 1e6), (2, np.s_[0, 50:], 1e6), (2, np.s_[0, 50:, 3], 1e6), (2, np.s_[0, :, 3], 1e-6)]
    cases = {}
    for position, where, factor in [*changes, (0, np.s_[0, 7], 1e6), (0, np.s_[:], 0), (2, np.s_[:], 1e-30)]:
        operands = [g.normal((1, count, 16)) for count in (100, 70, 70)]
        operands[position][where] *= factor
        cases[add_attention(g, *operands, mask[None])] = operands
    results = run(g, tmp_path)
    for name, (q, k, v) in cases.items():
        assert np.all(
            np.abs(results[name] - attention(q, k, v, mask)) <= 3e-6 * attention(q, k, np.abs(v), mask).max(1)
        )
    assert set(kernels(g, tmp_path)) == {"attention_paired"}


def test_weights_that_are_kept_in_16_bits(tmp_path: Path) -> None:
    g = Graph()
    a, b = odd_rows(g, 530), g.normal((530, 130)).astype(np.float16).astype(np.float32)
    weights = constant(g, b)
    whole, alone = (g.add("MatMul", g.given(rows), weights) for rows in (a.reshape(2, 20, 530), a[None, 20:]))
    results = run(g, tmp_path)
    assert_accurate(results[whole].reshape(40, 130), a, b, limit=2e-6)  # a long sum after an outlier
    assert results[whole][1].tobytes() == results[alone].tobytes()
    assert set(kernels(g, tmp_path)) == {"gemm_f16_paired"}
