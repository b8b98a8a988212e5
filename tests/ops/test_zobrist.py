"""The Zobrist examples, against hashes in Python's integers and against the standard ones of chess."""

import numpy as np
import pytest
from support import miai, write_inputs
from zobrist_checks import (
    EXAMPLES,
    assert_chess_equals_python,
    assert_chess_gets_the_standard_hashes,
    assert_go_equals_python,
    assert_the_xor_is_lowered_only_on_request,
    inputs_from_text,
    random_chess,
    script,
)

TARGETS = [
    *((name, lowering) for name in ("reference", "cpu") for lowering in ("auto", "always")),
    pytest.param(("opencl", "auto"), marks=pytest.mark.pocl),
    pytest.param(("opencl", "always"), marks=[pytest.mark.pocl, pytest.mark.full]),
]


@pytest.fixture(params=TARGETS, ids="-".join)
def options(request):
    return ["--backend", request.param[0], "--set", f"lowering={request.param[1]}"]


def test_chess_equals_python(tmp_path, options):
    assert_chess_equals_python(tmp_path, options)


@pytest.mark.parametrize("size", [(19, 19), (9, 13), (1, 1)])
def test_go_equals_python(tmp_path, options, size):
    assert_go_equals_python(tmp_path, options, size)


def test_chess_gets_the_standard_hashes(tmp_path, options):
    assert_chess_gets_the_standard_hashes(tmp_path, options)


@pytest.mark.parametrize("game", ["chess", "go"])
def test_the_xor_is_lowered_only_on_request(game, options):
    assert_the_xor_is_lowered_only_on_request(game, options)


def test_fens_become_inputs(tmp_path):
    text = "\ufeffr3k3/8/8/3pP3/8/8/8/4K2R w Kq d6 0 2\r\n\r\n4k3/8/8/8/8/8/8/4K3 b - -\r\n"
    inputs = inputs_from_text(tmp_path, "chess", text)
    placed = {square: piece for square, piece in enumerate(inputs["pieces"][0].tolist()) if piece}
    assert placed == {4: 12, 7: 8, 35: 1, 36: 2, 56: 7, 60: 11}
    assert inputs["castling"].tolist() == [[True, False, False, True], [False] * 4]
    assert inputs["en_passant"].tolist() == [3, -1]
    assert inputs["white_to_move"].tolist() == [True, False]


def test_diagrams_become_inputs(tmp_path):
    inputs = inputs_from_text(tmp_path, "go", "White\n. X O\n. x .\n \n\nblack\nO..\n...\n")
    assert inputs["stones"].tolist() == [[[0, 1, 2], [0, 1, 0]], [[2, 0, 0], [0, 0, 0]]]
    assert inputs["white_to_move"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("game", "text", "cause"),
    [
        ("chess", "8/8/8/8/8/8/8/8 x - -", "not a FEN"),
        ("chess", "8/8/8/8/8/8/8/7 w - -", "not 8 ranks of 8 squares"),
        ("chess", "", "at least one position"),
        ("go", "black\n..\n.", "equal rows"),
        ("go", "black\n..\n\nwhite\n.", "boards of one size"),
    ],
)
def test_bad_positions_are_refused(tmp_path, game, text, cause):
    (tmp_path / "bad.txt").write_text(text)
    message = script("inputs", game, tmp_path / "bad.txt", tmp_path, status=1).stderr
    assert "bad.txt: " in message and cause in message


@pytest.mark.parametrize("game", ["chess", "go"])
def test_the_shipped_keys_are_the_seeded_ones(tmp_path, game):
    script("model", game, tmp_path)
    name = f"{game}_keys.safetensors"
    assert (tmp_path / name).read_bytes() == (EXAMPLES / name).read_bytes()


@pytest.mark.parametrize(
    ("game", "inputs", "cause"),
    [
        ("chess", {**random_chess(1), "pieces": np.full((1, 64), 13, np.int32)}, "pieces must be from 0 to 12"),
        ("chess", {**random_chess(1), "en_passant": np.int32([8])}, "en_passant must be a file"),
        ("go", {"stones": np.int32([[[-1]]]), "white_to_move": [True]}, "stones must be 0, 1 or 2"),
        ("go", {"stones": np.zeros((1, 3, 20), np.int32), "white_to_move": [True]}, "at most 19x19"),
    ],
)
def test_an_impossible_position_gets_no_hash(tmp_path, game, inputs, cause):
    folder = write_inputs(tmp_path, inputs)
    assert cause in miai("run", EXAMPLES / f"{game}.json", "--input-dir", folder, status=2).stderr
