"""Element types, OrtValue, and which Python objects count as a tensor."""

from __future__ import annotations

import ctypes
import math
from functools import cached_property
from typing import TYPE_CHECKING, Any, Sequence

import numpy as np

from ._errors import InvalidArgument, error
from ._library import Handle, api, c_array, create, fetch, memory_info

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    Array = NDArray[Any]

STRING, BFLOAT16 = 8, 16

# By ONNX's number for an element type: its name there, and how NumPy holds it. A bfloat16 is held as its bits.
_TYPES = {
    1: ("float", "float32"),
    2: ("uint8", "uint8"),
    3: ("int8", "int8"),
    4: ("uint16", "uint16"),
    5: ("int16", "int16"),
    6: ("int32", "int32"),
    7: ("int64", "int64"),
    STRING: ("string", "object"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("double", "float64"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
    BFLOAT16: ("bfloat16", "uint16"),
}
STORAGE: dict[int, np.dtype[Any]] = {number: np.dtype(held) for number, (_, held) in _TYPES.items()}
_NUMBERS = {(held.kind, held.itemsize): number for number, held in STORAGE.items() if number != BFLOAT16}


def type_name(element_type: int) -> str:
    return f"tensor({_TYPES[element_type][0]})"


def element_type_of(kind: DTypeLike | int) -> int:
    """From a NumPy type, or from ONNX's own number."""
    if isinstance(kind, int):
        number = kind if kind in _TYPES else None
    else:
        dtype = np.dtype(kind)
        number = STRING if dtype.kind in "SU" else _NUMBERS.get((dtype.kind, dtype.itemsize))
    if number is None:
        raise RuntimeError(f"a tensor cannot have the element type {kind}")
    return number


def require_numpy_type(element_type: int) -> None:
    if element_type == BFLOAT16:
        raise RuntimeError("NumPy has no type for bfloat16: use OrtValue, with run_with_ort_values or io_binding")


def _plain(array: Array, element_type: int) -> Array:
    """Row-major, aligned and in this machine's byte order. It is copied only if it is not that already."""
    plain = np.asarray(array, STORAGE[element_type], order="C")
    return plain if plain.flags.aligned else plain.copy()


def _numeric(element_type: int) -> int:
    if element_type == STRING:
        raise RuntimeError("an OrtValue cannot hold strings")
    return element_type


class OrtValue:
    """A tensor. Its data is in host memory whenever the program looks, whichever device is asked for."""

    def __init__(self, array: Array, element_type: int) -> None:
        self._array = _plain(array, _numeric(element_type))
        self._type = element_type

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """Shares the array's memory if it is contiguous. For another device it is a copy, as the caller expects."""
        if not isinstance(numpy_obj, np.ndarray):
            raise RuntimeError(f"an OrtValue is made from a NumPy array, not from {type(numpy_obj).__name__}")
        return cls(numpy_obj if device_type == "cpu" else numpy_obj.copy(), element_type_of(numpy_obj.dtype))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, onnx_element_type: int) -> OrtValue:
        """Reads the array's bits as that type."""
        held = STORAGE[element_type_of(onnx_element_type)]
        if data.itemsize != held.itemsize:
            raise RuntimeError(f"{data.dtype} cannot hold the bits of {type_name(onnx_element_type)}")
        return cls(data.view(held), onnx_element_type)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        number = element_type_of(element_type)
        return cls(np.zeros(shape, STORAGE[number]), number)

    def numpy(self) -> Array:
        """A view of the data."""
        require_numpy_type(self._type)
        return self._array.view()

    def update_inplace(self, data: Array | OrtValue) -> None:
        source = data if isinstance(data, OrtValue) else self.ortvalue_from_numpy(data)
        if source._array.size != self._array.size or source._type != self._type:
            raise RuntimeError(
                f"a {source.data_type()} of shape {source.shape()} cannot update a {self.data_type()} of {self.shape()}"
            )
        self._array[...] = source._array.reshape(self._array.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def data_type(self) -> str:
        return type_name(self._type)

    def element_type(self) -> int:
        return self._type

    def tensor_size_in_bytes(self) -> int:
        return int(self._array.nbytes)

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def read_shape(value: object) -> list[int]:
    """Of one of the library's tensors."""
    with create(api.GetTensorTypeAndShape, value, release=api.ReleaseTensorTypeAndShapeInfo) as info:
        sizes = (ctypes.c_int64 * fetch(ctypes.c_size_t, api.GetDimensionsCount, info))()
        api.GetDimensions(info, sizes, len(sizes))
    return list(sizes)


class KeptValue(OrtValue):
    """An output of an IOBinding. It stays on the device that computed it until its data is asked for."""

    def __init__(self, capsule: object, element_type: int) -> None:
        self.capsule = capsule  # owns the library's OrtValue
        self._type = element_type

    def shape(self) -> list[int]:
        return read_shape(_capsule_pointer(self.capsule, None))

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * STORAGE[self._type].itemsize

    @cached_property
    def _array(self) -> Array:  # type: ignore[override]
        address = fetch(ctypes.c_void_p, api.GetTensorMutableData, _capsule_pointer(self.capsule, None))
        return _array_at(address, self.shape(), STORAGE[self._type], owner=self.capsule)


def _array_at(address: int, shape: Sequence[int], held: np.dtype[Any], owner: object = None) -> Array:
    if 0 in shape:
        return np.empty(shape, held)
    memory: Any = (ctypes.c_char * (math.prod(shape) * held.itemsize)).from_address(address)
    memory.owner = owner
    return np.ndarray(shape, held, memory)


def value_at(address: int, shape: Sequence[int], kind: DTypeLike | int) -> OrtValue:
    """A view of memory that the caller keeps alive."""
    element_type = _numeric(element_type_of(kind))
    held = STORAGE[element_type]
    if 0 not in shape and (not address or address % held.itemsize):
        raise error(InvalidArgument, f"the address {address:#x} is null, or not aligned for {type_name(element_type)}")
    return OrtValue(_array_at(address, shape, held), element_type)


def to_library(value: OrtValue) -> Handle:
    """The library's view of the value, which must outlive it."""
    shape = c_array(ctypes.c_int64, value.shape())
    tensor = (value.data_ptr(), value.tensor_size_in_bytes(), shape, len(shape), value.element_type())
    return create(api.CreateTensorWithDataAsOrtValue, memory_info, *tensor, release=api.ReleaseValue)


def to_array(name: str, value: object, expected: int) -> Array:
    """As in ONNX Runtime, a list takes the model's type, an array must have it already, and a scalar is refused."""
    if isinstance(value, OrtValue):
        array, actual = value._array, value._type
    elif isinstance(value, np.ndarray):
        array, actual = value, element_type_of(value.dtype)
    elif isinstance(value, list):
        require_numpy_type(expected)
        try:
            array, actual = np.array(value, STORAGE[expected]), expected
        except (ValueError, TypeError, OverflowError) as cause:
            raise RuntimeError(f"the list for {name!r} does not make a {type_name(expected)}: {cause}") from None
    else:
        raise RuntimeError(f"{name!r} must be a NumPy array, a list or an OrtValue, not {type(value).__name__}")
    if actual != expected:
        types = f"Actual: ({type_name(actual)}) , expected: ({type_name(expected)})"
        raise error(InvalidArgument, f"Unexpected input data type. {types}, for {name!r}")
    return _plain(array, expected)
