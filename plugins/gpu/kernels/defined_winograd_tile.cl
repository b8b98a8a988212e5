/*
 * What the kernels of the reproducible Winograd convolution share. common/winograd.h and winograd_scalar.h explain the
 * words. Along one axis, each band has PIECES - 1 more tiles than outputs, for the later pieces of the filter to read.
 */
#define TILE_Y (IS_LINE ? 1 : TILE)
#define SPAN_X (IS_LINE ? 7 : TILE + 2)
#define SPAN_Y (IS_LINE ? 1 : SPAN_X)

/* Declares the image that a tile belongs to, and the tile's first output. */
#define FIND_TILE(tile) \
    const uint all_bands = DIVIDE(tile, tiles_across); \
    const uint image = DIVIDE(all_bands, bands); \
    const uint band = all_bands - image * p.bands; \
    const uint top = IS_LINE ? 0 : band * TILE; \
    const uint left = (tile - all_bands * p.tiles_across) * TILE * p.dilation + (IS_LINE ? band : 0)

/* For the tile's input point (y, x). Negative coordinates wrap to huge values, and so are outside. */
#define ROW(y) (top + (y) - p.pad_y)
#define COLUMN(x) (left + (x) * p.dilation - p.pad_x)
#define IS_INSIDE(y, x) (ROW(y) < p.in_height && COLUMN(x) < p.in_width)
#define POINT(y, x) ((image * p.in_height + ROW(y)) * p.in_width + COLUMN(x))
#define INPUT(y, x, channel) (IS_INSIDE(y, x) ? load_images(POINT(y, x) * p.channels + (channel)) : 0.0f)
#define HAS_OUTPUT(y, x) (top + (y) < p.height && left + (x) * p.dilation < p.width)
