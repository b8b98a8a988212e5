"""Giving an array the type that a model takes, and never losing anything silently."""

import sys
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import InputError, RoundingWarning

Array = NDArray[Any]

# By miai's name for a type: how NumPy holds it, and what ONNX calls it. A bf16 is held as its bits.
TYPES: dict[str, tuple[np.dtype[Any], str]] = {
    "f32": (np.dtype(np.float32), "float"),
    "f64": (np.dtype(np.float64), "double"),
    "f16": (np.dtype(np.float16), "float16"),
    "bf16": (np.dtype(np.uint16), "bfloat16"),
    **{f"i{bits}": (np.dtype(f"int{bits}"), f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": (np.dtype(f"uint{bits}"), f"uint{bits}") for bits in (8, 16, 32, 64)},
    "bool": (np.dtype(np.bool_), "bool"),
}
_FLOATS = ("f32", "f16", "bf16", "f64")


def widen_bf16(bits: Array) -> Array:
    wide = bits.astype(np.uint32)
    wide <<= np.uint32(16)
    return wide.view(np.float32)


def _round_to_bf16(array: Array) -> Array:
    """As float32, rounded once, to even."""
    wide = array.astype(np.promote_types(array.dtype, np.float64))
    step = np.maximum(np.frexp(wide)[1], -125) - 8
    rounded: Array = np.ldexp(np.rint(np.ldexp(wide, -step)), step).astype(np.float32)
    return rounded


def _refuse(damaged: Array, array: Array, dtype: str, what: str) -> None:
    if damaged.any():
        index = tuple(int(i) for i in np.argwhere(damaged)[0])
        raise InputError(f"{what} has {array[index]} at {list(index)}, which {dtype} cannot hold")


def _warn_of_rounding(array: Array, dtype: str, what: str) -> None:
    level = 1
    while sys._getframe(level - 1).f_globals.get("__package__") == __package__:
        level += 1
    warnings.warn(f"{what} was rounded from {array.dtype.name} to {dtype}", RoundingWarning, stacklevel=level)


def _to_float(array: Array, dtype: str, what: str) -> Array:
    result = _round_to_bf16(array) if dtype == "bf16" else array.astype(TYPES[dtype][0], order="C")
    finite = np.isfinite(array)
    _refuse(finite & ~np.isfinite(result), array, dtype, what)
    changed = finite & (result.astype(array.dtype) != array)
    if array.dtype.kind in "iu":  # the way back may saturate, and so hide that the largest value was rounded up
        changed |= result.astype(np.float64) >= float(np.iinfo(array.dtype).max + 1)
    if changed.any():
        _warn_of_rounding(array, dtype, what)
    return (result.view(np.uint32) >> np.uint32(16)).astype(np.uint16) if dtype == "bf16" else result


def _to_integer(array: Array, dtype: str, what: str) -> Array:
    stored = TYPES[dtype][0]
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(stored).min, np.iinfo(stored).max)
    if array.dtype.kind == "O":
        _refuse(~((array % 1 == 0) & (array >= least) & (array <= most)), array, dtype, what)
    elif array.dtype.kind == "f":
        wide = array.astype(np.promote_types(array.dtype, np.float64))
        _refuse(~((np.trunc(wide) == wide) & (wide >= float(least)) & (wide < float(most + 1))), array, dtype, what)
    elif array.dtype.kind != "b":
        own = np.iinfo(array.dtype)
        bounds = np.array([max(least, own.min), min(most, own.max)], array.dtype)
        _refuse((array < bounds[0]) | (array > bounds[1]), array, dtype, what)
    return array.astype(stored, order="C")


def _as_numbers(value: ArrayLike, dtype: str, what: str) -> Array:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as cause:
        raise InputError(f"{what} is not an array: {cause}") from None
    if np.ma.is_masked(value):
        raise InputError(f"{what} has masked elements; fill them first")
    if array.dtype.name == "bfloat16":  # of the package ml_dtypes
        return array if dtype == "bf16" else array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} is {array.dtype.name}, but the model takes {dtype}")
    if array.dtype.kind == "f" and dtype not in _FLOATS and isinstance(value, list | tuple):
        return np.asarray(value, dtype=object)  # NumPy has rounded a list such as [1, 2**63 + 1] to floats
    return array


def _with_type(array: Array, dtype: str, what: str) -> Array:
    if dtype == "bf16" and array.dtype.name == "uint16":
        raise InputError(f"{what} is uint16, which for bf16 could mean the numbers or their bits; give float32")
    if array.dtype.name == "bfloat16":
        return array.view(np.dtype(np.uint16).newbyteorder(array.dtype.byteorder))
    if array.dtype.name == TYPES[dtype][0].name:
        return array
    with np.errstate(all="ignore"):
        # On a 0-d array NumPy's functions give scalars.
        converted = (_to_float if dtype in _FLOATS else _to_integer)(np.atleast_1d(array), dtype, what)
    return converted.reshape(array.shape)


def convert(value: ArrayLike, dtype: str, what: str) -> Array:
    """The value as row-major, aligned data of a type in TYPES. It is copied only if it is not that already."""
    stored = TYPES[dtype][0]
    if type(value) is np.ndarray and value.dtype == stored and dtype != "bf16":
        array = value
    else:
        array = _with_type(_as_numbers(value, dtype, what), dtype, what)
    if array.dtype == stored and array.flags.c_contiguous and array.flags.aligned:
        return array
    return np.array(array, stored, order="C")
