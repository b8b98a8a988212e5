"""The manual's shell commands: which of them run, and what the others are held to. See docs/testing.md."""

import functools
import re
import shlex

from command_help import command_help
from installation import run
from support import SOURCE

# A block runs if it starts no other programs than these.
RUNNABLE = r"(build/)?miai|build/examples/\S+|examples/zobrist/\S+\.py|\./\w+|cc|echo|export"

# Any other block is only read. Its programs are the tree's own, or must be listed here with the reason.
NOT_RUN = {
    "builds the tree": "autoreconf configure make dpkg-buildpackage lintian",
    "installs packages": "apt apt-get brew dpkg pip sudo",
    "needs packages that the tests lack": "python python3 ray oclgrind unshare",
    "serves one of those": "cd cp mkdir rm git man pkg-config",
}
AUTOMAKE_TARGETS = {"all", "check", "clean", "dist", "distcheck", "install", "uninstall"}
TREE_FOLDERS = "bench|cli|completion|core|debian|docs|examples|include|man|plugins|python|schemas|scripts|tests"

# Later options beat earlier ones, so this makes the slow subcommands brief.
PRELUDE = """miai() {
    case $1 in bench | tune) set -- "$@" --seconds 0.001 ;; conform) set -- "$@" --sample 1000 ;; esac
    build/miai "$@"
}
"""


def lines_of(text):
    return [line for line in text.replace("\\\n", " ").splitlines() if line.strip() and not line.startswith("#")]


def commands_in(line):
    """The words of each simple command, without its variables and redirections."""
    lexer = shlex.shlex(re.sub(r"\$\([^)]*\)", "SUBSTITUTED", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands = [[]]
    for word in lexer:
        if word in ("&&", "||", "|", ";"):
            commands.append([])
        elif word in (">", ">>", "<"):
            next(lexer)
        elif commands[-1] or not re.match(r"\w+=", word):
            commands[-1].append(word)
    return [words for words in commands if words]


def split_exec(words):
    """A command's own words, and those of the user's program if it is `miai exec`."""
    end = words.index("--") if words[1:2] == ["exec"] and "--" in words else len(words)
    return words[:end], words[end + 1 :]


def can_run(text):
    parts = [part for line in lines_of(text) for words in commands_in(line) for part in split_exec(words)]
    programs = [part[0] for part in parts if part]
    return all(re.fullmatch(RUNNABLE, program) for program in programs) and "LD_PRELOAD" not in text


def script_for(text, absent_backends):
    """The block as a script that stops at the first surprise, with `cpu` for each backend that is not at hand."""
    script = PRELUDE
    for line in lines_of(text):
        command, _, comment = line.partition(" # ")
        command = re.sub(rf"(?<=--backend )({'|'.join(absent_backends)})(,cpu)?\b", "cpu", command)
        expected = re.search(r"exits with (\d)", comment)
        script += f"status=0\n{command.removeprefix('build/') if command.startswith('build/miai') else command}"
        script += f" || status=$?\ntest $status = {expected[1] if expected else 0} || exit 1\n"
    return script


def options_of(subcommand):
    return {option.split()[0] for option in command_help()[subcommand][1]}


@functools.cache
def configure_options():
    text = run(SOURCE / "configure", "--help").replace("--without-", "--with-").replace("--disable-", "--enable-")
    return set(re.findall(r"--[\w-]+", text + text.replace("--with-", "--without-").replace("--enable-", "--disable-")))


@functools.cache
def make_targets():
    texts = "".join(path.read_text() for pattern in ("*.am", "*.mk", "[!b]*/**/*.mk") for path in SOURCE.glob(pattern))
    return AUTOMAKE_TARGETS | set(re.findall(r"^([\w-]+):", texts, re.MULTILINE))


def in_tree(word):
    """None if the word is no path of a source, and otherwise whether it exists. It may be a pattern."""
    if not re.fullmatch(rf"({TREE_FOLDERS})/[a-z0-9_./*-]*(README\.md)?", word):
        return None
    return (SOURCE / word).exists() or any(SOURCE.glob(word)) or (SOURCE / f"{word}.in").exists()


def faults_of_command(words):
    """What is unknown in it: a program, subcommand, option, target or source file."""
    words, _ = split_exec(words)
    program, arguments = words[0].rpartition("/")[2], words[1:]
    options = [word.split("=")[0] for word in arguments if re.match(r"--\w", word)]
    faults = [word for word in words if in_tree(word) is False]
    if program == "miai" and arguments and arguments[0].isupper():  # a placeholder, as in `miai COMMAND --help`
        return faults
    if program == "miai":
        known = options_of(arguments[0]) if arguments and arguments[0][0] != "-" else {"--help", "--version"}
        return faults + [option for option in options if option not in known]
    if in_tree(words[0]):
        known = {"--help", *re.findall(r"--[\w-]+", (SOURCE / words[0]).read_text())} if options else ()
        return faults + [option for option in options if option not in known]
    if program == "configure":
        return [option for option in options if option not in configure_options()]
    if program == "make":
        return [word for word in arguments if re.fullmatch(r"[a-z][\w-]*", word) and word not in make_targets()]
    if not re.fullmatch(RUNNABLE, words[0]) and program not in " ".join(NOT_RUN.values()).split():
        return faults or [words[0]]
    for position, word in enumerate(arguments, 1):  # what an interpreter or a wrapper starts
        if word in ("build/miai", "make") or (in_tree(word) and word.endswith(".py")):
            return faults + faults_of_command(words[position:])
    return faults
