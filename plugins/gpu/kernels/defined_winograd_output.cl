/* A thread computes one output channel of one tile: from its frequencies, or directly if the tile is marked. */
#define TAPS ((IS_LINE ? 1 : 3) * p.taps_across)
#define FREQUENCY(y, x) load_points((((y) * SPAN_X + (x)) * p.point_rows + tile) * p.point_row + filter)

KERNEL_HEAD {
    const uint tile = DIVIDE(GLOBAL_X, filters);
    if (tile >= p.point_rows) {
        return;
    }
    const uint filter = GLOBAL_X - tile * p.filters;
    FIND_TILE(tile);
    float results[TILE_Y][7];
    if (load_use_direct(tile)) {
        const uint terms = p.channels * TAPS; /* at most one group of blocks */
        for (uint at = 0; at < TILE_Y * TILE; at++) {
            float total = 0.0f;
            for (uint k = 0; k < terms;) {
                float sum = 0.0f;
                for (const uint end = min(k + DOT_BLOCK, terms); k < end; k++) {
                    const uint y = at / TILE + k % TAPS / p.taps_across;
                    const uint x = at % TILE + k % p.taps_across;
                    sum = fma(INPUT(y, x, k / TAPS), load_weights(filter * terms + k), sum);
                }
                total += sum;
            }
            results[at / TILE][at % TILE] = total;
        }
    } else {
        float rows[TILE_Y][7];
        UNROLL for (uint x = 0; x < SPAN_X; x++) {
#if IS_LINE
            rows[0][x] = FREQUENCY(0, x);
#else
            float column[7];
            float line[7];
            UNROLL for (uint y = 0; y < SPAN_Y; y++) {
                column[y] = FREQUENCY(y, x);
            }
            output_line(TILE, column, line);
            UNROLL for (uint y = 0; y < TILE; y++) {
                rows[y][x] = line[y];
            }
#endif
        }
        UNROLL for (uint y = 0; y < TILE_Y; y++) {
#if IS_LINE
            output_of_long_filter(TILE, rows[y], results[y]);
#else
            output_line(TILE, rows[y], results[y]);
#endif
        }
    }
    for (uint at = 0; at < TILE_Y * TILE; at++) {
        if (HAS_OUTPUT(at / TILE, at % TILE)) {
            float value = results[at / TILE][at % TILE];
#if HAS_BIAS
            value += load_bias(filter);
#endif
            EPILOGUE((image * p.height + top + at / TILE) * p.width + left + at % TILE * p.dilation, filter, value);
        }
    }
}
