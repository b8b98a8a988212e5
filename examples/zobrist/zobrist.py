#!/usr/bin/env python3
"""Makes the inputs and the keys of the manifests in this folder."""

import argparse
import hashlib
import json
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]

KEY_COUNTS = {"chess": 12 * 64 + 4 + 8 + 1, "go": 2 * 19 * 19 + 1}
PIECES = ".pPnNbBrRqQkK"
STONES = ".XO"
FEN = re.compile(r"([1-8pnbrqkPNBRQK/]+) +([wb]) +(-|[KQkq]+) +(-|[a-h][36])(\s.*)?")


def chess_position(fen: str) -> Tensors:
    match = FEN.fullmatch(fen)
    if not match:
        raise ValueError(f"not a FEN: {fen}")
    placement, side, rights, target = match.group(1, 2, 3, 4)
    ranks = re.sub(r"\d", lambda run: "." * int(run[0]), placement).split("/")
    if [len(rank) for rank in ranks] != [8] * 8:
        raise ValueError(f"not 8 ranks of 8 squares: {fen}")
    return {
        "pieces": np.array([PIECES.index(piece) for rank in reversed(ranks) for piece in rank], np.int32),
        "castling": np.array([right in rights for right in "KQkq"]),
        "en_passant": np.array("abcdefgh".find(target[0]), np.int32),
        "white_to_move": np.array(side == "w"),
    }


def go_position(diagram: str) -> Tensors:
    side, *rows = diagram.upper().replace(" ", "").splitlines()
    if side not in ("BLACK", "WHITE") or len({len(row) for row in rows}) != 1 or set("".join(rows)) - set(STONES):
        raise ValueError(f"not a line with black or white, then equal rows of {STONES}:\n{diagram}")
    return {
        "stones": np.array([[STONES.index(stone) for stone in row] for row in rows], np.int32),
        "white_to_move": np.array(side == "WHITE"),
    }


def write_inputs(game: str, source: Path, folder: Path) -> None:
    text = "\n".join(line.strip() for line in source.read_text(encoding="utf-8-sig").splitlines())
    parse, separator = (chess_position, "\n") if game == "chess" else (go_position, "\n\n")
    positions = [parse(entry.strip()) for entry in text.split(separator) if entry.strip()]
    if len({tuple(array.shape for array in position.values()) for position in positions}) != 1:
        raise ValueError("a batch needs at least one position, and boards of one size")
    folder.mkdir(parents=True, exist_ok=True)
    for name in positions[0]:
        np.save(folder / f"{name}.npy", np.stack([position[name] for position in positions]))


def write_whole(path: Path, data: bytes) -> None:
    """By rename, as a running miai may have the old file mapped."""
    draft = path.with_name(path.name + ".tmp")
    draft.write_bytes(data)
    draft.replace(path)


def write_model(game: str, source: Path | None, folder: Path) -> None:
    count = KEY_COUNTS[game]
    # Unlike a NumPy generator, SHAKE gives the same bytes in every release.
    keys = np.load(source) if source else np.frombuffer(hashlib.shake_128(game.encode()).digest(8 * count), "<u8")
    if keys.shape != (count,) or keys.dtype.kind != "u" or keys.itemsize != 8:
        raise ValueError(f"expected {count} keys of type uint64, not {keys.dtype}{list(keys.shape)}")
    header = json.dumps({"keys": {"dtype": "U64", "shape": [count], "data_offsets": [0, keys.nbytes]}}).encode()
    header += b" " * (-len(header) % 8)
    folder.mkdir(parents=True, exist_ok=True)
    weights = len(header).to_bytes(8, "little") + header + keys.astype("<u8").tobytes()
    write_whole(folder / f"{game}_keys.safetensors", weights)
    write_whole(folder / f"{game}.json", Path(__file__).with_name(f"{game}.json").read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    inputs = commands.add_parser("inputs", help="write positions as a folder for --input-dir")
    model = commands.add_parser("model", help="write a copy of the manifest, and its keys")
    for command, write in ((inputs, write_inputs), (model, write_model)):
        command.add_argument("game", choices=KEY_COUNTS)
        command.set_defaults(write=write)
    inputs.add_argument("source", type=Path, help="one FEN a line, or Go diagrams with empty lines between them")
    model.add_argument("--keys", dest="source", type=Path, metavar="FILE.npy", help="in place of the seeded keys")
    for command in (inputs, model):
        command.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    try:
        arguments.write(arguments.game, arguments.source, arguments.folder)
    except OSError as error:
        sys.exit(str(error))
    except (ValueError, EOFError) as error:
        sys.exit(f"{arguments.source}: {error}")


if __name__ == "__main__":
    main()
