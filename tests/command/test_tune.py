"""The tuner and its store. tests/emulators/tunable/tunable.c makes up its times, so the winners are known."""

import fcntl
import json
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import BUILD, drawn_on_a_terminal, miai, miai_json, node, run_model, validate, write_manifest

DEFAULT, BEST, ODD = "plain_2", "quick_8", "odd_8"
NEVER_REACHED = 600  # seconds; the search ends when it has no candidate left


def write_products(folder, columns):
    """A model that multiplies x[batch, 3] by one matrix of each width."""
    constants = {
        f"w{i}": {"dtype": "f32", "shape": [3, width], "values": [(i + k) % 7 - 3 for k in range(3 * width)]}
        for i, width in enumerate(columns)
    }
    document = {
        "miai": 1,
        "inputs": [{"name": "x", "dtype": "f32", "shape": ["batch", 3]}],
        "constants": constants,
        "nodes": [node("MatMul", ["x", f"w{i}"], f"y{i}") for i in range(len(columns))],
        "outputs": [f"y{i}" for i in range(len(columns))],
    }
    path = folder / f"products-{'-'.join(map(str, columns))}.json"
    path.write_text(json.dumps(document))
    return path


class Bench:
    """A model, and a cache of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.model = write_products(folder, [4])
        self.cache = folder / "cache"
        self.store = self.cache / "tunings/tunable-made_up.json"

    def words(self, batch=1, model=None, more=(), **keys):
        settings = {"plugin_path": BUILD / "tests/emulators/tunable/.libs", "cache_dir": self.cache}
        settings |= {f"tunable.{key}": value for key, value in keys.items()}
        pairs = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
        return [model or self.model, "--backend", "tunable", "--dim", f"batch={batch}", *pairs, *more]

    def tune(self, seconds=NEVER_REACHED, status=0, **settings):
        return miai_json("tune", *self.words(**settings), "--seconds", seconds, status=status)["shapes"]

    def plan(self, warning=None, env=None, **settings):
        done = miai("info", *self.words(**settings), "--json", env=env)
        assert len(done.stderr.splitlines()) == bool(warning) and (warning or "") in done.stderr, done.stderr
        report = json.loads(done.stdout)
        validate(report, "info")
        return report["plan"]

    def kernels(self, **settings):
        return [step["kernel"] for step in self.plan(**settings)["steps"]]

    def entries(self):
        document = json.loads(self.store.read_text())
        validate(document, "tuning-store")
        return document["entries"]

    def edit(self, **fields):
        self.store.write_text(json.dumps({"miai_tunings": 1, "entries": [e | fields for e in self.entries()]}))

    def start_hanging(self, **settings):
        command = [BUILD / "miai", "tune", *self.words(odd="hang", **settings), "--seconds", NEVER_REACHED]
        tuner = subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True)
        assert tuner.stderr.readline() == "hanging\n"
        return tuner


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def reasons(shape):
    return {candidate["kind"] for candidate in shape["rejected"]}


def test_the_winner_is_found_stored_and_used(bench):
    assert bench.kernels() == [DEFAULT] and not bench.cache.exists()
    (shape,) = bench.tune()
    assert (shape["outcome"], shape["knobs"]) == ("improved", {"method": "quick", "block": 8})
    assert (shape["default_seconds"], shape["tuned_seconds"]) == (2.5, 0.5)
    assert {e["knob"]: e["slowdown"] for e in shape["knob_effects"]} == pytest.approx({"method": 2, "block": 2.5})
    assert shape["saved_in"] == str(bench.store) and shape["shape"] == "MatMul(f32[N,3], const f32[3,4])"
    stored = bench.store.read_bytes()
    assert bench.kernels() == [BEST] and bench.plan()["placement"][0]["tuned_node_count"] == 1
    assert bench.plan(more=["--set", "tunings=off"])["placement"][0]["tuned_node_count"] == 0
    assert bench.kernels(more=["--precision", "half"]) == [DEFAULT]
    assert bench.kernels(model=write_products(bench.folder, [5])) == [DEFAULT]
    assert bench.store.read_bytes() == stored and not list(bench.cache.glob("tunings/in-flight/*"))


def test_the_budget_ends_the_search_and_progress_is_drawn(bench):
    assert bench.tune(seconds=1e-6)[0]["candidate_count"] == 1
    assert bench.tune()[0]["candidate_count"] > 5
    drawn = drawn_on_a_terminal("tune", *bench.words(model=write_products(bench.folder, [5, 6])))
    percents = [int(each) for each in re.findall(rb"(\d+)% tuning", drawn)]
    assert percents == sorted(percents) and (percents[0], percents[-1]) == (0, 100) and len(percents) > 2


def test_the_report_for_a_person(bench):
    text = miai("tune", *bench.words(odd="wrong"), "--seconds", NEVER_REACHED).stdout
    for part in ["100.0%", "5.00x", "block = 8: with the default, 2, the time is +150%", "rejected method=odd"]:
        assert part in text
    assert "nothing to tune" in miai("tune", bench.model, "--backend", "reference").stdout
    assert "--seconds" in miai("tune", bench.model, "--seconds", 0, status=2).stderr


@pytest.mark.parametrize(
    "flaw, kernel, rejected",
    [
        ("fast", ODD, set()),
        ("wrong", BEST, {"wrong_value"}),
        ("stray", BEST, {"stray_write"}),
        ("error", BEST, {"error"}),
        ("unsupported", BEST, set()),
    ],
)
def test_a_fast_candidate_wins_only_without_a_flaw(bench, flaw, kernel, rejected):
    (shape,) = bench.tune(odd=flaw)
    assert reasons(shape) == rejected and (shape["unsupported_count"] > 0) == (flaw == "unsupported")
    assert bench.kernels(odd=flaw) == [kernel]


def test_a_lead_that_does_not_repeat_is_not_kept(bench):
    (shape,) = bench.tune(odd="lucky")
    assert "not_faster" in reasons(shape) and shape["knobs"]["method"] != "odd"


def test_a_winner_that_is_wrong_only_in_the_whole_model_is_not_stored(bench):
    model = write_products(bench.folder, [4, 4])
    (shape,) = bench.tune(model=model, odd="wrong_in_company")
    assert "wrong_in_model" in reasons(shape) and shape["knobs"]["method"] != "odd"
    assert miai_json("check", *bench.words(model=model, odd="wrong_in_company"))["passed"]


def test_a_stored_winner_that_is_wrong_in_the_whole_model_is_dropped(bench):
    model = write_products(bench.folder, [4, 4])
    bench.tune(odd="wrong_in_company")
    assert bench.kernels() == [ODD]
    miai("check", *bench.words(model=model, odd="wrong_in_company"), status=1)
    bench.tune(model=model, odd="wrong_in_company")
    assert ODD not in bench.kernels()


def test_a_wrong_default_fails_and_stores_nothing(bench):
    assert bench.tune(always_wrong="true", status=1)[0]["outcome"] == "default_wrong"
    assert not bench.store.exists()


def test_the_stored_winner_stays_until_it_is_beaten(bench):
    bench.tune()
    effort = bench.entries()[0]["effort"]["candidate_count"]
    assert bench.tune(seconds=1e-6)[0]["outcome"] == "previous"
    assert bench.kernels() == [BEST] and bench.entries()[0]["effort"]["candidate_count"] == effort + 2
    assert bench.tune(best_block=16)[0]["outcome"] == "improved"
    assert bench.kernels() == ["quick_16"] and len(bench.entries()) == 1
    assert bench.tune(best_block=2, seconds=1e-6)[0]["outcome"] == "default"
    assert bench.kernels() == [DEFAULT]


def test_a_pinned_entry_is_never_replaced(bench):
    bench.tune()
    bench.edit(pinned=True, knobs={"block": 16})
    stored = bench.store.read_bytes()
    assert bench.tune()[0]["outcome"] == "pinned" and bench.kernels() == ["plain_16"]
    assert bench.store.read_bytes() == stored
    bench.edit(knobs={"block": 3})
    assert bench.tune()[0]["saved_in"] is None and bench.entries()[0]["knobs"] == {"block": 3}


def test_shapes_weigh_by_count_and_work_and_minor_ones_are_dropped(bench):
    shapes = bench.tune(model=write_products(bench.folder, [2, 30, 30, 34, 4]))
    assert [s["node_count"] for s in shapes] == [2, 1, 1, 1]
    assert [s["share"] for s in shapes] == pytest.approx([0.6, 0.34, 0.04, 0.02])
    assert [s["outcome"] for s in shapes] == ["improved"] * 3 + ["minor"] and len(bench.entries()) == 3


def test_a_winner_is_tried_first_on_the_next_shape(bench):
    bench.tune()
    shapes = bench.tune(model=write_products(bench.folder, [4, 3]), seconds=1e-6)
    assert [(s["outcome"], s["candidate_count"]) for s in shapes] == [("previous", 2), ("improved", 2)]


def test_an_entry_serves_exactly_the_batches_that_were_verified(bench):
    assert bench.tune(batch=5, odd="wrong_at_3")[0]["verified_batches"] == [1, 2, 4, 5]
    assert [bench.kernels(batch=batch)[0] for batch in range(1, 7)] == [ODD, ODD, DEFAULT, ODD, ODD, DEFAULT]
    bench.tune(batch=2)
    assert [bench.kernels(batch=batch)[0] for batch in range(1, 5)] == [BEST, BEST, DEFAULT, ODD]
    assert bench.tune(batch=65)[0]["verified_batches"] == [65]


def test_a_killed_tuner_keeps_its_finished_shapes_and_its_candidate_is_skipped(bench):
    settings = {"model": write_products(bench.folder, [9, 4]), "odd_columns": 4}
    with bench.start_hanging(**settings) as tuner:
        try:
            assert bench.kernels(**settings) == [BEST, DEFAULT]
            (record,) = bench.cache.glob("tunings/in-flight/*")
            hung = json.loads(record.read_text())["knobs"]
            bench.store.unlink()
            assert reasons(bench.tune(**settings)[1]) == set(), "a tuner that still runs has not crashed"
        finally:
            tuner.kill()
    shape = bench.tune(**settings)[1]
    assert [(c["knobs"], c["kind"]) for c in shape["rejected"]] == [(hung, "crash")]


def test_tuning_gets_past_every_candidate_that_hangs(bench):
    command = list(map(str, [BUILD / "miai", "tune", *bench.words(odd="hang"), "--seconds", NEVER_REACHED]))
    for _ in range(6):  # five candidates can hang
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as tuner:
            if tuner.stderr.readline():
                tuner.kill()
        if tuner.returncode == 0:
            break
    assert tuner.returncode == 0 and bench.kernels() == [BEST]


def test_eight_tuners_at_once_lose_no_entry(bench):
    models = [write_products(bench.folder, range(10 + 3 * i, 13 + 3 * i)) for i in range(8)]
    with ThreadPoolExecutor(8) as pool:
        reports = list(pool.map(lambda model: bench.tune(model=model), models))
    assert not any(shape["rejected"] for shapes in reports for shape in shapes)
    assert len({entry["shape"] for entry in bench.entries()}) == 24


@pytest.mark.parametrize(("effort", "kernel"), [(1000, BEST), (0, DEFAULT)])
def test_a_quick_tuner_spares_a_thorough_entry_that_was_saved_meanwhile(bench, effort, kernel):
    bench.tune()
    bench.edit(effort={"candidate_count": 1, "seconds": effort})
    saved = bench.store.rename(bench.folder / "saved.json")
    with ThreadPoolExecutor(1) as pool, open(bench.store.with_name(".lock")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        quick = pool.submit(bench.tune, seconds=1e-6)
        while not (quick.done() or any(bench.cache.glob("tunings/in-flight/*"))):  # made once the store has been read
            time.sleep(0.01)
        saved.rename(bench.store)
    assert quick.result()[0]["outcome"] == "default" and bench.kernels() == [kernel]


def test_a_reader_keeps_the_whole_old_store_while_it_is_replaced(bench):
    bench.tune()
    before = bench.store.read_bytes()
    with open(bench.store, "rb") as reader:
        bench.tune(model=write_products(bench.folder, [5]))
        assert reader.read() == before != bench.store.read_bytes()


@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
def test_a_truncated_store_is_a_miss_and_is_set_aside(bench, kept):
    bench.model = write_products(bench.folder, [4, 5])
    bench.tune()
    text = bench.store.read_bytes()
    damaged = text[: int(kept * len(text))]
    bench.store.write_bytes(damaged)
    assert bench.kernels(warning=str(bench.store)) == [DEFAULT] * 2
    assert not miai("info", bench.model, "--backend", "reference", "--set", f"cache_dir={bench.cache}").stderr
    bench.tune()
    assert bench.kernels() == [BEST] * 2 and bench.store.with_suffix(".json.damaged").read_bytes() == damaged


@pytest.mark.parametrize(
    "fields, keys, warning",
    [
        ({"knobs": {"block": 3}}, {}, "none of its choices"),
        ({"knobs": {"method": "slick"}}, {}, "none of its choices"),
        ({"knobs": {"colour": 1}}, {}, 'no knob "colour"'),
        ({"knobs": [1]}, {}, "entries[0]"),
        ({"verified_batches": 1}, {}, "entries[0]"),
        ({"knobs": {"method": "odd"}}, {"odd": "unsupported"}, "odd does not fit"),
        ({}, {"build": 2}, "another build"),
        ({}, {"driver": 2}, "another driver"),
    ],
)
def test_unusable_entries_cost_one_warning(bench, fields, keys, warning):
    bench.model = write_products(bench.folder, [4, 5])
    bench.tune()
    bench.edit(**fields)
    plan = bench.plan(warning=warning, **keys)
    assert [step["kernel"] for step in plan["steps"]] == [DEFAULT] * 2
    assert plan["placement"][0]["tuned_node_count"] == 0
    bench.tune(**keys)
    assert bench.kernels(**keys) == [BEST] * 2


@pytest.mark.parametrize("field", ["backend", "device", "variant", "precision", "driver", "build"])
def test_an_entry_for_another_setup_is_passed_over_with_the_reason(bench, field):
    bench.tune()
    bench.edit(**{field: "half"})
    done = miai("info", *bench.words(), "--json", "--verbose")
    assert [step["kernel"] for step in json.loads(done.stdout)["plan"]["steps"]] == [DEFAULT]
    assert f"differs in its {field}" in done.stderr


def test_entries_of_other_builds_are_kept(bench):
    bench.tune()
    bench.tune(build=2, best_block=4)
    assert (bench.kernels(), bench.kernels(build=2)) == ([BEST], ["quick_4"])


def test_a_newer_store_is_not_overwritten(bench):
    bench.store.parent.mkdir(parents=True)
    bench.store.write_text('{"miai_tunings": 2}')
    assert bench.kernels(warning="newer miai") == [DEFAULT]
    assert bench.tune()[0]["saved_in"] is None and bench.store.read_text() == '{"miai_tunings": 2}'


def test_a_store_saved_on_windows(bench):
    bench.tune()
    bench.store.write_bytes(b"\xef\xbb\xbf" + bench.store.read_bytes().replace(b"\n", b"\r\n"))
    assert bench.kernels() == [BEST] and bench.tune()[0]["outcome"] == "previous"


def test_the_system_store_is_read_and_the_users_wins(bench):
    bench.tune(best_block=16)
    env = {"MIAI_SYSTEM_TUNINGS": str(bench.store.parent.rename(bench.folder / "system"))}
    assert bench.kernels(env=env) == ["quick_16"]
    bench.tune()
    assert bench.kernels(env=env) == [BEST]


@pytest.mark.parametrize("homeless", [False, True])
def test_nowhere_to_save_costs_one_warning(bench, homeless, monkeypatch):
    bench.model = write_products(bench.folder, [4, 5])
    bench.cache = "" if homeless else bench.model / "below-a-file"
    for name in ["HOME", "XDG_CACHE_HOME"]:
        monkeypatch.delitem(os.environ, name, raising=False)
    done = miai("tune", *bench.words(), "--json")
    assert len(done.stderr.splitlines()) == 1 and "not saved" in done.stderr
    assert [shape["saved_in"] for shape in json.loads(done.stdout)["shapes"]] == [None, None]
    assert bench.kernels() == [DEFAULT] * 2


def test_cpu_is_right_after_tuning_and_with_every_choice(tmp_path):
    if not (BUILD / "plugins/.libs/miai-cpu.so").exists():
        pytest.skip("backend cpu is not built")
    random = np.random.default_rng(1)
    x = random.normal(size=(2, 8, 9, 11)).astype(np.float32)
    weights = {"w": random.normal(size=(72, 8, 3, 3)), "m": random.normal(size=(11, 70))}
    constants = {k: {"dtype": "f32", "shape": v.shape, "values": v.ravel().tolist()} for k, v in weights.items()}
    nodes = [node("Conv", "xw", "c", pads=[1] * 4), node("MatMul", "cm", "y")]
    model = write_manifest(tmp_path, {"x": x}, nodes, ["y"], constants=constants)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    expected = np.einsum("nchwij,ocij->nohw", windows, weights["w"]) @ weights["m"]

    cpu = ["--backend", "cpu", "--set", f"cache_dir={tmp_path / 'cache'}", "--threads"]
    shapes = miai_json("tune", model, *cpu, 2, "--seconds", 0.5)["shapes"]
    assert [shape["verified_batches"] for shape in shapes] == [[1, 2]] * 2
    assert all(reasons(shape) <= {"not_faster"} for shape in shapes)
    assert miai_json("check", model, *cpu, 2)["passed"]
    counts = [miai_json("info", model, *cpu, n)["plan"]["placement"][0]["tuned_node_count"] for n in (2, 1)]
    assert counts == [2, 0]

    (store,) = tmp_path.glob("cache/tunings/*.json")
    document = json.loads(store.read_text())
    for tile in ["none", "2x2", "4x4", "5x5"]:
        results = []
        blockings = [("auto", "auto", "auto"), ("1", "128", "one"), ("3", "12", "one"), ("16", "8", "all")]
        for split, tiles, sharing in blockings:
            for entry in document["entries"]:
                entry["knobs"] |= {"column_blocks": split, "tasks_per_thread": split}
                if entry["shape"].startswith("Conv"):
                    entry["knobs"] |= {"winograd_tile": tile, "tiles_per_pass": tiles, "threads_per_pass": sharing}
            store.write_text(json.dumps(document))
            results.append(run_model(tmp_path, model, {"x": x}, *cpu, 2)["y"])
            assert np.array_equal(results[-1], results[0]), "only the tile may change bits"
        np.testing.assert_allclose(results[0], expected, atol=1e-4 * np.abs(expected).max())
        kernels = " ".join(step["kernel"] for step in miai_json("info", model, *cpu, 2)["plan"]["steps"])
        assert "winograd" not in kernels if tile == "none" else f"conv_winograd_f{tile}" in kernels
