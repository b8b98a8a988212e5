/*
 * MatMulInteger and ConvInteger. A thread computes TILE x TILE results of one matrix, and its sums wrap. A convolution
 * has a matrix for each group, with a row for each window of its NHWC image and a column for each filter.
 */
KERNEL_HEAD {
    if (GLOBAL_X >= p.count) {
        return;
    }
    const uint strip = DIVIDE(GLOBAL_X, tiles_across);
    const uint matrix = DIVIDE(strip, tiles_down);
    const uint first_row = (strip - matrix * p.tiles_down) * TILE;
    const uint first_column = (GLOBAL_X - strip * p.tiles_across) * TILE;

    /* Rows and columns past the end repeat the last one, and are not stored. */
    uint lhs_start[TILE], rhs_start[TILE], top[TILE], left[TILE], sums[TILE][TILE];
    int row_zero[TILE], column_zero[TILE];
    for (uint i = 0; i < TILE; i++) {
        const uint row = min(first_row + i, p.rows - 1);
        const uint column = min(first_column + i, p.columns - 1);
        row_zero[i] = load_lhs_zero(matrix * p.lhs_zero_matrix + row * p.lhs_zero_row);
        column_zero[i] = load_rhs_zero(matrix * p.rhs_zero_matrix + column * p.rhs_zero_column);
        rhs_start[i] = matrix * p.rhs_matrix + column * p.rhs_column;
#if IS_CONV
        const uint band = DIVIDE(row, out_width);
        const uint image = DIVIDE(band, out_height);
        top[i] = (band - image * p.out_height) * p.stride_y - p.pad_y;
        left[i] = (row - band * p.out_width) * p.stride_x - p.pad_x;
        lhs_start[i] = matrix * p.lhs_matrix + image * p.height * p.width * p.lhs_row;
#else
        lhs_start[i] = matrix * p.lhs_matrix + row * p.lhs_row;
#endif
        for (uint j = 0; j < TILE; j++) {
            sums[i][j] = 0;
        }
    }

    for (uint tap = 0; tap < p.taps; tap++) {
        uint line[TILE];
        bool inside[TILE];
        for (uint i = 0; i < TILE; i++) {
#if IS_CONV
            /* Negative coordinates wrap to huge values, and so fail the bounds check. */
            const uint down = DIVIDE(tap, taps_across);
            const uint y = top[i] + down * p.dilation_y;
            const uint x = left[i] + (tap - down * p.taps_across) * p.dilation_x;
            inside[i] = y < p.height && x < p.width;
            line[i] = lhs_start[i] + (y * p.width + x) * p.lhs_row;
#else
            inside[i] = true;
            line[i] = lhs_start[i];
#endif
        }
        for (uint k = 0; k < p.channels; k++) {
            int factors[TILE];
            UNROLL for (uint j = 0; j < TILE; j++) {
                factors[j] = (int)load_rhs(rhs_start[j] + k * p.rhs_channel + tap) - column_zero[j];
            }
            UNROLL for (uint i = 0; i < TILE; i++) {
                const int value = inside[i] ? (int)load_lhs(line[i] + k) - row_zero[i] : 0;
                UNROLL for (uint j = 0; j < TILE; j++) {
                    sums[i][j] += (uint)(value * factors[j]);
                }
            }
        }
    }

    for (uint i = 0; i < TILE && first_row + i < p.rows; i++) {
        for (uint j = 0; j < TILE && first_column + j < p.columns; j++) {
            const uint element = matrix * p.result_matrix + (first_row + i) * p.result_row + first_column + j;
            const uint line = DIVIDE(element, last_size);
            EPILOGUE(line, element - line * p.last_size, (int)sums[i][j]);
        }
    }
}
