"""KataGo files with the layers of published networks and seeded weights, made with the standard library alone.

Each norm expects the variance that its input will have, so values stay near 1 at any depth, as in a trained network.
"""

from __future__ import annotations

import functools
import random
import sys
from array import array
from collections.abc import Sequence
from pathlib import Path

POOL_SIZE = 65521  # a prime, so that the repeats line up with no row of a matrix
ACTIVATION_GAIN = 1.5  # restores the variance that Mish or SiLU takes away
BRANCH_GAIN = 0.5  # of a residual branch's last layer
TRUNK_WIDTH, INNER_WIDTH, POOLED_WIDTH, FEED_FORWARD_WIDTH, HEAD_WIDTH = 384, 192, 64, 512, 48


@functools.cache
def normal_pool(mean: float, deviation: float) -> bytes:
    source = random.Random(f"{mean} {deviation}")
    return little_endian([source.gauss(mean, deviation) for _ in range(POOL_SIZE)])


def little_endian(values: Sequence[float]) -> bytes:
    floats = array("f", values)
    if sys.byteorder == "big":
        floats.byteswap()
    return floats.tobytes()


def variance_after(branch_count: int) -> float:
    return 1 + branch_count * BRANCH_GAIN**2


class Writer:
    """Each method appends one part of the file. Labels in the trunk start with `block`."""

    def __init__(self, name: str, version: int, activation: str) -> None:
        self.name, self.version, self.activation_kind = name, version, activation
        self.parts: list[bytes] = []
        self.random = random.Random(0)

    def tokens(self, *tokens: object) -> None:
        self.parts += [str(token).encode() for token in tokens]

    def normal(self, count: int, deviation: float, mean: float = 0) -> None:
        start = self.random.randrange(POOL_SIZE)
        values = normal_pool(mean, deviation) * (count // POOL_SIZE + 2)
        self.parts.append(b"@BIN@" + values[4 * start : 4 * (start + count)])

    def conv(self, label: str, side: int, inputs: int, outputs: int, gain: float = ACTIVATION_GAIN) -> None:
        self.tokens(label, side, side, inputs, outputs, 1, 1)
        self.normal(side * side * inputs * outputs, gain / (side * inputs**0.5))

    def matrix(self, label: str, inputs: int, outputs: int, gain: float = 1) -> None:
        self.tokens(label, inputs, outputs)
        self.normal(inputs * outputs, gain / inputs**0.5)

    def affine(self, label: str, inputs: int, outputs: int, gain: float = 1) -> None:
        self.matrix(label, inputs, outputs, gain)
        self.tokens(f"{label}.bias", outputs)
        self.normal(outputs, 0.1)

    def activation(self, label: str) -> None:
        self.tokens(f"{label}.act", f"ACTIVATION_{self.activation_kind}")

    def norm(self, label: str, width: int, variance: float = 1) -> None:
        self.tokens(label, width, 1e-5, 1, 1)
        self.normal(width, 0.1)
        self.parts.append(b"@BIN@" + little_endian([variance] * width))
        self.normal(width, 0.1, mean=1)
        self.normal(width, 0.1)
        self.activation(label)

    def rms_norm(self, label: str, width: int, *flags: int) -> None:
        self.tokens(label, width, 1e-6, *flags)
        self.normal(width, 0.1, mean=1)

    def pooled_conv(self, label: str, side: int, inputs: int, outputs: int, pooled: int) -> None:
        self.conv(f"{label}.c1", side, inputs, outputs)
        self.conv(f"{label}.cg", side, inputs, pooled)
        self.norm(f"{label}.ng", pooled)
        self.matrix(f"{label}.mix", 3 * pooled, outputs, 0.25)
        self.norm(f"{label}.n2", outputs)

    def residual_block(self, label: str, depth: int, pools: bool) -> None:
        middle = INNER_WIDTH - POOLED_WIDTH * pools
        self.tokens("gpool_block" if pools else "ordinary_block", label)
        self.norm(f"{label}.n1", INNER_WIDTH, variance_after(depth))
        if pools:
            self.pooled_conv(label, 3, INNER_WIDTH, middle, POOLED_WIDTH)
        else:
            self.conv(f"{label}.c1", 3, INNER_WIDTH, middle)
            self.norm(f"{label}.n2", middle)
        self.conv(f"{label}.c2", 3, middle, INNER_WIDTH, ACTIVATION_GAIN * BRANCH_GAIN)

    def attention_block(self, label: str, head_size: int) -> None:
        heads = INNER_WIDTH // head_size
        self.tokens("transformer_attention_block", label, heads, heads, head_size, head_size, 1, 1)
        self.rms_norm(f"{label}.norm", INNER_WIDTH)
        for name in ["wq", "wk", "wv", "wo"]:
            self.matrix(f"{label}.{name}", INNER_WIDTH, INNER_WIDTH)
        self.tokens(f"{label}.freq", heads, head_size // 2, 2)
        self.normal(INNER_WIDTH, 0.3)

    def feed_forward_block(self, label: str) -> None:
        self.tokens("transformer_ffn_block", label, INNER_WIDTH, FEED_FORWARD_WIDTH, 1)
        self.rms_norm(f"{label}.norm", INNER_WIDTH)
        self.matrix(f"{label}.wa", INNER_WIDTH, FEED_FORWARD_WIDTH)
        self.matrix(f"{label}.wb", INNER_WIDTH, FEED_FORWARD_WIDTH)
        self.matrix(f"{label}.wo", FEED_FORWARD_WIDTH, INNER_WIDTH, ACTIVATION_GAIN * BRANCH_GAIN)

    def begin_nested_block(self, depth: int, inner_count: int) -> str:
        label = f"block{depth}"
        self.tokens("nested_bottleneck_block", label, inner_count)
        self.norm(f"{label}.n1", TRUNK_WIDTH, variance_after(depth))
        self.conv(f"{label}.down", 1, TRUNK_WIDTH, INNER_WIDTH)
        return label

    def end_nested_block(self, label: str) -> None:
        self.norm(f"{label}.n2", INNER_WIDTH, variance_after(2))
        self.conv(f"{label}.up", 1, INNER_WIDTH, TRUNK_WIDTH, ACTIVATION_GAIN * BRANCH_GAIN)

    def stem(self, block_count: int, ends_in_rms_norm: bool) -> None:
        self.tokens(self.name, self.version, 22, 19, 20, 20, 20, 20, 40, 0.25, 30, *[0] * 8)
        self.tokens("trunk", block_count, TRUNK_WIDTH, *[INNER_WIDTH] * 4, int(ends_in_rms_norm), *[0] * 5)
        self.conv("stem", 3, 22, TRUNK_WIDTH)
        self.matrix("global", 19, TRUNK_WIDTH, BRANCH_GAIN)

    def heads(self, value_hidden: int) -> None:
        reserved = [0] * 3 * (self.version >= 17)
        self.tokens("policy", *[2] * bool(reserved), *reserved)
        self.pooled_conv("policy", 1, TRUNK_WIDTH, HEAD_WIDTH, HEAD_WIDTH)
        self.conv("policy.c2", 1, HEAD_WIDTH, 2)
        self.affine("policy.pass1", 3 * HEAD_WIDTH, HEAD_WIDTH)
        self.activation("policy.pass1")
        self.matrix("policy.pass2", HEAD_WIDTH, 2)
        self.tokens("value", *reserved)
        self.conv("value.conv", 1, TRUNK_WIDTH, 2 * HEAD_WIDTH)
        self.norm("value.norm", 2 * HEAD_WIDTH)
        self.affine("value.hidden", 6 * HEAD_WIDTH, value_hidden)
        self.activation("value.hidden")
        self.affine("value.outcome", value_hidden, 3)
        self.affine("value.score", value_hidden, 6)
        self.conv("value.ownership", 1, 2 * HEAD_WIDTH, 1)

    def save(self, folder: Path) -> Path:
        path = folder / f"{self.name}.bin"
        path.write_bytes(b"\n".join([*self.parts, b""]))
        return path


def convolutional(folder: Path, block_count: int = 18) -> Path:
    """b18c384nbt. Every third block but the last has global pooling."""
    net = Writer(f"b{block_count}c384nbt", 15, "MISH")
    net.stem(block_count, ends_in_rms_norm=False)
    for depth in range(block_count):
        label = net.begin_nested_block(depth, 2)
        net.residual_block(f"{label}.0", 0, pools=depth % 3 == 2 and depth + 1 < block_count)
        net.residual_block(f"{label}.1", 1, pools=False)
        net.end_nested_block(label)
    net.norm("tip", TRUNK_WIDTH, variance_after(block_count))
    net.heads(128)
    return net.save(folder)


def transformer(folder: Path, head_sizes: Sequence[int] = (32,) * 10) -> Path:
    """b10c384h6, with one block for each head size."""
    net = Writer(f"b{len(head_sizes)}c384h6", 17, "SILU")
    net.stem(len(head_sizes), ends_in_rms_norm=True)
    for depth, head_size in enumerate(head_sizes):
        label = net.begin_nested_block(depth, 4)
        for layer in range(2):
            net.attention_block(f"{label}.{2 * layer}", head_size)
            net.feed_forward_block(f"{label}.{2 * layer + 1}")
        net.end_nested_block(label)
    net.rms_norm("tip", TRUNK_WIDTH, 0, 0)
    net.normal(TRUNK_WIDTH, 0.1)
    net.activation("tip")
    net.heads(96)
    return net.save(folder)
