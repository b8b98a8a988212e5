"""The bash completion, called as bash calls it."""

import re
from pathlib import Path

import pytest
from command_help import CONFIG_KEYS, command_help
from installation import run
from support import BUILD, ISAS, SANITIZED, SOURCE

LIBRARY = Path("/usr/share/bash-completion/bash_completion")
SCRIPT = """
BASH_COMPLETION_COMPAT_DIR=/dev/null BASH_COMPLETION_USER_FILE=/dev/null
. "$1" && . "$2"
COMP_LINE=$3 COMP_POINT=${#3} COMP_WORDS=("${@:4}") COMP_CWORD=$(($# - 4))
[[ $(complete -p miai) =~ -F\\ (.*)\\ miai ]] && "${BASH_REMATCH[1]}"
printf '%s\\n' "${COMPREPLY[@]}"
"""

pytestmark = [
    pytest.mark.skipif(not LIBRARY.exists(), reason="bash-completion is not installed"),
    pytest.mark.skipif(SANITIZED, reason="the script is the same without the sanitizers"),
]


@pytest.fixture
def offered(tmp_path):
    """What is offered at the end of `miai TYPED`, in a folder with a few files."""
    (tmp_path / "inputs").mkdir()
    for name in ["in.npy", "index.txt", "my net.bin.gz"]:
        (tmp_path / name).touch()

    def complete(typed):
        line = f"{BUILD / 'miai'} {typed}"
        words = re.findall(r"=|[^ =]+", line) + [""] * line.endswith(" ")  # readline also breaks words at =
        printed = run("bash", "-c", SCRIPT, "-", LIBRARY, SOURCE / "completion/miai", line, *words, cwd=tmp_path)
        return set(printed.splitlines()) - {""}

    return complete


def test_every_command_and_option_is_offered(offered):
    assert offered("") == set(command_help())
    for name, (_, options) in command_help().items():
        assert offered(f"{name} --") == {option.split()[0] for option in options}


def test_every_config_key_and_choice_is_offered(offered):
    assert {key for key in offered("run --set ") if "." not in key} == {f"{key}=" for key in CONFIG_KEYS} - {"$schema="}
    for key, rule in CONFIG_KEYS.items():
        if "enum" in rule:
            assert offered(f"run --set {key}=") == set(rule["enum"])


@pytest.mark.skipif(not (BUILD / "plugins/.libs/miai-cpu.so").exists(), reason="backend cpu was not built")
def test_a_plugin_brings_its_name_keys_and_choices(offered):
    assert offered("run --backend cp") == {"cpu"}
    assert offered("run --set cp") == {"cpu.isa=", "cpu.pairing="}
    assert offered("run --set=cpu.isa=") >= set(ISAS)


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("co", {"conform", "convert"}),
        ("--", {"--help", "--version"}),
        ("nonsense --", set()),
        ("ops ", {"--help", "--json", "--verbose"}),
        ("run my", {"my net.bin.gz"}),
        ("run --json in", {"in.npy", "index.txt", "inputs"}),
        ("run --backend a", {"auto"}),
        ("run --backend=cpu,r", {"cpu,reference"}),
        ("check --against a", set()),
        ("check --against r", {"reference"}),
        ("run --device ", {"0"}),
        ("run --precision ", {"full", "half"}),
        ("run --precision=h", {"half"}),
        ("check --localise ", {"mismatch", "always", "never"}),
        ("run --output-dir in", {"inputs"}),
        ("run --config ind", {"index.txt"}),
        ("run --input in", set()),
        ("run --input board=in", {"in.npy", "inputs"}),
        ("run --set cache_dir=in", {"inputs"}),
        ("bench --seconds ", set()),
        ("exec --record in", {"inputs"}),
        ("exec --check=2 -- mkfif", {"mkfifo"}),
    ],
)
def test_words_are_offered_by_their_place(offered, typed, wanted):
    assert offered(typed) == wanted
