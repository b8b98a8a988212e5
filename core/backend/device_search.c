#include "core/backend/device_search.h"

#include "core/backend/arithmetic.h"
#include "core/base/error.h"

#include <string.h>

/* Both list an NVIDIA card, by the same name, and only the first reaches its tensor cores. */
#define VENDORS_BACKEND "cuda"
#define PORTABLE_BACKEND "opencl"

typedef struct place {
    search_entry *entry; /* NULL for none */
    size_t index;
} place;

miai_status backend_open_checked(backend *loaded, const miai_device_info *device, miai_pool *pool, miai_error *error) {
    miai_status status = arithmetic_check_version(loaded, error);
    status = status == MIAI_OK ? backend_open(loaded, device, pool, error) : status;
    return status == MIAI_OK ? arithmetic_check_device(loaded, error) : status;
}

static const miai_device_info *device_at(place at) {
    return &at.entry->loaded->devices[at.index];
}

static const char *backend_name(const search_entry *entry) {
    return entry->loaded->plugin.table.name;
}

/* The strongest untried device of an entry that has this name, or any name if it is NULL. */
static place best_of(search_entry *entry, const char *name) {
    place best = {0};
    for (place at = {entry, 0}; at.index < entry->loaded->device_count; at.index++) {
        if ((entry->untried & DEVICE_BIT(at.index)) && (!name || strcmp(device_at(at)->name, name) == 0) &&
            (!best.entry || device_at(at)->kind > device_at(best)->kind)) {
            best = at;
        }
    }
    return best;
}

static place best_elsewhere(const device_search *search, const search_entry *skipped, const char *name) {
    place best = {0};
    for (search_entry *entry = search->entries; entry < search->entries + search->count; entry++) {
        place at = entry == skipped ? (place){0} : best_of(entry, name);
        if (at.entry && (!best.entry || device_at(at)->kind > device_at(best)->kind)) {
            best = at;
        }
    }
    return best;
}

/* A card that failed on one backend is tried on the others before the next card is. */
static place next_place(const device_search *search, const search_entry *failed, const char *failed_name) {
    place next = failed ? best_elsewhere(search, failed, failed_name) : (place){0};
    next = next.entry ? next : best_elsewhere(search, NULL, NULL);
    if (!next.entry || strcmp(backend_name(next.entry), PORTABLE_BACKEND) != 0) {
        return next;
    }
    for (search_entry *entry = search->entries; entry < search->entries + search->count; entry++) {
        place same_card = best_of(entry, device_at(next)->name);
        if (same_card.entry && entry != failed && strcmp(backend_name(entry), VENDORS_BACKEND) == 0) {
            return same_card;
        }
    }
    return next;
}

/* What holds for all of a backend's devices. Listing may number them otherwise than the probe did. */
static miai_status prepare(const device_search *search, search_entry *entry, miai_error *error) {
    miai_status status = arithmetic_check_version(entry->loaded, error);
    status = status == MIAI_OK && entry->is_probed ? backend_list_devices(entry->loaded, error) : status;
    entry->is_prepared = true;
    entry->untried = status == MIAI_OK ? backend_match_devices(entry->loaded, search->wanted, search->weakest) : 0;
    if (status == MIAI_OK && !entry->untried) {
        return error_set(error, MIAI_ERROR_BACKEND, "backend '%s' does not list the device that its probe found",
                         backend_name(entry));
    }
    return status;
}

static miai_status try_device(const device_search *search, place at, miai_pool *pool, miai_error *error) {
    backend *loaded = at.entry->loaded;
    const char *unasked = search->failures.status == MIAI_OK ? "the first of its strongest kind" : "the next in turn";
    log_message(&loaded->config->log, MIAI_LOG_DEBUG, "%s: taking %s, %s", backend_name(at.entry), device_at(at)->name,
                search->wanted ? "as `device` says" : unasked);
    at.entry->untried &= ~DEVICE_BIT(at.index);
    miai_status status = backend_open_checked(loaded, device_at(at), pool, error);
    if (status != MIAI_OK) {
        backend_close(loaded);
    }
    return status;
}

static void add_failure(device_search *search, const miai_error *cause) {
    if (search->failures.status == MIAI_OK) {
        error_copy(&search->failures, cause);
    } else {
        error_append(&search->failures, "\n");
        error_append_message(&search->failures, cause);
    }
}

search_entry *device_search_open(device_search *search, miai_pool *pool) {
    for (search_entry *entry = search->entries; entry < search->entries + search->count; entry++) {
        entry->untried = backend_match_devices(entry->loaded, search->wanted, search->weakest);
    }
    const search_entry *failed = NULL;
    miai_device_info failed_device = {0};
    for (place at; (at = next_place(search, failed, failed_device.name)).entry;) {
        miai_device_info device = *device_at(at);
        bool opens = at.entry->is_prepared;
        miai_error cause;
        if ((opens ? try_device(search, at, pool, &cause) : prepare(search, at.entry, &cause)) != MIAI_OK) {
            add_failure(search, &cause);
            failed = at.entry;
            failed_device = device;
        } else if (opens) {
            return at.entry;
        }
    }
    return NULL;
}
