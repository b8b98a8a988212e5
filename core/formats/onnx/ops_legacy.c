/* The forms that ops had before opset 7, and the early ops that ONNX has dropped but ONNX Runtime still runs. */
#include "core/formats/onnx/axes.h"
#include "core/formats/onnx/formula.h"
#include "core/formats/onnx/reader.h"

#define FIRST_MODERN_OPSET 7

static void convert_as_modern(onnx_call *call, const miai_node *const *inputs) {
    onnx_convert_as(call, call->site->message->op, FIRST_MODERN_OPSET, inputs, call->input_count);
}

/* With `axis`, the second operand lines up with the first from that axis on, and not at the end. */
static void convert_binary(onnx_call *call) {
    const miai_node *inputs[] = {call->inputs[0], call->inputs[1]};
    if (onnx_flag(call, "broadcast", false) && onnx_has_attr(call, "axis") && inputs[1]->rank > 0) {
        int missing = inputs[0]->rank - inputs[1]->rank - onnx_axis(call, onnx_int(call, "axis", 0), inputs[0]->rank);
        inputs[1] = missing < 0 ? onnx_refuse(call, "its second input has more axes than the first has from axis on")
                                : insert_axes(call->g, inputs[1], inputs[1]->rank, missing);
    }
    onnx_ignore_attr(call, "axis");
    convert_as_modern(call, inputs);
}

static void convert_gemm(onnx_call *call) {
    onnx_ignore_attr(call, "broadcast");
    convert_as_modern(call, call->inputs);
}

/* A list of slopes has one for each channel. */
static void convert_prelu(onnx_call *call) {
    const miai_node *x = call->inputs[0];
    const miai_node *slope = call->inputs[1];
    bool by_channel = slope->rank == 1 && x->rank > 2;
    convert_as_modern(call, (const miai_node *[]){x, by_channel ? along_axis(call->g, slope, 1, x->rank) : slope});
}

/* Exporters state is_test when they mean training, and often leave it out when they do not. */
static void convert_for_inference(onnx_call *call) {
    if (onnx_int(call, "is_test", 1) == 0) {
        onnx_refuse(call, "training is not supported, so is_test must not be 0");
    }
    convert_as_modern(call, call->inputs);
}

static void convert_cast_by_name(onnx_call *call) {
    static const char *const names[] = {"FLOAT",  "FLOAT16", "INT8",   "INT16", "INT32",  "INT64", "UINT8",
                                        "UINT16", "UINT32",  "UINT64", "BOOL",  "DOUBLE", NULL};
    static const miai_dtype dtypes[] = {MIAI_F32, MIAI_F16, MIAI_I8,  MIAI_I16, MIAI_I32,  MIAI_I64,
                                        MIAI_U8,  MIAI_U16, MIAI_U32, MIAI_U64, MIAI_BOOL, MIAI_F64};
    int choice = onnx_choice(call, "to", names, -1);
    call->outputs[0] = choice < 0 ? onnx_refuse(call, "attribute 'to' is missing")
                                  : rounded_to(call->g, call->inputs[0], dtypes[choice]);
}

static void convert_concat(onnx_call *call) {
    call->outputs[0] = build_concat(call->g, call->inputs, call->input_count, onnx_int(call, "axis", 1));
}

static void convert_reshape(onnx_call *call) {
    call->outputs[0] = build_reshape(call->g, call->inputs[0], onnx_ints(call, "shape"));
}

/* The sizes of the parts may be an input, of the data's own type. */
static void convert_split(onnx_call *call) {
    if (call->input_count == 1) {
        convert_as_modern(call, call->inputs);
        return;
    }
    onnx_convert_as(call, "Split", 13, NODES(call->inputs[0], as_type(call->g, call->inputs[1], MIAI_I64)));
}

/* One count and one axis, again of any type. */
static void convert_tile(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = call->inputs[0];
    const miai_node *count = as_scalar(g, as_type(g, call->inputs[1], MIAI_I64));
    const miai_node *axis = build_reshape(g, as_type(g, call->inputs[2], MIAI_I64), INTS(1));
    const miai_node *marks = build_reduce(g, MIAI_OP_REDUCE_SUM, mark_axes(call, axis, x->rank), INTS(0), false);
    const miai_node *repeats = build_where(g, build_cast(g, marks, MIAI_BOOL), count, size_number(g, 1));
    onnx_convert_as(call, "Tile", FIRST_MODERN_OPSET, NODES(x, repeats));
}

/* ---- Dropped ops ---- */

static void give(onnx_call *call, const miai_node *y) {
    call->outputs[0] = as_type(call->g, y, call->inputs[0]->dtype);
}

static void convert_affine(onnx_call *call) {
    const miai_node *y = scaled_by(call->g, as_single(call->g, call->inputs[0]), onnx_real(call, "alpha", 1));
    give(call, build_with_scalar(call->g, MIAI_OP_ADD, y, onnx_real(call, "beta", 0)));
}

static void convert_scale(onnx_call *call) {
    give(call, scaled_by(call->g, as_single(call->g, call->inputs[0]), onnx_real(call, "scale", 1)));
}

/* alpha * f(beta * x) */
static void convert_scaled_function(onnx_call *call) {
    graph *g = call->g;
    const miai_node *x = scaled_by(g, as_single(g, call->inputs[0]), onnx_real(call, "beta", 1));
    give(call, scaled_by(g, build_unary(g, (miai_op)call->variant, x), onnx_real(call, "alpha", 1)));
}

static bool has_images(onnx_call *call) {
    return call->inputs[0]->rank == 4 || onnx_refuse(call, "the input must have rank 4");
}

static void convert_image_scaler(onnx_call *call) {
    graph *g = call->g;
    if (!has_images(call)) {
        return;
    }
    const miai_node *y = scaled_by(g, as_single(g, call->inputs[0]), onnx_real(call, "scale", 1));
    const miai_node *bias = y ? onnx_reals(call, "bias") : NULL;
    give(call, bias ? plus(g, y, fitting(call, along_axis(g, as_type(g, bias, y->dtype), 1, 4), y, "bias")) : y);
}

/* `border` is left, top, right and bottom. `scale` is the result's height and width, and overrides the last two. */
static void convert_crop(onnx_call *call) {
    graph *g = call->g;
    const miai_node *y = call->inputs[0];
    const miai_node *border = list_of_length(call, build_ints(g, onnx_ints(call, "border")), MIAI_I64, 4, "border");
    miai_ints sizes = onnx_ints(call, "scale");
    const miai_node *scale = sizes.count ? list_of_length(call, build_ints(g, sizes), MIAI_I64, 2, "scale") : NULL;
    onnx_require(call, build_with_scalar(g, MIAI_OP_GREATER_OR_EQUAL, border, 0), "a border is negative");
    for (int side = 0; side < 2 && has_images(call); side++) {
        const miai_node *size = size_of(g, y, 2 + side);
        const miai_node *start = size_at(g, border, 1 - side);
        const miai_node *end =
            scale ? plus(g, start, size_at(g, scale, side)) : minus(g, size, size_at(g, border, 3 - side));
        const miai_node *is_inside = build_binary(g, MIAI_OP_LESS_OR_EQUAL, end, size);
        onnx_require(call, both(g, is_inside, build_binary(g, MIAI_OP_LESS_OR_EQUAL, start, end)),
                     "the crop lies outside the image");
        y = slice_between(g, y, 2 + side, start, end);
    }
    call->outputs[0] = y;
}

static void convert_dynamic_slice(onnx_call *call) {
    onnx_convert_as(call, "Slice", 10, call->inputs, call->input_count);
}

#define BINARY(name)                                                                                                   \
    { name, 1, 2, 2, convert_binary, 0, false }

const onnx_op onnx_legacy_ops[] = {
    BINARY("Add"),
    BINARY("Sub"),
    BINARY("Mul"),
    BINARY("Div"),
    BINARY("Pow"),
    BINARY("Equal"),
    BINARY("Less"),
    BINARY("Greater"),
    BINARY("And"),
    BINARY("Or"),
    BINARY("Xor"),
    {"Gemm", 1, 3, 3, convert_gemm, 0, false},
    {"PRelu", 1, 2, 2, convert_prelu, 0, false},
    {"BatchNormalization", 1, 5, 5, convert_for_inference, 0, false},
    {"Dropout", 1, 1, 1, convert_for_inference, 0, true},
    {"Cast", 1, 1, 1, convert_cast_by_name, 0, true},
    {"Concat", 1, 1, SIZE_MAX, convert_concat, 0, true},
    {"Reshape", 1, 1, 1, convert_reshape, 0, true},
    {"Split", 1, 1, 2, convert_split, 0, false},
    {"Tile", 1, 3, 3, convert_tile, 0, false},

    {"Affine", 1, 1, 1, convert_affine, 0, true},
    {"Scale", 1, 1, 1, convert_scale, 0, true},
    {"ScaledTanh", 1, 1, 1, convert_scaled_function, MIAI_OP_TANH, true},
    {"ParametricSoftplus", 1, 1, 1, convert_scaled_function, MIAI_OP_SOFTPLUS, true},
    {"ImageScaler", 1, 1, 1, convert_image_scaler, 0, false},
    {"Crop", 1, 1, 1, convert_crop, 0, false},
    {"DynamicSlice", 1, 3, 4, convert_dynamic_slice, 0, true},
    {0},
};
