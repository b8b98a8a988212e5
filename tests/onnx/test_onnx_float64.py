"""float64 models against NumPy, so closely that one step in float32 fails."""

import json
import math

import faulty
import numpy as np
import pytest
from onnx_batch import Batch, ints
from onnx_models import agree, helper, make_model, onnx, save
from support import miai, run_model

op = helper.make_node
TOLERANCE = 1e-13
SESSIONS = [
    pytest.param(["--backend", "reference"], id="reference"),
    pytest.param(["--backend", "cpu"], id="cpu"),
    pytest.param(["--backend", "cpu", "--set", "lowering=always"], id="lowered"),
    pytest.param(["--backend", "opencl,cpu"], id="opencl,cpu", marks=pytest.mark.pocl),
]
erf = np.vectorize(math.erf)
windows = np.lib.stride_tricks.sliding_window_view


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + float(np.float32(1e-5)))


def add_functions(batch, x):
    unit, large = np.tanh(x), np.abs(x) * 10.0 ** batch.rng.integers(0, 12, x.shape) + 1
    for name, function in {
        **{"Abs": abs, "Neg": np.negative, "Floor": np.floor, "Ceil": np.ceil, "Round": np.rint, "Sign": np.sign},
        **{"Exp": np.exp, "Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Atan": np.arctan, "Erf": erf},
        **{"Sinh": np.sinh, "Cosh": np.cosh, "Tanh": np.tanh, "Reciprocal": np.reciprocal, "Softmax": softmax},
        "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "Softplus": lambda x: np.logaddexp(x, 0),
        "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
        "Gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
        "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
        "LeakyRelu": lambda x: np.where(x < 0, float(np.float32(0.01)) * x, x),
        "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
        "LogSoftmax": lambda x: np.log(softmax(x)),
    }.items():
        batch.add(name, x, expected=[function(x)])
    for name, function in {"Asin": np.arcsin, "Acos": np.arccos, "Atanh": np.arctanh}.items():
        batch.add(name, unit, expected=[function(unit)])
    for name, function in {"Asinh": np.arcsinh, "Acosh": np.arccosh, "Log": np.log, "Sqrt": np.sqrt}.items():
        batch.add(name, large, expected=[function(large)])


def add_arithmetic(batch, x):
    y = batch.normal(*x.shape[2:], dtype=np.float64)
    for name, function in {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}.items():
        batch.add(name, x, y, expected=[function(x, y)])
    batch.add("Max", x, y, expected=[np.maximum(x, y)])
    batch.add("Mean", x, x, y, expected=[(x + x + y) / 3])
    batch.add("Mod", x, y, fmod=1, expected=[np.fmod(x, y)])
    batch.add("Pow", abs(x), y, expected=[abs(x) ** y])
    batch.add("Pow", x, np.int64(3), expected=[x**3])
    batch.add("Less", x, x + 1e-12, expected=[np.ones(x.shape, bool)])
    batch.add("Range", np.float64(0.1), np.float64(1), np.float64(0.2), expected=[0.1 + 0.2 * np.arange(5)])
    whole = ints(2**53 + 1, 2**53 + 3, -(2**62) - 513, 2**24 + 1)
    batch.add("Cast", whole, to=onnx.TensorProto.DOUBLE, expected=[whole.astype(np.float64)])
    batch.add("Cast", np.float64([2**53 - 1, -2.9]), to=onnx.TensorProto.INT64, expected=[ints(2**53 - 1, -2)])


def add_reductions(batch, x):
    last = ints(-1)
    batch.add("ReduceSum", x, last, keepdims=0, expected=[x.sum(-1)])
    batch.add("ReduceMean", x, ints(1), keepdims=0, expected=[x.mean(1)])
    batch.add("ReduceProd", x, last, keepdims=0, expected=[x.prod(-1)])
    batch.add("ReduceLogSumExp", x, last, keepdims=0, expected=[np.log(np.exp(x).sum(-1))])
    for size in (1, 1e200, 1e-200):
        batch.add("ReduceL2", x * size, last, keepdims=0, expected=[np.linalg.norm(x, axis=-1) * size])
    batch.add("CumSum", x, np.int64(2), expected=[x.cumsum(2)])
    close = 1 + 1e-12 * x
    batch.add("ArgMax", close, axis=-1, keepdims=0, expected=[close.argmax(-1)])
    batch.add("TopK", close, ints(2), outputs=2, expected=[-np.sort(-close)[..., :2], np.argsort(-close)[..., :2]])
    line = x[0, 0, 0]
    batch.add(
        "ScatterElements", line, ints(1, 1), line[:2], reduction="add", expected=[line + line[:2].sum() * np.eye(5)[1]]
    )


def add_layers(batch, x):
    matrix, kernel = batch.normal(5, 70, dtype=np.float64), batch.normal(6, 3, 2, 2, dtype=np.float64)
    row, channels = matrix[:, 0], matrix[:3, 1]
    patches = windows(x, (2, 2), (2, 3))
    batch.add("MatMul", x, matrix, expected=[x @ matrix])
    batch.add("Gemm", x[0, 0], matrix, matrix[0], alpha=0.5, expected=[x[0, 0] @ matrix / 2 + matrix[0]])
    batch.add("Einsum", x, x, equation="abcd,abed->ce", expected=[np.einsum("abcd,abed->ce", x, x)])
    batch.add("Conv", x, kernel, expected=[np.einsum("nchwij,ocij->nohw", patches, kernel)])
    batch.add("MaxPool", x, kernel_shape=[2, 2], expected=[patches.max((4, 5))])
    batch.add("AveragePool", x[None], kernel_shape=[1, 2, 2], expected=[patches.mean((4, 5))[None]])
    batch.add("LpPool", x, kernel_shape=[2, 2], expected=[np.sqrt((patches**2).sum((4, 5)))])
    batch.add("LayerNormalization", x, row, row, expected=[standardised(x, -1) * row + row])
    batch.add(
        "InstanceNormalization", x, channels, 0 * channels, expected=[standardised(x, (2, 3)) * channels[:, None, None]]
    )
    stretched = np.interp(np.linspace(0, 4, 8), np.arange(5), row)
    batch.add(
        "Resize",
        row,
        None,
        None,
        ints(8),
        mode="linear",
        coordinate_transformation_mode="align_corners",
        expected=[stretched],
    )
    mask = batch.normal(4, 4, dtype=np.float64)
    scores = x @ x.swapaxes(2, 3) / math.sqrt(5)
    batch.add("Attention", x, x, x, mask, expected=[softmax(scores + mask) @ x])
    batch.add("Attention", x, x, x, is_causal=1, expected=[softmax(np.where(np.tri(4), scores, -np.inf)) @ x])
    weights, state = batch.normal(2, 1, 5, 5, dtype=np.float64), np.zeros((4, 5))
    for step in x[0]:
        state = np.tanh(step @ weights[0, 0].T + state @ weights[1, 0].T)
    batch.add("RNN", x[0], *weights, hidden_size=5, outputs=2, expected=[None, state[None]])


@pytest.mark.parametrize("session", SESSIONS)
@pytest.mark.parametrize("add", [add_functions, add_arithmetic, add_reductions, add_layers])
def test_ops_compute_in_float64(tmp_path, add, session):
    batch = Batch("fixed", opset=23)
    add(batch, batch.normal(2, 3, 4, 5, dtype=np.float64))
    batch.expected = {name: value for name, value in batch.expected.items() if value is not None}
    batch.check(tmp_path, *session, tolerance=TOLERANCE)


X = np.float32([[1, 2, 3], [0.1, -7, 1e-3]])


def mixed_model():
    """The small term survives only in float64."""
    nodes = [
        op("Neg", ["x"], ["negated"]),
        op("Cast", ["negated"], ["wide"], to=onnx.TensorProto.DOUBLE),
        op("Add", ["wide", "small"], ["sum"]),
        op("Transpose", ["sum"], ["turned"]),
        op("Sub", ["sum", "wide"], ["rest"]),
        op("Cast", ["rest"], ["narrow"], to=onnx.TensorProto.FLOAT),
        op("Relu", ["narrow"], ["y"]),
    ]
    return make_model(nodes, {"x": X}, ["y", "turned"], constants={"small": np.float64(1e-11)})


@pytest.mark.parametrize("backend", ["faulty", pytest.param("opencl", marks=pytest.mark.pocl)])
def test_a_backend_without_the_type_leaves_it_to_the_next(tmp_path, backend):
    """Asked, `faulty` would accept any type."""
    plugins = "--set", f"plugin_path={faulty.FOLDER}"
    agree(tmp_path, mixed_model(), {"x": X}, "--backend", f"{backend},cpu", *plugins, tolerance=TOLERANCE)
    assert "f64" in miai("bench", tmp_path / "model.onnx", "--backend", backend, *plugins, status=3).stderr


def test_a_16_bit_value_is_widened_exactly(tmp_path):
    x = X.astype(np.float16)
    nodes = [op("Cast", ["x"], ["wide"], to=onnx.TensorProto.DOUBLE), op("Exp", ["wide"], ["y"])]
    model = make_model(nodes, {"x": x}, ["y"])
    agree(tmp_path, model, {"x": x}, tolerance=TOLERANCE, expected={"y": np.exp(x.astype(np.float64))})


def test_a_formula_with_a_float32_constant_is_not_taken_for_gelu(tmp_path):
    x, root = X.astype(np.float64), float(np.float32(math.sqrt(2)))
    nodes = [
        op("Div", ["x", "root"], ["a"]),
        op("Erf", ["a"], ["b"]),
        op("Add", ["b", "one"], ["c"]),
        op("Mul", ["x", "c"], ["d"]),
        op("Mul", ["d", "half"], ["y"]),
    ]
    model = make_model(nodes, {"x": x}, ["y"], constants={"root": root, "one": 1.0, "half": 0.5})
    agree(tmp_path, model, {"x": x}, tolerance=TOLERANCE, expected={"y": x * (1 + erf(x / root)) / 2})


@pytest.mark.parametrize("count", [3, 3000])
def test_constants_survive_convert(tmp_path, count):
    """A short one is written as text, and a long one to the weights file."""
    values = np.random.default_rng(0).standard_normal(count) * np.resize([1, 1e300, 1e-310], count)
    x = np.zeros(count)
    model = save(tmp_path, make_model([op("Add", ["x", "c"], ["y"])], {"x": x}, ["y"], constants={"c": values}))
    miai("convert", model, tmp_path / "model.json")
    assert run_model(tmp_path, tmp_path / "model.json", {"x": x})["y"].tobytes() == values.tobytes()


def test_check_is_stricter_where_all_is_float64(tmp_path):
    def tolerance_of(model):
        return json.loads(miai("check", save(tmp_path, model), "--backend", "cpu", "--json").stdout)["tolerance"]

    x = X.astype(np.float64)
    huge = make_model([op("Mul", ["x", "c"], ["y"])], {"x": x}, ["y"], constants={"c": 1e300})
    assert (tolerance_of(huge), tolerance_of(mixed_model())) == (1e-9, 2e-4)
