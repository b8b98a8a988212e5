#!/usr/bin/env python3
"""Measures the networks of docs/performance.md beside the peers, and writes that page's table and chart."""

import argparse
import filecmp
import json
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import page
from common import positive, processor_name, write_whole
from contenders import Contender, exit_on_signals
from judges import judge
from runtimes import (
    MIAI,
    OPENVINO,
    ORT,
    ROOT,
    Job,
    Loaded,
    Tensors,
    load_miai,
    load_onnxruntime,
    load_openvino,
    load_peak_probe,
)

USUAL_BATCH, LARGE_BATCH = 8, 80
SLOW_ROLES, SLOW_ROUNDS = ("large batch", "emulated bf16"), 3
TOKENS = 128
TRIAL_SECONDS, TRIAL_MARGIN, FINALISTS = 0.15, 1.2, 2


@dataclass(frozen=True)
class Row:
    stem: str  # of its files
    network: str
    kind: str  # see judges.py
    batch: int
    openvino: bool = True

    @property
    def key(self) -> str:
        return f"{self.stem}:{self.batch}"


ROWS = [
    Row("b18c384nbt", "b18c384nbt", "katago", 8),
    Row("b18c384nbt", "b18c384nbt", "katago", 1),
    Row("g170-b6c96", "g170-b6c96", "katago", 8),
    Row("b10c384h6nbttflrs", "b10c384h6nbttflrs", "katago", 8),
    Row("resnet50", "ResNet-50", "classifier", 1),
    Row("vit", "ViT-base", "classifier", 1, openvino=False),
    Row("minilm", "MiniLM", "encoder", 1, openvino=False),
]


@dataclass(frozen=True)
class Entry:
    """A contender before it is loaded. page.py finds it by its role."""

    role: str
    runtime: str
    form: str
    job: Job
    load: Callable[[], Loaded]


Field = list[tuple[Entry, Contender]]


def write_samples(folder: Path) -> None:
    """An image of coloured patches under noise, and a sentence of random word pieces."""
    random = np.random.default_rng(0)
    patches = np.kron(random.standard_normal((1, 3, 7, 7)), np.ones((32, 32)))
    np.save(folder / "image.npy", patches + random.normal(0, 0.3, patches.shape))
    np.save(folder / "input_ids.npy", random.integers(1000, 30000, (1, TOKENS)))
    np.save(folder / "attention_mask.npy", np.ones((1, TOKENS), np.int64))
    np.save(folder / "token_type_ids.npy", np.zeros((1, TOKENS), np.int64))


def model_files(row: Row, folder: Path) -> tuple[Path, list[Path]]:
    """miai's file, and the distinct ONNX forms."""
    forms = [folder / f"{row.stem}.onnx"]
    model = folder / f"{row.stem}.bin.gz" if row.kind == "katago" else forms[0]
    for path in (model, forms[0]):
        if not path.is_file():
            raise ValueError(f"row {row.key} needs {path}")
    others = sorted(folder.glob(f"{row.stem}.*.onnx"))
    return model, forms + [path for path in others if not filecmp.cmp(path, forms[0], shallow=False)]


def own_entries(row: Row, model: Path, export: Path, job: Job) -> list[Entry]:
    runs = [
        ("full", model, job),
        ("half", model, replace(job, precision="half")),
        ("one thread", model, replace(job, threads=1)),
    ]
    if row.kind == "katago" and row.batch == USUAL_BATCH:
        runs += [("onnx", export, job), ("large batch", model, replace(job, batch=LARGE_BATCH))]
    probe = Entry("peak", "probe", "peak.c", job, partial(load_peak_probe, job.threads))
    return [*(Entry(role, MIAI, path.name, its, partial(load_miai, path, its)) for role, path, its in runs), probe]


def openvino_entries(forms: list[Path], job: Job) -> list[Entry]:
    role = f"{job.precision} peer"
    return [
        Entry(role, OPENVINO, f"{path.name}, {shapes} shapes", job, partial(load_openvino, path, job, fixed))
        for path in forms
        for shapes, fixed in (("open", False), ("fixed", True))
    ]


def start(entries: list[Entry], skipped: list[str], cleanup: ExitStack) -> Field:
    """Loads two at a time. Only a peer may fail."""

    def attempt(entry: Entry) -> Field:
        try:
            return [(entry, Contender(entry.runtime, entry.form, entry.load, cleanup))]
        except RuntimeError as error:
            if entry.runtime not in (ORT, OPENVINO):
                raise
            skipped.append(str(error))
            print(f"  skipped {str(error)[:200]}", file=sys.stderr)
            return []

    with ThreadPoolExecutor(2) as pool:
        return [pair for started in pool.map(attempt, entries) for pair in started]


def start_peers(row: Row, forms: list[Path], job: Job, skipped: list[str], cleanup: ExitStack) -> Field:
    entries = [Entry("full peer", ORT, path.name, job, partial(load_onnxruntime, path, job)) for path in forms]
    if row.openvino:
        halves = openvino_entries(forms, replace(job, precision="half"))
        has_bf16 = "bf16" in Path("/proc/cpuinfo").read_text()
        # Emulated, it is several times slower than float32 in every form.
        entries += openvino_entries(forms, job) + (halves if has_bf16 else [replace(halves[0], role="emulated bf16")])
    peers = start(entries, skipped, cleanup)
    for runtime in (ORT, OPENVINO) if row.openvino else (ORT,):
        if not any(entry.runtime == runtime and entry.role == "full peer" for entry, _ in peers):
            raise RuntimeError(f"{runtime} ran none of the ONNX files of {row.network}")
    return peers


def choose_finalists(peers: Field) -> Field:
    """Of each arithmetic, the few forms whose quickest run in two short turns was close to the best."""
    quickest = {peer: float("inf") for _, peer in peers}
    for _, peer in [*peers, *reversed(peers)]:
        quickest[peer] = min(quickest[peer], *peer.ask(TRIAL_SECONDS))
    finalists: Field = []
    for role in ("full peer", "half peer"):
        ranked = sorted((pair for pair in peers if pair[0].role == role), key=lambda pair: quickest[pair[1]])
        finalists += [pair for pair in ranked[:FINALISTS] if quickest[pair[1]] <= TRIAL_MARGIN * quickest[ranked[0][1]]]
    for entry, peer in peers:
        peer.details["trial_seconds"] = quickest[peer]
        print(f"  {quickest[peer]:.4f} s: {entry.runtime} {peer.details['arithmetic']}, {entry.form}", file=sys.stderr)
    return finalists


def describe(entry: Entry, contender: Contender) -> dict[str, Any]:
    samples = [[float(f"{seconds:.4g}") for seconds in turn] for turn in contender.rounds]
    names = {"role": entry.role, "runtime": entry.runtime, "form": entry.form, "batch": entry.job.batch}
    return {**names, **contender.details, "seconds_by_round": samples}


def measure(row: Row, options: argparse.Namespace, cleanup: ExitStack) -> dict[str, Any]:
    if row.kind == "katago":
        input_dir, settings = options.positions, ["katago.full_board=true", *options.set]
    else:
        input_dir, settings = Path(cleanup.enter_context(tempfile.TemporaryDirectory())), options.set
        write_samples(input_dir)
    job = Job(input_dir, row.batch, None, options.threads, "full", options.build, settings)
    model, forms = model_files(row, options.models)
    skipped: list[str] = []
    own = start(own_entries(row, model, forms[0], job), skipped, cleanup)
    peers = start_peers(row, forms, job, skipped, cleanup)
    emulated = [pair for pair in peers if pair[0].role == "emulated bf16"]
    finalists = choose_finalists([pair for pair in peers if pair not in emulated])
    timed = emulated + finalists[::-1] + own  # the best peers take their turns next to `full` and `half`
    for number in range(options.rounds):
        for entry, contender in reversed(timed) if number % 2 else timed:
            if entry.role not in SLOW_ROLES or number < SLOW_ROUNDS:
                contender.rounds.append(contender.ask(options.seconds))

    expected: Tensors = next(peer for entry, peer in peers if entry.runtime == ORT).ask(None)
    contenders = [describe(*pair) for pair in timed]
    for described, (entry, contender) in zip(contenders, timed, strict=True):
        if entry.runtime == MIAI:
            described |= judge(row.kind, entry.job.precision, contender.ask(None), expected, input_dir)
    dropped = [describe(*pair) for pair in peers if pair not in timed]
    names = {"key": row.key, "network": row.network, "batch": row.batch, "settings": settings}
    return {**names, "contenders": contenders, "dropped": dropped, "skipped": skipped}


def update(result_path: Path, options: argparse.Namespace) -> None:
    """Measures the chosen rows, and keeps the result's others. The file is saved after each row."""
    chosen = [row for row in ROWS if not options.rows or row.key in options.rows]
    for row in chosen:
        model_files(row, options.models)
        if row.kind == "katago" and not options.positions:
            raise ValueError(f"row {row.key} needs --positions")
    machine = {"processor": processor_name(), "threads": options.threads}
    rows = {}
    if options.rows and result_path.exists():
        earlier = json.loads(result_path.read_text())
        if any(earlier[name] != value for name, value in machine.items()):
            raise ValueError(f"{result_path} is of another processor or thread count: measure every row, or remove it")
        rows = {row["key"]: row for row in earlier["rows"]}
    for row in chosen:
        print(row.key, file=sys.stderr)
        with ExitStack() as cleanup:
            rows[row.key] = measure(row, options, cleanup)
        result = {**machine, "rows": [rows[each.key] for each in ROWS if each.key in rows]}
        write_whole(result_path, json.dumps(result, separators=(",", ":")) + "\n")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="?", help="the folder of models; without it, only redraw")
    parser.add_argument("--positions", type=Path, help="real 19x19 positions: NAME.npy for each KataGo input")
    parser.add_argument("--rows", nargs="+", choices=[row.key for row in ROWS], help="measure these, keep the others")
    parser.add_argument("--threads", type=positive, default=2, help="default: 2")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a config key for miai")
    parser.add_argument("--rounds", type=positive, default=7, help="turns for each contender; default: 7")
    parser.add_argument("--seconds", type=float, default=0.25, help="length of a turn; default: 0.25")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="miai's build folder")
    page_help = "the page to fill; the chart and the result lie beside it, as .svg and .json"
    parser.add_argument("--page", type=Path, default=ROOT / "docs/performance.md", help=page_help)
    return parser.parse_args()


def main() -> NoReturn:
    options = parse_options()
    result_path, chart_path = options.page.with_suffix(".json"), options.page.with_suffix(".svg")
    exit_on_signals()
    try:
        if options.models:
            update(result_path, options)
        result = json.loads(result_path.read_text())
        write_whole(options.page, page.fill_page(options.page.read_text(), result, chart_path.name))
        write_whole(chart_path, page.chart(result))
    except (OSError, RuntimeError, ValueError) as error:
        print(f"performance.py: {error}", file=sys.stderr)
        sys.exit(2)
    print(*page.table(result), *page.losses(result), *page.variants(result), *page.emulation(result), sep="\n")
    sys.exit(0 if all(each.get("passed", True) for row in result["rows"] for each in row["contenders"]) else 1)


if __name__ == "__main__":
    main()
