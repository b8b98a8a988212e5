/* Types that the application API (miai.h) and the plugin ABI (backend.h) share. Enum values never change. */
#ifndef MIAI_TYPES_H
#define MIAI_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define MIAI_EXPORT __attribute__((visibility("default")))
#define MIAI_PRINTF(format_index, first_value) __attribute__((format(printf, format_index, first_value)))
#else
#define MIAI_EXPORT
#define MIAI_PRINTF(format_index, first_value)
#endif

#define MIAI_MAX_RANK 8
#define MIAI_MESSAGE_SIZE 4096

typedef enum miai_status {
    MIAI_OK = 0,
    MIAI_ERROR_USAGE = 1,       /* the call's own arguments are wrong */
    MIAI_ERROR_FILE = 2,        /* a file could not be read or written */
    MIAI_ERROR_MODEL = 3,       /* a model is damaged, invalid or of an unknown format */
    MIAI_ERROR_INPUT = 4,       /* a tensor does not fit the model */
    MIAI_ERROR_CONFIG = 5,      /* an unknown key or a bad value */
    MIAI_ERROR_LIMIT = 6,       /* past a stated limit of size or nesting */
    MIAI_ERROR_MEMORY = 7,      /* an allocation failed */
    MIAI_ERROR_UNSUPPORTED = 8, /* no listed backend supports some node */
    MIAI_ERROR_BACKEND = 9,     /* a backend or device is missing, or failed */
    MIAI_ERROR_NOT_FINITE = 10, /* an output that the model declares finite holds NaN or infinity */
    MIAI_ERROR_CLOSED = 11,     /* the batcher takes no more requests */
    MIAI_ERROR_CANCELLED = 12   /* the context's cancel callback stopped the run. Since 0.2 */
} miai_status;

/* Owned by the caller, written only on failure. Every function that takes one also accepts NULL. */
typedef struct miai_error {
    miai_status status;
    char message[MIAI_MESSAGE_SIZE];
} miai_error;

typedef enum miai_dtype {
    MIAI_F32 = 0,
    MIAI_F16 = 1,
    MIAI_BF16 = 2,
    MIAI_I8 = 3,
    MIAI_I16 = 4,
    MIAI_I32 = 5,
    MIAI_I64 = 6,
    MIAI_U8 = 7,
    MIAI_U16 = 8,
    MIAI_U32 = 9,
    MIAI_U64 = 10,
    MIAI_BOOL = 11, /* one byte; any value but 0 is true */
    MIAI_F64 = 12   /* Since 0.2 */
} miai_dtype;

typedef enum miai_log_level {
    MIAI_LOG_DEBUG = 0,
    MIAI_LOG_NOTICE = 1,
    MIAI_LOG_WARNING = 2
} miai_log_level;

static inline size_t miai_dtype_size(miai_dtype dtype) {
    switch (dtype) {
    case MIAI_I8:
    case MIAI_U8:
    case MIAI_BOOL:
        return 1;
    case MIAI_F16:
    case MIAI_BF16:
    case MIAI_I16:
    case MIAI_U16:
        return 2;
    case MIAI_I64:
    case MIAI_U64:
    case MIAI_F64:
        return 8;
    default:
        return 4;
    }
}

static inline bool miai_dtype_is_float(miai_dtype dtype) {
    return dtype == MIAI_F32 || dtype == MIAI_F16 || dtype == MIAI_BF16 || dtype == MIAI_F64;
}

static inline bool miai_dtype_is_signed(miai_dtype dtype) {
    return dtype >= MIAI_I8 && dtype <= MIAI_I64;
}

static inline bool miai_dtype_is_integer(miai_dtype dtype) {
    return dtype >= MIAI_I8 && dtype <= MIAI_U64;
}

/* The product of `rank` sizes: 1 for a scalar. */
static inline size_t miai_shape_count(int rank, const int64_t *shape) {
    size_t count = 1;
    for (int axis = 0; axis < rank; axis++) {
        count *= (size_t)shape[axis];
    }
    return count;
}

#endif
