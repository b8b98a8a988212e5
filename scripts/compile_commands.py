"""Reads the output of `make --dry-run`, and writes compile_commands.json into the build folder given as argument."""

import json
import re
import shlex
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
# Automake's compile lines have the flags from -DPACKAGE_NAME up to -c, and end with the source file.
COMPILE_LINE = re.compile(r"(?P<flags>-DPACKAGE_NAME.*) -c -o \S+ .*?(?P<file>[^\s`]+\.c)$")


def main() -> None:
    folder = Path(sys.argv[1])
    entries = []
    for line in sys.stdin:
        if found := COMPILE_LINE.search(line):
            file = str(SOURCE / found["file"])
            # A file that the tests compile themselves borrows some entry's flags, and needs the public headers.
            arguments = ["cc", *shlex.split(found["flags"]), f"-I{SOURCE}/include", "-c", file]
            entries.append({"directory": str(folder), "file": file, "arguments": arguments})
    if not entries:
        sys.exit("compile_commands.py: make printed no compile command")
    (folder / "compile_commands.json").write_text(json.dumps(entries, indent=1))


if __name__ == "__main__":
    main()
