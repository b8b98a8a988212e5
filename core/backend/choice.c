#include "core/backend/choice.h"

#include "core/backend/arithmetic.h"
#include "core/backend/probe.h"
#include "core/base/error.h"
#include "plugins/cpu/reference/reference.h"

static backend *load_with_devices(const miai_config *config, const char *name, miai_error *error) {
    backend *loaded = backend_load(config, name, error);
    if (loaded && backend_list_devices(loaded, error) != MIAI_OK) {
        backend_free(loaded);
        return NULL;
    }
    return loaded;
}

miai_status backend_open_checked(backend *loaded, const miai_device_info *device, miai_pool *pool, miai_error *error) {
    miai_status status = arithmetic_check_version(loaded, error);
    status = status == MIAI_OK ? backend_open(loaded, device, pool, error) : status;
    return status == MIAI_OK ? arithmetic_check_device(loaded, error) : status;
}

static miai_status open_device(backend *loaded, const char *wanted, miai_pool *pool, miai_error *error) {
    const char *name = loaded->plugin.table.name;
    const miai_device_info *device = backend_find_device(loaded, wanted);
    if (!device) {
        error_set(error, MIAI_ERROR_BACKEND, "backend '%s' has no device '%s'. It has:", name, wanted);
        for (size_t i = 0; i < loaded->device_count; i++) {
            error_append(error, "\n  %zu: %s", i, loaded->devices[i].name);
        }
        return MIAI_ERROR_BACKEND;
    }
    log_message(&loaded->config->log, MIAI_LOG_DEBUG, "%s: taking %s, %s", name, device->name,
                wanted ? "as `device` says" : "the first of its strongest kind");
    return backend_open_checked(loaded, device, pool, error);
}

static miai_status open_named(const miai_config *config, const char *name, const char *device, miai_pool *pool,
                              backend **opened, size_t *count, miai_error *error) {
    miai_error cause;
    backend *loaded = load_with_devices(config, name, &cause);
    if (!loaded) {
        return error_copy(error, &cause);
    }
    opened[(*count)++] = loaded;
    return open_device(loaded, device, pool, error);
}

/* A plugin with a probe starts no driver in this process until it is chosen. */
static backend *load_candidate(const miai_config *config, const char *name, miai_error *error) {
    backend *loaded = backend_load(config, name, error);
    if (!loaded) {
        return NULL;
    }
    bool has_probe = backend_has_probe(loaded);
    miai_status status = has_probe ? backend_probe_devices(loaded, error) : backend_list_devices(loaded, error);
    if (status == MIAI_ERROR_BACKEND && has_probe) {
        log_with_cause(&config->log, MIAI_LOG_WARNING, error, "not looking for a GPU on backend '%s': ", name);
    }
    if (status == MIAI_OK && loaded->device_count == 0) {
        status = error_set(error, MIAI_ERROR_BACKEND, "backend '%s': it found no device", name);
    }
    if (status != MIAI_OK) {
        backend_free(loaded);
        return NULL;
    }
    return loaded;
}

static miai_status open_candidate(backend *loaded, const char *wanted, miai_pool *pool, miai_error *error) {
    miai_status status = backend_has_probe(loaded) ? backend_list_devices(loaded, error) : MIAI_OK;
    return status == MIAI_OK ? open_device(loaded, wanted, pool, error) : status;
}

/* What `auto` may choose from. */
typedef struct candidates {
    backend *gpu;
    backend *host;
    miai_error passed_over; /* why backends were rejected, one reason a line */
} candidates;

static miai_device_kind best_kind(const backend *loaded, const char *wanted) {
    const miai_device_info *device = loaded ? backend_find_device(loaded, wanted) : NULL;
    return device ? device->kind : MIAI_DEVICE_OTHER;
}

/* An integrated GPU is taken only if `device` asks for it. */
static void consider(candidates *found, backend *loaded, const char *wanted) {
    miai_device_kind kind = best_kind(loaded, wanted);
    miai_device_kind least = wanted ? MIAI_DEVICE_INTEGRATED_GPU : MIAI_DEVICE_UNIFIED_GPU;
    bool is_best_gpu = kind >= least && kind > best_kind(found->gpu, wanted);
    bool is_first_host = !found->host && best_kind(loaded, NULL) == MIAI_DEVICE_HOST;
    miai_error cause;
    if ((is_best_gpu || is_first_host) && arithmetic_check_version(loaded, &cause) != MIAI_OK) {
        log_with_cause(&loaded->config->log, MIAI_LOG_WARNING, &cause, "passing over a backend: ");
        backend_free(loaded);
    } else if (is_best_gpu) {
        backend_free(found->gpu);
        found->gpu = loaded;
    } else if (is_first_host) {
        found->host = loaded;
    } else {
        backend_free(loaded);
    }
}

static miai_status find_candidates(const miai_config *config, candidates *found, miai_error *error) {
    arena memory = {0};
    const char **names = NULL;
    size_t count = 0;
    miai_status status = plugin_list(config, &memory, &names, &count, error);
    for (size_t i = 0; status == MIAI_OK && i < count; i++) {
        miai_error cause;
        backend *loaded = load_candidate(config, names[i], &cause);
        if (loaded) {
            consider(found, loaded, config->device);
        } else if (cause.status == MIAI_ERROR_MEMORY) {
            status = error_copy(error, &cause);
        } else {
            log_with_cause(&config->log, MIAI_LOG_DEBUG, &cause, "auto: ");
            error_append(&found->passed_over, "\n%s", cause.message);
        }
    }
    arena_free(&memory);
    return status;
}

/* A GPU that fails to open is skipped with a warning, unless the user named it. */
static miai_status open_gpu(const miai_config *config, candidates *found, miai_pool *pool, miai_error *error) {
    miai_error cause;
    if (!found->gpu || open_candidate(found->gpu, config->device, pool, &cause) == MIAI_OK) {
        return MIAI_OK;
    }
    if (config->device) {
        return error_copy(error, &cause);
    }
    log_with_cause(&config->log, MIAI_LOG_WARNING, &cause, "not using the GPU: ");
    backend_free(found->gpu);
    found->gpu = NULL;
    return MIAI_OK;
}

/* In reproducible mode the processor may be refused like a GPU. */
static miai_status open_host(const miai_config *config, candidates *found, miai_pool *pool, miai_error *error) {
    miai_error cause;
    const char *wanted = found->gpu ? NULL : config->device;
    if (!found->host || open_candidate(found->host, wanted, pool, &cause) == MIAI_OK) {
        return MIAI_OK;
    }
    if (!config->reproducible || wanted || cause.status != MIAI_ERROR_BACKEND) {
        return error_copy(error, &cause);
    }
    log_with_cause(&config->log, MIAI_LOG_WARNING, &cause, "passing over a backend: ");
    backend_free(found->host);
    found->host = NULL;
    return MIAI_OK;
}

static miai_status open_automatic(const miai_config *config, miai_pool *pool, backend **opened, size_t *count,
                                  miai_error *error) {
    candidates found = {0};
    miai_status status = find_candidates(config, &found, error);
    status = status == MIAI_OK ? open_gpu(config, &found, pool, error) : status;
    status = status == MIAI_OK ? open_host(config, &found, pool, error) : status;
    if (found.gpu) {
        opened[(*count)++] = found.gpu;
    }
    if (found.host) {
        opened[(*count)++] = found.host;
    }
    if (status != MIAI_OK || *count > 0) {
        return status;
    }
    log_with_cause(&config->log, MIAI_LOG_WARNING, &found.passed_over,
                   "no fast backend was found, so this runs on the slow '%s'", reference_backend.name);
    return open_named(config, reference_backend.name, config->device, pool, opened, count, error);
}

miai_status backends_open(const miai_config *config, miai_pool *pool, backend *opened[LIMIT_BACKENDS], size_t *count,
                          miai_error *error) {
    *count = 0;
    if (config->reproducible && config->precision != MIAI_PRECISION_FULL) {
        return error_set(
            error, MIAI_ERROR_CONFIG,
            "precision half is not reproducible, since each backend rounds in its own way; use precision full");
    }
    if (config->backend_count == 0) {
        return open_automatic(config, pool, opened, count, error);
    }
    miai_status status = MIAI_OK;
    for (size_t i = 0; status == MIAI_OK && i < config->backend_count; i++) {
        status = open_named(config, config->backends[i], i == 0 ? config->device : NULL, pool, opened, count, error);
    }
    return status;
}
