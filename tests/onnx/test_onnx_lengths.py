"""Patterns are fused once for all lengths. The result must be right at each, also where sizes happen to be equal."""

import numpy as np
import pytest
from onnx_models import agree
from onnx_text import text_model
from support import miai_json, write_inputs


def attention_layer(n):
    """As Optimum exports Llama's: 4 heads of 6 share 2 heads of keys, and each layer does its own size arithmetic."""
    return f"""
        b{n} = Shape<end = 1>(h{n})
        s{n} = Shape<start = 1, end = 2>(h{n})
        split{n} = Concat<axis = 0>(b{n}, s{n}, open, six)
        qs{n} = Reshape(h{n}, split{n})
        q{n} = Transpose<perm = [0, 2, 1, 3]>(qs{n})
        low{n} = Slice(q{n}, zero, three, three)
        high{n} = Slice(q{n}, three, six, three)
        minus{n} = Neg(high{n})
        swapped{n} = Concat<axis = -1>(minus{n}, low{n})
        straight{n} = Mul(q{n}, cos)
        crossed{n} = Mul(swapped{n}, sin)
        turned{n} = Add(straight{n}, crossed{n})
        new{n} = Slice(q{n}, zero, two, one)
        present{n} = Concat<axis = 2>(past, new{n})
        t{n} = Shape<start = 2, end = 3>(present{n})
        lifted{n} = Unsqueeze(present{n}, two)
        wide{n} = Concat<axis = 0>(b{n}, two, two, t{n}, six)
        repeated{n} = Expand(lifted{n}, wide{n})
        flat{n} = Concat<axis = 0>(b{n}, four, t{n}, six)
        v{n} = Reshape(repeated{n}, flat{n})
        k{n} = Transpose<perm = [0, 1, 3, 2]>(v{n})
        scores{n} = MatMul(turned{n}, k{n})
        cut{n} = Slice(mask, zero, t{n}, three)
        masked{n} = Add(scores{n}, cut{n})
        weights{n} = Softmax(masked{n})
        broken{n} = IsNaN(weights{n})
        guarded{n} = Where(broken{n}, nothing, weights{n})
        mixed{n} = MatMul(guarded{n}, v{n})
        back{n} = Transpose<perm = [0, 2, 1, 3]>(mixed{n})
        whole{n} = Concat<axis = 0>(b{n}, s{n}, open)
        merged{n} = Reshape(back{n}, whole{n})
        bent{n} = Tanh(merged{n})
        h{n + 1} = Add(h{n}, bent{n})
    """


def decoder(layers, halves="angles, angles"):
    return text_model(f"""
        decoder (float[b, s, 24] h0, float[b, 2, p, 6] past, float[b, 1, s, t] mask, float[b, 1, s, 3] angles)
            => (float[b, s, 24] h{layers}, float[b, 2, t, 6] present1) {{
        open = ints -1
        zero = ints 0
        one = ints 1
        two = ints 2
        three = ints 3
        four = ints 4
        six = ints 6
        nothing = real 0.0
        other = Neg(angles)
        both = Concat<axis = -1>({halves})
        cos = Cos(both)
        sin = Sin(both)
        {"".join(attention_layer(n) for n in range(layers))}
    }}""")


def random_inputs(**shapes):
    random = np.random.default_rng(3)
    return {name: random.normal(0, 0.4, shape).astype(np.float32) for name, shape in shapes.items()}


def decoder_inputs(batch, tokens, past, spare=0):
    return random_inputs(
        h0=(batch, tokens, 24),
        past=(batch, 2, past, 6),
        mask=(batch, 1, tokens, past + tokens + spare),
        angles=(batch, 1, tokens, 3),
    )


def planned(folder, model, inputs):
    """The plan's report, once the outputs have been held to ONNX Runtime's."""
    agree(folder, model, inputs)
    write_inputs(folder / "given", inputs)
    return miai_json("info", folder / "model.onnx", "--backend", "cpu", "--input-dir", folder / "given")["plan"]


@pytest.mark.parametrize(
    "sizes",
    [(1, 1, 7), (1, 1, 1), (1, 1, 11), (1, 5, 0), (1, 6, 6), (3, 1, 2), (2, 2, 2), (13, 11, 4), (1, 1, 7, 3)],
    ids=str,
)
def test_a_decoder_is_fused_and_right(tmp_path, sizes):
    plan = planned(tmp_path, decoder(8), decoder_inputs(*sizes))
    ops = plan["placement"][0]["ops"]
    assert (ops["Attention"], ops["RotaryEmbedding"]) == (8, 8)
    assert "Softmax" not in ops


def test_layers_that_share_a_program_keep_their_names(tmp_path):
    steps = planned(tmp_path, decoder(16), decoder_inputs(1, 1, 7))["steps"]
    named = [step["nodes"][-1] for step in steps if step["kernel"] == "attention_decode"]
    assert named == [f"weights{n}" for n in range(16)]


def test_computed_tables_whose_halves_differ_are_no_rotation(tmp_path):
    plan = planned(tmp_path, decoder(2, "angles, other"), decoder_inputs(1, 3, 7))
    assert "RotaryEmbedding" not in plan["placement"][0]["ops"]


# A template has 11 for the first size that varies. Each of these would be fused wrongly if that were taken as real.
MISLEADING = {
    "a sum that is a mean at one length": """
        (float[1, 3, n] x) => (float[1, 3, n] y) {
        last = ints -1
        eleven = real 11.0
        squares = Mul(x, x)
        sum = ReduceSum(squares, last)
        mean = Div(sum, eleven)
        root = Sqrt(mean)
        y = Div(x, root)
    }""",
    "as many heads as the length": """
        (float[1, n, 5, 4] x) => (float[1, n, 5, 4] y) {
        keys = Transpose<perm = [0, 1, 3, 2]>(x)
        scores = MatMul(x, keys)
        weights = Softmax(scores)
        y = MatMul(weights, x)
    }""",
    "as much padding as the length": """
        (float[1, 1, 2, n] x) => (float[1, 1, 2, m] y) {
        sizes = Shape(x)
        zeros = ConstantOfShape(sizes)
        padded = Concat<axis = 3>(zeros, x)
        filter = Constant<value = float[1, 1, 1, 2] {1, 2}>()
        y = Conv(padded, filter)
    }""",
}


@pytest.mark.parametrize("length", [11, 22, 7])
@pytest.mark.parametrize("name", MISLEADING)
def test_a_length_never_becomes_a_constant_or_an_attribute(tmp_path, name, length):
    model = text_model(f"misleading {MISLEADING[name]}")
    shape = [dim.dim_value or length for dim in model.graph.input[0].type.tensor_type.shape.dim]
    agree(tmp_path, model, random_inputs(x=shape))
