/* An array as a tensor file stores it, and its conversion to the type that a model takes. */
#ifndef MIAI_FORMATS_TENSORS_ARRAY_H
#define MIAI_FORMATS_TENSORS_ARRAY_H

#include "core/base/log.h"

typedef struct array_type {
    const char *name;
    miai_dtype dtype;
    size_t size;
} array_type;

typedef struct stored_array {
    const array_type *type;
    bool big_endian;
    bool fortran_order;
    int rank;
    int64_t shape[MIAI_MAX_RANK];
    const uint8_t *data;
} stored_array;

typedef struct tensor_request {
    const char *path;
    const miai_tensor_info *wanted; /* the result's name and type; if NULL, the array's own type */
    const logger *log;
} tensor_request;

uint64_t array_load_bits(const uint8_t *bytes, size_t size, bool big_endian);

/* Refuses a conversion that damages a value beyond rounding. The caller adds the file's name to errors. */
miai_tensor *array_to_tensor(const stored_array *array, const tensor_request *request, miai_error *error);

#endif
