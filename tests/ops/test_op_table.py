"""What is generated from the op table is up to date, and the manifest's schema agrees with the command."""

import json
import subprocess
import sys

import jsonschema
import oracle
import pytest
from op_cases import cases_for
from op_runner import as_json
from support import BUILD, SOURCE, node

SCHEMA = jsonschema.Draft202012Validator(json.loads((SOURCE / "schemas" / "manifest.schema.json").read_text()))


def manifest(*nodes):
    return {"miai": 1, "inputs": [], "nodes": list(nodes), "outputs": ["y"]}


@pytest.mark.every_op
def test_generated_files_are_up_to_date():
    command = [sys.executable, SOURCE / "scripts" / "generate_from_ops.py", BUILD / "miai", "--check"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_the_schema_takes_the_nodes_that_run():
    nodes = [node("Reshape", "xs", "y"), node("Slice", "xse", "y")]
    for op in oracle.OPS:
        for inputs, attrs in cases_for(op, "i32" if op.startswith("Shift") else "f32"):
            nodes.append(node(op, "x" * len(inputs), "y", **{key: as_json(value) for key, value in attrs.items()}))
    SCHEMA.validate(manifest(*{json.dumps(each): each for each in nodes}.values()))


@pytest.mark.parametrize(
    "bad",
    [
        node("Plus", "ab", "y"),
        node("Add", "a", "y"),
        node("Add", "abc", "y"),
        node("Add", "ab", "y", axis=0),
        node("Cast", "x", "y"),
        node("Cast", "x", "y", to="f128"),
        node("Gelu", "x", "y", approximate="fast"),
        node("ReduceSum", "x", "y", axes=1),
        node("ReduceSum", "x", "y", keepdims=2),
        node("Slice", "xs", "y"),
    ],
    ids=str,
)
def test_the_schema_refuses_a_bad_node(bad):
    assert not SCHEMA.is_valid(manifest(bad))
