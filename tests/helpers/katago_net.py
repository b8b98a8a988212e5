"""Small KataGo networks with seeded weights, and what they compute, in float64.

Each method of Net writes a part of the file and returns the function that this part defines. The functions apply every
mask and fold nothing, unlike the importer.
"""

import gzip
import itertools
from pathlib import Path

import numpy as np

ACTIVATIONS = {
    "IDENTITY": lambda z: z,
    "RELU": lambda z: np.maximum(z, 0),
    "MISH": lambda z: z * np.tanh(np.logaddexp(0, z)),
    "SILU": lambda z: z * np.exp(-np.logaddexp(0, -z)),
}
MULTIPLIERS = (21.0, 22.5, 23.0, 24.0, 41.0, 0.5, 150.0)

ORDINARY = {"kind": "ordinary"}
GPOOL = {"kind": "gpool"}
FFN = {"kind": "ffn"}


def nested(*blocks):
    return {"kind": "nested", "blocks": blocks}


def attention(**shape):
    return {"kind": "attention", **shape}


def per_channel(vector):
    return vector[..., None, None]


def positions(boards, meta=False, seed=0):
    """Inputs for boards of these (height, width), each in the top left corner of one canvas."""
    random = np.random.default_rng(seed)
    spatial = np.zeros((len(boards), 22, *np.max(boards, axis=0)), np.float32)
    for planes, (height, width) in zip(spatial, boards, strict=True):
        planes[:, :height, :width] = random.random((22, height, width)) < 0.3
        planes[0, :height, :width] = 1
    inputs = {"spatial": spatial, "global": random.uniform(-1, 1, (len(boards), 19)).astype(np.float32)}
    if meta:
        inputs["meta"] = random.uniform(-1, 1, (len(boards), 192)).astype(np.float32)
    return inputs


class Net:
    """`items` holds the file's tokens and arrays. `pool_shift` is added to the planes that are pooled."""

    def __init__(
        self,
        version=17,
        blocks=(ORDINARY, GPOOL),
        *,
        width=10,
        activations=("RELU",),
        tip="batch",
        meta=False,
        pass_alive=False,
        policy_channels=2,
        kernel=(3, 3),
        dilation=(1, 1),
        head_kernel=(1, 1),
        pool_shift=0.0,
        random=None,
    ):
        self.version, self.kernel, self.dilation, self.head_kernel = version, kernel, dilation, head_kernel
        self.pool_shift, self.has_meta = pool_shift, meta
        self.items, self.mask = [], None
        self.random = random or np.random.default_rng(version)
        self.kinds = itertools.cycle(activations)
        self.norm_flags = itertools.cycle([(1, 1), (0, 1), (1, 0), (0, 0)])

        self.put("test-net", version, 22, 19)
        if version >= 13:
            self.put(*MULTIPLIERS)
        if version >= 15:
            self.put(int(meta), int(pass_alive), *[0] * 6)
        self.put("trunk", len(blocks), width, 1, 2, 3, 4)
        if version >= 15:
            self.put(int(tip != "batch"), *[0] * 5)
        self.stem = self.conv("stem", 22, width, (5, 5) if version % 2 else (3, 3))
        self.glob = self.matrix("glob", 19, width)
        self.encoder = self.meta_encoder(width) if meta else None
        self.trunk = self.blocks("b", blocks, width)
        self.tip = self.norm("tip", width) if tip == "batch" else self.rms_tip(width, tip == "board")
        self.policy = self.policy_head(width, {16: 4, 17: policy_channels}.get(version, 1 + (version >= 12)))
        self.value = self.value_head(width)

    def forward(self, inputs):
        spatial = inputs["spatial"].astype(np.float64)
        self.mask = spatial[:, :1]
        vector = self.glob(inputs["global"]) + (self.encoder(inputs["meta"]) if self.encoder else 0)
        trunk = self.tip(self.trunk(self.stem(spatial) + per_channel(vector)))
        return {**self.policy(trunk), **self.value(trunk)}

    # ---- The file ----

    def encode(self, text=False, newline="\n"):
        def one(item):
            if isinstance(item, str):
                return item.encode()
            if text:
                return " ".join(f"{value:.9g}" for value in item.ravel().tolist()).encode()
            return b"@BIN@" + item.astype("<f4").tobytes()

        return b"".join(one(item) + newline.encode() for item in self.items)

    def save(self, folder):
        path = Path(folder, "net.bin.gz")
        path.write_bytes(gzip.compress(self.encode()))
        return path

    def put(self, *tokens):
        self.items += map(str, tokens)

    def array(self, values):
        self.items.append(values.astype(np.float32))
        return self.items[-1].astype(np.float64)

    def normal(self, *shape, scale=1.0, shift=0.0):
        return self.array(self.random.normal(shift, scale, shape))

    # ---- Layers ----

    def conv(self, label, inputs, outputs, kernel=None):
        (rows, columns), (step_y, step_x) = kernel or self.kernel, self.dilation
        self.put(label, rows, columns, inputs, outputs, step_y, step_x)
        weights = self.normal(rows, columns, inputs, outputs, scale=(rows * columns * inputs) ** -0.5)

        def run(x):
            height, width = x.shape[2:]
            padded = np.pad(x, [(0, 0), (0, 0), (rows // 2 * step_y,) * 2, (columns // 2 * step_x,) * 2])
            return sum(
                np.einsum(
                    "nihw,io->nohw", padded[:, :, r * step_y :, s * step_x :][..., :height, :width], weights[r, s]
                )
                for r in range(rows)
                for s in range(columns)
            )

        return run

    def matrix(self, label, inputs, outputs):
        self.put(label, inputs, outputs)
        weights = self.normal(inputs, outputs, scale=inputs**-0.5)
        return lambda x: np.einsum("ni...,io->no...", x, weights)

    def affine(self, label, inputs, outputs):
        product = self.matrix(label, inputs, outputs)
        self.put(f"{label}/bias", outputs)
        bias = self.normal(outputs, scale=0.3)
        return lambda x: product(x) + bias

    def activation(self, label):
        self.put(f"{label}/act")
        if self.version < 11:
            return ACTIVATIONS["RELU"]
        kind = next(self.kinds)
        self.put(f"ACTIVATION_{kind}")
        return ACTIVATIONS[kind]

    def dense(self, label, inputs, outputs):
        affine, activate = self.affine(label, inputs, outputs), self.activation(label)
        return lambda x: activate(affine(x))

    def norm(self, label, width, shift=0.0):
        has_gamma, has_beta = (1, 1) if shift else next(self.norm_flags)
        self.put(label, width, 0.01, has_gamma, has_beta)
        mean, variance = self.normal(width, scale=0.3), self.array(self.random.uniform(0.5, 2, width))
        gamma = self.normal(width) if has_gamma else np.ones(width)
        beta = self.normal(width, scale=0.3, shift=shift) if has_beta else np.zeros(width)
        activate = self.activation(label)
        scale = per_channel(gamma / np.sqrt(variance + 0.01))
        return lambda x: self.mask * activate((x - per_channel(mean)) * scale + per_channel(beta))

    def rms(self, label, width):
        self.put(label, width, 0.02)
        gamma = per_channel(self.normal(width))
        return lambda x: self.mask * gamma * x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 0.02)

    def rms_tip(self, width, whole_board):
        self.put("tip", width, 0.03, int(whole_board), 0)
        gamma, beta = per_channel(self.normal(width)), per_channel(self.normal(width, scale=0.3))
        activate = self.activation("tip")

        def run(x):
            square = (x * x).mean(axis=1, keepdims=True)
            if whole_board:
                square = per_channel(self.averages(square * self.mask)[0])
            return self.mask * activate(gamma * x / np.sqrt(square + 0.03) + beta)

        return run

    def averages(self, x):
        """The mean of each plane over the board, and the factor for the board's size."""
        area = self.mask.sum(axis=(2, 3))
        return x.sum(axis=(2, 3)) / area, (np.sqrt(area) - 14) / 10

    def pooled_conv(self, label, width, inner, kernel=None):
        """Its function gives the planes, and the pooled vector."""
        conv, side = self.conv(f"{label}/c1", width, inner, kernel), self.conv(f"{label}/cg", width, 3, kernel)
        side_norm = self.norm(f"{label}/ng", 3, self.pool_shift)
        mix, norm = self.matrix(f"{label}/mix", 9, inner), self.norm(f"{label}/n2", inner)

        def run(x):
            planes = side_norm(side(x))
            mean, factor = self.averages(planes)
            pool = np.hstack([mean, mean * factor, planes.max(axis=(2, 3), where=self.mask > 0, initial=-1)])
            return norm(conv(x) + per_channel(mix(pool))), pool

        return run

    # ---- Blocks ----

    def blocks(self, prefix, blocks, width):
        branches = []
        for number, block in enumerate(blocks, 1):
            options = {key: value for key, value in block.items() if key != "kind"}
            branches.append(getattr(self, f"{block['kind']}_block")(f"{prefix}{number}", width, **options))

        def run(x):
            for branch in branches:
                x = x + branch(x)
            return x

        return run

    def ordinary_block(self, label, width):
        self.put("ordinary_block", label)
        n1, c1 = self.norm(f"{label}/n1", width), self.conv(f"{label}/c1", width, 19)
        n2, c2 = self.norm(f"{label}/n2", 19), self.conv(f"{label}/c2", 19, width)
        return lambda x: c2(n2(c1(n1(x))))

    def gpool_block(self, label, width):
        self.put("gpool_block", label)
        n1, pooled = self.norm(f"{label}/n1", width), self.pooled_conv(label, width, 7)
        c2 = self.conv(f"{label}/c2", 7, width)
        return lambda x: c2(pooled(n1(x))[0])

    def nested_block(self, label, width, blocks):
        self.put("nested_bottleneck_block", label, len(blocks))
        n1, down = self.norm(f"{label}/n1", width), self.conv(f"{label}/down", width, 6, self.head_kernel)
        inner = self.blocks(f"{label}.", blocks, 6)
        n2, up = self.norm(f"{label}/n2", 6), self.conv(f"{label}/up", 6, width, self.head_kernel)
        return lambda x: up(n2(inner(down(n1(x)))))

    def ffn_block(self, label, width):
        self.put("transformer_ffn_block", label, width, 13, 1)
        norm = self.rms(f"{label}/norm", width)
        wa, wb = self.matrix(f"{label}/wa", width, 13), self.matrix(f"{label}/wb", width, 13)
        wo = self.matrix(f"{label}/wo", 13, width)
        return lambda x: wo(ACTIVATIONS["SILU"](wa(norm(x))) * wb(norm(x)))

    def rope(self, label, kind, key_heads, pairs):
        """Its function turns [batch, key head, head in its group, element, y, x], as complex numbers."""
        if kind == "learned":
            self.put(label, key_heads, pairs, 2)
            per_x, per_y = np.moveaxis(self.normal(key_heads, pairs, 2)[:, None], -1, 0)
        else:
            self.put(label, 30.0)
            half = pairs // 2
            speeds = 30.0 ** (-2 * np.arange(pairs) / pairs)
            per_y, per_x = np.r_[speeds[:half], np.zeros(pairs - half)], np.r_[np.zeros(half), speeds[: pairs - half]]

        def run(heads):
            y, x = np.indices(heads.shape[-2:])
            turn = np.exp(1j * (per_channel(per_x) * x + per_channel(per_y) * y))
            turned = (heads[:, :, :, 0::2] + 1j * heads[:, :, :, 1::2]) * turn
            return np.stack([turned.real, turned.imag], axis=4).reshape(heads.shape)

        return run

    def attention_block(self, label, width, heads=2, key_heads=2, key_size=4, value_size=4, rope="fixed"):
        self.put("transformer_attention_block", label, heads, key_heads, key_size, value_size)
        self.put(int(rope is not None), int(rope == "learned"))
        norm, wq = self.rms(f"{label}/norm", width), self.matrix(f"{label}/wq", width, heads * key_size)
        wk = self.matrix(f"{label}/wk", width, key_heads * key_size)
        wv = self.matrix(f"{label}/wv", width, key_heads * value_size)
        wo = self.matrix(f"{label}/wo", heads * value_size, width)
        rotate = self.rope(f"{label}/rope", rope, key_heads, key_size // 2) if rope else lambda heads: heads

        def run(x):
            batch, _, *board = x.shape
            query, key, value = (
                project(norm(x)).reshape(batch, key_heads, -1, size, *board)
                for project, size in [(wq, key_size), (wk, key_size), (wv, value_size)]
            )
            scores = np.einsum("nghdyx,ngdvu->nghyxvu", rotate(query), rotate(key)[:, :, 0]) / np.sqrt(key_size)
            weights = np.exp(scores) * self.mask.reshape(batch, 1, 1, 1, 1, *board)
            weights /= weights.sum(axis=(-2, -1), keepdims=True)
            mixed = np.einsum("nghyxvu,ngdvu->nghdyx", weights, value[:, :, 0])
            return self.mask * wo(mixed.reshape(batch, -1, *board))

        return run

    # ---- The encoder and the heads ----

    def meta_encoder(self, width):
        self.put("meta", 192)
        e1, e2, e3 = self.dense("meta/e1", 192, 5), self.dense("meta/e2", 5, 6), self.matrix("meta/e3", 6, width)
        return lambda x: e3(e2(e1(x)))

    def policy_head(self, width, channels):
        self.put("policy", *[channels, 0, 0, 0] * (self.version >= 17))
        pooled = self.pooled_conv("policy", width, 5, self.head_kernel)
        c2 = self.conv("policy/c2", 5, channels, self.head_kernel)
        hidden = self.dense("policy/pass1", 9, 5) if self.version >= 15 else None
        last = self.matrix("policy/pass", 5 if hidden else 9, channels)

        def run(x):
            planes, pool = pooled(x)
            return {"policy": c2(planes), "policy_pass": last(hidden(pool) if hidden else pool)}

        return run

    def value_head(self, width):
        self.put("value", *[0, 0, 0] * (self.version >= 17))
        conv, norm = self.conv("value/cv", width, 4, self.head_kernel), self.norm("value/nv", 4)
        hidden, outcome = self.dense("value/hid", 12, 7), self.affine("value/out", 7, 3)
        score = self.affine("value/sc", 7, 6 if self.version >= 9 else 4)
        own = self.conv("value/own", 4, 1, self.head_kernel)

        def run(x):
            planes = norm(conv(x))
            mean, factor = self.averages(planes)
            vector = hidden(np.hstack([mean, mean * factor, mean * (factor**2 - 0.1)]))
            return {"value": outcome(vector), "score_value": score(vector), "ownership": own(planes)}

        return run
