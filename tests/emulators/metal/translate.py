"""Usage: translate.py OUTPUT. Compiles the Metal source on standard input to a shared object for the emulator."""

import os
import re
import shlex
import subprocess
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
END_OF_LIBRARY = "typedef void _end_of_metal_stdlib;"
SPACE = "device|constant|threadgroup|thread"

CLANG = """clang++ -x c++ -std=c++14 -nostdinc -fsigned-char -fno-exceptions -fno-rtti -ferror-limit=3
    -Xclang -fnative-half-type -Xclang -fnative-half-arguments-and-returns -flax-vector-conversions=none"""
PREPROCESS = f"-E -P -Werror=macro-redefined -I {shlex.quote(HERE)}"
# An unused value is what OpenCL's vector literal, (float4)(a, b, c, d), is in C++.
CHECK = """-fsyntax-only -Wno-everything -Werror=unused-value -Werror=return-type -Werror=c++11-narrowing
    -Werror=vla -Werror=zero-length-array -Werror=c99-extensions -Dthread= -D_shared='static threadgroup'
    -Ddevice=__attribute__((address_space(1))) -Dconstant='const __attribute__((address_space(2)))'
    -Dthreadgroup=__attribute__((address_space(3)))"""
BUILD = """-w -shared -fPIC -nostdlib -fvisibility=hidden -mfma -mf16c -ffp-contract=off -fno-math-errno
    -fno-strict-aliasing -fwrapv -fsanitize=array-bounds,shift-exponent -fsanitize-trap=all
    -Ddevice= -Dconstant=const -Dthreadgroup= -Dthread=
    -D_shared='static __attribute__((used, section("group_memory")))' """

TYPE = r"(?:packed_)?(?:void|bool|u?char|u?short|u?int|u?long|half|float|size_t|simdgroup_\w+8x8)[234]?"
GROUP_LIMIT = r"\[\[\s*max_total_threads_per_threadgroup\(([\d\s*]+)\)\s*\]\]"
INDICES = {"thread_position_in_threadgroup": "in_group", "threadgroup_position_in_grid": "of_group"}


def clang(text, flags, *more):
    done = subprocess.run([*shlex.split(f"{CLANG} {flags}"), *more, "-"], input=text, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(1)
    return done.stdout


def refuse_what_only_cpp_allows(code):
    if found := re.search(
        r"\b(double|long\s+long|goto|new|delete|register|vertex|fragment|__builtin_(?!inff|nanf)\w+)\b", code
    ):
        sys.exit(f"error: '{found[1]}' cannot be used in Metal")
    types = "|".join([TYPE, *re.findall(r"(?:\btypedef [\w ]+|^\}) (\w+);", code, re.MULTILINE)])
    for found in re.finditer(rf"((?:\w+\s+)*(?:{types})\b(?:\s+\w+)*?\s*[*&])", code):
        words = re.findall(r"\w+", found[1])
        is_type = re.fullmatch(types, [word for word in words if word != "const"][-1])
        if is_type and not re.match(r"\w", code[found.start() - 1]) and not set(words) & set(SPACE.split("|")):
            sys.exit(f"error: '{found[1].strip()}' must have an address space")


def read_parameters(parameters):
    """The arguments of a call to the kernel, and its rows of kernel_info.bindings by index."""
    arguments, bindings = [], {}
    for parameter in parameters.split(","):
        found = re.fullmatch(r"\s*(.*?)\s*([*&]?)\s*\w+\s*\[\[\s*(\w+)(?:\((\d+)\))?\s*\]\]\s*", parameter, re.DOTALL)
        kind, mark, attribute, index = found.groups() if found else (None,) * 4
        if attribute in INDICES and kind == "uint3" and not mark:
            arguments.append("uint3{" + ", ".join(f"_place->{INDICES[attribute]}[{axis}]" for axis in range(3)) + "}")
        elif attribute == "buffer" and mark and index and int(index) < 31 and int(index) not in bindings:
            if not re.search(r"\b(device|constant)\b", kind):
                sys.exit(f"error: '{parameter.strip()}' must be in the device or constant address space")
            arguments.append(f"{'*' * (mark == '&')}({kind} *)_arguments[{index}]")
            is_written = not re.search(r"\b(const|constant)\b", kind)
            bindings[int(index)] = f"{{1, {int(is_written)}, {f'sizeof({kind})' if mark == '&' else 0}}}"
        else:
            sys.exit(f"error: bad attribute on '{parameter.strip()}'")
    return arguments, bindings


def entry_point(name, parameters, threads, code):
    """The kernel_info of kernel.h."""
    arguments, bindings = read_parameters(parameters)
    features = [r"\b(threadgroup_barrier|simd_\w+|simdgroup_\w+)\b", r"\bsimdgroup_(?!barrier)", r"\bu?long\b|\dU?L\b"]
    meets, matrices, int64 = (int(bool(re.search(feature, code))) for feature in features)
    return f"""
        extern char __start_group_memory[] __attribute__((weak)), __stop_group_memory[] __attribute__((weak));
        static void _run_thread(void *const *_arguments, const thread_place *_place) {{
            ::{name}({", ".join(arguments)});
        }}
        extern "C" __attribute__((visibility("default"))) const kernel_info emulator_kernel = {{
            {{"{name}", _run_thread, __start_group_memory, __stop_group_memory, {meets}}}, {matrices}, {int64},
            {threads}, {{{", ".join(bindings.get(index, "{}") for index in range(31))}}}}};
    """


def translate(source, output):
    if re.search(r"^\s*#\s*define", source.partition("<metal_stdlib>")[0], re.MULTILINE):
        sys.exit("error: a macro that is defined before <metal_stdlib> may change what Apple's headers mean")
    library, _, code = clang(source, PREPROCESS).partition(END_OF_LIBRARY)
    refuse_what_only_cpp_allows(code)
    heads = list(re.finditer(rf"(?:{GROUP_LIMIT}\s*)?\bkernel\s+void\s+(\w+)\s*\(([^{{]*)\)\s*\{{", code))
    if len(heads) != 1:
        sys.exit("error: the source must include <metal_stdlib> and define one kernel")
    threads, name, parameters = heads[0].groups()
    if not threads:  # Metal would choose registers first, and a limit on threads to suit them
        sys.exit("error: the kernel does not declare its max_total_threads_per_threadgroup")
    entry = entry_point(name, parameters, threads, code)
    # Only the kernel's body may declare threadgroup variables; any others fail the check.
    body = re.sub(r"\bthreadgroup(?=\s[\w\s]+[\[;])", "_shared", code[heads[0].end() :])
    plain_parameters = re.sub(r"\[\[.*?\]\]", "", parameters)
    code = f"{code[: heads[0].start()]}static void {name}({plain_parameters}) {{{body}"

    cast = rf"\((?:const\s+)?({SPACE})\b[\w\s]+\*\s*\)"
    clang(library + re.sub(cast, r"\g<0>(const \1 void *)(_into_\1)", code), CHECK)

    # Compiling costs more than running, except for kernels that ask for unrolling, which do the heavy work.
    code, unrolled = re.subn(r"#pragma unroll.*", "", code)
    os.makedirs(os.path.dirname(output), exist_ok=True)
    temporary = f"{output}.{os.getpid()}"
    clang(library + code + entry, BUILD, "-O1" if unrolled else "-O0", "-o", temporary)
    os.rename(temporary, output)


if __name__ == "__main__":
    translate(sys.stdin.read(), sys.argv[1])
