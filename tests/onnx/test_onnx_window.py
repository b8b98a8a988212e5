"""ONNX's convolutions, pools and Resize, against ONNX Runtime, ONNX's reference and NumPy."""

import itertools

import numpy as np
import pytest
from onnx_batch import Batch, floats, ints
from onnx_models import one_op, refusal

reference = pytest.importorskip("onnx.reference")

FORMS = pytest.mark.parametrize("form", ["fixed", "symbolic", "late"])
SEEDS = pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 6))])
PADDINGS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
MAPPINGS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")


def by_reference(op, *arrays, opset=21, **attrs):
    model, inputs = one_op(op, arrays, opset, **attrs)
    return reference.ReferenceEvaluator(model).run(None, inputs)


def draw_window(batch, sides, padding):
    """Spatial sizes, a kernel and attributes. test_onnx_disputes.py has SAME with a stride past the kernel."""
    same = padding.startswith("SAME")
    kernel = batch.draw(1, 3, sides)
    attrs = {"auto_pad": padding, "dilations": batch.draw(1, 1 if same else 2, sides)}
    attrs["strides"] = [batch.draw(1, size if same else 3, 1)[0] for size in kernel]
    if padding == "NOTSET":
        attrs["pads"] = [batch.draw(0, size - 1, 1)[0] for size in kernel * 2]
    return batch.draw(5, 8, sides), kernel, attrs


@SEEDS
@FORMS
def test_conv(tmp_path, form, seed):
    batch = Batch(form, seed=seed)
    for sides, padding in itertools.product((1, 2, 3), PADDINGS):
        sizes, kernel, attrs = draw_window(batch, sides, padding)
        group = batch.pick(1, 2, 4)
        weights, bias = batch.normal(8, 4 // group, *kernel), batch.pick(None, batch.normal(8))
        batch.add("Conv", batch.normal(2, 4, *sizes), weights, bias, group=group, **attrs)
    for padding, stride in itertools.product(PADDINGS[2:], (1, 2, 7)):
        arrays = batch.normal(1, 2, 8, 9), batch.normal(3, 2, 2, 3)
        attrs = {"auto_pad": padding, "dilations": [3, 2], "strides": [stride, stride]}
        totals = [max((-(-n // stride) - 1) * stride + extent - n, 0) for n, extent in ((8, 4), (9, 5))]
        halves = [[total // 2 for total in totals], [total - total // 2 for total in totals]]
        pads = np.ravel(halves if padding == "SAME_UPPER" else halves[::-1]).tolist()
        stated = attrs | {"auto_pad": "NOTSET", "pads": pads}
        batch.add("Conv", *arrays, expected=by_reference("Conv", *arrays, **stated), **attrs)
    batch.check(tmp_path)


@SEEDS
@FORMS
def test_conv_transpose(tmp_path, form, seed):
    batch = Batch(form, seed=seed)
    for sides, padding in itertools.product((1, 2, 3), (*PADDINGS, "NOTSET")):
        sizes, kernel, attrs = draw_window(batch, sides, padding)
        if not padding.startswith("SAME"):
            attrs["output_padding"] = [batch.draw(0, stride - 1, 1)[0] for stride in attrs["strides"]]
        group = batch.pick(1, 2, 4)
        weights, bias = batch.normal(4, 3, *kernel), batch.pick(None, batch.normal(3 * group))
        batch.add("ConvTranspose", batch.normal(2, 4, *sizes), weights, bias, group=group, **attrs)
    x, weights = batch.normal(1, 2, 4, 5), batch.normal(2, 3, 5, 4)
    batch.add("ConvTranspose", x, weights, strides=[4, 6], dilations=[6, 4])
    for padding, shape in itertools.product(("NOTSET", "SAME_UPPER"), ([8, 13], [12, 17])):
        batch.add("ConvTranspose", x, weights, strides=[2, 3], output_shape=shape, auto_pad=padding)
    batch.check(tmp_path)


def test_conv_transpose_keeps_an_infinity_to_its_window(tmp_path):
    batch = Batch("fixed")
    x, expected = floats(1, np.inf, 2), floats(1, 1, np.inf, np.inf, np.inf, 2, 2)
    weights = np.ones((1, 1, 3), np.float32)
    batch.add("ConvTranspose", x[None, None], weights, strides=[2], expected=[expected[None, None]])
    batch.check(tmp_path)


@FORMS
def test_col2im(tmp_path, form):
    batch = Batch(form)
    for sides in (1, 2, 2, 3):
        sizes, kernel, attrs = draw_window(batch, sides, "NOTSET")
        del attrs["auto_pad"]
        room = np.add(sizes, np.reshape(attrs["pads"], (2, -1)).sum(0)) - (ints(*kernel) - 1) * attrs["dilations"]
        x = batch.normal(2, 2 * np.prod(kernel), np.prod((room - 1) // attrs["strides"] + 1))
        arrays = x, ints(*sizes), ints(*kernel)
        batch.add("Col2Im", *arrays, expected=by_reference("Col2Im", *arrays, **attrs), **attrs)
    batch.check(tmp_path)


@SEEDS
@pytest.mark.parametrize("form", ["fixed", "symbolic"])
def test_pools(tmp_path, form, seed):
    batch = Batch(form, seed=seed)
    for sides, padding, ceil_mode in [(n, p, 0) for n in (1, 2, 3) for p in PADDINGS] + [
        (n, "NOTSET", 1) for n in (1, 2, 2, 3)
    ]:
        sizes, kernel, attrs = draw_window(batch, sides, padding)
        attrs |= {"kernel_shape": kernel, "ceil_mode": ceil_mode}
        x = batch.normal(2, 2, *sizes)
        batch.add("MaxPool", x.round(), outputs=2, storage_order=batch.pick(0, 1), **attrs)
        batch.add("MaxPool", (x * 30).astype(np.int8), **attrs)
        batch.add("LpPool", x, p=batch.pick(1, 2, 3), **attrs)
        batch.add("AveragePool", x, **attrs)
        batch.add("AveragePool", x, count_include_pad=1, **attrs)
    for shape in ((2, 3, 4), (2, 3, 4, 5), (1, 2, 3, 2, 2)):
        for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
            batch.add(op, batch.normal(*shape))
    batch.check(tmp_path)


@SEEDS
@FORMS
def test_resize(tmp_path, form, seed):
    """Against the reference, which computes positions exactly where ONNX Runtime rounds them."""
    batch = Batch(form, seed=seed)
    for mode, mapping, by_sizes in itertools.product(("nearest", "linear", "cubic"), MAPPINGS, (False, True)):
        x = batch.normal(2, 7, 9)
        attrs = {"mode": mode, "coordinate_transformation_mode": mapping}
        if mode == "nearest":
            attrs["nearest_mode"] = batch.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
            x = batch.normal(2, 8, 4)  # so that the reference's ratios are exact too
        else:
            attrs |= {"antialias": batch.pick(0, 1), "exclude_outside": batch.pick(0, 1)}
            attrs["cubic_coeff_a"] = batch.pick(-0.5, -0.75)
        if by_sizes:
            attrs["keep_aspect_ratio_policy"] = batch.pick("stretch", "stretch", "not_larger", "not_smaller")
            arrays = x, None, None, ints(*batch.draw(1, 16, 2))
            attrs["axes"] = [-1, 1]
        else:
            arrays = x, None, floats(1, *(batch.pick(0.25, 0.5, 1, 2, 4) for _ in range(2)))
        if mapping == "half_pixel_symmetric" and mode != "nearest" and not by_sizes:
            # Here the reference takes the wrong taps at a position just below a whole one.
            attrs["exclude_outside"] &= mode == "cubic" or attrs["antialias"]  # ONNX Runtime takes no other
            batch.add("Resize", x[None], None, floats(1, *arrays[2]), **attrs)
        else:
            batch.add("Resize", *arrays, expected=by_reference("Resize", *arrays, **attrs), **attrs)
    batch.check(tmp_path)


@FORMS
def test_resize_by_scales_that_f32_rounds_and_by_regions(tmp_path, form):
    batch = Batch(form)
    x = batch.normal(1, 2, 10, 15)
    for mode, scales in itertools.product(("nearest", "linear", "cubic"), ((0.7, 0.6), (1.3, 3))):
        attrs = {"mode": mode, "nearest_mode": "floor"}
        for mapping in ("asymmetric", "half_pixel", "align_corners"):
            batch.add("Resize", x, None, floats(1, 1, *scales), coordinate_transformation_mode=mapping, **attrs)
        roi, sizes = floats(0, 0, -0.2, 0.11, 1, 1, 0.9, 1.3), ints(1, 2, int(scales[0] * 2), 7)
        attrs |= {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
        batch.add("Resize", x, roi, None, sizes, expected=by_reference("Resize", x, roi, None, sizes, **attrs), **attrs)
    batch.add("Resize", (x * 9).astype(np.int32), None, None, ints(1, 2, 20, 5))
    batch.add("Resize", x, None, floats(1, 1, 0.01, 1), mode="linear", antialias=1, expected=[x[:, :, :0]])
    infinite, kept = floats(1, np.inf, 3), floats(1, np.inf, np.inf, np.inf, 3)
    attrs = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    batch.add("Resize", infinite, None, None, ints(5), expected=[kept], **attrs)
    batch.check(tmp_path)


@FORMS
def test_linear_resize_of_bytes(tmp_path, form):
    """ONNX Runtime's QOperator quantiser writes it. These scales give exact weights, so no result may differ."""
    batch = Batch(form)
    for dtype, mapping in itertools.product((np.uint8, np.int8), ("asymmetric", "half_pixel")):
        x = np.random.default_rng(0).integers(0, 256, (2, 3, 6, 8)).astype(dtype)
        for scales in (floats(1, 1, 2, 4), floats(1, 1, 0.5, 0.5)):
            batch.add("Resize", x, None, scales, mode="linear", coordinate_transformation_mode=mapping)
    batch.check(tmp_path)


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10), ("Resize", 11)])
def test_resize_in_old_opsets(tmp_path, op, opset):
    batch = Batch("symbolic", opset)
    x = batch.normal(1, 2, 5, 6)
    scales = floats(1, 1, 2.5, 2 if op == "Upsample" else 0.6)
    for mode in ("nearest", "linear"):
        if opset == 7:
            batch.add(op, x, scales=scales.tolist(), mode=mode)
        elif opset == 11:
            batch.add(op, x, floats(), floats(), ints(1, 2, 7, 4), mode=mode)
            batch.add(op, x, floats(), scales, mode=mode, coordinate_transformation_mode="align_corners")
        else:
            batch.add(op, x, scales, mode=mode)
    batch.check(tmp_path)


@pytest.mark.parametrize("form", ["fixed", "symbolic"])
def test_causal_conv(tmp_path, form):
    batch = Batch(form, opset=29)
    weights, bias, past = batch.normal(3, 1, 3), batch.normal(3), batch.normal(2, 3, 4)
    for length, state in itertools.product((0, 2, 6), (None, past)):
        x = batch.normal(2, 3, length)
        samples = np.concatenate([past * 0 if state is None else past, x], 2)
        y = sum(weights[..., tap] * samples[..., 2 * tap : 2 * tap + length] for tap in range(3)) + bias[:, None]
        expected = [y, samples[..., length:]]
        batch.add("CausalConvWithState", x, weights, bias, state, dilation=2, outputs=2, expected=expected)
    batch.check(tmp_path)


def test_half_floats(tmp_path):
    batch = Batch("fixed")
    x, weights = batch.normal(1, 2, 4, 5, 6, dtype=np.float16), batch.normal(2, 2, 2, 3, 2, dtype=np.float16)
    batch.add("Conv", x, weights)
    batch.add("ConvTranspose", x, weights, strides=[2, 2, 1])
    batch.add("AveragePool", x, kernel_shape=[2, 2, 2])
    batch.add("Resize", x, None, floats(1, 1, 2, 2, 2), mode="linear")
    batch.add("GlobalLpPool", np.float16([[[300, 400]]]), expected=[np.float16([[[500]]])])
    batch.check(tmp_path)


WEIGHTS = np.zeros((2, 2, 3, 3), np.float32)


@pytest.mark.parametrize(
    ("op", "more", "attrs", "cause"),
    [
        ("Conv", [WEIGHTS], {"strides": [1, 2**62]}, "strides must be 2 numbers from 1 to 65536"),
        ("Conv", [WEIGHTS], {"pads": [1, 1]}, "pads must be 4 numbers"),
        ("Conv", [WEIGHTS], {"kernel_shape": [3, 2]}, "kernel_shape differs"),
        ("Conv", [WEIGHTS], {"auto_pad": "SAME_UPPER", "pads": [1, 1, 1, 1]}, "together with auto_pad"),
        ("Conv", [WEIGHTS[0]], {}, "the weights must have the rank of the input"),
        ("ConvTranspose", [WEIGHTS], {"group": 0}, "group cannot be 0"),
        ("ConvTranspose", [WEIGHTS], {"output_shape": [8]}, "output_shape must have 2 sizes"),
        ("ConvTranspose", [WEIGHTS], {"pads": [9, 9, 9, 9]}, "take away more"),
        ("MaxPool", [], {}, "kernel_shape is required"),
        ("LpPool", [], {"kernel_shape": [2, 2], "p": 0}, "p must be at least 1"),
        ("Resize", [], {}, "either scales or sizes"),
        ("Resize", [None, floats(1, 1, np.nan, 1)], {}, "scales must be above 0"),
        ("Resize", [None, floats(1, 1, np.inf, 1)], {}, "limit"),
        ("Resize", [None, floats(2, 2)], {}, "scales must be a list of 4 floats"),
        ("Resize", [None, None, ints(2, 2)], {"axes": [3, -1]}, "listed twice"),
    ],
)
def test_refusals(tmp_path, op, more, attrs, cause):
    model, _ = one_op(op, [np.zeros((1, 2, 6, 6), np.float32), *more], constant=(1, 2, 3), **attrs)
    assert cause in refusal(tmp_path, model)
