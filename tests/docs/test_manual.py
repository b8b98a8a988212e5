"""Holds every page of the manual to the code: its fenced blocks, its links, and the names in its prose.

docs/testing.md says what each kind of block is held to. A block of no known kind fails.
"""

import ast
import functools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command_help import CONFIG_KEYS
from installation import run
from katago_net import Net, positions
from manual import anchors_in, blocks_in, prose_of, tree_files
from manual_commands import can_run, commands_in, faults_of_command, in_tree, lines_of, script_for
from programs import LINKING, STRICT
from support import BUILD, SOURCE, miai, node, validate, write_inputs

FILES = list(tree_files())
PAGES = {str(path.relative_to(SOURCE)): path.read_text() for path in FILES if path.suffix == ".md"}

# What a C block of statements may use without declaring it. The inner braces let it declare these names anew.
AROUND_STATEMENTS = """#include <miai/batcher.h>
#include <miai/conform.h>
void example(miai_error error, miai_config *config, miai_config *other_config, miai_model *model, miai_session *session,
             miai_context *context, const miai_tensor *inputs, size_t input_count, int64_t n, const float *spatial,
             const float *global) {{
%s}}
"""

# The model that a JSON block of metadata is put into.
DESCRIBED = {
    "miai": 1,
    "inputs": [
        {"name": "squares", "dtype": "i32", "shape": ["batch", 4]},
        {"name": "planes", "dtype": "f32", "shape": ["batch", 3, 2]},
    ],
    "nodes": [
        node("Neg", ["planes"], "policy"),
        node("ReduceSum", ["planes"], "value", axes=[2], keepdims=0),
        node("Neg", ["value"], "policy_pass"),
    ],
    "outputs": ["policy", "policy_pass", "value"],
}


def write_onnx_files(folder):
    onnx = pytest.importorskip("onnx")
    from onnx_models import make_model, save

    make_node, tokens = onnx.helper.make_node, np.int64([[1, 2, 3]])
    nodes = [make_node("RegexFullMatch", ["x"], [name], name) for name in ("pick", "more")]
    nodes.append(make_node("Cast", ["x"], ["wide"], "widen", to=onnx.TensorProto.COMPLEX64))
    refused = make_model(nodes, {"x": tokens, "text": np.array(["a"], object)}, ["pick", "more", "wide", "text"])
    save(folder, refused).rename(folder / "other.onnx")
    sizes = {"tokens": ["batch_size", "sequence_length"]}
    save(folder, make_model([make_node("Neg", ["tokens"], ["y"])], {"tokens": tokens}, ["y"], symbolic=sizes))
    onnx.save_tensor(onnx.numpy_helper.from_array(tokens), folder / "input_0.pb")


def pattern_for_varying_output(text):
    """Matches the text with any numbers and column widths, and with any lines in place of a line of three dots."""
    number = r"\d[\d.]*(?:e[+-]\d+)?"
    parts = [r"\s+".join(map(re.escape, re.sub(number, "0", part).split())) for part in text.split("...\n")]
    return "(?s:.*)".join(part.replace("0", number) for part in parts)


class Reader:
    """Follows one page in a folder with the tree's examples, this build, and the files that pages take for given."""

    def __init__(self, folder, text):
        self.folder, self.code, self.printed = folder, "", ""
        (folder / "build").symlink_to(BUILD)
        (folder / "examples").symlink_to(SOURCE / "examples")
        shutil.copy(SOURCE / "examples/connect4/connect4.json", folder / "model.json")
        shutil.copy(SOURCE / "examples/connect4/connect4.safetensors", folder)
        Net().save(folder)
        write_inputs(folder / "positions", positions([(9, 9)] * 2) | {"board": np.zeros((2, 3, 6, 7), np.float32)})
        np.save(folder / "polyglot.npy", np.arange(781, dtype=np.uint64))
        if "miai info model.onnx" in text:
            write_onnx_files(folder)
        fields = [
            "Name: miai",
            "Description:",
            "Version: 0",
            f"Cflags: -I{SOURCE}/include",
            "Libs: " + " ".join(LINKING),
        ]
        (folder / "miai.pc").write_text("\n".join(fields) + "\n")
        self.variables = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PKG_CONFIG_PATH": str(folder),
            "MIAI_CACHE_DIR": str(folder / "cache"),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "")
            + ":detect_leaks=0",  # the shortest program frees nothing
        }

    def follow(self, block):
        if "file" in block.tags:
            (self.folder / block.tags["file"]).write_text(block.text)
        if "quotes" in block.tags:
            assert block.text in (SOURCE / block.tags["quotes"]).read_text(), "the file has other text"
        else:
            assert block.language in ("c", "json", "python", "sh", "text"), "no rule checks this language"
            getattr(self, block.language)(block)

    def c(self, block):
        self.code = self.code * ("continued" in block.tags) + block.text
        whole = "#include" in self.code
        (self.folder / "block.c").write_text(self.code if whole else AROUND_STATEMENTS % self.code)
        run("cc", *STRICT, "-Wno-unused", "-Wno-unused-parameter", "-fsyntax-only", self.folder / "block.c")

    def json(self, block):
        document, path = json.loads(block.text), self.folder / "block.json"
        document = DESCRIBED | document if set(document) == {"metadata"} else document
        path.write_text(json.dumps(document))
        if "miai" in document:
            validate(document, "manifest")
            miai("check" if "metadata" in document else "info", path)
        elif "miai_tunings" in document:
            self.load_tunings(document)
        else:
            validate(document, "config")
            miai("convert", "model.json", "copy.json", "--config", path, cwd=self.folder)

    def load_tunings(self, document):
        """Puts its entries' knobs in the place of those that this machine's tuner stores for the same shapes."""
        validate(document, "tuning-store")
        options = [self.folder / "model.json", "--backend", "cpu", "--set", f"cache_dir={self.folder}/own"]
        miai("tune", *options, "--seconds", 1e-6)
        (store,) = self.folder.glob("own/tunings/*.json")
        tuned = json.loads(store.read_text())["entries"][0]
        here = {key: tuned[key] for key in ("shape", "device", "variant", "threads", "driver", "build")}
        store.write_text(json.dumps(document | {"entries": [entry | here for entry in document["entries"]]}))
        done = miai("info", *options)
        assert done.stderr == "" and "of them tuned" in done.stdout

    def python(self, block):
        ast.parse(block.text)
        if block.text not in PAGES["docs/python.md"]:  # the package's own tests run that page's blocks
            assert "import miai" not in block.text, "only the blocks of python.md may use the package"
            run(sys.executable, "-c", block.text, cwd=self.folder)

    def sh(self, block):
        commands = [words for line in lines_of(block.text) for words in commands_in(line)]
        assert [fault for words in commands for fault in faults_of_command(words)] == []
        if can_run(block.text):
            absent = ["cuda", "opencl", "metal"] + ["mine"] * (not (self.folder / "mine.c").exists())
            script, variables = script_for(block.text, absent), os.environ | self.variables
            done = subprocess.run(["sh", "-c", script], cwd=self.folder, env=variables, capture_output=True, text=True)
            self.printed = done.stdout + done.stderr
            assert done.returncode == 0, self.printed
            assert all(words in self.printed for words in re.findall(r" # prints (.*)", block.text)), self.printed

    def text(self, block):
        if "varies" in block.tags:
            assert re.search(pattern_for_varying_output(block.text), self.printed), self.printed
        elif "output" in block.tags:
            assert block.text in self.printed
        else:
            assert "file" in block.tags or ("diagram" in block.tags and "->" in block.text), "text needs a tag"


def follow_page(folder, text):
    reader = Reader(folder, text)
    blocks = blocks_in(text)
    assert not re.search(r"^[ >]*(```|~~~)", prose_of(text), re.MULTILINE), "a fence is not closed"
    for position, block in enumerate(blocks):
        try:
            reader.follow(block)
            if "file" in block.tags:
                assert any(block.tags["file"] in each.text for each in blocks[position + 1 :]), "nothing reads the file"
        except Exception as fault:
            raise AssertionError(f"the block at line {block.line}: {fault}") from fault


@functools.cache
def names_in_code():
    texts = (path.read_text(errors="replace") for path in FILES if path.suffix != ".md" and path != Path(__file__))
    return {name for text in texts for name in re.findall(r"\b(?:miai|MIAI)_\w+", text)}


def faults_in_prose(page, text):
    """Links that lead nowhere, and names of functions, variables, files, subcommands and options that do not exist."""
    prose, faults = prose_of(text), []
    for target in re.findall(r"\]\(([^):]+)\)", re.sub(r"`[^`]*`", "", prose)):
        name, _, anchor = target.partition("#")
        path = (SOURCE / page).parent / name if name else SOURCE / page
        if not path.exists() or (anchor and anchor not in anchors_in(path.read_text())):
            faults.append(target)
    faults += [name for name in re.findall(r"\b(?:miai|MIAI)_[A-Za-z]\w*\b(?!\*)", text) if name not in names_in_code()]
    for words in (span.replace("\\|", "|").split() for span in re.findall(r"`([^`]+)`", prose)):
        if words and (words[0] in ("miai", "build/miai", "make") or in_tree(words[0]) is not None):
            faults += faults_of_command(words)
    return faults


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "```" in text or "~~~" in text])
def test_the_blocks_of_a_page(tmp_path, page):
    follow_page(tmp_path, PAGES[page])


def test_links_and_names():
    faults = [f"{page}: {fault}" for page, text in PAGES.items() for fault in faults_in_prose(page, text)]
    assert not faults, "\n".join(faults)


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if page.startswith("docs/") and f"]({page})" not in PAGES["README.md"]] == []


def test_every_config_key_and_every_key_of_a_backend_is_documented():
    assert [key for key in CONFIG_KEYS if f"| `{key}` |" not in PAGES["docs/config.md"]] == []
    backends = json.loads(miai("backends", "--json").stdout)["backends"]
    keys = [f"{backend['name']}.{option['key']}" for backend in backends for option in backend["options"]]
    assert [key for key in keys if f"`{key}`" not in PAGES["docs/config.md"]] == []


@pytest.mark.parametrize(
    ("fence", "body"),
    [
        ("", "anything"),
        ("text", "anything"),
        ("text output", "anything"),
        ("text output varies", "speed 1.5"),
        ("text file=unread.txt", "anything"),
        ("c quotes=examples/minimal.c", "int other;"),
        ("c", "miai_run(context, inputs, &error);"),
        ("json", '{"thread": 1}'),
        ("json", '{"metadata": {"miai": {"finite_outputs": ["absent"]}}}'),
        ("python", "import miai.absent"),
        ("python", "import absent"),
        ("sh", "miai run absent.json"),
        ("sh", "miai ops    # prints Absent"),
        ("sh", "make && miai run --absent"),
        ("sh", "make absent"),
        ("sh", "scripts/test --absent"),
        ("sh", "python scripts/absent.py"),
        ("sh", "absent"),
    ],
)
def test_a_wrong_block_is_caught(tmp_path, fence, body):
    with pytest.raises(AssertionError, match="the block at line 3"):
        follow_page(tmp_path, f"# Page\n\n```{fence}\n{body}\n```\n")


def test_wrong_prose_is_caught():
    wrong = ["absent.md", "api.md#absent", "miai_absent", "core/absent.c", "--absent"]
    text = "[a]({}) [b]({}) [c](api.md#objects) `{}` `miai_run` `{}` `miai run {} --json`".format(*wrong)
    assert faults_in_prose("docs/page.md", text) == wrong
