"""Small helpers that the commands of this folder share."""

import argparse
import platform
import re
from pathlib import Path


def cpu_info(field: str) -> str:
    found = re.search(rf"^(?:{field})\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def processor_name() -> str:
    """With the family and model numbers, since a virtual machine often hides the full name."""
    name = cpu_info("model name")
    return f"{name} (family {cpu_info('cpu family')}, model {cpu_info('model')})" if name else platform.machine()


def has_bf16() -> bool:
    """Without these instructions OpenVINO emulates bf16, which is slower than its float32."""
    return "bf16" in cpu_info("flags|Features")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def write_whole(path: Path, text: str) -> None:
    unfinished = path.with_name(f"{path.name}.part")
    unfinished.write_text(text)
    unfinished.replace(path)
