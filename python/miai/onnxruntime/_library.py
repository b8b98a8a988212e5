"""Finding miai's libonnxruntime, calling it, and owning its objects."""

from __future__ import annotations

import ctypes
import os
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable, Iterable

from . import _abi
from ._errors import error_for_code

_NAME = "libonnxruntime.1.dylib" if sys.platform == "darwin" else "libonnxruntime.so.1"
_MIAI_NAME = "libmiai.0.dylib" if sys.platform == "darwin" else "libmiai.so.0"


def _system_libdir() -> Path:
    """The folder in which the loader finds libmiai."""
    found = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the path
    ctypes.CDLL(None).dladdr(ctypes.CDLL(_MIAI_NAME).miai_version, found)
    return Path(os.fsdecode(found[0] or b"")).parent


def _locate() -> str:
    parent = Path(__file__).absolute().parents[1]
    if __package__ == "onnxruntime":  # the copy in the folder `python` beside the library
        return str(parent.parent / _NAME)
    if (parent / "lib").is_dir():  # a wheel
        return str(parent / "lib/onnxruntime" / _NAME)
    installed = _system_libdir() / "miai/onnxruntime" / _NAME
    return str(installed) if installed.exists() else _NAME  # a build tree is on the loader's path


def failure(status: ctypes.c_void_p | int) -> Exception:
    """Takes the status."""
    with Handle(status, api.ReleaseStatus):
        return error_for_code(api.GetErrorCode(status), api.GetErrorMessage(status).decode(errors="replace"))


def _raise_status(status: Any, function: object, arguments: object) -> Any:
    if status:
        raise failure(status)


def _read_table(table: Any) -> SimpleNamespace:
    functions = {}
    for name, (slot, *signature) in _abi.FUNCTIONS.items():
        functions[name] = ctypes.CFUNCTYPE(*signature)(table[slot])
        if signature[0] is _abi.Status:
            functions[name].errcheck = _raise_status
    return SimpleNamespace(**functions)


try:
    _shared = ctypes.CDLL(_locate())
    base = ctypes.CFUNCTYPE(ctypes.POINTER(_abi.ApiBase))(("OrtGetApiBase", _shared))()[0]
    # These two keep the GIL, and raise what they leave in the interpreter.
    connect = ctypes.PYFUNCTYPE(None, ctypes.POINTER(_abi.Interpreter))(("miai_python_connect", _shared))
    run = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.py_object, ctypes.c_bool)(
        ("miai_python_run", _shared)
    )
except (OSError, AttributeError) as cause:
    raise ImportError(f"miai cannot load its own ONNX Runtime library: {cause}") from cause
api = _read_table(base.GetApi(_abi.API_VERSION))


class Handle:
    """An object of the library, released at the end of a `with` or with the last reference.

    Nothing is released at exit, when a daemon thread may still be running.
    """

    def __init__(self, pointer: Any, release: Callable[[Any], None]) -> None:
        self._as_parameter_ = self.pointer = pointer
        self._release = weakref.finalize(self, release, pointer)
        self._release.atexit = False

    def __enter__(self) -> Handle:
        return self

    def __exit__(self, *exception: object) -> None:
        self._release()

    def __reduce__(self) -> Any:
        raise TypeError("cannot pickle or copy an object of ONNX Runtime")


def fetch(kind: Any, function: Callable[..., None], *arguments: object) -> Any:
    """Calls a function whose last argument receives a value of that C type, and returns the value."""
    result = kind()
    function(*arguments, ctypes.byref(result))
    return result.value


def create(function: Callable[..., None], *arguments: object, release: Callable[[Any], None]) -> Handle:
    return Handle(ctypes.c_void_p(fetch(ctypes.c_void_p, function, *arguments)), release)


allocator = fetch(ctypes.c_void_p, api.GetAllocatorWithDefaultOptions)
memory_info = fetch(ctypes.c_void_p, api.CreateCpuMemoryInfo, 0, 0)


def take_text(pointer: int) -> str:
    """Text from `allocator`."""
    text = decode(ctypes.string_at(pointer))
    api.AllocatorFree(allocator, pointer)
    return text


def fetch_text(function: Callable[..., None], *arguments: object) -> str:
    return take_text(fetch(ctypes.c_void_p, function, *arguments, allocator))


def decode(text: bytes) -> str:
    """A name in a model need not be UTF-8, and must still come back as it was."""
    return text.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"expected a str, not {text!r}")
    if "\0" in text:
        raise ValueError(f"{text!r} has a NUL character")
    return text.encode(errors="surrogateescape")


def c_array(kind: Any, values: Iterable[object]) -> Any:
    listed = list(values)
    return (kind * len(listed))(*listed)


def c_texts(texts: Iterable[str]) -> Any:
    return c_array(ctypes.c_char_p, map(encode, texts))
