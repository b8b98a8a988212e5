"""Backend `metal` on the emulator of tests/emulators/metal, which is no Mac. `make check-metal` runs these."""

import resource
import shutil
import sys

import convolutions
import metal
import numpy as np
import pytest
import zobrist_checks
from emulators import PluginCopy, assert_multiplies, complaint_about_a_product, outcomes, product_model, store_knobs
from installation import run
from katago_checks import EVERYTHING, MIXED, assert_computes
from katago_data import NETS, assert_matches_katago, net_file
from katago_net import Net, positions
from metal import OPTIONS, conform
from support import BUILD, SOURCE, miai, miai_json, node, run_model, write_inputs, write_manifest

pytestmark = pytest.mark.metal

PRECISIONS = ["full", "half"]


@pytest.fixture(autouse=True)
def emulator(monkeypatch):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for name, value in metal.variables().items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def play(monkeypatch):
    return lambda device: monkeypatch.setenv("METAL_EMULATOR_DEVICE", device)


@pytest.fixture
def command_buffers(monkeypatch, tmp_path):
    """Gives the kernels of each command buffer so far. Those of the matrix unit's known-answer tests come first."""
    log = tmp_path / "commands.log"
    monkeypatch.setenv("METAL_EMULATOR_LOG", str(log))
    return lambda: [line.split() for line in log.read_text().splitlines() if line.split() != ["known_answer"]]


# ---- Apple's headers


def check_headers(source, status=0):
    script, downloads = SOURCE / "tests/emulators/metal/apple_headers.py", BUILD / "tests/emulators/metal/apple"
    return run(sys.executable, script, downloads, source, status=status)


def test_selectors_and_enums_are_apples(tmp_path):
    report = check_headers(SOURCE)
    assert "yes: MTLCommandBuffer has the selector commit" in report and "yes: the enum gpufamilyapple7" in report

    # The same misreading on both sides, which only the headers can show.
    for folder in ["plugins/metal", "tests/emulators/metal"]:
        for path in shutil.copytree(SOURCE / folder, tmp_path / folder).glob("*.[ch]"):
            path.write_text(path.read_text().replace("GPUEndTime", "gpuEndTime").replace("= 2002", "= 2001"))
    assert {line[5:] for line in check_headers(tmp_path, status=1).splitlines() if line.startswith("NO:")} == {
        "MTLCommandBuffer has the selector gpuEndTime",
        "the enum gpufamilymac2 is 2001",
    }


# ---- Results


@pytest.mark.parametrize(("precision", "share"), [("full", 40), ("half", 200)])
@pytest.mark.parametrize("subjects", ["[A-M]*", "[N-Za-z]*"])
def test_a_sample_conforms(subjects, precision, share):
    report = conform("--precision", precision, "--sample", share, filters=[subjects])
    assert {"native"} <= outcomes(report) <= {"native", "lowered"}


@pytest.mark.full
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("subjects", ["[A-C]*", "[D-L]*", "[M-Q]*", "R*", "[S-Z]*", "[a-z]*"])
def test_every_case_conforms(subjects, precision):
    assert {"native"} <= outcomes(conform("--precision", precision, filters=[subjects])) <= {"native", "lowered"}


def test_depthwise_and_strided_convolutions(tmp_path):
    convolutions.check(tmp_path, convolutions.FEW, backend=OPTIONS)


def test_a_generated_network_is_committed_in_parts(tmp_path, command_buffers):
    net = Net(**EVERYTHING)
    assert_computes(tmp_path, net.save(tmp_path), net, positions(MIXED, meta=True), *OPTIONS)
    assert max(map(len, command_buffers())) == 16 and len(command_buffers()) > 1
    kernels = [kernel for part in command_buffers() for kernel in part]
    assert {"tiled_gemm", "tiled_attention", "rotary"} <= set(kernels)


def test_a_generated_network_at_half_precision(tmp_path):
    miai("check", Net().save(tmp_path), *OPTIONS, "--precision", "half", "--dim", "height=5", "--dim", "width=5")


@pytest.mark.parametrize("device", ["apple7", "apple5"])
def test_float16_operands_have_exact_products(tmp_path, play, device):
    """Both operands fit float16, but their products need 22 bits. Rounding those would give errors near 1e-3."""
    play(device)
    x, w = np.random.default_rng(9).integers(1024, 2048, (2, 32, 32)).astype(np.float32) / 1024
    constants = {"w": {"dtype": "f32", "shape": [32, 32], "values": w.ravel().tolist()}}
    nodes = [node("Abs", "x", "a"), node("MatMul", "aw", "y")]
    model = write_manifest(tmp_path, {"x": x}, nodes, ["y"], constants=constants)
    places = ["--input-dir", write_inputs(tmp_path / "in", {"x": x}), "--output-dir", tmp_path / "out"]
    log = miai("run", model, *places, *OPTIONS, "--precision", "half", "--verbose").stderr
    assert "100.0% of the arithmetic has 16-bit operands" in log and ("matrix_unit" in log) == (device == "apple7")
    np.testing.assert_allclose(np.load(tmp_path / "out/y.npy"), x.astype(float) @ w, rtol=1e-6)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("net", [net for net in NETS if net.startswith("tiny")])
def test_tiny_networks_match_katago(tmp_path, net, precision):
    assert_matches_katago(tmp_path, net_file(net), net, "9x9", *OPTIONS, "--precision", precision)


def test_a_real_network_matches_katago(tmp_path):
    assert_matches_katago(tmp_path, net_file("g170-b6c96"), "g170-b6c96", "9x9", *OPTIONS)


@pytest.mark.parametrize("lowering", ["auto", "always"])
def test_zobrist_hashes(tmp_path, lowering):
    options = [*OPTIONS, "--set", f"lowering={lowering}"]
    zobrist_checks.assert_chess_equals_python(tmp_path, options)
    zobrist_checks.assert_go_equals_python(tmp_path, options, (9, 13))
    zobrist_checks.assert_the_xor_is_lowered_only_on_request("chess", options)


def test_standard_chess_hashes(tmp_path):
    zobrist_checks.assert_chess_gets_the_standard_hashes(tmp_path, OPTIONS)


@pytest.mark.parametrize("device", ["apple7", "mac2"])
def test_a_profile_has_the_gpus_times(tmp_path, play, device):
    play(device)
    options = ["--dim", "height=5", "--dim", "width=5", "--seconds", "0.01", "--profile"]
    steps = miai_json("bench", Net().save(tmp_path), *OPTIONS, *options)["plan"]["steps"]
    times = [step["seconds"] for step in steps if step["kernel"].startswith(("conv", "matmul"))]
    assert times and all(0 < time < 60 for time in times)


# ---- Other Macs


@pytest.mark.parametrize(
    ("device", "kind"),
    [
        ("apple7", "unified"),
        ("apple5", "integrated"),
        ("mac2", "discrete"),
        ("silent", "other"),
        ("unlisted", "unified"),
    ],
)
def test_each_device_is_found_and_computes(play, device, kind):
    play(device)
    (backend,) = [each for each in miai_json("backends")["backends"] if each["name"] == "metal"]
    assert [each["kind"].split("_")[0] for each in backend["devices"]] == [kind]
    assert outcomes(conform(filters=["MatMul/f32/17x33,*"])) == {"native"}


@pytest.mark.parametrize(
    ("device", "narrow", "wide"),
    [("apple5", "native", "native"), ("mac2", "native", "declined"), ("silent", "lowered", "declined")],
)
def test_lowerings_or_the_next_backend_take_over(tmp_path, play, device, narrow, wide):
    play(device)
    assert outcomes(conform(filters=["ReduceXor/i32/131"])) == {narrow}
    assert outcomes(conform(filters=["ReduceXor/u64/131"])) == {wide}
    zobrist_checks.assert_go_equals_python(tmp_path, ["--backend", "metal,cpu"], (9, 13))


@pytest.mark.parametrize("device", ["narrow", "cramped"])
def test_a_pipelines_own_limit_is_respected(tmp_path, play, device):
    play(device)
    net = Net()
    assert_computes(tmp_path, net.save(tmp_path), net, positions(MIXED), *OPTIONS)


# ---- Command buffers and private storage


class Chain:
    """A model of one kernel for each output. Five bytes are no multiple of what a Mac can copy."""

    def __init__(self, folder, length, size=5):
        self.folder = folder
        self.inputs = {"y0": np.arange(size).astype(np.uint8)}
        self.names = [f"y{i + 1}" for i in range(length)]
        nodes = [node("CumSum", [f"y{i}"], name, axis=0) for i, name in enumerate(self.names)]
        self.model = write_manifest(folder, self.inputs, nodes, self.names[-1:])

    def assert_computes(self):
        expected = self.inputs["y0"]
        for _ in self.names:
            expected = expected.cumsum(dtype=np.uint8)
        assert np.array_equal(run_model(self.folder, self.model, self.inputs, *OPTIONS)[self.names[-1]], expected)

    def complaint(self, killed):
        given = write_inputs(self.folder / "in", self.inputs)
        return miai(
            "run", self.model, *OPTIONS, "--input-dir", given, status=3, env={"METAL_EMULATOR_KILL": str(killed)}
        ).stderr


def test_a_run_may_have_more_parts_than_a_queue_holds(tmp_path, play, command_buffers):
    play("apple5")
    Chain(tmp_path, 70 * 16).assert_computes()
    assert len(command_buffers()) == 70


def test_a_large_dispatch_is_a_part_of_its_own(tmp_path, play, command_buffers):
    play("apple5")
    inputs = {"x": np.ones(1_200_000, np.uint8), "y": np.ones(3, np.uint8)}
    nodes = [node("BitwiseNot", "y", "a"), node("BitwiseNot", "x", "b"), node("Add", "yy", "c")]
    run_model(tmp_path, write_manifest(tmp_path, inputs, nodes, ["a", "b", "c"]), inputs, *OPTIONS)
    assert command_buffers() == [["elementwise"]] * 3


@pytest.mark.parametrize("part", [1, 20, 40])
def test_a_part_that_is_killed_fails_the_run(tmp_path, play, command_buffers, part):
    """The first fails while later ones are being encoded."""
    play("apple5")
    chain = Chain(tmp_path, 40 * 16)
    chain.assert_computes()
    at_opening = len((tmp_path / "commands.log").read_text().splitlines()) - 40
    assert "a run failed" in (said := chain.complaint(at_opening + part)) and "the watchdog ended it" in said


def test_a_discrete_gpu_copies_inputs_and_outputs_inside_the_run(tmp_path, play, command_buffers):
    play("mac2")
    chain = Chain(tmp_path, 2)
    chain.assert_computes()
    assert command_buffers()[-1] == ["copy", "cumulative_sum", "cumulative_sum", "copy"]
    assert "the watchdog ended it" in chain.complaint(1)  # the upload of weights for the known-answer test


def test_a_network_on_a_discrete_gpu(tmp_path, play):
    play("mac2")
    net = Net()
    assert_computes(tmp_path, net.save(tmp_path), net, positions(MIXED), *OPTIONS)


# ---- Tuning, and products on SIMD-group matrices


@pytest.fixture
def store(monkeypatch, tmp_path):
    """The file of tunings, in a cache of the test's own."""
    monkeypatch.setenv("MIAI_CACHE_DIR", str(tmp_path))
    return tmp_path / "tunings/metal-Emulator.json"


def tune(model, *options, seconds=1e-6):
    return miai_json("tune", model, *OPTIONS, *options, "--seconds", seconds)["shapes"]


def test_a_short_tuning(tmp_path, store):
    (shape,) = tune(product_model(tmp_path), seconds=0.5)
    assert shape["saved_in"] == str(store) and shape["tuned_seconds"] > 0
    assert {each["kind"] for each in shape["rejected"]} <= {"not_faster"}
    assert_multiplies(tmp_path, *OPTIONS)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("device", "used"), [("apple7", True), ("picky", False), ("apple5", False), ("mac2", False)])
def test_matrices_are_the_default_only_on_apple7(tmp_path, play, command_buffers, device, used, precision):
    play(device)
    assert_multiplies(tmp_path, *OPTIONS, "--precision", precision)
    assert any(kernel.endswith("+matrices") for kernel in command_buffers()[-1]) == used


def test_a_compiler_that_refuses_matrices_gives_a_warning(tmp_path, play):
    play("picky")
    log = miai("check", product_model(tmp_path), *OPTIONS).stderr
    assert "MatMul on the matrix unit failed its known-answer test" in log


def test_a_tuning_can_turn_matrices_off(tmp_path, store, command_buffers):
    tune(product_model(tmp_path))
    store_knobs(store, True, algorithm="staged")
    assert_multiplies(tmp_path, *OPTIONS)
    assert command_buffers()[-1] == ["tiled_gemm"]


@pytest.mark.parametrize(("device", "declined"), [("apple7", 0), ("narrow", 1)])
def test_the_tuner_drops_what_a_device_cannot_build(tmp_path, play, store, device, declined):
    """A stored tuning is always among the candidates, and with so little time it is the only one."""
    play(device)
    tune(product_model(tmp_path))
    store_knobs(store, False, algorithm="staged", group_x=32, group_y=16, vectors_per_thread=1, staged_depth=8)
    (shape,) = tune(product_model(tmp_path))
    assert (shape["candidate_count"], shape["unsupported_count"], shape["rejected"]) == (2 - declined, declined, [])
    assert_multiplies(tmp_path, *OPTIONS)


# ---- Planted faults


@pytest.fixture(scope="session")
def plugin_copy(tmp_path_factory):
    return PluginCopy("metal", tmp_path_factory.mktemp("plugin"))


def test_a_copy_without_a_fault_passes(tmp_path, plugin_copy):
    assert (
        complaint_about_a_product(tmp_path, plugin_copy.build(tmp_path, "commands.c", "metal_", "metal_"), *OPTIONS)
        == ""
    )


WAIT = "mtl_wait_until_completed(commands);"
PARAMETER_BYTES = "work->parameter_count * sizeof *work->parameters"
# A line of a kernel, as the build embeds it in C.
STAGING_END = r'"        if (first_k + TILE_K < p.k_size) {\n"'
STAGING_BARRIER = r'"        BARRIER();\n"' + "\n    " + STAGING_END
FAULTS = {
    "no wait": ("commands.c", WAIT, "", "never waited for"),
    "no commit": ("commands.c", "mtl_commit(queue->part.commands);", "", "comes before commit"),
    "no endEncoding": ("commands.c", "mtl_end_encoding(part->encoder);", "", "without endEncoding"),
    "no retain": ("commands.c", "ns_retain(commands)", "commands", "a dead MTLCommandBuffer"),
    "unbound buffer": ("commands.c", "size_t i = 0; i < work->", "size_t i = 1; i < work->", "is unbound"),
    "short parameters": ("commands.c", PARAMETER_BYTES, "4", "has 4 bytes, not"),
    "large group": ("commands.c", "work->work_group_size[2]}", "2}", "above its pipeline's limit"),
    "no declared group": ("prelude.c", "[[max_total_threads_per_threadgroup(GROUP_X * GROUP_Y)]]", "", "not declare"),
    "leak": ("resources.c", "metal_release(library);", "", "leak: an MTLLibrary"),
    "over-release": ("resources.c", "metal_release(function);", "metal_release(library);", "a dead MTLLibrary"),
    "no pool": ("objc.c", "return runtime.pool_push();", "return NULL;", "no autorelease pool"),
    "fast functions": ("resources.c", "MTL_MATH_FLOATING_POINT_FUNCTIONS_PRECISE", "0", "fast math is left on"),
    "wrong selector": ("objc.c", '"endEncoding"', '"endEncoding:"', "unknown selector endEncoding:"),
    "no barrier": ("prelude.c", "threadgroup_barrier(mem_flags::mem_threadgroup)", "", "known-answer test"),
    "no barrier after staging": ("gpu_kernels.c", STAGING_BARRIER, STAGING_END, "a wrong product"),
    "divergent barrier": ("gpu_kernels.c", "BARRIER();", "if (LOCAL_ID(0)) BARRIER();", "diverge"),
    "wrong address space": ("prelude.c", "index) device type", "index) threadgroup type", "device or constant address"),
    "unshared array": ("prelude.c", "LOCAL_ARRAY threadgroup", "LOCAL_ARRAY thread", "known-answer test"),
    "no address space": ("prelude.c", "index) device type", "index) type", "must have an address space"),
    "cast to another space": ("prelude.c", "(device const float#", "(threadgroup const float#", "_into_threadgroup"),
    "double": ("gpu_kernels.c", "const float mirrored", "const double mirrored", "'double' cannot be used"),
    "OpenCL's name": ("prelude.c", "mulhi(", "mul_hi(", "undeclared identifier 'mul_hi'"),
    "read past a buffer": ("gpu_kernels.c", "load_given(i)", "load_given(i + 4096)", "outside its buffers"),
    "write past an array": ("gpu_kernels.c", "values[LOCAL_ID(0)] =", "values[LOCAL_ID(0) + 1] =", "past an array"),
    "large group memory": ("gpu_kernels.c", "values[GROUP_X];", "values[8193];", "over 32 KiB"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_shows(tmp_path, play, plugin_copy, fault):
    if fault in ("no barrier after staging", "cast to another space"):
        play("apple5")  # where the product takes the plain kernel
    *patch, sign = FAULTS[fault]
    assert sign in complaint_about_a_product(tmp_path, plugin_copy.build(tmp_path, *patch), *OPTIONS)
