"""If, Loop and Scan, and tensors whose rank only a run knows, against ONNX Runtime."""

import numpy as np
import pytest
from onnx_models import agree, refusal, save
from onnx_text import agree_also_converted, failure_of_run, text_model
from support import miai_json

X = np.random.default_rng(3).standard_normal((4, 3)).astype(np.float32)

SQUEEZED_IF_POSITIVE = """
    total = ReduceSum<keepdims = 0>(x)
    zero = real 0.0
    positive = Greater(total, zero)
    first = ints 0
    either = If(positive) <
        then_branch = g () => (a) { a = Squeeze(x, first) },
        else_branch = g () => (b) { b = Neg(x) }>
"""


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "tail",
    [
        "y = Flatten<axis = -1>(either)",
        "y = Unsqueeze(either, first)",
        "t = Tanh(either)\n y = ArgMax<axis = -1>(t)",
        "y = Size(either)",
        "t = Softmax(either)\n u = CumSum(t, axis)\n y = Trilu(u)",
    ],
)
def test_an_op_that_needs_a_rank_takes_either_branch(tmp_path, tail, sign):
    model = text_model(f"g (float[1, n, 3] x) => (y) {{ axis = int -1\n {SQUEEZED_IF_POSITIVE} {tail} }}")
    agree_also_converted(tmp_path, model, {"x": sign * abs(X[None])})


def test_a_rank_that_the_op_cannot_take_fails_only_the_run_that_has_it(tmp_path):
    model = text_model(f"g (float[1, n, 3] x, float[3, 2] w) => (y) {{ {SQUEEZED_IF_POSITIVE} y = Gemm(either, w) }}")
    agree(tmp_path, model, {"x": abs(X[None]), "w": X[:3, :2]})
    message = failure_of_run(tmp_path, model, {"x": -abs(X[None]), "w": X[:3, :2]})
    assert "Gemm node 'y': an input has a rank that the op cannot take" in message


def doubling(trips, condition):
    return text_model(f"""g (float[n, 3] x, int64 trips, bool start) => (y, steps, sums) {{
        y, steps, sums = Loop({trips}, {condition}, x) <body = g (int64 i, bool c, v) => (go, next, step, sum) {{
            next = Add(v, v)
            step = Identity(i)
            sum = ReduceSumSquare<keepdims = 0>(next)
            limit = real 1000.0
            go = Less(sum, limit)
        }}>
    }}""")


@pytest.mark.parametrize(("trips", "start"), [(2, True), (99, True), (0, True), (-1, True), (5, False)])
@pytest.mark.parametrize("names", [("trips", "start"), ("trips", '""'), ('""', "start"), ('""', '""')])
def test_a_loop_ends_by_its_count_or_its_condition(tmp_path, names, trips, start):
    agree(tmp_path, doubling(*names), {"x": X, "trips": np.int64(trips), "start": np.bool_(start)})


@pytest.mark.parametrize(
    "step",
    [
        "next = Concat<axis = 0>(v, x)",
        "next = Transpose(v)",
        "first = ints 0\n next = Unsqueeze(v, first)",
        # The first iteration's sizes do not fit the branch that later ones take.
        """later = Cast<to = 9>(i)
           next = If(later) <then_branch = g () => (a) { a = MatMul(v, x) },
                             else_branch = g () => (b) { t = Transpose(x)  b = MatMul(v, t) }>""",
    ],
)
def test_a_carried_value_may_change_its_shape(tmp_path, step):
    model = text_model(f"""g (float[4, 3] x, int64 trips) => (y) {{
        y = Loop(trips, "", x) <body = g (int64 i, bool c, v) => (c, next) {{ {step}
        }}>
    }}""")
    agree_also_converted(tmp_path, model, {"x": X, "trips": np.int64(2)})


NESTED = """g (float[n, 3] x, int64 trips) => (y, found) {
    y, found = Loop(trips, "", x) <body = g (int64 i, bool c, v) => (c, next, count) {
        next = Loop(i, "", v) <body = g (int64 k, bool d, w) => (d, sum) {
            row = Gather(x, k)
            sum = Add(w, row)
        }>
        kept = Relu(next)
        places = NonZero(kept)
        count = Size(places)
    }>
}"""


def test_loops_nest_and_hold_sizes_that_depend_on_data(tmp_path):
    agree_also_converted(tmp_path, text_model(NESTED), {"x": X, "trips": np.int64(5)})


def test_an_error_in_an_iteration_fails_the_run_and_names_the_node(tmp_path):
    message = failure_of_run(tmp_path, text_model(NESTED), {"x": X, "trips": np.int64(6)})
    assert "Gather node 'row': an index is out of range" in message


def test_an_op_that_is_refused_in_a_body_is_named_once(tmp_path):
    lines = refusal(tmp_path, text_model(NESTED.replace("Add(w, row)", "Novel(w, row)"))).splitlines()
    assert lines[1:] == ["  Novel, node 'sum': the op is not supported"]


SCAN_BODY = "body = g (s, a, b) => (next, p, q) { p = Mul(a, b)  next = Add(s, p)  q = Neg(next) }"


@pytest.mark.parametrize(
    "attrs",
    [
        "scan_input_axes = [0, 1]",
        "scan_input_axes = [-2, -1], scan_input_directions = [1, 0], scan_output_directions = [0, 1]",
        "scan_input_axes = [0, 1], scan_output_axes = [1, -1], scan_output_directions = [1, 0]",
    ],
)
def test_scan(tmp_path, attrs):
    model = text_model(f"""g (float[3] s0, float[n, 3] x, float[3, m] z) => (last, ps, qs) {{
        last, ps, qs = Scan<num_scan_inputs = 2, {attrs}, {SCAN_BODY}>(s0, x, z)
    }}""")
    agree_also_converted(tmp_path, model, {"s0": X[0], "x": X, "z": X.T + 1})
    assert "differ in length" in failure_of_run(tmp_path, model, {"s0": X[0], "x": X, "z": X.T[:, 1:]})


@pytest.mark.parametrize("lengths", ['""', "lengths"])
def test_scan_of_opset_8_has_a_batch_and_lengths(tmp_path, lengths):
    model = text_model(
        f"""g (int64[2] lengths, float[2, 3] s0, float[2, 4, 3] x) => (last, ps, qs) {{
            last, ps, qs = Scan<num_scan_inputs = 2, directions = [0, 1], {SCAN_BODY}>({lengths}, s0, x, x)
        }}""",
        opset=8,
    )
    agree(tmp_path, model, {"lengths": np.int64([2, 4]), "s0": X[:2], "x": np.stack([X, X + 1])})


def test_check_chooses_sizes_at_which_a_scan_runs(tmp_path):
    """As a speech front end cuts frames: a sound of 100 samples or fewer gives none."""
    model = text_model("""g (float[batch, samples] x) => (y) {
        first = Constant<value = int64[1] {100}>()
        end = Constant<value = int64[1] {1000000}>()
        axis = Constant<value = int64[1] {1}>()
        rest = Slice(x, first, end, axis)
        frames = Scan<num_scan_inputs = 1, scan_input_axes = [1], body = b (column) => (part) {
            part = Neg(column)
        }>(rest)
        y = Exp(frames)
    }""")
    report = miai_json("check", save(tmp_path, model), "--backend", "cpu")
    assert report["passed"]
    assert report["inputs"][0]["shape"][1] > 100
