"""What `miai --help` and the config's schema say, for tests of the pages and scripts that repeat it."""

import functools
import json
import re

from support import SOURCE, miai

CONFIG_KEYS = json.loads((SOURCE / "schemas/config.schema.json").read_text())["properties"]


@functools.cache
def command_help():
    """For each command, its operands, and its options with their placeholders, such as `--seed N`."""
    found = {}
    for name in re.findall(r"^  ([a-z]+) ", miai("--help").stdout, re.MULTILINE):
        text = miai(name, "--help").stdout
        operands = re.match(rf"Usage: miai {name} (.*)\[OPTION", text)[1].split()
        found[name] = operands, set(re.findall(r"^  (--[a-z-]+(?: \S+)?)", text, re.MULTILINE))
    assert "--input NAME=FILE" in found["run"][1]
    return found
