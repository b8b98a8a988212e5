/* Arenas, whose allocations are all freed at once, and arrays that grow. */
#ifndef MIAI_BASE_ARENA_H
#define MIAI_BASE_ARENA_H

#include <miai/types.h>

typedef struct arena_chunk arena_chunk;

/* A zeroed struct is an empty arena. Each function returns NULL when out of memory. */
typedef struct arena {
    arena_chunk *chunks;
    bool ran_out; /* some allocation failed: for callers to whom NULL may also mean "none" */
} arena;

/*
 * For tests: makes each allocation a heap block of its own, so that it can fail alone and a sanitizer sees its bounds.
 */
extern bool arena_keeps_pieces_apart;

void *arena_alloc(arena *memory, size_t count, size_t size); /* zeroed; not NULL for a count of 0 */
void *arena_copy(arena *memory, const void *data, size_t bytes);
char *arena_text(arena *memory, const char *text);
char *arena_format(arena *memory, const char *format, ...) MIAI_PRINTF(2, 3);
/* All that the arena has taken from malloc. */
size_t arena_bytes(const arena *memory);

void arena_free(arena *memory);

/* Makes room for one more element in a malloc'd array. `items` is the address of the array's pointer. */
bool array_make_room(void *items, size_t *capacity, size_t count, size_t size);

#endif
