"""The CUDA emulator (tests/emulators/cuda). A test with the marker `cuda` has its variables already."""

import functools
import os

import emulators
from support import BUILD

LIBRARIES = BUILD / "tests/emulators/cuda/lib"
OPTIONS = ["--backend", "cuda"]

conform = functools.partial(emulators.conform, "cuda")


def variables(devices="sm_90", fault=""):
    return {
        "LD_LIBRARY_PATH": ":".join(filter(None, [str(LIBRARIES), os.environ.get("LD_LIBRARY_PATH")])),
        "CUDA_EMULATOR_DEVICES": devices,
        "CUDA_EMULATOR_FAULT": fault,
    }


class Log:
    """What the fixture `cuda_log` gives. The emulator's README lists the events."""

    def __init__(self, path):
        self.path = path
        self.clear()

    def clear(self):
        self.path.write_text("")

    def events(self, *kinds):
        """Each line that starts with one of these words, as a list of words."""
        return [words for words in map(str.split, self.path.read_text().splitlines()) if words[0] in kinds]

    def runs(self):
        """The work in streams between one wait and the next, wherever it includes a kernel or a call of cuBLASLt."""
        runs = [[]]
        for words in self.events("upload", "launch", "instantiate", "graph", "replay", "cublas", "download", "wait"):
            if words == ["wait"]:
                runs.append([])
            else:
                runs[-1].append(words)
        return [run for run in runs if any(words[0] in ("launch", "replay", "cublas") for words in run)]

    def last_kernels(self):
        """The names of the last run's kernels. Those that use tensor cores end in +mma."""
        return [words[1] for words in self.runs()[-1] if words[0] in ("launch", "replay")]
