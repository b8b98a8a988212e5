"""What the stages share: the device, the models, and running one step."""

from __future__ import annotations

import argparse
import functools
import sys
import threading
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from qualify import networks
from qualify.command import DEMO_MODEL, Done, Json, Miai, joined
from qualify.report import Report

GPU_BACKENDS = ["cuda", "metal", "opencl"]
PRECISIONS = ["half", "full"]
BATCHES = [64, 1]
KNOWN_ANSWER_WARNING = "known-answer test"  # a kernel on the matrix unit that fails one is only replaced
PRINTED_CHARACTERS = 600


class Case(NamedTuple):
    model: Path
    batch: int | None = None  # None keeps the model's own
    precision: str = "full"
    full_board: bool = False
    tuned: bool = False

    def title(self) -> str:
        parts = [self.model.name, self.batch and f"batch {self.batch}", self.precision, self.tuned and "tuned"]
        return ", ".join(str(part) for part in parts if part)

    def words(self) -> list[str]:
        return [str(self.model), *["--set=katago.full_board=true"] * self.full_board]

    def sized_words(self) -> list[str]:
        return self.words() + ([f"--dim=batch={self.batch}"] if self.batch else [])

    def file_name(self) -> str:
        """The same at both precisions, and for no other model or size."""
        return f"{self.model.name}-{zlib.crc32(repr((self.sized_words(), self.model.stat().st_size)).encode()):x}"

    def tunings(self) -> str:
        return self.file_name() if self.tuned else "none"


class Task(NamedTuple):
    title: str
    run: Callable[[], object]


def backends_with_devices(miai: Miai) -> set[str]:
    return {each["name"] for each in (miai.run("backends").report or {}).get("backends", []) if each["devices"]}


def remedies(miai: Miai) -> dict[str, tuple[str, str]]:
    """For a backend, the variable that finds what a container has but did not register."""
    wheels = [folder for path in sys.path for folder in sorted(Path(path).glob("nvidia/*/lib"))]
    vendors = miai.work / "vendors"
    vendors.mkdir(exist_ok=True)
    (vendors / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    return {
        "cuda": ("LD_LIBRARY_PATH", joined(miai.variables.get("LD_LIBRARY_PATH"), *wheels)),
        "opencl": ("OCL_ICD_VENDORS", str(vendors)),
    }


def choose_backend(miai: Miai, named: str | None) -> str:
    found, own = backends_with_devices(miai), miai.variables
    for name in [named] if named else GPU_BACKENDS:
        if name in found:
            return name
        if remedy := remedies(miai).get(name):
            miai.variables = dict([*own.items(), remedy])
            if name in backends_with_devices(miai):
                print(f"Backend {name} has a device only with {'='.join(remedy)}")
                return name
            miai.variables = own
    return named or GPU_BACKENDS[-1]


def shortened(command: str, report: Json) -> Json:
    if command == "conform":
        return {**report, "cases": [case for case in report["cases"] if case["outcome"] in ("failed", "declined")]}
    return {**report, "sample_seconds": report["sample_seconds"][:32]} if command == "bench" else report


def failure_of(command: str, done: Done) -> str:
    """For the terminal. The report has all of it."""
    report = done.report or {}
    details = [case["name"] for case in report.get("cases", []) if case["outcome"] == "failed"]
    details += [f"{key}: {report[key]}" for key in ["inconclusive", "crash"] if report.get(key)]
    details += [f"verdict: {report['localisation'].get('verdict')}"] if report.get("localisation") else []
    text = " ".join([done.messages.strip(), *details]).strip()
    return f"{command} FAILED with status {done.status}. {text[:PRINTED_CHARACTERS]}"


class Trial:
    def __init__(self, args: argparse.Namespace, miai: Miai, report: Report) -> None:
        self.args, self.miai, self.report = args, miai, report
        self.stage = ""
        self.notes: list[str] = []  # on the present stage
        self.current = threading.local()  # `task` is the title of the one that this thread runs
        self.record_lock = threading.Lock()
        self.records: dict[str, Path] = {}

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def on_device(self, precision: str) -> list[str]:
        device = [f"--device={self.args.device}"] if self.args.device else []
        return ["--backend", self.args.backend, "--precision", precision, *device]

    def add_step(self, words: Sequence[str], done: Done, case: Case | None, precision: str | None) -> Json | None:
        """Returns the command's report if the step passed."""
        command = words[0]
        passed = done.status == 0 and done.report is not None and KNOWN_ANSWER_WARNING not in done.messages
        step = {
            "stage": self.stage,
            "task": self.current.task,
            "command": command,
            "model": case and case.model.name,
            "precision": precision,
            "tuned": bool(case and case.tuned),
            "arguments": [word for word in words if not word.startswith("--filter=")],
            "status": done.status,
            "passed": passed,
            "seconds": round(done.seconds, 3),
            "messages": done.messages,
            "report": done.report and shortened(command, done.report),
        }
        self.report.add("steps", step)
        if not passed:
            print(f"  {self.current.task}: {failure_of(command, done)}", flush=True)
        return done.report if passed else None

    def step(self, words: Sequence[str], case: Case | None = None, precision: str | None = None) -> Json | None:
        done = self.miai.run(*words, tunings=case.tunings() if case else "none")
        return self.add_step(words, done, case, case.precision if case else precision)

    @functools.cached_property
    def models(self) -> list[Path]:
        if self.args.models or self.args.quick:
            return list(dict.fromkeys(self.args.models)) or [DEMO_MODEL]
        return [networks.convolutional(self.miai.work), networks.transformer(self.miai.work)]

    @functools.cached_property
    def cases(self) -> list[Case]:
        """Each model at each batch and precision, with the most telling first."""
        sized = [(model, batch) for model in self.models for batch in self.batches_of(model)]
        return [Case(model, batch, precision) for precision in PRECISIONS for model, batch in sized]

    def batches_of(self, model: Path) -> Sequence[int | None]:
        if self.args.batch or self.args.quick:
            return [self.args.batch]
        info = self.miai.run("info", model, "--backend", "reference").report
        has_batch = info and any("batch" in (port["shape"] or []) for port in info["model"]["inputs"])
        return BATCHES if has_batch else [None]

    def record_of(self, case: Case) -> Path | None:
        """A folder of inputs, with the outputs that backend `cpu` gives at full precision."""
        name = case.file_name()
        with self.record_lock:
            if name not in self.records:
                folder = self.miai.work / f"{name}.record"
                words = ["check", *case.sized_words(), "--backend", "cpu", "--save", str(folder)]
                done = self.miai.run(*words)
                if done.status != 0:
                    self.add_step(words, done, case, "full")
                    return None
                self.records[name] = folder
            return self.records[name]

    def check(self, case: Case) -> bool:
        """`reference` would take minutes on a large network, so `cpu` gives the expected outputs."""
        record = self.record_of(case)
        if not record:
            return False
        words = ["check", *case.words(), *self.on_device(case.precision), "--timeout=120"]
        if self.step([*words, "--expected", str(record)], case):
            return True
        # A record has no inner values, so only another backend can show the first wrong node.
        self.step([*words, "--against", "cpu", "--input-dir", str(record / "inputs")], case)
        return False
