"""Reading the manual: its pages, their fenced blocks, and their headings."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from support import SOURCE

FENCE = re.compile(r"^([ >]*)(`{3,}|~{3,})(.*)\n((?s:.*?))^\1\2$", re.MULTILINE)


class Block(NamedTuple):
    line: int
    language: str
    tags: dict  # the words after the language, as `name` or `name=value`
    text: str


def tree_files():
    """The sources, without what was built or installed among them."""
    for folder, below, names in os.walk(SOURCE):
        made = [name for name in below if re.match(r"build|\.(?!ci$|github$)|_|autom4te|miai-\d", name)]
        below[:] = sorted(set(below) - set(made))
        yield from (Path(folder, name) for name in sorted(names))


def blocks_in(text):
    found = []
    for match in FENCE.finditer(text):
        language, *words = match[3].split() or [""]
        tags = dict(word.partition("=")[::2] for word in words)
        body = "".join(line.removeprefix(match[1]) for line in match[4].splitlines(keepends=True))
        found.append(Block(text.count("\n", 0, match.start()) + 1, language, tags, body))
    return found


def prose_of(text):
    return FENCE.sub("", text)


def anchors_in(text):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def examples(page, language):
    blocks = blocks_in((SOURCE / "docs" / page).read_text())
    return [json.loads(each.text) if language == "json" else each.text for each in blocks if each.language == language]
