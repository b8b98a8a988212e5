"""Dependencies point one way. The order of the core's folders is that of the table in docs/architecture.md."""

import re

import pytest
from c_sources import circles, code_of, dependencies
from support import SOURCE

LINKED_IN = ("plugins/cpu/reference/reference.h", "plugins/common/math64.h")  # what the library holds of plugins/
PRODUCT = ["core", "cli", "plugins", "onnxruntime"]
# The one use that may close a circle: a subgraph or a function is imported as the graph around it is.
RECURSION = [("core/formats/onnx/nested", "core/formats/onnx/nodes")]
SYSTEM_HEADER = re.compile(r"(pthread|unistd|dlfcn|fcntl|dirent|signal|sched|spawn|time|libgen|sys/\w+)\.h")
SYSTEM_CALL = re.compile(r"\b(?:pthread_\w+|PTHREAD_\w+|(?:getenv|fopen|realpath|dirname|basename)(?=\())")
OP_RANGE = re.compile(r"(?<![<>-])[<>]=? *MIAI_OP_\w+|\bMIAI_OP_\w+ *(?:[<>-]|\.\.\.)|- *MIAI_OP_\w+")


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
        assert first not in ("..", "cli", "tests") and (first != "plugins" or name in LINKED_IN), f"{path}: {name}"
        assert first != "core" or order.index(rest[0]) <= order.index(path.parts[1]), f"{path}: {name}"


@pytest.mark.parametrize("folder", ["cli", "plugins", "examples", "onnxruntime"])
def test_the_rest_uses_only_public_headers(folder):
    for path, name in includes(folder):
        assert name.split("/")[0] not in ("..", "core", "cli", "plugins", "tests"), f"{path}: {name}"
        if folder == "plugins" and name.startswith("miai/"):
            assert name in ("miai/backend.h", "miai/half.h", "miai/types.h"), f"{path}: {name}"


@pytest.mark.parametrize("folder", PRODUCT)
def test_no_files_use_each_other_in_a_circle(folder):
    uses = dependencies(SOURCE, folder)
    for user, used in RECURSION:
        if user.startswith(folder):
            assert uses[user].pop(used, None), "this recursion is gone, so take it off the list"
    found = circles(uses)
    assert not found, "\n".join(found)


def test_a_circle_of_an_include_and_a_call_is_found(tmp_path):
    (tmp_path / "core").mkdir()
    (tmp_path / "core/low.h").write_text("void low(void);\n")
    (tmp_path / "core/low.c").write_text("void low(void) {\n    high();\n}\n")
    (tmp_path / "core/high.c").write_text('#include "core/low.h"\nvoid high(void) {\n}\n')
    assert circles(dependencies(tmp_path, "core")) == [
        "core/low uses high of core/high; core/high uses low.h of core/low"
    ]


@pytest.mark.parametrize("folder", [*PRODUCT, "examples", "tests/emulators"])
def test_nothing_tests_a_range_of_ops(folder):
    """New ops are appended to the enum, so they fall outside any range. Code asks for a node's family instead."""
    for path in (SOURCE / folder).rglob("*.[ch]"):
        assert OP_RANGE.findall(code_of(path)) == [], path


def test_no_test_imports_another():
    for path in (SOURCE / "tests").rglob("*.py"):
        assert not re.search(r"^\s*(from|import) test_", path.read_text(), re.MULTILINE), f"{path}: use tests/helpers"


def test_the_core_calls_the_system_only_through_its_system_layer():
    found = [f"{path}: {name}" for path, name in includes("core") if SYSTEM_HEADER.fullmatch(name)]
    for path in (SOURCE / "core").rglob("*.[ch]"):
        found += [f"{path.relative_to(SOURCE)}: {name}" for name in SYSTEM_CALL.findall(code_of(path))]
    assert [each for each in found if not each.startswith("core/base/os/")] == []
