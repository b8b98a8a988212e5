"""The limits of docs/limits.md. Each refusal must name its cause, in a process that has only 2 GB."""

import gzip
import io
import itertools
import json
import struct
import subprocess
import sys

import numpy as np
import pytest
from bad_input import refused
from limits import HUGE, MIB, TENSOR_LIMIT, capped, declared, manifest, stopped, written
from support import BUILD, FULL, SANITIZED, SOURCE, miai, miai_json, node, run_model

TERABYTE = 2**40
PLAN_LIMIT = "limit of 64 GiB"
slow_when_sanitized = pytest.mark.full if SANITIZED else lambda test: test


def scalar(value):
    return {"dtype": "i64", "shape": [], "values": [value]}


def sparse(path, start, size):
    """A file that takes no room on the disk."""
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


@pytest.mark.skipif(SANITIZED or sys.platform != "linux", reason="there the cap ends the process, or is not set")
def test_the_cap_holds(tmp_path):
    """A tensor within the limits, but not within the cap."""
    refused("info", manifest(tmp_path, [2**30]), "--threads", 1, saying=["out of memory", 2**32], **capped())


# ---- Bombs ----


def bomb(start, filler, mebibytes=8192):
    return gzip.compress(start) + gzip.compress(filler * (MIB // len(filler))) * mebibytes


def katago_start(kernel, width):
    return f"bomb 8 22 19 trunk 1 {width} 1 1 1 1 stem {kernel} {kernel} 22 {width} 1 1 ".encode()


def katago_of_zeros():
    """Valid as far as it goes, with 3 GiB of weights in layers of 256 MiB."""
    width = 8192

    def array(count):
        whole, rest = divmod(4 * count, MIB)
        return bomb(b"@BIN@", b"\0", whole) + gzip.compress(bytes(rest))

    def words(text):
        return gzip.compress(f" {text} ".encode())

    norm = words(f"norm {width} 1 0 0") + array(width) * 2 + words("act")
    conv = words(f"conv 1 1 {width} {width} 1 1") + array(width * width)
    stem = gzip.compress(katago_start(1, width).replace(b"trunk 1", b"trunk 6")) + array(22 * width)
    return stem + words(f"global 19 {width}") + array(19 * width) + (words("ordinary_block b") + (norm + conv) * 2) * 6


BOMBS = {
    "zeros": (lambda: bomb(b"", b"\0"), "does not hold a KataGo network"),
    "blanks": (lambda: bomb(b"", b" "), "does not hold a KataGo network"),
    "blanks after a header": (lambda: bomb(katago_start(1, 8), b" "), "more than 65536 blanks"),
    "huge layers": (katago_of_zeros, "expand past the limit of 32 times their size"),
}


@pytest.mark.parametrize("kind", BOMBS)
def test_gzip_bombs(tmp_path, kind):
    make, cause = BOMBS[kind]
    stopped("info", written(tmp_path / "net.bin.gz", make()), saying=cause)


@slow_when_sanitized
def test_a_gzip_bomb_of_text(tmp_path):
    content = bomb(katago_start(5, 65536), b"0.0 ")
    stopped("info", written(tmp_path / "net.txt.gz", content), saying="expand past the limit of 32 times their size")


# ---- Headers that claim a terabyte ----


def test_a_katago_header(tmp_path):
    stopped("info", written(tmp_path / "net.bin", katago_start(1, 2**38)), saying="past the limit of 65536")
    stopped("info", written(tmp_path / "net.bin", katago_start(63, 65536) + b"@BIN@"), saying="limit of 67108864")


@pytest.mark.parametrize(
    ("length", "end", "cause"),
    [
        (TERABYTE, 4, f"header has {TERABYTE} bytes"),
        (None, TERABYTE, f"ends at byte {TERABYTE}"),
        (None, 4, TENSOR_LIMIT),
    ],
)
def test_a_safetensors_header(tmp_path, length, end, cause):
    header = json.dumps({"w": {"dtype": "F32", "shape": HUGE, "data_offsets": [0, end]}}).encode()
    written(tmp_path / "w.safetensors", struct.pack("<Q", length or len(header)) + header + bytes(4))
    stopped("info", manifest(tmp_path, weights="w.safetensors", outputs=["w"]), saying=cause)


def npy_header(shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": tuple(shape)})
    return header.getvalue()


@pytest.mark.parametrize(("shape", "cause"), [(HUGE, TENSOR_LIMIT), ([2**16, 2**16], 2**34)])
def test_an_npy_header(tmp_path, shape, cause):
    """The smaller claim is within the limits, so it must be held to the file's size before any memory is taken."""
    content = npy_header(shape) + bytes(4)
    stopped("run", manifest(tmp_path, ["a", "b"]), "--input", f"x={written(tmp_path / 'x', content)}", saying=cause)


def test_an_onnx_field(tmp_path):
    graph_of_a_terabyte = b"\x08\x0a\x3a\x80\x80\x80\x80\x80\x20"
    stopped("info", written(tmp_path / "model.onnx", graph_of_a_terabyte), saying="truncated or damaged")


@pytest.mark.parametrize(("shape", "cause"), [(HUGE, TENSOR_LIMIT), ([2**16, 2**16], f"list of {2**32} values")])
def test_a_manifests_constant(tmp_path, shape, cause):
    stopped("info", manifest(tmp_path, constants={"c": {"dtype": "f32", "shape": shape, "values": [0]}}), saying=cause)


def test_a_manifests_inputs(tmp_path):
    stopped("check", manifest(tmp_path, HUGE), saying=TENSOR_LIMIT)
    stopped("check", manifest(tmp_path, ["n", "n"], dims={"n": HUGE[0]}), saying=TENSOR_LIMIT)
    many = [declared(name, [2**16, 2**16]) for name in ["x", *map(str, range(63))]]
    stopped("check", manifest(tmp_path, inputs=many), saying=f"1024 GiB together, past the {PLAN_LIMIT}")


# ---- Folding ----


def test_a_constant_that_expands(tmp_path):
    model = manifest(tmp_path, constants={"c": scalar(1)}, nodes=[node("Expand", ["c"], "y", shape=HUGE)])
    stopped("info", model, saying=TENSOR_LIMIT)


def test_a_range_that_planning_must_compute(tmp_path):
    constants = {"start": scalar(0), "limit": scalar(2**31 - 1), "step": scalar(1)}
    model = manifest(tmp_path, constants=constants, nodes=[node("Range", constants, "y")], outputs=["y"])
    stopped("info", model, saying="constants that planning computes pass the limit of 512 MiB")


@slow_when_sanitized
@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_constants_that_add_up_to_a_terabyte(tmp_path, backend):
    """Each is small enough to fold, and all are alive at once."""
    size = 64 * MIB
    names = [f"n{i}" for i in range(TERABYTE // size)]
    nodes = [node("Expand", ["c"], names[0], shape=[size // 8])]
    nodes += [node("Add", [earlier, "c"], later) for earlier, later in itertools.pairwise(names)]
    sums = ["x", *(f"sum of {name}" for name in names)]
    nodes += [node("Add", [sums[i], name], sums[i + 1]) for i, name in enumerate(names)]
    model = manifest(tmp_path, dtype="i64", constants={"c": scalar(1)}, nodes=nodes, outputs=sums[-1:])
    stopped("info", model, "--backend", backend, saying=PLAN_LIMIT)


@slow_when_sanitized
def test_what_folding_cannot_afford_is_left_to_the_run(tmp_path):
    """Four of these tensors of 64 MiB fill the budget."""
    nodes = [node("Expand", ["c"], "0", shape=[8 * MIB]), *(node("Add", [str(i), "c"], str(i + 1)) for i in range(5))]
    nodes.append(node("Slice", ["5"], "y", starts=[-1], ends=[8 * MIB]))
    model = manifest(tmp_path, constants={"c": scalar(7)}, nodes=nodes, outputs=["y"])
    plan = miai_json("info", model, "--backend", "cpu", "--threads", 1, **capped())["plan"]
    assert plan["placement"][0]["ops"] == {"Add": 2, "Slice": 1}


@pytest.mark.parametrize(("size", "uses"), [(1024, 100), (128, 8300)])
def test_a_result_that_is_folded_for_many_uses_counts_once(tmp_path, size, uses):
    """Tied weights. The uses together would pass the budget, and in the second case the limit."""
    nodes = [node("Expand", ["c"], "w", shape=[size, size])]
    for i in range(uses):
        nodes.append(node("Neg", ["w"], f"w{i}"))
        nodes.append(node("MatMul", [f"x{i - 1}" if i else "x", f"w{i}"], f"x{i}"))
    constants = {"c": {"dtype": "f32", "shape": [], "values": [1]}}
    model = manifest(tmp_path, [1, size], constants=constants, nodes=nodes, outputs=[f"x{uses - 1}"])
    plan = miai_json("info", model, "--backend", "cpu", "--threads", 1, **capped())["plan"]
    assert plan["placement"][0]["ops"] == {"MatMul": uses}


# ---- The other limits ----


def test_axes(tmp_path):
    miai("info", manifest(tmp_path, [1] * 8))
    stopped("info", manifest(tmp_path, [1] * 9), saying="limit of 8")
    miai("convert", manifest(tmp_path, [2**31 - 1]), tmp_path / "out.json")
    stopped("info", manifest(tmp_path, [2**31]), saying="2147483647")


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_the_memory_of_a_plan(tmp_path, backend):
    outputs = list("abcde")
    nodes = [node("Neg", ["x"], name) for name in outputs]
    stopped(
        "info",
        manifest(tmp_path, [2**16, 2**16], nodes=nodes, outputs=outputs),
        "--backend",
        backend,
        saying=PLAN_LIMIT,
    )


@pytest.mark.parametrize(
    ("section", "limit"), [("nodes", 2_000_000), ("inputs", 4096), ("outputs", 4096), ("requires", 4096)]
)
def test_the_length_of_a_list(tmp_path, section, limit):
    stopped("info", manifest(tmp_path, **{section: [0] * (limit + 1)}), saying=f"{section}; the limit is {limit}")


@pytest.mark.full
def test_nodes_that_lowering_makes(tmp_path):
    nodes = [node("ReduceXor", [f"x{i or ''}"], f"x{i + 1}", keepdims=1) for i in range(4000)]
    model = manifest(tmp_path, [2], "u64", nodes=nodes, outputs=["x4000"])
    stopped("info", model, "--set", "lowering=always", saying="limit of 2000000 nodes")


def test_json_nesting(tmp_path):
    def nested(depth):
        text = manifest(tmp_path, metadata={"a": "@"}).read_text()
        return written(tmp_path / "model.json", text.replace('"@"', "[" * (depth - 2) + "]" * (depth - 2)).encode())

    miai("convert", nested(1000), tmp_path / "out.json")
    for depth in (1001, 10**6):
        stopped("info", nested(depth), saying="nest too deep; expected UTF-8 JSON, nested at most 1000 deep")


def test_the_size_of_a_json_text(tmp_path):
    stopped("info", sparse(tmp_path / "model.json", b'{"miai": 1', 256 * MIB + 1), saying="limit of 256 MiB")


def test_the_size_of_an_onnx_file(tmp_path):
    """Without the cap, in which the file could not be mapped."""
    refused("info", sparse(tmp_path / "model.onnx", b"\x08\x0a\x3a", 2**31), saying=["limited to 2 GiB"])


@pytest.mark.full
def test_the_memory_of_onnx_messages(tmp_path):
    empty_nodes = b"\x0a\x00" * (2**24 // 2)
    content = b"\x08\x0a\x3a\x80\x80\x80\x08" + empty_nodes
    stopped("info", written(tmp_path / "model.onnx", content), saying="limit of 512 MiB")


@pytest.mark.full
def test_an_endless_stream():
    stopped("info", "/dev/zero", saying="more than 1024 MiB came from a pipe")


def test_an_input_of_any_size_may_decide_a_shape(tmp_path):
    nodes = [node("ReduceSum", ["x"], "size", keepdims=1), node("Expand", ["c", "size"], "y")]
    model = manifest(tmp_path, ["n"], "i64", constants={"c": scalar(1)}, nodes=nodes, outputs=["y"])
    assert run_model(tmp_path, model, {"x": np.arange(100_000) % 2})["y"].shape == (50_000,)


def test_readouts(tmp_path):
    readouts = [{"name": str(i), "kind": "scaled", "from": [{"output": "x"}]} for i in range(257)]
    report = miai_json("check", manifest(tmp_path, metadata={"miai": {"readouts": readouts[1:]}}), status=1)
    assert len(report["readouts"]) == 256 and "no node" in report["inconclusive"]
    stopped("check", manifest(tmp_path, metadata={"miai": {"readouts": readouts}}), saying="at most 256 readouts")


def test_cached_plans(tmp_path):
    stopped("info", manifest(tmp_path), "--set", "max_cached_plans=65537", saying="from 1 to 65536")


def test_the_scaling_benchmark_runs():
    """Its verdict rests on times, so that is not held to anything."""
    command = [sys.executable, SOURCE / "bench/scaling.py", "--build", BUILD, "--nodes", "20", "200", "--rounds", "1"]
    done = subprocess.run([*command, "--only", "" if FULL else "weights"], capture_output=True, text=True)
    assert done.stderr == "" and "| weights.onnx | convert |" in done.stdout


def test_a_window(tmp_path):
    nodes = [node("MaxPool", ["x"], "y", kernel_shape=[1, 1], strides=[1, 65537])]
    stopped("info", manifest(tmp_path, [1] * 4, nodes=nodes, outputs=["y"]), saying="from 1 to 65536")
