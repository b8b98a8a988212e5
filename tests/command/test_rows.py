"""metadata.miai.independent_rows, by which a large model's batches run in slices."""

import json
import struct

import numpy as np
import pytest
from bad_input import fits_schema, refused
from katago_net import Net
from support import miai, miai_json, node, run_model

LARGE = 8 << 20
CPU = ("--backend", "cpu", "--threads", 1)
ROWS = np.arange(17, dtype=np.int64)[:, None]


def write_model(folder, nodes, declares=True, weight_bytes=LARGE, **rest):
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
        **rest,
    }
    assert fits_schema(document, "manifest") == isinstance(declares, bool)
    (folder / "model.json").write_text(json.dumps(document))
    return folder / "model.json"


@pytest.mark.parametrize(
    ("declares", "weight_bytes", "rows"), [(True, LARGE, 6), (True, LARGE - 1024, 17), (False, LARGE, 17)]
)
def test_only_a_large_model_that_declares_it_is_sliced(tmp_path, declares, weight_bytes, rows):
    """The tuner takes the largest slice."""
    nodes = [node("Cast", ["x"], "f", to="f32"), node("MatMul", ["f", "k"], "y")]
    factors = {"k": {"dtype": "f32", "shape": [1, 64], "values": list(range(64))}}
    model = write_model(tmp_path, nodes, declares, weight_bytes, constants=factors)
    np.testing.assert_array_equal(run_model(tmp_path, model, {"x": ROWS}, *CPU)["y"], ROWS * np.arange(64))
    shapes = miai_json("tune", model, "--input-dir", tmp_path / "in", *CPU, "--seconds", 0.01)["shapes"]
    assert [shape["batch"] for shape in shapes] == [rows]


def test_a_claim_that_the_graph_belies_is_not_sliced(tmp_path):
    """A running sum down the rows would show where they were cut."""
    model = write_model(tmp_path, [node("CumSum", ["x"], "y", axis=0)])
    np.testing.assert_array_equal(run_model(tmp_path, model, {"x": ROWS}, *CPU)["y"], ROWS.cumsum(0))
    warning = miai("info", model, *CPU).stderr
    assert "independent_rows is true, but" in warning and "node 'y' (CumSum)" in warning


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
    found = run_model(tmp_path, write_model(tmp_path, nodes), {"x": ROWS}, *CPU)["y"]
    np.testing.assert_array_equal(found, ROWS + ROWS.T[:, 1:])
