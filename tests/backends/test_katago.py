"""The KataGo importer, on generated networks, against NumPy."""

import gzip
import json

import numpy as np
import pytest
from katago_checks import EVERYTHING, LEARNED, MIXED, assert_computes
from katago_net import ACTIVATIONS, FFN, GPOOL, MULTIPLIERS, ORDINARY, Net, attention, nested, positions
from support import miai, miai_json, write_inputs

on_each_backend = pytest.mark.parametrize("backend", ["reference", "cpu"])
FULL_BOARD = ("--set", "katago.full_board=true")
NETS = {
    **{f"v{version}": {"version": version, "activations": ["MISH", "RELU"]} for version in range(8, 18)},
    **{kind.lower(): {"activations": [kind]} for kind in ACTIVATIONS},
    **{f"negative-pool-{kind.lower()}": {"activations": [kind], "pool_shift": -3} for kind in ACTIVATIONS},
    "four-policies": {"policy_channels": 4},
    "encoder": {"version": 15, "meta": True},
    "nested": {"version": 14, "blocks": [nested(ORDINARY, GPOOL), nested(nested(ORDINARY), ORDINARY)]},
    "fixed-rope": {"blocks": [attention(key_size=8), FFN], "tip": "point"},
    "fixed-rope-odd-pairs": {"blocks": [attention(heads=4, key_size=10)]},
    "fixed-rope-one-pair": {"blocks": [attention(key_heads=1, key_size=2)]},
    "learned-rope": {"blocks": [LEARNED, attention(rope="learned"), FFN, FFN], "tip": "board"},
    "no-rope": {"blocks": [attention(key_size=3, rope=None)]},
    "transformer-in-old-version": {"version": 11, "blocks": [FFN, attention(), ORDINARY], "activations": ["SILU"]},
    "point-tip-on-planes": {"version": 15, "tip": "point"},
    "board-tip-on-planes": {"tip": "board"},
    "dilated": {"dilation": (2, 3)},
    "oblong-kernels": {"kernel": (1, 5)},
    "pointwise-blocks": {"kernel": (1, 1), "activations": ["MISH"]},
    "wide-heads": {"blocks": [nested(ORDINARY)], "head_kernel": (3, 3)},
    "one-channel": {"width": 1},
    "everything": EVERYTHING,
}


def converted(folder, model, *options):
    miai("convert", model, folder / "net.json", *options)
    return folder / "net.json"


def manifest_of(folder, net, *options):
    return json.loads(converted(folder, net.save(folder), *options).read_text())


@on_each_backend
@pytest.mark.parametrize("name", NETS)
def test_mixed_boards(tmp_path, name, backend):
    net = Net(**NETS[name])
    assert_computes(tmp_path, net.save(tmp_path), net, positions(MIXED, meta=net.has_meta), "--backend", backend)


@pytest.mark.pocl
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.full] * (name != "everything")) for name in NETS]
)
def test_mixed_boards_on_opencl(tmp_path, name):
    test_mixed_boards(tmp_path, name, "opencl")


@on_each_backend
@pytest.mark.parametrize("board", [(1, 1), (2, 9), (19, 19), (25, 4)], ids=str)
def test_board_sizes(tmp_path, board, backend):
    net = Net(**EVERYTHING)
    assert_computes(tmp_path, net.save(tmp_path), net, positions([board], meta=True), "--backend", backend)


@on_each_backend
@pytest.mark.parametrize("name", ["v8", "negative-pool-identity", "negative-pool-mish", "fixed-rope", "everything"])
def test_full_board(tmp_path, name, backend):
    net = Net(**NETS[name])
    inputs = positions([(5, 8)] * 3, meta=net.has_meta)
    assert_computes(tmp_path, net.save(tmp_path), net, inputs, "--backend", backend, *FULL_BOARD)


@on_each_backend
@pytest.mark.parametrize("convert", [False, True])
def test_full_board_refuses_padding(tmp_path, convert, backend):
    model = Net().save(tmp_path)
    arguments = [converted(tmp_path, model, *FULL_BOARD)] if convert else [model, *FULL_BOARD]
    given = write_inputs(tmp_path / "in", positions([(5, 5), (5, 4)]))
    done = miai("run", *arguments, "--backend", backend, "--input-dir", given, status=2)
    assert "without katago.full_board" in done.stderr


def test_full_board_reads_the_mask_only_to_check_it(tmp_path):
    def mask_readers(*options):
        nodes = manifest_of(tmp_path, Net(**EVERYTHING), *options)["nodes"]
        return [node["op"] for node in nodes if "board/mask" in node["inputs"]]

    assert mask_readers(*FULL_BOARD) == ["Equal"]
    assert "Mul" in mask_readers("--set", "katago.full_board=false")


def test_masks_only_where_needed(tmp_path):
    nodes = manifest_of(tmp_path, Net(blocks=[nested(ORDINARY, GPOOL), FFN]))["nodes"]
    masks = [node for node in nodes if node["op"] == "Mul" and "board/mask" in node["inputs"]]
    # Two in the ordinary block, three in the pooling block, two in the policy head and one in the value head.
    assert len(masks) == 8


def test_full_board_takes_only_true_or_false(tmp_path):
    assert "katago.full_board" in miai("info", Net().save(tmp_path), "--set", "katago.full_board=7", status=2).stderr


@on_each_backend
@pytest.mark.parametrize("options", [(), FULL_BOARD], ids=["masked", "full-board"])
def test_convert_keeps_every_board_size(tmp_path, options, backend):
    net = Net(**EVERYTHING)
    model = converted(tmp_path, net.save(tmp_path), *options)
    for boards in [(3, 5)], [(6, 4)] * 2 if options else MIXED:
        assert_computes(tmp_path, model, net, positions(boards, meta=True), "--backend", backend)


def test_labels_may_repeat_and_hold_any_bytes(tmp_path):
    net = Net()
    net.items = ['spatial"\\é' if isinstance(item, str) and "/n" in item else item for item in net.items]
    net.items = ["policy" if isinstance(item, str) and "/c" in item else item for item in net.items]
    assert_computes(tmp_path, converted(tmp_path, net.save(tmp_path)), net, positions(MIXED), "--backend", "reference")


def test_nodes_carry_the_labels(tmp_path):
    ops = {node["outputs"][0]: node["op"] for node in manifest_of(tmp_path, Net())["nodes"]}
    assert [ops[name] for name in ["b1/c1", "b1/n2/act", "b2/mix", "b2"]] == ["Conv", "Relu", "MatMul", "Add"]


ENCODINGS = {
    "binary": lambda net: net.encode(),
    "text": lambda net: net.encode(text=True),
    "text-gzip": lambda net: gzip.compress(net.encode(text=True)),
    "text-from-windows": lambda net: b"\xef\xbb\xbf" + net.encode(text=True, newline="\r\n"),
    "text-from-windows-gzip": lambda net: gzip.compress(b"\xef\xbb\xbf\r\n" + net.encode(text=True, newline="\r\n")),
    "text-on-one-line": lambda net: net.encode(text=True, newline=" \t").rstrip(),
    "binary-crlf": lambda net: net.encode(newline="\r\n"),
    "binary-without-last-newline": lambda net: net.encode()[:-1],
    "trailing-bytes": lambda net: gzip.compress(net.encode() + b"\0\xff notes") + bytes(512),
    "gzip-members": lambda net: b"".join(map(gzip.compress, [net.encode()[:5], b"", net.encode()[5:]])),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings_are_told_by_content(tmp_path, encoding):
    # Wide enough that tokens and arrays straddle the windows in which gzip is read.
    net, model = Net(width=130), tmp_path / "NETWORK"
    model.write_bytes(ENCODINGS[encoding](net))
    assert_computes(tmp_path, model, net, positions([(3, 2)]), "--backend", "reference")


def test_signature(tmp_path):
    report = miai_json("info", Net(**EVERYTHING).save(tmp_path), "--backend", "reference")["model"]
    assert {tensor["name"]: tensor["shape"] for tensor in report["inputs"] + report["outputs"]} == {
        "spatial": ["batch", 22, "height", "width"],
        "global": ["batch", 19],
        "meta": ["batch", 192],
        "policy": ["batch", 2, "height", "width"],
        "policy_pass": ["batch", 2],
        "value": ["batch", 3],
        "score_value": ["batch", 6],
        "ownership": ["batch", 1, "height", "width"],
    }


def test_metadata(tmp_path):
    manifest = manifest_of(tmp_path, Net(16, meta=True, pass_alive=True), *FULL_BOARD)
    names = [
        "td_score",
        "score_mean",
        "score_stdev",
        "lead",
        "variance_time",
        "shortterm_value_error",
        "shortterm_score_error",
    ]
    assert (manifest["name"], manifest["dims"]) == ("test-net", {"height": 19, "width": 19})
    assert manifest["metadata"]["katago"] == {
        "name": "test-net",
        "version": 16,
        "multipliers": dict(zip(names, MULTIPLIERS, strict=True)),
        "meta_encoder_version": 1,
        "pass_alive": True,
        "blocks": 2,
        "channels": 10,
        "policy_channels": 4,
        "score_channels": 6,
        "full_board": True,
    }
    old = manifest_of(tmp_path, Net(8))["metadata"]["katago"]
    assert old["multipliers"] == dict(zip(names, [20, 20, 20, 20, 40, 0.25, 30], strict=True))
    assert (old["meta_encoder_version"], old["pass_alive"], old["full_board"]) == (0, False, False)


def test_sample_inputs_fill_the_board(tmp_path):
    miai("check", Net(**EVERYTHING).save(tmp_path), "--backend", "cpu", "--dim", "batch=2", *FULL_BOARD)


# ---- Bad files ----


def refusal(folder, content):
    path = folder / "bad.bin.gz"
    path.write_bytes(content)
    message = miai("info", path, "--backend", "reference", status=2).stderr
    assert str(path) in message
    return message


def edited(label, distance, value):
    """A network in which the item that lies `distance` behind a label is replaced."""
    net = Net(**EVERYTHING)
    at = [isinstance(item, str) and item == label for item in net.items].index(True) + distance
    net.items[at] = str(value) if isinstance(net.items[at], str) else np.full_like(net.items[at], value)
    return net


EDITS = [
    ("test-net", 1, 18, "version 18, and this miai reads versions 8 to 17; upgrade miai"),
    ("test-net", 1, 7, "version 7, and this miai reads versions 8 to 17; older"),
    ("test-net", 2, 14, "spatial features is 14, but must be 22"),
    ("test-net", 3, 20, "global features is 20, but must be 19"),
    ("test-net", 4, "20,5", 'found "20,5"'),
    ("test-net", 4, "0x10", 'found "0x10"'),
    ("test-net", 4, "nan", 'found "nan"'),
    ("test-net", 4, "1e39", 'found "1e39"'),
    ("test-net", 5, -1, "must be above 0"),
    ("test-net", 11, 2, "encoder has version 2"),
    ("test-net", 12, 2, "must be 0 or 1"),
    ("test-net", 18, 1, "reserved field is 1"),
    ("trunk", 1, 0, "blocks is 0, but must be at least 1"),
    ("trunk", 1, 4, 'end of the trunk, layer "transformer_ffn_block"'),
    ("trunk", 1, 6, 'unknown kind of block "tip"'),
    ("trunk", 1, 2**40, "past the limit"),
    ("trunk", 2, 2**64 + 10, "expected a whole number"),
    ("trunk", 2, "10.0", "expected a whole number"),
    ("trunk", 12, 1, "reserved field"),
    ("stem", 1, 4, "height is 4, but must be odd"),
    ("stem", 2, 2**31 + 1, "past the limit"),
    ("stem", 4, 11, "output channels is 11, but must be 10"),
    ("stem", 5, 0, "dilation is 0"),
    ("stem", 6, 2**30, "past the limit"),
    ("stem", 7, np.nan, "not finite"),
    ("glob", 3, -np.inf, "not finite"),
    ("meta", 1, 191, "metadata encoder"),
    ("meta/e1/bias", 1, 4, "channels is 4, but must be 5"),
    ("b1/n1", 2, 0, "epsilon is 0"),
    ("b1/n1", 6, -1, "variance plus epsilon is -0.99"),
    ("b1/n1/act", 1, "ACTIVATION_MISH_SCALE8", "unknown activation"),
    ("b1/c1", 3, 9, 'block 1, layer "b1/c1"'),
    ("b1/c1", 4, -19, "at least 1"),
    ("b1/c1", 4, 18, 'block 1, layer "'),
    ("b2", 1, 0, "inner blocks is 0"),
    ("b2.1/mix", 1, 8, 'block 2.1, layer "b2.1/mix"'),
    ("b2/up", 4, 9, 'block 2, layer "b2/up"'),
    ("b2.2", 2, 4, "6 query heads are not a multiple of 4 key heads"),
    ("b2.2", 2, 0, "at least 1"),
    ("b2.2", 3, 5, "needs an even one"),
    ("b2.2", 3, 60000, "past the limit"),
    ("b2.2/norm", 2, 1.5, "at most 1"),
    ("b2.2/rope", 2, 4, "pairs is 4, but must be 3"),
    ("b3/rope", 1, 0, "theta is 0"),
    ("b5", 3, 0, "without a gate"),
    ("tip", 4, 8, "reserved field is 8"),
    ("policy", 1, 3, "must be 2 or 4"),
    ("policy/c2", 4, 1, "policy head"),
    ("value", 3, 1, "value head"),
    ("value/sc", 2, 4, "is 4, but must be 6"),
]


@pytest.mark.parametrize(("label", "distance", "value", "cause"), EDITS)
def test_bad_field(tmp_path, label, distance, value, cause):
    assert cause in refusal(tmp_path, edited(label, distance, value).encode())


def test_error_gives_the_offset(tmp_path):
    content = edited("value/out", 2, "three").encode()
    assert f", byte {content.index(b'three')}: " in refusal(tmp_path, content)
    padded = content.replace(b"\nb1/", b" " * 60000 + b"b1/")
    assert f"decompressed byte {padded.index(b'three')}: " in refusal(tmp_path, gzip.compress(padded))


def test_bad_arrays(tmp_path):
    assert 'found "inf"' in refusal(tmp_path, edited("glob", 3, np.inf).encode(text=True))
    head, _, tail = Net().encode().rpartition(b"@BIN@")
    assert "expected @BIN@" in refusal(tmp_path, head + b"@TXT@" + tail)
    assert "expected 16 bytes for the weights, found 6" in refusal(tmp_path, head + b"@BIN@" + tail[:6])


@pytest.mark.parametrize("encoding", ["binary", "text", "text-gzip"])
def test_truncated(tmp_path, encoding):
    content = ENCODINGS[encoding](Net(**EVERYTHING))
    for size in np.geomspace(11, len(content) - 20, 12).astype(int):
        assert "cut short" in refusal(tmp_path, content[:size])


def test_damaged_gzip(tmp_path):
    content = gzip.compress(Net(width=130).encode())
    assert "cut short" in refusal(tmp_path, content[:-1])
    for at in [2, 40, len(content) // 3, len(content) // 2, len(content) - 6, len(content) - 2]:
        flipped = content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :]
        assert "gzip data is damaged" in refusal(tmp_path, flipped)


@pytest.mark.parametrize(
    ("content", "shown"),
    [(b"PK\x03\x04 archive", r"PK\x03\x04 archive"), (b"1\n0.25 -0.5", r"1\x0a0.25"), (b"{}", "{}"), (b"", '""')],
)
def test_gzip_of_something_else(tmp_path, content, shown):
    message = refusal(tmp_path, gzip.compress(content))
    assert "does not hold a KataGo network" in message
    assert shown in message


@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [
        (0, b" ", "does not hold a KataGo network"),
        (0, b"a", "does not hold a KataGo network"),
        (18, b"\n", "more than 65536 blanks"),
        (18, b"1", "more than 1024 bytes"),
        (None, b"\0", "follow the network"),
    ],
)
def test_gzip_bomb(tmp_path, start, filler, cause):
    bomb = gzip.compress(Net().encode()[:start]) + gzip.compress(filler * 2**20) * 256
    assert cause in refusal(tmp_path, bomb)


def test_header_that_claims_huge_arrays(tmp_path):
    def header(kernel):
        return f"big 8 22 19 trunk 1 65536 1 1 1 1 stem {kernel} {kernel} 22 65536 1 1 @BIN@abcd".encode()

    assert f"expected {4 * 25 * 22 * 65536} bytes for the weights, found 4" in refusal(tmp_path, header(5))
    assert "past the limit" in refusal(tmp_path, header(63))


def test_nesting_limit(tmp_path):
    block = ORDINARY
    for _ in range(16):
        block = nested(block)
    miai("info", Net(blocks=[block]).save(tmp_path), "--backend", "reference")
    assert "nested past the limit of 16" in refusal(tmp_path, Net(blocks=[nested(block)]).encode())
