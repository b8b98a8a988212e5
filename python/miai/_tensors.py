"""Arrays as miai_tensor, and back."""

import ctypes
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from . import _abi
from ._convert import TYPES, Array, convert, widen_bf16
from ._errors import InputError
from ._native import encode, whole


class Tensors:
    """Named arrays as a C array of miai_tensor, whose data lives as long as this does."""

    def __init__(self, values: Mapping[str, ArrayLike], dtypes: Mapping[str, int], role: str = "input") -> None:
        if not isinstance(values, Mapping):
            raise TypeError(f"the {role}s must be a dict from names to arrays, not {type(values).__name__}")
        self.items = (_abi.Tensor * len(values))()
        self._arrays: list[Array] = []
        for tensor, (name, value) in zip(self.items, values.items(), strict=True):
            tensor.name = encode(name, f"an {role}'s name", InputError)
            if name in dtypes:
                tensor.dtype = dtypes[name]
                self._fill(tensor, value, f"{role} '{name}'")
            else:
                tensor.rank = 1  # empty: the library refuses the name, and suggests the nearest

    def _fill(self, tensor: _abi.Tensor, value: ArrayLike, what: str) -> None:
        array = convert(value, _abi.DTYPES[tensor.dtype], what)
        if array.ndim > _abi.MAX_RANK:
            raise InputError(f"{what} has {array.ndim} dimensions, more than the limit of {_abi.MAX_RANK}")
        self._arrays.append(array)
        tensor.rank = array.ndim
        tensor.shape[: array.ndim] = array.shape
        tensor.data = array.ctypes.data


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


def to_dims(dims: Mapping[str, int] | None) -> "ctypes.Array[_abi.Dim]":
    pairs = [(encode(name, "a dimension's name"), whole(size, f"'{name}'")) for name, size in (dims or {}).items()]
    return (_abi.Dim * len(pairs))(*(_abi.Dim(*pair) for pair in pairs))
