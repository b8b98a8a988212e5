"""Files that bend ONNX's rules as exporters do, and the forms of opsets 1 to 6."""

import time

import numpy as np
import pytest
from onnx_models import agree, helper, make_model, one_op, onnx, refusal, save
from support import miai

op = helper.make_node
rng = np.random.default_rng(0)
X = rng.standard_normal((2, 3, 4, 5)).astype(np.float32)


def subgraph(nodes, outputs, inputs=()):
    declared = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
    return helper.make_graph(nodes, "inner", inputs, declared)


def branching_nodes():
    """The branches read what the outer graph computes, and one of them has the name of the If's own output."""
    yes = subgraph([op("Neg", ["inner"], ["chosen"]), op("Mul", ["a", "b"], ["inner"])], ["chosen"])
    no = subgraph([op("Abs", ["b"], ["other"])], ["other"])
    return [
        op("Exp", ["x"], ["a"]),
        op("Sin", ["a"], ["b"]),
        op("If", ["flag"], ["chosen"], then_branch=yes, else_branch=no),
        op("Add", ["chosen", "x"], ["y"]),
    ]


@pytest.mark.parametrize("order", [(3, 2, 1, 0), (2, 0, 3, 1)])
@pytest.mark.parametrize("flag", [True, False])
def test_nodes_may_come_in_any_order(tmp_path, order, flag):
    inputs = {"x": X, "flag": np.array(flag)}
    a, b = np.exp(X), np.sin(np.exp(X))
    model = make_model([branching_nodes()[i] for i in order], inputs, ["y"])
    agree(tmp_path, model, inputs, expected={"y": (-a * b if flag else np.abs(b)) + X})


def test_a_function_is_sorted_and_pruned_too(tmp_path):
    nodes = [op("Neg", ["h"], ["out"]), op("Unheard", ["h"], ["unused"]), op("Exp", ["in"], ["h"])]
    function = helper.make_function("local", "F", ["in"], ["out"], nodes, [helper.make_opsetid("", 21)])
    calls = [op("F", ["h"], ["y"], domain="local"), op("F", ["x"], ["h"], domain="local")]
    model = make_model(calls, {"x": X}, ["y"], functions=[function])
    agree(tmp_path, model, {"x": X}, expected={"y": -np.exp(-np.exp(X))})


def test_a_long_chain_in_reverse_loads_quickly(tmp_path):
    count = 30000
    nodes = [op("Neg", [f"t{i}"], [f"t{i + 1}"]) for i in reversed(range(count))]
    path = save(tmp_path, make_model(nodes, {"t0": X}, [f"t{count}"]))
    start = time.monotonic()
    miai("convert", path, tmp_path / "model.json")
    assert time.monotonic() - start < 30


@pytest.mark.parametrize(
    "nodes",
    [
        [op("Add", ["x", "y"], ["y"], "knot")],
        [op("Add", ["x", "y"], ["h"], "knot"), op("Abs", ["h"], ["y"])],
        [op("If", ["x"], ["y"], "knot", then_branch=subgraph([op("Abs", ["y"], ["z"])], ["z"]))],
    ],
)
def test_a_cycle_is_named(tmp_path, nodes):
    saying = f"the graph has a cycle: {nodes[0].op_type} node 'knot' needs its own result"
    assert saying in refusal(tmp_path, make_model(nodes, {"x": X}, ["y"]))


def test_what_no_output_needs_may_be_anything(tmp_path):
    inner = subgraph([op("Unheard", ["x"], ["unused"]), op("Neg", ["x"], ["z"])], ["z"])
    nodes = [
        op("StringNormalizer", ["text"], ["lower"]),
        op("Special", ["lower", "undefined"], ["more"], domain="vendor"),
        op("If", ["flag"], ["y"], then_branch=inner, else_branch=inner),
    ]
    inputs = {"x": X, "flag": np.array(True), "idle": X}
    model = make_model(nodes, {**inputs, "text": np.array(["a"], object)}, ["y"], constants={"z": np.complex64([1])})
    agree(tmp_path, model, inputs, expected={"y": -X})
    assert "idle" in miai("info", save(tmp_path, model)).stdout


def test_notes_of_tools_and_repeated_initializers(tmp_path):
    model = make_model([op("Add", ["x", "c"], ["y"], __origin="a tool")], {"x": X}, ["y"], constants={"c": X[0, 0, 0]})
    model.graph.initializer.append(onnx.numpy_helper.from_array(X[1, 1, 1], "c"))
    agree(tmp_path, model, {"x": X})


def sparse(values, indices, shape):
    values = onnx.numpy_helper.from_array(values, "c")
    return helper.make_sparse_tensor(values, onnx.numpy_helper.from_array(np.int64(indices)), shape)


@pytest.mark.parametrize("indices", [[1, 7, 19], [[0, 1], [1, 2], [3, 4]]])
@pytest.mark.parametrize("as_node", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_])
def test_sparse_constants(tmp_path, indices, as_node, dtype):
    values = np.array([5, -2, 3]).astype(dtype)
    dense = np.zeros(20, dtype)
    dense[[1, 7, 19]] = values
    tensor = sparse(values, indices, [4, 5])
    nodes = [op("Constant", [], ["c"], sparse_value=tensor)] * as_node + [op("Concat", ["x", "c"], ["y"], axis=0)]
    x = np.ones((1, 5), dtype)
    model = make_model(nodes, {"x": x}, ["y"])
    model.graph.sparse_initializer.extend([tensor] * (not as_node))
    agree(tmp_path, model, {"x": x}, expected={"y": np.concatenate([x, dense.reshape(4, 5)])})


@pytest.mark.parametrize(
    ("indices", "shape", "saying"),
    [
        ([20], [4, 5], "out of range"),
        ([[0, 5]], [4, 5], "out of range"),
        ([-1], [4, 5], "out of range"),
        ([1, 2], [4, 5], "do not fit its values"),
        ([[1]], [4, 5], "do not fit its values"),
        ([0], [2**30, 2**30], "limit"),
    ],
)
def test_a_damaged_sparse_constant_is_refused(tmp_path, indices, shape, saying):
    model = make_model([op("Add", ["x", "c"], ["y"])], {"x": X}, ["y"])
    model.graph.sparse_initializer.append(sparse(np.float32([1]), indices, shape))
    assert saying in refusal(tmp_path, model)


C, ROWS, MATRIX = np.float32([0.5, -2, 3]), X[0, :, :, 0], X[0, 0]
BY_CHANNEL = C[:, None, None]

# ONNX Runtime has no kernels for these, so the expected values follow ONNX's text.
EARLY_FORMS = [
    ("Add", 6, [X, C], {"broadcast": 1, "axis": 1}, X + BY_CHANNEL),
    ("Sub", 1, [X, ROWS], {"broadcast": 1, "axis": 1, "consumed_inputs": [0, 0]}, X - ROWS[:, :, None]),
    ("Mul", 6, [X, MATRIX], {"broadcast": 1}, X * MATRIX),
    ("Div", 6, [X, np.float32(4)], {"broadcast": 1, "axis": 2}, X / 4),
    ("Pow", 1, [abs(X), C], {"broadcast": 1, "axis": 1}, abs(X) ** BY_CHANNEL),
    ("Less", 1, [X, C], {"broadcast": 1, "axis": 1}, np.less(X, BY_CHANNEL)),
    ("Xor", 1, [X > 0, C > 0], {"broadcast": 1, "axis": 1}, (X > 0) ^ (BY_CHANNEL > 0)),
    ("Gemm", 6, [ROWS, MATRIX, MATRIX[0]], {"broadcast": 1, "beta": 2.0}, ROWS @ MATRIX + 2 * MATRIX[0]),
    ("PRelu", 6, [X, C], {}, np.where(X < 0, X * BY_CHANNEL, X)),
    ("Relu", 1, [X], {"consumed_inputs": [0]}, np.maximum(X, 0)),
    ("Selu", 1, [X], {}, 1.0507 * np.where(X < 0, 1.6732 * np.expm1(X), X)),
    ("Clip", 1, [X], {"min": -0.5, "consumed_inputs": [0]}, np.maximum(X, -0.5)),
    ("Dropout", 6, [X], {"is_test": 1, "ratio": 0.3}, X),
    (
        "BatchNormalization",
        6,
        [X, C, C, C, abs(C)],
        {"is_test": 1, "spatial": 1, "momentum": 0.9},
        (X - BY_CHANNEL) / np.sqrt(abs(BY_CHANNEL) + 1e-5) * BY_CHANNEL + BY_CHANNEL,
    ),
    ("Cast", 1, [X * 9], {"to": "INT32"}, (X * 9).astype(np.int32)),
    ("Concat", 1, [X, X], {}, np.concatenate([X, X], 1)),
    ("Reshape", 1, [X], {"shape": [0, -1]}, X.reshape(2, -1)),
    ("Split", 1, [X, np.float32([1, 2])], {"axis": 1, "outputs": 2}, X[:, :1]),
    ("Tile", 1, [X, np.float32(3), np.float32(1)], {}, np.tile(X, (1, 3, 1, 1))),
    ("Pad", 1, [MATRIX], {"paddings": [1, 0, 0, 2]}, np.pad(MATRIX, ((1, 0), (0, 2)))),
    ("Upsample", 1, [X], {"height_scale": 2.0, "width_scale": 3.0}, X.repeat(2, 2).repeat(3, 3)),
    ("GlobalLpPool", 1, [X], {"p": 1.5}, (abs(X) ** 1.5).sum((2, 3), keepdims=True) ** (1 / 1.5)),
]


@pytest.mark.parametrize(("name", "opset", "arrays", "attrs", "expected"), EARLY_FORMS, ids=[f[0] for f in EARLY_FORMS])
def test_forms_before_opset_7(tmp_path, name, opset, arrays, attrs, expected):
    model, inputs = one_op(name, arrays, opset, constant=(1, 2), **attrs)
    agree(tmp_path, model, inputs, expected={"y0": expected}, tolerance=1e-6)


def test_training_before_opset_7_is_refused(tmp_path):
    assert "is_test must not be 0" in refusal(tmp_path, one_op("Dropout", [X], 6, is_test=0)[0])


@pytest.mark.parametrize(
    ("name", "opset", "arrays", "attrs"),
    [
        ("LayerNormalization", 11, [X, MATRIX, MATRIX], {"axis": 2}),
        ("ThresholdedRelu", 8, [X], {"alpha": 0.3}),
        ("MeanVarianceNormalization", 8, [X], {"across_channels": 0, "normalize_variance": 1}),
        ("MeanVarianceNormalization", 8, [X], {"across_channels": 1, "normalize_variance": 1}),
        ("MeanVarianceNormalization", 8, [X], {"across_channels": 0, "normalize_variance": 0}),
        ("Affine", 8, [X], {"alpha": 2.0, "beta": -1.0}),
        ("Scale", 8, [X], {"scale": 2.5}),
        ("ScaledTanh", 8, [X], {"alpha": 2.0, "beta": 0.3}),
        ("ParametricSoftplus", 8, [X], {"alpha": 2.0, "beta": 0.3}),
        ("ImageScaler", 8, [X], {"scale": 0.25, "bias": [1.0, 2.0, 3.0]}),
        ("Crop", 8, [X], {"border": [1, 2, 1, 0]}),
        ("Crop", 8, [X], {"border": [1, 2, 0, 0], "scale": [2, 3]}),
        ("DynamicSlice", 9, [X, np.int64([1, -3]), np.int64([3, 9]), np.int64([1, 3])], {}),
    ],
)
def test_ops_that_only_onnx_runtime_has_at_an_opset(tmp_path, name, opset, arrays, attrs):
    agree(tmp_path, *one_op(name, arrays, opset, constant=(1, 2, 3), **attrs))
