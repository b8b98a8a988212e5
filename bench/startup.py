#!/usr/bin/env python3
"""Time from process start to the first answer, and peak memory: miai beside KataGo, on Linux. See README.md."""

import argparse
import multiprocessing
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from results import with_range
from runtimes import ROOT, Job, open_miai

INPUTS = ("spatial", "global")
LARGEST_BATCH = 32
KATAGO_CONFIG = """\
rules = tromp-taylor
numSearchThreads = {threads}
numEigenThreadsPerModel = {threads}
logAllGTPCommunication = false
logSearchInfo = false
logToStderr = false
"""


def status_bytes(process: int | str, field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    assert found
    return int(found[1]) * 1024


def run_miai(model: Path, job: Job, folder: Path) -> tuple[float, int]:
    """The seconds and the peak bytes of a whole `miai run`."""
    for name in INPUTS:
        np.save(folder / f"{name}.npy", job.read_input(name))
    command = [str(job.build / "cli/.libs/miai"), "run", str(model), "--input-dir", str(folder)]
    command += [word for setting in job.settings for word in ("--set", setting)]
    places = {"LD_LIBRARY_PATH": str(job.build / "core/.libs"), "MIAI_PLUGIN_PATH": str(job.build / "plugins/.libs")}
    start = time.perf_counter()
    with subprocess.Popen(command, env={**os.environ, **places}, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("miai failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def run_katago(katago: Path, model: Path, threads: int, folder: Path) -> tuple[float, float, int]:
    """The seconds until it answers any command, those until it has evaluated the empty board, and its peak bytes."""
    config = folder / "gtp.cfg"
    config.write_text(KATAGO_CONFIG.format(threads=threads))
    command = [str(katago), "gtp", "-model", str(model), "-config", str(config)]
    pipe, times, start = subprocess.PIPE, [], time.perf_counter()
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True) as process:
        assert process.stdin and process.stdout
        for request in ("name", "kata-raw-nn 0"):
            print(request, file=process.stdin, flush=True)
            if not any(line.startswith("=") for line in iter(process.stdout.readline, "")):
                raise SystemExit(f"KataGo did not answer `{request}`")
            times.append(time.perf_counter() - start)
        peak = status_bytes(process.pid, "VmHWM")
        process.communicate("quit\n")
    return times[0], times[1], peak


def peak_over_batches(model: Path, job: Job) -> int:
    """In a fresh process: how far memory rises above the interpreter's while one context runs every batch size."""
    inputs = {name: job.read_input(name) for name in INPUTS}
    before = status_bytes("self", "VmRSS")
    session = open_miai(model, job)
    for batch in range(1, LARGEST_BATCH + 1):
        session.run({name: array[:batch] for name, array in inputs.items()}, copy=False)
    return status_bytes("self", "VmHWM") - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--input-dir", type=Path, required=True, help="holds spatial.npy and global.npy")
    parser.add_argument("--katago", type=Path, default=Path("katago"), help="the program")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="0 leaves out the times, and KataGo")
    parser.add_argument("--no-batches", action="store_true", help="leave out the memory at larger batches")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", dest="settings")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    args = parser.parse_args()

    def job(batch: int) -> Job:
        settings = ["backend=cpu", f"threads={args.threads}", *args.settings]
        return Job(args.input_dir, batch, None, args.threads, "full", args.build.resolve(), settings)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rounds = [
            (*run_miai(args.model, job(1), folder), *run_katago(args.katago, args.model, args.threads, folder))
            for _ in range(args.rounds)
        ]
        if rounds:
            ours, our_peaks, ready, answered, their_peaks = map(list, zip(*rounds, strict=True))
            print(f"miai, first answer:    {with_range(ours)} s, {max(our_peaks) / 1e6:.0f} MB")
            print(f"KataGo, ready:         {with_range(ready)} s")
            print(f"KataGo, first answer:  {with_range(answered)} s, {max(their_peaks) / 1e6:.0f} MB")
            print(f"miai / KataGo ready:   {with_range([a / b for a, b in zip(ours, ready, strict=True)])}")
            print(f"miai / KataGo answer:  {with_range([a / b for a, b in zip(ours, answered, strict=True)])}")
        if not args.no_batches:
            print(f"miai, batch 8:         {run_miai(args.model, job(8), folder)[1] / 1e6:.0f} MB")
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                peak = pool.apply(peak_over_batches, (args.model, job(LARGEST_BATCH)))
            print(f"miai, batches 1 to {LARGEST_BATCH}: {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
