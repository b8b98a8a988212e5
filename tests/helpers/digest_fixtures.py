"""The models whose reproducible outputs have stored digests. Their numbers come from integer arithmetic alone, so that
no machine, and no version of NumPy, changes them."""

import hashlib
import math
from pathlib import Path

import connect4
import numpy as np
from backend_cases import Model
from katago_checks import LEARNED
from katago_net import FFN, GPOOL, ORDINARY, Net, attention, nested
from support import DTYPE_NAMES

Arrays = dict[str, np.ndarray]


def digest(outputs: Arrays) -> str:
    """As docs/reproducible.md specifies it."""
    total = hashlib.sha256()
    for name, array in sorted(outputs.items()):
        total.update(f"{name}\0{DTYPE_NAMES[array.dtype]}\0{','.join(map(str, array.shape))}\0".encode())
        total.update(array.tobytes())
    return total.hexdigest()


class Numbers:
    """Has the methods of NumPy's generator that katago_net.Net calls."""

    def __init__(self) -> None:
        self.draws = 0

    def words(self, shape: int | tuple[int, ...]) -> np.ndarray:
        self.draws += 1
        count = math.prod(np.atleast_1d(shape).tolist())
        return np.frombuffer(hashlib.shake_128(b"%d" % self.draws).digest(4 * count), "<u4").reshape(shape)

    def uniform(self, low: float, high: float, shape: int | tuple[int, ...]) -> np.ndarray:
        return low + (high - low) * (self.words(shape) / 2**32)

    def normal(self, shift: float, scale: float, shape: int | tuple[int, ...]) -> np.ndarray:
        """Only as wide as a normal distribution. The scale may come from the C library's pow, so it is rounded."""
        return shift + float(np.float16(scale)) * self.uniform(-1.75, 1.75, shape)

    def __call__(self, *shape: int) -> np.ndarray:
        return self.uniform(-1, 1, shape)


def four_in_a_row(_: Path) -> tuple[Path, Arrays]:
    games = ["", "4433", "1223343447", "45334235241", "77664"]
    return connect4.MODEL, {"board": np.stack([connect4.planes(moves) for moves in games])}


def katago(folder: Path, **shape: object) -> tuple[Path, Arrays]:
    numbers = Numbers()
    model = Net(random=numbers, **shape).save(folder)
    spatial = (numbers(3, 22, 9, 9) > 0.4).astype(np.float32)
    spatial[:, 0] = 1
    spatial[1, :, 7:] = spatial[2, :, :, 5:] = 0
    return model, {"spatial": spatial, "global": numbers(3, 19).astype(np.float32)}


def katago_conv(folder: Path) -> tuple[Path, Arrays]:
    return katago(folder, blocks=[ORDINARY, GPOOL, nested(ORDINARY)], width=48, activations=["MISH", "RELU"])


def katago_transformer(folder: Path) -> tuple[Path, Arrays]:
    blocks = [attention(key_size=16, value_size=16), FFN, LEARNED]
    return katago(folder, blocks=blocks, width=32, activations=["SILU"], tip="board")


def add_functions(m: Model, n: Numbers, dtype: type) -> None:
    special = [0, -0.0, 1, -1, 1e-40, 1e30, -1e30, 88.5, -100, np.inf, -np.inf, np.nan]
    x, y = (m.input(np.r_[n(200) * scale, special[::step]], dtype) for scale, step in [(9, 1), (3, -1)])
    for op in [
        "Abs",
        "Neg",
        "Floor",
        "Round",
        "Sqrt",
        "Exp",
        "Log",
        "Sin",
        "Cos",
        "Erf",
        "Tanh",
        "Relu",
        "Sigmoid",
        "Softplus",
        "Silu",
        "Mish",
        "Gelu",
    ]:
        m.add(op, x)
    m.add("Gelu", x, approximate="tanh")
    for op in [
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Mod",
        "Pow",
        "Min",
        "Max",
        "Equal",
        "LessOrEqual",
        "Greater",
        "GreaterOrEqual",
    ]:
        m.add(op, x, y)
    m.add("Where", m.add("Less", x, y), x, y)
    for to in ["f16", "i32"]:
        m.add("Cast", x, to=to)


def add_rows(m: Model, n: Numbers, dtype: type) -> None:
    x, image = m.input(n(3, 5, 300) * 4, dtype), m.input(n(2, 5, 9, 11), dtype)
    for op in ["ReduceSum", "ReduceMean", "ReduceMin", "ReduceMax"]:
        m.add(op, x, axes=[2])
    m.add("ReduceSum", x, axes=[0, 1])
    m.add("ReduceProd", x, axes=[1])
    for op in ["Softmax", "CumSum", "ArgSort"]:
        m.add(op, x, axis=2)
    m.add("LayerNormalization", x, m.input(n(300), dtype), m.input(n(300), dtype))
    m.add("RMSNormalization", x, m.input(n(300), dtype))
    m.add("BatchNormalization", image, *(m.input(n(5) + shift, dtype) for shift in [0, 0, 0, 2]))
    for op in ["MaxPool", "AveragePool"]:
        m.add(op, image, kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1])
    m.add(
        "ScatterElements",
        m.input(n(4), dtype),
        m.input(n.words(40) % 4, np.int32),
        m.input(n(40), dtype),
        reduction="add",
    )
    q, k, v = (m.input(n(2, tokens, 32) * 2, dtype) for tokens in [5, 150, 150])
    turned = m.add("RotaryEmbedding", q, m.input(n(1, 5, 8), dtype), m.input(n(1, 5, 8), dtype), num_heads=2)
    m.add("Attention", turned, k, v, m.input(n(2, 1, 1, 150), dtype), q_num_heads=2, kv_num_heads=2)


def add_products(m: Model, n: Numbers) -> None:
    m.add("MatMul", m.input(n(7, 1100)), m.constant(n(1100, 19)))
    m.add("MatMul", m.input(n(1, 17000)), m.input(n(17000, 2)))
    m.add("MatMul", m.input(n(2, 5, 33)), m.input(n(2, 33, 6)))
    image = m.input(n(2, 64, 10, 9))
    m.add("Conv", image, m.constant(n(64, 64, 3, 3)), m.constant(n(64)), pads=[1] * 4)
    m.add("Conv", image, m.constant(n(5, 64, 3, 3)), strides=[2, 2])
    m.add("Conv", image, m.constant(n(64, 1, 3, 3)), pads=[1] * 4, group=64)
    m.add("Conv", m.input(n(1, 3, 12, 12)), m.input(n(8, 3, 5, 5)))
    m.weights["narrow"] = (n.words((96, 20)) % 256).astype(np.uint8)
    m.add(
        "MatMulCompressed", m.input(n(3, 96)), "narrow", m.constant(n(3, 20)), m.constant(n(3, 20) + 128), block_size=32
    )


def add_sequences(m: Model, n: Numbers) -> None:
    for op, gates, states in [("LSTM", 4, 2), ("GRU", 3, 1), ("RNN", 1, 1)]:
        x, state = m.input(n(3, 2, 1, gates * 20)), m.input(n(states, 2, 1, 20))
        m.add(op, x, m.input([3, 2], np.int32), m.constant(n(1, gates * 20, 20) / 2), state)
    for length in [16, 30]:
        m.add("Dft", m.input(n(2, length, 2)))
    m.add("Det", m.input(n(2, 5, 5)))
    image, boxes = m.input(n(2, 3, 9, 9)), m.input(n(3, 4) * 2 + 3)
    m.add("RoiAlign", image, m.input([0, 1, 1], np.int32), boxes, kernel_shape=[2, 3])


def add_integers(m: Model, n: Numbers) -> None:
    a, b = m.input(n.words((4, 9)), np.uint32), m.input(n.words((4, 9)) % 40, np.uint32)
    for op in ["BitwiseAnd", "BitwiseOr", "BitwiseXor", "ShiftLeft", "ShiftRight"]:
        m.add(op, a, b)
    for op in ["BitwiseNot", "CountOnes", "ReverseBits", "LeadingZeros", "TrailingZeros", "FindFirstSet"]:
        m.add(op, a)
    for op in ["ReduceAnd", "ReduceOr", "ReduceXor"]:
        m.add(op, a, axes=[0])
    m.add("Threefry", m.input(n.words(5), np.uint64), m.input(n.words(5), np.uint64))
    moved = m.add("Reshape", m.add("Transpose", m.add("Concat", a, b, axis=0)), shape=[1, 72])
    moved = m.add("Slice", m.add("Expand", moved, shape=[2, 72]), starts=[3], ends=[60], axes=[1])
    m.add("Gather", moved, m.input([5, 0, 41], np.int32), axis=1)
    zero = m.input(np.array(7), np.uint8)
    left, right, image, filters = (
        m.input(n.words(shape) % 256, np.uint8) for shape in [(3, 300), (300, 5), (1, 3, 6, 6), (4, 3, 3, 3)]
    )
    m.add("MatMulInteger", left, right, zero, zero)
    m.add("ConvInteger", image, filters, zero, zero)


def generated(*adders):
    def write(folder: Path) -> tuple[Path, Arrays]:
        model, numbers = Model(folder), Numbers()
        for add in adders:
            add(model, numbers)
        return model.write(), model.inputs

    return write


# Each writes its model into a folder, and gives its path and its inputs.
FIXTURES = {
    "connect4": four_in_a_row,
    "katago-conv": katago_conv,
    "katago-transformer": katago_transformer,
    "functions": generated(lambda m, n: add_functions(m, n, np.float32)),
    "rows": generated(lambda m, n: add_rows(m, n, np.float32)),
    "products": generated(add_products),
    "sequences": generated(add_sequences),
    "integers": generated(add_integers),
    "float64": generated(lambda m, n: add_functions(m, n, np.float64), lambda m, n: add_rows(m, n, np.float64)),
}
BATCHED = ["connect4", "katago-conv", "katago-transformer"]
