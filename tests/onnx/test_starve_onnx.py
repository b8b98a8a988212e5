"""The cases of test_starve.py that need the onnx package."""

from pathlib import Path

import faulty
import numpy as np
import pytest
from onnx_models import helper, make_model, onnx, save
from onnx_text import CONTAINERS, text_model
from starvation import RUN, SAMPLE, configured, starve
from support import miai


def test_a_tensor_file(tmp_path):
    array = np.arange(600, dtype=np.float32).reshape(200, 3)
    onnx.save_tensor(onnx.numpy_helper.from_array(array, "x"), tmp_path / "x.pb")
    model = save(tmp_path, make_model([helper.make_node("Neg", ["x"], ["y"])], {"x": array}, ["y"]))
    starve(f"load={model}", "each", f"tensor={tmp_path / 'x.pb'}")


def test_onnx_files(tmp_path):
    def branch(op):
        return helper.make_graph([helper.make_node(op, ["sum"], [op])], op, [], [onnx.ValueInfoProto(name=op)])

    body = [helper.make_node("Add", ["a", "a"], ["b"])]
    twice = helper.make_function("own", "Twice", ["a"], ["b"], body, [helper.make_opsetid("", 21)])
    nodes = [
        helper.make_node("Gemm", ["x", "inside"], ["product"], alpha=0.5, name="gemm"),
        helper.make_node("MatMul", ["product", "outside"], ["wide"]),
        helper.make_node("Twice", ["wide"], ["sum"], domain="own"),
        helper.make_node("If", ["flag"], ["chosen"], then_branch=branch("Neg"), else_branch=branch("Abs")),
        helper.make_node("Shape", ["chosen"], ["shape"]),
        helper.make_node("Reshape", ["wide", "shape"], ["y"]),
    ]
    inputs = {"x": np.ones((2, 40), np.float32), "flag": np.array(True)}
    constants = {"inside": np.ones((40, 4), np.float32), "outside": np.ones((4, 80), np.float32)}
    model = make_model(nodes, inputs, ["y"], constants=constants, symbolic={"x": [None, 40]}, functions=[twice])
    helper.set_model_props(model, {"author": "nobody"})
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=1000)
    starve("each", f"load={tmp_path / 'model.onnx'}")
    starve("each", f"parts={tmp_path}")
    starve(*configured("reference"), f"load={tmp_path / 'model.onnx'}", "sample=2", "each", *RUN)


@pytest.mark.parametrize("otherwise", ["Abs", "ImageDecoder"], ids=["labels", "tied labels"])
def test_a_label_that_two_inputs_share(tmp_path, otherwise):
    def branch(op):
        return helper.make_graph([helper.make_node(op, ["sum"], [op])], op, [], [onnx.ValueInfoProto(name=op)])

    nodes = [helper.make_node("Size", [name], [f"{name}_size"]) for name in "ab"]
    nodes += [
        helper.make_node("Add", ["a", "b"], ["sum"]),
        helper.make_node("Equal", ["a_size", "b_size"], ["same"]),
        helper.make_node("If", ["same"], ["y"], then_branch=branch("Neg"), else_branch=branch(otherwise)),
        helper.make_node("Range", ["zero", "a_size", "one"], ["positions"]),
    ]
    inputs = dict.fromkeys("ab", np.ones((2, 300), np.float32))
    shapes = dict.fromkeys("ab", ("n", 300))
    model = save(tmp_path, make_model(nodes, inputs, ["y", "positions"], 21, {"zero": 0, "one": 1}, shapes))
    starve("each", f"load={model}")
    starve(*configured("reference"), f"load={model}", "sample=2", "each", *RUN)


LIST_IN_A_LOOP = """g (float[2, 3] x) => (y) {
    trips = int 2
    none = SequenceEmpty()
    all = Loop(trips, "", none) <body = g (int64 i, bool c, items) => (c, next) {
        row = Gather(x, i)
        quotient = Div(row, row)
        next = SequenceInsert(items, quotient)
    }>
    y = ConcatFromSequence<axis = 0>(all)
}"""


def test_sequences_and_the_tools_in_stages(tmp_path):
    starve("each", f"load={save(tmp_path, text_model(CONTAINERS))}", trials=SAMPLE // 4)
    load = f"load={save(tmp_path, text_model(LIST_IN_A_LOOP))}"
    starve("each", load, trials=SAMPLE // 4)
    starve(*configured("cpu"), load, "sample=1", *RUN, "each", "report=profile", trials=SAMPLE // 4)
    keys = {"plugin_path": faulty.FOLDER, "faulty.fault": "nan"}
    starve(*configured("faulty", **keys), load, "sample=1", "each", f"check={tmp_path / 'small'}", trials=SAMPLE // 2)


@pytest.mark.full
def test_every_onnx_converter(tmp_path):
    """The smallest of ONNX's own cases for each op that miai takes. Only ever a sample, as some make many nodes."""
    smallest = {}
    cases = Path("/usr/share/libonnx-testdata/data/node").glob("*/model.onnx")
    for path in sorted(cases, key=lambda path: (path.stat().st_size, path)):
        ops = tuple(each.op_type for each in onnx.load(path).graph.node)
        is_new = len(ops) == 1 and ops not in smallest
        if is_new and miai("convert", path, tmp_path / "m.json", status=(0, 2)).returncode == 0:
            smallest[ops] = path
    if not smallest:
        pytest.skip("libonnx-testdata is not installed")
    for path in smallest.values():
        starve("each", f"load={path}", trials=SAMPLE)
