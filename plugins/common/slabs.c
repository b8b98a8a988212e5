#include "common/slabs.h"

#include "common/sizes.h"

#include <stdlib.h>

/* A small model gets no slab, since up to a huge page of the open one is wasted. */
#define LEAST_LIVE_BYTES ((size_t)2 << 20)
#define LEAST_PIECE_BYTES ((size_t)16 << 10)
#define LARGEST_PIECE_BYTES ((size_t)16 << 20)
#define LARGEST_SLAB_BYTES ((size_t)64 << 20)
#define HUGE_PAGE_BYTES ((size_t)2 << 20)

struct slab {
    char *data;
    size_t size;
    size_t used;
    size_t piece_count;
};

/* Pages past `used` are never touched, so they cost only addresses. */
static slab *new_slab(const slab_heap *heap, const miai_host *host, size_t bytes) {
    size_t size = round_up(smaller(4 * (heap->live_bytes + bytes), LARGEST_SLAB_BYTES), HUGE_PAGE_BYTES);
    slab *made = malloc(sizeof *made);
    char *data = made ? host->allocate(size) : NULL;
    if (!data) {
        free(made);
        return NULL;
    }
    *made = (slab){.data = data, .size = size};
    return made;
}

static slab_piece cut_piece(slab_heap *heap, const miai_host *host, size_t bytes) {
    slab *from = heap->open && heap->open->size - heap->open->used >= bytes ? heap->open : new_slab(heap, host, bytes);
    if (!from) {
        return (slab_piece){0};
    }
    heap->open = from;
    from->used += bytes;
    from->piece_count++;
    return (slab_piece){from->data + from->used - bytes, from, bytes};
}

slab_piece slab_take(slab_heap *heap, const miai_host *host, size_t bytes) {
    bool shares =
        heap->live_bytes + bytes > LEAST_LIVE_BYTES && bytes >= LEAST_PIECE_BYTES && bytes <= LARGEST_PIECE_BYTES;
    slab_piece piece = shares ? cut_piece(heap, host, round_up(bytes, MIAI_ALIGNMENT))
                              : (slab_piece){host->allocate(bytes), NULL, bytes};
    heap->live_bytes += piece.data ? piece.bytes : 0;
    return piece;
}

void slab_give_back(slab_heap *heap, const miai_host *host, slab_piece piece) {
    heap->live_bytes -= piece.bytes;
    if (!piece.owner) {
        host->deallocate(piece.data);
    } else if (--piece.owner->piece_count == 0) {
        heap->open = heap->open == piece.owner ? NULL : heap->open;
        host->deallocate(piece.owner->data);
        free(piece.owner);
    }
}
