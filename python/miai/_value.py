"""An output that stays where it was computed."""

from typing import Any, final

import numpy as np
from numpy.typing import DTypeLike

from ._convert import Array
from ._native import Handle, call, library
from ._tensors import to_array


@final
class Value:
    """An output that `Session.run` was told to keep. It never changes, and any later run takes it as an input.

    The session that made it reads it with no copy, on the device where it lies. NumPy reads it like an array.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @property
    def shape(self) -> tuple[int, ...]:
        tensor = library.miai_value_describe(self._handle)[0]
        return tuple(tensor.shape[: tensor.rank])

    def numpy(self) -> Array:
        """A read-only view. The first call downloads a value that is on a device."""
        return to_array(call(library.miai_value_read, self._handle)[0], owner=self._handle)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> Any:
        """Device memory cannot leave the process, so a copy is an array."""
        return np.array, (self.numpy(),)

    def __repr__(self) -> str:
        return f"<miai.Value of shape {self.shape}>"
