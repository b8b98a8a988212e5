"""Inputs from .npz archives."""

import io
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from bad_input import cut_lengths, refused
from support import miai, node, write_manifest

REFERENCE = ["--backend", "reference"]
ARRAYS = {"a": np.float32([5, 7, 9]), "in/策略:0": np.float32([1, 2, 3])}
A, B = ARRAYS


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_manifest(tmp_path, ARRAYS, [node("Sub", ARRAYS, "y")], ["y"])


def difference(*options: str) -> list[float]:
    miai("run", "model.json", *options, "--output-dir", "out", *REFERENCE)
    return np.load("out/y.npy").tolist()


def refuse(content: bytes, *saying: str) -> None:
    Path("bad.npz").write_bytes(content)
    refused("run", "model.json", "--input", "bad.npz", *REFERENCE, saying=["bad.npz", *saying])


def archive(save=np.savez) -> bytearray:
    stream = io.BytesIO()
    save(stream, **ARRAYS)
    return bytearray(stream.getvalue())


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64", [False, True])
def test_an_archive_gives_all_inputs(save, zip64, monkeypatch):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)  # as for sizes and offsets past 2 GiB
    save("all.npz", unused=np.array(["text"]), **{B: ARRAYS[B].astype(">f8"), A: ARRAYS[A]})
    assert (b"PK\6\6" in Path("all.npz").read_bytes()) == zip64
    for options in ["--input", "all.npz"], ["--input-dir", "all.npz"], [f"--input={x}=all.npz" for x in ARRAYS]:
        assert difference(*options) == [4, 5, 6]


def test_choosing_an_array():
    np.savez("all.npz", **ARRAYS)
    np.savez("one.npz", np.float32([10, 10, 10]))
    assert difference("--input", "all.npz", "--input", "a=one.npz") == [9, 8, 7]
    assert difference("--input", f"a=all.npz/{B}", "--input", f"{B}=all.npz/a.npy") == [-4, -5, -6]
    refused("run", "model.json", "--input", "one.npz", saying=["one.npz", "no array 'a'", "'arr_0'"])
    refused("run", "model.json", "--input", "all.npz", "--input", "one.npz", saying=["both"])
    refused("run", "model.json", "--input", "absent.npz", saying=["absent.npz", "no such file"])
    refused("run", "model.json", "--input-dir", "model.json", saying=["neither a folder nor"])


def test_expected_outputs_from_an_archive():
    np.savez("all.npz", **ARRAYS)
    for last, status in (6, 0), (7, 1):
        np.savez("out.npz", y=np.float32([4, 5, last]))
        miai("check", "model.json", "--input", "all.npz", "--expected", "out.npz", status=status)


def test_an_archive_written_to_a_pipe_and_with_a_comment():
    class Pipe(io.BytesIO):
        def seek(self, *_):
            raise OSError

    stream = Pipe()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as output:
        output.comment = b"positions"
        for name, array in ARRAYS.items():
            with output.open(f"{name}.npy", "w") as member:
                np.save(member, array)
    Path("all.npz").write_bytes(stream.getvalue())
    assert difference("--input", "all.npz") == [4, 5, 6]


@pytest.mark.parametrize(
    ("offset", "value", "cause"),
    [(8, 1, "encrypted"), (10, 12, "method 12"), (16, 0, "checksum"), (24, 99, "stated size"), (42, 1, "outside")],
)
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_member(save, offset, value, cause):
    content = archive(save)
    struct.pack_into("<H", content, content.index(b"PK\1\2") + offset, value)
    refuse(content, "array 'a'", cause)


def test_a_truncated_archive():
    content = archive(np.savez_compressed)
    for length in cut_lengths(len(content)):
        refuse(content[:length])


def test_a_bomb_is_refused_by_its_stated_size():
    stream = io.BytesIO()
    np.savez_compressed(stream, a=np.frombuffer(np.random.default_rng(1).bytes(2**20), np.uint8))
    content = bytearray(stream.getvalue())
    struct.pack_into("<I", content, content.rindex(b"PK\1\2") + 24, 2**29)
    refuse(content, "limit of 256 MiB")
