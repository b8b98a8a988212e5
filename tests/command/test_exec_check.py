"""`miai exec --check` and `--record`, on a live program."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import exec_client
import faulty
import numpy as np
import pytest
from exec_client import NATIVE_ONLY, PATIENCE, miai_exec, network, printed_commands, started, wait_until
from onnx_models import helper, make_model, onnx
from onnx_text import text_model
from support import SANITIZED, miai

pytestmark = NATIVE_ONLY
client, workplace = exec_client.client, exec_client.workplace  # fixtures
WRONG = faulty.options("vector_tail")
ENDLESS = ["--against", "faulty", *faulty.options("hang")[2:]]  # a comparison that never ends


def input_of_run(number, rows=2):
    return np.arange(number, number + 20 * rows, dtype=np.float32).reshape(rows, 20)


def test_every_nth_run_is_compared_in_all_processes_and_sessions(client):
    steps = ["close-files", "fork", "load", "net.onnx", "run", 4, "memory", "net.onnx", "run", 3, "exit", 5]
    done = miai_exec(["--check", 3], client, *steps, status=5)
    assert done.stdout == "" and done.stderr.endswith("miai: compared 4 of 14 runs with reference: 4 agreed\n")
    assert not Path("miai-mismatch").exists()


def test_too_few_runs_get_a_warning(client):
    done = miai_exec(["--check", 10], client, "load", "net.onnx", "run", 9)
    assert "warning: compared 0 of 9 runs" in done.stderr


def test_a_planted_fault_is_caught_and_its_node_named(client):
    done = miai_exec([*WRONG, "--check", 2], client, "load", "net.onnx", "run", 7, status=1)
    assert done.stdout == ""
    assert done.stderr.count("MISMATCH") == 1 and "MISMATCH: run 2 of net.onnx differs from reference" in done.stderr
    assert re.findall(r"^node +(.*)", done.stderr, re.MULTILINE) == ["planted (Add)"]
    assert done.stderr.endswith("compared 3 of 7 runs with reference: 0 agreed, 3 DIFFERED\n")
    x = input_of_run(2)
    right = np.sqrt(x * x + 1).ravel()
    np.testing.assert_array_equal(np.load("miai-mismatch/net/inputs/x.npy"), x)
    np.testing.assert_allclose(np.load("miai-mismatch/net/outputs/y.npy").ravel(), [*right[:32], *[0] * 8], 1e-6)
    whole, small = printed_commands(done.stderr)
    assert small[1] == "miai-mismatch/net/reproducer/reproducer.json"
    for command in whole, small:
        assert "planted (Add)" in miai(*command, status=1).stdout
        miai(*command, "--set", "faulty.fault=none")


def test_a_model_with_a_loop_is_checked_and_recorded(client):
    model = text_model("""g (float[batch, 20] x) => (float[batch, 20] y) {
        trips = int 3
        y = Loop(trips, "", x) <body = g (int64 i, bool c, v) => (c, planted) { planted = Add(v, x) }>
    }""")
    onnx.save(model, "loop.onnx")
    done = miai_exec([*WRONG, "--check", 1], client, "load", "loop.onnx", "run", 1, status=1)
    assert re.findall(r"^node +(.*)", done.stderr, re.MULTILINE) == ["planted (Add)"]
    done = miai_exec(["--check", 1, "--record", "records"], client, "load", "loop.onnx", "run", 1)
    assert "1 agreed" in done.stderr
    miai(*printed_commands(done.stderr)[0])


def test_a_mismatch_is_reported_while_the_program_runs_and_decides_the_status(client):
    options = [*WRONG, "--check", 1, "--against", "cpu", "--reproducer", "-my faults"]
    with started(options, client, "load", "net.onnx", "run", 1, "wait") as process:
        line = next(line for line in process.stderr if line.startswith("reproducer"))
        process.terminate()
        assert process.wait(PATIENCE) == 1
    (command,) = printed_commands(line)
    assert "--against cpu" in line and miai(*command, status=1)


@pytest.mark.skipif(SANITIZED, reason="only a sanitized program can load this build's library")
def test_a_mismatch_that_does_not_come_back_is_saved_too(client):
    """Only the program's own config has the fault."""
    Path("wrong.json").write_text(json.dumps({"faulty.fault": "vector_tail"}))
    options = ["--backend", "faulty", "--set", f"plugin_path={faulty.FOLDER}", "--check", 1]
    done = miai_exec(options, "env", "MIAI_CONFIG=wrong.json", client, "load", "net.onnx", "run", 5, status=1)
    assert done.stderr.count("did not come back") == 3 and "5 DIFFERED" in done.stderr
    assert sorted(os.listdir("miai-mismatch")) == ["net", "net-2", "net-3"]
    assert np.load("miai-mismatch/net-3/outputs/y.npy")[-1, -1] == 0


@pytest.mark.skipif(SANITIZED, reason="only a sanitized program can load this build's library")
def test_a_model_that_rounds_is_judged_by_its_steps(client):
    """The program's small drift crosses Floor's thresholds. A worse fault in the second run then decides."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"], "planted"),
        helper.make_node("Floor", ["product"], ["y"]),
    ]
    weights = {"w": np.eye(20, dtype=np.float32) * np.float32(0.499999)}
    model = make_model(nodes, {"x": input_of_run(1)}, ["y"], constants=weights)
    Path("net.onnx").write_bytes(model.SerializeToString())
    for fault in "none", "drift", "flipped_bit":
        Path(fault).write_text(
            json.dumps({"backend": "faulty", "plugin_path": str(faulty.FOLDER), "faulty.fault": fault})
        )
    for live, again, status in ("drift", "drift", 0), ("none", "flipped_bit", 0), ("drift", "flipped_bit", 1):
        command = ["env", f"MIAI_CONFIG={live}", client, "load", "net.onnx", "run", 1]
        done = miai("exec", "--config", again, "--check", 1, *command, status=status)
        assert ("planted (MatMul)" if status else "1 agreed") in done.stderr


def test_a_model_that_draws_is_compared_on_the_same_numbers(client):
    nodes = [
        helper.make_node("RandomNormalLike", ["x"], ["first"]),
        helper.make_node("Add", ["first", "second"], ["y"]),
    ]
    nodes.insert(0, helper.make_node("RandomUniformLike", ["x"], ["second"], seed=1.0))
    onnx.save(make_model(nodes, {"x": input_of_run(0)}, ["y"]), "noise.onnx")
    assert "3 agreed" in miai_exec(["--check", 1], client, "load", "noise.onnx", "run", 3).stderr


def test_a_run_that_overwrites_its_input_is_no_mismatch(client):
    done = miai_exec(["--check", 1], client, "load", "net.onnx", "in-place", "run", 2)
    assert "2 agreed" in done.stderr


def test_a_run_that_fails_leaves_no_sample(client):
    done = miai_exec(
        [*faulty.options("error"), "--check", 1, "--record", "r"], client, "load", "net.onnx", "run", 1, status=99
    )
    assert "miai: cannot run net.onnx: " in done.stderr and "0 agreed, 1 skipped" in done.stderr
    assert os.listdir("r/net") == ["model.onnx"]


def test_a_run_that_proves_nothing_does_not_count_as_agreeing(client):
    Path("net.onnx").write_bytes(network(-1e9).SerializeToString())  # all NaN
    done = miai_exec(["--check", 1], client, "load", "net.onnx", "run", 1)
    assert "warning: compared 1 of 1 runs with reference: 0 agreed, 1 inconclusive" in done.stderr


def test_a_comparison_that_fails_is_no_pass(client):
    options = ["--check", 1, "--against", "faulty", *faulty.options("crash")[2:]]
    done = miai_exec(options, client, "load", "net.onnx", "run", 2, status=3)
    assert done.stderr.count("cannot compare run 1 of net.onnx") == 1 and "2 could not be compared" in done.stderr


def test_a_slow_comparison_neither_blocks_the_program_nor_fills_the_disk(client, tmp_path):
    with started(["--check", 1, *ENDLESS], client, "load", "net.onnx", "run", 1500, "wait", "exit", 4) as process:
        assert process.stdout.readline() == "waiting\n"
        assert len(list(tmp_path.glob("tmp/*/*-c-*"))) == 1024
        process.stdin.close()
        assert next(line for line in process.stderr if "1024 of its runs are still being checked" in line)
        process.terminate()
        assert process.wait(PATIENCE) == 4
        assert "compared 0 of 1500 runs with faulty: 0 agreed, 1500 skipped" in process.stderr.read()


def test_queued_runs_are_compared_after_ctrl_c(client):
    def allow_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with started(["--check", 1], client, "load", "net.onnx", "run", 20, "wait", preexec_fn=allow_interrupts) as process:
        assert process.stdout.readline() == "waiting\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.stderr.read().endswith("compared 20 of 20 runs with reference: 20 agreed\n")
        assert process.wait(PATIENCE) == -signal.SIGINT


# ---- Recording ----


def test_a_record_has_each_model_once_with_its_largest_sample(client):
    Path("idle.onnx").write_bytes(network(2).SerializeToString())
    steps = ["memory", "net.onnx", "run", 1, "rows", 5, "run", 3, "load", "net.onnx", "rows", 1, "run", 9]
    done = miai_exec(["--record", "my records/new"], client, *steps, "load", "idle.onnx")
    assert done.stdout == "" and sorted(os.listdir("my records/new")) == ["idle", "test"]  # the graph's name
    assert Path("my records/new/test/model.onnx").read_bytes() == Path("net.onnx").read_bytes()
    np.testing.assert_array_equal(np.load("my records/new/test/inputs/x.npy"), input_of_run(4, rows=5))
    commands = printed_commands(done.stderr)
    assert [command[0] for command in commands] == ["check", "tune", "bench"] * 2 and "never ran" in done.stderr
    for command in commands:
        miai(*command, *["--seconds", 0.001] * (command[0] != "check"), "--set", "cache_dir=cache")


def test_a_record_holds_the_external_data_and_replaces_nothing(client):
    onnx.save(network(3), "split.onnx", save_as_external_data=True, location="split.data", size_threshold=0)
    Path("records/split").mkdir(parents=True)
    Path("records/split/model.json").write_text("mine")
    done = miai_exec(["--record", "records", "--check", 1], client, "load", "split.onnx", "run", 1)
    assert "1 agreed" in done.stderr and Path("records/split/model.json").read_text() == "mine"
    Path("split.data").unlink()
    miai("run", *printed_commands(done.stderr)[0][1:], "--output-dir", "out")
    np.testing.assert_allclose(np.load("out/y.npy"), np.sqrt(input_of_run(1) ** 2 + 3), 1e-6)


def test_a_record_is_written_while_the_program_runs(client):
    with started(["--record", "records"], client, "load", "net.onnx", "run", 1, "wait"):
        wait_until(Path("records/net/inputs/x.npy").exists)
    miai("check", "records/net/model.onnx", "--input-dir", "records/net/inputs", "--backend", "cpu")


def test_a_record_that_cannot_be_written_fails_the_command(client):
    with started(["--record", "records"], client, "wait", "load", "net.onnx", "run", 1) as process:
        assert process.stdout.readline() == "waiting\n"
        Path("records").touch()
        assert "cannot record net.onnx: records/net: " in process.communicate(timeout=PATIENCE)[1]
        assert process.returncode == 2


@pytest.mark.skipif(SANITIZED, reason="only a sanitized program can load this build's library")
def test_inputs_whose_names_cannot_name_files_are_recorded():
    names = ["a/b", "a:b", "long" * 100]
    model = make_model([helper.make_node("Sum", names, ["y"])], dict.fromkeys(names, np.float32([0])), ["y"])
    Path("net.onnx").write_bytes(model.SerializeToString())
    code = "import numpy, onnxruntime, sys; onnxruntime.InferenceSession('net.onnx').run(None, "
    code += "{name: numpy.float32([10 ** i]) for i, name in enumerate(sys.argv[1:])})"
    done = miai_exec(["--record", "records"], sys.executable, "-c", code, *names)
    miai("run", *printed_commands(done.stderr)[0][1:], "--output-dir", "out")
    assert np.load("out/y.npy") == 111
