"""The class that users hold. It keeps its source and settings, from which a pickled copy opens the same model."""

import os
import threading
import weakref
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from typing import Any, Literal, Self, final, overload

from numpy.typing import ArrayLike

from ._config import Path, Settings, Value
from ._convert import Array
from ._errors import ClosedError
from ._model import Bytes, Source, TensorInfo
from ._native import Report
from ._runner import Runner


@final
class Session:
    """A model on opened backends. Any number of threads may run it at once.

    `model` is the path of a KataGo network, an ONNX model or a manifest, or the bytes of such a file. With bytes,
    `weights` stands for a manifest's safetensors file or an ONNX model's data file.

    `backend`, `device`, `precision` and `threads` set the config keys of those names. They beat `config`, which holds
    any keys, such as {"cpu.isa": "avx2"}, and that beats `config_file`. No file is read unless one is named; True
    searches as the `miai` command does.
    """

    def __init__(
        self,
        model: Path | Bytes,
        *,
        weights: Bytes | None = None,
        backend: str | Sequence[str] | None = None,
        device: int | str | None = None,
        precision: Literal["full", "half"] | None = None,
        threads: int | None = None,
        config: Mapping[str, Value] | None = None,
        config_file: Path | bool | None = None,
    ) -> None:
        settings = Settings.gather(
            config_file, config, backend=backend, device=device, precision=precision, threads=threads
        )
        self._begin(Source.gather(model, weights), settings)
        self._open()

    def _begin(self, source: Source, settings: Settings) -> None:
        self._source: Source | None = source  # None once closed
        self._settings = settings
        self._runner: Runner | None = None
        self._renew_lock()
        _sessions.add(self)

    def _renew_lock(self) -> None:
        self._opening = threading.RLock()

    def _open_source(self) -> Source:
        source = self._source
        if source is None:
            raise ClosedError("the session is closed")
        return source

    def _open(self) -> Runner:
        runner = self._runner
        if runner is None:
            with self._opening:
                runner = self._runner = self._runner or Runner(self._open_source(), self._settings)
                self._source = runner.source
        return runner

    @overload
    def run(self, input_feed: Mapping[str, ArrayLike], /, *, copy: bool = True) -> dict[str, Array]: ...

    @overload
    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike], *, copy: bool = True
    ) -> list[Array]: ...

    @overload
    def run(self, input_feed: Mapping[str, ArrayLike], /, *, keep: Collection[str]) -> dict[str, Any]: ...

    @overload
    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike], *, keep: Collection[str]
    ) -> list[Any]: ...

    def run(
        self, output_names: Any, input_feed: Any = None, *, copy: bool = True, keep: Collection[str] = ()
    ) -> dict[str, Any] | list[Any]:
        """Runs the model, with the GIL released.

        `run(inputs)` gives every output by name. `run(output_names, inputs)` computes only those outputs, or all for
        None, and gives a list.

        Results stay valid whatever becomes of the session. With `copy=False` they are read-only views, which keep
        all of that run's working memory for as long as one of them lives.

        Each output that `keep` names is a Value, which stays on its device. Give it to a later run as an input.
        """
        runner = self._open()
        if input_feed is None:
            names = runner.outputs.names
            return dict(zip(names, runner.run(names, output_names, copy, keep), strict=True))
        wants_all = output_names is None or len(output_names) == 0
        return runner.run(runner.outputs.names if wants_all else output_names, input_feed, copy, keep)

    def prepare(
        self, largest_batch: int, *, dims: Mapping[str, int] | None = None, output_names: Sequence[str] | None = None
    ) -> None:
        """Compiles for every batch size up to `largest_batch`, so that no such run has to.

        `dims` gives the other symbolic sizes, and `output_names` the outputs that those runs will ask for.
        """
        self._open().prepare(largest_batch, dims, [] if output_names is None else output_names)

    def get_inputs(self) -> list[TensorInfo]:
        return deepcopy(self._open().inputs.described)

    def get_overridable_initializers(self) -> list[TensorInfo]:
        """The inputs that have a default, which `get_inputs` does not list. A run may give any of them."""
        return deepcopy(self._open().optional_inputs.described)

    def get_outputs(self) -> list[TensorInfo]:
        return deepcopy(self._open().outputs.described)

    @property
    def metadata(self) -> dict[str, Any]:
        """What the model's file says of itself."""
        return deepcopy(dict(self._open().model_report["metadata"]))

    @property
    def backend(self) -> str:
        """The name of the backend that was taken, or of the first if there are several."""
        return str(self._open().session_report["backends"][0]["name"])

    @property
    def device(self) -> str:
        """The name of that backend's device."""
        return str(self._open().session_report["backends"][0]["device"])

    def info(self, inputs: Mapping[str, ArrayLike] | None = None) -> Report:
        """The `model` and `session` of `miai info --json`. With inputs, also their `plan`, which has the placement."""
        runner = self._open()
        reports = deepcopy({"model": runner.model_report, "session": runner.session_report})
        return reports if inputs is None else {**reports, "plan": runner.plan(inputs)}

    def close(self) -> None:
        """Frees the session's memory and threads, once runs under way and views of results are over."""
        with self._opening:
            self._source = self._runner = None

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**self._open_source()._asdict(), **self._settings._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # It opens on first use: an error while unpickling would kill a pool's worker, and hang its caller.
        source = Source(state["model"], state["weights"], state.get("fingerprint"))
        self._begin(source, Settings(state["file"], state["keys"]))

    def __repr__(self) -> str:
        source = self._source
        if source is None:
            return "<miai.Session, closed>"
        model = repr(source.model) if isinstance(source.model, str) else f"of {len(source.model)} bytes"
        return f"<miai.Session {model}{''.join(f', {key}={text}' for key, text in self._settings.keys.items())}>"


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _after_fork() -> None:
    """A thread that was opening a session stays in the parent, with its lock. The library sees to the rest."""
    for session in _sessions:
        session._renew_lock()


os.register_at_fork(after_in_child=_after_fork)
