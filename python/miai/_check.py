"""Checking in a child process, so that a backend that crashes or hangs is named and takes nothing down."""

import logging
import math
import signal
import subprocess
import sys
import warnings
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple

from ._check_worker import Log, Request, Work
from ._errors import BackendError
from ._native import Report

_START = "import sys; sys.path[:] = sys.argv[2:]; from miai._check_worker import serve; serve(int(sys.argv[1]))"

# docs/checking.md explains these. The command has the same rule.
_SLOWEST_OPERATIONS_PER_SECOND = 1e8
_DEVICE_SECONDS = 60
_PATIENCE = 20
_NO_PIECE = sys.maxsize * 2 + 1


class _Failure(NamedTuple):
    work: Work | None
    crash: dict[str, Any]


def _is_computing(work: Work | None) -> bool:
    return work is not None and work.is_tested and work.task not in ("opening", "closing")


def _allowance(work: Work | None, timeout: float) -> float | None:
    if work is None or math.isinf(work.operations):
        return None
    seconds = timeout if _is_computing(work) else max(timeout, _DEVICE_SECONDS) * (1 if work.is_tested else _PATIENCE)
    return seconds + work.operations / _SLOWEST_OPERATIONS_PER_SECOND


def _describe_end(status: int) -> dict[str, Any]:
    if status >= 0:
        return {"kind": "crash", "message": f"the backend ended the process with status {status}"}
    message = f"the backend crashed with signal {-status} ({signal.strsignal(-status)})"
    return {"kind": "crash", "message": message, "signal": -status}


def _listen(child: "subprocess.Popen[bytes]", channel: Connection, timeout: float) -> Report | _Failure:
    work = None
    while channel.poll(seconds := _allowance(work, timeout)):
        try:
            message = channel.recv()
        except (EOFError, ConnectionError):
            return _Failure(work, _describe_end(child.wait()))
        if isinstance(message, Work):
            work = message
        elif isinstance(message, Log):
            logging.getLogger("miai").log(message.level, "%s", message.message)
        elif isinstance(message, Warning):
            warnings.warn(message, stacklevel=5)
        elif isinstance(message, Exception):
            raise message
        else:
            return dict(message)
    return _Failure(work, {"kind": "hang", "message": f"the backend gave no answer in {seconds:.4g} s"})


def _attempt(request: Request, timeout: float) -> Report | _Failure:
    ours, theirs = Pipe()
    command = [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)]
    with ours, theirs, subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]) as child:
        try:
            theirs.close()
            ours.send(request)
            return _listen(child, ours, timeout)
        finally:
            child.kill()


def _piecewise(request: Request, fatal_piece: int) -> Request:
    return request._replace(against=None, options=request.options | {"piecewise": True, "fatal_piece": fatal_piece})


def _error(failure: _Failure) -> BackendError:
    side = "on the side to compare with, " if failure.work and not failure.work.is_tested else ""
    task = failure.work.task if failure.work else "starting"
    return BackendError(f"{side}{failure.crash['message']} while it was {task}")


def check_in_child(request: Request, timeout: float) -> Report:
    outcome = _attempt(request, timeout)
    if not isinstance(outcome, _Failure):
        return outcome
    if not _is_computing(outcome.work):
        raise _error(outcome)
    search = _attempt(_piecewise(request, 0), timeout)
    if isinstance(search, _Failure) and search.work and search.work.piece > 0:
        piece, crash = search.work.piece, search.crash
    else:
        # No piece hangs alone, so the whole model may only be slow to compile.
        outcome = _attempt(request, _PATIENCE * timeout) if outcome.crash["kind"] == "hang" else outcome
        if not isinstance(outcome, _Failure):
            return outcome
        piece, crash = _NO_PIECE, outcome.crash
    described = _attempt(_piecewise(request, piece), timeout)
    if isinstance(described, _Failure):
        raise _error(described)
    return described | {"crash": crash}
