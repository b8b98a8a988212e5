#!/usr/bin/env python3
"""Times a model whose length changes on every call, and measures its memory, beside ONNX Runtime."""

import argparse
import multiprocessing
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from common import positive, processor_name
from runtimes import MIAI, ORT, ROOT, Tensors, use_build


@dataclass(frozen=True)
class Figures:
    """Medians of the calls in milliseconds, and memory in MiB."""

    new: float
    again: float
    extra: float
    peak: float
    resident: float


def open_session(runtime: str, arguments: argparse.Namespace) -> Any:
    if runtime == MIAI:
        use_build(arguments.build)
        import miai

        return miai.Session(arguments.model, backend="cpu", threads=arguments.threads)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    return onnxruntime.InferenceSession(arguments.model, options, providers=["CPUExecutionProvider"])


def size_of(label: str, length: int, is_decoder: bool, encoder_length: int) -> int:
    """The labels are those of Optimum's exports. A decoder gets one token, and `length` earlier ones."""
    if "batch" in label:
        return 1
    if not is_decoder:
        return length
    if "past" in label:
        return length + ("+" in label)
    return encoder_length if "encoder" in label else 1


def make_feed(inputs: list[Any], length: int, encoder_length: int) -> Tensors:
    is_decoder = any("past" in each.name for each in inputs)
    feed: Tensors = {}
    for each in inputs:
        shape = [s if isinstance(s, int) else size_of(s, length, is_decoder, encoder_length) for s in each.shape]
        feed[each.name] = np.ones(shape, np.int64) if "int64" in each.type else np.full(shape, 0.01, np.float32)
    return feed


def memory_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(runtime: str, arguments: argparse.Namespace, lengths: range) -> Figures:
    """Calls twice at each length, so that the second call shows what the first would cost without planning."""
    session = open_session(runtime, arguments)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak, which loading would otherwise hide
    pairs = []
    for length in lengths:
        feed = make_feed(session.get_inputs(), length, arguments.encoder_length)
        times = []
        for _ in range(2):
            start = time.perf_counter()
            session.run(None, feed)
            times.append((time.perf_counter() - start) * 1e3)
        pairs.append(times)
    new, again = (statistics.median(column) for column in zip(*pairs, strict=True))
    extra = statistics.median(first - second for first, second in pairs)
    return Figures(new, again, extra, memory_mib("VmHWM"), memory_mib("VmRSS"))


def in_own_process(runtime: str, arguments: argparse.Namespace, lengths: range) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, runtime, arguments, lengths).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an encoder of tokens, or a decoder with a past, as Optimum exports them")
    parser.add_argument("--longest", type=positive, default=500, help="the lengths rise up to this")
    parser.add_argument("--step", type=positive, default=1)
    parser.add_argument("--encoder-length", type=positive, default=30, help="for a decoder that attends to one")
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    arguments = parser.parse_args()
    lengths = range(arguments.longest, 0, -arguments.step)[::-1]
    print(f"{processor_name()}, {arguments.threads} threads, {len(lengths)} lengths up to {arguments.longest}")
    for runtime in (MIAI, ORT):
        changing, alone = (in_own_process(runtime, arguments, chosen) for chosen in (lengths, lengths[-1:]))
        print(
            f"{runtime}: {changing.new:.2f} ms at a new length and {changing.again:.2f} ms again; "
            f"a new length costs {changing.extra:.2f} ms ({changing.extra / changing.again:.1%})\n"
            f"    peak {changing.peak:.0f} MiB, resident {changing.resident:.0f} MiB; "
            f"for the longest alone {alone.peak:.0f} and {alone.resident:.0f} MiB"
        )


if __name__ == "__main__":
    main()
