/* Element types, and tensors that own their data. */
#ifndef MIAI_GRAPH_TENSOR_H
#define MIAI_GRAPH_TENSOR_H

#include <miai/tools.h>

#define DTYPE_COUNT (MIAI_F64 + 1)

bool dtype_from_name(const char *name, miai_dtype *dtype);

static inline bool dtype_is_half(miai_dtype dtype) {
    return dtype == MIAI_F16 || dtype == MIAI_BF16;
}

/* One element as a number; 64-bit integers are rounded. */
double element_get(const void *data, miai_dtype dtype, size_t index);

/* One integer or bool element exactly: sign-extended if its type is signed. */
uint64_t element_get_bits(const void *data, miai_dtype dtype, size_t index);

/* Rounds to a float type. For an integer type the value must be in range. */
void element_set(void *data, miai_dtype dtype, size_t index, double value);

/* Stores the low bits in an integer or bool element. */
void element_set_bits(void *data, miai_dtype dtype, size_t index, uint64_t bits);

/* Refuses a rank, a size or a total past the limits; `bytes` may be NULL. */
miai_status shape_check(miai_dtype dtype, int rank, const int64_t *shape, size_t *bytes, miai_error *error);

/* The index on each axis of the element at a row-major position. */
void shape_index_of(int rank, const int64_t *shape, size_t position, int64_t index[MIAI_MAX_RANK]);

/* Text such as "f32[8, 3]" for messages. */
typedef struct shape_text {
    char text[256];
} shape_text;

shape_text shape_describe(miai_dtype dtype, int rank, const int64_t *shape);

/* Zeroed, in one block that miai_tensor_free releases. */
miai_tensor *tensor_new(const char *name, miai_dtype dtype, int rank, const int64_t *shape, miai_error *error);
miai_tensor *tensor_copy(const miai_tensor *tensor, miai_error *error);
void *tensor_data(miai_tensor *owned);
size_t tensor_count(const miai_tensor *tensor);
size_t tensor_bytes(const miai_tensor *tensor);

/* Whether two tensors have one rank, and the same sizes from `first_axis` on. */
bool tensor_sizes_agree(const miai_tensor *left, const miai_tensor *right, int first_axis);

#endif
