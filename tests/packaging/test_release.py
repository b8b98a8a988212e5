"""The release archive, and what its configure script refuses."""

import sys

import pytest
from installation import run
from support import BUILD, SANITIZED, SOURCE

NOT_SHIPPED = (".ci/", ".github/", ".gitattributes", ".gitignore", "m4/.gitignore")
NO_OPENCL = "--with-opencl needs OpenCL"

pytestmark = pytest.mark.skipif(SANITIZED, reason="runs none of the build's code")


@pytest.mark.skipif(not (SOURCE / ".git").exists(), reason="this is not a git checkout")
def test_the_archive_holds_every_tracked_file_and_nothing_built(tmp_path):
    run("make", "-C", BUILD, "distdir", f"distdir={tmp_path / 'source'}")
    shipped = {str(path.relative_to(tmp_path / "source")) for path in tmp_path.rglob("*") if path.is_file()}
    tracked = set(run("git", "ls-files", "-z").split("\0")) - {""}
    assert sorted(name for name in tracked - shipped if not name.startswith(NOT_SHIPPED)) == [], "add to EXTRA_DIST"
    assert [name for name in shipped - tracked if name.endswith((".o", ".lo", ".la", ".so", ".pyc", ".whl"))] == []


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac always has Metal and OpenCL")
@pytest.mark.skipif((SOURCE / "config.status").exists(), reason="a configured source tree allows no other build")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--with-metal"], "--with-metal needs macOS"),
        (["--with-cuda", "--host=aarch64-apple-darwin"], "--with-cuda needs Linux"),
        (["--with-opencl=/opt/rocm"], "--with-opencl takes yes, no or auto"),
        (["--with-opencl", "PKG_CONFIG=false"], NO_OPENCL),
        (["--with-opencl", "OPENCL_CFLAGS=-I.", "OPENCL_LIBS=-lm"], NO_OPENCL),
        (["--with-clblast", "--without-opencl"], "--with-clblast needs the OpenCL backend"),
        (["--with-clblast", "CLBLAST_CFLAGS=-I.", "CLBLAST_LIBS=-lm"], "--with-clblast needs"),
    ],
)
def test_configure_refuses_what_cannot_be_met(tmp_path, options, message):
    (tmp_path / "core").mkdir()  # as in the source tree, or a folder that was built in
    printed = run(SOURCE / "configure", "--disable-dependency-tracking", *options, cwd=tmp_path, status=1)
    assert f"configure: error: {message}" in printed
    assert "rm: " not in printed
    assert {path.name for path in tmp_path.iterdir()} == {"core", "config.log"}
