"""Holds a backend to the NumPy version of a generated KataGo network."""

import numpy as np
from katago_net import FFN, GPOOL, ORDINARY, attention, nested
from support import run_model

MIXED = [(7, 6), (4, 6), (7, 3), (2, 2)]
LEARNED = attention(heads=6, key_heads=2, key_size=6, value_size=3, rope="learned")
EVERYTHING = {
    "blocks": [ORDINARY, nested(GPOOL, LEARNED, FFN), attention(), GPOOL, FFN],
    "activations": ["MISH", "RELU", "SILU", "IDENTITY", "MISH"],
    "meta": True,
    "tip": "board",
}


def assert_computes(folder, model, net, inputs, *options):
    found, expected = run_model(folder, model, inputs, *options), net.forward(inputs)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert (found[name].shape, found[name].dtype) == (values.shape, np.float32)
        np.testing.assert_allclose(found[name], values, rtol=0, atol=1e-4 * abs(values).max(), err_msg=name)
