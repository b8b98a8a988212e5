"""A property test: on random graphs, `cpu` with all its optimisations agrees with ONNX Runtime without any."""

import collections

from onnx_models import agree, save
from random_graphs import RandomGraph
from support import FULL, ISAS, miai_json

SEEDS = range(1500 if FULL else 60)
TOLERANCE = 1e-4
FUSED_OPS = {"Silu", "Mish", "Gelu", "LayerNormalization", "RMSNormalization", "Attention"}


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", metafunc.config.getoption("seed") or SEEDS)


def test_cpu_agrees_with_onnx_runtime(tmp_path, seed):
    print(f"Replay with: scripts/test tests/onnx/test_random_graphs.py -- --seed={seed}\nThe model is in {tmp_path}")
    graph = RandomGraph(seed)
    options = ["--set", f"cpu.isa={ISAS[seed % len(ISAS)]}", "--threads", 1 + seed // len(ISAS) % 3]
    agree(tmp_path, graph.model, graph.inputs, *options, tolerance=TOLERANCE)


def optimisations(graph, plan):
    """The graphs have none of FUSED_OPS as nodes, so only pattern fusion can put one in a plan."""
    found = plan["placement"][0]["ops"].keys() & FUSED_OPS
    for step in plan["steps"]:
        kernel, ops = step["kernel"].split("_"), {name.split("_")[0] for name in step["nodes"]}
        if "winograd" in kernel:
            found.add("Winograd")
        if kernel[0] in ("conv", "gemm") and "Relu" in ops:
            found.add(f"epilogue of {kernel[0]}")
        if kernel[0] != "copy":
            found |= {f"{op} as a view" for op in ops & {"Transpose", "Slice"}}
    planned = {name.split("/")[0] for step in plan["steps"] for name in step["nodes"]}
    if any(node.op_type == "BatchNormalization" and node.name not in planned for node in graph.nodes):
        found.add("batch-norm folding")
    return found


def test_the_graphs_make_each_optimisation_fire(tmp_path):
    counts = collections.Counter()
    for seed in SEEDS[:60]:
        graph = RandomGraph(seed)
        plan = miai_json("info", save(tmp_path, graph.model), "--backend", "cpu")["plan"]
        counts.update(optimisations(graph, plan))
    wanted = [*FUSED_OPS, "Winograd", "epilogue of conv", "epilogue of gemm"]
    wanted += ["batch-norm folding", "Transpose as a view", "Slice as a view"]
    assert [name for name in wanted if counts[name] < 2] == [], counts
