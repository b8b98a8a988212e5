#include "core/report/common.h"

#include <stdlib.h>

void miai_text_free(char *text) {
    free(text);
}

void report_tensor(json_builder *json, cJSON *list, const graph *g, const char *name, const miai_node *node) {
    cJSON *entry = json_add_object(json, list, NULL);
    json_add_text(json, entry, "name", name);
    json_add_text(json, entry, "dtype", miai_dtype_name(node->dtype));
    cJSON *shape =
        json_add(json, entry, "shape", node->rank == RANK_UNKNOWN ? cJSON_CreateNull() : cJSON_CreateArray());
    for (int axis = 0; axis < node->rank; axis++) {
        int64_t dim = dim_as_labelled(&g->dims, node->shape[axis]);
        if (dim_is_number(dim)) {
            json_add_number(json, shape, NULL, (double)dim);
        } else {
            json_add_text(json, shape, NULL, dim_name(&g->dims, dim));
        }
    }
}

void report_op_counts(json_builder *json, cJSON *parent, const size_t counts[OP_CAPACITY]) {
    size_t total = 0;
    cJSON *ops = json_add_object(json, parent, "ops");
    for (miai_op op = OP_FIRST; op < op_count(); op++) {
        if (counts[op] > 0) {
            json_add_number(json, ops, op_name(op), (double)counts[op]);
            total += counts[op];
        }
    }
    json_add_number(json, parent, "node_count", (double)total);
}
