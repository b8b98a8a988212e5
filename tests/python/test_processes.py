"""Threads, pickles, forks and the interpreter's exit."""

import json
import multiprocessing
import os
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import CONNECT4, manifest, python, unary

import miai

BOARDS = {"board": (np.random.default_rng(0).random((8, 3, 6, 7)) < 0.25).astype(np.float32)}


@contextmanager
def runs_under_way(session, count):
    """Holds that many runs of Neg inside backend `probe`. No Python could go on if one of them had the GIL."""
    (arrivals, arrive), (released, release) = os.pipe(), os.pipe()
    with ThreadPoolExecutor(count) as pool:
        runs = [pool.submit(session.run, {"x": [arrive, released, i]}) for i in range(count)]
        for run in runs:
            run.add_done_callback(lambda _: os.write(arrive, b"-"))  # so that a run that fails is no hang
        for _ in runs:
            os.read(arrivals, 1)
        try:
            assert not any(run.done() for run in runs)
            yield
        finally:
            os.write(release, bytes(count))
        assert [run.result()["y"][2] for run in runs] == list(range(count))
    for end in (arrivals, arrive, released, release):
        os.close(end)


def test_threads_are_inside_one_session_at_once_and_survive_its_close(probe):
    session = miai.Session(unary("Neg", "i32"), **probe)
    with runs_under_way(session, 4):
        session.close()


def test_threads_get_their_own_results():
    session = pickle.loads(pickle.dumps(miai.Session(unary("Neg", "i64"), backend="cpu", threads=2)))

    def is_right(number):
        given = np.arange(number % 7 * 1000) + number
        return np.array_equal(session.run({"x": given}, copy=number % 3 == 0)["y"], -given)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(600)))


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs Linux")
def test_close_and_collection_end_the_threads():
    script = f"""
import gc, os, time, miai
gc.disable()
def extra(wanted):
    for _ in range(10000):  # a thread that was joined may be listed a little longer
        if (count := len(os.listdir("/proc/self/task")) - before) == wanted:
            break
        time.sleep(0.001)
    return count
before = len(os.listdir("/proc/self/task"))
closed, dropped, lender = (miai.Session({unary("Neg")}, backend="cpu", threads=3) for _ in range(3))
kept = [closed.run({{"x": [1]}}), dropped.run({{"x": [1]}}), lender.run({{"x": [1]}}, copy=False)]
print(extra(6)); closed.close()
print(extra(4)); del dropped
print(extra(2)); lender.close()
print(extra(2)); del kept
print(extra(0))
"""
    assert python("-c", script).stdout.split() == ["6", "4", "2", "2", "0"]


def test_a_pickle_has_absolute_paths_and_no_weights(tmp_path, monkeypatch, plugins):
    shutil.copytree(CONNECT4.parent, tmp_path / "model")
    shutil.copytree(plugins, tmp_path / "plugins")
    (tmp_path / "config.json").write_text('{"threads": 3}')
    monkeypatch.chdir(tmp_path)
    settings = {"backend": ["cpu", "probe"], "config": {"plugin_path": "plugins"}, "config_file": "config.json"}
    session = miai.Session("model/connect4.json", **settings)
    monkeypatch.chdir("/")
    pickled = pickle.dumps(session)
    assert len(pickled) < 2000
    copy = pickle.loads(pickled)
    assert copy.info() == session.info()
    assert np.array_equal(copy.run(BOARDS)["policy"], session.run(BOARDS)["policy"])

    shutil.rmtree(tmp_path / "model")
    orphan = pickle.loads(pickled)
    with pytest.raises(miai.FileError, match="connect4"):
        orphan.run(BOARDS)


def test_a_pool_of_spawned_processes():
    session = miai.Session(CONNECT4, backend="cpu", threads=2)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert np.array_equal(pool.apply(session.run, [BOARDS])["policy"], session.run(BOARDS)["policy"])
        with pytest.raises(miai.InputError, match="missing"):
            pool.apply(session.run, [{}])


def in_forked_child(function):
    child = multiprocessing.get_context("fork").Process(target=function, daemon=True)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_forked_child_runs_closes_and_drops_sessions():
    sessions = [miai.Session(CONNECT4, backend="cpu", threads=3) for _ in range(3)]
    views = [session.run(BOARDS, copy=False)["policy"] for session in sessions]
    wanted = views[0].copy()

    def child():
        assert np.array_equal(sessions[0].run(BOARDS)["policy"], wanted)
        sessions[0].close()
        sessions[1].close()
        sessions.clear()
        assert all(np.array_equal(view, wanted) for view in views)
        views.clear()

    in_forked_child(child)
    assert np.array_equal(sessions[0].run(BOARDS)["policy"], wanted)


def publish(path, bias):
    """Replaces a model as a trainer does. It adds `bias`."""
    constants = {"b": {"dtype": "f32", "shape": [1], "values": [bias]}}
    path.with_name("next").write_bytes(manifest({"x": ("f32", ["n"])}, [("Add", ["x", "b"], "y")], constants=constants))
    return path.with_name("next").replace(path)


def test_a_forked_child_runs_the_sessions_own_weights(tmp_path):
    session = miai.Session(publish(tmp_path / "latest.json", 1), backend="cpu")
    session.run({"x": [0]})
    publish(tmp_path / "latest.json", 2)

    def child():
        assert [list(session.run({"x": x})["y"]) for x in ([0], [1, 2])] == [[1], [2, 3]]

    in_forked_child(child)


def test_a_pickled_copy_refuses_other_weights(tmp_path):
    path = publish(tmp_path / "latest.json", 1)
    pickled = pickle.dumps(miai.Session(path, backend="cpu"))
    publish(path, 2)
    for copy in (pickle.loads(pickled), pickle.loads(pickle.dumps(pickle.loads(pickled)))):
        with pytest.raises(miai.FileError, match="holds another model"):
            copy.run({"x": [0]})
    path.write_text(json.dumps(json.loads(publish(path, 1).read_text()), indent=2))
    assert pickle.loads(pickled).run({"x": [0]})["y"] == 1


def test_a_fork_while_other_threads_run_and_load():
    session = miai.Session(CONNECT4, backend="cpu", threads=2)
    # Refusing this is nearly all parsing, under a lock that the whole library shares.
    long_manifest = b'{"miai": [' + b"1.5," * 200_000 + b"1]}"
    stop = threading.Event()

    def load():
        while not stop.is_set():
            with pytest.raises(miai.ModelError):
                miai.Session(long_manifest)

    def run():
        while not stop.is_set():
            session.run(BOARDS)

    with ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(load), pool.submit(run)]
        try:
            for _ in range(5):
                in_forked_child(lambda: session.run(BOARDS))
        finally:
            stop.set()
    assert [each.result() for each in busy] == [None, None]


def test_a_forked_child_refuses_the_parents_gpu(plugins):
    script = f"""
import os, miai
model, config = {unary("Sqrt")}, {{"plugin_path": {str(plugins)!r}}}
session = miai.Session(model, backend="gpu", config=config)
if os.fork() == 0:
    for use in (
        lambda: session.run({{"x": [4]}}),
        lambda: miai.Session(model, backend="gpu", config=config),
        lambda: miai.Session(model, config=config),
    ):
        try:
            use()
            print("opened")
        except miai.BackendError as error:
            print("spawn" in str(error))
else:
    print(os.wait()[1], session.run({{"x": [4]}})["y"])
"""
    assert python("-c", script).stdout.split() == ["True", "True", "opened", "0", "[4.]"]


def test_exit_with_runs_under_way(plugins):
    script = f"""
import atexit, logging, os, threading, numpy
atexit.register(lambda: print(view, fast.run({{"x": [2]}})["y"]))  # before miai's own, so it runs after them
import miai
logging.disable()
probe = {{"backend": "probe", "config": {{"plugin_path": {str(plugins)!r}}}}}
stuck, logs = miai.Session({unary("Neg", "i32")}, **probe), miai.Session({unary("Abs", "i32")}, **probe)
fast = miai.Session({unary("Neg")}, backend="cpu", threads=2)
view = fast.run({{"x": [1]}}, copy=False)["y"]
def forever(session, x):
    while True:
        session.run({{"x": x}})
(arrivals, arrive), (released, _) = os.pipe(), os.pipe()
for arguments in ((logs, [0]), (fast, numpy.ones(1 << 20, "f4")), (stuck, [arrive, released])):
    threading.Thread(target=forever, args=arguments, daemon=True).start()
os.read(arrivals, 1)
"""
    done = python("-c", script)
    assert (done.stdout, done.stderr) == ("[-1.] [-2.]\n", "")
