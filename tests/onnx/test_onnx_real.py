"""ResNet-50, ViT-base and MiniLM against ONNX Runtime, each on one backend alone.

MIAI_TEST_ONNX_MODELS names the folder that scripts/export_onnx_models.py makes.
"""

import functools
import os
from pathlib import Path

import numpy as np
import pytest
from support import run_model

onnxruntime = pytest.importorskip("onnxruntime")

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not os.environ.get("MIAI_TEST_ONNX_MODELS"), reason="MIAI_TEST_ONNX_MODELS is not set"),
]

BACKENDS = ["cpu", pytest.param("opencl", marks=pytest.mark.pocl)]
CLASSIFIERS = ["resnet50", "resnet50.dynamo", "vit", "vit.dynamo"]

# As shares of the largest output.
TOLERANCES = {"full": 1e-4, "half": 1e-2}


def model_path(name):
    return Path(os.environ["MIAI_TEST_ONNX_MODELS"], f"{name}.onnx")


@functools.lru_cache(maxsize=1)
def peer(name):
    return onnxruntime.InferenceSession(model_path(name), providers=["CPUExecutionProvider"])


def images(batch):
    """Coloured patches under noise, so that each image gets other logits."""
    random = np.random.default_rng(batch)
    patches = random.standard_normal((batch, 3, 7, 7), np.float32).repeat(32, axis=2).repeat(32, axis=3)
    return {"image": patches + 0.3 * random.standard_normal(patches.shape, np.float32)}


def sentences(batch, length):
    """Word pieces between BERT's [CLS] and [SEP]. Every sentence is padded, and each more than the one before."""
    ids = np.random.default_rng(length).integers(1000, 30000, (batch, length), np.int64)
    ends = length * np.arange(batch, 0, -1) // (batch + 1)
    ids[:, 0], ids[np.arange(batch), ends] = 101, 102
    mask = (np.arange(length) <= ends[:, None]).astype(np.int64)
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def assert_matches(folder, name, inputs, backend, precision="full"):
    found = run_model(folder, model_path(name), inputs, "--backend", backend, "--precision", precision)
    for output, expected in zip(peer(name).get_outputs(), peer(name).run(None, inputs), strict=True):
        assert (found[output.name].shape, found[output.name].dtype) == (expected.shape, expected.dtype)
        error = np.abs(found[output.name] - expected).max() / np.abs(expected).max()
        print(f"{name} on {backend}, {precision}: {output.name} {expected.shape} is off by {error:.1e}")
        assert error <= TOLERANCES[precision]


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers(tmp_path, name, backend, batch):
    assert_matches(tmp_path, name, images(batch), backend)


@pytest.mark.parametrize("length", [12, 77])
@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("backend", BACKENDS)
def test_minilm(tmp_path, backend, batch, length):
    assert_matches(tmp_path, "minilm", sentences(batch, length), backend)


@pytest.mark.pocl
@pytest.mark.parametrize("name", ["resnet50", "vit", "minilm"])
def test_half_precision(tmp_path, name):
    assert_matches(tmp_path, name, sentences(3, 77) if name == "minilm" else images(1), "opencl", "half")
