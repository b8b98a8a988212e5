"""The ops that read images at computed places, and Det."""

import itertools

import numpy as np
import pytest
from onnx_batch import Batch, floats, ints
from onnx_models import one_op, refusal, run_onnxruntime

reference = pytest.importorskip("onnx.reference")

FORMS = ["fixed", "symbolic", "late"]


def evaluated(op, arrays, opset, **attrs):
    """What ONNX's own evaluator gives, where ONNX Runtime has no kernel."""
    model, inputs = one_op(op, arrays, opset, **attrs)
    return reference.ReferenceEvaluator(model).run(None, inputs)


@pytest.mark.parametrize(("form", "opset"), [("fixed", 16), ("fixed", 20), ("symbolic", 20)])
def test_grid_sample(tmp_path, form, opset):
    batch = Batch(form, opset)
    modes = ("linear", "nearest", "cubic") if opset >= 20 else ("bilinear", "nearest", "bicubic")
    for mode, padding, align in itertools.product(modes, ("zeros", "border", "reflection"), (0, 1)):
        attrs = {"mode": mode, "padding_mode": padding, "align_corners": align}
        batch.add("GridSample", batch.normal(2, batch.pick(3, 17), 4, 5), 2 * batch.normal(2, 6, 7, 2), **attrs)
        ties = np.float32(np.reshape(batch.draw(-12, 12, 48), (1, 4, 6, 2)) / 8)
        batch.add("GridSample", batch.normal(1, 2, 4, 5), ties, **attrs)
        if mode != "cubic" and opset >= 20:
            batch.add("GridSample", batch.normal(2, 2, 3, 4, 2), batch.normal(2, 3, 2, 5, 3), **attrs)
    batch.check(tmp_path)


def test_grid_sample_where_onnx_runtime_has_no_kernel(tmp_path):
    batch = Batch("fixed", 20)
    for arrays, attrs in [
        ([batch.normal(1, 2, 3, 4, 3), batch.normal(1, 2, 2, 2, 3)], {"mode": "cubic"}),
        ([batch.normal(2, 2, 5), batch.normal(2, 7, 1)], {"padding_mode": "reflection"}),
        ([np.arange(12, dtype=np.int64).reshape(1, 1, 3, 4) + 2**40, batch.normal(1, 3, 3, 2)], {"mode": "nearest"}),
    ]:
        batch.add("GridSample", *arrays, expected=evaluated("GridSample", arrays, 20, **attrs), **attrs)
    batch.check(tmp_path)


def test_what_lies_outside_an_image_is_zero_even_beside_infinity(tmp_path):
    batch = Batch("fixed", 20)
    image, grid = np.full((1, 1, 2, 2), np.inf, np.float32), floats(9, 0, 0, -9, 1e30, -1e30).reshape(1, 1, 3, 2)
    batch.add("GridSample", image, grid, expected=[np.zeros((1, 1, 1, 3), np.float32)])
    for padding, align in itertools.product(("border", "reflection"), (0, 1)):
        pixel, same = np.full((1, 1, 1, 1), 7, np.float32), np.full((1, 1, 1, 3), 7, np.float32)
        batch.add("GridSample", pixel, grid, expected=[same], padding_mode=padding, align_corners=align)
    batch.check(tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_affine_grid(tmp_path, form):
    batch = Batch(form, 20)
    for align, sides in itertools.product((0, 1), [(4, 5), (1, 3), (2, 3, 4), (3, 1, 2)]):
        batch.add("AffineGrid", batch.normal(2, len(sides), len(sides) + 1), ints(2, 3, *sides), align_corners=align)
    batch.check(tmp_path)


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("form", FORMS)
def test_roi_align(tmp_path, form, opset):
    batch = Batch(form, opset)
    origins = [{"coordinate_transformation_mode": name} for name in ("half_pixel", "output_half_pixel")]
    for mode, ratio, origin in itertools.product(("avg", "max"), (0, 1, 2, 3), [{}, *origins * (opset >= 16)]):
        starts = 8 + 8 * batch.normal(9, 2)
        boxes = np.concatenate([starts, starts + 9 * np.abs(batch.normal(9, 2))], 1)
        boxes[:3] = [(0, 0, 0, 0), (-40, -40, 90, 90), (2, 4, 14, 16)]
        arrays = batch.normal(2, 3, 9, 11), boxes, ints(*batch.draw(0, 1, 9))
        attrs = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, **origin}
        batch.add("RoiAlign", *arrays, mode=mode, sampling_ratio=ratio, **attrs)
    batch.add("RoiAlign", batch.normal(1, 3, 4, 4), batch.normal(0, 4), ints(), output_height=2)
    batch.check(tmp_path)


def test_a_box_of_any_size_takes_bounded_time(tmp_path):
    batch = Batch("late", 16)
    boxes = floats(-1e9, -1e9, 1e9, 1e9, -3e38, 0, 3e37, 4, 0, 0, np.inf, 4, np.nan, 0, 4, 4).reshape(4, 4)
    image, zeros = -np.ones((1, 1, 4, 4), np.float32), np.zeros((4, 1, 1, 1), np.float32)
    batch.add("RoiAlign", image, boxes, ints(0, 0, 0, 0), mode="max", expected=[zeros])
    batch.check(tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_max_roi_pool(tmp_path, form):
    batch = Batch(form, 21)
    for scale, bins in [(1.0, (2, 3)), (0.5, (7, 7))]:
        boxes = np.float32([[*batch.draw(0, 1, 1), *batch.draw(-5, 12, 2), *batch.draw(5, 40, 2)] for _ in range(40)])
        batch.add("MaxRoiPool", batch.normal(2, 3, 17, 19), boxes, pooled_shape=bins, spatial_scale=scale)
    batch.check(tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_max_unpool_undoes_max_pool(tmp_path, form):
    batch = Batch(form, 21)
    for sides, kernel, stride, pad in [((8,), 2, 2, 0), ((6, 8), 2, 2, 0), ((7, 5), 3, 2, 1), ((4, 4, 6), 2, 2, 0)]:
        count = len(sides)
        attrs = {"kernel_shape": [kernel] * count, "strides": [stride] * count, "pads": [pad] * 2 * count}
        for extra in (0, 1):
            x = batch.normal(2, 3, *(side + extra for side in sides))
            pooled = run_onnxruntime(*one_op("MaxPool", [x], outputs=2, **attrs)).values()
            batch.add("MaxUnpool", *pooled, *[ints(*x.shape)] * extra, **attrs)
    x, at = floats(7).reshape([1] * 6), ints(9).reshape([1] * 6)
    batch.add(
        "MaxUnpool",
        x,
        at,
        kernel_shape=[2] * 4,
        expected=[(7 * np.eye(16, dtype=np.float32)[9]).reshape(1, 1, 2, 2, 2, 2)],
    )
    batch.check(tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_deform_conv(tmp_path, form):
    batch = Batch(form, 22)
    for channels, group, offset_group, stride, dilation, pads in [
        (4, 1, 1, 1, 1, (0, 0, 0, 0)),
        (4, 2, 1, 2, 1, (1, 0, 2, 1)),
        (6, 2, 3, 1, 2, (2, 2, 2, 2)),
        (32, 1, 2, 2, 1, (1, 1, 1, 1)),
    ]:
        x, weights = batch.normal(2, channels, 5, 6), batch.normal(4, channels // group, 3, 2)
        reach = np.add(x.shape[2:], pads[:2]) + pads[2:] - dilation * np.array([2, 1])
        places = (reach - 1) // stride + 1
        offsets, mask = 2 * batch.normal(2, 12 * offset_group, *places), batch.normal(2, 6 * offset_group, *places)
        attrs = {"group": group, "offset_group": offset_group, "strides": [stride] * 2, "dilations": [dilation] * 2}
        for rest in [(), (batch.normal(4),), (None, mask)]:
            batch.add("DeformConv", x, weights, offsets, *rest, pads=pads, kernel_shape=[3, 2], **attrs)
    batch.check(tmp_path)


@pytest.mark.parametrize("sides", [(9,), (4, 5, 6)])
def test_deform_conv_with_whole_offsets_is_a_shifted_conv(tmp_path, sides):
    batch, count = Batch("fixed", 22), len(sides)
    x, weights = batch.normal(2, 3, *sides), batch.normal(4, 3, *[2] * count)
    offsets = np.zeros((2, 2**count, count, *np.subtract(sides, 1)), np.float32)
    offsets[:, :, 0] = 1
    shifted = np.concatenate([x[:, :, 1:], 0 * x[:, :, :1]], 2)
    expected = run_onnxruntime(*one_op("Conv", [shifted, weights])).values()
    batch.add("DeformConv", x, weights, offsets.reshape(2, -1, *offsets.shape[3:]), expected=expected)
    batch.check(tmp_path)


@pytest.mark.parametrize("options", [(), ("--set", "lowering=always")], ids=["native", "lowered"])
def test_det(tmp_path, options):
    batch = Batch("symbolic")
    needs_pivots = [floats(0, 1, 1, 0).reshape(2, 2), floats(1e-20, 1, 1, 1, 1, 2, 1, 2, 1).reshape(3, 3)]
    rotation = np.float32(np.linalg.qr(batch.normal(60, 60))[0])
    for x in [*needs_pivots, rotation, np.ones((4, 4), np.float32), batch.normal(2, 3, 5, 5), batch.normal(3, 1, 1)]:
        batch.add("Det", x, expected=[np.asarray(np.linalg.det(x.astype(np.float64)), np.float32)])
    batch.check(tmp_path, *options)


IMAGE = np.ones((1, 2, 4, 4), np.float32)
BOX = np.ones((1, 4), np.float32)


@pytest.mark.parametrize(
    ("op", "arrays", "attrs", "message"),
    [
        ("GridSample", [IMAGE, np.ones((1, 2, 2, 3), np.float32)], {}, "one coordinate for each"),
        ("GridSample", [IMAGE, np.ones((2, 2, 2, 2), np.float32)], {}, "batch size"),
        ("AffineGrid", [np.ones((1, 3, 3), np.float32), ints(1, 1, 2, 2)], {}, "theta must be"),
        ("RoiAlign", [IMAGE, BOX, ints(1)], {}, "batch index is out of range"),
        ("RoiAlign", [IMAGE, BOX, ints(0)], {"sampling_ratio": 2**40}, "limit of 64"),
        ("RoiAlign", [IMAGE, BOX, ints(0)], {"output_width": 2**62}, "limit"),
        ("MaxUnpool", [IMAGE, np.full(IMAGE.shape, 50)], {"kernel_shape": [2, 2]}, "index is out of range"),
        ("DeformConv", [IMAGE, np.ones((1, 2, 2, 2), np.float32), IMAGE], {}, "offsets have the wrong shape"),
        ("Det", [BOX], {}, "sides of the matrix"),
    ],
)
def test_refusals(tmp_path, op, arrays, attrs, message):
    assert message in refusal(tmp_path, one_op(op, arrays, constant=range(len(arrays)), **attrs)[0])
