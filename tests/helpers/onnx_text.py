"""Models with graphs inside them, written in ONNX's text format."""

import re

import numpy as np
from onnx_models import IR_VERSION, agree, file_stem, onnx, save
from support import miai, run_model, write_inputs

CONTAINERS = """g (seq(float[n]) items, optional(float[2]) extra) => (seq(float[n]) longer, optional(float[2]) same) {
    has = OptionalHasElement(extra)
    longer = If(has) <then_branch = g () => (a) { value = OptionalGetElement(extra)  a = SequenceInsert(items, value) },
                      else_branch = g () => (b) { b = Identity(items) }>
    same = Identity(extra)
}"""


def text_model(text, opset=18):
    """`text` is a graph. `int 3`, `ints 1, 2` and `real 0.5` at the end of a line stand for Constant nodes."""
    text = re.sub(r"= int (-?\d+)$", r"= Constant<value_int = \1>()", text, flags=re.M)
    text = re.sub(r"= ints ([-\d, ]+)$", r"= Constant<value_ints = [\1]>()", text, flags=re.M)
    text = re.sub(r"= real (-?[\d.]+)$", r"= Constant<value_float = \1>()", text, flags=re.M)
    return onnx.parser.parse_model(f'<ir_version: {IR_VERSION}, opset_import: ["" : {opset}]> {text}')


def agree_also_converted(folder, model, inputs, *options):
    """Holds the model to ONNX Runtime, and its manifest to the model's own bits."""
    got = agree(folder, model, inputs, *options)
    miai("convert", folder / "model.onnx", folder / "converted.json")
    options = options if "--backend" in options else ("--backend", "cpu", *options)
    files = {file_stem(name): np.asarray(array) for name, array in inputs.items()}
    again = run_model(folder, folder / "converted.json", files, "--threads", 1, *options)
    assert again.keys() == got.keys()
    for name, value in got.items():
        np.testing.assert_array_equal(again[name], value, strict=True)
    return got


def failure_of_run(folder, model, inputs):
    given = write_inputs(folder / "in", {name: np.asarray(array) for name, array in inputs.items()})
    return miai("run", save(folder, model), "--input-dir", given, "--backend", "cpu", status=2).stderr
