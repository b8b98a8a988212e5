"""Shape inference refuses a bad node with a message that names the file, the node and the cause."""

import numpy as np
import pytest
from support import DTYPES, miai, node, write_manifest

IMAGE = (1, 4, 5, 5)
HEADS = {"q_num_heads": 4, "kv_num_heads": 2}

# An input is an f32 shape, or a type's name followed by its sizes.
BAD_NODES = [
    ("Add", [(2, 3), (4,)], {}, "sizes 3 and 4 do not broadcast"),
    ("Add", [(2,), ("i32", 2)], {}, "one type"),
    ("Add", [(2,)], {}, "Add takes the inputs (a, b), but was given 1"),
    ("Sqrt", [("i32", 2)], {}, "not defined for type i32"),
    ("CountOnes", [(2,)], {}, "not defined for type f32"),
    ("ShiftLeft", [("bool", 2), ("bool", 2)], {}, "not defined for type bool"),
    ("Where", [(2,), (2,), (2,)], {}, "condition must be bool"),
    ("ReduceSum", [(2, 3)], {"axes": [2]}, "axis 2 is out of range for rank 2"),
    ("ReduceSum", [(2, 3)], {"axes": [1, -1]}, "axis 1 is listed twice"),
    ("ReduceSum", [(2, 3), ("i64", 1)], {"axes": [1]}, "both as an attribute and as input"),
    ("Reshape", [(2, 3)], {"shape": [4, 2]}, "do not fill"),
    ("Reshape", [(2, 3)], {"shape": [4, -1]}, "do not fill"),
    ("Reshape", [(2, 3)], {"shape": [-1, -1]}, "only one size may be -1"),
    ("Reshape", [(6,)], {"shape": [6, 0]}, "no axis of the input to copy"),
    ("Reshape", [(2, 3), (2,)], {}, "vector of signed integers"),
    ("Transpose", [(2, 3)], {"perm": [0, 0]}, "axis 0 twice"),
    ("Transpose", [(2, 3)], {"perm": [0]}, "1 entries for rank 2"),
    ("Expand", [(2, 3)], {"shape": [2, 4]}, "do not broadcast"),
    ("Expand", [(1,)], {"shape": [-2]}, "size -2"),
    ("Expand", [(1,)], {"shape": [str(9 - 2**62)]}, "is not between 0 and the limit"),
    ("Reshape", [(2, 3)], {"shape": [str(1 - 2**62)]}, "is not between 0 and the limit"),
    ("Slice", [(4,)], {"starts": [0], "ends": [2], "steps": [0]}, "a step is 0"),
    ("Slice", [(4, 4)], {"starts": [0, 0], "ends": [2]}, "one length"),
    ("Concat", [(2, 3), (2, 4)], {"axis": 0}, "differ: 3 and 4"),
    ("Concat", [(2, 3), (2,)], {"axis": 0}, "must have rank 2"),
    ("Gather", [(2, 3), (2,)], {}, "indices must be integers"),
    ("Gather", [(1,) * 5, ("i32", *(1,) * 5)], {}, "rank 9 is past the limit"),
    ("CumSum", [()], {}, "axis 0 is out of range for rank 0"),
    ("ScatterElements", [(4,), (2,), (2,)], {}, "indices must be integers"),
    ("ScatterElements", [(4, 1), ("i32", 2), (2, 1)], {}, "input 1 must have rank 2"),
    ("ScatterElements", [(4,), ("i32", 2), (3,)], {}, "the indices and the updates differ: 2 and 3"),
    ("ScatterElements", [(4, 3), ("i32", 4, 2), (4, 2)], {}, "off the axis differ: 3 and 2"),
    ("Range", [(1,), (), ()], {}, "must have rank 0"),
    ("MatMul", [(2, 3), (4, 2)], {}, "inner sizes differ: 3 and 4"),
    ("MatMul", [(), (2,)], {}, "scalar"),
    ("MatMul", [(2, 1, 1), (3, 1, 1)], {}, "do not broadcast"),
    ("Conv", [(1, 4, 5), (2, 4, 3)], {}, "must have rank 4"),
    ("Conv", [IMAGE, (2, 3, 3, 3)], {}, "channels of input and weights differ: 4 and 3"),
    ("Conv", [IMAGE, (2, 4, 3, 3), (3,)], {}, "weights and bias differ: 2 and 3"),
    ("Conv", [IMAGE, (3, 2, 3, 3)], {"group": 2}, "does not divide 3"),
    ("Conv", [IMAGE, (2, 4, 3, 3)], {"group": 0}, "group cannot be 0"),
    ("Conv", [IMAGE, (2, 4, 3, 3)], {"kernel_shape": [2, 2]}, "kernel_shape differs"),
    ("Conv", [IMAGE, (2, 4, 3, 3)], {"dilations": [3, 1]}, "larger than the padded input"),
    ("MaxPool", [IMAGE], {"kernel_shape": [2, 2], "strides": [0, 1]}, "strides must be 2 numbers from 1"),
    ("AveragePool", [IMAGE], {"kernel_shape": [2, 2], "pads": [1, 1]}, "pads must be 4 numbers from 0"),
    ("Softmax", [()], {}, "out of range for rank 0"),
    ("BatchNormalization", [IMAGE, (4,), (4,), (4,), (5,)], {}, "differ: 4 and 5"),
    ("LayerNormalization", [(2, 3), (3,)], {"axis": 0}, "must have rank 2"),
    ("RMSNormalization", [(2, 3), (3,)], {"epsilon": -1}, "epsilon must not be negative"),
    ("RotaryEmbedding", [(1, 2, 7), (1, 2, 3), (1, 2, 3)], {}, "differ: 7 and 6"),
    ("RotaryEmbedding", [(3, 2, 6), (2, 2, 3), (2, 2, 3)], {}, "batches of input and table"),
    ("Attention", [(1, 2, 6), (1, 3, 4), (1, 3, 4)], HEADS, "does not divide 6"),
    ("Attention", [(1, 2, 8), (1, 3, 6), (1, 3, 4)], HEADS, "head sizes of queries and keys differ: 2 and 3"),
    ("Attention", [(1, 2, 8), (1, 3, 4), (1, 2, 4)], HEADS, "keys and values differ: 3 and 2"),
    ("Attention", [(1, 2, 8), (1, 3, 4), (1, 3, 4), (1, 2, 2, 3)], HEADS, "scores and mask differ: 4 and 2"),
]


def zeros(spec):
    return np.zeros(spec[1:], DTYPES[spec[0]]) if spec and spec[0] in DTYPES else np.zeros(spec, np.float32)


@pytest.mark.parametrize(("op", "specs", "attrs", "cause"), BAD_NODES, ids=[f"{bad[0]}-{bad[3]}" for bad in BAD_NODES])
def test_a_bad_node_is_refused(tmp_path, op, specs, attrs, cause):
    inputs = {f"x{i}": zeros(spec) for i, spec in enumerate(specs)}
    model = write_manifest(tmp_path, inputs, [{**node(op, inputs, "y", **attrs), "name": "culprit"}], ["y"])
    message = miai("info", model, "--backend", "reference", status=2).stderr
    assert str(model) in message
    for part in ("culprit", cause):
        assert part in message.replace(str(model), "")
