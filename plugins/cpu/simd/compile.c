#include "cpu/simd/compile.h"

#include "cpu/scalar/scalar.h"
#include "cpu/simd/copy.h"
#include "cpu/simd/fusion.h"
#include "cpu/simd/ops/attention_decode.h"
#include "cpu/simd/ops/matmul_compressed.h"
#include "cpu/simd/ops/ops.h"
#include "cpu/simd/ops/quantise.h"
#include "cpu/simd/ops/resample.h"
#include "cpu/simd/workspace.h"

#include <stdlib.h>

typedef void (*planner_fn)(builder *b, const miai_node *node);

/* Any elementwise op with a scalar definition can run, since plan_map falls back on that. */
static planner_fn elementwise_planner(const miai_node *node) {
    if (!scalar_supports(node)) {
        return NULL;
    }
    return is_fusable(node) ? plan_fusable : plan_map;
}

/* These kernels take any float type. */
static planner_fn shared_planner(const miai_node *node) {
    switch (node->op) {
    case MIAI_OP_DFT:
        return plan_dft;
    case MIAI_OP_DET:
        return plan_determinant;
    case MIAI_OP_ROI_ALIGN:
        return plan_roi_align;
    default:
        return NULL;
    }
}

/* NULL for inputs, constants and ops that this backend does not know. */
static planner_fn planner_for(const miai_node *node) {
    if (shared_planner(node)) {
        return shared_planner(node);
    }
    if (node->dtype == MIAI_F64 && (node->family == MIAI_FAMILY_NETWORK || node->family == MIAI_FAMILY_REDUCTION)) {
        return has_float64_kernel(node) ? plan_float64 : NULL;
    }
    switch (node->op) {
    case MIAI_OP_REDUCE_SUM:
    case MIAI_OP_REDUCE_MEAN:
    case MIAI_OP_REDUCE_PROD:
    case MIAI_OP_REDUCE_MIN:
    case MIAI_OP_REDUCE_MAX:
    case MIAI_OP_REDUCE_AND:
    case MIAI_OP_REDUCE_OR:
    case MIAI_OP_REDUCE_XOR:
        return plan_reduction;
    case MIAI_OP_RESHAPE:
    case MIAI_OP_TRANSPOSE:
    case MIAI_OP_EXPAND:
    case MIAI_OP_SLICE:
        return plan_view;
    case MIAI_OP_CONCAT:
        return plan_concat;
    case MIAI_OP_GATHER:
        return plan_gather;
    case MIAI_OP_MATMUL:
        return plan_matmul;
    case MIAI_OP_MATMUL_COMPRESSED:
        return plan_matmul_compressed;
    case MIAI_OP_CONV:
        return plan_conv;
    case MIAI_OP_MATMUL_INTEGER:
        return plan_matmul_integer;
    case MIAI_OP_CONV_INTEGER:
        return plan_conv_integer;
    case MIAI_OP_MAX_POOL:
    case MIAI_OP_AVERAGE_POOL:
        return plan_pool;
    case MIAI_OP_SOFTMAX:
        return plan_softmax;
    case MIAI_OP_LAYER_NORMALIZATION:
    case MIAI_OP_RMS_NORMALIZATION:
        return plan_norm;
    case MIAI_OP_ROTARY_EMBEDDING:
        return plan_rotary_embedding;
    case MIAI_OP_ATTENTION:
        return is_decode_attention(node) ? plan_decode_attention : plan_attention;
    case MIAI_OP_LSTM:
    case MIAI_OP_GRU:
    case MIAI_OP_RNN:
        return plan_recurrent;
    case MIAI_OP_CUM_SUM:
        return plan_cumulative_sum;
    case MIAI_OP_ARG_SORT:
        return plan_arg_sort;
    case MIAI_OP_SCATTER_ELEMENTS:
        return plan_scatter;
    default:
        return miai_family_is_elementwise(node->family) ? elementwise_planner(node) : NULL;
    }
}

bool has_planner(const miai_node *node) {
    return planner_for(node) != NULL;
}

static void note_sources_and_outputs(builder *b) {
    const miai_graph *graph = b->graph;
    for (size_t i = 0; i < graph->node_count; i++) {
        b->values[i].head = i;
        if (graph->nodes[i]->input_count == 0) {
            b->values[i].stored = view_of_shape(graph->nodes[i]);
        }
        if (graph->nodes[i]->op == MIAI_OP_CONSTANT) {
            b->values[i].stored.at = (place){PLACE_CONSTANT, 0, graph->nodes[i]->data, 0};
        }
    }
    for (size_t i = 0; i < graph->input_count; i++) {
        b->values[graph->inputs[i]->index].stored.at = (place){PLACE_INPUT, i, NULL, 0};
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        b->values[graph->outputs[i]->index].output_number = i + 1;
    }
}

static void note_skipped_nodes(builder *b) {
    for (size_t i = 0; i < b->graph->node_count; i++) {
        const miai_node *node = b->graph->nodes[i];
        for (size_t k = 0; is_decode_attention(node) && k < node->input_count; k++) {
            b->values[node->inputs[k]->index].is_skipped |= decode_attention_skips(node, k);
        }
    }
}

static void deliver_output(builder *b, const miai_node *node) {
    value *known = &b->values[node->index];
    view stored = value_view(b, node);
    if (stored.at.kind != PLACE_OUTPUT || stored.at.index != known->output_number - 1) {
        step *copy = emit_copy(b, stored, output_view(b, node));
        known->owner = known->owner ? known->owner : copy;
    }
}

/* Lists each step's nodes for profiles. A view has no step of its own, and is listed with a step that reads it. */
static void list_step_nodes(builder *b) {
    const miai_graph *graph = b->graph;
    for (size_t i = graph->node_count; i-- > 0;) {
        step *owner = b->values[i].owner;
        for (size_t k = 0; owner && k < graph->nodes[i]->input_count; k++) {
            const miai_node *input = graph->nodes[i]->inputs[k];
            if (input->input_count > 0 && !b->values[input->index].owner) {
                b->values[input->index].owner = owner;
            }
        }
        if (owner) {
            owner->node_count++;
        }
    }
    const miai_node **next = b->code->step_nodes;
    for (step *each = b->code->last_made; each; each = each->made_before) {
        each->nodes = next;
        next += each->node_count;
        each->node_count = 0;
    }
    for (size_t i = 0; i < graph->node_count; i++) {
        step *owner = b->values[i].owner;
        if (owner) {
            owner->nodes[owner->node_count++] = graph->nodes[i];
        }
    }
}

/* Freeing a program then reads only the steps that it must, long after they have left the processor's caches. */
static void keep_weighted_steps(program *code) {
    for (step **link = &code->last_made; *link;) {
        if ((*link)->weights) {
            link = &(*link)->made_before;
        } else {
            *link = (*link)->made_before;
        }
    }
}

static void plan_graph(builder *b) {
    note_sources_and_outputs(b);
    note_skipped_nodes(b);
    for (size_t i = 0; i < b->graph->node_count && !b->failed; i++) {
        planner_fn plan = planner_for(b->graph->nodes[i]);
        if (plan && !b->values[i].is_skipped && !plan_if_quantised(b, b->graph->nodes[i]) &&
            !plan_if_resampling(b, b->graph->nodes[i])) {
            plan(b, b->graph->nodes[i]);
        }
        weights_note_packed(b->device, b->graph->nodes[i]);
    }
    for (size_t i = 0; i < b->graph->output_count && !b->failed; i++) {
        deliver_output(b, b->graph->outputs[i]);
    }
    if (!b->failed) {
        list_step_nodes(b);
    }
    keep_weighted_steps(b->code);
}

miai_status program_compile(cpu_device *device, const miai_graph *graph, program **result, miai_error *error) {
    builder b = {.device = device, .kernels = device->kernels, .threads = device->host->thread_count, .graph = graph};
    b.integer = device->integer;
    b.code = calloc(1, sizeof *b.code);
    b.values = calloc(graph->node_count, sizeof *b.values);
    b.sensitive = sensitivity_of_nodes(graph);
    if (b.code) {
        b.code->step_nodes = (const miai_node **)calloc(graph->node_count, sizeof(const miai_node *));
    }
    bool planned = b.code && b.values && b.sensitive && b.code->step_nodes;
    if (planned) {
        plan_graph(&b);
    }
    miai_status status = planned && !b.failed ? plan_workspace(&b, error)
                                              : device->host->fail(error, MIAI_ERROR_MEMORY,
                                                                   "out of memory for a program or its weights");
    free(b.values);
    free(b.sensitive);
    free(b.staging);
    if (status != MIAI_OK) {
        program_free(device, b.code);
        b.code = NULL;
    }
    *result = b.code;
    return status;
}
