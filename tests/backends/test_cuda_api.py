"""Backend cuda declares NVIDIA's interfaces itself. These tests hold every declaration to NVIDIA's own headers."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from support import SOURCE

TYPES = (SOURCE / "plugins/cuda/api_types.h").read_text()
FUNCTIONS = (SOURCE / "plugins/cuda/api_functions.h").read_text()

# A section of api_types.h, with its list in api_functions.h and NVIDIA's header.
LIBRARIES = {
    "The driver": ("CUDA_DRIVER_FUNCTIONS", "cuda.h"),
    "NVRTC": ("NVRTC_FUNCTIONS", "nvrtc.h"),
    "cuBLASLt": ("CUBLASLT_FUNCTIONS", "cublasLt.h"),
}


def folder_with(header):
    """cuBLASLt's wheel is too large to install for one header, so that is taken only from a toolkit."""
    for prefix in filter(None, [os.environ.get("MIAI_TEST_NVIDIA"), os.environ.get("CUDA_HOME"), "/usr/local/cuda"]):
        if Path(prefix, "include", header).exists():
            return Path(prefix, "include")
    pytest.skip(f"NVIDIA's {header} is not installed")


def nvidias(header):
    """With this macro, cuda.h declares each function under its exported name, the older versions too."""
    return f"#define __CUDA_API_VERSION_INTERNAL\n#include <{header}>\n"


def compiled(tmp_path, source, header):
    (tmp_path / "check.c").write_text(source)
    command = [*os.environ.get("CC", "cc").split(), "-isystem", folder_with(header), "check.c", "-o", "check"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)


def section(title):
    text = re.sub(r"/\*(?! ----).*?\*/", "", TYPES, flags=re.S)
    return text.split(f"/* ---- {title} ---- */")[1].split("/* ----")[0]


def facts(declarations):
    """An expression for each constant, and for the size and kind of each type and field."""
    found = re.findall(r"(\w+) = \d+", declarations)
    assert len(found) == declarations.count("=")
    types = re.findall(r"^typedef [^{;]*?(\w+);", declarations, re.M)
    structs = re.findall(r"^typedef struct \{(.*?)\} (\w+);", declarations, re.M | re.S)
    assert len(types) + len(structs) == declarations.count("typedef")
    values = [f"*({name} *)0" for name in types]
    for body, name in structs:
        fields = re.findall(r"(\w+)(?:\[\d+\])?;", body)
        found += [f"sizeof({name})", f"_Alignof({name})", *(f"offsetof({name}, {field})" for field in fields)]
        values += [f"(({name} *)0)->{field}" for field in fields]
    return found + [f"{ask}({value})" for value in values for ask in ("sizeof", "KIND")]


def evaluated(tmp_path, start, expressions, header):
    lines = "".join(f'printf("%lld\\n", (long long)({each}));\n' for each in expressions)
    kind = "#define KIND(x) _Generic(x, int: 1, unsigned: 2, float: 3, default: 0)\n"
    source = f"{start}\n#include <stddef.h>\n#include <stdio.h>\n{kind}int main(void) {{\n{lines}}}\n"
    done = compiled(tmp_path, source, header)
    assert done.returncode == 0, done.stderr
    printed = subprocess.run([tmp_path / "check"], capture_output=True, text=True, check=True).stdout
    return dict(zip(expressions, printed.split(), strict=True))


def prototype_faults(tmp_path, functions, title):
    listed, header = LIBRARIES[title]
    check = """
#define CHECK(result, name, parameters) \\
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), #name " differs");
"""
    done = compiled(tmp_path, f"{nvidias(header)}{functions}{check}{listed}(CHECK)\nint main(void) {{}}\n", header)
    return done.stderr if done.returncode else ""


@pytest.mark.parametrize("title", LIBRARIES)
def test_constants_types_and_structs_are_nvidias(tmp_path, title):
    assert re.findall(r"/\* ---- (.*) ---- \*/", TYPES) == list(LIBRARIES)
    header = LIBRARIES[title][1]
    expressions = facts(section(title))
    assert evaluated(tmp_path, TYPES, expressions, header) == evaluated(tmp_path, nvidias(header), expressions, header)


@pytest.mark.parametrize("title", LIBRARIES)
def test_prototypes_are_those_of_the_exported_names(tmp_path, title):
    assert prototype_faults(tmp_path, FUNCTIONS, title) == ""


def test_a_wrong_version_of_a_function_is_seen(tmp_path):
    faults = prototype_faults(tmp_path, FUNCTIONS.replace("cuMemAlloc_v2", "cuMemAlloc"), "The driver")
    assert "cuMemAlloc differs" in faults


def test_only_two_functions_are_older_than_the_headers():
    """Some versions differ in behaviour alone. The newer versions of these two are not in CUDA 11."""
    names = re.findall(r"X\(CUresult, (\w+),", FUNCTIONS)
    header = (folder_with("cuda.h") / "cuda.h").read_text()
    exported = dict(re.findall(r"^#define (cu\w+) +(?:__CUDA_API_PT\w+\()?(cu\w+)", header, re.M))
    older = {name for name in names if exported.get(name.removesuffix("_v2"), name) != name}
    assert older <= {"cuEventElapsedTime", "cuGraphAddKernelNode"}
