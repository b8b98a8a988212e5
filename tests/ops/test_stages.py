"""Branches, loops and sizes that depend on data. unit/test_stages.c has what only the C API shows."""

import json

import numpy as np
import pytest
from random_programs import Program
from support import FULL, miai, miai_json, node, run_model, write_inputs

CONSTANTS = {
    "zero": {"dtype": "i64", "shape": [], "values": [0]},
    "one": {"dtype": "i64", "shape": [], "values": [1]},
    "most": {"dtype": "i64", "shape": [], "values": [str(2**63 - 1)]},
    "weights": {"dtype": "f32", "shape": [3], "values": [1, 2, 3]},
    "true": {"dtype": "bool", "shape": [], "values": [True]},
}
OPEN = [node("LoopIndex", ["n", "true"], "i"), node("LoopValue", ["i", "x"], "v")]
NEGATE = node("Neg", ["v"], "negated")
GIVEN = {"x": np.arange(3, dtype=np.float32), "n": np.array(4)}


def write(folder, nodes, shape=("length",)):
    inputs = [{"name": "x", "dtype": "f32", "shape": shape}, {"name": "n", "dtype": "i64", "shape": []}]
    path = folder / "model.json"
    path.write_text(json.dumps({"miai": 1, "inputs": inputs, "constants": CONSTANTS, "nodes": nodes, "outputs": ["y"]}))
    return path


def closing(following, *scanned, go_on="true"):
    loop = node("Loop", ["i", go_on, "v", following, *scanned], "loop", carried=1)
    return [loop, node("LoopResult", ["loop"], "y", position=len(scanned))]


def refusal(folder, model, inputs):
    return miai("run", model, "--input-dir", write_inputs(folder / "in", inputs), status=(1, 2)).stderr


@pytest.mark.parametrize(
    ("backend", "seed"),
    [("cpu", seed) for seed in range(400 if FULL else 40)]
    + [pytest.param("opencl,cpu", seed, marks=[pytest.mark.pocl, pytest.mark.full]) for seed in range(4)],
)
def test_random_programs(tmp_path, backend, seed):
    program, draw = Program(seed), np.random.default_rng(seed)
    model = tmp_path / "model.json"
    model.write_text(json.dumps(program.manifest()))
    for lengths in (3, 3), (4, 6), (0, 5):
        inputs = dict(zip(["x", "y", "given"], [draw.integers(0, 50, n) for n in (*lengths, 2)], strict=True))
        got = run_model(tmp_path, model, inputs, "--backend", backend, "--threads", "1")
        for name in program.outputs:
            np.testing.assert_array_equal(got[name], program.evaluate(name, dict(inputs)), name, strict=True)


@pytest.mark.parametrize("trips", [0, 1, 3])
def test_a_carried_value_may_change_its_rank(tmp_path, trips):
    nodes = [OPEN[0], node("LoopValue", ["i", "x"], "v", varies="rank"), node("Shape", ["v"], "sizes")]
    nodes += [node("Reshape", ["one"], "ones", shape=[1]), node("Concat", ["ones", "sizes"], "longer", axis=0)]
    nodes += [node("Reshape", ["v", "longer"], "next"), *closing("next")]
    got = run_model(tmp_path, write(tmp_path, nodes), {**GIVEN, "n": np.array(trips)})
    np.testing.assert_array_equal(got["y"], GIVEN["x"].reshape([1] * trips + [3]), strict=True)


def test_weights_that_nested_loops_only_carry_are_constants(tmp_path):
    nodes = [*OPEN, node("LoopValue", ["i", "weights"], "w"), node("LoopIndex", ["n", "true"], "k")]
    nodes += [node("LoopValue", ["k", "w"], "inner_w"), node("LoopValue", ["k", "v"], "inner_v")]
    nodes += [node("Neg", ["inner_w"], "negated"), node("Add", ["inner_v", "negated"], "sum")]
    nodes += [node("Identity", ["inner_w"], "same")]
    nodes += [node("Loop", ["k", "true", "inner_w", "same", "inner_v", "sum"], "inner", carried=2)]
    nodes += [node("LoopResult", ["inner"], name, position=k) for k, name in enumerate(["next_w", "next_v"])]
    nodes += [node("Loop", ["i", "true", "w", "next_w", "v", "next_v"], "loop", carried=2)]
    model = write(tmp_path, [*nodes, node("LoopResult", ["loop"], "y", position=1)])
    np.testing.assert_array_equal(run_model(tmp_path, model, GIVEN)["y"], GIVEN["x"] - 16 * np.float32([1, 2, 3]))
    assert miai_json("info", model, "--input-dir", tmp_path / "in")["plan"]["placement"][0]["ops"] == {"Add": 1}


@pytest.mark.parametrize("shape", [(), (3,), (2, 0), (2, 1, 3)])
def test_an_input_without_a_rank(tmp_path, shape):
    model = write(tmp_path, [node("Neg", ["x"], "y")], shape=None)
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    miai("convert", model, tmp_path / "copy.json")
    for each in model, tmp_path / "copy.json":
        np.testing.assert_array_equal(run_model(tmp_path, each, {**GIVEN, "x": x})["y"], -x, strict=True)


def test_the_tools_find_a_shape_for_an_input_without_a_rank(tmp_path):
    nodes = [node("Expand", ["weights"], "kernel", shape=[4, 5, 3, 3]), node("Conv", ["x", "kernel"], "y")]
    model = write(tmp_path, nodes, shape=None)
    assert miai_json("info", model)["plan"]["outputs"][0]["shape"] == [2, 4, 30, 30]
    miai("check", model, "--backend", "cpu")


@pytest.mark.parametrize(
    ("nodes", "saying"),
    [
        ([*OPEN, node("Neg", ["v"], "y")], "no Loop that the outputs need lists it"),
        (
            [
                *OPEN,
                NEGATE,
                closing("negated")[0],
                node("LoopResult", ["loop"], "last"),
                node("Add", ["last", "v"], "y"),
            ],
            "takes a value out of a loop's body",
        ),
        (
            [*OPEN, node("Loop", ["i", "true", "v", "v", "v", "v"], "y", carried=2)],
            "must be listed once, by one Loop",
        ),
        (
            [
                *OPEN,
                node("LoopValue", ["i", "v"], "w"),
                NEGATE,
                node("Loop", ["i", "true", "v", "negated", "w", "negated"], "y", carried=2),
            ],
            "takes a value out of a loop's body",
        ),
        ([*OPEN, node("Loop", ["i", "true", "x", "x"], "y", carried=1)], "is not a LoopValue of this loop"),
        ([*OPEN, node("Loop", ["i", "true", "v"], "y", carried=1)], "too few inputs for 1 carried"),
        ([*OPEN, *closing("i")], "starts as f32[?], but an iteration makes it i64[]"),
        ([*OPEN, *closing("v", "i")], "must not be a scalar"),
        ([*OPEN, closing("v")[0], node("LoopResult", ["loop"], "y", position=1)], "has no result 1"),
        ([node("LoopValue", ["n", "x"], "y")], "must be a LoopIndex"),
        (
            [
                OPEN[0],
                node("LoopValue", ["i", "x"], "v", varies="nothing"),
                node("Concat", "vv", "next", axis=0),
                *closing("next"),
            ],
            "loop 'loop': an iteration makes 'next' f32[6], which does not fit the f32[3] before it",
        ),
        (
            [
                *OPEN,
                node("Concat", "vv", "next", axis=0),
                node("Reshape", ["v"], "row", shape=[1, -1]),
                *closing("next", "row"),
            ],
            "an iteration makes 'row' f32[1, 6], which does not fit the f32[1, 3] before it",
        ),
        (
            [node("LoopIndex", ["most", "true"], "i"), OPEN[1], NEGATE, *closing("negated")],
            "the limit of 4194304 iterations",
        ),
        (
            [
                node("LoopIndex", ["most", "true"], "i"),
                node("Less", ["zero", "n"], "always"),
                node("Loop", ["i", "always"], "y"),
            ],
            "the limit of 4194304 iterations",
        ),
        (
            [
                *OPEN,
                node("ReduceSum", ["v"], "sum"),
                node("Expand", ["sum"], "huge", shape=[2**30 + 1]),
                NEGATE,
                *closing("negated", "huge"),
            ],
            "the limit of 2147483647",
        ),
        (
            [
                node("Exp", ["x"], "a"),
                node("Exp", ["a"], "b"),
                node("Mul", "bb", "c"),
                node("Mul", "cc", "d"),
                node("Cast", ["d"], "sizes", to="i64"),
                node("Expand", ["one", "sizes"], "y"),
            ],
            "the limit of 2147483647",
        ),
    ],
)
def test_refusals(tmp_path, nodes, saying):
    assert saying in refusal(tmp_path, write(tmp_path, nodes), GIVEN)


def test_branches_nest_only_so_deep(tmp_path):
    nodes = [node("Neg", ["x"], "y0")]
    for depth in range(130):
        nodes += [
            node("Less", ["zero", "n"], f"c{depth}"),
            node("If", [f"c{depth}", f"y{depth}", "x"], f"y{depth + 1}"),
        ]
    model = write(tmp_path, [*nodes, node("Neg", ["y130"], "y")])
    assert "nest past the limit of 128" in refusal(tmp_path, model, GIVEN)
