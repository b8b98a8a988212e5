/* What Winograd's two transforms share. A thread takes one vector of channels of one tile of SIDE x SIDE points. */
#define SIDE (TILE + 2)

/* Declares where the thread's tile lies in the result, or ends a thread that has none. */
#define FIND_TILE()                                                                                                    \
    const uint tile = DIVIDE(GLOBAL_X, vectors);                                                                       \
    if (tile >= p.tiles) {                                                                                             \
        return;                                                                                                        \
    }                                                                                                                  \
    const uint channel = (GLOBAL_X - tile * p.vectors) * WIDTH;                                                        \
    const uint band = DIVIDE(tile, tiles_across);                                                                      \
    const uint image = DIVIDE(band, tiles_down);                                                                       \
    const uint top = (band - image * p.tiles_down) * TILE;                                                             \
    const uint left = (tile - band * p.tiles_across) * TILE
