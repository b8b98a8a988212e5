/* Runs one kernel that uses the features that the others rely on, and compares its result with the host's. */
#include "gpu/known_answer.h"

#include "gpu/call.h"
#include "gpu/compile.h"
#include "gpu/gpu.h"
#include "gpu/sources.h"

#include <math.h>

#define THREADS 64
#define WORK_GROUP_SIZE 32
#define TOLERANCE 1e-4

static float given_value(size_t i) {
    return (float)i / 16 - 2;
}

/* kernels/known_answer.cl, in double precision. */
static double expected_value(size_t i, size_t work_group_size) {
    double mirrored = given_value(i - i % work_group_size + work_group_size - 1 - i % work_group_size);
    double ones = __builtin_popcount((unsigned)i * 0x9e3779b1U);
    size_t thirds = i / 3;
    return mirrored * given_value(i) + exp(mirrored) + ones + (double)thirds;
}

static void pack_halves(void *packed, const void *user) {
    (void)user;
    for (size_t i = 0; i < THREADS; i++) {
        ((uint16_t *)packed)[i] = miai_f32_to_f16(given_value(i));
    }
}

static void build(gpu_builder *b, const miai_node *node) {
    size_t work_group_size = smaller(b->max_group_size, WORK_GROUP_SIZE);
    gpu_call call = gpu_call_begin(b, "known_answer");
    gpu_pass_input(&call, "given", gpu_view_of(b, node->inputs[0]));
    gpu_pass_input(&call, "halves", gpu_weights(b, 0, true, THREADS, pack_halves, NULL));
    gpu_pass_output(&call, "answer", gpu_place(b, node, NULL));
    gpu_pass_divisor(&call, "three", 3);
    gpu_call_end(&call, gpu_source_known_answer, (gpu_grid){{THREADS / work_group_size, 1, 1}, work_group_size, 1});
}

miai_status gpu_run_once(gpu_device *device, const void *program, const void *const *inputs, void *output,
                         miai_error *error) {
    miai_run_args args = {.inputs = inputs, .outputs = &output};
    miai_status status = gpu_stream_new(device, &args.stream, error);
    if (status != MIAI_OK) {
        return status;
    }
    status = gpu_stream_reserve(device, args.stream, program, error);
    status = status == MIAI_OK ? gpu_submit(device, program, &args, error) : status;
    status = status == MIAI_OK ? gpu_wait(device, program, &args, error) : status;
    gpu_stream_free(device, args.stream);
    return status;
}

miai_status gpu_known_answer_test(gpu_device *device, miai_error *error) {
    const miai_node given = {.op = MIAI_OP_INPUT, .rank = 1, .shape = {THREADS}, .use_count = 1, .name = "given"};
    const miai_node *nodes[2] = {&given};
    /* The op does not matter, because `build` replaces its code. */
    const miai_node result = {.op = MIAI_OP_NEG,
                              .family = MIAI_FAMILY_UNARY,
                              .rank = 1,
                              .shape = {THREADS},
                              .index = 1,
                              .use_count = 1,
                              .name = "answer",
                              .input_count = 1,
                              .inputs = nodes};
    nodes[1] = &result;
    miai_graph graph = {2, nodes, 1, nodes, 1, nodes + 1};
    miai_compiled compiled = {0};
    miai_status status = gpu_compile_with(device, &graph, build, &compiled, error);
    if (status != MIAI_OK) {
        return status;
    }
    float answer[THREADS] = {0};
    float values[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        values[i] = given_value(i);
    }
    status = gpu_run_once(device, compiled.program, (const void *[]){values}, answer, error);
    size_t work_group_size = ((const gpu_program *)compiled.program)->launches[0].work_group_size[0];
    gpu_release(device, compiled.program);
    for (size_t i = 0; status == MIAI_OK && i < THREADS; i++) {
        double expected = expected_value(i, work_group_size);
        if (!(fabs(answer[i] - expected) <= TOLERANCE)) {
            status = device->host->fail(error, MIAI_ERROR_BACKEND,
                                        "it failed its known-answer test, with %g where %g is right. The driver is "
                                        "likely at fault: update it, or use the processor with --backend cpu",
                                        answer[i], expected);
        }
    }
    return status;
}
