"""Every op on every type against the oracle: on each CPU backend, lowered, and folded."""

import functools

import numpy as np
import oracle
import pytest
from op_cases import GENERATORS, Case, Maker, case, cases_for
from op_runner import F32_TOLERANCE, F64_TOLERANCE, as_array, check_cases
from oracle import tensor
from support import LOOP_OPS, loaded_backends, miai_json, node, op_table, run_model, write_manifest

REFERENCE = ("--backend", "reference")
LOWERED = (*REFERENCE, "--set", "lowering=always")

# Every backend but reference may sum in f32 before it divides, and so overflow on inputs near the largest float.
MEANS = ["ReduceMean", "AveragePool", "LayerNormalization"]


@functools.cache
def cases_and_results(op):
    cases = [each for dtype in op_table()[op]["types"] for each in cases_for(op, dtype)]
    if op in (*MEANS, "RMSNormalization"):  # the oracle's own sums overflow there
        cases = [each for each in cases if each.inputs[0].dtype != "f64" or not is_huge(each)]
    return cases, [oracle.evaluate(op, *each) for each in cases]


def is_huge(each):
    x = each.inputs[0].values
    return (np.isfinite(x) & (np.abs(x) > 1e38)).any()


def check_op(folder, op, *options, only=lambda each: True, **how):
    cases, expected = zip(*(pair for pair in zip(*cases_and_results(op), strict=True) if only(pair[0])), strict=True)
    check_cases(folder, op, cases, *options, expected=expected, **how)


@pytest.fixture(params=["reference", "cpu"])
def backend(request):
    if request.param != "reference" and request.param not in loaded_backends():
        pytest.skip(f"backend {request.param} is not built")
    return request.param


def test_every_op_and_attribute_has_cases():
    ops = {name: op for name, op in op_table().items() if name not in {*LOOP_OPS, "RunSeed"}}  # no function of inputs
    assert sorted(ops) == oracle.OPS, "each op needs a line in tests/helpers/oracle.py"
    assert sorted(GENERATORS) == oracle.OPS
    for name, op in ops.items():
        used = {key for each in cases_for(name, op["types"][0]) for key in each.attrs}
        assert used == {attribute["name"] for attribute in op["attributes"]}, name


@pytest.mark.parametrize("op", oracle.OPS)
def test_op(tmp_path, op, backend):
    tolerance = F64_TOLERANCE if backend == "reference" else F32_TOLERANCE
    check_op(tmp_path, op, "--backend", backend, tolerance=tolerance, only=lambda x: op not in MEANS or not is_huge(x))


@pytest.mark.parametrize("op", MEANS)
def test_means_of_huge_values(tmp_path, op):
    check_op(tmp_path, op, *REFERENCE, tolerance=F64_TOLERANCE, only=is_huge)


@pytest.mark.parametrize("op", oracle.OPS)
def test_lowered(tmp_path, op):
    check_op(tmp_path, op, *LOWERED, tolerance=F32_TOLERANCE)


@pytest.mark.parametrize("op", ["Mish", "Conv", "Attention"])
def test_lowering_always_leaves_only_primitive_ops(tmp_path, op):
    """Otherwise test_lowered could pass without running any lowering."""
    inputs, attrs = cases_for(op, "f32")[0]
    arrays = {f"x{i}": as_array(x) for i, x in enumerate(inputs)}
    model = write_manifest(tmp_path, arrays, [node(op, arrays, "y", **attrs)], ["y"])
    (placed,) = miai_json("info", model, *LOWERED)["plan"]["placement"]
    assert placed["ops"]
    assert [name for name in placed["ops"] if "f32" in op_table()[name]["lowered_types"]] == []


@pytest.mark.parametrize("op", oracle.OPS)
def test_folded(tmp_path, op):
    check_op(tmp_path, op, *REFERENCE, tolerance=F64_TOLERANCE, constants=True)


@pytest.mark.parametrize("constants", [False, True], ids=["inputs", "constants"])
@pytest.mark.parametrize("op", ["Reshape", "Expand", "Slice", *oracle.REDUCTIONS])
def test_attributes_given_as_inputs(tmp_path, op, constants):
    spec = op_table()[op]
    names = [
        each["name"] for each in sorted(spec["attributes"], key=lambda a: a.get("as_input", 0)) if "as_input" in each
    ]
    cases = [each for each in cases_for(op, spec["types"][0]) if names[0] in each.attrs]
    moved = [
        Case(
            [*inputs, *(tensor("i64", attrs[name]) for name in names if name in attrs)],
            {name: value for name, value in attrs.items() if name not in names},
        )
        for inputs, attrs in cases
    ]
    expected = [oracle.evaluate(op, *each) for each in cases]
    check_cases(tmp_path, op, moved, *REFERENCE, tolerance=F64_TOLERANCE, constants=constants, expected=expected)


@pytest.mark.parametrize("op", ["Sigmoid", "Softplus", "Silu", "Mish"])
@pytest.mark.parametrize(("options", "relative"), [(REFERENCE, 0), (LOWERED, 1e-6)], ids=["whole", "lowered"])
def test_activations_keep_their_digits_in_the_tails(tmp_path, op, options, relative):
    x = tensor("f32", np.linspace(-80, 80, 4001))
    check_cases(tmp_path, op, [case(x)], *options, tolerance=(relative, 0))


@pytest.mark.parametrize("op", ["MatMul", "Conv", "Attention"])
@pytest.mark.parametrize("threads", [1, 3])
def test_reference_on_any_number_of_threads(tmp_path, op, threads):
    check_cases(tmp_path, op, cases_for(op, "f32"), *REFERENCE, "--threads", threads, tolerance=F64_TOLERANCE)


def test_any_byte_but_zero_is_true(tmp_path, backend):
    left, right = np.array([[0], [1], [2], [255]], np.uint8), np.array([0, 1, 4, 128], np.uint8)
    a, b = left != 0, right != 0
    expected = {
        ("BitwiseAnd", "ab"): a & b,
        ("BitwiseOr", "ab"): a | b,
        ("BitwiseXor", "ab"): a ^ b,
        ("BitwiseNot", "a"): ~a,
        ("Equal", "ab"): a == b,
        ("Where", "aba"): np.where(a, b, a),
        ("ReduceOr", "b"): b.any(keepdims=True),
        ("ReduceXor", "b"): np.logical_xor.reduce(b, keepdims=True),
    }
    nodes = [node(op, operands, op) for op, operands in expected] + [node("Cast", "b", "Cast", to="i32")]
    inputs = {"a": left.view(bool), "b": right.view(bool)}
    model = write_manifest(tmp_path, inputs, nodes, [each["op"] for each in nodes])
    results = run_model(tmp_path, model, inputs, "--backend", backend)
    assert results["Cast"].tolist() == [0, 1, 1, 1]
    for (op, _), want in expected.items():
        assert results[op].view(np.uint8).tolist() == want.astype(np.uint8).tolist(), op


def test_the_oracle_rounds_as_numpy_does():
    make = Maker("f32", "rounding")
    values = make.rng.standard_normal(20000) * 2.0 ** make.rng.integers(-160, 130, 20000)
    with np.errstate(over="ignore"):
        for dtype, kind in [("f32", np.float32), ("f16", np.float16)]:
            np.testing.assert_array_equal(tensor(dtype, values).values, values.astype(kind))
