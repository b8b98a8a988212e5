"""ONNX Runtime's tools, such as onnxruntime.quantization, come from the real package if that is installed.

They are plain Python over the public interface, so their sessions run on miai. Optimum imports them as it starts.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

_TOOLS = {f"onnxruntime.{name}" for name in ("backend", "datasets", "quantization", "tools", "transformers")}


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _TOOLS:
            return None
        spec = PathFinder.find_spec(name, [os.path.join(folder, "onnxruntime") for folder in sys.path])
        if spec is None:
            raise ModuleNotFoundError(
                f"No module named {name!r}: miai stands in for ONNX Runtime's inference, and takes its tools from the "
                "real package. Install onnxruntime in this environment, outside `miai exec`",
                name=name,
            )
        return spec


def offer() -> None:
    sys.meta_path.append(_Finder)
