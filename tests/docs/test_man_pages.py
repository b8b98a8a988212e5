"""The man pages, held to the command's help, the config's schema and the headers."""

import re
import shutil

import pytest
from command_help import CONFIG_KEYS, command_help
from installation import run
from support import BUILD, SANITIZED, SOURCE

PAGES = ["miai.1", "libmiai.3", "miai-config.5"]

pytestmark = pytest.mark.skipif(SANITIZED, reason="the pages are the same without the sanitizers")


def sections(page):
    """The text under each heading or subheading, without quotes, fonts and escaped hyphens."""
    text = re.sub(r'"|\\f.', "", (BUILD / "man" / page).read_text()).replace(r"\-", "-")
    parts = re.split(r"^\.S[HS] (.*)\n", text, flags=re.MULTILINE)
    return {title: parts[2 * index + 2] for index, title in enumerate(parts[1::2])}


def terms(section):
    return {" ".join(term.split()) for term in re.findall(r"^\.TP\n\.[BIR]+ (.*)", section, re.MULTILINE)}


def test_the_commands_page_has_every_command_operand_and_option():
    page, found = sections("miai.1"), {}
    for title, text in page.items():
        if title.startswith("miai "):
            groups = re.search(r"^Groups: (.*)\.$", text, re.MULTILINE)[1].split(", ")
            _, name, *operands = title.split()
            found[name] = operands, terms(text).union(*(terms(page[group.title()]) for group in groups))
    assert found == command_help()


def test_the_commands_page_has_every_variable_that_the_library_reads():
    code = "".join(path.read_text() for path in (SOURCE / "core").rglob("*.c"))
    read = set(re.findall(r'system_variable\("(MIAI_\w+)"\)', code))
    assert {term for term in terms(sections("miai.1")["ENVIRONMENT"]) if term.startswith("MIAI_")} == read


def test_the_config_page_has_every_key():
    assert terms(sections("miai-config.5")["KEYS"]) == {*CONFIG_KEYS, "NAME . key"}


def test_the_library_page_has_every_header():
    headers = {f"<miai/{path.name}>" for path in (SOURCE / "include/miai").glob("*.h")}
    assert terms(sections("libmiai.3")["Headers"]) == headers


@pytest.mark.parametrize("page", PAGES)
def test_a_page_is_filled_in_and_formats_without_warnings(page):
    assert not re.search(r"@\w+@|\$\{", (BUILD / "man" / page).read_text())
    if not shutil.which("groff"):
        pytest.skip("groff is not installed")
    assert run("sh", "-c", 'groff -man -Tutf8 -ww -Wbreak -z "$0" 2>&1', BUILD / "man" / page) == ""
