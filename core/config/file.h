/* Reading a config file. */
#ifndef MIAI_CONFIG_FILE_H
#define MIAI_CONFIG_FILE_H

#include "core/config/keys.h"

/* Sets all of the file's keys, or none. A NULL `path` means the usual places, as for miai_config_read. */
miai_status config_read_file(miai_config *config, const char *path, key_offerer backend_keys, miai_error *error);

#endif
