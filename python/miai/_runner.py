"""An opened session of the library, with a context for each call that is under way."""

import ctypes
import math
import weakref
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _abi
from ._config import Settings
from ._convert import Array
from ._errors import UsageError
from ._model import Source, feed_types_of, inputs_of, optional_inputs_of, outputs_of
from ._native import Handle, Report, call, encode, library, report, whole
from ._tensors import LEAST_BYTES_TO_BIND, Copier, Slots, Tensors, names_of, to_array, to_dims
from ._value import Value

# A context that results have borrowed is kept for another run only while fewer than this are idle.
_MOST_IDLE_AFTER_LOANS = 4
# Inputs that grow by more than this say too little about the outputs.
_MOST_GROWTH = 2


class _Context:
    """It remembers the names and sizes of its last run, which the next one most often repeats."""

    def __init__(self, session: Handle, feed_types: Mapping[str, int]) -> None:
        self._handle = call(library.miai_context_new, session, free=library.miai_context_free)
        self._as_parameter_ = ctypes.c_void_p(self._handle._as_parameter_)
        self.holds_plans = False  # it was prepared
        self.is_bound = False  # after an interrupt, to memory that may be gone
        self._feed_types = feed_types
        self._inputs = Slots([], feed_types)
        self._selected: list[str] | None = None
        self._outputs: list[Copier] = []
        self._large: dict[bytes, tuple[tuple[int, ...], np.dtype[Any]]] = {}  # the last run's large outputs
        self._large_for: list[tuple[int, ...]] = []  # the shapes of its inputs
        self._sizes_follow_values = False  # so an output may outgrow its array, which costs a second run
        self._outgrows_inputs = False  # an output grew faster than any input

    def select(self, output_names: Sequence[str]) -> None:
        if isinstance(output_names, str):
            raise TypeError(f"the output names must be a list, such as [{output_names!r}]")
        wanted = list(output_names)
        if self._selected != wanted:
            self._selected = None  # in case of an interrupt
            names = [encode(name, "an output's name") for name in wanted]
            call(library.miai_context_select_outputs, self, (ctypes.c_char_p * len(names))(*names), len(names))
            self._outputs, self._large = [Copier(self._as_parameter_, name) for name in names], {}
            self._selected = wanted

    def _feed(self, feed: Mapping[str, ArrayLike]) -> list[Array]:
        if (names := names_of(feed)) != self._inputs.names:
            self._inputs = Slots(names, self._feed_types)
        return self._inputs.fill(feed)

    def _run(self) -> None:
        call(library.miai_run, self._as_parameter_, self._inputs.items, len(self._inputs.names))

    def run_in_place(self, feed: Mapping[str, ArrayLike]) -> list[_abi.Tensor]:
        _kept = self._feed(feed)
        self._run()
        return [library.miai_output(self, output.name)[0] for output in self._outputs]

    def run(self, feed: Mapping[str, ArrayLike]) -> list[Array]:
        """The results own their memory."""
        inputs = self._feed(feed)
        if self._large and (results := self._run_in_arrays([array.shape for array in inputs])):
            return results
        self._run()
        results, self._large = [], {}
        for output in self._outputs:
            results.append(result := output.copy())
            if output.is_large and not self._sizes_follow_values:
                self._large[output.name] = result.shape, result.dtype
                self._large_for = [array.shape for array in inputs]
        return results

    def run_with_values(self, feed: Mapping[str, ArrayLike], keep: Collection[str]) -> list[Any]:
        """The outputs in `keep` are Values, and the others own their memory."""
        if isinstance(keep, str):
            raise TypeError(f"keep must be a list of names, such as [{keep!r}]")
        given = {encode(name, "an input's name"): v._handle for name, v in feed.items() if type(v) is Value}
        kept = {
            encode(name, "an output's name"): call(library.miai_value_new, free=library.miai_value_free)
            for name in keep
        }
        _arrays = self._feed({name: value for name, value in feed.items() if type(value) is not Value})
        bindings = [(library.miai_context_bind_input_value, *pair) for pair in given.items()]
        bindings += [(library.miai_context_bind_output_value, *pair) for pair in kept.items()]
        self.is_bound = True
        try:
            for bind, name, handle in bindings:
                call(bind, self, name, handle)
            self._run()
            return [Value(kept[output.name]) if output.name in kept else output.copy() for output in self._outputs]
        finally:
            for bind, name, _ in bindings:
                bind(self, name, None, None)
            self.is_bound = False

    def _run_in_arrays(self, shapes: list[tuple[int, ...]]) -> list[Array]:
        """Writes the large outputs straight into new arrays. Gives nothing if their sizes could not be foreseen."""
        if shapes == self._large_for:
            results = self._run_bound({name: np.empty(*layout) for name, layout in self._large.items()})
            layouts = self._large
            if not results or self._note_layouts(results) != layouts:
                self._large, self._sizes_follow_values = {}, True
            return results
        if self._outgrows_inputs or len(shapes) != len(self._large_for):
            return []
        # A decoder's caches grow with each token, and no faster than its inputs.
        changes = set(zip(shapes, self._large_for, strict=True))  # few, as layers are alike
        growth = max(math.prod(new) / max(math.prod(old), 1) for new, old in changes)
        if growth > _MOST_GROWTH:
            return []
        room = {name: (int(math.prod(shape) * growth) + 1, dtype) for name, (shape, dtype) in self._large.items()}
        results = self._run_bound({name: np.empty(*layout) for name, layout in room.items()})
        self._outgrows_inputs = not results
        if results:
            self._large_for = shapes
            self._note_layouts(results)
        return results

    def _note_layouts(self, results: list[Array]) -> dict[bytes, tuple[tuple[int, ...], np.dtype[Any]]]:
        pairs = zip(self._outputs, results, strict=True)
        self._large = {
            output.name: (result.shape, result.dtype)
            for output, result in pairs
            if result.nbytes >= LEAST_BYTES_TO_BIND and (output.is_large or output.name in self._large)
        }
        return self._large

    def _run_bound(self, bound: dict[bytes, Array]) -> list[Array]:
        """Gives nothing if an output does not fit its array."""
        self.is_bound = True
        try:
            for name, array in bound.items():
                call(library.miai_context_bind_output, self, name, array.ctypes.data, array.nbytes)
            self._run()
            shapes = {name: self._shape_of(name) for name in bound}
            unused = dict(bound)  # a name may be wanted twice
            results = [unused.pop(each.name) if each.name in unused else each.copy() for each in self._outputs]
        except UsageError:
            return []
        finally:
            for name in bound:
                call(library.miai_context_bind_output, self, name, None, 0)
            self.is_bound = False
        for name, array in bound.items():
            array.resize(shapes[name], refcheck=False)  # gives back the room that was not needed
        return results

    def _shape_of(self, name: bytes) -> tuple[int, ...]:
        tensor = library.miai_output(self, name)[0]
        return tuple(tensor.shape[: tensor.rank])


class _Loan:
    """What the views of one run keep alive. It has their context until the last of them goes."""

    def __init__(self, context: _Context, idle: "weakref.ref[deque[_Context]]") -> None:
        weakref.finalize(self, self._end, context, idle).atexit = False

    @staticmethod
    def _end(context: _Context, lender: "weakref.ref[deque[_Context]]") -> None:
        idle = lender()
        if idle is not None and (context.holds_plans or len(idle) < _MOST_IDLE_AFTER_LOANS):
            idle.append(context)


class Runner:
    """It takes no lock, since the collector may end a loan in any thread at any moment."""

    def __init__(self, source: Source, settings: Settings) -> None:
        # The model is freed at once, to give back the weights that folding replaced.
        with settings.new_config() as config, source.load(config) as model:
            self.source = source.pinned_to(model)
            self.session: Handle = call(library.miai_session_new, model, config, free=library.miai_session_free)
            self.inputs, self.outputs = inputs_of(model), outputs_of(model)
            self.optional_inputs, self.feed_types = optional_inputs_of(model), feed_types_of(model)
            self.model_report = report(library.miai_report_model, model)
        self.session_report = report(library.miai_report_session, self.session)
        self._idle: deque[_Context] = deque()

    def _take(self) -> _Context:
        try:
            return self._idle.pop()
        except IndexError:
            pass
        return _Context(self.session, self.feed_types)

    @contextmanager
    def _context(self) -> Iterator[_Context]:
        context = self._take()
        try:
            yield context
        finally:
            self._idle.append(context)

    def run(
        self, output_names: Sequence[str], feed: Mapping[str, ArrayLike], copy: bool, keep: Collection[str]
    ) -> list[Any]:
        context, is_lent = self._take(), False
        try:
            context.select(output_names)
            if (names_of(feed) and Value in map(type, feed.values())) or keep:
                return context.run_with_values(feed, keep)
            if copy:
                return context.run(feed)
            tensors = context.run_in_place(feed)
            is_lent = True  # first, so that an interrupt cannot leave the context both lent and idle
            loan = _Loan(context, weakref.ref(self._idle))
            return [to_array(tensor, loan) for tensor in tensors]
        finally:
            if not (is_lent or context.is_bound):
                self._idle.append(context)

    def prepare(self, largest_batch: int, dims: Mapping[str, int] | None, output_names: Sequence[str]) -> None:
        sizes = to_dims(dims)
        with self._context() as context:
            context.select(output_names)
            call(library.miai_context_prepare, context, whole(largest_batch, "the largest batch"), sizes, len(sizes))
            context.holds_plans = True

    def plan(self, feed: Mapping[str, ArrayLike]) -> Report:
        inputs = Tensors(feed, self.feed_types)
        with self._context() as context:
            context.select([])
            return report(library.miai_report_plan, context, inputs.items, len(inputs.items))
