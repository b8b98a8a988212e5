"""What a wheel holds and needs, and building one without the tools or the library."""

import importlib.metadata
import os
import re
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import SOURCE, python, unary

import miai


@pytest.mark.wheel
def test_the_wheel_is_labelled():
    package = importlib.metadata.distribution("miai")
    assert package.version == miai.__version__
    assert re.search(r"^Tag: py3-none-(manylinux|musllinux|macosx)_", package.read_text("WHEEL"), re.M)
    assert "miai/py.typed" in map(str, package.files)


@pytest.mark.wheel
def test_each_bundled_library_has_its_licence():
    files = importlib.metadata.files("miai")
    libraries = [file.name for file in files if file.parent.name in ("miai.libs", ".dylibs")]
    licences = {file.stem for file in files if file.parent.name == "licenses" and file.suffix == ".txt"}
    assert {re.match(r"lib(.*?)(-[0-9a-f]{8})?\.", name)[1] for name in libraries} == licences


@pytest.mark.wheel
def test_the_wheel_has_one_libmiai_and_no_opencl_loader():
    names = [str(file) for file in importlib.metadata.files("miai") if re.match("lib(miai|OpenCL)", file.name)]
    assert names == ["miai/lib/libmiai.0.dylib" if sys.platform == "darwin" else "miai/lib/libmiai.so.0"]


@pytest.mark.wheel
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_wheel_takes_only_the_c_library_and_zlib_from_the_system():
    script = f"""
import numpy, shutil  # shutil loads the compression libraries of Python itself
def mapped():
    return {{line.split(maxsplit=5)[-1].strip() for line in open("/proc/self/maps") if ".so" in line}}
before = mapped()
import miai
miai.Session({unary("Neg")}, backend="cpu").run({{"x": [1]}})
print(*mapped() - before, sep="\\n")
"""
    loaded = [Path(line) for line in python("-c", script).stdout.splitlines() if ".cpython-" not in line]
    own = {path.name for path in loaded if path.is_relative_to(Path(miai.__file__).resolve().parents[1])}
    assert {"libmiai.so.0", "miai-cpu.so"} < own
    assert {path.name.split(".")[0] for path in loaded if path.name not in own} <= {"libz", "libm", "libffi"}


def build(folder, status=0, **variables):
    arguments = ["-m", "build", "--wheel", "--no-isolation", "--outdir", folder, SOURCE]
    return python(*arguments, status=status, env={**os.environ, **variables})


@pytest.mark.source
def test_missing_tools_are_named(tmp_path):
    done = build(tmp_path, status=1, PATH=str(tmp_path))
    assert re.search(r"not found: autoreconf.*apt-get install", done.stdout + done.stderr, re.S)


@pytest.mark.source
def test_a_package_for_the_systems_library(tmp_path):
    build(tmp_path, PATH=str(tmp_path), MIAI_SYSTEM_LIBRARY="1")
    with zipfile.ZipFile(tmp_path / f"miai-{miai.__version__}-py3-none-any.whl") as wheel:
        wheel.extractall(tmp_path)
    assert not importlib.metadata.Distribution.at(tmp_path / f"miai-{miai.__version__}.dist-info").entry_points
    script = ["-c", f"import miai; print(miai.__file__, miai.Session({unary('Neg')}, backend='cpu').run({{'x': [1]}}))"]
    assert re.match(rf"{re.escape(str(tmp_path))}/miai/.*-1\.", python(*script, cwd=tmp_path).stdout)

    (tmp_path / "miai/lib").mkdir()  # as if a wheel had lost its library
    assert "ImportError: miai cannot load its library" in python(*script, cwd=tmp_path, status=1).stderr
