"""A user of ONNX Runtime's Python module. It prints what each case gives as JSON, for test_python.py to compare.

It runs in a folder of models, on Python 3.8 or later, with only NumPy.
"""

import collections
import gc
import importlib.metadata
import importlib.util
import json
import pickle
import queue
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
from onnxruntime.capi import _pybind_state, onnxruntime_inference_collection, onnxruntime_pybind11_state

TYPES = ["float32", "float16", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool"]
TYPES += ["float64"]
BFLOAT16 = 16
X = np.arange(6, dtype=np.float32).reshape(3, 2) - 2
Value = ort.OrtValue
CASES = {}


def case(function):
    CASES[function.__name__] = function


def each(name, function, arguments):
    for label, argument in arguments.items():
        CASES[f"{name}-{label}"] = lambda argument=argument: function(argument)


def plain(result):
    if isinstance(result, np.ndarray):
        layout = [type(result).__name__, result.flags.writeable, result.flags.c_contiguous]
        return [str(result.dtype), result.shape, result.tolist(), *layout]
    if isinstance(result, Value):
        facts = [result.data_type(), result.element_type(), result.shape(), result.tensor_size_in_bytes()]
        return [*facts, result.device_name(), result.is_tensor(), result.has_value(), plain(result.numpy())]
    if isinstance(result, (list, tuple)):
        return [plain(part) for part in result]
    return result


def attempt(function, *arguments):
    try:
        return plain(function(*arguments))
    except Exception as error:
        code = str(error).split(" : ")[1:3] if str(error).startswith("[ONNXRuntimeError]") else None
        return {"raises": str(type(error)), "code": code}


def load(name="pair", *arguments, **keywords):
    """`pair` gives sum = x + bias and negated = -x. The others transpose x."""
    return ort.InferenceSession(f"{name}.onnx", *arguments, **keywords)


def options_with(**attributes):
    options = ort.SessionOptions()
    for name, value in attributes.items():
        setattr(options, name, value)
    return options


def read_only(array):
    array.flags.writeable = False
    return array


each("type", lambda name: load(name).run(None, {"x": np.abs(X).astype(name)}), {name: name for name in TYPES})
each(
    "input",
    lambda value: load("float32").run(None, {"x": value}),
    {
        "fortran": np.asfortranarray(X),
        "strided": X[::-2],
        "broadcast": np.broadcast_to(X[:1], (4, 2)),
        "read_only": read_only(X.copy()),
        "unaligned": np.frombuffer(b"-" + X.tobytes(), np.float32, offset=1).reshape(3, 2),
        "unpickled": pickle.loads(pickle.dumps(X)),
        "subclass": np.ma.array(X),
        "empty": X[:0],
        "list": [[1, 2.5]],
        "list_of_arrays": [np.ones(2), np.zeros(2)],
        "ragged_list": [[1], [1, 2]],
        "list_of_words": [["a", "b"]],
        "value": Value.ortvalue_from_numpy(X),
        "tuple": ((1, 2),),
        "float": 1.5,
        "numpy_scalar": np.float32(1),
        "text": "x",
        "none": None,
        "memoryview": memoryview(X),
        "float64": X.astype(np.float64),
        "int32": X.astype(np.int32),
        "complex": X.astype(np.complex64),
        "strings": X.astype(str),
        "wrong_rank": X.ravel(),
        "wrong_size": X.T.copy(),
    },
)
each(
    "integers",
    lambda value: load("int64").run(None, {"x": value}),
    {"longlong": np.ones((1, 2), np.longlong), "fractions": [[1.5, 2**53 + 1]], "too_large": [[2**70, 0]]},
)
each(
    "call",
    lambda arguments: load().run(*arguments),
    {
        "all": (None, {"x": X}),
        "empty_list": ([], {"x": X}),
        "reordered": (("negated", "sum"), {"x": X}),
        "repeated": (["sum", "sum"], {"x": X}),
        "keys": ({"negated": 0}.keys(), {"x": X}),
        "mapping": (None, collections.UserDict(x=X)),
        "overridden": (None, {"bias": np.float32([7, 8]), "x": X}),
        "none_for_an_unknown_input": (None, {"x": X, "z": None}),
        "missing_input": (None, {}),
        "unknown_input": (None, {"x": X, "z": X}),
        "unknown_output": (["z"], {"x": X}),
        "output_with_nul": (["sum\0"], {"x": X}),
        "one_name": ("sum", {"x": X}),
        "number_as_output": ([0], {"x": X}),
        "number_as_input": (None, {"x": X, 0: X}),
        "list_as_feed": (None, [X]),
        "wrong_options": (None, {"x": X}, 1),
    },
)
each(
    "model",
    lambda model: ort.InferenceSession(model).run(None, {"x": X}),
    {
        "path": Path("pair.onnx"),
        "bytes": Path("pair.onnx").read_bytes(),
        "external_data": "external.onnx",
        "absent": "absent.onnx",
        "garbage": b"garbage",
        "bytearray": bytearray(b"x"),
    },
)
each(
    "providers",
    lambda arguments: load("pair", None, *arguments).get_providers(),
    {
        "cpu": [["CPUExecutionProvider"]],
        "cuda": [["CUDAExecutionProvider", "CPUExecutionProvider"], [{"device_id": 0}, {}]],
        "pairs": [[("CUDAExecutionProvider", {"device_id": 0}), ("CPUExecutionProvider", {"a": "b"})]],
        "empty": [[]],
    },
)
each(
    "bad_providers",
    lambda arguments: load("pair", None, *arguments, enable_fallback=0),
    {"number": [[1]], "too_few_options": [["CPUExecutionProvider"], []], "list": [["CPUExecutionProvider"], [[]]]},
)
each(
    "bad_option",
    lambda attributes: options_with(**attributes),
    {
        "unknown": {"threads": 1},
        "none": {"intra_op_num_threads": None},
        "float": {"intra_op_num_threads": 1.0},
        "huge": {"intra_op_num_threads": 2**32 + 1},
        "number_for_enum": {"graph_optimization_level": 99},
        "number_for_text": {"logid": 1},
    },
)


@case
def scalar():
    return load("scalar").run(None, {"x": np.array(3, np.float32)})


@case
def node_args():
    described = []
    for session in map(load, ["pair", "scalar", "bfloat16", *TYPES]):
        session.get_inputs()[0].shape.clear()
        for group in (session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()):
            described.append([(arg.name, arg.type, arg.shape, str(arg), type(arg) is ort.NodeArg) for arg in group])
    return described


@case
def metadata():
    names = [
        "producer_name",
        "graph_name",
        "domain",
        "description",
        "graph_description",
        "version",
        "custom_metadata_map",
    ]
    return [[getattr(load(model).get_modelmeta(), name) for name in names] for model in ("pair", "scalar")]


@case
def default_options():
    names = [
        "enable_cpu_mem_arena",
        "enable_mem_pattern",
        "enable_mem_reuse",
        "enable_profiling",
        "execution_mode",
        "execution_order",
        "graph_optimization_level",
        "inter_op_num_threads",
        "intra_op_num_threads",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "optimized_model_filepath",
        "profile_file_prefix",
        "use_deterministic_compute",
        "use_per_session_threads",
    ]
    run_names = ["log_severity_level", "log_verbosity_level", "logid", "only_execute_path_to_fetches", "terminate"]
    values = [getattr(ort.SessionOptions(), name) for name in names]
    return list(map(repr, values + [getattr(ort.RunOptions(), name) for name in run_names]))


@case
def enums():
    kinds = (ort.GraphOptimizationLevel, ort.ExecutionMode, ort.ExecutionOrder)
    return [{name: member.value for name, member in kind.__members__.items()} for kind in kinds]


@case
def usual_options():
    options = options_with(
        intra_op_num_threads=np.int64(2),
        inter_op_num_threads=1,
        enable_cpu_mem_arena=0,
        log_severity_level=4,
        logid="client",
        execution_mode=ort.ExecutionMode.ORT_PARALLEL,
        graph_optimization_level=ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    )
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = load("pair", sess_options=options)
    session.disable_fallback()
    session.set_providers(["CPUExecutionProvider"])
    kept = session.get_session_options()
    entries = [attempt(kept.get_session_config_entry, key) for key in ("session.intra_op.allow_spinning", "absent")]
    facts = [kept.intra_op_num_threads, kept.enable_cpu_mem_arena, session.get_provider_options()]
    return [*entries, *facts, session.end_profiling(), session.run(None, {"x": X}), attempt(load, "pair", 1)]


@case
def fixed_dimension():
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("rows", 3)
    return load("pair", options).run(None, {"x": X})


@case
def external_data_in_memory():
    options, content = ort.SessionOptions(), Path("external.data").read_bytes()
    options.add_external_initializers_from_files_in_memory(["external.data"], [content], [len(content)])
    return ort.InferenceSession(Path("external.onnx").read_bytes(), options).run(None, {"x": X})


@case
def terminate():
    session, options = load(), ort.RunOptions()
    options.add_run_config_entry("a", "b")
    results = [options.get_run_config_entry("a")]
    for value in (True, False):
        options.terminate = value
        results += [options.terminate, attempt(session.run, None, {"x": X}, options)]
    return results


@case
def lifetimes():
    session, given = load(), X.copy()
    results, watch = [session.run(None, {"x": given + i})[1][1:] for i in range(3)], weakref.ref(given)
    results += session.run(None, {"x": given})
    del session, given
    gc.collect()
    results[0][:] = 9
    load().run(None, {"x": X * 5})
    return [watch() is None, results, attempt(pickle.dumps, load())]


@case
def threads():
    session = load()
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda i: session.run(None, {"x": np.full((i % 3, 2), i, np.float32)}), range(200)))


@case
def run_async():
    session, answers = load("pair", options_with(intra_op_num_threads=2)), queue.Queue()
    results = [attempt(session.run_async, None, {}, print, None)]
    for names, x in ((None, X), (["negated"], X), (None, X.ravel())):
        session.run_async(names, {"x": x}, lambda *answer: answers.put(answer), "mine")
        outputs, user_data, error = answers.get(timeout=60)
        results.append([outputs, user_data, bool(error), type(error).__name__])
    return results


@case
def values():
    given = X.copy()
    value, blank = Value.ortvalue_from_numpy(given), Value.ortvalue_from_shape_and_type([2], np.int32)
    value.update_inplace(X * 2)
    blank.update_inplace(np.int32([4, 5]))
    shares = [value.data_ptr() == given.ctypes.data, value.numpy().ctypes.data == given.ctypes.data]
    refusals = [attempt(value.update_inplace, X[:1]), attempt(Value.ortvalue_from_numpy, [1.0])]
    return [value, blank, given, shares, refusals, load().run_with_ort_values(["negated"], {"x": value})]


@case
def bfloat16():
    session, bits, result = load("bfloat16"), np.uint16([[0x3F80, 0x4000], [0x4040, 0xC080]]), np.zeros((2, 2), "u2")
    value, binding = Value.ortvalue_from_numpy_with_onnx_type(bits, BFLOAT16), session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("y", "cpu", 0, BFLOAT16, result.shape, result.ctypes.data)
    session.run_with_iobinding(binding)
    (output,) = session.run_with_ort_values(None, {"x": value})
    refusals = [attempt(output.numpy), attempt(session.run, None, {"x": value})]
    return [
        result,
        output.data_type(),
        refusals,
        attempt(session.run_with_ort_values, None, {"x": Value.ortvalue_from_numpy(bits)}),
    ]


@case
def binding():
    session, given, written = load(), X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, given.shape, given.ctypes.data)
    binding.bind_output("negated")
    binding.bind_output("sum", "cpu", 0, np.float32, written.shape, written.ctypes.data)
    results = []
    for _ in range(2):
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        results.append(plain([written, binding.copy_outputs_to_cpu(), binding.get_outputs()]))
        given += 1
    binding.clear_binding_inputs()
    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", X[:1])
    binding.bind_ortvalue_output("sum", Value.ortvalue_from_numpy(written[2:]))
    session.run_with_iobinding(binding)
    return [results, written]


def run_bound(bind):
    session = load()
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("sum")
    bind(binding)
    session.run_with_iobinding(binding)


each(
    "bad_binding",
    run_bound,
    {
        "no_input": lambda b: b.clear_binding_inputs(),
        "no_output": lambda b: b.clear_binding_outputs(),
        "unknown_input": lambda b: b.bind_cpu_input("z", X),
        "unknown_output": lambda b: b.bind_output("z"),
        "list": lambda b: b.bind_cpu_input("x", [[1, 2]]),
        "input_type": lambda b: b.bind_cpu_input("x", X.astype(int)),
        "output_type": lambda b: b.bind_ortvalue_output("sum", Value.ortvalue_from_numpy(X.astype(np.int32))),
        "output_shape": lambda b: b.bind_ortvalue_output("sum", Value.ortvalue_from_numpy(X[:1].copy())),
        "buffer_without_shape": lambda b: b.bind_output("sum", buffer_ptr=X.ctypes.data),
    },
)


@case
def module():
    for function in (ort.preload_dlls, ort.disable_telemetry_events):
        function()
    errors = [
        "Fail",
        "InvalidArgument",
        "NoSuchFile",
        "NoModel",
        "InvalidProtobuf",
        "InvalidGraph",
        "NotImplemented",
        "EPFail",
    ]
    return [
        ort.get_device(),
        ort.get_available_providers()[-1],
        {"CUDAExecutionProvider", *ort.get_available_providers()} <= set(ort.get_all_providers()),
        attempt(ort.set_default_logger_severity, 7),
        importlib.metadata.version("onnxruntime") == ort.__version__ == ort.get_version_string(),
        importlib.util.find_spec("onnxruntime").origin == ort.__file__,
        [getattr(_pybind_state, name) is getattr(onnxruntime_pybind11_state, name) for name in errors],
        _pybind_state.SessionOptions is ort.SessionOptions,
        isinstance(load(), onnxruntime_inference_collection.Session),
        load()._model_path,
    ]


@case
def container_types():
    session = ort.InferenceSession("containers.onnx")
    return [[port.name, port.type, port.shape] for port in session.get_inputs() + session.get_outputs()]


each(
    "containers",
    lambda feed: ort.InferenceSession("containers.onnx").run(None, feed),
    {
        "both": {"items": [X[0], X[1, :1], X[2, :0]], "extra": X[2]},
        "none": {"items": [X[0]], "extra": None},
        "left_out": {"items": [X[0]]},
        "empty": {"items": [], "extra": X[2]},
        "no_sequence": {"extra": X[2]},
    },
)


def repeated_outputs(name):
    session = load(name)
    ports = [[port.name, port.type] for port in session.get_outputs()]
    return [ports, session.run(None, {"x": X}), session.run([name for name, _ in ports[1:]], {"x": X})]


@case
def an_output_that_is_listed_again_keeps_each_place():
    return [repeated_outputs("repeated_tensors"), repeated_outputs("repeated_sequences")]


warnings.simplefilter("ignore", UserWarning)  # of providers that are not available
ort.set_default_logger_severity(4)
json.dump({"file": ort.__file__, "cases": {name: attempt(run) for name, run in CASES.items()}}, sys.stdout)
