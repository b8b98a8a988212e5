/*
 * A libclblast.so.1 that multiplies on the host, slowly. It fails if two calls overlap, as the first calls of
 * CLBlast 1.5.3 may. It says on standard error when it is loaded.
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

static atomic_int callers;

__attribute__((constructor)) static void announce(void) {
    (void)fputs("CLBlast is loaded\n", stderr);
}

static float *map_all(cl_command_queue queue, cl_mem buffer, cl_map_flags flags) {
    size_t bytes = 0;
    clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    return clEnqueueMapBuffer(queue, buffer, CL_TRUE, flags, 0, bytes, 0, NULL, NULL, NULL);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,misc-misplaced-const) */
CLBlastStatusCode CLBlastSgemmStridedBatched(CLBlastLayout layout, CLBlastTranspose turn_a, CLBlastTranspose turn_b,
                                             size_t m, size_t n, size_t k, float alpha, cl_mem a, size_t a_at,
                                             size_t a_row, size_t a_matrix, cl_mem b, size_t b_at, size_t b_row,
                                             size_t b_matrix, float beta, cl_mem c, size_t c_at, size_t c_row,
                                             size_t c_matrix, size_t batch, cl_command_queue *queue, cl_event *event) {
    if (layout != CLBlastLayoutRowMajor || turn_a != CLBlastTransposeNo || turn_b != CLBlastTransposeNo || beta != 0) {
        return CLBlastNotImplemented;
    }
    if (callers++ > 0) {
        return CLBlastUnknownError;
    }
    (void)nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    float *left = map_all(*queue, a, CL_MAP_READ);
    float *right = map_all(*queue, b, CL_MAP_READ);
    float *result = map_all(*queue, c, CL_MAP_READ | CL_MAP_WRITE);
    for (size_t i = 0; i < batch * m * n; i++) {
        size_t matrix = i / (m * n);
        size_t row = i / n % m;
        float sum = 0;
        for (size_t j = 0; j < k; j++) {
            sum +=
                left[a_at + matrix * a_matrix + row * a_row + j] * right[b_at + matrix * b_matrix + j * b_row + i % n];
        }
        result[c_at + matrix * c_matrix + row * c_row + i % n] = alpha * sum;
    }
    clEnqueueUnmapMemObject(*queue, a, left, 0, NULL, NULL);
    clEnqueueUnmapMemObject(*queue, b, right, 0, NULL, NULL);
    clEnqueueUnmapMemObject(*queue, c, result, 0, NULL, event);
    callers--;
    return CLBlastSuccess;
}

CLBlastStatusCode CLBlastSgemm(CLBlastLayout layout, CLBlastTranspose turn_a, CLBlastTranspose turn_b, size_t m,
                               size_t n, size_t k, float alpha, cl_mem a, size_t a_at, size_t a_row, cl_mem b,
                               size_t b_at, size_t b_row, float beta, cl_mem c, size_t c_at, size_t c_row,
                               cl_command_queue *queue, cl_event *event) {
    return CLBlastSgemmStridedBatched(layout, turn_a, turn_b, m, n, k, alpha, a, a_at, a_row, 0, b, b_at, b_row, 0,
                                      beta, c, c_at, c_row, 0, 1, queue, event);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name,misc-misplaced-const) */

CLBlastStatusCode CLBlastClearCache(void) {
    return CLBlastSuccess;
}
