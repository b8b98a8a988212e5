/*
 * CLBlast's GEMM, as a candidate for the tuner. The library is opened only when a program wants it, and so after the
 * drivers. It brings in the system's libstdc++, and a driver that comes with a newer one would then fail to load.
 */
#include "opencl/opencl.h"

#ifdef HAVE_CLBLAST
#include <clblast_c.h>
#include <dlfcn.h>
#include <string.h>

#ifdef __APPLE__
#define LIBRARY CLBLAST_LIBDIR "/libclblast.1.dylib" /* Homebrew's folders are not searched */
#else
#define LIBRARY "libclblast.so.1"
#endif

static struct {
    __typeof__(&CLBlastSgemm) gemm;
    __typeof__(&CLBlastSgemmStridedBatched) batched_gemm;
    __typeof__(&CLBlastClearCache) clear_cache;
    bool is_loaded;
} clblast;

/*
 * A routine's first call on a context compiles it into a cache of the whole process, and in CLBlast 1.5.3 it fails if
 * another thread does the same meanwhile. Clearing the cache makes any call a first one, so all calls hold this lock.
 * The later ones only enqueue.
 */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool bind_function(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address != NULL;
}

static bool bind_library(void) {
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    return library && bind_function(library, "CLBlastSgemm", (void *)&clblast.gemm) &&
           bind_function(library, "CLBlastSgemmStridedBatched", (void *)&clblast.batched_gemm) &&
           bind_function(library, "CLBlastClearCache", (void *)&clblast.clear_cache);
}

miai_status opencl_clblast_load(gpu_context *context, const gpu_gemm_shape *shape, miai_error *error) {
    (void)shape;
    pthread_mutex_lock(&lock);
    bool is_loaded = clblast.is_loaded = clblast.is_loaded || bind_library();
    pthread_mutex_unlock(&lock);
    return is_loaded ? MIAI_OK
                     : context->host->fail(error, MIAI_ERROR_UNSUPPORTED,
                                           "CLBlast could not be loaded (Debian: libclblast1): %s", dlerror());
}

static CLBlastStatusCode multiply(cl_command_queue *queue, const gpu_gemm_shape *s, gpu_buffer *const buffers[3],
                                  cl_event *event) {
    if (s->batch == 1) {
        return clblast.gemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, s->m, s->n, s->k, 1,
                            buffers[0]->memory, s->offset[0], s->row_stride[0], buffers[1]->memory, s->offset[1],
                            s->row_stride[1], 0, buffers[2]->memory, s->offset[2], s->row_stride[2], queue, event);
    }
    return clblast.batched_gemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, s->m, s->n, s->k, 1,
                                buffers[0]->memory, s->offset[0], s->row_stride[0], s->batch_stride[0],
                                buffers[1]->memory, s->offset[1], s->row_stride[1], s->batch_stride[1], 0,
                                buffers[2]->memory, s->offset[2], s->row_stride[2], s->batch_stride[2], s->batch, queue,
                                event);
}

static miai_status add_marker(gpu_queue *queue, command_role role, miai_error *error) {
    cl_event event = NULL;
    cl_int code = opencl.clEnqueueMarkerWithWaitList(queue->current, 0, NULL, &event);
    opencl_keep_command(queue, event, role);
    return opencl_check(queue->owner->host, code, "placing a marker", error);
}

/* CLBlast's own event covers only its last kernel. So markers time the call, and end one that failed halfway. */
miai_status opencl_clblast_gemm(gpu_queue *queue, const gpu_gemm_shape *shape, gpu_buffer *const buffers[3],
                                miai_error *error) {
    bool is_timed = queue->current == queue->profiling;
    miai_status status = opencl_reserve_commands(queue, error);
    status = status == MIAI_OK && is_timed ? add_marker(queue, COMMAND_STARTS_LAUNCH, error) : status;
    if (status != MIAI_OK) {
        return status;
    }
    queue->owner->used_library = true;
    cl_event event = NULL;
    pthread_mutex_lock(&lock);
    CLBlastStatusCode code = multiply(&queue->current, shape, buffers, &event);
    pthread_mutex_unlock(&lock);
    opencl_keep_command(queue, event, COMMAND_UNTIMED);
    if (code != CLBlastSuccess) {
        (void)add_marker(queue, COMMAND_UNTIMED, NULL);
        return queue->owner->host->fail(error, MIAI_ERROR_BACKEND,
                                        "CLBlast failed with status %d; run `miai tune` again", (int)code);
    }
    return is_timed ? add_marker(queue, COMMAND_ENDS_LAUNCH, error) : MIAI_OK;
}
#endif

void opencl_clblast_close(gpu_context *context) {
#ifdef HAVE_CLBLAST
    if (context->used_library) {
        pthread_mutex_lock(&lock);
        (void)clblast.clear_cache();
        pthread_mutex_unlock(&lock);
    }
#else
    (void)context;
#endif
}
