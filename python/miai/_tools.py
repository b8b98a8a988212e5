"""The subcommands that need no session."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from . import _abi
from ._check import Check, check_in_child
from ._config import Path, Settings, Value
from ._errors import UsageError
from ._model import Bytes, Source
from ._native import Report, encode_path, library, report
from ._tune import tune_in_child
from ._workload import Workload, sendable


def backends(*, config: Mapping[str, Value] | None = None, config_file: Path | bool | None = None) -> list[Report]:
    """Each backend that can be found, with its `name`, `devices` and `options`, or the `error` that it gave."""
    with Settings.gather(config_file, config).new_config() as native:
        return list(report(library.miai_report_backends, native)["backends"])


def _check_options(exact: bool, localise: str, reproducer_dir: Path | None) -> dict[str, Any]:
    if localise not in _abi.LOCALISE:
        raise UsageError(f"localise must be one of {', '.join(_abi.LOCALISE)}, not {localise!r}")
    folder = None if reproducer_dir is None else encode_path(os.fsdecode(reproducer_dir), "reproducer_dir")
    return {"exact": exact, "localise": _abi.LOCALISE.index(localise), "reproducer_dir": folder}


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
    options = _check_options(exact, localise, reproducer_dir)
    tested = Settings.gather(config_file, config, backend=backend, device=device, precision=precision, threads=threads)
    other = None if against is None else tested.with_backend(against)
    workload = Workload.gather(Source.gather(model, weights), tested, inputs, dims, seed)
    return check_in_child(Check(workload, other, sendable(expected), options), timeout)


def tune(
    model: Path | Bytes,
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    dims: Mapping[str, int] | None = None,
    seconds: float = 30,
    seed: int = 1,
    weights: Bytes | None = None,
    backend: str | Sequence[str] | None = None,
    device: int | str | None = None,
    precision: Literal["full", "half"] | None = None,
    threads: int | None = None,
    config: Mapping[str, Value] | None = None,
    config_file: Path | bool | None = None,
) -> Report:
    """Finds and stores the fastest kernels for a model, and gives the report of `miai tune --json`.

    Sessions that open later with the same settings use them. The shapes are those of `inputs`, or else follow from
    `dims`, with a batch of 1 by default. `seconds` is the budget, besides compiling. The tuner runs in a child process,
    so a crash raises BackendError. The arguments from `weights` on are those of Session.
    """
    if not 0 < seconds < math.inf:
        raise UsageError(f"seconds must be positive and finite, not {seconds!r}")
    tuned = Settings.gather(config_file, config, backend=backend, device=device, precision=precision, threads=threads)
    return tune_in_child(Workload.gather(Source.gather(model, weights), tuned, inputs, dims, seed), float(seconds))
