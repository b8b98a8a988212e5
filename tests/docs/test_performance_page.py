"""bench/performance.py: the table and chart from a made-up result, and the limits on outputs."""

import json
import math
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from support import SOURCE

MARKS = "<!-- bench/performance.py writes from here -->\nstale\n<!-- to here -->"
CORRECT = {"passed": True, "errors": {"relative": 2e-6}}


def contender(role, runtime, arithmetic, rates, batch=8, **rest):
    """Each round also has one slow and one quick run, which the median must ignore."""
    rounds = [[100, batch / rate, 1e-6] for rate in rates]
    return dict(role=role, runtime=runtime, arithmetic=arithmetic, batch=batch, seconds_by_round=rounds, **rest)


def result(half_verdict=CORRECT):
    everyone = [
        contender("full", "miai", "f32", [20, 40, 30], flops=16e9, **CORRECT),
        contender("half", "miai", "i16", [10, 10, 10], flops=16e9, **half_verdict),
        contender("one thread", "miai", "f32", [10, 25, 20], **CORRECT),
        contender("large batch", "miai", "f32", [22, 48], batch=80, **CORRECT),
        contender("full peer", "ONNX Runtime", "f32", [5, 5, 5]),
        contender("full peer", "OpenVINO", "f32", [10, 10, 12]),
        contender("half peer", "OpenVINO", "bf16", [20, 25, 16]),
        contender("emulated bf16", "OpenVINO", "bf16", [2]),
        contender("peak", "probe", "f32", [1, 1, 1], batch=1, flops=120e9),
    ]
    return {
        "processor": "Example",
        "threads": 2,
        "rows": [{"network": "a<b", "batch": 8, "contenders": everyone, "dropped": []}],
    }


def redraw(folder, measured, status=0, text=f"before\n{MARKS}\nafter\n"):
    page = folder / "speed.md"
    page.write_text(text)
    page.with_suffix(".json").write_text(json.dumps(measured))
    command = [sys.executable, "-B", SOURCE / "bench/performance.py", "--page", page]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return page.read_text()


def test_the_table_and_its_notes(tmp_path):
    page = redraw(tmp_path, result())
    lines = page.splitlines()
    assert (lines[0], lines[-1]) == ("before", "after") and "stale" not in lines
    assert "| a<b | 8 | full | 30.0, f32 | 10.0, OpenVINO f32 | 2.50 (2.00 to 4.00) | 60 | 50% | 2e-06 |" in lines
    assert "| a<b | 8 | half | 10.0, i16 | 20.0, OpenVINO bf16 | 0.50 (0.40 to 0.62) | 20 | 17% | 2e-06 |" in lines
    assert [line for line in lines if line.startswith("- ")] == [
        "- a<b, batch 8, half: 0.50 of OpenVINO",
        "- a<b, batch 8: 1.60 (1.50 to 2.00)",
        "- a<b, batch 8: 1.15 (1.10 to 1.20)",
        "- a<b, batch 8: 5.00 (5.00 to 5.00)",
    ]
    assert redraw(tmp_path, result(), text=page) == page


def test_bars_are_as_long_as_their_ratios(tmp_path):
    redraw(tmp_path, result())
    chart = ElementTree.parse(tmp_path / "speed.svg")
    full, half = (float(bar.get("width")) for bar in chart.findall("{*}rect"))
    assert full / half == pytest.approx(2.5 / 0.5, rel=1e-2)
    assert {"a<b, batch 8", "2.50", "0.50"} <= {text.text for text in chart.findall("{*}text")}


def test_wrong_outputs_show(tmp_path):
    assert "| 17% | **wrong** |" in redraw(tmp_path, result({"passed": False, "errors": None}), status=1)
    assert ">wrong<" in (tmp_path / "speed.svg").read_text()


def test_a_page_without_marks_is_left_alone(tmp_path):
    assert redraw(tmp_path, result(), status=2, text="prose\n") == "prose\n"


@pytest.fixture
def judge(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(SOURCE / "bench")
    import judges

    return lambda *arguments: judges.judge(*arguments, tmp_path)


@pytest.mark.parametrize(
    ("output", "change", "measure", "error", "passes"),
    [
        ("value", 0.001, "absolute", 0.001, [True, True]),
        ("value", math.log(2), "win_rate", (1 / 2 - 1 / 4) / 2 + (1 / 3 - 1 / 4), [False, False]),
        ("score_value", 0.04, "score", 0.8, [False, True]),
        ("score_value", 0.05, "score", 1.0, [False, False]),
        ("policy", math.log(2), "top_move", 2 / 6 - 1 / 5, [False, False]),
        ("policy_pass", math.log(2), "policy_kl", math.log(6 / 5) - math.log(2) / 5, [False, False]),
        ("ownership", 0.1, "ownership", math.tanh(0.1), [False, False]),
    ],
)
def test_limits_on_a_go_network(judge, output, change, measure, error, passes):
    shapes = {"policy": (1, 2, 2), "policy_pass": (1,), "value": (3,), "score_value": (4,), "ownership": (1, 2, 2)}
    expected = {name: np.zeros((1, *shape)) for name, shape in shapes.items()}
    found = {name: np.zeros((2, *shape)) for name, shape in shapes.items()}
    found[output].flat[0] = change
    verdicts = [judge("katago", precision, found, expected) for precision in ("full", "half")]
    assert verdicts[0]["errors"][measure] == pytest.approx(error)
    assert [verdict["passed"] for verdict in verdicts] == passes


@pytest.mark.parametrize(
    ("logits", "passes"),
    [([10, 9.0005], [True, True]), ([10, 9.5], [False, True]), ([9, 10], [False] * 2), ([10, math.nan], [False] * 2)],
)
def test_limits_on_a_classifier(judge, logits, passes):
    found, expected = {"logits": np.array([logits])}, {"logits": np.array([[10.0, 9.0]])}
    assert [judge("classifier", precision, found, expected)["passed"] for precision in ("full", "half")] == passes
