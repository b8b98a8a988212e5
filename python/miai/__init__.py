"""Runs a neural network on whichever backend this machine has.

>>> session = miai.Session("model.onnx", backend="cpu")
>>> outputs = session.run({"x": x})
"""

from . import _native
from ._batcher import BatchCounts, Batcher
from ._errors import (
    BackendError,
    CancelledError,
    ClosedError,
    ConfigError,
    Error,
    FileError,
    InputError,
    LimitError,
    ModelError,
    NotFiniteError,
    OutOfMemoryError,
    RoundingWarning,
    UnsupportedError,
    UsageError,
)
from ._model import TensorInfo
from ._session import Session
from ._tools import backends, check, tune
from ._value import Value

__version__: str = _native.library.miai_version().decode()

__all__ = [
    "BackendError",
    "BatchCounts",
    "Batcher",
    "CancelledError",
    "ClosedError",
    "ConfigError",
    "Error",
    "FileError",
    "InputError",
    "LimitError",
    "ModelError",
    "NotFiniteError",
    "OutOfMemoryError",
    "RoundingWarning",
    "Session",
    "TensorInfo",
    "UnsupportedError",
    "UsageError",
    "Value",
    "backends",
    "check",
    "tune",
]

# Tracebacks and pickles then name nothing private.
for _name in __all__:
    globals()[_name].__module__ = __name__
