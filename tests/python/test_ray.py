"""examples/ray, on a cluster that can reach nothing but itself."""

import os
import re
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from helpers import CONNECT4, SOURCE, katago_data, python

import miai

pytestmark = pytest.mark.ray

JOB = SOURCE / "examples/ray/batch_job.py"
# The namespace of processes ends every one of Ray's with the test.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def run_job(cluster, *arguments):
    command = [*ISOLATED, sys.executable, SOURCE / "tests/python/ray_cluster.py", cluster, sys.executable, JOB]
    with tempfile.TemporaryDirectory() as folder:  # tmp_path is too long for the name of a socket
        environment = {**os.environ, "RAY_TMPDIR": folder, "HOME": folder}
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, env=environment, timeout=850)
    assert done.returncode == 0, done.stdout + done.stderr
    return re.findall(r"worker \d on node (\w+): \d+ batches", done.stdout)


def outputs_in(folder):
    return {path.stem: np.load(path) for path in folder.glob("*.npy")}


def assert_same_bits(folder, wanted):
    found = outputs_in(folder)
    assert {k: (v.shape, v.tobytes()) for k, v in found.items()} == {
        k: (v.shape, v.tobytes()) for k, v in wanted.items()
    }


@pytest.mark.parametrize(("cluster", "node_count"), [("nodes", 2), ("local", 1)])
def test_two_workers_give_the_bits_of_one_process(tmp_path, cluster, node_count):
    boards = (np.random.default_rng(0).random((50, 3, 6, 7)) < 0.25).astype(np.float32)
    np.save(tmp_path / "board.npy", boards)
    nodes = run_job(cluster, CONNECT4, tmp_path, tmp_path / "out")
    assert (len(nodes), len(set(nodes))) == (2, node_count)
    session = miai.Session(CONNECT4, backend="cpu", threads=1)
    parts = [session.run({"board": boards[start : start + 16]}) for start in range(0, 50, 16)]
    assert_same_bits(tmp_path / "out", {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def test_a_real_network_on_two_nodes(tmp_path):
    data = katago_data()
    net, inputs = data / "nets/g170-b6c96.bin.gz", data / "positions/mixed"
    assert run_job("local", net, inputs, tmp_path / "alone", "--rows", "3", "--workers", "0") == []
    assert len(set(run_job("nodes", net, inputs, tmp_path / "spread", "--rows", "3"))) == 2
    assert_same_bits(tmp_path / "spread", outputs_in(tmp_path / "alone"))
    python(data / "tools/compare.py", data / "expected/g170-b6c96/mixed", tmp_path / "spread", inputs)
