/*
 * Memory for packed weights. Most layers are smaller than a huge page, so many share one large block. Huge pages are
 * ten times quicker to fault in, and a run that streams the weights misses the TLB less.
 */
#ifndef MIAI_COMMON_SLABS_H
#define MIAI_COMMON_SLABS_H

#include <miai/backend.h>

typedef struct slab slab;

/* All zeros has no pieces. */
typedef struct slab_heap {
    slab *open; /* NULL, or the slab that new pieces are cut from */
    size_t live_bytes;
} slab_heap;

typedef struct slab_piece {
    void *data;  /* aligned to MIAI_ALIGNMENT; NULL if memory ran out */
    slab *owner; /* NULL for a block of its own */
    size_t bytes;
} slab_piece;

slab_piece slab_take(slab_heap *heap, const miai_host *host, size_t bytes);

/* A slab is freed with its last piece. */
void slab_give_back(slab_heap *heap, const miai_host *host, slab_piece piece);

#endif
