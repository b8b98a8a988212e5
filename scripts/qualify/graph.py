"""A manifest as a graph of fixed shapes, with what depends only on constants and sizes worked out, for the peers."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]

DTYPES = {"f32": "<f4", "f16": "<f2", "f64": "<f8", "i32": "<i4", "i64": "<i8", "bool": "?"}


class Node(NamedTuple):
    op: str
    inputs: list[str]
    output: str
    attrs: dict[str, Any]


class Graph(NamedTuple):
    inputs: Tensors
    constants: Tensors
    nodes: list[Node]
    outputs: dict[str, tuple[int, ...]]  # their shapes


def target_shape(old: tuple[int, ...], new: Any) -> list[int]:
    return [int(size) or old[axis] for axis, size in enumerate(new)]


def slices(rank: int, attrs: dict[str, Any]) -> tuple[slice, ...]:
    count = len(attrs["starts"])
    parts = map(slice, attrs["starts"], attrs["ends"], attrs.get("steps", [1] * count))
    by_axis = {axis % rank: part for axis, part in zip(attrs.get("axes", range(count)), parts)}
    return tuple(by_axis.get(axis, slice(None)) for axis in range(rank))


def elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda attrs, *operands: function(*operands)


FOLDS: dict[str, Callable[..., Any]] = {
    "Add": elementwise(np.add),
    "Sub": elementwise(np.subtract),
    "Mul": elementwise(np.multiply),
    "Div": lambda attrs, a, b: a / b if a.dtype.kind == "f" else a // b,
    "Sqrt": elementwise(np.sqrt),
    "Cos": elementwise(np.cos),
    "Sin": elementwise(np.sin),
    "Range": elementwise(np.arange),
    "Cast": lambda attrs, x: x.astype(DTYPES[attrs["to"]]),
    "Concat": lambda attrs, *parts: np.concatenate(parts, attrs["axis"]),
    "Gather": lambda attrs, x, indices: x.take(indices, attrs.get("axis", 0)),
    "Reshape": lambda attrs, x: x.reshape(target_shape(x.shape, attrs["shape"])),
    "Slice": lambda attrs, x: x[slices(x.ndim, attrs)],
}


def read_safetensors(path: Path) -> Tensors:
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    entries = {name: entry for name, entry in json.loads(data[8:start]).items() if name != "__metadata__"}
    tensors = {}
    for name, entry in entries.items():
        begin, end = entry["data_offsets"]
        values = np.frombuffer(data[start + begin : start + end], DTYPES[entry["dtype"].lower()])
        tensors[name] = values.reshape(entry["shape"])
    return tensors


def read_folder(folder: Path) -> Tensors:
    return {path.stem: np.load(path) for path in folder.glob("*.npy")}


def fold(nodes: list[Node], inputs: Tensors, constants: Tensors) -> list[Node]:
    left = []
    for node in nodes:
        if node.op == "Reshape" and len(node.inputs) == 2:
            node = Node(node.op, node.inputs[:1], node.output, {"shape": constants[node.inputs[1]].tolist()})
        if node.op == "Shape" and node.inputs[0] in inputs and not node.attrs:
            constants[node.output] = np.array(inputs[node.inputs[0]].shape, np.int64)
        elif node.op in FOLDS and all(name in constants for name in node.inputs):
            constants[node.output] = np.asarray(FOLDS[node.op](node.attrs, *(constants[name] for name in node.inputs)))
        else:
            left.append(node)
    return left


def restore_batch_norms(nodes: list[Node], constants: Tensors) -> list[Node]:
    """The KataGo importer writes one as Mul and Add, for which a peer would run two kernels."""

    def is_per_channel(node: Node) -> bool:
        factor = constants.get(node.inputs[1])
        return factor is not None and factor.size > 1 and factor.shape == (1, factor.size, 1, 1)

    products = {node.output: node for node in nodes if node.op == "Mul" and is_per_channel(node)}
    restored = []
    for node in nodes:
        if node.op == "Add" and node.inputs[0] in products and is_per_channel(node):
            x, scale_name = products[node.inputs[0]].inputs
            scale, bias = constants[scale_name].ravel(), constants[node.inputs[1]].ravel()
            epsilon = 2**-10  # with the variance it makes exactly 1, in float16 too
            parts = [scale, bias, np.zeros_like(scale), np.full_like(scale, 1 - epsilon)]
            names = [f"{node.output}/norm{index}" for index in range(len(parts))]
            constants.update(zip(names, parts))
            node = Node("BatchNormalization", [x, *names], node.output, {"epsilon": epsilon})
        restored.append(node)
    return restored


def load(manifest: Path, inputs: Tensors, expected: Tensors) -> Graph:
    document = json.loads(manifest.read_text(encoding="utf-8"))
    constants = read_safetensors(manifest.parent / document["weights"]) if "weights" in document else {}
    for name, entry in document.get("constants", {}).items():
        constants[name] = np.array(entry["values"], DTYPES[entry["dtype"]]).reshape(entry["shape"])
    nodes = [Node(each["op"], each["inputs"], each["outputs"][0], each.get("attrs", {})) for each in document["nodes"]]
    needed, live = set(document["outputs"]), []
    for node in reversed(restore_batch_norms(fold(nodes, inputs, constants), constants)):
        if node.output in needed:
            needed.update(node.inputs)
            live.append(node)
    used = {name: value for name, value in constants.items() if name in needed}
    return Graph(inputs, used, live[::-1], {name: expected[name].shape for name in document["outputs"]})


def with_floats_as(dtype: str, tensors: Tensors) -> Tensors:
    return {name: value.astype(dtype if value.dtype.kind == "f" else value.dtype) for name, value in tensors.items()}
