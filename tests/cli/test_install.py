"""What `make install` leaves behind, seen as a program that uses the library sees it."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import BUILD, SANITIZED, SOURCE

pytestmark = [
    pytest.mark.skipif(SANITIZED, reason="a sanitized library has further symbols and needs its runtime"),
    pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files"),
]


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

    def centre_probability(self, program):
        search = {"PKG_CONFIG_PATH": str(self.pc_file.parent), "PKG_CONFIG_SYSROOT_DIR": str(self.root)}
        flags = shlex.split(run("pkg-config", "--cflags", "--libs", "miai", **search))
        run("cc", "-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "examples/minimal.c", *flags, "-o", program)
        return float(run(program, LD_LIBRARY_PATH=str(self.libdir)).removeprefix("centre column:"))

    def info(self, backend, status=0, **variables):
        command = [self.command, "info", "examples/connect4/connect4.json", "--backend", backend, "--json"]
        return run(*command, status=status, LD_LIBRARY_PATH=str(self.libdir), **variables)


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    root = tmp_path_factory.mktemp("stage")
    run("make", "-C", BUILD, "install", f"DESTDIR={root}")
    return Installation(root, next(root.rglob("miai.pc")))


def exported(library):
    return set(run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split())


def test_the_library_has_a_soname(staged):
    assert re.search(r"SONAME\s+libmiai\.so\.0$", run("objdump", "-p", staged.libdir / "libmiai.so"), re.MULTILINE)


def test_the_library_exports_exactly_what_the_headers_declare(staged):
    headers = "".join(path.read_text() for path in (staged.folder("includedir") / "miai").glob("*.h"))
    declared = set(re.findall(r"^MIAI_EXPORT [^(;]*\b(miai_\w+)\(", headers, re.MULTILINE))
    assert "miai_run" in declared
    assert exported(staged.libdir / "libmiai.so") == declared - {"miai_backend_entry"}


def test_a_plugin_exports_only_its_entry_and_does_not_link_the_core(staged):
    plugins = sorted(staged.plugindir.glob("*.so"))
    assert [path.name for path in plugins] == sorted(path.name for path in (BUILD / "plugins/.libs").glob("*.so"))
    for plugin in plugins:
        assert exported(plugin) == {"miai_backend_entry"}
        assert not re.search(r"NEEDED\s+libmiai\.so", run("objdump", "-p", plugin))


def test_plugins_are_sought_where_they_are_installed(staged):
    assert staged.variable("plugindir") in staged.info("absent", status=3)


def test_the_minimal_program_builds_with_pkg_config(staged, tmp_path):
    assert staged.centre_probability(tmp_path / "minimal") > 1 / 4


@pytest.mark.full
def test_the_release_archive_installs_and_finds_its_own_plugins(tmp_path):
    run("make", "-C", BUILD, "distdir", f"distdir={tmp_path / 'source'}")
    prefix = tmp_path / "prefix"
    run("source/configure", f"--prefix={prefix}", "CFLAGS=-O1", cwd=tmp_path)
    run("make", f"-j{os.cpu_count()}", "install", cwd=tmp_path)
    installed = Installation(Path("/"), next(prefix.rglob("miai.pc")))
    assert installed.centre_probability(tmp_path / "minimal") > 1 / 4
    assert json.loads(installed.info("cpu"))
