/* A thread transforms one channel of one tile, and writes it to [frequency, tile, channel]. */
KERNEL_HEAD {
    const uint tile = DIVIDE(GLOBAL_X, channels);
    if (tile >= p.tiles) {
        return;
    }
    const uint channel = GLOBAL_X - tile * p.channels;
    FIND_TILE(tile);
    float rows[SPAN_Y][7];
    float line[7];
    UNROLL for (uint x = 0; x < SPAN_X; x++) {
#if IS_LINE
        rows[0][x] = INPUT(0, x, channel);
#else
        float column[7];
        UNROLL for (uint y = 0; y < SPAN_Y; y++) {
            column[y] = INPUT(y, x, channel);
        }
        input_line(TILE, column, line);
        UNROLL for (uint y = 0; y < SPAN_Y; y++) {
            rows[y][x] = line[y];
        }
#endif
    }
    UNROLL for (uint y = 0; y < SPAN_Y; y++) {
        input_line(SPAN_X - 2, rows[y], line);
        UNROLL for (uint x = 0; x < SPAN_X; x++) {
            store_points(((y * SPAN_X + x) * p.tiles + tile) * p.channels + channel, line[x]);
        }
    }
}
