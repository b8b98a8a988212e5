/* Follows shape arithmetic (Shape, Gather, Concat, Mul, ...) symbolically, so that a model's outputs have named sizes
 * before it is planned. Plans do not rely on it: there the same nodes are folded. */
#include "core/graph/shape.h"

#include "core/base/error.h"

static bool is_small_integer_list(const miai_node *node) {
    return miai_dtype_is_signed(node->dtype) &&
           (node->rank == 0 || (node->rank == 1 && node->shape[0] >= 0 && node->shape[0] <= KNOWN_MAX));
}

bool known_values(const miai_node *node, int64_t values[KNOWN_MAX], size_t *count) {
    const int64_t *known = notes_of(node)->known;
    if (!is_small_integer_list(node) || !(known || node->data)) {
        return false;
    }
    *count = miai_node_count(node);
    for (size_t i = 0; i < *count; i++) {
        values[i] = known ? known[i] : (int64_t)element_get_bits(node->data, node->dtype, i);
        values[i] = known || dim_is_number(values[i]) ? values[i] : DIM_UNKNOWN;
    }
    return true;
}

/* An element of an input, counted from the end if negative. One element alone stands for all, as in broadcasting. */
static int64_t input_element(const shape_job *job, size_t position, int64_t index) {
    int64_t values[KNOWN_MAX];
    size_t count = 0;
    if (!known_values(job->inputs[position], values, &count) || !dim_is_number(index)) {
        return DIM_UNKNOWN;
    }
    index = count == 1 && op_spec_of(job->node->op)->family == FAMILY_ELEMENTWISE ? 0 : index;
    index += index < 0 ? (int64_t)count : 0;
    return index >= 0 && index < (int64_t)count ? values[index] : DIM_UNKNOWN;
}

static int64_t joined_element(const shape_job *job, int64_t index) {
    size_t part = 0;
    for (; index >= job->inputs[part]->shape[0]; part++) {
        index -= job->inputs[part]->shape[0];
    }
    return input_element(job, part, index);
}

static int64_t element(const shape_job *job, int64_t index) {
    dim_table *dims = &job->g->dims;
    const miai_attrs *attrs = job->attrs;
    switch (job->node->op) {
    case MIAI_OP_SHAPE:
        return job->inputs[0]->shape[index];
    case MIAI_OP_IDENTITY:
    case MIAI_OP_RESHAPE:
    case MIAI_OP_CAST:
        return input_element(job, 0, index);
    case MIAI_OP_GATHER:
        return input_element(job, 0, input_element(job, 1, index));
    case MIAI_OP_SLICE:
        return job->input_count > 1 || !node_is_sized(job->inputs[0]) || job->node->rank == 0
                   ? DIM_UNKNOWN
                   : input_element(job, 0, attrs->starts.items[0] + index * attrs->steps.items[0]);
    case MIAI_OP_CONCAT:
        return joined_element(job, index);
    case MIAI_OP_ADD:
        return dim_add(dims, input_element(job, 0, index), input_element(job, 1, index));
    case MIAI_OP_MUL:
        return dim_multiply(dims, input_element(job, 0, index), input_element(job, 1, index));
    case MIAI_OP_DIV:
        return dim_divide(dims, input_element(job, 0, index), input_element(job, 1, index));
    default:
        return DIM_UNKNOWN;
    }
}

const int64_t *known_infer(shape_job *job) {
    /* Narrower types would wrap, which dims do not. */
    if (job->node->dtype != MIAI_I64 || !is_small_integer_list(job->node)) {
        return NULL;
    }
    size_t count = miai_node_count(job->node);
    int64_t *values = region_alloc(&job->g->memory, count, sizeof *values);
    if (!values) {
        error_no_memory(&job->g->error);
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = element(job, (int64_t)i);
    }
    return values;
}
