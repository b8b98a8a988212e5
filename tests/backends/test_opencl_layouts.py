"""Reductions, norms and attention read views where they lie, which conform's row-major inputs never show."""

import itertools

import numpy as np
import opencl
import oracle
import pytest
from support import miai, node, write_inputs, write_manifest

pytestmark = pytest.mark.parametrize(
    "driver", [pytest.param(name, marks=getattr(pytest.mark, name)) for name in opencl.DRIVERS]
)


class Model:
    """Nodes, with the value that the oracle gives each tensor."""

    def __init__(self):
        self.inputs, self.nodes, self.values, self.outputs = {}, [], {}, []
        self.random = np.random.default_rng(4)

    def input(self, *shape):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.random.standard_normal(shape).astype(np.float32)
        self.values[name] = oracle.tensor("f32", self.inputs[name])
        return name

    def add(self, op, *inputs, **attrs):
        name = f"y{len(self.nodes)}"
        self.nodes.append(node(op, inputs, name, **attrs))
        self.values[name] = oracle.evaluate(op, [self.values[x] for x in inputs], attrs)
        return name

    def output(self, op, *inputs, **attrs):
        self.outputs.append(self.add(op, *inputs, **attrs))

    def check(self, folder):
        """Returns the results, and the kernels that were compiled for them."""
        manifest = write_manifest(folder, self.inputs, self.nodes, self.outputs)
        places = ["--input-dir", write_inputs(folder / "in", self.inputs), "--output-dir", folder / "out"]
        stderr = miai("run", manifest, *places, *opencl.OPTIONS, "--set", "lowering=never", "--verbose").stderr
        assert not opencl.oclgrind_reports(stderr)
        results = {name: np.load(folder / "out" / f"{name}.npy") for name in self.outputs}
        for name, result in results.items():
            source = str(self.nodes[int(name[1:])])
            np.testing.assert_allclose(result, self.values[name].values, rtol=1e-5, atol=2e-5, err_msg=source)
        return results, opencl.compiled_kernels(stderr)


@pytest.mark.parametrize("perm", [[0, 3, 1, 2], [0, 1, 3, 2], [2, 0, 3, 1]], ids=str)
def test_lines_of_a_transposed_tensor(tmp_path, driver, perm):
    model = Model()
    x = model.add("Transpose", model.input(2, 3, 9, 5), perm=perm)
    for count in range(1, 5):
        for index, axes in enumerate(itertools.combinations(range(4), count)):
            model.output("ReduceSum", x, axes=list(axes), keepdims=index % 2)
    for axis in range(4):
        shape = model.values[x].values.shape[axis:]
        model.output("Softmax", x, axis=axis)
        model.output("LayerNormalization", x, model.input(*shape), model.input(*shape), axis=axis)
    model.check(tmp_path)


def test_attention_on_slices(tmp_path, driver):
    model = Model()
    packed = model.input(2, 11, 22)
    q, k = (model.add("Slice", packed, starts=[start], ends=[end], axes=[2]) for start, end in [(0, 12), (12, 18)])
    v = model.add("Slice", packed, starts=[-1, 18], ends=[-99, 22], axes=[1, 2], steps=[-1, 1])
    mask = model.add("Slice", model.input(2, 1, 11, 11), starts=[-1], ends=[-99], axes=[3], steps=[-1])
    q = model.add("RotaryEmbedding", q, model.input(1, 11, 3), model.input(1, 11, 3), num_heads=2)
    model.output("Attention", q, k, v, mask, q_num_heads=2, kv_num_heads=1)
    model.check(tmp_path)


def batch_model(batch):
    model = Model()
    tokens = model.input(batch, 35, 4)
    model.random = np.random.default_rng(5)
    image = model.add("Transpose", model.add("Reshape", tokens, shape=[0, 5, 7, 4]), perm=[0, 3, 1, 2])
    model.output("ReduceMean", image, axes=[2, 3])
    model.output("AveragePool", image, kernel_shape=[3, 3])
    model.output("Softmax", tokens, axis=1)
    model.output("RMSNormalization", tokens, model.input(35, 4), axis=1)
    model.output("Attention", tokens, tokens, tokens, q_num_heads=1, kv_num_heads=1)
    return model


def test_the_batch_size_changes_no_row_and_only_tiles(tmp_path, driver):
    alone, _ = batch_model(1).check(tmp_path)
    together, compiled = batch_model(3).check(tmp_path)
    # These two drivers pass for a GPU with several compute units, which a small batch must fill too.
    assert set(compiled) <= ({"tiled_gemm", "tiled_attention"} if driver in ("rusticl", "intel") else set())
    for name, row in alone.items():
        assert row.tobytes() == together[name][:1].tobytes()
