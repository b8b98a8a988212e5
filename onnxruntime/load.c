/* Making a session: the config, the model, and what the log is told about them. */
#include "env.h"
#include "lock.h"
#include "options.h"
#include "session.h"
#include "status.h"

#include <miai/tools.h>

#include <cJSON.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DATA_FOLDER_ENTRY "session.model_external_initializers_file_folder_path"

/* A path, or else bytes. */
typedef struct model_file {
    const char *path;
    const void *data;
    size_t size;
} model_file;

static OrtStatus *set_up_logger(OrtSession *session, const OrtEnv *env, const logger *own) {
    logger shared = env_logger(env);
    session->log.function = own->function ? own->function : shared.function;
    session->log.user = own->function ? own->user : shared.user;
    session->log.level = own->level >= 0 ? own->level : shared.level;
    return text_replace(&session->log.id, own->id ? own->id : shared.id);
}

/* The program's thread count holds unless the user set one. */
static bool choose_threads(miai_config *config, const OrtEnv *env, const OrtSessionOptions *options,
                           miai_error *error) {
    if (miai_config_is_set(config, "threads")) {
        return true;
    }
    if (options->shares_threads) {
        miai_config_set_pool(config, env_pool(env));
        return true;
    }
    char digits[16];
    snprintf(digits, sizeof digits, "%d", options->threads > 0 ? options->threads : 0);
    return miai_config_set(config, "threads", digits, error) == MIAI_OK;
}

static miai_model *load_model(const model_file *file, const OrtSessionOptions *options, const miai_config *config,
                              miai_error *error) {
    miai_memory_file *files = calloc(options->files.count + 1, sizeof *files);
    miai_tensor *initializers = calloc(options->initializers.count + 1, sizeof *initializers);
    for (size_t i = 0; files && i < options->files.count; i++) {
        const miai_tensor *bytes = &options->files.values[i]->tensor;
        files[i] = (miai_memory_file){options->files.names[i], bytes->data, tensor_bytes(bytes)};
    }
    for (size_t i = 0; initializers && i < options->initializers.count; i++) {
        initializers[i] = options->initializers.values[i]->tensor;
        initializers[i].name = options->initializers.names[i];
    }
    miai_model_parts parts = {.size = MIAI_MODEL_PARTS_SIZE,
                              .path = file->path,
                              .data = file->data,
                              .data_size = file->size,
                              .files = files,
                              .file_count = options->files.count,
                              .folder = file->path ? NULL : ort_GetKeyValue(&options->entries, DATA_FOLDER_ENTRY),
                              .initializers = initializers,
                              .initializer_count = options->initializers.count};
    miai_model *model = NULL;
    if (files && initializers) {
        model = miai_model_load_parts(&parts, config, error);
    } else {
        *error = (miai_error){MIAI_ERROR_MEMORY, "out of memory"};
    }
    free(initializers);
    free(files);
    return model;
}

/* ONNX Runtime has a code for each of these faults. miai's status does not tell them apart, so its words do. */
static OrtStatus *status_of_loading(const model_file *file, const miai_error *error) {
    static const struct {
        miai_status status;
        const char *words;
        OrtErrorCode for_path, for_bytes;
    } faults[] = {
        {MIAI_ERROR_MODEL, "): it is empty", ORT_FAIL, ORT_INVALID_ARGUMENT},
        {MIAI_ERROR_MODEL, "do not parse", ORT_INVALID_PROTOBUF, ORT_INVALID_PROTOBUF},
        {MIAI_ERROR_MODEL, "none of the formats", ORT_INVALID_PROTOBUF, ORT_INVALID_PROTOBUF},
        {MIAI_ERROR_MODEL, "which nothing defines", ORT_INVALID_ARGUMENT, ORT_INVALID_ARGUMENT},
        {MIAI_ERROR_FILE, "cannot open", ORT_RUNTIME_EXCEPTION, ORT_RUNTIME_EXCEPTION}, /* external data */
    };
    if (error->status == MIAI_ERROR_FILE && file->path && access(file->path, F_OK) != 0) {
        return status_new(ORT_NO_SUCHFILE, "%s", error->message);
    }
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        if (error->status == faults[i].status && strstr(error->message, faults[i].words)) {
            return status_new(file->path ? faults[i].for_path : faults[i].for_bytes, "%s", error->message);
        }
    }
    return status_from_error(error);
}

/* Writes, for example, "opencl (NVIDIA H100), cpu (AMD EPYC)". */
static void describe_backends(const miai_session *session, char *text, size_t room) {
    char *json = miai_report_session(session, NULL);
    library_lock(); /* cJSON notes its last error in a global */
    cJSON *report = cJSON_Parse(json);
    library_unlock();
    const cJSON *backend = NULL;
    text[0] = '\0';
    cJSON_ArrayForEach(backend, cJSON_GetObjectItem(report, "backends")) {
        const char *device = cJSON_GetStringValue(cJSON_GetObjectItem(backend, "device"));
        size_t used = strlen(text);
        snprintf(text + used, room - used, "%s%s (%s)", used ? ", " : "",
                 cJSON_GetStringValue(cJSON_GetObjectItem(backend, "name")), device ? device : "default device");
    }
    cJSON_Delete(report);
    miai_text_free(json);
}

static bool is_granted(const char *provider, const char *backends) {
    bool is_cuda = strcmp(provider, "CUDA") == 0 || strcmp(provider, "CUDAExecutionProvider") == 0;
    return is_cuda && strncmp(backends, "cuda (", strlen("cuda (")) == 0;
}

static void log_choices(const OrtSession *session, const OrtSessionOptions *options) {
    char backends[1024];
    describe_backends(session->session, backends, sizeof backends);
    log_message(&session->log, ORT_LOGGING_LEVEL_INFO, "%s runs on miai's backend %s", session->label, backends);
    for (size_t i = 0; i < options->providers.count; i++) {
        if (!is_granted(options->providers.keys[i], backends)) {
            log_message(&session->log, ORT_LOGGING_LEVEL_WARNING,
                        "the program asked for provider %s; miai's config chose %s in its place",
                        options->providers.keys[i], backends);
        }
    }
    if (options->wants_profile) {
        log_message(&session->log, ORT_LOGGING_LEVEL_WARNING,
                    "no profile is written; use `miai exec --record` and `miai bench --profile`");
    }
    if (options->wants_model_file) {
        log_message(&session->log, ORT_LOGGING_LEVEL_WARNING, "no optimised model is written");
    }
}

static void link_session(OrtSession *session, const model_file *file, const OrtSessionOptions *options,
                         const miai_model *model, const miai_config *config) {
    bool has_other_parts = options->files.count > 0 || options->initializers.count > 0 ||
                           ort_GetKeyValue(&options->entries, DATA_FOLDER_ENTRY);
    model_file whole = has_other_parts ? (model_file){0} : *file;
    session->link = exec_link_open(session->label, model, session->session, config, whole.data, whole.size, whole.path);
}

static OrtStatus *open_model(OrtSession *session, const model_file *file, const OrtSessionOptions *options,
                             const miai_config *config) {
    miai_error error = {0};
    miai_model *model = load_model(file, options, config, &error);
    session->session = miai_session_new(model, config, &error);
    OrtStatus *status = session->session ? NULL : status_of_loading(file, &error);
    status = status ? status : text_replace(&session->metadata, miai_model_metadata_json(model));
    status = status ? status : session_list_ports(session);
    status = status ? status : session_fix_denoted_dims(session, &options->denoted_dims);
    const char *graph_name = miai_model_metadata_text(model, "onnx.graph_name");
    if (!status && !file->path && graph_name && *graph_name) {
        status = text_replace(&session->label, graph_name);
    }
    if (!status) {
        link_session(session, file, options, model, config);
        log_choices(session, options);
    } else if (!session->session) {
        exec_link_refused(session->label, error.message);
    }
    miai_model_free(model);
    return status;
}

static OrtStatus *open_session(OrtSession *session, const OrtEnv *env, const model_file *file,
                               const OrtSessionOptions *options) {
    OrtStatus *status = set_up_logger(session, env, &options->log);
    status = status ? status : text_replace(&session->label, file->path ? file->path : "a model in memory");
    if (status || !pairs_set_all(&session->fixed_dims, &options->fixed_dims)) {
        return status ? status : status_no_memory();
    }
    miai_error error;
    miai_config *config = exec_link_config(&error);
    if (config && choose_threads(config, env, options, &error)) {
        log_attach(&session->log, config);
        status = open_model(session, file, options, config);
    } else {
        exec_link_refused(session->label, error.message);
        status = status_from_error(&error);
    }
    miai_config_free(config);
    return status;
}

static OrtStatus *create_session(const OrtEnv *env, model_file file, const OrtSessionOptions *options,
                                 OrtSession **out) {
    *out = NULL;
    if (!env || (!file.path && !file.data)) {
        return status_new(ORT_INVALID_ARGUMENT, "a session needs an environment and a model");
    }
    OrtSession *session = session_new();
    if (!session) {
        return status_no_memory();
    }
    OrtStatus *status = open_session(session, env, &file, options_or_defaults(options));
    if (status) {
        session_release(session);
        return status;
    }
    *out = session;
    return NULL;
}

OrtStatus *ort_CreateSession(const OrtEnv *env, const char *path, const OrtSessionOptions *options, OrtSession **out) {
    return create_session(env, (model_file){.path = path}, options, out);
}

OrtStatus *ort_CreateSessionFromArray(const OrtEnv *env, const void *data, size_t size,
                                      const OrtSessionOptions *options, OrtSession **out) {
    return create_session(env, (model_file){.data = data, .size = size}, options, out);
}

OrtStatus *ort_CreateSessionWithPrepackedWeightsContainer(const OrtEnv *env, const char *path,
                                                          const OrtSessionOptions *options,
                                                          OrtPrepackedWeightsContainer *container, OrtSession **out) {
    (void)container;
    return ort_CreateSession(env, path, options, out);
}

OrtStatus *ort_CreateSessionFromArrayWithPrepackedWeightsContainer(const OrtEnv *env, const void *data, size_t size,
                                                                   const OrtSessionOptions *options,
                                                                   OrtPrepackedWeightsContainer *container,
                                                                   OrtSession **out) {
    (void)container;
    return ort_CreateSessionFromArray(env, data, size, options, out);
}
