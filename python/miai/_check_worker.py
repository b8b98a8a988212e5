"""The child process in which `miai.check` runs a backend."""

import ctypes
import logging
import os
import threading
import warnings
from collections.abc import Mapping
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from . import _abi
from ._config import Settings
from ._convert import Array
from ._model import Source, feed_types_of, outputs_of
from ._native import Handle, Report, call, decode, library, report
from ._tensors import Tensors, to_array, to_dims

_CHECKED_BATCH = 2  # one row would hide a backend that mixes rows up


class Request(NamedTuple):
    source: Source
    tested: Settings
    against: Settings | None
    inputs: Mapping[str, ArrayLike] | None
    expected: Mapping[str, ArrayLike] | None
    dims: Mapping[str, int] | None
    seed: int
    options: dict[str, Any]
    """The plain fields of miai_check_options."""


class Work(NamedTuple):
    """A miai_check_work: what a backend is about to be asked."""

    task: str
    is_tested: bool
    piece: int
    operations: float


class Log(NamedTuple):
    level: int
    message: str


class _Forwarder(logging.Handler):
    def __init__(self, parent: Connection) -> None:
        super().__init__()
        self._parent = parent

    def emit(self, record: logging.LogRecord) -> None:
        self._parent.send(Log(record.levelno, record.getMessage()))


def _samples(model: Handle, dims: Mapping[str, int] | None, seed: int) -> dict[str, Array]:
    sizes = to_dims(dims)
    shapes = (_abi.Tensor * library.miai_model_input_count(model))()
    call(library.miai_model_sample_shapes, model, sizes, len(sizes), _CHECKED_BATCH, seed, shapes)
    samples = {}
    for shape in shapes:
        sample = call(library.miai_tensor_sample, model, shape, seed, free=library.miai_tensor_free)
        samples[decode(shape.name)] = to_array(sample._as_parameter_[0], sample)
    return samples


def _check(request: Request, parent: Connection) -> Report:
    def announce(_: int, work: Any) -> None:
        parent.send(Work(work[0].task.decode(), work[0].is_tested, work[0].piece, work[0].operations))

    options = _abi.CheckOptions(size=ctypes.sizeof(_abi.CheckOptions), **request.options)
    options.watch = _abi.WatchFunction(announce)
    if request.against:
        other = request.against.new_config()
        options.against = other._as_parameter_
    with request.tested.new_config() as native, request.source.load(native) as loaded:
        inputs = _samples(loaded, request.dims, request.seed) if request.inputs is None else request.inputs
        given = Tensors(inputs, feed_types_of(loaded))
        if request.expected is not None:
            outputs = Tensors(request.expected, outputs_of(loaded).dtypes, "expected output")
            options.expected, options.expected_count = outputs.items, len(outputs.items)
        return report(library.miai_check, loaded, native, given.items, len(given.items), options)


def _end_with(parent: Connection) -> None:
    """The parent sends nothing after its request, so this wakes only when it is gone."""
    parent.poll(None)
    os._exit(1)


def serve(handle: int) -> None:
    """Answers one Request with any number of Work, Log and Warning, and then a report or an exception."""
    parent = Connection(handle)
    request = parent.recv()
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    logging.getLogger("miai").setLevel(logging.DEBUG)
    logging.getLogger("miai").addHandler(_Forwarder(parent))
    warnings.showwarning = lambda message, *_, **__: parent.send(message)
    try:
        parent.send(_check(request, parent))
    except Exception as error:
        parent.send(error)
