"""The stages, with the most telling first. Each is a list of tasks, and stops when its time is up."""

from __future__ import annotations

import contextlib
import functools
import glob
import itertools
import math
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from qualify import networks, speed
from qualify.command import DEMO_MODEL, Done, Json, OutOfTimeError, joined
from qualify.report import describe_stage
from qualify.trial import PRECISIONS, Case, Task, Trial

CASES_IN_A_TASK = 120
REPRODUCIBLE = "--set=reproducible=true"
PRODUCT_OPS = ("Conv", "MatMul", "Attention")
# Each tool, and its larger batch. racecheck follows every access to shared memory, so it gets far less work.
SANITIZERS = {"memcheck": 64, "synccheck": 64, "racecheck": 4}
UNSUPPORTED_DEVICE = "Device not supported"  # as under WSL, or in some containers


class Stage(NamedTuple):
    plan: Callable[[Trial], Iterator[Task]]
    most_jobs: float  # tasks that may run at once


def known_answers(trial: Trial) -> Iterator[Task]:
    """Opening the device runs its known-answer tests. The demo's network is small enough for `reference`."""
    yield Task("backends", functools.partial(trial.step, ["backends"]))
    for precision in PRECISIONS:
        case = Case(DEMO_MODEL, precision=precision)
        words = ["check", *case.words(), *trial.on_device(precision)]
        yield Task(case.title(), functools.partial(trial.step, words, case))


def conform_cases(trial: Trial, sample: int) -> list[str]:
    """Fused chains and matrix products come first, since networks spend their time there."""
    cases = (trial.miai.run("conform", "--list", f"--sample={sample}").report or {})["cases"]
    cases.sort(key=lambda case: not (case["subject"][0].islower() or case["subject"] in PRODUCT_OPS))
    return [case["name"] for case in cases]


def exact_filters(names: list[str]) -> list[str]:
    """Plain text would also select longer names, but a pattern must match the whole."""
    return [f"--filter=[{name[0]}]{glob.escape(name[1:])}" for name in names]


def opening_words(trial: Trial) -> list[str]:
    """A short command that opens the device."""
    return ["info", str(DEMO_MODEL), *trial.on_device("full")]


def may_be_reproducible(trial: Trial) -> bool:
    """Some GPUs flush subnormal numbers, and miai is right to refuse them. None of NVIDIA's does."""
    messages = trial.miai.run(*opening_words(trial), REPRODUCIBLE).messages
    refuses = trial.args.backend != "cuda" and "is not reproducible" in messages
    if refuses:
        trial.note(f"Reproducible mode is left out: {messages.strip()}")
    return not refuses


def conform(trial: Trial) -> Iterator[Task]:
    names = conform_cases(trial, 1000 if trial.args.quick else 1)
    modes: list[tuple[str, str, list[str]]] = [(precision, precision, []) for precision in PRECISIONS]
    modes += [("reproducible", "full", [REPRODUCIBLE])] * may_be_reproducible(trial)
    for start in range(0, len(names), CASES_IN_A_TASK):
        part = names[start : start + CASES_IN_A_TASK]
        subjects = " to ".join(dict.fromkeys(name.split("/")[0] for name in (part[0], part[-1])))
        for mode, precision, options in modes:
            words = ["conform", *trial.on_device(precision), *options, "--threads=1", *exact_filters(part)]
            title = f"cases {start + 1} to {start + len(part)} ({subjects}), {mode}"
            yield Task(title, functools.partial(trial.step, words, precision=precision))


def real_networks(trial: Trial) -> Iterator[Task]:
    return (Task(case.title(), functools.partial(trial.check, case)) for case in trial.cases)


def run_sanitized(trial: Trial, program: str, tool: str, words: list[str]) -> tuple[Done, str]:
    """Also returns the tool's findings."""
    log = trial.miai.work / f"sanitizer-{time.monotonic_ns()}.log"
    options = ["--target-processes=all", "--error-exitcode=1", "--print-limit=10", f"--log-file={log}"]
    done = trial.miai.run(*words, launcher=[program, f"--tool={tool}", *options])
    return done, log.read_text(errors="replace") if log.exists() else "compute-sanitizer wrote no log"


def sanitize(trial: Trial, program: str, tool: str, words: list[str], case: Case | None, precision: str) -> None:
    words = [*words, *trial.on_device(precision)]
    done, findings = run_sanitized(trial, program, tool, words)
    # Warnings of racecheck leave the exit status alone, and so does a tool that never attached.
    counts = re.findall(r"SUMMARY: (\d+) (?:error|hazard)", findings)
    status = done.status or int(set(counts) != {"0"})
    trial.add_step(words, done._replace(status=status, messages=findings + done.messages), case, precision)


def find_sanitizer(trial: Trial) -> str | None:
    folders = joined(os.environ.get("PATH"), Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin"))
    program = shutil.which("compute-sanitizer", path=folders)
    if trial.args.backend != "cuda":
        reason = "works only with backend cuda"
    elif not program:
        reason = "was not found"
    elif UNSUPPORTED_DEVICE in run_sanitized(trial, program, "memcheck", opening_words(trial))[1]:
        reason = "does not support this device"
    else:
        return program
    trial.note(f"compute-sanitizer {reason}")
    return None


def sanitized_models(trial: Trial) -> list[Path]:
    """The tools are slow, so the networks are short."""
    if trial.args.quick:
        return [DEMO_MODEL]
    return [networks.convolutional(trial.miai.work, 4), networks.transformer(trial.miai.work, (32, 64, 96))]


def sanitizer(trial: Trial) -> Iterator[Task]:
    """The slowest tool comes last, or its tasks would take every job. Two batches run, as they get different tiles."""
    if not (program := find_sanitizer(trial)):
        return
    models = sanitized_models(trial)
    for tool, larger_batch in SANITIZERS.items():
        run = functools.partial(sanitize, trial, program, tool)
        batches: list[int | None] = [None] if trial.args.quick else [1, larger_batch]
        for case in (Case(model, batch, each) for batch in batches for each in PRECISIONS for model in models):
            words = ["bench", *case.sized_words(), "--seconds=0.01"]
            yield Task(f"{tool}, {case.title()}", functools.partial(run, words, case, case.precision))
        for op, precision in itertools.product(PRODUCT_OPS, PRECISIONS):  # at odd sizes a kernel may read past an edge
            words = ["conform", f"--filter={op}/f32/*", f"--sample={1000 if trial.args.quick else 2}", "--timeout=300"]
            yield Task(f"{tool}, cases of {op}, {precision}", functools.partial(run, words, None, precision))


STAGES = {
    "known-answers": Stage(known_answers, 1),
    "conform": Stage(conform, math.inf),
    "networks": Stage(real_networks, math.inf),
    "sanitizer": Stage(sanitizer, 4),
    "speed": Stage(speed.untuned, 1),
    "tuning": Stage(speed.tuned, 1),
}


def run_task(trial: Trial, stage: Json, task: Task) -> None:
    trial.current.task = task.title
    with contextlib.suppress(OutOfTimeError):
        task.run()
        trial.report.end_task(stage, task.title)


def run_tasks(trial: Trial, stage: Json, tasks: list[Task], jobs: int) -> None:
    with ThreadPoolExecutor(jobs) as pool:
        try:
            list(pool.map(functools.partial(run_task, trial, stage), tasks))
        finally:
            trial.miai.stop()  # after an interrupt, the pool would wait for its tasks


def run_stage(trial: Trial, name: str) -> str:
    """Returns the outcome."""
    print(f"== {name}", flush=True)
    start = time.monotonic()
    trial.stage, trial.notes, trial.miai.deadline = name, [], start + trial.args.seconds
    try:
        tasks = list(STAGES[name].plan(trial))
    except OutOfTimeError:
        tasks = [Task("planning", trial.miai.seconds_left)]
    stage = trial.report.begin_stage(name, [task.title for task in tasks])
    left = [task for task in tasks if task.title in stage["remaining_tasks"]]
    run_tasks(trial, stage, left, int(min(trial.args.jobs, STAGES[name].most_jobs)))
    trial.report.end_stage(stage, time.monotonic() - start, trial.notes)
    print(describe_stage(stage), flush=True)
    return str(stage["outcome"])
