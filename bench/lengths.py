#!/usr/bin/env python3
"""Times a model whose length changes on every call, and measures its memory, beside ONNX Runtime."""

import argparse
import json
import multiprocessing
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from common import positive, processor_name
from runtimes import MIAI, ORT, ROOT, Tensors, use_build

TURN = 10  # lengths that one runtime runs before the other
PAUSE = 0.05  # seconds between turns, for the other's threads to stop spinning
TYPES = {"float": np.float32, "float16": np.float16, "int64": np.int64, "bool": np.bool_}


@dataclass(frozen=True)
class Turn:
    """The milliseconds of the first and the second call at each length, and the last call's first output."""

    times: list[tuple[float, float]]
    output: np.ndarray


def open_session(runtime: str, arguments: argparse.Namespace) -> Any:
    if runtime == MIAI:
        use_build(arguments.build)
        import miai

        return miai.Session(arguments.model, backend="cpu", threads=arguments.threads, config=arguments.settings)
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


@cache
def noise(name: str, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    return np.random.default_rng(list(name.encode())).standard_normal(shape, np.float32).astype(dtype)


def make_feed(inputs: list[Any], length: int, arguments: argparse.Namespace) -> Tensors:
    """As in generation, a cache that grows is a new array in each call, and that of an encoder stays."""
    is_decoder = any("past" in each.name for each in inputs)
    feed: Tensors = {}
    for each in inputs:
        shape, longest = (
            tuple(s if isinstance(s, int) else size_of(s, n, is_decoder, arguments.encoder_length) for s in each.shape)
            for n in (length, arguments.longest)
        )
        dtype = TYPES[each.type.removeprefix("tensor(").removesuffix(")")]
        if np.issubdtype(dtype, np.floating):
            feed[each.name] = np.ascontiguousarray(noise(each.name, longest, dtype)[tuple(map(slice, shape))])
        else:
            feed[each.name] = np.ones(shape, dtype)
    return feed


def memory_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


SESSIONS: list[Any] = []  # of this process


def start(runtime: str, arguments: argparse.Namespace) -> None:
    SESSIONS.append(open_session(runtime, arguments))
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak, which loading would otherwise hide


def take_turn(arguments: argparse.Namespace, lengths: range) -> Turn:
    """Calls twice at each length, so that the second call shows what the first would cost without planning."""
    times = []
    for length in lengths:
        feed = make_feed(SESSIONS[0].get_inputs(), length, arguments)
        marks = [time.perf_counter()]
        for _ in range(2):
            outputs = SESSIONS[0].run(None, feed)
            marks.append(time.perf_counter())
        times.append(((marks[1] - marks[0]) * 1e3, (marks[2] - marks[1]) * 1e3))
    time.sleep(PAUSE)
    return Turn(times, outputs[0])


def own_process(runtime: str, arguments: argparse.Namespace) -> ProcessPoolExecutor:
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    pool.submit(start, runtime, arguments).result()
    return pool


def memory_of(pool: ProcessPoolExecutor) -> str:
    peak, resident = pool.map(memory_mib, ["VmHWM", "VmRSS"])
    return f"peak {peak:.0f} MiB, resident {resident:.0f} MiB"


def report(runtime: str, turns: list[Turn], memory: str) -> None:
    pairs = [pair for turn in turns for pair in turn.times]
    new, again = (statistics.median(column) for column in zip(*pairs, strict=True))
    extra = statistics.median(first - second for first, second in pairs)
    print(
        f"{runtime}: {new:.2f} ms at a new length and {again:.2f} ms again; "
        f"a new length costs {extra:.2f} ms ({extra / again:.1%}); {memory}"
    )


def report_ratio(ours: list[Turn], theirs: list[Turn]) -> None:
    ratios, errors = [], []
    for our, their in zip(ours, theirs, strict=True):
        ratios.append(statistics.median(t for t, _ in their.times) / statistics.median(t for t, _ in our.times))
        errors.append(np.abs(our.output - their.output).max() / np.abs(their.output).max())
    print(
        f"{MIAI} over {ORT} at a new length: {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}); "
        f"their first outputs differ by {np.max(errors):.1e} of the largest value"
    )


def fill_in_lengths(arguments: argparse.Namespace) -> None:
    """Whisper's encoder has one length, and its decoder a limit. Optimum writes both beside the model."""
    path = Path(arguments.model).with_name("config.json")
    config = json.loads(path.read_text()) if path.exists() else {}
    arguments.encoder_length = arguments.encoder_length or config.get("max_source_positions", 30)
    arguments.longest = arguments.longest or config.get("max_target_positions", 501) - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an encoder of tokens, or a decoder with a past, as Optimum exports them")
    parser.add_argument("--longest", type=positive, help="the lengths rise up to this: 500, or the model's limit")
    parser.add_argument("--step", type=positive, default=1)
    parser.add_argument("--encoder-length", type=positive, help="for a decoder that attends to one: 30, or the model's")
    parser.add_argument("--alone", action="store_true", help="also measure the memory of the longest length alone")
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a config key of miai")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    arguments = parser.parse_args()
    arguments.settings = dict(each.split("=", 1) for each in arguments.set)
    fill_in_lengths(arguments)
    lengths = range(arguments.longest, 0, -arguments.step)[::-1]
    print(f"{processor_name()}, {arguments.threads} threads, {len(lengths)} lengths up to {arguments.longest}")
    with own_process(MIAI, arguments) as ours, own_process(ORT, arguments) as theirs:
        pools = {MIAI: ours, ORT: theirs}
        turns: dict[str, list[Turn]] = {runtime: [] for runtime in pools}
        for first in range(0, len(lengths), TURN):
            for runtime, pool in pools.items():
                turns[runtime].append(pool.submit(take_turn, arguments, lengths[first : first + TURN]).result())
        for runtime, pool in pools.items():
            report(runtime, turns[runtime], memory_of(pool))
    report_ratio(turns[MIAI], turns[ORT])
    for runtime in pools if arguments.alone else ():
        with own_process(runtime, arguments) as pool:
            pool.submit(take_turn, arguments, lengths[-1:]).result()
            print(f"{runtime}, for the longest alone: {memory_of(pool)}")


if __name__ == "__main__":
    main()
