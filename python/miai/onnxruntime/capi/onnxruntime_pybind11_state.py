"""In ONNX Runtime this is the compiled module, which has the exceptions."""

from .. import _errors
from .._environment import (
    get_all_providers,
    get_available_providers,
    get_build_info,
    get_device,
    get_version_string,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from .._errors import *
from .._metadata import ModelMetadata, NodeArg
from .._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from .._values import OrtValue

# Tracebacks and pickles then name the exceptions as ONNX Runtime does.
for _name in _errors.__all__:
    getattr(_errors, _name).__module__ = __name__
