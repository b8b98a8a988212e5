"""The library is written without ONNX Runtime's header. These tests hold its declarations to that header."""

import re
import subprocess

import pytest
from installation import run
from ort_client import CXX, MIAI_LIBRARY, SANITIZER_FLAGS, real_includes
from support import BUILD, SOURCE

LIBRARY = MIAI_LIBRARY / "libonnxruntime.so.1"
COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
SLOTS, TYPES = (COMMENT.sub("", (SOURCE / "onnxruntime" / name).read_text()) for name in ("slots.h", "abi.h"))
KINDS_AND_NAMES = re.findall(r"^([A-Z_]+)\((?:[^,()]+, *)?(\w+)[,)]", SLOTS, re.MULTILINE)

# One function pointer converts to another only if their types are the same but for noexcept.
PRELUDE = """
#include <onnxruntime_c_api.h>
#include <cstddef>
#include <type_traits>

template <typename R, typename... A> R result_of(R (*)(A...));
template <typename Real, typename Ours>
constexpr bool same = std::is_same_v<Real, Ours> ||
    (std::is_function_v<std::remove_pointer_t<Ours>> && std::is_convertible_v<Real, Ours>);

#define PLACE(name) static_assert(offsetof(OrtApi, name) == __COUNTER__ * sizeof(void *), "the place of " #name);
#define DONE(result, name, parameters) \\
    PLACE(name) static_assert(same<decltype(OrtApi::name), result(*) parameters>, "the type of " #name);
#define IGNORED(name, parameters) DONE(OrtStatus *, name, parameters)
#define MISSING_VALUE(result, name) \\
    PLACE(name) static_assert(std::is_same_v<decltype(result_of(OrtApi::name)), result>, "the result of " #name);
#define MISSING(name) MISSING_VALUE(OrtStatus *, name)
#define MISSING_VOID(name) MISSING_VALUE(void, name)
"""


def enum_assertions(name, body):
    for item in body.split(","):
        constant, value = (part.strip() for part in item.split("="))
        right = f"{constant} == {value} && same<decltype({constant}), {name}> && sizeof({name}) == sizeof(int)"
        yield f'static_assert({right}, "the value of {constant}");'


def struct_assertions(name, body):
    yield f"struct Our{name} {{ {body} }};"
    yield f'static_assert(sizeof(Our{name}) == sizeof({name}), "the size of {name}");'
    for declaration in body.split(";")[:-1]:
        field = (re.search(r"\(\*(\w+)\)", declaration) or re.search(r"(\w+)$", declaration))[1]
        place = f"offsetof({name}, {field}) == offsetof(Our{name}, {field})"
        kind = f"same<decltype({name}::{field}), decltype(Our{name}::{field})>"
        yield f'static_assert({place} && {kind}, "the field {field}");'


def type_assertions(types):
    """Every declaration of abi.h must be of a kind that is checked."""
    for text in re.findall(r"(?:[^;{]|\{[^}]*\})+;", re.sub(r"^#.*", "", types, flags=re.MULTILINE)):
        text = " ".join(text.split())
        if found := re.fullmatch(r"typedef (enum|struct) (\w+) \{(.*)\} \2;", text):
            yield from (enum_assertions if found[1] == "enum" else struct_assertions)(found[2], found[3])
        elif found := re.fullmatch(r"typedef struct (\w+) \1;", text):
            yield f"typedef {found[1]} *Known{found[1]};"
        elif found := re.fullmatch(r"typedef [\w *]+\(\*(\w+)\)\(.*\);", text):
            yield text.replace(found[1], f"Our{found[1]}")
            yield f'static_assert(same<{found[1]}, Our{found[1]}>, "the type of {found[1]}");'
        else:
            pytest.fail(f"this test cannot check: {text}")


def differences(slots=SLOTS, types=TYPES):
    """The compiler's errors for these declarations, beside the real header."""
    count = 'static_assert(sizeof(OrtApi) == __COUNTER__ * sizeof(void *), "the number of slots");'
    source = "\n".join([PRELUDE, slots, count, *type_assertions(types)])
    command = [*CXX, *real_includes(), "-w", "-fsyntax-only", "-x", "c++", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    errors = [line for line in done.stderr.splitlines() if "error" in line and not line.startswith(" ")]
    assert bool(errors) == bool(done.returncode), done.stderr
    return errors


@pytest.mark.quick
def test_the_declarations_are_those_of_the_real_header():
    errors = differences()
    assert not errors, "\n".join(errors)


def swapped(text, first, second):
    return re.sub(rf"\b({first}|{second})\b", lambda found: second if found[0] == first else first, text)


PLANTED = {
    "the place of EnableMemPattern": {"slots": swapped(SLOTS, "EnableMemPattern", "DisableMemPattern")},
    "the type of SetIntraOpNumThreads": {"slots": re.sub(r"(SetIntraOpNumThreads,[^)]*)int ", r"\1size_t ", SLOTS)},
    "the result of Node_GetId": {"slots": SLOTS.replace("MISSING(Node_GetId)", "MISSING_VOID(Node_GetId)")},
    "the number of slots": {"slots": SLOTS[: SLOTS.rindex("DONE(")]},
    "the value of ORT_NO_SUCHFILE": {"types": TYPES.replace("ORT_NO_SUCHFILE = 3", "ORT_NO_SUCHFILE = 4")},
    "the field Alloc": {"types": swapped(TYPES, "Alloc", "Reserve")},
    "the type of RunAsyncCallbackFn": {"types": TYPES.replace("OrtValue **outputs", "OrtValue *outputs")},
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_is_found(fault):
    assert any(fault in error for error in differences(**PLANTED[fault]))


def test_no_slot_is_null(client):
    assert client.run("null_slots", 24, len(KINDS_AND_NAMES)) == ["slots != nullptr: 1"]


def test_each_missing_function_says_so_by_name(client):
    missing = {index: name for index, (kind, name) in enumerate(KINDS_AND_NAMES) if kind == "MISSING"}
    assert missing
    for line, (index, name) in zip(client.run("call_slots", 24, *missing), missing.items(), strict=True):
        assert re.fullmatch(rf"{index}: NOT_IMPLEMENTED: .*\b{name}\b.*", line)


def test_the_slots_of_later_releases_are_not_implemented(client):
    later = range(len(KINDS_AND_NAMES), len(KINDS_AND_NAMES) + 200)
    assert [line.split(": ")[1] for line in client.run("call_slots", 32, *later)] == ["NOT_IMPLEMENTED"] * len(later)


def test_only_the_entry_points_are_exported():
    symbols = [line.split() for line in run("nm", "--dynamic", "--defined-only", LIBRARY).splitlines()]
    names = {name for _, kind, name in symbols if kind != "A"}  # a version is an absolute symbol
    assert {"OrtGetApiBase", "OrtSessionOptionsAppendExecutionProvider_CPU"} <= names
    allowed = r"OrtGetApiBase|OrtSessionOptionsAppendExecutionProvider_\w+|miai_python_\w+"
    assert [name for name in names if not re.fullmatch(allowed, name)] == []
    assert re.search(r"SONAME +libonnxruntime\.so\.1\n", run("objdump", "--private-headers", LIBRARY))


PROGRAM = """
#include <stdio.h>
const struct { const void *(*GetApi)(unsigned); const char *(*GetVersionString)(void); } *OrtGetApiBase(void);
int main(void) {
    return !OrtGetApiBase()->GetApi(MINOR) || puts(OrtGetApiBase()->GetVersionString()) < 0;
}
"""


@pytest.mark.parametrize("release", [(1, 17, 1), (1, 24, 2), (1, 28, 2), (1, 32, 0)], ids=str)
def test_a_program_linked_against_any_release_starts_silently(tmp_path, release):
    """It is linked against a stub that has that release's symbol version, and gives NULL."""
    version = f"VERS_{'.'.join(map(str, release))}"
    (tmp_path / "stub.c").write_text("void *OrtGetApiBase(void) { return 0; }")
    (tmp_path / "stub.map").write_text(f"{version} {{ global: OrtGetApiBase; }};")
    (tmp_path / "main.c").write_text(PROGRAM)
    run("cc", "-shared", "stub.c", f"-Wl,--version-script=stub.map,-soname,{LIBRARY.name}", "-ostub.so", cwd=tmp_path)
    run("cc", *SANITIZER_FLAGS, f"-DMINOR={release[1]}", "main.c", "stub.so", "-o", "main", cwd=tmp_path)
    assert version in run("objdump", "--private-headers", tmp_path / "main")

    path = f"LD_LIBRARY_PATH={MIAI_LIBRARY}:{BUILD}/core/.libs"
    done = subprocess.run(["env", path, tmp_path / "main"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    # Rust's binding refuses a library that is older than its own release.
    assert tuple(map(int, done.stdout.split("."))) >= release
