"""miai and its peers behind one interface: load a model, run one fixed batch, read the outputs."""

import ctypes
import json
import math
import os
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]

PEAK_PROBE_STEPS = 5_000_000  # some tens of milliseconds, so that waking the threads does not count
MIAI_MAX_RANK, MIAI_MESSAGE_SIZE = 8, 4096
# By miai_dtype. NumPy has no bf16.
MIAI_DTYPES = ["float32", "float16", "bfloat16", "int8", "int16", "int32", "int64"]
MIAI_DTYPES += ["uint8", "uint16", "uint32", "uint64", "bool"]


@dataclass(frozen=True)
class Job:
    input_dir: Path
    batch: int
    length: int | None
    threads: int
    precision: str
    build: Path
    settings: list[str]

    def read_input(self, name: str) -> NDArray[Any]:
        """The file's first rows, and columns if a length is given, repeated if it has too few. Floats become f32."""
        array = np.load(self.input_dir / f"{name}.npy")
        for axis, size in enumerate((self.batch, self.length)[: array.ndim]):
            if size is not None:
                array = array.take(np.arange(size), axis, mode="wrap")
        return np.asarray(array, np.float32 if array.dtype.kind == "f" else array.dtype.name, order="C")


@dataclass(frozen=True)
class Loaded:
    run: Callable[[], object]
    outputs: Callable[[], Tensors]  # runs once more
    details: dict[str, Any]


def load_onnxruntime(model: Path, job: Job) -> Loaded:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = job.threads, 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs = {port.name: job.read_input(port.name) for port in session.get_inputs()}
    # Known sizes let it fold shape arithmetic, but their names are known only once the model has been loaded.
    for port in session.get_inputs():
        for symbol, size in zip(port.shape, inputs[port.name].shape, strict=True):
            if isinstance(symbol, str):
                options.add_free_dimension_override_by_name(symbol, size)
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_outputs()]
    return Loaded(
        lambda: session.run(names, inputs),
        lambda: dict(zip(names, session.run(names, inputs), strict=True)),
        {"version": onnxruntime.__version__, "arithmetic": "f32"},
    )


def load_openvino(model: Path, job: Job, fixed_shapes: bool) -> Loaded:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    inputs = {port.any_name: job.read_input(port.any_name) for port in network.inputs}
    if fixed_shapes:
        network.reshape({name: list(array.shape) for name, array in inputs.items()})
    properties = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        "ENABLE_HYPER_THREADING": True,  # else it may start fewer threads than were asked for
        "INFERENCE_PRECISION_HINT": "bf16" if job.precision == "half" else "f32",
    }
    compiled = core.compile_model(network, "CPU", properties)
    request = compiled.create_infer_request()
    return Loaded(
        lambda: request.infer(inputs, share_inputs=True, share_outputs=True),
        lambda: {name: array for port, array in request.infer(inputs).items() for name in port.names},
        {
            "version": openvino.__version__,
            "arithmetic": compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name(),
            "threads": compiled.get_property("INFERENCE_NUM_THREADS"),
        },
    )


class MiaiError(ctypes.Structure):
    _fields_ = (("status", ctypes.c_int), ("message", ctypes.c_char * MIAI_MESSAGE_SIZE))


class MiaiTensor(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("shape", ctypes.c_int64 * MIAI_MAX_RANK),
        ("data", ctypes.c_void_p),
    )


class Miai:
    """libmiai from a build folder. Nothing is freed: each contender's process ends with the benchmark."""

    def __init__(self, build: Path) -> None:
        os.environ["MIAI_PLUGIN_PATH"] = str(build.resolve() / "plugins/.libs")
        self.library = ctypes.CDLL(str(build.resolve() / "core/.libs/libmiai.so"))
        self.error = MiaiError()

    def call(self, function: str, result: Any, *arguments: Any) -> Any:
        entry = getattr(self.library, f"miai_{function}")
        entry.restype = result
        return entry(*arguments)

    def checked(self, function: str, result: Any, *arguments: Any) -> Any:
        value = self.call(function, result, *arguments, ctypes.byref(self.error))
        if self.error.status:
            raise RuntimeError(self.error.message.decode(errors="replace"))
        return value

    def new(self, function: str, *arguments: Any) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.checked(function, ctypes.c_void_p, *arguments))

    def configured(self, settings: list[str]) -> ctypes.c_void_p:
        config = self.new("config_new")
        for setting in settings:
            key, _, value = setting.partition("=")
            self.checked("config_set", ctypes.c_int, config, os.fsencode(key), os.fsencode(value))
        return config

    def names(self, model: ctypes.c_void_p, side: str) -> list[bytes]:
        count = self.call(f"model_{side}_count", ctypes.c_size_t, model)
        name_first = ctypes.POINTER(ctypes.c_char_p)  # miai_tensor_info starts with the name
        return [self.call(f"model_{side}", name_first, model, ctypes.c_size_t(index))[0] for index in range(count)]

    def output(self, context: ctypes.c_void_p, name: bytes) -> NDArray[Any]:
        tensor = self.call("output", ctypes.POINTER(MiaiTensor), context, name).contents
        dtype, shape = np.dtype(MIAI_DTYPES[tensor.dtype]), tensor.shape[: tensor.rank]
        return np.frombuffer(ctypes.string_at(tensor.data, math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def load_miai(path: Path, job: Job) -> Loaded:
    miai = Miai(job.build)
    config = miai.configured(["backend=cpu", f"threads={job.threads}", f"precision={job.precision}", *job.settings])
    model = miai.new("model_load", os.fsencode(path), config)
    session = miai.new("session_new", model, config)
    context = miai.new("context_new", session)

    arrays = {name: job.read_input(name.decode()) for name in miai.names(model, "input")}
    inputs = (MiaiTensor * len(arrays))()
    for tensor, (name, array) in zip(inputs, arrays.items(), strict=True):
        tensor.name, tensor.rank, tensor.shape = name, array.ndim, array.shape
        tensor.dtype, tensor.data = MIAI_DTYPES.index(array.dtype.name), array.ctypes.data

    def run() -> None:
        miai.checked("run", ctypes.c_int, context, inputs, ctypes.c_size_t(len(arrays)))

    def outputs() -> Tensors:
        run()
        return {name.decode(): miai.output(context, name) for name in miai.names(model, "output")}

    report = json.loads(miai.checked("report_session", ctypes.c_char_p, session))
    plan = json.loads(miai.checked("report_plan", ctypes.c_char_p, context, inputs, ctypes.c_size_t(len(arrays))))
    details = {
        "version": miai.call("version", ctypes.c_char_p).decode(),
        "arithmetic": report["backends"][0]["arithmetic"],
        "session": report,
        "flops": plan["flops"],
        "tuned_node_count": sum(share["tuned_node_count"] for share in plan["placement"]),
    }
    return Loaded(run, outputs, details)


def load_peak_probe(threads: int) -> Loaded:
    """Compiles peak.c. A run is the same number of multiply-adds on each thread."""
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("peak.c"), f"{folder}/peak.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", built], check=True)
        multiply_add = ctypes.CDLL(built).multiply_add
    multiply_add.restype = ctypes.c_double
    pool = ThreadPoolExecutor(threads)

    def run() -> float:
        return float(sum(pool.map(multiply_add, [PEAK_PROBE_STEPS] * threads)))

    return Loaded(run, dict, {"arithmetic": "f32", "flops": run()})
