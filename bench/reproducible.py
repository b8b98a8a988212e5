#!/usr/bin/env python3
"""Times reproducible mode beside the ordinary one, on backend `cpu`. See README.md."""

import argparse
import sys
from contextlib import ExitStack
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from statistics import geometric_mean, median
from typing import NoReturn

from common import positive
from contenders import exit_on_signals, take_turns
from judges import judge_case
from measure import miai_entry, start
from results import FULL, Match, seconds, with_range
from runtimes import ROOT, Job

NETWORKS = ["b18c384nbt", "b10c384h6nbttflrs"]
BATCH = 8
# The mode has its turn between the two that it is compared with.
SETTINGS = [[], ["reproducible=true"], ["cpu.pairing=off"]]


def measure(name: str, model: Path, job: Job, options: argparse.Namespace) -> list[float]:
    """Prints a row, and returns the mode's speed over the ordinary one, and over that without pairing."""
    with ExitStack() as cleanup:
        jobs = [replace(job, settings=[*job.settings, "tunings=off", *each]) for each in SETTINGS]
        order = list(start([miai_entry(model, each) for each in jobs], [], cleanup))
        take_turns(order, options.rounds, options.seconds)
        is_wrong = (model.parent / "tolerance").exists() and not judge_case(order[1].ask(None), model.parent)["passed"]
        ordinary, own, unpaired = (each.record() for each in order)
    matches = [Match({}, own, each) for each in (ordinary, unpaired)]
    cells = [name, f"{1000 * median(seconds(own)):.3g}", *(with_range(each.ratios) for each in matches)]
    print(f"| {' | '.join(cells)} |{' outputs are outside the tolerance' if is_wrong else ''}", flush=True)
    return [each.ratio for each in matches]


def measure_all(options: argparse.Namespace) -> None:
    print("| model | ms a call | over ordinary | over ordinary without pairing |\n| --- | --- | --- | --- |")
    job = Job(Path(), None, None, options.threads, FULL, options.build, [])
    for name in NETWORKS if options.katago else []:
        network = replace(job, input_dir=options.katago / "positions", batch=BATCH, settings=["katago.full_board=true"])
        measure(f"{name} at batch {BATCH}", options.katago / f"{name}.bin.gz", network, options)
    cases = sorted(path.parent for path in options.cases.glob("*/tolerance")) if options.cases else []
    ratios = [
        measure(case.name, case / "model.onnx", replace(job, input_dir=case / "inputs", vary_floats=True), options)
        for case in cases
        if fnmatch(case.name, options.only)
    ]
    if ratios:
        means = " | ".join(f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
        print(f"| the {len(ratios)} cases, by geometric mean | | {means} |")


def main() -> NoReturn:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, metavar="DIR", help="a folder of ONNX cases")
    parser.add_argument("--katago", type=Path, metavar="DIR", help="KataGo's networks, and positions/")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="cases, such as 'ocr-*'")
    parser.add_argument("--threads", type=positive, default=2, help="default: 2")
    parser.add_argument("--rounds", type=positive, default=7, help="turns for each contender; default: 7")
    parser.add_argument("--seconds", type=float, default=0.1, help="length of a turn; default: 0.1")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="miai's build folder")
    options = parser.parse_args()
    if not options.cases and not options.katago:
        parser.error("give --cases, --katago or both")
    exit_on_signals()
    try:
        measure_all(options)
    except (OSError, RuntimeError, ValueError) as error:
        print(f"reproducible.py: {error}", file=sys.stderr)
        sys.exit(2)
    sys.exit(0)


if __name__ == "__main__":
    main()
