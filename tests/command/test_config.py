"""Config files and flags. A small plugin that answers with its own mark shows which backend ran."""

import json
import subprocess
import sys

import numpy as np
import pytest
from bad_input import cut_lengths, fits_schema, refused
from support import SOURCE, miai, node, validate, write_inputs, write_manifest

BY_REFERENCE = -5


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    """Folders 1 and 2, each with a backend `marker` that gives that number."""
    root = tmp_path_factory.mktemp("plugins")
    for mark in "12":
        (root / mark).mkdir()
        flags = ["-shared", "-fPIC", f"-DMARK={mark}", f"-I{SOURCE}/include", "-o", root / mark / "miai-marker.so"]
        subprocess.run(["cc", *flags, SOURCE / "tests/programs/marker_plugin.c"], check=True)
    return root


@pytest.fixture
def run(tmp_path, plugins):
    """The arguments that negate 5."""
    inputs = {"x": np.float32(5)}
    model = write_manifest(tmp_path, inputs, [node("Neg", ["x"], "y")], ["y"])
    (tmp_path / "plugins").symlink_to(plugins)
    return ["run", model, "--input-dir", write_inputs(tmp_path / "in", inputs), "--output-dir", tmp_path / "out"]


def answer(run, *args, **options):
    miai(*run, *args, **options)
    return np.load(run[-1] / "y.npy")


def save(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))
    return path


def marker(plugins, **more):
    return {"backend": "marker", "plugin_path": [str(plugins / "1")], **{f"marker.{k}": v for k, v in more.items()}}


def test_changing_only_the_file_changes_the_backend(tmp_path, run, plugins):
    for settings, expected in (marker(plugins), 1), ({"backend": "reference"}, BY_REFERENCE):
        assert answer(run, "--config", save(tmp_path / "config.json", settings)) == expected


def test_flags_beat_the_file(tmp_path, run, plugins):
    config = ["--config", save(tmp_path / "config.json", marker(plugins, value=0.25))]
    assert answer(run, *config) == 0.25
    assert answer(run, "--set", "marker.value=7", *config) == 7
    assert answer(run, "--backend", "reference, marker", *config) == BY_REFERENCE


def test_the_first_file_found_is_the_only_one_read(tmp_path, run, plugins):
    env = {"HOME": str(tmp_path / "home"), "XDG_CONFIG_HOME": ""}
    save(tmp_path / "home/.config/miai/config.json", marker(plugins, value=10))
    assert answer(run, env=env) == 10
    save(tmp_path / "xdg/miai/config.json", marker(plugins, value=20))
    assert answer(run, env={**env, "XDG_CONFIG_HOME": "xdg"}, cwd=tmp_path) == 10
    env["XDG_CONFIG_HOME"] = str(tmp_path / "xdg")
    assert answer(run, env=env) == 20
    env["MIAI_CONFIG"] = str(save(tmp_path / "named.json", marker(plugins, value=30)))
    assert answer(run, env=env) == 30
    assert answer(run, "--config", save(tmp_path / "given.json", marker(plugins)), env=env) == 1


def test_a_named_file_must_exist(tmp_path, run):
    refused(*run, "--config", tmp_path / "absent.json", saying=["absent.json", "No such file"])
    refused(*run, env={"MIAI_CONFIG": str(tmp_path / "absent.json")}, saying=["MIAI_CONFIG", "absent.json"])


def test_plugin_path_is_searched_in_order_and_before_the_variable(run, plugins):
    env = {"MIAI_PLUGIN_PATH": f"{plugins}/absent:{plugins}/1"}
    assert answer(run, "--backend", "marker", env=env) == 1
    assert answer(run, "--backend", "marker", "--set", f"plugin_path={plugins}/2:{plugins}/1", env=env) == 2


@pytest.mark.parametrize("folders", [["../plugins/2"], "absent:../plugins/2", "~/plugins/2"])
def test_paths_are_relative_to_the_file_or_the_home(tmp_path, run, folders):
    config = save(tmp_path / "etc/config.json", {"backend": "marker", "plugin_path": folders})
    assert answer(run, "--config", config, env={"HOME": str(tmp_path)}, cwd="/") == 2


def test_an_empty_entry_is_no_folder(tmp_path, run, plugins):
    (tmp_path / "miai-marker.so").symlink_to(plugins / "1/miai-marker.so")
    config = save(tmp_path / "config.json", {"backend": "marker", "plugin_path": [""]})
    for more in [], ["--set", "plugin_path=:"]:
        miai(*run, "--config", config, *more, env={"MIAI_PLUGIN_PATH": ":"}, cwd=tmp_path, status=3)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"$schema": "config.schema.json", "backend": "auto", "device": 0, "threads": 0, "max_cached_plans": 1},
        {"backend": ["a" * 64, *"bcdefgh"], "threads": 1024.0, "max_cached_plans": 65536, "lowering": "never"},
        {"device": "", "cache_dir": "", "plugin_path": [], "katago.full_board": "false"},
    ],
)
def test_the_code_and_the_schema_accept(tmp_path, run, settings):
    validate(settings, "config")
    miai("convert", run[1], tmp_path / "copy.json", "--config", save(tmp_path / "config.json", settings))


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        ([], "must be an object"),
        ({"backends": "cpu"}, "did you mean 'backend'"),
        ({"Threads": 1}, "did you mean 'threads'"),
        ({"katago_full_board": True}, "did you mean 'katago.full_board'"),
        ({"katago": {"full_board": True}}, "'katago.full_board'"),
        ({"katago.full_board": None}, "not null"),
        ({"backend": []}, "1 to 8"),
        ({"backend": list("abcdefghi")}, "1 to 8"),
        ({"backend": ["cpu", "cpu"]}, "twice"),
        ({"backend": ["cpu", "auto"]}, "'auto' cannot"),
        ({"backend": ["cpu", 1]}, "backend[1]"),
        ({"backend": "../cpu"}, "not a backend's name"),
        ({"backend": "CPU"}, "a-z"),
        ({"backend": "a" * 65}, "short"),
        ({"precision": "fp16"}, "full|half"),
        ({"lowering": True}, "must be a string"),
        ({"threads": -1}, "0 to 1024"),
        ({"threads": 1.5}, "0 to 1024"),
        ({"threads": 1025}, "0 to 1024"),
        ({"threads": "2"}, "must be a number"),
        ({"max_cached_plans": 0}, "1 to 65536"),
    ],
)
def test_the_code_and_the_schema_refuse(tmp_path, run, settings, saying):
    assert not fits_schema(settings, "config")
    refused(*run, "--config", save(tmp_path / "config.json", settings), saying=["config.json", saying])


@pytest.mark.parametrize(
    ("key", "value", "saying"),
    [
        ("katago.fullboard", "true", "did you mean 'katago.full_board'"),
        ("katago.full_board", "yes", "'yes'"),
        ("marker.mod", "slow", "did you mean 'marker.mode'"),
        ("maker.mode", "slow", "did you mean 'marker.mode'"),
        ("marker.mode", "slo", "quick|slow"),
        ("threads", str(2**64 + 1), "threads must be"),
    ],
)
def test_declared_keys_are_checked_in_files_and_flags(tmp_path, run, plugins, key, value, saying):
    config = save(tmp_path / "config.json", marker(plugins))
    assert "config.json" not in refused(*run, "--config", config, "--set", f"{key}={value}", saying=[saying])
    refused(*run, "--config", save(config, {**marker(plugins), key: value}), saying=["config.json", saying])


def test_a_key_of_a_broken_plugin_gives_the_loader_s_reason(tmp_path, run):
    (tmp_path / "miai-broken.so").write_text("not a module")
    config = save(tmp_path / "config.json", {"backend": "reference", "plugin_path": ".", "broken.key": 1})
    message = miai(*run, "--config", config, status=3).stderr
    assert "config.json" in message and "broken.key" in message and "miai-broken.so" in message


def test_a_named_backend_that_lacks_a_library_fails_with_the_loader_s_words(tmp_path, run):
    build = [
        "cc",
        "-shared",
        "-fPIC",
        "-DMARK=1",
        f"-I{SOURCE}/include",
        SOURCE / "tests/programs/marker_plugin.c",
        "-o",
    ]
    library = tmp_path / "libvendor.so"
    subprocess.run([*build, library], check=True)
    linked = ["-Wl,--no-as-needed"] * (sys.platform == "linux") + [library]
    subprocess.run([*build, tmp_path / "miai-marker.so", *linked], check=True)
    assert answer(run, "--backend", "marker", "--set", f"plugin_path={tmp_path}") == 1
    library.unlink()
    for backends in "marker", "marker,reference":
        done = miai(*run, "--backend", backends, "--set", f"plugin_path={tmp_path}", status=3)
        assert done.stdout == "" and "miai-marker.so" in done.stderr and "libvendor.so" in done.stderr


def test_text_of_the_file(tmp_path, run, plugins):
    config, text = tmp_path / "config.json", json.dumps(marker(plugins), indent=2)
    config.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert answer(run, "--config", config) == 1
    for content, saying in [
        (b'{\n "threads": 2 // two\n}', "line 2, column 15"),
        (b'{"threads": 1, "threads": 2}', "twice"),
        (b'{"threads": 1,}', "a comma after the last item"),
        (b'{"threads": 1,\r\n}\r\n', "a comma after the last item"),
        (b'{"backend": ["cpu", ]}', "a comma after the last item"),
        (b"{} {}", "column 4: text after the end"),
        (text.encode("utf-16"), "UTF-8"),
        (json.dumps({f"a.{i}": 1 for i in range(257)}).encode(), "limit of 256"),
        *((text.encode()[:length], "line") for length in cut_lengths(len(text))),
    ]:
        config.write_bytes(content)
        refused(*run, "--config", config, saying=["config.json", saying])
