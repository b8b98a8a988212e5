"""The ops whose result has a size that depends on data, against ONNX Runtime."""

import numpy as np
import pytest
from onnx_models import agree_on_op, one_op, refusal
from onnx_text import agree_also_converted, failure_of_run

SYMBOLIC = pytest.mark.parametrize("symbolic", [False, True])


def small_numbers(shape, dtype=np.float32, below=3):
    return np.random.default_rng(5).integers(0, below, shape).astype(dtype)


@SYMBOLIC
@pytest.mark.parametrize(
    "x",
    [
        small_numbers(9),
        small_numbers((2, 3, 4), np.int64),
        small_numbers((300, 301), bool, 2),
        np.zeros((2, 3), np.float32),
        np.zeros((2, 0), np.float32),
        np.float32([np.nan, -0.0, 1e-30, 0]),
        np.float32(2),
    ],
)
def test_non_zero(tmp_path, x, symbolic):
    agree_on_op(tmp_path, "NonZero", [x], symbolic=symbolic)


@pytest.mark.parametrize("length", [0, 2, 4, 30])
@pytest.mark.parametrize("attrs", [{}, {"axis": 0}, {"axis": -1}])
def test_compress(tmp_path, attrs, length):
    arrays = [small_numbers((3, 2, 4), below=99), np.arange(length) % 3 != 1]
    agree_on_op(tmp_path, "Compress", arrays, symbolic=True, **attrs)


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("attrs", [{}, {"axis": 0}, {"axis": 1}, {"axis": -1}])
@pytest.mark.parametrize(("dtype", "symbolic"), [(np.float32, True), (np.int64, False)])
def test_unique(tmp_path, dtype, symbolic, attrs, is_sorted):
    x = (small_numbers((3, 3, 3), dtype) - 1)[[2, 0, 2, 1, 0]][:, [1, 1, 0, 2]][:, :, [0, 2, 1, 2]]
    agree_also_converted(tmp_path, *one_op("Unique", [x], outputs=4, symbolic=symbolic, sorted=is_sorted, **attrs))


def detections(images, classes, count):
    rng = np.random.default_rng(count)
    corners = rng.uniform(0, 100, (images, count, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(-10, 30, corners.shape)], 2).astype(np.float32)
    return boxes, rng.uniform(0, 1, (images, classes, count)).round(2).astype(np.float32)


@pytest.mark.parametrize("centres", [0, 1])
@pytest.mark.parametrize(
    ("sizes", "settings"),
    [
        ((2, 3, 200), (10, 0.3, 0.4)),
        ((2, 3, 200), (10, 0.3, 2.0)),  # no box passes
        ((1, 1, 300), (2**63 - 1, 0.2)),  # as torchvision exports it
        ((2, 3, 900), (30, 0.0, 0.1)),  # the best 120 boxes of a class overlap too much to give 30 picks
        ((1, 2, 7), (3,)),
        ((1, 2, 7), ()),
        ((1, 80, 4000), (100, 0.45, 0.95)),
    ],
)
def test_non_max_suppression(tmp_path, sizes, settings, centres):
    arrays = [*detections(*sizes), *(np.array([v], np.int64 if i == 0 else np.float32) for i, v in enumerate(settings))]
    agree_on_op(tmp_path, "NonMaxSuppression", arrays, symbolic=bool(centres), center_point_box=centres)


def test_boxes_that_do_not_fit_their_scores_are_refused(tmp_path):
    boxes, scores = detections(1, 2, 7)
    assert "boxes must be [images, boxes, 4]" in refusal(
        tmp_path, one_op("NonMaxSuppression", [boxes[:, 1:], scores])[0]
    )
    model, inputs = one_op("NonMaxSuppression", [boxes, scores, np.int64([3]), np.float32([1.5])])
    assert "iou_threshold must be from 0 to 1" in failure_of_run(tmp_path, model, inputs)
