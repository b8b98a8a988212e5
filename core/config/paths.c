#include "core/config/paths.h"

#include "core/base/error.h"
#include "core/base/os/path.h"
#include "core/base/os/system.h"

#include <string.h>

#define SYSTEM_CONFIG MIAI_SYSCONF_DIR "/miai/config.json"
#define SYSTEM_TUNINGS MIAI_SYSCONF_DIR "/miai/tunings"

/* `name` in the folder that an XDG variable gives, or else in ~/`under_home`. NULL without a home, or without memory.
 */
static const char *user_path(arena *memory, const char *variable, const char *under_home, const char *name) {
    const char *folder = system_variable(variable);
    if (folder && path_is_absolute(folder)) { /* the XDG specification says to ignore a relative path */
        return path_join(memory, folder, name);
    }
    const char *home = system_variable("HOME");
    folder = home ? path_join(memory, home, under_home) : NULL;
    return folder ? path_join(memory, folder, name) : NULL;
}

const char *config_cache_dir(const miai_config *config, arena *memory) {
    const char *folder = config_or_defaults(config)->cache_dir;
    if (!folder) {
        folder = system_variable("MIAI_CACHE_DIR");
    }
    return folder ? arena_text(memory, folder) : user_path(memory, "XDG_CACHE_HOME", ".cache", "miai");
}

const char *config_default_file(arena *memory) {
    const char *own = user_path(memory, "XDG_CONFIG_HOME", ".config", "miai/config.json");
    return own && system_file_exists(own) ? own : SYSTEM_CONFIG;
}

const char *config_system_tunings_dir(void) {
    const char *folder = system_variable("MIAI_SYSTEM_TUNINGS");
    return folder ? folder : SYSTEM_TUNINGS;
}

/* A build that may be moved, such as the wheel's, names the folder relative to the library. NULL without memory. */
static const char *installed_plugin_folder(arena *memory) {
    const char *folder = MIAI_PLUGIN_DIR;
    return path_is_absolute(folder) ? folder : path_beside(memory, system_library_path(), folder);
}

miai_status config_plugin_folders(const miai_config *config, arena *memory, const char ***folders, size_t *count,
                                  miai_error *error) {
    const char *variable = system_variable("MIAI_PLUGIN_PATH");
    char *listed = arena_text(memory, variable ? variable : "");
    *folders = listed ? arena_alloc(memory, config->plugin_path_count + strlen(listed) + 1, sizeof(char *)) : NULL;
    *count = 0;
    if (!*folders) {
        return error_no_memory(error);
    }
    for (size_t i = 0; i < config->plugin_path_count; i++) {
        (*folders)[(*count)++] = config->plugin_path[i];
    }
    /* strtok_r skips empty entries, which in other search paths would mean the current folder. */
    char *rest = NULL;
    for (char *folder = strtok_r(listed, ":", &rest); folder; folder = strtok_r(NULL, ":", &rest)) {
        (*folders)[(*count)++] = folder;
    }
    const char *installed = installed_plugin_folder(memory);
    (*folders)[(*count)++] = installed;
    return installed ? MIAI_OK : error_no_memory(error);
}

const char *config_resolve_path(arena *memory, const char *path, const char *file) {
    const char *home = system_variable("HOME");
    if (home && path[0] == '~' && (path[1] == '/' || path[1] == '\0')) {
        return arena_format(memory, "%s%s", home, path + 1);
    }
    return file && !path_is_absolute(path) ? path_beside(memory, file, path) : path;
}
