"""The part of include/miai that the package uses. tests/python/test_abi.py holds it to the headers."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
    py_object,
)
from typing import Any

MAX_RANK = 8
MESSAGE_SIZE = 4096

# The members of each enum, in the order of their values.
DTYPES = ("f32", "f16", "bf16", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "bool", "f64")
LOG_LEVELS = ("debug", "notice", "warning")
LOCALISE = ("mismatch", "always", "never")


class Error(Structure):
    _fields_ = (("status", c_int), ("message", c_char * MESSAGE_SIZE))


class Tensor(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", c_int64 * MAX_RANK),
        ("data", c_void_p),
    )


class Dim(Structure):
    _fields_ = (("name", c_char_p), ("size", c_int64))


class TensorInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", c_int64 * MAX_RANK),
        ("dim_names", c_char_p * MAX_RANK),
        ("dim_labels", c_char_p * MAX_RANK),
    )


class CheckWork(Structure):
    _fields_ = (("task", c_char_p), ("is_tested", c_bool), ("piece", c_size_t), ("operations", c_double))


WatchFunction = CFUNCTYPE(None, c_void_p, POINTER(CheckWork))


class CheckOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("against", c_void_p),
        ("exact", c_bool),
        ("expected", POINTER(Tensor)),
        ("expected_count", c_size_t),
        ("expected_half", c_bool),
        ("localise", c_int),
        ("reproducer_dir", c_char_p),
        ("watch", WatchFunction),
        ("watch_user", c_void_p),
        ("piecewise", c_bool),
        ("fatal_piece", c_size_t),
        ("actual", POINTER(Tensor)),
        ("actual_count", c_size_t),
    )


class TuneOptions(Structure):
    _fields_ = (("size", c_size_t), ("seconds", c_double), ("seed", c_uint64))


class BatcherOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("largest_batch", c_int64),
        ("batches_in_flight", c_size_t),
        ("outputs", POINTER(c_char_p)),
        ("output_count", c_size_t),
    )


class LogLevel(c_int):
    """Each instance is a dictionary key of its own; _native.py says what for."""

    __hash__ = object.__hash__


LogFunction = CFUNCTYPE(None, py_object, LogLevel, c_char_p)

_ERROR = POINTER(Error)
_TENSORS = POINTER(Tensor)
_DIMS = POINTER(Dim)

# The result's type, then the arguments'.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "miai_version": (c_char_p,),
    "miai_config_new": (c_void_p, _ERROR),
    "miai_config_free": (None, c_void_p),
    "miai_config_read": (c_int, c_void_p, c_char_p, _ERROR),
    "miai_config_set": (c_int, c_void_p, c_char_p, c_char_p, _ERROR),
    "miai_config_set_log": (None, c_void_p, LogFunction, py_object),
    "miai_model_load": (c_void_p, c_char_p, c_void_p, _ERROR),
    "miai_model_load_memory": (c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p, _ERROR),
    "miai_model_free": (None, c_void_p),
    "miai_model_fingerprint": (c_uint64, c_void_p),
    "miai_model_input_count": (c_size_t, c_void_p),
    "miai_model_output_count": (c_size_t, c_void_p),
    "miai_model_input": (POINTER(TensorInfo), c_void_p, c_size_t),
    "miai_model_output": (POINTER(TensorInfo), c_void_p, c_size_t),
    "miai_model_optional_input_count": (c_size_t, c_void_p),
    "miai_model_optional_input": (POINTER(TensorInfo), c_void_p, c_size_t),
    "miai_model_sample_shapes": (c_int, c_void_p, _DIMS, c_size_t, c_int64, c_uint64, _TENSORS, _ERROR),
    "miai_session_new": (c_void_p, c_void_p, c_void_p, _ERROR),
    "miai_session_free": (None, c_void_p),
    "miai_context_new": (c_void_p, c_void_p, _ERROR),
    "miai_context_free": (None, c_void_p),
    "miai_context_select_outputs": (c_int, c_void_p, POINTER(c_char_p), c_size_t, _ERROR),
    "miai_context_bind_output": (c_int, c_void_p, c_char_p, c_void_p, c_size_t, _ERROR),
    "miai_context_bind_input_value": (c_int, c_void_p, c_char_p, c_void_p, _ERROR),
    "miai_context_bind_output_value": (c_int, c_void_p, c_char_p, c_void_p, _ERROR),
    "miai_context_prepare": (c_int, c_void_p, c_int64, _DIMS, c_size_t, _ERROR),
    "miai_run": (c_int, c_void_p, _TENSORS, c_size_t, _ERROR),
    "miai_output": (_TENSORS, c_void_p, c_char_p),
    "miai_value_new": (c_void_p, _ERROR),
    "miai_value_free": (None, c_void_p),
    "miai_value_describe": (_TENSORS, c_void_p),
    "miai_value_read": (_TENSORS, c_void_p, _ERROR),
    "miai_text_free": (None, c_void_p),
    "miai_tensor_sample": (_TENSORS, c_void_p, _TENSORS, c_uint64, _ERROR),
    "miai_tensor_free": (None, _TENSORS),
    "miai_report_backends": (c_void_p, c_void_p, _ERROR),
    "miai_report_model": (c_void_p, c_void_p, _ERROR),
    "miai_report_session": (c_void_p, c_void_p, _ERROR),
    "miai_report_plan": (c_void_p, c_void_p, _TENSORS, c_size_t, _ERROR),
    "miai_check": (c_void_p, c_void_p, c_void_p, _TENSORS, c_size_t, POINTER(CheckOptions), _ERROR),
    "miai_tune": (c_void_p, c_void_p, c_void_p, _TENSORS, c_size_t, POINTER(TuneOptions), _ERROR),
    "miai_batcher_new": (c_void_p, c_void_p, c_size_t, POINTER(BatcherOptions), _ERROR),
    "miai_batcher_prepare": (c_int, c_void_p, _DIMS, c_size_t, _ERROR),
    "miai_batcher_counts": (None, c_void_p, POINTER(c_uint64), POINTER(c_uint64)),
    "miai_batcher_close": (None, c_void_p),
    "miai_batcher_free": (None, c_void_p),
    "miai_request_new": (c_void_p, c_void_p, _ERROR),
    "miai_request_free": (None, c_void_p),
    "miai_request_run": (c_int, c_void_p, _TENSORS, c_size_t, _ERROR),
    "miai_request_output": (_TENSORS, c_void_p, c_char_p),
}

# These return at once and wait for nothing, so they keep the GIL: getting it back can take far longer.
INSTANT = (
    "miai_context_bind_input_value",
    "miai_context_bind_output_value",
    "miai_value_new",
    "miai_value_describe",
    "miai_context_bind_output",
    "miai_output",
    "miai_context_select_outputs",
)
