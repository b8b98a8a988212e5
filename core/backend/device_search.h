/* Opening the first device that works, among those of one backend or several. */
#ifndef MIAI_BACKEND_DEVICE_SEARCH_H
#define MIAI_BACKEND_DEVICE_SEARCH_H

#include "core/backend/backend.h"

typedef struct search_entry {
    backend *loaded;
    bool is_probed; /* its devices are those of its probe, and its driver has not started */

    /* The search's own. */
    bool is_prepared;
    device_set untried;
} search_entry;

typedef struct device_search {
    search_entry *entries;
    size_t count;
    const char *wanted; /* as for backend_match_devices */
    miai_device_kind weakest;
    miai_error failures; /* a line for each device that did not open, and the status of the first */
} device_search;

/*
 * Tries the strongest kind first, and within a kind the order of the entries and their devices. Returns the entry whose
 * backend is now open, or NULL. `failures` stays empty if no device matched.
 */
search_entry *device_search_open(device_search *search, miai_pool *pool);

/* backend_open, which in reproducible mode refuses a backend or a device that cannot serve it. */
miai_status backend_open_checked(backend *loaded, const miai_device_info *device, miai_pool *pool, miai_error *error);

#endif
