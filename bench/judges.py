"""How close a timed configuration's outputs must be to ONNX Runtime's float32 outputs."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from runtimes import Tensors

# By kind of network and precision: the largest error of each measure that is allowed.
LIMITS: Mapping[tuple[str, str], Mapping[str, float]] = {
    ("katago", "full"): {"absolute": 2e-3},
    ("katago", "half"): {"win_rate": 0.0135, "score": 0.9, "top_move": 0.0135, "policy_kl": 0.0012, "ownership": 0.054},
    ("classifier", "full"): {"relative": 1e-4},
    ("classifier", "half"): {"top_classes_changed": 0},
    ("encoder", "full"): {"relative": 1e-4},
    ("encoder", "half"): {"relative": 1e-2},
}
SCORE_SCALE, SCORE_AND_LEAD = 20, [0, 2]  # of KataGo's output `score_value`


def largest_error(outputs: Tensors, expected: Tensors) -> float | None:
    """The worst output's error as a share of its largest magnitude; None if one is absent, misshapen or not finite."""
    errors = []
    for name, wanted in expected.items():
        if name not in outputs or outputs[name].size != wanted.size:
            return None
        exact = wanted.ravel().astype(np.float64)
        errors.append(float(np.abs(outputs[name].ravel() - exact).max() / (np.abs(exact).max() or 1)))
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


def judge(kind: str, precision: str, outputs: Tensors, expected: Tensors, input_dir: Path) -> dict[str, Any]:
    """The errors and the verdict. Of a larger batch, only the rows that `expected` has are judged."""
    expected = {name: array.astype(np.float64) for name, array in expected.items()}
    found = {name: outputs[name][: len(array)] for name, array in expected.items() if name in outputs}
    relative = largest_error(found, expected)
    if relative is None:
        return {"passed": False, "errors": None}
    found = {name: found[name].astype(np.float64).reshape(array.shape) for name, array in expected.items()}
    errors = {"relative": relative}
    if kind == "katago":
        errors |= {name: float(np.abs(each).max()) for name, each in go_differences(found, expected, input_dir).items()}
    elif kind == "classifier":
        errors["top_classes_changed"] = int(np.sum(found["logits"].argmax(1) != expected["logits"].argmax(1)))
    return {"passed": all(errors[name] <= limit for name, limit in LIMITS[kind, precision].items()), "errors": errors}
