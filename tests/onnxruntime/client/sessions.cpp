// Making sessions: where the model comes from, and the options.
#include "client.h"

#include <cstring>

static void open_path(const char *path, const OrtSessionOptions *options) {
    Owned<OrtEnv> env = quiet_env();
    Owned<OrtSession> session;
    if (report(path, api->CreateSession(env, path, options, session.out()))) {
        show_affine_run("run", session);
    }
}

// The bytes are gone before the run.
static void open_bytes(const char *path, const OrtSessionOptions *options) {
    Owned<OrtEnv> env = quiet_env();
    Owned<OrtSession> session;
    std::string bytes = read_file(path);
    printf("the bytes of ");
    bool opened = report(path, api->CreateSessionFromArray(env, bytes.data(), bytes.size(), options, session.out()));
    bytes.assign(bytes.size(), '\xff');
    if (opened) {
        show_affine_run("run", session);
    }
}

SCENARIO(sessions_from_paths_and_bytes) {
    open_path("affine.onnx", session_options());
    open_path("affine.onnx", nullptr);
    open_path("modèle 100%s", session_options());
    open_bytes("affine.onnx", session_options());
    open_bytes("affine.onnx", nullptr);
}

SCENARIO(prepacked_weights) {
    Owned<OrtEnv> env = quiet_env();
    Owned<OrtPrepackedWeightsContainer> weights;
    Owned<OrtSession> first, second;
    std::string bytes = read_file("affine.onnx");
    MUST(CreatePrepackedWeightsContainer(weights.out()));
    MUST(CreateSessionWithPrepackedWeightsContainer(env, "affine.onnx", session_options(), weights, first.out()));
    MUST(CreateSessionFromArrayWithPrepackedWeightsContainer(env, bytes.data(), bytes.size(), session_options(),
                                                             weights, second.out()));
    show_affine_run("first", first);
    show_affine_run("second", second);
}

SCENARIO(missing_and_damaged_files) {
    open_path("absent.onnx", session_options());
    open_path("absent/model.onnx", session_options());
    for (const char *path : {"empty.onnx", "text.onnx", "truncated.onnx"}) {
        open_path(path, session_options());
        open_bytes(path, session_options());
    }
}

SCENARIO(invalid_models) {
    for (const char *path : {"unknown_op.onnx", "undefined_tensor.onnx"}) {
        open_path(path, session_options());
        open_bytes(path, session_options());
    }
}

SCENARIO(external_data_beside_the_model) {
    open_path("external/model.onnx", session_options());
    open_path("external/data_is_absent.onnx", session_options());
    open_path("external/data_is_short.onnx", session_options());
    open_bytes("external/model.onnx", session_options());
}

SCENARIO(external_data_in_a_named_folder) {
    for (const char *folder : {"external", "absent"}) {
        Owned<OrtSessionOptions> options = session_options();
        MUST(AddSessionConfigEntry(options, "session.model_external_initializers_file_folder_path", folder));
        open_bytes("external/model.onnx", options);
    }
}

// The files in memory are swapped, so the result shows that those on disk were not read.
SCENARIO(external_data_in_memory) {
    std::string first = read_file("external/offset.bin"), second = read_file("external/scale.bin");
    const char *names[] = {"scale.bin", "offset.bin"};
    char *buffers[] = {first.data(), second.data()};
    size_t sizes[] = {first.size(), second.size()};
    Owned<OrtSessionOptions> options = session_options();
    MUST(AddExternalInitializersFromFilesInMemory(options, names, buffers, sizes, 2));
    open_bytes("external/model.onnx", options);
    open_path("external/model.onnx", options);
}

SCENARIO(external_initializers) {
    Floats scales = {7, 8, 9}, offsets = {-7, -6, -5};
    Value scale = view_of(scales, {3}), offset = view_of(offsets, {3});
    const char *names[] = {"scale", "offset"};
    const OrtValue *values[] = {scale, offset};
    Owned<OrtSessionOptions> options = session_options();
    MUST(AddExternalInitializers(options, names, values, 2));
    open_bytes("external/model.onnx", options);
}

SCENARIO(added_initializers) {
    Floats data = {-1, -2, -3};
    Value scale = view_of(data, {3});
    Owned<OrtSessionOptions> options = session_options();
    TRY(AddInitializer(options, "scale", scale));
    TRY(AddInitializer(options, "scale", scale));
    TRY(AddInitializer(options, "in_no_model", scale));
    open_path("affine.onnx", options);
    open_path("affine.onnx", session_options());
}

SCENARIO(switches) {
    Owned<OrtSessionOptions> options = session_options();
    TRY(SetInterOpNumThreads(options, 2));
    TRY(SetSessionExecutionMode(options, ORT_PARALLEL));
    TRY(SetSessionExecutionMode(options, ORT_SEQUENTIAL));
    TRY(EnableMemPattern(options));
    TRY(DisableMemPattern(options));
    TRY(EnableCpuMemArena(options));
    TRY(DisableCpuMemArena(options));
    TRY(EnableProfiling(options, "profile"));
    TRY(DisableProfiling(options));
    TRY(SetDeterministicCompute(options, true));
    TRY(SetSessionLogId(options, "switches"));
    TRY(SetSessionLogVerbosityLevel(options, 1));
    TRY(SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL));
    for (GraphOptimizationLevel level :
         {ORT_DISABLE_ALL, ORT_ENABLE_BASIC, ORT_ENABLE_EXTENDED, ORT_ENABLE_LAYOUT, ORT_ENABLE_ALL}) {
        TRY(SetSessionGraphOptimizationLevel(options, level));
        open_path("affine.onnx", options);
    }
    TRY(SetSessionGraphOptimizationLevel(options, static_cast<GraphOptimizationLevel>(50)));

    char *profile;
    Model model("affine.onnx", options);
    MUST(SessionEndProfiling(model, default_allocator(), &profile));
    show_allocated("the profile's file", profile);
}

static void show_entry(const OrtSessionOptions *options, const char *key) {
    int found;
    size_t size = 0;
    MUST(HasSessionConfigEntry(options, key, &found));
    show(key, found);
    if (TRY(GetSessionConfigEntry(options, key, nullptr, &size))) {
        std::string value(size, '?');
        size_t too_few = size - 1;
        TRY(GetSessionConfigEntry(options, key, value.data(), &too_few));
        SHOW(too_few);
        TRY(GetSessionConfigEntry(options, key, value.data(), &size));
        SHOW(value.c_str());
    }
}

SCENARIO(config_entries) {
    Owned<OrtEnv> env = quiet_env();
    Owned<OrtSessionOptions> options = session_options(), clone;
    TRY(AddSessionConfigEntry(options, "session.intra_op.allow_spinning", "0"));
    TRY(AddSessionConfigEntry(options, "mine", "first"));
    MUST(CloneSessionOptions(options, clone.out()));
    TRY(AddSessionConfigEntry(options, "mine", "the second"));
    TRY(AddSessionConfigEntry(options, "blank", ""));
    TRY(AddSessionConfigEntry(options, "", "no key"));
    TRY(AddSessionConfigEntry(options, std::string(5000, 'k').c_str(), "a long key"));
    for (const char *key : {"mine", "blank", "absent"}) {
        show_entry(options, key);
    }
    options.reset();
    show_entry(clone, "mine");
    show_entry(clone, "blank");
    open_path("affine.onnx", clone);
}

static void show_overridden(const OrtSessionOptions *options) {
    Owned<OrtSessionOptions> clone;
    MUST(CloneSessionOptions(options, clone.out()));
    Model model("affine.onnx", clone);
    Owned<OrtTypeInfo> info;
    MUST(SessionGetInputTypeInfo(model, 0, info.out()));
    show("input", info);
    MUST(SessionGetOutputTypeInfo(model, 0, info.out()));
    show("output", info);
    show_affine_run("two rows", model);
    show_run("three rows", model, {"x", "y"}, {counting({3, 3}), counting({3, 3})}, {"sum"});
}

SCENARIO(free_dimensions_by_name) {
    Owned<OrtSessionOptions> options = session_options();
    TRY(AddFreeDimensionOverrideByName(options, "in_no_model", 5));
    show_overridden(options);
    TRY(AddFreeDimensionOverrideByName(options, "batch", 2));
    show_overridden(options);
}

SCENARIO(free_dimensions_by_denotation) {
    Owned<OrtSessionOptions> options = session_options();
    TRY(AddFreeDimensionOverride(options, "Data_Batch", 2));
    show_overridden(options);
}

SCENARIO(sessions_outlive_their_options) {
    Owned<OrtEnv> env = quiet_env();
    Owned<OrtSessionOptions> options = session_options(2);
    Owned<OrtSession> session;
    MUST(SetSessionLogId(options, "a name that only the options hold"));
    MUST(CreateSession(env, "affine.onnx", options, session.out()));
    options.reset();
    show_affine_run("without options", session);
}

// Another part of the program still holds the environment, as ONNX Runtime requires.
SCENARIO(sessions_outlive_their_environment) {
    Owned<OrtEnv> other = quiet_env();
    Model model("affine.onnx");
    model.env.reset();
    show_affine_run("without its environment", model);
}

// Static objects of C++ programs are often destroyed in this order.
SCENARIO(environment_is_released_first) {
    Model model("affine.onnx");
    show_affine_run("run", model);
    model.env.reset();
    model.session.reset();
}
