"""Each runtime that is timed has a process of its own, which runs only in its turn."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from runtimes import Loaded

WARM_UP_SECONDS = 0.05


def time_runs(run: Callable[[], object], seconds: float) -> list[float]:
    """Each run's time, for at least one run and about `seconds` in all."""
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while not samples or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return samples


def serve(load: Callable[[], Loaded], pipe: Connection) -> None:
    """A contender's process. It answers a number of seconds with timings, and None with its outputs."""
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a peer's own notices stay out of the table
    try:
        loaded = load()
        first_run = time_runs(loaded.run, 0)[0]
        pipe.send(loaded.details)
        while (seconds := pipe.recv()) is not None:
            # A turn starts with cold caches and sleeping threads, which only a short run would feel.
            if first_run < seconds:
                time_runs(loaded.run, WARM_UP_SECONDS)
            pipe.send(time_runs(loaded.run, seconds))
        pipe.send(loaded.outputs())
    except Exception as error:  # each peer has exception types of its own
        pipe.send(RuntimeError(" ".join(str(error).split())))


class Contender:
    """One runtime with one form of the model. Its process is stopped between turns, so that no thread spins."""

    def __init__(self, runtime: str, form: str, load: Callable[[], Loaded], cleanup: ExitStack) -> None:
        self.runtime, self.form = runtime, form
        self.rounds: list[list[float]] = []
        spawn = multiprocessing.get_context("spawn")
        self.pipe, far_end = spawn.Pipe()
        process = spawn.Process(target=serve, args=(load, far_end))
        process.start()
        cleanup.callback(process.kill)
        far_end.close()
        assert process.pid is not None
        self.pid = process.pid
        self.details = self.receive()

    def receive(self) -> Any:
        try:
            answer = self.pipe.recv()
        except EOFError:
            answer = RuntimeError("its process died")
        if isinstance(answer, RuntimeError):
            raise RuntimeError(f"{self.runtime} on {self.form}: {answer}")
        os.kill(self.pid, signal.SIGSTOP)
        return answer

    def ask(self, seconds: float | None) -> Any:
        self.pipe.send(seconds)
        os.kill(self.pid, signal.SIGCONT)
        return self.receive()

    def rates(self, batch: int) -> list[float]:
        """Items a second in each round, from that round's median run."""
        return [batch / float(np.median(samples)) for samples in self.rounds]


def exit_on_signals() -> None:
    """A stopped process cannot notice that its parent is gone, so every way out must pass through the cleanup."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
