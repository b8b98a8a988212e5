"""Checking in a child process, and finding the node on which a backend crashes or hangs."""

import ctypes
import math
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from . import _abi
from ._child import Allowance, Failure, Work, perform_in_child
from ._config import Settings
from ._errors import BackendError
from ._model import outputs_of
from ._native import Report, library, report
from ._tensors import Tensors
from ._workload import Workload

_CHECKED_BATCH = 2  # one row would hide a backend that mixes rows up

# docs/checking.md explains these. The command has the same rule.
_SLOWEST_OPERATIONS_PER_SECOND = 1e8
_DEVICE_SECONDS = 60
_PATIENCE = 20
_NO_PIECE = sys.maxsize * 2 + 1


class Check(NamedTuple):
    workload: Workload
    against: Settings | None
    expected: Mapping[str, ArrayLike] | None
    options: dict[str, Any]
    """The plain fields of miai_check_options."""

    def perform(self, announce: Callable[[Work], None]) -> Report:
        def watch(_: int, work: Any) -> None:
            announce(Work(work[0].task.decode(), work[0].is_tested, work[0].piece, work[0].operations))

        options = _abi.CheckOptions(size=ctypes.sizeof(_abi.CheckOptions), **self.options)
        options.watch = _abi.WatchFunction(watch)
        if self.against:
            other = self.against.new_config()
            options.against = other._as_parameter_
        with self.workload.opened(_CHECKED_BATCH) as (model, config, inputs):
            if self.expected is not None:
                outputs = Tensors(self.expected, outputs_of(model).dtypes, "expected output")
                options.expected, options.expected_count = outputs.items, len(outputs.items)
            return report(library.miai_check, model, config, inputs.items, len(inputs.items), options)


def _is_computing(work: Work | None) -> bool:
    return work is not None and work.is_tested and work.task not in ("opening", "closing")


def _allowance(work: Work | None, timeout: float) -> float | None:
    if work is None or math.isinf(work.operations):
        return None
    seconds = timeout if _is_computing(work) else max(timeout, _DEVICE_SECONDS) * (1 if work.is_tested else _PATIENCE)
    return seconds + work.operations / _SLOWEST_OPERATIONS_PER_SECOND


def _within(timeout: float) -> Allowance:
    return partial(_allowance, timeout=timeout)


def _piecewise(check: Check, fatal_piece: int) -> Check:
    return check._replace(against=None, options=check.options | {"piecewise": True, "fatal_piece": fatal_piece})


def _error(failure: Failure) -> BackendError:
    side = "on the side to compare with, " if failure.work and not failure.work.is_tested else ""
    task = failure.work.task if failure.work else "starting"
    return BackendError(f"{side}{failure.crash['message']} while it was {task}")


def check_in_child(check: Check, timeout: float) -> Report:
    outcome = perform_in_child(check, _within(timeout))
    if not isinstance(outcome, Failure):
        return outcome
    if not _is_computing(outcome.work):
        raise _error(outcome)
    search = perform_in_child(_piecewise(check, 0), _within(timeout))
    if isinstance(search, Failure) and search.work and search.work.piece > 0:
        piece, crash = search.work.piece, search.crash
    else:
        # No piece hangs alone, so the whole model may only be slow to compile.
        outcome = perform_in_child(check, _within(_PATIENCE * timeout)) if outcome.crash["kind"] == "hang" else outcome
        if not isinstance(outcome, Failure):
            return outcome
        piece, crash = _NO_PIECE, outcome.crash
    described = perform_in_child(_piecewise(check, piece), _within(timeout))
    if isinstance(described, Failure):
        raise _error(described)
    return described | {"crash": crash}
