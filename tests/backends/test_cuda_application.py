"""Backend cuda inside a program that uses CUDA itself: its context, its pinned memory, and the bounds on graphs."""

import json
import os
import sys

import cuda
import numpy as np
import pytest
from emulators import PluginCopy, product_model
from installation import run
from programs import build_program
from support import PROGRAMS, SANITIZED, miai, node, run_model, write_manifest

pytestmark = pytest.mark.cuda

LONG = 19_999  # floats, so that the ports after it need padding
GRAPH_ENTRIES = 512


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_program(PROGRAMS / "cuda_application.c", tmp_path_factory.mktemp("program") / "application")


@pytest.fixture
def negate(program, tmp_path, monkeypatch):
    """The program checks each result, and that its own context and capture mode are still current at the end."""
    monkeypatch.setenv("CUDA_EMULATOR_DEVICES", "sm_90,sm_80")

    def play(places, *lengths):
        ports = range(len(places))
        inputs = [{"name": f"x{i}", "dtype": "f32", "shape": [f"n{i}"]} for i in ports]
        nodes = [node("Neg", [f"x{i}"], f"y{i}") for i in ports]
        model = {"miai": 1, "inputs": inputs, "nodes": nodes, "outputs": [f"y{i}" for i in ports]}
        (tmp_path / "model.json").write_text(json.dumps(model))
        run(
            program,
            tmp_path / "model.json",
            places,
            *map(str, lengths),
            MIAI_PLUGIN_PATH=os.environ["MIAI_PLUGIN_PATH"],
        )

    return play


def ways(cuda_log, count):
    """For each of the last runs: L if it launched its kernels, I if it made a graph, and G if it used one."""
    kinds = [{words[0] for words in each} for each in cuda_log.runs()[-count:]]
    return "".join("I" if "instantiate" in each else "G" if "graph" in each else "L" for each in kinds)


@pytest.mark.parametrize(("places", "transfers"), [("HpH", 1), ("PP", 2), ("Php", 2), ("hpPHhPh", 5)])
def test_each_large_pinned_tensor_moves_alone(negate, cuda_log, places, transfers):
    negate(places, LONG, 5, LONG, LONG)
    last = cuda_log.runs()[-1]
    for direction in ("upload", "download"):
        sizes = [int(words[2]) for words in last if words[0] == direction]
        assert (len(sizes), sizes.count(4 * LONG)) == (transfers, places.count("P"))
    assert ways(cuda_log, 1) == "G"


def test_a_run_with_a_pinned_output_is_repeated_when_it_leaves_the_range_of_float16(tmp_path, cuda_log):
    """A context's own outputs are pinned, and what the kernels noted comes after them."""
    random = np.random.default_rng(1)
    a, b = (random.integers(1, 9, shape).astype(np.float32) for shape in [(160, 32), (32, 128)])
    inputs = {"a": a * 2**20, "b": b}
    model = write_manifest(tmp_path, inputs, [node("MatMul", "ab", "c")], ["c"])
    found = run_model(tmp_path, model, inputs, *cuda.OPTIONS, "--precision", "half")["c"]
    assert np.array_equal(found, inputs["a"] @ b)
    first, *_ = [each for each in cuda_log.runs() if ["download", "pinned", str(found.nbytes)] in (w[:3] for w in each)]
    assert first != cuda_log.runs()[-1]


def test_lengths_that_never_recur_make_no_graph_and_push_out_only_what_is_unused(negate, cuda_log):
    once = range(10, 10 + GRAPH_ENTRIES)
    lengths = [5000, 6, 6, 7, 7, *once[:300], 7, *once[300:], 7, 6, 6]
    negate("HH", *lengths)
    assert ways(cuda_log, len(lengths)) == "LLILI" + "L" * 300 + "G" + "L" * (GRAPH_ENTRIES - 300) + "GLI"


def test_graphs_past_the_budget_wait_until_others_are_stale(tmp_path, negate, cuda_log, monkeypatch):
    """With room for two graphs, which are stale after eight runs."""
    (tmp_path / "copy").mkdir()
    real = "#define MOST_NODES 32768 /* each takes a few KB in the driver */\n#define STALE_AGE 4096"
    small = "#define MOST_NODES 4\n#define STALE_AGE 8"
    variables = PluginCopy("cuda", tmp_path / "copy").build(tmp_path, "graphs.c", real, small)
    monkeypatch.setenv("MIAI_PLUGIN_PATH", variables["MIAI_PLUGIN_PATH"])
    lengths = [*[7, 6, 5] * 3, *[5, 6] * 5, 7]
    negate("HH", *lengths)
    assert ways(cuda_log, len(lengths)) == "LLL" + "IIL" + "GGL" + "LG" * 3 + "IG" + "GG" + "L"


@pytest.mark.skipif(SANITIZED, reason="Python cannot load a library with the sanitizers")
@pytest.mark.parametrize(("provider", "warns"), [("CUDA", False), ("Tensorrt", True)])
def test_a_request_for_onnx_runtimes_cuda_provider_is_met(tmp_path, provider, warns):
    session = f"InferenceSession({str(product_model(tmp_path))!r}, providers=['{provider}ExecutionProvider'])"
    done = miai("exec", *cuda.OPTIONS, "--", sys.executable, "-c", f"import onnxruntime; onnxruntime.{session}")
    assert ("asked for provider" in done.stdout + done.stderr) == warns
