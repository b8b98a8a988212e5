/* Builds every kernel on the vector layer of the file that includes this one. */
#include "cpu/simd/kernels/vector_math.h"

#include "cpu/simd/kernels/bytes.h"
#include "cpu/simd/kernels/doubles.h"
#include "cpu/simd/kernels/long_functions.h"

#include "cpu/simd/kernels/sums.h"

#include "cpu/simd/kernels/attention.h"
#include "cpu/simd/kernels/epilogue.h"
#include "cpu/simd/kernels/gemm.h"
#include "cpu/simd/kernels/gemv.h"
#include "cpu/simd/kernels/recurrent.h"
#include "cpu/simd/kernels/rows.h"

#include "cpu/simd/kernels/decode.h"
#include "cpu/simd/kernels/windows.h"
#include "cpu/simd/kernels/winograd_line.h"
#include "cpu/simd/winograd/winograd.h"
#if DROPS_ZEROS
#include "cpu/simd/kernels/sparse.h"
#endif

const kernels KERNELS = {
    .name = KERNELS_NAME,
    .lanes = LANES,
    .tile = {STRIP_ROWS, PANEL_VECTORS},
    .wide_tile = {WIDE_ROWS, MOST_VECTORS},
    .query_width = ATTEND_WIDTH,
    .run_epilogue = run_epilogue,
    .gemm = gemm,
#if DROPS_ZEROS
    .drop_zeros = drop_zeros,
    .gemm_sparse = gemm_sparse,
#endif
    .attend = attend,
    .attend_alone = attend_alone,
    .slide = slide,
    .cells = {[CELL_LSTM] = lstm_cell, [CELL_GRU] = gru_cell, [CELL_RESET] = reset_cell, [CELL_RNN] = rnn_cell},
    .winograd = TILE_KERNELS,
    .winograd_line = {line_filters, line_input, line_output},
    .reduce_row = reduce_row,
    .reduce_columns = reduce_columns,
    .sum_columns = sum_columns,
    .add_to_compensated = add_to_compensated,
    .add_to_totals = add_to_totals,
    .column_moments = column_moments,
    .copy_rows = copy_rows,
    .transpose = transpose,
    .dot_rows = dot_rows,
    .weigh_rows = weigh_rows,
    .scale_row = scale_row,
    .normalize_row = normalize_row,
    .exponentiate_row = exponentiate_row,
};
