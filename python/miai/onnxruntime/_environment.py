"""What belongs to the whole process: the log, the version and the providers."""

from __future__ import annotations

import ctypes
import functools
import operator
import warnings
from typing import Any, Dict, Sequence, Tuple, Union

from ._library import api, base, decode, fetch

Provider = Union[str, Tuple[str, Dict[Any, Any]]]

CPU_PROVIDER = "CPUExecutionProvider"
_OTHER_PROVIDERS = (
    "Tensorrt CUDA MIGraphX ROCM OpenVINO Dnnl VitisAI QNN Nnapi VSINPU Js CoreML Dml Rknpu WebNN WebGpu Xnnpack "
    "CANN Azure"
)
_WARNING, _FATAL = 2, 4


@functools.lru_cache(maxsize=None)
def environment() -> int:
    """It lasts as long as the process."""
    return int(fetch(ctypes.c_void_p, api.CreateEnv, _WARNING, b"Default"))


def set_default_logger_severity(severity: int) -> None:
    """0 is verbose, 1 info, 2 warning, 3 error and 4 fatal."""
    if not 0 <= operator.index(severity) <= _FATAL:
        raise RuntimeError(f"Invalid logging severity {severity}: it must be from 0 to {_FATAL}")
    api.UpdateEnvWithCustomLogLevel(environment(), severity)


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect, as in a release build of ONNX Runtime."""


def enable_telemetry_events() -> None:
    """miai has no telemetry."""


def disable_telemetry_events() -> None:
    """miai has no telemetry."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Does nothing: a backend loads the libraries that it needs."""


def get_version_string() -> str:
    """The release of ONNX Runtime that miai answers for."""
    return decode(base.GetVersionString())


def get_build_info() -> str:
    return decode(api.GetBuildInfoString())


def get_device() -> str:
    """Where the caller's tensors are, whichever backend runs the model."""
    return "CPU"


def get_all_providers() -> list[str]:
    return [*(f"{name}ExecutionProvider" for name in _OTHER_PROVIDERS.split()), CPU_PROVIDER]


def get_available_providers() -> list[str]:
    names = ctypes.POINTER(ctypes.c_char_p)()
    count = fetch(ctypes.c_int, api.GetAvailableProviders, ctypes.byref(names))
    available = [decode(name) for name in names[:count]]
    api.ReleaseAvailableProviders(names, count)
    return available


def gather_providers(
    providers: Sequence[Provider] | None, options: Sequence[dict[Any, Any]] | None
) -> dict[str, dict[str, str]]:
    """Each provider that was asked for, in order, with its options as text."""
    if providers is None:
        return {}
    if isinstance(providers, str):  # ONNX Runtime complains of each letter, and carries on
        providers = [providers]
    if not isinstance(providers, Sequence):
        raise ValueError("'providers' must be a sequence")
    pairs: list[Any] = [(each, {}) if isinstance(each, str) else each for each in providers]
    if options is not None:
        if not isinstance(options, Sequence) or len(options) != len(providers):
            raise ValueError("'provider_options' must be a sequence as long as 'providers'")
        pairs = list(zip(providers, options))
    gathered: dict[str, dict[str, str]] = {}
    for pair in pairs:
        if not (isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str) and isinstance(pair[1], dict)):
            raise ValueError(f"a provider must be a name, or a name and a dict of options, not {pair!r}")
        if pair[0] in gathered:
            warnings.warn(f"Duplicate provider {pair[0]!r} is ignored", stacklevel=4)
        gathered.setdefault(pair[0], {str(key): str(value) for key, value in pair[1].items()})
    return gathered
