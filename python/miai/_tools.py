"""The subcommands that need no session."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _abi
from ._check import check_in_child
from ._check_worker import Request
from ._config import Path, Settings, Value
from ._errors import UsageError
from ._model import Bytes, Source
from ._native import Report, encode_path, library, report, whole


def backends(*, config: Mapping[str, Value] | None = None, config_file: Path | bool | None = None) -> list[Report]:
    """Each backend that can be found, with its `name`, `devices` and `options`, or the `error` that it gave."""
    with Settings.gather(config_file, config).new_config() as native:
        return list(report(library.miai_report_backends, native)["backends"])


def _check_options(exact: bool, localise: str, reproducer_dir: Path | None) -> dict[str, Any]:
    if localise not in _abi.LOCALISE:
        raise UsageError(f"localise must be one of {', '.join(_abi.LOCALISE)}, not {localise!r}")
    folder = None if reproducer_dir is None else encode_path(os.fsdecode(reproducer_dir), "reproducer_dir")
    return {"exact": exact, "localise": _abi.LOCALISE.index(localise), "reproducer_dir": folder}


def _sendable(arrays: Mapping[str, ArrayLike] | None) -> Mapping[str, ArrayLike] | None:
    """A buffer or another library's tensor may not pickle. Lists and numbers stay, as they convert more freely."""
    if not isinstance(arrays, Mapping):
        return arrays
    plain = (list, tuple, int, float)
    return {name: value if isinstance(value, plain) else np.asanyarray(value) for name, value in arrays.items()}


def check(
    model: Path | Bytes,
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    against: str | None = None,
    expected: Mapping[str, ArrayLike] | None = None,
    exact: bool = False,
    localise: Literal["mismatch", "always", "never"] = "mismatch",
    reproducer_dir: Path | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 1,
    timeout: float = 25,
    weights: Bytes | None = None,
    backend: str | Sequence[str] | None = None,
    device: int | str | None = None,
    precision: Literal["full", "half"] | None = None,
    threads: int | None = None,
    config: Mapping[str, Value] | None = None,
    config_file: Path | bool | None = None,
) -> Report:
    """Runs a model on a backend and on `reference`, and gives the report of `miai check --json`.

    A mismatch is no exception: read `passed`, and `localisation` for the node at fault. The other side may instead be
    the backend `against`, or the arrays in `expected`. Without `inputs`, it makes plausible ones from `dims` and
    `seed`. The backend runs in a child process. If it crashes, or is silent on a small node for `timeout` seconds, the
    report has `crash`. The arguments from `weights` on are those of Session.
    """
    if against is not None and expected is not None:
        raise UsageError("give `against` or `expected`, not both")
    if inputs is not None and dims:
        raise UsageError("`dims` sizes the inputs that check makes, so it does not go with `inputs`")
    options = _check_options(exact, localise, reproducer_dir)
    tested = Settings.gather(config_file, config, backend=backend, device=device, precision=precision, threads=threads)
    other = None if against is None else tested.with_backend(against)
    source, sizes, seed = Source.gather(model, weights), dict(dims or {}), whole(seed, "seed", 64)
    request = Request(source, tested, other, _sendable(inputs), _sendable(expected), sizes, seed, options)
    return check_in_child(request, timeout)
