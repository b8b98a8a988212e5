/* miai_buffer_new: aligned memory that keeps its session alive. */
#include "core/backend/fork.h"
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/base/os/system.h"
#include "core/runtime/session.h"

#include <stdlib.h>

/* A forked child may lack pinned memory, and must still free it. So what a backend supplies is noted outside it. */
typedef struct supplied_buffer {
    struct supplied_buffer *next;
    void *memory;
    miai_session *session;
} supplied_buffer;

static supplied_buffer *supplied;
static system_mutex supplied_lock = SYSTEM_MUTEX_INITIALIZER;

__attribute__((constructor)) static void watch_forks(void) {
    static system_fork_watch watch = {.lock = &supplied_lock};
    system_watch_forks(&watch);
}

/* The session's first backend if that has an allocator, or else NULL. */
static const backend *buffer_supplier(const miai_session *session) {
    const backend *first = session->backends[0];
    return first->plugin.table.buffer_new && first->plugin.table.buffer_free ? first : NULL;
}

miai_status buffer_check_supplier(const miai_session *session, miai_error *error) {
    const backend *supplier = buffer_supplier(session);
    if (!supplier) {
        return MIAI_OK;
    }
    miai_error cause;
    return backend_explain(supplier, fork_check_buffers(&supplier->plugin.table, &cause), &cause, error);
}

static void *new_supplied(miai_session *session, const backend *supplier, size_t bytes) {
    supplied_buffer *record = malloc(sizeof *record);
    void *memory = record ? supplier->plugin.table.buffer_new(supplier->opened.device, bytes ? bytes : 1) : NULL;
    if (!memory) {
        free(record);
        return NULL;
    }
    system_mutex_lock(&supplied_lock);
    *record = (supplied_buffer){supplied, memory, session_retain(session)};
    supplied = record;
    system_mutex_unlock(&supplied_lock);
    return memory;
}

/* The buffer's session is kept in the MIAI_ALIGNMENT bytes in front of it. */
static void *new_ordinary(miai_session *session, size_t bytes) {
    miai_session **block = system_allocate(bytes + MIAI_ALIGNMENT);
    if (!block) {
        return NULL;
    }
    *block = session_retain(session);
    return (char *)block + MIAI_ALIGNMENT;
}

void *miai_buffer_new(miai_session *session, size_t bytes, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!session) {
        error_null_argument(error, "session");
        return NULL;
    }
    if (buffer_check_supplier(session, error) != MIAI_OK) {
        return NULL;
    }
    const backend *supplier = buffer_supplier(session);
    void *buffer = NULL;
    if (bytes <= (size_t)LIMIT_PLAN_BYTES) {
        buffer = supplier ? new_supplied(session, supplier, bytes) : new_ordinary(session, bytes);
    }
    if (!buffer) {
        error_set(error, MIAI_ERROR_MEMORY, "out of memory for a buffer of %zu bytes", bytes);
    }
    return buffer;
}

/* Removes a buffer from the list, and returns its session; NULL if no backend supplied it. */
static miai_session *take_supplied(const void *memory) {
    system_mutex_lock(&supplied_lock);
    supplied_buffer **link = &supplied;
    while (*link && (*link)->memory != memory) {
        link = &(*link)->next;
    }
    supplied_buffer *record = *link;
    *link = record ? record->next : NULL;
    system_mutex_unlock(&supplied_lock);
    miai_session *session = record ? record->session : NULL;
    free(record);
    return session;
}

void miai_buffer_free(void *buffer) {
    USE_DEFAULT_FLOAT_MODES();
    if (!buffer) {
        return;
    }
    miai_session *session = take_supplied(buffer);
    if (session) {
        const backend *supplier = session->backends[0];
        supplier->plugin.table.buffer_free(supplier->opened.device, buffer);
    } else {
        miai_session **block = (miai_session **)((char *)buffer - MIAI_ALIGNMENT);
        session = *block;
        system_deallocate(block);
    }
    miai_session_free(session);
}

/* A length that grows with each run must not pay for fresh pages each time, so there is room to spare. On the host that
 * takes no memory until it is used. */
void *buffer_regrow(miai_session *session, void *buffer, size_t *bytes, size_t needed, miai_error *error) {
    bool is_on_host = !buffer_supplier(session);
    size_t roomy = buffer ? *bytes + (is_on_host ? *bytes : *bytes / 8) : 0;
    if (is_on_host) {
        system_discard(buffer, *bytes);
    }
    miai_buffer_free(buffer);
    void *grown = roomy > needed ? miai_buffer_new(session, roomy, NULL) : NULL;
    *bytes = grown ? roomy : needed;
    return grown ? grown : miai_buffer_new(session, needed, error);
}
