#include "core/graph/shape/job.h"

#include "core/base/error.h"

#include <string.h>

#define INPUTS_IN_MESSAGE 6

bool shape_fail(shape_job *job, const char *format, ...) {
    miai_error *error = job->error;
    va_list values;
    va_start(values, format);
    error_set_v(error, MIAI_ERROR_MODEL, format, values);
    va_end(values);
    for (size_t i = 0; i < job->input_count && i < INPUTS_IN_MESSAGE; i++) {
        error_append(error, "%s '%s' %s", i ? "," : "; it was given", job->inputs[i]->name,
                     node_describe_with(job->dims, job->inputs[i]).text);
    }
    error_prefix(error, "%s", job->title);
    return false;
}

bool shape_need_rank(shape_job *job, size_t position, int rank) {
    return job->inputs[position]->rank == rank || shape_fail(job, "input %zu must have rank %d", position, rank);
}

bool shape_match(shape_job *job, int64_t *dim, int64_t other, const char *what) {
    return dim_unify(dim, other) ||
           shape_fail(job, "%s differ: %lld and %lld", what, (long long)*dim, (long long)other);
}

bool shape_normalise_axis(shape_job *job, int64_t *axis, int rank) {
    if (*axis < -rank || *axis >= rank) {
        return shape_fail(job, "axis %lld is out of range for rank %d", (long long)*axis, rank);
    }
    *axis += *axis < 0 ? rank : 0;
    return true;
}

bool shape_set_list(shape_job *job, miai_ints *list, const int64_t *items, size_t count) {
    *list = (miai_ints){count, arena_copy(job->memory, items, count * sizeof *items)};
    if (!list->items) {
        error_no_memory(job->error);
    }
    return list->items != NULL;
}

bool shape_broadcast(shape_job *job, int *rank, int64_t *shape, int other_rank, const int64_t *other) {
    for (; *rank < other_rank; ++*rank) {
        memmove(shape + 1, shape, (size_t)*rank * sizeof *shape);
        shape[0] = 1;
    }
    for (int axis = 0; axis < other_rank; axis++) {
        int64_t *dim = &shape[*rank - other_rank + axis];
        if (*dim == 1) {
            *dim = other[axis];
        } else if (!dim_is_number(*dim) && !dim_is_number(other[axis])) {
            *dim = dim_broadcast(job->dims, *dim, other[axis]);
        } else if (other[axis] != 1 && !dim_unify(dim, other[axis])) {
            return shape_fail(job, "sizes %lld and %lld do not broadcast", (long long)*dim, (long long)other[axis]);
        }
    }
    return true;
}

bool shape_read_list(shape_job *job, const miai_ints *attribute, size_t position, dim_list *list) {
    const miai_node *input = position < job->input_count ? job->inputs[position] : NULL;
    int64_t count = input ? input->shape[0] : (int64_t)attribute->count;
    *list = (dim_list){.count_known = dim_is_number(count)};
    if (!list->count_known) {
        return true;
    }
    if (count > MIAI_MAX_RANK) {
        return shape_fail(job, "a list of %lld is past the rank limit of %d", (long long)count, MIAI_MAX_RANK);
    }
    list->count = (size_t)count;
    bool known = input && node_known_values(input, list->items, &list->count);
    list->all_numbers = true;
    for (size_t i = 0; i < list->count; i++) {
        if (!input || input->data) {
            int64_t value = input ? (int64_t)element_get_bits(input->data, input->dtype, i) : attribute->items[i];
            /* A file may hold a number that looks like a symbol's handle. All numbers so far below zero act alike. */
            list->items[i] = dim_is_number(value) ? value : DIM_UNKNOWN - 1;
        } else if (!known) {
            list->items[i] = DIM_UNKNOWN;
        }
        list->all_numbers = list->all_numbers && dim_is_number(list->items[i]);
    }
    return true;
}
