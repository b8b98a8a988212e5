#include "core/runtime/inputs.h"

#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/base/suggest.h"

static miai_status check_dim(const graph *g, const miai_dim *dim, miai_error *error) {
    if (!dim->name) {
        return error_set(error, MIAI_ERROR_USAGE, "a dimension has no name");
    }
    if (dim->size < 0 || dim->size > LIMIT_DIMENSION) {
        return error_set(error, MIAI_ERROR_INPUT, "dimension '%s' is %lld, not between 0 and the limit of %lld",
                         dim->name, (long long)dim->size, (long long)LIMIT_DIMENSION);
    }
    if (dim_find(&g->dims, dim->name) != DIM_UNKNOWN) {
        return MIAI_OK;
    }
    suggestion best = suggest_for(dim->name);
    for (size_t i = 0; i < g->input_count; i++) {
        for (int axis = 0; axis < g->inputs[i]->rank; axis++) {
            if (!dim_is_number(g->inputs[i]->shape[axis])) {
                suggest_offer(&best, dim_name(&g->dims, g->inputs[i]->shape[axis]));
            }
        }
    }
    error_set(error, MIAI_ERROR_INPUT, "the model has no dimension '%s'", dim->name);
    suggest_append(&best, error);
    return MIAI_ERROR_INPUT;
}

/* The last mention wins. */
static int64_t size_of_symbol(const graph *g, int64_t symbol, const miai_dim *dims, size_t dim_count) {
    for (size_t i = dim_count; i-- > 0;) {
        if (dim_find(&g->dims, dims[i].name) == dim_as_labelled(&g->dims, symbol)) {
            return dims[i].size;
        }
    }
    return dim_default(&g->dims, symbol) ? dim_default(&g->dims, symbol) : 1;
}

miai_status inputs_from_dims(const graph *g, const miai_dim *dims, size_t dim_count, miai_tensor *inputs,
                             miai_error *error) {
    if (!dims && dim_count > 0) {
        return error_null_data(error, "list of dimensions");
    }
    if (!inputs && g->input_count > 0) {
        return error_null_data(error, "list of inputs");
    }
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < dim_count; i++) {
        status = check_dim(g, &dims[i], error);
    }
    size_t total = 0;
    for (size_t i = 0; status == MIAI_OK && i < g->input_count; i++) {
        const miai_node *declared = g->inputs[i];
        inputs[i] = (miai_tensor){.name = declared->name, .dtype = declared->dtype, .rank = declared->rank};
        if (declared->rank == RANK_UNKNOWN) { /* a vector of one element broadcasts with anything */
            inputs[i].rank = 1;
            inputs[i].shape[0] = 1;
        }
        for (int axis = 0; axis < declared->rank; axis++) {
            int64_t dim = declared->shape[axis];
            inputs[i].shape[axis] = dim_is_number(dim) ? dim : size_of_symbol(g, dim, dims, dim_count);
        }
        status = shape_check(declared->dtype, inputs[i].rank, inputs[i].shape, NULL, error);
        if (status != MIAI_OK) {
            error_prefix(error, "input '%s'", declared->name);
            return status;
        }
        total += tensor_bytes(&inputs[i]);
    }
    if (total > (size_t)LIMIT_PLAN_BYTES) {
        return error_set(error, MIAI_ERROR_LIMIT,
                         "the inputs take %zu GiB together, past the limit of %lld GiB for a run", total >> 30,
                         (long long)(LIMIT_PLAN_BYTES >> 30));
    }
    return status;
}

int64_t inputs_batch_symbol(const graph *g) {
    bool has_one = g->input_count > 0 && g->inputs[0]->rank > 0 && !dim_is_number(g->inputs[0]->shape[0]);
    return has_one ? dim_as_labelled(&g->dims, g->inputs[0]->shape[0]) : DIM_UNKNOWN;
}

miai_status inputs_check_rows(const graph *g, const char *role, const char *name, const miai_node *node,
                              miai_error *error) {
    int64_t batch = inputs_batch_symbol(g);
    bool has_rows = batch != DIM_UNKNOWN && node->rank > 0 && dim_as_labelled(&g->dims, node->shape[0]) == batch;
    for (int axis = 1; has_rows && axis < node->rank; axis++) {
        has_rows = dim_as_labelled(&g->dims, node->shape[axis]) != batch;
    }
    if (has_rows) {
        return MIAI_OK;
    }
    return error_set(error, MIAI_ERROR_USAGE,
                     "%s '%s' is %s, but batching needs one symbolic batch size as the first axis, and only that axis, "
                     "of each input and output",
                     role, name, node_describe(g, node).text);
}

miai_status inputs_check_all_rows(const graph *g, miai_error *error) {
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < g->input_count; i++) {
        status = inputs_check_rows(g, "input", g->inputs[i]->name, g->inputs[i], error);
    }
    for (size_t i = 0; status == MIAI_OK && i < g->result_count; i++) {
        status = inputs_check_rows(g, "output", g->outputs[i].name, g->outputs[i].node, error);
    }
    return status;
}

miai_status inputs_check_same_rows(const graph *g, const miai_tensor *ordered, miai_error *error) {
    for (size_t i = 1; i < g->input_count; i++) {
        if (ordered[i].shape[0] != ordered[0].shape[0]) {
            return error_set(error, MIAI_ERROR_INPUT, "input '%s' has %lld rows, but input '%s' has %lld",
                             g->inputs[i]->name, (long long)ordered[i].shape[0], g->inputs[0]->name,
                             (long long)ordered[0].shape[0]);
        }
    }
    return MIAI_OK;
}

static miai_status report_unknown(const graph *g, const char *name, miai_error *error) {
    suggestion best = suggest_for(name);
    for (size_t i = 0; i < g->input_count; i++) {
        suggest_offer(&best, g->inputs[i]->name);
    }
    error_set(error, MIAI_ERROR_INPUT, "the model has no input '%s'", name);
    suggest_append(&best, error);
    return MIAI_ERROR_INPUT;
}

static miai_status put_in_order(const graph *g, const map *positions, const miai_tensor *given, size_t count,
                                miai_tensor *ordered, miai_error *error) {
    for (size_t i = 0; i < g->input_count; i++) {
        ordered[i].name = NULL;
    }
    for (size_t i = 0; i < count; i++) {
        const miai_node *const *place = given[i].name ? map_get_text(positions, given[i].name) : NULL;
        if (given[i].name && !place) {
            return report_unknown(g, given[i].name, error);
        }
        size_t position = place ? (size_t)(place - g->inputs) : i;
        if (position >= g->input_count) {
            return error_set(error, MIAI_ERROR_INPUT, "%zu inputs were given, but the model has %zu", count,
                             g->input_count);
        }
        if (ordered[position].name) {
            return error_set(error, MIAI_ERROR_INPUT, "input '%s' is given twice", ordered[position].name);
        }
        ordered[position] = given[i];
        ordered[position].name = g->inputs[position]->name;
    }
    return MIAI_OK;
}

/* `sizes` holds the size that earlier inputs gave each symbol, or -1. */
static miai_status check_tensor(const graph *g, const miai_node *declared, const miai_tensor *tensor, int64_t *sizes,
                                miai_error *error) {
    if (!tensor->name) {
        return error_set(error, MIAI_ERROR_INPUT, "input '%s' %s is missing", declared->name,
                         node_describe(g, declared).text);
    }
    miai_status status = shape_check(tensor->dtype, tensor->rank, tensor->shape, NULL, error);
    if (status != MIAI_OK) {
        error_prefix(error, "input '%s'", declared->name);
        return status;
    }
    bool fits = tensor->dtype == declared->dtype && (tensor->rank == declared->rank || declared->rank == RANK_UNKNOWN);
    for (int axis = 0; fits && axis < declared->rank; axis++) {
        int64_t dim = declared->shape[axis];
        fits = !dim_is_number(dim) || dim == tensor->shape[axis];
        int64_t *seen = dim_is_number(dim) || dim == DIM_UNKNOWN ? NULL : &sizes[dim_position(dim)];
        if (seen && *seen >= 0 && *seen != tensor->shape[axis]) {
            return error_set(error, MIAI_ERROR_INPUT, "input '%s' makes '%s' %lld, but it is already %lld",
                             declared->name, dim_name(&g->dims, dim), (long long)tensor->shape[axis], (long long)*seen);
        }
        if (seen) {
            *seen = tensor->shape[axis];
        }
    }
    if (!fits) {
        return error_set(error, MIAI_ERROR_INPUT, "input '%s' is %s, but the model takes %s", declared->name,
                         shape_describe(tensor->dtype, tensor->rank, tensor->shape).text,
                         node_describe(g, declared).text);
    }
    return MIAI_OK;
}

miai_status inputs_match(const graph *g, const map *positions, const miai_tensor *given, size_t count,
                         miai_tensor *ordered, int64_t *sizes, miai_error *error) {
    if (!given && count > 0) {
        return error_null_data(error, "list of inputs");
    }
    for (size_t i = 0; i < g->dims.count; i++) {
        sizes[i] = -1;
    }
    miai_status status = put_in_order(g, positions, given, count, ordered, error);
    for (size_t i = 0; status == MIAI_OK && i < g->input_count; i++) {
        status = check_tensor(g, g->inputs[i], &ordered[i], sizes, error);
    }
    return status;
}
