"""Backend `opencl` and its driver: devices, calls, failures and the program cache. opencl_shim.c plays the drivers."""

from collections import Counter

import numpy as np
import pytest
from opencl import OPTIONS, compiled_kernels, shim_library
from support import SANITIZED, miai, miai_json, node, write_inputs, write_manifest

pytestmark = pytest.mark.pocl

X = np.arange(-7, 8, dtype=np.float32).reshape(3, 5)


class Job:
    """A model of two inputs, two outputs and two kernels."""

    def __init__(self, folder):
        inputs = {"x": X, "y": X.T}
        self.model = write_manifest(folder, inputs, [node("Neg", "x", "a"), node("Abs", "y", "b")], ["a", "b"])
        self.given, self.results = write_inputs(folder / "in", inputs), folder / "out"

    def run(self, *options, status=0, **variables):
        """Checks the results, and returns standard error."""
        arguments = [self.model, "--input-dir", self.given, "--output-dir", self.results, *options]
        done = miai("run", *arguments, status=status, env=variables)
        for name, expected in {"a": -X, "b": abs(X.T)}.items() if status == 0 else []:
            np.testing.assert_array_equal(np.load(self.results / f"{name}.npy"), expected)
            (self.results / f"{name}.npy").unlink()
        return done.stderr

    def taken(self, *options, **variables):
        """The first backend of the session, and its device."""
        first = miai_json("info", self.model, *options, env=variables)["session"]["backends"][0]
        return first["name"], first["device"]


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Preloads the shim. The value is a function that counts the calls since it was last used."""
    log = tmp_path / "calls.txt"
    monkeypatch.setenv("LD_PRELOAD", str(shim_library()))
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0", prepend=":")
    monkeypatch.setenv("SHIM_LOG", str(log))

    def take():
        counts = Counter(log.read_text().split())
        log.write_text("")
        return counts

    return take


def machine(kinds):
    return {"SHIM_DEVICES": kinds, "POCL_DEVICES": " ".join(["pthread"] * len(kinds))}


def listed(**variables):
    return next(each for each in miai_json("backends", env=variables)["backends"] if each["name"] == "opencl")


# ---- Devices


def test_without_a_driver(job, tmp_path):
    (tmp_path / "none").mkdir()
    none = {"OCL_ICD_VENDORS": str(tmp_path / "none")}
    assert "no OpenCL driver is installed" in listed(**none)["error"]
    assert "no OpenCL driver is installed" in job.run(*OPTIONS, status=3, **none)
    assert job.run(**none) == ""


def test_devices_are_listed_with_their_kinds(calls):
    devices = listed(**machine("cid"))["devices"]
    assert [each["kind"] for each in devices] == ["other", "integrated_gpu", "discrete_gpu"]
    assert [each["name"] for each in devices[1:]] == ["Onboard Chip 4200", "Graphics Card 4300"]


@pytest.mark.parametrize(
    ("kinds", "options", "expected"),
    [
        ("cidd", OPTIONS, "Graphics Card 4300"),
        ("ci", OPTIONS, "Onboard Chip 4200"),
        ("id", (), "Graphics Card 4200"),
        ("id", ("--device", "onboard"), "Onboard Chip 4100"),
        ("did", (*OPTIONS, "--device", "1"), "Onboard Chip 4200"),
        ("did", (*OPTIONS, "--device", "4300"), "Graphics Card 4300"),
    ],
)
def test_choosing_a_device(job, calls, kinds, options, expected):
    assert job.taken(*options, **machine(kinds)) == ("opencl", expected)


def test_verbose_says_which_device_was_taken_and_why(job, calls):
    assert "taking Graphics Card 4200, the first of its strongest kind" in job.run("--verbose", **machine("id"))
    assert "taking Onboard Chip 4100, as `device` says" in job.run("--verbose", "--device", "chip", **machine("id"))


def test_auto_leaves_processors_and_integrated_gpus_alone(job, calls):
    assert job.taken(**machine("ci"))[0] != "opencl"


@pytest.mark.parametrize("device", ["2", "Abacus"])
def test_an_unknown_device_lists_the_known_ones(job, calls, device):
    message = job.run(*OPTIONS, "--device", device, status=3, **machine("id"))
    assert f"no device '{device}'" in message
    assert "0: Onboard Chip 4100" in message and "1: Graphics Card 4200" in message


def test_a_device_that_computes_wrongly_is_refused(job, calls):
    (device,) = listed()["devices"]
    message = job.run(*OPTIONS, status=3, SHIM_CORRUPT="1")
    for part in [device["name"], device["driver"], "known-answer test", "-41", "--backend cpu"]:
        assert part in message


def test_auto_passes_over_a_wrong_gpu_with_a_warning(job, calls):
    message = job.run(SHIM_CORRUPT="1", **machine("d"))
    assert "not using the GPU" in message and "known-answer test" in message


@pytest.mark.parametrize("options", [(), OPTIONS, ("--device", "card")], ids=["auto", "backend", "device"])
def test_a_device_with_opencl_1_1_is_passed_over_for_the_next(job, calls, options):
    assert job.taken(*options, **machine("od")) == ("opencl", "Graphics Card 4200")
    (warning,) = job.run(*options, **machine("od")).splitlines()
    assert "passing over a device" in warning and "Card 4100" in warning and "only OpenCL 1.1 Mesa" in warning


def test_a_device_that_was_named_is_not_replaced(job, calls):
    assert "only OpenCL 1.1 Mesa" in job.run(*OPTIONS, "--device", "0", status=3, **machine("od"))


# ---- Calls


def assert_all_released(counts):
    for released, created in {
        "Context": ["Context"],
        "CommandQueue": ["CommandQueue"],
        "MemObject": ["Buffer"],
        "Program": ["ProgramWithSource", "ProgramWithBinary"],
        "Kernel": ["Kernel"],
    }.items():
        assert counts[f"clRelease{released}"] == sum(counts[f"clCreate{name}"] for name in created), released
    assert counts["clReleaseEvent"] == counts["event"]


def test_a_run_is_one_upload_one_download_and_one_wait(job, calls):
    job.run(*OPTIONS)
    calls()
    job.run(*OPTIONS)
    one_run = calls()
    further_runs = miai_json("bench", job.model, *OPTIONS, "--seconds", "0.01")["run_count"]
    many_runs = calls()
    each = {
        "clEnqueueWriteBuffer": 1,
        "clEnqueueNDRangeKernel": 2,
        "clEnqueueReadBuffer": 1,
        "clFlush": 1,
        "clWaitForEvents": 1,
        "event": 4,
        "clReleaseEvent": 4,
    }
    assert many_runs - one_run == {name: count * further_runs for name, count in each.items()}
    assert_all_released(many_runs)


# A function, the code that it fails with, and what the message must hold.
FAILURES = [
    ("clCreateContext", -2, ["opening the device", "CL_DEVICE_NOT_AVAILABLE", "lack access"]),
    ("clCreateCommandQueue", -6, ["CL_OUT_OF_HOST_MEMORY"]),
    ("clCreateBuffer", -4, ["making a buffer", "CL_MEM_OBJECT_ALLOCATION_FAILURE", "smaller batch"]),
    ("clEnqueueMapBuffer", -12, ["CL_MAP_FAILURE"]),
    ("clCreateKernel", -46, ["CL_INVALID_KERNEL_NAME"]),
    ("clEnqueueWriteBuffer", -5, ["uploading", "CL_OUT_OF_RESOURCES"]),
    ("clEnqueueNDRangeKernel", -54, ["starting a kernel", "CL_INVALID_WORK_GROUP_SIZE"]),
    ("clEnqueueReadBuffer", -5, ["downloading", "watchdog"]),
    ("clFlush", -9999, ["(-9999)", "--backend cpu"]),
]


@pytest.mark.parametrize(("function", "code", "parts"), FAILURES, ids=[each[0] for each in FAILURES])
@pytest.mark.parametrize("which", ["last", pytest.param("every", marks=pytest.mark.full)])
def test_a_failed_call_is_a_message_and_leaks_nothing(job, calls, function, code, parts, which):
    job.run(*OPTIONS)
    count = calls()[function]
    for nth in range(1, count + 1) if which == "every" else [count]:
        message = job.run(*OPTIONS, status=3, SHIM_FAIL=f"{function} {nth} {code}")
        assert all(part in message for part in parts), message
        assert_all_released(calls())


@pytest.mark.parametrize(
    ("function", "from_end", "action"),
    [
        ("clEnqueueWriteBuffer", 0, "a run"),
        ("clEnqueueNDRangeKernel", 1, "a run"),
        ("clEnqueueReadBuffer", 0, "a run"),
        ("clEnqueueMapBuffer", 0, "making a buffer"),
    ],
)
def test_a_command_that_the_device_aborts_is_a_message(job, calls, function, from_end, action):
    job.run(*OPTIONS)
    nth = calls()[function] - from_end
    assert f"{action} failed with CL_OUT_OF_RESOURCES" in job.run(*OPTIONS, status=3, SHIM_ABORT=f"{function} {nth} -5")
    assert_all_released(calls())


def test_a_kernel_that_does_not_compile_is_named(job, calls, tmp_path):
    message = job.run(*OPTIONS, status=3, SHIM_FAIL="clBuildProgram 2 -11", MIAI_CACHE_DIR=str(tmp_path / "empty"))
    assert "could not compile kernel elementwise" in message and "--backend cpu" in message
    assert_all_released(calls())


# ---- The program cache


def compiled(job, cache, **variables):
    return compiled_kernels(job.run(*OPTIONS, "--verbose", MIAI_CACHE_DIR=str(cache), **variables))


def test_a_damaged_program_is_only_a_miss(job, tmp_path):
    cache, kernels = tmp_path / "cache", ["known_answer", "elementwise", "elementwise"]
    assert compiled(job, cache) == kernels
    assert compiled(job, cache) == []
    files = sorted((cache / "kernels/opencl").iterdir())
    first, second, third = (path.read_bytes() for path in files)
    flipped = third[:-100] + bytes([third[-100] ^ 1]) + third[-99:]
    for contents in [(first[: len(first) // 2], b"", flipped), (second, third, first)]:
        for path, content in zip(files, contents, strict=True):
            path.write_bytes(content)
        log = job.run(*OPTIONS, "--verbose", MIAI_CACHE_DIR=str(cache))
        assert compiled_kernels(log) == kernels and log.count(f"ignoring a damaged entry in {cache}") == 3
    assert compiled(job, cache) == []


@pytest.mark.parametrize("function", ["clCreateProgramWithBinary", "clBuildProgram"])
def test_a_program_that_the_driver_refuses_is_only_a_miss(job, calls, function):
    job.run(*OPTIONS)
    log = job.run(*OPTIONS, "--verbose", SHIM_FAIL=f"{function} 1 -42")
    assert compiled_kernels(log) == ["known_answer"] and "that the driver refuses" in log
    assert_all_released(calls())


@pytest.mark.skipif(SANITIZED, reason="another test compiles under the sanitizers")
def test_another_device_or_driver_gets_its_own_programs(job, calls, tmp_path):
    cache = tmp_path / "cache"
    kernels = compiled(job, cache, **machine("d"))
    assert kernels and compiled(job, cache, **machine("d")) == []
    assert compiled(job, cache, **machine("i")) == kernels
    assert compiled(job, cache, **machine("d"), SHIM_DRIVER="99.1") == kernels


def test_an_unwritable_cache_warns_once(job, tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    (warning,) = job.run(*OPTIONS, MIAI_CACHE_DIR=str(tmp_path / "file/cache")).splitlines()
    assert "compiled at every start" in warning and str(tmp_path / "file") in warning and "cache_dir" in warning
