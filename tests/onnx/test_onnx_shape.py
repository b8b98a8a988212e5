"""ONNX's shape ops and pads, against ONNX Runtime and NumPy."""

import json

import numpy as np
import pytest
from onnx_batch import Batch, ints
from onnx_models import agree, helper, make_model, one_op, onnx, refusal, save
from support import miai, write_inputs

FORMS = pytest.mark.parametrize("form", ["fixed", "symbolic", "late"])
LOW, HIGH = np.iinfo(np.int64).min, np.iinfo(np.int64).max


@FORMS
def test_shapes_and_reshapes(tmp_path, form):
    batch = Batch(form)
    x = batch.normal(2, 1, 3, 1, 4)
    for bounds in ({}, {"start": 1}, {"end": -1}, {"start": -9, "end": 9}, {"start": 3, "end": 1}):
        batch.add("Shape", x, **bounds)
    for array in (x, batch.normal(), batch.normal(3, 0, 1)):
        batch.add("Size", array)
        batch.add("Squeeze", array)
        batch.add("Transpose", array)
        batch.add("Unsqueeze", array, ints(-1, 0))
        for axis in range(-array.ndim, array.ndim + 1):
            batch.add("Flatten", array, axis=axis)
    for axes in (ints(1), ints(-2, 1)):
        batch.add("Squeeze", x, axes)
    batch.add("Squeeze", batch.normal(2, 3), ints())
    batch.add("Unsqueeze", x, ints(6, 1, -1))
    batch.add("Reshape", x, ints(0, -1, 2))
    batch.add("Reshape", batch.normal(0, 3), ints(3, 0), allowzero=1)
    batch.add("Transpose", x, perm=[2, 0, 4, 1, 3])
    batch.check(tmp_path)


@FORMS
def test_copies_and_cuts(tmp_path, form):
    batch = Batch(form)
    x = batch.normal(2, 1, 7)
    batch.add("Expand", x, ints(3, 1, 4, 1))
    batch.add("Concat", x, batch.normal(2, 1, 0), x, axis=-1)
    for repeats in (ints(2, 3, 2), ints(1, 1, 1), ints(1, 0, 2)):
        batch.add("Tile", x, repeats)
    batch.add("Tile", batch.normal(*[2] * 8) > 0, ints(1, 2, 1, 1, 2, 1, 1, 2))
    batch.add("Split", x, ints(2, 0, 5), axis=-1, outputs=3)
    for parts in (1, 3, 4, 7):
        batch.add("Split", x, axis=2, num_outputs=parts, outputs=parts)
    for start, end, step in ((0, HIGH, 1), (-1, LOW, -1), (HIGH, LOW, -3), (LOW, -2, 2), (5, 2, 1), (1, 6, HIGH)):
        batch.add("Slice", x, ints(start), ints(end), ints(-1), ints(step), expected=[x[..., start:end:step]])
    batch.add("Slice", x, *(np.int32(each) for each in ([1, 0], [-9, 1])), None, np.int32([-1, 1]))
    batch.add("Slice", x, ints(1), ints(2))
    batch.add("Slice", x, ints(1 - 2**62), ints(2), expected=[x[:2]])  # the number of a symbol's handle
    for mode in ("DCR", "CRD"):
        batch.add("DepthToSpace", batch.normal(2, 18, 2, 3), blocksize=3, mode=mode)
    batch.add("SpaceToDepth", batch.normal(2, 3, 4, 6), blocksize=2)
    batch.check(tmp_path)


@pytest.mark.parametrize("form", ["fixed", "symbolic"])
def test_lists_as_attributes_in_old_opsets(tmp_path, form):
    batch = Batch(form, opset=9)
    x = batch.normal(2, 1, 6)
    batch.add("Squeeze", x, axes=[1])
    batch.add("Unsqueeze", x, axes=[4, 0])
    batch.add("Split", x, axis=2, split=[1, 5], outputs=2)
    batch.add("Split", x, axis=2, outputs=3)
    batch.add("Slice", x, starts=[1, -4], ends=[HIGH, -1], axes=[0, 2])
    batch.add("Pad", x, pads=[1, 0, -2, 0, 2, 1], value=1.5)
    batch.add("Pad", x, pads=[0, 0, 2, 0, 0, 3], mode="reflect")
    batch.check(tmp_path)


def test_constant_of_shape(tmp_path):
    batch = Batch("fixed")
    for shape in (ints(2, 3), ints(), ints(0, 2)):
        batch.add("ConstantOfShape", shape)
        batch.add("ConstantOfShape", shape, value=onnx.numpy_helper.from_array(ints(2**53 + 1)))
    batch.check(tmp_path)


@FORMS
def test_pads(tmp_path, form):
    batch = Batch(form)
    for mode in ("constant", "reflect", "edge", "wrap"):
        for dtype in (np.float32, np.int64, np.bool_):
            x = (batch.normal(3, 4, 5) * 3).astype(dtype)
            pads = np.reshape(batch.draw(-1, 7, 6), (2, 3))
            cut = x[tuple(slice(max(-a, 0), n + min(b, 0)) for n, a, b in zip(x.shape, *pads, strict=True))]
            batch.add("Pad", x, pads.ravel(), mode=mode, expected=[np.pad(cut, np.maximum(pads, 0).T, mode)])
        batch.add("Pad", batch.normal(3, 4, 5), ints(1, 2, 0, 1), np.float32(7), np.int32([-1, 0]), mode=mode)
    batch.add("Pad", batch.normal(0, 2), ints(1, 0, 1, 0), np.float32(-np.inf))
    batch.add("Pad", batch.normal(2), ints(-3, 4), expected=[np.zeros(3, np.float32)])
    x = batch.normal(5, 4, 3)
    batch.add("CenterCropPad", x, ints(2, 7, 3), expected=[np.pad(x[1:3], ((0, 0), (1, 2), (0, 0)))])
    batch.add("CenterCropPad", x, ints(1, 7), axes=[-1, 0], expected=[np.pad(x[..., 1:2], ((1, 1), (0, 0), (0, 0)))])
    batch.check(tmp_path)


@pytest.mark.parametrize(
    ("op", "lists", "attrs", "cause"),
    [
        ("Squeeze", [ints(0)], {}, "only an axis of size 1"),
        ("Squeeze", [ints(1, -2)], {}, "axis 1 is listed twice"),
        ("Reshape", [ints(10)], {"allowzero": -1}, "'allowzero' must be 0 or 1"),
        ("Unsqueeze", [ints(LOW)], {}, "out of range"),
        ("Unsqueeze", [ints(*range(6))], {}, "rank is past the limit"),
        ("Flatten", [], {"axis": 4}, "out of range"),
        ("Tile", [ints(2, 2)], {}, "repeats must be a list of 3 integers"),
        ("Split", [ints(3, 3)], {"axis": 2, "outputs": 2}, "do not add up"),
        ("Split", [ints(-1, 6)], {"axis": 2, "outputs": 2}, "negative"),
        ("Split", [ints(HIGH, HIGH, 7)], {"axis": 2, "outputs": 3}, "larger than the axis"),
        ("Split", [], {"axis": 2, "outputs": 2, "opset": 13}, "equal parts"),
        ("Split", [], {"axis": 2, "outputs": 4, "num_outputs": 4}, "do not add up"),
        ("DepthToSpace", [], {"blocksize": HIGH}, "blocksize must be"),
        ("Pad", [ints(0, 0, -3, 0, 0, -3)], {}, "take away more"),
        ("Pad", [ints(0, 0, -5, 0, 0, 1)], {"mode": "edge"}, "an empty axis"),
        ("Pad", [ints(0, 0, HIGH, 0, 0, HIGH)], {}, "limit"),
        ("Pad", [ints(0, 0, LOW, 0, 0, 0)], {}, "take away more"),
        ("Pad", [ints(0, 0, HIGH, 0, 0, HIGH)], {"mode": "edge"}, "limit"),
        ("Pad", [ints(1, 1)], {}, "pads must be a list of 6 integers"),
    ],
)
def test_refusals(tmp_path, op, lists, attrs, cause):
    model, _ = one_op(op, [np.zeros((2, 1, 5), np.float32), *lists], constant=(1,), **attrs)
    assert cause in refusal(tmp_path, model)


def test_axes_given_at_run_time_are_checked(tmp_path):
    model, inputs = one_op("Pad", [np.zeros((2, 3), np.float32), ints(1, 1), None, ints(2)])
    options = []
    for name, array in inputs.items():
        np.save(tmp_path / name, array)
        options += ["--input", f"{name}={tmp_path / name}.npy"]
    done = miai("run", save(tmp_path, model), "--backend", "reference", *options, status=2)
    assert "an axis is out of range" in done.stderr


def test_a_reshape_gives_a_rank_to_a_tensor_that_had_none(tmp_path):
    nodes = [
        helper.make_node("Squeeze", ["x"], ["squeezed"]),
        helper.make_node("Shape", ["squeezed"], ["shape"]),
        helper.make_node("Size", ["shape"], ["rank"]),
        helper.make_node("Reshape", ["squeezed", "target"], ["rows"]),
        helper.make_node("Flatten", ["rows"], ["y"], axis=0),
    ]
    inputs = {"x": Batch("fixed").normal(4, 1, 6)}
    model = make_model(nodes, inputs, ["rank", "rows", "y"], constants={"target": ints(0, -1, 2)}, symbolic=True)
    agree(tmp_path, model, inputs)


def test_symbolic_lengths_that_cancel(tmp_path):
    nodes = [
        helper.make_node("Shape", ["x"], ["n"]),
        helper.make_node("Neg", ["n"], ["minus_n"]),
        helper.make_node("Expand", ["one", "n"], ["first"]),
        helper.make_node("Expand", ["one", "minus_n"], ["second"]),
        helper.make_node("Concat", ["first", "second", "last"], ["y"], axis=0),
    ]
    inputs = {"x": np.zeros(0, np.float32)}
    agree(tmp_path, make_model(nodes, inputs, ["y"], 21, {"one": np.int64(1), "last": ints(4, 5)}, True), inputs)


def test_a_computed_size_of_0_never_copies_another_size_unseen(tmp_path):
    nodes = [
        helper.make_node("Shape", ["x"], ["n"], start=1),
        helper.make_node("Concat", ["n", "open"], ["target"], axis=0),
        helper.make_node("Reshape", ["x", "target"], ["rows"]),
        helper.make_node("Shape", ["rows"], ["y"], start=1),
    ]
    inputs = {"x": np.zeros((5, 3), np.float32)}
    model = make_model(nodes, inputs, ["y"], 21, {"open": ints(-1)}, {"x": [5, "n"]})
    agree(tmp_path, model, inputs)
    empty = write_inputs(tmp_path / "empty", {"x": np.zeros((5, 0), np.float32)})
    done = miai("run", save(tmp_path, model), "--backend", "reference", "--input-dir", empty, status=2)
    assert "a computed size is 0" in done.stderr


def test_exported_shape_arithmetic_keeps_sizes_named(tmp_path):
    """As PyTorch writes `token.expand(batch, length, -1) + x + table[:, :length]`, and then a flattening."""
    steps = [
        ("Shape", ["x"], "shape"),
        ("Slice", ["shape", "zero", "two"], "leading"),
        ("Concat", ["leading", "keep"], "wanted", {"axis": 0}),
        ("Equal", ["wanted", "keep"], "kept"),
        ("Where", ["kept", "one", "wanted"], "target"),
        ("Expand", ["token", "target"], "tokens"),
        ("Slice", ["shape", "one", "two"], "length"),
        ("Slice", ["table", "zero", "length", "one"], "positions"),
        ("Add", ["tokens", "x"], "sum"),
        ("Add", ["positions", "sum"], "y"),
        ("Flatten", ["y"], "flat", {"axis": 2}),
    ]
    nodes = [helper.make_node(op, inputs, [output], **dict(*attrs)) for op, inputs, output, *attrs in steps]
    normal = Batch("fixed").normal
    constants = {"zero": ints(0), "one": ints(1), "two": ints(2), "keep": ints(-1)}
    constants |= {"token": normal(1, 1, 4), "table": normal(1, 8, 4)}
    inputs = {"x": normal(2, 3, 4)}
    model = make_model(nodes, inputs, ["positions", "y", "flat"], 17, constants, {"x": ["batch", "length", 4]})
    agree(tmp_path, model, inputs)
    report = json.loads(miai("info", save(tmp_path, model), "--backend", "reference", "--json").stdout)
    shapes = [output["shape"] for output in report["model"]["outputs"]]
    assert shapes == [[1, "min(length, 8)", 4], ["batch", "length", 4], ["batch*length", 4]]
