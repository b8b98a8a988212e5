"""A graph on ONNX Runtime, with the fused ops that its own optimiser would choose for a transformer."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from qualify.graph import Graph, Node, Tensors, with_floats_as

OPSET, CONTRIB = 17, "com.microsoft"
PROVIDERS = {"cuda": "CUDAExecutionProvider", "cpu": "CPUExecutionProvider"}
ATTRIBUTES_AS_INPUTS = {"Reshape": ["shape"], "ReduceSum": ["axes"], "Slice": ["starts", "ends", "axes", "steps"]}


def describe(device: str) -> dict[str, str]:
    if PROVIDERS.get(device) not in onnxruntime.get_available_providers():
        raise RuntimeError(f"release {onnxruntime.__version__} has no provider for {device}")
    if device == "cuda" and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()  # finds cuDNN in NVIDIA's wheels
    return {"version": onnxruntime.__version__, "device": PROVIDERS[device]}


def translate(node: Node, constants: Tensors, batch: int) -> list[Any]:
    op, inputs, output, attrs = node
    x = inputs[0]

    def make(op: str, inputs: list[str], suffix: str = "", **attrs: Any) -> Any:
        return helper.make_node(op, inputs, [output + suffix], **attrs)

    def constant(suffix: str, value: Any) -> str:
        constants[f"{output}/{suffix}"] = np.asarray(value)
        return f"{output}/{suffix}"

    if op == "Silu":
        return [make("Sigmoid", [x], "/gate"), make("Mul", [x, f"{output}/gate"])]
    if op == "Mish":
        gate = [make("Softplus", [x], "/soft"), make("Tanh", [f"{output}/soft"], "/gate")]
        return [*gate, make("Mul", [x, f"{output}/gate"])]
    if op == "RMSNormalization":
        return [make("SimplifiedLayerNormalization", inputs, **attrs)]
    if op == "Attention":
        heads = attrs["q_num_heads"]
        if heads != attrs["kv_num_heads"]:
            raise RuntimeError("MultiHeadAttention has no grouped heads")
        return [make("MultiHeadAttention", inputs, domain=CONTRIB, num_heads=heads, scale=attrs["scale"])]
    if op == "RotaryEmbedding":
        cos, sin = (constants[name][0] for name in inputs[1:])
        positions = np.tile(np.arange(len(cos), dtype=np.int64), (batch, 1))
        tables = [constant("positions", positions), constant("cos", cos), constant("sin", sin)]
        return [make(op, [x, *tables], domain=CONTRIB, interleaved=attrs.get("interleaved", 0))]
    moved = [name for name in ATTRIBUTES_AS_INPUTS.get(op, []) if name in attrs]
    inputs = inputs + [constant(name, np.array(attrs[name], np.int64)) for name in moved]
    return [make(op, inputs, **{name: value for name, value in attrs.items() if name not in moved})]


def model_of(graph: Graph, dtype: str) -> bytes:
    def port(name: str, dtype: Any, shape: Any = None) -> Any:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    inputs, constants = with_floats_as(dtype, graph.inputs), with_floats_as(dtype, graph.constants)
    batch = len(next(iter(inputs.values())))
    nodes = [made for node in graph.nodes for made in translate(node, constants, batch)]
    body = helper.make_graph(
        nodes,
        "peer",
        [port(name, value.dtype, value.shape) for name, value in inputs.items()],
        [port(name, dtype) for name in graph.outputs],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(CONTRIB, 1)]
    return bytes(helper.make_model(body, opset_imports=opsets, ir_version=8).SerializeToString())


def open_session(model: bytes, device: str, provider_options: dict[str, str]) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # errors only
    session = onnxruntime.InferenceSession(model, options, providers=[(PROVIDERS[device], provider_options)])
    session.disable_fallback()
    if session.get_providers()[0] != PROVIDERS[device]:
        raise RuntimeError(f"{PROVIDERS[device]} did not load")
    return session


def open_run(graph: Graph, device: str, dtype: str, options: dict[str, str]) -> Callable[[], Tensors]:
    """A CUDA graph needs inputs and outputs that stay at the same addresses on the device."""
    model, inputs = model_of(graph, dtype), with_floats_as(dtype, graph.inputs)
    session = open_session(model, device, options)
    on_device = functools.partial(onnxruntime.OrtValue.ortvalue_from_numpy, device_type=device, device_id=0)
    sources = {name: on_device(value.copy()) for name, value in inputs.items()}
    results = {name: on_device(np.zeros(shape, dtype)) for name, shape in graph.outputs.items()}
    binding = session.io_binding()
    for name, value in sources.items():
        binding.bind_ortvalue_input(name, value)
    for name, value in results.items():
        binding.bind_ortvalue_output(name, value)

    def run() -> Tensors:
        for name, value in sources.items():
            value.update_inplace(inputs[name])
        session.run_with_iobinding(binding)
        return {name: value.numpy() for name, value in results.items()}

    return run


def settings(graph: Graph, device: str, dtype: str) -> dict[str, Callable[[], Callable[[], Tensors]]]:
    choices: dict[str, dict[str, str]] = {"default": {}}
    if device == "cuda":
        plain = {"use_tf32": "0", "cudnn_conv_use_max_workspace": "1"}  # miai's `full` is true float32
        graphed = {**plain, "enable_cuda_graph": "1"}
        choices = {"default": plain, "CUDA graph": graphed, "CUDA graph, NHWC": {**graphed, "prefer_nhwc": "1"}}
    return {name: functools.partial(open_run, graph, device, dtype, options) for name, options in choices.items()}
