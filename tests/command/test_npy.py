"""Reading and writing .npy files, through a model whose output is its input."""

import io
import json

import numpy as np
import pytest
from bad_input import cut_lengths, refused
from support import DTYPES, miai


def encode(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


def command(folder, content, dtype, shape):
    inputs = [{"name": "x", "dtype": dtype, "shape": list(shape)}]
    (folder / "echo.json").write_text(json.dumps({"miai": 1, "inputs": inputs, "nodes": [], "outputs": ["x"]}))
    (folder / "given.npy").write_bytes(content)
    options = ["--backend", "reference", "--input", f"x={folder}/given.npy", "--output-dir", folder / "out"]
    return ["run", folder / "echo.json", *options]


def echo(folder, content, dtype, shape):
    """What miai read, and its messages."""
    messages = miai(*command(folder, content, dtype, shape)).stderr
    return np.load(folder / "out" / "x.npy"), messages


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_layout_keeps_every_bit(tmp_path, dtype):
    noise = np.frombuffer(np.random.default_rng(3).bytes(24 * np.dtype(DTYPES[dtype]).itemsize), np.uint8)
    array = (noise & 1 if dtype == "bool" else noise).view(DTYPES[dtype]).reshape(2, 3, 4)
    swapped = array.byteswap().view(array.dtype.newbyteorder())
    layouts = [(array, 1), (swapped, 2), (np.asfortranarray(array), 3), (np.asfortranarray(swapped), 1)]
    for stored, version in layouts:
        result, messages = echo(tmp_path, encode(stored, (version, 0)), dtype, array.shape)
        assert (result.dtype, result.shape, result.tobytes(), messages) == (array.dtype, (2, 3, 4), array.tobytes(), "")


@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (1, 2, 1, 2, 1, 2, 1, 2)])
def test_shapes(tmp_path, shape):
    array = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    result, _ = echo(tmp_path, encode(array), "f32", shape)
    assert result.shape == shape and np.array_equal(result, array)
    assert ((tmp_path / "out" / "x.npy").stat().st_size - array.nbytes) % 64 == 0


def test_other_writers_headers(tmp_path):
    content = with_header('{"shape":(1L, 2L),"fortran_order":False,"descr":"u1"}\n', b"\x01\x02")
    assert echo(tmp_path, content, "u8", (1, 2))[0].tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("array", "dtype"),
    [
        (np.float64([0.1, -0.0, 1e-60, np.inf, np.nan]), "f32"),
        (np.array([[1.5, 2], [3, 4]], ">f8", order="F"), "f32"),
        (np.float32([0.1, 65519]), "f16"),
        (np.float16([0.1, -2]), "f32"),
        (np.int64([2**24 + 1, -(2**63), 2**60 + 2**36 + 1]), "f32"),
        (np.int64([-128, 127]), "i8"),
        (np.int8([-128, 127]), "i64"),
        (np.int64([0, 2**63 - 1]), "u64"),
        (np.uint64([2**63 - 1]), "i64"),
        (np.float64([-(2.0**63), -0.0, 3]), "i64"),
        (np.float32([0, 1]), "bool"),
        (np.array([True, False]), "f32"),
    ],
)
def test_conversion_gives_a_notice(tmp_path, array, dtype):
    result, messages = echo(tmp_path, encode(array), dtype, array.shape)
    assert result.dtype == DTYPES[dtype] and result.tobytes() == array.astype(DTYPES[dtype]).tobytes()
    assert f"given.npy: converted from {array.dtype.name} to {dtype}" in messages


def test_bf16_travels_as_float32(tmp_path):
    result, _ = echo(tmp_path, encode(np.float32([1 + 2**-7, 1 + 2**-9, -(2.0**100)])), "bf16", (3,))
    assert result.dtype == np.float32 and result.tolist() == [1 + 2**-7, 1, -(2.0**100)]


@pytest.mark.parametrize(
    ("source", "value", "dtype"),
    [
        ("f8", 1e39, "f32"),
        ("f4", 65520, "f16"),
        ("i4", 70000, "f16"),
        ("f4", 1.5, "i32"),
        ("f4", np.nan, "i32"),
        ("f8", np.inf, "u64"),
        ("f8", 2.0**63, "i64"),
        ("i8", 2**31, "i32"),
        ("i8", -129, "i8"),
        ("i1", -1, "u64"),
        ("u8", 2**63, "i64"),
        ("u1", 2, "bool"),
    ],
)
def test_a_damaged_value_names_its_element(tmp_path, source, value, dtype):
    array = np.zeros((2, 3), source, order="F")
    array[1, 0] = value
    refused(*command(tmp_path, encode(array), dtype, (2, 3)), saying=["given.npy", "element [1, 0]", f"fit in {dtype}"])


@pytest.mark.parametrize(
    ("content", "saying"),
    [
        (b"1,2,3\n", "not a .npy file"),
        (b"PK\x03\x04 and the rest", "zip archive is damaged"),
        (b"\x93NUMPY\x04\x00\x00\x00", "version is 4"),
        (encode(np.zeros(2, np.complex64)), "'<c8'"),
        (encode(np.array([None, 1])), "'|O'"),
        (encode(np.zeros(2, [("a", "f4")])), "structured"),
        (encode(np.zeros((1,) * 9, np.float32)), "limit"),
        (encode(np.zeros(2, np.float32)) * 2, "more than one array"),
        (encode(np.zeros(2, np.float32))[:-1], "8 bytes of data, but the file has 7"),
        (with_header("{'descr': '<f4', 'shape': (2,)}", bytes(8)), "header is damaged"),
        (with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (-2,)}"), "header is damaged"),
        (with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({2**64 + 2},)}}", bytes(8)), "limit"),
        (with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {(2**30,) * 3}}}"), "limit"),
    ],
    ids=range(13),
)
def test_a_bad_file_is_refused(tmp_path, content, saying):
    refused(*command(tmp_path, content, "f32", (2,)), saying=["given.npy", saying])


def test_a_truncated_file_is_refused(tmp_path):
    content = encode(np.ones(4, np.float32))
    for length in cut_lengths(len(content)):
        refused(*command(tmp_path, content[:length], "f32", (4,)), saying=["given.npy"])
