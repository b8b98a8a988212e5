"""Finding libmiai, calling it, and owning its objects."""

import ctypes
import json
import logging
import operator
import os
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

from . import _abi
from ._errors import BY_STATUS, Error, UsageError

Report = dict[str, Any]

_BUNDLE = Path(__file__).absolute().parent / "lib"  # only a wheel has it
_LIBRARY_NAME = "libmiai.0.dylib" if sys.platform == "darwin" else "libmiai.so.0"


def _load_library() -> SimpleNamespace:
    shared = ctypes.CDLL(str(_BUNDLE / _LIBRARY_NAME) if _BUNDLE.is_dir() else _LIBRARY_NAME)
    functions = {}
    for name, signature in _abi.FUNCTIONS.items():
        prototype = ctypes.PYFUNCTYPE if name in _abi.INSTANT else ctypes.CFUNCTYPE
        functions[name] = prototype(*signature)((name, shared))
    return SimpleNamespace(**functions)


try:
    library = _load_library()
except (OSError, AttributeError) as cause:
    advice = "Install the package again" if _BUNDLE.is_dir() else "This package needs the system's libmiai"
    raise ImportError(f"miai cannot load its library: {cause}. {advice}.") from cause

# The log callback runs no Python code: ctypes would swallow a KeyboardInterrupt there, and a handler would run under
# the library's locks. It is `_messages[level] = message`, and `call` passes the messages on.
_messages: dict[_abi.LogLevel, bytes] = {}
_log_function = _abi.LogFunction(operator.setitem)
_logger = logging.getLogger("miai")
_LOGGING_LEVELS = {_abi.LOG_LEVELS.index("debug"): logging.DEBUG, _abi.LOG_LEVELS.index("notice"): logging.INFO}
os.register_at_fork(after_in_child=_messages.clear)
# A daemon thread may still log while the interpreter takes this module apart.
ctypes.pythonapi.Py_IncRef(ctypes.py_object((_messages, _log_function)))


class Handle:
    """An object of the library, freed at the end of a `with` or with the last reference.

    Nothing is freed at exit, when a daemon thread may still be running.
    """

    def __init__(self, pointer: Any, free: Callable[[Any], None]) -> None:
        self._as_parameter_ = pointer
        self._free = weakref.finalize(self, free, pointer)
        self._free.atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._free()


def send_logs(config: Handle) -> None:
    library.miai_config_set_log(config, _log_function, _messages)


def _pass_on_logs() -> None:
    for level in list(_messages):
        if (message := _messages.pop(level, None)) is not None:  # another thread may have come first
            _logger.log(_LOGGING_LEVELS.get(level.value, logging.WARNING), "%s", message.decode(errors="replace"))


def call(function: Callable[..., Any], *arguments: object, free: Callable[[Any], None] | None = None) -> Any:
    """Calls a function that ends with a miai_error, and raises that. With `free`, the result is a Handle."""
    error = _abi.Error()
    result = function(*arguments, error)
    # A status of 0 and a pointer other than NULL both mean success.
    failed = bool(result) if function.restype is ctypes.c_int else not result  # type: ignore[attr-defined]
    if free and not failed:
        result = Handle(result, free)
    if _messages:
        _pass_on_logs()
    if failed:
        raise BY_STATUS.get(error.status, Error)(error.message.decode(errors="replace"))
    return result


def report(function: Callable[..., Any], *arguments: object) -> Report:
    with call(function, *arguments, free=library.miai_text_free) as text:
        parsed: Report = json.loads(decode(ctypes.string_at(text)))
        return parsed


def decode(text: bytes) -> str:
    """A name in a model need not be UTF-8, and must still come back as it was."""
    return text.decode(errors="surrogateescape")


def encode(text: str, what: str, error: type[Error] = UsageError) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str, not {text!r}")
    try:
        return _without_nul(text.encode(errors="surrogateescape"), what, error)
    except UnicodeEncodeError:
        raise error(f"{what} is not valid Unicode: {text!r}") from None


def encode_path(path: str, what: str, error: type[Error] = UsageError) -> bytes:
    return _without_nul(os.fsencode(path), what, error)


def _without_nul(text: bytes, what: str, error: type[Error]) -> bytes:
    if b"\0" in text:
        raise error(f"{what} has a NUL character: {decode(text)!r}")
    return text


def whole(number: int, what: str, bits: int = 63) -> int:
    """ctypes would wrap a number that does not fit."""
    if not 0 <= operator.index(number) < 1 << bits:
        raise UsageError(f"{what} is out of range: {number}")
    return operator.index(number)
