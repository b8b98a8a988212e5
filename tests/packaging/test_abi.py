"""The public headers: each compiles alone, and all that frozen_abi.txt records of them stays true."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from installation import run
from support import SANITIZED, SOURCE

HEADERS = sorted((SOURCE / "include/miai").glob("*.h"))
FROZEN = Path(__file__).with_name("frozen_abi.txt")
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{SOURCE / 'include'}"]

# Their holders lay them out, alone or in arrays. Any other struct may gain fields at its end.
FIXED_SIZE = ["dim", "error", "file", "ints", "knob", "lifetime", "memory_file", "option", "step_split", "tensor"]
CONSTANTS = ["MIAI_ABI_MAJOR", "MIAI_ALIGNMENT", "MIAI_MAX_KNOBS", "MIAI_MAX_RANK", "MIAI_MESSAGE_SIZE"]

pytestmark = pytest.mark.skipif(SANITIZED, reason="runs none of the build's code")


def facts_to_measure(text):
    """Pairs of a line's text, with %d for a number, and the C expression of that number."""
    values = re.findall(r"MIAI_\w+", "".join(re.findall(r"\benum \w+ \{(.*?)\}", text)))
    yield from ((f"{name} = %d", name) for name in CONSTANTS + values)
    yield from ((f"miai_{name} has %d bytes", f"sizeof(miai_{name})") for name in FIXED_SIZE)
    for struct, body in re.findall(r"\bstruct (\w+) \{(.*?)\}", text):
        for field in body.split(";")[:-1]:
            name = (re.search(r"\(\*(\w+)\)", field) or re.search(r"(\w+)(\[\w+\])?$", field))[1]
            yield f"{struct} at %d: {field.strip()}", f"offsetof({struct}, {name})"


def present_abi(folder):
    text = re.sub(r"/\*.*?\*/|^#[^\n]*", "", "".join(path.read_text() for path in HEADERS), flags=re.M | re.S)
    text = " ".join(text.split())
    includes = "".join(f"#include <miai/{path.name}>\n" for path in HEADERS)
    prints = "".join(f'printf("{line}\\n", (int){number});\n' for line, number in facts_to_measure(text))
    (folder / "abi.c").write_text(f"#include <stdio.h>\n{includes}int main(void) {{\n{prints}}}\n")
    run("cc", *STRICT, folder / "abi.c", "-o", folder / "abi")
    declarations = re.findall(r"typedef \w+ \(\*[^;]*", text) + re.findall(r"MIAI_EXPORT ([^;]*)", text)
    return run(folder / "abi").splitlines() + declarations


@pytest.mark.skipif(sys.maxsize < 2**32, reason="the offsets are those of 64-bit systems")
@pytest.mark.every_op
def test_the_abi_only_gains_lines(tmp_path):
    frozen = [line for line in FROZEN.read_text().splitlines() if not line.startswith("#")]
    present = present_abi(tmp_path)
    assert [line for line in frozen if line not in present] == [], "this breaks programs or plugins that are built"
    added = [line for line in present if line not in frozen]
    assert not added, f"append these to {FROZEN.name}:\n" + "\n".join(added)


@pytest.mark.parametrize(("compiler", "language", "standard"), [("cc", "c", "c11"), ("c++", "c++", "c++11")])
def test_each_header_compiles_alone_and_twice(tmp_path, compiler, language, standard):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    for path in HEADERS:
        (tmp_path / path.stem).write_text(f"#include <miai/{path.name}>\n" * 2)
    run(compiler, "-fsyntax-only", f"-std={standard}", *STRICT, "-x", language, *tmp_path.iterdir())
