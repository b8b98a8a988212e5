"""Runs a model on ONNX Runtime or PyTorch, as a child of speed.py. Arguments: PEER DEVICE PRECISION MANIFEST RECORD.

It tries the peer's settings, keeps the fastest whose outputs are right, and prints a line of JSON about it. Each line
of input then gives the seconds for which to time it. As in `miai bench`, a run includes the transfers.
"""

from __future__ import annotations

import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qualify.graph import Tensors, load, read_folder

TOLERANCES = {"full": 1e-3, "half": 5e-2}  # as shares of an output's largest magnitude
TRIAL_SECONDS = 0.1

Run = Callable[[], Tensors]


def median_seconds(run: Run, seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def checked_error(outputs: Tensors, expected: Tensors, tolerance: float) -> float:
    errors = []
    for name, wanted in expected.items():
        assert outputs[name].shape == wanted.shape, f"output {name} has the shape {outputs[name].shape}"
        errors.append(float(abs(outputs[name] - wanted).max() / max(abs(wanted).max(), 1e-3)))
        assert errors[-1] <= tolerance, f"output {name} is off by {errors[-1]:.2g} of its scale"
    return max(errors)


def prepare(name: str, device: str, precision: str, manifest: str, record: str) -> tuple[Run, dict[str, Any]]:
    peer = importlib.import_module(f"qualify.peer_{name}")
    details = peer.describe(device)
    inputs, expected = (read_folder(Path(record, part)) for part in ["inputs", "outputs"])
    graph = load(Path(manifest), inputs, expected)
    right, failures = [], []
    for setting, open_run in peer.settings(graph, device, "float16" if precision == "half" else "float32").items():
        try:
            run = open_run()
            seconds = median_seconds(run, TRIAL_SECONDS)  # first, so that a CUDA graph is checked as it replays
            right.append((seconds, setting, checked_error(run(), expected, TOLERANCES[precision]), run))
        except Exception as error:
            failures.append(f"{setting}: {error!r}"[:400])
    if not right:
        raise RuntimeError("; ".join(failures))
    _, setting, largest_error, run = min(right, key=lambda each: each[0])
    return run, {**details, "setting": setting, "error": largest_error, "failed_settings": failures}


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # the peers print
    try:
        run, details = prepare(*sys.argv[1:])
        print(json.dumps(details), file=answers)
        for line in sys.stdin:
            print(json.dumps({"median_seconds": median_seconds(run, float(line))}), file=answers)
    except Exception as error:
        print(json.dumps({"failure": f"{type(error).__name__}: {error}"}), file=answers)


if __name__ == "__main__":
    main()
