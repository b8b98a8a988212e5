#include "core/graph/attrs.h"

#include <math.h>
#include <string.h>

static bool scalar_is_valid(const attr_spec *spec, const void *value) {
    if (spec->kind == ATTR_REAL) {
        return isfinite(*(const double *)value);
    }
    int64_t number = *(const int64_t *)value;
    int64_t choice_count = spec->kind == ATTR_DTYPE ? DTYPE_COUNT : 2;
    if (spec->kind == ATTR_CHOICE) {
        for (choice_count = 0; spec->choices[choice_count]; choice_count++) {
        }
    }
    return spec->kind == ATTR_INT || (number >= 0 && number < choice_count);
}

static bool adopt_list(shape_job *job, const attr_spec *spec, size_t count, const void *data, miai_dtype dtype) {
    if (count > MIAI_MAX_RANK) {
        return shape_fail(job, "%s has %zu entries, past the rank limit of %d", spec->name, count, MIAI_MAX_RANK);
    }
    int64_t items[MIAI_MAX_RANK];
    for (size_t i = 0; i < count; i++) {
        items[i] = (int64_t)element_get_bits(data, dtype, i);
        /* A number in the range of symbol handles is far out of range anyway, so INT64_MIN can stand for it. */
        items[i] = dim_is_number(items[i]) ? items[i] : INT64_MIN;
    }
    return shape_set_list(job, attr_field(job->attrs, spec), items, count);
}

static bool list_inputs_are_constant(const shape_job *job) {
    for (size_t i = 1; i < job->input_count; i++) {
        const miai_node *input = job->inputs[i];
        if (!input->data || input->rank != 1 || !miai_dtype_is_signed(input->dtype)) {
            return false;
        }
    }
    return true;
}

bool attrs_adopt(shape_job *job, const miai_attrs *given) {
    bool absorbed = false;
    for (const attr_spec *spec = op_spec_of(job->node->op)->attrs; spec->name; spec++) {
        const void *value = attr_value(given, spec);
        const miai_ints *list = value;
        bool valid = true;
        if (spec->kind != ATTR_INTS) {
            memcpy(attr_field(job->attrs, spec), value, sizeof(int64_t));
            valid = scalar_is_valid(spec, value) || shape_fail(job, "%s is out of range", spec->name);
        } else if (spec->as_input == 0 || spec->as_input >= job->input_count) {
            valid = list->count == 0 || adopt_list(job, spec, list->count, list->items, MIAI_I64);
        } else if (list->count > 0) {
            valid = shape_fail(job, "%s is given both as an attribute and as an input", spec->name);
        } else if (list_inputs_are_constant(job)) {
            const miai_node *input = job->inputs[spec->as_input];
            valid = adopt_list(job, spec, miai_node_count(input), input->data, input->dtype);
            absorbed = true;
        }
        if (!valid) {
            return false;
        }
    }
    job->input_count = absorbed ? 1 : job->input_count;
    return true;
}

miai_attrs *attrs_copy(arena *memory, miai_op op, const miai_attrs *attrs) {
    miai_attrs *copy = arena_copy(memory, attrs, sizeof *attrs);
    for (const attr_spec *spec = op_spec_of(op)->attrs; copy && spec->name; spec++) {
        miai_ints *list = spec->kind == ATTR_INTS ? attr_field(copy, spec) : NULL;
        if (list && list->items) {
            list->items = arena_copy(memory, list->items, list->count * sizeof *list->items);
            copy = list->items ? copy : NULL;
        }
    }
    return copy;
}

uint64_t attrs_hash(miai_op op, const miai_attrs *attrs, uint64_t seed) {
    uint64_t hash = hash_bytes(&op, sizeof op, seed);
    for (const attr_spec *spec = op_spec_of(op)->attrs; spec->name; spec++) {
        const miai_ints *list = attr_value(attrs, spec);
        hash = spec->kind == ATTR_INTS ? hash_bytes(list->items, list->count * sizeof(int64_t), hash)
                                       : hash_bytes(attr_value(attrs, spec), sizeof(int64_t), hash);
    }
    return hash;
}
