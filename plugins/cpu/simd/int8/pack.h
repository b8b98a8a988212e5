/* The packed right operand of an integer GEMM. int8.h describes its panels. */
#ifndef MIAI_CPU_SIMD_INT8_PACK_H
#define MIAI_CPU_SIMD_INT8_PACK_H

#include "cpu/simd/builder.h"

typedef struct int8_matrices {
    const miai_node *node;
    view stack; /* the first `batch_axes` axes count the matrices */
    int batch_axes;
    int8_columns columns; /* all those of one matrix, without `first` and `flip` */
} int8_matrices;

/* The packed forms of an integer op's right operand. */
typedef enum int8_form {
    INT8_MATMUL_PANELS = 1,
    INT8_CONV_PANELS,
    INT8_DEPTHWISE_TAPS,
    INT8_WINOGRAD_PANELS
} int8_form;

/* The key of a constant right operand in one form. `variant` is whatever else decides the packed bytes. */
weights_key int8_key(const miai_node *weights, int8_form form, uint64_t variant);
/* As weights_acquire, and sets `failed` if that returns NULL. */
packed_weights *int8_acquire(builder *b, weights_key key, size_t bytes);

typedef struct int8_panels {
    place at;                 /* one matrix after another */
    const int8_kernels *with; /* which can multiply by them */
    packed_weights *weights;  /* NULL, or a reference for the step that reads them */
    size_t bytes;             /* if `with` splits vectors, their `rest_starts` follow these, and then their `rests` */
    size_t vectors;           /* of columns, in all matrices */
} int8_panels;

/* A constant is packed now. Anything else is packed by a step that this emits. */
int8_panels int8_pack_right(builder *b, const int8_matrices *source, int8_form form);

#endif
