"""`miai check` names the nodes in which a fault was planted, and hands over a small model that shows it."""

import json
import os
import shlex
from html.parser import HTMLParser

import faulty
import numpy as np
import pytest
from katago_net import Net, positions
from support import SANITIZED, external_data, miai, miai_json, node, run_model, write_inputs, write_manifest

# The node that gets each fault, in the generated network and in g170-b6c96. A fusion fault takes two.
PLANTED = {
    "edge_row": (["b1/c2"], ["rconv2/w2"]),
    "swapped_axis": (["b2/c2"], ["rconv4/w2"]),
    "batch": (["b1/c2"], ["rconv1/w2"]),
    "vector_tail": (["value/sc/Add"], ["sv3/w/Add"]),
    "flipped_bit": (["b2/mix"], ["sv3/w"]),
    "nan": (["b2/cg/Div"], ["rconv5/w1b/Div"]),
    "unwritten": (["policy/cg/Concat"], ["rconv3/w1b/Concat"]),
    "fusion": (["b1/c1", "b1/n2/act"], ["rconv2/w1", "rconv2/actv2"]),
    "sum_from_one": (["b2/cg/ReduceSum"], ["rconv3/w1b/ReduceSum"]),
}
RANDOM = np.random.default_rng(3)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def constant(values):
    return {"dtype": "f32", "shape": list(values.shape), "values": values.ravel().tolist()}


def small_model(folder, inputs, nodes, **constants):
    """The arguments that check a model whose output is its last node's."""
    constants = {name: constant(values) for name, values in constants.items()}
    model = write_manifest(folder, inputs, nodes, nodes[-1]["outputs"], constants=constants)
    return [model, "--input-dir", write_inputs(folder / "given", inputs)]


def generated_net(folder, rows=3):
    return [Net().save(folder), "--input-dir", write_inputs(folder / "given", positions([(7, 6)] * rows))]


def g170():
    (net,) = external_data("katago", "nets").glob("g170-b6c96.*.gz")
    return [net, "--input-dir", external_data("katago", "positions", "9x9"), "--dim", "batch=2"]


def localised(*arguments, status=1):
    return miai_json("check", *arguments, status=status)["localisation"]


def blamed(found):
    return [each["name"] for each in found["fault"]["nodes"]]


def assert_reproduces(found, folder):
    reproducer = found["reproducer"]
    assert reproducer["fails"]
    with open(reproducer["manifest"]) as file:
        assert len(json.load(file)["nodes"]) == reproducer["node_count"] <= 5
    again = miai_json(*shlex.split(reproducer["rerun"])[1:], status=1)
    assert all(each["file"] for each in again["inputs"])
    assert again["localisation"]["verdict"] == found["verdict"]
    miai("check", reproducer["manifest"], "--input-dir", folder, "--backend", "cpu")


def assert_found(folder, model, fault, names, steps=True):
    found = localised(*model, *faulty.options(fault, names[-1], steps), "--reproducer", folder)
    together = "fault_in_fusion" if steps else "fault_in_context"
    assert found["verdict"] == (together if fault == "fusion" else "fault")
    # The importer ends the names of its own nodes with a number.
    assert [name.rsplit("_", 1)[0] if name.rsplit("_", 1)[-1].isdigit() else name for name in blamed(found)] == names
    assert found["fault"]["nodes"][-1]["op"] in faulty.FAULTS[fault].ops
    assert blamed(found)[-1] in [each["name"] for each in found["groups"][found["depth"]]["nodes"]]
    assert_reproduces(found, folder)
    return found


def test_each_fault_of_real_networks_is_planted():
    assert PLANTED.keys() == {name for name, fault in faulty.FAULTS.items() if fault.in_g170}


@pytest.mark.parametrize("fault", PLANTED)
def test_fault_in_a_generated_network(tmp_path, fault):
    found = assert_found(tmp_path / "it's small", generated_net(tmp_path), fault, PLANTED[fault][0])
    if faulty.FAULTS[fault].ops == ("Conv",):
        assert len(np.load(found["reproducer"]["inputs"][0])) == faulty.FAULTS[fault].batch


@pytest.mark.parametrize("fault", [pytest.param(f, marks=[pytest.mark.full] * SANITIZED) for f in PLANTED])
def test_fault_in_g170(tmp_path, fault):
    assert_found(tmp_path, g170(), fault, PLANTED[fault][1])


@pytest.mark.parametrize("fault", ["fusion", "edge_row"])
def test_backend_that_reports_no_steps(tmp_path, fault):
    found = assert_found(tmp_path / "small", generated_net(tmp_path), fault, PLANTED[fault][0], steps=False)
    assert found["fault"]["kernels"] == []


def test_worst_element_and_shapes(tmp_path):
    x = -np.abs(normal(3, 5)) - 1
    nodes = [node("Neg", ["x"], "a"), node("Neg", ["a"], "b"), node("ReduceMax", ["b"], "top", axes=[1], keepdims=0)]
    arguments = [
        *small_model(tmp_path, {"x": x}, [*nodes, node("Exp", ["top"], "y")]),
        *faulty.options("max_from_zero"),
    ]
    found = localised(*arguments, "--reproducer", tmp_path / "small")
    (culprit,) = found["fault"]["nodes"]
    assert (culprit["name"], culprit["inputs"][0]["shape"], culprit["output"]["shape"]) == ("top", [3, 5], [3])
    worst = found["fault"]["output"]["worst"]
    assert (worst["index"], worst["actual"]) == ([x.max(axis=1).argmin()], 0)
    assert np.float32(worst["expected"]) == x.max(axis=1).min()
    np.testing.assert_array_equal(np.load(tmp_path / "small/input0.npy"), x)
    assert_reproduces(found, tmp_path / "small")
    text = miai("check", *arguments, status=1).stdout
    assert "top (ReduceMax)" in text and "f32[3, 5]" in text


def test_integers(tmp_path):
    inputs = {"x": np.array([2**63 + 1, 7], np.uint64), "n": np.array([64, 1], np.uint64)}
    nodes = [node("BitwiseNot", ["x"], "a"), node("ShiftRight", ["a", "n"], "b"), node("BitwiseXor", ["b", "x"], "y")]
    model = small_model(tmp_path, inputs, nodes)
    found = localised(*model, *faulty.options("shift_modulo"), "--reproducer", tmp_path / "small")
    worst = found["fault"]["output"]["worst"]
    assert (blamed(found), worst["actual"], worst["expected"]) == (["b"], str(2**63 - 2), "0")
    assert_reproduces(found, tmp_path / "small")


def deep_chain(folder):
    nodes = [node("MatMul", [f"t{i}", "w"], f"t{i + 1}") for i in range(8)]
    return small_model(folder, {"t0": normal(2, 4)}, nodes, w=np.eye(4, dtype=np.float32))


def test_accumulated_error_is_no_fault(tmp_path):
    found = localised(*deep_chain(tmp_path), *faulty.options("drift"), "--reproducer", tmp_path / "small")
    assert (found["verdict"], found["depth"]) == ("accumulated", 2)  # 3 * 7e-5 is past 2e-4
    assert "fault" not in found and not (tmp_path / "small").exists()
    np.testing.assert_allclose([group["local_error"] for group in found["groups"]], 7e-5, rtol=0.01)
    np.testing.assert_allclose([g["accumulated_error"] for g in found["groups"]], np.arange(1, 9) * 7e-5, rtol=0.01)


def test_exact_finds_what_the_tolerance_allows(tmp_path):
    arguments = [*deep_chain(tmp_path), *faulty.options("drift", "t5")]
    assert "localisation" not in miai_json("check", *arguments)
    found = localised(*arguments, "--exact", "--reproducer", tmp_path / "small")
    assert (found["verdict"], blamed(found)) == ("fault", ["t5"])
    assert_reproduces(found, tmp_path / "small")


def test_small_fault_inside_a_large_fused_result(tmp_path):
    inputs = {"x": normal(2, 4), "large": np.full((2, 4), 1e5, np.float32)}
    nodes = [node("MatMul", ["x", "w"], "small"), node("Add", ["small", "large"], "sum")]
    nodes += [node("Transpose", ["sum"], "turned"), node("Transpose", ["large"], "offset")]
    model = small_model(tmp_path, inputs, [*nodes, node("Sub", ["turned", "offset"], "y")], w=normal(4, 4))
    found = localised(*model, *faulty.options("flipped_bit"))
    assert all(group["passed"] for group in found["groups"])
    assert (found["verdict"], blamed(found)) == ("fault", ["small"])


def test_fault_that_no_output_shows(tmp_path):
    inputs = {"x": normal(2, 4), "large": np.full((4, 2), 1e6, np.float32)}
    nodes = [node("MatMul", ["x", "w"], "small"), node("Transpose", ["small"], "t"), node("Add", ["t", "large"], "y")]
    arguments = [*small_model(tmp_path, inputs, nodes, w=normal(4, 4)), *faulty.options("flipped_bit")]
    assert blamed(localised(*arguments, "--localise", "always", status=0)) == ["small"]


@pytest.mark.parametrize(
    ("fault", "op", "words"), [("stray_write", "Sub", "past the end of"), ("input_write", "Relu", "into its input")]
)
def test_stray_writes_fail_though_the_values_are_right(tmp_path, fault, op, words):
    nodes = [node("Abs", ["z"], "a"), node(op, ["x", "a"][: 1 + (op == "Sub")], "b")]
    model = write_manifest(tmp_path, {"x": normal(3, 5), "z": normal(3, 5)}, nodes, ["a", "b"])
    report = miai_json("check", model, *faulty.options(fault), "--reproducer", tmp_path / "small", status=1)
    found = report["localisation"]
    assert all(output["passed"] for output in report["outputs"]) and words in report["stray_write"]
    assert blamed(found) == ["b"] and words in found["fault"]["stray_write"]
    assert_reproduces(found, tmp_path / "small")


def test_stray_write_inside_the_workspace(tmp_path):
    options = [*faulty.options("stray_write", "board/Sub"), "--localise", "always"]
    assert blamed(localised(*generated_net(tmp_path), *options))[0].startswith("board/Sub")


def test_unwritten_output_cannot_pass_as_zeros(tmp_path):
    model = small_model(tmp_path, {"x": np.zeros(8, np.float32)}, [node("Concat", ["x", "x"], "y", axis=0)])
    assert localised(*model, *faulty.options("unwritten"))["fault"]["output"]["worst"]["actual"] == "nan"


def test_lowered_nodes_and_shared_names(tmp_path):
    nodes = [node("Softmax", ["x"], "a", axis=1), node("Exp", ["a"], "b"), node("Softmax", ["b"], "c", axis=1)]
    model = small_model(tmp_path, {"x": normal(2, 5)}, [{**each, "name": "same#1"} for each in nodes])
    found = localised(*model, *faulty.options("sum_from_one"), "--set", "lowering=always", "--localise", "always")
    assert [(each["op"], each["output"]["name"]) for each in found["fault"]["nodes"]] == [("Softmax", "a")]
    assert [group["passed"] for group in found["groups"]] == [False, True, False]


def test_reproducer_keeps_a_node_that_loading_would_fold(tmp_path):
    """The Add's operand is a constant only once the sizes are known, so the model's own session did not fold it."""
    nodes = [node("Conv", ["x", "w"], "c"), node("Shape", ["x"], "size"), node("Cast", ["size"], "real", to="f32")]
    nodes += [node("ReduceMin", ["real"], "least"), node("Sub", ["least", "two"], "shift")]
    nodes += [node("Add", ["c", "shift"], "sum"), node("Relu", ["sum"], "y")]
    constants = {"w": normal(2, 2, 1, 1), "two": np.full(1, 2, np.float32)}
    model = small_model(tmp_path, {"x": normal(1, 2, 3, 3)}, nodes, **constants)
    manifest = json.loads(model[0].read_text())
    manifest["inputs"][0]["shape"][0] = "batch"
    model[0].write_text(json.dumps(manifest))
    found = localised(*model, *faulty.options("fusion"), "--reproducer", tmp_path / "small")
    assert blamed(found) == ["c", "sum", "y"]
    saved = {path.stem: np.load(path) for path in (tmp_path / "small").glob("*.npy")}
    wrong = run_model(tmp_path, found["reproducer"]["manifest"], saved, *faulty.options("fusion"))
    assert wrong["y"].min() < 0


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def test_page_of_a_passing_check(tmp_path):
    found = localised(*generated_net(tmp_path), "--backend", "cpu", "--report", tmp_path / "page.html", status=0)
    assert (found["verdict"], found["depth"], len(found["groups"])) == ("no_fault", None, found["group_count"])
    assert any(len(group["nodes"]) > 1 for group in found["groups"])
    assert max([each["op"] for each in group["nodes"]].count("Conv") for group in found["groups"]) == 1
    page = Page(tmp_path / "page.html")
    assert page.tags.count("circle") == 2 * found["group_count"]
    assert "passed" in page.text and "Metrics" in page.text and "ownership" in page.text
    assert not {"src", "href"} & page.attributes


def test_hostile_name_stays_text(tmp_path):
    name = "../</title></svg><script>alert('{name}%s')</script><img src=\"x\">&lt;$(false)"
    model = small_model(
        tmp_path, {"x": normal(4)}, [node("Neg", ["x"], name + "0"), node("Div", [name + "0", "x"], name)]
    )
    files = ["--report", tmp_path / "page.html", "--reproducer", tmp_path / "small"]
    found = localised(*model, *faulty.options("nan"), *files)
    page = Page(tmp_path / "page.html")
    assert f"first fault: {name}" in page.text
    assert not {"script", "img"} & set(page.tags)
    assert sorted(path.name for path in (tmp_path / "small").iterdir()) == [
        "input0.npy",
        "input1.npy",
        "reproducer.json",
    ]
    assert_reproduces(found, tmp_path / "small")


def test_options(tmp_path):
    arguments = [*deep_chain(tmp_path), *faulty.options("flipped_bit", "t3")]
    assert len(localised(*arguments)["groups"]) == 3
    assert "localisation" not in miai_json("check", *arguments, "--localise", "never", status=1)
    assert "--localise" in miai("check", *arguments, "--localise", "maybe", status=2).stderr
    miai("check", *arguments, "--localise", "never", "--reproducer", tmp_path / "small", status=2)
    assert "missing" in miai("check", *arguments, "--report", tmp_path / "missing/page.html", status=2).stderr
    assert "model.json" in miai("check", *arguments, "--reproducer", tmp_path / "model.json", status=2).stderr


def test_a_page_that_cannot_be_written_is_refused_before_the_run(tmp_path):
    arguments = [*generated_net(tmp_path), "--backend", "absent", "--report", tmp_path / "missing/page.html"]
    assert "page.html: cannot write" in miai("check", *arguments, status=2).stderr


def test_no_result_replaces_a_pipe(tmp_path):
    pipe = tmp_path / "reproducer.json"
    os.mkfifo(pipe)
    arguments = [*deep_chain(tmp_path), *faulty.options("flipped_bit", "t3")]
    for option in (["--report", pipe], ["--reproducer", tmp_path]):
        assert "not a regular file" in miai("check", *arguments, *option, status=2).stderr
        assert pipe.is_fifo()
