"""square.py MODEL: runs the model on 1, 2 and 3."""

import sys

import numpy as np
import onnxruntime

(y,) = onnxruntime.InferenceSession(sys.argv[1]).run(None, {"x": np.array([1, 2, 3], np.float32)})
print(*(f"{value:g}" for value in y))
