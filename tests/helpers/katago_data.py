"""The published KataGo networks under MIAI_TEST_DATA, and KataGo's own outputs for them."""

import subprocess
import sys

from support import external_data, miai

NETS = [
    "g170-b6c96",
    "b7c96h3tfrs",
    "b7c96h6kv3tflrs",
    "tiny-meta",
    "tiny-nbt-v14",
    "tiny-nbt-v16",
    "tiny-overflow",
    "tiny-res",
    "tiny-transformer",
]


def net_file(net):
    (path,) = external_data("katago", "nets").glob(f"{net}.*.gz")
    return path


def assert_matches_katago(folder, model, net, positions, *options):
    data, results = external_data("katago"), folder / "out"
    inputs = data / "positions" / positions
    miai("run", model, "--input-dir", inputs, "--output-dir", results, *options)
    judge = [sys.executable, data / "tools" / "compare.py", data / "expected" / net / positions, results, inputs]
    done = subprocess.run(judge + ["--half"] * ("half" in options), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
