#include "core/check/expected.h"

#include "core/base/error.h"
#include "core/graph/tensor.h"

#include <stdlib.h>
#include <string.h>

static miai_tensor *new_list(const miai_model *model, miai_error *error) {
    miai_tensor *list = calloc(miai_model_output_count(model), sizeof *list);
    if (!list) {
        error_no_memory(error);
    }
    return list;
}

miai_tensor *expected_from_run(const miai_model *model, const miai_context *context, miai_error *error) {
    miai_tensor *list = new_list(model, error);
    for (size_t i = 0; list && i < miai_model_output_count(model); i++) {
        list[i] = *miai_output(context, miai_model_output(model, i)->name);
    }
    return list;
}

static miai_status take_tensor(const miai_tensor_info *output, const miai_tensor *given, miai_tensor *place,
                               miai_error *error) {
    size_t bytes = 0;
    if (place->name) {
        return error_set(error, MIAI_ERROR_INPUT, "it is given twice");
    }
    if (given->dtype != output->dtype) {
        return error_set(error, MIAI_ERROR_INPUT, "its type must be %s", miai_dtype_name(output->dtype));
    }
    miai_status status = shape_check(given->dtype, given->rank, given->shape, &bytes, error);
    if (status == MIAI_OK && bytes > 0 && !given->data) {
        return error_set(error, MIAI_ERROR_INPUT, "its data is NULL");
    }
    *place = *given;
    place->name = output->name;
    return status;
}

static bool fill_list(const miai_model *model, const miai_tensor *given, size_t given_count, const char *role,
                      miai_tensor *list, miai_error *error) {
    size_t count = miai_model_output_count(model);
    for (size_t i = 0; i < given_count; i++) {
        const char *name = given[i].name ? given[i].name : miai_model_output(model, i)->name;
        size_t tried = 0; /* the search starts at the same position, as most lists are in the model's order */
        while (tried < count && strcmp(miai_model_output(model, (i + tried) % count)->name, name) != 0) {
            tried++;
        }
        size_t place = tried < count ? (i + tried) % count : 0;
        miai_status status = tried < count
                                 ? take_tensor(miai_model_output(model, place), &given[i], &list[place], error)
                                 : error_set(error, MIAI_ERROR_INPUT, "the model has no such output");
        if (status != MIAI_OK) {
            error_prefix(error, "%s output \"%s\"", role, name);
            return false;
        }
    }
    return true;
}

static miai_tensor *list_of(const miai_model *model, const miai_tensor *given, size_t count, size_t fewest,
                            const char *role, miai_error *error) {
    if (count < fewest || count > miai_model_output_count(model)) {
        error_set(error, MIAI_ERROR_INPUT, "the model has %zu outputs, but the %s list has %zu",
                  miai_model_output_count(model), role, count);
        return NULL;
    }
    miai_tensor *list = new_list(model, error);
    if (list && !fill_list(model, given, count, role, list, error)) {
        free(list);
        return NULL;
    }
    return list;
}

miai_tensor *expected_from_list(const miai_model *model, const miai_tensor *given, size_t count, miai_error *error) {
    return list_of(model, given, count, miai_model_output_count(model), "expected", error);
}

miai_tensor *actual_from_list(const miai_model *model, const miai_tensor *given, size_t count, miai_error *error) {
    return list_of(model, given, count, 1, "actual", error);
}
