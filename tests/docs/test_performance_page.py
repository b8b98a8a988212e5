"""bench/performance.py: the page and chart from a made-up result, the timed inputs, and the limits on outputs."""

import contextlib
import functools
import importlib
import itertools
import json
import math
import mmap
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support import SOURCE

PARTS = ("summary", "cases", "loading", "networks", "setup")
PAGE = "".join(f"prose\n<!-- bench/performance.py writes: {part} -->\nstale\n<!-- to here -->\n" for part in PARTS)
ORT, OPENVINO = "ONNX Runtime", "OpenVINO"


def contender(role, runtime, seconds, passed=True, **rest):
    """Each round also has one slow and one quick run, which the median must ignore."""
    rounds = [[100, each, 1e-9] for each in seconds]
    return dict(role=role, runtime=runtime, seconds_by_round=rounds, passed=passed, **rest)


def starts(seconds, mib):
    """The median lies between a slow, small start and a quick, large one."""
    return [{"seconds": each, "peak_bytes": size << 20} for each, size in [(99, 1), (seconds, mib), (1e-6, 9999)]]


def case(name, miai, ort, openvino, own_start, file_mib, random_weights=False):
    everyone = [
        contender("full", "miai", miai, starts=starts(*own_start)),
        contender("peer", ORT, ort, starts=starts(0.2, 100)),
        contender("peer", OPENVINO, openvino, starts=starts(0.8, 200)),
    ]
    return {"name": name, "random_weights": random_weights, "file_bytes": file_mib << 20, "contenders": everyone}


@pytest.fixture
def result():
    cases = [
        case("slow", [4, 4, 4], [2, 2, 2], [1, 1, 1], (0.4, 50), 8),
        case("a<b", [1, 1, 1], [4, 2, 8], [9, 9, 9], (0.025, 32), 1, random_weights=True),
        {"name": "odd", "random_weights": False, "refused": "unknown op", "contenders": []},
    ]
    everyone = [
        contender("full", "miai", [0.4, 0.2, 0.25], flops=16e9),
        contender("half", "miai", [0.2, 0.2, 0.2], flops=16e9),
        contender("peer", ORT, [2, 2, 2]),
        contender("peer", OPENVINO, [0.8, 0.8, 0.75]),
        contender("bf16 peer", OPENVINO, [0.1, 0.3, 0.1], passed=False),
        contender("peak", "probe", [1, 1, 1], flops=128e9),
    ]
    networks = [{"name": "net", "batch": 8, "random_weights": False, "contenders": everyone}]
    conditions = {"processor": "Example", "has_bf16": True, "threads": 2, "rounds": 3, "seconds": 1}
    return conditions | {"cases": cases, "networks": networks}


def redraw(folder, measured, *options, status=0, text=PAGE):
    page = folder / "speed.md"
    page.write_text(text)
    page.with_suffix(".json").write_text(json.dumps(measured))
    command = [sys.executable, "-B", SOURCE / "bench/performance.py", "--page", page, *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return page.read_text()


def test_the_summary_has_the_means_the_losses_and_the_refusals(tmp_path, result):
    page = redraw(tmp_path, result)
    assert "| over ONNX Runtime | 1.41 (1.00 to 2.00) | 1 of 2 |" in page
    assert "| over the faster peer | 1.00 (0.71 to 1.41) | 1 of 2 |" in page
    assert "| over the faster peer, without the random weights | 0.25 (0.25 to 0.25) | 1 of 1 |" in page
    assert r"the best ratios are 4.00 on a<b \*, 0.25 on slow. The worst are 0.25 on slow," in page
    assert "miai runs 2 of the 3 models" in page and "miai refuses odd." in page


def test_the_tables(tmp_path, result):
    page = redraw(tmp_path, result)
    assert page.count("prose\n") == len(PARTS) and "stale" not in page
    assert "| a<b \\* | 1000 | 4.00 (2.00 to 8.00) | 9.00 (9.00 to 9.00) |\n| slow | 4000 | 0.50 (" in page
    ratios = "3.00 (2.00 to 4.00) | 4.00 (3.75 to 4.00) | 0.50 (0.50 to 1.50)"
    assert f"| net at batch 8 | 32.0 | 50% | OpenVINO | {ratios} |" in page
    assert "- net at batch 8: the outputs of OpenVINO in bf16 were outside the limits." in page
    assert redraw(tmp_path, result, text=page) == page


def test_load_time_and_memory(tmp_path, result):
    page = redraw(tmp_path, result)
    assert (
        "| slow | 8.0 | 400 | 200 | 800 | 50 | 100 | 200 |\n| a<b \\* | 1.0 | 25 | 200 | 800 | 32 | 100 | 200 |" in page
    )
    assert "| ONNX Runtime | 0.50; above 1 on 1 of 2 | 0.40; above 1 on 0 of 2 |" in page
    assert "on files of 8 MiB or more | 2.00; above 1 on 1 of 1 | 0.50; above 1 on 0 of 1 |" in page
    result["cases"][0]["contenders"][1]["passed"] = False
    page = redraw(tmp_path, result)
    assert "| slow | 8.0 | 400 | none | 800 | 50 | none | 200 |" in page and "or more | none | none |" in page


def test_the_headline_has_the_mean_beside_the_best_case(tmp_path, result):
    readme = tmp_path / "README.md"
    readme.write_text("<!-- bench/performance.py writes: headline --><!-- to here -->")
    redraw(tmp_path, result, "--readme", readme)
    text = " ".join(readme.read_text().split())
    assert "is **1.00** times the faster peer's, by geometric mean. The best case is 4.00, on a<b." in text
    assert "behind on 1, and the worst case is 0.25, on slow. The 1 with trained weights alone give 0.25." in text
    assert "takes 50% of ONNX Runtime's time, and 40% of its peak memory" in text


def test_no_ratio_over_bf16_without_such_a_peer(tmp_path, result):
    del result["networks"][0]["contenders"][4]
    assert "OpenVINO's bf16" not in redraw(tmp_path, result)


def test_a_quarter_and_four_times_get_equal_bars_on_opposite_sides(tmp_path, result):
    redraw(tmp_path, result)
    chart = ElementTree.parse(tmp_path / "speed.svg")
    ahead, behind, full, _ = ((float(bar.get("x")), float(bar.get("width"))) for bar in chart.findall("{*}rect"))
    assert behind == pytest.approx((ahead[0] - ahead[1], ahead[1]), abs=0.2)
    assert full[1] / ahead[1] == pytest.approx(math.log(3, 4), rel=1e-2)
    assert {"a<b *", "4.00", "0.25", "net at batch 8, half"} <= {text.text for text in chart.findall("{*}text")}


def test_wrong_outputs_of_miai_get_no_ratio_and_fail_the_run(tmp_path, result):
    result["cases"][1]["contenders"][0]["passed"] = False
    page = redraw(tmp_path, result, status=1)
    assert r"| a<b \* | **wrong** | none | none |" in page
    assert "| over the faster peer | 0.25 (0.25 to 0.25) | 1 of 1 |" in page


def test_a_peer_that_is_wrong_or_absent_is_named_and_not_compared(tmp_path, result):
    result["cases"][0]["contenders"][2]["passed"] = False
    del result["cases"][1]["contenders"][1]
    page = redraw(tmp_path, result)
    assert "the best ratios are 9.00 on a<b \\*, 0.50 on slow." in page
    assert "- slow: the outputs of OpenVINO were outside the limits." in page
    assert "- a<b: ONNX Runtime did not load it." in page


def test_a_page_without_all_marks_is_left_alone(tmp_path, result):
    text = PAGE.replace("<!-- to here -->", "", 1)
    assert redraw(tmp_path, result, status=2, text=text) == text


@pytest.mark.parametrize("options", [["--update"], ["--only", "absent"]])
def test_a_run_that_cannot_start_keeps_the_stored_result(tmp_path, result, options):
    (tmp_path / "case").mkdir()
    (tmp_path / "case/tolerance").write_text("0.001")
    redraw(tmp_path, result, "--cases", tmp_path, *options, status=2)
    assert json.loads((tmp_path / "speed.json").read_text()) == result


def test_the_committed_page_shows_the_committed_result(tmp_path):
    page = SOURCE / "docs/performance.md"
    text, measured = page.read_text(), json.loads(page.with_suffix(".json").read_text())
    # The status is 1 because of kokoro, whose limit no runtime meets. No other row may be wrong.
    readme = Path(shutil.copyfile(SOURCE / "README.md", tmp_path / "README.md"))
    assert redraw(tmp_path, measured, "--readme", readme, status=1, text=text) == text
    assert readme.read_text() == (SOURCE / "README.md").read_text()
    rows = measured["cases"] + measured["networks"]
    wrong = [
        row["name"] for row in rows for each in row["contenders"] if each["runtime"] == "miai" and not each["passed"]
    ]
    assert wrong == ["kokoro"]
    assert (tmp_path / "speed.svg").read_text() == page.with_suffix(".svg").read_text()


@pytest.fixture
def bench(monkeypatch):
    """Imports a module of bench/."""
    monkeypatch.syspath_prepend(SOURCE / "bench")
    return importlib.import_module


def test_every_timed_call_gets_other_floats_and_the_same_integers(bench, tmp_path):
    job = bench("runtimes").Job(tmp_path, None, None, 1, "full", tmp_path, [], vary_floats=True)
    feeds = list(itertools.islice(job.feeds({"x": np.float32([1, 0]), "ids": np.int64([7])}), 1000))
    assert len({1.0, *(float(feed["x"][0]) for feed in feeds)}) == 1001
    assert all(feed["x"].dtype == np.float32 and feed["x"][0] > 0.999 and feed["ids"][0] == 7 for feed in feeds)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_case_keeps_the_type_of_its_inputs_and_no_call_repeats_the_last(bench, tmp_path, dtype):
    np.save(tmp_path / "x.npy", np.array(3, dtype))
    job = bench("runtimes").Job(tmp_path, None, None, 1, "full", tmp_path, [], vary_floats=True)
    given = [feed["x"] for feed in itertools.islice(job.feeds({"x": job.read_input("x")}), 100)]
    assert all(each.dtype == dtype and each.shape == () and 2.9 < each < 3 for each in given)
    assert all(earlier != later for earlier, later in itertools.pairwise(given))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_start_counts_its_own_peak_and_no_earlier_one(bench):
    def touch(mib):
        with mmap.mmap(-1, mib << 20) as memory:
            memory[::4096] = bytes(mib << 8)

    touch(64)
    assert bench("cold_start").cost_of(lambda: touch(16))["peak_bytes"] == pytest.approx(16 << 20, rel=0.25)


@pytest.mark.parametrize(
    ("found", "wanted", "error"),
    [([], [], 0), ([math.nan, -math.inf, 3], [math.nan, -math.inf, 2], 0.5), ([1, 2], [math.inf, 2], None)],
)
def test_outputs_that_are_empty_or_not_finite(bench, found, wanted, error):
    assert bench("judges").largest_error({"y": np.float32(found)}, {"y": np.float32(wanted)}) == error


def test_a_contender_is_timed_in_turns_and_gives_its_outputs_more_than_once(bench):
    contenders, load = bench("contenders"), functools.partial(bench("runtimes").Loaded, len, iter([{}] * 3), dict, {})
    with contextlib.ExitStack() as cleanup:
        contender = contenders.Contender("example", "model", load, cleanup)
        contenders.take_turns([contender], 2, 0)
        assert [len(samples) for samples in contender.rounds] == [1, 1]
        assert [contender.ask(None), contender.ask(None)] == [{}, {}]
        contender.process.kill()
        with pytest.raises(RuntimeError, match="example on model: its process died, with exit code -9"):
            contender.ask(0)


def test_the_line_of_an_engine_graph(bench):
    row = {"name": "net", "miai": contender("full", "miai", [1, 2, 1]), "peer": contender("peer", ORT, [3, 4, 4])}
    line = "net: 1000 ms; 3.00 (2.00 to 4.00) of the speed of ONNX Runtime, at 4000 ms"
    assert bench("engines").describe(row | {"direct": None}) == line
    row["miai"]["passed"] = False
    rest = bench("engines").describe(row | {"direct": contender("full", "miai", [1, 1, 0.9])}).removeprefix(line)
    assert rest.startswith("; 0.90 (0.50 to 1.00) of the speed of the direct import, at 1000 ms; FAILED")


def test_condensed_samples_keep_the_median_and_the_extremes(bench):
    kept = bench("contenders").condense([float(each**2) for each in range(41)])
    assert (len(kept), min(kept), np.median(kept), max(kept)) == (9, 0, 400, 1600)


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
def test_limits_on_a_go_network(bench, tmp_path, output, change, measure, error, passes):
    shapes = {"policy": (1, 2, 2), "policy_pass": (1,), "value": (3,), "score_value": (4,), "ownership": (1, 2, 2)}
    expected = {name: np.zeros((1, *shape)) for name, shape in shapes.items()}
    found = {name: np.zeros((1, *shape)) for name, shape in shapes.items()}
    found[output].flat[0] = change
    verdicts = [bench("judges").judge_network(precision, found, expected, tmp_path) for precision in ("full", "half")]
    assert verdicts[0]["errors"][measure] == pytest.approx(error)
    assert [verdict["passed"] for verdict in verdicts] == passes


@pytest.mark.parametrize(
    ("name", "values", "passes"),
    [
        ("out/y:0", [10, 9.005], True),
        ("out/y:0", [10, 9.02], False),
        ("out/y:0", [10, math.nan], False),
        ("out/y:0", [10], False),
        ("other", [10, 9], False),
    ],
)
def test_the_tolerance_of_a_case(bench, tmp_path, name, values, passes):
    (tmp_path / "expected").mkdir()
    np.save(tmp_path / "expected/out_y_0.npy", np.float32([10, 9]))
    (tmp_path / "tolerance").write_text("0.001\n")
    assert bench("judges").judge_case({name: np.float32(values)}, tmp_path)["passed"] == passes
