"""What a type checker must make of the package. scripts/lint checks this file; nothing runs it."""

from pathlib import Path
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import miai

with miai.Session(Path("model.onnx"), backend=["opencl", "cpu"], config={"plugin_path": [Path("plugins")]}) as session:
    feed = {"x": np.zeros(3, np.float32)}
    assert_type(session.run(feed), dict[str, NDArray[Any]])
    assert_type(session.run({"x": [1, 2]}, copy=False), dict[str, NDArray[Any]])
    assert_type(session.run(None, feed), list[NDArray[Any]])
    assert_type(session.run(output_names=["y"], input_feed=feed), list[NDArray[Any]])
    assert_type(session.get_inputs()[0].name, str)
    assert_type(miai.check(b"", feed), dict[str, Any])
    assert_type(miai.tune("model.onnx", dims={"batch": 8}, seconds=1), dict[str, Any])
    with miai.Batcher([session], largest_batch=8) as batcher:
        assert_type(batcher.run(feed), dict[str, NDArray[Any]])
        assert_type(batcher.counts.rows, int)

    # An ignore that is not needed is an error.
    session.run(["y"])  # type: ignore[call-overload]
    miai.Session("model.onnx", precision="double")  # type: ignore[arg-type]
