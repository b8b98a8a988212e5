#include "core/check/evidence.h"

#include "core/base/error.h"
#include "core/check/scale.h"
#include "core/runtime/session.h"

#include <math.h>
#include <string.h>

/* Of the finite elements; `lowest` is above `highest` if there is none. */
static void find_range(const miai_tensor *tensor, double *lowest, double *highest) {
    *lowest = INFINITY;
    *highest = -INFINITY;
    for (size_t i = 0, count = tensor_count(tensor); i < count; i++) {
        double value = element_get(tensor->data, tensor->dtype, i);
        *lowest = isfinite(value) ? fmin(*lowest, value) : *lowest;
        *highest = isfinite(value) ? fmax(*highest, value) : *highest;
    }
}

bool evidence_in_outputs(const miai_tensor *expected, size_t count, miai_error *why) {
    size_t element_count = 0;
    for (size_t i = 0; i < count; i++) {
        double lowest = 0;
        double highest = 0;
        find_range(&expected[i], &lowest, &highest);
        if (tensor_count(&expected[i]) > 0 && lowest > highest) {
            error_set(why, MIAI_ERROR_INPUT,
                      "output '%s' has only NaN or infinity on these inputs, which hides any error before it. "
                      "Give inputs that suit the model",
                      expected[i].name);
            return false;
        }
        element_count += tensor_count(&expected[i]);
    }
    if (element_count == 0) {
        error_set(why, MIAI_ERROR_INPUT, "every output is empty at these sizes");
    }
    return element_count > 0;
}

static bool uses_first_backend(const plan *ran) {
    for (size_t i = 0; i < ran->parts.count; i++) {
        if (ran->parts.segments[i].backend == 0) {
            return true;
        }
    }
    return false;
}

static const char *first_backend_name(const miai_session *session) {
    return session->backends[0]->plugin.table.name;
}

static bool have_same_ops(const graph *left, const graph *right) {
    bool same = left->node_count == right->node_count;
    for (size_t i = 0; same && i < left->node_count; i++) {
        same = left->nodes[i]->op == right->nodes[i]->op;
    }
    return same;
}

bool evidence_in_plans(const miai_session *tested, const plan *tested_plan, const miai_session *against,
                       const plan *against_plan, miai_error *why) {
    if (!uses_first_backend(tested_plan)) {
        error_set(why, MIAI_ERROR_USAGE, "no node of the model ran on backend '%s'", first_backend_name(tested));
        return false;
    }
    /* Any other backend may differ from itself, by its settings or by a race. */
    if (against && strcmp(first_backend_name(tested), "reference") == 0 &&
        strcmp(first_backend_name(against), "reference") == 0 &&
        have_same_ops(tested_plan->graph, against_plan->graph)) {
        error_set(why, MIAI_ERROR_USAGE, "backend 'reference' ran the same nodes on both sides. Name another backend");
        return false;
    }
    return true;
}

bool output_is_flat(const miai_tensor *expected, double tolerance) {
    if (!miai_dtype_is_float(expected->dtype) || tensor_count(expected) == 0) {
        return false;
    }
    tensor_scale scale;
    double lowest = 0;
    double highest = 0;
    scale_measure(expected, &scale);
    find_range(expected, &lowest, &highest);
    double allowed = tolerance * scale_at(&scale, 0);
    if (tensor_count(expected) > 1) {
        return highest - lowest <= allowed;
    }
    return fabs(highest) <= allowed || fabs(fabs(highest) - 1) <= allowed;
}
