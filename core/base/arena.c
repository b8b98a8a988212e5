#include "core/base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_CHUNK_BYTES 2048
/* Small enough for malloc to reuse freed chunks, and not to map and unmap them for each plan. */
#define LARGEST_CHUNK_BYTES ((size_t)32 << 10)

struct arena_chunk {
    arena_chunk *next;
    size_t used;
    size_t size;
    max_align_t data[];
};

bool arena_keeps_pieces_apart;

static arena_chunk *add_chunk(arena *memory, size_t bytes) {
    size_t size = memory->chunks ? 2 * memory->chunks->size : FIRST_CHUNK_BYTES;
    size = size < LARGEST_CHUNK_BYTES ? size : LARGEST_CHUNK_BYTES;
    size = size > bytes && !arena_keeps_pieces_apart ? size : bytes;
    arena_chunk *chunk = calloc(1, sizeof *chunk + size);
    if (chunk) {
        chunk->size = size;
        chunk->next = memory->chunks;
        memory->chunks = chunk;
    }
    return chunk;
}

void *arena_alloc(arena *memory, size_t count, size_t size) {
    size_t exact = 0;
    if (__builtin_mul_overflow(count, size, &exact) || exact > SIZE_MAX / 2) {
        memory->ran_out = true;
        return NULL;
    }
    size_t unit = arena_keeps_pieces_apart ? 1 : _Alignof(max_align_t);
    size_t bytes = (exact + unit - 1) & ~(unit - 1);
    arena_chunk *chunk = memory->chunks;
    if (!chunk || arena_keeps_pieces_apart || chunk->size - chunk->used < bytes) {
        chunk = add_chunk(memory, bytes);
    }
    if (!chunk) {
        memory->ran_out = true;
        return NULL;
    }
    void *piece = (char *)chunk->data + chunk->used;
    chunk->used += bytes;
    return piece;
}

void *arena_copy(arena *memory, const void *data, size_t bytes) {
    void *copy = arena_alloc(memory, bytes, 1);
    if (copy && bytes > 0) {
        memcpy(copy, data, bytes);
    }
    return copy;
}

char *arena_text(arena *memory, const char *text) {
    return arena_copy(memory, text, strlen(text) + 1);
}

char *arena_format(arena *memory, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int length = vsnprintf(NULL, 0, format, values);
    va_end(values);
    char *text = length < 0 ? NULL : arena_alloc(memory, (size_t)length + 1, 1);
    if (text) {
        va_start(values, format);
        (void)vsnprintf(text, (size_t)length + 1, format, values);
        va_end(values);
    }
    return text;
}

size_t arena_bytes(const arena *memory) {
    size_t bytes = 0;
    for (const arena_chunk *chunk = memory->chunks; chunk; chunk = chunk->next) {
        bytes += sizeof *chunk + chunk->size;
    }
    return bytes;
}

void arena_free(arena *memory) {
    while (memory->chunks) {
        arena_chunk *next = memory->chunks->next;
        free(memory->chunks);
        memory->chunks = next;
    }
    memory->ran_out = false;
}

bool array_make_room(void *items, size_t *capacity, size_t count, size_t size) {
    if (count < *capacity) {
        return true;
    }
    size_t larger = count < 4 ? 8 : 2 * count;
    void *array = NULL;
    memcpy(&array, items, sizeof array);
    array = larger > SIZE_MAX / size ? NULL : realloc(array, larger * size);
    if (!array) {
        return false;
    }
    memcpy(items, &array, sizeof array);
    *capacity = larger;
    return true;
}
