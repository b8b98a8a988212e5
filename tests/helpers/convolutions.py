"""Convolutions of many shapes, checked on a GPU backend."""

from typing import NamedTuple

import numpy as np
import opencl
import oracle
from op_runner import write_safetensors
from support import miai, node, write_inputs, write_manifest


class Conv(NamedTuple):
    kernel: str  # how the step's name starts
    image: tuple
    filters: tuple
    attrs: dict


def depthwise(image, taps, multiplier=1, **attrs):
    return Conv("conv_depthwise", image, (image[1] * multiplier, 1, *taps), {"group": image[1], **attrs})


# Sizes, pads and dilations are no part of a kernel's source, so these need only five.
FEW = [
    depthwise((2, 6, 5, 11), (3, 3), pads=[1, 1, 1, 1]),
    depthwise((1, 2, 7, 19), (2, 3), pads=[0, 4, 3, 1], dilations=[2, 3]),
    depthwise((1, 2, 6, 21), (3, 3), pads=[2, 2, 2, 2], dilations=[1, 2], strides=[3, 2]),
    depthwise((1, 2, 2, 20), (1, 3), dilations=[1, 9]),
    depthwise((1, 3, 3, 40), (2, 9), multiplier=2, pads=[1, 5, 0, 2], dilations=[1, 3], strides=[1, 2]),
    Conv("conv_narrow_groups", (2, 9, 4, 9), (12, 3, 3, 3), {"group": 3, "pads": [1, 1, 1, 1], "strides": [2, 2]}),
    Conv("conv_im2col", (2, 3, 15, 29), (19, 3, 7, 7), {"pads": [3, 3, 3, 3], "strides": [2, 2]}),
    Conv("conv_im2col", (1, 5, 9, 22), (19, 5, 1, 1), {"strides": [2, 2]}),
    Conv("conv_im2col", (1, 2, 9, 17), (19, 2, 3, 3), {"pads": [2, 1, 0, 3], "dilations": [2, 3]}),
    Conv("conv_im2col", (1, 6, 5, 23), (38, 3, 3, 2), {"group": 2, "pads": [1, 1, 1, 1], "strides": [1, 2]}),
]


def write_model(folder, convs, constant=True):
    """Each convolution has a bias, and then a sum and a Relu to fuse. Returns the model, its inputs and its results."""
    random = np.random.default_rng(7)
    inputs, weights, nodes, expected = {}, {}, [], {}
    for i, conv in enumerate(convs):
        x, w, b = (random.standard_normal(shape, np.float32) for shape in (conv.image, conv.filters, conv.filters[0]))
        w /= np.sqrt(w[0].size, dtype=np.float32)
        sums = oracle.evaluate("Conv", [oracle.tensor("f32", each) for each in (np.abs(x), w, b)], conv.attrs).values
        residual = random.standard_normal(sums.shape, np.float32)
        inputs |= {f"x{i}": x, f"r{i}": residual}
        (weights if constant else inputs).update({f"w{i}": w, f"b{i}": b})
        nodes += [
            node("Abs", [f"x{i}"], f"a{i}"),  # a computed tensor, which half precision stores as float16
            node("Conv", [f"a{i}", f"w{i}", f"b{i}"], f"c{i}", **conv.attrs),
            node("Add", [f"c{i}", f"r{i}"], f"s{i}"),
            node("Relu", [f"s{i}"], f"y{i}"),
        ]
        expected[f"y{i}"] = np.maximum(sums + residual, 0)
    write_safetensors(folder / "model.safetensors", weights)
    return write_manifest(folder, inputs, nodes, list(expected), weights="model.safetensors"), inputs, expected


def check(folder, convs, precision="full", constant=True, backend=opencl.OPTIONS):
    model, inputs, expected = write_model(folder, convs, constant)
    places = ["--input-dir", write_inputs(folder / "in", inputs), "--output-dir", folder / "out"]
    options = [*backend, "--precision", precision, "--verbose"]
    log = miai("run", model, *places, *options, env=opencl.OCLGRIND_AT[precision]).stderr
    assert not opencl.oclgrind_reports(log)
    for conv, (name, values) in zip(convs, expected.items(), strict=True):
        allowed = values.max() * {"full": 2e-6, "half": 2e-3}[precision]
        np.testing.assert_allclose(np.load(folder / f"out/{name}.npy"), values, rtol=0, atol=allowed, err_msg=str(conv))
    steps = [word for word in log.replace(",", " ").split() if word.startswith("conv_")]
    assert all(step.startswith(conv.kernel) for step, conv in zip(steps, convs, strict=True)), steps
    return log
