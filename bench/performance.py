#!/usr/bin/env python3
"""Measures miai beside ONNX Runtime and OpenVINO, and writes the figures of docs/performance.md. See README.md."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import NoReturn

import page
from chart import chart
from common import has_bf16, positive, processor_name, write_whole
from contenders import exit_on_signals
from measure import Setup, measure_case, measure_network, network_files
from results import Record, miai_passed
from runtimes import ROOT

OWN_PAGE = ROOT / "docs/performance.md"
NETWORKS = [("b18c384nbt", 8), ("b18c384nbt", 1), ("g170-b6c96", 8), ("b10c384h6nbttflrs", 8)]  # with the batch size
RANDOM_WEIGHTS = ["katago-*", "lc0-*", "b18c384nbt", "b10c384h6nbttflrs"]


@dataclass(frozen=True)
class Task:
    """One row that is still to be measured."""

    table: str
    key: str
    name: str
    measure: Callable[[Setup, ExitStack], Record]


def matches_any(name: str, patterns: list[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def list_tasks(options: argparse.Namespace) -> list[Task]:
    """Raises for a missing file now, and not minutes into the measurement."""
    tasks = []
    if options.cases:
        cases = sorted(path.parent for path in options.cases.glob("*/tolerance"))
        if not cases:
            raise ValueError(f"no folder in {options.cases} has a file named tolerance")
        tasks += [Task("cases", case.name, case.name, partial(measure_case, case)) for case in cases]
    for name, batch in NETWORKS if options.katago else []:
        key = f"{name}:{batch}"
        if matches_any(key, options.only):
            network_files(name, options.katago)
        tasks.append(Task("networks", key, name, partial(measure_network, name, batch, options.katago)))
    if unused := [each for each in options.only if not any(fnmatch(task.key, each) for task in tasks)]:
        raise ValueError(f"no row matches {', '.join(unused)}")
    return [task for task in tasks if matches_any(task.key, options.only)]


def first_result(path: Path, setup: Setup, update: bool) -> Record:
    """An empty result, or the stored one if it is to be updated."""
    conditions = {"processor": processor_name(), "has_bf16": has_bf16()}
    conditions |= {"threads": setup.threads, "rounds": setup.rounds, "seconds": setup.seconds}
    if not update:
        return {**conditions, "cases": [], "networks": []}
    stored: Record = json.loads(path.read_text())
    if changed := [name for name, value in conditions.items() if stored.get(name) != value]:
        raise ValueError(f"{path} differs from this run in: {', '.join(changed)}. Measure every row without --update")
    return stored


def measure(path: Path, options: argparse.Namespace) -> None:
    """Saves the result after each row, so that --update can finish a run that was cut short."""
    setup = Setup(options.build, options.threads, options.rounds, options.seconds)
    tasks, result = list_tasks(options), first_result(path, setup, options.update)
    for task in tasks:
        start = time.monotonic()
        with ExitStack() as cleanup:
            row = task.measure(setup, cleanup)
        row = {
            "key": task.key,
            "name": task.name,
            "random_weights": matches_any(task.name, options.random_weights),
        } | row
        rows = {each["key"]: each for each in result[task.table]} | {task.key: row}
        result[task.table] = list(rows.values())
        write_whole(path, json.dumps(result, separators=(",", ":")) + "\n")
        print(
            f"{task.key}: {'refused' if 'refused' in row else 'timed'}, {time.monotonic() - start:.0f} s",
            file=sys.stderr,
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="With neither --cases nor --katago, it only redraws.")
    parser.add_argument("--cases", type=Path, metavar="DIR", help="a folder of ONNX cases")
    parser.add_argument("--katago", type=Path, metavar="DIR", help="KataGo's networks, their exports, and positions/")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="rows, such as 'ocr-*' or '*:8'")
    parser.add_argument("--update", action="store_true", help="keep the stored rows that this run does not measure")
    weights_help = "the models to mark as having random weights; default: %(default)s"
    parser.add_argument("--random-weights", nargs="*", default=RANDOM_WEIGHTS, metavar="PATTERN", help=weights_help)
    parser.add_argument("--threads", type=positive, default=2, help="default: 2")
    parser.add_argument("--rounds", type=positive, default=7, help="turns for each contender; default: 7")
    parser.add_argument("--seconds", type=float, default=0.15, help="length of a turn; default: 0.15")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="miai's build folder")
    page_help = "the page to fill; the chart and the result lie beside it, as .svg and .json"
    parser.add_argument("--page", type=Path, default=OWN_PAGE, help=page_help)
    parser.add_argument("--readme", type=Path, help="a file that gets the headline; default: miai's, with miai's page")
    options = parser.parse_args()
    if options.page.resolve() == OWN_PAGE:
        options.readme = options.readme or ROOT / "README.md"
    return options


def main() -> NoReturn:
    options = parse_options()
    result_path = options.page.with_suffix(".json")
    exit_on_signals()
    try:
        text = options.page.read_text()
        if options.cases or options.katago:
            measure(result_path, options)
        result = json.loads(result_path.read_text())
        write_whole(options.page, page.fill_page(text, result, page.PARTS))
        if options.readme:
            write_whole(options.readme, page.fill_page(options.readme.read_text(), result, page.README_PARTS))
        write_whole(options.page.with_suffix(".svg"), chart(result))
    except (OSError, RuntimeError, ValueError) as error:
        print(f"performance.py: {error}", file=sys.stderr)
        sys.exit(2)
    print(*(block for write in page.PARTS.values() for block in write(result)), sep="\n\n")
    sys.exit(0 if miai_passed(result) else 1)


if __name__ == "__main__":
    main()
