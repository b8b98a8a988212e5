"""miai.tune, on backend `cpu`."""

import math
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import CONNECT4, unary

import miai


def test_it_stores_tunings_for_the_shapes_that_it_is_given(tmp_path):
    settings = {"backend": "cpu", "threads": 1, "config": {"cache_dir": tmp_path}}
    boards = {"board": np.zeros((3, 3, 6, 7), np.float32)}

    def tuned_nodes():
        return miai.Session(CONNECT4, **settings).info(boards)["plan"]["placement"][0]["tuned_node_count"]

    assert tuned_nodes() == 0
    report = miai.tune(CONNECT4, boards, seconds=0.2, **settings)
    assert (report["passed"], report["budget_seconds"]) == (True, 0.2)
    assert {shape["batch"] for shape in report["shapes"]} == {3}
    assert tuned_nodes() > 0
    report = miai.tune(CONNECT4, dims={"batch": 2}, seconds=0.1, **settings)
    assert {shape["batch"] for shape in report["shapes"]} == {2}


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"seconds": 0}, miai.UsageError, "seconds"),
        ({"seconds": math.nan}, miai.UsageError, "seconds"),
        ({"inputs": {"x": [1]}, "dims": {"n": 1}}, miai.UsageError, "dims"),
        ({"backend": "absent"}, miai.BackendError, "absent"),
    ],
)
def test_what_is_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        miai.tune(unary("Neg"), **arguments)


@pytest.fixture
def long_tuning(tmp_path):
    """A Python that is in the middle of an hour's tuning, as the leader of a process group."""
    script = f"""
import signal, miai
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: None)
try:
    miai.tune({str(CONNECT4)!r}, seconds=3600, backend="cpu", threads=1, config={{"cache_dir": {str(tmp_path)!r}}})
except (KeyboardInterrupt, miai.BackendError) as error:
    print(repr(error))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, process_group=0) as caller:
        while caller.poll() is None and not list(tmp_path.glob("tunings/in-flight/*")):
            time.sleep(0.01)
        yield caller
        caller.kill()


def test_an_interrupt_ends_it_and_its_child(long_tuning):
    long_tuning.send_signal(signal.SIGINT)
    assert long_tuning.communicate(timeout=60)[0] == "KeyboardInterrupt()\n"  # the child shares that pipe


def test_the_caller_survives_the_tuners_death(long_tuning):
    os.killpg(long_tuning.pid, signal.SIGTERM)
    assert "BackendError('the backend crashed with signal 15" in long_tuning.communicate(timeout=60)[0]
