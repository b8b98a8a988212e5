"""Times miai, ONNX Runtime and PyTorch in turns, after checking the outputs of each."""

from __future__ import annotations

import contextlib
import functools
import json
import select
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from qualify.command import Json
from qualify.report import TARGET_RATIO, describe_speed
from qualify.trial import Case, Task, Trial

PEERS = ["onnxruntime", "torch"]
PEER_DEVICES = {"cpu": "cpu", "metal": "mps"}  # by backend; the others' is cuda
PEER_START_SECONDS = 120
PRINTED_KERNELS = 6


class LeftOutError(Exception):
    """A runtime cannot be timed."""


class Runtime(NamedTuple):
    details: Json
    median_seconds: Callable[[float], float]  # of the runs in that many seconds


def bench_words(trial: Trial, case: Case, seconds: float) -> list[str]:
    return ["bench", *case.words(), f"--input-dir={trial.record_of(case)}/inputs", f"--seconds={seconds}"]


def miai_runtime(trial: Trial, case: Case, name: str, settings: list[str]) -> Runtime:
    def median_seconds(seconds: float) -> float:
        words = [*bench_words(trial, case, seconds), *settings]
        done = trial.miai.run(*words, tunings=case.tunings())
        if done.status != 0 or not done.report:
            trial.add_step(words, done, case, case.precision)
            raise LeftOutError("bench failed")
        return float(done.report["median_seconds"])

    return Runtime({"name": name}, median_seconds)


def answer_of(trial: Trial, process: subprocess.Popen[str], log: Path) -> Json:
    assert process.stdout
    if not select.select([process.stdout], [], [], min(trial.miai.seconds_left(), PEER_START_SECONDS))[0]:
        trial.miai.seconds_left()
        raise LeftOutError(f"it gave no answer in {PEER_START_SECONDS} s")
    line = process.stdout.readline()
    answer: Json = json.loads(line) if line else {"failure": f"it stopped: {log.read_text(errors='replace')[-500:]}"}
    if "failure" in answer:
        raise LeftOutError(answer["failure"])
    return answer


def manifest_of(trial: Trial, case: Case) -> Path:
    path = trial.miai.work / f"{case._replace(batch=None).file_name()}.json"
    model, *options = case.words()
    if not path.exists() and (done := trial.miai.run("convert", model, path, *options)).status != 0:
        raise LeftOutError(done.messages)
    return path


@contextlib.contextmanager
def peer_runtime(trial: Trial, case: Case, name: str) -> Iterator[Runtime]:
    """A peer has its own process, since it may crash, and since the two bring different copies of cuDNN."""
    device = trial.args.peer_device or PEER_DEVICES.get(trial.args.backend, "cuda")
    command = [sys.executable, "-m", "qualify.peer", name, device, case.precision]
    command += [str(manifest_of(trial, case)), str(trial.record_of(case))]
    log, pipe, folder = trial.miai.work / f"{name}.log", subprocess.PIPE, Path(__file__).parents[1]
    with contextlib.ExitStack() as stack:
        messages = stack.enter_context(log.open("w"))
        process = stack.enter_context(trial.miai.started(command, stdin=pipe, stdout=pipe, stderr=messages, cwd=folder))

        def median_seconds(seconds: float) -> float:
            with contextlib.suppress(BrokenPipeError):  # the missing answer tells why
                print(seconds, file=process.stdin, flush=True)
            return float(answer_of(trial, process, log)["median_seconds"])

        yield Runtime({"name": name, **answer_of(trial, process, log)}, median_seconds)


def take_turns(trial: Trial, runtimes: list[Runtime]) -> list[Json]:
    rounds, seconds = (1, 0.1) if trial.args.quick else (3, 0.7)
    results = [{**runtime.details, "round_seconds": []} for runtime in runtimes]
    for turn in range(rounds):
        for runtime, result in zip(runtimes, results):
            if len(result["round_seconds"]) == turn:
                try:
                    result["round_seconds"].append(runtime.median_seconds(seconds))
                except LeftOutError as error:
                    trial.note(f"{result['name']} is left out: {error}")
    return [result for result in results if len(result["round_seconds"]) == rounds]


def print_profile(profile: Json) -> None:
    kernels = sorted(profile["kernels"], key=lambda kernel: -kernel["seconds"])
    for kernel in kernels[:PRINTED_KERNELS]:
        seconds = max(kernel["seconds"], 1e-12)
        figures = f"{seconds * 1e3:9.3f} ms {kernel['flops'] / seconds / 1e12:8.2f} TFLOP/s {kernel['step_count']:4} x"
        print(f"  {figures} {kernel['kernel']}", flush=True)


def time_runtimes(trial: Trial, case: Case) -> list[Json]:
    runtimes = [miai_runtime(trial, case, "miai", trial.on_device(case.precision))]
    with contextlib.ExitStack() as stack:
        for name in PEERS:
            try:
                runtimes.append(stack.enter_context(peer_runtime(trial, case, name)))
            except LeftOutError as error:
                trial.note(f"{name} is left out: {error}")
        if not case.tuned:
            runtimes.append(miai_runtime(trial, case, "cpu", ["--backend", "cpu", "--precision", case.precision]))
        return take_turns(trial, runtimes)


def compare(trial: Trial, case: Case) -> None:
    """A failed check still gets its profile and times, but no ratio. To miss the target is no failure."""
    if not trial.record_of(case):
        return
    is_right = trial.check(case)
    words = [*bench_words(trial, case, 0.1 if trial.args.quick else 0.5), *trial.on_device(case.precision), "--profile"]
    done = trial.miai.run(*words, tunings=case.tunings())
    trial.add_step(words, done, case, case.precision)
    if not (profile := done.report):
        return
    results = time_runtimes(trial, case)
    for result in results:
        result["items_per_second"] = (profile["batch"] or 1) / statistics.median(result["round_seconds"])
    rates = {result["name"]: result["items_per_second"] for result in results}
    best_peer = max(rates.get(name, 0) for name in PEERS)
    speed = {"stage": trial.stage, "task": trial.current.task, "model": case.model.name, "batch": profile["batch"]}
    speed.update(precision=case.precision, tuned=case.tuned, checked=is_right, runtimes=results, target=TARGET_RATIO)
    speed["ratio"] = rates["miai"] / best_peer if is_right and best_peer and "miai" in rates else None
    trial.report.add("speeds", speed)
    print(f"  {describe_speed(speed)}")
    print_profile(profile)


def tune_and_compare(trial: Trial, case: Case) -> None:
    shutil.rmtree(trial.miai.cache(case.tunings()))
    words = [
        "tune",
        *case.sized_words(),
        *trial.on_device(case.precision),
        f"--seconds={1 if trial.args.quick else 20}",
    ]
    if trial.step(words, case):
        compare(trial, case)


def untuned(trial: Trial) -> Iterator[Task]:
    """The peers' graphs have no mask, so miai's have none either."""
    cases = [case._replace(full_board=True) for case in trial.cases]
    yield Task("compiling", functools.partial(compile_all, trial, cases))
    yield from (Task(case.title(), functools.partial(compare, trial, case)) for case in cases)


def tuned(trial: Trial) -> Iterator[Task]:
    cases = [case._replace(full_board=True, tuned=True) for case in trial.cases]
    return (Task(case.title(), functools.partial(tune_and_compare, trial, case)) for case in cases)


def compile_all(trial: Trial, cases: list[Case]) -> None:
    """Fills the kernel cache on all cores. A failure will show again when its case is checked."""
    commands = [["info", *case.sized_words(), *trial.on_device(case.precision)] for case in cases]
    with ThreadPoolExecutor(trial.args.jobs) as pool:
        list(pool.map(lambda words: trial.miai.run(*words), commands))
