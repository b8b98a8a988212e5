/* Where miai looks for its config file, cache, tunings and plugins. Returned text is in `memory`, or static. */
#ifndef MIAI_CONFIG_PATHS_H
#define MIAI_CONFIG_PATHS_H

#include "core/config/config.h"

/* The first of: the cache_dir key, $MIAI_CACHE_DIR, $XDG_CACHE_HOME/miai and ~/.cache/miai. NULL if there is none, or
 * if `memory` ran out. */
const char *config_cache_dir(const miai_config *config, arena *memory);

/* The user's config file if that exists, or else the system's, which may be missing too. Check `memory->ran_out`. */
const char *config_default_file(arena *memory);

/* The folder of machine-wide tunings. */
const char *config_system_tunings_dir(void);

/* The folders that are searched for plugins, in order. */
miai_status config_plugin_folders(const miai_config *config, arena *memory, const char ***folders, size_t *count,
                                  miai_error *error);

/* Expands a leading "~", as no shell does so in a file or after "KEY=". If the path was read from `file`, a relative
 * path starts in that file's folder. NULL when out of memory. */
const char *config_resolve_path(arena *memory, const char *path, const char *file);

#endif
