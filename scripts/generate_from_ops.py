#!/usr/bin/env python3
"""Rewrites what follows from the op table: the tables in docs/ops.md, and $defs.node in the manifest's schema."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]

SOURCE = Path(__file__).resolve().parents[1]
MARKER = "<!-- scripts/generate_from_ops.py writes the rest of this page. -->\n"

FLOATS = ["f32", "f16", "bf16", "f64"]
SIGNED = ["i8", "i16", "i32", "i64"]
INTEGERS = [*SIGNED, "u8", "u16", "u32", "u64"]
ALL_TYPES = [*FLOATS, *INTEGERS, "bool"]
TYPE_GROUPS = {"all": ALL_TYPES, "floats": FLOATS, "integers": INTEGERS, "signed integers": SIGNED}


def describe_types(types: list[str]) -> str:
    words = []
    for name, group in TYPE_GROUPS.items():
        if set(group) <= set(types):
            words.append(name)
            types = [each for each in types if each not in group]
    return ", ".join(words + [f"`{each}`" for each in types])


def describe_attribute(attribute: Json) -> str:
    if attribute["required"]:
        return f"**`{attribute['name']}`**"
    if "default" not in attribute:
        return f"`{attribute['name']}`"
    return f"`{attribute['name']}={attribute['default']}`"


def table_row(op: Json) -> str:
    cells = [
        f"`{op['name']}({op['signature']})`",
        op["meaning"].replace("*", r"\*"),
        describe_types(op["types"]),
        ", ".join(map(describe_attribute, op["attributes"])),
        describe_types(op["lowered_types"]),
    ]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def new_page(page: str, ops: list[Json]) -> str:
    page = page[: page.index(MARKER)] + MARKER
    for family in dict.fromkeys(op["family"] for op in ops):
        page += f"\n### {family.capitalize()} ops\n\n| op | result | types | attributes | lowered for |\n"
        page += "| --- " * 5 + "|\n"
        page += "".join(table_row(op) for op in ops if op["family"] == family)
    return page


def attribute_schema(attribute: Json) -> Json:
    integer = {"$ref": "#/$defs/integer"}
    by_kind: dict[str, Json] = {
        "int": integer,
        "flag": {"$ref": "#/$defs/flag"},
        "real": {"type": "number"},
        "ints": {"type": "array", "items": integer},
        "dtype": {"$ref": "#/$defs/dtype"},
        "choice": {"enum": attribute.get("choices")},
    }
    return by_kind[attribute["kind"]]


def rule_for(op: Json) -> Json:
    """What a node of this op must look like."""
    inputs = {"minItems": op["min_inputs"]}
    if op["max_inputs"] is not None:
        inputs["maxItems"] = op["max_inputs"]
    properties = {attribute["name"]: attribute_schema(attribute) for attribute in op["attributes"]}
    rule: Json = {"properties": {"inputs": inputs, "attrs": {"properties": properties, "additionalProperties": False}}}
    required = [requirement(attribute) for attribute in op["attributes"] if attribute["required"]]
    return {**rule, "allOf": required} if required else rule


def requirement(attribute: Json) -> Json:
    given = {"required": ["attrs"], "properties": {"attrs": {"required": [attribute["name"]]}}}
    if "as_input" not in attribute:
        return given
    return {"anyOf": [given, {"properties": {"inputs": {"minItems": attribute["as_input"] + 1}}}]}


def new_schema(text: str, ops: list[Json]) -> str:
    names_by_rule: dict[str, list[str]] = {}
    for op in ops:
        names_by_rule.setdefault(json.dumps(rule_for(op)), []).append(op["name"])
    schema = json.loads(text)
    node = schema["$defs"]["node"]
    node["properties"]["op"] = {"enum": [op["name"] for op in ops]}
    node["allOf"] = [
        {"if": {"properties": {"op": {"enum": names}}}, "then": json.loads(rule)}
        for rule, names in names_by_rule.items()
    ]
    return layout(schema) + "\n"


def layout(value: object, indent: str = "", used: int = 0) -> str:
    """JSON in which whatever fits in the rest of a line stays on it."""
    flat = json.dumps(value)
    inner = indent + "  "
    if len(indent) + used + len(flat) < 120:
        return flat
    if isinstance(value, dict):
        lines = [f"{inner}{json.dumps(key)}: {layout(item, inner, len(key) + 4)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + layout(item, inner) for item in value) + f"\n{indent}]"
    return flat


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("miai", type=Path, help="the built command, such as build/miai")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is out of date")
    args = parser.parse_args()
    ops = json.loads(subprocess.check_output([args.miai.absolute(), "ops", "--json"]))["ops"]
    status = 0
    for name, rewrite in [("docs/ops.md", new_page), ("schemas/manifest.schema.json", new_schema)]:
        path = SOURCE / name
        old = path.read_text(encoding="utf-8")
        new = rewrite(old, ops)
        if new != old and args.check:
            print(f"{name} is out of date; run scripts/generate_from_ops.py {args.miai}", file=sys.stderr)
            status = 1
        elif new != old:
            draft = path.with_name(path.name + ".new")
            draft.write_text(new, encoding="utf-8")
            draft.replace(path)
    return status


if __name__ == "__main__":
    sys.exit(main())
