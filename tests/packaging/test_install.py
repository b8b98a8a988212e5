"""What `make install` leaves behind, seen as a packager and as a program that uses the library see it."""

import os
import re
import sys
from pathlib import Path

import pytest
from installation import Installation, run
from support import BUILD, SANITIZED, SOURCE

MANUAL_FILES = (".md", ".png", ".svg")
MODEL = "examples/connect4/connect4.json"

pytestmark = [
    pytest.mark.skipif(SANITIZED, reason="a sanitized library has further symbols and needs its runtime"),
    pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files"),
]


def centre_probability(installed, source, program):
    installed.build_program([source], program)
    return float(installed.run(program, MODEL).removeprefix("centre column:"))


def exported(library):
    """Names with their versions, if any. A version also appears as a symbol of its own, which is left out."""
    names = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    return {name for name in names if not name.startswith("MIAI_")}


def listed_exports():
    versions = re.findall(r"^(MIAI_[\d.]+) \{(.*?)\}", (SOURCE / "core/libmiai.map").read_text(), re.M | re.S)
    return {name: version for version, body in versions for name in re.findall(r"(\w+);", body)}


def binaries(installed):
    return [installed.command, installed.libdir / "libmiai.so", *installed.plugindir.glob("*.so")]


def files_under(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


def python_files(root):
    return {name for name in files_under(root) if name.endswith(".py")}


def test_the_library_has_a_soname(staged):
    assert re.search(r"SONAME\s+libmiai\.so\.0$", run("objdump", "-p", staged.libdir / "libmiai.so"), re.MULTILINE)


def test_the_library_exports_the_list_with_its_versions(staged):
    assert exported(staged.libdir / "libmiai.so") == {
        f"{name}@@{version}" for name, version in listed_exports().items()
    }


def test_the_list_has_exactly_what_the_headers_declare(staged):
    headers = "".join(path.read_text() for path in (staged.folder("includedir") / "miai").glob("*.h"))
    declared = set(re.findall(r"^MIAI_EXPORT [^(;]*\b(miai_\w+)\(", headers, re.MULTILINE))
    assert "miai_run" in declared
    assert set(listed_exports()) == declared - {"miai_backend_entry"}


def test_debian_has_each_version_of_the_list_and_this_release(staged):
    versions = re.findall(r"^ \(symver\)(\S+) ", (SOURCE / "debian/libmiai0.symbols").read_text(), re.MULTILINE)
    assert set(versions) == set(listed_exports().values())
    assert (SOURCE / "debian/changelog").read_text().startswith(f"miai ({staged.miai('--version').split()[1]}-")


def test_a_plugin_exports_only_its_entry_and_does_not_link_the_core(staged):
    for plugin in staged.plugindir.glob("*.so"):
        assert exported(plugin) == {"miai_backend_entry"}
        assert not re.search(r"NEEDED\s+libmiai\.so", run("objdump", "-p", plugin))


def test_no_binary_looks_in_the_build_tree_or_links_what_it_does_not_use(staged):
    for path in binaries(staged):
        assert set(re.findall(r"(?:RPATH|RUNPATH)\s+(.*)", run("objdump", "-p", path))) <= {staged.variable("libdir")}
        assert staged.run("ldd", "--unused", path) == ""


def test_nothing_links_opencl(staged):
    for path in [*binaries(staged), *staged.plugindir.glob("*-probe")]:
        assert not re.search(r"NEEDED\s+libOpenCL", run("objdump", "-p", path))


def test_plugins_are_sought_where_they_are_installed_and_a_missing_one_is_named(staged):
    message = staged.miai("info", MODEL, "--backend", "absent", status=3)
    assert f"{staged.variable('plugindir')}/miai-absent.so" in message
    assert "miai-absent.so is missing. A backend is usually a separate package" in message


def test_the_minimal_program_builds_with_pkg_config(staged, tmp_path):
    assert centre_probability(staged, "examples/minimal.c", tmp_path / "minimal") > 1 / 4


def test_the_man_pages_program_builds_with_pkg_config(staged, tmp_path):
    (example,) = re.findall(r"^\.EX\n(.*?)^\.EE", next(staged.root.rglob("libmiai.3")).read_text(), re.M | re.S)
    (tmp_path / "example.c").write_text(example.replace(r"\&", "").replace(r"\-", "-").replace(r"\e", "\\"))
    assert 0 < centre_probability(staged, tmp_path / "example.c", tmp_path / "example") < 1


def test_folders_given_to_make_install_move_the_files_and_uninstall_leaves_nothing(staged, tmp_path):
    """As GNU's conventions ask, this builds nothing again: the files still name the folders they were built for."""
    root = tmp_path / "a stage  with spaces"
    folders = {"prefix": "/p", "libdir": "/p/lib/triplet", "includedir": "/i", "datarootdir": "/s", "mandir": "/m"}
    variables = [f"{name}={value}" for name, value in {"DESTDIR": root, **folders}.items()]
    run("make", "-C", BUILD, "install", *variables)

    plugins = {path.name for path in (BUILD / "plugins/.libs").glob("*.so")} - {"miai-metal.so"}
    plugins |= {f"miai-{name}-probe" for name in ["cuda", "opencl"] if f"miai-{name}.so" in plugins}
    library = (staged.libdir / "libmiai.so").resolve().name
    onnxruntime = {"libonnxruntime.so", "libonnxruntime.so.1", "libonnxruntime.so.1.0.0"}
    onnxruntime |= {f"python/onnxruntime/{name}" for name in python_files(SOURCE / "python/miai/onnxruntime")}
    onnxruntime |= {"python/onnxruntime.dist-info/METADATA"}
    assert files_under(root) == {
        *(f"p/lib/triplet/miai/onnxruntime/{name}" for name in onnxruntime),
        "p/bin/miai",
        *(f"p/lib/triplet/{name}" for name in ["libmiai.so", "libmiai.so.0", library, "pkgconfig/miai.pc"]),
        *(f"p/lib/triplet/miai/1/{name}" for name in plugins),
        *(f"i/{name}" for name in files_under(SOURCE / "include")),
        *(f"m/{name}" for name in ["man1/miai.1", "man3/libmiai.3", "man5/miai-config.5"]),
        *(f"s/miai/schemas/{name}" for name in files_under(SOURCE / "schemas")),
        *(f"s/doc/miai/manual/{name}" for name in files_under(SOURCE / "docs") if name.endswith(MANUAL_FILES)),
        "s/bash-completion/completions/miai",
    }
    assert (root / "p/lib/triplet/pkgconfig/miai.pc").read_text() == staged.pc_file.read_text()
    assert (root / "p/lib/triplet" / library).read_bytes() == (staged.libdir / library).read_bytes()
    needed = run("ldd", root / "p/lib/triplet/miai/onnxruntime/libonnxruntime.so.1", LD_LIBRARY_PATH="")
    assert f"libmiai.so.0 => {root}/p/lib/triplet/" in needed

    run("make", "-C", BUILD, "uninstall", *variables)
    assert files_under(root) == set()
    assert list(root.rglob("*miai*")) == []
    assert list(tmp_path.iterdir()) == [root]


def test_each_object_that_holds_a_folder_or_the_version_is_listed_for_rebuilding():
    sources = [path for folder in ("cli", "core", "plugins") for path in (SOURCE / folder).rglob("*.[ch]")]
    holders = {path for path in sources if re.search(r"MIAI_(PLUGIN|SYSCONF)_DIR|\bPACKAGE_[A-Z]", path.read_text())}
    listed = re.findall(r"(\S+)/libcore_la-(\w+)\.lo", (SOURCE / "core/local.mk").read_text())
    assert holders == {SOURCE / folder / f"{name}.c" for folder, name in listed}


def assert_uses_its_own_folders(libdir, sysconfdir, work):
    installed = Installation(Path("/"), libdir / "pkgconfig/miai.pc")
    assert installed.plugindir == libdir / "miai/1"
    assert centre_probability(installed, "examples/minimal.c", work.with_suffix(".minimal")) > 1 / 4
    installed.install_example_backend(work, destdir="")
    assert re.search(r"^backend +cpu ", installed.miai("info", MODEL, "--backend", "cpu"), re.MULTILINE)
    (sysconfdir / "miai").mkdir(parents=True)
    (sysconfdir / "miai/config.json").write_text('{"backend": "example"}')
    assert re.search(r"^backend +example ", installed.miai("check", MODEL), re.MULTILINE)
    assert f"{sysconfdir}/miai/config.json" in (installed.folder("prefix") / "share/man/man1/miai.1").read_text()


@pytest.mark.full
def test_the_release_archive_honours_folders_from_make_and_from_a_second_configure(tmp_path):
    run("make", "-C", BUILD, "distdir", f"distdir={tmp_path / 'source'}")
    configure = [
        "source/configure",
        f"--prefix={tmp_path / 'prefix'}",
        "--without-cuda",
        "--without-opencl",
        "--without-metal",
        "CFLAGS=-O0",
    ]
    install = ["make", f"-j{os.cpu_count()}", "install"]

    libdir, sysconfdir = tmp_path / "lib64", tmp_path / "etc"
    run(*configure, cwd=tmp_path)
    run(*install, f"libdir={libdir}", f"sysconfdir={sysconfdir}", cwd=tmp_path)
    assert_uses_its_own_folders(libdir, sysconfdir, tmp_path / "first")
    run("make", "uninstall", f"libdir={libdir}", cwd=tmp_path)

    libdir, sysconfdir = tmp_path / "lib/triplet", tmp_path / "settings"
    (tmp_path / "etc/miai/config.json").unlink()
    run(*configure, f"--libdir={libdir}", f"--sysconfdir={sysconfdir}", cwd=tmp_path)
    run(*install, cwd=tmp_path)
    assert_uses_its_own_folders(libdir, sysconfdir, tmp_path / "second")
