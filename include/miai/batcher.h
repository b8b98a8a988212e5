/*
 * Batches from many threads.
 *
 *   batcher   one queue, and threads that run what is in it on one or more sessions
 *   request   one caller's place in that queue, and the memory for its results; made once and used many times
 *
 * An idle thread takes the oldest request and the others of the same sizes, up to `largest_batch` rows. The thread
 * never waits for more, so batches grow while the device is busy. Errors, NULL and freeing follow the rules in miai.h.
 */
#ifndef MIAI_BATCHER_H
#define MIAI_BATCHER_H

#include <miai/miai.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct miai_batcher miai_batcher;
typedef struct miai_request miai_request;

/* Zero in a field asks for its default. */
typedef struct miai_batcher_options {
    size_t size;                /* MIAI_BATCHER_OPTIONS_SIZE */
    int64_t largest_batch;      /* in rows; 16 by default */
    size_t batches_in_flight;   /* for each session; by default 2 on a GPU, and otherwise 1 */
    const char *const *outputs; /* the only ones to compute; all by default */
    size_t output_count;
} miai_batcher_options;

#define MIAI_BATCHER_OPTIONS_SIZE (offsetof(miai_batcher_options, output_count) + sizeof(size_t))

/* ---- Batchers. Any number of threads may use one. ---- */

/* Starts the batcher's threads. The sessions hold the same model, usually on different devices, and the batcher
 * keeps them alive. The model's inputs and chosen outputs must have the batch as their first axis, and a model whose
 * rows affect each other is refused. `options` may be NULL, and is not used after the call. */
MIAI_EXPORT miai_batcher *miai_batcher_new(miai_session *const *sessions, size_t session_count,
                                           const miai_batcher_options *options, miai_error *error);

/* As miai_context_prepare, for every batch size on every session. Call this once for each set of `dims` that
 * requests will use, such as each board size. */
MIAI_EXPORT miai_status miai_batcher_prepare(miai_batcher *batcher, const miai_dim *dims, size_t dim_count,
                                             miai_error *error);

/* How many batches have been taken from the queue, and the rows in them. Either pointer may be NULL. */
MIAI_EXPORT void miai_batcher_counts(miai_batcher *batcher, uint64_t *batches, uint64_t *rows);

/* Makes later submissions fail with MIAI_ERROR_CLOSED. Earlier requests still run, and this waits until they are
 * answered and their callbacks have returned. Called from one of those callbacks, it returns at once. Accepts NULL. */
MIAI_EXPORT void miai_batcher_close(miai_batcher *batcher);

/* Closes the batcher and frees it. Its requests stay valid until the caller frees them. */
MIAI_EXPORT void miai_batcher_free(miai_batcher *batcher);

/* ---- Requests. One thread at a time uses one. ---- */

/* Called on one of the batcher's threads, which starts no batch meanwhile. `failure` is NULL on success; otherwise
 * it is valid until the callback returns or submits the request again. A callback may submit, close and free, but
 * must not wait for a request of this batcher. */
typedef void (*miai_answer_fn)(void *user, miai_request *request, const miai_error *failure);

/* Makes a request that can be submitted any number of times. The caller owns it. */
MIAI_EXPORT miai_request *miai_request_new(miai_batcher *batcher, miai_error *error);

/* Waits as miai_request_wait does, and refuses new submissions meanwhile. Called from a callback, it returns at
 * once, and a pending request is freed after its answer. */
MIAI_EXPORT void miai_request_free(miai_request *request);

/* Submits and waits. Inputs are as for miai_run, with from 1 to `largest_batch` rows. */
MIAI_EXPORT miai_status miai_request_run(miai_request *request, const miai_tensor *inputs, size_t input_count,
                                         miai_error *error);

/* Queues the request. The inputs' data must stay valid and unchanged until the request is answered. On success,
 * `answer` is called exactly once with `user`, perhaps before this returns; on failure, never. `answer` may be NULL. */
MIAI_EXPORT miai_status miai_request_submit(miai_request *request, const miai_tensor *inputs, size_t input_count,
                                            miai_answer_fn answer, void *user, miai_error *error);

/* Waits until the request is answered and its callback has returned without submitting it again. Returns the status
 * of that last answer, or of a later submission that was refused. */
MIAI_EXPORT miai_status miai_request_wait(miai_request *request, miai_error *error);

/* The request's rows of an output. The request owns them until it is next submitted or freed. Call this after
 * waiting, or in the callback. NULL if the request failed, or the output is unknown or not chosen. */
MIAI_EXPORT const miai_tensor *miai_request_output(const miai_request *request, const char *name);

#ifdef __cplusplus
}
#endif

#endif
