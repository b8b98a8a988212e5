"""The seeds of a session's runs, on which all random numbers depend."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from helpers import manifest

import miai

NOISE = manifest({"x": ("u64", ["batch"])}, [("RunSeed", [], "seed"), ("Threefry", ["seed", "x"], "y")])
X = {"x": np.arange(1, dtype=np.uint64)}


def sequence(**config):
    session = miai.Session(NOISE, backend="cpu", threads=1, config=config)
    return [int(session.run(X)["y"][0]) for _ in range(50)]


def test_a_seed_repeats_the_sequence_of_runs():
    assert sequence(seed=3) == sequence(seed=3)
    assert len({*sequence(seed=3), *sequence(seed=4), *sequence(), *sequence()}) == 200


def test_threads_do_not_repeat_each_other():
    session = miai.Session(NOISE, backend="cpu", threads=1, config={"seed": 3})
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(lambda _: int(session.run(X)["y"][0]), range(50)))
    assert sorted(drawn) == sorted(sequence(seed=3))


def test_a_batcher_draws_anew_for_each_batch():
    with miai.Batcher(miai.Session(NOISE, backend="cpu", threads=1, config={"seed": 3})) as batcher:
        assert [int(batcher.run(X)["y"][0]) for _ in range(50)] == sequence(seed=3)


def test_the_plans_of_new_lengths_draw_like_the_first():
    session = miai.Session(NOISE, backend="cpu", threads=1, config={"seed": 3})
    drawn = [session.run({"x": np.arange(length, dtype=np.uint64)})["y"] for length in range(1, 51)]
    assert [int(y[0]) for y in drawn] == sequence(seed=3)
