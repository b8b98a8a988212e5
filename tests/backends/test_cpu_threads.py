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
