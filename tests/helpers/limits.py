"""Models that ask for too much memory, and a command that runs under a memory cap."""

import functools
import json
import os
import resource
import sys

from bad_input import refused
from support import SANITIZED

CAP = 2 * 10**9
HUGE = [2**19, 2**19]  # a terabyte of f32
MIB = 2**20
TENSOR_LIMIT = "limit of 16 GiB for one tensor"


def capped():
    """Options for the command. The sanitizer needs terabytes of addresses, so there its own limit stands in."""
    if SANITIZED:
        return {"env": {"ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:hard_rss_limit_mb={CAP // MIB}"}}
    cap = functools.partial(resource.setrlimit, resource.RLIMIT_AS, (CAP, CAP))
    return {"preexec_fn": cap} if sys.platform == "linux" else {}


def stopped(*args, saying, **options):
    assert "out of memory" not in refused(*args, "--threads", 1, saying=[saying], **capped(), **options)


def written(path, content):
    path.write_bytes(content)
    return path


def manifest(folder, shape=(1,), dtype="f32", **changes):
    document = {"miai": 1, "inputs": [declared("x", shape, dtype)], "nodes": [], "outputs": ["x"], **changes}
    return written(folder / "model.json", json.dumps(document).encode())


def declared(name, shape, dtype="f32"):
    return {"name": name, "dtype": dtype, "shape": shape}
