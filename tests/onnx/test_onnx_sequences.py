"""Sequences and optionals, against ONNX Runtime."""

import numpy as np
import pytest
from onnx_models import agree, onnx, refusal, save
from onnx_text import CONTAINERS, agree_also_converted, failure_of_run, text_model
from support import miai, miai_json

X = np.arange(60, dtype=np.float32).reshape(3, 5, 4)

# With fixed sizes the importer knows each length, and with symbolic ones only a run does.
SHAPES = pytest.mark.parametrize("shape", ["3, 5, 4", "a, b, c"])


@SHAPES
@pytest.mark.parametrize(
    ("split", "join"),
    [
        ("<axis = 1>(x, two)", "axis = 1"),
        ("<axis = -2>(x, parts)", "axis = -2"),
        ("<axis = 0, keepdims = 0>(x)", "axis = 1"),
        ("<axis = 2, keepdims = 0>(x)", "axis = 0, new_axis = 1"),
        ("<axis = 1, keepdims = 0>(x, one)", "axis = 1"),  # as PyTorch exports unbind
        ("<axis = 1, keepdims = 0>(x, parts)", "axis = 1"),
        ("<axis = 1>(x)", "axis = -1, new_axis = 1"),
    ],
)
def test_split_and_join(tmp_path, shape, split, join):
    model = text_model(f"""g (float[{shape}] x, int64[k] parts, int64 place) => (y, item, length) {{
        one = int 1
        two = int 2
        items = SplitToSequence{split}
        y = ConcatFromSequence<{join}>(items)
        item = SequenceAt(items, place)
        length = SequenceLength(items)
    }}""")
    agree_also_converted(tmp_path, model, {"x": X, "parts": np.int64([1, 0, 4]), "place": np.int64(-1)})


EDITS = """g (float[{shape}] x, int64 given) => (y, item) {{
    fixed = int {place}
    items = SplitToSequence(x)
    longer = SequenceInsert(items, x, {name})
    shorter = SequenceErase(longer)
    other = SequenceErase(shorter, {name})
    y = ConcatFromSequence<axis = 0>(other)
    item = SequenceAt(longer, {name})
}}"""


@SHAPES
@pytest.mark.parametrize("name", ["fixed", "given"])
@pytest.mark.parametrize("place", [0, 2, -3])
def test_insert_and_erase(tmp_path, shape, name, place):
    agree(tmp_path, text_model(EDITS.format(**locals())), {"x": X, "given": np.int64(place)})


def test_a_position_outside_the_sequence_is_an_error(tmp_path):
    message = "the position is outside the sequence"
    assert message in refusal(tmp_path, text_model(EDITS.format(shape="3, 5, 4", name="fixed", place=4)))
    model = text_model(EDITS.format(shape="3, 5, 4", name="given", place=0))
    assert message in failure_of_run(tmp_path, model, {"x": X, "given": np.int64(-5)})


def test_items_of_different_ranks(tmp_path):
    model = text_model("""g (float[3, 5, 4] x, int64 place) => (y) {
        total = ReduceSum<keepdims = 0>(x)
        items = SequenceConstruct(x, total)
        y = SequenceAt(items, place)
    }""")
    for place in (0, 1):
        agree(tmp_path, model, {"x": X, "place": np.int64(place)})


@pytest.mark.parametrize("start", ["SequenceEmpty()", "SplitToSequence<keepdims = 0>(x)"])
@pytest.mark.parametrize(
    "step",
    [
        "next = SequenceInsert(items, row)",  # PyTorch's list.append
        "part = Slice(row, first, end)\n next = SequenceInsert(items, part)",
        "zero = int 0\n next = SequenceInsert(items, row, zero)",
        """odd = Cast<to = 9>(i)
           next = If(odd) <then_branch = g () => (a) { a = SequenceInsert(items, row) },
                           else_branch = g () => (b) { b = Identity(items) }>""",
    ],
)
def test_a_list_grows_in_a_loop(tmp_path, start, step):
    model = text_model(f"""g (float[a, 5, 4] x, int64 trips) => (y, length) {{
        start = {start}
        all = Loop(trips, "", start) <body = g (int64 i, bool c, items) => (c, next) {{
            first = ints 0
            end = Unsqueeze(i, first)
            row = Gather(x, i)
            {step}
        }}>
        y = ConcatFromSequence<axis = 0>(all)
        length = SequenceLength(all)
    }}""")
    agree_also_converted(tmp_path, model, {"x": X, "trips": np.int64(3)})


def test_a_loop_swaps_two_lists(tmp_path):
    model = text_model("""g (float[3, 5, 4] x, int64 trips) => (y, z) {
        start = SequenceConstruct(x)
        none = SequenceEmpty()
        p, q = Loop(trips, "", start, none) <body = g (int64 i, bool c, a, b) => (c, longer, same) {
            longer = SequenceInsert(a, x)
            same = Identity(a)
        }>
        y = ConcatFromSequence<axis = 1>(p)
        z = ConcatFromSequence<axis = 1>(q)
    }""")
    agree(tmp_path, model, {"x": X, "trips": np.int64(2)})


@SHAPES
def test_sequence_map(tmp_path, shape):
    model = text_model(f"""g (float[{shape}] x) => (y, z) {{
        two = int 2
        items = SplitToSequence(x, two)
        largest = ReduceMax<keepdims = 0>(x)
        sums, sizes = SequenceMap(items, items, largest) <body = g (float[i, j, k] a, float[i, j, k] b, float m) =>
                                                                  (float[i, j, k] sum, int64[3] size) {{
            sum = Sum(a, b, m)
            size = Shape(a)
        }}>
        y = ConcatFromSequence<axis = 0>(sums)
        z = ConcatFromSequence<axis = 0, new_axis = 1>(sizes)
    }}""")
    agree(tmp_path, model, {"x": X})


MAYBE = """g (float[3, 5, 4] x, bool wanted) => (has, y) {{
    maybe = If(wanted) <then_branch = g () => (a) {{ a = Optional(x) }},
                        else_branch = g () => (b) {{ b = Optional<type = float[3, 5, 4]>() }}>
    has = OptionalHasElement(maybe)
    {use}
}}"""


@pytest.mark.parametrize("wanted", [False, True])
def test_an_optional_passes_through_an_if(tmp_path, wanted):
    use = """y = If(has) <then_branch = g () => (c) { c = OptionalGetElement(maybe) },
                          else_branch = g () => (d) { d = Neg(x) }>"""
    agree_also_converted(tmp_path, text_model(MAYBE.format(use=use)), {"x": X, "wanted": np.bool_(wanted)})


def test_reading_an_empty_optional_fails_the_run(tmp_path):
    model = text_model(MAYBE.format(use="y = OptionalGetElement(maybe)"))
    assert "the optional is empty" in failure_of_run(tmp_path, model, {"x": X, "wanted": np.bool_(False)})


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Relu(items)", "input 0 must be a tensor, but is a sequence"),
        ("SequenceLength(x)", "input 0 must be a sequence, but is a tensor"),
        ("SequenceInsert(items, n)", "a sequence of f32 cannot hold a tensor of i64"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused(tmp_path, node, message):
    model = text_model(f"g (float[3] x, int64 n) => (y) {{ items = SequenceConstruct(x)  y = {node} }}")
    assert message in refusal(tmp_path, model)


# ---- As a model's inputs and outputs ----

PACKED = {
    "items": np.float32([1, 2, 3]),
    "items.shapes": np.int64([[1] + [-1] * 7, [2] + [-1] * 7]),
    "extra": np.float32([4, 5]),
    "extra.present": np.bool_(True),
}


def test_a_sequence_and_an_optional_cross_the_api_as_tensors(tmp_path):
    expected = {"longer": np.float32([1, 2, 3, 4, 5]), "longer.shapes": PACKED["items.shapes"][[0, 1, 1]]}
    expected |= {"same": PACKED["extra"], "same.present": np.bool_(True)}
    agree(tmp_path, text_model(CONTAINERS), PACKED, expected=expected)
    facts = miai_json("info", tmp_path / "model.onnx")["model"]["metadata"]["onnx"]
    assert facts["containers"] == {"items": "sequence", "longer": "sequence", "extra": "optional", "same": "optional"}


def test_the_command_reads_them_from_onnx_files(tmp_path):
    (tmp_path / "items.pb").write_bytes(onnx.numpy_helper.from_list([X[0, 0], X[0, 1, :1]]).SerializeToString())
    (tmp_path / "none.pb").write_bytes(onnx.numpy_helper.from_optional(None).SerializeToString())
    command = ["run", save(tmp_path, text_model(CONTAINERS)), "--input", f"extra={tmp_path}/none.pb"]
    miai(*command, "--input", f"items={tmp_path}/items.pb", "--output-dir", tmp_path)
    assert np.load(tmp_path / "longer.npy").tolist() == [0, 1, 2, 3, 4]
    assert np.load(tmp_path / "longer.shapes.npy")[:, :2].tolist() == [[4, -1], [1, -1]]
    assert not np.load(tmp_path / "same.present.npy")
    onnx.save_tensor(onnx.numpy_helper.from_array(X[0, 0]), tmp_path / "items.pb")
    assert "ONNX Sequence do not parse" in miai(*command, "--input", f"items={tmp_path}/items.pb", status=2).stderr


@pytest.mark.parametrize(
    ("row", "message"), [([3, -1], "do not add up to the number of elements"), ([1, 1], "another rank than the model")]
)
def test_shapes_that_do_not_describe_the_elements_fail_the_run(tmp_path, row, message):
    shapes = PACKED["items.shapes"].copy()
    shapes[0, :2] = row
    assert message in failure_of_run(tmp_path, text_model(CONTAINERS), PACKED | {"items.shapes": shapes})
