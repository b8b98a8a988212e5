"""What the core fuses and folds in reproducible mode follows neither the backend nor the batch size."""

import bitwise
import faulty
import numpy as np
import patterns
import pytest
from backend_cases import Model
from bitwise import LOWERED, MODE, REFERENCE, Way
from digest_fixtures import Numbers
from onnx_models import onnx, save
from onnx_text import text_model
from support import miai, miai_json, write_inputs

CPU = bitwise.cpu()
NEVER_LOWERED = Way("not lowered", ("--backend", "cpu", "--set", "lowering=never"))


def declining(op):
    return Way(f"without {op}", tuple(faulty.options(declines=op)))


def write_onnx(folder, text, **constants):
    model = text_model(text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.float32(v), k) for k, v in constants.items())
    return save(folder, model)


def planned_ops(folder, model, inputs, way):
    report = miai_json("info", model, "--input-dir", write_inputs(folder / "in", inputs), *MODE, *way.options)
    return {op for each in report["plan"]["placement"] for op in each["ops"]}


def assert_rows_are_alone(folder, model, x, ways=(REFERENCE, CPU)):
    """Returns the ops of the whole batch's plan."""
    alone = bitwise.run(folder, model, {"x": x[:1]}, REFERENCE)
    for way in ways:
        together = bitwise.run(folder, model, {"x": x}, way)
        assert not bitwise.differences({name: each[:1] for name, each in together.items()}, alone), way.name
    return planned_ops(folder, model, {"x": x}, REFERENCE)


def test_patterns_are_fused_under_each_lowering(tmp_path):
    q, k, v = patterns.operands((2, 2, 5, 7, 8))
    y = patterns.layer_norm(patterns.merge((q @ patterns.swap(k) * 0.3).softmax() @ v))
    model = y.model.write(tmp_path, [y * patterns.sigmoid(y)])
    bitwise.assert_same_bytes(tmp_path, model, y.model.inputs, [LOWERED, NEVER_LOWERED])
    assert {"Attention", "LayerNormalization", "Silu"} <= planned_ops(tmp_path, model, y.model.inputs, NEVER_LOWERED)


def test_a_scale_is_not_folded_into_weights_that_one_backend_expands(tmp_path):
    m, n = Model(tmp_path), Numbers()
    m.weights["narrow"] = n(128, 128).astype(np.float16)
    m.add("Mul", m.add("MatMul", m.input(n(2, 128)), m.add("Cast", "narrow", to="f32")), m.constant(n(128)))
    way = declining("MatMulCompressed")
    bitwise.assert_same_bytes(tmp_path, m.write(), m.inputs, [way, LOWERED, CPU])
    assert planned_ops(tmp_path, m.write(), m.inputs, way) == {"MatMul", "Mul"}


def test_a_node_whose_lowering_would_change_bits_is_not_lowered(tmp_path):
    m, n = Model(tmp_path), Numbers()
    m.add("Conv", m.input(n(1, 3, 5, 5)), m.constant(n(2, 3, 3, 3)))
    way = declining("Conv")
    miai("info", m.write(), *way.options)
    said = miai("info", m.write(), *way.options, *MODE, status=(2, 3)).stderr
    assert "takes Conv on f32 (node 'Conv0', whose lowering is not reproducible)" in said
    bitwise.assert_same_bytes(tmp_path, m.write(), m.inputs, [Way("list", (*way.options, "--backend", "faulty,cpu"))])


SPREAD = """g (float[batch, 12, 64] x) => (y) {
    sizes = Shape(x)
    spread = Expand(table, sizes)
    %s
}"""


def test_a_pattern_that_follows_only_the_batch_size(tmp_path):
    """A batch of 1 folds it, op by op. A larger one leaves it to the run."""
    text = """square = Mul(spread, spread)
        last = ints -1
        mean = ReduceMean(square, last)
        root = Sqrt(mean)
        normal = Div(spread, root)
        gate = Sigmoid(normal)
        active = Mul(normal, gate)
        y = Mul(active, x)"""
    n = Numbers()
    model = write_onnx(tmp_path, SPREAD % text, table=n(12, 64))
    ways = [REFERENCE, CPU, declining("Sqrt")]
    assert "Sqrt" in assert_rows_are_alone(tmp_path, model, np.float32(n(8, 12, 64)), ways)


def test_attention_to_keys_that_follow_only_the_batch_size(tmp_path):
    text = """memory = Tanh(spread)
        keys = Transpose<perm = [0, 2, 1]>(memory)
        scores = MatMul(x, keys)
        weights = Softmax(scores)
        y = MatMul(weights, memory)"""
    n = Numbers()
    model = write_onnx(tmp_path, SPREAD % text, table=n(12, 64))
    assert "Tanh" in assert_rows_are_alone(tmp_path, model, np.float32(n(8, 12, 64)))


def test_rotations_by_tables_that_follow_the_batch_size(tmp_path):
    """With constant tables, the ordinary mode reorders the projections, and so the terms of each score."""
    rotation = """
        {0}_flat = MatMul(x, {0}_weights)
        {0} = Reshape({0}_flat, heads)
        {0}_low = Slice({0}, zero, half, last)
        {0}_high = Slice({0}, half, whole, last)
        {0}_minus = Neg({0}_high)
        {0}_swapped = Concat<axis = 3>({0}_minus, {0}_low)
        {0}_straight = Mul({0}, cos)
        {0}_crossed = Mul({0}_swapped, sin)
        {0}_turned = Add({0}_straight, {0}_crossed)"""
    text = f"""heads = ints 0, 12, 1, 64
        zero = ints 0
        half = ints 32
        whole = ints 64
        last = ints 3
        angles = Reshape(spread, heads)
        cos = Cos(angles)
        sin = Sin(angles){rotation.format("q")}{rotation.format("k")}
        queries = Transpose<perm = [0, 2, 1, 3]>(q_turned)
        keys = Transpose<perm = [0, 2, 3, 1]>(k_turned)
        scores = MatMul(queries, keys)
        weights = Softmax(scores)
        x_heads = Reshape(x, heads)
        values = Transpose<perm = [0, 2, 1, 3]>(x_heads)
        y = MatMul(weights, values)"""
    n = Numbers()
    tables = {"table": np.tile(n(12, 32), 2), "q_weights": n(64, 64) / 4, "k_weights": n(64, 64) / 4}
    model = write_onnx(tmp_path, SPREAD % text, **tables)
    assert "Attention" in assert_rows_are_alone(tmp_path, model, np.float32(n(8, 12, 64)))


def test_attention_with_the_batch_inside_the_tokens(tmp_path):
    """As PyTorch's MultiheadAttention has it. With one row, most of these moves move nothing."""
    text = """g (float[batch, 7, 32] x) => (y) {
        split = ints 7, -1, 8
        joined = ints 7, -1, 32
        scale = real 0.37
        turned = Transpose<perm = [1, 0, 2]>(x)
        projected = MatMul(turned, weights)
        scaled = Mul(projected, scale)
        q_split = Reshape(scaled, split)
        q = Transpose<perm = [1, 0, 2]>(q_split)
        k_split = Reshape(turned, split)
        k = Transpose<perm = [1, 2, 0]>(k_split)
        v = Transpose<perm = [1, 0, 2]>(k_split)
        scores = MatMul(q, k)
        shares = Softmax(scores)
        mixed = MatMul(shares, v)
        back = Transpose<perm = [1, 0, 2]>(mixed)
        whole = Reshape(back, joined)
        y = Transpose<perm = [1, 0, 2]>(whole)
    }"""
    n = Numbers()
    model = write_onnx(tmp_path, text, weights=n(32, 32))
    assert "Attention" in assert_rows_are_alone(tmp_path, model, np.float32(n(3, 7, 32)))


BY_LENGTH = """g (float[batch, length, 16] x) => (y) {
    sizes = Shape(x)
    one = int 1
    length = Gather(sizes, one)
    real_length = Cast<to = 1>(length)
    keys = Transpose<perm = [0, 2, 1]>(x)
    products = MatMul(x, keys)
    scores = Div(products, real_length)
    weights = Softmax(scores)
    mixed = MatMul(weights, x)
    spread = Expand(table, sizes)
    y = Add(mixed, spread)
}"""


@pytest.mark.parametrize("batch", [8, 11])
def test_a_scale_that_follows_a_length(tmp_path, batch):
    """A template does not know it. Without one, as when the batch equals the length or a backend declines what is
    left to the run, it would be a constant, and go into an Attention."""
    n = Numbers()
    model = write_onnx(tmp_path, BY_LENGTH, table=n(16))
    ways = [REFERENCE, CPU, declining("Expand")]
    assert_rows_are_alone(tmp_path, model, np.float32(n(batch, 11, 16) * 3), ways)


def test_scaled_queries_that_are_learned(tmp_path):
    """Attention pooling, with PyTorch's factor on both the queries and the keys. A small batch folds the first."""
    text = """root = real 0.37
        queries = Mul(spread, root)
        turned = Transpose<perm = [0, 2, 1]>(x)
        keys = Mul(turned, root)
        scores = MatMul(queries, keys)
        weights = Softmax(scores)
        y = MatMul(weights, x)"""
    n = Numbers()
    model = write_onnx(tmp_path, SPREAD % text, table=n(12, 64))
    assert "Attention" in assert_rows_are_alone(tmp_path, model, np.float32(n(8, 12, 64)))


PER_ROW = """g (float[batch, 64] x) => (y) {
    last = ints -1
    square = Mul(x, x)
    mean = ReduceMean(square, last)
    sizes = Shape(x)
    one_each = Shape(mean)
    %s
}"""
SPREAD_OPERANDS = {
    "scale": "scale = Expand(row, sizes)  scaled = Mul(x, scale)  root = Sqrt(mean)  y = Div(scaled, root)",
    "epsilon": "small = Expand(number, one_each)  more = Add(mean, small)  root = Sqrt(more)  y = Div(x, root)",
    "slope": "slope = Expand(number, one_each)  steep = Mul(x, slope)  gate = Sigmoid(steep)  y = Mul(x, gate)",
}


@pytest.mark.parametrize("operand", SPREAD_OPERANDS)
def test_an_operand_that_is_expanded_to_the_batch(tmp_path, operand):
    """With a batch of 1 it has the shape that a pattern asks for."""
    n = Numbers()
    model = write_onnx(tmp_path, PER_ROW % SPREAD_OPERANDS[operand], row=n(64), number=0.7)
    assert_rows_are_alone(tmp_path, model, np.float32(n(3, 64)))


def test_channels_of_zeros_that_only_a_small_batch_folds(tmp_path):
    text = """g (float[batch, 6, 9, 10] x) => (y) {
        sizes = Shape(x)
        no = ConstantOfShape<value = int64[1] {0}>(sizes)
        zeros = Cast<to = 1>(no)
        wide = Concat<axis = 1>(x, zeros)
        y = Conv(wide, filters)
    }"""
    n = Numbers()
    assert_rows_are_alone(tmp_path, write_onnx(tmp_path, text, filters=n(8, 12, 3, 3)), np.float32(n(8, 6, 9, 10)))


def test_a_product_of_position_tables_is_a_mask(tmp_path):
    """With a batch of 1 it is as large as the scores."""
    text = """g (float[batch, length, 16] x) => (y) {
        zero = ints 0
        length = Shape<start = 1, end = 2>(x)
        places = Slice(table, zero, length)
        across = Transpose(places)
        bias = MatMul(places, across)
        keys = Transpose<perm = [0, 2, 1]>(x)
        products = MatMul(x, keys)
        scores = Add(bias, products)
        weights = Softmax(scores)
        y = MatMul(weights, x)
    }"""
    n = Numbers()
    model = write_onnx(tmp_path, text, table=n(20, 16))
    assert "Attention" in assert_rows_are_alone(tmp_path, model, np.float32(n(3, 7, 16)))


SQUEEZED = """axes = ints 1
    rows = ints -1, 1, 16
    mean = ReduceMean(x, axes)
    squeezed = Squeeze(mean)
    spread = Reshape(squeezed, rows)"""


def test_a_scale_that_follows_a_length_where_only_some_batches_have_a_template(tmp_path):
    """The Squeeze has a rank that depends on a symbolic batch size."""
    text = BY_LENGTH.replace("spread = Expand(table, sizes)", SQUEEZED)
    assert_rows_are_alone(tmp_path, write_onnx(tmp_path, text), np.float32(Numbers()(3, 11, 16) * 3))


def test_stages_and_random_numbers(tmp_path):
    text = """g (float[4, 50] x) => (y, zeros) {
        noise = RandomNormalLike(x)
        total = ReduceSum<keepdims = 0>(x)
        limit = real 1000.0
        is_small = Less(total, limit)
        y = If(is_small) <then_branch = g () => (a) { sum = Add(x, noise)  a = Tanh(sum) },
                          else_branch = g () => (b) { b = Identity(x) }>
        nothing = Sub(y, y)
        zeros = Neg(nothing)
    }"""
    inputs = {"x": np.float32(Numbers()(4, 50))}
    found = bitwise.assert_same_bytes(tmp_path, write_onnx(tmp_path, text), inputs, bitwise.CPUS, "--set", "seed=7")
    assert not found["zeros"].view(np.uint32).any()
