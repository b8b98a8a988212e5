"""The JSON file. It is saved after each step, since a driver can take the whole machine down."""

from __future__ import annotations

import argparse
import contextlib
import getpass
import json
import os
import platform
import re
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from qualify.command import SOURCE, Json, Miai, QualifyError

MESSAGE_CHARACTERS = 8000
TARGET_RATIO = 1.0


def private_text(folders: Iterable[Path]) -> re.Pattern[str]:
    """Matches the folders that reports may name, and the user's name as a part of any other path."""
    names = {str(form) for folder in folders for form in (folder, folder.resolve()) if len(form.parts) > 1}
    with contextlib.suppress(KeyError, OSError):  # a user may have no name
        names.add(f"/{getpass.getuser()}")
    return re.compile(f"(?:{'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})(?!\\w)")


def without(private: re.Pattern[str], value: object) -> object:
    if isinstance(value, dict):
        return {key: without(private, item) for key, item in value.items()}
    if isinstance(value, list):
        return [without(private, item) for item in value]
    return private.sub("...", value)[:MESSAGE_CHARACTERS] if isinstance(value, str) else value


def version_of(miai: Miai) -> str:
    done = subprocess.run([miai.program, "--version"], capture_output=True, text=True, env=miai.variables)
    if done.returncode != 0:
        raise QualifyError(f"miai does not start: {done.stderr.strip()}\nFor another machine, use --pack.")
    return done.stdout.strip().removeprefix("miai ")


def describe_speed(speed: Json) -> str:
    rates = ", ".join(f"{each['name']} {each['items_per_second']:.5g}" for each in speed["runtimes"])
    reason = "no ratio" if speed["checked"] else "FAILED its check"
    ratio = reason if speed["ratio"] is None else f"ratio {speed['ratio']:.2f} (target {speed['target']})"
    return f"{speed['task']}: {ratio}. Items a second: {rates}"


def describe_stage(stage: Json) -> str:
    left = stage["remaining_tasks"]
    text = f"{stage['name']}: {stage['outcome']} in {stage['seconds']:.0f} s"
    if left:
        text += f", after {stage['task_count'] - len(left)} of {stage['task_count']} tasks. Next is: {left[0]}"
    return ". ".join([text, *stage["notes"]])


class Report:
    def __init__(self, args: argparse.Namespace, miai: Miai, stage_names: Iterable[str]) -> None:
        self.path: Path = args.output
        self.stage_names = list(stage_names)
        self.lock = threading.RLock()
        heading = {
            "miai_version": version_of(miai),
            "system": f"{platform.system()} {platform.release()} {platform.machine()}",
            "backend": args.backend,
            "device": args.device,
            "quick": args.quick,
        }
        folders = [miai.work, Path.home(), SOURCE, Path(sys.prefix), miai.build or miai.program.parent]
        folders += [model.parent for model in args.models]
        folders += map(Path, (miai.run("backends").report or {}).get("search_path", []))
        self.private = private_text(folders)
        self.record: Json = {key: without(self.private, value) for key, value in heading.items()}
        if args.stage and self.path.exists():
            self.record = self.read_earlier(self.record)
        else:
            self.record.update(cores=os.cpu_count(), finished=False, passed=False, stages=[], speeds=[], steps=[])

    def read_earlier(self, heading: Json) -> Json:
        with contextlib.suppress(ValueError, TypeError, KeyError):
            earlier: Json = json.loads(self.path.read_text(encoding="utf-8"))
            if all(earlier[key] == value for key, value in heading.items()) and "stages" in earlier:
                return earlier
        raise QualifyError(f"{self.path} is not a report with these settings; name another file with --output")

    def save(self) -> None:
        with self.lock:
            stages = self.record["stages"]
            finished = len(stages) == len(self.stage_names) and not any(each["remaining_tasks"] for each in stages)
            passed = finished and all(each["outcome"] in ("passed", "skipped") for each in stages)
            self.record.update(finished=finished, passed=passed)
            draft = self.path.with_name(self.path.name + ".new")
            draft.write_text(json.dumps(self.record) + "\n", encoding="utf-8")
            draft.replace(self.path)

    def add(self, section: str, entry: Json) -> None:
        with self.lock:
            self.record[section].append(without(self.private, entry))
            self.save()

    def begin_stage(self, name: str, tasks: list[str]) -> Json:
        """A stage that was cut short goes on where it stopped. Any other starts again."""
        earlier: Json = next((each for each in self.record["stages"] if each["name"] == name), {})
        left = earlier.get("remaining_tasks")
        resumes = left and earlier["task_count"] == len(tasks) and set(left) <= set(tasks)
        fresh: Json = {"name": name, "seconds": 0, "task_count": len(tasks), "remaining_tasks": tasks}
        stage = earlier if resumes else fresh
        stage.update(outcome="unfinished", notes=[])
        kept = set(tasks) - set(stage["remaining_tasks"])
        for section in ["steps", "speeds"]:
            self.record[section] = [
                each for each in self.record[section] if each["stage"] != name or each["task"] in kept
            ]
        stages = [*(each for each in self.record["stages"] if each["name"] != name), stage]
        self.record["stages"] = sorted(stages, key=lambda each: self.stage_names.index(each["name"]))
        self.save()
        return stage

    def end_task(self, stage: Json, task: str) -> None:
        with self.lock:
            stage["remaining_tasks"].remove(task)
            self.save()

    def end_stage(self, stage: Json, seconds: float, notes: list[str]) -> None:
        if any(step["stage"] == stage["name"] and not step["passed"] for step in self.record["steps"]):
            stage["outcome"] = "failed"
        elif not stage["remaining_tasks"]:
            stage["outcome"] = "passed" if stage["task_count"] else "skipped"
        stage.update(seconds=round(stage["seconds"] + seconds, 3), notes=without(self.private, notes))
        self.save()

    def summary(self) -> Iterator[str]:
        yield from map(describe_speed, self.record["speeds"])
        yield from map(describe_stage, self.record["stages"])
        if any(stage["remaining_tasks"] for stage in self.record["stages"]):
            yield "To go on with a stage that ran out of time, run it again with --stage."
