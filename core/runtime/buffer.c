/* miai_buffer_new: aligned memory that keeps its session alive. */
#include "core/base/error.h"
#include "core/base/os/host.h"
#include "core/base/os/system.h"
#include "core/runtime/session.h"

/* The session's first backend if that has an allocator, or else NULL. */
static const backend *buffer_supplier(const miai_session *session) {
    const backend *first = session->backends[0];
    return first->plugin.table.buffer_new && first->plugin.table.buffer_free ? first : NULL;
}

/* A buffer's session is kept in the MIAI_ALIGNMENT bytes in front of it. */
void *miai_buffer_new(miai_session *session, size_t bytes, miai_error *error) {
    USE_DEFAULT_FLOAT_MODES();
    if (!session) {
        error_null_argument(error, "session");
        return NULL;
    }
    const backend *supplier = buffer_supplier(session);
    miai_session **block = NULL;
    if (bytes <= (size_t)LIMIT_PLAN_BYTES) {
        size_t whole = bytes + MIAI_ALIGNMENT;
        block = supplier ? supplier->plugin.table.buffer_new(supplier->opened.device, whole) : system_allocate(whole);
    }
    if (!block) {
        error_set(error, MIAI_ERROR_MEMORY, "out of memory for a buffer of %zu bytes", bytes);
        return NULL;
    }
    *block = session_retain(session);
    return (char *)block + MIAI_ALIGNMENT;
}

void miai_buffer_free(void *buffer) {
    USE_DEFAULT_FLOAT_MODES();
    if (!buffer) {
        return;
    }
    miai_session **block = (miai_session **)((char *)buffer - MIAI_ALIGNMENT);
    miai_session *session = *block;
    const backend *supplier = buffer_supplier(session);
    if (supplier) {
        supplier->plugin.table.buffer_free(supplier->opened.device, block);
    } else {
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
