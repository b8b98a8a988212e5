#include "gpu/half/precision.h"

#include "common/sensitivity.h"
#include "gpu/ops/table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t operand_count(const miai_node *reader) {
    return reader->op == MIAI_OP_ATTENTION ? 3 : 2 * (size_t)gpu_is_gemm(reader);
}

static bool is_allowed(const gpu_builder *b, const miai_node *reader, size_t position) {
    const miai_node *operand = reader->inputs[position];
    const uint8_t *kept = b->program->kept_f32;
    return b->device->precision == MIAI_PRECISION_HALF && operand->dtype == MIAI_F32 &&
           !(kept[reader->index] & GPU_F32_OPERANDS) && !(kept[gpu_owner_of(operand)->index] & GPU_F32_RESULT);
}

bool gpu_takes_half(const gpu_builder *b, const miai_node *reader, size_t position) {
    /* An error in a score is harmless only while it is small, and a scale above 1 magnifies it. */
    bool is_magnified = reader->op == MIAI_OP_ATTENTION && position < 2 && fabs(reader->attrs->scale) > 1;
    return position < operand_count(reader) && !is_magnified && is_allowed(b, reader, position);
}

/* A name may hold commas itself, so the list is searched and not split. */
static bool is_listed(const char *list, const char *name) {
    size_t length = strlen(name);
    for (const char *at = list; length > 0 && (at = strstr(at, name)); at++) {
        if ((at == list || at[-1] == ',') && (at[length] == ',' || at[length] == '\0')) {
            return true;
        }
    }
    return false;
}

/* A listed tensor may be fused away, so all results of its step stay float32 too. */
static void keep_listed(gpu_builder *b, const char *list) {
    const miai_graph *graph = b->program->graph;
    for (size_t i = 0; list && i < graph->node_count; i++) {
        if (!is_listed(list, graph->nodes[i]->name)) {
            continue;
        }
        const miai_node *owner = gpu_owner_of(graph->nodes[i]);
        b->program->kept_f32[owner->index] |= GPU_F32_RESULT;
        const gpu_step *step = owner->input_count > 0 ? &b->program->steps[b->step_of[owner->index]] : NULL;
        for (size_t k = 0; step && k < step->node_count; k++) {
            b->program->kept_f32[step->nodes[k]->index] |= GPU_F32_RESULT;
        }
    }
}

/* A small channel that matters was small in earlier tensors too, back to the GEMM that made it. */
static void keep_small_channels(gpu_builder *b, const sensitivity *sensitive) {
    const miai_graph *graph = b->program->graph;
    uint8_t *kept = b->program->kept_f32;
    for (size_t i = graph->node_count; i-- > 0;) {
        const miai_node *node = graph->nodes[i];
        for (size_t k = 0; (kept[i] & GPU_F32_OPERANDS) && k < node->input_count; k++) {
            kept[node->inputs[k]->index] |= gpu_mixes_channels(node->inputs[k]) ? 0 : GPU_F32_OPERANDS;
        }
        kept[i] |= sensitive[i] != INSENSITIVE ? GPU_F32_OPERANDS : 0;
    }
}

/* A rotation, or the product of a gated feed-forward, whose result is float16 anyway. */
static bool passes_half_on(const gpu_builder *b, const miai_node *reader, size_t position) {
    const miai_node *input = reader->inputs[position];
    const miai_node *anchor = b->program->steps[b->step_of[reader->index]].nodes[0];
    bool is_rotated = reader->op == MIAI_OP_ROTARY_EMBEDDING && position == 0;
    bool is_gate =
        reader->op == MIAI_OP_MUL && anchor->op == MIAI_OP_MATMUL && miai_node_count(input) == miai_node_count(reader);
    return (is_rotated || is_gate) && b->leaves_step[reader->index] && b->is_f16[reader->index] &&
           is_allowed(b, reader, position);
}

/* Only an epilogue or a copy takes notes of what it stores. */
static bool can_be_noted(const miai_node *node) {
    const gpu_op *op = gpu_op_for(node->op);
    return node->input_count > 0 && (!op || !op->has_no_epilogue || node->op == MIAI_OP_CONCAT);
}

/*
 * Whether the operand is multiplied by a float32 tensor. Nothing bounds that one, so it may magnify the values that
 * float16 loses. Constant weights may too, but their sums are watched.
 */
static bool meets_float32(const gpu_builder *b, const miai_node *reader, size_t position) {
    if (position > 1 || (gpu_is_gemm(reader) && reader->inputs[1]->data)) {
        return false;
    }
    return !b->is_f16[gpu_owner_of(reader->inputs[1 - position])->index];
}

static bool accepts_half(const gpu_builder *b, const miai_node *reader, size_t position) {
    return gpu_takes_half(b, reader, position) ? !meets_float32(b, reader, position)
                                               : passes_half_on(b, reader, position);
}

/* Returns whether any tensor became float32. */
static bool use_f32_where_refused(gpu_builder *b) {
    const miai_graph *graph = b->program->graph;
    bool has_changed = false;
    for (size_t i = graph->node_count; i-- > 0;) {
        const miai_node *node = graph->nodes[i];
        for (size_t k = 0; !gpu_is_view(node) && k < node->input_count; k++) {
            const miai_node *input = node->inputs[k];
            bool *is_f16 = &b->is_f16[gpu_owner_of(input)->index];
            bool is_loaded = input->input_count == 0 || b->step_of[input->index] != b->step_of[i];
            if (*is_f16 && is_loaded && !accepts_half(b, node, k)) {
                *is_f16 = false;
                has_changed = true;
            }
        }
    }
    return has_changed;
}

/* A tensor becomes float16 only if every reader accepts that. An Add never does, so residual streams stay float32. */
static void use_f16_where_accepted(gpu_builder *b) {
    const miai_graph *graph = b->program->graph;
    for (size_t i = 0; i < graph->node_count; i++) {
        b->is_f16[i] = graph->nodes[i]->dtype == MIAI_F32 && can_be_noted(graph->nodes[i]);
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        b->is_f16[gpu_owner_of(graph->outputs[i])->index] = false;
    }
    while (use_f32_where_refused(b)) { /* a float32 operand makes the other one float32 too */
    }
}

void gpu_choose_storage(gpu_builder *b) {
    if (b->device->precision != MIAI_PRECISION_HALF || b->status != MIAI_OK) {
        return;
    }
    sensitivity *sensitive = sensitivity_of_nodes(b->program->graph);
    if (!sensitive) {
        gpu_fail(b, MIAI_ERROR_MEMORY, "out of memory");
        return;
    }
    keep_listed(b, b->device->host->option(b->device->host, "keep_f32"));
    keep_small_channels(b, sensitive);
    use_f16_where_accepted(b);
    free(sensitive);
}

bool gpu_reads_half(const gpu_builder *b, const miai_node *reader, size_t position) {
    const miai_node *operand = reader->inputs[position];
    return gpu_takes_half(b, reader, position) &&
           (b->is_f16[gpu_owner_of(operand)->index] || b->half_copies[operand->index].storage);
}

static double products_of(const miai_node *node) {
    const miai_node *lhs = node->inputs[0];
    const miai_node *rhs = node->inputs[1];
    if (node->op == MIAI_OP_ATTENTION) {
        return (double)(miai_node_count(lhs) + miai_node_count(node)) * (double)rhs->shape[1];
    }
    size_t depth = node->op == MIAI_OP_CONV ? miai_shape_count(3, rhs->shape + 1) : (size_t)lhs->shape[lhs->rank - 1];
    return (double)miai_node_count(node) * (double)depth;
}

void gpu_log_half_share(const gpu_builder *b) {
    const miai_graph *graph = b->program->graph;
    size_t gemms = 0;
    size_t halved[2] = {0};
    double products = 0;
    double half_products = 0;
    for (size_t i = 0; b->device->precision == MIAI_PRECISION_HALF && i < graph->node_count; i++) {
        const miai_node *node = graph->nodes[i];
        bool all_half = true;
        for (size_t k = 0; k < operand_count(node); k++) {
            all_half = all_half && gpu_reads_half(b, node, k);
        }
        if (operand_count(node) > 0) {
            products += products_of(node);
            half_products += all_half ? products_of(node) : 0;
        }
        if (gpu_is_gemm(node)) {
            gemms++;
            halved[0] += gpu_reads_half(b, node, 0);
            halved[1] += gpu_reads_half(b, node, 1);
        }
    }
    if (products > 0 && b->device->is_open) {
        b->device->host->log(b->device->host, MIAI_LOG_DEBUG,
                             "%.1f%% of the arithmetic has 16-bit operands. Of %zu convolutions and MatMuls, %zu have "
                             "float16 inputs and %zu float16 weights",
                             100 * half_products / products, gemms, halved[0], halved[1]);
    }
}
