"""Ratios and means from the result file that performance.py writes."""

from dataclasses import dataclass
from statistics import geometric_mean, median
from typing import Any

Record = dict[str, Any]

# The roles of a row's contenders. FULL and HALF are miai at those precisions.
FULL, HALF, PEER, BF16_PEER, PEAK = "full", "half", "peer", "bf16 peer", "peak"


def seconds(contender: Record) -> list[float]:
    """The median run of each round."""
    return [median(samples) for samples in contender["seconds_by_round"]]


def gflops(contender: Record) -> list[float]:
    return [contender["flops"] / each / 1e9 for each in seconds(contender)]


def with_range(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def in_role(row: Record, role: str) -> list[Record]:
    return [contender for contender in row["contenders"] if contender["role"] == role]


def title(row: Record) -> str:
    return f"{row['name']} at batch {row['batch']}" if "batch" in row else str(row["name"])


@dataclass(frozen=True)
class Match:
    """miai against one peer, in one row."""

    row: Record
    miai: Record
    peer: Record

    @property
    def ratios(self) -> list[float]:
        """miai's speed over the peer's, in each round."""
        return [theirs / ours for ours, theirs in zip(seconds(self.miai), seconds(self.peer), strict=True)]

    @property
    def ratio(self) -> float:
        return median(self.ratios)


def match(row: Record, precision: str = FULL, role: str = PEER, runtime: str | None = None) -> Match | None:
    """miai against the fastest peer of a role, and of a runtime if one is named. None if either side has no result.

    Wrong outputs are no result. bf16 is the exception: that peer was asked to trade accuracy for speed.
    """
    own = [each for each in in_role(row, precision) if each["passed"]]
    peers = [each for each in in_role(row, role) if each["passed"] or role == BF16_PEER]
    peers = [each for each in peers if runtime in (None, each["runtime"])]
    return Match(row, own[0], min(peers, key=lambda peer: median(seconds(peer)))) if own and peers else None


def ranked(rows: list[Record], precision: str = FULL, role: str = PEER, runtime: str | None = None) -> list[Match]:
    """The matches of the rows that have one, with miai's best first."""
    found = [each for row in rows if (each := match(row, precision, role, runtime))]
    return sorted(found, key=lambda each: -each.ratio)


def mean_with_range(matches: list[Match]) -> str:
    """The geometric mean of the matches' ratios, and the range of that mean over single rounds."""
    by_round = [geometric_mean(ratios) for ratios in zip(*(each.ratios for each in matches), strict=True)]
    return f"{geometric_mean(each.ratio for each in matches):.2f} ({min(by_round):.2f} to {max(by_round):.2f})"


def start_cost(row: Record, runtime: str, measure: str) -> float | None:
    """The median `seconds` or `peak_bytes` of a runtime's cold starts. None unless it had right outputs."""
    starts = [
        start for each in row["contenders"] if each["runtime"] == runtime and each["passed"] for start in each["starts"]
    ]
    return float(median(start[measure] for start in starts)) if starts else None


def start_shares(rows: list[Record], own: str, peer: str, measure: str) -> list[float]:
    """One runtime's cost over another's, for each row that has both."""
    pairs = [(start_cost(row, own, measure), start_cost(row, peer, measure)) for row in rows]
    return [ours / theirs for ours, theirs in pairs if ours and theirs]


def all_rows(result: Record) -> list[Record]:
    return [*result["cases"], *result["networks"]]


def miai_passed(result: Record) -> bool:
    return all(each["passed"] for row in all_rows(result) for role in (FULL, HALF) for each in in_role(row, role))
