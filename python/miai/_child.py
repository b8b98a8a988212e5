"""Work in a child process, so that a backend that crashes or hangs takes nothing down, and Ctrl-C ends it at once."""

import logging
import os
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple, Protocol

from ._native import Report

_START = "import sys; sys.path[:] = sys.argv[2:]; from miai._child import serve; serve(int(sys.argv[1]))"


class Work(NamedTuple):
    """A miai_check_work: what a backend is about to be asked."""

    task: str
    is_tested: bool
    piece: int
    operations: float


class Job(Protocol):
    """It is pickled, and performed in the child."""

    def perform(self, announce: Callable[[Work], None]) -> Report: ...


class Failure(NamedTuple):
    """The child crashed or fell silent, after it announced `work`."""

    work: Work | None
    crash: dict[str, Any]


class _Log(NamedTuple):
    level: int
    message: str


Allowance = Callable[[Work | None], float | None]
"""How many seconds the child may be silent on some work. None is no limit."""


def _describe_end(status: int) -> dict[str, Any]:
    if status >= 0:
        return {"kind": "crash", "message": f"the backend ended the process with status {status}"}
    message = f"the backend crashed with signal {-status} ({signal.strsignal(-status)})"
    return {"kind": "crash", "message": message, "signal": -status}


def _listen(child: "subprocess.Popen[bytes]", channel: Connection, allowance: Allowance) -> Report | Failure:
    work = None
    while channel.poll(seconds := allowance(work)):
        try:
            message = channel.recv()
        except (EOFError, ConnectionError):
            return Failure(work, _describe_end(child.wait()))
        if isinstance(message, Work):
            work = message
        elif isinstance(message, _Log):
            logging.getLogger("miai").log(message.level, "%s", message.message)
        elif isinstance(message, Warning):
            warnings.warn(message, stacklevel=5)
        elif isinstance(message, Exception):
            raise message
        else:
            return dict(message)
    return Failure(work, {"kind": "hang", "message": f"the backend gave no answer in {seconds:.4g} s"})


def perform_in_child(job: Job, allowance: Allowance) -> Report | Failure:
    ours, theirs = Pipe()
    command = [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)]
    with ours, theirs, subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]) as child:
        try:
            theirs.close()
            ours.send(job)
            return _listen(child, ours, allowance)
        finally:
            child.kill()


class _Forwarder(logging.Handler):
    def __init__(self, parent: Connection) -> None:
        super().__init__()
        self._parent = parent

    def emit(self, record: logging.LogRecord) -> None:
        self._parent.send(_Log(record.levelno, record.getMessage()))


def _end_with(parent: Connection) -> None:
    """The parent sends nothing after its job, so this wakes only when it is gone."""
    parent.poll(None)
    os._exit(1)


def serve(handle: int) -> None:
    """Answers one Job with any number of Work, log messages and Warning, and then a report or an exception."""
    parent = Connection(handle)
    job: Job = parent.recv()
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    logging.getLogger("miai").setLevel(logging.DEBUG)
    logging.getLogger("miai").addHandler(_Forwarder(parent))
    warnings.showwarning = lambda message, *_, **__: parent.send(message)
    try:
        parent.send(job.perform(parent.send))
    except Exception as error:
        parent.send(error)
