/* The f32 kernels of backend `cpu`. Each ISA fills the table at the end of this file from the same templates. */
#ifndef MIAI_CPU_SIMD_KERNELS_KERNELS_H
#define MIAI_CPU_SIMD_KERNELS_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <miai/backend.h>

#include "common/sizes.h"
#include "cpu/simd/kernels/vector_ops.h"

#define MAX_TOGETHER 6 /* vectors that a function or an epilogue is given at once */
#define WINOGRAD_MAX_TILE 5
#define WINOGRAD_MAX_SPAN (WINOGRAD_MAX_TILE + 2) /* the inputs along one side of a tile */
/* A long float32 sum drifts, so sums are cut into blocks of about this many terms, which are then added up. */
#define SUM_BLOCK MIAI_DOT_BLOCK

/* ---- Epilogues: elementwise ops on values that are still in registers ---- */

#define DECLARE_STAGE(name, value) STAGE_##name,
#define DECLARE_BOTH_STAGES(name, value) STAGE_##name, STAGE_##name##_SWAPPED,

/* A stage is one op of an epilogue. The two functions below rely on the order of these groups. */
// clang-format off
typedef enum stage_kind {
    STAGE_LOAD, /* reads `data`, as do the binary ops */
    VECTOR_COMMUTATIVE_OPS(DECLARE_STAGE)
    VECTOR_NONCOMMUTATIVE_OPS(DECLARE_BOTH_STAGES)
    VECTOR_LONG_BINARY_OPS(DECLARE_BOTH_STAGES)
    STAGE_FMOD,
    STAGE_FMOD_SWAPPED,
    STAGE_DEFINED_DIV, /* these four are the ops as reproducible mode defines them */
    STAGE_DEFINED_DIV_SWAPPED,
    STAGE_DEFINED_POW,
    STAGE_DEFINED_POW_SWAPPED,
    STAGE_ADD_INTEGERS, /* the values are i32 until STAGE_FROM_INTEGERS */
    STAGE_STORE, /* writes `data` */

    /* For these two, `data` has bytes, and the strides count those. Between stages, a byte is a float. */
    STAGE_READ_BYTES, /* the stage `combines`, with dequantised bytes as its operand */
    STAGE_STORE_BYTES,

    STAGE_ROTATE, /* rotates adjacent pairs; `data` has a cosine for each pair */
    STAGE_SINES,  /* follows STAGE_ROTATE, and only holds its sines */

    VECTOR_UNARY_OPS(DECLARE_STAGE)
    STAGE_SQUARE,
    STAGE_CUBE,
    STAGE_SIGMOID,
    STAGE_SILU,
    STAGE_MISH,
    STAGE_SCALED_MISH, /* outer * mish(inner * x), as KataGo's graphs have it */
    STAGE_GELU_TANH,
    STAGE_GATE,  /* x * clamp(inner * x + outer), such as hard-swish */
    STAGE_UNFUSED_GATE, /* the same, but the product is rounded before the sum */
    STAGE_LEAKY, /* max(x, inner * x) */
    STAGE_FROM_INTEGERS,
    STAGE_SATURATE,   /* a Cast to 8 bits */
    STAGE_QUANTISE,   /* that Cast of Round(x / outer) + inner, where `inner` is a byte */
    STAGE_DEQUANTISE, /* (x - inner) * outer */
    VECTOR_LONG_UNARY_OPS(DECLARE_STAGE)
} stage_kind;
// clang-format on

static inline bool stage_reads_operand(stage_kind kind) {
    return kind < STAGE_STORE;
}

static inline bool stage_is_unary(stage_kind kind) {
    return kind > STAGE_SINES;
}

typedef struct stage {
    stage_kind kind;
    bool splat;       /* one value is broadcast over a whole row */
    bool is_local;    /* stores or reads a value that never leaves the epilogue, and has no `data` */
    bool is_signed;   /* of a stage's bytes */
    uint8_t combines; /* a stage_kind, for STAGE_READ_BYTES */
    float *data;
    ptrdiff_t sample_stride;
    ptrdiff_t point_stride;
    float inner, outer; /* of an activation; or the zero point and the scale of bytes */
    float low, high;    /* of a gate */
} stage;

static inline float lowest_byte(bool is_signed) {
    return is_signed ? INT8_MIN : 0;
}

/* The part of a tensor that one call of an epilogue covers: consecutive points of a sample, and a range of columns. */
typedef struct patch {
    const float *values; /* the incoming values, padded to whole vectors; NULL if the first stage loads */
    size_t stride;
    size_t sample;
    size_t point;
    size_t point_count;
    size_t column;
    size_t column_count;
    size_t points_ahead; /* if not 0, operands and results are prefetched this many points ahead */
} patch;

/* ---- GEMM ---- */

/* Memory that is needed soon. A GEMM spreads the prefetches over its own running time. */
typedef struct prefetch_range {
    const void *start;
    size_t bytes;
} prefetch_range;

#define MAX_ROW_PREFETCHES 3
#define MAX_ADDENDS 2

/* A matrix whose rows are contiguous and `stride` floats apart. */
typedef struct strided_rows {
    const float *first;
    ptrdiff_t stride;
} strided_rows;

static inline const float *row_of(strided_rows rows, size_t row) {
    return rows.first + (ptrdiff_t)row * rows.stride;
}

typedef struct block_of_rows {
    strided_rows rows;
    size_t count, floats;
} block_of_rows;

/* A clamp, from a Relu or a Clip. NaN passes through. */
typedef struct bounds {
    bool apply;
    float low, high;
} bounds;

/* What a GEMM can apply while its sums are in registers, in this order, and rows to prefetch. All are optional. */
typedef struct gemm_extras {
    strided_rows initial; /* the sums of earlier chunks of K, added to those of this chunk */
    strided_rows factors; /* multiplied in */
    size_t addend_count;
    strided_rows addends[MAX_ADDENDS];
    bounds clamp;
    size_t prefetch_count;
    strided_rows prefetches[MAX_ROW_PREFETCHES];
    size_t prefetch_floats[MAX_ROW_PREFETCHES]; /* of each row */
} gemm_extras;

/*
 * result = left * panel, where the panel has `k_size` rows of `vectors` vectors each. The left rows are cut into
 * strips, each as high as a register tile at most, and one call of a microkernel computes one strip.
 */
typedef struct gemm_args {
    const float *left;
    size_t left_stride;
    size_t rows;
    size_t k_size;
    const float *panel;
    size_t vectors;
    float *result;
    size_t result_stride;
    prefetch_range prefetch[2];
    const gemm_extras *extras; /* may be NULL */
    const uint32_t *kept; /* for a sparse GEMM, for each strip: a count, then the K indices that `left` still has */
    size_t kept_count;    /* the total over all strips */
} gemm_args;

/* ---- Winograd transforms. Those of 2-D tiles are in winograd/winograd.h. ---- */

/* Along one axis: F(4, 4), or F(3, 5) with a `tile` of 3. */
#define LINE_TILE 4
#define LINE_SPAN 7

typedef struct line_kernels {
    /* Transforms one vector of filters into one vector for each frequency. `taps` has room for five vectors. */
    void (*filters)(const float *taps, size_t tile, float *frequencies, size_t frequency_stride);
    /* Transforms LINE_SPAN points, and prefetches LINE_TILE more. Gives the energies of the first LINE_TILE. */
    void (*input)(const float *const *points, size_t channels, float *frequencies, size_t frequency_stride,
                  float *energies);
    /* Writes the tile's points. The channels fill whole vectors. */
    void (*output)(const float *frequencies, size_t frequency_stride, size_t tile, size_t channels, float *points);
} line_kernels;

/* ---- Windows that slide over each channel alone ---- */

typedef enum window_kind {
    WINDOW_WEIGHTED,
    WINDOW_SUM,
    WINDOW_MAX
} window_kind;

/* Consecutive windows of one row whose taps overlap the image alike. Arrays are vertical, then horizontal. */
typedef struct window_run {
    window_kind kind;
    const float *first; /* the first window's first tap on the image */
    size_t points, point_stride;
    size_t taps[2], tap_strides[2];
    size_t channels;
    const float *weights; /* of that tap; each tap's weights are padded to whole vectors */
    size_t weight_line_stride;
    float factor;      /* scales a WINDOW_SUM */
    const float *bias; /* may be NULL; padded to whole vectors, and added before the clamp */
    bounds clamp;
    float *result; /* each point is padded to whole vectors */
} window_run;

/* ---- Attention ---- */

#define ATTEND_KEYS 64   /* in a block */
#define ATTEND_PADDING 8 /* a multiple of every register tile's rows */

/* A mask of HIDING_MASK or less replaces the score, and so hides even a score that is not finite. */
#define HIDING_MASK (-1e30F)

/* A few queries against one block of keys. A line is `query_width` floats: one for each query, then padding. */
typedef struct key_block {
    size_t query_count, count;
    size_t key_size;
    size_t value_size;     /* padded */
    const float *queries;  /* `key_size` lines, already scaled */
    const float *keys;     /* `key_size` rows of ATTEND_KEYS */
    const float *values;   /* a row for each key */
    const float *key_mask; /* a mask that all queries share, or NULL */
    bool scores_hold_mask;
    block_of_rows prefetch; /* one row of this is prefetched for each key */
    float *scores;          /* a line for each key */
    float *maxima;          /* carried between blocks: a line of the largest scores, which must be above -inf */
    float *totals;          /* carried: a line of the sums of exp(score - maximum) */
    float *weighted;        /* carried: `value_size` lines of the values summed with those weights */
} key_block;

/* ---- Recurrent layers ---- */

typedef struct cell_function {
    int kind; /* a miai_activation_kind */
    float alpha, beta;
} cell_function;

typedef struct cell_rules {
    size_t units;
    cell_function functions[3];
    float clip; /* may be infinite */
    bool input_forget, linear_before_reset;
} cell_rules;

typedef enum cell_kind {
    CELL_LSTM,
    CELL_GRU,
    CELL_RESET, /* gives the hidden state times a GRU's reset gate */
    CELL_RNN,
    CELL_KINDS
} cell_kind;

/* One step of one item of the batch, for the units from `first` up to `end`. Each pointer is to unit 0. */
typedef struct cell_row {
    const cell_rules *rules;
    size_t first, end;
    const float *x;        /* the input's part of each gate */
    const float *products; /* the state's part; each gate is padded to whole vectors */
    size_t product_stride;
    const float *extra;  /* peepholes or a GRU's bias; may be NULL */
    const float *hidden; /* from the step before */
    float *cell;         /* of an LSTM, updated in place */
    float *result;
} cell_row;

/* ---- Rows ---- */

typedef enum reduce_kind {
    REDUCE_SUM,
    REDUCE_MIN,
    REDUCE_MAX
} reduce_kind;

typedef struct norm_row {
    size_t count;
    bool centred;
    float epsilon;
    const float *scale;
    const float *bias; /* may be NULL */
} norm_row;

typedef struct register_tile {
    size_t rows, vectors;
} register_tile;

typedef struct kernels {
    const char *name;
    size_t lanes;            /* floats in a vector */
    register_tile tile;      /* of the GEMM microkernel */
    register_tile wide_tile; /* the same, or a second one for widths that the first does not divide */
    size_t query_width;      /* queries in one call of `attend` */

    void (*run_epilogue)(const stage *stages, size_t stage_count, const patch *part);
    void (*gemm)(const gemm_args *work);
    /*
     * May be NULL. Copies the left operand to `rows`, which may be the same memory, and leaves out each K index at
     * which a whole strip is zero. `kept` needs room for K + 1 entries for each strip, and for one vector more.
     */
    void (*drop_zeros)(gemm_args *work, float *rows, size_t stride, uint32_t *kept);
    void (*gemm_sparse)(const gemm_args *work); /* after drop_zeros */
    void (*attend)(const key_block *block);
    void (*attend_alone)(const key_block *block, const block_of_rows *values, float *spare);
    void (*slide)(const window_run *windows);
    void (*cells[CELL_KINDS])(const cell_row *row);
    const struct tile_kernels *winograd; /* by tile; not every size exists */
    line_kernels winograd_line;

    float (*reduce_row)(reduce_kind kind, const float *row, size_t count);
    /* These two sum at most REDUCED_BLOCK rows. The second sums x - centre or its squares; NULL centres are zeros. */
    void (*reduce_columns)(reduce_kind kind, const block_of_rows *block, float *results);
    void (*sum_columns)(const block_of_rows *block, const float *centres, bool squared, float *sums);
    void (*add_to_compensated)(const float *terms, size_t count, float *totals, float *errors);
    void (*add_to_totals)(const float *sums, size_t count, double *totals);
    /* Writes each column's sum of x - centre, and then each one's sum of the squares. NULL centres are zeros. */
    void (*column_moments)(const float *first, size_t rows, size_t columns, const float *centres, double *sums);
    /* Writes zeros if `from.first` is NULL. */
    void (*copy_rows)(strided_rows from, size_t rows, size_t columns, float *to, size_t to_stride);
    /* Column i of `from` becomes row i of `to`. */
    void (*transpose)(strided_rows from, size_t rows, size_t columns, float *to, size_t to_stride);
    /* Each row times the vector, and the sum of the rows times their weights. Both write whole vectors. */
    void (*dot_rows)(const block_of_rows *matrix, const float *vector, float *result);
    void (*weigh_rows)(const block_of_rows *matrix, const float *weights, float *result);
    void (*scale_row)(const float *row, size_t count, float factor, float *result);
    void (*normalize_row)(const norm_row *norm, const float *row, float *result);
    /* Writes exp(x - max x), and returns the sum. Results below 4e-31 are 0, unless it `keeps_tiny` ones. */
    float (*exponentiate_row)(const float *row, size_t count, bool keeps_tiny, float *result);
} kernels;

extern const kernels kernels_portable;
extern const kernels kernels_portable_fma;
extern const kernels kernels_neon;
extern const kernels kernels_avx2;
extern const kernels kernels_avx512;

#endif
