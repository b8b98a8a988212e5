"""The generated part of docs/performance.md, and its chart, from performance.py's result."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from statistics import median
from typing import Any

Record = dict[str, Any]

START, END = "<!-- bench/performance.py writes from here -->", "<!-- to here -->"
PRECISIONS = ("full", "half")
# Further contenders of a row, by role: what the ratio says, and whether plain `full` is its numerator.
VARIANTS = {
    "one thread": ("All threads over one", True),
    "large batch": ("Batch 80 over batch 8, per position", False),
    "onnx": ("The ONNX export over the direct import", False),
}
# Each has enough contrast on both white and near-black, so the chart needs no background and no theme.
INK, COLOURS = "#768390", {"full": "#2f81f7", "half": "#d4760a"}
WIDTH, LEFT, RIGHT, TOP, BAR, GROUP = 760, 215, 60, 40, 15, 44


def rates(contender: Record) -> list[float]:
    """Items a second in each round, from that round's median run."""
    return [contender["batch"] / median(samples) for samples in contender["seconds_by_round"]]


def gflops(contender: Record) -> list[float]:
    return [rate / contender["batch"] * contender["flops"] / 1e9 for rate in rates(contender)]


def quotients(above: list[float], below: list[float]) -> list[float]:
    """Round by round. A contender may have stopped after the first rounds."""
    return [a / b for a, b in zip(above, below, strict=False)]


def in_role(row: Record, *roles: str) -> list[Record]:
    return [contender for contender in row["contenders"] if contender["role"] in roles]


def with_range(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def title(row: Record) -> str:
    return f"{row['network']}, batch {row['batch']}"


@dataclass(frozen=True)
class Match:
    """miai at one precision against the fastest peer. At `half` that may be a float32 one."""

    row: Record
    precision: str

    @property
    def miai(self) -> Record:
        return in_role(self.row, self.precision)[0]

    @property
    def peer(self) -> Record:
        peers = in_role(self.row, "full peer", f"{self.precision} peer")
        return max(peers, key=lambda peer: median(rates(peer)))

    @property
    def ratios(self) -> list[float]:
        return quotients(rates(self.miai), rates(self.peer))


def matches(result: Record) -> list[Match]:
    return [Match(row, precision) for row in result["rows"] for precision in PRECISIONS]


def table(result: Record) -> Iterator[str]:
    yield "| network | batch | precision | miai | fastest peer | ratio (range) | GFLOP/s | of peak | outputs |"
    yield "| --- | ---: | --- | ---: | ---: | --- | ---: | ---: | --- |"
    for match in matches(result):
        row, miai, peer = match.row, match.miai, match.peer
        share = median(quotients(gflops(miai), gflops(in_role(row, "peak")[0])))
        verdict = f"{miai['errors']['relative']:.0e}" if miai["passed"] else "**wrong**"
        yield (
            f"| {row['network']} | {row['batch']} | {match.precision} "
            f"| {median(rates(miai)):.1f}, {miai['arithmetic']} "
            f"| {median(rates(peer)):.1f}, {peer['runtime']} {peer['arithmetic']} "
            f"| {with_range(match.ratios)} | {median(gflops(miai)):.0f} | {share:.0%} | {verdict} |"
        )


def setting(result: Record) -> str:
    everyone = [contender for row in result["rows"] for contender in row["contenders"] + row["dropped"]]
    versions = sorted({f"{each['runtime']} {each['version'].split('-')[0]}" for each in everyone if "version" in each})
    levels = sorted({each["session"]["backends"][0]["variant"] for each in everyone if "session" in each})
    tuned = "tuned" if any(each.get("tuned_node_count") for each in everyone) else "untuned"
    peaks = [rate for row in result["rows"] for rate in gflops(in_role(row, "peak")[0])]
    return (
        f"{result['processor']}, {result['threads']} threads, `{'`, `'.join(levels)}` kernels, {tuned}. "
        f"{', '.join(versions)}.\n"
        f"The measured float32 peak was {median(peaks):.0f} GFLOP/s ({min(peaks):.0f} to {max(peaks):.0f})."
    )


def losses(result: Record) -> Iterator[str]:
    lost = [match for match in matches(result) if median(match.ratios) < 1]
    yield "miai loses these cases:\n" if lost else "miai loses no case of the table, by the median of the rounds."
    for match in lost:
        yield f"- {title(match.row)}, {match.precision}: {median(match.ratios):.2f} of {match.peer['runtime']}"


def variants(result: Record) -> Iterator[str]:
    for role, (heading, full_on_top) in VARIANTS.items():
        lines = []
        for row in result["rows"]:
            for variant in in_role(row, role):
                full, other = rates(in_role(row, "full")[0]), rates(variant)
                ratios = quotients(full, other) if full_on_top else quotients(other, full)
                lines.append(f"- {title(row)}: {with_range(ratios)}{'' if variant['passed'] else ', **wrong**'}")
        if lines:
            yield "\n".join([f"{heading}, at `full`:\n", *lines])


def emulation(result: Record) -> Iterator[str]:
    lines = [
        f"- {title(row)}: {with_range(quotients(rates(in_role(row, 'half')[0]), rates(peer)))}"
        for row in result["rows"]
        for peer in in_role(row, "emulated bf16")
        if peer["arithmetic"] == "bf16"
    ]
    if lines:
        yield "\n".join(["`half` over the bf16 that OpenVINO emulates on this processor:\n", *lines])


def fill_page(page: str, result: Record, chart_name: str) -> str:
    """The page with the text between its two marks replaced."""
    before, start, rest = page.partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"the page needs the marks {START} and {END}")
    picture = f"![miai's speed over the fastest peer's, as in the table]({chart_name})"
    parts = [start, picture, setting(result), "\n".join(table(result)), "\n".join(losses(result)), *variants(result)]
    return before + "\n\n".join([*parts, *emulation(result), end]) + after


def label(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def bar(match: Match, y: int, scale: float) -> Iterator[str]:
    middle, low, high = (pick(match.ratios) for pick in (median, min, max))
    yield f'<rect x="{LEFT}" y="{y}" width="{middle * scale:.1f}" height="{BAR}" fill="{COLOURS[match.precision]}"/>'
    whisker = f"M{LEFT + low * scale:.1f} {y + 4}v7m0-3.5H{LEFT + high * scale:.1f}m0-3.5v7"
    yield f'<path d="{whisker}" fill="none" stroke="{INK}" stroke-width="1.5"/>'
    yield label(WIDTH - RIGHT + 12, y + 12, f"{middle:.2f}" if match.miai["passed"] else "wrong")


def chart(result: Record) -> str:
    """One bar for each line of the table, with the range of its rounds."""
    halves = max(math.ceil(2 * max(max(match.ratios) for match in matches(result))), 2)
    scale, bottom = 2 * (WIDTH - LEFT - RIGHT) / halves, TOP + GROUP * len(result["rows"])
    parts = [label(LEFT, 20, "Speed over the fastest peer's: median and range")]
    for x, precision in zip((WIDTH - 130, WIDTH - 70), PRECISIONS, strict=True):
        parts += [f'<circle cx="{x}" cy="16" r="6" fill="{COLOURS[precision]}"/>', label(x + 11, 20, precision)]
    for tick in range(halves + 1):
        parts.append(f'<path d="M{LEFT + tick * scale / 2:.1f} {TOP}V{bottom}" stroke="{INK}" opacity="0.25"/>')
        parts.append(label(LEFT + tick * scale / 2, bottom + 18, f"{tick / 2:g}", "middle"))
    for number, row in enumerate(result["rows"]):
        y = TOP + number * GROUP + 6
        parts.append(label(LEFT - 10, y + BAR + 5, title(row), "end"))
        for place, precision in enumerate(PRECISIONS):
            parts += bar(Match(row, precision), y + place * (BAR + 2), scale)
    parts.append(f'<path d="M{LEFT + scale:.1f} {TOP}V{bottom}" stroke="{INK}" stroke-width="2" stroke-dasharray="4"/>')
    frame = f'viewBox="0 0 {WIDTH} {bottom + 28}" width="{WIDTH}" font-family="sans-serif" font-size="13" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])
