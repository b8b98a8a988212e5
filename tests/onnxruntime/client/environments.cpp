// The entry points, statuses, environments and logging.
#include "client.h"

#include <cpu_provider_factory.h>

#include <cstring>

SCENARIO(api_versions) {
    for (uint32_t version = 1; version <= ORT_API_VERSION; version++) {
        printf("version %u has the same table: %d\n", version, OrtGetApiBase()->GetApi(version) == api);
    }
    SHOW(OrtGetApiBase()->GetApi(0) != nullptr);
    SHOW(OrtGetApiBase()->GetApi(1000) != nullptr);
    SHOW(strncmp(OrtGetApiBase()->GetVersionString(), "1.", 2));
    SHOW(strlen(api->GetBuildInfoString()) > 0);
    SHOW(api->GetTrainingApi(ORT_API_VERSION) != nullptr);
}

SCENARIO(statuses) {
    for (OrtErrorCode code : {ORT_OK, ORT_FAIL, ORT_INVALID_GRAPH, ORT_NOT_FOUND}) {
        char message[] = "100% of the text, and %s";
        OrtStatus *status = api->CreateStatus(code, message);
        message[0] = '\0';
        SHOW(api->GetErrorCode(status));
        SHOW(api->GetErrorMessage(status));
        api->ReleaseStatus(status);
    }
    OrtStatus *status = api->CreateStatus(ORT_FAIL, std::string(1500, 'x').c_str());
    SHOW(strlen(api->GetErrorMessage(status)));
    api->ReleaseStatus(status);
}

SCENARIO(releasing_null) {
    api->ReleaseStatus(nullptr);
    api->ReleaseEnv(nullptr);
    api->ReleaseSession(nullptr);
    api->ReleaseSessionOptions(nullptr);
    api->ReleaseRunOptions(nullptr);
    api->ReleaseValue(nullptr);
    api->ReleaseMemoryInfo(nullptr);
    api->ReleaseTypeInfo(nullptr);
    api->ReleaseTensorTypeAndShapeInfo(nullptr);
    api->ReleaseModelMetadata(nullptr);
    api->ReleaseIoBinding(nullptr);
    api->ReleaseAllocator(nullptr);
    api->ReleaseThreadingOptions(nullptr);
    api->ReleaseArenaCfg(nullptr);
    api->ReleaseCustomOpDomain(nullptr);
    api->ReleaseLoraAdapter(nullptr);
    show_affine_run("afterwards", Model("affine.onnx"));
}

SCENARIO(environment_is_shared) {
    Owned<OrtEnv> first = quiet_env(), second = quiet_env();
    SHOW(first == second);
    TRY(SetLanguageProjection(first, ORT_PROJECTION_CPLUSPLUS));
    TRY(UpdateEnvWithCustomLogLevel(first, ORT_LOGGING_LEVEL_FATAL));
    first.reset();
    Owned<OrtSession> session;
    MUST(CreateSession(second, "affine.onnx", nullptr, session.out()));
    show_affine_run("with one reference left", session);
    session.reset();
    second.reset();
    show_affine_run("in a later environment", Model("affine.onnx"));
}

namespace {
struct Log {
    int count = 0, incomplete = 0;
    int least = ORT_LOGGING_LEVEL_FATAL;
    std::string ids;
};
} // namespace

static void record(void *user, OrtLoggingLevel level, const char *category, const char *id, const char *place,
                   const char *message) {
    Log *log = static_cast<Log *>(user);
    log->count++;
    log->incomplete += !category || !id || !place || !message;
    log->least = level < log->least ? level : log->least;
    log->ids += std::string("<") + (id ? id : "") + ">";
}

static void open_and_run(OrtEnv *env, const OrtSessionOptions *options) {
    Owned<OrtSession> session;
    MUST(CreateSession(env, "affine.onnx", options, session.out()));
    show_affine_run("run", session);
}

SCENARIO(logging_callback) {
    for (OrtLoggingLevel level : {ORT_LOGGING_LEVEL_VERBOSE, ORT_LOGGING_LEVEL_INFO, ORT_LOGGING_LEVEL_ERROR}) {
        Log log;
        Owned<OrtEnv> env;
        MUST(CreateEnvWithCustomLogger(record, &log, level, "mine", env.out()));
        open_and_run(env, session_options());
        env.reset();
        SHOW(log.count > 0);
        SHOW(log.incomplete);
        SHOW(log.least >= level);
    }
}

SCENARIO(logging_levels_change) {
    Log log;
    Owned<OrtEnv> env;
    MUST(CreateEnvWithCustomLogger(record, &log, ORT_LOGGING_LEVEL_ERROR, "mine", env.out()));
    Owned<OrtSessionOptions> options = session_options();
    MUST(SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_INFO));
    MUST(SetSessionLogId(options, "talkative"));
    open_and_run(env, options);
    SHOW(log.ids.find("<talkative>") != std::string::npos);

    log = Log();
    open_and_run(env, session_options());
    SHOW(log.count);
    MUST(UpdateEnvWithCustomLogLevel(env, ORT_LOGGING_LEVEL_INFO));
    open_and_run(env, session_options());
    SHOW(log.count > 0);
}

SCENARIO(logging_callback_of_a_session) {
    Log log;
    Owned<OrtSessionOptions> options = session_options();
    MUST(SetUserLoggingFunction(options, record, &log));
    MUST(SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_INFO));
    open_and_run(quiet_env(), options);
    SHOW(log.count > 0);
    SHOW(log.incomplete);
}

SCENARIO(global_thread_pools) {
    Owned<OrtThreadingOptions> threading;
    MUST(CreateThreadingOptions(threading.out()));
    TRY(SetGlobalIntraOpNumThreads(threading, 2));
    TRY(SetGlobalInterOpNumThreads(threading, 1));
    TRY(SetGlobalSpinControl(threading, 0));
    TRY(SetGlobalSpinControl(threading, 7));
    TRY(SetGlobalDenormalAsZero(threading));
    Owned<OrtSessionOptions> options = session_options(0);
    TRY(DisablePerSessionThreads(options));

    Owned<OrtEnv> env;
    MUST(CreateEnvWithGlobalThreadPools(ORT_LOGGING_LEVEL_FATAL, "pools", threading, env.out()));
    open_and_run(env, options);
    Log log;
    MUST(CreateEnvWithCustomLoggerAndGlobalThreadPools(record, &log, ORT_LOGGING_LEVEL_INFO, "pools", threading,
                                                       env.out()));
    threading.reset();
    open_and_run(env, options);
    env.reset();
    SHOW(log.count > 0);
}

SCENARIO(cpu_provider) {
    char **providers;
    int count;
    MUST(GetAvailableProviders(&providers, &count));
    SHOW(providers[count - 1]);
    TRY(ReleaseAvailableProviders(providers, count));

    Owned<OrtEnv> env = quiet_env();
    Owned<OrtSessionOptions> options = session_options();
    report("append", OrtSessionOptionsAppendExecutionProvider_CPU(options, 1));
    open_and_run(env, options);
}

SCENARIO(environment_from_options) {
    Log log;
    OrtEnvCreationOptions options = {};
    options.version = ORT_API_VERSION;
    options.logging_severity_level = ORT_LOGGING_LEVEL_INFO;
    options.log_id = "mine";
    options.custom_logging_function = record;
    options.custom_logging_param = &log;
    Owned<OrtEnv> env;
    MUST(CreateEnvWithOptions(&options, env.out()));
    open_and_run(env, session_options());
    env.reset();
    SHOW(log.count > 0);
}

static void show_pairs(const OrtKeyValuePairs *pairs) {
    const char *const *keys, *const *values;
    size_t count;
    api->GetKeyValuePairs(pairs, &keys, &values, &count);
    SHOW(count);
    for (size_t i = 0; i < count; i++) {
        show(keys[i], values[i]);
    }
}

SCENARIO(keys_and_values) {
    OrtKeyValuePairs *pairs;
    api->CreateKeyValuePairs(&pairs);
    show_pairs(pairs);
    for (const char *key : {"a", "b", "c"}) {
        api->AddKeyValuePair(pairs, std::string(key).c_str(), "first");
    }
    api->AddKeyValuePair(pairs, "c", "second");
    api->RemoveKeyValuePair(pairs, "a");
    api->RemoveKeyValuePair(pairs, "absent");
    show_pairs(pairs);
    SHOW(api->GetKeyValue(pairs, "c"));
    SHOW(api->GetKeyValue(pairs, "a"));
    api->ReleaseKeyValuePairs(pairs);

    Owned<OrtSessionOptions> options = session_options();
    MUST(AddSessionConfigEntry(options, "mine", "a value"));
    MUST(GetSessionOptionsConfigEntries(options, &pairs));
    options.reset();
    show_pairs(pairs);
    api->ReleaseKeyValuePairs(pairs);
}
