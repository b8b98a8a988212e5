"""Backend `opencl` on PoCL, and its kernels under Oclgrind. Neither is a GPU."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from connect4 import MODEL, TACTICS, evaluate
from installation import run
from op_runner import write_safetensors
from opencl import (
    OCLGRIND_AT,
    OPTIONS,
    UNOPTIMISED,
    WATCHED,
    compiled_kernels,
    conform,
    needs_clblast,
    oclgrind_reports,
)
from programs import build_program
from support import BUILD, PROGRAMS, SANITIZED, SOURCE, miai, miai_json, node, run_model, write_manifest

PRECISIONS = ["full", "half"]
GAMES = [moves for moves, _, _ in TACTICS.values()]


# ---- On PoCL

# Oclgrind gets a GPU's kernels, so this is mostly for those that a processor gets, and for a real compiler's functions.
SAMPLE = [
    *("Conv/f32/*c15x17x3x3*", "Conv/f32/*c9x2x3x3*", "MatMul/f32/*c33x47", "MatMul/f32/2x3x5x9,*"),
    *("ReduceSum/f32/3x257,*", "ReduceMax/f32/9x40@specials*", "Softmax/f32/5x33@blind", "MaxPool/f32/*@specials*"),
    *("LayerNormalization/f32/3x33@offset*", "Attention/f32/2x9x16,*", "Mish/f32/*@edges", "Tanh/f32/*@edges"),
    *("Where/bool/64x64@edges*", "Cast/i32/67@edges,to=bf16"),
]


@pytest.mark.pocl
def test_a_sample_conforms():
    conform(filters=SAMPLE[:: 3 if SANITIZED else 1])


@pytest.mark.full
@pytest.mark.pocl
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("subjects", ["[A-C]", "[D-L]", "[M-Q]", "R", "[S-Z]", "[a-z]"])
def test_every_case_conforms(subjects, precision):
    conform("--precision", precision, filters=[f"{subjects}*"])


@pytest.mark.pocl
def test_a_second_start_and_other_batches_compile_nothing(tmp_path):
    def compiled(batch):
        options = ["--dim", f"batch={batch}", "--verbose", "--set", f"cache_dir={tmp_path}"]
        return compiled_kernels(miai("check", MODEL, *OPTIONS, *options).stderr)

    assert {"known_answer", "gemm", "winograd_input"} <= set(compiled(2))
    for batch in [2, 1, 17]:
        assert compiled(batch) == [], batch


@pytest.mark.pocl
def test_a_row_gets_the_same_bits_in_every_run_and_batch(tmp_path):
    first, second, part = (evaluate(tmp_path, games, *OPTIONS) for games in [GAMES, GAMES, GAMES[3:4]])
    for name, values in first.items():
        assert values.tobytes() == second[name].tobytes()
        assert values[3:4].tobytes() == part[name].tobytes()


@pytest.mark.pocl
def test_a_profile_times_each_kernel():
    steps = miai_json("bench", MODEL, *OPTIONS, "--seconds", "0.01", "--profile")["plan"]["steps"]
    times = [step["seconds"] for step in steps if step["kernel"].startswith(("conv", "matmul"))]
    assert times and all(times)


@pytest.mark.pocl
def test_two_threads_keep_two_contexts_in_flight(tmp_path):
    program = build_program(PROGRAMS / "opencl_threads.c", tmp_path / "threads")
    lines = run(program, MODEL, MIAI_PLUGIN_PATH=str(BUILD / "plugins/.libs")).splitlines()
    assert len(lines) == 2
    for line in lines:
        runs, difference, *error = line.split()
        assert (runs, error) == ("20", []) and float(difference) < 1e-4


@pytest.mark.full  # CLBlast compiles for about half a minute
@pytest.mark.pocl
@pytest.mark.parametrize(
    ("op", "x", "weights", "bias", "kernel"),
    [
        ("MatMul", (3, 7, 33), (33, 19), (19,), "matmul_clblast"),
        ("Conv", (2, 17, 7, 9), (19, 17, 3, 3), (19, 1, 1), "conv_winograd_f4x4_clblast"),
    ],
    ids=["one-product", "a-batch-of-products"],
)
def test_clblast_gives_right_results_where_a_tuning_picks_it(tmp_path, op, x, weights, bias, kernel):
    needs_clblast()
    random = np.random.default_rng(1)
    x, weights, bias = (random.standard_normal(shape, np.float32) for shape in (x, weights, bias))
    write_safetensors(tmp_path / "model.safetensors", {"w": weights, "b": bias})
    nodes = [node(op, "xw", "p"), node("Add", "pb", "s"), node("Relu", "s", "y")]
    model = write_manifest(tmp_path, {"x": x}, nodes, ["y"], weights="model.safetensors")
    miai("tune", model, *OPTIONS, "--seconds", "0.001")
    (path,) = Path(os.environ["MIAI_CACHE_DIR"], "tunings").glob("*.json")
    store = json.loads(path.read_text())
    (entry,) = store["entries"]
    entry["pinned"] = True
    entry["knobs"].update(algorithm="clblast", **({"winograd_tile": "4x4"} if op == "Conv" else {}))
    path.write_text(json.dumps(store))
    (step,) = miai_json("bench", model, *OPTIONS, "--seconds", "0.01", "--profile")["plan"]["steps"]
    assert step["kernel"] == kernel and step["seconds"] > 0
    found, expected = (run_model(tmp_path, model, {"x": x}, "--backend", name)["y"] for name in ("opencl", "reference"))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * expected.max())


# ---- Under Oclgrind


def kernel_files():
    """Those that define a kernel. The epilogue of a library GEMM runs only when CLBlast is chosen, and
    test_gpu_tiles.py watches the other three that are left out."""
    files = (SOURCE / "plugins/gpu/kernels").glob("*.cl")
    left_out = {"gemm_epilogue", "gemm", "attention", "row_norm"}
    return {path.stem for path in files if "KERNEL_HEAD" in path.read_text()} - left_out


@pytest.mark.oclgrind
@pytest.mark.parametrize("precision", PRECISIONS)
def test_every_kernel_file_is_free_of_races_and_stray_accesses(precision):
    log = conform("--precision", precision, "--verbose", filters=WATCHED, env=OCLGRIND_AT[precision])
    assert oclgrind_reports(log) == ""
    unused = ("defined_", "matrix_") if precision == "half" else ("defined_", "matrix_", "scan_notes")
    assert set(compiled_kernels(log)) == {name for name in kernel_files() if not name.startswith(unused)}
    steps = set(re.findall(r"opencl: step \d+ is (\w+)", log))
    assert {
        "matmul_local_memory_tiled",
        "conv_im2col_local_memory_tiled",
        "conv_winograd_f2x2_local_memory_tiled",
        "conv_winograd_f4x4_local_memory_tiled",
    } <= steps


@pytest.mark.oclgrind
def test_the_kernels_of_reproducible_mode_are_clean():
    filters = ["Conv/f32/1x8x6x7@specials,*", "Conv/f32/1x16x1x40@specials,*", "Attention/f32/2x9x16,*"]
    log = conform("--set", "reproducible=true", "--verbose", filters=filters)
    assert oclgrind_reports(log) == ""
    assert set(compiled_kernels(log)) >= {name for name in kernel_files() if name.startswith("defined_")}


@pytest.mark.oclgrind
def test_bit_ops_are_clean():
    filters = ["ReverseBits/u64/7", "LeadingZeros/i8/7", "ShiftRight/i16/7,7", "bitboard-run/u8/N=5,*"]
    assert oclgrind_reports(conform(filters=filters, env=UNOPTIMISED)) == ""


@pytest.mark.full
@pytest.mark.oclgrind
@pytest.mark.parametrize("family", ["elementwise", "movement", "reduction", "axis"])
def test_a_sample_of_each_op_is_clean(family):
    filters = [f"{op['name']}/*" for op in miai_json("ops")["ops"] if op["family"] == family]
    assert oclgrind_reports(conform("--sample", 50, filters=filters, env=UNOPTIMISED)) == ""


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    ("fault", "report"),
    [("-Dbarrier(flags)=", "data race"), ("-Dmin(a,b)=(a)", "Invalid read")],
    ids=["no-barriers", "no-clamps"],
)
def test_oclgrind_reports_a_planted_fault(fault, report):
    """A macro plants it in the product. Whether the results come out wrong as well is left to chance."""
    command = [BUILD / "miai", "conform", *OPTIONS, "--filter", "MatMul/f32/5x7,7x3"]
    variables = {**os.environ, "OCLGRIND_BUILD_OPTIONS": f"{fault} -cl-opt-disable"}
    assert report in oclgrind_reports(subprocess.run(command, capture_output=True, text=True, env=variables).stderr)
