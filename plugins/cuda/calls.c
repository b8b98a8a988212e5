#include "cuda/calls.h"

#include <string.h>

static const char *advice_for(CUresult code) {
    switch (code) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return "; use a smaller batch or precision half, or stop other programs on this GPU";
    case CUDA_ERROR_NOT_INITIALIZED:
        return "; CUDA does not work in a process that was forked from one that had used it";
    case CUDA_ERROR_LAUNCH_TIMEOUT:
        return "; a GPU that drives a display limits a kernel's time, so use a smaller batch";
    default:
        return "";
    }
}

miai_status cuda_check(const cuda_calls *calls, const char *action, miai_error *error) {
    if (calls->code == CUDA_SUCCESS) {
        return MIAI_OK;
    }
    const char *name = NULL;
    const char *description = NULL;
    (void)cuda.cuGetErrorName(calls->code, &name);
    (void)cuda.cuGetErrorString(calls->code, &description);
    return calls->host->fail(error, MIAI_ERROR_BACKEND, "%s failed: %s (%.*s returned %s, %u)%s", action,
                             description ? description : "the driver gives no reason", (int)strcspn(calls->last, "_"),
                             calls->last, name ? name : "an unknown error", calls->code, advice_for(calls->code));
}

/* In the default mode, to allocate or wait would spoil a graph that any thread of the application is capturing. */
cuda_calls cuda_enter(const miai_host *host, CUcontext context) {
    cuda_calls calls = {.host = host, .callers_mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    calls.has_entered = CUDA_CALL(&calls, cuCtxPushCurrent_v2, context);
    if (calls.has_entered) {
        (void)cuda.cuThreadExchangeStreamCaptureMode(&calls.callers_mode);
    }
    return calls;
}

void cuda_leave(cuda_calls *calls) {
    if (calls->has_entered) {
        CUcontext popped = NULL;
        (void)cuda.cuThreadExchangeStreamCaptureMode(&calls->callers_mode);
        (void)cuda.cuCtxPopCurrent_v2(&popped);
    }
}

miai_status cuda_finish(cuda_calls *calls, const char *action, miai_error *error) {
    cuda_leave(calls);
    return cuda_check(calls, action, error);
}
