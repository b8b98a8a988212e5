#!/usr/bin/env python3
"""Times miai beside ONNX Runtime and OpenVINO in one interleaved run, and checks the outputs of what it timed."""

import argparse
import json
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from common import positive, processor_name, write_whole
from contenders import Contender, exit_on_signals, take_turns
from judges import largest_error
from runtimes import MIAI, OPENVINO, ORT, ROOT, Job, load_miai, load_onnxruntime, load_openvino

TOLERANCES = {"full": 1e-3, "half": 5e-2}  # as a share of an output's largest magnitude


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


def spread(values: list[float]) -> dict[str, float]:
    return {"median": float(np.median(values)), "min": min(values), "max": max(values)}


def measure(options: argparse.Namespace, cleanup: ExitStack) -> dict[str, Any]:
    sizes = options.batch, options.length
    job = Job(options.input_dir, *sizes, options.threads, options.precision, options.build, options.set)
    miai = Contender(MIAI, options.model.name, partial(load_miai, options.model, job), cleanup)
    peers, skipped = start_peers(options.onnx, job, cleanup)
    everyone = [miai, *peers]
    take_turns(everyone, options.rounds, options.seconds)

    outputs = {contender: contender.ask(None) for contender in everyone}
    expected = outputs[next(peer for peer in peers if peer.runtime == ORT)]
    results = {
        contender: {
            "runtime": contender.runtime,
            "form": contender.form,
            **contender.details,
            "items_per_second": spread(contender.rates(options.batch)),
            "ratio": spread(list(np.divide(miai.rates(options.batch), contender.rates(options.batch)))),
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


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the model for miai")
    parser.add_argument("onnx", type=Path, nargs="*", help="the network as ONNX files, for the peers; default: model")
    parser.add_argument("--input-dir", type=Path, required=True, help="real inputs: NAME.npy for each input")
    parser.add_argument("--batch", type=positive, default=8, help="default: 8")
    parser.add_argument("--length", type=positive, help="the size of every input's second axis; default: the files'")
    parser.add_argument("--threads", type=positive, default=2, help="default: 2")
    parser.add_argument("--precision", choices=TOLERANCES, default="full", help="half: bf16 for OpenVINO, if native")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a config key for miai")
    parser.add_argument("--rounds", type=positive, default=7, help="turns for each contender; default: 7")
    parser.add_argument("--seconds", type=float, default=1.0, help="length of a turn; default: 1")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="miai's build folder")
    parser.add_argument("--output", type=Path, metavar="FILE.json", help="write the report, with every sample")
    options = parser.parse_args()
    if not options.onnx and options.model.suffix.lower() != ".onnx":
        parser.error("the peers need an ONNX file, and the model is not one")
    options.onnx = options.onnx or [options.model]
    return options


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
