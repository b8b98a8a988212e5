"""A graph on PyTorch: cuDNN with channels last, fused attention, and on CUDA a replayed graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from qualify.graph import Graph, Node, Tensors, slices, target_shape, with_floats_as

Attributes = dict[str, Any]


def describe(device: str) -> dict[str, str]:
    if not {"cuda": torch.cuda.is_available, "mps": torch.backends.mps.is_available, "cpu": lambda: True}[device]():
        raise RuntimeError(f"release {torch.__version__} has no device {device}")
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # miai's `full` is true float32, as PyTorch's matrix products are
    return {"version": str(torch.__version__), "device": torch.cuda.get_device_name() if device == "cuda" else device}


def conv(attrs: Attributes, x: Any, filters: Any, bias: Any = None) -> Any:
    strides, pads, dilations = attrs.get("strides", 1), attrs.get("pads", [0, 0])[:2], attrs.get("dilations", 1)
    return functional.conv2d(x, filters, bias, strides, pads, dilations, attrs.get("group", 1))


def batch_norm(attrs: Attributes, x: Any, scale: Any, bias: Any, mean: Any, variance: Any) -> Any:
    return functional.batch_norm(x, mean, variance, scale, bias, eps=attrs.get("epsilon", 1e-5))


def attention(attrs: Attributes, query: Any, key: Any, value: Any) -> Any:
    counts = [attrs["q_num_heads"], attrs["kv_num_heads"], attrs["kv_num_heads"]]
    heads = [x.unflatten(2, (count, -1)).transpose(1, 2) for x, count in zip([query, key, value], counts)]
    grouped = {"enable_gqa": True} if counts[0] != counts[1] else {}
    return functional.scaled_dot_product_attention(*heads, scale=attrs["scale"], **grouped).transpose(1, 2).flatten(2)


def rotate(attrs: Attributes, x: Any, cos: Any, sin: Any) -> Any:
    """The tables are those of `widen_rotary_tables`."""
    pairs = x.unflatten(2, (attrs.get("num_heads", 1), -1, 2))
    return torch.addcmul(pairs * cos, pairs.flip(-1), sin).flatten(2)


def plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda attrs, *operands: function(*operands)


def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda attrs, x: function(x, attrs["axes"], keepdim=bool(attrs.get("keepdims", 1)))


OPS: dict[str, Callable[..., Any]] = {
    "Add": plain(torch.add),
    "Sub": plain(torch.sub),
    "Mul": plain(torch.mul),
    "Div": plain(torch.div),
    "Max": plain(torch.maximum),
    "Sqrt": plain(torch.sqrt),
    "MatMul": plain(torch.matmul),
    "Relu": plain(functional.relu),
    "Mish": plain(functional.mish),
    "Silu": plain(functional.silu),
    "ReduceSum": reduction(torch.sum),
    "ReduceMean": reduction(torch.mean),
    "ReduceMax": reduction(torch.amax),
    "Conv": conv,
    "BatchNormalization": batch_norm,
    "Attention": attention,
    "RotaryEmbedding": rotate,
    "RMSNormalization": lambda attrs, x, scale: functional.rms_norm(x, scale.shape, scale, attrs.get("epsilon", 1e-5)),
    "Softmax": lambda attrs, x: x.softmax(attrs.get("axis", -1)),
    "Concat": lambda attrs, *parts: torch.cat(parts, attrs["axis"]),
    "Reshape": lambda attrs, x: x.reshape(target_shape(x.shape, attrs["shape"])),
    "Transpose": lambda attrs, x: x.permute(attrs["perm"]),
    "Slice": lambda attrs, x: x[slices(x.ndim, attrs)],
}


def channels_last(x: Any) -> Any:
    """`contiguous` would leave the strides of an axis of size 1, by which PyTorch chooses a convolution's layout."""
    return torch.empty_like(x, memory_format=torch.channels_last).copy_(x) if x.ndim == 4 else x


def widen_rotary_tables(nodes: list[Node], constants: dict[str, Any]) -> None:
    """Gives each interleaved pair (cos, cos) and (-sin, sin)."""
    for cos, sin in {tuple(node.inputs[1:]) for node in nodes if node.op == "RotaryEmbedding"}:
        constants[cos] = torch.stack([constants[cos], constants[cos]], -1).unsqueeze(2)
        constants[sin] = torch.stack([-constants[sin], constants[sin]], -1).unsqueeze(2)


def forward_of(graph: Graph, device: str, dtype: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    arrays = with_floats_as(dtype, graph.constants)
    constants = {name: channels_last(torch.from_numpy(value).to(device)) for name, value in arrays.items()}
    widen_rotary_tables(graph.nodes, constants)
    last_reader = {name: node.output for node in graph.nodes for name in node.inputs if name not in graph.outputs}

    def forward(inputs: dict[str, Any]) -> dict[str, Any]:
        values = {**constants, **{name: channels_last(value) for name, value in inputs.items()}}
        for node in graph.nodes:
            values[node.output] = OPS[node.op](node.attrs, *(values[name] for name in node.inputs))
            for name in {name for name in node.inputs if last_reader.get(name) == node.output}:
                del values[name]  # so that its memory is used again while it is in the cache
        return {name: values[name].contiguous() for name in graph.outputs}

    return forward


def captured(forward: Callable[[], dict[str, Any]]) -> Callable[[], dict[str, Any]]:
    """cuDNN chooses its algorithms in the runs before the capture, which must be on a stream of their own."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            forward()
    torch.cuda.synchronize()
    recording = torch.cuda.CUDAGraph()
    with torch.cuda.graph(recording):
        outputs = forward()

    def replay(owner_of_weights: object) -> dict[str, Any]:
        recording.replay()
        return outputs

    return functools.partial(replay, forward)  # the recording holds only their addresses


def open_run(graph: Graph, device: str, dtype: str, as_graph: bool) -> Callable[[], Tensors]:
    def on_host(shape: Any, kind: Any) -> Any:
        return torch.empty(shape, dtype=kind, pin_memory=device == "cuda")

    given = {name: torch.from_numpy(value) for name, value in with_floats_as(dtype, graph.inputs).items()}
    inputs = {name: on_host(value.shape, value.dtype).copy_(value) for name, value in given.items()}
    sources = {name: value.to(device, copy=True) for name, value in inputs.items()}
    results = {name: on_host(shape, getattr(torch, dtype)) for name, shape in graph.outputs.items()}
    forward: Callable[[], dict[str, Any]] = functools.partial(forward_of(graph, device, dtype), sources)
    forward = captured(forward) if as_graph else forward

    def run() -> Tensors:
        for name, value in sources.items():
            value.copy_(inputs[name], non_blocking=device == "cuda")
        for name, value in forward().items():
            results[name].copy_(value, non_blocking=device == "cuda")
        if device == "cuda":
            torch.cuda.synchronize()
        return {name: value.numpy() for name, value in results.items()}

    return run


def settings(graph: Graph, device: str, dtype: str) -> dict[str, Callable[[], Callable[[], Tensors]]]:
    choices = {"eager": False, "CUDA graph": True} if device == "cuda" else {"eager": False}
    return {name: functools.partial(open_run, graph, device, dtype, as_graph) for name, as_graph in choices.items()}
