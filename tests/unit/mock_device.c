#include "mock_device.h"

#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static miai_device_kind device_kind;
static size_t run_count;
static bool released;
static char history[256];

static miai_status list_devices(const miai_host *host, miai_device_info *const *devices, size_t capacity, size_t *count,
                                miai_error *error) {
    (void)host, (void)capacity, (void)error;
    *devices[0] = (miai_device_info){device_kind, "mock", "mock"};
    *count = 1;
    return MIAI_OK;
}

static bool supports(void *device, const miai_node *node) {
    (void)device;
    return node->op == MIAI_OP_NEG;
}

static miai_status compile(void *device, const miai_graph *graph, miai_compiled *compiled, miai_error *error) {
    (void)device, (void)error;
    compiled->program = (void *)graph->outputs[0];
    return MIAI_OK;
}

static void release(void *device, void *program) {
    (void)device, (void)program;
}

static miai_status submit(void *device, const void *program, const miai_run_args *args, miai_error *error) {
    (void)device, (void)error;
    const miai_node *node = program;
    const float *x = args->inputs[0];
    pthread_mutex_lock(&lock);
    for (int64_t row = 0; row < node->shape[0]; row++) {
        size_t used = strlen(history);
        (void)snprintf(history + used, sizeof history - used, "%s%d%s", row ? " " : "[", (int)x[row * node->shape[1]],
                       row + 1 == node->shape[0] ? "]" : "");
    }
    run_count++;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return MIAI_OK;
}

/* The device reads its input only now, so a batch that is overwritten while in flight gives wrong results. */
static miai_status finish(void *device, const void *program, const miai_run_args *args, miai_error *error) {
    (void)device, (void)error;
    pthread_mutex_lock(&lock);
    while (!released) {
        pthread_cond_wait(&changed, &lock);
    }
    pthread_mutex_unlock(&lock);
    const float *x = args->inputs[0];
    for (size_t i = 0; i < miai_node_count(program); i++) {
        if (x[i] == 666) {
            return MIAI_ERROR_BACKEND;
        }
        ((float *)args->outputs[0])[i] = -x[i];
    }
    return MIAI_OK;
}

miai_session *mock_session(miai_device_kind kind) {
    static const miai_backend mock = {
        MIAI_BACKEND_HEADER,  .name = "mock",     .list_devices = list_devices,
        .supports = supports, .compile = compile, .release = release,
        .submit = submit,     .wait = finish,
    };
    /* clang-format off */
    static const char negation[] = JSON({
        "miai": 1,
        "inputs": [{"name": "x", "dtype": "f32", "shape": ["batch", "width"]}],
        "nodes": [{"op": "Neg", "inputs": ["x"], "outputs": ["y"]}],
        "outputs": ["y"]});
    /* clang-format on */
    miai_error error = {0};
    miai_config *config = CONFIG("backend", "mock");
    ASSERT_OK(miai_config_add_backend(config, &mock, &error), error);
    device_kind = kind;
    return fixture_session(fixture_model(negation), config);
}

void mock_await_runs(size_t count) {
    pthread_mutex_lock(&lock);
    while (run_count < count) {
        pthread_cond_wait(&changed, &lock);
    }
    pthread_mutex_unlock(&lock);
}

void mock_release(void) {
    pthread_mutex_lock(&lock);
    released = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

const char *mock_history(void) {
    return history;
}
