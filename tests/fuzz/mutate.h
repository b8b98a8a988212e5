/* Changes to an input that keep its syntax whole, so that it gets past the first check. */
#ifndef MIAI_FUZZ_MUTATE_H
#define MIAI_FUZZ_MUTATE_H

#include "core/base/arena.h"
#include "core/base/random.h"

typedef struct mutation {
    uint8_t *data; /* changed in place */
    size_t size;
    size_t capacity;
    const uint8_t *donor; /* another input to take a part from, or NULL */
    size_t donor_size;
    random_state random;
    arena memory;
} mutation;

/* False, with the data as it was, if the input is too broken or the result too long. */
typedef bool (*mutator)(mutation *job);

bool mutate_json(mutation *job);
bool mutate_safetensors(mutation *job);
bool mutate_npy(mutation *job);
bool mutate_zip(mutation *job);
bool mutate_katago(mutation *job);
bool mutate_onnx(mutation *job); /* a model, or else a tensor */

bool is_onnx_model(const uint8_t *data, size_t size);

/* Puts `size` bytes from elsewhere in place of `count` bytes at `start`. */
bool mutation_splice(mutation *job, size_t start, size_t count, const void *bytes, size_t size);

/* Mostly small or near `old`, and otherwise at the edge of some type or limit. */
int64_t mutated_integer(mutation *job, int64_t old);
double mutated_real(mutation *job, double old);

/* A word of the dictionary, or `old` with some bytes changed. It is in the job's memory. */
char *mutated_text(mutation *job, const char *old);

/* Reads the words, from a dictionary in libFuzzer's format that has no escapes. */
bool mutation_load_words(const char *path);

/* libFuzzer's own changes to bytes. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

#endif
