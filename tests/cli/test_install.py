"""What `make install` leaves behind, seen as a program that uses the library sees it."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from installation import Installation, run
from support import BUILD, SANITIZED

MODEL = "examples/connect4/connect4.json"

pytestmark = [
    pytest.mark.skipif(SANITIZED, reason="a sanitized library has further symbols and needs its runtime"),
    pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files"),
]


def centre_probability(installed, program):
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "miai", **installed.build_variables()))
    run("cc", "-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "examples/minimal.c", *flags, "-o", program)
    return float(run(program, LD_LIBRARY_PATH=str(installed.libdir)).removeprefix("centre column:"))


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
    assert staged.variable("plugindir") in staged.miai("info", MODEL, "--backend", "absent", status=3)


def test_the_minimal_program_builds_with_pkg_config(staged, tmp_path):
    assert centre_probability(staged, tmp_path / "minimal") > 1 / 4


@pytest.mark.full
def test_the_release_archive_installs_and_finds_its_own_plugins_and_config(tmp_path):
    run("make", "-C", BUILD, "distdir", f"distdir={tmp_path / 'source'}")
    prefix = tmp_path / "prefix"
    run("source/configure", f"--prefix={prefix}", "CFLAGS=-O1", cwd=tmp_path)
    run("make", f"-j{os.cpu_count()}", "install", cwd=tmp_path)
    installed = Installation(Path("/"), next(prefix.rglob("miai.pc")))
    assert centre_probability(installed, tmp_path / "minimal") > 1 / 4
    installed.install_example_backend(tmp_path / "backend", destdir="")
    assert re.search(r"^backend +cpu ", installed.miai("info", MODEL, "--backend", "cpu"), re.MULTILINE)
    (prefix / "etc/miai").mkdir(parents=True, exist_ok=True)
    (prefix / "etc/miai/config.json").write_text('{"backend": "example"}')
    assert re.search(r"^backend +example ", installed.miai("check", MODEL), re.MULTILINE)
