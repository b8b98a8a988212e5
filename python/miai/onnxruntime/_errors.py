"""An exception for each of ONNX Runtime's error codes. As there, they have no common base but Exception."""

from __future__ import annotations

__all__ = [
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
]


class Fail(Exception):
    pass


class InvalidArgument(Exception):
    pass


class NoSuchFile(Exception):
    pass


class NoModel(Exception):
    pass


class EngineError(Exception):
    pass


class RuntimeException(Exception):
    pass


class InvalidProtobuf(Exception):
    pass


class ModelLoaded(Exception):
    pass


class NotImplemented(Exception):
    pass


class InvalidGraph(Exception):
    pass


class EPFail(Exception):
    pass


class ModelLoadCanceled(Exception):
    pass


class ModelRequiresCompilation(Exception):
    pass


class NotFound(Exception):
    pass


# In the order of their codes, from 1.
_CODES: dict[type[Exception], str] = {
    Fail: "FAIL",
    InvalidArgument: "INVALID_ARGUMENT",
    NoSuchFile: "NO_SUCHFILE",
    NoModel: "NO_MODEL",
    EngineError: "ENGINE_ERROR",
    RuntimeException: "RUNTIME_EXCEPTION",
    InvalidProtobuf: "INVALID_PROTOBUF",
    ModelLoaded: "MODEL_LOADED",
    NotImplemented: "NOT_IMPLEMENTED",
    InvalidGraph: "INVALID_GRAPH",
    EPFail: "EP_FAIL",
    ModelLoadCanceled: "MODEL_LOAD_CANCELED",
    ModelRequiresCompilation: "MODEL_REQUIRES_COMPILATION",
    NotFound: "NOT_FOUND",
}


def error(kind: type[Exception], message: str) -> Exception:
    """Some callers read the code from the text."""
    return kind(f"[ONNXRuntimeError] : {list(_CODES).index(kind) + 1} : {_CODES[kind]} : {message}")


def error_for_code(code: int, message: str) -> Exception:
    return error(list(_CODES)[code - 1], message)
