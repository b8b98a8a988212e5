"""Attention with a few queries on backend `cpu`, written as decoders are exported, against NumPy in float64."""

import numpy as np
import pytest
from onnx_models import assert_close, make_model, save
from support import miai_json, run_model, write_inputs

helper = pytest.importorskip("onnx.helper")

# batch, key heads, queries that share one, queries, past keys, head size, value size
SIZES = [
    (1, 3, 3, 1, 100, 64, 64),
    (2, 2, 1, 1, 15, 17, 5),
    (1, 1, 2, 4, 16, 8, 130),
    (3, 2, 2, 2, 511, 33, 16),
    (1, 2, 1, 1, 1030, 3, 200),
]


class Decoder:
    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.nodes, self.inputs, self.expected = [], {}, {}

    def input(self, *shape):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.rng.standard_normal(shape).astype(np.float32)
        return name

    def node(self, op, *inputs, **attrs):
        self.nodes.append(helper.make_node(op, inputs, [f"t{len(self.nodes)}"], **attrs))
        return self.nodes[-1].output[0]

    def cache(self, batch, heads, past, new, size):
        parts = self.input(batch, heads, past, size), self.input(batch, heads, new, size)
        name = self.node("Concat", *parts, axis=2)
        self.expected[name] = np.concatenate([self.inputs[part] for part in parts], 2)
        return name

    def add(self, batch, heads, sharing, queries, past, key_size, value_size):
        """The last sample of a batch sees no key, and so gets zeros."""
        q, mask = self.input(batch, heads * sharing, queries, key_size), self.input(batch, 1, queries, past + queries)
        self.inputs[mask][..., 1::3] = -np.inf
        self.inputs[mask][1:][-1:] = -np.inf
        k, v = (self.cache(batch, heads, past, queries, size) for size in (key_size, value_size))
        keys, values = (np.repeat(np.float64(self.expected[name]), sharing, 1) for name in (k, v))
        weights = np.exp(self.inputs[q] @ keys.swapaxes(2, 3) / np.sqrt(key_size) + self.inputs[mask])
        result = weights @ values / np.maximum(weights.sum(-1, keepdims=True), 1e-300)
        self.expected[self.node("Attention", q, k, v, mask)] = np.float32(result)

    def write(self, folder):
        return save(folder, make_model(self.nodes, self.inputs, list(self.expected), opset=23))

    def kernels(self, folder):
        options = "--backend", "cpu", "--input-dir", write_inputs(folder / "in", self.inputs)
        return [step["kernel"] for step in miai_json("info", self.write(folder), *options)["plan"]["steps"]]


@pytest.mark.parametrize("isa", ["auto", "avx2", "portable"])
def test_results(tmp_path, isa):
    model = Decoder()
    for sizes in SIZES:
        model.add(*sizes)
    assert model.kernels(tmp_path).count("attention_decode") == len(SIZES)
    options = "--backend", "cpu", "--set", f"cpu.isa={isa}", "--threads"
    one, three = (run_model(tmp_path, model.write(tmp_path), model.inputs, *options, threads) for threads in (1, 3))
    for name, expected in model.expected.items():
        assert_close(one[name], expected, 2e-6)
        assert one[name].tobytes() == three[name].tobytes()


def test_only_the_concat_copies_the_cache(tmp_path):
    model = Decoder()
    model.add(*SIZES[0])
    kernels = model.kernels(tmp_path)
    assert kernels[: kernels.index("attention_decode")].count("copy") == 4
