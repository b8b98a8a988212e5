"""Times one row of docs/performance.md: an ONNX case, or a KataGo network that miai imports directly."""

import filecmp
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from cold_start import measure_starts
from common import has_bf16
from contenders import Contender, take_turns
from judges import judge_case, judge_network
from results import BF16_PEER, FULL, HALF, PEAK, PEER, Record
from runtimes import (
    MIAI,
    OPENVINO,
    ORT,
    Job,
    Loaded,
    RefusedError,
    load_miai,
    load_onnxruntime,
    load_openvino,
    load_peak_probe,
)

TRIAL_SECONDS, TRIAL_MARGIN, FINALISTS = 0.15, 1.2, 2


@dataclass(frozen=True)
class Setup:
    """What all rows of one measurement share."""

    build: Path
    threads: int
    rounds: int
    seconds: float


@dataclass(frozen=True)
class Entry:
    """A contender before it is loaded."""

    role: str
    runtime: str
    form: str
    load: Callable[[], Loaded]


Roles = dict[Contender, str]


def start(entries: list[Entry], skipped: list[str], cleanup: ExitStack) -> Roles:
    """Loads two at a time. A peer that fails is left out, and its reason is added to `skipped`."""

    def attempt(entry: Entry) -> Roles:
        try:
            return {Contender(entry.runtime, entry.form, entry.load, cleanup): entry.role}
        except RuntimeError as error:
            if entry.role not in (PEER, BF16_PEER):
                raise
            skipped.append(str(error))
            print(f"  skipped {str(error)[:200]}", file=sys.stderr)
            return {}

    with ThreadPoolExecutor(2) as pool:
        return {contender: role for started in pool.map(attempt, entries) for contender, role in started.items()}


def onnxruntime_entry(path: Path, job: Job) -> Entry:
    return Entry(PEER, ORT, path.name, partial(load_onnxruntime, path, job))


def openvino_entry(path: Path, job: Job, fixed_shapes: bool) -> Entry:
    role = BF16_PEER if job.precision == HALF else PEER
    form = f"{path.name}, {'fixed' if fixed_shapes else 'open'} shapes"
    return Entry(role, OPENVINO, form, partial(load_openvino, path, job, fixed_shapes))


def miai_entry(path: Path, job: Job) -> Entry:
    return Entry(job.precision, MIAI, path.name, partial(load_miai, path, job))


def measure_case(case: Path, setup: Setup, cleanup: ExitStack) -> Record:
    model = case / "model.onnx"
    job = Job(case / "inputs", None, None, setup.threads, FULL, setup.build, [], vary_floats=True)
    skipped: list[str] = []
    try:
        own = start([miai_entry(model, job)], skipped, cleanup)
    except RefusedError as refusal:
        return {"refused": str(refusal), "contenders": []}
    peers = start([onnxruntime_entry(model, job), openvino_entry(model, job, True)], skipped, cleanup)
    if not any(peer.runtime == OPENVINO for peer in peers):
        peers |= start([openvino_entry(model, job, False)], skipped, cleanup)
    roles, order = own | peers, list(peers)
    order.insert(1, *own)  # miai's turn lies between the peers', next to both
    take_turns(order, setup.rounds, setup.seconds)
    measure_starts(order, model, job)
    records = [{"role": roles[each], **each.record(), **judge_case(each.ask(None), case)} for each in order]
    return {"file_bytes": model.stat().st_size, "contenders": records, "skipped": skipped}


def network_files(name: str, folder: Path) -> tuple[Path, list[Path]]:
    """The network's own file, and its distinct ONNX forms."""
    model, export = folder / f"{name}.bin.gz", folder / f"{name}.onnx"
    for path in (model, export, folder / "positions"):
        if not path.exists():
            raise ValueError(f"network {name} needs {path}")
    others = sorted(folder.glob(f"{name}.*.onnx"))
    return model, [export, *(path for path in others if not filecmp.cmp(path, export, shallow=False))]


def start_network_peers(forms: list[Path], job: Job, skipped: list[str], cleanup: ExitStack) -> Roles:
    jobs = [job, replace(job, precision=HALF)] if has_bf16() else [job]
    entries = [onnxruntime_entry(path, job) for path in forms]
    entries += [openvino_entry(path, each, fixed) for each in jobs for path in forms for fixed in (True, False)]
    peers = start(entries, skipped, cleanup)
    for runtime in (ORT, OPENVINO):
        if not any(peer.runtime == runtime and role == PEER for peer, role in peers.items()):
            raise RuntimeError(f"{runtime} ran no form of {forms[0]}")
    return peers


def choose_finalists(peers: Roles, role: str) -> list[Contender]:
    """The few peers of a role whose quickest run in two short turns was close to the best. The best comes first."""
    quickest = {peer: float("inf") for peer in peers if peers[peer] == role}
    for peer in [*quickest, *reversed(quickest)]:
        quickest[peer] = peer.details["trial_seconds"] = min(quickest[peer], *peer.ask(TRIAL_SECONDS))
    ranked = sorted(quickest, key=lambda peer: quickest[peer])
    return [peer for peer in ranked[:FINALISTS] if quickest[peer] <= TRIAL_MARGIN * quickest[ranked[0]]]


def measure_network(name: str, batch: int, folder: Path, setup: Setup, cleanup: ExitStack) -> Record:
    model, forms = network_files(name, folder)
    job = Job(folder / "positions", batch, None, setup.threads, FULL, setup.build, ["katago.full_board=true"])
    skipped: list[str] = []
    own = start([miai_entry(model, job), miai_entry(model, replace(job, precision=HALF))], skipped, cleanup)
    probe = start([Entry(PEAK, "probe", "peak.c", partial(load_peak_probe, job.threads))], skipped, cleanup)
    peers = start_network_peers(forms, job, skipped, cleanup)
    # The best float32 peer has its turn next to `full`, and the best bf16 peer next to `half`.
    order = [*reversed(choose_finalists(peers, PEER)), *own, *choose_finalists(peers, BF16_PEER)]
    take_turns([*order, *probe], setup.rounds, setup.seconds)

    expected = next(peer for peer in peers if peer.runtime == ORT).ask(None)
    roles = own | probe | peers
    records = {each: {"role": role, **each.record()} for each, role in roles.items()}
    for each in order:
        precision = HALF if roles[each] in (HALF, BF16_PEER) else FULL
        records[each] |= judge_network(precision, each.ask(None), expected, job.input_dir)
    return {
        "batch": batch,
        "contenders": [records[each] for each in (*order, *probe)],
        "dropped": [records[peer] for peer in peers if peer not in order],
        "skipped": skipped,
    }
