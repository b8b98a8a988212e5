"""Writes FOLDER/TARGET/seeds/ and FOLDER/TARGET/words.dict for the named targets. scripts/fuzz runs it."""

import argparse
import gzip
import io
import itertools
import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import katago_net
import numpy as np
import op_cases
import seeds_onnx
from op_runner import as_json, write_safetensors
from random_programs import Program
from support import DTYPE_NAMES, DTYPES, SOURCE, node

BIT_OPS = re.compile(r"Bitwise|Shift|CountOnes|ReverseBits|.*Zeros|FindFirst|Reduce(And|Or|Xor)")
ANY_NUMBER_OPS = re.compile(
    r"Abs|Add|Mul|Div|Mod|Max$|Less|Where|Cast|Reduce(Sum|Prod|Min)|Gather|Cum|Arg|Scatter|Range"
)
CASES_PER_OP = 6
LONGEST_CONSTANT = 24


def as_bytes(document):
    return json.dumps(document, separators=(",", ":")).encode()


# ---- Manifests ----


def manifest(nodes, inputs, constants, symbolic=False, **rest):
    """`inputs` and `constants` map names to a type and an array. A long constant is one value, expanded."""
    declared, stored, dims = [], {}, {}
    for name, (dtype, array) in inputs.items():
        shape = [f"n{size}" if symbolic and size > 1 else size for size in array.shape]
        dims |= {symbol: size for symbol, size in zip(shape, array.shape, strict=True) if symbol != size}
        declared.append({"name": name, "dtype": dtype, "shape": shape})
    for name, (dtype, array) in constants.items():
        if array.size > LONGEST_CONSTANT:
            nodes = [node("Expand", [f"{name}_one"], name, shape=array.shape), *nodes]
            name, array = f"{name}_one", np.ones((), array.dtype)
        values = np.nan_to_num(array, posinf=9, neginf=-9) if array.dtype.kind == "f" else array
        stored[name] = {"dtype": dtype, "shape": array.shape, "values": as_json(values.ravel().tolist())}
    parts = {"inputs": declared, "dims": dims, "constants": stored, "nodes": nodes, "outputs": nodes[-1]["outputs"]}
    return as_bytes({"miai": 1, **parts, **rest})


def op_manifests(op, dtype):
    small = [case for case in op_cases.cases_for(op, dtype) if all(x.values.size <= 4096 for x in case.inputs)]
    for number, case in enumerate(small[:: -(-len(small) // CASES_PER_OP) or 1]):
        arrays = {f"x{i}": (x.dtype, x.values) for i, x in enumerate(case.inputs)}
        inputs = dict(itertools.islice(arrays.items(), 0 if op in ("Range", "If") else 1 + 9 * (number % 3 == 2)))
        constants = {name: array for name, array in arrays.items() if name not in inputs}
        attrs = {key: as_json(value) for key, value in case.attrs.items()}
        yield manifest([node(op, arrays, "y", **attrs)], inputs, constants, symbolic=number % 2)


def typed(arrays):
    return {name: (DTYPE_NAMES[array.dtype], array) for name, array in arrays.items()}


def manifests():
    halves, integers = itertools.cycle(["f16", "bf16"]), itertools.cycle(["i64", "i16", "i32"])
    for op in op_cases.GENERATORS:
        yield from op_manifests(op, "u32" if BIT_OPS.match(op) else "f32")
        other = next(integers if BIT_OPS.match(op) or ANY_NUMBER_OPS.match(op) else halves)
        yield from itertools.islice(op_manifests(op, other), 1, 2)
    for steps, inputs, constants in seeds_onnx.chains():
        yield manifest([node(*step[:3], **step[3]) for step in steps], typed(inputs), typed(constants))
    yield from (as_bytes(each.manifest()) for each in map(Program, range(40)) if len(each.nodes) < 120)
    part = {"output": "y", "channel": 0, "mask": {"input": "x", "channel": 1}}
    for kind in ("scaled", "tanh", "expectation", "top_choice", "divergence"):
        readout = {"name": "r", "kind": kind, "from": [part], "unit": "%", "scale": 100, "limits": {"half": 1}}
        readout |= {"weights": [1, 0]} if kind == "expectation" else {}
        hints = {"samples": {"x": {"min": 0, "max": 2, "mask_channel": 1}}, "finite_outputs": ["y"]}
        yield manifest(
            [node("LessOrEqual", ["w", "w"], "ok"), {**node("Mul", ["x", "w"], "y"), "name": "scale"}],
            {"x": ("f32", np.zeros((2, 3, 2)))},
            {},
            name="hinted",
            weights="model.safetensors",
            requires=[{"tensor": "ok", "message": "no"}],
            metadata={"miai": {**hints, "full_precision": False, "readouts": [readout]}},
        )


# ---- Tensors ----


def safetensors_files():
    with tempfile.NamedTemporaryFile() as file:
        for kind, shape in zip(DTYPES.values(), itertools.cycle([(2, 3), (), (0, 2), (1, 2, 1, 2)])):
            write_safetensors(file.name, {"b": np.arange(3, dtype=np.uint8), "a": np.ones(shape, kind)})
            yield Path(file.name).read_bytes()
    header = as_bytes({"__metadata__": {"format": "pt"}, "a": {"dtype": "BF16", "shape": [], "data_offsets": [0, 2]}})
    yield len(header).to_bytes(8, "little") + header + b"ab"


def npy_files():
    kinds = [*DTYPES.values(), ">f8", ">i4", ">f2", "U2", "c8", [("a", "i4")]]
    shapes = itertools.cycle([(2, 3), (), (0, 2), (5,), (2, 1, 2, 3)])
    for kind, version in itertools.product(kinds, (1, 2, 3)):
        stream = io.BytesIO()
        np.lib.format.write_array(stream, np.ones(next(shapes), kind, "CF"[version % 2]), (version, 0))
        yield stream.getvalue()


def npz_files() -> Iterator[bytes]:
    contents = [{"x": np.arange(6.0)}, {"other": np.zeros((40, 2), np.uint8)}, {"y": np.ones(()), "x": np.int8([1])}]
    for save, arrays, limit in itertools.product((np.savez, np.savez_compressed), contents, (zipfile.ZIP64_LIMIT, 9)):
        stream = io.BytesIO()
        with mock.patch("zipfile.ZIP64_LIMIT", limit):
            save(stream, **arrays)
        yield stream.getvalue()


# ---- KataGo ----


class TinyNet(katago_net.Net):
    """Its arrays hold a few short values, with no newline among their bytes."""

    def array(self, values):
        return super().array(np.clip(np.round(values * 4) / 4, -2, 2))


def katago_files():
    ordinary, gpool, ffn, attention = katago_net.ORDINARY, katago_net.GPOOL, katago_net.FFN, katago_net.attention
    small = {"width": 2, "kernel": (1, 1), "activations": ("RELU", "MISH", "SILU", "IDENTITY")}
    nets = [TinyNet(version, [(ordinary, gpool)[version % 2]], **small) for version in range(8, 18)]
    nets += [
        TinyNet(14, [katago_net.nested(gpool)], **small),
        TinyNet(15, [ffn], meta=True, pass_alive=True, **small),
        TinyNet(16, [attention(), ffn], tip="board", **small),
        TinyNet(16, [attention(rope="learned", key_heads=1)], tip="point", **small),
        TinyNet(17, [katago_net.nested(attention(rope=None), ffn)], policy_channels=4, **small),
        TinyNet(10, [gpool], width=2, kernel=(3, 5), dilation=(2, 1), head_kernel=(3, 1)),
        TinyNet(12, [ordinary], width=8),
    ]
    yield from (net.encode() for net in nets)
    yield from (net.encode(text=True) for net in nets[2::5])
    yield b"\xef\xbb\xbf" + nets[0].encode(text=True, newline="\r\n")
    yield from (gzip.compress(net.encode(text), mtime=0) for net, text in [(nets[4], False), (nets[6], True)])
    whole = nets[8].encode()
    yield gzip.compress(whole[:999], mtime=0) + gzip.compress(whole[999:], mtime=0)


# ---- Settings ----


def configs():
    yield b"\xef\xbb\xbf{\r\n}"
    yield as_bytes({"backend": ["cpu", "reference"], "device": 0, "precision": "half", "threads": 2})
    yield as_bytes({"backend": "reference", "lowering": "always", "tunings": "off", "max_cached_plans": 1})
    yield as_bytes({"backend": "auto", "cache_dir": "~/cache", "plugin_path": ["plugins", "~"], "$schema": "a"})
    yield as_bytes({"backend": "cpu,reference", "cpu.isa": "portable", "katago.full_board": True, "device": ""})
    yield as_bytes({"plugin_path": "a:b", "cpu": {"isa": "avx2"}})


def tuning_stores():
    """For the model of targets.c, on the backend as exercise.c names it."""
    window = "kernel_shape=[{0},{0}] strides=[1,1] dilations=[1,1] pads=[{1},{1},{1},{1}] group=1".format
    splits = {"column_blocks": "2", "tasks_per_thread": "3"}
    for tile, sharing in itertools.product(("none", "2x2", "4x4", "5x5"), ("one", "all")):
        winograd = {"winograd_tile": tile, "tiles_per_pass": "8", "threads_per_pass": sharing}
        shapes = [
            (f"Conv(f32[N,8,7,7], const f32[20,8,3,3]) {window(3, 1)}", splits | winograd),
            (f"Conv(f32[N,20,7,7], const f32[3,20,1,1]) {window(1, 0)}", splits),
            ("MatMul(f32[N,3,7,7], const f32[7,70])", {"column_blocks": 16, "tasks_per_thread": "auto"}),
        ]
        target = {"backend": "cpu", "device": "fuzz", "variant": "any", "driver": "", "build": "1"}
        entries = [
            {"shape": shape, **target, "precision": precision, "threads": threads, "knobs": knobs}
            | {"batch": 2, "verified_batches": [1, 2, 3, 5, 9], "pinned": threads == 1}
            for shape, knobs in (shapes[0], shapes[1 + (sharing == "all")])
            for precision, threads in (("full", 1), ("full", 3), ("half", 3))
        ]
        yield as_bytes({"miai_tunings": 1, "entries": entries})


# ---- Dictionaries ----


def words_in(*patterns):
    """The strings without blanks in these source files: keys, ops, attributes, types and choices."""
    stale = [pattern for pattern in patterns if not any(SOURCE.glob(pattern))]
    if stale:
        raise SystemExit(f"seeds.py: no source file matches {stale}")
    text = "".join(path.read_text() for pattern in patterns for path in sorted(SOURCE.glob(pattern)))
    quoted = re.findall(r'"([\w$@<>=|.,-]{1,40})"', re.sub(r"#include.*", "", text))
    return {*quoted, *(part for word in quoted for part in word.split("|") if part), *re.findall(r"ATTR\((\w+)", text)}


TARGETS = {
    "manifest": (
        manifests,
        ["core/formats/manifest/*.c", "core/graph/ops.c", "core/graph/tensor.c", "core/check/metrics/spec.c"],
    ),
    "config": (configs, ["core/config/keys.c", "plugins/cpu/simd/backend.c"]),
    "safetensors": (safetensors_files, ["core/formats/tensors/safetensors.[ch]"]),
    "npy": (npy_files, ["core/formats/tensors/npy.c"]),
    "npz": (npz_files, ["core/formats/tensors/npz.c"]),
    "katago": (katago_files, ["core/formats/katago/*.c"]),
    "onnx": (seeds_onnx.files, ["core/formats/onnx/*.c"]),
    "tunings": (tuning_stores, ["core/backend/tunings.c", "plugins/cpu/simd/knobs.c"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("targets", nargs="+", choices=TARGETS)
    parser.add_argument("--public", action="store_true", help="add ONNX's own test cases")
    args = parser.parse_args()
    for target in args.targets:
        make_seeds, sources = TARGETS[target]
        folder = args.folder / target / "seeds"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        public = seeds_onnx.public_files() if args.public and target == "onnx" else ()
        for number, seed in enumerate(itertools.chain(make_seeds(), public)):
            (folder / f"{number:04}").write_bytes(seed)
        words = words_in(*sources) | {"x0", "x1", "x2", "y", "batch", "reference"}
        (folder.parent / "words.dict").write_text("".join(f'"{word}"\n' for word in sorted(words)))


if __name__ == "__main__":
    main()
