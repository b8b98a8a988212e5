/*
 * Usage: cuda_application MODEL PLACES LENGTH...
 * A program that uses CUDA itself, on the second card, and miai on the first. The model is yN = -xN, for vectors.
 * PLACES has a letter for each N: P for pinned memory and H for the heap. In lower case, the vector is 3 long.
 */
#include "require.h"

#include <dlfcn.h>
#include <miai/miai.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_PORTS 8
#define MOST_LENGTH 20000
#define THREAD_LOCAL_CAPTURE 1

static miai_error error;
static int (*cuInit)(unsigned flags);
static int (*cuDevicePrimaryCtxRetain)(void **context, int device);
static int (*cuDevicePrimaryCtxRelease_v2)(int device);
static int (*cuCtxPushCurrent_v2)(void *context);
static int (*cuCtxPopCurrent_v2)(void **context);
static int (*cuThreadExchangeStreamCaptureMode)(unsigned *mode);

#define FIND(name) memcpy((void *)&(name), (const void *)&(void *){dlsym(driver, #name)}, sizeof(name))

static void *start_own_cuda(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    REQUIRE(driver);
    FIND(cuInit);
    FIND(cuDevicePrimaryCtxRetain);
    FIND(cuDevicePrimaryCtxRelease_v2);
    FIND(cuCtxPushCurrent_v2);
    FIND(cuCtxPopCurrent_v2);
    FIND(cuThreadExchangeStreamCaptureMode);
    void *own = NULL;
    REQUIRE(cuInit(0) == 0 && cuDevicePrimaryCtxRetain(&own, 1) == 0 && cuCtxPushCurrent_v2(own) == 0);
    REQUIRE(cuThreadExchangeStreamCaptureMode(&(unsigned){THREAD_LOCAL_CAPTURE}) == 0);
    return own;
}

static void end_own_cuda(const void *own) {
    void *current = NULL;
    unsigned mode = 0;
    REQUIRE(cuThreadExchangeStreamCaptureMode(&mode) == 0 && mode == THREAD_LOCAL_CAPTURE);
    REQUIRE(cuCtxPopCurrent_v2(&current) == 0 && current == own && cuDevicePrimaryCtxRelease_v2(1) == 0);
}

/* Each port's memory holds its input, and then its output. */
static void run(miai_context *context, const char *places, float *const *memory, int64_t length) {
    static float next;
    miai_tensor inputs[MOST_PORTS];
    size_t count = strlen(places);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(memory[i]);
        inputs[i] = (miai_tensor){NULL, MIAI_F32, 1, {places[i] < 'a' ? length : 3}, memory[i]};
        for (int64_t at = 0; at < inputs[i].shape[0]; at++) {
            memory[i][at] = ++next;
        }
    }
    REQUIRE(miai_run(context, inputs, count, &error) == MIAI_OK);
    for (size_t i = 0; i < count; i++) {
        for (int64_t at = 0; at < inputs[i].shape[0]; at++) {
            REQUIRE(memory[i][MOST_LENGTH + at] == -memory[i][at]);
        }
    }
}

static bool is_pinned(char place) {
    return place == 'P' || place == 'p';
}

int main(int argc, char **argv) {
    REQUIRE(argc > 3 && strlen(argv[2]) <= MOST_PORTS);
    const char *places = argv[2];
    void *own = start_own_cuda();
    miai_config *config = miai_config_new(&error);
    REQUIRE(miai_config_set(config, "backend", "cuda", &error) == MIAI_OK);
    REQUIRE(miai_config_set(config, "device", "0", &error) == MIAI_OK);
    miai_model *model = miai_model_load(argv[1], config, &error);
    miai_session *session = miai_session_new(model, config, &error);
    miai_context *context = miai_context_new(session, &error);
    float *memory[MOST_PORTS] = {0};
    const size_t bytes = sizeof(float) * MOST_LENGTH;
    for (size_t i = 0; places[i]; i++) {
        memory[i] = is_pinned(places[i]) ? miai_buffer_new(session, 2 * bytes, &error) : malloc(2 * bytes);
        const char name[] = {'y', (char)('0' + i), '\0'};
        REQUIRE(memory[i]);
        REQUIRE(miai_context_bind_output(context, name, memory[i] + MOST_LENGTH, bytes, &error) == MIAI_OK);
    }
    for (char **word = argv + 3; *word; word++) {
        long length = strtol(*word, NULL, 10);
        REQUIRE(length <= MOST_LENGTH);
        run(context, places, memory, length);
    }
    for (size_t i = 0; places[i]; i++) {
        (is_pinned(places[i]) ? miai_buffer_free : free)(memory[i]);
    }
    miai_context_free(context);
    miai_session_free(session);
    miai_model_free(model);
    miai_config_free(config);
    end_own_cuda(own);
    return 0;
}
