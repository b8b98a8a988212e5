/* Seeded inputs, shaped by the hints that docs/metadata.md describes, or else by how the graph uses them. */
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/base/random.h"
#include "core/runtime/model.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

#define DEFAULT_LARGEST_INTEGER 7
#define SMALLEST_POSITIVE 0.0625
#define ONES_IN_A_MASK 0.875
#define EXACT_INTEGERS 0x1p53 /* JSON numbers are doubles */

typedef struct sample_hint {
    double min; /* NaN when not given, as are the others */
    double max;
    double ones;
    double mask_channel;
    bool is_mask; /* each row starts with 1, so that none is empty */
} sample_hint;

static double *hint_field(sample_hint *hint, const char *key) {
    if (strcmp(key, "min") == 0) {
        return &hint->min;
    }
    if (strcmp(key, "max") == 0) {
        return &hint->max;
    }
    if (strcmp(key, "ones") == 0) {
        return &hint->ones;
    }
    return strcmp(key, "mask_channel") == 0 ? &hint->mask_channel : NULL;
}

static miai_status parse_hint(const cJSON *object, sample_hint *hint, miai_error *error) {
    if (!cJSON_IsObject(object)) {
        return error_set(error, MIAI_ERROR_MODEL, "expected an object");
    }
    for (const cJSON *item = object->child; item; item = item->next) {
        double *field = hint_field(hint, item->string);
        if (!field) {
            return error_set(error, MIAI_ERROR_MODEL,
                             "unknown key \"%.60s\"; the keys are min, max, ones and mask_channel", item->string);
        }
        if (!cJSON_IsNumber(item) || !isfinite(item->valuedouble)) {
            return error_set(error, MIAI_ERROR_MODEL, "\"%s\" must be a finite number", item->string);
        }
        *field = item->valuedouble;
    }
    return MIAI_OK;
}

static bool type_holds(miai_dtype dtype, double value) {
    if (miai_dtype_is_float(dtype)) {
        union {
            uint16_t half;
            float single;
            double wide;
        } stored = {0};
        element_set(&stored, dtype, 0, value);
        return isfinite(element_get(&stored, dtype, 0));
    }
    int bits = dtype == MIAI_BOOL ? 1 : 8 * (int)miai_dtype_size(dtype);
    double lowest = miai_dtype_is_signed(dtype) ? -ldexp(1, bits - 1) : 0;
    return value == floor(value) && fabs(value) <= EXACT_INTEGERS && value >= lowest && value < lowest + ldexp(1, bits);
}

static miai_status check_hint(const sample_hint *hint, const miai_tensor *shape, miai_error *error) {
    bool has_range = !isnan(hint->min) || !isnan(hint->max);
    if (has_range && !isnan(hint->ones)) {
        return error_set(error, MIAI_ERROR_MODEL, "give either \"ones\", or \"min\" and \"max\"");
    }
    if (has_range && !(hint->min <= hint->max)) {
        return error_set(error, MIAI_ERROR_MODEL, "give both \"min\" and \"max\", with min <= max");
    }
    shape_text described = shape_describe(shape->dtype, shape->rank, shape->shape);
    if (has_range && !(type_holds(shape->dtype, hint->min) && type_holds(shape->dtype, hint->max))) {
        return error_set(error, MIAI_ERROR_MODEL, "\"min\" and \"max\" must be values that %s can hold",
                         described.text);
    }
    if (hint->ones < 0 || hint->ones > 1) {
        return error_set(error, MIAI_ERROR_MODEL, "\"ones\" is a probability, from 0 to 1");
    }
    double channel = hint->mask_channel;
    double channels = shape->rank >= 2 ? (double)shape->shape[1] : 0;
    if (!isnan(channel) && (channel != floor(channel) || channel < 0 || channel >= channels)) {
        return error_set(error, MIAI_ERROR_MODEL, "\"mask_channel\" must be an index on axis 1 of %s", described.text);
    }
    return MIAI_OK;
}

static bool is_named_mask(const char *name) {
    for (; *name; name++) {
        if (strncasecmp(name, "mask", strlen("mask")) == 0) {
            return true;
        }
    }
    return false;
}

static value_domain domain_of(const miai_model *model, const char *name) {
    for (size_t i = 0; i < miai_model_input_count(model); i++) {
        if (strcmp(model->inputs[i].name, name) == 0) {
            return model->domains[i];
        }
    }
    return (value_domain){0};
}

/* A float that is subtracted from 1 may as well be a gate, so only its name makes it a mask. */
static void infer_hint(const miai_model *model, const miai_tensor *shape, sample_hint *hint) {
    value_domain domain = domain_of(model, shape->name);
    bool is_float = miai_dtype_is_float(shape->dtype);
    if (is_named_mask(shape->name) || (domain.is_mask && !is_float)) {
        hint->ones = ONES_IN_A_MASK;
        hint->is_mask = true;
    } else if (is_float) {
        hint->min = domain.is_positive ? SMALLEST_POSITIVE : -1;
        hint->max = 1;
    } else {
        hint->max = shape->dtype == MIAI_BOOL ? 1 : DEFAULT_LARGEST_INTEGER;
        hint->max = domain.table_size > 0 ? fmin(hint->max, (double)domain.table_size - 1) : hint->max;
        hint->min = domain.is_positive && shape->dtype != MIAI_BOOL ? fmin(1, hint->max) : 0;
    }
}

static miai_status find_hint(const miai_model *model, const miai_tensor *shape, sample_hint *hint, miai_error *error) {
    *hint = (sample_hint){NAN, NAN, NAN, NAN, false};
    const cJSON *samples = model->net.metadata ? json_at(model->net.metadata, "miai.samples") : NULL;
    if (samples && !cJSON_IsObject(samples)) {
        return error_set(error, MIAI_ERROR_MODEL, "%s: metadata.miai.samples: expected an object", model->source);
    }
    const cJSON *object = cJSON_GetObjectItemCaseSensitive(samples, shape->name);
    if (object && (parse_hint(object, hint, error) != MIAI_OK || check_hint(hint, shape, error) != MIAI_OK)) {
        error_prefix(error, "%s: metadata.miai.samples.%s", model->source, shape->name);
        return MIAI_ERROR_MODEL;
    }
    if (isnan(hint->min) && isnan(hint->ones)) {
        infer_hint(model, shape, hint);
    }
    return MIAI_OK;
}

/* Each element takes one draw, in order, so a row is the same whatever the batch size. */
static void fill(miai_tensor *tensor, const sample_hint *hint, random_state *random) {
    void *data = tensor_data(tensor);
    size_t count = tensor_count(tensor);
    size_t row = tensor->rank > 1 ? miai_shape_count(tensor->rank - 1, tensor->shape + 1) : count;
    for (size_t i = 0; i < count; i++) {
        if (!isnan(hint->ones)) {
            bool is_one = random_between(random, 0, 1) < hint->ones;
            element_set(data, tensor->dtype, i, is_one || (hint->is_mask && i % row == 0));
        } else if (miai_dtype_is_float(tensor->dtype)) {
            element_set(data, tensor->dtype, i, random_between(random, hint->min, hint->max));
        } else {
            uint64_t choices = (uint64_t)((int64_t)hint->max - (int64_t)hint->min) + 1;
            element_set_bits(data, tensor->dtype, i, (uint64_t)(int64_t)hint->min + random_bits(random) % choices);
        }
    }
}

static void fill_mask_channel(miai_tensor *tensor, size_t channel) {
    void *data = tensor_data(tensor);
    size_t plane = miai_shape_count(tensor->rank - 2, tensor->shape + 2);
    for (size_t row = 0; plane > 0 && row < (size_t)tensor->shape[0]; row++) {
        size_t first = (row * (size_t)tensor->shape[1] + channel) * plane;
        for (size_t i = 0; i < plane; i++) {
            element_set(data, tensor->dtype, first + i, 1);
        }
    }
}

miai_tensor *miai_tensor_sample(const miai_model *model, const miai_tensor *shape, uint64_t seed, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!model || !shape || !shape->name) {
        model ? error_null_data(error, "name or shape of the input") : error_null_argument(error, "model");
        return NULL;
    }
    miai_tensor *tensor = tensor_new(shape->name, shape->dtype, shape->rank, shape->shape, error);
    sample_hint hint;
    if (!tensor || find_hint(model, tensor, &hint, error) != MIAI_OK) {
        miai_tensor_free(tensor);
        return NULL;
    }
    random_state random = {XXH64(shape->name, strlen(shape->name), seed)};
    fill(tensor, &hint, &random);
    if (!isnan(hint.mask_channel)) {
        fill_mask_channel(tensor, (size_t)hint.mask_channel);
    }
    return tensor;
}
