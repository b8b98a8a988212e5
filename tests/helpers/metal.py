"""The Metal emulator (tests/emulators/metal)."""

import functools
import os

import emulators
from support import BUILD

OPTIONS = ["--backend", "metal"]

conform = functools.partial(emulators.conform, "metal")


def variables():
    return {
        "LD_PRELOAD": str(BUILD / "tests/emulators/metal/.libs/emulator.so"),
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }
