/* Converts numbers between JSON and tensors, and refuses those that would not fit. */
#ifndef MIAI_FORMATS_NUMBER_H
#define MIAI_FORMATS_NUMBER_H

#include "core/base/json.h"

/* Every integer up to this size has a double of its own, so JSON can carry it as a number. */
#define NUMBER_LARGEST_EXACT 9007199254740991

/* Each stores one element, and is false if the type cannot hold it. A float type may round, but not overflow. */
bool number_store_integer(void *data, miai_dtype dtype, size_t index, bool negative, uint64_t magnitude);
bool number_store_real(void *data, miai_dtype dtype, size_t index, double value);

/* The forms that a manifest allows for one element, for a real attribute, and for a list of sizes. */
miai_status number_read(const cJSON *item, void *data, miai_dtype dtype, size_t index, miai_error *error);
miai_status number_read_real(const cJSON *item, double *value, miai_error *error);
miai_status number_read_size(const cJSON *item, int64_t *size, miai_error *error);

/* A shape without symbols, within the limits for this type. */
miai_status number_read_shape(const cJSON *list, miai_dtype dtype, int *rank, int64_t *shape, size_t *bytes,
                              miai_error *error);

typedef struct number_text {
    char text[32];
} number_text;

/* JSON that the readers above turn into the same bits, whatever the locale. Only a NaN loses its sign and payload. */
number_text number_write(const void *data, miai_dtype dtype, size_t index);
number_text number_write_real(double value);

#endif
