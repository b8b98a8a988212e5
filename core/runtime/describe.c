#include "core/runtime/describe.h"

#include "core/base/limit.h"

#include <stdio.h>
#include <string.h>

/* Whether this is the name INPUT.AXIS, which the ONNX importer makes up for a dimension that has none. */
static bool is_made_up(const char *name, const miai_node *input, int axis) {
    char suffix[16];
    (void)snprintf(suffix, sizeof suffix, ".%d", axis);
    size_t length = strlen(input->name);
    return strncmp(name, input->name, length) == 0 && strcmp(name + length, suffix) == 0;
}

/* What the file calls the input's dimension that this is, or NULL. */
static const char *label_of(const network *net, const graph *g, int64_t dim) {
    for (size_t i = 0; i < g->input_count; i++) {
        for (int axis = 0; axis < g->inputs[i]->rank; axis++) {
            if (dim_as_labelled(&g->dims, g->inputs[i]->shape[axis]) == dim) {
                const char *name = dim_name(&g->dims, dim);
                const cJSON *replaced =
                    cJSON_GetObjectItemCaseSensitive(json_at(net->metadata, "onnx.replaced_labels"), name);
                return is_made_up(name, g->inputs[i], axis) ? cJSON_GetStringValue(replaced) : name;
            }
        }
    }
    return NULL;
}

static miai_tensor_info describe(const network *net, const graph *g, const char *name, const miai_node *node) {
    miai_tensor_info info = {.name = name, .dtype = node->dtype, .rank = node->rank};
    for (int axis = 0; axis < node->rank; axis++) {
        int64_t dim = dim_as_labelled(&g->dims, node->shape[axis]);
        bool fixed = dim_is_number(dim);
        info.shape[axis] = fixed ? dim : -1;
        info.dim_names[axis] = fixed ? NULL : dim_name(&g->dims, dim);
        info.dim_labels[axis] = fixed ? NULL : label_of(net, g, dim);
    }
    return info;
}

miai_tensor_info describe_input(const network *net, const graph *g, size_t index) {
    return describe(net, g, g->inputs[index]->name, g->inputs[index]);
}

/* A declared size counts only where the nodes give none, since many files declare the size of their example run. */
static void take_declared_dim(miai_tensor_info *info, int axis, const cJSON *declared, bool is_derived) {
    const char *label = cJSON_GetStringValue(declared);
    double size = cJSON_GetNumberValue(declared);
    if (label) {
        info->dim_names[axis] = info->dim_labels[axis] = label;
    } else if (!is_derived && size >= 0 && size <= (double)LIMIT_DIMENSION) {
        info->shape[axis] = (int64_t)size;
        info->dim_names[axis] = NULL;
    }
}

miai_tensor_info describe_output(const network *net, size_t index) {
    const graph_output *output = &net->graph->outputs[index];
    const miai_node *node = output->node;
    miai_tensor_info info = describe(net, net->graph, output->name, node);
    const cJSON *declared = cJSON_GetObjectItemCaseSensitive(json_at(net->metadata, "onnx.output_shapes"), info.name);
    int rank = cJSON_GetArraySize(declared);
    bool lacks_rank = node->rank == RANK_UNKNOWN;
    /* Exporters write an empty shape when they know none, so that is no rank. */
    if (!cJSON_IsArray(declared) || rank == 0 || rank > MIAI_MAX_RANK || (!lacks_rank && rank != node->rank)) {
        return info;
    }
    info.rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        if (lacks_rank) {
            info.shape[axis] = -1;
            info.dim_names[axis] = dim_name(&net->graph->dims, DIM_UNKNOWN);
        }
        if (info.shape[axis] < 0) {
            take_declared_dim(&info, axis, cJSON_GetArrayItem(declared, axis),
                              !lacks_rank && node->shape[axis] != DIM_UNKNOWN);
        }
    }
    return info;
}
