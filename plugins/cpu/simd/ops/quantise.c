#include "cpu/simd/ops/quantise.h"

#include "cpu/simd/fusion.h"
#include "cpu/simd/ops/byte_passes.h"
#include "cpu/simd/ops/quantised_rows.h"
#include "cpu/simd/ops/window_integer.h"

#include <math.h>

#define LOOK_AHEAD 64        /* nodes among which a reader is looked for */
#define LARGEST_ZERO 1024.0F /* subtracting this from a byte is exact in any order */

static bool is_byte(miai_dtype dtype) {
    return dtype == MIAI_U8 || dtype == MIAI_I8;
}

/* A node of this op whose first input is `input`, if one follows soon after node `after`. */
static const miai_node *next_reader(const builder *b, const miai_node *after, const miai_node *input, miai_op op) {
    for (size_t i = after->index + 1; i < smaller(after->index + LOOK_AHEAD, b->graph->node_count); i++) {
        const miai_node *reader = b->graph->nodes[i];
        if (reader->op == op && reader->inputs[0] == input) {
            return reader;
        }
    }
    return NULL;
}

/* The same, if nothing else reads `node`. Accepts NULL. */
static const miai_node *only_reader(const builder *b, const miai_node *node, miai_op op) {
    return node && node->use_count == 1 ? next_reader(b, node, node, op) : NULL;
}

/* ---- Dequantising, which waits for a reader ---- */

/* Whether the node is a Sub or Mul that the bytes under its first input can take on. */
static bool extends_decoding(const builder *b, const miai_node *node, decoding *longer) {
    const miai_node *constant = node->inputs[1];
    const decoding *so_far = pending_decoding(b, node->inputs[0]);
    if (!so_far || so_far->scale != 1 || !constant->data || miai_node_count(constant) != 1 ||
        node->rank != node->inputs[0]->rank) {
        return false;
    }
    float number = *(const float *)constant->data;
    *longer = *so_far;
    *(node->op == MIAI_OP_SUB ? &longer->zero : &longer->scale) = number;
    return node->op == MIAI_OP_MUL || (so_far->zero == 0 && fabsf(number) <= LARGEST_ZERO && number == floorf(number));
}

/* ---- Quantising ---- */

/* Whether the stage `back` places from the end is of this kind, and its operand is one constant. */
static bool ends_with_number(const step_epilogue *epilogue, size_t back, stage_kind kind, float *number) {
    const stage *found = epilogue->count >= back ? &epilogue->stages[epilogue->count - back] : NULL;
    if (!found || found->kind != kind || !found->splat || found->point_stride != 0 || found->sample_stride != 0) {
        return false;
    }
    place at = epilogue->places[epilogue->count - back];
    if (at.kind == PLACE_CONSTANT) {
        memcpy(number, (const char *)at.data + at.offset, sizeof *number);
    }
    return at.kind == PLACE_CONSTANT;
}

/* Appends a Cast to 8 bits. It becomes one stage with the Div, Round and Add before it, which gives the same bits. */
static void add_cast_to_bytes(step_epilogue *epilogue, bool is_signed) {
    stage made = {.kind = STAGE_QUANTISE, .is_signed = is_signed, .outer = 1};
    size_t merged = 1 + ends_with_number(epilogue, 1, STAGE_ADD, &made.inner);
    float above_lowest = made.inner - lowest_byte(is_signed);
    if (epilogue->count >= merged && epilogue->stages[epilogue->count - merged].kind == STAGE_ROUND &&
        above_lowest >= 0 && above_lowest <= UINT8_MAX && made.inner == floorf(made.inner)) {
        merged += ends_with_number(epilogue, merged + 1, STAGE_DIV, &made.outer);
    } else {
        made.kind = STAGE_SATURATE;
        merged = 0;
    }
    while (merged-- > 0) {
        epilogue->places[--epilogue->count] = (place){0};
    }
    epilogue->stages[epilogue->count++] = made;
}

static bool plan_cast(builder *b, const miai_node *node) {
    const miai_node *input = node->inputs[0];
    if (is_byte(input->dtype) && node->dtype == MIAI_F32) {
        defer_decoding(b, node, (decoding){.bytes = input, .scale = 1});
        return true;
    }
    bool from_integers = input->dtype == MIAI_I32 && node->dtype == MIAI_F32;
    bool to_bytes = input->dtype == MIAI_F32 && is_byte(node->dtype);
    step *opened = from_integers || to_bytes ? join_step(b, input, node) : NULL;
    if (opened && to_bytes) {
        add_cast_to_bytes(&opened->epilogue, node->dtype == MIAI_I8);
    } else if (opened) {
        opened->epilogue.stages[opened->epilogue.count++] = (stage){.kind = STAGE_FROM_INTEGERS};
    }
    return opened != NULL;
}

/* The bias of an integer op. */
static bool plan_integer_add(builder *b, const miai_node *node) {
    step *opened = node->dtype == MIAI_I32 && node->inputs[1]->data ? join_step(b, node->inputs[0], node) : NULL;
    if (opened) {
        step_add_operand(b, opened, node, STAGE_ADD_INTEGERS, value_view(b, node->inputs[1]));
    }
    return opened != NULL;
}

/* ---- Kernels that read or write bytes ---- */

/* MaxPool takes only floats, so on bytes it lies between two Casts. The step computes the second one too. */
static bool plan_max_pool(builder *b, const miai_node *node) {
    const decoding *from = pending_decoding(b, node->inputs[0]);
    const miai_node *cast = from && from->zero == 0 && from->scale == 1 ? only_reader(b, node, MIAI_OP_CAST) : NULL;
    if (!cast || cast->dtype != from->bytes->dtype) {
        return false;
    }
    emit_byte_max_pool(b, from->bytes, cast);
    return true;
}

static bool plan_lookup(builder *b, const miai_node *node) {
    const miai_node *table = node->inputs[0];
    if (!is_byte(node->dtype) || !is_byte(node->inputs[1]->dtype) || table->rank != 1 ||
        table->shape[0] != BYTE_TABLE_ENTRIES) {
        return false;
    }
    emit_lookup(b, node);
    return true;
}

/* Dynamic quantisation starts with the ReduceMin and the ReduceMax of a whole tensor. One step computes both. */
static bool plan_range(builder *b, const miai_node *node) {
    const miai_node *x = node->inputs[0];
    bool is_whole = node->dtype == MIAI_F32 && miai_node_count(node) == 1 && miai_node_count(x) > 0;
    const miai_node *largest = is_whole ? next_reader(b, node, x, MIAI_OP_REDUCE_MAX) : NULL;
    if (!largest || miai_node_count(largest) != 1 || b->values[largest->index].owner) {
        return false;
    }
    emit_range(b, node, largest);
    return true;
}

static bool plan_rows(builder *b, const miai_node *node) {
    bool is_quantised_next = only_reader(b, only_reader(b, node, MIAI_OP_DIV), MIAI_OP_ROUND) != NULL;
    bool has_bytes = is_quantised_next || pending_decoding(b, node->inputs[0]);
    if (!has_bytes || node->dtype != MIAI_F32 || node->attrs->axis != node->rank - 1) {
        return false;
    }
    return plan_quantised_rows(b, node);
}

bool plan_if_quantised(builder *b, const miai_node *node) {
    decoding longer;
    switch (node->op) {
    case MIAI_OP_CAST:
        return b->values[node->index].owner || plan_cast(b, node);
    case MIAI_OP_ADD:
        return plan_integer_add(b, node);
    case MIAI_OP_SUB:
    case MIAI_OP_MUL:
        if (!extends_decoding(b, node, &longer)) {
            return false;
        }
        defer_decoding(b, node, longer);
        return true;
    case MIAI_OP_GATHER:
        return plan_lookup(b, node);
    case MIAI_OP_REDUCE_MIN:
        return plan_range(b, node);
    case MIAI_OP_REDUCE_MAX:
        return b->values[node->index].owner != NULL;
    case MIAI_OP_MAX_POOL:
        return plan_max_pool(b, node);
    case MIAI_OP_SOFTMAX:
    case MIAI_OP_LAYER_NORMALIZATION:
    case MIAI_OP_RMS_NORMALIZATION:
        return plan_rows(b, node);
    default:
        return false;
    }
}
