"""Where a model comes from, and what it declares."""

import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from . import _abi
from ._config import Path, absolute
from ._convert import TYPES
from ._errors import FileError, UsageError
from ._native import Handle, call, decode, encode_path, library

Bytes = bytes | bytearray | memoryview


@dataclass(frozen=True)
class TensorInfo:
    """An input or output, as the model declares it."""

    name: str
    shape: list[int | str | None] | None = field(hash=False)
    """A str is a symbolic size. None is a size, or a whole shape, that only a run can tell."""
    type: str
    """As in ONNX Runtime, such as "tensor(float)"."""
    dtype: np.dtype[Any]
    """The type of its arrays, which for bfloat16 is float32."""


class Source(NamedTuple):
    """An absolute path, or a file's content."""

    model: str | bytes
    weights: bytes | None
    fingerprint: tuple[bytes, int] | None = None
    """Of the model that a path held when it was first loaded, with the release of miai that took it."""

    @classmethod
    def gather(cls, model: Path | Bytes, weights: Bytes | None) -> Self:
        if not isinstance(model, str | os.PathLike | Bytes):
            raise TypeError(f"the model must be a path or bytes, not {type(model).__name__}")
        if not isinstance(weights, Bytes | None):
            raise TypeError(f"the weights must be bytes, not {type(weights).__name__}")
        if isinstance(model, Bytes):
            return cls(bytes(model), None if weights is None else bytes(weights))
        if weights is not None:
            raise UsageError("`weights` goes with a model given as bytes; a model's file names its own weights")
        return cls(absolute(model), None)

    def load(self, config: Handle) -> Handle:
        how: list[Any]
        if isinstance(self.model, str):
            how = [library.miai_model_load, encode_path(self.model, "the model's path")]
        else:
            how = [library.miai_model_load_memory, self.model, len(self.model), self.weights, len(self.weights or b"")]
        model: Handle = call(*how, config, free=library.miai_model_free)
        return model

    def pinned_to(self, model: Handle) -> Self:
        """Notes which model the path held, and refuses another than the one that was noted."""
        if not isinstance(self.model, str):
            return self
        release, found = library.miai_version(), library.miai_model_fingerprint(model)
        if self.fingerprint and self.fingerprint[0] == release and self.fingerprint[1] != found:
            raise FileError(
                f"{self.model} holds another model than when the session was opened. Open a new session for that one; "
                "a session that is opened on bytes takes its weights along when it is pickled"
            )
        return self._replace(fingerprint=(release, found))


def _size(declared: _abi.TensorInfo, axis: int) -> int | str | None:
    if declared.shape[axis] >= 0:
        return int(declared.shape[axis])
    name = decode(declared.dim_names[axis])
    return None if name == "?" else name


class Declarations:
    """A model's inputs or its outputs."""

    def __init__(self, declared: list[_abi.TensorInfo]) -> None:
        self.names = [decode(each.name) for each in declared]
        self.dtypes: dict[str, int] = {decode(each.name): each.dtype for each in declared}
        self.described = [self._describe(each) for each in declared]

    @staticmethod
    def _describe(declared: _abi.TensorInfo) -> TensorInfo:
        dtype = _abi.DTYPES[declared.dtype]
        shape = None if declared.rank < 0 else [_size(declared, axis) for axis in range(declared.rank)]
        numpy_type = TYPES["f32" if dtype == "bf16" else dtype][0]
        return TensorInfo(decode(declared.name), shape, f"tensor({TYPES[dtype][1]})", numpy_type)


def inputs_of(model: Handle) -> Declarations:
    return Declarations([library.miai_model_input(model, i)[0] for i in range(library.miai_model_input_count(model))])


def optional_inputs_of(model: Handle) -> Declarations:
    count = library.miai_model_optional_input_count(model)
    return Declarations([library.miai_model_optional_input(model, i)[0] for i in range(count)])


def feed_types_of(model: Handle) -> dict[str, int]:
    """The type of each input that a run may give."""
    return inputs_of(model).dtypes | optional_inputs_of(model).dtypes


def outputs_of(model: Handle) -> Declarations:
    return Declarations([library.miai_model_output(model, i)[0] for i in range(library.miai_model_output_count(model))])
