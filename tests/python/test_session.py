"""Opening, describing and running a model; settings, errors, logs, checks, and the manual's examples."""

import json
import logging
import os
import pickle
import re
import shutil

import numpy as np
import pytest
from helpers import CONNECT4, SOURCE, katago_data, manifest, python, unary

import miai

TWO_WAYS = manifest(
    {"a": ("f32", ["batch", 2]), "b": ("f32", ["width"])}, [("Neg", ["a"], "y"), ("Sqrt", ["b"], "z")], "zy"
)
FEED = {"b": np.array([4, 9], np.float32), "a": np.array([[1, 2]], np.float32)}
BOARDS = {"board": (np.random.default_rng(0).random((3, 3, 6, 7)) < 0.25).astype(np.float32)}


def listed(arrays):
    return [array.tolist() for array in arrays]


def test_both_forms_of_run():
    session, y, z = miai.Session(TWO_WAYS, backend="cpu"), [[-1, -2]], [2, 3]
    assert listed(session.run(["y"], FEED)) == [y]
    assert [(name, array.tolist()) for name, array in session.run(FEED).items()] == [("z", z), ("y", y)]
    assert listed(session.run(None, FEED)) == listed(session.run([], FEED)) == [z, y]
    assert listed(session.run(output_names=("y", "z", "y"), input_feed=FEED)) == [y, z, y]


def test_only_named_outputs_are_computed(probe):
    session = miai.Session(manifest({"x": ("f32", [1])}, [("Sqrt", ["x"], "y"), ("Exp", ["x"], "z")], "yz"), **probe)
    assert listed(session.run(["y"], {"x": [4]})) == [[4]]
    with pytest.raises(miai.UnsupportedError, match="Exp"):
        session.run({"x": [4]})


def test_a_model_without_inputs():
    model = manifest({}, [("Neg", ["c"], "y")], constants={"c": {"dtype": "i8", "shape": [], "values": [5]}})
    assert miai.Session(model, backend="cpu").run({})["y"] == -5
    assert "no node" in miai.check(model, backend="cpu")["inconclusive"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ([{"a": FEED["a"]}], miai.InputError, "input 'b' .* is missing"),
        ([{**FEED, "bb": 1}], miai.InputError, "no input 'bb'"),
        ([{**FEED, "a": [1, 2]}], miai.InputError, "input 'a' is .* but the model takes"),
        ([{"a\0x": FEED["a"], "b": FEED["b"]}], miai.InputError, "NUL"),
        ([{**FEED, "\ud800": 1}], miai.InputError, "not valid Unicode"),
        ([["y\0x"], FEED], miai.UsageError, "NUL"),
        ([["yy"], FEED], miai.UsageError, "no output 'yy'"),
        (["zy", FEED], TypeError, "must be a list"),
        ([[0], FEED], TypeError, "must be a str"),
        ([["y"]], TypeError, "must be a dict"),
        ([FEED["a"]], TypeError, "must be a dict"),
    ],
)
def test_a_bad_call_leaves_the_session_usable(arguments, error, message):
    session = miai.Session(TWO_WAYS, backend="cpu")
    with pytest.raises(error, match=message):
        session.run(*arguments)
    assert session.run(FEED)["z"].tolist() == [2, 3]


def test_descriptions():
    model = manifest(
        {"größe": ("u8", ["batch", 2]), "to": ("i64", [2])},
        [("Reshape", ["größe", "to"], "見")],
        ["見"],
        metadata={"é": [1]},
    )
    session = miai.Session(model, backend="cpu", threads=3)
    assert session.get_inputs()[0] == miai.TensorInfo("größe", ["batch", 2], "tensor(uint8)", np.dtype(np.uint8))
    assert (session.get_outputs()[0].name, session.get_outputs()[0].shape) == ("見", [None, None])
    assert session.run({"größe": [[1, 2]], "to": [2, 1]})["見"].tolist() == [[1], [2]]
    session.metadata["é"].clear()
    assert session.metadata == {"é": [1]}
    (cpu,) = (backend for backend in miai.backends() if backend["name"] == "cpu")
    assert (session.backend, session.device) == ("cpu", cpu["devices"][0]["name"])
    assert set(session.info()) == {"model", "session"}
    assert session.info()["session"]["threads"] == 3


def test_placement(plugins):
    session = miai.Session(TWO_WAYS, backend=["probe", "cpu"], config={"plugin_path": [plugins]})
    placement = session.info(FEED)["plan"]["placement"]
    assert [(share["backend"], share["ops"]) for share in placement] == [("probe", {"Neg": 1, "Sqrt": 1}), ("cpu", {})]


def test_auto_finds_cpu_without_a_warning(caplog):
    session = miai.Session(unary("Neg"))
    assert "cpu" in [backend["name"] for backend in session.info()["session"]["backends"]]
    assert not caplog.records


def test_prepare(probe):
    session = miai.Session(
        manifest({"x": ("f32", ["n", "w"])}, [("Sqrt", ["x"], "y"), ("Exp", ["x"], "z")], "yz"), **probe
    )
    session.prepare(np.int64(3), dims={"w": 2}, output_names=["y"])
    assert listed(session.run(["y"], {"x": [[4, 9]]})) == [[[4, 9]]]
    with pytest.raises(miai.UnsupportedError):  # so it does compile
        session.prepare(3)
    with pytest.raises(miai.InputError, match="no dimension 'h'"):
        session.prepare(3, dims={"h": 2})
    for batch, dims in ((0, {}), (2**64 + 1, {}), (1, {"w": 2**64 + 1})):
        with pytest.raises(miai.UsageError):
            session.prepare(batch, dims=dims)


@pytest.mark.parametrize("folder", ["模型 é", "not-utf8-\udcff"])
def test_paths_and_bytes(tmp_path, folder):
    try:
        shutil.copytree(CONNECT4.parent, tmp_path / folder)
    except OSError:
        pytest.skip("this file system refuses the name")
    path, wanted = tmp_path / folder / CONNECT4.name, miai.Session(CONNECT4, backend="cpu").run(None, BOARDS)
    content, weights = bytearray(path.read_bytes()), memoryview(path.with_suffix(".safetensors").read_bytes())
    sessions = [miai.Session(model, backend="cpu") for model in (path, str(path))]
    sessions.append(miai.Session(content, weights=weights, backend="cpu"))
    content.clear()
    for session in (*sessions, *pickle.loads(pickle.dumps(sessions))):
        assert listed(session.run(None, BOARDS)) == listed(wanted)


def test_keywords_beat_config_which_beats_the_file(tmp_path, monkeypatch, plugins):
    file = tmp_path / "é.json"
    file.write_text(json.dumps({"backend": "probe", "plugin_path": [str(plugins)], "threads": 3, "lowering": "never"}))
    monkeypatch.setenv("MIAI_CONFIG", str(file))

    def taken(**settings):
        report = miai.Session(unary("Sqrt"), **settings).info()["session"]
        return report["backends"][0]["name"], report["threads"], report["lowering"]

    assert taken(config_file=file) == taken(config_file=True) == ("probe", 3, "never")
    assert taken(config_file=file, config={"threads": np.int64(2), "backend": "cpu"}) == ("cpu", 2, "never")
    assert taken(config_file=file, config={"threads": 2}, threads=1, device=0) == ("probe", 1, "never")
    assert taken(backend="cpu", threads=1, config={"katago.full_board": True}) == ("cpu", 1, "auto")
    assert "probe" in [backend["name"] for backend in miai.backends(config_file=file)]


def test_a_plugin_is_found_through_the_environment(monkeypatch, plugins):
    monkeypatch.setenv("MIAI_PLUGIN_PATH", f"{plugins}:{os.environ.get('MIAI_PLUGIN_PATH', '')}")
    assert miai.Session(unary("Sqrt"), backend=["probe", "cpu"]).run({"x": [4]})["y"] == 4


@pytest.mark.parametrize(
    ("model", "settings", "error", "message"),
    [
        ("absent é.json", {}, miai.FileError, "absent é.json"),
        (f"{CONNECT4}\0x", {}, miai.UsageError, "NUL"),
        (b"model.onnx", {}, miai.ModelError, "in memory"),
        (b"", {}, miai.ModelError, "in memory"),
        (3, {}, TypeError, "a path or bytes"),
        (b"{}", {"weights": "a path"}, TypeError, "must be bytes"),
        (CONNECT4, {"weights": b""}, miai.UsageError, "given as bytes"),
        (CONNECT4, {"backend": "absent"}, miai.BackendError, "Backends found: .*cpu"),
        (CONNECT4, {"backend": "cpu", "device": "absent"}, miai.BackendError, "no device 'absent'"),
        (CONNECT4, {"precision": "double"}, miai.ConfigError, "precision must be"),
        (CONNECT4, {"threads": -1}, miai.ConfigError, "threads must be"),
        (CONNECT4, {"config": {"thread": 1}}, miai.ConfigError, "threads"),
        (CONNECT4, {"config": {"cpu.isa": "avx2\0"}}, miai.ConfigError, "NUL"),
        (CONNECT4, {"config": {"cpu": {"isa": "avx2"}}}, miai.ConfigError, "cpu cannot be"),
        (CONNECT4, {"config": {"plugin_path": ["/a:b"]}}, miai.ConfigError, "only a config file"),
        (CONNECT4, {"config_file": "absent.json"}, miai.FileError, "absent.json"),
    ],
)
def test_errors_at_opening(model, settings, error, message):
    with pytest.raises(error, match=message) as caught:
        miai.Session(model, **settings)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (error, str(caught.value))


def test_an_output_that_is_not_finite():
    session = miai.Session(unary("Sqrt", metadata={"miai": {"finite_outputs": ["y"]}}), backend="cpu")
    with pytest.raises(miai.NotFiniteError):
        session.run({"x": [-1]})


def test_a_closed_session():
    with miai.Session(TWO_WAYS, backend="cpu") as session:
        assert "backend=cpu" in repr(session)
    session.close()
    assert "closed" in repr(session)
    for use in (lambda: session.run(FEED), session.get_inputs, session.__enter__, lambda: pickle.dumps(session)):
        with pytest.raises(miai.ClosedError):
            use()


def test_logs_go_to_logging(probe, caplog):
    session = miai.Session(unary("Abs", "i32"), **probe)
    with caplog.at_level(logging.DEBUG, "miai"):
        session.run({"x": [0]})
    assert caplog.record_tuples == [
        ("miai", logging.WARNING, "probe: one 100%s"),
        ("miai", logging.DEBUG, "probe: two"),
        ("miai", logging.INFO, "probe: three \ufffd"),
        ("miai", logging.WARNING, "probe: four"),
    ]


def test_an_interrupt_is_not_lost_in_a_log_message(plugins):
    script = f"""
import signal, miai
signal.signal(signal.SIGINT, signal.default_int_handler)
session = miai.Session({unary("Abs", "i32")}, backend="probe", config={{"plugin_path": {str(plugins)!r}}})
try:
    session.run({{"x": [1]}})
except KeyboardInterrupt:
    print("interrupted", session.run({{"x": [0]}})["y"])
"""
    assert python("-c", script).stdout == "interrupted [0]\n"


def test_check_passes_a_right_backend():
    report = miai.check(CONNECT4, backend="cpu", dims={"batch": 2})
    assert (report["passed"], report["against"]["backends"][0]["name"]) == (True, "reference")
    assert report["outputs"][0]["shape"] == [2, 7]
    assert report == miai.check(CONNECT4, backend="cpu", dims={"batch": 2})
    assert report != miai.check(CONNECT4, backend="cpu", dims={"batch": 2}, seed=2)
    assert miai.check(CONNECT4, BOARDS, backend="cpu", against="cpu", exact=True)["same_backend"]


def test_check_names_the_wrong_node(plugins, tmp_path):
    model = manifest({"x": ("f32", [2])}, [("Exp", ["x"], "right"), ("Sqrt", ["right"], "wrong")], ["wrong"])
    settings = {"backend": ["probe", "cpu"], "config": {"plugin_path": plugins}}
    report = miai.check(model, {"x": [1, 2]}, reproducer_dir=tmp_path / "é", **settings)
    assert (report["passed"], report["localisation"]["verdict"]) == (False, "fault")
    assert miai.Session(tmp_path / "é/reproducer.json").info()["model"]["ops"] == {"Sqrt": 1}
    assert not miai.check(model, localise="never", **settings).get("localisation")


@pytest.mark.parametrize(("x", "words"), [(-1, "signal"), (0, "status 0"), (1, "no answer")])
def test_check_names_the_node_that_crashes_exits_or_hangs(plugins, x, words):
    model = manifest({"x": ("f32", [1])}, [("Tanh", ["x"], "right"), ("Floor", ["right"], "fatal")], ["fatal"])
    report = miai.check(model, {"x": [x]}, backend=["probe", "cpu"], config={"plugin_path": plugins}, timeout=2)
    assert not report["passed"] and words in report["crash"]["message"]
    assert [each["name"] for each in report["localisation"]["crash"]["nodes"]] == ["fatal"]


def test_check_passes_on_warnings_and_errors():
    with pytest.warns(miai.RoundingWarning) as caught:
        miai.check(unary("Sqrt"), {"x": np.float64([0.1])}, backend="cpu")
    assert caught[0].filename == __file__
    with pytest.raises(miai.InputError, match="no input 'z'"):
        miai.check(unary("Sqrt"), {"z": [1]}, backend="cpu")


def test_check_against_expected_outputs():
    def passes(y, **options):
        return miai.check(unary("Sqrt"), {"x": [4]}, expected={"y": y}, backend="cpu", **options)["passed"]

    close = np.nextafter(np.float32([2]), np.float32(3))
    assert [passes([2]), passes([2.5]), passes(close), passes(close, exact=True)] == [True, False, True, False]
    for options in ({"against": "cpu"}, {"localise": "sometimes"}, {"dims": {"n": 1}}):
        with pytest.raises(miai.UsageError):
            passes([2], **options)


def test_the_version_is_that_of_configure():
    assert f"AC_INIT([miai], [{miai.__version__}]" in (SOURCE / "configure.ac").read_text()


def test_the_manual():
    page = (SOURCE / "docs/python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.S)
    assert miai.__version__ in python("-W", "error", "-c", "".join(examples), cwd=SOURCE).stdout
    for name in [*miai.__all__, *(name for name in vars(miai.Session) if name[0] != "_")]:
        assert re.search(rf"[`.]{name}\b", page), f"docs/python.md lacks {name}"


@pytest.mark.parametrize("positions", ["mixed", "9x9"])
def test_a_real_network_matches_katago(tmp_path, positions):
    data = katago_data()
    inputs = data / "positions" / positions
    session = miai.Session(data / "nets/g170-b6c96.bin.gz", backend="cpu")
    outputs = session.run({each.name: np.load(inputs / f"{each.name}.npy") for each in session.get_inputs()})
    for name, array in outputs.items():
        np.save(tmp_path / name, array)
    python(data / "tools/compare.py", data / "expected/g170-b6c96" / positions, tmp_path, inputs)


def test_a_kept_output_is_an_input_like_any_other():
    session = miai.Session(TWO_WAYS, backend="cpu")
    first = session.run(FEED, keep=["y"])
    assert (type(first["y"]), type(first["z"]), first["y"].shape) == (miai.Value, np.ndarray, (1, 2))
    second = session.run(["y"], {**FEED, "a": first["y"]}, keep=["y"])[0]
    assert session.run({**FEED, "a": second})["y"].tolist() == [[-1, -2]]
    assert session.run(FEED)["y"].tolist() == [[-1, -2]]  # nothing stays bound
    with pytest.raises(miai.InputError, match="'b'"):
        session.run({**FEED, "b": second})
    with pytest.raises(miai.UsageError, match="no output 'x'"):
        session.run(FEED, keep=["x"])
    session.close()
    view = first.pop("y").numpy()
    assert view.tolist() == [[-1, -2]] and not view.flags.writeable
    assert np.asarray(second).tolist() == pickle.loads(pickle.dumps(second)).tolist() == [[1, 2]]
