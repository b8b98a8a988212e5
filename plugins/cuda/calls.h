/* Calling the driver. A series of calls stops at its first failure, which is reported once, at the end. */
#ifndef MIAI_CUDA_CALLS_H
#define MIAI_CUDA_CALLS_H

#include "cuda/loader.h"

typedef struct cuda_calls {
    const miai_host *host;
    CUresult code;
    const char *last; /* the name of the last function that was called */
    bool has_entered;
    CUstreamCaptureMode callers_mode;
} cuda_calls;

#define CUDA_CALL(calls, function, ...)                                                                                \
    ((calls)->code == CUDA_SUCCESS ? cuda_note(calls, #function, cuda.function(__VA_ARGS__)) : false)

/* Returns whether the call succeeded. */
static inline bool cuda_note(cuda_calls *calls, const char *function, CUresult code) {
    calls->last = function;
    calls->code = code;
    return code == CUDA_SUCCESS;
}

/* Turns a failure into a message about `action`, such as "loading a kernel". */
miai_status cuda_check(const cuda_calls *calls, const char *action, miai_error *error);

/* Begins a series that needs a current context. */
cuda_calls cuda_enter(const miai_host *host, CUcontext context);

/* Leaves the thread as `cuda_enter` found it. */
void cuda_leave(cuda_calls *calls);

/* Leaves, and then checks. */
miai_status cuda_finish(cuda_calls *calls, const char *action, miai_error *error);

#endif
