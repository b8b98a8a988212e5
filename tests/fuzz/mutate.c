/* What the mutators share, and those of formats that are a header and then data. */
#include "tests/fuzz/mutate.h"

#include "core/base/error.h"
#include "tests/fuzz/exercise.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_WORDS 1024
#define WORD_BYTES 128

static char words[MOST_WORDS][WORD_BYTES];
static size_t word_count;

bool mutation_load_words(const char *path) {
    FILE *stream = fopen(path, "r");
    while (stream && word_count < MOST_WORDS && fscanf(stream, " \"%127[^\"]\"", words[word_count]) == 1) {
        word_count++;
    }
    return stream && fclose(stream) == 0 && word_count > 0;
}

bool mutation_splice(mutation *job, size_t start, size_t count, const void *bytes, size_t size) {
    if (job->size - count + size > job->capacity) {
        return false;
    }
    memmove(job->data + start + size, job->data + start + count, job->size - start - count);
    memcpy(job->data + start, bytes, size);
    job->size = job->size - count + size;
    return true;
}

int64_t mutated_integer(mutation *job, int64_t old) {
    static const int powers[] = {4, 5, 6, 7, 8, 12, 15, 16, 16, 24, 30, 31, 31, 31, 32, 32, 53, 62, 62, 63, 63, 63};
    uint64_t nudge = (uint64_t)draw(&job->random, 3) - 1;
    uint64_t edge = ((uint64_t)1 << powers[draw(&job->random, COUNT_OF(powers))]) + nudge;
    switch (draw(&job->random, 10)) {
    case 0:
    case 1:
        return (int64_t)edge;
    case 2:
        return (int64_t)(0 - edge);
    case 3:
        return (int64_t)((uint64_t)old + (nudge ? nudge : (uint64_t)old));
    case 4:
        return -1 - (int64_t)draw(&job->random, 5);
    case 5:
        return (int64_t)draw(&job->random, 40);
    default:
        return (int64_t)draw(&job->random, 5);
    }
}

double mutated_real(mutation *job, double old) {
    static const double edges[] = {-0.0, 0.5, 1.5, 1e-45, 1e-9, 65504, 1e10, 3.4e38, 1e300, INFINITY, -INFINITY, NAN};
    switch (draw(&job->random, 3)) {
    case 0:
        return edges[draw(&job->random, COUNT_OF(edges))];
    case 1:
        return old * random_between(&job->random, -1, 3);
    default:
        return (double)mutated_integer(job, 1);
    }
}

char *mutated_text(mutation *job, const char *old) {
    if (draw(&job->random, 4) > 0) {
        return arena_text(&job->memory, words[draw(&job->random, word_count)]);
    }
    size_t length = strlen(old);
    size_t capacity = length + (draw(&job->random, 16) ? 8 : 600);
    char *text = arena_alloc(&job->memory, capacity + 1, 1);
    memcpy(text, old, length + 1);
    text[LLVMFuzzerMutate((uint8_t *)text, length, capacity)] = '\0';
    return text;
}

/* ---- A header behind its length ---- */

/* The length has `width` bytes, and ends at `start`. */
static bool mutate_header(mutation *job, size_t start, size_t width, mutator mutate) {
    uint64_t length = 0;
    if (job->size < start) {
        return false;
    }
    memcpy(&length, job->data + start - width, width);
    if (length > job->size - start) {
        return false;
    }
    mutation header = *job;
    header.data = arena_alloc(&header.memory, job->capacity, 1);
    header.size = 0;
    header.donor = job->donor_size > start ? job->donor + start : NULL;
    header.donor_size = header.donor ? job->donor_size - start : 0;
    bool done = mutation_splice(&header, 0, 0, job->data + start, (size_t)length) && mutate(&header) &&
                mutation_splice(job, start, (size_t)length, header.data, header.size);
    job->memory = header.memory;
    if (done) {
        memcpy(job->data + start - width, &(uint64_t){header.size}, width);
    }
    return done;
}

bool mutate_safetensors(mutation *job) {
    return mutate_header(job, sizeof(uint64_t), sizeof(uint64_t), mutate_json);
}

/* Changes a number of the shape, adds one, or changes any bytes. */
static bool mutate_python(mutation *job) {
    const uint8_t *shape = memchr(job->data, '(', job->size);
    if (!shape || draw(&job->random, 3) == 0) {
        job->size =
            LLVMFuzzerMutate(job->data, job->size, job->size < job->capacity / 2 ? job->size + 64 : job->capacity);
        return true;
    }
    size_t start = (size_t)(shape - job->data) + 1;
    for (size_t at = start; at < job->size && job->data[at] != ')'; at++) {
        start = job->data[at] == ',' && draw(&job->random, 2) ? at + 1 : start;
    }
    bool adds = draw(&job->random, 2);
    size_t end = start;
    while (!adds && end < job->size && job->data[end] != ',' && job->data[end] != ')') {
        end++;
    }
    const char *number = arena_format(&job->memory, "%" PRId64 "%s", mutated_integer(job, 2), adds ? "," : "");
    return mutation_splice(job, start, end - start, number, strlen(number));
}

bool mutate_npy(mutation *job) {
    const size_t magic_and_version = 8;
    size_t width = job->size > magic_and_version && job->data[6] == 1 ? 2 : 4;
    return draw(&job->random, 4) > 0 && mutate_header(job, magic_and_version + width, width, mutate_python);
}

/* Sizes and offsets of a zip archive are 2, 4 or 8 bytes wide, and all ones stands for a wider number elsewhere. */
bool mutate_zip(mutation *job) {
    size_t width = (size_t)2 << draw(&job->random, 3);
    if (job->size < width || draw(&job->random, 2) == 0) {
        return false;
    }
    uint64_t values[] = {0, UINT64_MAX, job->size, draw(&job->random, job->size)};
    memcpy(job->data + draw(&job->random, job->size - width + 1), &values[draw(&job->random, 4)], width);
    return true;
}
