"""The build backend: hatchling, with libmiai and backend cpu compiled into the wheel, and their libraries bundled.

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
from hatchling.build import build_editable, build_sdist, get_requires_for_build_editable
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.sdist import SdistBuilder

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_wheel",
]

MAC = sys.platform == "darwin"
COMPILES = os.environ.get("MIAI_SYSTEM_LIBRARY", "") in ("", "0")
PRODUCTS = {
    "core/libmiai.la": "core/.libs/libmiai.0.dylib" if MAC else "core/.libs/libmiai.so.0",
    "plugins/miai-cpu.la": "plugins/.libs/miai-cpu.so",
}
CONFIGURE_OPTIONS = ["--without-opencl", "--without-metal", "--disable-dependency-tracking", "--sysconfdir=/etc"]
ADVICE = """\
Building miai needs a C compiler, autotools, pkg-config, cJSON, zlib, xxHash and protobuf-c.
  Debian: apt-get install build-essential autoconf automake libtool pkg-config libcjson-dev zlib1g-dev \\
              libxxhash-dev libprotobuf-c-dev protobuf-c-compiler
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


def compile_library(root: str, copy: Path) -> list[Path]:
    """Works on a copy, since autoreconf writes beside the sources, and libtool cannot stand a space in their path."""
    for file in SdistBuilder(root).recurse_included_files():
        (copy / file.distribution_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file.path, copy / file.distribution_path)
    build = copy / "build"
    build.mkdir()
    flags = f"CFLAGS={os.environ.get('CFLAGS') or '-O2'}"
    jobs = [] if "MAKEFLAGS" in os.environ else [f"-j{os.cpu_count() or 1}"]
    run(copy, "autoreconf", "--force", "--install", advice=ADVICE)
    run(build, "../configure", "--quiet", *CONFIGURE_OPTIONS, flags, advice=ADVICE)
    run(build, "make", "--silent", "generated")
    run(build, "make", "--silent", *jobs, "plugindir=.", "pluginexecdir=/unused", *PRODUCTS)
    return [build / product for product in PRODUCTS.values()]


def local_platform() -> str:
    """Bundling narrows this to the oldest system that the libraries run on."""
    if MAC:  # Python's own may claim both architectures
        return f"macosx_{platform.mac_ver()[0].split('.')[0]}_0_{platform.machine()}"
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")


class LibraryHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if COMPILES and version != "editable":
            self.copy = tempfile.TemporaryDirectory(prefix="miai-")  # which lasts as long as the hook
            for product in compile_library(self.root, Path(self.copy.name)):
                build_data["force_include"][str(product)] = f"miai/lib/{product.name}"
            build_data.update(pure_python=False, tag=f"py3-none-{local_platform()}")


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
    bundler = ["delocate.cmd.delocate_wheel"] if MAC else ["auditwheel", "repair", "--strip"]
    with tempfile.TemporaryDirectory(prefix="miai-") as folder:
        plain = hatchling.build.build_wheel(folder)
        run(Path(folder), sys.executable, "-m", *bundler, "--wheel-dir", "bundled", plain)
        (wheel,) = Path(folder, "bundled").iterdir()
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, wheel_directory)
        return wheel.name
