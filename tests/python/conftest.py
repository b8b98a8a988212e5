"""Keeps tests away from the user's settings, and builds the backend that they probe the package with."""

import os

import pytest
from helpers import SOURCE, compile_c


@pytest.fixture(autouse=True, scope="session")
def private_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    os.environ.update(XDG_CONFIG_HOME=str(home / "config"), MIAI_CACHE_DIR=str(home / "cache"))
    os.environ.pop("MIAI_CONFIG", None)
    os.environ["OCL_ICD_VENDORS"] = str(tmp_path_factory.mktemp("no-drivers"))
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(scope="session")
def plugins(tmp_path_factory):
    """A folder with backend `probe`, and the same as backend `gpu`, which lists one."""
    folder = tmp_path_factory.mktemp("plugins é")
    for name, flags in {"probe": [], "gpu": ["-DGPU"]}.items():
        source = SOURCE / "tests/python/probe_plugin.c"
        compile_c(source, folder / f"miai-{name}.so", "-shared", "-fPIC", f'-DNAME="{name}"', *flags)
    return folder


@pytest.fixture
def probe(plugins):
    """The keywords that choose it."""
    return {"backend": "probe", "config": {"plugin_path": plugins}}
