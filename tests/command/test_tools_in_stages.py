"""check, info, bench and tune on models with loops, branches and sizes that depend on data."""

import shlex

import faulty
import numpy as np
import pytest
from onnx_models import save
from onnx_text import text_model
from support import miai, miai_json, write_inputs

RNG = np.random.default_rng(1)

# `early`, `late`, `taken`, `other` and `step` are each one Div, in a stage of their own.
MODEL = """g (float[6, 8] x, float[8, 8] w, int64 trips) => (y) {
    three = real 3.0
    zero = real 0.0
    early = Div(x, three)
    largest = ReduceMax<axes = [1], keepdims = 0>(x)
    kept = Greater(largest, zero)
    rows = Compress<axis = 0>(early, kept)
    late = Div(rows, three)
    total = ReduceSumSquare<keepdims = 0>(late)
    any = Greater(total, zero)
    chosen = If(any) <then_branch = g () => (root) { taken = Div(late, three)  size = Abs(taken)  root = Sqrt(size) },
                      else_branch = g () => (other) { product = MatMul(w, w)  other = Div(product, three) }>
    y = Loop(trips, "", chosen) <body = g (int64 i, bool c, v) => (c, next) {
        mixed = MatMul(v, w)
        step = Div(mixed, three)
        next = Sub(step, v)
    }>
}"""


def arguments(folder, text=MODEL, **inputs):
    x, w = RNG.standard_normal((6, 8), np.float32), RNG.standard_normal((8, 8), np.float32)
    x[2] = -abs(x[2])
    given = write_inputs(folder / "in", inputs or {"x": x, "w": w, "trips": np.int64(5)})
    return [save(folder, text_model(text, opset=17)), "--input-dir", given]


def blamed(report):
    found = report["localisation"]
    return [node["name"] for node in found.get("fault", found.get("crash"))["nodes"]]


def test_a_right_backend_passes_with_every_step_compared(tmp_path):
    report = miai_json("check", *arguments(tmp_path), "--backend", "cpu", "--report", tmp_path / "page.html")
    assert report["passed"]
    assert report["localisation"]["verdict"] == "no_fault"
    names = {node["name"] for group in report["localisation"]["groups"] for node in group["nodes"]}
    assert {"early", "late", "taken", "step"} <= names


@pytest.mark.parametrize("node", ["early", "late", "taken", "step"])
def test_a_fault_in_any_stage_is_named_and_its_reproducer_fails(tmp_path, node):
    options = [*faulty.options("nan", node), "--reproducer", tmp_path / "small"]
    report = miai_json("check", *arguments(tmp_path), *options, status=1)
    assert (report["localisation"]["verdict"], blamed(report)) == ("fault", [node])
    miai(*shlex.split(report["localisation"]["reproducer"]["rerun"])[1:], status=1)


def test_a_stray_write_in_a_loop_is_named(tmp_path):
    report = miai_json("check", *arguments(tmp_path), *faulty.options("stray_write", "next"), status=1)
    assert "past the end of" in report["stray_write"]
    assert blamed(report) == ["next"]


def test_a_crash_in_a_branch_is_named(tmp_path):
    report = miai_json("check", *arguments(tmp_path), *faulty.options("crash", "root"), status=1)
    assert (report["localisation"]["verdict"], blamed(report)) == ("crash", ["root"])


# The faulty ReduceMax never gives less than 0.
COUNTING = """g (float[4, 3] x) => (y) {{
    zero = real 0.0
    largest = ReduceMax<axes = [1], keepdims = 0>(x)
    kept = Less(largest, zero)
    rows = Compress<axis = 0>(x, kept)
    {use}
}}"""
NEGATIVE = -np.arange(1, 13, dtype=np.float32).reshape(4, 3)


def test_sides_that_compute_different_sizes_get_a_verdict(tmp_path):
    command = ["check", *arguments(tmp_path, COUNTING.format(use="y = Neg(rows)"), x=NEGATIVE)]
    command += faulty.options("max_from_zero")
    report = miai_json(*command, status=1)
    assert (report["outputs"][0]["shape"], report["outputs"][0]["actual_shape"]) == ([4, 3], [0, 3])
    assert blamed(report) == ["largest"]
    assert "its shape is [0, 3]" in miai(*command, status=1).stdout


def test_a_run_that_fails_only_on_the_tested_side_gets_a_verdict(tmp_path):
    given = arguments(tmp_path, COUNTING.format(use="y = Add(rows, x)"), x=NEGATIVE)
    report = miai_json("check", *given, *faulty.options("max_from_zero"), status=1)
    assert "node 'y'" in report["run_failure"]
    assert blamed(report) == ["largest"]


def test_a_fault_in_a_late_iteration_that_keeps_a_loop_going_is_named(tmp_path):
    model = """g (float[3] x) => (y) {
        y = Loop("", "", x) <body = g (int64 i, bool c, v) => (go, next) {
            one = real 1.0
            zero = real 0.0
            next = Sub(v, one)
            largest = ReduceMax<keepdims = 0>(next)
            go = GreaterOrEqual(largest, zero)
        }>
    }"""
    given = arguments(tmp_path, model, x=np.float32([1, 40.5, 2]))
    report = miai_json("check", *given, *faulty.options("max_from_zero"), status=1)
    assert "a loop went on far longer" in report["run_failure"]
    assert (blamed(report), report["localisation"]["stage_run"]) == (["largest"], 40)


def test_a_size_that_rounding_alone_can_change_fails_no_backend(tmp_path):
    model = """g (float[2, 8] x, float[8, 8] w) => (y) {
        four = real 4.0
        sums = MatMul(x, w)
        kept = LessOrEqual(sums, four)
        y = NonZero(kept)
    }"""
    given = arguments(tmp_path, model, x=np.ones((2, 8), np.float32), w=np.full((8, 8), 0.5, np.float32))
    report = miai_json("check", *given, *faulty.options("drift"))
    assert report["judged_by_steps"] == "Rounding alone can change the shape of an output"


def test_info_and_the_profile_show_each_stage(tmp_path):
    given = [*arguments(tmp_path), "--backend", "cpu"]
    plan = miai_json("bench", *given, "--profile", "--seconds", "0.01")["plan"]
    stages = {stage["stage"]: stage for stage in plan["stages"]}
    of = {name: step for step in plan["steps"] for name in step["nodes"]}
    assert (stages[of["step"]["stage"]]["loop"], of["step"]["run_count"]) == ("y", 5)
    assert of["mixed"]["flops"] >= 5 * 2 * 5 * 8 * 8
    assert of["mixed"]["seconds"] > 0
    assert stages[of["taken"]["stage"]]["conditions"] == [{"tensor": "any", "value": True}]
    assert (of["other"]["run_count"], of["other"]["backend"]) == (0, "cpu")
    assert plan["outputs"][0]["shape"] == [5, 8]
    assert "5 runs in loop y" in miai("info", *given).stdout


@pytest.mark.parametrize("command", [["info"], ["check"], ["bench", "--seconds", "0.01"]])
def test_no_inputs_need_be_given(tmp_path, command):
    model = save(tmp_path, text_model(MODEL.replace("float[6, 8] x", "float[rows, 8] x"), opset=17))
    assert "no plan" not in miai(*command, model, "--backend", "cpu").stdout


def test_tune_sees_the_layers_of_every_stage(tmp_path):
    options = ["--backend", "cpu", "--seconds", "0.1", "--set", f"cache_dir={tmp_path / 'cache'}"]
    shapes = miai_json("tune", *arguments(tmp_path), *options)["shapes"]
    assert sorted(shape["node_count"] for shape in shapes if shape["op"] == "MatMul") == [1, 5]
