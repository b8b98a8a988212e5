"""Every build and backend gives the stored digests. `MIAI_TEST_STORE_DIGESTS=1` stores those of `reference` instead,
which is right only together with a new MIAI_ARITHMETIC_VERSION, or for a changed fixture."""

import json
import os
from pathlib import Path

import bitwise
import faulty
import numpy as np
import pytest
from digest_fixtures import BATCHED, FIXTURES, digest
from katago_data import NETS, net_file
from support import FULL, LOOP_OPS, external_data, miai_json, op_table, write_inputs

STORE = Path(__file__).with_name("digests.json")
each_fixture = pytest.mark.parametrize("name", FIXTURES)


def stored(name):
    return json.loads(STORE.read_text())["digests"][name]


def report_of(folder, name, way, *options):
    model, inputs = FIXTURES[name](folder)
    given = write_inputs(folder / "in", inputs)
    return miai_json("run", model, "--input-dir", given, *bitwise.MODE, *way.options, *options, env=way.variables())


def assert_stored(folder, name, ways):
    wrong = [way for way in ways if report_of(folder, name, way)["digest"] != stored(name)]
    if wrong:
        bitwise.assert_same_bytes(folder, *FIXTURES[name](folder), wrong)  # which says more, if they differ from it
    assert not wrong, "`reference` itself no longer gives the stored digest"


def test_the_store_is_of_this_arithmetic(tmp_path):
    version = report_of(tmp_path, "integers", bitwise.REFERENCE)["session"]["arithmetic_version"]
    if os.environ.get("MIAI_TEST_STORE_DIGESTS"):
        digests = {name: report_of(tmp_path, name, bitwise.REFERENCE)["digest"] for name in FIXTURES}
        STORE.write_text(json.dumps({"arithmetic_version": version, "digests": digests}, indent=2) + "\n")
    store = json.loads(STORE.read_text())
    assert (store["arithmetic_version"], list(store["digests"])) == (version, list(FIXTURES))


def test_the_fixtures_have_every_op(tmp_path):
    used = {op for write in FIXTURES.values() for op in miai_json("info", write(tmp_path)[0])["model"]["ops"]}
    assert set(op_table()) - used <= {"Identity", "Shape", "Range", "If", "RunSeed", *LOOP_OPS}


@pytest.mark.unsampled
@each_fixture
def test_on_the_host(tmp_path, name):
    assert_stored(tmp_path, name, [bitwise.REFERENCE, bitwise.LOWERED, *bitwise.CPUS])


def gpu_cases():
    """Each new kernel takes a second to compile, so a usual run takes a sample."""
    usual = {"opencl": ["connect4", "katago-transformer"]}
    for backend in [bitwise.ON_OPENCL, bitwise.ON_OPENCL_AS_GPU, bitwise.ON_METAL, bitwise.ON_CUDA]:
        for name in FIXTURES:
            marks = [*backend.marks, *([] if name in usual.get(backend.id, ["connect4"]) else [pytest.mark.full])]
            yield pytest.param(name, backend.values[0][0], id=f"{name}-{backend.id}", marks=marks)


@pytest.mark.parametrize(("name", "way"), list(gpu_cases()))
def test_on_a_gpu_backend(tmp_path, name, way):
    assert_stored(tmp_path, name, [bitwise.followed_by_cpu(way) if name == "float64" else way])


@pytest.mark.parametrize("declined", ["Conv", "MatMul", "Add", "Mul"])
@pytest.mark.parametrize("name", BATCHED[1:])
def test_split_between_backends(tmp_path, name, declined):
    """`faulty` takes every op but one, or only that one, and `cpu` the rest."""
    lists = [faulty.options(**{key: declined}) for key in ["declines", "takes"]]
    assert_stored(tmp_path, name, [bitwise.Way("split", (*each, "--backend", "faulty,cpu")) for each in lists])


@pytest.mark.parametrize("name", BATCHED)
def test_in_other_batches(tmp_path, name):
    model, inputs = FIXTURES[name](tmp_path)
    count = len(next(iter(inputs.values())))

    def run_rows(rows):
        return bitwise.run(tmp_path, model, {key: value[rows] for key, value in inputs.items()}, bitwise.cpu())

    alone = [run_rows([row]) for row in range(count)]
    assert digest({key: np.concatenate([each[key] for each in alone]) for key in alone[0]}) == stored(name)
    among_others = run_rows([*[1, 0, 1] * 6, *range(count)])
    assert digest({key: value[-count:] for key, value in among_others.items()}) == stored(name)


@pytest.mark.parametrize("name", ["connect4", "products"])
def test_a_sum_in_another_order_changes_the_digest(tmp_path, name):
    right, wrong = (bitwise.Way(fault, tuple(faulty.options(fault))) for fault in ["none", "sum_order"])
    assert_stored(tmp_path, name, [right])
    with pytest.raises(AssertionError, match=r"sum_order: .* differs"):
        assert_stored(tmp_path, name, [wrong])
    model, _ = FIXTURES[name](tmp_path)
    assert miai_json("check", model, "--input-dir", tmp_path / "in", *wrong.options)["passed"]  # in the ordinary mode


def published_cases():
    for backend in [bitwise.ON_HOST, bitwise.ON_OPENCL, bitwise.ON_OPENCL_AS_GPU, bitwise.ON_METAL, bitwise.ON_CUDA]:
        for net in NETS:
            is_usual = backend.id == "host" and net in ["tiny-nbt-v16", "tiny-transformer", "g170-b6c96"]
            marks = [*backend.marks, *([] if is_usual else [pytest.mark.full])]
            yield pytest.param(net, backend.values[0], id=f"{net}-{backend.id}", marks=marks)


@pytest.mark.parametrize(("net", "ways"), list(published_cases()))
def test_published_networks(tmp_path, net, ways):
    folder = external_data("katago", "positions", "mixed" if FULL else "9x9")
    names = ["spatial", "global", *["meta"] * (net == "tiny-meta")]
    inputs = {name: np.load(folder / f"{name}.npy")[: 3 if FULL else 2] for name in names}
    together = bitwise.assert_same_bytes(tmp_path, net_file(net), inputs, ways)
    alone = bitwise.run(tmp_path, net_file(net), {name: each[1:2] for name, each in inputs.items()}, ways[0])
    assert not bitwise.differences(alone, {name: each[1:2] for name, each in together.items()})
