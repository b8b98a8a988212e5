"""The subcommands that need no session."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from typing import Literal

from numpy.typing import ArrayLike

from . import _abi
from ._config import Path, Settings, Value
from ._convert import Array
from ._errors import UsageError
from ._model import Bytes, Source, feed_types_of, outputs_of
from ._native import Handle, Report, call, decode, encode_path, library, report, whole
from ._tensors import Tensors, to_array, to_dims

_CHECKED_BATCH = 2  # one row would hide a backend that mixes rows up


def backends(*, config: Mapping[str, Value] | None = None, config_file: Path | bool | None = None) -> list[Report]:
    """Each backend that can be found, with its `name`, `devices` and `options`, or the `error` that it gave."""
    with Settings.gather(config_file, config).new_config() as native:
        return list(report(library.miai_report_backends, native)["backends"])


def _samples(model: Handle, dims: Mapping[str, int] | None, seed: int) -> dict[str, Array]:
    sizes = to_dims(dims)
    shapes = (_abi.Tensor * library.miai_model_input_count(model))()
    seed = whole(seed, "seed", 64)
    call(library.miai_model_sample_shapes, model, sizes, len(sizes), _CHECKED_BATCH, seed, shapes)
    samples = {}
    for shape in shapes:
        sample = call(library.miai_tensor_sample, model, shape, seed, free=library.miai_tensor_free)
        samples[decode(shape.name)] = to_array(sample._as_parameter_[0], sample)
    return samples


def _check_options(exact: bool, localise: str, reproducer_dir: Path | None) -> _abi.CheckOptions:
    if localise not in _abi.LOCALISE:
        raise UsageError(f"localise must be one of {', '.join(_abi.LOCALISE)}, not {localise!r}")
    return _abi.CheckOptions(
        size=ctypes.sizeof(_abi.CheckOptions),
        exact=exact,
        localise=_abi.LOCALISE.index(localise),
        reproducer_dir=None if reproducer_dir is None else encode_path(os.fsdecode(reproducer_dir), "reproducer_dir"),
    )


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
    `seed`. The arguments from `weights` on are those of Session.
    """
    if against is not None and expected is not None:
        raise UsageError("give `against` or `expected`, not both")
    if inputs is not None and dims:
        raise UsageError("`dims` sizes the inputs that check makes, so it does not go with `inputs`")
    options = _check_options(exact, localise, reproducer_dir)
    tested = Settings.gather(config_file, config, backend=backend, device=device, precision=precision, threads=threads)
    if against is not None:
        other = tested.with_backend(against).new_config()
        options.against = other._as_parameter_
    with tested.new_config() as native, Source.gather(model, weights).load(native) as loaded:
        given = Tensors(_samples(loaded, dims, seed) if inputs is None else inputs, feed_types_of(loaded))
        if expected is not None:
            outputs = Tensors(expected, outputs_of(loaded).dtypes, "expected output")
            options.expected, options.expected_count = outputs.items, len(outputs.items)
        return report(library.miai_check, loaded, native, given.items, len(given.items), options)
