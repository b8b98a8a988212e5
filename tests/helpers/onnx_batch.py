"""Many independent ONNX nodes in one model, so that a sweep of attributes costs one run."""

import numpy as np
from onnx_models import agree, helper, make_model, one_op, run_onnxruntime


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


class Batch:
    """`form` is "fixed"; "symbolic", which opens the sizes of each node's first input; or "late", which also gives its
    other inputs at run time."""

    def __init__(self, form, opset=21, seed=0):
        self.form, self.opset = form, opset
        self.rng = np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants, self.shapes, self.expected = [], {}, {}, {}, {}

    def normal(self, *shape, dtype=np.float32):
        return self.rng.standard_normal(shape).astype(dtype)

    def draw(self, low, high, count):
        return self.rng.integers(low, high + 1, count).tolist()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def add(self, op, *arrays, outputs=1, expected=None, **attrs):
        """`expected` is a list of arrays that stands in for ONNX Runtime's answer."""
        stem = f"{op}{len(self.nodes)}"
        names = ["" if array is None else f"{stem}_x{i}" for i, array in enumerate(arrays)]
        results = [f"{stem}_y{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, **attrs))
        for i, array in enumerate(arrays):
            if array is not None:
                (self.inputs if i == 0 or self.form == "late" else self.constants)[names[i]] = np.asarray(array)
        if self.form != "fixed":
            self.shapes[names[0]] = [f"{stem}_{axis}" for axis in range(np.ndim(arrays[0]))]
        if expected is None:
            expected = run_onnxruntime(*one_op(op, arrays, self.opset, outputs=outputs, **attrs)).values()
        self.expected.update(zip(results, expected, strict=True))

    def check(self, folder, *options, tolerance=1e-5):
        model = make_model(self.nodes, self.inputs, list(self.expected), self.opset, self.constants, self.shapes)
        agree(folder, model, self.inputs, *options, tolerance=tolerance, expected=self.expected)
