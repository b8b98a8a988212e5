"""What the GPU backends make one step of, and random graphs that hold their fusion and views to `reference`.

Each graph has kernels of its own, which Oclgrind compiles far sooner than PoCL. It also watches their memory.
"""

import random

import numpy as np
import pytest
from opencl import OPTIONS, oclgrind_reports
from support import DTYPES, miai, miai_json, node, run_model, write_inputs, write_manifest

LONGEST_STEP = 40  # as docs/gpu.md says


class Graph:
    """Its values stay small, and its float ops are continuous, so that rounding cannot grow into a difference."""

    def __init__(self, seed, dtype, shape):
        self.random, self.dtype = random.Random(seed), dtype
        self.inputs, self.constants, self.nodes, self.shapes = {}, {}, [], {}
        self.results = [self.given(shape)]

    def given(self, shape, constant=False):
        name = f"g{len(self.shapes)}"
        values = [self.random.uniform(-1, 1) * (1 if self.dtype == "f32" else 100) for _ in np.ndindex(*shape)]
        array = np.reshape(values, shape).astype(DTYPES[self.dtype])
        if constant:
            self.constants[name] = {"dtype": self.dtype, "shape": list(shape), "values": array.ravel().tolist()}
        else:
            self.inputs[name] = array
        self.shapes[name] = tuple(shape)
        return name

    def add(self, op, inputs, result_shape=None, **attrs):
        name = f"n{len(self.shapes)}"
        self.nodes.append(node(op, inputs, name, **attrs))
        self.shapes[name] = self.shapes[inputs[0]] if result_shape is None else tuple(result_shape)
        return name

    def unary(self, x):
        return self.add(
            self.random.choice(["Tanh", "Sin", "Abs"] if self.dtype == "f32" else ["BitwiseNot", "Neg"]), [x]
        )

    def binary(self, x, y):
        ops = ["Add", "Sub", "Max", "Min"] if self.dtype == "f32" else ["Add", "Sub", "Mul", "BitwiseXor"]
        shape = np.broadcast_shapes(self.shapes[x], self.shapes[y])
        return self.add(self.random.choice(ops), self.random.sample([x, y], 2), shape)

    def with_scalar(self, x):
        return self.add(self.random.choice(["Add", "Sub"]), [x, self.given((), constant=True)])

    def with_tensor(self, x):
        shape = [self.random.choice([size, size, 1]) for size in self.shapes[x]][self.random.randrange(2) :]
        return self.binary(x, self.given(shape, constant=self.random.random() < 0.5))

    def with_view(self, x):
        shape = self.shapes[x]
        return self.binary(x, self.add("Transpose", [self.given(shape[::-1])], shape))

    def partner(self, x):
        """An earlier result that broadcasts with x."""
        pairs = {name: zip(self.shapes[x][::-1], self.shapes[name][::-1], strict=False) for name in self.results}
        return self.random.choice([name for name in pairs if all(a == b or 1 in (a, b) for a, b in pairs[name])])

    def with_earlier(self, x):
        return self.binary(x, self.partner(x))

    def where(self, x):
        y = self.partner(x)
        shape = np.broadcast_shapes(self.shapes[x], self.shapes[y])
        return self.add("Where", [self.add("Less", [x, y], shape), y, x], shape)

    def resized(self, x, axis, size):
        return [size if index == axis else old for index, old in enumerate(self.shapes[x])]

    def any_axis(self, x):
        axis = self.random.randrange(len(self.shapes[x]))
        return axis, self.shapes[x][axis]

    def transpose(self, x):
        perm = self.random.sample(range(len(self.shapes[x])), len(self.shapes[x]))
        return self.add("Transpose", [x], [self.shapes[x][axis] for axis in perm], perm=perm)

    def reshape(self, x):
        shape = self.random.sample(self.shapes[x], len(self.shapes[x]))
        if self.random.random() < 0.5:
            shape = [*shape[:-2], 1, shape[-2] * shape[-1]]
        return self.add("Reshape", [x], shape, shape=shape)

    def slice(self, x):
        axis, size = self.any_axis(x)
        start, end, step = self.random.choice([(size // 2, size, 1), (0, size, 2), (-1, -size - 1, -1)])
        shape = self.resized(x, axis, len(range(size)[start:end:step]))
        return self.add("Slice", [x], shape, starts=[start], ends=[end], axes=[axis], steps=[step])

    def expand(self, x):
        shape = [size if size > 1 else self.random.choice([1, 2]) for size in self.shapes[x]]
        return self.add("Expand", [x], shape, shape=shape)

    def concat(self, x):
        axis, size = self.any_axis(x)
        parts = self.random.sample([x, self.given(self.resized(x, axis, 1))], 2)
        return self.add("Concat", parts, self.resized(x, axis, size + 1), axis=axis)

    def gather(self, x):
        axis, size = self.any_axis(x)
        name = f"picks{len(self.shapes)}"
        self.inputs[name] = np.int32([self.random.randint(-size, size) for _ in range(3)])
        return self.add("Gather", [x, name], self.resized(x, axis, 3), axis=axis)

    def reduce(self, x):
        axis, _ = self.any_axis(x)
        return self.add(self.random.choice(["ReduceSum", "ReduceMax"]), [x], self.resized(x, axis, 1), axes=[axis])

    def softmax(self, x):
        return self.add("Softmax", [x], axis=self.any_axis(x)[0])

    def matmul(self, x):
        weights = self.given((self.shapes[x][-1], 3), constant=self.random.random() < 0.5)
        return self.add("MatMul", [x, weights], (*self.shapes[x][:-1], 3))

    def conv(self, x):
        filters = self.given((3, self.shapes[x][1], 1, 1), constant=True)
        return self.add("Conv", [x, filters], self.resized(x, 1, 3))

    def grow(self, length, moves, branching=0.0):
        for _ in range(length):
            x = self.random.choice(self.results) if self.random.random() < branching else self.results[-1]
            self.results.append(getattr(self, self.random.choice(moves))(x))
        return self

    def write(self, folder, outputs):
        return write_manifest(folder, self.inputs, self.nodes, outputs, constants=self.constants)

    def steps(self, folder):
        model = self.write(folder, self.results[-1:])
        return [step["nodes"] for step in miai_json("info", model, *OPTIONS)["plan"]["steps"]]

    def assert_matches_reference(self, folder, share_of_outputs):
        """The outputs are what nothing reads, and that share of the rest."""
        read = {name for each in self.nodes for name in each["inputs"]}
        outputs = [name for name in self.results[1:] if name not in read or self.random.random() < share_of_outputs]
        model = self.write(folder, outputs)
        expected = run_model(folder, model, self.inputs, "--backend", "reference")
        given, results = write_inputs(folder / "in", self.inputs), folder / "found"
        done = miai("run", model, "--input-dir", given, "--output-dir", results, *OPTIONS)
        assert not oclgrind_reports(done.stderr), done.stderr
        for name in outputs:
            allowed = 1e-4 * max(1, abs(expected[name]).max()) if self.dtype == "f32" else 0
            np.testing.assert_allclose(np.load(results / f"{name}.npy"), expected[name], 0, allowed, err_msg=name)


ELEMENTWISE = ["unary", "with_scalar", "with_tensor", "with_earlier", "with_earlier", "where"]
MOVEMENT = ["transpose", "reshape", "slice", "expand", "concat", "gather", "reduce"]
ON_FLOATS = ["unary", "unary", "unary", "softmax", "matmul", "conv"]


@pytest.mark.oclgrind
def test_a_chain_of_elementwise_ops_is_one_step(tmp_path):
    graph = Graph(1, "f32", (3, 4)).grow(12, ELEMENTWISE)
    assert graph.steps(tmp_path) == [[each["outputs"][0] for each in graph.nodes]]


@pytest.mark.oclgrind
def test_a_longer_chain_is_cut_into_few_steps(tmp_path):
    steps = Graph(1, "f32", (3, 4)).grow(2 * LONGEST_STEP + 1, ["unary"]).steps(tmp_path)
    assert list(map(len, steps)) == [LONGEST_STEP, LONGEST_STEP, 1]


@pytest.mark.oclgrind
def test_a_product_with_its_bias_and_activation_is_one_step(tmp_path):
    graph = Graph(1, "f32", (5, 4)).grow(1, ["matmul"])
    graph.results.append(graph.add("Relu", [graph.add("Add", [graph.results[-1], graph.given((3,), constant=True)])]))
    assert graph.steps(tmp_path) == [[each["outputs"][0] for each in graph.nodes]]


# Each runs into another limit of a step: of nodes, scalars, tensors read, tensors written, and parameters.
LONG_CHAINS = {
    "nodes": ("f32", (2, 5), ["unary"], 0),
    "scalars": ("i64", (2, 5), ["with_scalar"], 0),
    "inputs": ("i32", (2, 3, 4), ["with_tensor"], 0),
    "outputs": ("i32", (2, 5), ["unary", "with_earlier"], 1),
    "parameters": ("i64", (2,) * 8, ["with_scalar", "with_scalar", "with_view"], 0),
}


@pytest.mark.oclgrind
@pytest.mark.parametrize("limit", LONG_CHAINS)
@pytest.mark.parametrize("anchor", [[], ["gather"]], ids=["alone", "after-gather"])
def test_long_chains(tmp_path, limit, anchor):
    dtype, shape, moves, share_of_outputs = LONG_CHAINS[limit]
    graph = Graph(limit, dtype, shape).grow(len(anchor), anchor).grow(LONGEST_STEP + 10, moves)
    graph.assert_matches_reference(tmp_path, share_of_outputs)


def random_graphs():
    for seed in range(200):
        yield pytest.param(seed, marks=[pytest.mark.oclgrind] + [pytest.mark.full] * (seed >= 12))
    for seed in range(200, 210):
        yield pytest.param(seed, marks=[pytest.mark.pocl] + [pytest.mark.full] * (seed > 200))


@pytest.mark.parametrize("seed", list(random_graphs()))
def test_random_graphs(tmp_path, seed):
    dtype = "i32" if seed % 3 else "f32"
    moves = ELEMENTWISE * (1 + seed % 4) + MOVEMENT + ON_FLOATS * (dtype == "f32")
    graph = Graph(seed, dtype, (2, 3, 2, 4)).grow(16 if seed == 200 else 40, moves, branching=0.3)
    graph.assert_matches_reference(tmp_path, share_of_outputs=0.15)
