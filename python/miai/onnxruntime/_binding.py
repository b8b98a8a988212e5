"""Inputs and outputs that are named once for many runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Sequence

import numpy as np

from ._errors import InvalidArgument, error
from ._values import OrtValue, value_at

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from ._values import Array


def _host_value(name: str, device_type: str, kind: DTypeLike | int, shape: Sequence[int], address: int) -> OrtValue:
    if device_type != "cpu":
        raise RuntimeError(f"{name!r} is in the memory of device {device_type!r}, and miai binds only host memory")
    return value_at(address, shape, kind)


def _checked(value: OrtValue) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise error(InvalidArgument, f"expected an OrtValue, not {type(value).__name__}")
    return value


class IOBinding:
    def __init__(self, session: Any) -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | None] = {}  # None: each run allocates it
        self._results: dict[str, OrtValue] = {}

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = _checked(ortvalue)

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        if name not in self._session._input_types:
            raise RuntimeError(f"the model has no input {name!r}")
        self._inputs[name] = OrtValue.ortvalue_from_numpy(arr_on_cpu)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._inputs[name] = _host_value(name, device_type, element_type, shape, buffer_ptr)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        if not _checked(ortvalue)._array.flags.writeable:
            raise RuntimeError(f"the array for output {name!r} is read-only")
        self._outputs[name] = self._results[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            self._outputs[name] = None
            self._results.pop(name, None)
        elif element_type is None or shape is None:
            raise ValueError("a buffer needs its `element_type` and `shape`")
        else:
            self.bind_ortvalue_output(name, _host_value(name, device_type, element_type, shape, buffer_ptr))

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        missing = [name for name in self._outputs if name not in self._results]
        if missing:
            raise RuntimeError(f"the outputs {missing} have no value until the binding is run")
        return [self._results[name] for name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [np.array(value.numpy()) for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Host memory needs no waiting."""

    def synchronize_outputs(self) -> None:
        """A run returns with its outputs complete."""
