/* Finding and loading backends. */
#ifndef MIAI_BACKEND_PLUGIN_H
#define MIAI_BACKEND_PLUGIN_H

#include "core/base/arena.h"

#include <miai/backend.h>
#include <miai/miai.h>

typedef struct plugin {
    miai_backend table; /* a full-size copy, in which slots that the plugin is too old for are NULL */
    char path[1024];    /* empty for a backend that is part of the program */
} plugin;

/* Copies a backend's table. Refuses one of another major ABI, or one that lacks a required slot. */
miai_status plugin_adopt(const miai_backend *table, plugin *result, miai_error *error);

/* Looks among the config's added backends, then `reference`, then along the search path.
 * A failure lists each path tried, with the reason. */
miai_status plugin_load(const miai_config *config, const char *name, plugin *result, miai_error *error);

/* The distinct names of all backends that can be found, loadable or not. The list is in `memory`. */
miai_status plugin_list(const miai_config *config, arena *memory, const char ***names, size_t *count,
                        miai_error *error);

#endif
