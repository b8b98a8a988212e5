// The calls of KataGo, lc0 and sherpa-onnx, through the C++ wrapper as they make them, and those of Go's binding.
// A number after ~ is not exact.
#include "client.h"

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <dlfcn.h>
#include <thread>

static Floats features(size_t count, unsigned seed) {
    Floats values(count);
    for (float &value : values) {
        seed = seed * 1664525 + 1013904223;
        value = seed >> 30 == 0;
    }
    return values;
}

static Ort::Value wrap(Floats &data, const Shape &shape) {
    Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    return Ort::Value::CreateTensor<float>(memory, data.data(), data.size(), shape.data(), shape.size());
}

static void show_results(const char *label, const Floats &results) {
    printf("%s:", label);
    for (float value : results) {
        printf(" ~%.7g", value);
    }
    printf("\n");
}

// Calls `evaluate` with batches of several sizes from each of four threads, and prints what it appends to its list.
template <typename Evaluate> static void search(Evaluate evaluate) {
    Floats results[4];
    std::thread threads[4];
    for (int i = 0; i < 4; i++) {
        threads[i] = std::thread([&, i] {
            for (int move = 0; move < 4; move++) {
                evaluate(1 + (i + move) % 3, 10 * i + move, results[i]);
            }
        });
    }
    for (int i = 0; i < 4; i++) {
        threads[i].join();
        show_results("thread", results[i]);
    }
}

namespace {
struct Interface {
    explicit Interface(const Ort::Session &session) {
        Ort::AllocatorWithDefaultOptions allocator;
        for (size_t i = 0; i < session.GetInputCount(); i++) {
            owned.push_back(session.GetInputNameAllocated(i, allocator));
            inputs.push_back(owned.back().get());
            SHOW(inputs.back());
        }
        for (size_t i = 0; i < session.GetOutputCount(); i++) {
            owned.push_back(session.GetOutputNameAllocated(i, allocator));
            outputs.push_back(owned.back().get());
            SHOW(outputs.back());
        }
    }
    std::vector<Ort::AllocatedStringPtr> owned;
    Names inputs, outputs;
};
} // namespace

static Ort::Session session_from_bytes(const Ort::Env &env, const char *path, const Ort::SessionOptions &options) {
    std::string bytes = read_file(path);
    return Ort::Session(env, bytes.data(), bytes.size(), options);
}

SCENARIO(katago) {
    Ort::Env env(ORT_LOGGING_LEVEL_WARNING, "katago");
    Ort::Session session = session_from_bytes(env, "katago.onnx", Ort::SessionOptions());
    Interface names(session);
    search([&](int64_t batch, unsigned seed, Floats &results) {
        Floats spatial = features(batch * 22 * 9 * 9, seed), global = features(batch * 19, seed + 1);
        Ort::Value inputs[] = {wrap(spatial, {batch, 22, 9, 9}), wrap(global, {batch, 19, 1, 1})};
        std::vector<Ort::Value> outputs =
            session.Run(Ort::RunOptions(nullptr), names.inputs.data(), inputs, 2, names.outputs.data(), 2);
        const float *policy = outputs[0].GetTensorData<float>(), *value = outputs[1].GetTensorData<float>();
        results.insert(results.end(), policy, policy + batch * 81);
        results.insert(results.end(), value, value + batch * 3);
    });
}

SCENARIO(lc0) {
    Ort::Env env(ORT_LOGGING_LEVEL_WARNING, "lc0");
    env.DisableTelemetryEvents();
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(2);
    options.SetGraphOptimizationLevel(ORT_ENABLE_ALL);
    Ort::Session session = session_from_bytes(env, "lc0.onnx", options);
    search([&](int64_t batch, unsigned seed, Floats &results) {
        Floats planes = features(batch * 112 * 8 * 8, seed), policy(batch * 64), wdl(batch * 3);
        Ort::IoBinding binding(session);
        binding.BindOutput("/output/policy", wrap(policy, {batch, 64}));
        binding.BindOutput("/output/wdl", wrap(wdl, {batch, 3}));
        binding.BindInput("/input/planes", wrap(planes, {batch, 112, 8, 8}));
        binding.SynchronizeInputs();
        session.Run(Ort::RunOptions(), binding);
        binding.SynchronizeOutputs();
        results.insert(results.end(), policy.begin(), policy.end());
        results.insert(results.end(), wdl.begin(), wdl.end());
    });
}

// A streaming model: each run's output is the next run's input.
SCENARIO(sherpa_onnx) {
    Ort::Env env(ORT_LOGGING_LEVEL_ERROR);
    SHOW(Ort::GetAvailableProviders().back().c_str());
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1);
    options.SetInterOpNumThreads(1);
    Ort::Session session(env, "affine.onnx", options);
    Interface names(session);
    Ort::AllocatorWithDefaultOptions allocator;
    Ort::ModelMetadata metadata = session.GetModelMetadata();
    SHOW(metadata.LookupCustomMetadataMapAllocated("sample_rate", allocator).get());
    SHOW(metadata.LookupCustomMetadataMapAllocated("absent", allocator).get());

    const int64_t shape[] = {1, 3};
    Ort::Value state = Ort::Value::CreateTensor<float>(allocator, shape, 2);
    std::fill_n(state.GetTensorMutableData<float>(), 3, 1.0F);
    for (unsigned frame = 0; frame < 4; frame++) {
        Floats samples = features(3, frame);
        Ort::Value inputs[] = {std::move(state), wrap(samples, {1, 3})};
        state = std::move(session.Run({}, names.inputs.data(), inputs, 2, names.outputs.data(), 3)[0]);
        SHOW(state.GetTensorTypeAndShapeInfo().GetShape().back());
        show("state", state);
    }
    try {
        session.Run({}, names.inputs.data(), &state, 1, names.inputs.data() + 1, 1);
    } catch (const Ort::Exception &error) {
        SHOW(error.GetOrtErrorCode());
    }
}

// Go's binding finds the entry point by name, sizes the outputs from their type information, and passes them in.
SCENARIO(go_binding) {
    void *library = dlopen("libonnxruntime.so.1", RTLD_LAZY);
    auto get_base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(library, "OrtGetApiBase"));
    SHOW(get_base()->GetApi(ORT_API_VERSION) == api);
    dlclose(library);

    Model model("affine.onnx");
    Owned<OrtTypeInfo> info;
    const OrtTensorTypeAndShapeInfo *declared;
    Shape shape(2);
    MUST(SessionGetOutputTypeInfo(model, 0, info.out()));
    MUST(CastTypeInfoToTensorInfo(info, &declared));
    MUST(GetDimensions(declared, shape.data(), shape.size()));
    std::replace(shape.begin(), shape.end(), -1, 2);

    Floats x = features(6, 1), sum(6);
    Value input = view_of(x, shape), output = view_of(sum, shape);
    const char *input_names[] = {"x", "y"}, *output_name = "sum";
    const OrtValue *inputs[] = {input, input};
    OrtValue *given = output;
    for (int run = 0; run < 2; run++) {
        TRY(Run(model, nullptr, input_names, inputs, 2, &output_name, 1, &given));
        SHOW(output);
        x[2] += 10;
    }
}
