"""The command itself: options, files, reports and exit statuses."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from support import BUILD, SOURCE, drawn_on_a_terminal, miai, miai_json, node, run_model, write_inputs, write_manifest

COMMANDS = ["backends", "ops", "info", "convert", "run", "check", "conform", "bench", "tune"]
REFERENCE = ["--backend", "reference"]
BRIEFLY = [*REFERENCE, "--seconds", "0.01"]
X = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
W = np.arange(8, dtype=np.float32).reshape(4, 2)


@pytest.fixture
def model(tmp_path):
    """product = x @ W and soft = Softmax(x + shift), for any batch."""
    path = tmp_path / "two.json"
    manifest = {
        "miai": 1,
        "name": "two",
        "inputs": [{"name": name, "dtype": "f32", "shape": ["batch", 4]} for name in ("x", "shift")],
        "constants": {"w": {"dtype": "f32", "shape": [4, 2], "values": W.ravel().tolist()}},
        "nodes": [
            node("MatMul", ["x", "w"], "product"),
            node("Add", ["x", "shift"], "sum"),
            node("Softmax", ["sum"], "soft", axis=1),
        ],
        "outputs": ["product", "soft"],
    }
    path.write_text(json.dumps(manifest))
    return path


@pytest.fixture
def given(tmp_path):
    return write_inputs(tmp_path / "given", {"x": X, "shift": X * 0})


def refused(*args, status=2):
    """The one message of a command that must fail."""
    done = miai(*args, status=status)
    assert done.stdout == ""
    assert len(re.findall("^miai: ", done.stderr, re.MULTILINE)) == 1, done.stderr
    return done.stderr


def copy_model(folder, array, names):
    """A model whose outputs, with these names, are copies of its input."""
    nodes = [node("Reshape", ["x"], name, shape=[-1]) for name in names]
    write_inputs(folder, {"x": array})
    return write_manifest(folder, {"x": array}, nodes, names)


def test_version_and_overview():
    assert re.fullmatch(r"miai \d+\.\d+\.\d+\n", miai("--version").stdout)
    assert set(COMMANDS) <= set(re.findall(r"^  (\w+) ", miai("--help").stdout, re.MULTILINE))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_in_the_help_is_documented(command):
    options = set(re.findall(r"^  (--[\w-]+)", miai(command, "--help").stdout, re.MULTILINE))
    manual = "".join(page.read_text() for page in (SOURCE / "docs").glob("*.md"))
    assert "--json" in options
    assert options <= set(re.findall(r"--[\w-]+", manual))


@pytest.mark.parametrize(
    ("line", "part"),
    [
        ("", "miai --help"),
        ("runn", "miai --help"),
        ("run", "MODEL is missing"),
        ("convert m", "OUT.json is missing"),
        ("run m extra", '"extra"'),
        ("run m --exact", "miai run --help"),
        ("run m --back=cpu", '"--back"'),
        ("run m --backend", "needs a value"),
        ("run m --json=1", "takes no value"),
        ("run m --output-dir=", "needs DIR"),
        ("run m --set lowering", "KEY=VALUE"),
        ("run m --set lowerin=auto", "lowering"),
        ("run m --precision quarter", "quarter"),
        ("run -- --missing", "--missing"),
        ("info m --dim batch=-1", "NAME=N"),
        ("info m --dim batch=99999999999999999999", "NAME=N"),
        ("check m --seed 1x", "whole number"),
        ("bench m --seconds nan", "seconds"),
        ("bench m --seconds 0", "seconds"),
    ],
)
def test_bad_usage(line, part):
    assert part in refused(*line.split())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("word", ["--version", "ops"])
def test_a_failed_write_is_an_error(word):
    with open("/dev/full", "w") as full:
        done = subprocess.run([BUILD / "miai", word], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert "standard output" in done.stderr


def test_backends_says_why_a_plugin_did_not_load(tmp_path):
    name = "miai-broken.so"
    (tmp_path / name).write_text("not a library")
    options = ["--set", f"plugin_path={tmp_path}"]
    found = {backend["name"]: backend for backend in miai_json("backends", *options)["backends"]}
    assert found["reference"]["loaded"] and found["reference"]["devices"]
    assert not found["broken"]["loaded"] and name in found["broken"]["error"]
    assert "broken: not loaded" in miai("backends", *options).stdout


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac has Metal")
@pytest.mark.skipif(not (BUILD / "plugins/.libs/miai-metal.so").exists(), reason="backend metal was not built")
def test_backends_says_in_one_line_that_there_is_no_metal(model):
    assert "metal: this system has no Metal" in miai("backends").stdout.split("\n\n")
    (metal,) = [backend for backend in miai_json("backends")["backends"] if backend["name"] == "metal"]
    assert metal["loaded"] and metal["devices"] == []
    assert "this system has no Metal" in refused("info", model, "--backend", "metal", status=3)


def test_ops():
    names = [op["name"] for op in miai_json("ops")["ops"]]
    assert {"Conv", "CountOnes"} <= set(names)
    assert re.findall(r"^(\w+)\(", miai("ops").stdout, re.MULTILINE) == names


@pytest.mark.parametrize("line", ["info --backend", "bench --backend", "check --backend reference --against"])
def test_a_missing_backend_lists_each_path_tried(model, tmp_path, line):
    command, *options = line.split()
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"plugin_path": [str(tmp_path / "a"), str(tmp_path / "b")]}))
    message = refused(command, model, "--config", config, *options, "absent", status=3)
    for folder in miai_json("backends", "--config", config)["search_path"]:
        assert re.search(re.escape(folder) + r"/miai-absent\.so: .*(cannot open|no such file)", message, re.IGNORECASE)
    assert str(tmp_path / "b") in message


def test_the_installed_folder_is_searched_last_and_named_for_the_abi(tmp_path):
    report = miai_json("backends", "--set", f"plugin_path={tmp_path}/key", env={"MIAI_PLUGIN_PATH": f"{tmp_path}/var"})
    *given, installed = report["search_path"]
    assert given == [f"{tmp_path}/key", f"{tmp_path}/var", f"{BUILD}/plugins/.libs"]  # build/miai adds the third
    (major,) = {backend["abi"].split(".")[0] for backend in report["backends"] if backend["loaded"]}
    assert installed.endswith(f"/miai/{major}")


def test_config_search_and_flags(model, tmp_path):
    def config(path, threads):
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"backend": "reference", "threads": threads}))
        return str(path)

    def threads(*options):
        return miai_json("info", model, *options, env=env)["session"]["threads"]

    config(tmp_path / "miai" / "config.json", 3)
    env = {"XDG_CONFIG_HOME": str(tmp_path)}
    assert threads() == 3
    env["MIAI_CONFIG"] = config(tmp_path / "variable.json", 4)
    assert threads() == 4
    named = config(tmp_path / "named.json", 5)
    assert threads("--config", named) == 5
    assert threads("--threads", 1, "--config", named) == threads("--config", named, "--set=threads=1") == 1


def test_info(model):
    options = [*REFERENCE, "--dim", "batch=5"]
    report = miai_json("info", model, *options)
    assert report["model"]["inputs"][0]["shape"] == ["batch", 4]
    assert report["model"]["ops"] == {"MatMul": 1, "Add": 1, "Softmax": 1}
    assert report["plan"]["outputs"][0]["shape"] == [5, 2]
    assert report["plan"]["flops"] >= 2 * 5 * 4 * 2
    text = miai("info", model, *options, "--set", "lowering=always").stdout
    assert "f32[batch, 4]" in text and "on reference" in text
    assert re.search(r"lowered +Softmax 1", text)


def test_info_samples_an_input_that_decides_a_shape(tmp_path):
    constants = {name: {"dtype": "i32", "shape": [], "values": [value]} for name, value in (("zero", 0), ("one", 1))}
    nodes = [node("Range", ["zero", "n", "one"], "y")]
    path = write_manifest(tmp_path, {"n": np.int32(0)}, nodes, ["y"], constants=constants)
    assert len(miai_json("info", path, *REFERENCE)["plan"]["outputs"][0]["shape"]) == 1
    write_inputs(tmp_path, {"n": np.int32(7)})
    assert miai_json("info", path, *REFERENCE, "--input-dir", tmp_path)["plan"]["outputs"][0]["shape"] == [7]


@pytest.mark.parametrize("command", ["bench", "check"])
def test_seeded_values_that_do_not_fit_are_named_as_the_cause(tmp_path, command):
    inputs = {"x": np.zeros(101, np.float32), "sizes": np.int64([1, 101])}
    path = write_manifest(tmp_path, inputs, [node("Reshape", inputs, "y", allowzero=1)], ["y"])
    assert "give real ones with --input" in miai(command, path, *REFERENCE, status=2).stderr


def test_convert(model, tmp_path):
    converted = tmp_path / "converted.json"
    assert miai_json("convert", model, converted)["manifest"] == str(converted)
    assert "3 nodes" in miai("convert", model, converted).stdout
    outputs = run_model(tmp_path, converted, {"x": X, "shift": X}, *REFERENCE)
    np.testing.assert_allclose(outputs["product"], X @ W, atol=1e-5)


def test_run_selects_summarises_and_saves(model, given, tmp_path):
    folder = tmp_path / "new" / "folder"
    np.save(tmp_path / "a=b.npy", 2 * X)
    options = [*REFERENCE, "--input", f"x={tmp_path}/a=b.npy", "--input-dir", given]
    (output,) = miai_json("run", model, *options, *["--output", "product"] * 2, "--output-dir", folder)["outputs"]
    expected = 2 * X @ W
    assert os.listdir(folder) == ["product.npy"]
    np.testing.assert_allclose(np.load(output["file"]), expected, atol=1e-5)
    np.testing.assert_allclose(output["first_values"], expected.ravel(), atol=1e-5)
    summary = [output["min"], output["max"], output["mean"]]
    np.testing.assert_allclose(summary, [expected.min(), expected.max(), expected.mean()], atol=1e-5)
    assert "soft  f32[3, 4]" in miai("run", model, *options).stdout
    assert "nothing" in refused("run", model, *options, "--output", "nothing")
    assert "two.json: cannot make" in refused("run", model, *options, "--output-dir", model)


@pytest.mark.parametrize(
    ("array", "values", "least", "most"),
    [
        (np.array([2**64 - 2, 2**64 - 1], np.uint64), [str(2**64 - 2), str(2**64 - 1)], str(2**64 - 2), str(2**64 - 1)),
        (np.array([1, -(2**63)], np.int64), ["1", str(-(2**63))], str(-(2**63)), "1"),
        (np.array([5, -128], np.int8), [5, -128], -128, 5),
        (np.array([-np.nan, 1.5, -np.inf], np.float16), ["nan", 1.5, "-inf"], 1.5, 1.5),
        (np.array([np.inf], np.float32), ["inf"], None, None),
        (np.array([True, False]), [1, 0], 0, 1),
    ],
)
def test_run_reports_values_exactly(tmp_path, array, values, least, most):
    (output,) = miai_json("run", copy_model(tmp_path, array, ["y"]), *REFERENCE, "--input-dir", tmp_path)["outputs"]
    assert (output["first_values"], output["min"], output["max"]) == (values, least, most)
    assert output["not_finite_count"] == np.count_nonzero(~np.isfinite(array))


def test_run_takes_an_empty_batch(model, tmp_path):
    assert run_model(tmp_path, model, {"x": X[:0], "shift": X[:0]}, *REFERENCE)["product"].shape == (0, 2)


def test_inputs_that_do_not_fit(model, given, tmp_path):
    run = ["run", model, *REFERENCE]
    assert "--input x=" in refused(*run)
    assert '"x", "shift"' in refused(*run, "--input", "z=z.npy")
    assert '"batch"' in refused("info", model, "--dim", "bach=2")
    assert "x.npy, which has batch=3" in refused(*run, "--input-dir", given, "--dim", "batch=2")
    for wrong, part in ((X[:2], "batch=2"), (X[:, :3], "needs 4"), (X[0], "rank")):
        np.save(given / "shift.npy", wrong)
        message = refused("check", model, "--input-dir", given, "--dim", "batch=8")
        assert "shift.npy" in message and part in message
    assert "x.npy" in refused("check", model, "--input-dir", tmp_path)


def test_file_names_are_escaped(tmp_path):
    inputs = {"in/é": X}
    path = write_manifest(tmp_path, inputs, [node("Neg", inputs, "../a b:0")], ["../a b:0"])
    outputs = run_model(tmp_path, path, {"in___": X}, *REFERENCE)
    np.testing.assert_array_equal(outputs[".._a_b_0"], -X)


def test_file_names_that_collide(tmp_path):
    run = ["run", copy_model(tmp_path, X, ["a/b", "c", "a:b"]), *REFERENCE, "--input-dir", tmp_path]
    message = refused(*run, "--output-dir", tmp_path / "out")
    assert '"a/b"' in message and '"a:b"' in message
    assert not (tmp_path / "out").exists()
    miai(*run, "--output-dir", tmp_path / "out", "--output", "a:b")
    inputs = {"a/b": X, "a:b": X}
    path = write_manifest(tmp_path, inputs, [node("Add", inputs, "y")], ["y"])
    assert "collide" in refused("run", path, "--input-dir", tmp_path)


def test_control_characters_never_reach_the_terminal(tmp_path):
    name = "é\x1b[2J\x9b\x7f\r\nname"
    options = [copy_model(tmp_path, X, [name]), *REFERENCE, "--input-dir", tmp_path]
    texts = [miai(command, *options).stdout for command in ("info", "run", "check")]
    assert all("é?[2J?????name" in text for text in texts)
    texts += [refused("run", name), refused(name), miai("run", *options, "--json").stdout]
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", "".join(texts))
    assert json.loads(texts[-1])["outputs"][0]["name"] == name


def test_check_passes_within_the_tolerance_and_fails_exactly(model, tmp_path):
    x = np.random.default_rng(1).normal(size=(64, 4)).astype(np.float32)
    lowering = [*REFERENCE, "--set", "lowering=always"]
    lowered = run_model(tmp_path, model, {"x": x, "shift": x}, *lowering)["soft"]
    whole = run_model(tmp_path, model, {"x": x, "shift": x}, *REFERENCE)["soft"]
    errors = np.abs(lowered.astype(np.float64) - whole)
    options = [model, *lowering, "--input-dir", tmp_path / "in"]

    report = miai_json("check", *options)
    assert report["passed"] and report["tolerance"] == 2e-4 and report["against"]["lowering"] == "auto"
    report = miai_json("check", *options, "--exact", status=1)
    product, soft = report["outputs"]
    assert product["passed"] and not soft["passed"] and not report["passed"]
    assert soft["mismatch_count"] == np.count_nonzero(errors)
    expected = [errors.mean(), np.percentile(errors, 99, method="inverted_cdf"), errors.max()]
    np.testing.assert_allclose([soft["mean_error"], soft["p99_error"], soft["max_error"]], expected)
    index = np.unravel_index(errors.argmax(), errors.shape)
    assert soft["worst"]["index"] == list(index)
    assert (np.float32(soft["worst"]["actual"]), np.float32(soft["worst"]["expected"])) == (
        lowered[index],
        whole[index],
    )
    text = miai("check", *options, "--exact", status=1).stdout
    assert f"at [{index[0]}, {index[1]}]" in text and "compared with itself" in text and text.endswith("FAILED\n")


def test_check_against_keeps_the_other_settings(model):
    options = [model, *REFERENCE, "--device", "0", "--precision", "half", "--set", "lowering=always"]
    report = miai_json("check", *options)
    assert report["tolerance"] == 3e-2 and report["against"]["precision"] == "full"
    report = miai_json("check", *options, "--against", "reference", "--exact")
    assert report["against"] == report["session"] and report["same_backend"]


def test_a_model_that_insists_on_full_precision_is_held_to_it(tmp_path):
    path = write_manifest(
        tmp_path, {"x": X}, [node("Neg", "x", "y")], ["y"], metadata={"miai": {"full_precision": True}}
    )
    report = miai_json("check", path, *REFERENCE, "--precision", "half")
    assert (report["session"]["precision"], report["tolerance"]) == ("full", 2e-4)


def test_check_cpu_against_reference(model):
    if not any(backend["name"] == "cpu" for backend in miai_json("backends")["backends"]):
        pytest.skip("backend cpu is not built")
    device = miai_json("info", model, "--backend", "cpu")["session"]["backends"][0]["device"]
    for options in ([], ["--against", "reference"]):
        report = miai_json("check", model, "--backend", "cpu", "--device", device, *options)
        assert report["passed"] and not report["same_backend"]


def test_seeds_replay(model):
    def outputs(seed):
        return miai_json("check", model, *REFERENCE, "--seed", seed)["outputs"]

    assert outputs(7) == outputs(7) != outputs(8)


@pytest.mark.parametrize("batch", [2, 7])
def test_check_repeats_or_cuts_the_given_rows(tmp_path, batch):
    path = tmp_path / "sum.json"
    manifest = {
        "miai": 1,
        "inputs": [{"name": "x", "dtype": "f32", "shape": ["batch", 4]}],
        "nodes": [node("ReduceSum", ["x"], "total", axes=[0, 1])],
        "outputs": ["total"],
    }
    path.write_text(json.dumps(manifest))
    write_inputs(tmp_path, {"x": X})
    report = miai_json("check", path, *REFERENCE, "--input-dir", tmp_path, "--dim", f"batch={batch}")
    total = np.resize(X, (batch, 4)).sum()
    assert report["outputs"][0]["allowed_error"] == pytest.approx(2e-4 * abs(total), rel=1e-5)


def test_inputs_without_a_file_follow_the_others(model, given):
    inputs = miai_json("check", model, *REFERENCE, "--input", f"shift={given}/x.npy")["inputs"]
    assert inputs[0] == {"name": "x", "dtype": "f32", "shape": [3, 4], "file": None}


def test_bench_figures_follow_from_its_samples(model, given):
    report = miai_json("bench", model, *REFERENCE, "--seconds", 0.1, "--input-dir", given, "--dim", "batch=5")
    samples = report["sample_seconds"]
    quantiles = [report["p10_seconds"], report["median_seconds"], report["p90_seconds"]]
    np.testing.assert_allclose(quantiles, np.percentile(samples, [10, 50, 90]))
    assert report["items_per_second"] == pytest.approx(5 / np.median(samples))
    assert report["min_seconds"] <= min(samples) and max(samples) <= report["max_seconds"]
    assert report["run_count"] >= len(samples) >= 3
    assert report["peak_memory_bytes"] > 2**20


def test_bench_profile(model):
    report = miai_json("bench", model, *BRIEFLY, "--profile")
    steps = report["plan"]["steps"]
    assert {total["kernel"] for total in report["kernels"]} == {step["kernel"] for step in steps}
    for total in report["kernels"]:
        seconds = [step["seconds"] for step in steps if step["kernel"] == total["kernel"]]
        assert (total["step_count"], total["seconds"]) == (len(seconds), pytest.approx(sum(seconds)))


def test_bench_sweep(model, tmp_path):
    sweep = miai_json("bench", model, *BRIEFLY, "--sweep", "--threads", 3, "--dim", "batch=6")["sweep"]
    trials = {(trial["batch"], trial["threads"]): trial for trial in sweep["trials"]}
    assert set(trials) == {(batch, threads) for batch in (1, 2, 4, 6) for threads in (1, 2, 3)}
    best = max(trial["items_per_second"] for trial in trials.values())
    assert sweep["recommended"] == trials[min(k for k in trials if trials[k]["items_per_second"] >= 0.95 * best)]
    fixed = miai_json("bench", copy_model(tmp_path, X, ["y"]), *BRIEFLY, "--sweep", "--threads", 1)["sweep"]
    assert [trial["batch"] for trial in fixed["trials"]] == [3]


def test_progress_is_drawn_only_on_a_terminal(model):
    command = ["bench", model, *BRIEFLY, "--profile", "--sweep", "--threads", "1"]
    piped = miai(*command)
    assert piped.stderr == "" and "items/s" in piped.stdout and "recommended" in piped.stdout
    drawn = drawn_on_a_terminal(*command)
    assert b"% measuring" in drawn and drawn.endswith(b"\r\x1b[K")
