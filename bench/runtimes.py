"""miai and its peers behind one interface: load a model, run it on inputs of fixed shapes, read the outputs."""

import ctypes
import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from common import has_bf16
from numpy.typing import NDArray

if TYPE_CHECKING:
    import miai

Tensors = dict[str, NDArray[Any]]

ROOT = Path(__file__).resolve().parents[1]
MIAI, ORT, OPENVINO = "miai", "ONNX Runtime", "OpenVINO"
PEAK_PROBE_STEPS = 5_000_000  # some tens of milliseconds, so that waking the threads does not count
SCALE_FACTORS = 2**15  # this many steps of float32's epsilon span 0.4%
HALF_SCALE_FACTORS = 16  # and this many of float16's span 1.6%

# The peers read these as they are imported.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")


class RefusedError(RuntimeError):
    """miai does not accept the model, which is a result and not a failure of the measurement."""


def file_name(tensor: str) -> str:
    """The name of a tensor's file, in a folder of inputs or expected outputs."""
    return re.sub(r"[^A-Za-z0-9._-]", "_", tensor) + ".npy"


def scaled(floats: NDArray[Any], step: int) -> NDArray[Any]:
    """The array times a factor just below 1. Consecutive steps give other values, also in float16."""
    unit, count = (2**-10, HALF_SCALE_FACTORS) if floats.dtype == np.float16 else (2**-23, SCALE_FACTORS)
    return np.asarray(floats * floats.dtype.type(1 - (step % count + 1) * unit))


@dataclass(frozen=True)
class Job:
    input_dir: Path
    batch: int | None  # None keeps the files' own sizes
    length: int | None
    threads: int
    precision: str
    build: Path
    settings: list[str]
    vary_floats: bool = False

    def has_input(self, name: str) -> bool:
        return (self.input_dir / file_name(name)).exists()

    def read_input(self, name: str) -> NDArray[Any]:
        """The file as it is. With a batch size: its first rows and columns, repeated if too few, and floats as f32."""
        array: NDArray[Any] = np.load(self.input_dir / file_name(name))
        if self.batch is None:
            return array
        for axis, size in enumerate((self.batch, self.length)[: array.ndim]):
            if size is not None:
                array = array.take(np.arange(size), axis, mode="wrap")
        return np.asarray(array, np.float32 if array.dtype.kind == "f" else array.dtype.name, order="C")

    def read_inputs(self, session: Any) -> Tensors:
        """What a session of miai or ONNX Runtime requires, and each input with a default that has a file."""
        optional = [port for port in session.get_overridable_initializers() if self.has_input(port.name)]
        return {port.name: self.read_input(port.name) for port in [*session.get_inputs(), *optional]}

    def feeds(self, inputs: Tensors) -> Iterator[Tensors]:
        """The inputs of each timed call. Scaling the floats keeps a runtime from reusing an earlier call's results."""
        floats = [name for name, array in inputs.items() if self.vary_floats and array.dtype.kind == "f"]
        for step in itertools.count():
            yield inputs | {name: scaled(inputs[name], step) for name in floats}


@dataclass(frozen=True)
class Loaded:
    run: Callable[[Tensors], object]
    feeds: Iterator[Tensors]
    outputs: Callable[[], Tensors]  # runs once more, on the unscaled inputs
    details: dict[str, Any]
    input_names: Sequence[str] = ()


def open_onnxruntime(model: Path, job: Job, fixed_sizes: dict[str, int]) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # errors only
    options.intra_op_num_threads, options.inter_op_num_threads = job.threads, 1
    for symbol, size in fixed_sizes.items():
        options.add_free_dimension_override_by_name(symbol, size)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def load_onnxruntime(model: Path, job: Job) -> Loaded:
    import onnxruntime

    session = open_onnxruntime(model, job, {})
    inputs = job.read_inputs(session)
    # Fixed sizes let ONNX Runtime fold shape arithmetic. Their names come from the first load, so it loads twice.
    # An input without a rank has no names.
    sizes = {pair for port in session.get_inputs() for pair in zip(port.shape, inputs[port.name].shape, strict=False)}
    symbols = [symbol for symbol, _ in sizes]
    # Some exporters name every open size "?".
    fixed = {symbol: size for symbol, size in sizes if isinstance(symbol, str) and symbols.count(symbol) == 1}
    session = open_onnxruntime(model, job, fixed) if fixed else session
    names = [port.name for port in session.get_outputs()]
    return Loaded(
        lambda feed: session.run(names, feed),
        job.feeds(inputs),
        lambda: dict(zip(names, session.run(names, inputs), strict=True)),
        {"version": onnxruntime.__version__, "arithmetic": "f32"},
        list(inputs),
    )


def compile_openvino(model: Path, job: Job, fixed_shapes: bool) -> tuple[Any, list[str]]:
    """The compiled model, and the names of its inputs."""
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    # A port also carries the names of the tensors that were merged into it. The input's own name has a file.
    names = [max(port.names, key=job.has_input) for port in network.inputs]
    if fixed_shapes:
        network.reshape({name: list(job.read_input(name).shape) for name in names})
    properties = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        "ENABLE_HYPER_THREADING": True,  # or OpenVINO may start fewer threads than were asked for
        "INFERENCE_PRECISION_HINT": "bf16" if job.precision == "half" and has_bf16() else "f32",
    }
    return core.compile_model(network, "CPU", properties), names


def load_openvino(model: Path, job: Job, fixed_shapes: bool) -> Loaded:
    import openvino

    compiled, names = compile_openvino(model, job, fixed_shapes)
    inputs = {name: job.read_input(name) for name in names}
    request = compiled.create_infer_request()
    return Loaded(
        lambda feed: request.infer(feed, share_inputs=True, share_outputs=True),
        job.feeds(inputs),
        lambda: {name: array for port, array in request.infer(inputs).items() for name in port.names},
        {
            "version": openvino.__version__,
            "arithmetic": compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name(),
            "threads": compiled.get_property("INFERENCE_NUM_THREADS"),
            "fixed_shapes": fixed_shapes,
        },
        names,
    )


def use_build(build: Path) -> None:
    """Makes `import miai` give this tree's package, on the library and the backends of a build folder."""
    os.environ["MIAI_PLUGIN_PATH"] = str(build.resolve() / "plugins/.libs")
    ctypes.CDLL(str(build.resolve() / "core/.libs/libmiai.so"))  # the package then finds it by name
    sys.path.insert(0, str(ROOT / "python"))


def open_miai(path: Path, job: Job) -> "miai.Session":
    use_build(job.build)
    import miai

    settings = ["backend=cpu", f"threads={job.threads}", f"precision={job.precision}", *job.settings]
    return miai.Session(path, config={key: value for key, _, value in (each.partition("=") for each in settings)})


def load_miai(path: Path, job: Job) -> Loaded:
    use_build(job.build)
    import miai

    try:
        session = open_miai(path, job)
        inputs = job.read_inputs(session)
        info = session.info(inputs)
    except (miai.ModelError, miai.UnsupportedError, miai.LimitError) as error:
        raise RefusedError(" ".join(str(error).replace(str(path), path.name).split())) from error
    details = {
        "version": miai.__version__,
        "arithmetic": info["session"]["backends"][0]["arithmetic"],
        "isa": info["session"]["backends"][0]["variant"],
        "flops": info["plan"]["flops"],
        "tuned_node_count": sum(share["tuned_node_count"] for share in info["plan"]["placement"]),
    }
    return Loaded(session.run, job.feeds(inputs), lambda: session.run(inputs), details, list(inputs))


def load_peak_probe(threads: int) -> Loaded:
    """Compiles peak.c. A run is the same number of multiply-adds on each thread."""
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("peak.c"), f"{folder}/peak.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", built], check=True)
        multiply_add = ctypes.CDLL(built).multiply_add
    multiply_add.restype = ctypes.c_double
    pool = ThreadPoolExecutor(threads)

    def run(_: Tensors) -> float:
        return float(sum(pool.map(multiply_add, [PEAK_PROBE_STEPS] * threads)))

    return Loaded(run, itertools.repeat({}), dict, {"arithmetic": "f32", "flops": run({})})
