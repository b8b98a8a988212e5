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
    const char *file; /* where it was read; NULL if it was set by a call or a flag */
} config_option;

struct miai_config {
    const char *backends[LIMIT_BACKENDS]; /* distinct valid names; none means `auto` */
    size_t backend_count;
    const char *device; /* NULL: the backend's best */
    miai_precision precision;
    lowering_mode lowering;
    bool ignores_tunings;
    size_t threads;          /* 0: the CPUs that the process may use */
    size_t max_cached_plans; /* how many plans a session keeps, besides those that a context prepared */
    const char *cache_dir;   /* NULL: see config_cache_dir */
    const char **plugin_path;
    size_t plugin_path_count;
    config_option *options;
    size_t option_count;

    const miai_backend **added_backends;
    size_t added_backend_count;
    miai_pool *pool;           /* retained; may be NULL */
    file_list protected_files; /* inputs, which no output may replace */
    logger log;
    arena memory;
};

/* `config`, or the defaults if it is NULL. */
const miai_config *config_or_defaults(const miai_config *config);

/* The value of a whole NAME.key, or NULL. */
const char *config_option_value(const miai_config *config, const char *key);

/* The key, else $MIAI_CACHE_DIR, else $XDG_CACHE_HOME/miai, else ~/.cache/miai. NULL if there is none, or if
 * `memory` ran out. */
const char *config_cache_dir(const miai_config *config, arena *memory);

/* Holds each NAME.key to what importer or backend NAME declares. Loads plugins to ask them. */
miai_status config_check_options(const miai_config *config, miai_error *error);

#endif
