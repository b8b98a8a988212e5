"""Tuning, in a child process: the search is long, and a candidate may crash the driver."""

import ctypes
from collections.abc import Callable
from typing import NamedTuple

from . import _abi
from ._child import Failure, Work, perform_in_child
from ._errors import BackendError
from ._native import Report, library, report
from ._workload import Workload


class _Tune(NamedTuple):
    workload: Workload
    seconds: float

    def perform(self, announce: Callable[[Work], None]) -> Report:
        options = _abi.TuneOptions(ctypes.sizeof(_abi.TuneOptions), self.seconds, self.workload.seed)
        with self.workload.opened(batch=1) as (model, config, inputs):
            return report(library.miai_tune, model, config, inputs.items, len(inputs.items), options)


def tune_in_child(workload: Workload, seconds: float) -> Report:
    outcome = perform_in_child(_Tune(workload, seconds), lambda _: None)
    if isinstance(outcome, Failure):
        raise BackendError(
            f"{outcome.crash['message']} while it was tuned. Finished shapes are stored, and the next tuning skips a "
            "candidate that was running"
        )
    return outcome
