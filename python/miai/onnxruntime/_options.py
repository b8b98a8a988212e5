"""The options of a session and of a run."""

from __future__ import annotations

import ctypes
import operator
from enum import IntEnum
from typing import Any, Callable, Sequence

import numpy as np

from ._environment import CPU_PROVIDER
from ._library import Handle, api, c_array, c_texts, create, encode
from ._values import OrtValue, to_library


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Options:
    """A public attribute must be one that the class declares, and keeps the type of its default."""

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            kind = type(getattr(self, name))
            if kind is bool and not isinstance(value, (str, bytes)):
                value = bool(value)
            elif kind is int:
                value = operator.index(value)
                if ctypes.c_int(value).value != value:
                    raise TypeError(f"{name} is out of range: {value}")
            elif not isinstance(value, kind):
                raise TypeError(f"{name} must be a {kind.__name__}, not {value!r}")
        super().__setattr__(name, value)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} has no entry with the key {key!r}")
        return self._entries[key]


class SessionOptions(_Options):
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    intra_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    def __init__(self) -> None:
        super().__init__()
        self._providers: dict[str, dict[str, str]] = {}
        self._calls: list[tuple[Callable[..., None], tuple[object, ...]]] = []  # for each session's own options
        self._borrowed: list[object] = []  # what their arguments point to

    def _defer(self, function: Callable[..., None], *arguments: object) -> None:
        self._calls.append((function, arguments))

    def _borrow(self, value: OrtValue) -> ctypes.c_void_p:
        handle = to_library(value)
        self._borrowed += [value, handle]
        pointer: ctypes.c_void_p = handle.pointer
        return pointer

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._defer(api.AddSessionConfigEntry, encode(key), encode(value))
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._defer(api.AddFreeDimensionOverrideByName, encode(name), operator.index(size))

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._defer(api.AddFreeDimensionOverride, encode(denotation), operator.index(size))

    def add_initializer(self, name: str, value: OrtValue) -> None:
        self._defer(api.AddInitializer, encode(name), self._borrow(value))

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        if len(names) != len(values):
            raise RuntimeError("there must be as many names as values")
        pointers = c_array(ctypes.c_void_p, map(self._borrow, values))
        self._defer(api.AddExternalInitializers, c_texts(names), pointers, len(names))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        if not len(names) == len(buffers) == len(lengths):
            raise RuntimeError("there must be as many names as buffers and lengths")
        files = [np.frombuffer(buffer, np.uint8, length) for buffer, length in zip(buffers, lengths)]
        self._borrowed += files
        pointers = c_array(ctypes.c_void_p, (file.ctypes.data for file in files))
        sizes = c_array(ctypes.c_size_t, (file.size for file in files))
        self._defer(api.AddExternalInitializersFromFilesInMemory, c_texts(names), pointers, sizes, len(names))

    def register_custom_ops_library(self, path: str) -> None:
        self._defer(api.RegisterCustomOpsLibrary_V2, encode(path))

    def add_provider(self, name: str, options: dict[str, str]) -> None:
        self._providers[name] = dict(options)

    def has_providers(self) -> bool:
        return bool(self._providers)

    def _to_library(self, providers: dict[str, dict[str, str]]) -> Handle:
        """The switches for ONNX Runtime's own memory planner and scheduler have nothing to act on, and stay here."""
        options = create(api.CreateSessionOptions, release=api.ReleaseSessionOptions)
        api.SetIntraOpNumThreads(options, self.intra_op_num_threads)
        api.SetInterOpNumThreads(options, self.inter_op_num_threads)
        api.SetSessionExecutionMode(options, self.execution_mode)
        api.SetSessionGraphOptimizationLevel(options, self.graph_optimization_level)
        api.SetDeterministicCompute(options, self.use_deterministic_compute)
        if self.logid:
            api.SetSessionLogId(options, encode(self.logid))
        if self.log_severity_level >= 0:
            api.SetSessionLogSeverityLevel(options, self.log_severity_level)
        if self.optimized_model_filepath:
            api.SetOptimizedModelFilePath(options, encode(self.optimized_model_filepath))
        if self.enable_profiling:
            api.EnableProfiling(options, encode(self.profile_file_prefix))
        for function, arguments in self._calls:
            function(options, *arguments)
        for name, settings in (providers or self._providers).items():
            if name != CPU_PROVIDER:
                keys, values = c_texts(settings), c_texts(settings.values())
                api.SessionOptionsAppendExecutionProvider(options, encode(name), keys, values, len(settings))
        return options


class RunOptions(_Options):
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    def __init__(self) -> None:
        super().__init__()
        self._handle = create(api.CreateRunOptions, release=api.ReleaseRunOptions)
        self._terminate = False

    @property
    def terminate(self) -> bool:
        """Any thread may set this, to stop the runs that use these options."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        (api.RunOptionsSetTerminate if value else api.RunOptionsUnsetTerminate)(self._handle)
        self._terminate = value

    def add_run_config_entry(self, key: str, value: str) -> None:
        api.AddRunConfigEntry(self._handle, encode(key), encode(value))
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)
