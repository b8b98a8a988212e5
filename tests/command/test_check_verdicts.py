"""`miai check` passes no wrong backend, blames no right one, and says when it could not have failed."""

import faulty
import numpy as np
import pytest
from support import DTYPE_NAMES, miai, miai_json, node, write_inputs, write_manifest


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def model(folder, x, nodes, **constants):
    """The arguments that check a model of one input, whose output is its last node's."""
    listed = {
        name: {"dtype": DTYPE_NAMES[value.dtype], "shape": list(value.shape), "values": value.ravel().tolist()}
        for name, value in constants.items()
    }
    path = write_manifest(folder, {"x": x}, nodes, nodes[-1]["outputs"], constants=listed)
    return [path, "--input-dir", write_inputs(folder / "given", {"x": x})]


def blamed(report):
    return [each["name"] for each in report["localisation"]["fault"]["nodes"]]


@pytest.mark.parametrize(("mask", "precision"), [(-1e9, "full"), (-3.4e38, "full"), (-1e4, "half")])
@pytest.mark.parametrize("masked", [1, 13])
def test_masked_logits_hide_no_fault(tmp_path, mask, precision, masked):
    nodes = [node("MatMul", ["x", "w"], "raw"), node("Add", ["raw", "mask"], "logits")]
    masks = np.float32([0] * (16 - masked) + [mask] * masked)
    weights = normal(4, 16) * np.float32([4] * 3 + [0.1] * 13)
    arguments = [*model(tmp_path, normal(2, 4), nodes, w=weights, mask=masks), "--precision", precision]
    assert miai_json("check", *arguments, "--backend", "cpu")["passed"]
    assert blamed(miai_json("check", *arguments, *faulty.options("flipped_bit"), status=1)) == ["raw"]


# ---- Checks that could not have failed ----


def test_outputs_without_a_finite_value_are_inconclusive(tmp_path):
    arguments = model(tmp_path, np.float32([-1, -2]), [node("Log", ["x"], "y")])
    report = miai_json("check", *arguments, "--backend", "cpu", "--report", tmp_path / "page.html", status=1)
    assert "'y' has only NaN" in report["inconclusive"] and report["outputs"][0]["passed"]
    assert "could not have failed" in (tmp_path / "page.html").read_text()
    assert miai("check", *arguments, "--backend", "cpu", status=1).stdout.endswith("INCONCLUSIVE\n")
    miai("check", *arguments, "--backend", "cpu", "--save", tmp_path / "record")
    assert miai_json("check", arguments[0], "--expected", tmp_path / "record", status=1)["inconclusive"]


def test_empty_outputs_are_inconclusive(tmp_path):
    arguments = model(tmp_path, normal(0, 3), [node("Neg", ["x"], "y")])
    assert "empty" in miai_json("check", *arguments, status=1)["inconclusive"]


def test_a_backend_that_takes_no_node_is_not_checked(tmp_path):
    arguments = [*model(tmp_path, normal(3), [node("Neg", ["x"], "y")]), "--backend", "tunable,cpu"]
    plugins = faulty.FOLDER.parents[1] / "tunable/.libs"
    report = miai_json("check", *arguments, "--set", f"plugin_path={plugins}", status=1)
    assert "no node of the model ran on backend 'tunable'" in report["inconclusive"]


def test_a_saturated_output_hides_no_fault(tmp_path):
    nodes = [node("MatMul", ["x", "w"], "p"), node("Transpose", ["p"], "t"), node("Sigmoid", ["t"], "y")]
    arguments = model(tmp_path, np.abs(normal(2, 4)) + 1, nodes, w=np.full((4, 3), -20, np.float32))
    assert miai_json("check", *arguments, "--backend", "cpu")["judged_by_steps"]
    report = miai_json("check", *arguments, *faulty.options("flipped_bit"), status=1)
    assert report["outputs"][0]["passed"] and blamed(report) == ["p"]


def test_a_threshold_that_is_never_reached_hides_no_fault(tmp_path):
    nodes = [node("MatMul", ["x", "w"], "p"), node("Greater", ["p", "high"], "y")]
    arguments = model(tmp_path, normal(2, 4), nodes, w=normal(4, 3), high=np.float32(100))
    miai("check", *arguments, "--backend", "cpu", "--save", tmp_path / "record")
    assert blamed(miai_json("check", *arguments, *faulty.options("flipped_bit"), status=1)) == ["p"]
    assert "zeros" in miai_json("check", arguments[0], "--expected", tmp_path / "record", status=1)["inconclusive"]


def test_values_below_the_smallest_scale_are_inconclusive(tmp_path):
    arguments = model(tmp_path, normal(2, 4), [node("MatMul", ["x", "w"], "y")], w=normal(4, 3) * np.float32(1e-9))
    assert "zeros" in miai_json("check", *arguments, "--backend", "cpu", status=1)["inconclusive"]


def test_a_branch_on_the_networks_own_result_runs_on_the_backend(tmp_path):
    nodes = [node("MatMul", ["x", "w"], "p"), node("ReduceMax", ["p"], "top", keepdims=0)]
    nodes += [
        node("Greater", ["top", "zero"], "chosen"),
        node("Neg", ["p"], "n"),
        node("If", ["chosen", "n", "p"], "y"),
    ]
    arguments = model(tmp_path, normal(2, 4), nodes, w=normal(4, 3), zero=np.float32(0))
    assert blamed(miai_json("check", *arguments, *faulty.options("flipped_bit"), status=1)) == ["p"]


# ---- Models that round ----


def quantised(folder, layers=3, last_cast=None):
    """Each layer's sums are rounded to whole steps. The fault `drift` moves them by less than the tolerance."""
    nodes, constants, current = [], {"step": np.float32(0.05)}, "x"
    for i in range(layers):
        constants[f"w{i}"] = normal(32, 32) / np.float32(32**0.5)
        nodes += [node("MatMul", [current, f"w{i}"], f"sum{i}"), node("Div", [f"sum{i}", "step"], f"steps{i}")]
        nodes += [node("Round", [f"steps{i}"], f"whole{i}"), node("Mul", [f"whole{i}", "step"], current := f"y{i}")]
    if last_cast:
        nodes[-1] = node("Cast", [f"whole{layers - 1}"], current, to=last_cast)
    return model(folder, normal(256, 32), nodes, **constants)


@pytest.mark.parametrize(("layers", "last_cast"), [(1, None), (3, None), (1, "i16"), (3, "i16")])
def test_a_quantised_model_may_round_the_other_way(tmp_path, layers, last_cast):
    report = miai_json("check", *quantised(tmp_path, layers, last_cast), *faulty.options("drift"))
    assert report["outputs"][0]["max_error"] > 0.04 and report["judged_by_steps"]
    assert report["localisation"]["verdict"] == "no_fault"


def test_a_record_of_a_quantised_model_allows_that_too(tmp_path):
    arguments = quantised(tmp_path)
    miai("check", *arguments, "--backend", "reference", "--save", tmp_path / "record")
    expected = [arguments[0], "--expected", tmp_path / "record"]
    assert miai_json("check", *expected, *faulty.options("drift"))["outputs"][0]["max_error"] > 0.04
    miai("check", *expected, *faulty.options("flipped_bit", "sum2"), status=1)


def test_a_fault_below_a_quantised_models_own_noise_is_named(tmp_path):
    """The first layer is off by one step of about 60."""
    report = miai_json("check", *quantised(tmp_path), *faulty.options("sum_from_one", "steps0", op="Div"), status=1)
    assert blamed(report) == ["steps0"]


def test_a_wrong_rounding_that_is_fused_is_named(tmp_path):
    report = miai_json("check", *quantised(tmp_path, 1), *faulty.options("fusion", op="Round"), status=1)
    assert report["localisation"]["verdict"] == "fault_in_fusion" and blamed(report)[-1] == "whole0"


def test_a_sort_may_swap_near_ties(tmp_path):
    nodes = [node("MatMul", ["x", "w"], "scores"), node("ArgSort", ["scores"], "order", axis=1)]
    arguments = model(tmp_path, normal(64, 64), nodes, w=normal(64, 3000))
    report = miai_json("check", *arguments, "--backend", "cpu")
    assert report["outputs"][0]["max_error"] > 0
    assert blamed(miai_json("check", *arguments, *faulty.options("max_from_zero", op="MatMul"), status=1)) == ["scores"]


def test_a_divisor_near_zero_magnifies_rounding(tmp_path):
    nodes = [node("MatMul", ["x", "w"], "p"), node("Div", ["one", "p"], "y")]
    arguments = model(tmp_path, normal(512, 64), nodes, w=normal(64, 64), one=np.float32(1))
    assert miai_json("check", *arguments, "--backend", "cpu")["judged_by_steps"]
    assert blamed(miai_json("check", *arguments, *faulty.options("sum_from_one", op="MatMul"), status=1)) == ["p"]


def float16_model(folder):
    nodes = [node("MatMul", ["x", "w"], "p"), node("Cast", ["p"], "wide", to="f32"), node("Abs", ["wide"], "e")]
    nodes += [node("Cast", ["e"], "narrow", to="f16"), node("MatMul", ["narrow", "w"], "q")]
    nodes += [node("Cast", ["q"], "y", to="f32")]
    return model(folder, normal(64, 8, dtype=np.float16), nodes, w=8 * normal(8, 8, dtype=np.float16))


def test_a_float16_model_passes_and_its_steps_are_held_to_float32(tmp_path):
    arguments = float16_model(tmp_path)
    assert miai_json("check", *arguments, *faulty.options("drift"))["tolerance"] == 0.004
    report = miai_json("check", *arguments, *faulty.options("sum_from_one", "q", op="MatMul"), status=1)
    assert report["outputs"][0]["passed"] and blamed(report) == ["q"]
