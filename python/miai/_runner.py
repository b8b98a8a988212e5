"""An opened session of the library, with a context for each call that is under way."""

import ctypes
import weakref
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from numpy.typing import ArrayLike

from ._config import Settings
from ._convert import Array
from ._model import Source, feed_types_of, inputs_of, optional_inputs_of, outputs_of
from ._native import Handle, Report, call, encode, library, report, whole
from ._tensors import Tensors, to_array, to_dims

# A context that results have borrowed is kept for another run only while fewer than this are idle.
_MOST_IDLE_AFTER_LOANS = 4


class _Context:
    def __init__(self, session: Handle) -> None:
        self._as_parameter_ = call(library.miai_context_new, session, free=library.miai_context_free)
        self.holds_plans = False  # it was prepared
        self._selected: tuple[list[str], list[bytes]] | None = None

    def select(self, output_names: Sequence[str]) -> list[bytes]:
        if isinstance(output_names, str):
            raise TypeError(f"the output names must be a list, such as [{output_names!r}]")
        wanted = list(output_names)
        if self._selected is None or self._selected[0] != wanted:
            self._selected = None  # in case of an interrupt
            names = [encode(name, "an output's name") for name in wanted]
            call(library.miai_context_select_outputs, self, (ctypes.c_char_p * len(names))(*names), len(names))
            self._selected = wanted, names
        return self._selected[1]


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
        return _Context(self.session)

    @contextmanager
    def _context(self) -> Iterator[_Context]:
        context = self._take()
        try:
            yield context
        finally:
            self._idle.append(context)

    def run(self, output_names: Sequence[str], feed: Mapping[str, ArrayLike], copy: bool) -> list[Array]:
        inputs = Tensors(feed, self.feed_types)
        context, loan, is_lent = self._take(), None, False
        try:
            names = context.select(output_names)
            call(library.miai_run, context, inputs.items, len(inputs.items))
            if not copy:
                is_lent = True  # first, so that an interrupt cannot leave the context both lent and idle
                loan = _Loan(context, weakref.ref(self._idle))
            return [to_array(library.miai_output(context, name)[0], loan) for name in names]
        finally:
            if not is_lent:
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
