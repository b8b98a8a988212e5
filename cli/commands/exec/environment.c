#define _GNU_SOURCE /* NOLINT: for dladdr */
#include "environment.h"

#include "exec_protocol.h"
#include "support/file_names.h"
#include "support/folders.h"
#include "support/platform.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#define LIBRARY_FILE "libonnxruntime.1.dylib"
#else
#define LIBRARY_FILE "libonnxruntime.so.1"
#endif

/* The dynamic loader splits its lists at these, or expands them, and has no way to quote them. */
#define LOADER_SYNTAX " :;$"

/* ---- The library ---- */

static char *resolve_if_it_has_library(const char *libmiai, const char *place) {
    char *folder = text_format("%.*s%s", (int)(strrchr(libmiai, '/') + 1 - libmiai), libmiai, place);
    char *file = path_in(folder, LIBRARY_FILE);
    char *found = platform_is_regular_file(file) ? realpath(folder, NULL) : NULL;
    free(file);
    free(folder);
    return found;
}

/* The search starts at the libmiai that this process loaded, so the two match, and an installation may be moved. */
char *environment_find_library(miai_error *error) {
    static const char *const places[] = {"miai/onnxruntime",         /* installed */
                                         "onnxruntime",              /* in the wheel */
                                         "../../onnxruntime/.libs"}; /* in the build tree */
    Dl_info loaded = {0};
    char *libmiai = path_absolute(dladdr(miai_version(), &loaded) ? loaded.dli_fname : "");
    char *found = NULL;
    for (size_t i = 0; !found && i < sizeof places / sizeof *places; i++) {
        found = resolve_if_it_has_library(libmiai, places[i]);
    }
    if (!found) {
        fail(error, "miai's ONNX Runtime library is not installed: there is no %s/" LIBRARY_FILE " beside %s",
             places[0], libmiai);
        error->status = MIAI_ERROR_BACKEND;
    }
    free(libmiai);
    return found;
}

/* The folder, or a link to it if the loader would misread its name. */
static char *name_for_loader(const char *folder, const char *spool_folder, miai_error *error) {
    if (!strpbrk(folder, LOADER_SYNTAX)) {
        return text_format("%s", folder);
    }
    char *link = path_in(spool_folder, "lib");
    if (strpbrk(link, LOADER_SYNTAX)) {
        fail(error,
             "the dynamic loader cannot take a path with a space, ':', ';' or '$', as both %s and %s have; set "
             "TMPDIR to a folder without one",
             folder, folder_for_temporary_files());
    } else if (symlink(folder, link) != 0) {
        fail(error, "%s: cannot make this link: %s", link, strerror(errno));
    } else {
        return link;
    }
    free(link);
    return NULL;
}

/* ---- Variables ---- */

/* Frees `value`. */
static void put(cJSON *variables, const char *name, char *value) {
    cJSON_AddStringToObject(variables, name, value);
    free(value);
}

static void put_first(cJSON *variables, const char *name, char *value) {
    const char *users = getenv(name);
    put(variables, name, users && *users ? text_format("%s:%s", value, users) : text_format("%s", value));
    free(value);
}

static void put_library(cJSON *variables, const char *folder) {
#ifdef __APPLE__
    put_first(variables, "DYLD_LIBRARY_PATH", text_format("%s", folder)); /* which comes before any rpath */
#else
    put_first(variables, "LD_LIBRARY_PATH", text_format("%s", folder));
    put_first(variables, "LD_PRELOAD", path_in(folder, LIBRARY_FILE)); /* an RPATH would beat the search path */
    /* Without this, a program that is built with AddressSanitizer refuses to start after any preloaded library. */
    put_first(variables, "ASAN_OPTIONS", text_format("verify_asan_link_order=0"));
#endif
    put(variables, "ORT_DYLIB_PATH", path_in(folder, LIBRARY_FILE)); /* for Rust's `ort` */
    put_first(variables, "PYTHONPATH", path_in(folder, "python"));
}

/* ---- Settings, with paths that still hold when the program changes its directory ---- */

/* With `is_key`, a path that starts at ~ is left for the library to expand. */
static char *absolute_paths(const char *text, const char *separators, bool is_key) {
    text_buffer result;
    FILE *stream = text_buffer_open(&result);
    char *copy = text_format("%s", text);
    char *rest = NULL;
    const char *before = "";
    for (char *path = strtok_r(copy, separators, &rest); path; path = strtok_r(NULL, separators, &rest)) {
        bool is_at_home = is_key && path[0] == '~' && (path[1] == '/' || path[1] == '\0');
        char *absolute = path_absolute(path);
        fprintf(stream, "%s%s", before, is_at_home ? path : absolute);
        before = separators;
        free(absolute);
    }
    free(copy);
    return text_buffer_close(&result);
}

static void put_path_variables(cJSON *variables, const char *config) {
    const char *const given[][3] = {
        {"MIAI_CONFIG", config, ""},
        {"MIAI_CACHE_DIR", getenv("MIAI_CACHE_DIR"), ""},
        {"MIAI_SYSTEM_TUNINGS", getenv("MIAI_SYSTEM_TUNINGS"), ""},
        {"MIAI_PLUGIN_PATH", getenv("MIAI_PLUGIN_PATH"), ":"},
    };
    for (size_t i = 0; i < sizeof given / sizeof *given; i++) {
        if (given[i][1]) {
            put(variables, given[i][0], absolute_paths(given[i][1], given[i][2], false));
        }
    }
}

/* KEY=VALUE, or NULL if the argument is no setting. */
static char *setting_of(const argument *item) {
    static const char *const path_keys[][2] = {{"cache_dir=", ""}, {"plugin_path=", ":"}};
    if (item->option->config_key) {
        return text_format("%s=%s", item->option->config_key, item->value);
    }
    if (strcmp(item->option->name, "--set") != 0) {
        return NULL;
    }
    for (size_t i = 0; i < sizeof path_keys / sizeof *path_keys; i++) {
        size_t length = strlen(path_keys[i][0]);
        if (strncmp(item->value, path_keys[i][0], length) == 0) {
            char *paths = absolute_paths(item->value + length, path_keys[i][1], true);
            char *pair = text_format("%s%s", path_keys[i][0], paths);
            free(paths);
            return pair;
        }
    }
    return text_format("%s", item->value);
}

static void put_settings(cJSON *variables, const argument_list *arguments) {
    char name[sizeof EXEC_SETTING_VARIABLE + 20];
    size_t count = 0;
    for (size_t i = 0; i < arguments->count; i++) {
        char *pair = setting_of(&arguments->items[i]);
        if (pair) {
            snprintf(name, sizeof name, EXEC_SETTING_VARIABLE, count++);
            put(variables, name, pair);
        }
    }
    snprintf(name, sizeof name, EXEC_SETTING_VARIABLE, count);
    cJSON_AddNullToObject(variables, name); /* an outer `miai exec` may have set it */
}

cJSON *environment_for_program(cli_job *job, const char *library_folder, const char *spool_folder) {
    char *folder = name_for_loader(library_folder, spool_folder, &job->error);
    if (!folder) {
        return NULL;
    }
    cJSON *variables = cJSON_CreateObject();
    put_library(variables, folder);
    put_path_variables(variables, job_named_config(job));
    put_settings(variables, &job->arguments);
    cJSON_AddStringToObject(variables, EXEC_FOLDER_VARIABLE, spool_folder);
    free(folder);
    return variables;
}
