"""`miai exec` as a launcher: the environment, the settings, streams, signals and the exit status."""

import fcntl
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import exec_client
import faulty
import numpy as np
import pytest
from exec_client import LIBRARY, NATIVE_ONLY, PATIENCE, build_client, miai_exec, network, started
from installation import run
from onnx_models import helper, make_model
from support import BUILD, SANITIZED, miai

pytestmark = NATIVE_ONLY
client, workplace = exec_client.client, exec_client.workplace  # fixtures
with_other_programs = pytest.mark.skipif(SANITIZED, reason="only a sanitized program can load this build's library")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it tests the ELF loader or a call of Linux")


def test_streams_and_status_are_the_programs(client):
    done = miai_exec([], client, "load", "net.onnx", "run", 1, "wait", "exit", 42, input="a line\n", status=42)
    assert done.stdout == "waiting\na line\n"
    assert done.stderr.startswith("miai: net.onnx runs on cpu (") and done.stderr.count("\n") == 1


def test_the_options_end_at_the_command(client):
    assert miai("exec", client, "--help", "--json", "exit", 7, status=7).stdout == ""


def test_a_program_that_never_calls_miai_gets_a_warning(client):
    assert "warning: the program never called miai" in miai_exec([], client).stderr


@pytest.mark.parametrize(("name", "status"), [("absent-program", 127), ("./absent", 127), ("./net.onnx", 126)])
def test_a_command_that_cannot_start(name, status):
    done = miai_exec([], name, status=status)
    assert done.stderr.startswith(f'miai: cannot run "{name}": ') and done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("--backend absent", 3, "'absent' could not be loaded"),
        ("--device 7", 3, "7"),
        ("--set cpu.isa=absent", 2, "cpu.isa must be one of"),
        ("--set thread=1", 2, "unknown key 'thread'"),
        ("--precision double", 2, "precision must be one of"),
        ("--config absent.json", 2, "absent.json"),
        ("--config /dev/null", 2, "regular file"),
        ("--check 0", 2, "above 0"),
        ("--check 1 --against absent", 3, "'absent' could not be loaded"),
        ("--against cpu", 2, "needs --check"),
        ("--record net.onnx/below", 2, "cannot write there"),
        ("--check 1 --reproducer net.onnx", 2, "cannot write there"),
        ("--json", 2, "unknown option"),
    ],
)
def test_a_bad_option_is_refused_before_the_program_starts(client, options, status, cause):
    done = miai_exec(options.split(), client, "version", status=status)
    assert done.stdout == "" and cause in done.stderr


def test_a_missing_command_or_temporary_folder_is_named(client):
    assert "COMMAND is missing" in miai("exec", "--", status=2).stderr
    assert "set TMPDIR" in miai_exec([], client, status=2, env={"TMPDIR": "absent"}).stderr


def test_settings_with_relative_paths_survive_a_change_of_directory(client, tmp_path):
    Path("plugins").symlink_to(faulty.FOLDER)
    Path("my.json").write_text(json.dumps({"lowering": "always", "threads": 2}))
    options = ["--config", "my.json", "--backend", "faulty", "--set", "plugin_path=plugins", "--threads", 3]
    done = miai_exec(options, client, "chdir", "/", "load", tmp_path / "net.onnx", env={"TMPDIR": "tmp"})
    assert "runs on faulty (" in done.stderr and "lowering always, threads 3\n" in done.stderr


def test_the_config_file_chooses_the_backend(client):
    Path("my.json").write_text(json.dumps({"backend": "reference"}))
    done = miai("exec", "--", client, "load", "net.onnx", env={"MIAI_CONFIG": "my.json"})
    assert "runs on reference (" in done.stderr


def test_debug_messages_need_verbose(client):
    assert "debug" not in miai_exec([], client, "load", "net.onnx").stderr
    assert "miai: debug: cpu: taking " in miai_exec(["--verbose"], client, "load", "net.onnx").stderr


@pytest.mark.parametrize("options", [[], ["--check", "5"]])
def test_each_model_is_announced_once_by_any_process(client, options):
    Path("other.onnx").write_bytes(network(2).SerializeToString())
    steps = ["close-files", "fork", *["load", "net.onnx"] * 3, "memory", "other.onnx", "raise", signal.SIGKILL.value]
    done = miai_exec(options, client, *steps, status=-signal.SIGKILL)
    assert done.stderr.count(" runs on cpu ") == 2 and done.stderr.count("net.onnx") == 1


def test_a_refusal_is_printed_once_with_every_reason(client):
    nodes = [helper.make_node(op, ["x"], [op], domain="example") for op in ("First", "Second")]
    Path("odd.onnx").write_bytes(make_model(nodes, {"x": np.float32([1])}, ["First", "Second"]).SerializeToString())
    done = miai_exec([], client, "load", "odd.onnx", "load", "odd.onnx")
    assert done.stdout == "refused\nrefused\n"
    assert done.stderr.startswith("miai: cannot run odd.onnx: ") and done.stderr.count("odd.onnx") == 1
    assert "First" in done.stderr and "Second" in done.stderr


# ---- The loader ----


@with_other_programs
@on_linux
def test_the_users_variables_are_kept():
    own = {"LD_PRELOAD": "libm.so.6", "LD_LIBRARY_PATH": "/own/lib", "PYTHONPATH": "/own/python"}
    done = miai_exec([], "sh", "-c", "env | cat", env=own)
    seen = dict(line.split("=", 1) for line in done.stdout.splitlines() if "=" in line)
    library = LIBRARY.resolve()
    assert seen["LD_PRELOAD"] == f"{library}/libonnxruntime.so.1:libm.so.6"
    assert seen["LD_LIBRARY_PATH"].startswith(f"{library}:") and seen["LD_LIBRARY_PATH"].endswith(":/own/lib")
    assert seen["PYTHONPATH"] == f"{library}/python:/own/python"
    assert seen["ORT_DYLIB_PATH"] == f"{library}/libonnxruntime.so.1"
    assert done.stderr.count("\n") == 1  # only that miai was never called


@with_other_programs
def test_python_imports_miai_also_in_a_child_of_the_program():
    code = "import onnxruntime; onnxruntime.InferenceSession('net.onnx')"
    assert "net.onnx runs on cpu" in miai_exec([], "sh", "-c", '"$0" -c "$1" 2>&-; true', sys.executable, code).stderr


@with_other_programs
def test_an_inner_exec_has_only_its_own_settings(client):
    done = miai_exec(["--set", "lowering=always"], BUILD / "miai", "exec", "--", client, "load", "net.onnx")
    assert "lowering auto" in done.stderr


@on_linux
@pytest.mark.parametrize("soname", ["libonnxruntime.so", "libonnxruntime.so.1"])
def test_miai_beats_the_rpath_of_a_wheel(tmp_path, soname):
    Path("own.c").write_text(
        'static const char *version(void) { return "its own"; }\n'
        "static struct { void *api; const char *(*version)(void); } base = {0, version};\n"
        "void *OrtGetApiBase(void) { return &base; }\n"
    )
    Path("own.map").write_text("VERS_1.23.2 { global: OrtGetApiBase; local: *; };")
    run("cc", "-shared", "-fPIC", "own.c", f"-Wl,-soname,{soname},--version-script=own.map", "-o", soname, cwd=".")
    program = build_client(tmp_path / "bundled", tmp_path / soname, f"-Wl,--disable-new-dtags,-rpath,{tmp_path}")
    assert run(program, "version", LD_LIBRARY_PATH=str(LIBRARY)) == "its own\n"
    done = miai_exec([], program, "load", "net.onnx", "run", 1)
    assert done.stderr.startswith("miai: net.onnx runs on cpu") and done.stderr.count("\n") == 1


@on_linux
@pytest.mark.parametrize("place", ["miai/onnxruntime", "onnxruntime"])
def test_a_moved_installation_with_a_space_in_its_path(client, tmp_path, place):
    def run_moved(**variables):
        words = [BUILD / "cli/.libs/miai", "exec", "--backend", "cpu", client, "load", "net.onnx"]
        variables |= {"LD_LIBRARY_PATH": str(folder), "MIAI_PLUGIN_PATH": str(BUILD / "plugins/.libs")}
        return subprocess.run(words, env=os.environ | variables, capture_output=True, text=True, timeout=PATIENCE)

    folder = tmp_path / "my apps/lib"
    (folder / place).mkdir(parents=True)
    shutil.copy(BUILD / "core/.libs/libmiai.so.0", folder)
    assert "ONNX Runtime library is not installed" in run_moved().stderr
    shutil.copy(LIBRARY / "libonnxruntime.so.1", folder / place)
    done = run_moved()
    assert done.returncode == 0 and done.stderr.startswith("miai: net.onnx runs on cpu"), done.stderr
    assert (folder / place / "libonnxruntime.so.1").exists()  # removing the link to it left it alone
    done = run_moved(TMPDIR=str(folder.parent))
    assert done.returncode == 2 and "set TMPDIR to a folder without one" in done.stderr


# ---- Signals and files ----


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_ends_the_program_and_then_the_command(client, number):
    with started([], client, "wait", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(number)
        assert process.wait(PATIENCE) == -number
        assert process.stdout.read() == ""


def settle(process):
    """A signal to the command alone comes back only after any earlier one has been dealt with."""
    time.sleep(0.2)
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == "USR\n"


@pytest.mark.parametrize("route", ["process", "group", "terminal"])
def test_a_signal_arrives_once(client, route):
    keyboard, terminal = pty.openpty()
    send = {
        "process": lambda: process.send_signal(signal.SIGINT),
        "group": lambda: os.killpg(process.pid, signal.SIGINT),
        "terminal": lambda: os.write(keyboard, b"\x03"),
    }[route]
    with started(
        [], client, "signals", "wait", preexec_fn=lambda: fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    ) as process:
        assert process.stdout.readline() == "waiting\n"
        for _ in range(2):
            settle(process)
            send()
            assert process.stdout.readline() == "INT\n"
        settle(process)
        assert process.communicate("end\n", PATIENCE)[0] == "end\n" and process.returncode == 0
    os.close(keyboard)
    os.close(terminal)


@with_other_programs
@on_linux
def test_the_program_inherits_the_same_signals_and_files():
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os.close(0)

    for command in ["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]:
        alone = subprocess.run(command, capture_output=True, text=True, preexec_fn=prepare).stdout
        assert alone and miai_exec([], *command, preexec_fn=prepare).stdout == alone


def test_a_reader_sees_the_end_of_the_programs_output(client):
    with started(["--check", "1"], client, "load", "net.onnx", "run", 1, "close-output", "wait") as process:
        assert process.stdout.read() == "" and process.poll() is None
        process.stdin.close()
        assert process.wait(PATIENCE) == 0


@on_linux
@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_killing_the_command_leaves_no_program_and_no_files(client, tmp_path, kill):
    with started(["--check", "1"], client, "load", "net.onnx", "run", 1, "wait") as process:
        assert process.stdout.readline() == "waiting\n"
        (folder,) = tmp_path.glob("tmp/miai-exec-*")
        assert folder.stat().st_mode & 0o777 == 0o700
        kill(process.pid, signal.SIGKILL)
        assert process.stdout.read() == ""  # the fixture waits for the folder to go
