"""Names in any script, names with control characters, and JSON as people write it."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from bad_input import refused
from installation import run
from programs import build_program
from support import PROGRAMS, miai, node, write_inputs, write_manifest

X = np.float32([1, -2])
REFERENCE = ["--backend", "reference"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def two_outputs(given: str, first: str, second: str, **rest) -> Path:
    nodes = [node("Neg", [given], first), node("Abs", [given], second)]
    return write_manifest(".", {given: X}, nodes, [first, second], **rest)


def test_names_in_any_script_are_file_names():
    model = two_outputs("entrée", "策略", "价值/\x9b\n")
    miai("run", model, "--input-dir", write_inputs("in", {"entrée": X}), "--output-dir", "out")
    outputs = {path.name: np.load(path).tolist() for path in Path("out").iterdir()}
    assert outputs == {"策略.npy": [-1, 2], "价值____.npy": [1, 2]}
    miai("check", model, "--input-dir", "in", "--save", "record")
    miai("check", model, "--expected", "record")


def test_a_record_with_underscores_for_other_scripts_opens():
    model = two_outputs("entrée", "策略", "y")
    write_inputs("record/inputs", {"entr__e": X})
    write_inputs("record/outputs", {"______": -X, "y": abs(X)})
    record = {"miai_record": 1, "model_name": "model.json", "session": {"precision": "full"}}
    Path("record/record.json").write_text(json.dumps(record))
    miai("check", model, "--expected", "record", "--exact")
    write_inputs("record/outputs", {"策略": X})
    miai("check", model, "--expected", "record", status=1)


def test_one_file_of_underscores_does_not_serve_two_tensors():
    write_inputs("in", {"x": X, "______": X})
    refused("check", two_outputs("x", "策略", "价值"), "--input-dir", "in", "--expected", "in", saying=["collide"])


def test_an_input_is_found_under_its_very_name():
    inputs = write_inputs("in", {"my input:0": X})
    assert "values -1, 2" in miai("run", two_outputs("my input:0", "y", "z"), "--input-dir", inputs).stdout


def test_no_name_starts_a_line_or_controls_the_terminal():
    name = "a\nforged\x1b\x7f\x9b\r"
    model = two_outputs(name, f"y{name}", "z", name=name, metadata={"error": name}).rename(f"m{name}")
    np.save(f"x{name}.npy", X.astype(np.float64))
    Path("config.json").write_text(json.dumps({name: 1}))
    Path("broken.json").write_text(model.read_text().replace('"Neg"', json.dumps(name)))
    given = [model, "--input", f"{name}=x{name}.npy", "--verbose"]
    runs = [miai(command, *given) for command in ("info", "run", "check")]
    runs += [miai("bench", *given, "--seconds", 0.01, "--profile"), miai("convert", model, f"out{name}")]
    mistakes = [
        [name],
        ["run", model],
        ["run", *given, "--output", name * 2],
        ["run", *given, "--output-dir", model],
        ["info", name],
        ["info", "broken.json"],
        ["info", model, "--config", "config.json"],
        ["info", model, "--dim", f"{name}=1"],
        ["info", model, "--backend", "cpu", "--device", name],
        ["info", model, "--backend", "absent", "--set", f"plugin_path={name}"],
        ["conform", "--filter", name],
    ]
    runs += [miai(*words, status=(2, 3)) for words in mistakes]
    for done in runs:
        assert "a?forged?????" in done.stdout + done.stderr, done.args
        assert not re.search("\nforged|[\x00-\x08\x0b-\x1f\x7f-\x9f]", done.stdout + done.stderr), done.args


def test_a_message_keeps_its_own_lines():
    message = miai("info", two_outputs("x", "y", "z"), "--backend", "absent", status=3).stderr
    assert "Tried:\n  " in message and "\nBackends found: " in message and "?" not in message


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ('// mine\n{"a": 1}', (1, 1), "a comment"),
        ('/* { */\n# more\n{"a": 1}', (1, 1), "a comment"),
        ('{"a": 1 /* one */}', (1, 9), "a comment"),
        ('{"a": 1}\n// end', (2, 1), "a comment"),
        ('{"a": [NaN]}', (1, 8), 'NaN is not a JSON number; write the string "nan"'),
        ('{"a": -Infinity}', (1, 7), '-Infinity is not a JSON number; write the string "-inf"'),
        ('{"a": True}', (1, 7), "a word of Python's"),
        ("{'a': 1}", (1, 2), "a string needs plain double quotes"),
        ('{"a": 1\n "b": 2}', (2, 2), "a comma is missing"),
        ('{"a": [1,]}', (1, 10), "a comma after the last item"),
        ('{"a": "C:\\models"}', (1, 10), "a bad escape"),
        ('{"a": [1}', (1, 9), "syntax error"),
        ('{"a": [1', (1, 9), "the text ends too early"),
    ],
)
def test_a_mistake_in_json_is_named(text, place, cause):
    Path("bad.json").write_text(text)
    saying = ["bad.json: line {}, column {}: {}".format(*place, cause)]
    refused("info", "bad.json", saying=saying)
    refused("backends", "--config", "bad.json", saying=saying)


@pytest.mark.parametrize(("text", "cause"), [("", "is empty"), ("\ufeff\r\n", "is empty"), ("```\n{}\n```", "fence")])
def test_a_file_that_is_no_json_at_all(text, cause):
    Path("bad.json").write_text(text)
    refused("backends", "--config", "bad.json", saying=[cause])


def test_the_deepest_json_fits_a_small_stack(tmp_path):
    program = build_program(PROGRAMS / "deep_json.c", tmp_path / "deep_json")
    text = two_outputs("x", "y", "z", metadata={"a": "@"}).read_text()
    for opening, closing in ("[", "]"), ('{"k":', "}"):
        deep = opening * 998 + "0.30000000000000004" + closing * 998
        Path("deep.json").write_text(text.replace('"@"', deep))
        printed = run(program, "deep.json", "saved.json", cwd=tmp_path)
        assert "".join(printed.split()).count(deep) == 2
        assert deep in "".join(Path("saved.json").read_text().split())
        Path("deep.json").write_text(text.replace('"@"', deep) + "]")
        assert "text after the end" in run(program, "deep.json", "saved.json", cwd=tmp_path, status=1)
