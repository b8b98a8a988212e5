"""How the time to load and plan a model grows with its nodes. See README.md."""

import argparse
import json
import resource
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

WIDTH = 4
WORST_GROWTH = 2.0  # times the growth in nodes


class Graph:
    """A manifest on one input x, f32[batch, WIDTH]."""

    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.constants: dict[str, Any] = {}
        self.weights: dict[str, Any] = {}

    def add(self, op: str, *inputs: str, **attrs: Any) -> str:
        name = f"n{len(self.nodes)}"
        self.nodes.append({"op": op, "inputs": inputs, "outputs": [name], **({"attrs": attrs} if attrs else {})})
        return name

    def scalar(self, value: float) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = {"dtype": "f32", "shape": [], "values": [value]}
        return name

    def matrix(self) -> str:
        """One with values of its own, in the safetensors file."""
        index, size = len(self.weights), 4 * WIDTH * WIDTH
        offsets = [index * size, (index + 1) * size]
        self.weights[f"w{index}"] = {"dtype": "F32", "shape": [WIDTH, WIDTH], "data_offsets": offsets}
        return f"w{index}"

    def weight_bytes(self, index: int) -> bytes:
        return struct.pack("<f", index) * WIDTH**2

    def write_manifest(self, path: Path, output: str) -> None:
        header = json.dumps(self.weights).encode()
        header += b" " * (-len(header) % 8)
        data = b"".join(map(self.weight_bytes, range(len(self.weights))))
        path.with_suffix(".safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)
        document = {
            "miai": 1,
            "weights": path.with_suffix(".safetensors").name,
            "inputs": [{"name": "x", "dtype": "f32", "shape": ["batch", WIDTH]}],
            "constants": self.constants,
            "nodes": self.nodes,
            "outputs": [output],
        }
        path.write_text(json.dumps(document))

    def write_onnx(self, path: Path, output: str) -> None:
        """For a graph without attributes or scalars. The numbers are those of onnx.proto's fields."""
        sizes = field(1, field(2, "batch")) + field(1, field(1, WIDTH))
        parts = [
            field(1, b"".join(field(1, name) for name in n["inputs"]) + field(2, *n["outputs"]) + field(4, n["op"]))
            for n in self.nodes
        ]
        for index, name in enumerate(self.weights):
            parts.append(
                field(5, field(1, WIDTH) * 2 + field(2, 1) + field(8, name) + field(9, self.weight_bytes(index)))
            )
        parts.append(field(11, field(1, "x") + field(2, field(1, field(1, 1) + field(2, sizes)))))
        parts.append(field(12, field(1, output)))
        path.write_bytes(field(1, 10) + field(7, b"".join(parts)) + field(8, field(2, 21)))


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def repeat(graph: Graph, count: int, layer: Callable[[str], str]) -> str:
    x = "x"
    while len(graph.nodes) < count:
        x = layer(x)
    return x


def chain(graph: Graph, count: int) -> str:
    return repeat(graph, count, lambda x: graph.add("Tanh", x))


def backwards(graph: Graph, count: int) -> str:
    """The chain, with each node listed before its input."""
    output = chain(graph, count)
    graph.nodes.reverse()
    return output


def fan(graph: Graph, count: int) -> str:
    return graph.add("Concat", *(graph.add("Tanh", "x") for _ in range(count)), axis=1)


def residual(graph: Graph, count: int) -> str:
    """Half of the tensors are alive at once, and they die in an order that leaves gaps."""
    alive = [graph.add("Tanh", "x")]
    while len(alive) < count // 2:
        alive.append(graph.add("Tanh", alive[-1]))
    x = alive[-1]
    for skipped in alive[::2] + alive[1::2]:
        x = graph.add("Add", x, skipped)
    return x


def constants(graph: Graph, count: int) -> str:
    """Every other node folds."""
    return repeat(graph, count, lambda x: graph.add("Add", x, graph.add("Sqrt", graph.scalar(len(graph.nodes)))))


def weights(graph: Graph, count: int) -> str:
    return repeat(graph, count, lambda x: graph.add("MatMul", x, graph.matrix()))


def views(graph: Graph, count: int) -> str:
    def layer(x: str) -> str:
        return graph.add("Slice", graph.add("Transpose", x), starts=[-1], ends=[-99], axes=[0], steps=[-1])

    return repeat(graph, count, layer)


def patterns(graph: Graph, count: int) -> str:
    """A Silu, an RMS norm and an attention, each in parts."""
    epsilon = graph.scalar(1e-5)

    def layer(x: str) -> str:
        x = graph.add("Mul", x, graph.add("Sigmoid", x))
        square = graph.add("ReduceMean", graph.add("Mul", x, x), axes=[1], keepdims=1)
        x = graph.add("Div", x, graph.add("Sqrt", graph.add("Add", square, epsilon)))
        return graph.add("MatMul", graph.add("Softmax", graph.add("MatMul", x, graph.add("Transpose", x)), axis=1), x)

    return repeat(graph, count, layer)


def lowered(graph: Graph, count: int) -> str:
    """With lowering=always, each Relu becomes a Max and its constant."""
    return repeat(graph, count, lambda x: graph.add("Relu", x))


def alternating(graph: Graph, count: int) -> str:
    """With lowering=never, `cpu` leaves arithmetic in f16 to `reference`: a segment for every second node."""

    def layer(x: str) -> str:
        return graph.add("Cast", graph.add("Neg", graph.add("Neg", graph.add("Cast", x, to="f16"))), to="f32")

    return repeat(graph, count, layer)


Shape = Callable[[Graph, int], str]
CPU, REFERENCE = "info --backend cpu", "info --backend reference"
CASES: list[tuple[Shape, str, str]] = [
    *(
        (shape, ".json", command)
        for shape in (chain, backwards, fan, residual, constants, weights, views, patterns)
        for command in (REFERENCE, CPU)
    ),
    (lowered, ".json", f"{REFERENCE} --set lowering=always"),
    (lowered, ".json", f"{CPU} --set lowering=always"),
    (alternating, ".json", f"{CPU},reference --set lowering=never"),
    (weights, ".json", "run --backend cpu"),
    (weights, ".json", "convert"),
    (weights, ".onnx", CPU),
    (weights, ".onnx", "convert"),
]


def cpu_seconds(command: list[str | Path]) -> float:
    """User and system time, which other work on the machine disturbs less than the clock's."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(case: tuple[Shape, str, str], count: int, options: argparse.Namespace, folder: Path) -> float:
    shape, suffix, command = case
    path = folder / f"{shape.__name__}-{count}{suffix}"
    if not path.exists():
        graph = Graph()
        (graph.write_onnx if suffix == ".onnx" else graph.write_manifest)(path, shape(graph, count))
    name, *flags = command.split()
    rest = [str(folder / "converted.json")] if name == "convert" else [*flags, "--threads", "1"]
    if name == "run":
        rest += ["--input", f"x={folder / 'x.pb'}"]
        (folder / "x.pb").write_bytes(field(1, 1) + field(1, WIDTH) + field(2, 1) + field(9, bytes(4 * WIDTH)))
    return min(cpu_seconds([options.build / "miai", name, path, *rest]) for _ in range(options.rounds))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    parser.add_argument("--nodes", type=int, nargs=2, default=[10_000, 100_000], metavar=("FEW", "MANY"))
    parser.add_argument("--rounds", type=int, default=3, help="the fastest counts")
    parser.add_argument("--only", default="", help="the rows that contain this text")
    options = parser.parse_args()
    few, many = options.nodes
    print(f"| graph | command | {few:,} nodes | {many:,} nodes | ratio |\n| --- | --- | --- | --- | --- |")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            title = f"| {case[0].__name__}{case[1]} | {case[2]} |"
            if options.only in title:
                short, long = (measure(case, count, options, Path(folder)) for count in (few, many))
                worst = max(worst, long / short)
                print(f"{title} {short:.3f} s | {long:.2f} s | {long / short:.1f} |", flush=True)
    return int(worst > WORST_GROWTH * many / few)


if __name__ == "__main__":
    sys.exit(main())
