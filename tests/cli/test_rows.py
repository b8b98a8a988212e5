"""metadata.miai.independent_rows, by which a large model's batches run in slices."""

import json
import struct

import numpy as np
import pytest
from bad_input import fits_schema, refused
from katago_net import Net
from support import miai, node, run_model, write_inputs

LARGE = 8 << 20
CPU = ("--backend", "cpu", "--threads", 1)
ROWS = np.arange(17, dtype=np.int64)[:, None]


def write_model(folder, nodes, declares=True, weight_bytes=LARGE):
    """`nodes` make y from x, i64[batch, 1]. A second output reads the weights."""
    header = json.dumps({"w": {"dtype": "U8", "shape": [weight_bytes], "data_offsets": [0, weight_bytes]}}).encode()
    (folder / "w.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(weight_bytes))
    document = {
        "miai": 1,
        "weights": "w.safetensors",
        "inputs": [{"name": "x", "dtype": "i64", "shape": ["batch", 1]}],
        "nodes": [*nodes, node("Gather", ["w", "x"], "z")],
        "outputs": ["y", "z"],
        "metadata": {"miai": {"independent_rows": declares}},
    }
    assert fits_schema(document, "manifest") == isinstance(declares, bool)
    (folder / "model.json").write_text(json.dumps(document))
    return folder / "model.json"


@pytest.mark.parametrize(
    ("declares", "weight_bytes", "slices"), [(True, LARGE, [6, 6, 5]), (True, LARGE - 1, [17]), (False, LARGE, [17])]
)
def test_only_a_large_model_that_declares_it_is_sliced(tmp_path, declares, weight_bytes, slices):
    """A running sum down the rows shows where they were cut."""
    model = write_model(tmp_path, [node("CumSum", ["x"], "y", axis=0)], declares, weight_bytes)
    expected = np.concatenate([part.cumsum(0) for part in np.split(ROWS, np.cumsum(slices))])
    np.testing.assert_array_equal(run_model(tmp_path, model, {"x": ROWS}, *CPU)["y"], expected)


def test_a_converted_katago_network_keeps_it(tmp_path):
    miai("convert", Net().save(tmp_path), tmp_path / "net.json")
    assert json.loads((tmp_path / "net.json").read_text())["metadata"]["miai"]["independent_rows"] is True


def test_a_declaration_that_cannot_hold(tmp_path):
    refused("info", write_model(tmp_path, [node("Neg", ["x"], "y")], 1), saying=["independent_rows must be true or"])
    model = write_model(tmp_path, [node("Transpose", ["x"], "y")])
    refused("info", model, saying=["model.json", "independent_rows", "output 'y' is i64[1, batch]"])


def test_rows_whose_size_depends_on_the_batch(tmp_path):
    nodes = [
        node("Transpose", ["x"], "row"),
        node("Slice", ["row"], "rest", starts=[1], ends=[99], axes=[1]),
        node("Add", ["x", "rest"], "y"),
    ]
    given = ("--input-dir", write_inputs(tmp_path / "in", {"x": ROWS}))
    refused("run", write_model(tmp_path, nodes), *given, *CPU, saying=["rows depends on the batch"])
