"""Reproducible mode from Python: sessions, the batcher and a host's own float modes."""

import ctypes
import ctypes.util
import platform
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import CONNECT4, unary

import miai

MODE = {"reproducible": True}
BOARDS = (np.arange(40 * 3 * 6 * 7).reshape(40, 3, 6, 7) ** 2 % 11 < 4).astype(np.float32)


def bytes_of(outputs):
    return {name: array.tobytes() for name, array in outputs.items()}


@pytest.fixture(scope="module")
def expected():
    return miai.Session(CONNECT4, backend="reference", config=MODE).run({"board": BOARDS})


def test_a_batchers_answers_do_not_depend_on_their_neighbours(expected):
    with miai.Batcher(miai.Session(CONNECT4, backend="cpu", config=MODE)) as batcher, ThreadPoolExecutor(7) as pool:
        answers = list(pool.map(lambda board: batcher.run({"board": board[None]}), BOARDS))
    assert bytes_of({name: np.concatenate([each[name] for each in answers]) for name in expected}) == bytes_of(expected)


def test_the_callers_rounding_mode_changes_nothing(expected):
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    toward_zero = 0xC00 if platform.machine() == "x86_64" else 0xC00000
    assert libm.fesetround(toward_zero) == 0
    try:
        found = miai.Session(CONNECT4, backend="cpu", threads=3, config=MODE).run({"board": BOARDS})
    finally:
        libm.fesetround(0)
    assert bytes_of(found) == bytes_of(expected)


def test_half_is_refused():
    with pytest.raises(miai.ConfigError, match="not reproducible"):
        miai.Session(unary("Neg"), precision="half", config=MODE)
