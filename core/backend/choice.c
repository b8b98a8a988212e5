#include "core/backend/choice.h"

#include "core/backend/arithmetic.h"
#include "core/backend/device_search.h"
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

static void warn_of_failures(const device_search *search, const miai_config *config) {
    if (search->failures.status != MIAI_OK) {
        log_with_cause(&config->log, MIAI_LOG_WARNING, &search->failures, "passing over a device: ");
    }
}

static miai_status open_device(backend *loaded, const char *wanted, miai_pool *pool, miai_error *error) {
    device_search search = {.entries = &(search_entry){.loaded = loaded}, .count = 1, .wanted = wanted};
    if (device_search_open(&search, pool)) {
        warn_of_failures(&search, loaded->config);
        return MIAI_OK;
    }
    if (search.failures.status != MIAI_OK) {
        return error_copy(error, &search.failures);
    }
    error_set(error, MIAI_ERROR_BACKEND, "backend '%s' has no device '%s'. It has:", loaded->plugin.table.name, wanted);
    for (size_t i = 0; i < loaded->device_count; i++) {
        error_append(error, "\n  %zu: %s", i, loaded->devices[i].name);
    }
    return MIAI_ERROR_BACKEND;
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

/* What `auto` may choose from. */
typedef struct candidates {
    device_search gpus;
    backend *gpu; /* the one of those that opened */
    backend *host;
    miai_error passed_over; /* why backends were rejected, one reason a line */
    arena memory;
} candidates;

static bool is_host(const backend *loaded) {
    return backend_match_devices(loaded, NULL, MIAI_DEVICE_HOST) &&
           !backend_match_devices(loaded, NULL, MIAI_DEVICE_INTEGRATED_GPU);
}

static void consider(candidates *found, backend *loaded) {
    device_search *gpus = &found->gpus;
    miai_error cause;
    if (backend_match_devices(loaded, gpus->wanted, gpus->weakest)) {
        gpus->entries[gpus->count++] = (search_entry){.loaded = loaded, .is_probed = backend_has_probe(loaded)};
    } else if (found->host || !is_host(loaded)) {
        backend_free(loaded);
    } else if (arithmetic_check_version(loaded, &cause) == MIAI_OK) {
        found->host = loaded;
    } else {
        log_with_cause(&loaded->config->log, MIAI_LOG_WARNING, &cause, "passing over a backend: ");
        backend_free(loaded);
    }
}

static miai_status find_candidates(const miai_config *config, candidates *found, miai_error *error) {
    const char **names = NULL;
    size_t count = 0;
    miai_status status = plugin_list(config, &found->memory, &names, &count, error);
    if (status == MIAI_OK && !(found->gpus.entries = arena_alloc(&found->memory, count, sizeof(search_entry)))) {
        return error_no_memory(error);
    }
    for (size_t i = 0; status == MIAI_OK && i < count; i++) {
        miai_error cause;
        backend *loaded = load_candidate(config, names[i], &cause);
        if (loaded) {
            consider(found, loaded);
        } else if (cause.status == MIAI_ERROR_MEMORY) {
            status = error_copy(error, &cause);
        } else {
            log_with_cause(&config->log, MIAI_LOG_DEBUG, &cause, "auto: ");
            error_append(&found->passed_over, "\n%s", cause.message);
        }
    }
    return status;
}

/* If no GPU opens, that is only a warning, unless the user named one. */
static miai_status open_gpu(const miai_config *config, candidates *found, miai_pool *pool, miai_error *error) {
    const miai_error *failures = &found->gpus.failures;
    search_entry *opened = device_search_open(&found->gpus, pool);
    if (opened) {
        warn_of_failures(&found->gpus, config);
        found->gpu = opened->loaded;
        opened->loaded = NULL;
    } else if (failures->status != MIAI_OK && config->device) {
        return error_copy(error, failures);
    } else if (failures->status != MIAI_OK) {
        log_with_cause(&config->log, MIAI_LOG_WARNING, failures, "not using the GPU: ");
    }
    return MIAI_OK;
}

static miai_status open_candidate(backend *loaded, const char *wanted, miai_pool *pool, miai_error *error) {
    miai_status status = backend_has_probe(loaded) ? backend_list_devices(loaded, error) : MIAI_OK;
    return status == MIAI_OK ? open_device(loaded, wanted, pool, error) : status;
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
    /* An integrated GPU is taken only if `device` asks for it. */
    miai_device_kind weakest = config->device ? MIAI_DEVICE_INTEGRATED_GPU : MIAI_DEVICE_UNIFIED_GPU;
    candidates found = {.gpus = {.wanted = config->device, .weakest = weakest}};
    miai_status status = find_candidates(config, &found, error);
    status = status == MIAI_OK ? open_gpu(config, &found, pool, error) : status;
    status = status == MIAI_OK ? open_host(config, &found, pool, error) : status;
    for (size_t i = 0; i < found.gpus.count; i++) {
        backend_free(found.gpus.entries[i].loaded);
    }
    arena_free(&found.memory);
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
