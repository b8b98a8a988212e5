/* A KataGo file is words between arrays. Most of its bytes are in the arrays, and most of its meaning in the words. */
#include "tests/fuzz/mutate.h"

#include "tests/fuzz/exercise.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define GZIP_ONLY (MAX_WBITS + 16)
#define MARKER "@BIN@"
#define BLOCK_ENDING "_block"

/* A word, or a whole array: seeds.py puts each on a line of its own, and no newline into an array. */
typedef struct line {
    size_t start;
    size_t length;
} line;

typedef struct lines {
    const uint8_t *data;
    line *at;
    size_t count;
} lines;

static lines split(mutation *job, const uint8_t *data, size_t size) {
    lines found = {data, arena_alloc(&job->memory, size + 1, sizeof(line)), 0};
    for (size_t start = 0; start < size;) {
        const uint8_t *end = memchr(data + start, '\n', size - start);
        size_t length = end ? (size_t)(end - data) - start : size - start;
        found.at[found.count++] = (line){start, length};
        start += length + 1;
    }
    return found;
}

static char *text_of(mutation *job, const lines *file, line item) {
    return arena_format(&job->memory, "%.*s", (int)item.length, (const char *)file->data + item.start);
}

static bool put_text(mutation *job, line item, const char *text) {
    return mutation_splice(job, item.start, item.length, text, strlen(text));
}

static bool change_line(mutation *job, const lines *file, line item) {
    const char *old = text_of(job, file, item);
    char *end = NULL;
    long long integer = strtoll(old, &end, 10);
    if (end != old && *end == '\0') {
        return put_text(job, item, arena_format(&job->memory, "%" PRId64, mutated_integer(job, integer)));
    }
    if (strncmp(old, MARKER, strlen(MARKER)) == 0 && item.length >= strlen(MARKER) + sizeof(float)) {
        size_t index = draw(&job->random, (item.length - strlen(MARKER)) / sizeof(float));
        float value = (float)mutated_real(job, 1);
        return mutation_splice(job, item.start + strlen(MARKER) + index * sizeof value, sizeof value, &value,
                               sizeof value);
    }
    if (end != old) {
        item.length = strcspn(old, " ");
        return put_text(job, item, arena_format(&job->memory, "%g", mutated_real(job, 1)));
    }
    return put_text(job, item, mutated_text(job, old));
}

/* Changes a size together with the array that follows it, so that the layer is whole and its neighbours judge it. */
static bool resize_layer(mutation *job, const lines *file, size_t index) {
    size_t old = strtoul(text_of(job, file, file->at[index]), NULL, 10);
    size_t size = 1 + draw(&job->random, 9);
    for (size_t next = index + 1; old > 0 && next < file->count; next++) {
        line array = file->at[next];
        if (array.length > strlen(MARKER) && memcmp(file->data + array.start, MARKER, strlen(MARKER)) == 0) {
            size_t old_bytes = array.length - strlen(MARKER);
            size_t bytes = old_bytes / old * size;
            uint8_t *values = memset(arena_alloc(&job->memory, bytes, 1), 0x3e, bytes);
            return mutation_splice(job, array.start + strlen(MARKER), old_bytes, values, bytes) &&
                   put_text(job, file->at[index], arena_format(&job->memory, "%zu", size));
        }
    }
    return false;
}

/* The bytes from a drawn block's first word up to the next block or the trunk's tip; none if there is no block. */
static line draw_block(mutation *job, const lines *file) {
    line chosen = {0};
    size_t seen = 0;
    size_t start = 0;
    for (size_t i = 0; i < file->count; i++) {
        const char *word = file->at[i].length < 32 ? text_of(job, file, file->at[i]) : "";
        if (strstr(word, BLOCK_ENDING) || strcmp(word, "tip") == 0) {
            if (start > 0 && draw(&job->random, ++seen) == 0) {
                chosen = (line){start, file->at[i].start - start};
            }
            start = file->at[i].start;
        }
    }
    return chosen;
}

static bool mutate_plain(mutation *job) {
    lines file = split(job, job->data, job->size);
    if (file.count == 0) {
        return false;
    }
    if (job->donor) {
        lines donor = split(job, job->donor, job->donor_size);
        line old = draw_block(job, &file);
        line taken = draw_block(job, &donor);
        return old.length > 0 && mutation_splice(job, old.start, old.length, job->donor + taken.start, taken.length);
    }
    size_t index = draw(&job->random, file.count);
    return draw(&job->random, 3) == 0 ? resize_layer(job, &file, index) : change_line(job, &file, file.at[index]);
}

/* Replaces the job's data with what `step`, which is inflate or deflate, makes of it. */
static bool pass_through(mutation *job, z_stream *stream, int (*step)(z_streamp, int)) {
    uint8_t *result = arena_alloc(&job->memory, job->capacity, 1);
    stream->next_in = job->data;
    stream->avail_in = (uInt)job->size;
    stream->next_out = result;
    stream->avail_out = (uInt)job->capacity;
    return step(stream, Z_FINISH) == Z_STREAM_END && mutation_splice(job, 0, job->size, result, stream->total_out);
}

bool mutate_katago(mutation *job) {
    mutation copy = *job;
    copy.data = memcpy(arena_alloc(&copy.memory, job->capacity, 1), job->data, job->size);
    z_stream stream = {0};
    bool compressed = job->size > 0 && job->data[0] == 0x1f && inflateInit2(&stream, GZIP_ONLY) == Z_OK;
    bool done = (!compressed || pass_through(&copy, &stream, inflate)) && mutate_plain(&copy);
    inflateEnd(&stream);
    if (done && compressed) {
        done = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_ONLY, 1, Z_DEFAULT_STRATEGY) == Z_OK &&
               pass_through(&copy, &stream, deflate);
        deflateEnd(&stream);
    }
    job->memory = copy.memory;
    return done && mutation_splice(job, 0, job->size, copy.data, copy.size);
}
