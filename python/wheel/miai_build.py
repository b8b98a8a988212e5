"""The build backend: hatchling, with miai's libraries, backends and command compiled into the wheel.

With MIAI_SYSTEM_LIBRARY=1, and for an editable install, nothing is compiled and the package uses the system's libmiai.
"""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

import hatchling.build
from hatchling.build import build_sdist, get_requires_for_build_editable
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.sdist import SdistBuilder
from hatchling.metadata.plugin.interface import MetadataHookInterface

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_wheel",
]

MAC = sys.platform == "darwin"
COMPILES = os.environ.get("MIAI_SYSTEM_LIBRARY", "") in ("", "0")
PREFIX = "/miai"  # under a staging folder; it becomes the package's own folder
CONFIGURE_OPTIONS = [
    f"--prefix={PREFIX}",
    f"--libdir={PREFIX}/lib",
    "--sysconfdir=/etc",
    "--without-metal",
    "--disable-dependency-tracking",
]
# With a relative plugindir, libmiai looks for the backends beside itself.
FOLDERS = [f"pkglibdir={PREFIX}/lib", f"pluginexecdir={PREFIX}/lib/backends", "plugindir=backends"]
# A wheel has no links, so a library is copied under each name by which it is loaded, and under no other.
LEFT_OUT = ["*.la", "*.so.*.*", "libmiai.so", "libmiai.dylib"]
ADVICE = """\
Building miai needs a C compiler, autotools, pkg-config, cJSON, zlib, xxHash and protobuf-c.
  Debian: apt-get install build-essential autoconf automake libtool pkg-config libcjson-dev zlib1g-dev \\
              libxxhash-dev libprotobuf-c-dev protobuf-c-compiler ocl-icd-opencl-dev
  macOS:  brew install autoconf automake libtool pkgconf cjson xxhash protobuf-c
To use a libmiai that is already installed, and compile nothing, set MIAI_SYSTEM_LIBRARY=1."""


def require_tools() -> None:
    """configure reports the compiler and the libraries."""
    tools = ["autoreconf", "automake", "glibtoolize" if MAC else "libtoolize", "make", "pkg-config"]
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        sys.exit(f"miai: not found: {', '.join(missing)}\n{ADVICE}")


def run(folder: Path, *command: str | Path, advice: str = "") -> None:
    if subprocess.run(command, cwd=folder, check=False).returncode != 0:
        sys.exit(f"miai: `{' '.join(map(str, command))}` failed; see above.\n{advice}")


def compile_and_stage(root: str, copy: Path, stage: Path) -> None:
    """Works on a copy, since autoreconf writes beside the sources, and libtool cannot stand a space in their path."""
    for file in SdistBuilder(root).recurse_included_files():
        (copy / file.distribution_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file.path, copy / file.distribution_path)
    build = copy / "build"
    build.mkdir()
    flags = [f"CFLAGS={os.environ.get('CFLAGS') or '-O2'}"]
    flags += [] if MAC else [f"LDFLAGS={os.environ.get('LDFLAGS', '')} -s"]  # strip can damage what patchelf changed
    jobs = [] if "MAKEFLAGS" in os.environ else [f"-j{os.cpu_count() or 1}"]
    run(copy, "autoreconf", "--force", "--install", advice=ADVICE)
    run(build, "../configure", "--quiet", *CONFIGURE_OPTIONS, *flags, advice=ADVICE)
    run(build, "make", "--silent", *jobs, *FOLDERS, f"DESTDIR={stage}", "install-exec")


def link_relatively(package: Path, binary: Path) -> None:
    """Makes a binary find the wheel's libmiai wherever the package lies. Otherwise bundling would add a second copy."""
    lib = os.path.relpath(package / "lib", binary.parent)
    if MAC:
        name = "libmiai.0.dylib"
        run(package, "install_name_tool", "-change", f"{PREFIX}/lib/{name}", f"@loader_path/{lib}/{name}", binary)
    else:
        run(package, "patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{lib}", binary)


def make_native_files(root: str, work: Path) -> Path:
    """Gives a folder with the package's bin/ and lib/."""
    stage, package = work / "stage", work / "package"
    compile_and_stage(root, work / "source", stage)
    shutil.copytree(f"{stage}{PREFIX}", package, ignore=shutil.ignore_patterns(*LEFT_OUT))
    for binary in (package / "bin/miai", *package.glob("lib/onnxruntime/libonnxruntime.*")):
        link_relatively(package, binary)
    return package


def local_platform() -> str:
    """Bundling narrows this to the oldest system that the libraries run on."""
    if MAC:  # Python's own may claim both architectures
        return f"macosx_{platform.mac_ver()[0].split('.')[0]}_0_{platform.machine()}"
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")


class LibraryHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if COMPILES:
            self.work = tempfile.TemporaryDirectory(prefix="miai-")  # which lasts as long as the hook
            package = make_native_files(self.root, Path(self.work.name))
            files = {package / name: f"miai/{name}" for name in ("bin", "lib")}
            files[Path(self.root, "python/wheel/_miai_command.py")] = "_miai_command.py"
            build_data["force_include"].update({str(path): name for path, name in files.items()})
            build_data.update(pure_python=False, tag=f"py3-none-{local_platform()}")


class CommandHook(MetadataHookInterface):  # type: ignore[misc]
    def update(self, metadata: dict[str, Any]) -> None:
        """A package for the system's library must not hide the system's command."""
        metadata["scripts"] = {"miai": "_miai_command:main"} if COMPILES else {}


def build_editable(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    os.environ["MIAI_SYSTEM_LIBRARY"] = "1"  # for the hooks, which hatchling loads from this file anew
    return str(hatchling.build.build_editable(wheel_directory))


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    if not COMPILES:
        return []
    require_tools()
    return ["delocate>=0.13"] if MAC else ["auditwheel>=6.4", "patchelf"]


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    if not COMPILES:
        return str(hatchling.build.build_wheel(wheel_directory))
    require_tools()
    bundler = ["delocate.cmd.delocate_wheel"] if MAC else ["auditwheel", "repair"]
    with tempfile.TemporaryDirectory(prefix="miai-") as folder:
        plain = hatchling.build.build_wheel(folder)
        run(Path(folder), sys.executable, "-m", *bundler, "--wheel-dir", "bundled", plain)
        (wheel,) = Path(folder, "bundled").iterdir()
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, wheel_directory)
        return wheel.name
