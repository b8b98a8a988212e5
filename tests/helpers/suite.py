"""The pytest plugin of all suites: their options, and fixtures that keep tests away from the user's settings."""

import os
import resource
import sys

import cuda
import opencl
import oracle
import pytest
import selection
from installation import Installation, run
from support import BUILD, op_table

# These helpers hold assertions, and pytest shows the values in a failed one only if it is told first.
pytest.register_assert_rewrite("bad_input", "convolutions", "katago_checks", "limits", "patterns", "zobrist_checks")

# Each is a marker and an option, and starts the names of its own files, as in test_cuda_matrix.py.
EMULATORS = ["cuda", "metal"]


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run a sample of each file")
    for emulator in EMULATORS:
        parser.addoption(f"--{emulator}", action="store_true", help=f"run only the tests on the {emulator} emulator")
    parser.addoption("--op", help="run only the tests of this op")
    parser.addoption("--seed", type=int, action="append", help="replay this seed of test_random_graphs.py")


def pytest_ignore_collect(collection_path, config):
    return not config.getoption("op") if collection_path.name == "test_one_op.py" else None


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only under scripts/test --full")
    config.addinivalue_line("markers", "quick: always runs under scripts/test --quick")
    config.addinivalue_line("markers", "unsampled: all of its cases run under the sanitizers")
    config.addinivalue_line("markers", "every_op: runs under scripts/test --op, whichever op is named")
    for emulator in EMULATORS:
        config.addinivalue_line("markers", f"{emulator}: needs that emulator, and runs only under --{emulator}")
    for driver in opencl.DRIVERS:
        config.addinivalue_line("markers", f"{driver}: runs with that OpenCL driver; see opencl.py")
    if (op := config.getoption("op")) and op not in op_table():
        raise pytest.UsageError(f"there is no op named {op}; `miai ops` lists them")
    if op and op not in oracle.OPS:
        raise pytest.UsageError(f"{op} needs a line in tests/helpers/oracle.py")


def is_asked_for(item, config):
    """A test on an emulator runs under that emulator's option, or if its file is one of the emulator's and is named."""
    needed = [each for each in EMULATORS if selection.has_marker(item, each)]
    if chosen := [each for each in EMULATORS if config.getoption(each)]:
        return bool(set(needed) & set(chosen))
    name = item.path.name
    return not needed or (name.startswith(f"test_{needed[0]}") and any(name in path for path in config.args))


def pytest_collection_modifyitems(config, items):
    wanted = [item for item in items if is_asked_for(item, config)]
    kept = selection.chosen(wanted, config.getoption("quick"), config.getoption("op"))
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


@pytest.fixture(autouse=True, scope="session")
def private_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    os.environ.update(XDG_CONFIG_HOME=str(home / "config"), XDG_CACHE_HOME=str(home / "cache"))
    os.environ.pop("MIAI_CONFIG", None)
    # No OpenCL driver or CUDA device, unless a test asks for one: `auto` must not depend on the machine's GPU.
    (home / "no-drivers").mkdir()
    os.environ["OCL_ICD_VENDORS"] = str(home / "no-drivers")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ.pop("MIAI_CACHE_DIR", None)
    if sys.platform == "darwin":  # where drivers cannot be hidden
        (home / "config/miai").mkdir(parents=True)
        (home / "config/miai/config.json").write_text('{"backend": "cpu"}')


@pytest.fixture(autouse=True)
def opencl_driver(request, monkeypatch, tmp_path_factory):
    for driver, variables in opencl.DRIVERS.items():
        if request.node.get_closest_marker(driver):
            for name, value in variables(tmp_path_factory.mktemp("cache")).items():
                monkeypatch.setenv(name, value)


@pytest.fixture(autouse=True)
def cuda_emulator(request, monkeypatch, tmp_path_factory):
    if request.node.get_closest_marker("cuda"):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        monkeypatch.setenv("MIAI_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        for name, value in cuda.variables().items():
            monkeypatch.setenv(name, value)


@pytest.fixture
def cuda_log(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_EMULATOR_LOG", str(tmp_path / "cuda.log"))
    return cuda.Log(tmp_path / "cuda.log")


@pytest.fixture(scope="session")
def staged(tmp_path_factory):
    """This build, installed under a DESTDIR. Tests must not change it."""
    root = tmp_path_factory.mktemp("stage")
    run("make", "-C", BUILD, "install", f"DESTDIR={root}")
    return Installation(root, next(root.rglob("miai.pc")))
