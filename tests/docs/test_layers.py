"""No include points upward. The order of the core's folders is that of the table in docs/architecture.md."""

import re

import pytest
from support import SOURCE

REFERENCE = "plugins/cpu/reference/reference.h"  # the one backend that is linked into the library


def includes(folder):
    """Each file under a folder, with the name in each of its includes."""
    files = sorted((SOURCE / folder).rglob("*.[ch]"))
    assert files
    for path in files:
        for name in re.findall(r'^\s*#\s*include\s*["<](.+)[">]', path.read_text(), re.MULTILINE):
            yield path.relative_to(SOURCE), name


def test_the_core_includes_only_downward():
    rows = re.findall(r"^\| (`core/.*?) \|", (SOURCE / "docs/architecture.md").read_text(), re.MULTILINE)
    order = [name for row in rows for name in re.findall(r"`core/(\w+)`", row)]
    assert set(order) >= {path.relative_to(SOURCE).parts[1] for path in (SOURCE / "core").glob("*/*.c")}
    for path, name in includes("core"):
        first, *rest = name.split("/")
        assert first not in ("..", "cli", "tests") and (first != "plugins" or name == REFERENCE), f"{path}: {name}"
        assert first != "core" or order.index(rest[0]) <= order.index(path.parts[1]), f"{path}: {name}"


@pytest.mark.parametrize("folder", ["cli", "plugins", "examples"])
def test_the_rest_uses_only_public_headers(folder):
    for path, name in includes(folder):
        assert name.split("/")[0] not in ("..", "core", "cli", "plugins", "tests"), f"{path}: {name}"
        if folder == "plugins" and name.startswith("miai/"):
            assert name in ("miai/backend.h", "miai/half.h", "miai/types.h"), f"{path}: {name}"
