#!/usr/bin/env python3
"""Times a Python call on tiny models, where the binding costs more than the arithmetic, beside ONNX Runtime."""

import argparse
import ctypes
import functools
import statistics
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from common import positive, processor_name
from runtimes import ORT, ROOT, Tensors, use_build

CALLS_PER_TURN = 500


def relu_model(count: int) -> bytes:
    """That many inputs of four columns, each with a Relu that is an output."""
    make = onnx.helper
    inputs, outputs = (
        [make.make_tensor_value_info(f"{letter}{i}", onnx.TensorProto.FLOAT, ["n", 4]) for i in range(count)]
        for letter in "xy"
    )
    graph = make.make_graph(
        [make.make_node("Relu", [f"x{i}"], [f"y{i}"]) for i in range(count)], "relu", inputs, outputs
    )
    return bytes(make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8).SerializeToString())


def contenders(model: bytes, feed: Tensors) -> dict[str, Callable[[], Any]]:
    import miai
    import miai.onnxruntime

    def open_with(module: Any) -> Any:
        options = module.SessionOptions()
        options.intra_op_num_threads = 1
        return module.InferenceSession(model, options)

    sessions = {
        ORT: open_with(onnxruntime),
        "miai.Session": miai.Session(model, backend="cpu", threads=1),
        "miai.onnxruntime": open_with(miai.onnxruntime),
    }
    return {name: functools.partial(session.run, None, feed) for name, session in sessions.items()}


def measure(count: int, rounds: int) -> dict[str, float]:
    """The median time of a call in microseconds. The contenders take turns."""
    feed = {f"x{i}": np.array([[-1, 0, 1, i]], np.float32) for i in range(count)}
    calls = contenders(relu_model(count), feed)
    for name, call in calls.items():
        if not np.array_equal(call(), np.maximum(list(feed.values()), 0)):
            sys.exit(f"{name} gave a wrong result")
    turns = [{name: timeit.timeit(call, number=CALLS_PER_TURN) for name, call in calls.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) * 1e6 / CALLS_PER_TURN for name in calls}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--rounds", type=positive, default=31)
    arguments = parser.parse_args()
    use_build(arguments.build)
    ctypes.CDLL(str(arguments.build.resolve() / "onnxruntime/.libs/libonnxruntime.so.1"))
    print(f"{processor_name()}, Python {sys.version.split()[0]}, {ORT} {onnxruntime.__version__}")
    for count in (1, 4, 16):
        times = measure(count, arguments.rounds)
        print(f"{count:2} in, {count:2} out:", ", ".join(f"{name} {time:.1f} µs" for name, time in times.items()))


if __name__ == "__main__":
    main()
