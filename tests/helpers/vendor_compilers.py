"""GPU vendors' compilers, which need no GPU, and what they report about a kernel. scripts/common.sh installs them."""

import ctypes
import dataclasses
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import CACHE

CLANG = "clang-15"  # the release that can read Debian's device libraries
AMD_LIBRARIES = ["opencl", "ocml", "ockl", "oclc_isa_version_1030", "oclc_abi_version_400", "oclc_daz_opt_off"]
AMD_LIBRARIES += ["oclc_correctly_rounded_sqrt_on", "oclc_finite_only_off", "oclc_unsafe_math_off"]
AMD_LIBRARIES += ["oclc_wavefrontsize64_off"]


@dataclasses.dataclass(frozen=True)
class Usage:
    registers: int  # of one thread
    spill_bytes: int
    stack_bytes: int  # a thread's private memory outside registers, which AMD calls scratch
    shared_bytes: int
    vector_loads: int  # instructions that read at least 8 bytes of global memory for a thread
    scalar_loads: int
    matrix_instructions: int
    has_tf32: bool
    instructions: int


def count(pattern, text):
    return len(re.findall(pattern, text, re.MULTILINE))


def total(pattern, text):
    return sum(map(int, re.findall(pattern, text)))


def only(pattern, text):
    """Raises if a compiler's report has changed its form, where `total` would give 0."""
    (found,) = re.findall(pattern, text)
    return int(found)


def tool(*command, folder, **variables):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, env={**os.environ, **variables})
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def prefix(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


def installed(pattern, package):
    found = sorted(Path("/usr/lib").glob(pattern))
    if not found or not shutil.which(CLANG):
        pytest.skip(f"{CLANG} or {package} is not installed")
    return found[0]


def linking(*bitcode):
    return [word for path in bitcode for word in ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", path)]


@functools.cache
def nvrtc():
    libraries = prefix("MIAI_TEST_NVIDIA") / "lib"
    ctypes.CDLL(next(libraries.glob("libnvrtc-builtins.so.*")))  # NVRTC opens it by name
    return ctypes.CDLL(next(libraries.glob("libnvrtc.so.*")))


def nvrtc_text(program, what):
    size = ctypes.c_size_t()
    getattr(nvrtc(), f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc(), f"nvrtcGet{what}")(program, text)
    return text.value.decode()


def ptx_of(source, options):
    """A virtual architecture stops NVRTC before its own copy of ptxas."""
    words = [option.replace("=sm_", "=compute_").encode() for option in options]
    program = ctypes.c_void_p()
    assert nvrtc().nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None) == 0
    try:
        status = nvrtc().nvrtcCompileProgram(program, len(words), (ctypes.c_char_p * len(words))(*words))
        assert status == 0, f"NVRTC failed:\n{nvrtc_text(program, 'ProgramLog')}"
        return nvrtc_text(program, "PTX")
    finally:
        nvrtc().nvrtcDestroyProgram(ctypes.byref(program))


def assemble_ptx(ptx, architecture, folder, dynamic_shared_bytes=0):
    (folder / "kernel.ptx").write_text(ptx)
    ptxas = prefix("MIAI_TEST_NVIDIA") / "bin/ptxas"
    report = tool(ptxas, "-v", "--fmad=false", f"-arch={architecture}", "kernel.ptx", folder=folder)
    vector_loads = count(r"\bld\.global\S*\.(v[24]\.[a-z](32|64)|v4\.[a-z]16|[a-z]64)\s", ptx)
    assert "bytes spill stores" in report and "bytes stack frame" in report, report
    usage = Usage(
        registers=only(r"Used (\d+) registers", report),
        spill_bytes=total(r"(\d+) bytes spill stores", report),
        stack_bytes=total(r"(\d+) bytes stack frame", report),
        shared_bytes=total(r"(\d+) bytes smem", report) + dynamic_shared_bytes,
        vector_loads=vector_loads + count(r"\bcp\.async\.c[ag]\.shared", ptx),
        scalar_loads=count(r"\bld\.global", ptx) - vector_loads,
        matrix_instructions=count(r"\b(mma\.sync|wmma\.mma|wgmma\.mma_async)", ptx),
        has_tf32="tf32" in ptx,
        instructions=count(r"^\s+[@a-z].*;$", ptx),
    )
    return usage, ptx


def compile_cuda(source, options, folder):
    architecture = re.search(r"=(sm_\d+)", " ".join(options))[1]
    return assemble_ptx(ptx_of(source, options), architecture, folder, total(r"#define LOCAL_BYTES \(?(\d+)", source))


def compile_nvidia_opencl(source, options, folder):
    """NVIDIA's own OpenCL compiler comes only with the driver. It too is LLVM, followed by ptxas."""
    command = [CLANG, "-x", "cl", *options, "-O3", "-target", "nvptx64--nvidiacl", "-march=sm_86", "-cl-no-stdinc"]
    command += ["-Dcl_clang_storage_class_specifiers", "-include", "clc/clc.h"]
    command += linking(installed("clc/nvptx64--nvidiacl.bc", "libclc-15"))
    (folder / "kernel.cl").write_text(source)
    tool(*command, "-S", "kernel.cl", folder=folder)
    return assemble_ptx((folder / "kernel.s").read_text(), "sm_86", folder)


def compile_amd(source, options, folder):
    libraries = installed("*/amdgcn/bitcode", "rocm-device-libs")
    command = [CLANG, "-x", "cl", *options, "-O3", "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx1030", "-nogpulib"]
    (folder / "kernel.cl").write_text(source)
    tool(*command, *linking(*(libraries / f"{name}.bc" for name in AMD_LIBRARIES)), "-S", "kernel.cl", folder=folder)
    text = (folder / "kernel.s").read_text()
    vector_loads = count(r"^\s+global_load_dwordx[234]", text)
    usage = Usage(
        registers=only(r"\.vgpr_count: +(\d+)", text),
        spill_bytes=4 * only(r"\.vgpr_spill_count: +(\d+)", text),  # scalar registers spill to vector ones
        stack_bytes=only(r"\.private_segment_fixed_size: +(\d+)", text),
        shared_bytes=only(r"\.group_segment_fixed_size: +(\d+)", text),
        vector_loads=vector_loads,
        scalar_loads=count(r"^\s+global_load_", text) - vector_loads,
        matrix_instructions=count(r"^\s+v_(wmma|mfma)", text),
        has_tf32=False,
        instructions=count(r"^\s+(v|s|ds|global|buffer)_", text),
    )
    return usage, text


def compile_intel(source, options, folder):
    root = prefix("MIAI_TEST_OCLOC")
    libraries = [path for pattern in ["usr/lib", "usr/lib/*-linux-gnu"] for path in root.glob(pattern)]
    variables = {"LD_LIBRARY_PATH": ":".join(map(str, libraries)), "IGC_ShaderDumpEnable": "1"}
    (folder / "kernel.cl").write_text(source)
    command = [root / "usr/bin/ocloc", "compile", "-file", "kernel.cl", "-device", "dg2", "-options", " ".join(options)]
    tool(*command, folder=folder, IGC_DumpToCurrentDir="1", **variables)
    # The compiler tries again after a spill, and keeps its last attempt.
    dump = max(folder.glob("*.asm"), key=lambda path: path.stat().st_mtime_ns)
    text, layout = dump.read_text(), dump.with_suffix(".cos").read_text()
    # A load has its SIMD width, a descriptor that ends in FE for local memory, and the 32-byte registers that it fills.
    loads = re.findall(r"send\.dc\d \((\d+)\|.* 0x\w{6}(?!FE)\w\w +(?:{.*} )?//.* rd:(\d+); (?!oword).* read", text)
    vector_loads = sum(32 * int(registers) >= 8 * max(int(width), 8) for width, registers in loads)
    usage = Usage(
        registers=only(r"numGRF=(\d+)", text),
        spill_bytes=total(r"//\.spill size (\d+)", text),
        stack_bytes=total(r"PerThreadPrivateMemorySize *= (\d+)", layout),
        shared_bytes=total(r"TotalInlineLocalMemorySize *= (\d+)", layout),
        vector_loads=vector_loads,
        scalar_loads=len(loads) - vector_loads,
        matrix_instructions=count(r"\bdpas", text),
        has_tf32=False,
        instructions=count(r"\(\d+\|M\d+\)", text),
    )
    return usage, text


COMPILERS = {
    "sm_75": compile_cuda,
    "sm_80": compile_cuda,
    "sm_90": compile_cuda,
    "gfx1030": compile_amd,
    "dg2": compile_intel,
    "nvidia-opencl": compile_nvidia_opencl,
}


@functools.cache
def toolchain(target):
    """What a result depends on besides the kernel. The prefixes have their versions in their names."""
    if COMPILERS[target] is compile_cuda:
        version = prefix("MIAI_TEST_NVIDIA").resolve().name
    elif COMPILERS[target] is compile_intel:
        version = prefix("MIAI_TEST_OCLOC").resolve().name
    else:
        installed(*(["*/amdgcn", "rocm-device-libs"] if target == "gfx1030" else ["clc", "libclc-15"]))
        version = tool(CLANG, "--version", folder=None)
    return [target, version, Path(__file__).read_text()]


def assembly_path(target, kernel):
    key = json.dumps([toolchain(target), kernel.options, kernel.source])
    return CACHE / "kernels" / target / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.s"


def usage_of(target, kernel):
    path = assembly_path(target, kernel)
    if not path.with_suffix(".json").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            usage, assembly = COMPILERS[target](kernel.source, kernel.options, Path(folder))
            for suffix, text in [(".s", assembly), (".json", json.dumps(dataclasses.asdict(usage)))]:
                Path(folder, "draft").write_text(text)
                Path(folder, "draft").replace(path.with_suffix(suffix))
    return Usage(**json.loads(path.with_suffix(".json").read_text()))


def usages_of(target, kernels):
    toolchain(target)  # a skip must come from the test's own thread
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(functools.partial(usage_of, target), kernels))
