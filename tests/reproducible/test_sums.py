"""Reductions, Softmax, norms, pools, attention and the axis ops give the same bytes everywhere, and are accurate."""

import bitwise
import numpy as np
import oracle
import pytest
from backend_cases import Model

EDGES = (1, 2, 3, 5, 8, 9, 15, 16, 17, 63, 65, 255, 256, 257, 513, 1100)
SPECIALS = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, -3e-39, 3e38)
ONE_HEAD = {"q_num_heads": 1, "kv_num_heads": 1}


class Cases(Model):
    """A model that also knows what NumPy gives for its results, in float64."""

    def __init__(self, folder, dtype=np.float32):
        super().__init__(folder)
        self.dtype = dtype
        self.random = np.random.default_rng(0)
        self.expected = {}

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(self.dtype)

    def with_specials(self, *shape):
        """Each item of the first axis gets one of SPECIALS, and the last item is all subnormal."""
        x = self.normal(len(SPECIALS) + 1, *shape)
        for item, special in zip(x, SPECIALS, strict=False):
            item.flat[self.random.integers(item.size)] = special
        x[-1] *= 1e-39
        return x

    def given(self, x, order=None):
        """With an `order`, the tensor lies in memory with its axes in that order."""
        dtype = self.dtype if x.dtype.kind == "f" else x.dtype
        if order is None:
            return self.input(x, dtype)
        return self.add("Transpose", self.input(x.transpose(order), dtype), perm=np.argsort(order).tolist())

    def case(self, op, x, *others, order=None, is_accurate=True, **attrs):
        name = self.add(op, self.given(x, order), *map(self.given, others), **attrs)
        if is_accurate:
            operands = [each.astype(self.dtype) if each.dtype.kind == "f" else each for each in (x, *others)]
            tensors = [oracle.tensor("f32" if each.dtype.kind == "f" else "i64", each) for each in operands]
            self.expected[name] = oracle.evaluate(op, tensors, attrs).values
        return name

    def check(self, ways):
        results = bitwise.assert_same_bytes(self.folder, self.write(), self.inputs, ways)
        for name, expected in self.expected.items():
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0.25)
            np.testing.assert_allclose(results[name], expected, rtol=0, atol=2e-5 * scale, err_msg=name)
        return results


def two_sum(a, b):
    total = a + b
    kept = total - a
    return total, (a - (total - kept)) + (b - kept)


def sum_by_the_manual(x):
    total = error = np.float32(0)
    for first in range(0, len(x), 256):
        parts = np.zeros(16, np.float32)
        for i, term in enumerate(x[first : first + 256]):
            parts[i % 16] += term
        for half in (8, 4, 2, 1):
            parts = parts[:half] + parts[half:]
        total, error = two_sum(total, parts[0] + error)
    return total


def cumulative_sum_by_the_manual(x):
    blocks = [np.add.accumulate(x[first : first + 32]) for first in range(0, len(x), 32)]
    if len(blocks) == 1:
        return blocks[0]
    carries = [np.float32(0), *cumulative_sum_by_the_manual(np.array([block[-1] for block in blocks]))]
    return np.concatenate([carry + block for carry, block in zip(carries, blocks, strict=False)])


def test_reference_follows_the_manual(tmp_path):
    m = Cases(tmp_path)
    expected = {}
    for x in (m.normal(8, count) for count in (3, 100, 1100)):
        expected[m.case("ReduceSum", x, axes=[1], keepdims=0)] = np.array([sum_by_the_manual(row) for row in x])
        expected[m.case("CumSum", x, axis=1)] = np.array([cumulative_sum_by_the_manual(row) for row in x])
    assert not bitwise.differences(m.check([]), expected)


@bitwise.each_backend
def test_reductions(tmp_path, ways):
    m = Cases(tmp_path)
    for count in (*EDGES, 4100):
        m.case("ReduceSum", m.normal(3, count), axes=[1])
        m.case("ReduceMean", m.normal(2, count, 19), axes=[1])
    image = m.normal(1, 70, 23, 25)  # threads share this one
    for order in (None, (0, 2, 3, 1), (0, 3, 2, 1)):
        for axes in ([2, 3], [1, 2, 3], [1, 3]):
            m.case("ReduceSum", image, order=order, axes=axes)
        m.case("ReduceMax", image, order=order, axes=[2, 3])
        m.case("ReduceProd", 1 + m.normal(2, 3, 9, 11) / 8, order=order, axes=[1, 2, 3])
    for op in ("ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax"):
        m.case(op, m.with_specials(300), axes=[1], is_accurate=False)
        m.case(op, m.with_specials(300, 3), axes=[1], is_accurate=False)
        m.case(op, m.normal(2, 0), axes=[1])
    m.check(ways)


@bitwise.each_backend
def test_softmax(tmp_path, ways):
    m = Cases(tmp_path)
    for count in EDGES:
        m.case("Softmax", m.normal(3, count) * [[1], [5], [40]])
    m.case("Softmax", m.normal(2, 300, 5), axis=1)
    m.case("Softmax", np.vstack([m.with_specials(70), np.full(70, -np.inf)]))
    logits = np.linspace(0, -110, 111)[None]
    tiny = m.case("Softmax", logits)
    results = m.check(ways)
    np.testing.assert_allclose(results[tiny], m.expected[tiny], rtol=1e-6, atol=3e-45)


@bitwise.each_backend
def test_norms(tmp_path, ways):
    m = Cases(tmp_path)
    rows = [
        m.normal(2, 9, count) + offset
        for count, offset in [(1, 0), (3, 0), (17, 1000), (256, 0), (257, 0), (1100, 1000)]
    ]
    rows += [m.normal(2, 9, 300) * 1e25, np.full((1, 9, 40), 1e30)]
    for order in (None, (0, 2, 1)):  # across memory, `cpu` has other kernels
        for x in [*rows, m.with_specials(9, 70)]:
            scale, bias = m.normal(2, x.shape[-1])
            m.case("LayerNormalization", x, scale, bias, order=order)
            m.case("RMSNormalization", x, scale, order=order)
    image = m.normal(2, 9, 17, 19)
    for axis in (1, 2):
        scale, bias = m.normal(2, *image.shape[axis:])
        m.case("LayerNormalization", image, scale, bias, order=(0, 2, 3, 1), axis=axis)
    variance = np.array([0, 0.3, 1, 2, 5, 1e-40, 7, 8, 9])
    m.case("BatchNormalization", image, *m.normal(3, 9), variance)
    m.case("BatchNormalization", m.with_specials(9), *m.normal(3, 9), variance, epsilon=0, is_accurate=False)
    m.check(ways)
    assert "norm_statistics" in m.kernels(*bitwise.MODE, "--backend", "cpu")


def test_rows_of_bytes(tmp_path):
    """`cpu` has one step for a norm or Softmax and the quantisation around it."""
    m = Cases(tmp_path)
    for op, others in [("Softmax", 0), ("LayerNormalization", 2), ("RMSNormalization", 1)]:
        x = m.add("Cast", m.input(m.random.integers(0, 256, (5, 300)), np.uint8), to="f32")
        m.add(op, m.add("Mul", x, m.constant(0.4)), *map(m.constant, m.normal(others, 300)))
    m.check(bitwise.CPUS)


@bitwise.each_backend
def test_pools(tmp_path, ways):
    m = Cases(tmp_path)
    for attrs in [
        {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]},
        {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 0, 1], "ceil_mode": 1},
        {"kernel_shape": [2, 2], "dilations": [3, 9], "pads": [0, 1, 0, 1]},
    ]:
        for x in (m.normal(2, 19, 7, 8), m.with_specials(3, 7, 8)):
            m.case("MaxPool", x, **attrs)
            m.case("AveragePool", x, **attrs)
            m.case("AveragePool", x, **attrs, count_include_pad=1)
    for kernel in ([32, 32], [25, 41], [2, 513], [3, 1100], [1025, 1]):
        x = m.normal(1, 3, kernel[0] + 1, kernel[1] + 1)
        x[0, 0, 0, 0] = np.inf
        m.case("AveragePool", x, kernel_shape=kernel, pads=[1, 2, 0, 0] if kernel[1] > 2 else [0] * 4)
    m.check(ways)


@bitwise.each_backend
def test_rotary_embedding(tmp_path, ways):
    m = Cases(tmp_path)
    for heads, interleaved in [(1, 1), (2, 0), (2, 1)]:
        x, tables = m.with_specials(5, 36), m.normal(2, 1, 5, 18 // heads) / 3
        m.case("RotaryEmbedding", x[3:-2], *tables, num_heads=heads, interleaved=interleaved)
        after_a_step = m.add("Neg", m.given(x))  # which `cpu` may extend
        m.add("RotaryEmbedding", after_a_step, *map(m.constant, tables), num_heads=heads, interleaved=interleaved)
    m.check(ways)


@bitwise.each_backend
def test_attention(tmp_path, ways):
    m = Cases(tmp_path)
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    for queries, keys in [(1, 1), (3, 65), (5, 63), (17, 64), (50, 200), (2, 0)]:
        q, k, v = m.normal(2, queries, 4 * 19), m.normal(2, keys, 2 * 19) * 3, m.normal(2, keys, 2 * 9)
        m.case("Attention", q, k, v, **heads)
        if keys > 0:
            mask = np.where(m.normal(2, 1, queries, keys) > 1, -np.inf, m.normal(2, 1, queries, keys))
            m.case("Attention", q, k, v, mask, **heads, scale=0.3)
    m.case("Attention", m.normal(1, 2, 0), m.normal(1, 3, 0), m.normal(1, 3, 4), **ONE_HEAD, scale=1)
    m.check(ways)


@bitwise.each_backend
def test_attention_with_hidden_blocks(tmp_path, ways):
    m = Cases(tmp_path)
    for queries in (2, 20):
        q, k, v = m.normal(5, queries, 19), m.normal(5, 200, 19), m.normal(5, 200, 9)
        k[1, 150, 3], v[2, 150, 3], v[3, 150, 3], k[4, 5, 3] = np.nan, np.nan, np.inf, np.inf
        for shut in (-np.inf, -1e30):
            for hidden in (slice(64, None), slice(None, 130), slice(None)):
                mask = np.zeros((1, 1, queries, 200))
                mask[..., hidden] = mask[..., 1, :] = shut
                m.case("Attention", q, k, v, mask, **ONE_HEAD, is_accurate=False)
    m.check(ways)


@pytest.mark.parametrize("ways", [bitwise.ON_HOST, bitwise.ON_OPENCL_AS_GPU, bitwise.ON_METAL, bitwise.ON_CUDA])
def test_attention_with_long_sums(tmp_path, ways):
    m = Cases(tmp_path)
    for queries in (1, 5):
        for keys in (4096, 4097, 8300):
            rising = np.linspace(0, 2, keys)[:, None]
            q, k = np.abs(m.normal(1, queries, 3)), m.normal(1, keys, 3) + rising
            m.case("Attention", q, k, m.normal(1, keys, 2) + 1, **ONE_HEAD)
        for size, keys, value_size in [(513, 70, 130), (33 * 512 + 5, 3, 2)]:
            q, k, v = m.normal(1, queries, size), m.normal(1, keys, size), m.normal(1, keys, value_size)
            m.case("Attention", q, k, v, **ONE_HEAD)
    m.check(ways)


@pytest.mark.oclgrind
@pytest.mark.full
def test_sub_groups_have_no_races(tmp_path):
    m = Cases(tmp_path)
    m.case("ReduceSum", m.normal(3, 600), axes=[1])
    m.case("LayerNormalization", m.normal(2, 3, 300) * [[1], [1e25], [1]], m.normal(300), order=(0, 2, 1))
    m.case("Attention", m.normal(1, 3, 5), m.normal(1, 67, 5), m.normal(1, 67, 3), **ONE_HEAD)
    m.check([bitwise.OPENCL])


@pytest.mark.parametrize("keys", [70, 4200])
def test_a_query_depends_on_no_other_and_on_no_padding(tmp_path, keys):
    m = Cases(tmp_path)
    q, k, v = m.normal(2, 30, 8), m.normal(2, keys + 4100, 8), m.normal(2, keys + 4100, 8)
    mask = np.where(np.arange(keys + 4100) < keys, 0, -np.inf).reshape(1, 1, 1, -1)
    padded = m.case("Attention", q, k, v, mask, **ONE_HEAD)
    alone = m.case("Attention", q[1:, 29:], k[1:, :keys], v[1:, :keys], **ONE_HEAD)
    results = m.check([bitwise.cpu()])
    assert bitwise.difference(results[alone], results[padded][1:, 29:]) is None


@bitwise.each_backend
def test_axis_ops(tmp_path, ways):
    m = Cases(tmp_path)
    for count in (1, 31, 32, 33, 1024, 1025, 1100):
        m.case("CumSum", m.normal(2, count, 3), axis=1)
    m.case("CumSum", m.with_specials(70), axis=1)
    m.case("ArgSort", m.random.choice(np.array(SPECIALS, np.float32), (2, 200)), is_accurate=False)
    for count in (9, 512, 513):
        indices = m.random.integers(-4, 4, (len(SPECIALS) + 1, count))
        data, updates = m.normal(len(indices), 3), m.normal(*indices.shape)
        m.case("ScatterElements", data, indices, updates, axis=1, reduction="add")
        m.case("ScatterElements", data, indices, 1 + updates / 16, axis=1, reduction="mul")
        m.case("ScatterElements", data, indices, m.with_specials(count), axis=1, reduction="add", is_accurate=False)
    m.check(ways)


def test_float64(tmp_path):
    m = Cases(tmp_path, np.float64)
    x = m.with_specials(5, 36)
    for op, others, attrs in [
        ("ReduceMean", [], {"axes": [1, 2]}),
        ("Softmax", [], {}),
        ("BatchNormalization", np.abs(m.normal(4, 5)), {}),
        ("RotaryEmbedding", m.normal(2, 1, 5, 18), {}),
        ("Attention", [x[::-1], x, np.where(m.normal(1, 1, 5, 5) > 0, -np.inf, 0.3)], ONE_HEAD),
    ]:
        m.case(op, x, *others, **attrs, is_accurate=False)
    m.check([bitwise.cpu(), bitwise.LOWERED])


@pytest.mark.parametrize("ways", [bitwise.ON_HOST, bitwise.ON_OPENCL_AS_GPU])
@pytest.mark.full
def test_long_sums_do_not_drift(tmp_path, ways):
    m = Cases(tmp_path)
    count, tenth = 2**20 + 77, float(np.float32(0.1))

    def tenths(*shape):
        return m.add("Expand", m.input(np.full([1] * len(shape), tenth)), shape=list(shape))

    places = m.input(np.zeros((1, count)), np.int32)
    expected = {
        m.add("ReduceSum", tenths(1, 16 * count), axes=[1]): 16 * count * tenth,
        m.add("ReduceMean", tenths(1, count, 2), axes=[1]): tenth,
        m.add("RMSNormalization", tenths(1, count), m.constant(np.ones(count)), epsilon=0): 1,
        m.add("CumSum", tenths(count)): tenth * np.arange(1, count + 1),
        m.add("ScatterElements", tenths(1, 1), places, tenths(1, count), axis=1, reduction="add"): (count + 1) * tenth,
        m.add("AveragePool", tenths(1, 2, 300, 302), kernel_shape=[300, 300]): tenth,
        m.add("Attention", tenths(1, 5, 1), tenths(1, count, 1), tenths(1, count, 1), **ONE_HEAD): tenth,
    }
    results = m.check(ways)
    for name, value in expected.items():
        np.testing.assert_allclose(results[name], np.broadcast_to(value, results[name].shape), 1e-5, err_msg=name)
