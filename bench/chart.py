"""The chart of docs/performance.md: miai's speed over the faster float32 peer's, on a logarithmic axis."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from results import FULL, HALF, Match, Record, match, ranked, title

# Each colour has enough contrast on both white and near-black, so the chart needs no background and no theme.
INK, AHEAD, BEHIND = "#768390", "#2f81f7", "#d4760a"
WIDTH, LEFT, RIGHT, TOP, BAR, LINE = 760, 280, 60, 34, 13, 19


@dataclass(frozen=True)
class Axis:
    """From 2 to the power `low` to 2 to the power `high`, so that half the speed looks as large as twice."""

    low: int
    high: int

    def x(self, ratio: float) -> float:
        return LEFT + (math.log2(ratio) - self.low) / (self.high - self.low) * (WIDTH - LEFT - RIGHT)


def label(x: float, y: float, text: str, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" font-weight="{weight}">{escape(text)}</text>'


def bar(name: str, found: Match, y: int, axis: Axis) -> Iterator[str]:
    """A bar from 1 to the median ratio, and a whisker over the range of the rounds."""
    left, right = sorted((axis.x(1), axis.x(found.ratio)))
    colour = AHEAD if found.ratio >= 1 else BEHIND
    yield label(LEFT - 10, y + BAR - 2, name + " *" * found.row["random_weights"], "end")
    yield f'<rect x="{left:.1f}" y="{y}" width="{right - left:.1f}" height="{BAR}" fill="{colour}"/>'
    whisker = f"M{axis.x(min(found.ratios)):.1f} {y + 3}v7m0-3.5H{axis.x(max(found.ratios)):.1f}m0-3.5v7"
    yield f'<path d="{whisker}" fill="none" stroke="{INK}" stroke-width="1.5"/>'
    yield label(WIDTH - RIGHT + 12, y + BAR - 2, f"{found.ratio:.2f}")


def grid(axis: Axis, bottom: int) -> Iterator[str]:
    for power in range(axis.low, axis.high + 1):
        x = axis.x(2.0**power)
        yield f'<path d="M{x:.1f} {TOP}V{bottom}" stroke="{INK}" opacity="{0.25 if power else 1}"/>'
        yield label(x, bottom + 16, f"1/{2**-power}" if power < 0 else str(2**power), "middle")


def chart(result: Record) -> str:
    networks = [(f"{title(row)}, {each}", match(row, each)) for row in result["networks"] for each in (FULL, HALF)]
    groups = {
        "ONNX models": [(title(found.row), found) for found in ranked(result["cases"])],
        "KataGo's own files": [(name, found) for name, found in networks if found],
    }
    powers = [math.log2(ratio) for bars in groups.values() for _, found in bars for ratio in found.ratios]
    axis = Axis(math.floor(min([-1, *powers])), math.ceil(max([1, *powers])))
    parts, y = [label(LEFT, 20, "miai's speed over the faster float32 peer's; * marks random weights")], TOP
    for heading, bars in groups.items():
        if bars:
            parts.append(label(LEFT - 10, y + BAR + 4, heading, "end", "bold"))
            y += LINE + 6
        for name, found in bars:
            parts += bar(name, found, y, axis)
            y += LINE
    frame = f'viewBox="0 0 {WIDTH} {y + 26}" width="{WIDTH}" font-family="sans-serif" font-size="13" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *grid(axis, y), *parts, "</svg>\n"])
