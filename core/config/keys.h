/* What config.c, config_keys.c and config_options.c share. */
#ifndef MIAI_CONFIG_KEYS_H
#define MIAI_CONFIG_KEYS_H

#include "core/base/suggest.h"
#include "core/config/config.h"

/* A copy in the config's arena, with room for one more item. NULL when out of memory. */
void *config_copy_array(miai_config *config, const void *items, size_t count, size_t size);

/* `name` in the folder that an XDG variable gives, or else in ~/`under_home`. NULL if there is no home, or if
 * `memory` ran out. */
const char *config_user_path(arena *memory, const char *variable, const char *under_home, const char *name);

/* The position of `value` among choices such as "full|half"; or -1, with an error that lists them. */
int config_choose(const char *key, const char *value, const char *choices, miai_error *error);

/* Offers the keys that have no NAME in front. */
void config_offer_own_keys(suggestion *best);

/* Fails for `key`, with the nearest of the keys of the core, the importers and the backends. */
miai_status config_refuse_key(const miai_config *config, const char *key, miai_error *error);

#endif
