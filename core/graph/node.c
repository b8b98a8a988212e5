#include "core/graph/node.h"

#include <stdio.h>
#include <string.h>

#define LEAST_PAGED_BYTES ((size_t)256 << 10) /* a smaller constant does not repay making a file */

const char *node_page_out(const miai_node *node) {
    bool repays = node->data && miai_node_bytes(node) >= LEAST_PAGED_BYTES;
    return repays ? blob_page_out(notes_of(node)->storage, node->data, miai_node_bytes(node)) : NULL;
}

const char *node_title(const miai_node *node) {
    return notes_of(node)->label ? notes_of(node)->label : node->name;
}

miai_dtype node_written_type(const miai_node *node) {
    return dtype_is_half(notes_of(node)->written) ? notes_of(node)->written : node->dtype;
}

bool node_is_sized(const miai_node *node) {
    bool sized = node->rank != RANK_UNKNOWN;
    for (int axis = 0; axis < node->rank; axis++) {
        sized = sized && dim_is_number(node->shape[axis]);
    }
    return sized;
}

miai_tensor tensor_of_node(const miai_node *node) {
    miai_tensor tensor = {node->name, node->dtype, node->rank, {0}, node->data};
    memcpy(tensor.shape, node->shape, sizeof tensor.shape);
    return tensor;
}

shape_text node_describe_with(const dim_table *dims, const miai_node *node) {
    shape_text result;
    char *end = result.text;
    end += snprintf(end, 16, "%s[%s", miai_dtype_name(node->dtype), node->rank == RANK_UNKNOWN ? "..." : "");
    for (int axis = 0; axis < node->rank; axis++) {
        int64_t dim = node->shape[axis];
        end += dim_is_number(dim) ? snprintf(end, 28, "%s%lld", axis ? ", " : "", (long long)dim)
                                  : snprintf(end, 28, "%s%.24s", axis ? ", " : "", dim_name(dims, dim));
    }
    memcpy(end, "]", sizeof "]");
    return result;
}

bool node_is_short_integer_list(const miai_node *node) {
    return (miai_dtype_is_signed(node->dtype) || node->dtype == MIAI_BOOL) &&
           (node->rank == 0 || (node->rank == 1 && node->shape[0] >= 0 && node->shape[0] <= KNOWN_MAX));
}

bool node_known_values(const miai_node *node, int64_t values[KNOWN_MAX], size_t *count) {
    const int64_t *known = notes_of(node)->known;
    if (!node_is_short_integer_list(node) || !(known || node->data)) {
        return false;
    }
    *count = miai_node_count(node);
    for (size_t i = 0; i < *count; i++) {
        values[i] = known ? known[i] : (int64_t)element_get_bits(node->data, node->dtype, i);
        values[i] = !known && node->dtype == MIAI_BOOL ? values[i] != 0 : values[i];
        values[i] = known || dim_is_number(values[i]) ? values[i] : DIM_UNKNOWN;
    }
    return true;
}
