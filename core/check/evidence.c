#include "core/check/evidence.h"

#include "core/base/error.h"
#include "core/check/scale.h"
#include "core/runtime/finite.h"
#include "core/runtime/session.h"

#include <math.h>
#include <string.h>

/* The range of the finite elements. `lowest` is above `highest` if there are none. */
static void find_range(const miai_tensor *tensor, double *lowest, double *highest) {
    *lowest = INFINITY;
    *highest = -INFINITY;
    for (size_t i = 0, count = tensor_count(tensor); i < count; i++) {
        double value = element_get(tensor->data, tensor->dtype, i);
        *lowest = isfinite(value) ? fmin(*lowest, value) : *lowest;
        *highest = isfinite(value) ? fmax(*highest, value) : *highest;
    }
}

static bool has_finite_value(const miai_tensor *tensor) {
    double lowest = 0;
    double highest = 0;
    find_range(tensor, &lowest, &highest);
    return lowest <= highest;
}

static bool are_all_finite(const miai_tensor *tensors, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (finite_find_fault(&tensors[i]) != SIZE_MAX) {
            return false;
        }
    }
    return true;
}

bool evidence_in_outputs(const miai_tensor *inputs, size_t input_count, const miai_tensor *expected, size_t count,
                         miai_error *why) {
    const miai_tensor *spoiled = NULL;
    bool any_is_finite = false;
    for (size_t i = count; i-- > 0;) {
        bool is_finite = has_finite_value(&expected[i]);
        any_is_finite |= is_finite;
        spoiled = !is_finite && tensor_count(&expected[i]) > 0 ? &expected[i] : spoiled;
    }
    /* Someone who gives a NaN means to see where it goes. */
    if (spoiled && (!any_is_finite || are_all_finite(inputs, input_count))) {
        error_set(why, MIAI_ERROR_INPUT,
                  "output '%s' has only NaN or infinity on these inputs, which hides any error before it. "
                  "Give inputs that suit the model",
                  spoiled->name);
        return false;
    }
    if (!any_is_finite) {
        error_set(why, MIAI_ERROR_INPUT, "every output is empty at these sizes");
    }
    return any_is_finite;
}

static const char *first_backend_name(const miai_session *session) {
    return session->backends[0]->plugin.table.name;
}

bool evidence_in_plan(const miai_session *tested, const harness_run *ran, const miai_session *against,
                      miai_error *why) {
    if (!ran->used_first_backend && (against || ran->used_a_backend)) {
        error_set(why, MIAI_ERROR_USAGE, "no node of the model ran on backend '%s'", first_backend_name(tested));
        return false;
    }
    if (against && tested->config->backend_count == 0 && strcmp(first_backend_name(tested), "reference") == 0 &&
        strcmp(first_backend_name(against), "reference") == 0) {
        error_set(why, MIAI_ERROR_USAGE, "no backend but 'reference' was found, so it was compared with itself");
        return false;
    }
    return true;
}

static double allowed_error(const miai_tensor *expected, double tolerance) {
    tensor_scale scale;
    scale_measure(expected, &scale);
    return miai_dtype_is_float(expected->dtype) ? tolerance * scale_at(&scale, 0) : 0;
}

bool zeros_would_pass(const miai_tensor *expected, size_t count, double tolerance) {
    for (size_t i = 0; i < count; i++) {
        double allowed = allowed_error(&expected[i], tolerance);
        for (size_t k = 0, size = tensor_count(&expected[i]); k < size; k++) {
            if (!(fabs(element_get(expected[i].data, expected[i].dtype, k)) <= allowed)) {
                return false;
            }
        }
    }
    return true;
}

bool output_is_flat(const miai_tensor *expected, double tolerance) {
    double lowest = 0;
    double highest = 0;
    find_range(expected, &lowest, &highest);
    double allowed = allowed_error(expected, tolerance);
    if (tensor_count(expected) > 1) {
        return highest - lowest <= allowed;
    }
    return fabs(highest) <= allowed || fabs(fabs(highest) - 1) <= allowed;
}
