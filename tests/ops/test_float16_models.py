"""Models in float16 and bfloat16: float32 between ops, rounding where a Cast asks for it, and patterns that fuse."""

import numpy as np
import pytest
from onnx_models import helper, make_model, onnx, save
from patterns import ACTIVATIONS, NORMS, Model, erf, heads, merge, planned, spread, swap, where
from support import miai, miai_json, node, run_model, write_manifest

op = helper.make_node
FLOAT, FLOAT16 = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16
each_backend = pytest.mark.parametrize("backend", ["reference", "cpu", pytest.param("opencl", marks=pytest.mark.pocl)])


def halves(*values):
    return np.array(values, np.float16)


@each_backend
def test_nothing_rounds_or_overflows_between_ops(tmp_path, backend):
    inputs = {"x": halves(300, 2048, 1e-4), "one": halves(1, 1, 1)}
    nodes = [
        node("Mul", ["x", "x"], "square"),
        node("Reshape", ["square"], "moved", shape=[1, 3]),
        node("Div", ["moved", "x"], "same"),
        node("Add", ["x", "one"], "sum"),
        node("Sub", ["sum", "x"], "difference"),
    ]
    path = write_manifest(tmp_path, inputs, nodes, ["same", "difference", "square"])
    results = run_model(tmp_path, path, inputs, "--backend", backend)
    np.testing.assert_array_equal(results["same"], inputs["x"][None], strict=True)
    np.testing.assert_array_equal(results["difference"], halves(1, 1, 1), strict=True)
    np.testing.assert_array_equal(results["square"], halves(np.inf, np.inf, 0), strict=True)


@each_backend
@pytest.mark.parametrize(("half", "rounded"), [("f16", [2048, np.inf, 257]), ("bf16", [2048, 70144, 256])])
def test_only_a_cast_rounds(tmp_path, backend, half, rounded):
    inputs = {"x": np.array([2049, 70000, 257], np.float32), "i": np.array([2049, 70000, 257], np.int32)}
    nodes, expected = [], {"x0": rounded, "i0": rounded, "x1": inputs["x"]}
    for name in expected:
        nodes += [
            node("Cast", [name[0]], f"{name}_narrow", to=half, approximate=int(name[1])),
            node("Abs", [f"{name}_narrow"], f"{name}_size"),
            node("Cast", [f"{name}_size"], name, to="f32"),
        ]
    results = run_model(tmp_path, write_manifest(tmp_path, inputs, nodes, list(expected)), inputs, "--backend", backend)
    for name, values in expected.items():
        np.testing.assert_array_equal(results[name], values)


@pytest.mark.parametrize("converted", [False, True])
def test_the_importer_adds_no_rounding(tmp_path, converted):
    """Sum is computed between Casts, and the product of two constants could be folded as the model is read."""
    nodes = [
        op("Sum", ["x", "one", "zero"], ["sum"]),
        op("Sub", ["sum", "x"], ["kept"]),
        op("Mul", ["large", "large"], ["square"]),
        op("Div", ["square", "x"], ["folded"]),
        op("Cast", ["sum"], ["wide"], to=FLOAT),
        op("Cast", ["wide"], ["narrow"], to=FLOAT16),
        op("Sub", ["narrow", "x"], ["lost"]),
    ]
    inputs, constants = {"x": halves(2048)}, {"one": halves(1), "zero": halves(0), "large": halves(512)}
    path = save(tmp_path, make_model(nodes, inputs, ["kept", "folded", "lost"], constants=constants))
    if converted:
        miai("convert", path, path := tmp_path / "converted.json")
    results = run_model(tmp_path, path, inputs)
    assert {name: values.tolist() for name, values in results.items()} == {"kept": [1], "folded": [128], "lost": [0]}


def ops_in_float16(folder, *outputs):
    ops = planned(folder, *outputs, tolerance=3e-3)
    assert ops.pop("Cast") == len(outputs[0].model.inputs) + len(outputs)
    return ops


@pytest.mark.parametrize(("name", "forms"), [*ACTIVATIONS.items(), *NORMS.items()])
def test_patterns_fuse_with_rounded_constants(tmp_path, name, forms):
    model = Model(np.float16)
    x = spread(model) if name in ACTIVATIONS else model.input((6, 6, 6))
    assert ops_in_float16(tmp_path, *(form(x) for form in forms)) == {name: len(forms)}


def test_the_same_constant_stays_a_factor_in_float32(tmp_path):
    x = spread(Model())
    assert planned(tmp_path, x * (erf(x / float(np.float16(2**0.5))) + 1) * 0.5) == {"Gelu": 1, "Mul": 2}


def cast(x, to):
    return x.model.op("Cast", lambda values: values.astype({"f16": np.float16, "f32": np.float32}[to]), x, to=to)


def test_attention_with_a_float32_softmax(tmp_path):
    q, k, v = (heads(model, 2, 3, 5, 4) for model in [Model(np.float16)] * 3)
    y = merge(cast(cast(q @ swap(k) / 3, "f32").softmax(), "f16") @ v)
    assert ops_in_float16(tmp_path, y) == {"Attention": 1}


def test_a_float32_attention_that_rounds_its_weights_stays_in_parts(tmp_path):
    q, k, v = (heads(model, 1, 1, 3, 4) for model in [Model()] * 3)
    assert "Attention" not in planned(tmp_path, cast(cast((q @ swap(k)).softmax(), "f16"), "f32") @ v)


@each_backend
def test_a_row_that_is_masked_with_the_lowest_float16(tmp_path, backend):
    q, k, v = (heads(model, 1, 2, 5, 4) for model in [Model(np.float16)] * 3)
    scores, options = q @ swap(k), ["--backend", backend]
    added = (scores + q.model.input(np.full((5, 5), -65504))).softmax() @ v
    np.testing.assert_allclose(added.value, (scores.softmax() @ v).value, atol=1e-9)
    chosen = where(q.model.input(np.zeros((5, 5), bool)), q @ swap(k), -65504).softmax() @ v
    np.testing.assert_allclose(chosen.value, np.broadcast_to(v.value.mean(2, keepdims=True), chosen.shape))
    ops = planned(tmp_path, added, chosen, options=options, tolerance=1e-2)
    assert (ops["Attention"], ops["Softmax"]) == (1, 1)


def test_an_embedding_table_and_plain_moves_stay_in_16_bits(tmp_path):
    table = np.arange(4000, dtype=np.float16).reshape(1000, 4)
    nodes = [op("Gather", ["table", "i"], ["rows"]), op("Neg", ["rows"], ["y"]), op("Transpose", ["x"], ["moved"])]
    inputs = {"i": np.array([3, 999]), "x": table[:2]}
    path = save(tmp_path, make_model(nodes, inputs, ["y", "moved"], constants={"table": table}))
    np.testing.assert_array_equal(run_model(tmp_path, path, inputs)["y"], -table[inputs["i"]], strict=True)
    # The two Casts are those around Neg. That of a table would have been folded.
    assert miai_json("info", path, "--backend", "reference")["plan"]["placement"][0]["ops"]["Cast"] == 2
