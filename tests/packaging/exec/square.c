/* square MODEL: runs the model on 1, 2 and 3. It declares the slots that it calls, so it builds without any headers. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define API_VERSION 17
#define LOG_WARNINGS 2
#define TYPE_FLOAT 1

typedef struct api {
    void *slots_0_to_1[2];
    const char *(*GetErrorMessage)(const void *status);
    void *(*CreateEnv)(int level, const char *id, void **env);
    void *slots_4_to_6[3];
    void *(*CreateSession)(const void *env, const char *path, const void *options, void **session);
    void *slot_8;
    void *(*Run)(void *session, const void *options, const char *const *input_names, void *const *inputs,
                 size_t input_count, const char *const *output_names, size_t output_count, void **outputs);
    void *(*CreateSessionOptions)(void **options);
    void *slots_11_to_48[38];
    void *(*CreateTensorWithDataAsOrtValue)(const void *memory, void *data, size_t bytes, const int64_t *shape,
                                            size_t rank, int type, void **value);
    void *slot_50;
    void *(*GetTensorMutableData)(void *value, float **data);
    void *slots_52_to_68[17];
    void *(*CreateCpuMemoryInfo)(int allocator_type, int memory_type, void **memory);
} api;

typedef struct api_base {
    const api *(*GetApi)(uint32_t version);
} api_base;

const api_base *OrtGetApiBase(void);

static void check(const api *ort, const void *status) {
    if (status) {
        (void)fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv) {
    if (argc != 2 || !OrtGetApiBase()) {
        return EXIT_FAILURE;
    }
    const api *ort = OrtGetApiBase()->GetApi(API_VERSION);
    void *env = NULL;
    void *options = NULL;
    void *session = NULL;
    check(ort, ort->CreateEnv(LOG_WARNINGS, "square", &env));
    check(ort, ort->CreateSessionOptions(&options));
    check(ort, ort->CreateSession(env, argv[1], options, &session));

    float x[] = {1, 2, 3};
    void *memory = NULL;
    void *input = NULL;
    check(ort, ort->CreateCpuMemoryInfo(0, 0, &memory));
    check(ort, ort->CreateTensorWithDataAsOrtValue(memory, x, sizeof x, (int64_t[]){3}, 1, TYPE_FLOAT, &input));

    void *output = NULL;
    float *y = NULL;
    check(ort, ort->Run(session, NULL, (const char *[]){"x"}, &input, 1, (const char *[]){"y"}, 1, &output));
    check(ort, ort->GetTensorMutableData(output, &y));
    printf("%g %g %g\n", y[0], y[1], y[2]);
    return 0;
}
