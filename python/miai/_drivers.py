"""A GPU's driver does not survive a fork, and may hang a child that calls it. This refuses instead."""

import os

from ._config import Settings
from ._errors import BackendError
from ._native import Report

_GPU_BACKENDS = {"opencl", "metal"}
_opened: set[str] = set()
_inherited: set[str] = set()
os.register_at_fork(after_in_child=lambda: _inherited.update(_opened))


def note_opened(session: Report) -> None:
    _opened.update(_GPU_BACKENDS.intersection(backend["name"] for backend in session["backends"]))


def refuse_inherited(settings: Settings) -> None:
    """Where no backend is named, `auto` or a config file may take any."""
    named = set(settings.keys.get("backend", "auto").replace(",", " ").split())
    lost = _inherited if "auto" in named else _inherited & named
    if lost:
        raise BackendError(
            f"backend '{min(lost)}' was opened before this process was forked, and its driver cannot be used here. "
            "Start processes with 'spawn' or 'forkserver', or name another backend."
        )
