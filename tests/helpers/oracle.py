"""What each op must give, from NumPy in float64 and from Python's integers. `evaluate` is the way in."""

import math
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np
from support import DTYPES

# Bits of precision, and the exponents of the smallest normal number and of the first power of two that overflows.
FLOATS = {"f32": (24, -126, 128), "f16": (11, -14, 16), "bf16": (8, -126, 128), "f64": (53, -1022, 1024)}


class Tensor(NamedTuple):
    """Floats are held as float64, and everything else as Python integers."""

    dtype: str
    values: np.ndarray


def width(dtype):
    return 1 if dtype == "bool" else np.iinfo(DTYPES[dtype]).bits


def limits(dtype):
    if dtype in FLOATS:
        return -math.inf, math.inf
    lowest = -(2 ** (width(dtype) - 1)) if dtype[0] == "i" else 0
    return lowest, lowest + 2 ** width(dtype) - 1


def spacing(values, dtype):
    """The distance between neighbouring values of a float type, at each of these."""
    digits, lowest, _ = FLOATS[dtype]
    exponent = np.where(values == 0, lowest, np.frexp(values)[1] - 1)
    return np.ldexp(1.0, np.maximum(exponent, lowest) + 1 - digits)


def each(function, *arrays):
    """Applies a function to Python numbers, with broadcasting."""
    with np.errstate(all="ignore"):
        return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), dtype=object)


def tensor(dtype, values):
    """Rounds the values to a float type, or wraps them into another."""
    if dtype not in FLOATS:
        lowest, period = limits(dtype)[0], 2 ** width(dtype)
        return Tensor(dtype, each(lambda x: (int(x) - lowest) % period + lowest, np.asarray(values, object)))
    values = np.asarray(values, np.float64)
    if dtype == "f64":
        return Tensor(dtype, values)
    with np.errstate(all="ignore"):
        rounded = np.rint(values / spacing(values, dtype)) * spacing(values, dtype)
    return Tensor(dtype, np.where(np.abs(rounded) >= 2.0 ** FLOATS[dtype][2], np.copysign(np.inf, values), rounded))


# ---- Elementwise ----


def erf(x, function=math.erf):
    return each(function, x).astype(np.float64)


def softplus(x):
    return np.logaddexp(0, x)


def sigmoid(x):
    return np.exp(-softplus(-x))


def gated(x, gate):
    return np.where(x == -np.inf, 0, x * gate)


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return gated(x, sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return gated(x, erf(-x / math.sqrt(2), math.erfc) / 2)


def divide(x, y):
    return math.trunc(Fraction(x, y)) if y else 0


def bit_string(x, bits):
    """Highest bit first."""
    return format(x % 2**bits, f"0{bits}b")


FLOAT_OPS = {
    "Abs": np.abs,
    "Neg": np.negative,
    "Floor": np.floor,
    "Round": np.rint,
    "Sqrt": np.sqrt,
    "Exp": np.exp,
    "Log": np.log,
    "Sin": np.sin,
    "Cos": np.cos,
    "Erf": erf,
    "Tanh": np.tanh,
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": sigmoid,
    "Softplus": softplus,
    "Silu": lambda x: gated(x, sigmoid(x)),
    "Mish": lambda x: gated(x, np.tanh(softplus(x))),
    "Gelu": gelu,
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Mod": lambda x, y, fmod=0: np.fmod(x, y) if fmod else np.mod(x, y),
    "Pow": np.power,
    "Min": np.minimum,
    "Max": np.maximum,
}


# Each takes the type's width first.
def threefry(_width, key, counter):
    keys = [key % 2**32, key >> 32, (key % 2**32) ^ (key >> 32) ^ 0x1BD11BDA]
    low, high = counter % 2**32, counter >> 32
    for group, rotations in enumerate([(13, 15, 26, 6), (17, 29, 16, 24)] * 2 + [(13, 15, 26, 6), ()]):
        low, high = (low + keys[group % 3]) % 2**32, (high + keys[(group + 1) % 3] + group) % 2**32
        for count in rotations:
            low = (low + high) % 2**32
            high = (high << count | high >> (32 - count)) % 2**32 ^ low
    return high << 32 | low


INTEGER_OPS = {
    "Threefry": threefry,
    "Abs": lambda bits, x: abs(x),
    "Neg": lambda bits, x: -x,
    "Relu": lambda bits, x: max(x, 0),
    "Add": lambda bits, x, y: x + y,
    "Sub": lambda bits, x, y: x - y,
    "Mul": lambda bits, x, y: x * y,
    "Div": lambda bits, x, y: divide(x, y),
    "Mod": lambda bits, x, y, fmod=0: y and (x - divide(x, y) * y if fmod else x % y),
    "Min": lambda bits, x, y: min(x, y),
    "Max": lambda bits, x, y: max(x, y),
    "BitwiseAnd": lambda bits, x, y: x & y,
    "BitwiseOr": lambda bits, x, y: x | y,
    "BitwiseXor": lambda bits, x, y: x ^ y,
    "BitwiseNot": lambda bits, x: ~x,
    "ShiftLeft": lambda bits, x, y: x << min(y % 2**bits, bits),
    "ShiftRight": lambda bits, x, y: x >> min(y % 2**bits, bits),
    "CountOnes": lambda bits, x: bit_string(x, bits).count("1"),
    "ReverseBits": lambda bits, x: int(bit_string(x, bits)[::-1], 2),
    "LeadingZeros": lambda bits, x: bits - len(bit_string(x, bits).lstrip("0")),
    "TrailingZeros": lambda bits, x: bits - len(bit_string(x, bits).rstrip("0")),
    "FindFirstSet": lambda bits, x: bit_string(x, bits)[::-1].find("1") + 1,
}

COMPARISONS = {
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
}


def round_integer(x, digits):
    step = 2 ** max(abs(x).bit_length() - digits, 0)
    return round(Fraction(x, step)) * step


def cast(x, to):
    if to == "bool":
        return x.values != 0
    if x.dtype in FLOATS and to not in FLOATS:
        lowest, highest = limits(to)
        return each(lambda value: 0 if math.isnan(value) else int(min(max(value, lowest), highest)), x.values)
    if x.dtype not in FLOATS and to in FLOATS:
        return each(lambda value: round_integer(value, FLOATS[to][0]), x.values)
    return x.values


# ---- Reductions ----

REDUCTIONS = {
    "ReduceSum": (np.add, lambda dtype: 0),
    "ReduceMean": (np.add, lambda dtype: 0),
    "ReduceProd": (np.multiply, lambda dtype: 1),
    "ReduceMin": (np.minimum, lambda dtype: limits(dtype)[1]),
    "ReduceMax": (np.maximum, lambda dtype: limits(dtype)[0]),
    "ReduceAnd": (np.bitwise_and, lambda dtype: -1),
    "ReduceOr": (np.bitwise_or, lambda dtype: 0),
    "ReduceXor": (np.bitwise_xor, lambda dtype: 0),
}


def reduction(op, x, axes=None, keepdims=1):
    function, identity = REDUCTIONS[op]
    axes = tuple(axis % x.values.ndim for axis in axes or range(x.values.ndim))
    result = reduce(lambda y, axis: function.reduce(y, axis, keepdims=True, initial=identity(x.dtype)), axes, x.values)
    if op == "ReduceMean":
        result = result / np.float64(math.prod(x.values.shape[axis] for axis in axes))
    return result if keepdims else np.squeeze(result, axes)


# ---- Movement ----


def reshape(x, shape, allowzero=0):
    return x.reshape([x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(shape)])


def take_slice(x, starts, ends, axes=None, steps=None):
    index = [slice(None)] * x.ndim
    for i, axis in enumerate(axes or range(len(starts))):
        index[axis] = slice(starts[i], ends[i], steps[i] if steps else 1)
    return x[tuple(index)]


def gather(x, indices, axis=0):
    size = x.shape[axis]
    zeros = np.zeros([1 if i == axis % x.ndim else n for i, n in enumerate(x.shape)], x.dtype)
    places = each(lambda index: index % size if -size <= index < size else size, indices).astype(int)
    return np.take(np.concatenate([x, zeros], axis), places, axis)


def count_up(start, limit, delta):
    start, limit, delta = start.item(), limit.item(), delta.item()
    count = math.ceil((Fraction(limit) - Fraction(start)) / Fraction(delta))
    return [start + i * delta for i in range(count)]


# ---- Along an axis ----


def arg_sort(x, axis=-1, descending=0):
    def positions(line):
        keys = [(1, 0) if math.isnan(value) else (0, value) for value in line]
        return sorted(range(len(keys)), key=keys.__getitem__, reverse=bool(descending))

    return np.apply_along_axis(positions, axis, x) if x.size else x


def scatter_elements(data, indices, updates, axis=0, reduction="none"):
    combine = {"none": lambda old, new: new, "add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
    y, indices, updates = (np.moveaxis(each, axis, 0) for each in (data.copy(), indices, updates))
    for place in np.ndindex(indices.shape):
        if -len(y) <= indices[place] < len(y):
            target = ([indices[place]], *place[1:])
            y[target] = combine[reduction](y[target], updates[([place[0]], *place[1:])])
    return np.moveaxis(y, 0, axis)


# ---- Networks ----


def windows(x, fill, kernel_shape, strides=(1, 1), dilations=(1, 1), pads=(0, 0, 0, 0), ceil_mode=0, overhang=None):
    """[N, C, OH, OW, KH, KW]. Padding is `fill`; what ceil_mode reaches beyond it is `overhang`, if that is given."""
    places = []
    for side in (0, 1):
        size, stride = x.shape[2 + side] + pads[side], strides[side]
        taps = np.arange(kernel_shape[side]) * dilations[side]
        count = (math.ceil if ceil_mode else math.floor)((size + pads[2 + side] - taps[-1] - 1) / stride) + 1
        if ceil_mode and (count - 1) * stride >= size:  # no window starts in the padding at the end
            count -= 1
        places.append(np.arange(count)[:, None] * stride + taps)
    height, across = x.shape[2] + pads[0] + pads[2], x.shape[3] + pads[1] + pads[3]
    shape = (*x.shape[:2], height + strides[0], across + strides[1])
    padded = np.full(shape, fill if overhang is None else overhang, x.dtype)
    padded[:, :, :height, :across] = fill
    padded[:, :, pads[0] : height - pads[2], pads[1] : across - pads[3]] = x
    return padded[:, :, places[0][:, None, :, None], places[1][None, :, None, :]]


def conv(x, weights, bias=None, group=1, kernel_shape=None, **attrs):
    pairs = zip(np.split(windows(x, 0, weights.shape[2:], **attrs), group, 1), np.split(weights, group), strict=True)
    y = np.concatenate([np.einsum("ncyxij,mcij->nmyx", patches, filters) for patches, filters in pairs], 1)
    return y if bias is None else y + bias[:, None, None]


def conv_integer(x, weights, x_zero, weights_zero, **attrs):
    centred = weights.astype(np.int64) - weights_zero.astype(np.int64).reshape(-1, 1, 1, 1)
    return conv(x.astype(np.int64) - x_zero.astype(np.int64), centred, **attrs).astype(object)


def average_pool(x, count_include_pad=0, **attrs):
    counts = windows(np.ones_like(x), count_include_pad, overhang=0, **attrs).sum((4, 5))
    return windows(x, 0, **attrs).sum((4, 5)) / counts


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def batch_normalization(x, scale, bias, mean, variance, epsilon=1e-5):
    return np.moveaxis((np.moveaxis(x, 1, -1) - mean) / np.sqrt(variance + epsilon) * scale + bias, -1, 1)


def rms_normalization(x, scale, axis=-1, epsilon=1e-5):
    axes = tuple(range(axis % x.ndim, x.ndim))
    return x / np.sqrt((x * x).sum(axes, keepdims=True) / scale.size + epsilon) * scale


def layer_normalization(x, scale, bias=0, axis=-1, epsilon=1e-5):
    mean = x.sum(tuple(range(axis % x.ndim, x.ndim)), keepdims=True) / scale.size
    return rms_normalization(x - mean, scale, axis, epsilon) + bias


def split_heads(x, heads):
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads)


def rotary_embedding(x, cos, sin, num_heads=1, interleaved=0):
    heads = split_heads(x, num_heads).copy()
    half = heads.shape[3] // 2
    first, second = (slice(0, None, 2), slice(1, None, 2)) if interleaved else (slice(half), slice(half, None))
    turned = (heads[..., first] + 1j * heads[..., second]) * (cos + 1j * sin)[:, :, None]
    heads[..., first], heads[..., second] = turned.real, turned.imag
    return heads.reshape(x.shape)


def attention(q, k, v, mask=0, *, q_num_heads, kv_num_heads, scale=None, adds_in=np.float32):
    q = split_heads(q, q_num_heads)
    k, v = (np.repeat(split_heads(x, kv_num_heads), q_num_heads // kv_num_heads, 2) for x in (k, v))
    scores = np.einsum("nqhd,nkhd->nhqk", q, k) * (q.shape[3] ** -0.5 if scale is None else scale)
    scores = np.where(mask == 0, scores, scores.astype(adds_in) + adds_in(mask))  # as an Add node would
    weights = np.where((scores == -np.inf).all(3, keepdims=True), 0, softmax(scores))
    return np.einsum("nhqk,nkhd->nqhd", weights, v).reshape(*q.shape[:2], q_num_heads * v.shape[3])


ACTIVATIONS = {
    "Sigmoid": lambda x, alpha, beta: 1 / (1 + np.exp(-x)),
    "Tanh": lambda x, alpha, beta: np.tanh(x),
    "Relu": lambda x, alpha, beta: np.maximum(x, 0),
    "Affine": lambda x, alpha, beta: alpha * x + beta,
    "LeakyRelu": lambda x, alpha, beta: np.where(x < 0, alpha * x, x),
    "ThresholdedRelu": lambda x, alpha, beta: np.where(x > alpha, x, 0),
    "ScaledTanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "HardSigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "Elu": lambda x, alpha, beta: np.where(x < 0, alpha * np.expm1(x), x),
    "Softsign": lambda x, alpha, beta: x / (1 + np.abs(x)),
    "Softplus": lambda x, alpha, beta: np.logaddexp(x, 0),
}


def activation(attrs, letter, usual):
    bound = (letter != "h" and attrs.get("clip")) or np.inf
    function = ACTIVATIONS[attrs.get(letter, usual)]
    return lambda x: function(
        np.clip(x, -bound, bound), attrs.get(f"{letter}_alpha", 0), attrs.get(f"{letter}_beta", 0)
    )


def lstm_step(x, weights, state, peepholes, attrs):
    f, g, h = activation(attrs, "f", "Sigmoid"), activation(attrs, "g", "Tanh"), activation(attrs, "h", "Tanh")
    to_input, to_output, to_forget, to_cell = np.split(x + weights @ state[0], 4)
    peepholes = np.split(peepholes, 3) if peepholes is not None else [0, 0, 0]
    admitted = f(to_input + peepholes[0] * state[1])
    kept = 1 - admitted if attrs.get("input_forget") else f(to_forget + peepholes[2] * state[1])
    cell = kept * state[1] + admitted * g(to_cell)
    return f(to_output + peepholes[1] * cell) * h(cell), cell


def gru_step(x, weights, state, bias, attrs):
    x, weights, bias = np.split(x, 3), np.split(weights, 3), 0 if bias is None else bias
    update, reset = (activation(attrs, "f", "Sigmoid")(x[i] + weights[i] @ state[0]) for i in (0, 1))
    if attrs.get("linear_before_reset"):
        past = reset * (weights[2] @ state[0] + bias)
    else:
        past = weights[2] @ (reset * state[0]) + bias
    return [(1 - update) * activation(attrs, "g", "Tanh")(x[2] + past) + update * state[0]]


def rnn_step(x, weights, state, _, attrs):
    return [activation(attrs, "f", "Tanh")(x + weights @ state[0])]


def recurrent(step):
    def run(x, lengths, weights, state, extra=None, direction="forward", **attrs):
        y, last = np.zeros((len(x), *state.shape[1:])), state.copy()
        for item, side in np.ndindex(state.shape[1:3]):
            times = range(min(max(int(lengths[item]), 0), len(x)))
            for time in reversed(times) if direction == "reverse" or side == 1 else times:
                own = None if extra is None else extra[side]
                last[:, item, side] = step(x[time, item, side], weights[side], last[:, item, side], own, attrs)
                y[time, item, side] = last[0, item, side]
        return np.concatenate([y, last])

    return run


def dft(x, window=None, onesided=0):
    x = x if window is None else x * window[:, None]
    length = x.shape[-2]
    turns = np.outer(np.arange(length // 2 + 1 if onesided else length), np.arange(length)) % length / length
    y = (x @ np.array([1, 1j])[: x.shape[-1]]) @ np.exp(-2j * np.pi * turns).T
    return np.stack([y.real, y.imag], -1)


def taps_of_bin(size, start, extent, bins, place, pooling, ratio):
    """The pixels and weights that one side of a bin reads, and its number of samples."""
    if pooling == "max_pixel":
        width = np.float32(extent) / np.float32(bins)
        pixels = range(math.floor(place * width), math.ceil((place + 1) * width))
        inside = [(at, 1.0) for at in (math.floor(start) + pixel for pixel in pixels) if 0 <= at < size]
        return inside, 1, bool(inside)
    count = ratio or max(math.ceil(extent / bins), 0)
    places = [start + (place + (i + 0.5) / count) * extent / bins for i in range(count)]
    inside = [min(max(at, 0), size - 1) for at in places if -1 <= at <= size]
    taps = [tap for at in inside for tap in ((int(at), 1 - at % 1), (min(int(at) + 1, size - 1), at % 1))]
    return taps, count, 0 < count == len(inside)


def roi_align(x, indices, boxes, kernel_shape, pooling="average", sampling_ratio=0):
    y = np.zeros((len(boxes), x.shape[1], *kernel_shape))
    for box, row, column in np.ndindex(len(boxes), *kernel_shape):
        left, top, width, height = boxes[box]
        down = taps_of_bin(x.shape[2], top, height, kernel_shape[0], row, pooling, sampling_ratio)
        across = taps_of_bin(x.shape[3], left, width, kernel_shape[1], column, pooling, sampling_ratio)
        if -len(x) <= indices[box] < len(x) and down[0] and across[0]:
            terms = np.array([a * b * x[indices[box], :, i, j] for i, a in down[0] for j, b in across[0]])
            largest = terms.max(0, initial=-np.inf if down[2] and across[2] else 0)
            y[box, :, row, column] = terms.sum(0) / (down[1] * across[1]) if pooling == "average" else largest
    return y


# These need no more than the values, and give the type of their last input unless `evaluate` says otherwise.
def matmul_compressed(a, b, scales=None, zeros=None, transposed=0, bits=0, block_size=0, activation_bits=0):
    if scales is None:
        return a @ (b.T if transposed else b)
    b = b.astype(np.int64)
    if bits:
        b = (b[..., None] >> np.arange(0, 8, bits) & 2**bits - 1).reshape(len(b), -1)
    b, scales, zeros = (x.T if transposed else x for x in (b, scales, zeros))
    blocks = np.arange(len(b)) // (block_size or max(len(b), 1))
    scales, zeros = (x[blocks % len(x)].astype(np.float32) for x in (scales, zeros))
    return a @ ((b.astype(np.float32) - zeros) * scales)


ARRAY_OPS = {
    **COMPARISONS,
    "Where": lambda condition, yes, no: np.where(condition != 0, yes, no),
    "Identity": lambda x: x,
    "If": lambda condition, a, b: a if condition else b,
    "Reshape": reshape,
    "Transpose": lambda x, perm=None: x.transpose(perm),
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Slice": take_slice,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Gather": gather,
    "Shape": lambda x: x.shape,
    "Range": count_up,
    "MatMul": np.matmul,
    "Conv": conv,
    "MatMulInteger": lambda a, b, a_zero, b_zero: np.matmul(a - a_zero, b - b_zero),
    "ConvInteger": conv_integer,
    "MatMulCompressed": matmul_compressed,
    "AveragePool": average_pool,
    "Softmax": softmax,
    "BatchNormalization": batch_normalization,
    "LayerNormalization": layer_normalization,
    "RMSNormalization": rms_normalization,
    "RotaryEmbedding": rotary_embedding,
    "Attention": attention,
    "LSTM": recurrent(lstm_step),
    "GRU": recurrent(gru_step),
    "RNN": recurrent(rnn_step),
    "Dft": dft,
    "Det": np.linalg.det,
    "RoiAlign": roi_align,
    "CumSum": lambda x, axis=0: np.cumsum(x, axis),
    "ArgSort": arg_sort,
    "ScatterElements": scatter_elements,
}

OPS = sorted({*FLOAT_OPS, *INTEGER_OPS, *REDUCTIONS, *ARRAY_OPS, "Cast", "MaxPool"})


def exact_values(op, inputs, attrs):
    dtype, arrays = inputs[0].dtype, [x.values for x in inputs]
    if op in ARRAY_OPS:
        return ARRAY_OPS[op](*arrays, **attrs)
    if op in REDUCTIONS:
        return reduction(op, *inputs, **attrs)
    if op == "Cast":
        return cast(*inputs, attrs["to"])
    if op == "MaxPool":
        return windows(*arrays, limits(dtype)[0], **attrs).max((4, 5))
    if dtype in FLOATS:
        return FLOAT_OPS[op](*arrays, **attrs)
    return each(lambda *values: INTEGER_OPS[op](width(dtype), *values, **attrs), *arrays)


def evaluate(op, inputs, attrs):
    """The result of one node on these Tensors, rounded once. Attributes are written as in a manifest."""
    if op == "Attention" and inputs[0].dtype == "f64":
        attrs = {**attrs, "adds_in": np.float64}
    special = {"Cast": attrs.get("to"), "Shape": "i64", "Gather": inputs[0].dtype, "ArgSort": "i32"}
    special |= dict.fromkeys(["MatMulInteger", "ConvInteger"], "i32")
    special |= dict.fromkeys(COMPARISONS, "bool")
    special["MatMulCompressed"] = "f32"
    with np.errstate(all="ignore"):
        return tensor(special.get(op, inputs[-1].dtype), exact_values(op, inputs, attrs))
