/* CLBlast's GEMM, as a candidate for the tuner. */
#include "opencl/opencl.h"

#ifdef HAVE_CLBLAST
#include <clblast_c.h>

static CLBlastStatusCode multiply(cl_command_queue *queue, const gpu_gemm_shape *s, gpu_buffer *const buffers[3]) {
    if (s->batch == 1) {
        return CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, s->m, s->n, s->k, 1,
                            buffers[0]->memory, s->offset[0], s->row_stride[0], buffers[1]->memory, s->offset[1],
                            s->row_stride[1], 0, buffers[2]->memory, s->offset[2], s->row_stride[2], queue, NULL);
    }
    return CLBlastSgemmStridedBatched(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, s->m, s->n, s->k,
                                      1, buffers[0]->memory, s->offset[0], s->row_stride[0], s->batch_stride[0],
                                      buffers[1]->memory, s->offset[1], s->row_stride[1], s->batch_stride[1], 0,
                                      buffers[2]->memory, s->offset[2], s->row_stride[2], s->batch_stride[2], s->batch,
                                      queue, NULL);
}

miai_status opencl_clblast_gemm(gpu_queue *queue, const gpu_gemm_shape *shape, gpu_buffer *const buffers[3],
                                miai_error *error) {
    const miai_host *host = queue->owner->host;
    /* CLBlast's own event covers only its last kernel, so time the call with a marker on each side. */
    timed_work *timed = NULL;
    miai_status status = opencl_next_timed(queue, &timed, error);
    if (timed) {
        status = opencl_check(host, opencl.clEnqueueMarkerWithWaitList(queue->current, 0, NULL, &timed->first),
                              "timing", error);
    }
    queue->owner->used_library = true;
    CLBlastStatusCode code = status == MIAI_OK ? multiply(&queue->current, shape, buffers) : CLBlastSuccess;
    if (code != CLBlastSuccess) {
        return host->fail(error, MIAI_ERROR_BACKEND, "CLBlast failed with status %d; run `miai tune` again", (int)code);
    }
    if (timed && status == MIAI_OK) {
        status = opencl_check(host, opencl.clEnqueueMarkerWithWaitList(queue->current, 0, NULL, &timed->last), "timing",
                              error);
    }
    return status;
}
#endif

void opencl_clblast_close(gpu_context *context) {
#ifdef HAVE_CLBLAST
    if (context->used_library) {
        (void)CLBlastClearCache();
    }
#else
    (void)context;
#endif
}
