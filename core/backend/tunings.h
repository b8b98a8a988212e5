/* Reading a device's stored tunings; docs/tuning.md describes the files. No fault in them is an error. */
#ifndef MIAI_BACKEND_TUNINGS_H
#define MIAI_BACKEND_TUNINGS_H

#include "core/backend/knobs.h"
#include "core/base/map.h"

#define TUNINGS_VERSION_KEY "miai_tunings"
#define TUNINGS_VERSION 1

struct backend;

typedef struct tuning_file {
    const char *path; /* NULL if there is no such folder */
    cJSON *root;      /* NULL if it is missing or unusable */
    map by_shape;
} tuning_file;

/* Zero is a store that has not been read. Only a thread that may compile on the backend may use it. */
typedef struct tuning_store {
    bool is_loaded;
    bool has_warned;
    const char *folder; /* the user's, or NULL */
    cJSON *target;      /* the fields by which an entry belongs to this backend, as it is open now */
    tuning_file user;
    tuning_file system;

    bool withheld;       /* for now, answer with the defaults */
    size_t answer_count; /* nodes that were given an entry */
    bool ran_out;        /* of memory, so that a node may have missed its entry */
    arena memory;
} tuning_store;

/* Reads the files, the first time. It is false only when out of memory. */
bool tunings_load(struct backend *owner);
void tunings_free(tuning_store *store);

/* MIAI_ERROR_UNSUPPORTED means that a newer miai wrote it, and MIAI_ERROR_CONFIG that it is damaged. */
cJSON *tunings_parse(const char *path, const void *text, size_t size, miai_error *error);

/* The first field of `wanted` that `entry` does not have with that value, or NULL. */
const char *tuning_differs(const cJSON *entry, const cJSON *wanted);

typedef struct tuning_match {
    bool found;
    bool pinned; /* in the user's file */
    knob_values values;
    const char *stale; /* "build" or "driver", if an entry was passed over for that */
    const char *path;  /* of the entry that was found, or else of the stale one */
} tuning_match;

/* What a loaded store has for this shape at this batch. */
tuning_match tunings_find(struct backend *owner, const char *signature, int64_t batch, const knob_list *list);

/* The knob_chooser of a session; `user` is the backend. */
void tunings_choose(void *user, const miai_node *node, const miai_knob *knobs, size_t knob_count, int64_t *values);

/* A warning the first time, and a debug message after that. */
void tunings_warn(struct backend *owner, const char *format, ...) MIAI_PRINTF(2, 3);

#endif
