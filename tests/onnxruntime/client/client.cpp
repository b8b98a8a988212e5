// Usage: client SCENARIO [ARGUMENT...]
// The first line of the output is the path of the library that answered. The rest is the scenario's transcript.
#include "client.h"

#include <cstdlib>
#include <cstring>
#include <dlfcn.h>

const OrtApi *api;
char **arguments;
static const Scenario *scenarios;

Scenario::Scenario(const char *name, void (*run)()) noexcept : name(name), run(run), next(scenarios) {
    scenarios = this;
}

const char *code_of(OrtStatus *status) {
    static const char *const names[] = {"a status with code OK",
                                        "FAIL",
                                        "INVALID_ARGUMENT",
                                        "NO_SUCHFILE",
                                        "NO_MODEL",
                                        "ENGINE_ERROR",
                                        "RUNTIME_EXCEPTION",
                                        "INVALID_PROTOBUF",
                                        "MODEL_LOADED",
                                        "NOT_IMPLEMENTED",
                                        "INVALID_GRAPH",
                                        "EP_FAIL",
                                        "MODEL_LOAD_CANCELED",
                                        "MODEL_REQUIRES_COMPILATION",
                                        "NOT_FOUND"};
    if (!status) {
        return "OK";
    }
    size_t code = api->GetErrorCode(status);
    bool explained = *api->GetErrorMessage(status) != '\0';
    fprintf(stderr, "message: %s\n", api->GetErrorMessage(status));
    api->ReleaseStatus(status);
    if (!explained) {
        return "an error with no message";
    }
    return code < sizeof names / sizeof *names ? names[code] : "an unknown code";
}

bool report(const char *label, OrtStatus *status) {
    bool succeeded = !status;
    printf("%s: %s\n", label, code_of(status));
    return succeeded;
}

void require(const char *call, OrtStatus *status) {
    if (status) {
        fprintf(stderr, "%s gave %s\n", call, code_of(status));
        _Exit(1);
    }
}

void show(const char *label, long long number) {
    printf("%s: %lld\n", label, number);
}

void show(const char *label, const char *text) {
    printf(text ? "%s: '%s'\n" : "%s: NULL\n", label, text);
}

void show_allocated(const char *label, char *text) {
    show(label, text);
    if (text) {
        MUST(AllocatorFree(default_allocator(), text));
    }
}

static ONNXTensorElementDataType print_type_and_shape(const OrtTensorTypeAndShapeInfo *info) {
    ONNXTensorElementDataType type;
    size_t rank;
    MUST(GetTensorElementType(info, &type));
    MUST(GetDimensionsCount(info, &rank));
    Shape shape(rank);
    Names labels(rank);
    MUST(GetDimensions(info, shape.data(), rank));
    MUST(GetSymbolicDimensions(info, labels.data(), rank));
    printf("type %d [", type);
    for (size_t i = 0; i < rank; i++) {
        printf("%s%lld%s%s", i ? ", " : "", (long long)shape[i], *labels[i] ? " " : "", labels[i]);
    }
    printf("]");
    return type;
}

void show(const char *label, const OrtTensorTypeAndShapeInfo *info) {
    printf("%s: ", label);
    print_type_and_shape(info);
    printf("%s\n", api->TensorTypeAndShape_HasShape(info) ? "" : " with no shape");
}

void show(const char *label, const OrtTypeInfo *info) {
    ONNXType kind;
    const OrtTensorTypeAndShapeInfo *tensor;
    MUST(GetOnnxTypeFromTypeInfo(info, &kind));
    MUST(CastTypeInfoToTensorInfo(info, &tensor));
    printf("kind %d, ", kind);
    show(label, tensor);
}

// Floats are printed as numbers, and other types as their bytes.
void show(const char *label, const OrtValue *tensor) {
    if (!tensor) {
        printf("%s: NULL\n", label);
        return;
    }
    Owned<OrtTensorTypeAndShapeInfo> info;
    const void *data;
    size_t count, bytes;
    MUST(GetTensorTypeAndShape(tensor, info.out()));
    MUST(GetTensorShapeElementCount(info, &count));
    MUST(GetTensorData(tensor, &data));
    MUST(GetTensorSizeInBytes(tensor, &bytes));
    printf("%s: ", label);
    if (print_type_and_shape(info) == FLOAT) {
        for (size_t i = 0; i < count; i++) {
            printf(" %.9g", static_cast<const float *>(data)[i]);
        }
    } else {
        for (size_t i = 0; i < bytes; i++) {
            printf("%s%02x", i ? "" : " ", static_cast<const unsigned char *>(data)[i]);
        }
    }
    printf("\n");
}

void show(const char *label, const OrtMemoryInfo *info) {
    const char *name;
    int id;
    OrtMemType memory;
    OrtAllocatorType allocator;
    OrtMemoryInfoDeviceType device;
    MUST(MemoryInfoGetName(info, &name));
    MUST(MemoryInfoGetId(info, &id));
    MUST(MemoryInfoGetMemType(info, &memory));
    MUST(MemoryInfoGetType(info, &allocator));
    api->MemoryInfoGetDeviceType(info, &device);
    printf("%s: '%s', id %d, memory %d, allocator %d, device %d\n", label, name, id, memory, allocator, device);
}

Owned<OrtEnv> quiet_env() {
    Owned<OrtEnv> env;
    MUST(CreateEnv(ORT_LOGGING_LEVEL_FATAL, "client", env.out()));
    MUST(DisableTelemetryEvents(env));
    return env;
}

Owned<OrtSessionOptions> session_options(int threads) {
    Owned<OrtSessionOptions> options;
    MUST(CreateSessionOptions(options.out()));
    MUST(SetIntraOpNumThreads(options, threads));
    return options;
}

Owned<OrtMemoryInfo> cpu_memory() {
    Owned<OrtMemoryInfo> info;
    MUST(CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, info.out()));
    return info;
}

OrtAllocator *default_allocator() {
    OrtAllocator *allocator;
    MUST(GetAllocatorWithDefaultOptions(&allocator));
    return allocator;
}

std::string read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) {
        perror(path);
        _Exit(1);
    }
    std::string content;
    char part[4096];
    while (size_t size = fread(part, 1, sizeof part, file)) {
        content.append(part, size);
    }
    fclose(file);
    return content;
}

Model::Model(const char *path, const OrtSessionOptions *options) {
    MUST(CreateSession(env, path, options ? options : session_options(), session.out()));
}

float *floats_of(const OrtValue *tensor) {
    void *data;
    MUST(GetTensorMutableData(const_cast<OrtValue *>(tensor), &data));
    return static_cast<float *>(data);
}

Value zeros(const Shape &shape, ONNXTensorElementDataType type) {
    Value tensor;
    size_t bytes;
    MUST(CreateTensorAsOrtValue(default_allocator(), shape.data(), shape.size(), type, tensor.out()));
    MUST(GetTensorSizeInBytes(tensor, &bytes));
    if (bytes) {
        memset(floats_of(tensor), 0, bytes);
    }
    return tensor;
}

Value counting(const Shape &shape, float first) {
    Value tensor = zeros(shape);
    size_t bytes;
    MUST(GetTensorSizeInBytes(tensor, &bytes));
    float *data = floats_of(tensor);
    for (size_t i = 0; i < bytes / sizeof(float); i++) {
        data[i] = first + i;
    }
    return tensor;
}

Value view_of(Floats &data, const Shape &shape) {
    Value tensor;
    MUST(CreateTensorWithDataAsOrtValue(cpu_memory(), data.data(), data.size() * sizeof(float), shape.data(),
                                        shape.size(), FLOAT, tensor.out()));
    return tensor;
}

void show_run(const char *label, OrtSession *session, const Names &input_names, const Values &inputs,
              const Names &output_names, const OrtRunOptions *options) {
    std::vector<OrtValue *> outputs(output_names.size());
    report(label, api->Run(session, options, input_names.data(), inputs.data(), inputs.size(), output_names.data(),
                           outputs.size(), outputs.data()));
    for (size_t i = 0; i < outputs.size(); i++) {
        printf("  ");
        show(output_names[i] ? output_names[i] : "NULL", outputs[i]);
        api->ReleaseValue(outputs[i]);
    }
}

void show_affine_run(const char *label, OrtSession *session, const OrtRunOptions *options) {
    show_run(label, session, {"x", "y"}, {counting({2, 3}), counting({2, 3}, 100)}, {"sum"}, options);
}

CountingAllocator::CountingAllocator() : OrtAllocator(), memory(cpu_memory()) {
    version = 1;
    Alloc = [](OrtAllocator *self, size_t size) {
        static_cast<CountingAllocator *>(self)->live++;
        return malloc(size);
    };
    Free = [](OrtAllocator *self, void *block) {
        static_cast<CountingAllocator *>(self)->live -= block != nullptr;
        free(block);
    };
    Info = [](const OrtAllocator *self) -> const OrtMemoryInfo * {
        return static_cast<const CountingAllocator *>(self)->memory;
    };
}

int main(int count, char **words) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    Dl_info library;
    if (!api || !dladdr(reinterpret_cast<void *>(api->Run), &library)) {
        fprintf(stderr, "The library does not offer API version %d\n", ORT_API_VERSION);
        return 1;
    }
    puts(library.dli_fname);
    for (const Scenario *each = scenarios; each && count > 1; each = each->next) {
        if (strcmp(each->name, words[1]) == 0) {
            arguments = words + 2;
            each->run();
            return 0;
        }
    }
    fputs("Usage: client SCENARIO [ARGUMENT...]\n", stderr);
    return 2;
}
