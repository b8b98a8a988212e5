"""The models that tests/onnxruntime/client opens. But for the engines' networks, their arithmetic is exact."""

import numpy as np
from onnx_models import IR_VERSION, helper, onnx
from onnx_text import CONTAINERS, text_model

FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
TYPES = (*range(1, 8), 9, 10, 12, 13, 16)  # the numbers of ONNX for the types that miai has
SCALE = np.float32([2, 3, 4])


def node(op, inputs, output, **attrs):
    return helper.make_node(op, inputs.split(), [output], **attrs)


def tensor(name, shape, kind=FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def model(nodes, inputs, outputs, **constants):
    stored = [onnx.numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, stored)
    opsets = [helper.make_opsetid(domain, 1 if domain else 21) for domain in {"", *(each.domain for each in nodes)}]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def affine(*more_inputs):
    inputs = [tensor(name, ["batch", 3]) for name in "xy"]
    for each in inputs:
        each.type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    nodes = [node("Mul", "x scale", "scaled"), node("Add", "scaled y", "sum")]
    nodes += [node("Neg", "x", "negated"), node("Shape", "x", "shape")]
    outputs = [tensor("sum", ["batch", 3]), tensor("negated", ["batch", 3]), tensor("shape", [2], INT64)]
    made = model(nodes, [*inputs, *more_inputs], outputs, scale=SCALE)
    made.producer_name, made.domain, made.model_version = "a producer", "org.example", 2**53 + 1
    made.doc_string, made.graph.name, made.graph.doc_string = "Two\nlines", "affine", 'The "graph"'
    helper.set_model_props(made, {"sample_rate": "16000", "a.dotted.key": "日本語", "blank": "", "json": '{"a": [1]}'})
    return made


def shapes():
    declared = {"fixed": [2, 3], "named": ["batch", "height*width", 3], "unnamed": [None, 4], "negative": [-1, 4]}
    declared |= {"placeholders": ["?", "None", "*"]}
    nodes = [node("Neg", name, f"{name}_out") for name in declared]
    nodes += [node("Abs", "named", "renamed"), node("Abs", "named", "undeclared"), node("Abs", "fixed", "vague")]
    nodes += [node("Concat", "named named", "doubled", axis=0)]
    outputs = {f"{name}_out": shape for name, shape in declared.items()}
    outputs |= {"renamed": ["rows", "columns", 3], "undeclared": None, "vague": ["rows", None]}
    nodes += [node("Abs", "placeholders", "inherited")]
    outputs |= {"doubled": [None, None, 3], "inherited": None}
    return model(nodes, *([tensor(*each) for each in group.items()] for group in (declared, outputs)))


def branches():
    """As in Silero's models, only the branches have labels."""

    def branch(op, labels):
        return helper.make_graph([node(op, "x", op)], op, [], [tensor(op, labels)])

    choices = {"then_branch": branch("Neg", ["batch", "left"]), "else_branch": branch("Abs", ["batch", "right"])}
    inputs = [tensor("x", [None, None]), tensor("flag", [], onnx.TensorProto.BOOL)]
    return model([node("If", "flag", "y", **choices)], inputs, [tensor("y", [None, None])])


def types():
    nodes = [node("Concat", f"x{kind} x{kind}", f"y{kind}", axis=0) for kind in TYPES]
    return model(nodes, [tensor(f"x{k}", [3], k) for k in TYPES], [tensor(f"y{k}", [6], k) for k in TYPES])


def scalars():
    nodes = [node("Mul", "factor list", "scaled"), node("ReduceSum", "scaled", "total", keepdims=0)]
    return model(nodes, [tensor("factor", []), tensor("list", ["n"])], [tensor("scaled", ["n"]), tensor("total", [])])


def passthrough():
    nodes = [node("Identity", "x", "copy"), node("Identity", "x", "second_copy"), node("Identity", "scale", "constant")]
    outputs = [tensor(name, [3]) for name in ("copy", "second_copy", "constant", "x")]
    return model(nodes, [tensor("x", [3])], outputs, scale=SCALE)


def lookup():
    nodes = [node("Gather", "table index", "row")]
    return model(nodes, [tensor("index", [1], INT64)], [tensor("row", [1])], table=SCALE)


def product():
    """Has the inputs of `affine`, and only the op that backend `tunable` runs."""
    inputs, outputs = [tensor(name, ["batch", 3]) for name in "xy"], [tensor("sum", ["batch", 3])]
    return model([node("MatMul", "x diagonal", "sum")], inputs, outputs, diagonal=np.diag(SCALE))


def refused():
    nodes = [node("Juggle", "x", "thrown", domain="org.example"), node("StringNormalizer", "thrown", "caught")]
    return around(*nodes, node("Whistle", "caught", "y", domain="org.example"))


def step():
    nodes = [node("Slice", "state last end zero last", "reversed"), node("Neg", "reversed", "next")]
    bounds = {"last": np.int64([-1]), "end": np.int64([-100]), "zero": np.int64([0])}
    return model(nodes, [tensor("state", [40])], [tensor("next", [40])], **bounds)


def slow(layers=601):
    """Each layer rotates a row by one place."""
    names = ["x", *(f"t{i}" for i in range(1, layers)), "y"]
    nodes = [node("MatMul", f"{names[i]} rotation", names[i + 1]) for i in range(layers)]
    rotation = np.roll(np.eye(64, dtype=np.float32), 1, axis=1)
    return model(nodes, [tensor("x", ["rows", 64])], [tensor("y", ["rows", 64])], rotation=rotation)


def network(planes, features, side, policy, value, globals_name=None):
    """A residual block of eight channels with a policy head and a value head."""
    random = np.random.default_rng(0)
    sizes = {"first": (8, features, 3, 3), "second": (8, 8, 3, 3), "moves": (1, 8, 1, 1), "outcome": (8, 3)}
    inputs = [tensor(planes, ["batch", features, side, side])]
    nodes = [node("Conv", f"{planes} first", "trunk", pads=[1] * 4)]
    if globals_name:
        sizes["bias"] = (8, 19, 1, 1)
        inputs.append(tensor(globals_name, ["batch", 19, 1, 1]))
        nodes += [node("Conv", f"{globals_name} bias", "biases"), node("Add", "trunk biases", "biased")]
    nodes += [node("Relu", nodes[-1].output[0], "active"), node("Conv", "active second", "change", pads=[1] * 4)]
    nodes += [node("Add", "active change", "top"), node("Conv", "top moves", "board"), node("Flatten", "board", policy)]
    nodes += [node("GlobalAveragePool", "top", "pooled"), node("Flatten", "pooled", "flat")]
    nodes += [node("MatMul", "flat outcome", "logits"), node("Softmax", "logits", value)]
    weights = {name: random.normal(0, np.prod(size[1:]) ** -0.5, size).astype("f4") for name, size in sizes.items()}
    return model(nodes, inputs, [tensor(policy, ["batch", side * side]), tensor(value, ["batch", 3])], **weights)


def with_external_data(**files):
    """`files` names the file of each constant. Its data starts at byte 16."""
    nodes = [node("Mul", "x scale", "scaled"), node("Add", "scaled offset", "moved"), node("Add", "moved y", "sum")]
    inputs = [tensor(name, ["batch", 3]) for name in "xy"]
    made = model(nodes, inputs, [tensor("sum", ["batch", 3])], scale=SCALE, offset=SCALE)
    for constant in made.graph.initializer:
        onnx.external_data_helper.set_external_data(constant, files[constant.name], 16, SCALE.nbytes)
        constant.ClearField("raw_data")
    return made


def around(*nodes):
    return model(list(nodes), [tensor("x", [3])], [tensor("y", [3])])


def write_models(folder):
    makers = (affine, shapes, branches, types, scalars, passthrough, lookup, product, refused, step, slow)
    models = {make.__name__: make() for make in makers}
    models |= {
        "default": affine(tensor("scale", [3])),
        "katago": network("InputSpatial", 22, 9, "OutputPolicy", "OutputValue", "InputGlobal"),
        "lc0": network("/input/planes", 112, 8, "/output/policy", "/output/wdl"),
        "containers": text_model(CONTAINERS),
        "unknown_op": around(node("Juggle", "x", "y")),
        "undefined_tensor": around(node("Add", "x nowhere", "y")),
        "external/model": with_external_data(scale="scale.bin", offset="offset.bin"),
        "external/data_is_absent": with_external_data(scale="scale.bin", offset="absent.bin"),
        "external/data_is_short": with_external_data(scale="scale.bin", offset="short.bin"),
    }
    files = {f"{name}.onnx": made.SerializeToString() for name, made in models.items()}
    whole = files["affine.onnx"]
    files |= {"modèle 100%s": whole, "truncated.onnx": whole[:150], "empty.onnx": b"", "text.onnx": b"Not a model.\n"}
    for name, values in {"scale": SCALE, "offset": SCALE * 1000, "short": SCALE[:2]}.items():
        files[f"external/{name}.bin"] = bytes(16) + values.tobytes()
    (folder / "external").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
