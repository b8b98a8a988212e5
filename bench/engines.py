#!/usr/bin/env python3
"""Times the graphs that engines build: on miai, on ONNX Runtime, and as KataGo's own file on miai. See README.md."""

import argparse
import json
import sys
from contextlib import ExitStack
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from statistics import median
from typing import NoReturn

from common import positive, processor_name, write_whole
from contenders import exit_on_signals, take_turns
from judges import judge_case
from measure import miai_entry, onnxruntime_entry, start
from results import FULL, Match, Record, seconds, with_range
from runtimes import ROOT, Job

# Each case, and the KataGo network that has the same layers.
ROWS = {
    "katago-b18c384nbt": "b18c384nbt",
    "katago-b10c384h6": "b10c384h6nbttflrs",
    "lc0-15x192": None,
    "lc0-15x192-f16": None,
}


def measure_row(name: str, options: argparse.Namespace, cleanup: ExitStack) -> Record:
    case = options.cases / name
    job = Job(case / "inputs", None, None, options.threads, FULL, options.build, ["tunings=off"], vary_floats=True)
    entries = [onnxruntime_entry(case / "model.onnx", job), miai_entry(case / "model.onnx", job)]
    if options.katago and ROWS.get(name):
        # The engine's graph does not mask its trunk, so the import must not either. That needs exact planes.
        batch, settings = len(job.read_input("InputSpatial")), [*job.settings, "katago.full_board=true"]
        direct = replace(job, input_dir=options.katago / "positions", batch=batch, settings=settings, vary_floats=False)
        entries.append(miai_entry(options.katago / f"{ROWS[name]}.bin.gz", direct))
    skipped: list[str] = []
    order = list(start(entries, skipped, cleanup))
    if skipped:
        raise RuntimeError(skipped[0])
    take_turns(order, options.rounds, options.seconds)
    peer, own = ({**each.record(), **judge_case(each.ask(None), case)} for each in order[:2])
    return {"name": name, "miai": own, "peer": peer, "direct": order[2].record() if order[2:] else None}


def describe(row: Record) -> str:
    text = f"{row['name']}: {1000 * median(seconds(row['miai'])):.4g} ms"
    for key, title in (("peer", "ONNX Runtime"), ("direct", "the direct import")):
        if row[key]:
            ratios = with_range(Match(row, row["miai"], row[key]).ratios)
            text += f"; {ratios} of the speed of {title}, at {1000 * median(seconds(row[key])):.4g} ms"
    return text if passed(row) else f"{text}; FAILED: outputs are outside the case's tolerance"


def passed(row: Record) -> bool:
    return bool(row["miai"]["passed"] and row["peer"]["passed"])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, required=True, metavar="DIR", help="a folder of ONNX cases")
    parser.add_argument("--katago", type=Path, metavar="DIR", help="KataGo's networks, and positions/")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="rows, such as 'lc0-*'")
    parser.add_argument("--case", action="append", metavar="NAME", help="time this case instead; may be repeated")
    parser.add_argument("--threads", type=positive, default=2, help="default: 2")
    parser.add_argument("--rounds", type=positive, default=9, help="turns for each contender; default: 9")
    parser.add_argument("--seconds", type=float, default=0.25, help="length of a turn; default: 0.25")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="miai's build folder")
    parser.add_argument("--output", type=Path, metavar="FILE.json", help="write the times of every round")
    options = parser.parse_args()
    options.names = options.case or [name for name in ROWS if fnmatch(name, options.only)]
    if not options.names:
        parser.error(f"no row matches {options.only}; the rows are {', '.join(ROWS)}")
    return options


def main() -> NoReturn:
    options = parse_options()
    exit_on_signals()
    rows = []
    try:
        for name in options.names:
            with ExitStack() as cleanup:
                rows.append(measure_row(name, options, cleanup))
            print(describe(rows[-1]), flush=True)
        if options.output:
            report = {"processor": processor_name(), "threads": options.threads, "rows": rows}
            write_whole(options.output, json.dumps(report, indent=1) + "\n")
    except (OSError, RuntimeError, ValueError) as error:
        print(f"engines.py: {error}", file=sys.stderr)
        sys.exit(2)
    sys.exit(0 if all(map(passed, rows)) else 1)


if __name__ == "__main__":
    main()
