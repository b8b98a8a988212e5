#!/usr/bin/env python3
"""Runs a model on every row of some .npy files, in batches that are spread over Ray actors."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from ray.util import ActorPool

import miai

Batch = dict[str, NDArray[Any]]


class Worker:
    """The session arrives as its path and settings, and opens on the worker's own machine."""

    def __init__(self, session: miai.Session, number: int) -> None:
        self.session = session
        self.title = f"worker {number} on node {ray.get_runtime_context().get_node_id()[:8]}"

    def run(self, batch: Batch) -> tuple[str, Batch]:
        return self.title, self.session.run(batch)


def read_batches(session: miai.Session, folder: Path, rows: int) -> list[Batch]:
    """The files are mapped, so a batch is read only when it is sent."""
    inputs = {each.name: np.load(folder / f"{each.name}.npy", mmap_mode="r") for each in session.get_inputs()}
    counts = {array.shape[0] if array.ndim else 0 for array in inputs.values()}
    if len(counts) != 1 or 0 in counts:
        raise ValueError(f"the inputs in {folder} must have the same number of rows, and at least one")
    starts = range(0, counts.pop(), rows)
    return [{name: np.asarray(array[start : start + rows]) for name, array in inputs.items()} for start in starts]


def run_on_ray(session: miai.Session, batches: list[Batch], options: argparse.Namespace) -> list[Batch]:
    cpus = options.workers * options.threads
    if options.address:
        ray.init(options.address)
    else:
        ray.init("local", num_cpus=cpus, include_dashboard=False)
    actor = ray.remote(num_cpus=options.threads, num_gpus=options.gpus)(Worker)
    # Each batch goes to the next worker that is free, and the results come in the batches' order.
    pool = ActorPool([actor.remote(session, number) for number in range(options.workers)])
    results = list(pool.map(lambda worker, batch: worker.run.remote(batch), batches))
    for title, count in sorted(Counter(title for title, _ in results).items()):
        print(f"{title}: {count} batches")
    return [outputs for _, outputs in results]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="it must have this path on every machine")
    parser.add_argument("inputs", type=Path, help="a folder with NAME.npy for each input")
    parser.add_argument("outputs", type=Path, help="a folder that gets NAME.npy for each output")
    parser.add_argument("--workers", type=int, default=2, help="actors; 0 runs without Ray (default: 2)")
    parser.add_argument("--threads", type=int, default=1, help="threads of each worker (default: 1)")
    parser.add_argument("--gpus", type=float, default=0, help="GPUs that Ray reserves for each worker (default: 0)")
    parser.add_argument("--rows", type=int, default=16, help="rows in a batch (default: 16)")
    parser.add_argument("--backend", default="cpu", help="(default: cpu)")
    parser.add_argument("--address", help="of a Ray cluster that is running (default: start one on this machine)")
    options = parser.parse_args()
    if options.workers < 0 or options.gpus < 0 or options.threads < 1 or options.rows < 1:
        parser.error("--threads and --rows must be at least 1, and --workers and --gpus at least 0")
    return options


def main() -> None:
    options = parse_options()
    with miai.Session(options.model, backend=options.backend, threads=options.threads) as session:
        for each in (*session.get_inputs(), *session.get_outputs()):
            if "/" in each.name:
                raise ValueError(f"the tensor '{each.name}' cannot name a file")
        batches = read_batches(session, options.inputs, options.rows)
        results = run_on_ray(session, batches, options) if options.workers else [session.run(b) for b in batches]
    options.outputs.mkdir(parents=True, exist_ok=True)
    for name in results[0]:
        np.save(options.outputs / f"{name}.npy", np.concatenate([outputs[name] for outputs in results]))


if __name__ == "__main__":
    try:
        main()
    except (miai.Error, OSError, ValueError) as error:
        raise SystemExit(f"batch_job.py: {error}") from None
