"""Packs a build with this script, for a machine that has no network and cannot build."""

from __future__ import annotations

import re
import subprocess
import sys
import tarfile
from pathlib import Path

from qualify.command import DEMO_MODEL, LIBRARIES, PLUGINS, PROGRAM, SOURCE, Miai, QualifyError

# These must be the machine's own, which its drivers were built for.
SYSTEM_LIBRARIES = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s))\.so")
ICD_LOADER = "libOpenCL.so.1"  # containers often have a vendor's driver without it


def needed_libraries(miai: Miai, binaries: list[Path]) -> dict[str, str]:
    listed = subprocess.run(["ldd", *binaries], capture_output=True, text=True, env=miai.variables).stdout
    known = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout
    found = dict(re.findall(r"(\S+) => (/.*) \(0x", listed))
    found.update(re.findall(rf"({ICD_LOADER}) .* => (/.*)", known)[:1])
    return {name: path for name, path in found.items() if not SYSTEM_LIBRARIES.match(name)}


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def pack(miai: Miai, archive: Path) -> None:
    """The archive has the layout of a built tree."""
    if not miai.build or sys.platform != "linux":
        raise QualifyError("--pack needs Linux, and a build folder's miai")
    plugins = [*(miai.build / PLUGINS).glob("miai-*.so"), *(miai.build / PLUGINS).glob("miai-*-probe")]
    sources = [SOURCE / "scripts/qualify-gpu", *Path(__file__).parent.glob("*.py"), SOURCE / "LICENSE"]
    sources += [DEMO_MODEL, DEMO_MODEL.with_suffix(".safetensors")]
    files = {str(path.relative_to(SOURCE)): path for path in sources}
    files.update({f"build/{path.relative_to(miai.build)}": path for path in [miai.build / PROGRAM, *plugins]})
    for name, library in needed_libraries(miai, [miai.program, *plugins]).items():
        files[f"build/{LIBRARIES}/{name}"] = Path(library)
    with tarfile.open(archive, "w:gz", compresslevel=3, dereference=True) as packed:
        for name, path in files.items():
            packed.add(path, f"miai-qualify/{name}", filter=without_owner)
    size = archive.stat().st_size / 2**20
    print(f"Wrote {archive}, of {size:.0f} MiB. Unpack it, and run miai-qualify/scripts/qualify-gpu")
