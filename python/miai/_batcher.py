"""Joining the runs of many threads into batches."""

import ctypes
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn, Self, final

from numpy.typing import ArrayLike

from . import _abi
from ._convert import Array
from ._errors import ClosedError, UsageError
from ._native import Handle, call, encode, library, whole
from ._session import Session
from ._tensors import Tensors, to_array, to_dims


class BatchCounts(NamedTuple):
    """How many batches a batcher has started, and the rows in them."""

    batches: int
    rows: int


class _Open(NamedTuple):
    """What a call holds on to, so that a close in another thread frees nothing under it."""

    batcher: Handle
    idle_requests: deque[Handle]


def _positive(number: int, what: str) -> int:
    """The library would take 0 for its default."""
    if whole(number, what) == 0:
        raise UsageError(f"{what} must be at least 1")
    return number


def _counts_of(batcher: Handle) -> BatchCounts:
    batches, rows = ctypes.c_uint64(), ctypes.c_uint64()
    library.miai_batcher_counts(batcher, batches, rows)
    return BatchCounts(batches.value, rows.value)


@final
class Batcher:
    """One queue in front of one or more sessions of the same model. Any number of threads may call `run` at once.

    Whenever a session is free, it takes the calls that are waiting, up to `largest_batch` rows. It never waits for
    more. Each session works on `batches_in_flight` batches at a time: by default 2 on a GPU, and otherwise 1. With
    `output_names`, only those outputs are computed.
    """

    def __init__(
        self,
        sessions: Session | Sequence[Session],
        *,
        largest_batch: int = 16,
        batches_in_flight: int | None = None,
        output_names: Sequence[str] | None = None,
    ) -> None:
        listed = sessions if isinstance(sessions, Sequence) else [sessions]
        if not all(isinstance(session, Session) for session in listed):
            raise TypeError(f"a batcher takes a miai.Session or a list of them, not {sessions!r}")
        if isinstance(output_names, str):
            raise TypeError(f"the output names must be a list, such as [{output_names!r}]")
        runners = [session._open() for session in listed]
        chosen = [] if output_names is None else list(output_names)
        names = (ctypes.c_char_p * len(chosen))(*(encode(name, "an output's name") for name in chosen))
        options = _abi.BatcherOptions(
            size=ctypes.sizeof(_abi.BatcherOptions),
            largest_batch=_positive(largest_batch, "largest_batch"),
            batches_in_flight=0 if batches_in_flight is None else _positive(batches_in_flight, "batches_in_flight"),
            outputs=names,
            output_count=len(names),
        )
        pointers = (ctypes.c_void_p * len(runners))(*(runner.session._as_parameter_ for runner in runners))
        batcher = call(library.miai_batcher_new, pointers, len(pointers), options, free=library.miai_batcher_free)
        self._state: _Open | BatchCounts = _Open(batcher, deque())  # the final counts once closed
        self._feed_types = runners[0].feed_types
        self._outputs = {name: encode(name, "an output's name") for name in chosen or runners[0].outputs.names}

    def _open(self) -> _Open:
        state = self._state
        if not isinstance(state, _Open):
            raise ClosedError("the batcher is closed")
        return state

    def run(self, inputs: Mapping[str, ArrayLike], /) -> dict[str, Array]:
        """Queues from 1 to `largest_batch` rows, and waits with the GIL released. Gives those rows of each output."""
        batcher, idle = self._open()
        tensors = Tensors(inputs, self._feed_types)
        try:
            request = idle.pop()
        except IndexError:
            request = None
        request = request or call(library.miai_request_new, batcher, free=library.miai_request_free)
        try:
            call(library.miai_request_run, request, tensors.items, len(tensors.items))
            return {name: to_array(library.miai_request_output(request, key)[0]) for name, key in self._outputs.items()}
        finally:
            idle.append(request)

    def prepare(self, *, dims: Mapping[str, int] | None = None) -> None:
        """Compiles for every batch size on every session. Call it once for each set of other sizes, `dims`."""
        sizes = to_dims(dims)
        call(library.miai_batcher_prepare, self._open().batcher, sizes, len(sizes))

    @property
    def counts(self) -> BatchCounts:
        """The batches so far, and their rows. They can still be read after `close`."""
        state = self._state
        return _counts_of(state.batcher) if isinstance(state, _Open) else state

    def close(self) -> None:
        """Makes later runs raise ClosedError, waits for the queued ones, and ends the batcher's threads."""
        state = self._state
        if isinstance(state, _Open):
            library.miai_batcher_close(state.batcher)
            self._state = _counts_of(state.batcher)

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a miai.Batcher cannot be pickled or copied; send its sessions, and make a batcher of them")
