"""Small random ONNX graphs, made of the blocks that real networks have, so that the optimisations find work.

Compound ops are written out in parts, as exporters write them. Values stay near 1, so that one tolerance fits all.
"""

import math
import random
from typing import NamedTuple

import numpy as np
from onnx_models import helper, make_model

OPSET = 17
CHANNELS = [1, 3, 8, 8, 12, 16, 17, 24, 33]


class Value(NamedTuple):
    name: str
    shape: tuple


class RandomGraph:
    """The seed decides the nodes, the weights and the inputs."""

    def __init__(self, seed):
        self.choices, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants, self.outputs = [], {}, {}, []
        x = self.input(self.pick(1, 1, 2, 3), self.pick(*CHANNELS), self.between(1, 13), self.between(1, 13))
        x = self.chain(x, [self.conv_block] * 4 + [self.residual_block] * 2 + [self.pool, self.gate, self.rearrange])
        if self.chance(0.7):
            x = self.chain(self.to_tokens(x), [self.dense, self.norm, self.attention, self.rearrange, self.activation])
        self.outputs = list(dict.fromkeys([*self.outputs, x.name]))
        self.model = make_model(self.nodes, self.inputs, self.outputs, OPSET, self.constants)

    def pick(self, *choices):
        return self.choices.choice(choices)

    def between(self, lowest, highest):
        return self.choices.randint(lowest, highest)

    def chance(self, probability):
        return self.choices.random() < probability

    def input(self, *shape):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.numbers.standard_normal(shape).astype(np.float32)
        return Value(name, shape)

    def constant(self, values, dtype=np.float32):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(values, dtype)
        return Value(name, self.constants[name].shape)

    def integers(self, *values):
        return self.constant(values, np.int64)

    def weights(self, *shape, fan_in=1):
        return self.constant(self.numbers.standard_normal(shape) / math.sqrt(fan_in))

    def positive(self, *shape):
        return self.constant(self.numbers.uniform(0.5, 1.5, shape))

    def add(self, op, *operands, shape=None, **attrs):
        """Without a shape, the op is elementwise. A node is named after its op and has its output's name."""
        operands = [each if isinstance(each, Value) else self.constant(each) for each in operands]
        if op in ("Add", "Mul") and self.chance(0.5):
            operands.reverse()
        name = f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, [each.name for each in operands], [name], name, **attrs))
        if self.chance(0.03):  # a value that must be stored, even from the middle of a fused step
            self.outputs.append(name)
        return Value(name, tuple(shape or np.broadcast_shapes(*(each.shape for each in operands))))

    def chain(self, x, blocks):
        for _ in range(self.between(2, 4)):
            x = self.pick(*blocks)(x)
        return x

    # ---- Elementwise ----

    def gelu(self, x):
        gate = self.add("Add", self.add("Erf", self.add("Div", x, math.sqrt(2))), 1)
        return self.add("Mul", self.add("Mul", x, gate), 0.5)

    def activation(self, x):
        return self.pick(
            lambda: self.add("Relu", x),
            lambda: self.add("Relu", x),
            lambda: self.add("Clip", x, -0.5, 1.5),
            lambda: self.add("LeakyRelu", x, alpha=0.1),
            lambda: self.add("Mul", x, self.add("Sigmoid", x)),
            lambda: self.add("Mul", x, self.add("Tanh", self.add("Softplus", x))),
            lambda: self.gelu(x),
        )()

    # ---- Movement ----

    def reshape(self, x, *shape):
        return self.add("Reshape", x, self.integers(*shape), shape=shape)

    def transpose(self, x, *perm):
        return self.add("Transpose", x, perm=perm, shape=[x.shape[axis] for axis in perm])

    def slice(self, x, axis):
        size, step = x.shape[axis], self.pick(1, 1, 2, -1)
        start, end = (self.between(0, size // 3), size) if step > 0 else (size - 1, -size - 1)
        shape = [len(range(size)[start:end:step]) if i == axis else each for i, each in enumerate(x.shape)]
        return self.add("Slice", x, *map(self.integers, (start, end, axis, step)), shape=shape)

    def concat(self, x, axis):
        other = self.activation(self.slice(x, axis))
        shape = [each + other.shape[i] * (i == axis) for i, each in enumerate(x.shape)]
        return self.add("Concat", *self.choices.sample([x, other], 2), axis=axis, shape=shape)

    def rearrange(self, x):
        rank = len(x.shape)
        return self.pick(
            lambda: self.transpose(x, 0, *self.choices.sample(range(1, rank), rank - 1)),
            lambda: self.slice(x, self.between(1, rank - 1)),
            lambda: self.concat(x, self.between(1, rank - 1)),
        )()

    def to_tokens(self, x):
        batch, channels, height, width = x.shape
        return self.transpose(self.reshape(x, batch, channels, height * width), 0, 2, 1)

    # ---- Images: [batch, channels, height, width] ----

    def windows(self, x, channels, size, stride, dilation=1):
        """The arguments of `add` for a window that slides over an image, padded so that it always fits."""
        pad = dilation * (size // 2)
        shape = (x.shape[0], channels, *((each - 1) // stride + 1 for each in x.shape[2:]))
        return {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4, "shape": shape}

    def conv(self, x, channels, size, stride=1, dilation=1, groups=1):
        depth = x.shape[1] // groups
        operands = [self.weights(channels, depth, size, size, fan_in=depth * size * size)]
        operands += [self.weights(channels, fan_in=4)] * self.chance(0.5)
        window = self.windows(x, channels, size, stride, dilation)
        return self.add("Conv", x, *operands, group=groups, dilations=[dilation] * 2, **window)

    def batch_norm(self, x):
        count = x.shape[1]
        scale, bias, mean, variance = (
            make(count) for make in (self.positive, self.weights, self.weights, self.positive)
        )
        return self.add("BatchNormalization", x, scale, bias, mean, variance, shape=x.shape)

    def conv_block(self, x):
        before, after = x.shape[1], self.pick(*CHANNELS)
        y = self.pick(
            lambda: self.conv(x, after, 3),
            lambda: self.conv(x, after, 1, stride=self.pick(1, 1, 2)),
            lambda: self.conv(x, after, self.pick(3, 5), stride=self.pick(1, 2), dilation=self.pick(1, 2)),
            lambda: self.conv(x, before, self.pick(3, 5), stride=self.pick(1, 2), groups=before),
            lambda: self.conv(x, 12, 3, groups=math.gcd(before, 4)),
        )()
        y = self.batch_norm(y) if self.chance(0.6) else y
        return self.activation(y) if self.chance(0.8) else y

    def residual_block(self, x):
        inner = self.activation(self.batch_norm(self.conv(x, self.pick(8, 16, 19), 3)))
        return self.activation(self.add("Add", x, self.conv(inner, x.shape[1], self.pick(1, 3))))

    def pool(self, x):
        return self.add(self.pick("MaxPool", "AveragePool"), x, **self.windows(x, x.shape[1], 3, self.pick(1, 2)))

    def gate(self, x):
        """Squeeze and excitation."""
        means = self.add("GlobalAveragePool", x, shape=(*x.shape[:2], 1, 1))
        return self.add("Mul", x, self.add("Sigmoid", self.conv(means, x.shape[1], 1)))

    # ---- Sequences: [batch, tokens, features] ----

    def linear(self, x, width):
        y = self.add("MatMul", x, self.weights(x.shape[-1], width, fan_in=x.shape[-1]), shape=(*x.shape[:-1], width))
        return self.add("Add", y, self.weights(width, fan_in=4)) if self.chance(0.7) else y

    def dense(self, x):
        y = self.activation(self.linear(x, self.pick(*CHANNELS)))
        return self.add("Add", y, self.input(*y.shape[self.between(0, 2) :])) if self.chance(0.4) else y

    def mean(self, x):
        return self.add("ReduceMean", x, axes=[-1], shape=(*x.shape[:-1], 1))

    def norm(self, x):
        """Layer norm or RMS norm. The large epsilon keeps a row of nearly equal values from magnifying rounding."""
        x = self.add("Sub", x, self.mean(x)) if self.chance(0.5) else x
        squares = self.add("Pow", x, 2) if self.chance(0.5) else self.add("Mul", x, x)
        y = self.add("Div", x, self.add("Sqrt", self.add("Add", self.mean(squares), 0.05)))
        y = self.add("Mul", y, self.positive(x.shape[-1]))
        return self.add("Add", y, self.weights(x.shape[-1], fan_in=4)) if self.chance(0.5) else y

    def attention(self, x):
        (batch, tokens, _), heads, depth = x.shape, self.between(1, 3), self.pick(4, 8, 10)
        q, k, v = (self.reshape(self.linear(x, heads * depth), batch, tokens, heads, depth) for _ in range(3))
        q, k, v = self.transpose(q, 0, 2, 1, 3), self.transpose(k, 0, 2, 3, 1), self.transpose(v, 0, 2, 1, 3)
        scores = self.add("Div", self.add("MatMul", q, k, shape=(batch, heads, tokens, tokens)), math.sqrt(depth))
        if self.chance(0.4):
            scores = self.add("Add", scores, np.triu(np.full((tokens, tokens), -np.inf), 1))
        mixed = self.add("MatMul", self.add("Softmax", scores, axis=-1), v, shape=v.shape)
        return self.reshape(self.transpose(mixed, 0, 2, 1, 3), batch, tokens, heads * depth)
