/* Memory that is handed out piece by piece and freed at once, and arrays that grow. */
#ifndef MIAI_BASE_REGION_H
#define MIAI_BASE_REGION_H

#include <miai/types.h>

typedef struct region_chunk region_chunk;

/* Zero is an empty region. Each function returns NULL when out of memory. */
typedef struct region {
    region_chunk *chunks;
    bool ran_out; /* some allocation failed: for callers to whom NULL may also mean "none" */
} region;

/* For tests: each piece is then a heap block of its own, which can fail alone, and whose bounds a sanitizer sees. */
extern bool region_keeps_pieces_apart;

void *region_alloc(region *memory, size_t count, size_t size); /* zeroed; not NULL for a count of 0 */
void *region_copy(region *memory, const void *data, size_t bytes);
char *region_text(region *memory, const char *text);
char *region_format(region *memory, const char *format, ...) MIAI_PRINTF(2, 3);
void region_free(region *memory);

/* Makes room for one more element in a malloc'd array. `items` is the address of the array's pointer. */
bool array_make_room(void *items, size_t *capacity, size_t count, size_t size);

#endif
