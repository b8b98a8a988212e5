#include "gpu/expression.h"

/*
 * An op's expression for each kind of operand type. The backend declines a type whose template is NULL, and an op that
 * has no row.
 *
 * In a template, $a, $b and $c are the inputs. $N is the width of their type in bits, and $U the unsigned type of that
 * width. $W is the unsigned type in which arithmetic wraps (uint or ulong), and $P is the width of $W minus $N.
 */
typedef struct templates {
    const char *f32;
    const char *integer;
    const char *signed_integer; /* NULL if `integer` serves for signed types too */
    const char *boolean;
} templates;

#define ON_NUMBERS(pattern)                                                                                            \
    { pattern, pattern, NULL, NULL }
#define WRAPPING(sign)                                                                                                 \
    { "$a " sign " $b", "($W)$a " sign " ($W)$b", NULL, NULL }
#define TRAILING_ZEROS "popcount(($W)($U)(~($W)$a & (($W)$a - 1)))"

/* clang-format off */
static const templates table[] = {
    [MIAI_OP_ABS] = {"fabs($a)", "$a", "$a < 0 ? 0 - ($W)$a : ($W)$a", NULL},
    [MIAI_OP_NEG] = {"-$a", "0 - ($W)$a", NULL, NULL},
    [MIAI_OP_FLOOR] = {.f32 = "floor($a)"},
    [MIAI_OP_ROUND] = {.f32 = "rint($a)"},
    [MIAI_OP_SQRT] = {.f32 = "sqrt($a)"},
    [MIAI_OP_EXP] = {.f32 = "exp($a)"},
    [MIAI_OP_LOG] = {.f32 = "log($a)"},
    [MIAI_OP_SIN] = {.f32 = "sin($a)"},
    [MIAI_OP_COS] = {.f32 = "cos($a)"},
    [MIAI_OP_ERF] = {.f32 = "ERF($a)"},
    [MIAI_OP_TANH] = {.f32 = "TANH($a)"},
    /* On i8, the plain form crashes LLVM 15 under rusticl. */
    [MIAI_OP_RELU] = {"$a < 0.0f ? 0.0f : $a", "$a", "$a & ~($a >> (8 * sizeof($a) - 1))", NULL},
    [MIAI_OP_SIGMOID] = {.f32 = "sigmoid($a)"},
    [MIAI_OP_SOFTPLUS] = {.f32 = "softplus($a)"},
    [MIAI_OP_SILU] = {.f32 = "gated($a, sigmoid($a))"},
    [MIAI_OP_MISH] = {.f32 = "mish($a)"},
    [MIAI_OP_GELU] = {.f32 = "gelu($a)"},
    [MIAI_OP_ADD] = WRAPPING("+"),
    [MIAI_OP_SUB] = WRAPPING("-"),
    [MIAI_OP_MUL] = WRAPPING("*"),
    [MIAI_OP_DIV] = {"$a / $b", "$b == 0 ? 0 : $a / $b", "$b == 0 ? 0 : $b == -1 ? 0 - ($W)$a : ($W)($a / $b)", NULL},
    [MIAI_OP_MOD] = {"floored_mod($a, $b)", "$b == 0 ? 0 : $a % $b",
        "$b == 0 || $b == -1 ? 0 : $a % $b + ($a % $b != 0 && ($a < 0) != ($b < 0) ? $b : 0)", NULL},
    [MIAI_OP_POW] = {.f32 = "pow($a, $b)"},
    [MIAI_OP_MIN] = {"smaller($a, $b)", "$a < $b ? $a : $b", NULL, NULL},
    [MIAI_OP_MAX] = {"larger($a, $b)", "$a > $b ? $a : $b", NULL, NULL},
    [MIAI_OP_EQUAL] = {"$a == $b", "$a == $b", NULL, "($a != 0) == ($b != 0)"},
    [MIAI_OP_LESS] = ON_NUMBERS("$a < $b"),
    [MIAI_OP_LESS_OR_EQUAL] = ON_NUMBERS("$a <= $b"),
    [MIAI_OP_GREATER] = ON_NUMBERS("$a > $b"),
    [MIAI_OP_GREATER_OR_EQUAL] = ON_NUMBERS("$a >= $b"),
    [MIAI_OP_BITWISE_AND] = {.integer = "$a & $b", .boolean = "$a != 0 && $b != 0"},
    [MIAI_OP_BITWISE_OR] = {.integer = "$a | $b", .boolean = "$a != 0 || $b != 0"},
    [MIAI_OP_BITWISE_XOR] = {.integer = "$a ^ $b", .boolean = "($a != 0) != ($b != 0)"},
    [MIAI_OP_BITWISE_NOT] = {.integer = "~$a", .boolean = "$a == 0"},
    [MIAI_OP_SHIFT_LEFT] = {.integer = "($U)$b >= $N ? 0 : ($W)$a << ($U)$b"},
    [MIAI_OP_SHIFT_RIGHT] = {.integer = "($U)$b >= $N ? 0 : $a >> $b",
        .signed_integer = "$a >> (($U)$b >= $N ? $N - 1 : $b)"},
    [MIAI_OP_COUNT_ONES] = {.integer = "popcount(($W)($U)$a)"},
    [MIAI_OP_REVERSE_BITS] = {.integer = "reversed_$W(($W)$a) >> $P"},
    [MIAI_OP_LEADING_ZEROS] = {.integer = "clz(($W)($U)$a) - $P"},
    [MIAI_OP_TRAILING_ZEROS] = {.integer = TRAILING_ZEROS},
    [MIAI_OP_FIND_FIRST_SET] = {.integer = "$a == 0 ? 0 : " TRAILING_ZEROS " + 1"},
    [MIAI_OP_THREEFRY] = {.integer = "threefry($a, $b)"},
};

/* In reproducible mode these replace the vendor's functions. The other f32 templates are exact. */
static const char *const defined_f32[sizeof table / sizeof *table] = {
    [MIAI_OP_EXP] = "vec_exp($a)",
    [MIAI_OP_LOG] = "vec_log($a)",
    [MIAI_OP_SIN] = "vec_sin($a)",
    [MIAI_OP_COS] = "vec_cos($a)",
    [MIAI_OP_ERF] = "vec_erf($a)",
    [MIAI_OP_TANH] = "vec_tanh($a)",
    [MIAI_OP_SIGMOID] = "vec_sigmoid($a)",
    [MIAI_OP_SOFTPLUS] = "vec_softplus($a)",
    [MIAI_OP_SILU] = "vec_silu($a)",
    [MIAI_OP_MISH] = "vec_mish($a)",
    [MIAI_OP_GELU] = "vec_gelu($a)",
    [MIAI_OP_DIV] = "vec_divide($a, $b)",
    [MIAI_OP_MOD] = "vec_mod($a, $b)",
    [MIAI_OP_POW] = "vec_pow($a, $b)",
};
/* clang-format on */

static const templates tanh_gelu = {.f32 = "gelu_by_tanh($a)"};
static const templates truncated_mod = {"fmod($a, $b)", "$b == 0 ? 0 : $a % $b", "$b == 0 || $b == -1 ? 0 : $a % $b",
                                        NULL};

static const char *template_of(const miai_node *node) {
    if (node->op == MIAI_OP_WHERE) {
        return node->dtype == MIAI_BOOL ? "($a != 0 ? $b : $c) != 0" : "$a != 0 ? $b : $c";
    }
    if (!miai_family_is_elementwise(node->family) || (size_t)node->op >= sizeof table / sizeof *table) {
        return NULL;
    }
    const templates *all = &table[node->op];
    all = node->op == MIAI_OP_GELU && node->attrs->approximate ? &tanh_gelu : all;
    all = node->op == MIAI_OP_MOD && node->attrs->fmod ? &truncated_mod : all;
    miai_dtype dtype = node->inputs[0]->dtype;
    if (miai_dtype_is_integer(dtype)) {
        return miai_dtype_is_signed(dtype) && all->signed_integer ? all->signed_integer : all->integer;
    }
    if (dtype == MIAI_BOOL) {
        return all->boolean;
    }
    return dtype == MIAI_F32 ? all->f32 : NULL;
}

static const char *reproducible_template_of(const miai_node *node) {
    if (node->dtype != MIAI_F32 || node->op == MIAI_OP_WHERE || !defined_f32[node->op]) {
        return template_of(node);
    }
    if (node->op == MIAI_OP_GELU && node->attrs->approximate) {
        return "vec_gelu_tanh($a)";
    }
    return node->op == MIAI_OP_MOD && node->attrs->fmod ? "vec_fmod($a, $b)" : defined_f32[node->op];
}

bool gpu_has_expression(const miai_node *node) {
    return node->op == MIAI_OP_CAST || template_of(node);
}

static void expand_template(text *out, const char *pattern, miai_dtype dtype, const char *const *inputs) {
    static const miai_dtype unsigned_of_size[] = {[1] = MIAI_U8, [2] = MIAI_U16, [4] = MIAI_U32, [8] = MIAI_U64};
    size_t size = miai_dtype_size(dtype);
    size_t wide = size < 4 ? 4 : size;
    for (; *pattern; pattern++) {
        if (*pattern != '$') {
            text_add(out, "%c", *pattern);
        } else if (*++pattern == 'U' || *pattern == 'W') {
            text_add(out, "%s", gpu_type_name(unsigned_of_size[*pattern == 'U' ? size : wide]));
        } else if (*pattern == 'N' || *pattern == 'P') {
            text_add(out, "%zu", 8 * (*pattern == 'N' ? size : wide - size));
        } else {
            text_add(out, "%s", inputs[*pattern - 'a']);
        }
    }
}

/* Truncates and saturates. The bounds are powers of two, so they are exact as floats. */
static void add_float_to_integer(text *out, const char *x, miai_dtype to) {
    const char *type = gpu_type_name(to);
    bool is_signed = miai_dtype_is_signed(to);
    unsigned value_bits = 8 * (unsigned)miai_dtype_size(to) - is_signed;
    unsigned long long largest = UINT64_MAX >> (64 - value_bits);
    const char *suffix = value_bits > 32 ? "UL" : "U";
    if (to == MIAI_I8) { /* the general form crashes LLVM 15 under rusticl */
        text_add(out, "(int)(%s == %s ? fmin(fmax(%s, -128.0f), 127.0f) : 0.0f)", x, x, x);
        return;
    }
    text_add(out, "%s >= 0x1p%uf ? (%s)%llu%s : ", x, value_bits, type, largest, suffix);
    if (is_signed) {
        text_add(out, "%s <= -0x1p%uf ? (%s)~%llu%s : %s == %s", x, value_bits, type, largest, suffix, x, x);
    } else {
        text_add(out, "%s > 0.0f", x);
    }
    text_add(out, " ? (%s)%s : (%s)0", type, x, type);
}

static void add_cast(text *out, const char *input, miai_dtype from, miai_dtype to) {
    text widened = {0};
    if (from == MIAI_F16 || from == MIAI_BF16) {
        text_add(&widened, "%s_to_float(%s)", from == MIAI_F16 ? "f16" : "bf16", input);
    } else {
        text_add(&widened, from == MIAI_BOOL ? "(%s != 0)" : "%s", input);
    }
    const char *x = text_of(&widened);
    if (to == MIAI_BOOL) {
        /* Test the bits, because a device may flush subnormals to 0. */
        text_add(out, miai_dtype_is_float(from) ? "AS_UINT(%s) << 1 != 0" : "%s != 0", x);
    } else if (to == MIAI_BF16 && !miai_dtype_is_float(from) && miai_dtype_size(from) >= sizeof(uint32_t)) {
        text_add(out, "INTEGER_TO_BF16(%s, %s)", miai_dtype_size(from) == sizeof(uint32_t) ? "uint" : "ulong", x);
    } else if (to == MIAI_F16 || to == MIAI_BF16) {
        text_add(out, "float_to_%s((float)%s)", to == MIAI_F16 ? "f16" : "bf16", x);
    } else if (miai_dtype_is_float(from) && to != MIAI_F32) {
        add_float_to_integer(out, x, to);
    } else {
        text_add(out, "%s", x);
    }
    out->failed |= widened.failed;
    text_free(&widened);
}

void gpu_add_expression(const gpu_builder *b, text *out, const miai_node *node, const char *const *inputs) {
    text_add(out, "(%s)(", gpu_type_name(node->dtype));
    if (node->op == MIAI_OP_CAST) {
        add_cast(out, inputs[0], node->inputs[0]->dtype, node->dtype);
    } else {
        const char *pattern = b->device->host->reproducible ? reproducible_template_of(node) : template_of(node);
        expand_template(out, pattern, node->inputs[0]->dtype, inputs);
    }
    text_add(out, ")");
}

void gpu_define_combine(gpu_call *call, const miai_node *node, miai_op op) {
    static const char *const operands[] = {"(a)", "(b)"};
    text_add(&call->definitions, "#define COMBINE(a, b) ");
    if (op == MIAI_OP_IDENTITY) {
        text_add(&call->definitions, "(b)");
    } else {
        miai_node binary = *node;
        binary.op = op;
        binary.family = MIAI_FAMILY_BINARY;
        gpu_add_expression(call->builder, &call->definitions, &binary, operands);
    }
    text_add(&call->definitions, "\n");
}
