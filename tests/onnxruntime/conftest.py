import functools
import os
import sys

import pytest
from ort_client import MIAI_LIBRARY, SANITIZER_FLAGS, Client, build_client, made_once, real_prefix


@pytest.fixture(autouse=True, scope="session")
def only_on_linux():
    if sys.platform != "linux":
        pytest.skip("these tests read ELF files, and use Linux's dynamic loader")


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One folder for all of pytest's workers."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def models(shared_folder):
    return made_once(shared_folder / "models", pytest.importorskip("ort_models").write_models)


@pytest.fixture(scope="session")
def real(shared_folder, models):
    """The client on the real library, which is not built for sanitizers."""
    return Client(made_once(shared_folder / "client", build_client), real_prefix() / "lib", models)


@pytest.fixture(scope="session")
def client(shared_folder, models):
    """The client on miai's library."""
    folder = shared_folder / ("sanitized-client" if SANITIZER_FLAGS else "client")
    return Client(made_once(folder, functools.partial(build_client, flags=SANITIZER_FLAGS)), MIAI_LIBRARY, models)
