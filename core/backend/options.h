/* NAME.key settings, which importers and backends declare. Only the plugin loader can learn a backend's. */
#ifndef MIAI_BACKEND_OPTIONS_H
#define MIAI_BACKEND_OPTIONS_H

#include <miai/miai.h>

/* Checks each NAME.key of `config`, which may be NULL, against what NAME declares. Loads plugins to ask them. */
miai_status options_check(const miai_config *config, miai_error *error);

#endif
