"""The Zobrist examples, against hashes in Python's integers and against the standard ones of chess."""

import functools
import operator
import subprocess
import sys

import numpy as np
import pytest
from support import SOURCE, external_data, miai, miai_json, run_model, write_inputs

EXAMPLES = SOURCE / "examples/zobrist"
TARGETS = [
    *((name, lowering) for name in ("reference", "cpu") for lowering in ("auto", "always")),
    pytest.param(("opencl", "auto"), marks=pytest.mark.pocl),
    pytest.param(("opencl", "always"), marks=[pytest.mark.pocl, pytest.mark.full]),
]


@pytest.fixture(params=TARGETS, ids="-".join)
def options(request):
    return ["--backend", request.param[0], "--set", f"lowering={request.param[1]}"]


def script(*arguments, status=0):
    done = subprocess.run([sys.executable, EXAMPLES / "zobrist.py", *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def inputs_from_text(folder, game, text):
    (folder / "positions.txt").write_bytes(text.encode())
    script("inputs", game, folder / "positions.txt", folder / "positions")
    return {path.stem: np.load(path) for path in (folder / "positions").glob("*.npy")}


def hashes(folder, model, inputs, options=()):
    return run_model(folder, model, inputs, *options)["hash"].tolist()


def shipped_hash(game, indices):
    data = (EXAMPLES / f"{game}_keys.safetensors").read_bytes()
    keys = np.frombuffer(data, "<u8", offset=8 + int.from_bytes(data[:8], "little")).tolist()
    return functools.reduce(operator.xor, (keys[index] for index in indices), 0)


def chess_hash(pieces, castling, file, white):
    indices = [64 * (piece - 1) + square for square, piece in enumerate(pieces) if piece]
    indices += [768 + i for i in range(4) if castling[i]] + [780] * white
    rank, pawn = (4, 2) if white else (3, 1)
    if file >= 0 and any(0 <= other < 8 and pieces[8 * rank + other] == pawn for other in (file - 1, file + 1)):
        indices.append(772 + file)
    return shipped_hash("chess", indices)


def go_hash(stones, white):
    indices = [361 * (int(stone) - 1) + 19 * y + x for (y, x), stone in np.ndenumerate(stones) if stone]
    return shipped_hash("go", indices + [722] * int(white))


def random_chess(count):
    """With so many pawns that each side of the en-passant rule is met on every file."""
    random = np.random.default_rng(3)
    return {
        "pieces": random.choice([0, 1, 2] * 8 + list(range(3, 13)), (count, 64)).astype(np.int32),
        "castling": random.random((count, 4)) < 0.5,
        "en_passant": random.integers(-1, 8, count, np.int32),
        "white_to_move": random.random(count) < 0.5,
    }


def test_chess_equals_python(tmp_path, options):
    inputs = random_chess(300)
    expected = [chess_hash(*row) for row in zip(*(array.tolist() for array in inputs.values()), strict=True)]
    assert hashes(tmp_path, EXAMPLES / "chess.json", inputs, options) == expected


@pytest.mark.parametrize("size", [(19, 19), (9, 13), (1, 1)])
def test_go_equals_python(tmp_path, options, size):
    stones, white = np.random.default_rng(4).integers(0, 3, (9, *size), np.int32), np.arange(9) % 2 == 1
    stones[0] = 0
    found = hashes(tmp_path, EXAMPLES / "go.json", {"stones": stones, "white_to_move": white}, options)
    assert found == list(map(go_hash, stones, white))


def test_chess_gets_the_standard_hashes(tmp_path, options):
    rows = [line.split("\t") for line in external_data("zobrist", "chess_positions.tsv").read_text().splitlines()[1:]]
    script("model", "chess", tmp_path, "--keys", external_data("zobrist", "polyglot_keys.npy"))
    inputs = inputs_from_text(tmp_path, "chess", "\n".join(fen for fen, _ in rows))
    assert hashes(tmp_path, tmp_path / "chess.json", inputs, options) == [int(value, 16) for _, value in rows]


@pytest.mark.parametrize("game", ["chess", "go"])
def test_the_xor_is_lowered_only_on_request(game, options):
    plan = miai_json("info", EXAMPLES / f"{game}.json", *options)["plan"]
    assert any(entry["op"] == "ReduceXor" for entry in plan["lowered"]) == ("lowering=always" in options)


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
