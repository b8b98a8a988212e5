#!/usr/bin/env python3
"""Times miai beside ONNX Runtime and OpenVINO in one interleaved run, and checks the outputs of what it timed."""

import argparse
import json
import math
import multiprocessing
import os
import platform
import re
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from runtimes import Job, Loaded, Tensors, load_miai, load_onnxruntime, load_openvino

MIAI, ORT, OPENVINO = "miai", "ONNX Runtime", "OpenVINO"
TOLERANCES = {"full": 1e-3, "half": 5e-2}  # as a share of an output's largest magnitude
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


def start_peers(forms: list[Path], job: Job, cleanup: ExitStack) -> tuple[list[Contender], list[str]]:
    """Every peer on every form that it can compile, and why the others were left out."""
    peers, skipped = [], []
    for path in forms:
        for runtime, form, load in (
            (ORT, path.name, partial(load_onnxruntime, path, job)),
            (OPENVINO, f"{path.name}, fixed shapes", partial(load_openvino, path, job, True)),
            (OPENVINO, f"{path.name}, open shapes", partial(load_openvino, path, job, False)),
        ):
            try:
                peers.append(Contender(runtime, form, load, cleanup))
            except RuntimeError as error:
                skipped.append(str(error))
                print(f"skipped {error}", file=sys.stderr)
    for runtime in (ORT, OPENVINO):
        if not any(peer.runtime == runtime for peer in peers):
            raise RuntimeError(f"{runtime} ran none of the ONNX files")
    return peers, skipped


def largest_error(outputs: Tensors, expected: Tensors) -> float | None:
    """The worst output's error as a share of its largest magnitude; None if one is absent, misshapen or not finite."""
    errors = []
    for name, wanted in expected.items():
        if name not in outputs or outputs[name].size != wanted.size:
            return None
        exact = wanted.ravel().astype(np.float64)
        errors.append(float(np.abs(outputs[name].ravel() - exact).max() / (np.abs(exact).max() or 1)))
    return max(errors) if all(map(math.isfinite, errors)) else None


def spread(values: list[float]) -> dict[str, float]:
    return {"median": float(np.median(values)), "min": min(values), "max": max(values)}


def processor_name() -> str:
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def measure(options: argparse.Namespace, cleanup: ExitStack) -> dict[str, Any]:
    sizes = options.batch, options.length
    job = Job(options.input_dir, *sizes, options.threads, options.precision, options.build, options.set)
    miai = Contender(MIAI, options.model.name, partial(load_miai, options.model, job), cleanup)
    peers, skipped = start_peers(options.onnx, job, cleanup)
    everyone = [miai, *peers]
    for number in range(options.rounds):
        print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
        for contender in reversed(everyone) if number % 2 else everyone:
            contender.rounds.append(contender.ask(options.seconds))

    outputs = {contender: contender.ask(None) for contender in everyone}
    expected = outputs[next(peer for peer in peers if peer.runtime == ORT)]
    results = {
        contender: {
            "runtime": contender.runtime,
            "form": contender.form,
            **contender.details,
            "items_per_second": spread(contender.rates(job.batch)),
            "ratio": spread(list(np.divide(miai.rates(job.batch), contender.rates(job.batch)))),
            "error": largest_error(outputs[contender], expected),
            "seconds_by_round": contender.rounds,
        }
        for contender in everyone
    }
    fastest = max(peers, key=lambda peer: results[peer]["items_per_second"]["median"])
    tolerance = TOLERANCES["half" if "precision=half" in job.settings else job.precision]
    return {
        "processor": processor_name(),
        **{name: getattr(job, name) for name in ("batch", "length", "threads", "precision", "settings")},
        "fastest_peer": {"runtime": fastest.runtime, "form": fastest.form},
        "ratio": results[fastest]["ratio"],
        "tolerance": tolerance,
        "passed": results[miai]["error"] is not None and results[miai]["error"] <= tolerance,
        "contenders": list(results.values()),
        "skipped": skipped,
    }


def print_table(report: dict[str, Any]) -> None:
    print("{processor}; batch {batch}, {threads} threads, precision {precision}".format(**report), *report["settings"])
    width = max(len(row["form"]) for row in report["contenders"])
    print(f"{'runtime':14}{'form':{width}}{'items/s':>10}{'slowest':>10}{'fastest':>10}{'error':>10}  miai's ratio")
    for row in report["contenders"]:
        rates = "{median:10.2f}{min:10.2f}{max:10.2f}".format(**row["items_per_second"])
        error = "invalid" if row["error"] is None else f"{row['error']:.1e}"
        ratio = "" if row["runtime"] == MIAI else "  {median:.2f} ({min:.2f} to {max:.2f})".format(**row["ratio"])
        print(f"{row['runtime']:14}{row['form']:{width}}{rates}{error:>10}{ratio}")
    ratio = "{median:.2f} times ({min:.2f} to {max:.2f})".format(**report["ratio"])
    print(f"miai runs at {ratio} the speed of the fastest peer, {report['fastest_peer']['runtime']}.")
    if not report["passed"]:
        print(f"FAILED: miai's outputs are not within {report['tolerance']:g} of {ORT}'s.")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the model for miai")
    parser.add_argument("onnx", type=Path, nargs="*", help="the network as ONNX files, for the peers; default: model")
    parser.add_argument("--input-dir", type=Path, required=True, help="real inputs: NAME.npy for each input")
    parser.add_argument("--batch", type=positive, default=8, help="default: 8")
    parser.add_argument("--length", type=positive, help="the size of every input's second axis; default: the files'")
    parser.add_argument("--threads", type=positive, default=2, help="default: 2")
    parser.add_argument("--precision", choices=TOLERANCES, default="full", help="half: also bf16 for OpenVINO")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a config key for miai")
    parser.add_argument("--rounds", type=positive, default=7, help="turns for each contender; default: 7")
    parser.add_argument("--seconds", type=float, default=1.0, help="length of a turn; default: 1")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build", help="miai's build folder")
    parser.add_argument("--output", type=Path, metavar="FILE.json", help="write the report, with every sample")
    options = parser.parse_args()
    if not options.onnx and options.model.suffix.lower() != ".onnx":
        parser.error("the peers need an ONNX file, and the model is not one")
    options.onnx = options.onnx or [options.model]
    return options


def exit_on_signals() -> None:
    """A stopped process cannot notice that its parent is gone, so every way out must pass through the cleanup."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))


def write_whole(path: Path, text: str) -> None:
    unfinished = path.with_name(f"{path.name}.part")
    unfinished.write_text(text)
    unfinished.replace(path)


def main() -> NoReturn:
    options = parse_options()
    exit_on_signals()
    try:
        with ExitStack() as cleanup:
            report = measure(options, cleanup)
        print_table(report)
        if options.output:
            write_whole(options.output, json.dumps(report, indent=1) + "\n")
    except (OSError, RuntimeError) as error:
        print(f"compare.py: {error}", file=sys.stderr)
        sys.exit(2)
    sys.exit(0 if report["passed"] else 1)


if __name__ == "__main__":
    main()
