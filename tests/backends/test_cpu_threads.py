"""Backend `cpu` on more threads than this machine has: its results, and what a profile says of its tasks."""

from pathlib import Path

import pytest
from cpu_graphs import Graph, options
from support import miai, miai_json, run_model

BRIEFLY = ("--profile", "--seconds", 0.01)


def profile(g: Graph, folder: Path, threads: int) -> dict:
    return miai_json("bench", *g.arguments(folder, "auto", threads), *BRIEFLY)


def test_a_profile_counts_tasks_and_bounds_the_balance(tmp_path: Path) -> None:
    g = Graph()
    g.add("Softmax", g.input(2, 8))
    g.add("MatMul", g.input(600, 200), g.input(200, 200))
    report = profile(g, tmp_path, 5)
    steps = {step["kernel"].split("_")[0]: step for step in report["plan"]["steps"]}
    assert (steps["softmax"]["task_count"], steps["softmax"]["phase_count"]) == (1, 1)
    assert steps["softmax"]["balance"] == pytest.approx(1 / 5)
    assert steps["gemm"]["task_count"] >= 5 and steps["gemm"]["balance"] > 1 / 5

    def thread_seconds(items: list[dict]) -> float:
        return sum(item["task_seconds"] / item["balance"] for item in items)

    whole = pytest.approx(thread_seconds([report["plan"]]))
    assert thread_seconds(report["plan"]["steps"]) == whole and thread_seconds(report["kernels"]) == whole
    assert "tasks  balance" in miai("bench", *g.arguments(tmp_path), *BRIEFLY).stdout
    assert "balance" not in profile(g, tmp_path, 1)["plan"]


@pytest.mark.parametrize("precision", ["full", "half"])
def test_winograd_gives_the_same_bits_on_many_threads(tmp_path: Path, precision: str) -> None:
    """Tiles are cut on either side, both or neither. Threads divide frequencies, columns and rows."""
    g = Graph()
    weights = g.constant(148, 56, 3, 3)
    for batch, height, width in [(1, 19, 19), (5, 19, 20), (3, 20, 14), (2, 15, 15), (9, 4, 19), (9, 14, 3)]:
        image = g.normal((batch, 56, height, width))
        image[-1, 3, -1, -2] = 1e9  # its tile is convolved directly
        g.add("Conv", g.given(image), weights, pads=[1] * 4)
    model = g.write(tmp_path)

    def results(threads: int) -> dict[str, bytes]:
        outputs = run_model(tmp_path, model, g.inputs, *options("auto", threads), "--precision", precision)
        return {name: array.tobytes() for name, array in outputs.items()}

    assert results(1) == results(2) == results(9) == results(40)
    if precision == "full":
        assert miai_json("check", *g.arguments(tmp_path, "auto", 40))["passed"]
        steps = [step for step in profile(g, tmp_path, 40)["plan"]["steps"] if "f5x5" in step["kernel"]]
        assert steps and all(step["task_count"] >= 2 * 40 for step in steps)
