"""Backend `cuda` on the emulator of tests/emulators/cuda, which is no GPU. `make check-cuda` runs these."""

import json
import os
from pathlib import Path

import convolutions
import numpy as np
import opencl
import pytest
import zobrist_checks
from cuda import OPTIONS, conform
from emulators import PluginCopy, assert_multiplies, complaint_about_a_product, outcomes, product_model, store_knobs
from host import host  # noqa: F401
from installation import run
from katago_checks import EVERYTHING, MIXED, assert_computes
from katago_data import NETS, assert_matches_katago, net_file
from katago_net import Net, positions
from op_runner import write_safetensors
from programs import build_program
from qualify import networks
from support import PROGRAMS, miai, miai_json, node, run_model, write_inputs, write_manifest

pytestmark = pytest.mark.cuda

PRECISIONS = ["full", "half"]
MODES = {"full": ["--precision=full"], "half": ["--precision=half"], "reproducible": ["--set=reproducible=true"]}
SMALL_BOARD = ["--dim", "height=5", "--dim", "width=5"]


@pytest.fixture
def play(monkeypatch):
    def set_variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"CUDA_EMULATOR_{name.upper()}", value)

    return set_variables


@pytest.fixture(scope="module")
def plugin_copy(tmp_path_factory):
    return PluginCopy("cuda", tmp_path_factory.mktemp("plugin"))


def listed():
    return next(each for each in miai_json("backends")["backends"] if each["name"] == "cuda")


def taken(model, *options, **variables):
    """The first backend of the session, and its device."""
    first = miai_json("info", model, *options, env=variables)["session"]["backends"][0]
    return first["name"], first["device"]


# ---- Results


@pytest.mark.parametrize(("mode", "share"), [("full", 80), ("half", 200), ("reproducible", 200)])
@pytest.mark.parametrize("subjects", ["[A-M]*", "[N-Za-z]*"])
def test_a_sample_conforms(subjects, mode, share):
    assert {"native"} <= outcomes(conform(*MODES[mode], "--sample", share, filters=[subjects])) <= {"native", "lowered"}


@pytest.mark.full
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("subjects", ["[A-C]*", "[D-L]*", "[M-Q]*", "R*", "[S-Z]*", "[a-z]*"])
def test_every_case_conforms(subjects, mode):
    assert {"native"} <= outcomes(conform(*MODES[mode], filters=[subjects])) <= {"native", "lowered"}


def test_depthwise_and_strided_convolutions(tmp_path):
    convolutions.check(tmp_path, convolutions.FEW, backend=OPTIONS)


def test_a_generated_network_is_one_upload_and_one_download_in_true_float32(tmp_path, cuda_log):
    net = Net(**EVERYTHING)
    assert_computes(tmp_path, net.save(tmp_path), net, positions(MIXED, meta=True), *OPTIONS)
    first, *kernels, last = cuda_log.runs()[-1]
    assert (first[:2], last[:2]) == (["upload", "pinned"], ["download", "pinned"])
    assert {words[0] for words in kernels} == {"launch"} and not any("+mma" in words[1] for words in kernels)


def networks_of_katago():
    for net in NETS:
        for precision in PRECISIONS:
            is_usual = net in ["tiny-nbt-v16", "tiny-transformer", "g170-b6c96"]
            yield pytest.param(net, precision, marks=[] if is_usual else [pytest.mark.full])


@pytest.mark.parametrize(("net", "precision"), list(networks_of_katago()))
def test_networks_match_katago(tmp_path, cuda_log, net, precision):
    assert_matches_katago(tmp_path, net_file(net), net, "9x9", *OPTIONS, "--precision", precision)
    assert ("matrix_gemm+mma" in cuda_log.last_kernels()) == (precision == "half")


@pytest.mark.full
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("network", [networks.convolutional, networks.transformer], ids=["b18c384nbt", "b10c384h6"])
def test_a_large_network_passes_check(tmp_path, cuda_log, network, precision):
    assert miai_json("check", network(tmp_path), *OPTIONS, "--precision", precision)["passed"]
    assert ("matrix_gemm+mma" in cuda_log.last_kernels()) == (precision == "half")


def test_zobrist_hashes(tmp_path):
    zobrist_checks.assert_chess_equals_python(tmp_path, OPTIONS)
    zobrist_checks.assert_go_equals_python(tmp_path, OPTIONS, (9, 13))
    zobrist_checks.assert_the_xor_is_lowered_only_on_request("chess", OPTIONS)


def test_a_profile_has_the_gpus_times(tmp_path):
    report = miai_json("bench", Net().save(tmp_path), *OPTIONS, *SMALL_BOARD, "--seconds", "0.01", "--profile")
    times = [step["seconds"] for step in report["plan"]["steps"] if step["kernel"].startswith(("conv", "matmul"))]
    assert times and all(0 < time < 60 for time in times)


# ---- Cards, drivers and libraries


@pytest.mark.parametrize(
    ("device", "driver", "target", "has_tensor_cores"),
    [
        ("sm_90", "13000", "sm_90", True),
        ("sm_90", "12020", "sm_90", True),
        ("sm_87", "13000", "sm_87", True),
        ("sm_86", "13000", "sm_86", True),
        ("sm_75", "13000", "sm_75", True),
        ("sm_61", "13000", "sm_61", False),
        ("future", "13000", "compute_121", True),
    ],
)
def test_each_card_computes(tmp_path, play, cuda_log, device, driver, target, has_tensor_cores):
    play(devices=device, driver=driver)
    assert [each["kind"] for each in listed()["devices"]] == ["unified_gpu" if device == "sm_87" else "discrete_gpu"]
    assert_multiplies(tmp_path, *OPTIONS, "--precision", "half")
    assert {words[2] for words in cuda_log.events("compile")} == {target}
    assert ("matrix_gemm+mma" in cuda_log.last_kernels()) == has_tensor_cores


@pytest.mark.parametrize("device", ["sm_75", pytest.param("sm_86", marks=pytest.mark.full)])
def test_a_transformer_on_a_card_with_less_shared_memory(tmp_path, play, cuda_log, device):
    play(devices=device)
    model = networks.transformer(tmp_path, head_sizes=(96,))
    assert miai_json("check", model, *OPTIONS, "--precision", "half", *SMALL_BOARD, "--against", "cpu")["passed"]
    assert {"matrix_gemm+mma", "matrix_attention+mma"} <= set(cuda_log.last_kernels())


@pytest.mark.parametrize(("choice", "index"), [([], "0"), (["--device", "1"], "1"), (["--device", "sm_75"], "2")])
def test_only_the_chosen_card_is_opened(tmp_path, play, cuda_log, choice, index):
    play(devices="sm_90,sm_86,sm_75")
    assert_multiplies(tmp_path, *OPTIONS, *choice)
    assert cuda_log.events("open") == [["open", index]]


def replace_libraries(monkeypatch, folder, stem, content):
    """A toolkit may be installed, so each version is hidden behind another file, and not just left out."""
    for version in ["1", "11", "11.2", "12", "13"]:
        Path(folder, f"{stem}.so.{version}").write_bytes(content)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=":")


@pytest.fixture(scope="module")
def empty_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("empty") / "empty.so"
    run("cc", "-shared", "-x", "c", os.devnull, "-o", library)
    return library.read_bytes()


@pytest.mark.parametrize(
    ("lack", "message"),
    [
        ("a driver", "NVIDIA's driver is not installed"),
        ("the driver's functions", "update NVIDIA's driver"),
        ("a recent driver", "is for CUDA 11.2"),
        ("a card", "finds no GPU"),
        ("NVRTC", "NVRTC, the compiler of CUDA kernels, is not installed"),
    ],
)
def test_a_machine_that_lacks_something_is_told_what(tmp_path, monkeypatch, play, empty_library, lack, message):
    {
        "a driver": lambda: replace_libraries(monkeypatch, tmp_path, "libcuda", b""),
        "the driver's functions": lambda: replace_libraries(monkeypatch, tmp_path, "libcuda", empty_library),
        "a recent driver": lambda: play(driver="11020"),
        "a card": lambda: play(devices="none"),
        "NVRTC": lambda: replace_libraries(monkeypatch, tmp_path, "libnvrtc", empty_library),
    }[lack]()
    assert message in " ".join(miai("backends").stdout.split())
    assert message in complaint_about_a_product(tmp_path, {}, *OPTIONS)
    assert taken(product_model(tmp_path))[0] == "cpu"


def test_auto_takes_the_card(tmp_path):
    assert taken(product_model(tmp_path)) == ("cuda", "Emulator sm_90")


@pytest.mark.pocl
def test_auto_prefers_cuda_to_opencl(tmp_path, play):
    assert taken(product_model(tmp_path), **opencl.as_gpu_variables())[0] == "cuda"
    play(devices="none")
    assert taken(product_model(tmp_path), **opencl.as_gpu_variables())[0] == "opencl"


def test_auto_passes_over_a_busy_card(tmp_path, play):
    play(devices="sm_90,sm_86", fault="busy:sm_90")
    assert taken(product_model(tmp_path)) == ("cuda", "Emulator sm_86")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("busy", "CUDA_ERROR_DEVICE_UNAVAILABLE"),
        ("compile:tiled_gemm", "could not compile kernel tiled_gemm"),
        ("crash:known_answer", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("crash:tiled_gemm", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("no_pinned_memory", "CUDA_ERROR_OUT_OF_MEMORY"),
    ],
)
def test_a_failure_is_a_message_and_leaks_nothing(tmp_path, play, fault, message):
    play(fault=fault)
    complaint = complaint_about_a_product(tmp_path, {}, *OPTIONS)
    assert message in complaint and "CUDA emulator" not in complaint


def test_a_full_card_is_a_message(tmp_path, play):
    play(devices="small")
    inputs = {"x": np.zeros(3 << 20, np.float32)}
    model = write_manifest(tmp_path, inputs, [node("Neg", "x", "y")], ["y"])
    assert "out of memory" in miai("bench", model, *OPTIONS, status=3).stderr


# ---- The kernel cache


def test_kernels_are_compiled_once_for_each_card(tmp_path, play, cuda_log):
    def compiled(**machine):
        play(**machine)
        cuda_log.clear()
        assert_multiplies(tmp_path, *OPTIONS)
        return [words[1] for words in cuda_log.events("compile")]

    first = compiled()
    assert "tiled_gemm" in first and compiled() == []
    assert compiled(devices="sm_86") == first
    assert compiled(devices="sm_90", driver="12060") == first
    assert compiled(devices="future", driver="13000") == first and compiled() == []


def test_a_damaged_kernel_is_only_a_miss(tmp_path, cuda_log):
    assert_multiplies(tmp_path, *OPTIONS)
    count = len(cuda_log.events("compile"))
    for path in filter(Path.is_file, Path(os.environ["MIAI_CACHE_DIR"], "kernels").rglob("*")):
        path.write_bytes(path.read_bytes()[:-100])
    assert_multiplies(tmp_path, *OPTIONS)
    assert len(cuda_log.events("compile")) == 2 * count > 0


# ---- Graphs and threads. test_cuda_application.py has the pinned memory

CHANGING_ROWS = [1, 1, 1, 2, 1, 1, 40, 1, 1, 1, 40, 40, 2, 2, 64, 2, 40, 1, 64, 64]


@pytest.fixture(scope="module")
def run_rows(tmp_path_factory):
    """Runs gpu_runs.c, which checks every result. Each number of rows is run by two contexts of each thread."""
    folder = tmp_path_factory.mktemp("runs")
    program = build_program(PROGRAMS / "gpu_runs.c", folder / "gpu_runs")
    nodes = [node("ReduceMax", "x", "m", axes=[1], keepdims=True), node("Sub", "xm", "y")]
    inputs = [{"name": "x", "dtype": "f32", "shape": ["batch", 1024]}]
    model = folder / "model.json"
    model.write_text(json.dumps({"miai": 1, "inputs": inputs, "nodes": nodes, "outputs": ["y"]}))

    def run_program(*rows, memory="plain", threads=1, **variables):
        variables = {"MIAI_PLUGIN_PATH": os.environ["MIAI_PLUGIN_PATH"], **variables}
        run(program, "cuda", model, memory, *map(str, [threads, *rows]), **variables)

    return run_program


def test_a_run_that_recurs_is_replayed_as_one_graph(run_rows, cuda_log):
    run_rows(3)
    direct_launches = len(cuda_log.events("launch"))
    assert not cuda_log.events("instantiate")
    cuda_log.clear()
    run_rows(3, 3, 3, 3)
    counts = [len(cuda_log.events(kind)) for kind in ("launch", "instantiate", "graph")]
    assert counts == [direct_launches, 2, 2 * 3]


def test_graphs_are_right_after_buffers_grow_and_shapes_change(run_rows, cuda_log):
    run_rows(*CHANGING_ROWS)
    assert len(cuda_log.events("graph")) > len(cuda_log.events("instantiate")) > 2


@pytest.mark.parametrize(
    "patch",
    [
        ("launches.c", "before ? 1 : 0", "0"),
        ("graphs.c", "find(cache, hash, launches);", "cache->entry_count ? cache->entries : NULL;"),
    ],
    ids=["unordered-nodes", "stale-graph"],
)
def test_a_wrong_graph_shows(tmp_path, run_rows, plugin_copy, patch):
    variables = plugin_copy.build(tmp_path, *patch)
    with pytest.raises(AssertionError, match=r"not y\[i\] ==|CUDA emulator: \w+ is given an address"):
        run_rows(*CHANGING_ROWS, **variables)


def test_a_graph_that_cannot_be_made_is_done_without(run_rows, play):
    play(fault="no_graph_memory")
    run_rows(3, 3, 3)


def test_a_whole_network_is_one_graph(tmp_path, cuda_log):
    options = [*OPTIONS, *SMALL_BOARD, "--precision", "half", "--seconds", "0.01"]
    miai("bench", Net().save(tmp_path), *options)
    kinds = [words[0] for words in cuda_log.runs()[-1]]
    assert kinds[:2] == ["upload", "graph"] and set(kinds[2:-1]) == {"replay"} and kinds[-1] == "download"


def test_threads_share_a_session(run_rows):
    run_rows(1, 20, 20, 3, 20, 64, 1, 1, memory="buffer", threads=4)


@pytest.mark.parametrize("scene", ["supply_outputs", "cancel_runs"])
def test_supplied_outputs_and_cancelled_runs(tmp_path, host, scene):  # noqa: F811
    given = write_inputs(tmp_path / "in", positions(MIXED))
    host(scene, "cuda", Net().save(tmp_path), given / "spatial.npy", given / "global.npy")


def test_a_child_is_refused_the_parents_driver(host):  # noqa: F811
    host("fork_with_driver", "cuda")


# ---- Large grids


def assert_multiplies_batches(folder, left_shape, right_shape, *options):
    random = np.random.default_rng(0)
    inputs = {"a": random.integers(-9, 9, left_shape), "b": random.integers(-9, 9, right_shape)}
    inputs = {name: values.astype(np.float32) for name, values in inputs.items()}
    model = write_manifest(folder, inputs, [node("MatMul", "ab", "c")], ["c"])
    assert np.array_equal(run_model(folder, model, inputs, *OPTIONS, *options)["c"], inputs["a"] @ inputs["b"])


def test_a_grid_past_65535_is_launched_in_pieces(tmp_path, cuda_log):
    assert_multiplies_batches(tmp_path, (65540, 2, 3), (65540, 3, 2))
    assert [words[-1] for words in cuda_log.runs()[-1] if words[1].endswith("gemm")] == ["65535", "5"]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_pieces_along_both_axes_fit_together(tmp_path, monkeypatch, plugin_copy, cuda_log, precision):
    """Past 65,535 groups along y a GEMM has millions of rows, so the limit is lowered instead."""
    variables = plugin_copy.build(tmp_path, "launches.c", "MOST_GROUPS 65535", "MOST_GROUPS 2")
    monkeypatch.setenv("MIAI_PLUGIN_PATH", variables["MIAI_PLUGIN_PATH"])
    assert_multiplies_batches(tmp_path, (3, 700, 24), (3, 24, 40), "--precision", precision)
    assert sum("gemm" in name for name in cuda_log.last_kernels()) >= 4


# ---- Tuning, and cuBLASLt


def tune(model, *options, seconds=1e-6):
    return miai_json("tune", model, *OPTIONS, *options, "--seconds", seconds)["shapes"]


def offer_cublaslt(model, *options, pinned):
    store_knobs(Path(tune(model, *options)[0]["saved_in"]), pinned, algorithm="cublaslt")


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_short_tuning(tmp_path, precision):
    (shape,) = tune(product_model(tmp_path), "--precision", precision, seconds=0.5)
    assert Path(shape["saved_in"]).exists() and shape["tuned_seconds"] > 0
    assert {each["kind"] for each in shape["rejected"]} <= {"not_faster"}
    assert_multiplies(tmp_path, *OPTIONS, "--precision", precision)


@pytest.mark.parametrize("algorithm", ["staged", "registers"])
def test_a_plain_product_cannot_win_a_tuning_by_skipping_the_copies_to_float16(tmp_path, cuda_log, algorithm):
    assert_multiplies(tmp_path, *OPTIONS, "--precision=half")
    default = cuda_log.last_kernels()
    store_knobs(Path(tune(product_model(tmp_path), "--precision=half")[0]["saved_in"]), True, algorithm=algorithm)
    assert_multiplies(tmp_path, *OPTIONS, "--precision=half")
    plain = cuda_log.last_kernels()
    assert "matrix_gemm+mma" in default and "matrix_gemm+mma" not in plain
    assert plain.count("elementwise") == default.count("elementwise") == 2


@pytest.mark.parametrize(("precision", "operands"), [("full", "f32"), ("half", "f16")])
def test_a_product_by_cublaslt(tmp_path, cuda_log, precision, operands):
    offer_cublaslt(product_model(tmp_path), "--precision", precision, pinned=True)
    assert_multiplies(tmp_path, *OPTIONS, "--precision", precision)
    assert ["cublas", operands] in cuda_log.runs()[-1]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_batch_of_products_by_cublaslt(tmp_path, cuda_log, precision):
    shapes = (3, 7, 33), (3, 33, 19)
    assert_multiplies_batches(tmp_path, *shapes, "--precision", precision)
    offer_cublaslt(tmp_path / "model.json", "--precision", precision, pinned=True)
    assert_multiplies_batches(tmp_path, *shapes, "--precision", precision)
    assert "cublas" in [words[0] for words in cuda_log.runs()[-1]]


def test_a_convolution_by_winograd_and_cublaslt(tmp_path, cuda_log):
    random = np.random.default_rng(1)
    x, weights = (random.standard_normal(shape, np.float32) for shape in [(2, 17, 7, 9), (19, 17, 3, 3)])
    write_safetensors(tmp_path / "model.safetensors", {"w": weights})
    model = write_manifest(tmp_path, {"x": x}, [node("Conv", "xw", "y")], ["y"], weights="model.safetensors")
    store_knobs(Path(tune(model)[0]["saved_in"]), True, algorithm="cublaslt", winograd_tile="4x4")
    found, expected = (run_model(tmp_path, model, {"x": x}, "--backend", name)["y"] for name in ("cuda", "reference"))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * expected.max())
    assert ["cublas", "f32"] in cuda_log.runs()[-1]


@pytest.mark.parametrize(
    ("state", "unsupported", "wrong"), [("sound", 0, 0), ("absent", 1, 0), ("no_algorithm", 1, 0), ("cublas", 0, 1)]
)
def test_the_tuner_drops_a_cublaslt_that_fails(tmp_path, monkeypatch, play, empty_library, state, unsupported, wrong):
    """A stored tuning is always among the candidates, and with so little time it is the only one."""
    offer_cublaslt(product_model(tmp_path), pinned=False)
    if state == "absent":
        replace_libraries(monkeypatch, tmp_path, "libcublasLt", empty_library)
    elif state != "sound":
        play(fault=state)
    (shape,) = tune(product_model(tmp_path))
    assert shape["unsupported_count"] == unsupported
    assert sum(each["kind"] != "not_faster" for each in shape["rejected"]) == wrong
    assert_multiplies(tmp_path, *OPTIONS)
