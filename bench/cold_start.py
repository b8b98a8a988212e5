"""The time from a model's file to its first result, and the peak memory that this adds, each in a fresh process."""

import importlib
import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from contenders import Contender
from results import Record
from runtimes import MIAI, OPENVINO, ORT, Job, Tensors, compile_openvino, open_miai, open_onnxruntime, use_build

# OpenVINO is by far the slowest to start, and no target depends on it.
STARTS = {MIAI: 3, ORT: 3, OPENVINO: 1}
PACKAGES = {MIAI: "miai", ORT: "onnxruntime", OPENVINO: "openvino"}


def resident_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def cost_of(work: Callable[[], object]) -> Record:
    """The seconds that `work` takes, and how far it lifts the resident memory above what was there before."""
    Path("/proc/self/clear_refs").write_text("5")  # forgets the earlier peak
    before, start = resident_bytes("VmRSS"), time.perf_counter()
    kept = work()
    seconds, peak = time.perf_counter() - start, resident_bytes("VmHWM")
    del kept  # only now, since closing a session is no part of starting it
    return {"seconds": float(f"{seconds:.4g}"), "peak_bytes": peak - before}


def first_result(runtime: str, model: Path, job: Job, inputs: Tensors, fixed_shapes: bool) -> object:
    if runtime == MIAI:
        session = open_miai(model, job)
        return session, session.run(inputs)
    if runtime == ORT:
        peer = open_onnxruntime(model, job, {})
        return peer, peer.run(None, inputs)
    request = compile_openvino(model, job, fixed_shapes)[0].create_infer_request()
    return request, request.infer(inputs, share_inputs=True, share_outputs=True)


def start_once(runtime: str, model: Path, job: Job, names: list[str], fixed_shapes: bool) -> Record:
    if runtime == MIAI:
        use_build(job.build)
    importlib.import_module(PACKAGES[runtime])
    inputs = {name: job.read_input(name) for name in names}
    return cost_of(lambda: first_result(runtime, model, job, inputs, fixed_shapes))


def measure_starts(contenders: list[Contender], model: Path, job: Job) -> None:
    """Adds `starts` to each contender's details. The runtimes take turns, one process at a time."""
    spawn = multiprocessing.get_context("spawn")
    for number in range(max(STARTS.values())):
        for each in contenders:
            if number < STARTS[each.runtime]:
                arguments = each.runtime, model, job, each.input_names, each.details.get("fixed_shapes", False)
                with ProcessPoolExecutor(1, spawn) as process:
                    each.details.setdefault("starts", []).append(process.submit(start_once, *arguments).result())
