#include "env.h"

#include "lock.h"
#include "pairs.h"
#include "status.h"

#include <stdlib.h>

struct OrtEnv {
    logger log;
    miai_pool *pool;
    size_t references;
};

struct OrtThreadingOptions {
    int threads;
};

static OrtEnv *current;

static void env_free(OrtEnv *env) {
    miai_pool_free(env->pool);
    free(env->log.id);
    free(env);
}

/* Programs rely on getting the same environment again, with the settings of the first call. */
static OrtEnv *adopt_or_share(OrtEnv *made) {
    library_lock();
    OrtEnv *env = current = current ? current : made;
    env->references++;
    library_unlock();
    if (env != made) {
        env_free(made);
    }
    return env;
}

OrtStatus *ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction function, void *user,
                                                             OrtLoggingLevel level, const char *id,
                                                             const OrtThreadingOptions *threading, OrtEnv **out) {
    OrtEnv *env = calloc(1, sizeof *env);
    if (!env) {
        return status_no_memory();
    }
    env->log = (logger){.function = function, .user = user, .level = (int)level};
    OrtStatus *status = text_replace(&env->log.id, id);
    if (!status && threading) {
        miai_error error;
        env->pool = miai_pool_new(threading->threads > 0 ? (size_t)threading->threads : 0, &error);
        status = env->pool ? NULL : status_from_error(&error);
    }
    if (status) {
        env_free(env);
        return status;
    }
    *out = adopt_or_share(env);
    return NULL;
}

OrtStatus *ort_CreateEnv(OrtLoggingLevel level, const char *id, OrtEnv **out) {
    return ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(NULL, NULL, level, id, NULL, out);
}

OrtStatus *ort_CreateEnvWithCustomLogger(OrtLoggingFunction function, void *user, OrtLoggingLevel level, const char *id,
                                         OrtEnv **out) {
    return ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(function, user, level, id, NULL, out);
}

OrtStatus *ort_CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char *id,
                                              const OrtThreadingOptions *threading, OrtEnv **out) {
    return ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(NULL, NULL, level, id, threading, out);
}

OrtStatus *ort_CreateEnvWithOptions(const OrtEnvCreationOptions *options, OrtEnv **out) {
    if (!options || options->logging_severity_level < ORT_LOGGING_LEVEL_VERBOSE ||
        options->logging_severity_level > ORT_LOGGING_LEVEL_FATAL) {
        return status_new(ORT_INVALID_ARGUMENT, "an environment needs options with a logging level from 0 to 4");
    }
    return ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(
        options->custom_logging_function, options->custom_logging_param,
        (OrtLoggingLevel)options->logging_severity_level, options->log_id, options->threading_options, out);
}

void ort_ReleaseEnv(OrtEnv *env) {
    if (!env) {
        return;
    }
    library_lock();
    bool is_last = --env->references == 0;
    current = is_last ? NULL : current;
    library_unlock();
    if (is_last) {
        env_free(env);
    }
}

OrtStatus *ort_UpdateEnvWithCustomLogLevel(OrtEnv *env, OrtLoggingLevel level) {
    library_lock();
    env->log.level = (int)level;
    library_unlock();
    return NULL;
}

logger env_logger(const OrtEnv *env) {
    library_lock();
    logger log = env->log;
    library_unlock();
    return log;
}

miai_pool *env_pool(const OrtEnv *env) {
    return env->pool;
}

OrtStatus *ort_CreateThreadingOptions(OrtThreadingOptions **out) {
    return status_if_null(*out = calloc(1, sizeof **out));
}

OrtStatus *ort_SetGlobalIntraOpNumThreads(OrtThreadingOptions *threading, int threads) {
    threading->threads = threads;
    return NULL;
}

/* miai's pool decides for itself how long to spin, so a valid setting changes nothing. */
OrtStatus *ort_SetGlobalSpinControl(OrtThreadingOptions *threading, int spins) {
    (void)threading;
    return spins == 0 || spins == 1 ? NULL : status_new(ORT_INVALID_ARGUMENT, "spinning is 0 or 1, not %d", spins);
}

void ort_ReleaseThreadingOptions(OrtThreadingOptions *threading) {
    free(threading);
}
