"""The demo's network, and positions whose answers follow from the rules."""

import numpy as np
from support import SOURCE, run_model

MODEL = SOURCE / "examples/connect4/connect4.json"
WIN, OPEN, LOSS = range(3)

# The columns played so far, the right answers, and the verdict.
TACTICS = {
    "completes a row": ("112233", {4}, WIN),
    "completes a column": ("121212", {1}, WIN),
    "completes a rising diagonal": ("1223343447", {4}, WIN),
    "completes a falling diagonal": ("7665545441", {4}, WIN),
    "fills a gap": ("112244", {3}, WIN),
    "makes three with both ends open": ("4433", {2, 5}, WIN),
    "blocks a row": ("11223", {4}, OPEN),
    "blocks a column": ("74747", {7}, OPEN),
    "blocks a gap": ("77664", {5}, OPEN),
    "blocks a diagonal": ("45334235241", {4}, OPEN),
    "cannot stop both ends": ("44335", {1, 2, 3, 4, 5, 6, 7}, LOSS),
    "opens in the centre": ("", {4}, OPEN),
}


def planes(moves):
    board, heights = np.zeros((3, 6, 7), np.float32), np.zeros(7, int)
    for number, move in enumerate(moves):
        column = int(move) - 1
        board[(len(moves) - number) % 2, heights[column], column] = 1
        heights[column] += 1
    board[2] = np.arange(6)[:, None] == heights
    return board


def evaluate(folder, games, *options):
    return run_model(folder, MODEL, {"board": np.stack([planes(moves) for moves in games])}, *options)
