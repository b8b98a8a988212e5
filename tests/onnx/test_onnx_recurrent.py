"""LSTM, GRU, RNN and DynamicQuantizeLSTM, against ONNX Runtime."""

import numpy as np
import pytest
from onnx_models import agree, agree_on_op, helper, make_model, one_op, refusal, run_onnxruntime, save
from support import miai, miai_json

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
WAYS = {"cpu": (), "lowered": ("--set", "lowering=always"), "reference": ("--backend", "reference")}
X, W, R, BIAS, LENGTHS, HIDDEN, CELL, PEEPHOLES = range(8)
WEIGHTS = (W, R, BIAS, PEEPHOLES)


def layer(op, direction="forward", lengths=(5, 0, 3), steps=5, units=19, features=7):
    """Every input of the op, and the arguments of one_op."""
    rng = np.random.default_rng(1)
    sides, batch, gates = 1 + (direction == "bidirectional"), len(lengths), GATES[op] * units

    def random(*shape, scale=1.0):
        return (rng.standard_normal(shape) * scale).astype(np.float32)

    arrays = [
        random(steps, batch, features),
        random(sides, gates, features, scale=features**-0.5),
        random(sides, gates, units, scale=0.5 * units**-0.5),
        random(sides, 2 * gates),
        np.array(lengths, np.int32),
        random(sides, batch, units),
    ]
    if op == "LSTM":
        arrays += [random(sides, batch, units), random(sides, 3 * units)]
    return arrays, {"outputs": 3 if op == "LSTM" else 2, "hidden_size": units, "direction": direction}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1, "clip": 0.7}),
        ("GRU", {"clip": 0.7}),
        ("GRU", {"linear_before_reset": 1}),
        ("RNN", {"clip": 0.7}),
    ],
)
def test_every_input(tmp_path, op, attrs, direction, way):
    arrays, rest = layer(op, direction)
    agree_on_op(tmp_path, op, arrays, WAYS[way], constant=WEIGHTS, **rest, **attrs)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("given", [3, 6])
def test_open_sizes_and_weights_as_inputs(tmp_path, op, given):
    arrays, rest = layer(op, "bidirectional")
    arrays[LENGTHS] = None
    agree_on_op(tmp_path, op, arrays[:given], symbolic=True, **rest)


@pytest.mark.parametrize("op", GATES)
def test_batch_first(tmp_path, op):
    """ONNX Runtime has no layout 1, so its answers for layout 0 are transposed."""
    arrays, rest = layer(op, "bidirectional")
    answers = run_onnxruntime(*one_op(op, arrays, **rest))
    expected = {name: y.transpose(2, 0, 1, 3) if y.ndim == 4 else y.swapaxes(0, 1) for name, y in answers.items()}
    arrays = [each.swapaxes(0, 1).copy() if i in (X, HIDDEN, CELL) else each for i, each in enumerate(arrays)]
    agree(tmp_path, *one_op(op, arrays, layout=1, **rest), expected=expected)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("op", "names", "alpha", "beta"),
    [
        ("LSTM", "HardSigmoid Elu Softsign Sigmoid ScaledTanh Affine", [0.3, 0.8, 1.5, 0.4], [0.4, 0.7, 0.1]),
        ("LSTM", "HardSigmoid LeakyRelu Elu HardSigmoid LeakyRelu Elu", None, None),
        ("GRU", "Sigmoid Softplus Softsign ThresholdedRelu", [0.3], None),
        ("GRU", "sigmoid relu sigmoid relu", None, None),
        ("RNN", "Tanh LeakyRelu", [0.2, 0.4], [0.0, 0.0]),
    ],
)
def test_activations(tmp_path, op, names, alpha, beta, way):
    arrays, rest = layer(op, "bidirectional")
    attrs = {"activations": names.split(), "activation_alpha": alpha, "activation_beta": beta}
    agree_on_op(tmp_path, op, arrays, WAYS[way], **rest, **attrs)


@pytest.mark.parametrize("op", GATES)
def test_float16(tmp_path, op):
    arrays, rest = layer(op, "bidirectional")
    arrays = [each if i == LENGTHS else each.astype(np.float16) for i, each in enumerate(arrays)]
    agree_on_op(tmp_path, op, arrays, constant=WEIGHTS, **rest)


@pytest.mark.parametrize(("op", "attrs"), [("LSTM", {}), ("GRU", {"linear_before_reset": 1}), ("GRU", {})])
@pytest.mark.parametrize("lengths", [(4,), (1, 5, 0), tuple(i % 6 for i in range(75))], ids=len)
def test_threads_share_a_large_layer(tmp_path, op, attrs, lengths):
    arrays, rest = layer(op, "reverse", lengths, units=200)
    agree_on_op(tmp_path, op, arrays, ("--threads", 3), constant=WEIGHTS, **rest, **attrs)


@pytest.mark.parametrize("per_column", [False, True])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_dynamic_quantize_lstm(tmp_path, dtype, per_column):
    """ONNX Runtime rounds the hidden state to 8 bits in each step, which accounts for the tolerance."""
    arrays, rest = layer("LSTM", "bidirectional")
    arrays[HIDDEN] = np.tanh(arrays[HIDDEN])
    for position in (W, R):
        weights = arrays[position].swapaxes(1, 2)
        scale = np.abs(weights).max(1 if per_column else (1, 2), keepdims=True) / 63
        zero = np.full(scale.shape, 0 if dtype is np.int8 else 128, dtype)
        arrays[position] = (np.round(weights / scale) + zero).astype(dtype)
        arrays += [scale.squeeze(), zero.squeeze()]
    constant = (*WEIGHTS, *range(8, 12))
    agree_on_op(tmp_path, "DynamicQuantizeLSTM", arrays, (), 3e-3, constant=constant, domain="com.microsoft", **rest)


def test_input_whose_rank_a_branch_decides(tmp_path):
    arrays, rest = layer("LSTM", lengths=(1,), steps=1)

    def branch(op, *inputs):
        node = helper.make_node(op, inputs, [op])
        return helper.make_graph([node], op, [], [helper.make_empty_tensor_value_info(op)])

    nodes = [
        helper.make_node("Size", ["x"], ["size"]),
        helper.make_node("Equal", ["size", "seven"], ["is_one_row"]),
        helper.make_node(
            "If", ["is_one_row"], ["z"], then_branch=branch("Unsqueeze", "x", "axis"), else_branch=branch("Relu", "x")
        ),
        helper.make_node("LSTM", ["z", "w", "r"], ["y"], hidden_size=rest["hidden_size"]),
    ]
    constants = {"w": arrays[W], "r": arrays[R], "seven": np.int64(7), "axis": np.array([0])}
    inputs = {"x": arrays[X][0]}
    agree(tmp_path, make_model(nodes, inputs, ["y"], constants=constants, symbolic=True), inputs)


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"hidden_size": 18}, "the shape of W does not fit"),
        ({"hidden_size": 2**62}, "hidden_size cannot be"),
        ({"direction": "bidirectional"}, "the shape of W does not fit"),
        ({"direction": "sideways"}, "direction 'sideways' is not supported"),
        ({"activations": ["Tanh"]}, "there must be 3 activations, but there are 1"),
        ({"activations": ["Tanh", "Swish", "Tanh"]}, "activation 'Swish' is not supported"),
        ({"clip": -1.0}, "clip must be positive"),
    ],
)
def test_refusals(tmp_path, attrs, message):
    arrays, rest = layer("LSTM")
    assert message in refusal(tmp_path, one_op("LSTM", arrays, **(rest | attrs))[0])


@pytest.mark.parametrize("length", [-1, 6])
def test_length_out_of_range(tmp_path, length):
    arrays, rest = layer("GRU", lengths=(length,))
    model, _ = one_op("GRU", arrays, constant=(LENGTHS,), **rest)
    assert "a sequence length is negative or past the input's" in refusal(tmp_path, model)


def test_long_sequence_is_not_unrolled(tmp_path):
    arrays, rest = layer("RNN", lengths=(1,), steps=8193, units=2, features=1)
    path = save(tmp_path, one_op("RNN", arrays[:3], constant=WEIGHTS, **rest)[0])
    failed = miai("bench", path, "--backend", "cpu", "--set", "lowering=always", status=2)
    assert "8193 steps are more than the limit of 8192" in failed.stderr


@pytest.mark.pocl
@pytest.mark.parametrize(("backends", "kernels"), [("opencl,cpu", 1), ("opencl", 0)])
def test_a_later_backend_takes_the_layer_whole(tmp_path, backends, kernels):
    arrays, rest = layer("RNN", lengths=(1,), steps=6, units=4, features=4)
    agree_on_op(tmp_path, "RNN", arrays[:3], ("--backend", backends), constant=WEIGHTS, **rest)
    steps = miai_json("info", tmp_path / "model.onnx", "--backend", backends)["plan"]["steps"]
    assert [step["kernel"] for step in steps].count("rnn") == kernels
