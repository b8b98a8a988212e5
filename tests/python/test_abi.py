"""Holds the package's structs, enums and prototypes to the C headers."""

import ctypes
import re

import pytest
from helpers import SOURCE, compile_c

import miai
from miai import _abi, _convert, _errors

pytestmark = pytest.mark.source

STRUCTS = {
    _abi.Error: "miai_error",
    _abi.Tensor: "miai_tensor",
    _abi.Dim: "miai_dim",
    _abi.TensorInfo: "miai_tensor_info",
    _abi.CheckWork: "miai_check_work",
    _abi.CheckOptions: "miai_check_options",
    _abi.TuneOptions: "miai_tune_options",
    _abi.BatcherOptions: "miai_batcher_options",
}
HEADERS = "".join(
    (SOURCE / "include/miai" / name).read_text() for name in ("types.h", "miai.h", "tools.h", "batcher.h")
)
HEADERS = re.sub(r"/\*.*?\*/", "", HEADERS, flags=re.S)


def members(enum):
    body = re.search(rf"typedef enum {enum} {{(.*?)}}", HEADERS, re.S)[1]
    return {int(value): name for name, value in re.findall(r"MIAI_(\w+) = (\d+)", body)}


def test_the_compiler_agrees_on_layouts_and_constants(tmp_path):
    facts = [f"MIAI_MAX_RANK == {_abi.MAX_RANK}", f"MIAI_MESSAGE_SIZE == {_abi.MESSAGE_SIZE}"]
    for struct, name in STRUCTS.items():
        if name.endswith("_options"):
            facts.append(f"{name.upper()}_SIZE == {ctypes.sizeof(struct)}")
        facts.append(f"sizeof({name}) == {ctypes.sizeof(struct)}")
        for field, kind in struct._fields_:
            facts.append(f"offsetof({name}, {field}) == {getattr(struct, field).offset}")
            facts.append(f"sizeof((({name} *)0)->{field}) == {ctypes.sizeof(kind)}")
    source = tmp_path / "facts.c"
    includes = "#include <miai/batcher.h>\n#include <miai/tools.h>\n"
    source.write_text(includes + "".join(f'_Static_assert({f}, "{f}");\n' for f in facts))
    compile_c(source, tmp_path / "facts.o", "-c")
    assert set(STRUCTS) == {each for each in ctypes.Structure.__subclasses__() if each.__module__ == _abi.__name__}


def test_enums():
    assert members("miai_dtype") == {i: name.upper() for i, name in enumerate(_abi.DTYPES)}
    assert set(_convert.TYPES) == set(_abi.DTYPES)
    assert members("miai_log_level") == {i: f"LOG_{name.upper()}" for i, name in enumerate(_abi.LOG_LEVELS)}
    assert {i: name.split("_")[-1].lower() for i, name in members("miai_localise").items()} == dict(
        enumerate(_abi.LOCALISE)
    )


def test_each_status_has_a_public_exception():
    statuses = {value: name for value, name in members("miai_status").items() if value}
    assert set(statuses) == set(_errors.BY_STATUS)
    for value, name in statuses.items():
        title = name.replace("ERROR_", "").replace("MEMORY", "OUT_OF_MEMORY").title().replace("_", "")
        assert _errors.BY_STATUS[value] is getattr(miai, f"{title}Error")
        assert issubclass(_errors.BY_STATUS[value], miai.Error)


def allowed_for(declaration):
    """The ctypes types that may stand for a C type, which is followed by a name."""
    base = re.sub(r"\b(const|struct)\b|\*", "", declaration).split()[0]
    stars = declaration.count("*")
    if base == "char" and "const" in declaration:
        return [ctypes.c_char_p if stars == 1 else ctypes.POINTER(ctypes.c_char_p)]
    if base == "uint64_t" and stars:
        return [ctypes.POINTER(ctypes.c_uint64)]
    if stars:
        pointers = [ctypes.POINTER(struct) for struct, name in STRUCTS.items() if name == base]
        return pointers or [ctypes.c_void_p, *[ctypes.py_object] * (base == "void")]
    plain = {"void": None, "miai_status": ctypes.c_int, "miai_log_fn": _abi.LogFunction}
    return [plain[base] if base in plain else getattr(ctypes, "c_" + re.sub(r"(?<=\d)_t$", "", base))]


@pytest.mark.parametrize("name", _abi.FUNCTIONS)
def test_prototypes(name):
    result, arguments = re.search(rf"MIAI_EXPORT ([\w *]+)\b{name}\((.*?)\);", HEADERS, re.S).groups()
    declared = [result] + ([] if arguments == "void" else arguments.split(","))
    for declaration, kind in zip(declared, _abi.FUNCTIONS[name], strict=True):
        assert kind in allowed_for(declaration), declaration
