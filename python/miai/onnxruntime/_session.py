"""InferenceSession."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Callable, Collection, Mapping, Sequence

from . import _errors
from ._binding import IOBinding
from ._call import Call
from ._containers import run_with_containers
from ._environment import CPU_PROVIDER, Provider, environment, gather_providers, get_available_providers
from ._library import Handle, api, create, encode, fetch, fetch_text
from ._metadata import ModelMetadata, NodeArg, read_metadata, read_node_args
from ._options import RunOptions, SessionOptions
from ._values import BFLOAT16, KeptValue, OrtValue, require_numpy_type, to_array

if TYPE_CHECKING:
    from ._values import Array

_MOST_CACHED_CALLS = 256
_LIBRARY_ERRORS = tuple(getattr(_errors, name) for name in _errors.__all__)


@functools.lru_cache(maxsize=None)
def _workers(process_id: int) -> ThreadPoolExecutor:
    """The threads of run_async, which a forked child must start anew."""
    return ThreadPoolExecutor(thread_name_prefix="onnxruntime")


def _reason(failure: Exception) -> str:
    """The message without its code."""
    return str(failure).split(" : ", 3)[-1] if isinstance(failure, _LIBRARY_ERRORS) else str(failure)


def _typed(names: Collection[str], types: dict[str, int], role: str) -> list[tuple[str, int]]:
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"an {role}'s name must be a str, not {name!r}")
        if name not in types:
            raise _errors.error(_errors.InvalidArgument, f"Invalid {role} name: {name}. The model has {list(types)}")
    return [(name, types[name]) for name in names]


class InferenceSession:
    """An ONNX model on the backend that the user's config file names. Any number of threads may run it at once."""

    # Optimum and others read the attributes that ONNX Runtime keeps private, so those have the same names here.
    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **ignored: object,
    ) -> None:
        if not isinstance(path_or_bytes, (str, os.PathLike, bytes)):
            raise TypeError(f"the model must be a path or bytes, not {type(path_or_bytes).__name__}")
        if sess_options is not None and not isinstance(sess_options, SessionOptions):
            raise TypeError(f"sess_options must be a SessionOptions, not {type(sess_options).__name__}")
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        self._sess_options = sess_options or SessionOptions()
        self._open(providers, provider_options)

    def _load(self, options: Handle) -> Handle:
        how: list[Any]
        if self._model_path is None:
            how = [api.CreateSessionFromArray, environment(), self._model_bytes, len(self._model_bytes or b"")]
        else:
            how = [api.CreateSession, environment(), encode(self._model_path)]
        return create(*how, options, release=api.ReleaseSession)

    def _open(self, providers: Sequence[Provider] | None, provider_options: Sequence[dict[Any, Any]] | None) -> None:
        wanted = gather_providers(providers, provider_options)
        with self._sess_options._to_library(wanted) as options:
            self._sess = self._load(options)
        # A caller that saw a GPU's provider here would bind that GPU's memory.
        self._provider_options = {name: wanted[name] for name in wanted if name in get_available_providers()}
        self._provider_options.setdefault(CPU_PROVIDER, {})
        self._providers = list(self._provider_options)
        self._inputs_meta = read_node_args(self._sess, "Input")
        self._outputs_meta = read_node_args(self._sess, "Output")
        self._overridable_initializers = read_node_args(self._sess, "OverridableInitializer")
        self._model_meta = read_metadata(self._sess)
        self._required = [each.name for each in self._inputs_meta if not each._is_optional]
        self._containers = {
            arg.name for arg in self._inputs_meta + self._outputs_meta if arg._is_sequence or arg._is_optional
        }
        self._input_types = {arg.name: arg._element_type for arg in self._inputs_meta + self._overridable_initializers}
        self._all_outputs = [arg.name for arg in self._outputs_meta]  # a file may list one twice
        self._output_types = {arg.name: arg._element_type for arg in self._outputs_meta}
        self._calls: dict[tuple[tuple[str, ...], tuple[str, ...]], Call] = {}

    def _require_inputs(self, given: Collection[str]) -> None:
        missing = [name for name in self._required if name not in given]
        if missing:
            raise ValueError(f"Required inputs ({missing}) are missing from input feed ({list(given)}).")

    def _call(self, output_names: Collection[str] | None, input_feed: Mapping[str, object]) -> Call:
        if isinstance(output_names, str):
            raise TypeError(f"the output names must be a list, such as [{output_names!r}]")
        key = inputs, outputs = tuple(input_feed.keys()), tuple(output_names or ())
        call = self._calls.get(key)
        if call is None:
            self._require_inputs(inputs)
            if named := self._containers.intersection((*inputs, *(outputs or self._output_types))):
                raise _errors.error(_errors.NotImplemented, f"only run() takes a sequence or an optional: {named}")
            typed_outputs = _typed(outputs or self._all_outputs, self._output_types, "output")
            if len(self._calls) >= _MOST_CACHED_CALLS:
                self._calls.clear()
            call = self._calls[key] = Call(self._sess, _typed(inputs, self._input_types, "input"), typed_outputs)
        return call

    def _without_nones(self, input_feed: Mapping[str, object]) -> Mapping[str, object]:
        """None stands for an input that is not given."""
        for name in self._required:
            if name in input_feed and input_feed[name] is None:
                raise _errors.error(_errors.Fail, f"input {name!r} is None")
        return {name: value for name, value in input_feed.items() if value is not None}

    def _run_with_containers(
        self, output_names: Collection[str] | None, input_feed: Mapping[str, object], options: RunOptions | None
    ) -> list[Any]:
        self._require_inputs(input_feed)
        inputs = {arg.name: arg for arg in self._inputs_meta + self._overridable_initializers}
        outputs = {arg.name: arg for arg in self._outputs_meta}
        given = {inputs[name]: input_feed[name] for name, _ in _typed(input_feed, self._input_types, "input")}
        wanted = [outputs[name] for name, _ in _typed(output_names or self._all_outputs, self._output_types, "output")]
        return run_with_containers(self._sess, given, wanted, options)

    def run(
        self, output_names: Collection[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Array]:
        """Computes the named outputs, or all for None, with the GIL released."""
        for value in input_feed.values():
            if value is None:
                input_feed = self._without_nones(input_feed)
                break
        if self._containers:
            return self._run_with_containers(output_names, input_feed, run_options)
        call = self._call(output_names, input_feed)
        outputs = call.run(input_feed.values(), run_options)
        if BFLOAT16 in call.output_types:
            require_numpy_type(BFLOAT16)
        return outputs

    def run_with_ort_values(
        self,
        output_names: Collection[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        call = self._call(output_names, input_dict_ort_values)
        return list(map(OrtValue, call.run(input_dict_ort_values.values(), run_options), call.output_types))

    def run_async(
        self,
        output_names: Collection[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread calls `callback(outputs, user_data, error)`, with "" for no error."""
        self._require_inputs(input_feed)
        names, feed = output_names and list(output_names), dict(input_feed)

        def work() -> None:
            try:
                outputs, reason = self.run(names, feed, run_options), ""
            except Exception as failure:
                outputs, reason = [], _reason(failure)
            try:
                callback(outputs, user_data, reason)
            except Exception:  # the executor would hide it
                sys.excepthook(*sys.exc_info())

        _workers(os.getpid()).submit(work)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session is not self:
            raise ValueError("the binding belongs to another session")
        inputs, outputs = iobinding._inputs, iobinding._outputs
        if not outputs:
            raise RuntimeError("Error in execution: no output is bound")
        try:
            call = self._call(outputs, inputs)
            typed = zip(outputs.items(), call.output_types)
            bound = [value and to_array(name, value, kind) for (name, value), kind in typed]
            results = call.run(inputs.values(), run_options, bound)
        except (ValueError, *_LIBRARY_ERRORS) as failure:
            raise RuntimeError(f"Error in execution: {_reason(failure)}") from None
        iobinding._results = {
            name: value or KeptValue(result, kind)
            for (name, value), result, kind in zip(outputs.items(), results, call.output_types)
        }

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._overridable_initializers

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: Sequence[dict[Any, Any]] | None = None
    ) -> None:
        """Opens the model again."""
        self._open(providers, provider_options)

    def disable_fallback(self) -> None:
        """Nothing falls back in any case."""

    def enable_fallback(self) -> None:
        """Has no effect: nothing falls back."""

    def end_profiling(self) -> str:
        return fetch_text(api.SessionEndProfiling, self._sess)

    def get_profiling_start_time_ns(self) -> int:
        return int(fetch(ctypes.c_uint64, api.SessionGetProfilingStartTimeNs, self._sess))
