"""Runs ONNX's own test cases: each is a folder with model.onnx and test_data_set_N/{input,output}_N.pb."""

import argparse
import collections
import contextlib
import copy
import inspect
import re
import subprocess
import sys
import tempfile
import warnings
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test.case.node
import onnxruntime

DEBIAN_DATA = Path("/usr/share/libonnx-testdata/data")

# The limits of ONNX's own runner.
RELATIVE, ABSOLUTE, BFLOAT16_RELATIVE = 1e-3, 1e-7, 2**-6

# The types in which miai gives those that it lacks. Each has all the values.
HELD_AS = {"int4": np.int8, "int2": np.int8, "uint4": np.uint8, "uint2": np.uint8, "float8_e8m0fnu": np.float32}
HELD_AS |= {f"float{name}": np.float16 for name in ("8_e4m3fn", "8_e4m3fnuz", "8_e5m2", "8_e5m2fnuz", "4_e2m1fn")}


def load_tensor(path, declared):
    """Older releases store bfloat16 with the type uint16."""
    tensor = onnx.load_tensor(path)
    if (tensor.data_type, declared.type.tensor_type.elem_type) == (onnx.TensorProto.UINT16, onnx.TensorProto.BFLOAT16):
        tensor.data_type = onnx.TensorProto.BFLOAT16
    return tensor


def give_inputs(model, data, scratch):
    """The options for a data set's inputs, and the names of those whose file contradicts the model's own rank."""
    stored = {tensor.name for tensor in model.graph.initializer}
    options, misfits = [], []
    for index, value in enumerate(value for value in model.graph.input if value.name not in stored):
        if value.type.HasField("tensor_type"):
            tensor = load_tensor(data / f"input_{index}.pb", value)
            onnx.save_tensor(tensor, f"{scratch}/{index}.pb")
            options += ["--input", f"{value.name}={scratch}/{index}.pb"]
            misfits += [value.name] if len(tensor.dims) != len(value.type.tensor_type.shape.dim) else []
        else:
            options += ["--input", f"{value.name}={data}/input_{index}.pb"]
    return options, misfits


def load_expected(path, declared):
    """An array, a list of them for a sequence, or None for an empty optional."""
    if declared.type.HasField("sequence_type"):
        return onnx.numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if declared.type.HasField("optional_type"):
        return onnx.numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return onnx.numpy_helper.to_array(load_tensor(path, declared))


def load_output(folder, name):
    """The same, from what `miai run` saved."""
    stem = re.sub(r"[^A-Za-z0-9._-]", "_", name)
    present, shapes = (Path(folder, f"{stem}.{part}.npy") for part in ("present", "shapes"))
    if present.exists() and not np.load(present):
        return None
    value = np.load(Path(folder, f"{stem}.npy"))
    if not shapes.exists():
        return value
    sizes = [row[row >= 0] for row in np.load(shapes)]
    pieces = np.split(value, np.cumsum([size.prod() for size in sizes], dtype=int))
    assert pieces.pop().size == 0
    return [piece.reshape(size) for piece, size in zip(pieces, sizes, strict=True)]


def difference(got, expected):
    """What is wrong with an output, or None."""
    if isinstance(got, list) and isinstance(expected, list) and len(got) == len(expected):
        return next(filter(None, map(difference, got, expected)), None)
    if not isinstance(got, np.ndarray) or not isinstance(expected, np.ndarray):
        return None if got is None and expected is None else f"{got} in place of {expected}"
    relative = RELATIVE
    if expected.dtype.name == "bfloat16":  # .npy files hold it as float32
        expected, relative = expected.astype(np.float32), BFLOAT16_RELATIVE
    expected = expected.astype(HELD_AS.get(expected.dtype.name, expected.dtype))
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"{got.dtype}{got.shape} in place of {expected.dtype}{expected.shape}"
    if expected.dtype.kind == "f":
        close = np.isclose(got.astype(np.float64), expected.astype(np.float64), relative, ABSOLUTE, equal_nan=True)
    else:
        close = got == expected
    return None if close.all() else f"{got[~close][:4]} in place of {expected[~close][:4]}"


def names_a_part(message, model):
    """Whether a refusal names one of the model's ops, inputs or outputs."""
    subjects = re.search(r"the model cannot run, because of (.*)", message)
    parts = {f"'{value.name}'" for value in (*model.graph.input, *model.graph.output)}
    graphs = [model.graph, *model.functions]
    for graph in graphs:
        parts |= {node.op_type for node in graph.node}
        graphs += [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return bool(subjects) and any(part in subjects[1] for part in parts)


def run_onnxruntime(model, inputs):
    """Its Python interface has no narrow types, so such inputs become constants, and such outputs are cast."""
    model = copy.deepcopy(model)
    narrow = {name: array for name, array in inputs.items() if str(getattr(array, "dtype", "")) in HELD_AS}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in narrow.items())
    for value in model.graph.output:
        kind = value.type.tensor_type.elem_type
        if held := kind and HELD_AS.get(onnx.helper.tensor_dtype_to_np_dtype(kind).name):
            value.type.tensor_type.elem_type = to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(held))
            model.graph.node.append(onnx.helper.make_node("Cast", [value.name], [f"{value.name}/held"], to=to))
            value.name += "/held"
    onnxruntime.set_default_logger_severity(4)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {name: value for name, value in inputs.items() if name not in narrow})


def run_in_float64(model, inputs):
    """ONNX's own evaluator, without the rounding errors that it has in float32."""
    from onnx.reference import ReferenceEvaluator  # which Debian's package lacks

    wide = {name: array.astype(np.float64) if array.dtype == np.float32 else array for name, array in inputs.items()}
    return [y.astype(np.float32) if y.dtype == np.float64 else y for y in ReferenceEvaluator(model).run(None, wide)]


def runtime_gives(results, model, data):
    """Whether ONNX Runtime, or ONNX's evaluator in float64, departs from the expected outputs in the same way."""
    inputs = {
        value.name: load_expected(data / f"input_{index}.pb", value) for index, value in enumerate(model.graph.input)
    }
    for run in (run_onnxruntime, run_in_float64):
        with contextlib.suppress(Exception):  # their errors have no base class of their own
            if not any(map(difference, results, run(model, inputs))):
                return True
    return False


def draws_at_random(command, model):
    """Whether the outputs change from one run to the next. No runtime can then match the numbers that NumPy drew."""
    if not any(node.op_type.startswith(("Bernoulli", "Dropout", "Random")) for node in model.graph.node):
        return False
    results = set()
    for run in range(3):
        with tempfile.TemporaryDirectory() as folder:
            words = [*command, "--set", f"seed={run << 32}", "--output-dir", folder]
            subprocess.run(words, capture_output=True, check=True)
            results.add(load_output(folder, model.graph.output[0].name).tobytes())
    return len(results) > 1


def run_data_set(command, model, data, scratch):
    options, misfits = give_inputs(model, data, scratch)
    done = subprocess.run([*command, *options, "--output-dir", scratch], capture_output=True, text=True, check=False)
    if done.returncode == 2 and any(f'input "{name}" needs rank' in done.stderr for name in misfits):
        return "refused", done.stderr.strip()
    if done.returncode == 2 and names_a_part(done.stderr, model):
        return "refused", done.stderr.split("\n", 1)[1].strip().replace("\n ", ";")
    if done.returncode != 0:
        return "wrong", f"exit status {done.returncode}: {done.stderr.strip()}"
    results, faults, has_types = [], [], True
    for index, value in enumerate(model.graph.output):
        got = load_output(scratch, value.name)
        results.append(got)
        expected = load_expected(data / f"output_{index}.pb", value)
        if fault := difference(got, expected):
            faults.append(f"{value.name}: {fault}")
        has_types &= not fault or (
            isinstance(got, np.ndarray) and (got.dtype, got.shape) == (expected.dtype, expected.shape)
        )
    if faults and has_types and draws_at_random([*command, *options], model):
        return "random", faults[0]
    if faults:
        return "differs" if runtime_gives(results, model, data) else "wrong", faults[0]
    return "passed", ""


def run_case(miai, folder, backend):
    """Gives "passed", "refused", "differs" (as ONNX Runtime does), "random" or "wrong", and the reason. A failure that
    names no op or input is wrong."""
    model = onnx.load(folder / "model.onnx")
    command = [miai, "run", folder / "model.onnx", "--backend", backend, "--threads", "1"]
    outcome = "wrong", "the case has no data"
    for data in sorted(folder.glob("test_data_set_*")):
        with tempfile.TemporaryDirectory() as scratch:
            outcome = run_data_set(command, model, data, scratch)
        if outcome[0] != "passed":
            break
    return outcome


def write_package_cases(folder):
    """The onnx package keeps its node tests as code; this writes them out."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = onnx.backend.test.case.node.collect_testcases(None)
    for case in cases:
        for number, (inputs, outputs) in enumerate(case.data_sets):
            data = Path(folder, case.name, f"test_data_set_{number}")
            data.mkdir(parents=True)
            for kind, values in (("input", inputs), ("output", outputs)):
                for index, (value, declared) in enumerate(zip(values, getattr(case.model.graph, kind), strict=False)):
                    if declared.type.HasField("sequence_type"):
                        value = onnx.numpy_helper.from_list(value)
                    elif declared.type.HasField("optional_type"):
                        value = onnx.numpy_helper.from_optional(value)
                    elif isinstance(value, np.ndarray | np.generic):
                        value = onnx.numpy_helper.from_array(np.asarray(value))
                    if hasattr(value, "SerializeToString"):
                        (data / f"{kind}_{index}.pb").write_bytes(value.SerializeToString())
        onnx.save(case.model, Path(folder, case.name, "model.onnx"))


def package_cases():
    """The onnx package's cases. Writing them takes seconds, so they are kept between runs."""
    from support import CACHE  # which needs the suite's variables, and main() does not

    if shipped := cases_in(Path(onnx.__file__).parent / "backend/test/data/node"):  # up to 1.22
        return shipped
    writer = zlib.crc32(inspect.getsource(write_package_cases).encode())
    folder = CACHE / f"onnx-cases-{onnx.__version__}-{np.__version__}-{writer:x}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            write_package_cases(Path(scratch, "cases"))
            with contextlib.suppress(OSError):  # another worker finished first
                Path(scratch, "cases").rename(folder)
    return cases_in(folder)


def uses_op(case, op):
    """Whether a case is one node of that op."""
    return [node.op_type for node in onnx.load(case / "model.onnx").graph.node] == [op]


def cases_in(folder):
    return sorted(path.parent for path in Path(folder).glob("*/model.onnx"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="if it is missing, it is made from the onnx package's cases")
    parser.add_argument("-k", default="", help="only the cases that this regular expression finds")
    parser.add_argument("--backend", default="reference")
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[2] / "build")
    args = parser.parse_args()
    if not args.folder.exists():
        write_package_cases(args.folder)
    counts = collections.Counter()
    for case in cases_in(args.folder):
        if re.search(args.k, case.name):
            verdict, reason = run_case(args.build / "miai", case, args.backend)
            counts[verdict] += 1
            if verdict != "passed":
                print(f"{verdict} {case.name}: {reason}", flush=True)
    print(dict(counts))
    return 1 if counts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
