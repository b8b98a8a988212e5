"""The published KataGo networks under MIAI_TEST_DATA, and KataGo's own outputs for them."""

import runpy
import sys
from unittest import mock

import pytest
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
    # The comparison runs in this process, since starting Python takes longer than most of these networks do.
    judge = str(data / "tools" / "compare.py")
    arguments = [data / "expected" / net / positions, results, inputs] + ["--half"] * ("half" in options)
    with mock.patch.object(sys, "argv", [judge, *map(str, arguments)]), pytest.raises(SystemExit) as ended:
        runpy.run_path(judge, run_name="__main__")
    assert not ended.value.code, "the outputs differ from KataGo's; see the captured output"
