// Scenarios whose transcripts are not compared with the real library's. test_settings.py reads them.
#include "client.h"

#include <cstdlib>
#include <cstring>
#include <dirent.h>

static void print_log(void *, OrtLoggingLevel level, const char *, const char *, const char *, const char *message) {
    printf("log %d: %s\n", level, message);
}

static Owned<OrtEnv> talkative_env() {
    Owned<OrtEnv> env;
    MUST(CreateEnvWithCustomLogger(print_log, nullptr, ORT_LOGGING_LEVEL_INFO, "client", env.out()));
    return env;
}

static void show_status(const char *label, OrtStatus *status) {
    std::string message = status ? api->GetErrorMessage(status) : "";
    printf("%s: %s: %s\n", label, code_of(status), message.c_str());
}

static int count_threads() {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    while (const dirent *entry = tasks ? readdir(tasks) : nullptr) {
        count += entry->d_name[0] != '.';
    }
    if (tasks) {
        closedir(tasks);
    }
    return count;
}

static void open_and_run(OrtEnv *env, const char *path, const OrtSessionOptions *options) {
    Owned<OrtSession> session;
    show_status("open", api->CreateSession(env, path, options, session.out()));
    if (session) {
        show_affine_run("run", session);
        show("threads", count_threads());
    }
}

// Arguments: MODEL THREADS
SCENARIO(session) {
    open_and_run(talkative_env(), arguments[0], session_options(int(strtol(arguments[1], nullptr, 10))));
}

template <typename Settings, typename Update, typename Describe, typename Append, typename Release>
static void append_with_settings(OrtSessionOptions *options, OrtStatus *(*create)(Settings **), Update update,
                                 Describe describe, Append append, Release release) {
    const char *key = "device_id", *value = "1";
    Settings *settings;
    char *text;
    require("create", create(&settings));
    require("update", update(settings, &key, &value, 1));
    require("describe", describe(settings, default_allocator(), &text));
    show_allocated("settings", text);
    require("append", append(options, settings));
    release(settings);
}

#define APPEND_WITH_SETTINGS(provider, suffix)                                                                         \
    append_with_settings(options, api->Create##provider##ProviderOptions, api->Update##provider##ProviderOptions,      \
                         api->Get##provider##ProviderOptionsAsString,                                                  \
                         api->SessionOptionsAppendExecutionProvider_##suffix, api->Release##provider##ProviderOptions)

static void append_provider(OrtSessionOptions *options, const std::string &call) {
    const char *key = "device_id", *value = "1";
    if (call == "CUDA") {
        OrtCUDAProviderOptions settings;
        MUST(SessionOptionsAppendExecutionProvider_CUDA(options, &settings));
    } else if (call == "CUDA_V2") {
        APPEND_WITH_SETTINGS(CUDA, CUDA_V2);
    } else if (call == "TensorRT") {
        OrtTensorRTProviderOptions settings = {};
        MUST(SessionOptionsAppendExecutionProvider_TensorRT(options, &settings));
    } else if (call == "TensorRT_V2") {
        APPEND_WITH_SETTINGS(TensorRT, TensorRT_V2);
    } else if (call == "ROCM") {
        APPEND_WITH_SETTINGS(ROCM, ROCM);
    } else if (call == "CANN") {
        APPEND_WITH_SETTINGS(CANN, CANN);
    } else if (call == "Dnnl") {
        APPEND_WITH_SETTINGS(Dnnl, Dnnl);
    } else if (call == "VitisAI") {
        MUST(SessionOptionsAppendExecutionProvider_VitisAI(options, &key, &value, 1));
    } else if (call == "MIGraphX") {
        OrtMIGraphXProviderOptions settings = {};
        MUST(SessionOptionsAppendExecutionProvider_MIGraphX(options, &settings));
    } else if (call == "OpenVINO") {
        OrtOpenVINOProviderOptions settings;
        MUST(SessionOptionsAppendExecutionProvider_OpenVINO(options, &settings));
    } else if (call == "OpenVINO_V2") {
        MUST(SessionOptionsAppendExecutionProvider_OpenVINO_V2(options, &key, &value, 1));
    } else {
        MUST(SessionOptionsAppendExecutionProvider(options, call.c_str(), &key, &value, 1));
    }
}

// Argument: the end of a function's name, such as CUDA_V2, or else the name of a provider.
SCENARIO(provider) {
    Owned<OrtEnv> env = talkative_env();
    Owned<OrtSessionOptions> options = session_options();
    append_provider(options, arguments[0]);
    open_and_run(env, "affine.onnx", options);
}

SCENARIO(files_that_are_not_written) {
    Owned<OrtEnv> env = talkative_env();
    Owned<OrtSessionOptions> options = session_options();
    MUST(EnableProfiling(options, "profile"));
    MUST(SetOptimizedModelFilePath(options, "optimised.onnx"));
    open_and_run(env, "affine.onnx", options);
}

SCENARIO(tensors_that_are_not_supported) {
    const Shape ones(9, 1);
    Value tensor;
    for (ONNXTensorElementDataType type :
         {ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING}) {
        show_status("type", api->CreateTensorAsOrtValue(default_allocator(), ones.data(), 1, type, tensor.out()));
    }
    show_status("rank", api->CreateTensorAsOrtValue(default_allocator(), ones.data(), 9, FLOAT, tensor.out()));
    Owned<OrtMemoryInfo> gpu;
    float data;
    MUST(CreateMemoryInfo("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault, gpu.out()));
    show_status("memory", api->CreateTensorWithDataAsOrtValue(gpu, &data, 4, ones.data(), 1, FLOAT, tensor.out()));
}

using Slot = OrtStatus *(*)();

static const Slot *slots_of(const char *version) {
    return reinterpret_cast<const Slot *>(OrtGetApiBase()->GetApi(strtol(version, nullptr, 10)));
}

// Arguments: VERSION COUNT
SCENARIO(null_slots) {
    const Slot *slots = slots_of(arguments[0]);
    SHOW(slots != nullptr);
    for (long i = 0; slots && i < strtol(arguments[1], nullptr, 10); i++) {
        if (!slots[i]) {
            show("NULL", i);
        }
    }
}

// Arguments: VERSION, and the indexes of slots that return a status and read none of their arguments.
SCENARIO(call_slots) {
    for (char **index = arguments + 1; *index; index++) {
        show_status(*index, slots_of(arguments[0])[strtol(*index, nullptr, 10)]());
    }
}
