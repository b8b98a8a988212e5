"""Which models the batcher takes. ONNX Runtime says whether rows affect each other, by running them apart."""

import json
from pathlib import Path

import numpy as np
import pytest
from host import Host, host  # noqa: F401
from onnx_models import helper, make_model, onnx, run_onnxruntime
from support import write_inputs

# ruff: noqa: F811

RANDOM = np.random.default_rng(0)
CONSTANTS = {
    "w": RANDOM.standard_normal((4, 4), np.float32),
    "v": RANDOM.standard_normal(4, np.float32),
    "filter1": RANDOM.standard_normal((4, 4, 1), np.float32),
    "filter3": RANDOM.standard_normal((4, 4, 3), np.float32),
    "table": RANDOM.standard_normal((16, 1, 4), np.float32),
    "heads": RANDOM.standard_normal((4, 1), np.float32),
    "bytes": RANDOM.integers(0, 256, (4, 4), np.uint8),
    "byte_filter": RANDOM.integers(0, 256, (4, 4, 3), np.uint8),
    "step": np.float32(0.02),
    "middle": np.uint8(128),
    "zero": np.int64(0),
    "one": np.int64(1),
    "four": np.int64(4),
}

# Each is a graph from x of [batch, 4, 4] to y, in ONNX's text form. `[1, 2]` stands for an int64 constant.
SIZE = "s = Shape(x); n = Gather(s, zero); ns = Unsqueeze(n, [0]);"
PLACES = f"{SIZE} p = Range(zero, n, one);"
SWAP = "Transpose<perm=[1,0,2]>"
BEST = "m = ReduceSum<keepdims=0>(x, [2]); best = ArgMax<axis=1, keepdims=0>(m);"
INDEPENDENT = {
    "softmax": "y = Softmax<axis=1>(x)",
    "mean of a row": "m = ReduceMean(x, [1, 2]); y = Sub(x, m)",
    "merged with tokens": "f = Reshape(x, [-1, 4]); p = MatMul(f, w); y = Reshape(p, [-1, 4, 4])",
    "sequence first": f"t = {SWAP}(x); s = Softmax<axis=0>(t); y = {SWAP}(s)",
    "sequence first and merged": f"t = {SWAP}(x); f = Reshape(t, [-1, 4]); p = LayerNormalization(f, v);"
    f"b = Reshape(p, [4, -1, 4]); y = {SWAP}(b)",
    "attention": "k = Transpose<perm=[0,2,1]>(x); s = MatMul(x, k); p = Softmax(s); y = MatMul(p, x)",
    "vectors": "a = MatMul(x, v); b = MatMul(v, x); y = Add(a, b)",
    "batch as columns": "f = Reshape(x, [0, 16]); t = Transpose(f); r = Slice(t, [0], [4]); p = MatMul(w, r);"
    "y = Transpose(p)",
    "convolution": "c = Conv<pads=[1,1]>(x, filter3); y = MaxPool<kernel_shape=[2]>(c)",
    "batch as width": "t = Transpose<perm=[2,1,0]>(x); c = Conv(t, filter1); y = Transpose<perm=[2,1,0]>(c)",
    "stacked twice": "n = Neg(x); c = Concat<axis=0>(x, n); e = Exp(c); r = Reshape(e, [2, -1, 4, 4]);"
    "m = ReduceSum<keepdims=0>(r, [0]); y = Add(x, m)",
    "class token": f"{SIZE} to = Concat<axis=0>(ns, [1, 4]); e = Expand(v, to); y = Concat<axis=1>(e, x)",
    "a constant for each head": f"{SIZE} r = Concat<axis=0>(ns, [1]); t = Tile(heads, r); f = Reshape(x, [-1, 4]);"
    "a = Add(f, t); y = Reshape(a, [-1, 4, 4])",
    "best token, by offsets": f"{PLACES} {BEST} o = Mul(p, four); i = Add(best, o); f = Reshape(x, [-1, 4]);"
    "y = Gather(f, i)",
    "best token, by GatherND": f"{PLACES} {BEST} a = Unsqueeze(p, [1]); b = Unsqueeze(best, [1]);"
    "i = Concat<axis=1>(a, b); y = GatherND(x, i)",
    "own row, by GatherND": f"{PLACES} i = Unsqueeze(p, [1]); g = GatherND(x, i); y = Add(x, g)",
    "GatherElements": "i = ArgMax<axis=1>(x); y = GatherElements<axis=1>(x, i)",
    "ScatterElements": "i = ArgMax<axis=1>(x); u = ReduceMin(x, [1]); y = ScatterElements<axis=1>(x, i, u)",
    "ScatterND": f"{PLACES} i = Unsqueeze(p, [1]); u = Neg(x); y = ScatterND(x, i, u)",
    "static quantisation": "q = QuantizeLinear(x, step, middle); c = QLinearConv<pads=[1,1]>(q, step, middle,"
    "byte_filter, step, middle, step, middle); y = MatMulInteger(c, bytes, middle, middle)",
    "TopK": "y, i = TopK(x, [2])",
    "CumSum": "y = CumSum(x, one)",
    "Einsum": 'y = Einsum<equation="bij,bkj->bik">(x, x)',
    "instance norm": "y = InstanceNormalization(x, v, v)",
    "reflected": 'y = Pad<mode="reflect">(x, [0, 1, 1, 0, 1, 1])',
}
# With a part of the message.
DEPENDENT = {
    "dynamic quantisation": ("q, s, z = DynamicQuantizeLinear(x); y = DequantizeLinear(q, s, z)", "(Reduce"),
    "integer matmul over the batch": (
        "q = QuantizeLinear(x, step, middle); f = Reshape(q, [0, 16]); t = Transpose(f); p = MatMulInteger(t, f);"
        "c = Cast<to=1>(p); r = Reshape(x, [0, 16]); y = MatMul(r, c)",
        "(MatMulInteger)",
    ),
    "softmax": ("y = Softmax<axis=0>(x)", "(Softmax)"),
    "mean of the batch": ("m = ReduceMean(x, [0]); y = Sub(x, m)", "node 'm' (ReduceMean)"),
    "merged with tokens": ("f = Reshape(x, [-1, 4]); s = Softmax<axis=0>(f); y = Reshape(s, [-1, 4, 4])", "(Softmax)"),
    "reshaped in place of transposed": (f"r = Reshape(x, [4, -1, 4]); y = {SWAP}(r)", "other rows"),
    "attention over the batch": (
        f"t = {SWAP}(x); k = Transpose<perm=[0,2,1]>(t); s = MatMul(t, k); p = MatMul(s, t); y = {SWAP}(p)",
        "(MatMul)",
    ),
    "batch as width": (
        "t = Transpose<perm=[2,1,0]>(x); c = Conv<pads=[1,1]>(t, filter3); b = Transpose<perm=[2,1,0]>(c);"
        "y = Add(x, b)",
        "(Conv)",
    ),
    "norm of everything": ("y = LayerNormalization<axis=0>(x, v)", "other rows"),
    "first row": ("f = Slice(x, [0], [1]); y = Add(x, f)", "other rows"),
    "reversed": ("r = Slice(x, [-1], [-1000], [0], [-1]); y = Add(x, r)", "other rows"),
    "CumSum": ("y = CumSum(x, zero)", "(CumSum)"),
    "best row": ("i = ArgMax<axis=0>(x); g = GatherElements<axis=0>(x, i); y = Add(x, g)", "other rows"),
    "a row that the data names": (f"{SIZE} {BEST} i = Mod(best, n); y = Gather(x, i)", "(Gather)"),
    "positions along the batch": (f"{SIZE} p = Slice(table, [0], ns); y = Add(x, p)", "its place in the batch"),
    "divided by the size": (f"{SIZE} f = Cast<to=1>(n); y = Div(x, f)", "the size of the batch"),
}


def parse(text: str) -> onnx.ModelProto:
    constants = dict(CONSTANTS)
    nodes = []
    for line in text.split(";"):
        head, arguments = line.rsplit("(", 1)
        while "[" in arguments:
            values = arguments[arguments.index("[") : arguments.index("]") + 1]
            name = f"list{len(constants)}"
            constants[name], arguments = np.array(json.loads(values), np.int64), arguments.replace(values, name, 1)
        nodes.append(onnx.parser.parse_node(f"{head}({arguments}"))
    x = np.zeros((1, 4, 4), np.float32)
    return make_model(nodes, {"x": x}, ["y"], constants=constants, symbolic={"x": ["batch", 4, 4]})


def rows_are_independent(model: onnx.ModelProto) -> bool:
    x = np.random.default_rng(1).standard_normal((6, 4, 4), np.float32)
    apart = np.concatenate([run_onnxruntime(model, {"x": row[None]})["y"] for row in x])
    return np.allclose(run_onnxruntime(model, {"x": x})["y"], apart, atol=1e-4)


def verdicts(host: Host, folder: Path, texts: list[str], independent: bool) -> list[str]:
    paths = [folder / f"{i}.onnx" for i in range(len(texts))]
    for text, path in zip(texts, paths, strict=True):
        assert rows_are_independent(parse(text)) == independent, text
        onnx.save(parse(text), path)
    return host("ask_batcher", *paths).stdout.splitlines()


def test_models_with_independent_rows_are_taken(host: Host, tmp_path: Path) -> None:
    found = verdicts(host, tmp_path, list(INDEPENDENT.values()), independent=True)
    assert {name: verdict for name, verdict in zip(INDEPENDENT, found, strict=True) if verdict != "ok"} == {}


def test_models_whose_rows_affect_each_other_are_refused(host: Host, tmp_path: Path) -> None:
    found = verdicts(host, tmp_path, [text for text, _ in DEPENDENT.values()], independent=False)
    pairs = zip(DEPENDENT.items(), found, strict=True)
    assert {
        name: said for (name, (_, part)), said in pairs if "a row of output 'y'" not in said or part not in said
    } == {}


def test_an_output_that_only_sizes_show_to_have_no_rows_is_refused(host: Host, tmp_path: Path) -> None:
    onnx.save(parse("y = Slice(x, [1], [1000])"), tmp_path / "model.onnx")
    assert "output 'y' is f32[2, 4, 4] for a batch of 3" in host("ask_batcher", tmp_path / "model.onnx").stdout


@pytest.mark.parametrize(("axis", "answer"), [(0, "the other rows"), (1, "ok")])
def test_a_model_of_unusual_sizes_is_judged_at_its_first_request(
    host: Host, tmp_path: Path, axis: int, answer: str
) -> None:
    nodes = [helper.make_node("MatMul", ["x", "w"], ["p"]), helper.make_node("Softmax", ["p"], ["y"], axis=axis)]
    inputs = {"x": np.ones((1, 7), np.float32)}
    constants = {"w": np.ones((7, 2), np.float32)}
    onnx.save(make_model(nodes, inputs, ["y"], constants=constants, symbolic=True), tmp_path / "model.onnx")
    answers = host("send_request", tmp_path / "model.onnx", write_inputs(tmp_path, inputs) / "x.npy").stdout
    assert [answer in line for line in answers.splitlines()] == [True, True]
