/* What Winograd's two transforms share. A tile has SIDE x SIDE points. */
#define SIDE (TILE + 2)

/* Declares the image that a tile belongs to, and the tile's top left corner in the output. */
#define FIND_TILE(tile) \
    const uint band = DIVIDE(tile, tiles_across); \
    const uint image = DIVIDE(band, tiles_down); \
    const uint top = (band - image * p.tiles_down) * TILE; \
    const uint left = (tile - band * p.tiles_across) * TILE

/* For the point in row y and column x of the tile. Negative coordinates wrap to huge values, and so are outside. */
#define IS_INSIDE(y, x) (top + (y) - p.pad_y < p.in_height && left + (x) - p.pad_x < p.in_width)
#define POINT(y, x) (((image * p.in_height + top + (y) - p.pad_y) * p.in_width + left + (x) - p.pad_x) * p.in_channels)
