#include "core/runtime/twin.h"

#include "core/base/error.h"
#include "core/base/os/system.h"
#include "core/runtime/canonical.h"

#include <string.h>

static bool backend_keeps_tensors(const backend *asked) {
    const miai_backend *table = &asked->plugin.table;
    return table->compile && table->tensor_new && table->tensor_read && table->tensor_free;
}

bool session_keeps_tensors(const miai_session *session) {
    bool keeps = false;
    for (size_t i = 0; i < session->backend_count; i++) {
        keeps = keeps || backend_keeps_tensors(session->backends[i]);
    }
    return keeps;
}

/* A block that has grown before gets room to spare, as a cache grows a little in every run. */
static size_t capacity_for(size_t bytes, bool has_grown) {
    return has_grown ? bytes + bytes / 16 : bytes;
}

void twin_init(twin *made) {
    *made = (twin){0};
    system_mutex_init(&made->fetching);
}

static void free_tensor(twin *used) {
    if (used->tensor) {
        used->owner->plugin.table.tensor_free(used->owner->opened.device, used->tensor);
        miai_session_free(used->session);
        used->tensor = NULL;
    }
}

void twin_destroy(twin *used) {
    free_tensor(used);
    system_deallocate(used->host);
    system_mutex_destroy(&used->fetching);
}

/* Content that is kept is being appended to, so it gets more room, to be moved less often. */
static miai_status grow_host(twin *target, size_t bytes, size_t kept_bytes, miai_error *error) {
    size_t capacity = kept_bytes ? bytes + bytes / 2 : capacity_for(bytes ? bytes : 1, target->host != NULL);
    void *grown = bytes <= (size_t)LIMIT_PLAN_BYTES ? system_allocate(capacity) : NULL;
    if (!grown) {
        return error_set(error, MIAI_ERROR_MEMORY, "out of memory for a tensor of %zu bytes", bytes);
    }
    if (target->host) {
        memcpy(grown, target->host, kept_bytes);
    }
    system_discard(target->host, target->host_capacity);
    system_deallocate(target->host);
    target->host = grown;
    target->host_capacity = capacity;
    return MIAI_OK;
}

miai_status twin_reserve(twin *target, size_t bytes, size_t kept_bytes, miai_error *error) {
    target->bytes = bytes;
    target->stays_on_host = target->is_on_device = target->is_made_canonical = false;
    atomic_store(&target->is_only_on_device, false);
    return target->host && bytes <= target->host_capacity ? MIAI_OK : grow_host(target, bytes, kept_bytes, error);
}

miai_status twin_fetch(twin *source, miai_error *error) {
    if (!source || !atomic_load(&source->is_only_on_device)) {
        return MIAI_OK;
    }
    const backend *owner = source->owner;
    miai_status status = MIAI_OK;
    miai_error cause;
    backend_clear_cause(&cause);
    system_mutex_lock(&source->fetching);
    if (atomic_load(&source->is_only_on_device)) {
        status =
            owner->plugin.table.tensor_read(owner->opened.device, source->tensor, source->bytes, source->host, &cause);
        if (status == MIAI_OK && source->is_made_canonical) {
            make_canonical(source->host, source->dtype, source->bytes);
        }
        atomic_store(&source->is_only_on_device, status != MIAI_OK);
    }
    system_mutex_unlock(&source->fetching);
    return backend_explain(owner, status, &cause, error);
}

miai_status twin_for_reading(twin *source, const backend *reader, void **tensor, miai_error *error) {
    *tensor = source && source->is_on_device && source->owner == reader ? source->tensor : NULL;
    return *tensor ? MIAI_OK : twin_fetch(source, error);
}

static miai_status make_tensor(twin *target, miai_session *session, const backend *owner, miai_error *error) {
    size_t capacity = capacity_for(target->bytes, target->tensor != NULL);
    free_tensor(target);
    void *tensor = NULL;
    miai_error cause;
    backend_clear_cause(&cause);
    miai_status status = owner->plugin.table.tensor_new(owner->opened.device, capacity, &tensor, &cause);
    if (status == MIAI_OK) {
        target->tensor = tensor;
        target->tensor_capacity = capacity;
        target->owner = owner;
        target->session = session_retain(session);
    }
    return backend_explain(owner, status, &cause, error);
}

miai_status twin_for_writing(twin *target, miai_session *session, const backend *writer, void **tensor,
                             miai_error *error) {
    *tensor = NULL;
    if (!target || target->stays_on_host || !backend_keeps_tensors(writer)) {
        return MIAI_OK;
    }
    bool fits = target->tensor && target->owner == writer && target->bytes <= target->tensor_capacity;
    miai_status status = fits ? MIAI_OK : make_tensor(target, session, writer, error);
    if (status == MIAI_OK) {
        *tensor = target->tensor;
        target->is_on_device = true;
        atomic_store(&target->is_only_on_device, true);
    }
    return status;
}

miai_status twin_list_add(twin_list *list, twin *added, miai_error *error) {
    if (!array_make_room(&list->items, &list->capacity, list->count, sizeof(twin *))) {
        return error_no_memory(error);
    }
    list->items[list->count++] = added;
    return MIAI_OK;
}

twin *twin_list_find(const twin_list *list, const void *address) {
    for (size_t i = 0; address && i < list->count; i++) {
        if (list->items[i]->host == address) {
            return list->items[i];
        }
    }
    return NULL;
}
