"""Runs of a model that takes or gives a sequence or an optional. These are rare, so they go through ctypes."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any, Mapping, Sequence

import numpy as np

from ._errors import InvalidArgument, error
from ._library import Handle, allocator, api, c_array, c_texts, create, fetch
from ._metadata import SEQUENCE, NodeArg
from ._values import STORAGE, OrtValue, read_shape, require_numpy_type, to_array, to_library

if TYPE_CHECKING:
    from ._options import RunOptions
    from ._values import Array


def _pointers(handles: Sequence[Handle]) -> Any:
    return c_array(ctypes.c_void_p, (handle.pointer for handle in handles))


def _to_value(port: NodeArg, given: object, kept: list[object]) -> Handle:
    """The library's view of an input. `kept` gets what must outlive it."""
    if port._is_sequence and not isinstance(given, (list, tuple)):
        raise error(InvalidArgument, f"input {port.name!r} is a sequence, and must be a list of arrays")
    items: Any = given if port._is_sequence else [given]
    tensors = [OrtValue(to_array(port.name, item, port._element_type), port._element_type) for item in items]
    handles = [to_library(tensor) for tensor in tensors]
    kept += (tensors, handles)
    if not port._is_sequence:
        return handles[0]
    return create(api.CreateValue, _pointers(handles), len(handles), SEQUENCE, release=api.ReleaseValue)


def _to_array(value: Handle, element_type: int) -> Array:
    require_numpy_type(element_type)
    array: Array = np.empty(read_shape(value), STORAGE[element_type])
    if array.size:
        ctypes.memmove(array.ctypes.data, fetch(ctypes.c_void_p, api.GetTensorMutableData, value), array.nbytes)
    return array


def _from_value(port: NodeArg, value: Handle) -> Any:
    if not fetch(ctypes.c_int, api.HasValue, value):
        return None
    if not port._is_sequence:
        return _to_array(value, port._element_type)
    indices = range(fetch(ctypes.c_size_t, api.GetValueCount, value))
    items = (create(api.GetValue, value, index, allocator, release=api.ReleaseValue) for index in indices)
    return [_to_array(item, port._element_type) for item in items]


def run_with_containers(
    session: Handle, inputs: Mapping[NodeArg, object], outputs: Sequence[NodeArg], options: RunOptions | None
) -> list[Any]:
    kept: list[object] = []
    values = [_to_value(port, given, kept) for port, given in inputs.items()]
    results = (ctypes.c_void_p * len(outputs))()
    given = c_texts(port.name for port in inputs), _pointers(values), len(values)
    api.Run(session, options and options._handle, *given, c_texts(port.name for port in outputs), len(outputs), results)
    handles = [Handle(ctypes.c_void_p(pointer), api.ReleaseValue) for pointer in results]
    return list(map(_from_value, outputs, handles))
