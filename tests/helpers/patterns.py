"""Builds the patterns that exporters write for compound ops, and computes their values with NumPy."""

# ruff: noqa: RUF005 (a tuple that is added to a Tensor is the shape of a random constant)

import math

import numpy as np
from support import DTYPE_NAMES, miai_json, node, run_model, write_manifest


class Model:
    """Writes a manifest, and computes each of its tensors with NumPy as it goes."""

    def __init__(self, dtype=np.float32):
        self.dtype, self.random = dtype, np.random.default_rng(6)
        self.inputs, self.constants, self.nodes = {}, {}, []

    def array(self, value):
        """A tuple is the shape of random values."""
        value = self.random.normal(size=value) if isinstance(value, tuple) else np.asarray(value)
        return value if value.dtype == bool else value.astype(self.dtype)

    def input(self, value):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.array(value)
        return Tensor(self, name, self.inputs[name])

    def constant(self, value):
        if isinstance(value, Tensor):
            return value
        name, value = f"c{len(self.constants)}", self.array(value)
        listed = [v if math.isfinite(v) else str(v) for v in value.ravel().tolist()]
        self.constants[name] = {"dtype": DTYPE_NAMES[value.dtype], "shape": list(value.shape), "values": listed}
        return Tensor(self, name, value)

    def op(self, op, function, *operands, **attrs):
        operands = [self.constant(operand) for operand in operands]
        name = f"{op.lower()}{len(self.nodes)}"
        self.nodes.append(node(op, [operand.name for operand in operands], name, **attrs))
        with np.errstate(all="ignore"):
            return Tensor(self, name, np.asarray(function(*(operand.value for operand in operands))))

    def write(self, folder, outputs):
        return write_manifest(folder, self.inputs, self.nodes, [y.name for y in outputs], constants=self.constants)


def operator(op, function, swapped=False):
    return lambda self, other: self.model.op(op, function, *((other, self) if swapped else (self, other)))


class Tensor:
    def __init__(self, model, name, value):
        self.model, self.name, self.shape = model, name, value.shape
        self.value = value if value.dtype == bool else value.astype(np.float64)

    __add__, __radd__ = operator("Add", np.add), operator("Add", np.add, True)
    __sub__, __rsub__ = operator("Sub", np.subtract), operator("Sub", np.subtract, True)
    __mul__, __rmul__ = operator("Mul", np.multiply), operator("Mul", np.multiply, True)
    __truediv__, __rtruediv__ = operator("Div", np.divide), operator("Div", np.divide, True)
    __pow__, __matmul__ = operator("Pow", np.power), operator("MatMul", np.matmul)
    equal, maximum = operator("Equal", np.equal), operator("Max", np.maximum)

    def reshape(self, *shape):
        return self.model.op("Reshape", lambda x: x.reshape(shape), self, shape=shape)

    def transpose(self, *perm):
        return self.model.op("Transpose", lambda x: x.transpose(perm), self, perm=perm)

    def expand(self, *shape):
        return self.model.op("Expand", lambda x: np.broadcast_to(x, shape), self, shape=shape)

    def part(self, start, end):
        return self.model.op("Slice", lambda x: x[..., start:end], self, starts=[start], ends=[end], axes=[-1])

    def take(self, indices, axis):
        name = f"c{len(self.model.constants)}"
        self.model.constants[name] = {"dtype": "i64", "shape": [len(indices)], "values": [int(i) for i in indices]}
        known = Tensor(self.model, name, np.asarray(indices))
        return self.model.op("Gather", lambda x, _: x.take(indices, axis), self, known, axis=axis)

    def mean(self, *axes, keep=True, op="ReduceMean"):
        function, axes = np.mean if op == "ReduceMean" else np.sum, axes or (-1,)
        return self.model.op(op, lambda x: function(x, axes, keepdims=keep), self, axes=axes, keepdims=int(keep))

    def softmax(self, axis=-1):
        def function(x):
            powers = np.exp(x - x.max(axis, keepdims=True))
            return powers / powers.sum(axis, keepdims=True)

        return self.model.op("Softmax", function, self, axis=axis)


def unary(op, function):
    return lambda x: x.model.op(op, function, x)


sqrt, exp, tanh = unary("Sqrt", np.sqrt), unary("Exp", np.exp), unary("Tanh", np.tanh)
neg, log, erf = unary("Neg", np.negative), unary("Log", np.log), unary("Erf", np.vectorize(math.erf))
sigmoid, softplus = unary("Sigmoid", lambda x: 1 / (1 + np.exp(-x))), unary("Softplus", lambda x: np.logaddexp(0, x))


def where(condition, yes, no):
    return condition.model.op("Where", np.where, condition, yes, no)


def concat(model, axis, *parts):
    return model.op("Concat", lambda *values: np.concatenate(values, axis), *parts, axis=axis)


def planned(folder, *outputs, options=(), tolerance=2e-5):
    """The ops of the plan, after the values have been held to NumPy's."""
    model = outputs[0].model
    path, options = model.write(folder, outputs), options or ("--backend", "cpu")
    results = run_model(folder, path, model.inputs, *options)
    for output in outputs:
        assert results[output.name].shape == output.shape
        np.testing.assert_allclose(results[output.name], output.value, rtol=tolerance, atol=tolerance)
    return miai_json("info", path, *options)["plan"]["placement"][0]["ops"]


ROOT_2, TANH_FACTOR = math.sqrt(2), math.sqrt(2 / math.pi)


def mish_by_sigmoid(x, two=2):
    s = sigmoid(x)
    m = s * (2 - s)
    return x * (m / (two - m))


def mish_by_exp(x):
    """As Leela Chess Zero writes it."""
    e = exp(x)
    return x / (2 / (e * (e + 2)) + 1)


ACTIVATIONS = {
    "Silu": [lambda x: x * sigmoid(x), lambda x: sigmoid(x) * x, lambda x: x / (1 + exp(neg(x)))],
    "Mish": [lambda x: x * tanh(softplus(x)), mish_by_sigmoid, mish_by_exp, lambda x: x * tanh(log(1 + exp(x)))],
    "Gelu": [
        lambda x: x * (erf(x / ROOT_2) + 1) * 0.5,
        lambda x: (0.5 * x) * (1 + erf(x * (1 / ROOT_2))),
        lambda x: x * ((1 + erf(x / ROOT_2)) / 2),
        lambda x: (0.5 + 0.5 * erf(x / ROOT_2)) * x,
        lambda x: 0.5 * x * (1 - erf(neg(x) * (1 / ROOT_2))),
        lambda x: 0.5 * x * (1 + tanh(TANH_FACTOR * (x + 0.044715 * x**3))),
        lambda x: x * (0.5 * (tanh((x * x * x * 0.044715 + x) * TANH_FACTOR) + 1)),
        lambda x: 0.5 * x * (1 + tanh(x * 0.7978845608 * (1 + 0.044715 * x * x))),
    ],
}


def spread(model):
    return model.input(np.linspace(-9, 9, 80).reshape(2, 40))


def layer_norm(x, *axes):
    centred = x - x.mean(*axes)
    return centred / sqrt((centred**2).mean(*axes) + 1e-2)


def rms_norm(x):
    return x / sqrt((x**2).mean() + 1e-2)


def flax_norm(x, floor=0):
    mean, square = (y.mean(keep=False, op="ReduceSum") / 6 for y in (x, x * x))
    variance = (square - mean * mean).maximum(floor).reshape(6, 6, 1)
    return (x - mean.reshape(6, 6, 1)) * (1 / sqrt(variance + 1e-2) * (1, 1, 6)) + (1, 1, 6)


# A tuple is a random constant of that shape. Every size is 6, so that a wrong axis still broadcasts.
NORMS = {
    "LayerNormalization": [
        layer_norm,
        lambda x: layer_norm(x) * (6,) + (6,),
        lambda x: (6,) + (1, 1, 6) * layer_norm(x),
        lambda x: layer_norm(x) + (6,),
        lambda x: layer_norm(x, 1, 2) * (6, 6) + (6, 6),
        lambda x: (x - x.mean()) * (((x - x.mean()) ** 2).mean() + 1e-2) ** -0.5,
        flax_norm,
    ],
    "RMSNormalization": [
        rms_norm,
        lambda x: rms_norm(x) * (6,),
        lambda x: (6,) * (x * (1 / sqrt((x * x).mean() + 1e-2))),
        lambda x: x * sqrt(1 / (1e-2 + (x * x).mean())),
        lambda x: x / ((x * x).mean(op="ReduceSum") * (1 / 6)) ** 0.5,
    ],
}


def heads(model, batch, count, tokens, depth):
    return model.input((batch, tokens, count * depth)).reshape(batch, tokens, count, depth).transpose(0, 2, 1, 3)


def merge(y):
    return y.transpose(0, 2, 1, 3).reshape(y.shape[0], y.shape[2], -1)


def operands(sizes, key_heads=None):
    (n, h, tq, tk, d), model = sizes, Model()
    return heads(model, n, h, tq, d), heads(model, n, key_heads or h, tk, d), heads(model, n, key_heads or h, tk, d + 2)


def swap(x):
    return x.transpose(*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2)


def rotated(x, table_shape, negate=False, spoil=None):
    half = x.shape[-1] // 2
    angles = x.model.random.uniform(0, 6, (*table_shape, half))
    tables = [np.tile(np.cos(angles), 2), np.concatenate([np.sin(angles) * (1 if negate else -1), np.sin(angles)], -1)]
    if spoil is not None:
        tables[spoil].flat[-1] += 0.01
    upper = x.part(half, 2 * half)
    return x * tables[0] + concat(x.model, 3, neg(upper) if negate else upper, x.part(0, half)) * tables[1]


def rotated_by_gather(x, table_shape, distance, own_signs=False, spoil=None):
    """The members of a pair are `distance` apart."""
    places = np.arange(x.shape[-1])
    signs = np.where(places // distance % 2, 1, -1)
    partners = places - signs * distance
    angles = x.model.random.uniform(0, 6, (*table_shape, len(places)))[..., np.minimum(places, partners)]
    tables = [np.cos(angles), np.sin(angles) * (1 if own_signs else signs), partners]
    if spoil is not None:
        tables[spoil].flat[-1] += 1
    swapped = x.take(partners, 3)
    return x * tables[0] + (swapped * signs if own_signs else swapped) * tables[1]


def conv(x, weights):
    def function(image, kernel):
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, [(0, 0)] * 3 + [(1, 0)]), (2, 2), (2, 3))
        return np.einsum("nihwyx,oiyx->nohw", windows, kernel)

    return x.model.op("Conv", function, x, weights, pads=[0, 1, 0, 0])


def padded(x, axis, before, after, value=0):
    sides = [np.full([size if own == axis else n for own, n in enumerate(x.shape)], value) for size in (before, after)]
    return concat(x.model, axis, sides[0], x, sides[1])
