"""Each runtime that is timed has a process of its own, which runs only in its turn."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from runtimes import Loaded, RefusedError

WARM_UP_SECONDS = 0.05
KEPT_SAMPLES = 9  # odd, so that the median is among them


def time_runs(loaded: Loaded, seconds: float) -> list[float]:
    """Each run's time, for at least one run and about `seconds` in all."""
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while not samples or time.perf_counter() < end:
        feed = next(loaded.feeds)
        start = time.perf_counter()
        loaded.run(feed)
        samples.append(time.perf_counter() - start)
    return samples


def serve(load: Callable[[], Loaded], pipe: Connection) -> None:
    """A contender's process. Until it is killed, it answers a number of seconds with timings, and None with outputs."""
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a peer's own notices stay out of the table
    try:
        loaded = load()
        samples = time_runs(loaded, 0)
        pipe.send((loaded.details, loaded.input_names))
        while True:
            seconds = pipe.recv()
            if seconds is None:
                pipe.send(loaded.outputs())
                continue
            # A turn starts with cold caches and sleeping threads, which only a short run would feel.
            if min(samples) < seconds:
                time_runs(loaded, WARM_UP_SECONDS)
            samples = time_runs(loaded, seconds)
            pipe.send(samples)
    except RefusedError as refusal:
        pipe.send(refusal)
    except Exception as error:  # each peer has exception types of its own
        pipe.send(RuntimeError(" ".join(str(error).split())))


class Contender:
    """One runtime with one form of the model. Its process is stopped between turns, so that no thread spins."""

    def __init__(self, runtime: str, form: str, load: Callable[[], Loaded], cleanup: ExitStack) -> None:
        self.runtime, self.form = runtime, form
        self.rounds: list[list[float]] = []
        spawn = multiprocessing.get_context("spawn")
        self.pipe, far_end = spawn.Pipe()
        self.process = process = spawn.Process(target=serve, args=(load, far_end))
        process.start()
        cleanup.callback(process.kill)
        far_end.close()
        assert process.pid is not None
        self.pid = process.pid
        self.details, self.input_names = self.receive()

    def receive(self) -> Any:
        try:
            answer = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            answer = RuntimeError(f"its process died, with exit code {self.process.exitcode}")
        if isinstance(answer, RefusedError):
            raise answer
        if isinstance(answer, RuntimeError):
            raise RuntimeError(f"{self.runtime} on {self.form}: {answer}")
        os.kill(self.pid, signal.SIGSTOP)
        return answer

    def ask(self, seconds: float | None) -> Any:
        with suppress(ConnectionError):  # receive() reports a process that has died
            self.pipe.send(seconds)
            os.kill(self.pid, signal.SIGCONT)
        return self.receive()

    def rates(self, batch: int) -> list[float]:
        """Items a second in each round, from that round's median run."""
        return [batch / float(np.median(samples)) for samples in self.rounds]

    def record(self) -> dict[str, Any]:
        """What a result file keeps of this contender."""
        rounds = [condense(samples) for samples in self.rounds]
        return {"runtime": self.runtime, "form": self.form, **self.details, "seconds_by_round": rounds}


def condense(samples: list[float]) -> list[float]:
    """A turn's times, or evenly spaced quantiles of them: a small model makes thousands of runs in a turn."""
    kept = samples if len(samples) <= KEPT_SAMPLES else np.quantile(samples, np.linspace(0, 1, KEPT_SAMPLES))
    return [float(f"{seconds:.4g}") for seconds in kept]


def take_turns(contenders: Sequence[Contender], rounds: int, seconds: float) -> None:
    """Every second round runs in reverse, so that a drift in the machine's speed favours nobody."""
    for number in range(rounds):
        for contender in reversed(contenders) if number % 2 else contenders:
            contender.rounds.append(contender.ask(seconds))


def exit_on_signals() -> None:
    """A stopped process cannot notice that its parent is gone, so every way out must pass through the cleanup."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
