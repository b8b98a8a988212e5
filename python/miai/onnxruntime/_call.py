"""Running a session. onnxruntime/python.c makes the calls for each tensor, which cost too much through ctypes."""

from __future__ import annotations

import ctypes
import importlib
from typing import TYPE_CHECKING, Any, Iterable

import numpy as np

from . import _abi, _library
from ._library import Handle, c_array, c_texts
from ._options import RunOptions
from ._values import BFLOAT16, STORAGE, KeptValue, to_array

if TYPE_CHECKING:
    from ._values import Array


def _numpy_api() -> Any:
    core = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
    unwrap = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    capsule = importlib.import_module(f"{core}.multiarray")._ARRAY_API
    return unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)


def _connect() -> None:
    interpreter = _abi.Interpreter(none=id(None), memory_info=_library.memory_info)
    for name in _abi.PYTHON_FUNCTIONS:
        setattr(interpreter, name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p))
    for name, slot in _abi.NUMPY_ENTRIES.items():
        setattr(interpreter, name, _numpy_api()[slot])
    for element_type, dtype in STORAGE.items():
        interpreter.numpy_types[element_type] = dtype.num
    _library.connect(interpreter)


_connect()


def _to_struct(tensors: list[tuple[str, int]]) -> _abi.Tensors:
    names, types = c_texts(name for name, _ in tensors), c_array(ctypes.c_int, (kind for _, kind in tensors))
    return _abi.Tensors(len(tensors), names, types)


class Call:
    """A session with the names and element types of the inputs and outputs of a run. Threads may share it."""

    def __init__(self, session: Handle, inputs: list[tuple[str, int]], outputs: list[tuple[str, int]]) -> None:
        self._session = session
        self._struct = _abi.Call(session.pointer, _to_struct(inputs), _to_struct(outputs))
        self._address = ctypes.c_void_p(ctypes.addressof(self._struct))
        self._inputs = [(name, kind, None if kind == BFLOAT16 else STORAGE[kind]) for name, kind in inputs]
        self._unbound = [None] * len(outputs)
        self.output_types = [kind for _, kind in outputs]

    def run(
        self, values: Iterable[Any], options: RunOptions | None, bound: list[Array | None] | None = None
    ) -> list[Any]:
        """`bound` has, for each output, the array that takes it, or None for the capsule of a KeptValue."""
        if options is not None and not isinstance(options, RunOptions):
            raise TypeError(f"run_options must be a RunOptions, not {type(options).__name__}")
        arrays: list[Any] = []
        for (name, kind, dtype), value in zip(self._inputs, values):
            if type(value) is np.ndarray and value.dtype is dtype and value.flags.carray:
                arrays.append(value)
            elif type(value) is KeptValue and value.element_type() == kind:
                arrays.append(value.capsule)
            else:
                arrays.append(to_array(name, value, kind))
        arrays += bound or self._unbound
        status = _library.run(self._address, options and options._handle, arrays, bound is not None)
        if status:
            raise _library.failure(status)
        return arrays[len(self._inputs) :]
