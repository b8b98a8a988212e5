/* The config's keys, and setting one from text or from JSON. */
#ifndef MIAI_CONFIG_KEYS_H
#define MIAI_CONFIG_KEYS_H

#include "core/base/json.h"
#include "core/base/suggest.h"
#include "core/config/config.h"

/* Offers the backends' keys as corrections of an unknown key. The caller supplies this, as it has to load plugins. */
typedef void (*key_offerer)(suggestion *best, const miai_config *config);

/* Both change the config only on success. `value->string` is the key, and `file` must be in the config's arena. */
miai_status config_set_text(miai_config *config, const char *key, const char *value, key_offerer backend_keys,
                            miai_error *error);
miai_status config_set_json(miai_config *config, const cJSON *value, const char *file, key_offerer backend_keys,
                            miai_error *error);

/* The position of `value` among choices such as "full|half"; or -1, with an error that lists them. */
int config_choose(const char *key, const char *value, const char *choices, miai_error *error);

/* Offers "OWNER.key" for each of the options that an importer or a backend declares. */
void config_offer_options(suggestion *best, const char *owner, const miai_option *options);

/* Appends to `error` the known key that is nearest to `key`, if one is near. */
void config_suggest_key(const miai_config *config, const char *key, key_offerer backend_keys, miai_error *error);

/* Fails with "unknown key" and that suggestion. */
miai_status config_refuse_key(const miai_config *config, const char *key, key_offerer backend_keys, miai_error *error);

#endif
