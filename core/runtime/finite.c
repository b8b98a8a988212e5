#include "core/runtime/finite.h"

#include "core/base/error.h"
#include "core/base/map.h"
#include "core/graph/tensor.h"

#include <math.h>
#include <miai/half.h>
#include <string.h>

#define KEY "metadata.miai.finite_outputs"
#define BLOCK 64 /* elements that are tested without a branch, so that the compiler uses vectors */

static miai_status mark_names(const graph *g, const cJSON *names, const map *results, bool *declared,
                              miai_error *error) {
    const cJSON *name = NULL;
    cJSON_ArrayForEach(name, names) {
        if (!cJSON_IsString(name)) {
            return error_set(error, MIAI_ERROR_MODEL, KEY " must hold only names of outputs");
        }
        const graph_output *output = map_get_text(results, name->valuestring);
        if (!output) {
            return error_set(error, MIAI_ERROR_MODEL, KEY " names \"%s\", but the model has no such output",
                             name->valuestring);
        }
        declared[output - g->outputs] = true;
    }
    return MIAI_OK;
}

miai_status finite_read_declaration(const network *net, bool *declared, miai_error *error) {
    const cJSON *names = json_at(net->metadata, "miai.finite_outputs");
    if (!cJSON_IsArray(names)) {
        return names ? error_set(error, MIAI_ERROR_MODEL, KEY " must be a list of names of outputs") : MIAI_OK;
    }
    const graph *g = net->graph;
    map results = {0};
    bool stored = true;
    for (size_t i = 0; stored && i < g->result_count; i++) {
        stored = map_put_text(&results, g->outputs[i].name, &g->outputs[i]);
    }
    miai_status status = stored ? mark_names(g, names, &results, declared, error) : error_no_memory(error);
    map_free(&results);
    return status;
}

/* In every float type, NaN and the infinities are the values whose exponent is all ones. */
static bool block_is_finite(const miai_tensor *tensor, size_t start) {
    uint32_t faults = 0;
    if (tensor->dtype == MIAI_F32) {
        const float *values = (const float *)tensor->data + start;
        for (size_t i = 0; i < BLOCK; i++) {
            faults |= (miai_f32_to_bits(values[i]) & 0x7f800000U) == 0x7f800000U;
        }
        return !faults;
    }
    if (tensor->dtype == MIAI_F64) {
        const double *values = (const double *)tensor->data + start;
        for (size_t i = 0; i < BLOCK; i++) {
            faults |= !isfinite(values[i]);
        }
        return !faults;
    }
    const uint16_t *values = (const uint16_t *)tensor->data + start;
    uint16_t exponent = tensor->dtype == MIAI_F16 ? 0x7c00U : 0x7f80U;
    for (size_t i = 0; i < BLOCK; i++) {
        faults |= (values[i] & exponent) == exponent;
    }
    return !faults;
}

size_t finite_find_fault(const miai_tensor *tensor) {
    size_t count = miai_dtype_is_float(tensor->dtype) ? tensor_count(tensor) : 0;
    size_t position = 0;
    while (position + BLOCK <= count && block_is_finite(tensor, position)) {
        position += BLOCK;
    }
    for (; position < count; position++) {
        if (!isfinite(element_get(tensor->data, tensor->dtype, position))) {
            return position;
        }
    }
    return SIZE_MAX;
}

miai_status finite_check(const miai_tensor *output, miai_error *error) {
    size_t position = finite_find_fault(output);
    if (position == SIZE_MAX) {
        return MIAI_OK;
    }
    int64_t index[MIAI_MAX_RANK];
    shape_index_of(output->rank, output->shape, position, index);
    shape_text place = shape_describe(output->dtype, output->rank, index);
    bool is_nan = isnan(element_get(output->data, output->dtype, position));
    return error_set(error, MIAI_ERROR_NOT_FINITE, "output \"%s\" is %s at %s", output->name,
                     is_nan ? "NaN" : "infinite", place.text + strlen(miai_dtype_name(output->dtype)));
}
