"""Runs clang-tidy on C files, and skips each file that passed before with the same contents, flags and settings.

Usage: cached_tidy.py CACHE BUILD FILE... [-- FLAG...]

BUILD holds compile_commands.json. Flags after -- are used in its place.
"""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Tidy:
    def __init__(self, cache: Path, build: Path, flags: list[str]) -> None:
        self.cache, self.build, self.flags = cache, build, flags
        self.version = subprocess.check_output(["clang-tidy", "--version"], text=True).split("Host CPU")[0]
        self.commands: dict[str, list[list[str]]] = {}
        for entry in [] if flags else json.loads((build / "compile_commands.json").read_text()):
            self.commands.setdefault(entry["file"], []).append(entry["arguments"][1:-2])

    def flag_lists(self, file: str) -> list[list[str]]:
        """For a file that make does not compile, clang-tidy borrows another file's flags, so any of them may count."""
        if self.flags:
            return [self.flags]
        if file in self.commands:
            return self.commands[file]
        known = {flag for lists in self.commands.values() for flags in lists for flag in flags}
        return [sorted(flag for flag in known if flag.startswith(("-I", "-D", "-std")))]

    def key(self, file: str) -> str | None:
        """Covers the text of each included file, since preprocessing would drop NOLINT comments and unused macros."""
        inputs = {folder / ".clang-tidy" for folder in Path(file).parents if (folder / ".clang-tidy").exists()}
        for flags in self.flag_lists(file):
            listed = subprocess.run(["clang", *flags, "-w", "-M", file], cwd=self.build, capture_output=True, text=True)
            if listed.returncode != 0:
                return None
            inputs |= {self.build / name for name in listed.stdout.replace("\\\n", " ").split()[1:]}
        parts = [self.version, file, self.flag_lists(file), sorted(map(digest, inputs))]
        return hashlib.sha256(json.dumps(parts).replace(str(SOURCE), "").encode()).hexdigest()

    def passes(self, file: str) -> bool:
        key = self.key(file)
        if key and (self.cache / key).exists():
            return True
        options = ["--", *self.flags] if self.flags else ["-p", str(self.build)]
        done = subprocess.run(["clang-tidy", "--quiet", file, *options], capture_output=True, text=True)
        if done.returncode != 0:
            sys.stderr.write(done.stdout + done.stderr)
        elif key:
            (self.cache / key).touch()
        return done.returncode == 0


def main() -> int:
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    cache, build, *files = sys.argv[1:end]
    Path(cache).mkdir(parents=True, exist_ok=True)
    tidy = Tidy(Path(cache), Path(build), sys.argv[end + 1 :])
    with ThreadPoolExecutor(int(os.environ.get("JOBS", "1"))) as pool:
        return 0 if all(list(pool.map(tidy.passes, files))) else 1


if __name__ == "__main__":
    sys.exit(main())
