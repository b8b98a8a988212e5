"""Connect Four on arrays of bitboards, and the search that labels the training positions.

Bit 7 * column + row is a cell, counted from the bottom left. The spare seventh bit of a column stops lines wrapping.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.int64]
Floats = NDArray[np.float32]

ROWS, COLUMNS = 6, 7
CELL_BITS = np.array([[7 * column + row for column in range(COLUMNS)] for row in range(ROWS)], np.int64)
COLUMN_MASKS = (1 << CELL_BITS).sum(axis=0)
BOTTOM = int((1 << CELL_BITS[0]).sum())
BOARD = int(COLUMN_MASKS.sum())
FULL_COLUMN = -9
CENTRE_BIAS = np.array([0.0, 0.5, 1.0, 1.6, 1.0, 0.5, 0.0])


@dataclass
class Positions:
    own: Bits  # the stones of the side to move
    other: Bits

    def __len__(self) -> int:
        return len(self.own)

    def __getitem__(self, chosen: Bits | NDArray[np.bool_] | slice) -> "Positions":
        return Positions(self.own[chosen], self.other[chosen])

    def landing(self) -> Bits:
        return ((self.own | self.other) + BOTTOM) & BOARD

    def winning_moves(self) -> Bits:
        return completing_cells(self.own) & self.landing()

    def threats(self) -> Bits:
        return completing_cells(self.other) & self.landing()

    def after(self, cells: Bits) -> "Positions":
        return Positions(self.other, self.own | cells)

    def keys(self) -> Bits:
        """One number for a position and its mirror image."""
        key = self.own + (self.own | self.other) + BOTTOM
        mirrored = np.zeros_like(key)
        for column in range(COLUMNS):
            mirrored |= ((key >> 7 * column) & 127) << 7 * (COLUMNS - 1 - column)
        return np.asarray(np.minimum(key, mirrored))

    def planes(self) -> Floats:
        return to_planes(self.own, self.other, self.landing())


def to_planes(*boards: Bits) -> Floats:
    """[position, row, column, board], with ones at the set cells."""
    return np.stack([(bits[:, None, None] >> CELL_BITS) & 1 for bits in boards], axis=-1).astype(np.float32)


def completing_cells(stones: Bits) -> Bits:
    """The cells, empty or not, at which one more stone would make four in a line."""
    cells = (stones << 1) & (stones << 2) & (stones << 3)
    for step in (6, 7, 8):
        before, after = stones << step, stones >> step
        cells |= before & (stones << 2 * step) & ((stones << 3 * step) | after)
        cells |= after & (stones >> 2 * step) & ((stones >> 3 * step) | before)
    return cells & BOARD


def move_scores(positions: Positions, plies: int) -> Bits:
    """[position, column]: above 0 for a forced win within `plies`, below for a forced loss; sooner counts more."""
    cells = positions.landing()[:, None] & COLUMN_MASKS
    scores = np.where(cells == 0, FULL_COLUMN, 0)
    scores[(cells & completing_cells(positions.own)[:, None]) != 0] = plies
    index, column = np.nonzero(scores == 0)
    replies = positions[index].after(cells[index, column])
    best_reply = np.where(replies.winning_moves() != 0, plies - 1, 0)
    if plies > 2:
        undecided = (best_reply == 0) & (replies.landing() != 0)
        best_reply[undecided] = move_scores(replies[undecided], plies - 1).max(axis=1)
    scores[index, column] = -best_reply
    return scores


def move_probabilities(scores: Bits) -> Floats:
    """The best-scoring moves share all of the probability, with more of it near the centre."""
    weights = np.exp(CENTRE_BIAS) * (scores == scores.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def play_games(count: int, rng: np.random.Generator) -> Positions:
    """The distinct positions, shuffled, of games between players who look two plies ahead and often blunder."""
    playing = Positions(np.zeros(count, np.int64), np.zeros(count, np.int64))
    seen = []
    while len(playing):
        seen.append(playing)
        scores = move_scores(playing, 2)
        careful = rng.random((len(playing), 1)) > 0.2
        preference = careful * (20 * scores + 0.5 * CENTRE_BIAS) + rng.gumbel(size=scores.shape)
        columns = np.where(scores == FULL_COLUMN, -np.inf, preference).argmax(axis=1)
        cells = playing.landing() & COLUMN_MASKS[columns]
        following = playing.after(cells)
        playing = following[((cells & playing.winning_moves()) == 0) & (following.landing() != 0)]
    every = Positions(np.concatenate([p.own for p in seen]), np.concatenate([p.other for p in seen]))
    return every[rng.permutation(np.unique(every.keys(), return_index=True)[1])]
