#include "core/graph/ops.h"

#include "core/graph/shape/rules.h"
#include "plugins/common/math64.h"

#include <math.h>
#include <string.h>

#define ATTR(field, attr_kind, ...)                                                                                    \
    { .name = #field, .kind = (attr_kind), .offset = offsetof(miai_attrs, field), __VA_ARGS__ }
#define OPTIONAL .required = false
#define REQUIRED .required = true
#define WINDOW_ATTRS                                                                                                   \
    ATTR(strides, ATTR_INTS, OPTIONAL), ATTR(dilations, ATTR_INTS, OPTIONAL), ATTR(pads, ATTR_INTS, OPTIONAL)
#define POOL_ATTRS ATTR(kernel_shape, ATTR_INTS, REQUIRED), WINDOW_ATTRS, ATTR(ceil_mode, ATTR_FLAG, OPTIONAL)

static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
static const char *const activations[] = {
    "Sigmoid",    "Tanh",        "Relu", "Affine",   "LeakyRelu", "ThresholdedRelu",
    "ScaledTanh", "HardSigmoid", "Elu",  "Softsign", "Softplus",  NULL,
};
static const char *const gelu_forms[] = {"none", "tanh", NULL};
static const char *const reductions[] = {"none", "add", "mul", "min", "max", NULL};
static const char *const variations[] = {"nothing", "sizes", "rank", NULL};
static const char *const poolings[] = {"average", "max", "max_pixel", NULL};

/* clang-format off */
static const attr_spec no_attrs[] = {{0}};
static const attr_spec gelu_attrs[] = {ATTR(approximate, ATTR_CHOICE, .choices = gelu_forms), {0}};
static const attr_spec mod_attrs[] = {ATTR(fmod, ATTR_FLAG, OPTIONAL), {0}};
static const attr_spec cast_attrs[] = {ATTR(to, ATTR_DTYPE, REQUIRED), ATTR(approximate, ATTR_FLAG, OPTIONAL), {0}};
static const attr_spec reduce_attrs[] = {
    ATTR(axes, ATTR_INTS, .as_input = 1), ATTR(keepdims, ATTR_FLAG, .fallback = 1), {0}};
static const attr_spec reshape_attrs[] = {
    ATTR(shape, ATTR_INTS, REQUIRED, .as_input = 1), ATTR(allowzero, ATTR_FLAG, OPTIONAL), {0}};
static const attr_spec transpose_attrs[] = {ATTR(perm, ATTR_INTS, OPTIONAL), {0}};
static const attr_spec expand_attrs[] = {ATTR(shape, ATTR_INTS, REQUIRED, .as_input = 1), {0}};
static const attr_spec slice_attrs[] = {
    ATTR(starts, ATTR_INTS, REQUIRED, .as_input = 1), ATTR(ends, ATTR_INTS, REQUIRED, .as_input = 2),
    ATTR(axes, ATTR_INTS, .as_input = 3), ATTR(steps, ATTR_INTS, .as_input = 4), {0}};
static const attr_spec concat_attrs[] = {ATTR(axis, ATTR_INT, REQUIRED), {0}};
static const attr_spec axis_attrs[] = {ATTR(axis, ATTR_INT, OPTIONAL), {0}};
static const attr_spec conv_attrs[] = {
    ATTR(kernel_shape, ATTR_INTS, OPTIONAL), WINDOW_ATTRS, ATTR(group, ATTR_INT, .fallback = 1), {0}};
static const attr_spec max_pool_attrs[] = {POOL_ATTRS, {0}};
static const attr_spec average_pool_attrs[] = {POOL_ATTRS, ATTR(count_include_pad, ATTR_FLAG, OPTIONAL), {0}};
static const attr_spec softmax_attrs[] = {ATTR(axis, ATTR_INT, .fallback = -1), {0}};
static const attr_spec batch_norm_attrs[] = {ATTR(epsilon, ATTR_REAL, .fallback = 1e-5), {0}};
static const attr_spec norm_attrs[] = {
    ATTR(axis, ATTR_INT, .fallback = -1), ATTR(epsilon, ATTR_REAL, .fallback = 1e-5), {0}};
static const attr_spec rotary_attrs[] = {
    ATTR(num_heads, ATTR_INT, .fallback = 1), ATTR(interleaved, ATTR_FLAG, OPTIONAL), {0}};
static const attr_spec attention_attrs[] = {
    ATTR(q_num_heads, ATTR_INT, REQUIRED), ATTR(kv_num_heads, ATTR_INT, REQUIRED), ATTR(scale, ATTR_REAL, OPTIONAL),
    {0}};
static const attr_spec arg_sort_attrs[] = {
    ATTR(axis, ATTR_INT, .fallback = -1), ATTR(descending, ATTR_FLAG, OPTIONAL), {0}};
static const attr_spec dft_attrs[] = {ATTR(onesided, ATTR_FLAG, OPTIONAL), {0}};
static const attr_spec roi_align_attrs[] = {
    ATTR(kernel_shape, ATTR_INTS, REQUIRED), ATTR(pooling, ATTR_CHOICE, .choices = poolings),
    ATTR(sampling_ratio, ATTR_INT, OPTIONAL), {0}};
static const attr_spec compressed_attrs[] = {
    ATTR(transposed, ATTR_FLAG, OPTIONAL), ATTR(bits, ATTR_INT, OPTIONAL), ATTR(block_size, ATTR_INT, OPTIONAL),
    ATTR(activation_bits, ATTR_INT, OPTIONAL), {0}};
static const attr_spec scatter_attrs[] = {
    ATTR(axis, ATTR_INT, OPTIONAL), ATTR(reduction, ATTR_CHOICE, .choices = reductions), {0}};
static const attr_spec loop_value_attrs[] = {
    ATTR(varies, ATTR_CHOICE, .choices = variations, .fallback = LOOP_VARIES_SIZES), {0}};
static const attr_spec loop_attrs[] = {ATTR(carried, ATTR_INT, OPTIONAL), {0}};
static const attr_spec loop_result_attrs[] = {ATTR(position, ATTR_INT, OPTIONAL), {0}};

#define ACTIVATION_ATTRS(letter, index, usual) \
    {letter, ATTR_CHOICE, offsetof(miai_attrs, activations[index].kind), usual, .choices = activations}, \
    {letter "_alpha", ATTR_REAL, offsetof(miai_attrs, activations[index].alpha), OPTIONAL}, \
    {letter "_beta", ATTR_REAL, offsetof(miai_attrs, activations[index].beta), OPTIONAL}
#define RECURRENT_ATTRS(usual) \
    ATTR(direction, ATTR_CHOICE, .choices = directions), ATTR(clip, ATTR_REAL, OPTIONAL), \
    ACTIVATION_ATTRS("f", 0, usual)
static const attr_spec lstm_attrs[] = {
    RECURRENT_ATTRS(MIAI_ACTIVATION_SIGMOID), ACTIVATION_ATTRS("g", 1, MIAI_ACTIVATION_TANH),
    ACTIVATION_ATTRS("h", 2, MIAI_ACTIVATION_TANH), ATTR(input_forget, ATTR_FLAG, OPTIONAL), {0}};
static const attr_spec gru_attrs[] = {
    RECURRENT_ATTRS(MIAI_ACTIVATION_SIGMOID), ACTIVATION_ATTRS("g", 1, MIAI_ACTIVATION_TANH),
    ATTR(linear_before_reset, ATTR_FLAG, OPTIONAL), {0}};
static const attr_spec rnn_attrs[] = {RECURRENT_ATTRS(MIAI_ACTIVATION_TANH), {0}};

#define UNARY(name, types, attrs, meaning) \
    {name, MIAI_FAMILY_UNARY, types, 1, 1, attrs, shape_elementwise, "x", meaning}
#define BINARY(name, types, attrs, meaning) \
    {name, MIAI_FAMILY_BINARY, types, 2, 2, attrs, shape_elementwise, "a, b", meaning}
#define COMPARISON(name, types, meaning) \
    {name, MIAI_FAMILY_COMPARISON, types, 2, 2, no_attrs, shape_elementwise, "a, b", meaning}
#define REDUCE(name, types, meaning) \
    {name, MIAI_FAMILY_REDUCTION, types, 1, 2, reduce_attrs, shape_reduce, "x, [axes]", meaning}

static const op_spec table[] = {
    [MIAI_OP_INPUT] = {"Input", MIAI_FAMILY_SOURCE, TYPES_ALL, 0, 0, no_attrs, NULL, "", ""},
    [MIAI_OP_CONSTANT] = {"Constant", MIAI_FAMILY_SOURCE, TYPES_ALL, 0, 0, no_attrs, NULL, "", ""},

    [MIAI_OP_ABS] = UNARY("Abs", TYPES_NUMBER, no_attrs, "the absolute value"),
    [MIAI_OP_NEG] = UNARY("Neg", TYPES_NUMBER, no_attrs, "-x"),
    [MIAI_OP_FLOOR] = UNARY("Floor", TYPES_FLOAT, no_attrs, "rounds down"),
    [MIAI_OP_ROUND] = UNARY("Round", TYPES_FLOAT, no_attrs, "rounds to the nearest integer, ties to even"),
    [MIAI_OP_SQRT] = UNARY("Sqrt", TYPES_FLOAT, no_attrs, "the square root"),
    [MIAI_OP_EXP] = UNARY("Exp", TYPES_FLOAT, no_attrs, "e to the power x"),
    [MIAI_OP_LOG] = UNARY("Log", TYPES_FLOAT, no_attrs, "the natural logarithm"),
    [MIAI_OP_SIN] = UNARY("Sin", TYPES_FLOAT, no_attrs, "the sine"),
    [MIAI_OP_COS] = UNARY("Cos", TYPES_FLOAT, no_attrs, "the cosine"),
    [MIAI_OP_ERF] = UNARY("Erf", TYPES_FLOAT, no_attrs, "the error function"),
    [MIAI_OP_TANH] = UNARY("Tanh", TYPES_FLOAT, no_attrs, "the hyperbolic tangent"),
    [MIAI_OP_RELU] = UNARY("Relu", TYPES_FLOAT | TYPES_SIGNED, no_attrs, "max(x, 0)"),
    [MIAI_OP_SIGMOID] = UNARY("Sigmoid", TYPES_FLOAT, no_attrs, "1 / (1 + exp(-x))"),
    [MIAI_OP_SOFTPLUS] = UNARY("Softplus", TYPES_FLOAT, no_attrs, "log(1 + exp(x))"),
    [MIAI_OP_SILU] = UNARY("Silu", TYPES_FLOAT, no_attrs, "x * sigmoid(x)"),
    [MIAI_OP_MISH] = UNARY("Mish", TYPES_FLOAT, no_attrs, "x * tanh(softplus(x))"),
    [MIAI_OP_GELU] = UNARY("Gelu", TYPES_FLOAT, gelu_attrs, "x * (1 + erf(x / sqrt(2))) / 2, or its tanh form"),

    [MIAI_OP_ADD] = BINARY("Add", TYPES_NUMBER, no_attrs, "a + b"),
    [MIAI_OP_SUB] = BINARY("Sub", TYPES_NUMBER, no_attrs, "a - b"),
    [MIAI_OP_MUL] = BINARY("Mul", TYPES_NUMBER, no_attrs, "a * b"),
    [MIAI_OP_DIV] = BINARY("Div", TYPES_NUMBER, no_attrs, "a / b; integers round toward zero"),
    [MIAI_OP_MOD] = BINARY("Mod", TYPES_NUMBER, mod_attrs, "the remainder, with the sign of b, or with fmod of a"),
    [MIAI_OP_POW] = BINARY("Pow", TYPES_FLOAT, no_attrs, "a to the power b"),
    [MIAI_OP_MIN] = BINARY("Min", TYPES_NUMBER, no_attrs, "the smaller"),
    [MIAI_OP_MAX] = BINARY("Max", TYPES_NUMBER, no_attrs, "the larger"),
    [MIAI_OP_EQUAL] = COMPARISON("Equal", TYPES_ALL, "a == b, as bool"),
    [MIAI_OP_LESS] = COMPARISON("Less", TYPES_NUMBER, "a < b, as bool"),
    [MIAI_OP_LESS_OR_EQUAL] = COMPARISON("LessOrEqual", TYPES_NUMBER, "a <= b, as bool"),
    [MIAI_OP_GREATER] = COMPARISON("Greater", TYPES_NUMBER, "a > b, as bool"),
    [MIAI_OP_GREATER_OR_EQUAL] = COMPARISON("GreaterOrEqual", TYPES_NUMBER, "a >= b, as bool"),
    [MIAI_OP_WHERE] = {"Where", MIAI_FAMILY_SELECT, TYPES_ALL, 3, 3, no_attrs, shape_elementwise,
        "condition, a, b", "a where the bool condition holds, else b"},
    [MIAI_OP_CAST] = {"Cast", MIAI_FAMILY_CAST, TYPES_ALL, 1, 1, cast_attrs, shape_elementwise,
        "x", "converts to another type"},

    [MIAI_OP_BITWISE_AND] = BINARY("BitwiseAnd", TYPES_BITS, no_attrs, "a AND b"),
    [MIAI_OP_BITWISE_OR] = BINARY("BitwiseOr", TYPES_BITS, no_attrs, "a OR b"),
    [MIAI_OP_BITWISE_XOR] = BINARY("BitwiseXor", TYPES_BITS, no_attrs, "a XOR b"),
    [MIAI_OP_BITWISE_NOT] = UNARY("BitwiseNot", TYPES_BITS, no_attrs, "NOT x"),
    [MIAI_OP_SHIFT_LEFT] = BINARY("ShiftLeft", TYPES_INTEGER, no_attrs, "a shifted left by b, read as unsigned"),
    [MIAI_OP_SHIFT_RIGHT] = BINARY("ShiftRight", TYPES_INTEGER, no_attrs,
        "a shifted right by b, read as unsigned; arithmetic for signed types"),
    [MIAI_OP_COUNT_ONES] = UNARY("CountOnes", TYPES_INTEGER, no_attrs, "the number of set bits"),
    [MIAI_OP_REVERSE_BITS] = UNARY("ReverseBits", TYPES_INTEGER, no_attrs, "the bits in reverse order"),
    [MIAI_OP_LEADING_ZEROS] = UNARY("LeadingZeros", TYPES_INTEGER, no_attrs,
        "the zeros above the highest set bit; the width for 0"),
    [MIAI_OP_TRAILING_ZEROS] = UNARY("TrailingZeros", TYPES_INTEGER, no_attrs,
        "the zeros below the lowest set bit; the width for 0"),
    [MIAI_OP_FIND_FIRST_SET] = UNARY("FindFirstSet", TYPES_INTEGER, no_attrs,
        "the place of the lowest set bit, counted from 1; 0 for 0"),

    [MIAI_OP_REDUCE_SUM] = REDUCE("ReduceSum", TYPES_NUMBER, "the sum"),
    [MIAI_OP_REDUCE_MEAN] = REDUCE("ReduceMean", TYPES_FLOAT, "the mean"),
    [MIAI_OP_REDUCE_PROD] = REDUCE("ReduceProd", TYPES_NUMBER, "the product"),
    [MIAI_OP_REDUCE_MIN] = REDUCE("ReduceMin", TYPES_NUMBER, "the smallest element"),
    [MIAI_OP_REDUCE_MAX] = REDUCE("ReduceMax", TYPES_NUMBER, "the largest element"),
    [MIAI_OP_REDUCE_AND] = REDUCE("ReduceAnd", TYPES_BITS, "the bitwise AND"),
    [MIAI_OP_REDUCE_OR] = REDUCE("ReduceOr", TYPES_BITS, "the bitwise OR"),
    [MIAI_OP_REDUCE_XOR] = REDUCE("ReduceXor", TYPES_BITS, "the bitwise XOR"),

    [MIAI_OP_RESHAPE] = {"Reshape", MIAI_FAMILY_MOVEMENT, TYPES_ALL, 1, 2, reshape_attrs, shape_reshape,
        "x, [shape]", "the same elements in another shape; 0 keeps a size unless allowzero, and -1 takes the rest"},
    [MIAI_OP_TRANSPOSE] = {"Transpose", MIAI_FAMILY_MOVEMENT, TYPES_ALL, 1, 1, transpose_attrs, shape_transpose,
        "x", "permutes the axes; reverses them if there is no perm"},
    [MIAI_OP_EXPAND] = {"Expand", MIAI_FAMILY_MOVEMENT, TYPES_ALL, 1, 2, expand_attrs, shape_expand,
        "x, [shape]", "broadcasts x with a shape"},
    [MIAI_OP_SLICE] = {"Slice", MIAI_FAMILY_MOVEMENT, TYPES_ALL, 1, 5, slice_attrs, shape_slice,
        "x, [starts, ends, axes, steps]", "a range of each listed axis, with bounds clamped to it"},
    [MIAI_OP_CONCAT] = {"Concat", MIAI_FAMILY_MOVEMENT, TYPES_ALL, 1, SIZE_MAX, concat_attrs, shape_concat,
        "x, ...", "joins the inputs along an axis"},
    [MIAI_OP_GATHER] = {"Gather", MIAI_FAMILY_MOVEMENT, TYPES_ALL, 2, 2, axis_attrs, shape_gather,
        "data, indices", "picks along an axis by integer indices; zeros where one is out of range"},

    [MIAI_OP_MATMUL] = {"MatMul", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 2, 2, no_attrs, shape_matmul,
        "a, b", "the matrix product, as in NumPy"},
    [MIAI_OP_CONV] = {"Conv", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 2, 3, conv_attrs, shape_conv,
        "x, weights, [bias]", "2-D convolution of NCHW images with OIHW weights"},
    [MIAI_OP_MAX_POOL] = {"MaxPool", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 1, 1, max_pool_attrs, shape_pool,
        "x", "the largest element of each 2-D window"},
    [MIAI_OP_AVERAGE_POOL] = {"AveragePool", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 1, 1, average_pool_attrs, shape_pool,
        "x", "the mean of each 2-D window"},
    [MIAI_OP_SOFTMAX] = {"Softmax", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 1, 1, softmax_attrs, shape_softmax,
        "x", "exp(x) over its sum along an axis"},
    [MIAI_OP_BATCH_NORMALIZATION] = {"BatchNormalization", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 5, 5, batch_norm_attrs,
        shape_batch_norm, "x, scale, bias, mean, variance",
        "(x - mean) / sqrt(variance + epsilon) * scale + bias, along axis 1"},
    [MIAI_OP_LAYER_NORMALIZATION] = {"LayerNormalization", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 2, 3, norm_attrs,
        shape_norm, "x, scale, [bias]", "mean 0 and variance 1 over the axes from axis on, then scale and bias"},
    [MIAI_OP_RMS_NORMALIZATION] = {"RMSNormalization", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 2, 2, norm_attrs, shape_norm,
        "x, scale", "x / sqrt(mean(x * x) + epsilon) * scale, over the axes from axis on"},
    [MIAI_OP_ROTARY_EMBEDDING] = {"RotaryEmbedding", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 3, 3, rotary_attrs, shape_rotary,
        "x, cos, sin", "turns pairs of each head's elements by the given angles"},
    [MIAI_OP_ATTENTION] = {"Attention", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 3, 4, attention_attrs, shape_attention,
        "q, k, v, [mask]", "softmax(scale * q . k + mask) . v for each head; a scale of 0 is 1 / sqrt(head size)"},

    [MIAI_OP_CUM_SUM] = {"CumSum", MIAI_FAMILY_AXIS, TYPES_NUMBER, 1, 1, axis_attrs, shape_along_axis,
        "x", "the sum of each element and those before it"},
    [MIAI_OP_ARG_SORT] = {"ArgSort", MIAI_FAMILY_AXIS, TYPES_NUMBER, 1, 1, arg_sort_attrs, shape_along_axis,
        "x", "the positions of the elements in sorted order, as i32; equal ones keep their order"},
    [MIAI_OP_SCATTER_ELEMENTS] = {"ScatterElements", MIAI_FAMILY_AXIS, TYPES_NUMBER, 3, 3, scatter_attrs, shape_scatter,
        "data, indices, updates", "the data, with each update applied at its integer index"},

    [MIAI_OP_IDENTITY] = {"Identity", MIAI_FAMILY_PLANNING, TYPES_ALL, 1, 1, no_attrs, shape_elementwise, "x", "x"},
    [MIAI_OP_SHAPE] = {"Shape", MIAI_FAMILY_PLANNING, TYPES_ALL, 1, 1, no_attrs, shape_of_shape,
        "x", "the sizes of x, as an i64 vector"},
    [MIAI_OP_RANGE] = {"Range", MIAI_FAMILY_PLANNING, TYPE_BIT(MIAI_F32) | TYPE_BIT(MIAI_F64) | TYPES_SIGNED, 3, 3,
        no_attrs, shape_range, "start, limit, delta", "start, start + delta, ... before limit"},
    [MIAI_OP_IF] = {"If", MIAI_FAMILY_PLANNING, TYPES_ALL, 3, 3, no_attrs, shape_if, "condition, a, b",
        "a if the bool scalar holds, else b; their shapes may differ, and the other is not computed"},

    [MIAI_OP_LOOP_INDEX] = {"LoopIndex", MIAI_FAMILY_PLANNING, TYPE_BIT(MIAI_I64), 2, 2, no_attrs, shape_loop_index,
        "trips, condition", "opens a loop of at most trips iterations, if the condition holds; the iteration's number"},
    [MIAI_OP_LOOP_VALUE] = {"LoopValue", MIAI_FAMILY_PLANNING, TYPES_ALL, 2, 2, loop_value_attrs, shape_loop_value,
        "index, initial", "a value that a loop carries, as an iteration sees it"},
    [MIAI_OP_LOOP] = {"Loop", MIAI_FAMILY_PLANNING, TYPES_ALL, 2, SIZE_MAX, loop_attrs, shape_loop,
        "index, condition, [value, next, ...], [scanned, ...]",
        "closes a loop, which goes on while the condition holds; the number of iterations that ran"},
    [MIAI_OP_LOOP_RESULT] = {"LoopResult", MIAI_FAMILY_PLANNING, TYPES_ALL, 1, 1, loop_result_attrs, shape_loop_result,
        "loop", "the last value of a carried tensor, or each iteration's scanned one, joined along axis 0"},

    [MIAI_OP_LSTM] = {"LSTM", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 4, 5, lstm_attrs, shape_recurrent,
        "x, lengths, weights, state, [peepholes]", "each step's hidden state, then the last hidden and cell states"},
    [MIAI_OP_GRU] = {"GRU", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 4, 5, gru_attrs, shape_recurrent,
        "x, lengths, weights, state, [bias]", "each step's hidden state, then the last one"},
    [MIAI_OP_RNN] = {"RNN", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 4, 4, rnn_attrs, shape_recurrent,
        "x, lengths, weights, state", "each step's hidden state, then the last one"},

    [MIAI_OP_MATMUL_INTEGER] = {"MatMulInteger", MIAI_FAMILY_NETWORK, TYPES_BYTE, 4, 4, no_attrs, shape_matmul_integer,
        "a, b, a_zero, b_zero", "the MatMul of a - a_zero and b - b_zero, in i32"},
    [MIAI_OP_CONV_INTEGER] = {"ConvInteger", MIAI_FAMILY_NETWORK, TYPES_BYTE, 4, 4, conv_attrs, shape_conv_integer,
        "x, weights, x_zero, weights_zero", "the Conv of x - x_zero and weights - weights_zero, in i32"},

    [MIAI_OP_RUN_SEED] = {"RunSeed", MIAI_FAMILY_PLANNING, TYPE_BIT(MIAI_U64), 0, 0, no_attrs, NULL,
        "", "a scalar that is the same throughout a run, and new in each"},
    [MIAI_OP_THREEFRY] = {"Threefry", MIAI_FAMILY_BINARY, TYPE_BIT(MIAI_U64), 2, 2, no_attrs, shape_elementwise,
        "key, counter", "random bits, by Threefry-2x32 with 20 rounds"},
    [MIAI_OP_DFT] = {"Dft", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 1, 2, dft_attrs, shape_dft,
        "x, [window]", "the discrete Fourier transform along the last axis but one"},
    [MIAI_OP_DET] = {"Det", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 1, 1, no_attrs, shape_determinant,
        "x", "the determinant of each square matrix in the last two axes"},
    [MIAI_OP_ROI_ALIGN] = {"RoiAlign", MIAI_FAMILY_NETWORK, TYPES_FLOAT, 3, 3, roi_align_attrs, shape_roi_align,
        "x, indices, boxes", "pools each box of an NCHW image into a grid of bins"},

    [MIAI_OP_MATMUL_COMPRESSED] = {"MatMulCompressed", MIAI_FAMILY_NETWORK, TYPE_BIT(MIAI_F32), 2, 4, compressed_attrs,
        shape_matmul_compressed, "a, b, [scales, zeros]", "the MatMul of a and weights of 2, 4, 8 or 16 bits"},
};
/* clang-format on */

_Static_assert(sizeof table / sizeof *table <= OP_CAPACITY, "raise OP_CAPACITY");

unsigned op_count(void) {
    return sizeof table / sizeof *table;
}

const op_spec *op_spec_of(miai_op op) {
    return &table[op];
}

const char *op_name(miai_op op) {
    return (unsigned)op < op_count() ? table[op].name : "?";
}

bool op_from_name(const char *name, miai_op *op) {
    for (unsigned i = OP_FIRST; i < op_count(); i++) {
        if (strcmp(name, table[i].name) == 0) {
            *op = (miai_op)i;
            return true;
        }
    }
    return false;
}

const char *op_group_name(miai_op op) {
    static const char *const names[] = {
        [MIAI_FAMILY_SOURCE] = "source",   [MIAI_FAMILY_REDUCTION] = "reduction", [MIAI_FAMILY_MOVEMENT] = "movement",
        [MIAI_FAMILY_NETWORK] = "network", [MIAI_FAMILY_AXIS] = "axis",           [MIAI_FAMILY_PLANNING] = "planning",
    };
    return miai_family_is_elementwise(table[op].family) ? "elementwise" : names[table[op].family];
}

void *attr_field(miai_attrs *attrs, const attr_spec *spec) {
    return (char *)attrs + spec->offset;
}

const void *attr_value(const miai_attrs *attrs, const attr_spec *spec) {
    return (const char *)attrs + spec->offset;
}

miai_attrs op_default_attrs(miai_op op) {
    miai_attrs attrs = {0};
    for (const attr_spec *spec = table[op].attrs; spec->name; spec++) {
        if (spec->kind == ATTR_REAL) {
            *(double *)attr_field(&attrs, spec) = spec->fallback;
        } else if (spec->kind != ATTR_INTS) {
            *(int64_t *)attr_field(&attrs, spec) = (int64_t)spec->fallback;
        }
    }
    return attrs;
}

bool op_input_decides_shape(miai_op op, size_t position) {
    for (const attr_spec *spec = table[op].attrs; spec->name; spec++) {
        if (position > 0 && spec->as_input == position) {
            return true;
        }
    }
    return op == MIAI_OP_RANGE || (op == MIAI_OP_IF && position == 0);
}

bool op_has_condition(miai_op op) {
    return op == MIAI_OP_WHERE || op == MIAI_OP_IF;
}

bool op_is_loop_part(miai_op op) {
    return op == MIAI_OP_LOOP_INDEX || op == MIAI_OP_LOOP_VALUE || op == MIAI_OP_LOOP || op == MIAI_OP_LOOP_RESULT;
}

bool op_is_recurrent(miai_op op) {
    return op == MIAI_OP_LSTM || op == MIAI_OP_GRU || op == MIAI_OP_RNN;
}

bool op_only_moves(miai_op op) {
    return table[op].family == MIAI_FAMILY_MOVEMENT || op_has_condition(op) || op == MIAI_OP_IDENTITY;
}

bool op_input_is_indices(miai_op op, size_t position) {
    return (op == MIAI_OP_GATHER || op == MIAI_OP_ROI_ALIGN || op == MIAI_OP_SCATTER_ELEMENTS || op_is_recurrent(op)) &&
           position == 1;
}

bool op_has_zero_points(miai_op op) {
    return op == MIAI_OP_MATMUL_INTEGER || op == MIAI_OP_CONV_INTEGER;
}

miai_dtype node_operand_type(const miai_node *node) {
    return node->input_count ? node->inputs[op_has_condition(node->op) ? 1 : 0]->dtype : node->dtype;
}

double node_flops(const miai_node *node) {
    const miai_node *const *inputs = node->inputs;
    double count = (double)miai_node_count(node);
    switch (node->op) {
    case MIAI_OP_MATMUL:
    case MIAI_OP_MATMUL_INTEGER:
    case MIAI_OP_MATMUL_COMPRESSED:
        return 2 * count * (double)inputs[0]->shape[inputs[0]->rank - 1];
    case MIAI_OP_CONV:
    case MIAI_OP_CONV_INTEGER:
        return 2 * count * (double)miai_shape_count(3, inputs[1]->shape + 1);
    case MIAI_OP_ATTENTION:
        return 2 * (count + (double)miai_node_count(inputs[0])) * (double)inputs[1]->shape[1];
    case MIAI_OP_LSTM:
    case MIAI_OP_GRU:
    case MIAI_OP_RNN:
        return 2 * (double)miai_node_count(inputs[0]) * (double)node->shape[3];
    case MIAI_OP_DFT:
        return 2.5 * count * math64_log((double)inputs[0]->shape[node->rank - 2]) / MATH64_LN2;
    case MIAI_OP_DET:
        return 2 * (double)miai_node_count(inputs[0]) * (double)inputs[0]->shape[node->rank] / 3;
    case MIAI_OP_CUM_SUM:
        return miai_dtype_is_float(node->dtype) ? count : 0;
    case MIAI_OP_MAX_POOL:
    case MIAI_OP_AVERAGE_POOL:
        return count * (double)miai_shape_count(2, node->attrs->kernel_shape.items);
    default:
        break;
    }
    miai_family family = table[node->op].family;
    bool computes =
        miai_family_is_elementwise(family) || family == MIAI_FAMILY_REDUCTION || family == MIAI_FAMILY_NETWORK;
    if (!computes || !miai_dtype_is_float(node_operand_type(node))) {
        return 0;
    }
    return family == MIAI_FAMILY_REDUCTION ? (double)miai_node_count(inputs[0]) : count;
}
