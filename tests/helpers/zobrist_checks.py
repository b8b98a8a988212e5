"""Holds the Zobrist examples, on any backend, to hashes computed in Python."""

import functools
import operator
import subprocess
import sys

import numpy as np
from support import SOURCE, external_data, miai_json, run_model

EXAMPLES = SOURCE / "examples/zobrist"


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


def assert_chess_equals_python(tmp_path, options):
    inputs = random_chess(300)
    expected = [chess_hash(*row) for row in zip(*(array.tolist() for array in inputs.values()), strict=True)]
    assert hashes(tmp_path, EXAMPLES / "chess.json", inputs, options) == expected


def assert_go_equals_python(tmp_path, options, size):
    stones, white = np.random.default_rng(4).integers(0, 3, (9, *size), np.int32), np.arange(9) % 2 == 1
    stones[0] = 0
    found = hashes(tmp_path, EXAMPLES / "go.json", {"stones": stones, "white_to_move": white}, options)
    assert found == list(map(go_hash, stones, white))


def assert_chess_gets_the_standard_hashes(tmp_path, options):
    rows = [line.split("\t") for line in external_data("zobrist", "chess_positions.tsv").read_text().splitlines()[1:]]
    script("model", "chess", tmp_path, "--keys", external_data("zobrist", "polyglot_keys.npy"))
    inputs = inputs_from_text(tmp_path, "chess", "\n".join(fen for fen, _ in rows))
    assert hashes(tmp_path, tmp_path / "chess.json", inputs, options) == [int(value, 16) for _, value in rows]


def assert_the_xor_is_lowered_only_on_request(game, options):
    plan = miai_json("info", EXAMPLES / f"{game}.json", *options)["plan"]
    assert any(entry["op"] == "ReduceXor" for entry in plan["lowered"]) == ("lowering=always" in options)
