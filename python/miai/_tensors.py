"""Arrays as miai_tensor, and back."""

import ctypes
import struct
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _abi
from ._convert import TYPES, Array, convert, widen_bf16
from ._errors import InputError
from ._native import encode, library, whole

LEAST_BYTES_TO_BIND = 1 << 17
_TensorBytes = ctypes.c_char * ctypes.sizeof(_abi.Tensor)
# These two take less than half the time of `array.ctypes` and of the function with its full prototype.
_start_of: Callable[[Any], Any] = (ctypes.c_char * 0).from_buffer
_output_address = ctypes.cast(library.miai_output, ctypes.PYFUNCTYPE(ctypes.c_void_p))
# A decoder's tensors change shape with each token, and `struct` reads and writes them much quicker than ctypes.
_FIELDS = struct.Struct(f"Pii{_abi.MAX_RANK}qP")
_RANK_AND_SHAPE = [struct.Struct(f"=i{rank}q") for rank in range(_abi.MAX_RANK + 1)]
_RANK_OFFSET = _abi.Tensor.rank.offset
_memory_at: Callable[[int], Any] = (ctypes.c_char * sys.maxsize).from_address


class _Slot:
    """One miai_tensor, which takes one array after another."""

    def __init__(self, tensor: _abi.Tensor, what: str) -> None:
        self._tensor, self._what = tensor, what
        self._dtype = _abi.DTYPES[tensor.dtype]
        self._unconverted = None if self._dtype == "bf16" else TYPES[self._dtype][0]
        self._shape: tuple[int, ...] | None = None

    def fill(self, value: ArrayLike) -> Array:
        if type(value) is np.ndarray and value.dtype is self._unconverted and value.flags.carray:
            array, self._tensor.data = value, ctypes.addressof(_start_of(value))
        else:
            array = convert(value, self._dtype, self._what)
            self._tensor.data = array.ctypes.data
        if array.shape != self._shape:
            self._reshape(array.shape)
        return array

    def _reshape(self, shape: tuple[int, ...]) -> None:
        if len(shape) > _abi.MAX_RANK:
            raise InputError(f"{self._what} has {len(shape)} dimensions, more than the limit of {_abi.MAX_RANK}")
        self._shape = None  # in case of an interrupt
        _RANK_AND_SHAPE[len(shape)].pack_into(self._tensor, _RANK_OFFSET, len(shape), *shape)
        self._shape = shape


def names_of(values: Mapping[str, ArrayLike], role: str = "input") -> list[str]:
    if not isinstance(values, (dict, Mapping)):  # the first is quick to test
        raise TypeError(f"the {role}s must be a dict from names to arrays, not {type(values).__name__}")
    return list(values)


class Slots:
    """A C array of named miai_tensor, for the arrays of many runs."""

    def __init__(self, names: list[str], dtypes: Mapping[str, int], role: str = "input") -> None:
        self.names = names
        self.items = (_abi.Tensor * len(names))()
        self._slots: dict[str, _Slot] = {}
        for tensor, name in zip(self.items, names, strict=True):
            tensor.name = encode(name, f"an {role}'s name", InputError)
            if name in dtypes:
                tensor.dtype = dtypes[name]
                self._slots[name] = _Slot(tensor, f"{role} '{name}'")
            else:
                tensor.rank = 1  # empty: the library refuses the name, and suggests the nearest

    def fill(self, values: Mapping[str, ArrayLike]) -> list[Array]:
        """Returns the arrays that the tensors point into, which the caller must keep."""
        return [slot.fill(values[name]) for name, slot in self._slots.items()]


class Tensors(Slots):
    """Named arrays as a C array of miai_tensor, whose data lives as long as this does."""

    def __init__(self, values: Mapping[str, ArrayLike], dtypes: Mapping[str, int], role: str = "input") -> None:
        super().__init__(names_of(values, role), dtypes, role)
        self._arrays = self.fill(values)


class _Memory:
    """The base of an array on the library's memory."""

    def __init__(self, tensor: _abi.Tensor, owner: object) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "version": 3,
            "shape": tuple(tensor.shape[: tensor.rank]),
            "typestr": TYPES[_abi.DTYPES[tensor.dtype]][0].str,
            "data": (tensor.data, True),
        }


def to_array(tensor: _abi.Tensor, owner: object = None) -> Array:
    """A read-only view that keeps `owner` alive, or without one a copy. A bf16 tensor becomes float32."""
    view = np.asarray(_Memory(tensor, owner))
    if _abi.DTYPES[tensor.dtype] == "bf16":
        return widen_bf16(view)
    return view.copy() if owner is None else view


class Copier:
    """Copies one output of a context after each run. Making a view costs more than a small copy, so it keeps one."""

    def __init__(self, context: ctypes.c_void_p, name: bytes) -> None:
        self._context, self.name = context, name
        self._address: int | None = None  # of the library's miai_tensor
        self._live = _TensorBytes()  # the memory there
        self._described = b""  # what it held when the view was made
        self._view: Array = np.empty(0)
        self.is_large = False  # the last copy cost more than binding the output would have

    def copy(self) -> Array:
        address = _output_address(self._context, self.name)
        if address != self._address or self._live.raw != self._described:
            live = self._live if address == self._address else _TensorBytes.from_address(address)
            described = live.raw
            fields = _FIELDS.unpack(described)
            dtype, rank, data = _abi.DTYPES[fields[1]], fields[2], fields[-1]
            if dtype == "bf16":
                return to_array(_abi.Tensor.from_address(address))
            self._address = None  # in case of an interrupt
            self._view, self._live = np.ndarray(fields[3 : 3 + rank], TYPES[dtype][0], _memory_at(data)), live
            self.is_large = self._view.nbytes >= LEAST_BYTES_TO_BIND
            self._described, self._address = described, address
        return self._view.copy()


def to_dims(dims: Mapping[str, int] | None) -> "ctypes.Array[_abi.Dim]":
    pairs = [(encode(name, "a dimension's name"), whole(size, f"'{name}'")) for name, size in (dims or {}).items()]
    return (_abi.Dim * len(pairs))(*(_abi.Dim(*pair) for pair in pairs))
