"""Usage: translate.py OUTPUT. Compiles the CUDA source on standard input to a shared object for the emulator."""

import hashlib
import os
import re
import shlex
import subprocess
import sys
from collections import namedtuple

HERE = os.path.dirname(os.path.abspath(__file__))
END_OF_BUILTINS = "typedef void _end_of_builtins;"

CLANG = """clang++ -x c++ -std=c++17 -nostdinc -fno-exceptions -fno-rtti -ferror-limit=3
    -Xclang -fnative-half-type -Xclang -fnative-half-arguments-and-returns"""
PREPROCESS = f"-E -P -Werror=macro-redefined -I {shlex.quote(HERE)} -include builtins"
BUILD = """-Wno-everything -Werror=return-type -Werror=c++11-narrowing -Werror=vla -Werror=zero-length-array
    -shared -fPIC -nostdlib -fno-plt -fvisibility=hidden -mfma -mf16c -ffp-contract=off -fno-math-errno
    -fno-strict-aliasing -fwrapv -fsanitize=alignment,array-bounds,shift-exponent -fsanitize-trap=all"""

STRING = r'"(?:[^"\\]|\\.)*"'
REGISTER_TYPES = {"h": "unsigned short", "r": "unsigned", "f": "unsigned", "l": "unsigned long"}


def fail(message):
    sys.exit(f"error: {message}")


def clang(text, flags, *more):
    done = subprocess.run([*shlex.split(f"{CLANG} {flags}"), *more, "-"], input=text, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(1)
    return done.stdout


def split(text, separator):
    """Splits at each separator outside strings and brackets, up to the first bracket that closes too many.

    Returns the parts, and the text after that bracket."""
    parts, start, depth = [], 0, 0
    for token in re.finditer(rf"{STRING}|[][(){{}}]|{separator}|\Z", text):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if depth < 0 or not token[0] or (depth == 0 and token[0] == separator):
            parts.append(text[start : token.start()].strip())
            start = token.end()
            if token[0] != separator:
                break
    return parts, text[start:]


# ---- PTX

# An operand's form is a constraint letter for a register, n for a constant, {rr} for a vector and [r] for an address.
# With "rn" either will do. The first `written` operands are results. `emit` takes the flat list of registers.
Instruction = namedtuple("Instruction", "architecture forms written emit needs", defaults=[()])


def in_warp(action, results, operands):
    return "".join(
        [
            "const int _lane = emulator_lane();",
            *(f"emulator_warp.operands[{i}][_lane] = {each};" for i, each in enumerate(operands)),
            f"emulator_meet_for({action}, __COUNTER__);",
            *(f"{each} = emulator_warp.results[{i}][_lane];" for i, each in enumerate(results)),
        ]
    )


def mma(architecture, k):
    forms = ["{ffff}", "{" + "r" * (k // 4) + "}", "{" + "r" * (k // 8) + "}", "{ffff}"]
    return Instruction(architecture, forms, 1, lambda r: in_warp(f"emulator_mma_m16n8k{k}", r[:4], r[4:]))


def ldmatrix(count, is_transposed):
    def emit(r):
        return in_warp("emulator_ldmatrix", r[:-1], [r[-1], count, int(is_transposed)])

    return Instruction(75, ["{" + "r" * count + "}", "[r]"], 1, emit, ["volatile"])


def copy_async(sizes):
    def emit(r):
        allowed = " || ".join(f"{r[2]} == {size}" for size in sizes)
        return f'static_assert({allowed}, "bad size of cp.async"); emulator_copy_async({", ".join(r)});'

    return Instruction(80, ["[r]", "[l]", "n", "rn"], 0, emit)


def pair_of_halves(r):
    return f"{r[0]} = emulator_pair_of_halves(__uint_as_float({r[1]}), __uint_as_float({r[2]}));"


INSTRUCTIONS = {
    "cvt.f32.f16": Instruction(0, ["f", "h"], 1, lambda r: f"{r[0]} = _widen({r[1]});"),
    "cvt.rn.f16.f32": Instruction(0, ["h", "f"], 1, lambda r: f"{r[0]} = _narrow({r[1]});"),
    "cvt.rn.f16x2.f32": Instruction(80, ["r", "f", "f"], 1, pair_of_halves),
    "ex2.approx.ftz.f32": Instruction(0, ["f", "f"], 1, lambda r: f"{r[0]} = _flushed_exp2({r[1]});"),
    "rcp.approx.ftz.f32": Instruction(0, ["f", "f"], 1, lambda r: f"{r[0]} = _rough_reciprocal({r[1]});"),
    "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32": mma(75, 8),
    "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32": mma(80, 16),
    **{
        f"ldmatrix.sync.aligned.m8n8.x{count}{trans}.shared.b16": ldmatrix(count, bool(trans))
        for count in (1, 2, 4)
        for trans in ("", ".trans")
    },
    "cp.async.ca.shared.global": copy_async([4, 8, 16]),
    "cp.async.cg.shared.global": copy_async([16]),
    "cp.async.commit_group": Instruction(80, [], 0, lambda r: "emulator_commit_group();"),
    "cp.async.wait_group": Instruction(80, ["n"], 0, lambda r: f"emulator_wait_group({r[0]});", ["memory"]),
}

Operand = namedtuple("Operand", "access letter expression")


def read_operands(text, accesses):
    operands = []
    for each in filter(None, split(text, ",")[0]):
        found = re.fullmatch(r'"([=+]?)([hrfln])"\s*(\(.*\))', each, re.DOTALL)
        if not found or found[1] not in accesses:
            fail(f"bad asm operand {each}")
        operands.append(Operand(*found.groups()))
    return operands


def registers_of(text, form, is_written, operands):
    """The C++ names of the registers in one operand of an instruction, which must have this form."""
    brackets = form[0] + form[-1] if form[0] in "{[" else ""
    names = [each.strip() for each in (text[1:-1] if brackets else text).split(",")]
    letters = list(form[1:-1]) if brackets else [form]
    if len(names) != len(letters) or (brackets and text[0] + text[-1] != brackets):
        fail(f"the PTX operand {text} should have the form {form}")
    for name, allowed in zip(names, letters, strict=True):
        number = re.fullmatch(r"%(\d+)", name)
        if number and int(number[1]) < len(operands):
            operand = operands[int(number[1])]
        else:
            operand = Operand("", "n" if name.isdigit() else "?", name)
        if operand.letter not in allowed:
            fail(f"the PTX operand {name} in {text} should have the constraint {allowed}")
        if is_written and not operand.access:
            fail(f"the PTX operand {name} is written, but is no output")
    return [name.replace("%", "_r") for name in names]


def declaration(index, operand):
    """An output that is only written starts as poison, so that an instruction that reads it shows."""
    if operand.letter == "n":
        return f"constexpr long _r{index} = {operand.expression};"
    kind = REGISTER_TYPES[operand.letter]
    value = "-1" if operand.access == "=" else f"_read_operand<'{operand.letter}', {kind}>({operand.expression})"
    return f"{kind} _r{index} = {value};"


def translate_asm(is_volatile, sections):
    """C++ for an asm statement, and the least architecture that has its instruction."""
    strings, outputs, inputs, clobbers = (sections + [""] * 3)[:4]
    text = re.sub(r"\\[nt]", " ", "".join(each[1:-1] for each in re.findall(STRING, strings)))
    found = re.fullmatch(r"\s*([\w.]+)\s*([^;]*);\s*", text)
    if not found or found[1] not in INSTRUCTIONS:
        fail(f"the emulator does not know the PTX instruction '{text}'")
    instruction, given = INSTRUCTIONS[found[1]], list(filter(None, split(found[2], ",")[0]))
    if len(given) != len(instruction.forms):
        fail(f"{found[1]} takes {len(instruction.forms)} operands")
    for need in instruction.needs:
        if not {"volatile": is_volatile, "memory": '"memory"' in clobbers}[need]:
            fail(f"the compiler may move {found[1]} unless it is marked '{need}'")
    operands = read_operands(outputs, ["=", "+"]) + read_operands(inputs, [""])
    registers = []
    for i, (each, form) in enumerate(zip(given, instruction.forms, strict=True)):
        registers += registers_of(each, form, i < instruction.written, operands)
    before = "".join(declaration(i, each) for i, each in enumerate(operands))
    after = "".join(
        f"_write_operand<'{each.letter}'>({each.expression}, _r{i});" for i, each in enumerate(operands) if each.access
    )
    return f"do {{ {before} {instruction.emit(registers)} {after} }} while (0)", instruction.architecture


def translate_each_asm(code):
    done, least_architecture = "", 0
    while found := re.search(r"\b(?:asm|__asm__)\s*(volatile|__volatile__)?\s*\(", code):
        done += code[: found.start()]
        sections, code = split(code[found.end() :], ":")
        statement, architecture = translate_asm(bool(found[1]), sections)
        done += statement
        least_architecture = max(least_architecture, architecture)
    return done + code, least_architecture


# ---- The kernel


def take_launch_bounds(code):
    before, found, rest = code.partition("__launch_bounds__")
    if not found:
        return code, "1024"
    arguments, rest = split(rest.partition("(")[2], ",")
    return before + rest, arguments[0]


def translate_shared_memory(body):
    """Each array is aligned only as it asks, where x86-64 would give it 16 bytes. Also returns how many there are."""
    dynamic = r"\1 *const \2 = (\1 *)emulator_dynamic_shared()"
    body = re.sub(r"\bextern\s+__shared__\s+([^;\[]+?)\s*(\w+)\s*\[\s*\]", dynamic, body)
    static = r"""static struct alignas(16) { char _before[alignof(\1)]; \1 \2\3; }
        _holds_\2 __attribute__((used, section("group_memory"))); auto &\2 = _holds_\2.\2;"""
    return re.subn(r"\b__shared__\s+([^;\[]+?)\s*(\w+)\s*((?:\[[^;]*)?);", static, body)


def check_each_cast(code):
    """The sanitizer does not check the alignment of a struct that is copied, and a vector is a struct."""
    return re.sub(r"(?<![\w>])\(((?!(?:const )?void\b)\w[\w\s<>,]*)\*\s*\)", r"\g<0>(_aligned_for<\1>)", code)


def entry_point(name, parameters, max_threads, least_architecture, array_count, code):
    """The kernel_info of kernel.h."""
    members = [f"_parameters::{re.findall(r'[A-Za-z0-9_]+', each)[-1]}" for each in parameters]
    arguments = [f"*(decltype({member}) *)_arguments[{i}]" for i, member in enumerate(members)]
    rows = [f"{{sizeof({member}), __is_pointer(decltype({member}))}}" for member in members]
    has_meetings = re.search(r"\b(__syncthreads|__syncwarp|__shfl_\w+|emulator_meet_for)\b", code)
    return f"""
        struct _parameters {{ {"".join(f"{each};" for each in parameters)} }};
        extern char __start_group_memory[] __attribute__((weak)), __stop_group_memory[] __attribute__((weak));
        static void _run_thread(void *const *_arguments, const thread_place *) {{
            _kernel({", ".join(arguments)});
        }}
        extern "C" __attribute__((visibility("default"))) const kernel_info emulator_kernel = {{
            {{"{name}", _run_thread, __start_group_memory, __stop_group_memory, {int(bool(has_meetings))}}},
            {max_threads}, {least_architecture}, {int("emulator_mma" in code)}, {array_count},
            {len(rows)}, {{{", ".join(rows)}}}}};
    """


def build(code, flags, output):
    """Sources that differ only before preprocessing, as those for sm_80 and sm_90 do, share one shared object."""
    folder = os.path.dirname(output)
    name = hashlib.sha256(f"{CLANG} {flags} {code}".encode()).hexdigest()[:32] + ".so"
    temporary = f"{output}.{os.getpid()}"
    os.makedirs(folder, exist_ok=True)
    if not os.path.exists(os.path.join(folder, name)):
        clang(code, flags, "-o", temporary)
        os.rename(temporary, os.path.join(folder, name))
    os.symlink(name, temporary)
    os.rename(temporary, output)


def translate(source, output):
    builtins, _, code = clang(source, PREPROCESS).partition(END_OF_BUILTINS)
    if found := re.search(r"\b(double|__builtin_\w+)\b", code):
        fail(f"'{found[1]}' cannot be used in a kernel")
    code, least_architecture = translate_each_asm(check_each_cast(code))
    code, max_threads = take_launch_bounds(code)
    heads = list(re.finditer(r'\bextern\s+"C"\s+__global__\s+void\s+(\w+)\s*\(([^{]*)\)\s*\{', code))
    if len(heads) != 1:
        fail('the source must define one kernel, as extern "C"')
    name, parameters = heads[0].groups()
    body, array_count = translate_shared_memory(code[heads[0].end() :])
    entry = entry_point(name, split(parameters, ",")[0], max_threads, least_architecture, array_count, code)
    code = f"{code[: heads[0].start()]}static void _kernel({parameters}) {{{body}"

    # Compiling costs more than running, except for kernels that ask for unrolling, which do the heavy work.
    level = "-O2" if "#pragma unroll" in body else "-O0"
    build(builtins + re.sub(r"#pragma unroll.*", "", code) + entry, f"{BUILD} {level}", output)


if __name__ == "__main__":
    translate(sys.stdin.read(), sys.argv[1])
