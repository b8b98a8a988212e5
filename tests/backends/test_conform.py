"""miai conform passes right backends, catches wrong ones, and outlives those that crash."""

import json
import math
import os
import shlex
import signal
import subprocess
from collections import Counter
from xml.etree import ElementTree

import faulty
import pytest
from manual import examples
from support import ISAS, LOOP_OPS, SOURCE, miai, miai_json

# Otherwise AddressSanitizer turns the signal into an exit status.
RAW_SIGNALS = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":handle_segv=0:handle_abort=0"}
SHARES = pytest.mark.parametrize("share", [30, pytest.param(1, marks=pytest.mark.full)])
KINDS = {kind: kind for kind in ("stray_write", "error", "crash", "hang")} | {
    "input_write": "stray_write",
    "exit": "crash",
}


def conform(*options, status=0):
    return miai_json("conform", *options, status=status, env=RAW_SIGNALS)


def totals(*options):
    """For long runs, which would take longer to validate than to run."""
    return json.loads(miai("conform", *options, "--json").stdout)["totals"]


def names(*options):
    return miai("conform", "--list", *options).stdout.splitlines()


def filters(*texts):
    return [word for text in texts for word in ("--filter", text)]


def failures(report):
    return {case["name"]: case["failure"] for case in report["cases"] if case["outcome"] == "failed"}


def build_plugin(folder, name, source=None):
    flags = ["-shared", "-fPIC", f"-I{SOURCE}/include", "-o", folder / f"miai-{name}.so"]
    subprocess.run(["cc", *flags, source or SOURCE / f"tests/programs/{name}_plugin.c", "-lm"], check=True)


@pytest.fixture(scope="module")
def unruly(tmp_path_factory):
    """Gives the options for backend `unruly` with a habit. Its folder's name needs quoting in a shell."""
    folder = tmp_path_factory.mktemp("plugins") / "it's $HOME"
    folder.mkdir()
    build_plugin(folder, "unruly")
    common = ["--backend", "unruly,reference", "--set", f"plugin_path={folder}"]
    return lambda habit="none": [*common, "--set", f"unruly.habit={habit}"]


def test_every_op_has_cases_in_each_of_its_types():
    listed = names()
    assert len(set(listed)) == len(listed)
    assert all(shlex.quote(name) == name for name in listed)
    covered = {tuple(name.split("/")[:2]) for name in listed if name[0].isupper()}
    ops = [op for op in miai_json("ops")["ops"] if op["name"] not in LOOP_OPS]
    assert covered == {(op["name"], dtype) for op in ops for dtype in op["types"]}


def test_filters_take_parts_patterns_and_whole_names():
    listed = names()
    assert names("--filter", "Min/f16") == [name for name in listed if "Min/f16" in name]
    assert names(*filters("Abs/?8/7", "Neg/f32/1")) == ["Abs/i8/7", "Abs/u8/7", "Neg/f32/1"]
    assert "Neg/f32/15" in listed
    assert conform("--list", "--filter", "Abs/i8/7") == {
        "cases": [{"name": "Abs/i8/7", "subject": "Abs", "dtype": "i8"}]
    }


def test_a_sample_is_a_seeded_share_of_every_op():
    whole = Counter(name.split("/")[0] for name in names())
    sample = names("--sample", 10)
    assert Counter(name.split("/")[0] for name in sample) == {op: math.ceil(n / 10) for op, n in whole.items()}
    assert len({name.split("/")[1] for name in sample if name.startswith("Cast/")}) == 13
    assert sample == names("--sample", 10, "--seed", 1) != names("--sample", 10, "--seed", 2)


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (filters("Abs", "no such op"), 2, '"no such op" matches no case'),
        (["--sample", "0"], 2, "--sample"),
        (["--junit", "absent/results.xml"], 2, "absent/results.xml: cannot write"),
        (["--junit", "."], 2, "not a regular file"),
        (["--set", "cpu.isa=z80"], 2, "z80"),
        (["--backend", "absent"], 3, "absent"),
    ],
)
def test_a_run_that_cannot_start_says_why(tmp_path, options, status, cause):
    done = miai("conform", *options, status=status, cwd=tmp_path)
    assert cause in done.stderr
    assert done.stdout == ""


@SHARES
@pytest.mark.parametrize("setting", [*(f"cpu.isa={isa}" for isa in ISAS), "lowering=always", "precision=half"])
def test_cpu_conforms(setting, share):
    counts = totals("--backend", "cpu", "--set", setting, "--sample", share)
    assert counts["failed"] == counts["declined"] == 0
    assert counts["native"] > counts["lowered"] > 0


@pytest.mark.quick
@pytest.mark.full
def test_cpu_conforms_as_it_is_configured():
    counts = totals("--backend", "cpu")
    assert counts["native"] + counts["lowered"] + counts["folded"] == len(names())


@SHARES
def test_faulty_conforms_without_a_fault(share):
    """It does not declare float64, and so never gets it."""
    cases = json.loads(miai("conform", *faulty.options(), "--sample", share, "--json").stdout)["cases"]
    assert len(cases) == len(names("--sample", share))
    assert {case["outcome"] for case in cases if "f64" not in case["name"]} == {"native", "folded"}
    assert "native" not in {case["outcome"] for case in cases if case["dtype"] == "f64"}


def test_every_case_is_a_valid_graph(unruly):
    counts = totals(*unruly(), "--set", "lowering=never")
    assert counts["native"] + counts["folded"] + counts["declined"] == len(names())


@pytest.mark.parametrize("fault", faulty.FAULTS)
def test_each_planted_fault_is_caught(fault):
    ops = faulty.FAULTS[fault].ops
    chosen = ["matmul-bias-activation"] if fault == "fusion" else [f"{op}/?32/*" for op in ops]
    limits = []
    if fault == "hang":
        chosen, limits = ["Sqrt/f32/7"], ["--timeout", 2]
    report = conform(*faulty.options(fault), *filters(*chosen, "Shape/u8/scalar"), *limits, status=1)
    assert {failure["kind"] for failure in failures(report).values()} == {KINDS.get(fault, "wrong_value")}
    assert any(case["outcome"] == "folded" and case["subject"] == "Shape" for case in report["cases"])
    assert report["totals"]["failed"] == len(failures(report))


@pytest.mark.parametrize(("habit", "kind"), [("align_input", "wrong_value"), ("align_output", "stray_write")])
def test_a_backend_may_not_count_on_more_than_element_alignment(unruly, habit, kind):
    failure = failures(conform(*unruly(habit), *filters("Neg/f32/7"), status=1))["Neg/f32/7"]
    assert failure["kind"] == kind
    assert failure["message"].startswith("with tensors aligned only to their element size, ")


def test_a_crash_fails_one_case_and_gives_its_signal():
    report = conform(*faulty.options("crash"), *filters("Abs/f32/7", "Sqrt/f32/7", "Exp/f32/7"), status=1)
    assert [case["outcome"] for case in report["cases"]] == ["native", "failed", "native"]
    assert failures(report)["Sqrt/f32/7"]["signal"] == signal.SIGSEGV


def test_a_wrong_value_is_shown_with_its_place():
    text = miai("conform", *faulty.options("sum_from_one"), "--filter", "ReduceSum/f32/0", status=1).stdout
    assert "1 of 1 elements are wrong; the worst, at [0], is 1 (0x3f800000) and should be 0 (0x00000000)" in text
    assert ["ReduceSum", "FAIL", *"." * 12] in [line.split() for line in text.splitlines()]


def test_the_printed_command_reruns_a_failure_on_the_same_data(unruly):
    def run(seed):
        return conform(*unruly("store_half"), "--filter", "Neg/f32", "--seed", seed, status=1)

    (case,) = [case for case in run(2**64 - 1)["cases"] if case["name"] == "Neg/f32/15"]
    assert failures(conform(*shlex.split(case["rerun"])[2:], status=1)) == {case["name"]: case["failure"]}
    assert failures(run(1))[case["name"]] != case["failure"]


def test_outcomes_are_the_first_backends_and_its_printing_is_no_result(unruly):
    chosen = ["Neg/f32/7", "Neg/f32/0x3", "Neg/f16/7", "Exp/f32/7"]
    report = conform(*unruly(), *filters(*chosen))
    assert [case["outcome"] for case in report["cases"]] == ["native", "folded", "declined", "declined"]
    assert report["matrix"]["Neg"]["f32"] == {"native": 1, "lowered": 0, "folded": 1, "declined": 0, "failed": 0}
    assert conform("--backend", "cpu", "--set", "lowering=always", "--filter", "Mish/f32/7")["totals"]["lowered"] == 1


@pytest.mark.parametrize("habit", ["lose_small", "lose_sign_of_zero"])
def test_extremes_hide_no_small_error(unruly, habit):
    assert list(failures(conform(*unruly(habit), "--filter", "Neg/f32/67@edges", status=1))) == ["Neg/f32/67@edges"]


@pytest.mark.parametrize("op", ["Exp", "Log"])
def test_a_function_gets_the_four_ulps_of_metal(unruly, op):
    assert conform(*unruly("four_ulps"), "--filter", f"{op}/f32/1031")["totals"]["native"] == 1
    conform(*unruly("five_ulps"), "--filter", f"{op}/f32/1031", status=1)


def test_half_precision_allows_float16_storage(unruly):
    assert conform(*unruly("store_half"), "--filter", "Neg/f32", "--precision", "half")["totals"]["native"] > 10


def test_a_node_that_is_taken_and_then_not_compiled_fails(tmp_path):
    build_plugin(tmp_path, "refusing")
    options = ["--backend", "refusing", "--set", f"plugin_path={tmp_path}"]
    report = conform(*options, *filters("Neg/f32/7", "Exp/f32/7"), status=1)
    assert [case["outcome"] for case in report["cases"]] == ["failed", "declined"]
    assert failures(report)["Neg/f32/7"]["kind"] == "error"


def test_a_plugin_that_exits_fails_one_case(unruly):
    (failure,) = failures(conform(*unruly("exit"), "--filter", "Neg/f32", status=1)).values()
    assert failure == {"kind": "crash", "message": "the backend ended the process with status 0"}


def test_a_crash_outside_the_cases_is_reported(unruly):
    assert "while it was opened" in miai("conform", *unruly("crash_on_open"), status=3, env=RAW_SIGNALS).stderr
    report = conform(*unruly("crash_on_close"), *filters("Neg/f32/7", "Neg/f32/8"), status=1)
    assert list(failures(report)) == ["Neg/f32/8"]
    assert "while it was closed" in failures(report)["Neg/f32/8"]["message"]


def test_junit_holds_any_message(tmp_path, unruly):
    path = tmp_path / "results.xml"
    path.write_text("stale")
    report = conform(*unruly("complain"), *filters("Neg/f32/7", "Neg/f32/0x3", "Exp/f32/7"), "--junit", path, status=1)
    suite = ElementTree.parse(path).find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert [[child.tag for child in case] for case in suite] == [["failure"], [], ["skipped"]]
    assert '<a b="&">' in suite[0][0].get("message")
    assert suite[0][0].text == report["cases"][0]["rerun"]
    assert list(tmp_path.iterdir()) == [path]


def test_the_manuals_planted_mistake_fails_max(tmp_path):
    """That backend takes only a single number as the second operand, so the extremes must come in that form too."""
    source = examples("backends.md", "c")[0]
    (tmp_path / "mine.c").write_text(source.replace(" || isnan(x[i])", ""))
    build_plugin(tmp_path, "mine", tmp_path / "mine.c")
    report = conform("--backend", "mine", "--set", f"plugin_path={tmp_path}", "--filter", "Max/f32/*", status=1)
    assert list(failures(report)) == ["Max/f32/67@edges,cscalar"]
