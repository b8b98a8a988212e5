"""What an engine asks of a whole network: outputs in its own memory, cancelled runs, and sessions for two boards."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from host import Host, host  # noqa: F401
from katago_checks import EVERYTHING
from katago_net import GPOOL, Net, positions
from support import miai, miai_json, node, write_inputs, write_manifest

# ruff: noqa: F811

on_each_backend = pytest.mark.parametrize(
    ("backend", "kind"),
    [
        ("reference", "network"),
        ("cpu", "network"),
        pytest.param("opencl", "chain", marks=pytest.mark.pocl),
        pytest.param("opencl", "network", marks=[pytest.mark.pocl, pytest.mark.full]),
    ],
)


def input_files(folder: Path, inputs: dict[str, np.ndarray]) -> list[Path]:
    return [
        write_inputs(folder / "in", inputs) / f"{name}.npy" for name in ("spatial", "global", "meta") if name in inputs
    ]


@pytest.fixture
def small(tmp_path: Path, kind: str) -> list[Path]:
    """A model and its inputs. The chain repeats one kernel, which a driver compiles quickly."""
    if kind == "network":
        return [Net(blocks=[GPOOL]).save(tmp_path), *input_files(tmp_path, positions([(5, 7), (3, 3), (5, 2)]))]
    inputs = {"x": np.linspace(-1, 1, 9, dtype=np.float32).reshape(3, 3)}
    nodes = [node("MatMul", [before, "x"], after) for before, after in pairwise("xabcd")]
    return [write_manifest(tmp_path, inputs, nodes, ["b", "d"]), write_inputs(tmp_path / "in", inputs) / "x.npy"]


@on_each_backend
def test_outputs_in_the_callers_memory_have_the_same_bits(host: Host, small: list[Path], backend: str) -> None:
    host("supply_outputs", backend, *small)


@on_each_backend
def test_a_run_can_be_cancelled_before_any_step(host: Host, small: list[Path], backend: str) -> None:
    plan = miai_json("info", small[0], "--backend", backend, "--input-dir", small[1].parent)["plan"]
    assert int(host("cancel_runs", backend, *small).stdout) > len(plan["steps"]) > 3


@pytest.mark.parametrize("board", [(4, 5), (4, 3)], ids=["full", "padded"])
@pytest.mark.parametrize("convert", [False, True], ids=["katago", "manifest"])
@pytest.mark.parametrize("at_load", ["true", "false", "unset"])
def test_each_session_chooses_full_board(
    host: Host, tmp_path: Path, at_load: str, convert: bool, board: tuple[int, int]
) -> None:
    net, inputs = Net(**EVERYTHING), positions([board, (4, 5)], meta=True)
    model = net.save(tmp_path)
    if convert:
        miai("convert", model, tmp_path / "net.json", *["--set", f"katago.full_board={at_load}"] * (at_load != "unset"))
        model = tmp_path / "net.json"
    answers = host("share_a_network", at_load, model, *input_files(tmp_path, inputs)).stdout.splitlines()
    expected = net.forward(inputs)["value"]
    for in_session, answer in zip(["true", "false", "unset"], answers, strict=True):
        chosen = at_load if convert or in_session == "unset" else in_session
        if chosen == "true" and board != (4, 5):
            assert "a board is smaller than its tensor" in answer
        else:
            assert float(answer) == pytest.approx(expected[0, 0], abs=1e-4 * abs(expected).max())
