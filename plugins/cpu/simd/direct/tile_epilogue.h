/* Splits a step's epilogue into the ops that a direct kernel applies in registers, and stages for the interpreter. */
#ifndef MIAI_CPU_SIMD_DIRECT_TILE_EPILOGUE_H
#define MIAI_CPU_SIMD_DIRECT_TILE_EPILOGUE_H

#include "cpu/simd/direct/direct.h"
#include "cpu/simd/program.h"

#define TILE_SCRATCH_FLOATS 6144 /* of results that wait in L1 for the interpreter */

typedef struct tile_epilogue {
    const job *run;
    tile_op ops[MAX_TILE_OPS];
    size_t op_count;
    size_t taken;  /* the stages that the ops stand for */
    bool stores;   /* only the final store is left, so the kernel writes the result itself */
    bool is_flat;  /* the other stages can take consecutive points as one long row */
    size_t stride; /* of the rows that the kernel writes */
} tile_epilogue;

/* The points whose results fit the scratch, and the floats that they need. */
size_t tile_scratch_points(size_t columns);
size_t tile_scratch_floats(size_t points, size_t columns);

/* `has_all_columns` is false if tasks share the columns of a point. */
void split_epilogue(const job *run, bool has_all_columns, tile_epilogue *split);
tile_output tile_output_at(const tile_epilogue *split, size_t sample, size_t point, float *scratch);
/* Runs the remaining stages on what the kernel wrote, for the columns from `first` up to `end`. */
void finish_epilogue_of(const tile_epilogue *split, const tile_output *written, size_t points, size_t first,
                        size_t end);

#endif
