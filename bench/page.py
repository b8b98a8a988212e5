"""The parts of docs/performance.md that hold figures, written from performance.py's result."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from statistics import geometric_mean, median

from results import (
    BF16_PEER,
    FULL,
    HALF,
    PEAK,
    PEER,
    Match,
    Record,
    all_rows,
    gflops,
    in_role,
    match,
    mean_with_range,
    ranked,
    seconds,
    start_cost,
    start_shares,
    title,
    with_range,
)
from runtimes import MIAI, OPENVINO, ORT

START, END = "<!-- bench/performance.py writes: {} -->", "<!-- to here -->"
EXTREMES = 3  # the best and the worst cases that the summary names
COLUMNS = 120
RUNTIMES = (MIAI, ORT, OPENVINO)
MIB = 2**20
LARGE_FILE_MIB = 8  # from here on, the model outweighs what a runtime needs for any model
START_UNITS = {"seconds": 1e-3, "peak_bytes": MIB}


def paragraph(text: str) -> str:
    return textwrap.fill(text, COLUMNS, break_long_words=False, break_on_hyphens=False)


def table(headings: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *rows))


def name_of(row: Record) -> str:
    return f"{title(row)} \\*" if row["random_weights"] else title(row)


def ratio_cell(found: Match | None) -> str:
    return with_range(found.ratios) if found else "none"


def with_ratios(matches: list[Match]) -> str:
    return ", ".join(f"{each.ratio:.2f} on {name_of(each.row)}" for each in matches)


def case_summary(cases: list[Record]) -> Iterator[str]:
    refused = sum("refused" in row for row in cases)
    yield paragraph(
        f"**ONNX models.** miai runs {len(cases) - refused} of the {len(cases)} models below, and refuses {refused}. "
        "A ratio is miai's speed over a peer's, so miai is behind where the ratio is below 1."
    )
    faster = ranked(cases)
    groups = {
        f"over {ORT}": ranked(cases, runtime=ORT),
        "over the faster peer": faster,
        "over the faster peer, without the random weights": [each for each in faster if not each.row["random_weights"]],
    }
    rows = [
        [name, mean_with_range(matches), f"{sum(each.ratio < 1 for each in matches)} of {len(matches)}"]
        for name, matches in groups.items()
        if matches
    ]
    yield table(["miai's speed", "geometric mean (range)", "models where miai is behind"], rows)
    if faster:
        best, worst = with_ratios(faster[:EXTREMES]), with_ratios(faster[::-1][:EXTREMES])
        yield paragraph(f"Over the faster peer, the best ratios are {best}. The worst are {worst}.")


def start_summary(cases: list[Record]) -> Iterator[str]:
    def cell(rows: list[Record], peer: str, measure: str) -> str:
        shares = start_shares(rows, MIAI, peer, measure)
        above = sum(share > 1 for share in shares)
        return f"{geometric_mean(shares):.2f}; above 1 on {above} of {len(shares)}" if shares else "none"

    large = [row for row in cases if row.get("file_bytes", 0) >= LARGE_FILE_MIB * MIB]
    groups = [(ORT, cases, ORT), (f"{ORT}, on files of {LARGE_FILE_MIB} MiB or more", large, ORT)]
    groups.append((OPENVINO, cases, OPENVINO))
    yield "**Loading those models.** These are geometric means of miai's cost over a peer's, so less is better."
    rows = [[name, *(cell(group, peer, measure) for measure in START_UNITS)] for name, group, peer in groups]
    yield table(["peer", "time to the first result", "peak memory"], rows)


def network_summary(networks: list[Record]) -> Iterator[str]:
    spans = {
        "the faster float32 peer at `full`": ranked(networks),
        "that peer at `half`": ranked(networks, HALF),
        f"{OPENVINO}'s bf16 at `half`": ranked(networks, HALF, BF16_PEER),
    }
    yield "**KataGo's networks, from their own files.** miai's speed is:"
    yield "\n".join(
        f"- over {name}: from {with_ratios(matches[-1:])} to {with_ratios(matches[:1])}"
        for name, matches in spans.items()
        if matches
    )


def summary(result: Record) -> Iterator[str]:
    if result["cases"]:
        yield from case_summary(result["cases"])
        yield from start_summary(result["cases"])
    if result["networks"]:
        yield from network_summary(result["networks"])
    yield "A name with \\* is a network with random weights."


def faults(rows: list[Record]) -> Iterator[str]:
    """Names every contender that had wrong outputs, and every peer that did not load a model."""
    lines = []
    for row in rows:
        for each in row["contenders"]:
            if not each.get("passed", True):
                who = f"**miai** at `{each['role']}`" if each["runtime"] == MIAI else each["runtime"]
                who += " in bf16" * (each["role"] == BF16_PEER)
                lines.append(f"- {title(row)}: the outputs of {who} were outside the limits.")
        loaded = {each["runtime"] for each in row["contenders"] + row.get("dropped", [])}
        lines += [f"- {title(row)}: {peer} did not load it." for peer in (ORT, OPENVINO) if peer not in loaded]
    if lines:
        yield "\n".join(dict.fromkeys(lines))


def three_digits(number: float) -> str:
    return f"{float(f'{number:.3g}'):g}"


def case_row(row: Record) -> list[str]:
    (miai,) = in_role(row, FULL)
    time = three_digits(1e3 * median(seconds(miai))) if miai["passed"] else "**wrong**"
    return [name_of(row), time, *(ratio_cell(match(row, runtime=peer)) for peer in (ORT, OPENVINO))]


def cases(result: Record) -> Iterator[str]:
    loaded = [row for row in result["cases"] if "refused" not in row]
    loaded.sort(key=lambda row: -found.ratio if (found := match(row)) else 0)
    yield table(["model", "miai, ms a call", f"over {ORT}", f"over {OPENVINO}"], map(case_row, loaded))
    yield from faults(loaded)
    if refused := [row["name"] for row in result["cases"] if "refused" in row]:
        yield paragraph(f"miai refuses {', '.join(refused)}. These count in no mean.")


def start_row(row: Record) -> list[str]:
    costs = [(start_cost(row, each, measure), unit) for measure, unit in START_UNITS.items() for each in RUNTIMES]
    cells = [three_digits(cost / unit) if cost else "none" for cost, unit in costs]
    return [name_of(row), f"{row['file_bytes'] / MIB:.1f}", *cells]


def loading(result: Record) -> Iterator[str]:
    rows = [row for row in result["cases"] if start_cost(row, MIAI, "seconds")]
    headings = ["model", "file, MiB", *(f"{runtime}, {unit}" for unit in ("ms", "MiB") for runtime in RUNTIMES)]
    yield table(headings, map(start_row, sorted(rows, key=lambda row: -row["file_bytes"])))


def network_row(row: Record, has_bf16: bool) -> list[str]:
    (miai,), (probe,), full = in_role(row, FULL), in_role(row, PEAK), match(row)
    share = median(ours / peak for ours, peak in zip(gflops(miai), gflops(probe), strict=True))
    rate = f"{row['batch'] / median(seconds(miai)):.1f}" if miai["passed"] else "**wrong**"
    cells = [name_of(row), rate, f"{share:.0%}", full.peer["runtime"] if full else "none", ratio_cell(full)]
    return cells + [ratio_cell(match(row, HALF, role)) for role in [PEER] + [BF16_PEER] * has_bf16]


def networks(result: Record) -> Iterator[str]:
    rows = result["networks"]
    has_bf16 = any(in_role(row, BF16_PEER) for row in rows)
    headings = ["network", "`full`, positions a second", "of peak", "faster peer", "`full` over it", "`half` over it"]
    yield table(headings + [f"`half` over {OPENVINO}'s bf16"] * has_bf16, (network_row(row, has_bf16) for row in rows))
    yield from faults(rows)
    if peaks := [rate for row in rows for rate in gflops(in_role(row, PEAK)[0])]:
        yield f"The float32 peak was {median(peaks):.0f} GFLOP/s ({min(peaks):.0f} to {max(peaks):.0f})."


def setup(result: Record) -> Iterator[str]:
    everyone = [each for row in all_rows(result) for each in row["contenders"] + row.get("dropped", [])]
    versions = sorted({f"{each['runtime']} {each['version'].split('-')[0]}" for each in everyone if "version" in each})
    isas = sorted({f"`{each['isa']}`" for each in everyone if "isa" in each})
    tuned = "tuned" if any(each.get("tuned_node_count") for each in everyone) else "untuned"
    yield paragraph(
        f"The processor was {result['processor']}, {'with' if result['has_bf16'] else 'without'} bf16 instructions. "
        f"Every runtime had {result['threads']} threads, and miai ran its {', '.join(isas)} kernels, {tuned}. "
        f"The versions were {', '.join(versions)}. "
        f"There were {result['rounds']} rounds, with turns of {result['seconds']:g} s or one call."
    )


def headline(result: Record) -> Iterator[str]:
    """The README's figures."""
    faster, sentences = ranked(result["cases"]), []
    if faster:
        best, worst = faster[0], faster[-1]
        sentences.append(
            f"Over {len(faster)} ONNX models, miai's speed is **{geometric_mean(each.ratio for each in faster):.2f}** "
            f"times the faster peer's, by geometric mean. The best case is {best.ratio:.2f}, on {title(best.row)}. "
            f"miai is behind on {sum(each.ratio < 1 for each in faster)}, and the worst case is {worst.ratio:.2f}, on "
            f"{title(worst.row)}."
        )
    if trained := [each.ratio for each in faster if not each.row["random_weights"]]:
        sentences.append(f"The {len(trained)} with trained weights alone give {geometric_mean(trained):.2f}.")
    if own_files := ranked(result["networks"]):
        span = f"from {own_files[-1].ratio:.2f} to {own_files[0].ratio:.2f}"
        sentences.append(f"On KataGo's networks, from their own files, the ratio is {span}.")
    time, memory = (start_shares(result["cases"], MIAI, ORT, measure) for measure in START_UNITS)
    if time and memory:
        sentences.append(
            f"By geometric mean, the first result takes {geometric_mean(time):.0%} of {ORT}'s time, and "
            f"{geometric_mean(memory):.0%} of its peak memory."
        )
    yield paragraph(" ".join(sentences))


Parts = dict[str, Callable[[Record], Iterator[str]]]
README_PARTS: Parts = {"headline": headline}
PARTS: Parts = {
    "summary": summary,
    "cases": cases,
    "loading": loading,
    "networks": networks,
    "setup": setup,
}


def fill_page(page: str, result: Record, parts: Parts) -> str:
    """The page with the text between each pair of marks replaced."""
    for name, write in parts.items():
        start = START.format(name)
        old = re.search(f"{re.escape(start)}((?!<!--).)*{re.escape(END)}", page, re.DOTALL)
        if not old:
            raise ValueError(f"the page needs the mark {start}, followed by {END}")
        page = page[: old.start()] + "\n\n".join([start, *write(result), END]) + page[old.end() :]
    return page
