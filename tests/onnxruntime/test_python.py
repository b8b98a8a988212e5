"""Holds miai's `onnxruntime` module to the real one, and tests how a program's interpreter comes to import it."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
from onnx_models import helper, onnx
from onnx_text import CONTAINERS, text_model
from support import BUILD, CACHE, DTYPES, SANITIZED, SOURCE, miai

pytestmark = pytest.mark.skipif(
    SANITIZED or "MIAI_TEST_MACHINE" in os.environ, reason="the interpreter cannot load this build's library"
)

CLIENT = Path(__file__).with_name("python_client.py")
FOLDER = BUILD / "onnxruntime/.libs/python"
FLOAT = onnx.TensorProto.FLOAT
declare = helper.make_tensor_value_info


def make_model(nodes, inputs, outputs, constants=(), **fields):
    graph = helper.make_graph(nodes, "gräph", inputs, outputs, constants, doc_string="of the graph")
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8, **fields)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models é")
    types = {np.dtype(kind).name: helper.np_dtype_to_tensor_dtype(np.dtype(kind)) for kind in DTYPES.values()}
    for name, kind in {**types, "bfloat16": onnx.TensorProto.BFLOAT16}.items():
        ports = [declare("x", kind, [None, 2])], [declare("y", kind, [2, None])]
        onnx.save(make_model([helper.make_node("Transpose", ["x"], ["y"])], *ports), folder / f"{name}.onnx")
    ports = [declare("x", FLOAT, [])], [declare("y", FLOAT, [])]
    onnx.save(make_model([helper.make_node("Neg", ["x"], ["y"])], *ports), folder / "scalar.onnx")

    onnx.save(text_model(CONTAINERS), folder / "containers.onnx")
    for name, ports in {"tensors": "float[n, 2] a", "sequences": "seq(float[n, 2]) s"}.items():
        nodes = "a = Abs(x)  b = Neg(x)  s = SequenceConstruct(x, x)"
        graph = f"g (float[n, 2] x) => ({ports}, {ports}, float[n, 2] b, {ports}) {{ {nodes} }}"
        onnx.save(text_model(graph), folder / f"repeated_{name}.onnx")
    pair = make_model(
        [helper.make_node("Add", ["x", "bias"], ["sum"]), helper.make_node("Neg", ["x"], ["negated"])],
        [declare("x", FLOAT, ["rows", 2]), declare("bias", FLOAT, [2])],
        [declare("sum", FLOAT, ["rows", 2]), declare("negated", FLOAT, ["rows", 2])],
        [onnx.numpy_helper.from_array(np.float32([10, 20]), "bias")],
        producer_name="tests",
        domain="org.example",
        doc_string="of the model",
        model_version=7,
    )
    helper.set_model_props(pair, {"characters": "a\n見", "a.b": ""})
    onnx.save(pair, folder / "pair.onnx")
    onnx.save(pair, folder / "external.onnx", save_as_external_data=True, location="external.data", size_threshold=0)
    return folder


def python(*arguments, interpreter=sys.executable, status=0, env=None, **options):
    environment = {**os.environ, "PYTHONPATH": str(FOLDER), **(env or {})}
    command = [interpreter, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def expected(models):
    real = json.loads(python(CLIENT, cwd=models, env={"PYTHONPATH": ""}).stdout)
    assert "site-packages" in real["file"]
    refused = {name for name, result in real["cases"].items() if isinstance(result, dict)}
    assert all("-" in name for name in refused), "a whole case failed on ONNX Runtime itself"
    return real["cases"]


def assert_same_results(output, expected):
    ours = json.loads(output)
    assert Path(ours["file"]).resolve().is_relative_to(FOLDER.resolve())
    different = {name: (result, expected[name]) for name, result in ours["cases"].items() if result != expected[name]}
    assert not different, "\n".join(f"{name}:\n  miai {pair[0]}\n  real {pair[1]}" for name, pair in different.items())


def test_the_client_gets_the_same_results_as_on_onnx_runtime(models, expected):
    assert_same_results(python("-X", "dev", CLIENT, cwd=models).stdout, expected)


def test_each_function_has_its_slot_and_number_of_parameters():
    table = (SOURCE / "onnxruntime/slots.h").read_text()
    row = r"^(?:(?:DONE|MISSING_VALUE)\([^,]+,|IGNORED\(|MISSING\w*\()\s*(\w+)(?:,\s*\((.*?)\))?\)$"
    rows = re.findall(row, table, re.M | re.S)
    script = "import onnxruntime._abi as a; print({name: (f[0], len(f) - 2) for name, f in a.FUNCTIONS.items()})"
    for name, (slot, count) in ast.literal_eval(python("-c", script).stdout).items():
        found, parameters = rows[slot]
        assert found == name
        assert not parameters or count == (0 if parameters == "void" else parameters.count(",") + 1), name


def test_a_run_releases_the_gil_and_another_thread_can_stop_it(tmp_path):
    """The run takes about 2 TFLOP, and only the main thread ends it."""
    nodes = [helper.make_node("MatMul", [f"x{i}", "x0"], [f"x{i + 1}"]) for i in range(1000)]
    onnx.save(make_model(nodes, [declare("x0", FLOAT, ["n", "n"])], [declare("x1000", FLOAT, None)]), tmp_path / "m")
    script = """
import queue, time, numpy, onnxruntime
answers, options = queue.Queue(), onnxruntime.RunOptions()
session = onnxruntime.InferenceSession("m")
session.run_async(None, {"x0": numpy.eye(1024, dtype="f")}, lambda *answer: answers.put(answer), 7, options)
time.sleep(0.3)
options.terminate = True
print(answers.get(), session.run(None, {"x0": [[-1]]}))
"""
    assert re.fullmatch(r"\(\[\], 7, '.+'\) \[array\(\[\[-1\.\]\].*\n", python("-c", script, cwd=tmp_path).stdout)


def test_runs_and_sessions_give_their_memory_back(models):
    script = """
import resource, numpy, onnxruntime
x = numpy.ones((1 << 17, 2), "f")
def peak_after(count):
    for _ in range(count):
        session = onnxruntime.InferenceSession("pair.onnx")
        session.run(None, {"x": x + 1})
        try:
            session.run(None, {"x": (x + 1).ravel()})
        except onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument:
            pass
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
print(-peak_after(20) + peak_after(100))
"""
    assert int(python("-c", script, cwd=models).stdout) < 30, "each lost tensor has 1 MiB"


def test_a_forked_child_runs_an_inherited_session(models):
    script = """
import os, queue, onnxruntime
session, answers = onnxruntime.InferenceSession("pair.onnx"), queue.Queue()
def ask():
    session.run_async(["sum"], {"x": [[1, 2]]}, lambda outputs, *_: answers.put(outputs[0].tolist()), None)
    print(answers.get(timeout=60), flush=True)
ask()
if os.fork() == 0:
    ask()
    os._exit(0)
os.wait()
"""
    assert python("-W", "ignore", "-c", script, cwd=models).stdout == "[[11.0, 22.0]]\n" * 2


def test_what_onnx_runtime_misreads_or_has_only_with_a_gpu(models):
    script = """
import numpy, onnxruntime
session, x = onnxruntime.InferenceSession("pair.onnx", providers=["CUDAExecutionProvider"]), numpy.float32([[1, 2]])
binding, on_gpu = session.io_binding(), onnxruntime.OrtValue.ortvalue_from_numpy(x, "cuda", 0)
print(session.get_providers(), session.run(["sum"], {"x": x.astype(">f4")})[0].tolist())
x += 1
binding.bind_ortvalue_input("x", on_gpu)
binding.bind_output("sum", "cuda")
session.run_with_iobinding(binding)
print(binding.copy_outputs_to_cpu()[0].tolist())
binding.bind_input("x", "cuda", 0, numpy.float32, [1, 2], 4096)
"""
    done = python("-c", script, cwd=models, status=1)
    assert done.stdout == "['CPUExecutionProvider'] [[11.0, 22.0]]\n[[11.0, 22.0]]\n"
    assert "miai binds only host memory" in done.stderr


def test_an_output_is_not_bound_to_read_only_memory(models):
    script = """
import numpy, onnxruntime
value = onnxruntime.OrtValue.ortvalue_from_numpy(numpy.frombuffer(bytes(8), "f"))
onnxruntime.InferenceSession("pair.onnx").io_binding().bind_ortvalue_output("sum", value)
"""
    assert "RuntimeError: the array for output 'sum' is read-only" in python("-c", script, cwd=models, status=1).stderr


def test_the_real_packages_tools_work_beside_it(tmp_path):
    weights = onnx.numpy_helper.from_array(np.float32([[127, 0], [0, -127]]), "w")
    ports = [declare("x", FLOAT, [1, 2])], [declare("y", FLOAT, [1, 2])]
    onnx.save(make_model([helper.make_node("MatMul", ["x", "w"], ["y"])], *ports, [weights]), tmp_path / "m.onnx")
    script = """
import onnxruntime.quantization
onnxruntime.quantization.quantize_dynamic("m.onnx", "q.onnx")
print(onnxruntime.__file__, onnxruntime.InferenceSession("q.onnx").run(None, {"x": [[255, 2]]})[0].tolist())
"""
    printed = python("-c", script, cwd=tmp_path).stdout
    assert printed == f"{FOLDER}/onnxruntime/__init__.py {[[255.0 * 127, -2.0 * 127]]}\n"
    assert b"MatMulInteger" in (tmp_path / "q.onnx").read_bytes()


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """The interpreter of a virtual environment that has only NumPy, and a module of its own named miai."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)
    (packages / "miai.py").write_text("is_the_users = True")
    return folder / "bin/python"


def test_a_tool_that_is_not_installed_is_explained(bare_python):
    done = python("-c", "import onnxruntime.quantization", interpreter=bare_python, status=1)
    assert re.search(r"ModuleNotFoundError: .*onnxruntime.quantization.*Install onnxruntime", done.stderr)


def test_exec_serves_an_environment_without_miai_or_onnx_runtime(bare_python, models, expected):
    done = miai("exec", "--backend", "reference", "--", bare_python, CLIENT, cwd=models)
    assert_same_results(done.stdout, expected)
    assert re.search(r"pair\.onnx.*reference", done.stderr)


def test_exec_shadows_nothing_but_onnxruntime(bare_python, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('customised')")
    script = "import onnxruntime, miai; print(miai.is_the_users)"
    done = miai("exec", "--", bare_python, "-c", script, env={"PYTHONPATH": str(tmp_path)})
    assert done.stdout == "customised\nTrue\n"


def test_exec_warns_of_an_interpreter_that_ignores_the_environment():
    done = miai("exec", "--", sys.executable, "-I", "-c", "import onnxruntime; print(onnxruntime.__file__)")
    assert "site-packages" in done.stdout
    assert "never called miai" in done.stderr


@pytest.mark.full
@pytest.mark.parametrize("packages", [("python=3.8", "numpy=1"), ("python-freethreading", "numpy=2")], ids=" ".join)
def test_other_interpreters(packages, models, expected):
    prefix = CACHE / packages[0].replace("=", "-")
    if not (prefix / "bin/python").exists():
        if not shutil.which("micromamba"):
            pytest.skip("micromamba is not installed")
        subprocess.run(["micromamba", "create", "-qy", "--prefix", prefix, "-c", "conda-forge", *packages], check=True)
    assert_same_results(miai("exec", "--", prefix / "bin/python", CLIENT, cwd=models).stdout, expected)
