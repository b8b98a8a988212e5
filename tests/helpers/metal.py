"""The Metal emulator (tests/emulators/metal), and copies of the Metal plugin with a fault planted in them."""

import json
import os
import shutil

from installation import run
from support import BUILD, SOURCE, miai, validate

OPTIONS = ["--backend", "metal"]


def variables():
    return {
        "LD_PRELOAD": str(BUILD / "tests/emulators/metal/.libs/emulator.so"),
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }


def conform(*options, filters=(), status=0, env=None):
    chosen = [word for each in filters for word in ("--filter", each)]
    done = miai("conform", *OPTIONS, *options, *chosen, "--timeout", 600, "--json", status=status, env=env)
    report = json.loads(done.stdout)
    validate(report, "conform")
    return report


class PluginCopy:
    """The driver's sources, the text of the kernels as the build embedded it, and their objects."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(SOURCE / "plugins/metal", folder / "metal")
        shutil.copy(BUILD / "plugins/metal/sources.c", folder / "metal/prelude.c")
        shutil.copy(BUILD / "plugins/gpu/sources.c", folder / "metal/kernels.c")
        self.sources = sorted(folder.glob("metal/*.c"))
        self.compile("-c", *self.sources)

    def compile(self, *arguments):
        folders = [self.folder, SOURCE / "include", SOURCE / "plugins", BUILD / "plugins"]
        run("cc", "-fPIC", *[f"-I{each}" for each in folders], *arguments, cwd=self.folder)

    def build(self, folder, name, old, new):
        """Links the plugin with each `old` in one file replaced. Returns the variables that make miai load it."""
        text = (self.folder / "metal" / name).read_text()
        assert old in text, f"the fault no longer fits {name}"
        (folder / name).write_text(text.replace(old, new))
        parts = [folder / name if each.name == name else f"{each.stem}.o" for each in self.sources]
        libraries = [BUILD / "plugins/gpu/.libs/libgpu.a", *run("pkg-config", "--libs", "libxxhash").split(), "-lm"]
        self.compile("-shared", *parts, *libraries, "-o", folder / "miai-metal.so")
        return {"MIAI_PLUGIN_PATH": f"{folder}:{os.environ['MIAI_PLUGIN_PATH']}"}
