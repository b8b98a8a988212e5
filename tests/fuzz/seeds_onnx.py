"""Tiny ONNX models of every op, and chains of nodes that are valid both in ONNX and in a manifest."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import seeds_control
from onnx_batch import floats, ints
from onnx_models import helper, make_model, one_op
from support import DTYPES

NEWEST = 29
LARGEST_PUBLIC_BYTES = 8192


def f(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


IMAGE, ROWS, MATRIX, FLAGS, BYTES = f(1, 4, 5, 4), f(2, 3, 4), f(3, 4), f(3, 4, dtype=bool), f(3, 4, dtype=np.uint8)
HALF, ONE, INDICES = np.float32(0.5), np.int64(1), np.array([[0, 1], [2, -1]])
PIXELS, STEP = f(1, 4, 5, 4, dtype=np.uint8), [HALF, np.uint8(3)]
NIBBLES = f(3, 4, dtype=helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4))
WINDOW = {"kernel_shape": [2, 3], "strides": [2, 1], "pads": [1, 0, 1, 1], "dilations": [1, 1]}
HEADS = {"q_num_heads": 2, "kv_num_heads": 1}
BOTH_WAYS, LENGTHS = {"direction": "bidirectional", "hidden_size": 2}, np.array([2, 0, 1], np.int32)

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor HardSwish Identity IsNaN Log Log1p
    Mish Neg Reciprocal Relu Round Sigmoid Sign Sin Sinh Size Softplus Softsign Sqrt Tan Tanh GlobalAveragePool
    GlobalMaxPool"""
BINARY = "Add Sub Mul Div Pow Equal Less LessOrEqual Greater GreaterOrEqual PRelu CastLike Min Max Sum Mean"
REDUCTIONS = "Sum Prod Min Max Mean L1 L2 SumSquare LogSum LogSumExp"

# Ops, their inputs, and the other arguments of one_op.
NODES = [
    (UNARY, [IMAGE], {}),
    (BINARY, [ROWS, f(3, 1)], {}),
    ("Add Div Pow Mod Max", [ints(1, 2), ints(3)], {}),
    ("GeGLU SwiGLU", [ROWS, ROWS], {}),
    ("Mod", [ROWS, HALF], {"fmod": 1}),
    ("And Or Xor", [FLAGS, FLAGS], {}),
    ("Not", [FLAGS], {}),
    ("BitwiseAnd BitwiseOr BitwiseXor", [BYTES, BYTES], {}),
    ("BitwiseNot", [BYTES], {}),
    ("BitShift", [BYTES, BYTES], {"direction": "LEFT"}),
    ("Where", [FLAGS, ROWS, HALF], {}),
    ("Clip", [ROWS, None, HALF], {}),
    ("Clip", [ROWS], {"opset": 7, "min": 0.0, "max": 1.0}),
    ("IsInf", [ROWS], {"detect_negative": 0, "detect_positive": 1}),
    ("Cast", [ROWS], {"to": 10}),
    ("BitCast", [BYTES], {"to": 3}),
    ("Dropout", [ROWS, HALF, np.False_], {"outputs": 2}),
    ("Dropout", [ROWS, HALF, np.True_], {"outputs": 2, "seed": 1}),
    ("RandomNormal RandomUniform", [], {"shape": [2, 3], "dtype": 10, "seed": 1.0}),
    ("RandomNormalLike", [ROWS], {"mean": 1.0, "scale": 2.0}),
    ("RandomUniformLike", [ROWS], {"low": -1.0, "high": 2.0}),
    ("Bernoulli Multinomial", [MATRIX], {"dtype": 7}),
    ("Multinomial", [MATRIX], {"sample_size": 3}),
    ("DFT", [f(2, 6, 1), np.int64(67), np.int64(1)], {"onesided": 1}),
    ("DFT", [f(2, 6, 2)], {"opset": 17, "axis": 0, "inverse": 1, "onesided": 1}),
    ("STFT", [f(2, 12, 1), np.int64(3), f(5), np.int64(5)], {"onesided": 0}),
    ("HannWindow HammingWindow BlackmanWindow", [np.int64(5)], {"periodic": 0, "output_datatype": 11}),
    ("MelWeightMatrix", [np.int64(3), np.int64(16), np.int64(8), HALF, np.float32(4)], {}),
    *(
        ("GridSample", [IMAGE, f(1, 2, 3, 2)], {"mode": mode, "padding_mode": padding, "align_corners": 1})
        for mode, padding in (("linear", "zeros"), ("nearest", "border"), ("cubic", "reflection"))
    ),
    ("AffineGrid", [ROWS, ints(2, 1, 2, 3, 2)], {"align_corners": 1}),
    ("DeformConv", [IMAGE, f(2, 2, 2, 3), f(1, 12, 3, 3), f(2), f(1, 6, 3, 3)], {**WINDOW, "group": 2}),
    ("RoiAlign", [IMAGE, MATRIX, ints(0, 0, 0)], {"mode": "max", "output_height": 2, "sampling_ratio": 0}),
    ("RoiAlign", [IMAGE, MATRIX, ints(0, 0, 0)], {"spatial_scale": 0.5, "output_width": 2, "sampling_ratio": 2}),
    ("MaxRoiPool", [f(2, 2, 3, 3), f(2, 5)], {"pooled_shape": [2, 2], "spatial_scale": 0.5}),
    ("MaxUnpool", [f(1, 1, 2), ints(0, 3).reshape(1, 1, 2), ints(1, 1, 5)], {"kernel_shape": [2], "strides": [2]}),
    ("Det", [f(2, 3, 3)], {}),
    ("Celu Elu HardSigmoid LeakyRelu Selu Swish ThresholdedRelu", [ROWS], {"alpha": 0.5}),
    ("Gelu", [f(2, 3, dtype=np.float16)], {"approximate": "tanh"}),
    ("Shrink", [ROWS], {"bias": 1.0, "lambd": 0.5}),
    ("Softmax LogSoftmax Hardmax Flatten LogCumSumExp", [ROWS], {"axis": 1}),
    ("Softmax Hardmax", [ROWS], {"axis": 1, "opset": 11}),
    (" ".join(f"Reduce{kind}" for kind in REDUCTIONS.split()), [ROWS, ints(0, -1)], {"keepdims": 0}),
    ("ReduceSum ReduceL2 Squeeze Unsqueeze", [IMAGE], {"axes": [0], "opset": 11}),
    ("ArgMin ArgMax", [ROWS], {"axis": 1, "keepdims": 1, "select_last_index": 1}),
    ("CumSum CumProd", [ROWS, ONE], {"exclusive": 1, "reverse": 1}),
    ("Constant", [], {"value_ints": [1, 2]}),
    ("Constant", [], {"value_floats": [1.0, 2.0]}),
    ("ConstantOfShape", [ints(2, 3)], {"value": helper.make_tensor("v", 6, [1], [7])}),
    ("Range", [ONE, np.int64(9), ONE], {}),
    ("Range", [HALF, np.float32(4), HALF], {}),
    ("EyeLike", [MATRIX], {"k": 1, "dtype": 7}),
    ("OneHot", [INDICES, np.int64(3), floats(0, 1)], {"axis": 1}),
    ("Trilu", [ROWS, ONE], {"upper": 0}),
    ("QuantizeLinear", [MATRIX, f(4), f(4, dtype=np.int8)], {"axis": 1}),
    ("DequantizeLinear", [BYTES, f(3, 2)], {"axis": 1, "block_size": 2}),
    ("DynamicQuantizeLinear", [ROWS], {"outputs": 3}),
    ("Concat", [ROWS, f(2, 1, 4)], {"axis": 1}),
    ("DepthToSpace", [IMAGE], {"blocksize": 2, "mode": "CRD"}),
    ("SpaceToDepth", [f(1, 1, 4, 2)], {"blocksize": 2}),
    ("Expand Tile", [f(3, 1), ints(3, 2)], {}),
    ("Reshape", [ROWS, ints(0, -1, 2)], {"allowzero": 0}),
    ("Shape", [ROWS], {"start": 1, "end": -1}),
    ("Slice", [ROWS, ints(3, 0), ints(-9, 2), ints(2, 0), ints(-2, 1)], {}),
    ("Slice", [ROWS], {"opset": 9, "starts": [1], "ends": [3], "axes": [2]}),
    ("Split", [ROWS, ints(1, 3)], {"axis": 2, "outputs": 2}),
    ("Split", [ROWS], {"axis": 1, "outputs": 2, "num_outputs": 2}),
    ("Split", [ROWS], {"axis": 1, "outputs": 2, "split": [1, 2], "opset": 11}),
    ("Squeeze Unsqueeze", [IMAGE, ints(0)], {}),
    ("Transpose", [ROWS], {"perm": [2, 0, 1]}),
    *(
        ("Pad", [ROWS, ints(1, 2, -1, 1), HALF, ints(1, 2)], {"mode": m})
        for m in ("constant", "reflect", "edge", "wrap")
    ),
    ("Pad", [MATRIX], {"opset": 7, "pads": [1, 0, 0, 2], "value": 1.0}),
    ("CenterCropPad", [ROWS, ints(5, 2)], {"axes": [1, 2]}),
    ("Col2Im", [f(1, 4, 4), ints(3, 3), ints(2, 2)], {"strides": [1, 1], "pads": [0] * 4, "dilations": [1, 1]}),
    ("Gather GatherElements", [MATRIX, INDICES], {"axis": 1}),
    ("GatherND", [ROWS, INDICES], {"batch_dims": 1}),
    ("Scatter", [MATRIX, INDICES, f(2, 2)], {"axis": 1, "opset": 9}),
    ("ScatterElements", [MATRIX, INDICES, f(2, 2)], {"axis": 0, "reduction": "add"}),
    ("ScatterND", [MATRIX, INDICES, f(2)], {"reduction": "max"}),
    ("TensorScatter", [ROWS, f(2, 1, 4), ints(0, 2)], {"axis": 1, "mode": "circular"}),
    ("TopK", [ROWS, ints(2)], {"axis": 1, "largest": 0, "outputs": 2}),
    ("TopK", [ROWS], {"k": 2, "outputs": 2, "opset": 9}),
    ("ReverseSequence", [ROWS, ints(1, 3)], {"batch_axis": 0, "time_axis": 1}),
    ("AveragePool", [IMAGE], {**WINDOW, "ceil_mode": 1, "count_include_pad": 1}),
    ("MaxPool", [IMAGE], {**WINDOW, "storage_order": 1, "outputs": 2}),
    ("LpPool", [IMAGE], {**WINDOW, "p": 3}),
    ("MaxPool AveragePool", [ROWS], {"kernel_shape": [3], "strides": [2], "auto_pad": "SAME_LOWER"}),
    ("MaxPool AveragePool", [f(1, 2, 3, 3, 3)], {"kernel_shape": [2, 2, 2], "pads": [1, 0, 0, 1, 0, 0]}),
    ("GlobalLpPool LpNormalization", [IMAGE], {"p": 1}),
    ("Conv ConvTranspose", [IMAGE, f(4, 2, 2, 3), f(4)], {**WINDOW, "group": 2}),
    ("Conv", [IMAGE, f(4, 1, 3, 3)], {"group": 4, "auto_pad": "SAME_UPPER", "strides": [1, 2]}),
    ("Conv ConvTranspose", [ROWS, f(3, 3, 2)], {"dilations": [2], "strides": [1], "pads": [1, 1]}),
    ("Conv ConvTranspose", [f(1, 2, 3, 3, 3), f(2, 2, 2, 1, 2)], {"strides": [2, 1, 1], "pads": [1] * 6}),
    ("ConvTranspose", [IMAGE, f(4, 1, 2, 2)], {"strides": [2, 2], "output_shape": [11, 8], "output_padding": [1, 0]}),
    ("CausalConvWithState", [ROWS, f(3, 1, 3), f(3), f(2, 3, 2)], {"activation": "silu", "outputs": 2}),
    ("Resize", [IMAGE, None, floats(1, 1, 2, 0.5)], {"mode": "nearest", "nearest_mode": "ceil"}),
    (
        "Resize",
        [IMAGE, None, None, ints(3, 7)],
        {"mode": "cubic", "axes": [2, 3], "antialias": 1, "exclude_outside": 1},
    ),
    ("Resize", [MATRIX, None, None, ints(2, 7)], {"mode": "linear", "keep_aspect_ratio_policy": "not_larger"}),
    ("Resize", [f(4), floats(0, 2), None, ints(3)], {"coordinate_transformation_mode": "tf_crop_and_resize"}),
    ("Upsample Resize", [MATRIX, floats(2, 1.5)], {"mode": "linear", "opset": 10}),
    ("Upsample", [MATRIX], {"scales": [1.0, 2.0], "opset": 7}),
    ("MatMul", [ROWS, f(4, 2)], {}),
    ("MatMulInteger", [BYTES, BYTES.T, np.uint8(1), f(3, dtype=np.uint8)], {}),
    ("QLinearMatMul", [BYTES, *STEP, BYTES.T, f(3), BYTES[:, 0], *STEP], {}),
    ("ConvInteger", [PIXELS, f(2, 4, 2, 3, dtype=np.int8), STEP[1], f(2, dtype=np.int8)], WINDOW),
    ("QLinearConv", [PIXELS, *STEP, f(4, 1, 2, 3, dtype=np.uint8), *STEP, *STEP, f(4, dtype=np.int32)], {"group": 4}),
    ("QuantizeLinear", [MATRIX, f(3, 2), NIBBLES[:, :2]], {"block_size": 2}),
    ("DequantizeLinear", [NIBBLES, HALF], {}),
    ("Cast", [MATRIX], {"to": onnx.TensorProto.UINT2}),
    ("Gemm", [MATRIX, f(2, 4), f(2)], {"transA": 0, "transB": 1, "alpha": 0.5, "beta": 2.0}),
    ("Einsum", [ROWS, f(4, 2)], {"equation": "...ij,jk->...ki"}),
    ("Einsum", [f(3, 3), f(3), MATRIX], {"equation": "ii,i,ij"}),
    ("Attention", [ROWS, f(2, 2, 2), f(2, 2, 2), f(3, 2)], {**HEADS, "is_causal": 1, "scale": 0.5}),
    ("Attention", [IMAGE, *[f(1, 2, 1, 4)] * 2, None, *[f(1, 2, 2, 4)] * 2], {"softcap": 2.0, "outputs": 4}),
    ("Attention", [IMAGE, IMAGE, IMAGE, f(5, 3, dtype=bool), None, None, ints(2)], {"left_window_size": 1}),
    ("RotaryEmbedding", [ROWS, f(4, 1), f(4, 1), f(2, 3, dtype=np.int64)], {"num_heads": 2, "interleaved": 1}),
    ("RotaryEmbedding", [IMAGE, f(1, 5, 1), f(1, 5, 1)], {"rotary_embedding_dim": 2}),
    (
        "LSTM",
        [ROWS, f(2, 8, 4), f(2, 8, 2), f(2, 16), LENGTHS, *[f(2, 3, 2)] * 2, f(2, 6)],
        {**BOTH_WAYS, "outputs": 3},
    ),
    ("LSTM", [ROWS, f(1, 8, 4), f(1, 8, 2)], {"layout": 1, "input_forget": 1, "clip": 0.5}),
    ("GRU", [ROWS, f(2, 6, 4), f(2, 6, 2), f(2, 12), LENGTHS], {**BOTH_WAYS, "linear_before_reset": 1, "outputs": 2}),
    ("GRU", [ROWS, f(1, 6, 4), f(1, 6, 2)], {"direction": "reverse"}),
    ("RNN", [ROWS, f(2, 2, 4), f(2, 2, 2)], {**BOTH_WAYS, "activations": ["Elu", "Affine"], "activation_alpha": [0.5]}),
    ("Conv", [f(1, 16, 40), f(2, 16, 5)], {"pads": [2, 2]}),
    ("BatchNormalization", [IMAGE, *[f(4)] * 4], {"epsilon": 0.1}),
    ("BatchNormalization", [IMAGE, *[f(4)] * 4], {"training_mode": 1, "momentum": 0.5, "outputs": 3}),
    ("LayerNormalization", [ROWS, MATRIX, f(4)], {"axis": 1, "outputs": 3}),
    ("RMSNormalization", [ROWS, f(4)], {"axis": -1, "stash_type": 1}),
    ("InstanceNormalization", [IMAGE, f(4), f(4)], {}),
    ("GroupNormalization", [IMAGE, f(4), f(4)], {"num_groups": 2}),
    ("MeanVarianceNormalization", [IMAGE], {"axes": [0, 2]}),
    ("LRN", [IMAGE], {"size": 3, "beta": 0.5}),
    ("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", [MATRIX, ints(0, 3, 1), f(4)], {"ignore_index": 1}),
]

COUNTS, TABLE, CACHE, MASK = np.array([3, 2], np.int32), f(6, 1), f(2, 1, 2, 2), f(2, 3, dtype=np.int32)
GROUPS = {"num_heads": 2, "kv_num_heads": 1}
MICROSOFT_NODES = [
    (
        "DynamicQuantizeLSTM",
        [ROWS, f(1, 4, 8, dtype=np.uint8), f(1, 2, 8, dtype=np.uint8), *[None] * 5, *[f(1), f(1, dtype=np.uint8)] * 2],
        {"hidden_size": 2},
    ),
    ("BiasGelu FastGelu BiasSplitGelu", [ROWS, f(4)], {}),
    ("QLinearAdd QLinearMul", [BYTES, *STEP, BYTES[0], *STEP, *STEP], {}),
    ("QLinearSigmoid QLinearLeakyRelu QLinearReduceMean QLinearGlobalAveragePool", [PIXELS, *STEP, *STEP], {}),
    ("QLinearAveragePool", [PIXELS, *STEP, *STEP], {"kernel_shape": [2, 3], "channels_last": 1}),
    ("QLinearWhere", [FLAGS, BYTES, *STEP, BYTES, *STEP, *STEP], {}),
    ("QLinearConcat", [*STEP, BYTES, *STEP, BYTES, *STEP], {"axis": 1}),
    ("QLinearConv", [PIXELS, *STEP, f(2, 4, 2, 3, dtype=np.uint8), *STEP, *STEP], {"channels_last": 1}),
    ("NhwcMaxPool", [PIXELS], WINDOW),
    ("QuantizeLinear", [MATRIX, *STEP], {}),
    ("DequantizeLinear", [BYTES, *STEP], {}),
    ("QGemm", [BYTES, *STEP, BYTES, *STEP, f(3, dtype=np.int32), *STEP], {"transB": 1, "alpha": 0.5}),
    ("DynamicQuantizeMatMul", [ROWS, BYTES.T, *STEP, f(3)], {}),
    ("MatMulIntegerToFloat", [BYTES, BYTES.T, HALF, f(3), STEP[1]], {}),
    ("QAttention", [PIXELS[0], BYTES.T, f(3), HALF, HALF], {"num_heads": 1}),
    ("QEmbedLayerNormalization", [MASK, MASK, *[BYTES] * 3, *BYTES[:2], MASK, *[HALF] * 5, *[STEP[1]] * 5], {}),
    ("MatMulNBits", [ROWS, PIXELS[0, :2, 0, None], f(2), BYTES[0, :2]], {"K": 4, "N": 2, "bits": 2, "block_size": 16}),
    ("MatMulNBits", [ROWS, BYTES[:2], f(1), f(1), f(4, dtype=np.int32) - 1, f(1)], {"K": 4, "N": 1, "block_size": 16}),
    ("MatMulBnb4", [ROWS, BYTES[0], f(1)], {"K": 4, "N": 2, "block_size": 16, "quant_type": 1}),
    ("GatherBlockQuantized", [BYTES, INDICES, f(3, 1), BYTES[:, :1]], {"block_size": 16}),
    ("GatherBlockQuantized", [NIBBLES, INDICES, f(1, 4)], {"quantize_axis": 0, "block_size": 16}),
    ("QuickGelu", [ROWS], {"alpha": 1.5}),
    ("BiasSoftmax", [ROWS, MATRIX], {"axis": 2, "is_inner_broadcast": 0}),
    ("FusedConv", [IMAGE, f(4, 4, 1, 1), f(4), IMAGE], {"activation": "Clip", "activation_params": [0.0, 6.0]}),
    ("NhwcConv", [IMAGE, f(2, 1, 2, 4)], {}),
    ("FusedGemm", [MATRIX, f(4, 2), f(2)], {"activation": "Elu", "activation_alpha": 0.5}),
    ("FusedMatMul", [ROWS, ROWS], {"transA": 1, "transBatchA": 1, "transBatchB": 1, "alpha": 0.5}),
    ("SkipLayerNormalization SkipSimplifiedLayerNormalization", [ROWS, MATRIX, f(4), f(4)], {"epsilon": 0.1}),
    ("SkipGroupNorm", [IMAGE, f(4), f(4), f(1, 4), f(4)], {"groups": 2, "activation": 1, "outputs": 2}),
    ("EmbedLayerNormalization", [MASK, MASK, MATRIX, MATRIX, MATRIX, f(4), f(4), MASK], {"outputs": 3}),
    ("Attention", [ROWS, f(4, 6), f(6), COUNTS, f(2, 2, 1, 2, 2)], {"num_heads": 1, "unidirectional": 1, "outputs": 2}),
    ("Attention", [ROWS, f(4, 8), f(8), MASK, None, f(1, 2, 3, 3)], {"num_heads": 2, "qkv_hidden_sizes": [2, 2, 4]}),
    ("MultiHeadAttention", [ROWS, f(2, 3, 2, 2, 2), None, f(12), MASK], {"num_heads": 2, "outputs": 4}),
    ("MultiHeadAttention", [ROWS] * 3 + [None] * 3 + [f(2, 1, 5, 4)] * 2 + [np.int32(1)], {"num_heads": 1}),
    ("RotaryEmbedding", [ROWS, ints(1), TABLE, TABLE], {"interleaved": 1}),
    (
        "GroupQueryAttention",
        [f(2, 1, 8), None, None, CACHE, CACHE, COUNTS - 1, np.int32(3), TABLE, TABLE, None, f(1, 1, 1, 3), f(2)],
        {**GROUPS, "do_rotary": 1, "local_window_size": 2, "outputs": 3},
    ),
    ("GroupQueryAttention", [ROWS, *[f(2, 3, 2)] * 2, None, None, COUNTS - 1, np.int32(3)], {**GROUPS, "softcap": 2.0}),
]
NODES += [(ops, arrays, {**rest, "domain": "com.microsoft"}) for ops, arrays, rest in MICROSOFT_NODES]


def chain(text, inputs, **constants):
    """`text` has steps such as "y=Add(x0,c)". After a step's inputs may come attributes, as in ";axis=1"."""
    steps = []
    for step in text.split():
        output, op, names, *attrs = step.replace("=", "(", 1).replace(";", "(").rstrip(")").split("(")
        numbers = {key: list(map(int, value.split(","))) for key, value in (attr.split("=") for attr in attrs)}
        steps.append((op, names.split(","), output, {k: v if v[1:] else v[0] for k, v in numbers.items()}))
    return steps, {f"x{i}": x for i, x in enumerate(inputs)}, {k: np.asarray(v) for k, v in constants.items()}


def chains():
    """The patterns that the passes fuse, and arithmetic on shapes."""
    last, one, two = ints(-1), np.float32(1), np.float32(2)
    norm = "p=Pow(d,two) v=ReduceMean(p,last) e=Add(v,eps) s=Sqrt(e) n=Div(d,s) g=Mul(n,w)"
    common = {"last": last, "two": two, "eps": np.float32(1e-5), "w": f(4)}
    yield chain(f"m=ReduceMean(x0,last) d=Sub(x0,m) {norm} y=Add(g,w)", [ROWS], **common)
    yield chain(f"d=Relu(x0) {norm}", [ROWS], **common)
    root = np.float32(2**0.5)
    yield chain("a=Div(x0,r) b=Erf(a) c=Add(b,one) d=Mul(x0,c) y=Mul(d,h)", [ROWS], r=root, one=one, h=HALF)
    yield chain("a=Softplus(x0) b=Tanh(a) c=Mul(x0,b) d=Sigmoid(c) y=Mul(c,d)", [ROWS])
    yield chain("m=ReduceMax(x0,last) d=Sub(x0,m) e=Exp(d) s=ReduceSum(e,last) y=Div(e,s)", [ROWS], last=last)
    yield chain(
        "r=Reshape(x0,heads) q=Transpose(r;perm=0,2,1,3) k=Transpose(r;perm=0,2,3,1) s=MatMul(q,k) t=Mul(s,h) "
        "m=Add(t,x1) p=Softmax(m;axis=-1) o=MatMul(p,q) u=Transpose(o;perm=0,2,1,3) y=Reshape(u,rows)",
        [ROWS, f(3, 3)],
        **{"heads": ints(0, 0, 2, -1), "rows": ints(0, 0, -1), "h": HALF},
    )
    yield chain(
        "a=Slice(x0,zero,half,last) b=Slice(x0,half,end,last) n=Neg(b) t=Concat(n,a;axis=-1) c=Mul(x0,w) "
        "s=Mul(t,w) y=Add(c,s)",
        [IMAGE],
        **{"zero": ints(0), "half": ints(2), "end": ints(4), "last": last, "w": f(5, 4)},
    )
    yield chain(
        "w=Expand(h,size) c=Conv(x0,w;pads=1,1,1,1;strides=1,1) n=BatchNormalization(c,v,v,v,v) r=Relu(n) "
        "a=Add(r,x0) y=MaxPool(a;kernel_shape=2,2)",
        [f(1, 8, 6, 5)],
        **{"h": HALF, "size": ints(8, 8, 3, 3), "v": f(8)},
    )
    yield chain("p=Concat(z,x0,z;axis=2) y=Conv(p,w)", [IMAGE], z=0 * f(1, 4, 1, 4), w=f(1, 4, 3, 1))
    yield chain("t=Transpose(x0;perm=0,2,1) m=MatMul(t,w) a=Add(m,b) y=Tanh(a)", [ROWS], w=f(3, 2), b=f(2))
    yield chain(
        "s=Shape(x0) a=Gather(s,i) b=Mul(a,k) c=Concat(b,last;axis=0) r=Reshape(x0,c) n=Gather(s,one) "
        "t=Range(one,n,one) y=Gather(r,t)",
        [ROWS],
        **{"i": ints(0), "k": ints(2), "last": last, "one": ONE},
    )


def nested_models():
    def branch(op):
        return helper.make_graph([helper.make_node(op, ["x0"], ["b"])], op, [], [onnx.ValueInfoProto(name="b")])

    choose = helper.make_node("If", ["x1"], ["y"], then_branch=branch("Relu"), else_branch=branch("Transpose"))
    yield make_model([choose], {"x0": ROWS, "x1": np.array(True)}, ["y"])
    yield make_model([choose], {"x0": ROWS}, ["y"], constants={"x1": np.False_})
    body = helper.make_node("Elu", ["x0"], ["y"])
    body.attribute.append(onnx.AttributeProto(name="alpha", ref_attr_name="a", type=onnx.AttributeProto.FLOAT))
    opsets, default = [helper.make_opsetid("", 21)], [helper.make_attribute("a", 2.0)]
    inner = helper.make_function("own", "Inner", ["x0"], ["y"], [body], opsets, attribute_protos=default)
    call = helper.make_node("Inner", ["x0"], ["y"], domain="own", a=0.5)
    outer = helper.make_function("own", "Outer", ["x0"], ["y"], [call], opsets)
    yield make_model(
        [helper.make_node("Outer", ["x0"], ["y"], domain="own")], {"x0": ROWS}, ["y"], 21, None, True, [inner, outer]
    )


def bent_models():
    """What exporters write, and ONNX's checker would refuse or has forgotten."""
    node, values = helper.make_node, onnx.numpy_helper.from_array
    nodes = [node("Add", ["h", "c"], ["y"]), node("Unheard", ["h"], ["z"]), node("Mul", ["x0", "d"], ["h"])]
    for indices in (ints(1, 3), ints(1, 3).reshape(2, 1)):
        sparse = helper.make_sparse_tensor(values(f(2), "c"), values(indices), [4])
        model = make_model([*nodes, node("Constant", [], ["d"], sparse_value=sparse)], {"x0": ROWS}, ["y"])
        model.graph.sparse_initializer.append(sparse)
        yield model
    image = f(1, 2, 3, 3)
    for op, arrays, attrs in [
        ("Add", [image, f(2)], {"broadcast": 1, "axis": 1, "consumed_inputs": [0]}),
        ("PRelu", [image, f(2)], {}),
        ("Dropout", [image], {"is_test": 1}),
        ("Cast", [image], {"to": "DOUBLE"}),
        ("Reshape", [image], {"shape": [0, -1]}),
        ("Split", [image, np.float32([1])], {}),
        ("Tile", [image, np.float32(2), np.float32(1)], {}),
        ("Upsample", [image], {"height_scale": 2.0, "width_scale": 1.5, "mode": "bilinear"}),
        ("ImageScaler", [image], {"scale": 2.0, "bias": [1.0, 2.0]}),
        ("Crop", [image], {"border": [1, 1, 0, 0], "scale": [1, 2]}),
        ("MeanVarianceNormalization", [image], {"across_channels": 1}),
        ("MatMul", [f(2, 3, dtype=np.float64), f(3, 2, dtype=np.float64)], {}),
    ]:
        yield one_op(op, arrays, 1, constant=(1, 2), **attrs)[0]
    for kind in (onnx.TensorProto.FLOAT8E4M3FNUZ, onnx.TensorProto.FLOAT4E2M1, onnx.TensorProto.FLOAT8E8M0):
        narrow = f(4).astype(helper.tensor_dtype_to_np_dtype(kind))
        yield one_op("CastLike", [ROWS, narrow], NEWEST, constant=[1], saturate=0)[0]
        yield one_op("QuantizeLinear", [ROWS, f(4), narrow], NEWEST, constant=[1, 2])[0]
    tokens = [f(1, 2, 4), f(1, 2, 2), f(1, 2, 3), f(1, 1, 2, 3), f(1, 2, 1), f(1, 2, 1)]
    yield one_op("LinearAttention", tokens, NEWEST, outputs=3, q_num_heads=2, kv_num_heads=1)[0]


def with_external_data():
    model, _ = one_op("Add", [ROWS, f(4)], constant=[1])
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "data", offset=4, length=16)
    model.graph.initializer[0].ClearField("raw_data")
    helper.set_model_props(model, {"author": "seeds"})
    return model


def in_typed_field(array, name=""):
    """The mutator knows these elements for numbers, and raw data only for bytes."""
    return helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array.ravel())


def models():
    """Each node comes with fixed sizes and constant operands, and with open sizes. The last of each row also comes
    with operands that only a run gives, and with none but constants."""
    for ops, arrays, rest in NODES:
        later = range(1, len(arrays))
        forms = [(op, later, symbolic) for op in ops.split() for symbolic in (False, True)]
        for op, constant, symbolic in [*forms, (forms[-1][0], (), False), (forms[-1][0], range(len(arrays)), False)]:
            yield one_op(op, arrays, constant=constant, symbolic=symbolic, **{"opset": NEWEST, **rest})[0]
    for steps, inputs, constants in chains():
        nodes = [helper.make_node(op, names, [output], **attrs) for op, names, output, attrs in steps]
        for symbolic in (False, {"x0": ["batch", *inputs["x0"].shape[1:]]}):
            yield make_model(nodes, inputs, [steps[-1][2]], 21, constants, symbolic)
    softmax, _ = one_op("QLinearSoftmax", [BYTES, *STEP, *STEP], constant=range(1, 5), axis=0, domain="com.microsoft")
    softmax.graph.node[0].attribute.append(helper.make_attribute("opset", 13))  # one_op takes this name for the model's
    yield softmax
    yield from nested_models()
    yield from seeds_control.models()
    yield from bent_models()


def with_typed_fields(model):
    for stored in model.graph.initializer:
        if len(stored.raw_data) <= 64:
            stored.CopyFrom(in_typed_field(onnx.numpy_helper.to_array(stored), stored.name))
    return model


def files():
    yield from (with_typed_fields(model).SerializeToString() for model in models())
    yield with_external_data().SerializeToString()
    for kind in DTYPES.values():
        yield in_typed_field(f(2, 3, dtype=kind)).SerializeToString()
        yield onnx.numpy_helper.from_array(f(3, dtype=kind), "x").SerializeToString()


def public_files():
    """The small ones of ONNX's own test cases, with short inputs after the first made constant."""
    import onnx_nodes  # which takes seconds

    with tempfile.TemporaryDirectory() as scratch:
        onnx_nodes.write_package_cases(scratch)
        for case in [*onnx_nodes.cases_in(scratch), *onnx_nodes.cases_in(onnx_nodes.DEBIAN_DATA / "node")]:
            model = onnx.load(case / "model.onnx")
            for index, value in enumerate(model.graph.input):
                path = Path(case, "test_data_set_0", f"input_{index}.pb")
                if index > 0 and value.type.HasField("tensor_type") and path.exists() and path.stat().st_size < 128:
                    model.graph.initializer.append(onnx.load_tensor(path))
                    model.graph.initializer[-1].name = value.name
            if model.ByteSize() <= LARGEST_PUBLIC_BYTES:
                yield model.SerializeToString()
