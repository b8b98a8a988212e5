"""An installed miai. The fixture `staged` in suite.py makes one for all tests."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from support import SOURCE

LIBRARY_PATH = "DYLD_LIBRARY_PATH" if sys.platform == "darwin" else "LD_LIBRARY_PATH"


def run(*command, cwd=SOURCE, status=0, **variables):
    """Runs a command without the settings of the make that runs the tests, or the build tree's plugins."""
    env = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MIAI_PLUGIN_PATH")}
    done = subprocess.run(command, cwd=cwd, env={**env, **variables}, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr if status else done.stdout


class Installation:
    """Files that were installed under `root`, which is / or a DESTDIR."""

    def __init__(self, root, pc_file):
        self.root, self.pc_file = root, pc_file
        self.libdir, self.plugindir = self.folder("libdir"), self.folder("plugindir")
        self.command = self.folder("exec_prefix") / "bin" / "miai"

    def variable(self, name):
        return run("pkg-config", f"--variable={name}", self.pc_file).strip()

    def folder(self, name):
        return self.root / Path(self.variable(name)).relative_to("/")

    def build_variables(self):
        """What pkg-config needs to find this installation."""
        return {"PKG_CONFIG_PATH": str(self.pc_file.parent), "PKG_CONFIG_SYSROOT_DIR": str(self.root)}

    def build_program(self, sources, program, *more):
        flags = shlex.split(run("pkg-config", "--cflags", "--libs", "miai", **self.build_variables()))
        run("cc", "-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", *sources, *flags, *more, "-o", program)

    def run(self, *command, **options):
        return run(*command, **{LIBRARY_PATH: str(self.libdir)}, **options)

    def install_example_backend(self, folder, destdir):
        """Builds a copy of examples/backend in `folder`, far from the tree's headers."""
        shutil.copytree(SOURCE / "examples/backend", folder, ignore=shutil.ignore_patterns("*.so"))
        folder.chmod(0o755)  # the source tree may be read-only
        run("make", "CFLAGS=-O3 -Wall -Wextra -Wpedantic -Werror", cwd=folder, **self.build_variables())
        run("make", "install", f"DESTDIR={destdir}", cwd=folder, PKG_CONFIG_PATH=str(self.pc_file.parent))

    def miai(self, *args, **options):
        return self.run(self.command, *args, **options)
