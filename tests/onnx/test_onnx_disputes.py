"""Forms on which ONNX's text and ONNX Runtime disagree. ONNX Runtime gives every expected value."""

import itertools

import numpy as np
import pytest
from onnx_batch import Batch, floats, ints
from onnx_models import one_op, refusal, save
from support import miai, write_inputs

each_form = pytest.mark.parametrize("form", ["fixed", "symbolic", "late"])
each_backend = pytest.mark.parametrize("backend", ["reference", "cpu", pytest.param("opencl", marks=pytest.mark.pocl)])
SAME = ("SAME_UPPER", "SAME_LOWER")
POOLS = (("MaxPool", {}), ("LpPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1}))


@each_backend
def test_ceil_mode_with_valid_padding(tmp_path, backend):
    batch = Batch("symbolic")
    for (op, attrs), dilation in itertools.product(POOLS, (1, 2)):
        window = {"kernel_shape": [2, 3], "strides": [2, 2], "dilations": [dilation] * 2}
        batch.add(op, batch.normal(1, 2, 7, 8), auto_pad="VALID", ceil_mode=1, **window, **attrs)
    batch.check(tmp_path, "--backend", backend)


@each_form
def test_same_padding_with_a_stride_past_the_kernel(tmp_path, form):
    batch = Batch(form)
    for padding, kernel, size in itertools.product(SAME, (1, 2), range(8, 15)):
        x, weights = batch.normal(1, 2, size, 5), batch.normal(2, 2, kernel, 2)
        attrs = {"auto_pad": padding, "kernel_shape": [kernel, 2], "strides": [7, 2]}
        batch.add("Conv", x, weights, **attrs)
        batch.add("AveragePool", x, **attrs)
        if size == 8:
            batch.add("ConvTranspose", x, weights, output_padding=[1, 0], **attrs)
    batch.check(tmp_path)


@each_form
@each_backend
def test_a_backward_slice_to_the_largest_integer(tmp_path, form, backend):
    batch = Batch(form)
    x = batch.normal(4, 5)
    for end in (2**63 - 1, 2**63 - 2, 2**31 - 1):
        batch.add("Slice", x, ints(1, -1), ints(end, end), ints(0, 1), ints(2, -1))
    batch.add("Slice", x, *(np.int32([each]) for each in (-2, 2**31 - 1, 1, -2)))
    batch.check(tmp_path, "--backend", backend)


@each_form
def test_resize(tmp_path, form):
    batch = Batch(form)
    x, region = batch.normal(1, 1, 8, 8), floats(0, 0, 0.1, 0.2, 1, 1, 0.7, 1.2)
    for mode in ("nearest", "linear", "cubic"):
        batch.add("Resize", x, None, floats(1, 1, 1.05, 1.05), mode=mode)
        batch.add("Resize", x, None, floats(1, 1, 1.05, 1.5), mode=mode)
        crop = {"mode": mode, "coordinate_transformation_mode": "tf_crop_and_resize"}
        batch.add("Resize", x, region, floats(1, 1, 0.6, 2), **crop)
        batch.add("Resize", x, region, None, ints(1, 1, 8, 5), **crop)
    batch.check(tmp_path)


@pytest.mark.parametrize("mapping", ["half_pixel", "asymmetric", "tf_half_pixel_for_nn"])
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_the_nearest_element_hangs_on_float32(tmp_path, mapping, rounding):
    batch = Batch("fixed")
    for before, after in itertools.product((14, 20, 22, 26, 42), (6, 22, 26, 28, 44, 46)):
        attrs = {"coordinate_transformation_mode": mapping, "nearest_mode": rounding}
        batch.add("Resize", np.arange(before, dtype=np.float32), None, None, ints(after), **attrs)
    batch.check(tmp_path)


def test_small_ones(tmp_path):
    batch = Batch("fixed")
    batch.add("Squeeze", batch.normal(1, 3, 1), ints())
    batch.check(tmp_path)
    batch = Batch("fixed", opset=10)
    batch.add("OneHot", ints(-1, 1), np.int64(3), floats(0, 1))
    batch.add("Dropout", batch.normal(3), outputs=2)
    batch.check(tmp_path)


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_dividing_an_integer_by_zero_is_an_error(tmp_path, op):
    arrays = ints(1, 2), ints(1, 0)
    assert "divided by 0" in refusal(tmp_path, one_op(op, arrays, constant=(1,))[0])
    model, inputs = one_op(op, arrays)
    folder = write_inputs(tmp_path / "in", inputs)
    assert "divided by 0" in miai("run", save(tmp_path, model), "--input-dir", folder, status=2).stderr
