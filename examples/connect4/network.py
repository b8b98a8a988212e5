"""A small residual network in NumPy, channels last: forward, backward, and its form as a miai manifest."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from game import COLUMNS, ROWS, Floats
from numpy.lib.stride_tricks import sliding_window_view

CHANNELS, BLOCKS = 32, 2
EPSILON = 1e-5
NOT_PLAYABLE = 30.0  # taken off the score of a cell where no stone can land

# How `miai check` reads the outputs. An open game counts as half a win.
MOVES = {"from": [{"output": "policy"}], "probabilities": True}
VERDICT = {"from": [{"output": "verdict"}], "probabilities": True}
READOUTS = [
    {"name": "top move", "unit": "%", "kind": "top_choice", **MOVES, "scale": 100},
    {"name": "policy divergence", "unit": "nats", "kind": "divergence", **MOVES},
    {"name": "win rate", "unit": "%", "kind": "expectation", **VERDICT, "weights": [1, 0.5, 0], "scale": 100},
]


class Parameter:
    """A trained array, with its gradient and Adam's two averages."""

    def __init__(self, value: Any) -> None:
        self.value: Floats = np.asarray(value, np.float32)
        self.gradient, self.mean, self.square = (np.zeros_like(self.value) for _ in range(3))

    def step(self, rate: float, count: int) -> None:
        self.mean += 0.1 * (self.gradient - self.mean)
        self.square += 0.01 * (self.gradient**2 - self.square)
        change = self.mean / (1 - 0.9**count) / (np.sqrt(self.square / (1 - 0.99**count)) + 1e-8)
        self.value -= rate * (change + 0.02 * self.value)


@dataclass
class Manifest:
    nodes: list[dict[str, Any]] = field(default_factory=list)
    weights: dict[str, Floats] = field(default_factory=dict)

    def node(self, op: str, inputs: list[str], output: str, **attrs: Any) -> str:
        self.nodes.append({"op": op, "inputs": inputs, "outputs": [output], **({"attrs": attrs} if attrs else {})})
        return output

    def weight(self, name: str, value: Any) -> str:
        self.weights[name] = np.asarray(value, "<f4")
        return name

    def write(self, path: Path) -> None:
        weights_path = path.with_suffix(".safetensors")
        header, data = {}, b""
        for name, array in self.weights.items():
            header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": [len(data), len(data) + array.nbytes]}
            data += array.tobytes()
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        weights_path.write_bytes(len(text).to_bytes(8, "little") + text + data)

        fields = {
            "miai": 1,
            "name": "connect4",
            "weights": weights_path.name,
            "metadata": {"miai": {"samples": {"board": {"ones": 0.25}}, "readouts": READOUTS}},
            "inputs": [{"name": "board", "dtype": "f32", "shape": ["batch", 3, ROWS, COLUMNS]}],
            "outputs": ["policy", "verdict"],
        }
        head = "".join(f'  "{key}": {json.dumps(value)},\n' for key, value in fields.items())
        nodes = ",\n".join(f"    {json.dumps(node)}" for node in self.nodes)
        path.write_text(f'{{\n{head}  "nodes": [\n{nodes}\n  ]\n}}\n')


def patches(x: Floats, size: int) -> Floats:
    """One row for each cell, holding its zero-padded size x size neighbourhood."""
    border = size // 2
    padded = np.zeros((len(x), ROWS + 2 * border, COLUMNS + 2 * border, x.shape[3]), np.float32)
    padded[:, border : border + ROWS, border : border + COLUMNS] = x
    windows = sliding_window_view(padded, (1, size, size, x.shape[3]))
    return windows.reshape(len(x) * ROWS * COLUMNS, -1)


class ConvNorm:
    """A convolution, then batch normalisation."""

    def __init__(self, size: int, inputs: int, rng: np.random.Generator, scale: float = 1.0) -> None:
        self.size = size
        self.kernel = Parameter(rng.normal(0, 0.05, (size, size, inputs, CHANNELS)))
        self.scale, self.bias = Parameter(np.full(CHANNELS, scale)), Parameter(np.zeros(CHANNELS))
        self.mean, self.variance = np.zeros(CHANNELS, np.float32), np.ones(CHANNELS, np.float32)

    def forward(self, x: Floats, training: bool) -> Floats:
        self.patches = patches(x, self.size)
        y = self.patches @ self.kernel.value.reshape(-1, CHANNELS)
        mean, variance = (y.mean(axis=0), y.var(axis=0)) if training else (self.mean, self.variance)
        self.mean += 0.01 * (mean - self.mean)
        self.variance += 0.01 * (variance - self.variance)
        self.deviation = np.sqrt(variance + EPSILON)
        self.normal = (y - mean) / self.deviation
        return np.asarray(self.normal * self.scale.value + self.bias.value).reshape(-1, ROWS, COLUMNS, CHANNELS)

    def backward(self, slope: Floats) -> Floats:
        slope = slope.reshape(-1, CHANNELS)
        self.bias.gradient, self.scale.gradient = slope.sum(axis=0), (slope * self.normal).sum(axis=0)
        slope = slope - (self.bias.gradient + self.normal * self.scale.gradient) / len(slope)
        slope *= self.scale.value / self.deviation
        self.kernel.gradient = (self.patches.T @ slope).reshape(self.kernel.value.shape)
        flipped = self.kernel.value[::-1, ::-1].transpose(0, 1, 3, 2)
        inputs = flipped.shape[3]
        spread = patches(slope.reshape(-1, ROWS, COLUMNS, CHANNELS), self.size)
        return (spread @ flipped.reshape(-1, inputs)).reshape(-1, ROWS, COLUMNS, inputs)

    def export(self, manifest: Manifest, x: str, name: str) -> str:
        kernel = manifest.weight(f"{name}.kernel", self.kernel.value.transpose(3, 2, 0, 1))
        y = manifest.node("Conv", [x, kernel], f"{name}.conv", pads=[self.size // 2] * 4)
        parts = {"scale": self.scale.value, "bias": self.bias.value, "mean": self.mean, "variance": self.variance}
        norm = [manifest.weight(f"{name}.{part}", value) for part, value in parts.items()]
        return manifest.node("BatchNormalization", [y, *norm], f"{name}.norm", epsilon=EPSILON)


class Block:
    def __init__(self, rng: np.random.Generator) -> None:
        self.first, self.second = ConvNorm(3, CHANNELS, rng), ConvNorm(3, CHANNELS, rng, scale=0.5)

    def forward(self, x: Floats, training: bool) -> Floats:
        self.inner: Floats = np.maximum(self.first.forward(x, training), 0)
        self.result: Floats = np.maximum(x + self.second.forward(self.inner, training), 0)
        return np.asarray(self.result)

    def backward(self, slope: Floats) -> Floats:
        slope = slope * (self.result > 0)
        return np.asarray(slope + self.first.backward(self.second.backward(slope) * (self.inner > 0)))

    def export(self, manifest: Manifest, x: str, name: str) -> str:
        inner = manifest.node("Relu", [self.first.export(manifest, x, f"{name}.a")], f"{name}.inner")
        total = manifest.node("Add", [x, self.second.export(manifest, inner, f"{name}.b")], f"{name}.sum")
        return manifest.node("Relu", [total], name)


class Network:
    """The trunk gives each cell three scores: as a move, and as a cell that completes a line for either side.

    The last two are used only in training, where they teach the trunk to see lines much sooner.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self.stem = ConvNorm(5, 3, rng)
        self.blocks = [Block(rng) for _ in range(BLOCKS)]
        self.cell_weights, self.cell_bias = Parameter(rng.normal(0, 0.05, (CHANNELS, 3))), Parameter([0, -3, -3])
        self.verdict_weights, self.verdict_bias = Parameter(rng.normal(0, 0.05, (CHANNELS, 3))), Parameter([0, 0, 0])

    def parameters(self) -> list[Parameter]:
        layers = [self.stem, *(layer for block in self.blocks for layer in (block.first, block.second))]
        heads = [self.cell_weights, self.cell_bias, self.verdict_weights, self.verdict_bias]
        return heads + [parameter for layer in layers for parameter in (layer.kernel, layer.scale, layer.bias)]

    def forward(self, board: Floats, training: bool) -> tuple[Floats, Floats, Floats]:
        """The logits of the columns, of the verdict, and of the line-completing cells."""
        self.start: Floats = np.maximum(self.stem.forward(board, training), 0)
        self.trunk = self.start
        for block in self.blocks:
            self.trunk = block.forward(self.trunk, training)
        self.landing = board[..., 2]
        self.pooled = self.trunk.max(axis=(1, 2))
        cells = self.trunk @ self.cell_weights.value + self.cell_bias.value
        columns = (cells[..., 0] + NOT_PLAYABLE * (self.landing - 1)).max(axis=1)
        return columns, self.pooled @ self.verdict_weights.value + self.verdict_bias.value, cells[..., 1:]

    def backward(self, columns: Floats, verdict: Floats, lines: Floats) -> None:
        """Takes the slope of the loss at each result of `forward`."""
        cells = np.concatenate([(columns[:, None] * self.landing)[..., None], lines], axis=-1).reshape(-1, 3)
        self.cell_weights.gradient = self.trunk.reshape(-1, CHANNELS).T @ cells
        self.cell_bias.gradient = cells.sum(axis=0)
        self.verdict_weights.gradient, self.verdict_bias.gradient = self.pooled.T @ verdict, verdict.sum(axis=0)
        slope = (cells @ self.cell_weights.value.T).reshape(self.trunk.shape)
        slope += (self.trunk == self.pooled[:, None, None]) * (verdict @ self.verdict_weights.value.T)[:, None, None]
        for block in reversed(self.blocks):
            slope = block.backward(slope)
        self.stem.backward(slope * (self.start > 0))

    def export(self) -> Manifest:
        manifest = Manifest()
        node, weight = manifest.node, manifest.weight
        trunk = node("Relu", [self.stem.export(manifest, "board", "stem")], "stem")
        for number, block in enumerate(self.blocks, 1):
            trunk = block.export(manifest, trunk, f"block{number}")

        kernel = weight("policy.kernel", self.cell_weights.value[:, 0].reshape(1, CHANNELS, 1, 1))
        cells = node("Conv", [trunk, kernel, weight("policy.bias", self.cell_bias.value[:1] - NOT_PLAYABLE)], "cells")
        landing = node("Slice", ["board"], "landing", starts=[2], ends=[3], axes=[1])
        bonus = node("Mul", [landing, weight("policy.playable", [NOT_PLAYABLE])], "bonus")
        columns = node("ReduceMax", [node("Add", [cells, bonus], "moves")], "columns", axes=[1, 2], keepdims=0)
        node("Softmax", [columns], "policy", axis=1)

        pooled = node("ReduceMax", [trunk], "pooled", axes=[2, 3], keepdims=0)
        product = node("MatMul", [pooled, weight("verdict.weights", self.verdict_weights.value)], "verdict.product")
        logits = node("Add", [product, weight("verdict.bias", self.verdict_bias.value)], "verdict.logits")
        node("Softmax", [logits], "verdict", axis=1)
        return manifest
