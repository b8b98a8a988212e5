"""miai.Batcher: many threads, errors, closing, interrupts and forks."""

import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import manifest, python, unary

import miai

NEG = unary("Neg", "i32", ("batch", "width"))
TWO_OUTPUTS = manifest({"x": ("f32", ["batch", 2])}, [("Neg", ["x"], "y"), ("Sqrt", ["x"], "z")], "yz")


@pytest.fixture
def session():
    return miai.Session(NEG, backend="cpu", threads=1)


@contextmanager
def held(batcher, queued):
    """Holds one batch inside backend `probe`, with that many one-row runs behind it. Gives their futures."""
    (arrivals, arrive), (released, release) = os.pipe(), os.pipe()
    with ThreadPoolExecutor(queued + 1) as pool:
        runs = [pool.submit(batcher.run, {"x": [[arrive, released, 0]]})]
        runs[0].add_done_callback(lambda _: os.write(arrive, b"-"))  # so that a run that fails is no hang
        os.read(arrivals, 1)
        runs += [pool.submit(batcher.run, {"x": [[arrive, released, i + 1]]}) for i in range(queued)]
        while not all(run.running() for run in runs) and not any(run.done() for run in runs):
            time.sleep(0.01)
        time.sleep(0.5)  # nothing shows that a run has reached the queue
        try:
            yield runs
        finally:
            os.write(release, bytes(queued + 1))
    for end in (arrivals, arrive, released, release):
        os.close(end)


def test_each_thread_gets_its_own_rows(session):
    def work(thread):
        for turn in range(50):
            x = np.arange((1 + turn % 3) * (2 + thread % 2), dtype=np.int32).reshape(1 + turn % 3, -1) + 100 * thread
            np.testing.assert_array_equal(batcher.run({"x": x})["y"], -x, strict=True)

    with miai.Batcher([session, miai.Session(NEG, backend="reference")]) as batcher, ThreadPoolExecutor(12) as pool:
        list(pool.map(work, range(12)))
    assert batcher.counts.rows == 12 * sum(1 + turn % 3 for turn in range(50))


def test_runs_that_wait_are_joined_up_to_the_largest_batch(probe):
    batcher = miai.Batcher(miai.Session(NEG, **probe), largest_batch=4)
    with held(batcher, 7) as runs:
        assert batcher.counts == (1, 1)
    assert [run.result()["y"][0, 2] for run in runs] == list(range(8))
    assert batcher.counts == (3, 8)


def test_close_refuses_new_runs_and_waits_for_queued_ones(probe):
    batcher = miai.Batcher(miai.Session(NEG, **probe))
    with ThreadPoolExecutor(1) as pool, held(batcher, 2) as runs:
        closing = pool.submit(batcher.close)
        with pytest.raises(TimeoutError):
            closing.result(timeout=0.5)
        with pytest.raises(miai.ClosedError):
            batcher.run({"x": [[0, 0, 0]]})
    closing.result()
    assert [run.result()["y"][0, 2] for run in runs] == [0, 1, 2]
    batcher.close()
    for use in (lambda: batcher.run({"x": [[1]]}), batcher.prepare, batcher.__enter__):
        with pytest.raises(miai.ClosedError, match="the batcher is closed"):
            use()


def test_it_outlives_its_session_and_results_outlive_it(session):
    with miai.Batcher(session) as batcher:
        session.close()
        batcher.prepare(dims={"width": 2})
        first, second = batcher.run({"x": [[1, 2]]}), batcher.run({"x": [[3, 4]]})
    assert (first["y"].tolist(), second["y"].tolist()) == ([[-1, -2]], [[-3, -4]])


def test_outputs_can_be_chosen():
    session = miai.Session(TWO_OUTPUTS, backend="cpu")
    assert list(miai.Batcher(session).run({"x": [[4, 9]]})) == ["y", "z"]
    outputs = miai.Batcher(session, output_names=["z"]).run({"x": [[4, 9]]})
    assert {name: array.tolist() for name, array in outputs.items()} == {"z": [[2, 3]]}


@pytest.mark.parametrize(
    ("feed", "words"),
    [({"x": np.zeros((3, 1), np.int32)}, "3 rows"), ({"x": [1]}, "'x'"), ({"w": [[1]]}, "'w'"), ({}, "'x'")],
)
def test_a_bad_run_fails_alone(session, feed, words):
    batcher = miai.Batcher(session, largest_batch=2)
    with pytest.raises(miai.InputError, match=words):
        batcher.run(feed)
    assert batcher.run({"x": [[1]]})["y"] == -1


def test_a_backends_failure_reaches_the_caller(probe):
    with pytest.raises(miai.BackendError, match="the pipes failed"):
        miai.Batcher(miai.Session(NEG, **probe)).run({"x": [[-1, -1]]})


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda _: miai.Batcher([]), miai.UsageError, "at least one session"),
        (lambda _: miai.Batcher("model.onnx"), TypeError, "takes a miai.Session"),
        (lambda s: miai.Batcher(s, largest_batch=0), miai.UsageError, "largest_batch"),
        (lambda s: miai.Batcher(s, batches_in_flight=-1), miai.UsageError, "batches_in_flight"),
        (lambda s: miai.Batcher(s, batches_in_flight=1 << 40), miai.LimitError, "in flight"),
        (lambda s: miai.Batcher(s, output_names="y"), TypeError, "a list"),
        (lambda s: miai.Batcher(s, output_names=["w"]), miai.Error, "'w'"),
        (lambda s: miai.Batcher([s, miai.Session(TWO_OUTPUTS, backend="cpu")]), miai.UsageError, "differ"),
        (lambda s: pickle.dumps(miai.Batcher(s)), TypeError, "send its sessions"),
    ],
)
def test_what_is_refused(session, make, error, words):
    with pytest.raises(error, match=words):
        make(session)


def test_an_interrupt_a_fork_and_exit_with_a_run_under_way(plugins):
    script = f"""
import os, signal, threading, miai
signal.signal(signal.SIGINT, signal.default_int_handler)
session = miai.Session({NEG}, backend="probe", config={{"plugin_path": {str(plugins)!r}}})
batcher = miai.Batcher(session)
(arrivals, arrive), (released, release) = os.pipe(), os.pipe()
feed = {{"x": [[arrive, released, 7]]}}
def interrupt():
    os.read(arrivals, 1)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    os.write(release, b"--")
threading.Thread(target=interrupt).start()
try:
    batcher.run(feed)
except KeyboardInterrupt:
    print("interrupted", batcher.run(feed)["y"][0, 2], flush=True)
os.read(arrivals, 1)
threading.Thread(target=batcher.run, args=[feed], daemon=True).start()
os.read(arrivals, 1)
if os.fork() == 0:
    try:
        batcher.run(feed)
    except miai.ClosedError as error:
        batcher.close()
        print("forked" in str(error))
else:
    os.wait()
"""
    assert python("-c", script).stdout == "interrupted 7\nTrue\n"
