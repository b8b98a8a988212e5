"""The demo's network on positions whose answers follow from the rules, and the programs that draw and search them."""

import re
import subprocess
from functools import partial

import numpy as np
import pytest
from connect4 import MODEL, TACTICS, evaluate
from support import BUILD, SOURCE


def example(program, *arguments, status=0):
    done = subprocess.run([BUILD / "examples/connect4" / program, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


show = partial(example, "show")
search = partial(example, "search")


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_tactics(tmp_path, backend):
    outputs = evaluate(tmp_path, [moves for moves, _, _ in TACTICS.values()], "--backend", backend)
    for index, (name, (_, columns, verdict)) in enumerate(TACTICS.items()):
        assert outputs["policy"][index].argmax() + 1 in columns, name
        assert outputs["verdict"][index].argmax() == verdict, name


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="a known miss of these weights: see their README")
def test_a_win_at_the_edge_comes_before_a_block(tmp_path):
    assert evaluate(tmp_path, ["717171"])["policy"][0].argmax() + 1 == 7


def test_a_full_column_gets_no_probability(tmp_path):
    assert evaluate(tmp_path, ["444444"])["policy"][0, 3] < 1e-6


def test_show_draws_the_position_and_the_networks_answer(tmp_path):
    lines = show(MODEL, "11223").stdout.splitlines()
    assert ["".join(line.split()[:7]) for line in lines[5:7]] == ["OO.....", "XXX*..."]
    assert "O plays column 4" in lines[3]
    percents = np.array(lines[7].split()[:7], float)
    assert np.abs(percents - 100 * evaluate(tmp_path, ["11223"])["policy"][0]).max() < 0.51


def test_show_has_examples_of_its_own():
    assert re.findall(r"plays column (\d)", show(MODEL).stdout)[:2] == ["4", "5"]


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        ("448", "move 3 of '448' is not a column"),
        ("1111111", "move 7 of '1111111' is in a full column"),
        ("1212121", "move 7 of '1212121' ends the game"),
        ("12233434474", "move 11 of '12233434474' ends the game"),
    ],
)
def test_show_refuses_impossible_moves(moves, message):
    assert message in show(MODEL, moves, status=2).stderr


# The network alone misses the win after 717171.
@pytest.mark.parametrize(("moves", "ending"), [("717171", "7"), ("4433", r"[25]\d[1256]")])
def test_search_takes_a_forced_win(moves, ending):
    assert re.match(f"The search plays {ending}: X wins", search(MODEL, moves, "400").stdout)


def test_search_blocks_a_loss_and_reports_its_speed():
    played, speed = search(MODEL, "77664", "40").stdout.splitlines()
    assert played.startswith("The search plays 5")
    assert re.match(r"\d+ playouts a second on 16 threads", speed)


def test_search_refuses_bad_arguments_and_another_network():
    assert "Usage" in search(MODEL, "", "1", status=2).stderr
    assert "ends the game" in search(MODEL, "1212121", status=2).stderr
    assert "search: " in search(SOURCE / "examples/zobrist/go.json", status=2).stderr
