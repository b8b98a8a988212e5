/* The settings behind miai_config. */
#ifndef MIAI_CONFIG_CONFIG_H
#define MIAI_CONFIG_CONFIG_H

#include "core/base/arena.h"
#include "core/base/limit.h"
#include "core/base/log.h"
#include "core/base/os/path.h"
#include "core/passes/lower/lower.h"

#include <miai/backend.h>

/* A NAME.key setting. */
typedef struct config_option {
    const char *key;
    const char *value;
    const char *file; /* the file that set it; NULL if a call or a flag did */
} config_option;

struct miai_config {
    const char *backends[LIMIT_BACKENDS]; /* distinct valid names; none means `auto` */
    size_t backend_count;
    const char *device; /* NULL: the backend's best */
    miai_precision precision;
    bool reproducible;
    lowering_mode lowering;
    bool ignores_tunings;
    bool keeps_sources;      /* of packed weights, in memory: `paging` is off */
    size_t threads;          /* 0: the CPUs that the process may use */
    size_t max_cached_plans; /* how many plans a session keeps, besides those that a context prepared */
    size_t plan_cache_mib;   /* and how much memory those may take */
    bool has_seed;           /* if not, each session takes a seed from the system */
    uint64_t seed;
    const char *cache_dir; /* NULL: see config_cache_dir */
    const char **plugin_path;
    size_t plugin_path_count;
    config_option *options;
    size_t option_count;
    uint32_t keys_set; /* a bit for each of the config's own keys that was given a value */

    const miai_backend **added_backends;
    size_t added_backend_count;
    miai_pool *pool;           /* retained; may be NULL */
    file_list protected_files; /* input files, which no output may overwrite */
    logger log;
    arena memory;
};

/* `config`, or the defaults if it is NULL. */
const miai_config *config_or_defaults(const miai_config *config);

/* The value of an option such as "cpu.isa", or NULL. */
const char *config_option_value(const miai_config *config, const char *key);

/* Whether `name` is short and made of a-z, 0-9, _ and -. */
bool config_is_backend_name(const char *name);

/* Records a backend whose table the caller has validated. Fails if another of that name was added. */
miai_status config_add_backend(miai_config *config, const miai_backend *backend, miai_error *error);

/* Copies an array into the config's arena, with room for one more item. NULL when out of memory. */
void *config_copy_array(miai_config *config, const void *items, size_t count, size_t size);

#endif
