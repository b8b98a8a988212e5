#include "core/base/reload.h"

#include "core/base/error.h"
#include "core/base/map.h"
#include "core/base/region.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct reload_entry {
    reloader *loader;
    reload_entry *twin; /* another with the same id */
    uint64_t id;
    blob *bytes; /* NULL once it is freed */
    size_t holds;
    bool away;
};

struct reloader {
    pthread_mutex_t lock; /* for the entries */
    atomic_size_t references;
    system_file file;
    reload_fn reload;
    map entries; /* by id */
    bool out_of_memory;
    region memory;
};

reloader *reloader_new(system_file file, reload_fn reload) {
    reloader *loader = malloc(sizeof *loader);
    if (!loader) {
        system_close_file(file);
        return NULL;
    }
    *loader = (reloader){.lock = PTHREAD_MUTEX_INITIALIZER, .file = file, .reload = reload};
    atomic_init(&loader->references, 1);
    loader->file.path = region_text(&loader->memory, file.path);
    if (!loader->file.path) {
        reloader_release(loader);
        return NULL;
    }
    return loader;
}

void reloader_release(reloader *loader) {
    if (loader && atomic_fetch_sub(&loader->references, 1) == 1) {
        system_close_file(loader->file);
        pthread_mutex_destroy(&loader->lock);
        map_free(&loader->entries);
        region_free(&loader->memory);
        free(loader);
    }
}

bool reloader_adopt(reloader *loader, blob *bytes, uint64_t id) {
    reload_entry *entry = region_alloc(&loader->memory, 1, sizeof *entry);
    if (!entry) {
        return false;
    }
    reload_entry *first = map_get(&loader->entries, &id, sizeof id);
    *entry = (reload_entry){.loader = loader, .twin = first ? first->twin : NULL, .id = id, .bytes = bytes};
    if (first) {
        first->twin = entry;
    } else if (!map_put(&loader->entries, &entry->id, sizeof id, entry)) {
        return false;
    }
    atomic_fetch_add(&loader->references, 1);
    bytes->reload = entry;
    return true;
}

/* The lock is held by blob_reload, further up. */
void reloader_offer(reloader *loader, uint64_t id, const void *data, size_t size) {
    for (reload_entry *entry = map_get(&loader->entries, &id, sizeof id); entry; entry = entry->twin) {
        if (!entry->away || !entry->bytes || entry->bytes->size != size) {
            continue;
        }
        if (system_restore_pages(entry->bytes->data, size)) {
            memcpy(entry->bytes->data, data, size);
            entry->away = false;
        } else {
            loader->out_of_memory = true;
        }
    }
}

static reload_entry *locked_entry(const blob *bytes) {
    if (bytes->reload) {
        pthread_mutex_lock(&bytes->reload->loader->lock);
    }
    return bytes->reload;
}

static void unlock(reload_entry *entry) {
    pthread_mutex_unlock(&entry->loader->lock);
}

void reloader_forget(blob *bytes) {
    reload_entry *entry = locked_entry(bytes);
    if (entry) {
        entry->bytes = NULL;
        unlock(entry);
        reloader_release(entry->loader);
    }
}

void blob_hold(blob *bytes) {
    reload_entry *entry = locked_entry(bytes);
    if (entry) {
        entry->holds++;
        unlock(entry);
    }
}

void blob_unhold(blob *bytes) {
    reload_entry *entry = locked_entry(bytes);
    if (entry) {
        entry->holds--;
        unlock(entry);
    }
}

void blob_shed(blob *bytes) {
    reload_entry *entry = locked_entry(bytes);
    if (entry) {
        if (entry->holds == 0 && !entry->away) {
            system_discard_pages(bytes->data, bytes->size);
            entry->away = true;
        }
        unlock(entry);
    }
}

static miai_status reload_file(reloader *loader, const reload_entry *wanted, miai_error *error) {
    blob *file = blob_from_open_file(loader->file, error);
    if (!file) {
        return error->status;
    }
    loader->out_of_memory = false;
    miai_status status = loader->reload(loader, file, error);
    blob_release(file);
    if (!wanted->away) {
        return MIAI_OK;
    }
    if (status == MIAI_ERROR_MEMORY || loader->out_of_memory) {
        return error_no_memory(error);
    }
    return error_set(error, MIAI_ERROR_FILE,
                     "%s: its weights are needed again, but the file was overwritten after it was loaded; "
                     "load it anew, and replace a model that is in use by renaming another file over it",
                     loader->file.path);
}

miai_status blob_reload(blob *bytes, miai_error *error) {
    reload_entry *entry = locked_entry(bytes);
    if (!entry) {
        return MIAI_OK;
    }
    miai_error cause;
    miai_status status = entry->away ? reload_file(entry->loader, entry, &cause) : MIAI_OK;
    unlock(entry);
    return status == MIAI_OK ? status : error_copy(error, &cause);
}
