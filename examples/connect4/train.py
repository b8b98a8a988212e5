#!/usr/bin/env python3
"""Trains the Connect Four network, writes connect4.json with its weights, and scores it on held-out positions."""

import argparse
import math
from pathlib import Path

import numpy as np
from game import (
    COLUMN_MASKS,
    Bits,
    Floats,
    Positions,
    completing_cells,
    move_probabilities,
    move_scores,
    play_games,
    to_planes,
)
from network import Network

SEED = 4
GAMES, HELD_OUT = 20_000, 20_000
SEARCH_PLIES = 4
BATCH, PEAK_RATE = 48, 8e-3
LINE_WEIGHT = 0.5
CHUNK = 500  # positions searched or scored at once, which bounds the memory


def search(positions: Positions) -> Bits:
    chunks = (positions[start : start + CHUNK] for start in range(0, len(positions), CHUNK))
    return np.concatenate([move_scores(chunk, SEARCH_PLIES) for chunk in chunks])


def verdicts(scores: Bits) -> Bits:
    """0 for a forced win, 1 where the search proves nothing, 2 for a forced loss."""
    return np.asarray(1 - np.sign(scores.max(axis=1)))


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


def find_gradients(network: Network, positions: Positions, scores: Bits, mirror: bool) -> None:
    """The loss is the cross-entropy of the policy, the verdict and the line-completing cells."""
    empty = ~(positions.own | positions.other)
    lines = to_planes(completing_cells(positions.own) & empty, completing_cells(positions.other) & empty)
    columns = slice(None, None, -1 if mirror else 1)
    policy_logits, verdict_logits, line_logits = network.forward(positions.planes()[:, :, columns], training=True)
    network.backward(
        softmax(policy_logits) - move_probabilities(scores)[:, columns],
        softmax(verdict_logits) - np.eye(3, dtype=np.float32)[verdicts(scores)],
        np.asarray(LINE_WEIGHT * (0.5 + 0.5 * np.tanh(line_logits / 2) - lines[:, :, columns]), np.float32),
    )


def train(positions: Positions, steps: int, rng: np.random.Generator) -> Network:
    network, scores = Network(rng), search(positions)
    for step in range(1, steps + 1):
        chosen = np.arange(step * BATCH, (step + 1) * BATCH) % len(positions)
        find_gradients(network, positions[chosen], scores[chosen], mirror=rng.random() < 0.5)
        rate = PEAK_RATE * min(step / 100, 0.5 + 0.5 * math.cos(math.pi * step / steps))
        for parameter in network.parameters():
            parameter.step(rate, step)
        if step % 1000 == 0:
            print(f"step {step} of {steps}", flush=True)
    return network


def report(network: Network, positions: Positions) -> None:
    scores, boards = search(positions), positions.planes()
    answers = [network.forward(boards[at : at + CHUNK], training=False) for at in range(0, len(boards), CHUNK)]
    moves, verdict = (np.concatenate([answer[head] for answer in answers]).argmax(axis=1) for head in (0, 1))
    wins, threats, played = positions.winning_moves(), positions.threats(), COLUMN_MASKS[moves]
    best = scores.max(axis=1)
    can_be_blocked = (wins == 0) & (threats != 0) & (best > 1 - SEARCH_PLIES)  # else any move loses at once
    results = {
        "takes an immediate win": (played & wins != 0)[wins != 0],
        "blocks an immediate loss": (played & threats != 0)[can_be_blocked],
        "finds a win in two moves": (scores[np.arange(len(moves)), moves] == best)[(best > 0) & (wins == 0)],
        "gives the search's verdict": verdict == verdicts(scores),
    }
    for name, right in results.items():
        print(f"{name}: {right.sum()} of {len(right)} ({right.mean():.2%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("connect4.json"))
    options = parser.parse_args()
    rng = np.random.default_rng(SEED)
    positions = play_games(GAMES, rng)
    print(f"{len(positions) - HELD_OUT} positions to learn from, {HELD_OUT} held out", flush=True)
    network = train(positions[HELD_OUT:], options.steps, rng)
    network.export().write(options.output)
    report(network, positions[:HELD_OUT])


if __name__ == "__main__":
    main()
