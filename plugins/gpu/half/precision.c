#include "gpu/half/precision.h"

#include "common/sensitivity.h"
#include "gpu/half/magnitude.h"

#include <stdlib.h>
#include <string.h>

/*
 * A tensor is stored as float16 only if its estimated magnitude lies between these. Float16 overflows at 2^16 and loses
 * digits below 2^-14; the margin covers the tails of the distribution, Winograd's transform and the error of the
 * estimate.
 */
#define LARGEST_SIZE 0x1p7
#define SMALLEST_SIZE 0x1p-7

/* Float16 weights are scaled by the largest of their column, so the weights that matter must not be far smaller. */
#define SMALLEST_WEIGHT_SHARE 0x1p-10

/* Scaled weights make larger sums than the true ones, which must still fit float32. */
#define LARGEST_SIZE_FOR_SCALED_WEIGHTS 0x1p64

static bool is_operand(const miai_node *reader, size_t position) {
    return position < (reader->op == MIAI_OP_ATTENTION ? 3 : 2 * (size_t)gpu_is_gemm(reader));
}

/* Returns the node that owns the memory behind a chain of views. */
static const miai_node *owner_of(const miai_node *node) {
    while (gpu_is_view(node)) {
        node = node->inputs[0];
    }
    return node;
}

static bool accepts_half(const magnitude *sizes, const miai_node *reader, size_t position) {
    const miai_node *operand = reader->inputs[position];
    const magnitude *result = &sizes[reader->index];
    if (!is_operand(reader, position) || operand->dtype != MIAI_F32) {
        return false;
    }
    if (operand->data) {
        double left = sizes[reader->inputs[0]->index].peak;
        return gpu_is_gemm(reader) && position == 1 && result->weight_share >= SMALLEST_WEIGHT_SHARE &&
               !(isfinite(left) && left > LARGEST_SIZE_FOR_SCALED_WEIGHTS);
    }
    double size =
        gpu_is_gemm(reader) && position == 0 ? result->operand_size : sqrt(mean_square(sizes[operand->index].whole));
    return size >= SMALLEST_SIZE && sizes[operand->index].peak <= LARGEST_SIZE;
}

/* A tensor becomes float16 only if every reader accepts that. An Add never does, so residual streams stay float32. */
static void use_f16_where_accepted(gpu_builder *b, const magnitude *sizes, const sensitivity *sensitive) {
    const miai_graph *graph = b->program->graph;
    for (size_t i = 0; i < graph->node_count; i++) {
        const miai_node *node = graph->nodes[i];
        b->is_f16[i] = node->dtype == MIAI_F32 && node->op != MIAI_OP_INPUT;
        for (size_t k = 0; !gpu_is_view(node) && k < node->input_count; k++) {
            const miai_node *input = node->inputs[k];
            bool is_loaded = input->input_count == 0 || b->step_of[input->index] != b->step_of[i];
            if (is_loaded && (sensitive[i] != INSENSITIVE || !accepts_half(sizes, node, k))) {
                b->is_f16[owner_of(input)->index] = false;
            }
        }
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        b->is_f16[owner_of(graph->outputs[i])->index] = false;
    }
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
        const miai_node *owner = owner_of(graph->nodes[i]);
        b->is_f16[owner->index] = false;
        const gpu_step *step = owner->input_count > 0 ? &b->program->steps[b->step_of[owner->index]] : NULL;
        for (size_t k = 0; step && k < step->node_count; k++) {
            b->is_f16[step->nodes[k]->index] = false;
        }
    }
}

static void log_counts(const gpu_builder *b) {
    const miai_graph *graph = b->program->graph;
    size_t gemms = 0;
    size_t inputs = 0;
    size_t weights = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        const miai_node *node = graph->nodes[i];
        if (gpu_is_gemm(node)) {
            gemms++;
            inputs += !node->inputs[0]->data && b->is_f16[owner_of(node->inputs[0])->index];
            weights += b->is_f16[owner_of(node->inputs[1])->index];
        }
    }
    if (gemms > 0) {
        b->device->host->log(b->device->host, MIAI_LOG_DEBUG,
                             "of %zu convolutions and MatMuls, %zu have float16 inputs and %zu float16 weights", gemms,
                             inputs, weights);
    }
}

bool gpu_takes_half(const gpu_builder *b, const miai_node *reader, size_t position) {
    return b->is_f16[owner_of(reader->inputs[position])->index];
}

void gpu_choose_storage(gpu_builder *b) {
    const miai_graph *graph = b->program->graph;
    if (b->device->precision != MIAI_PRECISION_HALF || b->status != MIAI_OK) {
        return;
    }
    magnitude *sizes = gpu_estimate_magnitudes(graph);
    sensitivity *sensitive = sensitivity_of_nodes(graph);
    if (sizes && sensitive) {
        use_f16_where_accepted(b, sizes, sensitive);
        keep_listed(b, b->device->host->option(b->device->host, "keep_f32"));
        log_counts(b);
    } else {
        gpu_fail(b, MIAI_ERROR_MEMORY, "out of memory");
    }
    gpu_free_magnitudes(sizes, graph->node_count);
    free(sensitive);
}
