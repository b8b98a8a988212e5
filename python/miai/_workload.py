"""A model with its settings and inputs, as `check` and `tune` send them to a child process."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from . import _abi
from ._config import Settings
from ._convert import Array
from ._errors import UsageError
from ._model import Source, feed_types_of
from ._native import Handle, call, decode, library, whole
from ._tensors import Tensors, to_array, to_dims


def sendable(arrays: Mapping[str, ArrayLike] | None) -> Mapping[str, ArrayLike] | None:
    """A buffer or another library's tensor may not pickle. Lists and numbers stay, as they convert more freely."""
    if not isinstance(arrays, Mapping):
        return arrays
    plain = (list, tuple, int, float)
    return {name: value if isinstance(value, plain) else np.asanyarray(value) for name, value in arrays.items()}


class Workload(NamedTuple):
    source: Source
    settings: Settings
    inputs: Mapping[str, ArrayLike] | None
    dims: dict[str, int]
    seed: int

    @classmethod
    def gather(
        cls,
        source: Source,
        settings: Settings,
        inputs: Mapping[str, ArrayLike] | None,
        dims: Mapping[str, int] | None,
        seed: int,
    ) -> Self:
        if inputs is not None and dims:
            raise UsageError("`dims` sizes the inputs that miai makes, so it does not go with `inputs`")
        return cls(source, settings, sendable(inputs), dict(dims or {}), whole(seed, "seed", 64))

    @contextmanager
    def opened(self, batch: int) -> Iterator[tuple[Handle, Handle, Tensors]]:
        """The model, the config and the inputs. Sample inputs have `batch` rows, unless `dims` says otherwise."""
        with self.settings.new_config() as config, self.source.load(config) as model:
            inputs = self._samples(model, batch) if self.inputs is None else self.inputs
            yield model, config, Tensors(inputs, feed_types_of(model))

    def _samples(self, model: Handle, batch: int) -> dict[str, Array]:
        sizes = to_dims(self.dims)
        shapes = (_abi.Tensor * library.miai_model_input_count(model))()
        call(library.miai_model_sample_shapes, model, sizes, len(sizes), batch, self.seed, shapes)
        samples = {}
        for shape in shapes:
            sample = call(library.miai_tensor_sample, model, shape, self.seed, free=library.miai_tensor_free)
            samples[decode(shape.name)] = to_array(sample._as_parameter_[0], sample)
        return samples
