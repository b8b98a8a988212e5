#include "core/check/metrics/spec.h"

#include "core/base/error.h"
#include "core/formats/fields.h"
#include "core/runtime/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const kind_names[] = {[METRIC_SCALED] = "scaled",
                                         [METRIC_TANH] = "tanh",
                                         [METRIC_EXPECTATION] = "expectation",
                                         [METRIC_TOP_CHOICE] = "top_choice",
                                         [METRIC_DIVERGENCE] = "divergence"};

static const field metric_fields[] = {
    {"name", cJSON_String, true},   {"unit", cJSON_String, false},        {"kind", cJSON_String, true},
    {"from", cJSON_Array, true},    {"probabilities", FIELD_BOOL, false}, {"weights", cJSON_Array, false},
    {"scale", cJSON_Number, false}, {"limits", cJSON_Object, false},      {0}};
static const field part_fields[] = {
    {"output", cJSON_String, true}, {"channel", cJSON_Number, false}, {"mask", cJSON_Object, false}, {0}};
static const field mask_fields[] = {{"input", cJSON_String, true}, {"channel", cJSON_Number, false}, {0}};
static const field limit_fields[] = {{"full", cJSON_Number, false}, {"half", cJSON_Number, false}, {0}};

typedef const miai_tensor_info *tensor_at(const miai_model *model, size_t index);

static double number_or(const cJSON *object, const char *key, double fallback) {
    const cJSON *value = field_value(object, key);
    return value ? value->valuedouble : fallback;
}

/* `key` is "input" or "output", and `tensors` lists those. */
static miai_status parse_slice(const miai_model *model, const cJSON *object, const char *key, tensor_at *tensors,
                               metric_slice *slice, miai_error *error) {
    const char *name = field_text(object, key);
    while (tensors(model, slice->tensor) && strcmp(tensors(model, slice->tensor)->name, name) != 0) {
        slice->tensor++;
    }
    if (!tensors(model, slice->tensor)) {
        return error_set(error, MIAI_ERROR_MODEL, "the model has no %s \"%.60s\"", key, name);
    }
    double channel = number_or(object, "channel", 0);
    if (channel < 0 || channel > INT32_MAX || channel != floor(channel)) {
        return error_set(error, MIAI_ERROR_MODEL, "\"channel\" must be an index on axis 1 of \"%.60s\"", name);
    }
    slice->channel = field_value(object, "channel") ? (int64_t)channel : METRIC_ALL_CHANNELS;
    return MIAI_OK;
}

static bool parse_part(const miai_model *model, const cJSON *object, metric_part *part, miai_error *error) {
    if (fields_expect(object, cJSON_Object, "a part", MIAI_ERROR_MODEL, error) != MIAI_OK ||
        fields_check(object, part_fields, error) != MIAI_OK ||
        parse_slice(model, object, "output", miai_model_output, &part->output, error) != MIAI_OK) {
        return false;
    }
    const cJSON *mask = field_value(object, "mask");
    part->masked = mask != NULL;
    if (mask && (fields_check(mask, mask_fields, error) != MIAI_OK ||
                 parse_slice(model, mask, "input", miai_model_input, &part->mask, error) != MIAI_OK)) {
        error_prefix(error, "mask");
        return false;
    }
    return true;
}

static miai_status parse_parts(const miai_model *model, const cJSON *list, metric *result, miai_error *error) {
    if (field_count(list) == 0 || field_count(list) > METRIC_MAX_PARTS) {
        return error_set(error, MIAI_ERROR_MODEL, "\"from\" must list 1 to %d parts", METRIC_MAX_PARTS);
    }
    for (const cJSON *item = list->child; item; item = item->next, result->part_count++) {
        if (!parse_part(model, item, &result->parts[result->part_count], error)) {
            error_prefix(error, "from[%zu]", result->part_count);
            return MIAI_ERROR_MODEL;
        }
    }
    return MIAI_OK;
}

static miai_status parse_kind(const cJSON *object, metric *result, miai_error *error) {
    result->kind_name = field_text(object, "kind");
    size_t kind = 0;
    while (kind < COUNT_OF(kind_names) && strcmp(kind_names[kind], result->kind_name) != 0) {
        kind++;
    }
    if (kind == COUNT_OF(kind_names)) {
        return error_set(error, MIAI_ERROR_MODEL,
                         "unknown kind \"%.60s\"; the kinds are scaled, tanh, expectation, top_choice and divergence",
                         result->kind_name);
    }
    result->kind = (metric_kind)kind;
    result->probabilities = cJSON_IsTrue(field_value(object, "probabilities"));
    if (result->probabilities && result->kind < METRIC_EXPECTATION) {
        return error_set(error, MIAI_ERROR_MODEL, "kind %s takes no \"probabilities\"", result->kind_name);
    }
    result->weights = field_value(object, "weights");
    if ((result->weights != NULL) != (result->kind == METRIC_EXPECTATION)) {
        return error_set(error, MIAI_ERROR_MODEL, "kind %s %s \"weights\"", result->kind_name,
                         result->weights ? "takes no" : "needs");
    }
    return MIAI_OK;
}

static miai_status parse_numbers(const cJSON *object, metric *result, miai_error *error) {
    for (const cJSON *weight = result->weights ? result->weights->child : NULL; weight; weight = weight->next) {
        if (!isfinite(cJSON_GetNumberValue(weight))) {
            return error_set(error, MIAI_ERROR_MODEL, "\"weights\" must be finite numbers");
        }
    }
    result->scale = number_or(object, "scale", 1);
    if (!isfinite(result->scale) || result->scale == 0) {
        return error_set(error, MIAI_ERROR_MODEL, "\"scale\" must be finite, and not 0");
    }
    const cJSON *limits = field_value(object, "limits");
    if (limits && fields_check(limits, limit_fields, error) != MIAI_OK) {
        error_prefix(error, "limits");
        return MIAI_ERROR_MODEL;
    }
    for (const cJSON *limit = limits ? limits->child : NULL; limit; limit = limit->next) {
        if (!isfinite(limit->valuedouble) || limit->valuedouble < 0) {
            return error_set(error, MIAI_ERROR_MODEL, "limits: \"%s\" must be finite, and not negative", limit->string);
        }
    }
    result->full_limit = number_or(limits, "full", NAN);
    result->half_limit = number_or(limits, "half", NAN);
    return MIAI_OK;
}

/* Parses into the place after the list's last item. */
static bool parse_metric(const miai_model *model, const cJSON *object, metric_list *list, miai_error *error) {
    if (fields_expect(object, cJSON_Object, "a readout", MIAI_ERROR_MODEL, error) != MIAI_OK ||
        fields_check(object, metric_fields, error) != MIAI_OK) {
        return false;
    }
    metric *result = &list->items[list->count];
    result->name = field_text(object, "name");
    result->unit = field_value(object, "unit") ? field_text(object, "unit") : "";
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i].name, result->name) == 0) {
            error_set(error, MIAI_ERROR_MODEL, "the name \"%.60s\" is used twice", result->name);
            return false;
        }
    }
    return parse_kind(object, result, error) == MIAI_OK && parse_numbers(object, result, error) == MIAI_OK &&
           parse_parts(model, field_value(object, "from"), result, error) == MIAI_OK;
}

void metric_locate_error(const miai_model *model, size_t index, miai_error *error) {
    error_prefix(error, "%s: metadata.miai.readouts[%zu]", model->source, index);
}

miai_status metrics_parse(const miai_model *model, metric_list *list, miai_error *error) {
    *list = (metric_list){0};
    const cJSON *items = model->net.metadata ? json_at(model->net.metadata, "miai.readouts") : NULL;
    if (!items) {
        return MIAI_OK;
    }
    if (!cJSON_IsArray(items) || field_count(items) > METRIC_MAX_COUNT) {
        return error_set(error, MIAI_ERROR_MODEL, "%s: metadata.miai.readouts must be a list of at most %d readouts",
                         model->source, METRIC_MAX_COUNT);
    }
    list->items = calloc(field_count(items) + 1, sizeof *list->items);
    if (!list->items) {
        return error_no_memory(error);
    }
    for (const cJSON *item = items->child; item; item = item->next, list->count++) {
        if (!parse_metric(model, item, list, error)) {
            metric_locate_error(model, list->count, error);
            free(list->items);
            *list = (metric_list){0};
            return MIAI_ERROR_MODEL;
        }
    }
    return MIAI_OK;
}
