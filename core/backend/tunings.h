/* Reading a device's stored tunings. A damaged file or entry causes a warning, never an error. */
#ifndef MIAI_BACKEND_TUNINGS_H
#define MIAI_BACKEND_TUNINGS_H

#include "core/backend/knobs.h"
#include "core/base/map.h"

#include <miai/miai.h>

#define TUNINGS_VERSION_KEY "miai_tunings"
#define TUNINGS_VERSION 1

/* The opened backend whose tunings a store holds. The pointers are borrowed from that backend. */
typedef struct tuning_setup {
    const char *backend_name;
    const miai_device_info *device;
    const miai_opened *opened;
    const miai_config *config;
    const miai_host *host; /* for its log and its thread count */
} tuning_setup;

typedef struct tuning_file {
    const char *path; /* NULL if there is no such folder */
    cJSON *root;      /* NULL if it is missing or unusable */
    map by_shape;
} tuning_file;

/* Set `setup` and zero the rest. Only the thread that is compiling on the backend may use its store. */
typedef struct tuning_store {
    tuning_setup setup;
    bool is_loaded;
    bool has_warned;
    const char *folder; /* the user's, or NULL */
    cJSON *target;      /* the fields that an entry must match to apply to this setup */
    tuning_file user;
    tuning_file system;

    bool withheld;       /* while set, tunings_choose leaves the defaults */
    size_t answer_count; /* nodes that were given an entry */

    /* A backend that builds a node again asks twice in a row. */
    const miai_node *last_answered;
    bool ran_out; /* memory ran out, so a node may have missed its entry */
    arena memory;
} tuning_store;

/* Reads the files, unless that has been done. Returns false only when out of memory. */
bool tunings_load(tuning_store *store);
void tunings_free(tuning_store *store);

/* Parses a file. Fails with MIAI_ERROR_UNSUPPORTED if a newer miai wrote it, or MIAI_ERROR_CONFIG if it is damaged. */
cJSON *tunings_parse(const char *path, const void *text, size_t size, miai_error *error);

/* The name of the first field of `wanted` whose value in `entry` differs, or NULL. */
const char *tuning_differs(const cJSON *entry, const cJSON *wanted);

typedef struct tuning_match {
    bool found;
    bool pinned; /* in the user's file */
    knob_values values;
    const char *stale; /* "build" or "driver", if an entry was passed over for that */
    const char *path;  /* of the entry that was found, or else of the stale one */
} tuning_match;

/* Looks up a node's signature and batch size in a loaded store. */
tuning_match tunings_find(tuning_store *store, const char *signature, int64_t batch, const knob_list *list);

/* Answers miai_host.choose from the store, which is `user`. */
void tunings_choose(void *user, const miai_node *node, const miai_knob *knobs, size_t knob_count, int64_t *values);

/* Logs a warning the first time, and a debug message after that. */
void tunings_warn(tuning_store *store, const char *format, ...) MIAI_PRINTF(2, 3);

#endif
