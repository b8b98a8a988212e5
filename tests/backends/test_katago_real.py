"""Real KataGo networks against KataGo's own outputs. Needs MIAI_TEST_DATA."""

import itertools

import pytest
from katago_data import NETS, assert_matches_katago, net_file
from support import ISAS, SANITIZED, external_data, miai

SETS = ["mixed", "19x19", "9x9"]

# Each target's options, and the position sets that it must pass. A further backend is one more line.
TARGETS = {
    "reference": (["--backend", "reference"], ["mixed"]),
    **{f"cpu-{isa}": (["--backend", "cpu", "--set", f"cpu.isa={isa}"], SETS) for isa in ISAS},
    "cpu-half": (["--backend", "cpu", "--precision", "half", "--set", "cpu.isa=avxvnni"], SETS),  # small layers too
}


def cases(turn):
    """Every combination. By default each network runs once on each target, and the sets take turns."""
    for row, net in enumerate(NETS):
        for column, (target, (_, sets)) in enumerate(TARGETS.items()):
            slow = not net.startswith("tiny") and (SANITIZED or target == "reference")
            left_out = slow or (SANITIZED and (row + column + turn) % 3)
            for positions in sets:
                chosen = not left_out and positions == sets[(row + column + turn) % len(sets)]
                yield pytest.param(net, target, positions, marks=[] if chosen else pytest.mark.full)


def test_every_network_is_listed():
    assert {path.name.split(".")[0] for path in external_data("katago", "nets").glob("*.gz")} == set(NETS)


@pytest.mark.parametrize(("net", "target", "positions"), list(cases(0)))
def test_matches_katago(tmp_path, net, target, positions):
    assert_matches_katago(tmp_path, net_file(net), net, positions, *TARGETS[target][0])


@pytest.mark.parametrize(("net", "target", "positions"), list(cases(1)))
def test_matches_katago_after_convert(tmp_path, net, target, positions):
    miai("convert", net_file(net), tmp_path / "net.json")
    assert_matches_katago(tmp_path, tmp_path / "net.json", net, positions, *TARGETS[target][0])


def opencl_cases():
    """Every combination. Each network has kernels of its own to compile, so by default there is only one."""
    chosen = [("g170-b6c96", "full", "9x9")] * (not SANITIZED)
    for case in itertools.product(NETS, ["full", "half"], SETS):
        yield pytest.param(*case, marks=[pytest.mark.full] * (case not in chosen))


@pytest.mark.pocl
@pytest.mark.parametrize(("net", "precision", "positions"), list(opencl_cases()))
def test_matches_katago_on_opencl_alone(tmp_path, net, precision, positions):
    assert_matches_katago(tmp_path, net_file(net), net, positions, "--backend", "opencl", "--precision", precision)


@pytest.mark.parametrize("net", [pytest.param(net, marks=[pytest.mark.full] * SANITIZED) for net in NETS])
def test_matches_katago_on_a_full_board(tmp_path, net):
    assert_matches_katago(tmp_path, net_file(net), net, "9x9", "--backend", "cpu", "--set", "katago.full_board=true")
