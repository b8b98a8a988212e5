"""Readouts in `miai check`, against NumPy. Most models here pass their inputs on, so a test sets both sides."""

import json

import faulty
import numpy as np
import pytest
from katago_net import Net
from support import SOURCE, external_data, miai, miai_json, node, run_model, write_inputs

CONNECT4 = SOURCE / "examples/connect4/connect4.json"
SHAPES = {"planes": (2, 3, 4), "extra": (2,), "value": (3,)}
BOARD = {"output": "planes", "channel": 1, "mask": {"input": "mask", "channel": 1}}
MOVES = [BOARD, {"output": "extra", "channel": 0}]
WIN = {"name": "win", "unit": "%", "kind": "expectation", "from": [{"output": "value"}], "weights": [1, 0, 0.5]}
SCORE = {"name": "score", "kind": "scaled", "from": [{"output": "extra", "channel": 1}], "scale": -20}
READOUTS = [
    {**WIN, "scale": 100},
    SCORE,
    {"name": "owner", "kind": "tanh", "from": [BOARD]},
    {"name": "top", "kind": "top_choice", "from": MOVES},
    {"name": "kl", "kind": "divergence", "from": MOVES},
]


def write_model(folder, readouts, batch="batch", op="Identity", **attrs):
    shapes = {**{f"in_{name}": shape for name, shape in SHAPES.items()}, "mask": (2, 12)}
    manifest = {
        "miai": 1,
        "inputs": [{"name": name, "dtype": "f32", "shape": [batch, *shape]} for name, shape in shapes.items()],
        "nodes": [node(op, [f"in_{name}"], name, **attrs) for name in SHAPES],
        "outputs": list(SHAPES),
        "metadata": {"miai": {"readouts": readouts}},
    }
    (folder / "model.json").write_text(json.dumps(manifest))
    return folder / "model.json"


def sides(rows, noise):
    random = np.random.default_rng(rows)
    expected = {name: random.normal(size=(rows, *shape)).astype(np.float32) for name, shape in SHAPES.items()}
    actual = {name: (x + noise * random.normal(size=x.shape)).astype(np.float32) for name, x in expected.items()}
    return actual, expected, (random.random((rows, 2, 12)) < 0.7).astype(np.float32)


def check(folder, readouts, actual, expected, mask, *options, status=0, run=miai_json):
    inputs = write_inputs(folder / "in", {"mask": mask, **{f"in_{name}": x for name, x in actual.items()}})
    files = ["--input-dir", inputs, "--expected", write_inputs(folder / "expected", expected)]
    return run("check", write_model(folder, readouts), *files, *options, status=status)


def by_name(report, mode="batched"):
    return {readout["name"]: readout[mode] for readout in report["readouts"]}


def softmax(logits):
    weights = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def top_change(p, q):
    return abs(q - p)[np.arange(len(p)), p.argmax(axis=1)]


def divergence(p, q):
    return (p * np.log(p.clip(1e-300) / q.clip(1e-300))).sum(axis=1)


def board_figures(sides, on_board, board, passing, owner):
    """The errors by row of the top move, the divergence and the ownership, and the rows with another top move."""
    q, p = (softmax(np.c_[np.where(on_board, board(side), -np.inf), passing(side)]) for side in sides)
    got, want = (np.tanh(owner(side).astype(np.float64)) * on_board for side in sides)
    return top_change(p, q), divergence(p, q), abs(got - want).max(axis=1), p.argmax(axis=1) != q.argmax(axis=1)


def assert_figures(found, errors):
    expected = [len(errors), errors.mean(), np.percentile(errors, 99, method="inverted_cdf"), errors.max()]
    keys = ["row_count", "mean_error", "p99_error", "max_error"]
    assert [found[key] for key in keys] == pytest.approx(expected, rel=1e-6)
    assert found["worst_row"] == errors.argmax()


@pytest.mark.parametrize(("mode", "rows"), [("batched", 250), ("unbatched", 32)])
def test_each_kind_equals_numpy(tmp_path, mode, rows):
    actual, expected, mask = sides(250, 0.4)
    found = by_name(check(tmp_path, READOUTS, actual, expected, mask, status=1), mode)

    def board(side):
        return side["planes"][:, 1].reshape(250, -1)

    top, kl, owner, changed = board_figures(
        (actual, expected), mask[:, 1] > 0, board, lambda x: x["extra"][:, 0], board
    )
    win = 100 * abs((softmax(actual["value"]) - softmax(expected["value"])) @ [1, 0, 0.5])
    score = 20 * abs(actual["extra"].astype(np.float64) - expected["extra"])[:, 1]
    for name, errors in {"win": win, "score": score, "owner": owner, "top": top, "kl": kl}.items():
        assert_figures(found[name], errors[:rows])
    assert found["top"]["changed_count"] == changed[:rows].sum() > 0


def test_probabilities_read_as_their_logits_do(tmp_path):
    actual, expected, mask = sides(20, 0.4)
    for side in (actual, expected):
        side["value"] = softmax(side["value"]).astype(np.float32)
    expected["value"][0] = [0, 0.5, 0.5]
    readouts = [{"name": "kl", "kind": "divergence", "from": [{"output": "value"}], "probabilities": True}]
    p, q = (side["value"] / side["value"].sum(axis=1, keepdims=True, dtype=np.float64) for side in (expected, actual))
    assert_figures(by_name(check(tmp_path, readouts, actual, expected, mask, status=1))["kl"], divergence(p, q))


@pytest.mark.parametrize("row", [0, 2, 4])
@pytest.mark.parametrize("spoiled", [[0], [1], [0, 1]])
def test_a_nan_is_never_skipped(tmp_path, row, spoiled):
    *both, mask = sides(5, 1e-6)
    for side in spoiled:
        both[side]["planes"][row, 1, 1, 1] = both[side]["extra"][row, 1] = both[side]["value"][row, 1] = np.nan
    readouts = [{**readout, "limits": {"full": 1e30}} for readout in READOUTS]
    report = check(tmp_path, readouts, *both, np.ones_like(mask), status=1)
    for found in [*by_name(report).values(), *by_name(report, "unbatched").values()]:
        assert (found["passed"], found["worst_row"]) == (False, row)
        assert found["mean_error"] == found["p99_error"] == found["max_error"] == "inf"


def test_masked_and_impossible_choices_do_not_count(tmp_path):
    actual, expected, mask = sides(3, 0)
    mask[0] = 0
    actual["planes"][0] = np.nan
    actual["extra"][1, 0] = expected["extra"][1, 0] = -np.inf
    report = check(tmp_path, READOUTS, actual, expected, mask, status=1)
    assert [found["max_error"] for found in by_name(report).values()] == [0] * 5


@pytest.mark.parametrize(
    ("limits", "precision", "status"),
    [
        ({"full": 1e-3}, "full", 1),
        ({"full": 3e-3}, "full", 0),
        ({"half": 1e-3}, "full", 0),
        ({"half": 1e-3}, "half", 1),
    ],
)
def test_the_limit_of_the_precision_decides(tmp_path, limits, precision, status):
    actual, expected, mask = sides(4, 0)
    actual["extra"][2, 1] += 1e-4  # 0.002 points
    arguments = [tmp_path, [{**SCORE, "limits": limits}], actual, expected, mask, "--set", f"precision={precision}"]
    report = check(*arguments, status=status)
    assert all(output["passed"] for output in report["outputs"])
    assert report["readouts"][0]["limit"] == limits.get(precision)
    assert ("score; worst in row 2" in check(*arguments, status=status, run=miai).stdout) == bool(status)


def test_a_row_that_depends_on_its_batch_fails(tmp_path):
    model, page = write_model(tmp_path, [SCORE], op="Softmax", axis=0), tmp_path / "page.html"
    report = miai_json("check", model, "--dim", "batch=3", "--report", page, status=1)
    assert page.read_text().split("Outputs, unbatched")[1].count("FAIL") == len(report["outputs"])
    assert all(output["passed"] for output in report["outputs"])
    assert not any(output["passed"] for output in report["unbatched"]["outputs"])


def test_a_fault_in_batches_shows_only_there():
    report = miai_json("check", CONNECT4, *faulty.options("batch"), "--dim", "batch=4", status=1)
    assert all(output["passed"] for output in report["unbatched"]["outputs"])
    assert by_name(report, "unbatched")["top move"]["max_error"] < 1e-3 < by_name(report)["top move"]["max_error"]


@pytest.mark.parametrize(("batch", "options"), [(3, []), ("batch", ["--dim", "batch=1"])])
def test_rows_run_alone_only_out_of_a_symbolic_batch(tmp_path, batch, options):
    report = miai_json("check", write_model(tmp_path, READOUTS, batch, op="Neg"), *options)
    assert report["unbatched"] is None and set(by_name(report, "unbatched").values()) == {None}


def test_an_empty_batch_has_no_error(tmp_path):
    assert by_name(check(tmp_path, READOUTS, *sides(0, 0), status=1))["kl"]["row_count"] == 0


MALFORMED = [
    ({}, "readouts must be a list"),
    ([3], "readouts[0]: a readout must be an object"),
    ([SCORE, SCORE], 'readouts[1]: the name "score" is used twice'),
    ([{**SCORE, "units": "m"}], "units"),
    ([{"name": "x", "from": MOVES}], "kind"),
    ([{**SCORE, "kind": "Tanh"}], 'unknown kind "Tanh"'),
    ([{**SCORE, "scale": 0}], '"scale" must be finite, and not 0'),
    ([{**SCORE, "weights": [1]}], 'kind scaled takes no "weights"'),
    ([{**SCORE, "probabilities": True}], 'kind scaled takes no "probabilities"'),
    ([{**SCORE, "kind": "expectation"}], 'kind expectation needs "weights"'),
    ([{**WIN, "weights": [1, "0", 0]}], '"weights" must be finite numbers'),
    ([{**WIN, "weights": [1, 0]}], 'a row has 3 elements, but "weights" has 2'),
    ([{**SCORE, "limits": {"fp16": 1}}], "fp16"),
    ([{**SCORE, "limits": {"half": -1}}], 'limits: "half" must be finite, and not negative'),
    ([{**SCORE, "from": []}], '"from" must list 1 to 16 parts'),
    ([{**SCORE, "from": [BOARD] * 17}], '"from" must list 1 to 16 parts'),
    ([{**SCORE, "from": ["value"]}], "from[0]: a part must be an object"),
    ([{**SCORE, "from": [BOARD, {"output": "mask"}]}], 'from[1]: the model has no output "mask"'),
    ([{**SCORE, "from": [{**BOARD, "channel": 0.5}]}], '"channel" must be an index on axis 1'),
    ([{**SCORE, "from": [{**BOARD, "channel": 2}]}], '"planes" is f32[2, 2, 3, 4], and has no channel 2'),
    ([{**SCORE, "from": [{**BOARD, "mask": {"input": "x"}}]}], 'from[0]: mask: the model has no input "x"'),
    ([{**SCORE, "from": [{**BOARD, "mask": {"input": "mask"}}]}], "a row has 12 elements, but its mask has 24"),
]


@pytest.mark.parametrize(("readouts", "cause"), MALFORMED)
def test_a_malformed_readout_is_named(tmp_path, readouts, cause):
    message = miai("check", write_model(tmp_path, readouts), status=2).stderr
    assert "model.json: metadata.miai.readouts" in message and cause in message


def test_katago_readouts_equal_numpy(tmp_path):
    model = tmp_path / "net.bin"
    model.write_bytes(Net(15).encode())
    miai("check", model, "--dim", "batch=6", "--dim", "height=5", "--dim", "width=4", "--save", tmp_path / "record")
    inputs = {path.stem: np.load(path) for path in (tmp_path / "record/inputs").glob("*.npy")}
    inputs["spatial"][::2, :, 3:] = 0
    actual, random = run_model(tmp_path, model, inputs), np.random.default_rng(1)
    expected = {name: (x + random.normal(0, 0.3, x.shape)).astype(np.float32) for name, x in sorted(actual.items())}
    files = ["--input-dir", tmp_path / "in", "--expected", write_inputs(tmp_path / "expected", expected)]
    report = miai_json("check", model, *files, status=1)

    def plane(name):
        return lambda side: side[name][:, 0].reshape(6, -1)

    on_board = plane("spatial")(inputs) > 0
    top, kl, owner, _ = board_figures((actual, expected), on_board, *map(plane, ["policy", "policy_pass", "ownership"]))
    outcome = softmax(actual["value"]) - softmax(expected["value"])
    points = abs(actual["score_value"].astype(np.float64) - expected["score_value"])
    multipliers = report["model"]["metadata"]["katago"]["multipliers"]
    assert multipliers["score_mean"] != multipliers["lead"]
    errors = {
        "win rate": 50 * abs(outcome[:, 0] - outcome[:, 1]),
        "score": multipliers["score_mean"] * points[:, 0],
        "lead": multipliers["lead"] * points[:, 2],
        "top move": 100 * top,
        "policy divergence": kl,
        "ownership": owner,
    }
    assert list(by_name(report)) == list(errors)
    for name, found in by_name(report).items():
        assert_figures(found, errors[name])
    limits = [readout["limit"] for readout in miai_json("check", model, "--set", "precision=half")["readouts"]]
    assert limits == [1.35, 0.9, 0.9, 1.35, 0.0012, 0.054]


def test_a_trained_network_stays_within_its_limits():
    data = external_data("katago")
    files = ["--input-dir", data / "positions/9x9", "--expected", data / "expected/g170-b6c96/9x9"]
    report = miai_json("check", data / "nets/g170-b6c96.bin.gz", *files, "--backend", "cpu", "--set", "precision=half")
    assert report["unbatched"]["row_count"] == 16 and len(report["readouts"]) == 6
