"""The examples of earlier releases, taken from git history, build unchanged against this installation and run."""

import subprocess

import pytest
from installation import run
from support import SANITIZED, SOURCE

RELEASES = {"0.1.0": "704340c"}

pytestmark = pytest.mark.skipif(SANITIZED, reason="what is built against an installation is not sanitized")


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    """A folder that holds the release's examples/."""
    commit, folder = RELEASES[request.param], tmp_path_factory.mktemp("release")
    if not (SOURCE / ".git").exists():
        pytest.skip("this is not a git checkout")
    if subprocess.run(["git", "cat-file", "-e", commit], cwd=SOURCE, capture_output=True).returncode != 0:
        pytest.skip(f"this clone lacks commit {commit}")
    run("git", "archive", f"--output={folder}/examples.tar", commit, "examples")
    run("tar", "-xf", "examples.tar", cwd=folder)
    return folder


def run_program(staged, release, sources, *arguments):
    staged.build_program([release / "examples" / name for name in sources], release / "program", "-lm", "-pthread")
    return staged.run(release / "program", release / "examples/connect4/connect4.json", *arguments)


def test_the_minimal_program(staged, release):
    assert float(run_program(staged, release, ["minimal.c"]).removeprefix("centre column:")) > 1 / 4


def test_the_program_that_shows_a_position(staged, release):
    assert "X plays column 4" in run_program(staged, release, ["connect4/show.c", "connect4/game.c"], "112233")


def test_the_program_that_searches(staged, release):
    printed = run_program(staged, release, ["connect4/search.c", "connect4/game.c"], "717171", "400")
    assert printed.startswith("The search plays 7: X wins")


def test_the_backend(staged, release):
    run("make", cwd=release / "examples/backend", **staged.build_variables())
    options = ["--backend", "example", "--set", f"plugin_path={release}/examples/backend"]
    assert staged.miai("check", release / "examples/connect4/connect4.json", *options).endswith("passed\n")
    staged.miai("conform", *options, "--sample", "10")


@pytest.mark.parametrize("game", ["chess", "go"])
def test_the_zobrist_manifests(staged, release, game):
    options = ["--backend", "cpu", "--set", f"plugin_path={staged.plugindir}"]
    assert staged.miai("check", release / f"examples/zobrist/{game}.json", *options).endswith("passed\n")
