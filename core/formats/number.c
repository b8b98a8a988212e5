#include "core/formats/number.h"

#include "core/base/error.h"
#include "core/base/limit.h"
#include "core/base/os/c_locale.h"
#include "core/formats/fields.h"
#include "core/graph/tensor.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t largest_magnitude(miai_dtype dtype, bool negative) {
    uint64_t all_bits = dtype == MIAI_BOOL ? 1 : UINT64_MAX >> (64 - 8 * miai_dtype_size(dtype));
    if (miai_dtype_is_signed(dtype)) {
        return all_bits / 2 + negative;
    }
    return negative ? 0 : all_bits;
}

static bool store_float(void *data, miai_dtype dtype, size_t index, double value) {
    element_set(data, dtype, index, value);
    return !isfinite(value) || isfinite(element_get(data, dtype, index));
}

bool number_store_integer(void *data, miai_dtype dtype, size_t index, bool negative, uint64_t magnitude) {
    if (miai_dtype_is_float(dtype)) {
        double value = dtype == MIAI_F32 ? (double)(float)magnitude : (double)magnitude; /* rounded once */
        return store_float(data, dtype, index, negative ? -value : value);
    }
    element_set_bits(data, dtype, index, negative ? 0 - magnitude : magnitude);
    return magnitude <= largest_magnitude(dtype, negative);
}

bool number_store_real(void *data, miai_dtype dtype, size_t index, double value) {
    if (miai_dtype_is_float(dtype)) {
        return store_float(data, dtype, index, value);
    }
    return value == floor(value) && fabs(value) < 0x1p64 &&
           number_store_integer(data, dtype, index, value < 0, (uint64_t)fabs(value));
}

/* ---- From JSON ---- */

miai_status number_read_real(const cJSON *item, double *value, miai_error *error) {
    static const struct {
        const char *name;
        double value;
    } specials[] = {{"inf", INFINITY}, {"-inf", -INFINITY}, {"nan", NAN}};
    if (cJSON_IsString(item)) {
        for (size_t i = 0; i < COUNT_OF(specials); i++) {
            if (strcmp(item->valuestring, specials[i].name) == 0) {
                *value = specials[i].value;
                return MIAI_OK;
            }
        }
        return error_set(error, MIAI_ERROR_MODEL,
                         "a float is a number or \"inf\", \"-inf\" or \"nan\", not the string \"%s\"",
                         item->valuestring);
    }
    *value = item->valuedouble;
    if (!isfinite(*value)) {
        return error_set(error, MIAI_ERROR_MODEL, "the number is too large; infinity is written \"inf\"");
    }
    return fields_expect(item, cJSON_Number, "a float", MIAI_ERROR_MODEL, error);
}

static miai_status does_not_fit(const char *text, miai_dtype dtype, miai_error *error) {
    return error_set(error, MIAI_ERROR_MODEL, "%s does not fit in %s", text, miai_dtype_name(dtype));
}

static miai_status read_digits(const char *text, void *data, miai_dtype dtype, size_t index, miai_error *error) {
    bool negative = text[0] == '-';
    const char *digits = text + negative;
    if (digits[0] == '\0' || digits[strspn(digits, "0123456789")] != '\0') {
        return error_set(error, MIAI_ERROR_MODEL, "\"%s\" is not an integer in decimal digits", text);
    }
    errno = 0;
    uint64_t magnitude = strtoull(digits, NULL, 10);
    bool fits = errno == 0 && number_store_integer(data, dtype, index, negative, magnitude);
    return fits ? MIAI_OK : does_not_fit(text, dtype, error);
}

miai_status number_read(const cJSON *item, void *data, miai_dtype dtype, size_t index, miai_error *error) {
    double value = cJSON_IsTrue(item) ? 1 : item->valuedouble;
    miai_status status = MIAI_OK;
    if (miai_dtype_is_float(dtype)) {
        status = number_read_real(item, &value, error);
    } else if (dtype == MIAI_BOOL) {
        status = fields_expect(item, cJSON_IsNumber(item) ? cJSON_Number : FIELD_BOOL, "this", MIAI_ERROR_MODEL, error);
    } else if (cJSON_IsString(item)) {
        return read_digits(item->valuestring, data, dtype, index, error);
    } else if (fabs(value) > (double)NUMBER_LARGEST_EXACT) {
        return error_set(error, MIAI_ERROR_MODEL, "a JSON number of 2^53 or more may lose bits; write it as a string");
    } else {
        status = fields_expect(item, cJSON_Number, "an integer", MIAI_ERROR_MODEL, error);
    }
    if (status == MIAI_OK && !number_store_real(data, dtype, index, value)) {
        return does_not_fit(number_write_real(value).text, dtype, error);
    }
    return status;
}

miai_status number_read_size(const cJSON *item, int64_t *size, miai_error *error) {
    miai_status status = fields_expect(item, cJSON_Number, "a size", MIAI_ERROR_MODEL, error);
    if (status != MIAI_OK) {
        return status;
    }
    double value = item->valuedouble;
    if (value > (double)LIMIT_DIMENSION) {
        return error_set(error, MIAI_ERROR_LIMIT, "the size %s is past the limit of %" PRId64,
                         number_write_real(value).text, LIMIT_DIMENSION);
    }
    if (value < 0 || value != floor(value)) {
        return error_set(error, MIAI_ERROR_MODEL, "a size must be a whole number, 0 or more, not %s",
                         number_write_real(value).text);
    }
    *size = (int64_t)value;
    return MIAI_OK;
}

miai_status number_read_shape(const cJSON *list, miai_dtype dtype, int *rank, int64_t *shape, size_t *bytes,
                              miai_error *error) {
    if (field_count(list) > MIAI_MAX_RANK) {
        return error_set(error, MIAI_ERROR_LIMIT, "the shape has %zu axes; the limit is %d", field_count(list),
                         MIAI_MAX_RANK);
    }
    *rank = 0;
    for (const cJSON *item = list->child; item; item = item->next, ++*rank) {
        miai_status status = number_read_size(item, &shape[*rank], error);
        if (status != MIAI_OK) {
            error_prefix(error, "shape[%d]", *rank);
            return status;
        }
    }
    return shape_check(dtype, *rank, shape, bytes, error);
}

/* ---- To JSON ---- */

static bool reads_back(const char *text, double value, const miai_dtype *narrow) {
    double read = strtod(text, NULL);
    if (!narrow || *narrow == MIAI_F64) {
        return read == value;
    }
    uint32_t element = 0;
    element_set(&element, *narrow, 0, read);
    return element_get(&element, *narrow, 0) == value;
}

/* The fewest digits that give `value` again: as a double, or once rounded to the type `narrow`. */
static number_text write_shortest(double value, const miai_dtype *narrow) {
    number_text result;
    if (!isfinite(value)) {
        const char *infinity = value < 0 ? "-inf" : "inf";
        (void)snprintf(result.text, sizeof result.text, "\"%s\"", isnan(value) ? "nan" : infinity);
        return result;
    }
    if (value == floor(value) && fabs(value) <= (double)NUMBER_LARGEST_EXACT) {
        /* Many readers take "-0" for the integer 0. */
        (void)snprintf(result.text, sizeof result.text, "%.0f%s", value, value == 0 && signbit(value) ? ".0" : "");
        return result;
    }
    void *locale = system_use_c_locale();
    int digits = 0;
    do {
        (void)snprintf(result.text, sizeof result.text, "%.*g", ++digits, value);
    } while (digits < DBL_DECIMAL_DIG && !reads_back(result.text, value, narrow));
    system_restore_locale(locale);
    return result;
}

number_text number_write_real(double value) {
    return write_shortest(value, NULL);
}

number_text number_write(const void *data, miai_dtype dtype, size_t index) {
    if (miai_dtype_is_float(dtype)) {
        return write_shortest(element_get(data, dtype, index), &dtype);
    }
    uint64_t bits = element_get_bits(data, dtype, index);
    if (dtype == MIAI_BOOL) {
        return bits ? (number_text){"true"} : (number_text){"false"};
    }
    bool negative = miai_dtype_is_signed(dtype) && bits >> 63;
    uint64_t magnitude = negative ? 0 - bits : bits;
    const char *quote = magnitude > NUMBER_LARGEST_EXACT ? "\"" : "";
    number_text result;
    (void)snprintf(result.text, sizeof result.text, "%s%s%" PRIu64 "%s", quote, negative ? "-" : "", magnitude, quote);
    return result;
}
