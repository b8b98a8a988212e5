"""Usage: apple_headers.py DOWNLOADS [SOURCE]

Checks each selector, class, function and enum value of the Metal plugin and the emulator against Apple's metal-cpp, so
that the two cannot share one misreading. The headers come in a wheel of MLX, which is kept in DOWNLOADS.
"""

import ast
import hashlib
import operator
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

VERSION = "0.32.5"
PLATFORM = "macosx_14_0_arm64"
SHA256 = "c662c3543b9c5da2cbe121269cdf099d14447a48dac2d4d3e96965df3629c787"
BASES = {
    "MTLBlitCommandEncoder": ["MTLCommandEncoder"],
    "MTLComputeCommandEncoder": ["MTLCommandEncoder"],
    "NSObject": ["NSReferencing"],
}
OPERATORS = {ast.Add: operator.add, ast.LShift: operator.lshift}


def read_headers(folder: Path) -> str:
    wheel = folder / f"mlx_metal-{VERSION}-py3-none-{PLATFORM}.whl"
    if not wheel.exists():
        options = ["--quiet", "--no-deps", "--only-binary", ":all:", "--platform", PLATFORM, "--dest", str(folder)]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, f"mlx-metal=={VERSION}"], check=True)
    if hashlib.sha256(wheel.read_bytes()).hexdigest() != SHA256:
        sys.exit(f"{wheel} is not the pinned file")
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if re.search(r"/metal_cpp/(Foundation|Metal)/.*\.hpp", name)]
        return "\n".join(archive.read(name).decode() for name in names)


def value_of(node: ast.expr) -> int:
    if isinstance(node, ast.BinOp):
        return int(OPERATORS[type(node.op)](value_of(node.left), value_of(node.right)))
    return int(ast.literal_eval(node))


def enumerators(text: str) -> dict[str, int]:
    """By a name without prefix, underscores or letter case, in which C, C++ and Objective-C agree."""
    found = re.findall(r"\b([A-Z]\w+) = ([(\d][\d ()<+]*)[,\n}]", text)
    return {
        re.sub("^(mtl|ns)", "", name.replace("_", "").lower()): value_of(ast.parse(value, mode="eval").body)
        for name, value in found
    }


def selectors_by_class(headers: str) -> dict[str, set[str]]:
    spelling = dict(re.findall(r'_PRIVATE_DEF_SEL\((\w+),\s*"([^"]+)"\)', headers))
    classes: dict[str, set[str]] = {}
    method = r"^_\w+_INLINE [^\n(]*?\b(MTL|NS)::(\w+)(?:<[^\n>]*>)?::\w+\([^\n]*\n\{(.*?)^\}"
    for prefix, name, body in re.findall(method, headers, re.MULTILINE | re.DOTALL):
        used = re.findall(r"_PRIVATE_SEL\((\w+)\)", body)
        classes.setdefault(prefix + name, set()).update(spelling[token] for token in used if token in spelling)
    return classes


def claims(headers: str, plugin: str, emulator: str) -> Iterator[tuple[str, bool]]:
    """Each thing that the sources assume, and whether Apple's headers agree."""
    classes, values = selectors_by_class(headers), enumerators(headers)
    played = set()
    for name, table in re.findall(r'\.name = "(\w+)",\s*\.methods =(.*?)\{0\}', emulator, re.DOTALL):
        known = set().union(*(classes.get(each, ()) for each in [name, "NSObject", *BASES.get(name, [])]))
        for selector in re.findall(r'METHOD\("([^"]+)"', table):
            played.add(selector)
            yield f"{name} has the selector {selector}", selector in known
    for selector in sorted(set(re.findall(r'(?:NAMED\(|ns_responds\(\w+, )"([^"]+)"', plugin))):
        yield f"the plugin's selector {selector} is one of those", selector in played
    for name in re.findall(r'class_named\("(\w+)"', plugin):
        yield f"there is a class {name}", f"_PRIVATE_DEF_CLS({name})" in headers
    for name in re.findall(r'bind_function\(program, "(MTL\w+)"', plugin):
        yield f"there is a function {name}", f"{name}();" in headers
    for text in plugin, emulator:
        for name, value in enumerators(" ".join(re.findall(r"\b(?:MTL|NS)\w+ = .*\n", text))).items():
            yield f"the enum {name} is {value}", values.get(name) == value


def main() -> None:
    source = Path(sys.argv[2]) if len(sys.argv) > 2 else Path(__file__).resolve().parents[3]
    plugin, emulator = (
        "\n".join(path.read_text() for path in sorted(source.glob(f"{folder}/metal/*.[ch]")))
        for folder in ("plugins", "tests/emulators")
    )
    results = list(claims(read_headers(Path(sys.argv[1])), plugin, emulator))
    for claim, holds in results:
        print("yes:" if holds else "NO: ", claim)
    sys.exit(0 if all(holds for _, holds in results) else 1)


if __name__ == "__main__":
    main()
