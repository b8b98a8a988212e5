"""Keeps tests away from the user's settings, and leaves out the slowest unless MIAI_TEST_FULL is set."""

import collections
import os
import random
import sys

import opencl
import pytest
from installation import Installation, run
from support import BUILD, FULL, SANITIZED


def pytest_ignore_collect(collection_path):
    return collection_path.name == "test_metal.py" or None  # `make check-metal` names it


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only under scripts/test --full")
    for driver in opencl.DRIVERS:
        config.addinivalue_line("markers", f"{driver}: runs with that OpenCL driver; see opencl.py")


def sampled(items):
    """Under the sanitizers, a test with many cases runs a fixed half of them, and at least six."""
    cases = collections.defaultdict(list)
    for item in items:
        cases[item.nodeid.split("[")[0]].append(item)
    kept = set()
    for group in cases.values():
        kept.update(random.Random(0).sample(group, max(len(group) // 2, min(len(group), 6))))
    return kept


def pytest_collection_modifyitems(config, items):
    if not FULL:
        quick = [item for item in items if not item.get_closest_marker("full")]
        kept = sampled(quick) if SANITIZED else set(quick)
        config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        items[:] = [item for item in items if item in kept]


@pytest.fixture(autouse=True, scope="session")
def private_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    os.environ.update(XDG_CONFIG_HOME=str(home / "config"), XDG_CACHE_HOME=str(home / "cache"))
    os.environ.pop("MIAI_CONFIG", None)
    # No OpenCL driver, unless a test asks for one: `auto` must not depend on the machine's GPU.
    (home / "no-drivers").mkdir()
    os.environ["OCL_ICD_VENDORS"] = str(home / "no-drivers")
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


@pytest.fixture(scope="session")
def staged(tmp_path_factory):
    """This build, installed under a DESTDIR. Tests must not change it."""
    root = tmp_path_factory.mktemp("stage")
    run("make", "-C", BUILD, "install", f"DESTDIR={root}")
    return Installation(root, next(root.rglob("miai.pc")))
