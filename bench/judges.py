"""How close a timed configuration's outputs must be to the expected ones."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from runtimes import Tensors, file_name

# The largest error of each measure that a KataGo network may have, by precision.
GO_LIMITS: Mapping[str, Mapping[str, float]] = {
    "full": {"absolute": 2e-3},
    "half": {"win_rate": 0.0135, "score": 0.9, "top_move": 0.0135, "policy_kl": 0.0012, "ownership": 0.054},
}
SMALLEST_MAGNITUDE = 1e-3  # an output near 0, such as the probability of a rare event, counts as this large
SCORE_SCALE, SCORE_AND_LEAD = 20, [0, 2]  # of KataGo's output `score_value`


def largest_error(outputs: Tensors, expected: Tensors) -> float | None:
    """The worst output's error as a share of its largest magnitude; None if one is absent or misshapen.

    NaN and infinity must be where they are expected, and nowhere else.
    """
    errors = []
    for name, wanted in expected.items():
        if name not in outputs or outputs[name].size != wanted.size:
            return None
        found, exact = outputs[name].ravel().astype(np.float64), wanted.ravel().astype(np.float64)
        finite = np.isfinite(exact)
        if not np.array_equal(found[~finite], exact[~finite], equal_nan=True):
            return None
        magnitude = np.abs(exact[finite]).max(initial=SMALLEST_MAGNITUDE)
        errors.append(float(np.abs(found[finite] - exact[finite]).max(initial=0) / magnitude))
    return max(errors) if all(map(math.isfinite, errors)) else None


def log_softmax(logits: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


def go_differences(found: Tensors, expected: Tensors, input_dir: Path) -> Tensors:
    """Differences in what a Go engine reads. Only legal moves count, where legal.npy says which they are."""
    rows = len(expected["value"])
    path = input_dir / "legal.npy"
    legal = np.load(path).take(np.arange(rows), 0, mode="wrap") > 0 if path.exists() else True

    def log_moves(outputs: Tensors) -> NDArray[Any]:
        logits = np.hstack([outputs["policy"][:, 0].reshape(rows, -1), outputs["policy_pass"][:, :1]])
        return log_softmax(np.where(legal, logits, -1e9))

    ours, theirs = log_moves(found), log_moves(expected)
    win, loss, no_result = (np.exp(log_softmax(found["value"])) - np.exp(log_softmax(expected["value"]))).T
    return {
        "absolute": np.hstack([(found[name] - expected[name]).ravel() for name in expected]),
        "win_rate": np.abs(win - loss) / 2 + np.abs(no_result),
        "score": SCORE_SCALE * (found["score_value"] - expected["score_value"])[:, SCORE_AND_LEAD],
        "top_move": np.take_along_axis(np.exp(ours) - np.exp(theirs), theirs.argmax(1, keepdims=True), 1),
        "policy_kl": np.sum(np.exp(theirs) * (theirs - ours), axis=1),
        "ownership": np.tanh(found["ownership"]) - np.tanh(expected["ownership"]),
    }


def judge_network(precision: str, outputs: Tensors, expected: Tensors, input_dir: Path) -> dict[str, Any]:
    """The errors of a KataGo network's outputs, and whether they are within the limits."""
    relative = largest_error(outputs, expected)
    if relative is None:
        return {"passed": False, "errors": None}
    expected = {name: array.astype(np.float64) for name, array in expected.items()}
    found = {name: outputs[name].astype(np.float64).reshape(array.shape) for name, array in expected.items()}
    errors = {name: float(np.abs(each).max()) for name, each in go_differences(found, expected, input_dir).items()}
    passed = all(errors[name] <= limit for name, limit in GO_LIMITS[precision].items())
    return {"passed": passed, "errors": {"relative": relative, **errors}}


def judge_case(outputs: Tensors, case: Path) -> dict[str, Any]:
    """The error against a case's expected outputs, and whether it is within the case's tolerance."""
    expected = {path.name: np.load(path) for path in (case / "expected").glob("*.npy")}
    if not expected:
        raise ValueError(f"{case / 'expected'} holds no .npy file")
    relative = largest_error({file_name(name): array for name, array in outputs.items()}, expected)
    if relative is None:
        return {"passed": False, "errors": None}
    return {"passed": relative <= float((case / "tolerance").read_text()), "errors": {"relative": relative}}
